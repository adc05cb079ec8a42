"""What resolvelib needs to know to choose wheels for one target, as pip would."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import and_
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from resolvelib import AbstractProvider

from wheelcheck.errors import InputError
from wheelcheck.machine.distribution import Distribution
from wheelcheck.resolve.catalog import Catalog
from wheelcheck.resolve.offer import Download, Offer, best_digest, local_path, parse_offer
from wheelcheck.resolve.settings import redact
from wheelcheck.target import Target
from wheelcheck.wheelfile.metadata import Metadata, python_allowed


class Need(NamedTuple):
    """A requirement whose marker holds."""

    name: str
    specifier: SpecifierSet
    extras: frozenset[str] = frozenset()
    url: str | None = None

    def __str__(self) -> str:
        return f"{self.name} @ {redact(self.url)}" if self.url else f"{self.name}{self.specifier}"


class Candidate(NamedTuple):
    name: str
    version: Version
    source: Download | Distribution
    extras: frozenset[str] = frozenset()


class Rules(NamedTuple):
    """What steers the choice, beside the requirements."""

    fixed: Mapping[str, Distribution]
    """Installed whatever is required of them."""
    preferred: Callable[[str], Iterable[Distribution]]
    offers: Callable[[str], list[Offer]]
    overrides: Mapping[str, Need]
    constraints: Sequence[Need]
    lowest: bool = False
    prereleases: bool = False
    follow: bool = True


def needs_of(requirements: Iterable[Requirement], target: Target, extras: frozenset[str] = frozenset()) -> list[Need]:
    """The requirements whose markers hold on the target."""
    markers, needs = target.markers(), []
    for requirement in requirements:
        marker = requirement.marker
        try:
            applies = marker is None or any(marker.evaluate(markers | {"extra": extra}) for extra in ("", *extras))
        except (ValueError, KeyError):
            raise InputError(
                requirement.name, f"the marker of this requirement cannot be evaluated: {marker}"
            ) from None
        if applies:
            wanted = frozenset(map(canonicalize_name, requirement.extras))
            needs.append(Need(canonicalize_name(requirement.name), requirement.specifier, wanted, requirement.url))
    return needs


def version_of(distribution: Distribution) -> Version:
    try:
        return Version(distribution.version)
    except InvalidVersion:
        return Version("0")


class Chooser(AbstractProvider[Need, Candidate, str]):
    def __init__(self, catalog: Catalog, target: Target, rules: Rules) -> None:
        self._catalog, self._target, self._rules = catalog, target, rules
        self._ranks = target.installable_tags()
        self.abandoned: set[str] = set()
        """Names that cannot be resolved, and are left out so that the rest can be."""
        self.source_only: dict[Candidate | None, list[Need]] = {}

    def identify(self, requirement_or_candidate: Need | Candidate) -> str:
        name, extras = requirement_or_candidate.name, requirement_or_candidate.extras
        return f"{name}[{','.join(sorted(extras))}]" if extras else name

    def get_preference(
        self, identifier: str, resolutions: Any, candidates: Any, information: Any, backtrack_causes: Any
    ) -> Any:
        needs = [entry.requirement for entry in information[identifier]]
        in_conflict = any(self.identify(cause.requirement) == identifier for cause in backtrack_causes)
        pinned = any(need.url or any(s.operator in ("==", "===") for s in need.specifier) for need in needs)
        return not pinned, not in_conflict, not any(need.specifier for need in needs), identifier

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Need]],
        incompatibilities: Mapping[str, Iterator[Candidate]],
    ) -> Callable[[], Iterator[Candidate]]:
        needs = list(requirements[identifier])
        name, extras = needs[0].name, needs[0].extras
        needs += requirements[name] if extras and name in requirements else ()
        refused = set(incompatibilities[identifier])
        # Lazily, so that no index is asked while a wheel at hand will do.
        return lambda: (c for found in self.candidates(needs) if (c := found._replace(extras=extras)) not in refused)

    def is_satisfied_by(self, requirement: Need, candidate: Candidate) -> bool:
        return candidate.name in self._rules.fixed or requirement.specifier.contains(
            candidate.version, prereleases=True
        )

    def _specifier(self, needs: Sequence[Need]) -> SpecifierSet:
        name = needs[0].name
        limits = [] if name in self._rules.overrides else [c for c in self._rules.constraints if c.name == name]
        return reduce(and_, (need.specifier for need in (*needs, *limits)))

    def offers(self, needs: Sequence[Need]) -> list[Offer]:
        url = next((need.url for need in needs if need.url), None)
        if url is None:
            return self._rules.offers(needs[0].name)
        address, _, fragment = url.partition("#")
        digest = best_digest(dict([fragment.partition("=")[::2]]))
        link = Download(PurePosixPath(unquote(redact(address))).name, local_path(address), digest)
        return [parse_offer(link) or Offer(needs[0].name, Version("0"), frozenset(), (), link)]

    def candidates(self, needs: Sequence[Need]) -> Iterator[Candidate]:
        """In the order of preference."""
        name, specifier = needs[0].name, self._specifier(needs)
        if fixed := self._rules.fixed.get(name):
            yield Candidate(name, version_of(fixed), fixed)
            return
        for distribution in self._rules.preferred(name):
            if specifier.contains(version_of(distribution), prereleases=True):
                yield Candidate(name, version_of(distribution), distribution)
        pinned = any(s.operator in ("==", "===") and "*" not in s.version for s in specifier)
        best: dict[Version, list[tuple[int, Offer]]] = {}
        for offer in self.offers(needs):
            ranks = [self._ranks[tag] for tag in offer.tags if tag in self._ranks]
            if ranks and (pinned or not offer.link.yanked) and self._python_fits(offer.link.requires_python):
                best.setdefault(offer.version, []).append((min(ranks), offer))
        allowed = specifier.filter(best, prereleases=self._rules.prereleases or None)
        for version in sorted(allowed, reverse=not self._rules.lowest):
            _, offer = max(best[version], key=lambda pair: (not pair[1].link.yanked, -pair[0], pair[1].build))
            stated = offer.link.requires_python is not None
            if stated or self._python_fits(self._catalog.metadata(offer.link).requires_python):
                yield Candidate(name, version, offer.link)

    def _python_fits(self, requires_python: str | None) -> bool:
        return python_allowed(requires_python, self._target.full_version)

    def metadata(self, candidate: Candidate) -> Metadata:
        source = candidate.source
        return source.metadata if isinstance(source, Distribution) else self._catalog.metadata(source)

    def stated_needs(self, candidate: Candidate) -> list[Need]:
        return needs_of(self.metadata(candidate).requirements_for(candidate.extras), self._target, candidate.extras)

    def get_dependencies(self, candidate: Candidate) -> list[Need]:
        itself = [Need(candidate.name, SpecifierSet(f"==={candidate.version}"))] if candidate.extras else []
        return itself + (self.effective(self.stated_needs(candidate), candidate) if self._rules.follow else [])

    def effective(self, needs: Iterable[Need], parent: Candidate | None) -> list[Need]:
        """With overrides applied, and without what pip would build from source: that is no reason to backtrack."""
        kept: list[Need] = []
        self.source_only[parent] = []
        for need in needs:
            if override := self._rules.overrides.get(need.name):
                need = override._replace(extras=need.extras | override.extras)
            if need.name not in self.abandoned:
                (self.source_only[parent] if self._has_only_source(need) else kept).append(need)
        return kept

    def _has_only_source(self, need: Need) -> bool:
        if any(self.candidates([need])):
            return False
        specifier = self._specifier([need])
        return any(not o.tags and specifier.contains(o.version, prereleases=True) for o in self.offers([need]))
