"""This module recognises a finding in another wheel or another release."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from wheelcheck.errors import InputError
from wheelcheck.model import Finding
from wheelcheck.storage import read_text
from wheelcheck.systems.names import leaf, untagged

_VERSIONS = re.compile(r"[-_.]v?\d+(?=[-_.]|$)")
# Their `library` is a GPU or a build, whose number is all that tells it from the next.
_ABOUT_A_PROMISE = ("missing-gpu-code", "missing-wheel")


def identity(code: str, library: str | None, binary: str | None) -> tuple[str, str]:
    """Return what makes a finding the same in another release. No hash, version or Python tag is part of it."""
    if code in _ABOUT_A_PROMISE:
        return code, library or ""
    return code, _VERSIONS.sub("", untagged(library or binary or ""))


class _Known(NamedTuple):
    severity: str
    symbols: frozenset[str]


class Baseline:
    """The findings that are known already."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str, str], list[_Known]] = {}

    @classmethod
    def read(cls, path: Path) -> Baseline:
        """Read the findings of a JSON report."""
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
        """Add a finding as the JSON report has it, with the others that were merged into it."""
        for place in (row, *row.get("also", ())):
            key = canonicalize_name(project), *identity(row["code"], place.get("library"), place.get("binary"))
            symbols = frozenset(place.get("symbols") or ())
            self._known.setdefault(key, []).append(_Known(row["severity"], symbols))

    def covers(self, project: str, finding: Finding) -> bool:
        """Tell whether the finding is known. A warning that has become an error is new, and so is another symbol."""
        key = project, *identity(finding.code, finding.library, finding.binary)
        for known in self._known.get(key, ()):
            if known.severity in ("error", finding.severity) and known.symbols.issuperset(finding.symbols):
                return True
        return False
