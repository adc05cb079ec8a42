"""The questions that a search for one target's dependencies asks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from packaging.specifiers import SpecifierSet

from wheelcheck.machine.distribution import Distribution
from wheelcheck.resolve.finder import CandidateFinder
from wheelcheck.resolve.needs import Candidate, Need, needs_of
from wheelcheck.target.target import Target

Priority = tuple[bool, bool, bool, bool, str]


def priority(identifier: str, needs: Sequence[Need]) -> Priority:
    """The lowest is decided first: direct references, then pins, upper bounds and other limits."""
    clauses = [clause for need in needs for clause in need.specifier]
    capped = any(c.operator in ("<", "<=", "~=") or (c.operator == "==" and "*" in c.version) for c in clauses)
    return not any(n.url for n in needs), not any(n.exact for n in needs), not capped, not clauses, identifier


class Chooser:
    def __init__(self, finder: CandidateFinder, target: Target, overrides: Mapping[str, Need], *, follow: bool) -> None:
        self.finder, self._target, self._overrides, self._follow = finder, target, overrides, follow
        self._abandoned: set[str] = set()
        self._dependencies: dict[Candidate, list[Need]] = {}
        self.source_only: dict[Candidate | None, list[Need]] = {}

    def abandon(self, name: str) -> bool:
        """Leave out a name that cannot be resolved, so that the rest can be. False if it was left out already."""
        known = name in self._abandoned
        self._abandoned.add(name)
        self._dependencies.clear()
        return not known

    def satisfies(self, candidate: Candidate, need: Need) -> bool:
        if candidate.name in self.finder.terms.fixed:
            return True
        if need.url and not isinstance(candidate.source, Distribution):
            return need.url.partition("#")[0] == (candidate.url or "").partition("#")[0]
        return not need.specifier or need.specifier.contains(candidate.version, prereleases=True)

    def stated_needs(self, candidate: Candidate) -> list[Need]:
        return needs_of(self.finder.metadata(candidate).requirements, self._target, candidate.extras)

    def dependencies(self, candidate: Candidate) -> list[Need]:
        if candidate not in self._dependencies:
            needs = self.effective(self.stated_needs(candidate), candidate) if self._follow else []
            if candidate.extras:
                needs.insert(0, Need(candidate.name, SpecifierSet(f"==={candidate.version}"), url=candidate.url))
            self._dependencies[candidate] = needs
        return self._dependencies[candidate]

    def effective(self, needs: Iterable[Need], parent: Candidate | None) -> list[Need]:
        """With overrides applied, and without what pip would build from source: that is no reason to backtrack."""
        kept: list[Need] = []
        self.source_only[parent] = []
        for need in needs:
            if override := self._overrides.get(need.name):
                need = override._replace(extras=need.extras | override.extras)
            if need.name not in self._abandoned:
                built = not any(self.finder.candidates([need])) and self.finder.source_versions([need])
                (self.source_only[parent] if built else kept).append(need)
        return kept
