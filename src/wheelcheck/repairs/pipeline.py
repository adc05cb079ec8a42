"""The repair of one wheel: plan, edit, audit the new files, write."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wheelcheck.machine.distribution import File, WheelDistribution
from wheelcheck.machine.facts import FactStore
from wheelcheck.machine.machine import Machine, binaries_of
from wheelcheck.model import Repair, TargetReport
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.audits import Auditor, Audits
from wheelcheck.repairs.builder import Workshop
from wheelcheck.repairs.choice import strategies_for
from wheelcheck.repairs.dist_info import papers_for
from wheelcheck.repairs.output import Wheelhouse, packing
from wheelcheck.repairs.plan import Draft, Item, RefusalError
from wheelcheck.repairs.planner import Planner
from wheelcheck.repairs.remaining_findings import leftovers
from wheelcheck.repairs.tags import new_platform_tags
from wheelcheck.rules import Examination
from wheelcheck.target.platforms import LAYOUTS
from wheelcheck.target.target import Target

_Question = Callable[[Planner, Examination, Mapping[File, Item]], bool]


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
    audits, layout = Audits(auditor, strategies), targets[0].layout
    planner_of_each_setup = [planner for planner in planners for _ in planner.strategy.targets]
    workshop = Workshop(wheel, strategies, options, facts, scratch)

    def each_planner(ask: _Question, examinations: Sequence[Examination], draft: Draft) -> list[bool]:
        return [ask(planner, e, draft.items) for planner, e in zip(planner_of_each_setup, examinations, strict=True)]

    def extend_plans(examinations: Sequence[Examination], draft: Draft) -> bool:
        """Whether these examinations called for more than was planned."""
        return any(each_planner(Planner.mend, examinations, draft))

    try:
        if all(strategy.foresees for strategy in strategies):
            machines = [Machine(setup, facts) for setup in audits.setups]
            planned = any(list(map(Planner.foresee, planner_of_each_setup, machines)))
        else:
            planned = extend_plans(audits.before(), Draft(wheel))
        digests = {file.name: facts.get(file).digest for file in own_binaries}
        # Plans start over once at most, and there is only so much to vendor, so this ends.
        while True:
            draft = workshop.build()
            platforms = new_platform_tags(draft, strategies)
            papers = papers_for(draft, platforms, options)
            with packing(draft, papers, options, digests, facts.pool, scratch) as packed:
                after = audits.of(draft, platforms, layout) if planned or platforms else audits.before()
                if any(each_planner(Planner.foresaw_wrongly, after, draft)):
                    for planner in planners:
                        planner.start_over()
                    planned = extend_plans(audits.before(), Draft(wheel))
                    continue
                if extend_plans(after, draft):
                    planned = True
                    continue
                findings = [*leftovers(audits.before, after, strategies)]
                findings += auditor.elsewhere(draft.wheel) if targets[0].portable and not platforms else ()
                notes = [note for strategy in strategies for note in strategy.notes()]
                report = auditor.conclude(after, findings)
                if not report.ok:
                    return Outcome(replace(report, notes=tuple(notes), repair=Repair()), wheel)
                others = [audits.of(draft, platforms, other) for other in LAYOUTS if other != layout and draft.outputs]
                if any(extend_plans(examinations, draft) for examinations in others):
                    continue
                notes += (*audits.faults_in_layouts(others), *papers.notes)
                done = wheelhouse.put(wheel, papers.filename, packed(), (*draft.actions, *papers.actions), options)
                return Outcome(replace(report, notes=tuple(dict.fromkeys(notes)), repair=done), draft.wheel)
    except RefusalError as refusal:
        before = audits.before()
        report = auditor.conclude(before, (finding for examination in before for finding in examination.findings))
        return Outcome(replace(report, ok=False, notes=(f"cannot be repaired: {refusal}",), repair=Repair()), wheel)
