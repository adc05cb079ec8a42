"""This module repairs one wheel in four steps: plan, build, audit, write."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.machine.facts import FactStore
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Repair, TargetReport
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.audits import Auditor, Audits, DraftAudit, Examined
from wheelcheck.repairs.builder import Builder
from wheelcheck.repairs.dist_info import dist_info_for
from wheelcheck.repairs.output import Packer, Wheelhouse
from wheelcheck.repairs.plan import Draft, Plan, RefusalError
from wheelcheck.repairs.planner import Planner
from wheelcheck.repairs.strategy import Strategy
from wheelcheck.target.platforms import ANDROID, IOS, LINUX, MACOS, PYODIDE, WINDOWS, Platform
from wheelcheck.target.target import Target


class Outcome(NamedTuple):
    """An outcome is the result of one wheel's repair."""

    report: TargetReport
    wheel: WheelDistribution
    """This is what users will install: the input itself, unless a repaired wheel was written."""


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
    strategies = _strategies_for(wheel, targets, options, facts)
    audits = Audits(auditor, strategies)
    planners = _Planners(strategies, audits, linked_by_others)
    builder = Builder(wheel, strategies, options, facts, scratch)

    with Packer(options, facts, scratch) as packer:
        try:
            # Plan what the wheel is seen to lack.
            planners.begin()

            # The loop ends, since plans start over once at most, and there is only so much to vendor.
            plan_has_changed = True
            while plan_has_changed:
                # Build a draft in place of the last one. It is packed in the background, since most drafts pass.
                packer.cancel()
                draft = builder.build()
                dist_info = dist_info_for(draft, options)
                packer.start(wheel, draft.members() | dist_info.members)

                # Audit the draft, which may show more to plan.
                audit = audits.of_draft(draft)
                plan_has_changed = planners.extend(audit)
        except RefusalError as refusal:
            return Outcome(audits.report_refusal(refusal), wheel)

        if not audit.report.ok:
            return Outcome(replace(audit.report, repair=Repair()), wheel)

        # Write the very bytes that were audited.
        actions = (*draft.actions, *dist_info.actions)
        packed = packer.result(auditor.digests())
        repair = wheelhouse.put(wheel, dist_info.filename, packed, actions, options)

    notes = dict.fromkeys((*audit.report.notes, *audit.notes_on_layouts(), *dist_info.notes))
    return Outcome(replace(audit.report, notes=tuple(notes), repair=repair), draft.wheel)


def _strategies_for(
    wheel: WheelDistribution, targets: Sequence[Target], options: RepairOptions, facts: FactStore
) -> list[Strategy]:
    """Return a strategy, with a plan of its own, for each kind of binary that the targets load."""
    groups: dict[tuple[Platform, str], list[Target]] = {}
    for target in targets:
        # On macOS one file may serve several processors.
        arch = "" if target.platform is MACOS else target.arch
        groups.setdefault((target.platform, arch), []).append(target)
    strategies = []
    for (platform, _), group in groups.items():
        strategy_class = _strategy_class(platform)
        strategies.append(strategy_class(Plan(wheel, options, facts), group))
    return strategies


def _strategy_class(platform: Platform) -> type[Strategy]:
    """Import the strategy of this one system, since most runs need no other."""
    if platform is WINDOWS:
        from wheelcheck.repairs.windows import WindowsStrategy

        return WindowsStrategy
    if platform is LINUX:
        from wheelcheck.repairs.linux import LinuxStrategy

        return LinuxStrategy
    if platform is ANDROID:
        from wheelcheck.repairs.android import AndroidStrategy

        return AndroidStrategy
    if platform is IOS:
        from wheelcheck.repairs.ios import IosStrategy

        return IosStrategy
    if platform is PYODIDE:
        from wheelcheck.repairs.pyodide import PyodideStrategy

        return PyodideStrategy
    assert platform is MACOS
    from wheelcheck.repairs.macos import MacStrategy

    return MacStrategy


class _Planners:
    """This class runs all the planners of one wheel. Each is shown the audits of its own strategy's targets."""

    def __init__(self, strategies: Sequence[Strategy], audits: Audits, linked_by_others: frozenset[str]) -> None:
        self._planners = {strategy: Planner(strategy, linked_by_others) for strategy in strategies}
        self._audits = audits

    def begin(self) -> None:
        """Make the first plans: from the binaries' tables where that is possible, which saves a replay."""
        if all(strategy.plans_from_tables for strategy in self._planners):
            for strategy, setup in self._audits.setups:
                self._planners[strategy].plan_from_tables(Machine(setup, strategy.plan.facts))
        else:
            self._plan_for(self._audits.of_input(), None)

    def extend(self, audit: DraftAudit) -> bool:
        """Plan for what is still wrong with a draft. Return whether any plan has changed."""
        for strategy, examination in audit.examined:
            if self._planners[strategy].tables_misled(examination, audit.draft.items):
                self._start_over()
                return True
        if self._plan_for(audit.examined, audit.draft):
            return True
        if self._plan_for(audit.on_other_python, audit.draft):
            return True
        return audit.report.ok and self._plan_for(audit.in_other_layouts, audit.draft)

    def _start_over(self) -> None:
        for planner in self._planners.values():
            planner.start_over()
        self._plan_for(self._audits.of_input(), None)

    def _plan_for(self, examined: Sequence[Examined], draft: Draft | None) -> bool:
        drafted = draft.items if draft else {}
        grown = False
        for strategy, examination in examined:
            grown |= self._planners[strategy].extend(examination, drafted)
        return grown
