"""Choosing the strategies for a wheel's targets. Only those are imported."""

from __future__ import annotations

from collections.abc import Sequence

from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.machine.facts import FactStore
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.plan import Plan
from wheelcheck.repairs.strategy import Strategy
from wheelcheck.target.platforms import LINUX, MACOS, WINDOWS
from wheelcheck.target.target import Target


def strategies_for(
    wheel: WheelDistribution, targets: Sequence[Target], options: RepairOptions, facts: FactStore
) -> list[Strategy]:
    """One for each kind of binary, with a plan of its own. On macOS one file may serve several processors."""
    groups: dict[tuple[str, str], list[Target]] = {}
    for target in targets:
        groups.setdefault((target.platform.name, "" if target.platform is MACOS else target.arch), []).append(target)
    return [_strategy(Plan(wheel, options, facts), group) for group in groups.values()]


def _strategy(plan: Plan, targets: Sequence[Target]) -> Strategy:
    if targets[0].platform is WINDOWS:
        from wheelcheck.repairs.windows import WindowsStrategy

        return WindowsStrategy(plan, targets)
    if targets[0].platform is LINUX:
        from wheelcheck.repairs.linux import LinuxStrategy

        return LinuxStrategy(plan, targets)
    assert targets[0].platform is MACOS
    from wheelcheck.repairs.macos import MacStrategy

    return MacStrategy(plan, targets)
