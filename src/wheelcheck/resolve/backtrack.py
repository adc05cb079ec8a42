"""This module resolves requirements with backtracking. It uses resolvelib, as pip does."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse
from typing import NamedTuple

import resolvelib
from resolvelib.resolvers import Resolution
from resolvelib.structs import RequirementInformation

from wheelcheck.resolve.chooser import Chooser, Priority, priority
from wheelcheck.resolve.needs import Candidate, Demand, Need, identify

MAX_ROUNDS = 20_000
_Information = RequirementInformation[Need, Candidate]


class Conflict(NamedTuple):
    """The result of a search that found no solution."""

    causes: Sequence[Demand]
    """The demands that cannot all be met. There are none if the search gave up."""


class _Provider(resolvelib.AbstractProvider[Need, Candidate, str]):
    """This adapter answers resolvelib's questions from a `Chooser`."""

    def __init__(self, chooser: Chooser) -> None:
        self._chooser = chooser
        self._priorities: dict[str, tuple[list[_Information], Priority]] = {}

    def identify(self, requirement_or_candidate: Need | Candidate) -> str:
        return identify(requirement_or_candidate)

    def narrow_requirement_selection(
        self,
        identifiers: Iterable[str],
        resolutions: Mapping[str, Candidate],
        candidates: Mapping[str, Iterator[Candidate]],
        information: Mapping[str, Iterator[_Information]],
        backtrack_causes: Sequence[_Information],
    ) -> Iterable[str]:
        """Return the identifiers that took part in the last conflict, or all of them if none did."""
        involved = set()
        for cause in backtrack_causes:
            involved.add(identify(cause.requirement))
            if cause.parent is not None:
                involved.add(identify(cause.parent))
        pending = list(identifiers)
        return [identifier for identifier in pending if identifier in involved] or pending

    def get_preference(
        self,
        identifier: str,
        resolutions: Mapping[str, Candidate],
        candidates: Mapping[str, Iterator[Candidate]],
        information: Mapping[str, Iterator[_Information]],
        backtrack_causes: Sequence[_Information],
    ) -> Priority:
        """Return the identifier's priority. It is cached, since resolvelib asks for every open one in every round."""
        entries = list(information[identifier])
        if identifier in self._priorities:
            cached_entries, cached_priority = self._priorities[identifier]
            if cached_entries == entries:
                return cached_priority
        result = priority(identifier, [entry.requirement for entry in entries])
        self._priorities[identifier] = (entries, result)
        return result

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Need]],
        incompatibilities: Mapping[str, Iterator[Candidate]],
    ) -> Callable[[], Iterator[Candidate]]:
        needs = list(requirements[identifier])
        # What is required of the plain project limits the project with extras too.
        if needs and needs[0].extras and needs[0].name in requirements:
            needs += requirements[needs[0].name]
        refused = set(incompatibilities[identifier])

        def matches() -> Iterator[Candidate]:
            if not needs:
                return iter(())
            return filterfalse(refused.__contains__, self._chooser.finder.candidates(needs))

        return matches

    def is_satisfied_by(self, requirement: Need, candidate: Candidate) -> bool:
        return self._chooser.satisfies(candidate, requirement)

    def get_dependencies(self, candidate: Candidate) -> list[Need]:
        return self._chooser.dependencies(candidate)


def search(chooser: Chooser, roots: Sequence[Need]) -> list[Candidate] | Conflict:
    """Return the candidates to install for the root needs, or the conflict that prevents it."""
    try:
        pins = Resolution(_Provider(chooser), resolvelib.BaseReporter()).resolve(roots, MAX_ROUNDS).mapping
    except resolvelib.ResolutionImpossible as conflict:
        return Conflict([(cause.requirement, cause.parent) for cause in conflict.causes])
    except resolvelib.ResolutionTooDeep:
        return Conflict([])
    # Pins outlive the choices that needed them. resolvelib's own sweep recurses without end on a cycle of those.
    needed: dict[str, Candidate] = {}
    pending = list(roots)
    while pending:
        identifier = identify(pending.pop())
        if identifier not in needed:
            needed[identifier] = pins[identifier]
            pending += chooser.dependencies(pins[identifier])
    return list(needed.values())
