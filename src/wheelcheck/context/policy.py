"""Which findings count: severities, `ignore`, the baseline, and `strict`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from wheelcheck import codes
from wheelcheck.context.baseline import Baseline
from wheelcheck.errors import UsageError
from wheelcheck.model import Finding
from wheelcheck.options import Policy
from wheelcheck.rules import ordered
from wheelcheck.systems.names import leaf
from wheelcheck.target.platforms import PLATFORMS, WINDOWS

_ONLY_ON_WINDOWS = ("needs-redistributable", "debug-runtime", "optional-windows-feature", "old-runtime")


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
