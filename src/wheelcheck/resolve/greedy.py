"""The usual case, in linear time: no backtracking is needed. `backtrack` gives the same result, and covers the rest."""

from __future__ import annotations

from collections.abc import Iterable
from heapq import heappop, heappush

from wheelcheck.resolve.chooser import Chooser, Priority, priority
from wheelcheck.resolve.needs import Candidate, Need, identify


def first_choices(chooser: Chooser, roots: Iterable[Need]) -> list[Candidate] | None:
    """None as soon as a choice would have to be undone together with what followed from it."""
    needs: dict[str, list[Need]] = {}
    best: dict[str, Candidate] = {}
    chosen: dict[str, Candidate] = {}
    queue: list[Priority] = []

    def add(need: Need) -> bool:
        identifier = identify(need)
        needs.setdefault(identifier, []).append(need)
        if identifier in chosen:
            if chooser.satisfies(chosen[identifier], need):
                return True
            # A choice that brought nothing with it is simply made again.
            if chooser.dependencies(chosen.pop(identifier)):
                return False
        plain = needs.get(need.name, []) if need.extras else []
        if (found := next(chooser.finder.candidates(needs[identifier] + plain), None)) is None:
            return False
        best[identifier] = found
        # A further need can only move it forward, so its earlier entries come up when it is decided already.
        heappush(queue, priority(identifier, needs[identifier]))
        return True

    if not all(map(add, roots)):
        return None
    while queue:
        if (identifier := heappop(queue)[-1]) not in chosen:
            chosen[identifier] = best[identifier]
            if not all(map(add, chooser.dependencies(chosen[identifier]))):
                return None
    return list(chosen.values())
