"""From a trace's faults to a plan, and from a plan to new bytes."""

from __future__ import annotations

from importlib import import_module

from wheelcheck.patch.plan import Plan
from wheelcheck.patch.strategy import Strategy
from wheelcheck.target import Target


def strategy_for(target: Target, plan: Plan) -> Strategy:
    strategy: Strategy = import_module(f"wheelcheck.patch.{target.platform.name}").STRATEGY(plan, target)
    return strategy
