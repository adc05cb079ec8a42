"""The platform tags of a repaired wheel."""

from __future__ import annotations

from collections.abc import Sequence

from wheelcheck.repairs.plan import Draft
from wheelcheck.repairs.strategy import Strategy
from wheelcheck.target.target import Target, parse_platform_tag


def new_platform_tags(draft: Draft, strategies: Sequence[Strategy]) -> list[str]:
    """Empty if the wheel keeps its own. Raises `RefusalError` if no tag would be true."""
    strategy = strategies[0]
    if strategies[1:] or strategy.options.no_update_tags or (strategy.target.portable and not _serves_all(strategy)):
        return []
    platforms = strategy.platform_tags(changed=bool(draft.outputs))
    return [] if set(platforms) == {tag.platform for tag in draft.wheel.wheel.tags} else platforms


def _serves_all(strategy: Strategy) -> bool:
    """Whether every binary of the wheel is for all of this strategy's targets."""
    plan, targets = strategy.plan, strategy.targets
    wanted = {(target.platform.binary_format, target.arch) for target in targets}
    slices = (plan.facts.get(file).slices for file in plan.wheel.native_candidates)
    kinds = ({(part.format, part.arch) for part in parts if part.loadable} for parts in slices)
    return len(wanted) == len(targets) and all(wanted <= served for served in kinds if served)


def tagged(target: Target, platforms: Sequence[str]) -> Target:
    """The target as it is once the wheel has these tags: the oldest system that they promise."""
    parsed = ((parse_platform_tag(name), name) for name in platforms)
    fitting = [(tag, name) for tag, name in parsed if tag and target.arch in tag.architectures]
    if not fitting:
        return target
    tag, name = min(fitting, key=lambda pair: pair[0].floor or ())
    return target._replace(family=tag.family, floor=tag.floor, tag=name, portable=False)
