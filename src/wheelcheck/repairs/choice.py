"""Choosing the strategy for a target. Only that one is imported."""

from __future__ import annotations

from wheelcheck.platforms import LINUX, WINDOWS
from wheelcheck.repairs.plan import Plan
from wheelcheck.repairs.strategy import Strategy
from wheelcheck.target import Target


def strategy_for(target: Target, plan: Plan) -> Strategy:
    if target.platform is WINDOWS:
        from wheelcheck.repairs.windows import WindowsStrategy

        return WindowsStrategy(plan, target)
    if target.platform is LINUX:
        from wheelcheck.repairs.linux import LinuxStrategy

        return LinuxStrategy(plan, target)
    from wheelcheck.repairs.macos import MacStrategy

    return MacStrategy(plan, target)
