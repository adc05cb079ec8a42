"""This module answers the questions that both searches, `greedy` and `backtrack`, ask about needs and candidates."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from wheelcheck.machine.distribution import Distribution
from wheelcheck.resolve.finder import CandidateFinder
from wheelcheck.resolve.needs import Candidate, Need, needs_of
from wheelcheck.target.target import Target


class Priority(NamedTuple):
    """A sort key for the projects that are still open. The lowest, which is the most restricted, is decided first."""

    no_url: bool
    no_pin: bool
    no_upper_bound: bool
    no_specifier: bool
    identifier: str


def priority(identifier: str, needs: Sequence[Need]) -> Priority:
    """Rank a project as pip does: direct references come first, then pins, upper bounds and other limits."""
    has_url = has_pin = has_upper_bound = has_specifier = False
    for need in needs:
        if need.url:
            has_url = True
        if need.exact:
            has_pin = True
        for clause in need.specifier:
            has_specifier = True
            if clause.operator in ("<", "<=", "~=") or (clause.operator == "==" and "*" in clause.version):
                has_upper_bound = True
    return Priority(not has_url, not has_pin, not has_upper_bound, not has_specifier, identifier)


class Chooser:
    """A chooser knows what each candidate depends on, for one target and after the user's overrides."""

    def __init__(self, finder: CandidateFinder, target: Target, overrides: Mapping[str, Need], *, follow: bool) -> None:
        self.finder = finder
        self._target = target
        self._overrides = overrides
        self._follow = follow
        self._abandoned: set[str] = set()
        self._dependencies: dict[Candidate, list[Need]] = {}
        self.source_only: dict[Candidate | None, list[Need]] = {}
        """The needs that only an sdist meets, by the candidate that has them. None stands for the user."""

    def abandon(self, name: str) -> bool:
        """Leave out a project that cannot be resolved, so that the rest can be. Return False if it was out already."""
        known = name in self._abandoned
        self._abandoned.add(name)
        self._dependencies.clear()
        return not known

    def satisfies(self, candidate: Candidate, need: Need) -> bool:
        """Tell whether a candidate meets a need. The subject and the wheels of --with meet every need."""
        if candidate.name in self.finder.terms.fixed:
            return True
        if need.url and not isinstance(candidate.source, Distribution):
            return need.url.partition("#")[0] == (candidate.url or "").partition("#")[0]
        return not need.specifier or need.specifier.contains(candidate.version, prereleases=True)

    def stated_needs(self, candidate: Candidate) -> list[Need]:
        """Return what the candidate's metadata requires on the target."""
        return needs_of(self.finder.metadata(candidate).requirements, self._target, candidate.extras)

    def dependencies(self, candidate: Candidate) -> list[Need]:
        """Return the needs that a search must meet once it has chosen this candidate."""
        if candidate not in self._dependencies:
            needs = []
            if candidate.extras:
                # A project with extras requires the same release of the plain project.
                needs.append(Need(candidate.name, SpecifierSet(f"==={candidate.version}"), url=candidate.url))
            if self._follow:
                needs += self.effective(self.stated_needs(candidate), candidate)
            self._dependencies[candidate] = needs
        return self._dependencies[candidate]

    def effective(self, needs: Iterable[Need], parent: Candidate | None) -> list[Need]:
        """Apply the overrides to the needs of `parent`, and return those that a search must meet.

        A need that pip would meet by building from source is no reason to backtrack, so it goes to `source_only`.
        """
        kept = []
        self.source_only[parent] = []
        for need in needs:
            override = self._overrides.get(need.name)
            if override is not None:
                need = override._replace(extras=need.extras | override.extras)
            if need.name in self._abandoned:
                continue
            if self.finder.best([need]) is None and self.finder.source_versions([need]):
                self.source_only[parent].append(need)
            else:
                kept.append(need)
        return kept
