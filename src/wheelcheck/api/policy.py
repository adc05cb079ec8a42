"""Which findings count: severities, `ignore`, the baseline, and `strict`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from wheelcheck import codes
from wheelcheck.errors import InputError, UsageError
from wheelcheck.model import Finding
from wheelcheck.options import Policy
from wheelcheck.platforms import PLATFORMS, WINDOWS
from wheelcheck.rules import ordered
from wheelcheck.storage import read_text
from wheelcheck.systems.names import leaf, unhashed

_VERSIONS = re.compile(r"\.(cp\d+t?-|cpython-|abi3)[^.]*|[-_.]v?\d+(?=[-_.]|$)")
# Their `library` is a GPU or a build, whose number is all that tells it from the next.
_ABOUT_A_PROMISE = ("missing-gpu-code", "missing-wheel")
_ONLY_ON_WINDOWS = ("needs-redistributable", "debug-runtime", "optional-windows-feature", "old-runtime")


def identity(code: str, library: str | None, binary: str | None) -> tuple[str, str]:
    """What makes a finding the same in another release: no hash, version or Python tag is part of it."""
    if code in _ABOUT_A_PROMISE:
        return code, library or ""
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
        key = canonicalize_name(project), *identity(row["code"], row.get("library"), row.get("binary"))
        self._known.setdefault(key, []).append((row["severity"], frozenset(row.get("symbols") or ())))

    def covers(self, project: str, finding: Finding) -> bool:
        """A warning that has become an error is new, and so is another missing symbol."""
        known = self._known.get((project, *identity(finding.code, finding.library, finding.binary)), ())
        return any(
            level in ("error", finding.severity) and symbols.issuperset(finding.symbols) for level, symbols in known
        )


class _Rules:
    """One policy, checked, with the ignores that have matched so far."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.used: set[str] = set()
        for code in (*(rule.partition(":")[0] for rule in policy.ignore), *policy.severity):
            codes.lookup(code)
        for code, level in policy.severity.items():
            if level not in ("error", "warning", "ignore"):
                raise UsageError(f'the severity of {code} must be "error", "warning" or "ignore", not {level!r}')
        self.baseline = Baseline.read(Path(policy.baseline)) if policy.baseline else Baseline()

    def ignores(self, finding: Finding) -> bool:
        names = [form.lower() for name in (finding.library, finding.binary) if name for form in (name, leaf(name))]
        matching = set()
        for rule in self.policy.ignore:
            code, _, pattern = rule.partition(":")
            if code == finding.code and (not pattern or any(fnmatchcase(name, pattern.lower()) for name in names)):
                matching.add(rule)
        self.used |= matching
        return bool(matching)


class Gate:
    """`systems` are those of the wheel in question: they choose among the policy's `per_system`."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._general = _Rules(policy)
        self._special = {system: _Rules(own) for system, own in policy.per_system.items()}
        self._seen: set[str] = set()

    def _rules(self, systems: Sequence[str]) -> _Rules:
        return self._special.get(systems[0], self._general) if len(systems) == 1 else self._general

    def filter(
        self, project: str, findings: Iterable[Finding], systems: Sequence[str] = ()
    ) -> tuple[tuple[Finding, ...], int]:
        """The findings that stay, and how many went."""
        self._seen.update(systems)
        rules, kept, findings = self._rules(systems), [], ordered(findings)
        for finding in findings:
            level: Any = rules.policy.severity.get(finding.code, finding.severity)
            finding = replace(finding, severity=level)
            if not (rules.ignores(finding) or level == "ignore" or rules.baseline.covers(project, finding)):
                kept.append(finding)
        return ordered(kept), len(findings) - len(kept)

    def passes(self, findings: Iterable[Finding], systems: Sequence[str] = ()) -> bool:
        strict = self._rules(systems).policy.strict
        return not any(strict or finding.severity == "error" for finding in findings)

    def unused(self) -> tuple[str, ...]:
        """An ignore that is for a system with no wheel in this run had no chance to match."""
        applied = [self._general, *(rules for system, rules in self._special.items() if system in self._seen)]
        used = {rule for rules in applied for rule in rules.used}
        idle = dict.fromkeys(rule for rules in applied for rule in rules.policy.ignore if rule not in used)
        return tuple(f"unused ignore: {rule} matched no finding" for rule in idle if self._could_match(rule))

    def _could_match(self, rule: str) -> bool:
        code, _, pattern = rule.partition(":")
        named = {platform.name for platform in PLATFORMS if platform.binary_names.search(pattern.rstrip("*."))}
        systems = {WINDOWS.name} if code in _ONLY_ON_WINDOWS else named
        return not systems or not systems.isdisjoint(self._seen)
