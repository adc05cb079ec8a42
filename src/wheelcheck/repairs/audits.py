"""This module audits a wheel as it came and each of its drafts, and makes the report that follows from them."""

from __future__ import annotations

import glob
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from wheelcheck.host.memory import release_freed_memory
from wheelcheck.loader.start import system_of
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.machine.machine import Setup
from wheelcheck.model import Finding, Remedy, Repair, TargetReport
from wheelcheck.repairs.left_behind import left_behind
from wheelcheck.repairs.plan import Draft, FlagError, RefusalError
from wheelcheck.repairs.strategy import Strategy
from wheelcheck.rules import Examination
from wheelcheck.rules.other_python import on_other_python
from wheelcheck.systems.names import leaf, unhashed
from wheelcheck.target.platforms import LAYOUTS
from wheelcheck.target.target import Target, parse_platform_tag

_BEYOND_REPAIR = "a repair cannot fix this; change how the library is built or loaded"


class Auditor(NamedTuple):
    """An auditor holds the functions by which the caller has the wheel and its drafts judged."""

    setup: Callable[[Target], Setup]
    """This says what is installed with the wheel."""
    examine: Callable[[Setup], Examination]
    conclude: Callable[[Sequence[Examination], Iterable[Finding]], TargetReport]
    """This makes the report on these findings, once the policy has had its say."""
    elsewhere: Callable[[WheelDistribution], Iterable[Finding]]
    """This says what a wheel that stays tagged `any` meets on the systems that it has no binaries for."""
    acceptance: Callable[[Draft], Iterable[Finding]]
    """This says why installers or PyPI would refuse the wheel that is written from a draft."""
    digests: Callable[[], Mapping[str, str]]
    """This gives the hashes of the input's members, which the checks have worked out."""
    siblings: frozenset[str]
    """These are the other wheels of the call, as findings name their owners. A fault in one is not a stranger's."""


class Examined(NamedTuple):
    """This record pairs the examination of one target with the strategy that repairs for that target."""

    strategy: Strategy
    examination: Examination


class Audits:
    """This class examines a wheel, before and after its repair, on every target of its strategies."""

    def __init__(self, auditor: Auditor, strategies: Sequence[Strategy]) -> None:
        self.auditor = auditor
        self.strategies = strategies
        self.setups: list[tuple[Strategy, Setup]] = []
        for strategy in strategies:
            for target in strategy.targets:
                self.setups.append((strategy, auditor.setup(target)))
        self._of_input: list[Examined] = []

    def of_input(self) -> list[Examined]:
        """Examine the wheel as it came. That is done once, and only if it is asked for."""
        if not self._of_input:
            self._of_input = [self._examine(strategy, setup) for strategy, setup in self.setups]
        return self._of_input

    def of_draft(self, draft: Draft) -> DraftAudit:
        is_unchanged = not draft.outputs and not draft.platforms and not self._assumed()
        if is_unchanged:
            return DraftAudit(self, draft, self.of_input())
        return DraftAudit(self, draft, self.in_layout(draft, self.strategies[0].target.layout))

    def in_layout(self, draft: Draft, layout: str) -> list[Examined]:
        """Examine a draft under its new tags, installed in this layout."""
        examined = []
        for strategy, setup in self.setups:
            target = _retagged(setup.target, draft.platforms)._replace(layout=layout)
            drafted = setup._replace(subject=draft.wheel, target=target, assumed=setup.assumed + self._assumed())
            examined.append(self._examine(strategy, drafted))
        return examined

    def conclude(self, examined: Sequence[Examined], findings: Iterable[Finding]) -> TargetReport:
        return self.auditor.conclude([examination for _, examination in examined], findings)

    def report_refusal(self, refusal: RefusalError) -> TargetReport:
        """Report on the wheel as it came, since no draft of it could be made."""
        findings = _findings_of(self.of_input())
        if isinstance(refusal, FlagError):
            # What else the wheel lacks may well have been found.
            message = f"{refusal.flag} names nothing that can be vendored"
            error = Finding(
                code="missing-library", severity="error", message=message, hint=str(refusal), library=refusal.library
            )
            findings = [error]
        report = self.conclude(self.of_input(), findings)
        return replace(report, ok=False, notes=(f"cannot be repaired: {refusal}",), repair=Repair())

    def _assumed(self) -> tuple[str, ...]:
        """Return the libraries that the plans leave to users' machines, as patterns."""
        patterns = []
        for strategy in self.strategies:
            patterns += [glob.escape(name) for name in strategy.plan.assumed]
        return tuple(patterns)

    def _examine(self, strategy: Strategy, setup: Setup) -> Examined:
        examination = self.auditor.examine(setup)
        release_freed_memory()
        return Examined(strategy, examination)


