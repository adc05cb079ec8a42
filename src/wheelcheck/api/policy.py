"""Which findings count: severities, `ignore`, the baseline, and `strict`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from wheelcheck import codes
from wheelcheck.errors import InputError, UsageError
from wheelcheck.model import Finding
from wheelcheck.options import Policy
from wheelcheck.rules import ordered
from wheelcheck.storage import read_text
from wheelcheck.systems.names import leaf, unhashed

_VERSIONS = re.compile(r"\.(cp\d+t?-|cpython-|abi3)[^.]*|[-_.]v?\d+(?=[-_.]|$)")


def identity(code: str, library: str | None, binary: str | None) -> tuple[str, str]:
    """What makes a finding the same in another release: no hash, version or Python tag is part of it."""
    return code, _VERSIONS.sub("", unhashed(library or binary or ""))


class Baseline:
    """The findings that are known already."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str, str], list[tuple[str, frozenset[str]]]] = {}

    @classmethod
    def read(cls, path: Path) -> Baseline:
        import json

        baseline = cls()
        try:
            for target in json.loads(read_text(path))["targets"]:
                project = target.get("name") or re.split(r"-\d", leaf(target["path"]))[0]
                for row in target["findings"]:
                    baseline.add(project, row)
        except (ValueError, RecursionError) as error:
            raise InputError(path, f"is not JSON: {error}") from None
        except (LookupError, TypeError, AttributeError):
            raise InputError(path, "is not a report made by `wheelcheck audit --format json`") from None
        return baseline

    def add(self, project: str, row: dict[str, Any]) -> None:
        key = canonicalize_name(project), *identity(row["code"], row.get("library"), row.get("binary"))
        self._known.setdefault(key, []).append((row["severity"], frozenset(row.get("symbols") or ())))

    def covers(self, project: str, finding: Finding) -> bool:
        """A warning that has become an error is new, and so is another missing symbol."""
        known = self._known.get((project, *identity(finding.code, finding.library, finding.binary)), ())
        return any(
            level in ("error", finding.severity) and symbols.issuperset(finding.symbols) for level, symbols in known
        )


class Gate:
    def __init__(self, policy: Policy) -> None:
        self.strict = policy.strict
        self._policy = policy
        self._used: set[str] = set()
        for code in (*(rule.partition(":")[0] for rule in policy.ignore), *policy.severity):
            codes.lookup(code)
        for code, level in policy.severity.items():
            if level not in ("error", "warning", "ignore"):
                raise UsageError(f'the severity of {code} must be "error", "warning" or "ignore", not {level!r}')
        self._baseline = Baseline.read(Path(policy.baseline)) if policy.baseline else Baseline()

    def _ignored(self, finding: Finding) -> bool:
        names = [form.lower() for name in (finding.library, finding.binary) if name for form in (name, leaf(name))]
        matching = set()
        for rule in self._policy.ignore:
            code, _, pattern = rule.partition(":")
            if code == finding.code and (not pattern or any(fnmatchcase(name, pattern.lower()) for name in names)):
                matching.add(rule)
        self._used |= matching
        return bool(matching)

    def filter(self, project: str, findings: Iterable[Finding]) -> tuple[tuple[Finding, ...], int]:
        """The findings that stay, and how many went."""
        kept, findings = [], ordered(findings)
        for finding in findings:
            level: Any = self._policy.severity.get(finding.code, finding.severity)
            finding = replace(finding, severity=level)
            if not (self._ignored(finding) or level == "ignore" or self._baseline.covers(project, finding)):
                kept.append(finding)
        return ordered(kept), len(findings) - len(kept)

    def passes(self, findings: Iterable[Finding]) -> bool:
        return not any(self.strict or finding.severity == "error" for finding in findings)

    def unused(self) -> tuple[str, ...]:
        return tuple(
            f"unused ignore: {rule} matched no finding" for rule in self._policy.ignore if rule not in self._used
        )
