"""The full search, by resolvelib, which is pip's."""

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
    causes: Sequence[Demand]
    """Those that cannot all be met. Empty if the search gave up."""


class _Provider(resolvelib.AbstractProvider[Need, Candidate, str]):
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
        """What was in the last conflict comes first."""
        involved = {identify(item) for cause in backtrack_causes for item in cause if item}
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
        """It is asked for every open name in every round."""
        entries, known = list(information[identifier]), self._priorities.get(identifier)
        if known is None or known[0] != entries:
            known = self._priorities[identifier] = entries, priority(identifier, [e.requirement for e in entries])
        return known[1]

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Need]],
        incompatibilities: Mapping[str, Iterator[Candidate]],
    ) -> Callable[[], Iterator[Candidate]]:
        needs = list(requirements[identifier])
        if needs and needs[0].extras and needs[0].name in requirements:
            needs += requirements[needs[0].name]
        refused = set(incompatibilities[identifier])
        return lambda: filterfalse(refused.__contains__, self._chooser.finder.candidates(needs) if needs else ())

    def is_satisfied_by(self, requirement: Need, candidate: Candidate) -> bool:
        return self._chooser.satisfies(candidate, requirement)

    def get_dependencies(self, candidate: Candidate) -> list[Need]:
        return self._chooser.dependencies(candidate)


def search(chooser: Chooser, roots: Sequence[Need]) -> list[Candidate] | Conflict:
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
        if (identifier := identify(pending.pop())) not in needed:
            needed[identifier] = pins[identifier]
            pending += chooser.dependencies(pins[identifier])
    return list(needed.values())
