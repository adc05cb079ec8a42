"""Knowing a finding again, in another wheel or another release."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from wheelcheck.errors import InputError
from wheelcheck.model import Finding
from wheelcheck.storage import read_text
from wheelcheck.systems.names import leaf, untagged

_VERSIONS = re.compile(r"[-_.]v?\d+(?=[-_.]|$)")
# Their `library` is a GPU or a build, whose number is all that tells it from the next.
_ABOUT_A_PROMISE = ("missing-gpu-code", "missing-wheel")


def identity(code: str, library: str | None, binary: str | None) -> tuple[str, str]:
    """What makes a finding the same in another release: no hash, version or Python tag is part of it."""
    if code in _ABOUT_A_PROMISE:
        return code, library or ""
    return code, _VERSIONS.sub("", untagged(library or binary or ""))


class Baseline:
    """The findings that are known already."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str, str], list[tuple[str, frozenset[str]]]] = {}

    @classmethod
    def read(cls, path: Path) -> Baseline:
        baseline = cls()
        try:
            report = json.loads(read_text(path))
            for row in report.get("findings", ()):
                baseline.add("", row)
            for target in report["targets"]:
                project = target.get("name") or re.split(r"-\d", leaf(target["path"]))[0]
                for row in target["findings"]:
                    baseline.add(project, row)
        except (ValueError, RecursionError) as error:
            raise InputError(path, f"is not JSON: {error}") from None
        except (LookupError, TypeError, AttributeError):
            raise InputError(path, "is not a report made by `wheelcheck audit --format json`") from None
        return baseline

    def add(self, project: str, row: dict[str, Any]) -> None:
        """Adds a finding as the JSON report has it, with the others that were merged into it."""
        for place in (row, *row.get("also", ())):
            key = canonicalize_name(project), *identity(row["code"], place.get("library"), place.get("binary"))
            symbols = frozenset(place.get("symbols") or ())
            self._known.setdefault(key, []).append((row["severity"], symbols))

    def covers(self, project: str, finding: Finding) -> bool:
        """A warning that has become an error is new, and so is another missing symbol."""
        known = self._known.get((project, *identity(finding.code, finding.library, finding.binary)), ())
        return any(
            level in ("error", finding.severity) and symbols.issuperset(finding.symbols) for level, symbols in known
        )
