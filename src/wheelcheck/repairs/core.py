"""The repair of one wheel: plan, edit, audit the new files, write."""

from __future__ import annotations

import glob
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from wheelcheck.host.memory import release_freed_memory
from wheelcheck.machine.distribution import File, WheelDistribution
from wheelcheck.machine.facts import FactStore
from wheelcheck.machine.machine import Machine, Setup, binaries_of
from wheelcheck.model import Finding, Repair, TargetReport
from wheelcheck.options.repair import RepairOptions
from wheelcheck.platforms import LAYOUTS
from wheelcheck.repairs.choice import strategies_for
from wheelcheck.repairs.draft import Draft
from wheelcheck.repairs.leftovers import leftovers
from wheelcheck.repairs.packing import packing
from wheelcheck.repairs.paperwork import papers_for
from wheelcheck.repairs.plan import Item, RefusalError
from wheelcheck.repairs.planner import Planner
from wheelcheck.repairs.tags import new_platform_tags, tagged
from wheelcheck.repairs.wheelhouse import Wheelhouse
from wheelcheck.repairs.workshop import Workshop
from wheelcheck.rules import Examination
from wheelcheck.target import Target

_Question = Callable[[Planner, Examination, Mapping[File, Item]], bool]


class Auditor(NamedTuple):
    """How the wheel and its drafts are judged."""

    setup: Callable[[Target], Setup]
    """What is installed with the wheel."""
    examine: Callable[[Setup], Examination]
    conclude: Callable[[Sequence[Examination], Iterable[Finding]], TargetReport]
    """The report on these findings, once the policy has had its say."""
    elsewhere: Callable[[WheelDistribution], Iterable[Finding]]
    """For a wheel that stays tagged `any`: what it meets on the systems that it has no binaries for."""


class Outcome(NamedTuple):
    report: TargetReport
    wheel: WheelDistribution
    """What users will install: the input itself, unless a repaired one was written."""


def repair_wheel(
    wheel: WheelDistribution,
    targets: Sequence[Target],
    options: RepairOptions,
    *,
    auditor: Auditor,
    facts: FactStore,
    linked_by_others: frozenset[str],
    wheelhouse: Wheelhouse,
    scratch: Path,
) -> Outcome:
    """Make `wheel` load on `targets`, and put it in `wheelhouse`; or else report why not, and write nothing.

    `linked_by_others` are the lower-case names that wheels which require this one import. The outcome's new files lie
    in `scratch`.
    """
    own_binaries = list(dict.fromkeys(file for target in targets for file in binaries_of(wheel, target.platform)))
    facts.prefetch(own_binaries, fresh=True)
    strategies = strategies_for(wheel, targets, options, facts)
    planners = [Planner(strategy, linked_by_others) for strategy in strategies]
    planned_for = [(planner, auditor.setup(target)) for planner in planners for target in planner.strategy.targets]
    setups, layout = [setup for _, setup in planned_for], targets[0].layout
    workshop = Workshop(wheel, strategies, options, facts, scratch)

    def examine(setup: Setup) -> Examination:
        examination = auditor.examine(setup)
        release_freed_memory()
        return examination

    @cache
    def before() -> list[Examination]:
        return list(map(examine, setups))

    def each_planner(ask: _Question, examinations: Sequence[Examination], draft: Draft) -> list[bool]:
        """There is one examination for each setup."""
        return [ask(planner, e, draft.items) for (planner, _), e in zip(planned_for, examinations, strict=True)]

    def extend_plans(examinations: Sequence[Examination], draft: Draft) -> bool:
        """Whether these examinations called for more than was planned."""
        return any(each_planner(Planner.mend, examinations, draft))

    def audit(draft: Draft, platforms: Sequence[str], layout: str) -> list[Examination]:
        assumed = tuple(glob.escape(name) for strategy in strategies for name in strategy.plan.assumed)
        drafted = (s._replace(subject=draft.wheel, assumed=s.assumed + assumed) for s in setups)
        moved = (s._replace(target=tagged(s.target, platforms)._replace(layout=layout)) for s in drafted)
        return list(map(examine, moved))

    try:
        if all(strategy.foresees for strategy in strategies):
            planned = any([planner.foresee(Machine(setup, facts)) for planner, setup in planned_for])  # noqa: C419
        else:
            planned = extend_plans(before(), Draft(wheel))
        digests = {file.name: facts.get(file).digest for file in own_binaries}
        # Plans start over once at most, and there is only so much to vendor, so this ends.
        while True:
            draft = workshop.build()
            platforms = new_platform_tags(draft, strategies)
            papers = papers_for(draft, platforms, options)
            with packing(draft, papers, options, digests, facts.pool, scratch) as packed:
                after = audit(draft, platforms, layout) if planned or platforms else before()
                if any(each_planner(Planner.foresaw_wrongly, after, draft)):
                    for planner in planners:
                        planner.start_over()
                    planned = extend_plans(before(), Draft(wheel))
                    continue
                if extend_plans(after, draft):
                    planned = True
                    continue
                findings = [*leftovers(before, after, strategies)]
                findings += auditor.elsewhere(draft.wheel) if targets[0].portable and not platforms else ()
                notes = [note for strategy in strategies for note in strategy.notes()]
                report = auditor.conclude(after, findings)
                if not report.ok:
                    return Outcome(replace(report, notes=tuple(notes), repair=Repair()), wheel)
                others = [audit(draft, platforms, other) for other in LAYOUTS if other != layout and draft.outputs]
                if any(extend_plans(examinations, draft) for examinations in others):
                    continue
                notes += (*_faults_in_layouts(others, auditor), *papers.notes)
                done = wheelhouse.put(wheel, papers.filename, packed(), (*draft.actions, *papers.actions), options)
                return Outcome(replace(report, notes=tuple(dict.fromkeys(notes)), repair=done), draft.wheel)
    except RefusalError as refusal:
        report = auditor.conclude(before(), (finding for examination in before() for finding in examination.findings))
        return Outcome(replace(report, ok=False, notes=(f"cannot be repaired: {refusal}",), repair=Repair()), wheel)


def _faults_in_layouts(layouts: Iterable[Sequence[Examination]], auditor: Auditor) -> Iterator[str]:
    for examinations in layouts:
        own = [finding for examination in examinations for finding in examination.findings if finding.owner is None]
        for finding in auditor.conclude(examinations, own).findings if own else ():
            if finding.severity == "error":
                yield f"with --layout {examinations[0].machine.target.layout}: {finding.message}"
