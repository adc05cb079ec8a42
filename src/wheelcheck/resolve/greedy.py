"""This module resolves the usual case, which needs no backtracking, in linear time.

It takes the best candidate for the most restricted project, adds that candidate's needs, and repeats. Suppose that the
subject needs `a` and `b`, that `a` 2.0 is chosen, and that `b` then needs `a<2`. If `a` 2.0 has no dependencies, `a` is
simply chosen again. Otherwise this search gives up, and `backtrack` takes over. Where both finish, they agree.
"""

from __future__ import annotations

from collections.abc import Iterable
from heapq import heappop, heappush

from wheelcheck.resolve.chooser import Chooser, Priority, priority
from wheelcheck.resolve.needs import Candidate, Need, identify


def first_choices(chooser: Chooser, roots: Iterable[Need]) -> list[Candidate] | None:
    """Return the candidates to install, or None as soon as a choice and its consequences would have to be undone."""
    needs: dict[str, list[Need]] = {}
    best: dict[str, Candidate] = {}
    chosen: dict[str, Candidate] = {}
    queue: list[Priority] = []

    def add(need: Need) -> bool:
        """Record a need and queue its project. Return False if the search must give up."""
        identifier = identify(need)
        needs.setdefault(identifier, []).append(need)
        if identifier in chosen:
            if chooser.satisfies(chosen[identifier], need):
                return True
            # A choice that brought nothing with it is simply made again.
            if chooser.dependencies(chosen.pop(identifier)):
                return False
        limits = needs[identifier]
        if need.extras:
            # What is required of the plain project limits the project with extras too.
            limits = limits + needs.get(need.name, [])
        found = chooser.finder.best(limits)
        if found is None:
            return False
        best[identifier] = found
        # A further need only moves a project forward in the queue, so its older entries come up too late to matter.
        heappush(queue, priority(identifier, needs[identifier]))
        return True

    if not all(map(add, roots)):
        return None
    while queue:
        identifier = heappop(queue).identifier
        if identifier not in chosen:
            chosen[identifier] = best[identifier]
            if not all(map(add, chooser.dependencies(chosen[identifier]))):
                return None
    return list(chosen.values())
