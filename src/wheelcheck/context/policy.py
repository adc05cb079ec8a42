"""This module decides which findings count, by the user's severities, ignores, baseline and `strict`."""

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
    """One validated policy, with the ignores that have matched so far."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.used: set[str] = set()
        # The lookup raises for an unknown code.
        for rule in policy.ignore:
            codes.lookup(rule.partition(":")[0])
        for code in policy.severity:
            codes.lookup(code)
        for code, level in policy.severity.items():
            if level not in ("error", "warning", "ignore"):
                raise UsageError(f'the severity of {code} must be "error", "warning" or "ignore", not {level!r}')
        self.baseline = Baseline.read(Path(policy.baseline)) if policy.baseline else Baseline()

    def ignores(self, finding: Finding) -> bool:
        """Tell whether any ignore matches the finding, and record all those that do as used."""
        matching = {rule for rule in self.policy.ignore if _matches(rule, finding)}
        self.used |= matching
        return bool(matching)


def _matches(rule: str, finding: Finding) -> bool:
    """Tell whether an ignore, CODE or CODE:GLOB, matches. The glob may name the library or the binary."""
    code, _, pattern = rule.partition(":")
    if code != finding.code:
        return False
    if not pattern:
        return True
    pattern = pattern.lower()
    for name in (finding.library, finding.binary):
        if name and (fnmatchcase(name.lower(), pattern) or fnmatchcase(leaf(name).lower(), pattern)):
            return True
    return False


class Gate:
    """The policy of one call. Its methods take a wheel's `systems`, which choose among the policy's `per_system`."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._general = _Rules(policy)
        self._per_system = {system: _Rules(own) for system, own in policy.per_system.items()}
        self._seen_systems: set[str] = set()

    def _rules(self, systems: Sequence[str]) -> _Rules:
        if len(systems) != 1:
            return self._general
        return self._per_system.get(systems[0], self._general)

    def filter(
        self, project: str, findings: Iterable[Finding], systems: Sequence[str] = ()
    ) -> tuple[tuple[Finding, ...], int]:
        """Return the findings that count, with their configured severities, and the number that were suppressed."""
        self._seen_systems.update(systems)
        rules = self._rules(systems)
        kept = []
        suppressed = 0
        for finding in ordered(findings):
            level: Any = rules.policy.severity.get(finding.code, finding.severity)
            finding = replace(finding, severity=level)
            if rules.ignores(finding) or level == "ignore" or rules.baseline.covers(project, finding):
                suppressed += 1
            else:
                kept.append(finding)
        return ordered(kept), suppressed

    def passes(self, findings: Iterable[Finding], systems: Sequence[str] = ()) -> bool:
        """Tell whether a wheel with these filtered findings is ok."""
        strict = self._rules(systems).policy.strict
        return not any(strict or finding.severity == "error" for finding in findings)

    def unused(self) -> tuple[str, ...]:
        """Return a note for each ignore that matched nothing, unless no wheel of this run was for its system."""
        applied = [self._general]
        applied += [rules for system, rules in self._per_system.items() if system in self._seen_systems]
        ignores: list[str] = []
        used: set[str] = set()
        for rules in applied:
            ignores += rules.policy.ignore
            used |= rules.used
        notes = []
        for rule in dict.fromkeys(ignores):
            if rule not in used and self._could_match(rule):
                notes.append(f"unused ignore: {rule} matched no finding")
        return tuple(notes)

    def _could_match(self, rule: str) -> bool:
        """Tell whether the run had a wheel of a system that the ignore's code and file name fit."""
        code, _, pattern = rule.partition(":")
        if code == "left-behind":
            # Only a repair gives this finding, and the same configuration serves the other commands.
            return False
        if code in _ONLY_ON_WINDOWS:
            return WINDOWS.name in self._seen_systems
        systems = {platform.name for platform in PLATFORMS if platform.binary_names.search(pattern.rstrip("*."))}
        return not systems or not systems.isdisjoint(self._seen_systems)