class DraftAudit:
    """This is the verdict on one draft. Its costly parts are worked out only if no more needs planning."""

    def __init__(self, audits: Audits, draft: Draft, examined: Sequence[Examined]) -> None:
        self._audits = audits
        self._strategies = audits.strategies
        self.draft = draft
        self.examined = examined

    @cached_property
    def report(self) -> TargetReport:
        """Return the report on what is still wrong."""
        findings = [self._as_remaining(finding) for finding in _findings_of(self.examined)]
        findings += map(self._as_remaining, _findings_of(self.on_other_python))
        for strategy, examination in self.examined:
            findings += strategy.unmet_demands(examination)
            findings += left_behind(strategy, system_of(examination.machine))
        if self._strategies[0].target.portable and not self.draft.platforms:
            findings += self._audits.auditor.elsewhere(self.draft.wheel)
        findings += self._audits.auditor.acceptance(self.draft)
        notes = []
        for strategy in self._strategies:
            notes += strategy.notes()
        return replace(self._audits.conclude(self.examined, findings), notes=tuple(notes))

    @cached_property
    def on_other_python(self) -> list[Examined]:
        """Examine the loads that cross installation schemes under a second Python that the tags promise."""
        examined = []
        for strategy, examination in self.examined:
            if other := on_other_python(examination, self._audits.auditor.examine):
                examined.append(Examined(strategy, other))
        return examined

    @cached_property
    def in_other_layouts(self) -> list[Examined]:
        """Examine the draft in the layouts that were not asked for, if its repair could work differently there."""
        if not self.draft.depends_on_layout:
            return []
        examined = []
        for layout in LAYOUTS:
            if layout != self._strategies[0].target.layout:
                examined += self._audits.in_layout(self.draft, layout)
        return examined

    def notes_on_layouts(self) -> list[str]:
        """Say what errors the wheel itself has in the other layouts."""
        notes = []
        for examined in self.in_other_layouts:
            own = [finding for finding in examined.examination.findings if finding.owner is None]
            if not own:
                continue
            layout = examined.examination.machine.target.layout
            for finding in self._audits.conclude([examined], own).findings:
                if finding.severity == "error":
                    notes.append(f"with --layout {layout}: {finding.message}")
        return notes

    def _as_remaining(self, finding: Finding) -> Finding:
        """Give a finding the fix and the severity that it has once a repair was tried."""
        refusal = None
        for strategy in self._strategies:
            refusal = strategy.plan.refusals.get(leaf(finding.library or "").lower(), refusal)

        if refusal and finding.code != "wrong-python":
            finding = replace(finding, hint=refusal.reason, remedy=Remedy(refusal.reason))
        elif finding.remedy.repair_step and finding.severity == "error":
            finding = replace(finding, hint=_BEYOND_REPAIR, remedy=Remedy(_BEYOND_REPAIR))

        if finding.owner in self._audits.auditor.siblings and finding.severity == "error":
            advice = f"make the repair of {finding.owner} supply it: see its report, or pass --analyze-existing"
            return replace(finding, hint=advice, remedy=Remedy(advice))
        # A repair supplies libraries. A missing module is for the build or the requirements to supply.
        if finding.owner or finding.code == "missing-module":
            return replace(finding, severity="warning")
        if self._hides_an_error(finding) or (refusal and refusal.demanded):
            return replace(finding, severity="error")
        return finding

    def _hides_an_error(self, finding: Finding) -> bool:
        """Return whether an error of the input has only become harder to see, which is no repair."""
        if finding.code != "unproven":
            return False
        for earlier in _findings_of(self._audits.of_input()):
            if earlier.severity == "error" and _subject(earlier) == _subject(finding):
                return True
        return False


def _findings_of(examined: Sequence[Examined]) -> list[Finding]:
    findings: list[Finding] = []
    for _, examination in examined:
        findings += examination.findings
    return findings


def _subject(finding: Finding) -> str:
    return unhashed(finding.library or finding.binary or "")


def _retagged(target: Target, platforms: Sequence[str]) -> Target:
    """Return the target as it is once the wheel has these tags: the oldest system that they promise."""
    fitting = []
    for name in platforms:
        tag = parse_platform_tag(name)
        if tag and target.arch in tag.architectures:
            fitting.append(target._replace(family=tag.family, floor=tag.floor, tag=name, portable=False))
    return min(fitting, key=lambda retagged: retagged.floor or (), default=target)
