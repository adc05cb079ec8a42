"""The wheels that could satisfy some needs on one target, the best first."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import reduce
from itertools import tee
from operator import and_
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from wheelcheck.machine.distribution import Distribution
from wheelcheck.resolve.needs import Candidate, Need, needs_of, version_of
from wheelcheck.resolve.offer import Download, Offer, download_at, parse_offer
from wheelcheck.resolve.opener import Opener
from wheelcheck.resolve.remarks import NewerSource, PassedOver
from wheelcheck.resolve.version_index import Ladder
from wheelcheck.target.installable import Rank, installable_on
from wheelcheck.target.target import Target
from wheelcheck.wheelfile.metadata import Metadata, python_allowed


class SearchTerms(NamedTuple):
    subject: Distribution
    fixed: Mapping[str, Distribution]
    """Installed whatever is required of them: the subject, and the wheels of --with."""
    preferred: Callable[[str], Iterable[Distribution]]
    offers: Callable[[str], list[Offer]]
    constraints: Mapping[str, Sequence[Need]]
    lowest: bool
    prereleases: bool


class _Wheels(NamedTuple):
    best: Mapping[Version, Offer]
    ladder: Ladder


class CandidateFinder:
    """For one resolution: an error that interrupts a search leaves it unusable."""

    def __init__(self, opener: Opener, target: Target, terms: SearchTerms) -> None:
        self._opener, self._target, self.terms = opener, target, terms
        self._installable = installable_on(target)
        self._wheels: dict[tuple[str, str | None, bool], _Wheels] = {}
        self._searches: dict[object, Iterator[Candidate]] = {}
        self._made: dict[object, Candidate] = {}
        self.passed_over: dict[PassedOver, None] = {}

    def _wanted(self, needs: Sequence[Need]) -> Need | None:
        """All of them and the constraints as one; None if they name different URLs."""
        together = (*needs, *self.terms.constraints.get(needs[0].name, ()))
        if len({need.url.partition("#")[0] for need in together if need.url}) > 1:
            return None
        return reduce(and_, together)._replace(extras=needs[0].extras)

    def offers(self, name: str, url: str | None) -> list[Offer]:
        if url is None:
            return self.terms.offers(name)
        link = download_at(url)
        return [parse_offer(link) or Offer(name, None, frozenset(), (), link)]

    def candidates(self, needs: Sequence[Need]) -> Iterator[Candidate]:
        """With the first need's extras. Lazily, so that no index is asked while a wheel at hand will do."""
        if (wanted := self._wanted(needs)) is None:
            return iter(())
        key = wanted.name, str(wanted.specifier), wanted.extras, wanted.url
        if key not in self._searches:
            (self._searches[key],) = tee(self._search(wanted), 1)
        return copy(self._searches[key])

    def _search(self, wanted: Need) -> Iterator[Candidate]:
        terms = self.terms
        if fixed := terms.fixed.get(wanted.name):
            yield self._candidate(wanted, version_of(fixed), fixed)
            return
        for distribution in terms.preferred(wanted.name):
            version = version_of(distribution)
            allowed = wanted.specifier.contains(version, prereleases=True)
            if allowed and self._valid(wanted, version, distribution.metadata):
                yield self._candidate(wanted, version, distribution)
        best, ladder = self._wheels_for(wanted)
        for version in ladder.allowed(wanted.specifier, prereleases=terms.prereleases, lowest=terms.lowest):
            metadata = self._opener.metadata(best[version].link)
            if self._python_fits(metadata.requires_python) and self._valid(wanted, version, metadata):
                yield self._candidate(wanted, version, best[version].link)

    def _candidate(self, wanted: Need, version: Version, source: Download | Distribution) -> Candidate:
        made = Candidate(wanted.name, version, source, wanted.extras, wanted.url)
        return self._made.setdefault((wanted.name, source, wanted.extras, wanted.url), made)

    def _wheels_for(self, wanted: Need) -> _Wheels:
        key = wanted.name, wanted.url, wanted.exact
        if key not in self._wheels:
            ranked: dict[Version, list[tuple[Rank, Offer]]] = {}
            for offer in self.offers(wanted.name, wanted.url):
                if (rank := self._installable.rank(offer.tags)) and offer.version and self._may_take(offer, wanted):
                    ranked.setdefault(offer.version, []).append((rank, offer))
            best = {version: max(pairs, key=_merit)[1] for version, pairs in ranked.items()}
            self._wheels[key] = _Wheels(best, Ladder(best))
        return self._wheels[key]

    def _may_take(self, offer: Offer, wanted: Need) -> bool:
        return (not offer.link.yanked or wanted.exact) and self._python_fits(offer.link.requires_python)

    def _python_fits(self, requires_python: str | None) -> bool:
        return python_allowed(requires_python, self._target.full_version)

    def _valid(self, wanted: Need, version: Version, metadata: Metadata) -> bool:
        if flaw := _flaw(metadata, wanted.name, version) or self._against_subject(metadata, wanted.extras):
            self.passed_over[PassedOver(wanted.name, version, flaw)] = None
        return not flaw

    def _against_subject(self, metadata: Metadata, extras: frozenset[str]) -> str | None:
        """A dependency may require the subject in turn, and in another version."""
        subject = self.terms.subject
        circular = (r for r in metadata.requirements if canonicalize_name(r.name) == subject.name)
        needs = needs_of(circular, self._target, extras) if subject.name in metadata.required_names else ()
        unmet = (need for need in needs if not need.specifier.contains(version_of(subject), prereleases=True))
        return next((f"requires {need}" for need in unmet), None)

    def is_only_choice(self, candidate: Candidate, needs: Sequence[Need]) -> bool:
        """As far as the listings show. Nothing more is fetched to find out."""
        wanted = self._wanted(needs)
        if wanted is None or isinstance(candidate.source, Distribution):
            return candidate.name in self.terms.fixed
        allowed = self._wheels_for(wanted).ladder.allowed(wanted.specifier, prereleases=True, lowest=False)
        return all(version == candidate.version for version in allowed)

    def metadata(self, candidate: Candidate) -> Metadata:
        source = candidate.source
        return source.metadata if isinstance(source, Distribution) else self._opener.metadata(source)

    def open(self, candidate: Candidate) -> Distribution:
        source = candidate.source
        return source if isinstance(source, Distribution) else self._opener.open(source)

    def source_versions(self, needs: Sequence[Need]) -> list[Version | None]:
        """Those of the source archives, folders and repositories that pip could build for these needs."""
        if (wanted := self._wanted(needs)) is None:
            return []
        offers = (o for o in self.offers(wanted.name, wanted.url) if not o.tags and self._may_take(o, wanted))
        return [o.version for o in offers if not o.version or wanted.specifier.contains(o.version, prereleases=True)]

    def newer_source(self, chosen: Candidate, needs: Sequence[Need]) -> NewerSource | None:
        """The release that pip would rather build."""
        wanted = self._wanted(needs)
        if self.terms.lowest or wanted is None or isinstance(chosen.source, Distribution):
            return None
        wheels, any_kind = self._wheels_for(wanted).best, self.terms.prereleases or wanted.specifier.prereleases
        built = (v for v in self.source_versions(needs) if v and v not in wheels and (any_kind or not v.is_prerelease))
        newest = max(built, default=chosen.version)
        return NewerSource(chosen.name, newest, chosen.version) if newest > chosen.version else None


def _merit(ranked: tuple[Rank, Offer]) -> tuple[object, ...]:
    (python, platform), offer = ranked
    return not offer.link.yanked, -python, -platform, offer.build


def _flaw(metadata: Metadata, name: str, version: Version) -> str | None:
    """Why pip would refuse it."""
    if metadata.invalid_requirement:
        return f"has an invalid Requires-Dist: {metadata.invalid_requirement}"
    if canonicalize_name(metadata.name) != name:
        return f"gives the name {metadata.name!r}"
    try:
        return None if Version(metadata.version) == version else f"gives the version {metadata.version}"
    except InvalidVersion:
        return f"has an invalid version: {metadata.version!r}"
