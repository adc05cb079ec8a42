"""This module finds the wheels that could satisfy a project's needs on one target, the best first."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import tee
from typing import NamedTuple

from packaging.utils import BuildTag, canonicalize_name
from packaging.version import InvalidVersion, Version

from wheelcheck.machine.distribution import Distribution
from wheelcheck.resolve.needs import Candidate, Need, merge, needs_of, version_of
from wheelcheck.resolve.offer import Download, Offer, download_at, parse_offer
from wheelcheck.resolve.opener import Opener
from wheelcheck.resolve.remarks import NewerSource, PassedOver
from wheelcheck.resolve.version_index import VersionIndex
from wheelcheck.target.installable import Rank, installable_on
from wheelcheck.target.target import Target
from wheelcheck.wheelfile.metadata import Metadata, python_allowed

_Merit = tuple[bool, int, int, BuildTag]


class SearchTerms(NamedTuple):
    """Where a finder looks for candidates, and which ones it prefers."""

    subject: Distribution
    fixed: Mapping[str, Distribution]
    """The subject and the wheels of --with, which are installed whatever is required of them."""
    preferred: Callable[[str], Iterable[Distribution]]
    """This gives a project's local distributions, which are tried before any index is asked."""
    offers: Callable[[str], list[Offer]]
    constraints: Mapping[str, Sequence[Need]]
    lowest: bool
    prereleases: bool


class _Wheels(NamedTuple):
    """The best installable wheel of each version of a project."""

    best: Mapping[Version, Offer]
    versions: VersionIndex


class CandidateFinder:
    """A finder serves one resolution, because an error that interrupts a search leaves it unusable."""

    def __init__(self, opener: Opener, target: Target, terms: SearchTerms) -> None:
        self.terms = terms
        self._opener = opener
        self._target = target
        self._installable = installable_on(target)
        self._wheels: dict[tuple[str, str | None, bool], _Wheels] = {}
        self._searches: dict[object, Iterator[Candidate]] = {}
        self._made: dict[object, Candidate] = {}
        self.passed_over: dict[PassedOver, None] = {}

    def _wanted(self, needs: Sequence[Need]) -> Need | None:
        """Merge one project's needs and constraints into one need. Return None if they name different URLs."""
        together = [*needs, *self.terms.constraints.get(needs[0].name, ())]
        urls = {need.url.partition("#")[0] for need in together if need.url}
        if len(urls) > 1:
            return None
        return merge(together)._replace(extras=needs[0].extras)

    def offers(self, name: str, url: str | None) -> list[Offer]:
        """Return a project's files, or only the one that a direct reference names."""
        if url is None:
            return self.terms.offers(name)
        link = download_at(url)
        return [parse_offer(link) or Offer(name, None, frozenset(), (), link)]

    def candidates(self, needs: Sequence[Need]) -> Iterator[Candidate]:
        """Iterate over the candidates that meet all the needs. They have the first need's extras.

        The iterator is lazy, so that no index is asked while a local wheel will do.
        """
        wanted = self._wanted(needs)
        if wanted is None:
            return iter(())
        key = (wanted.name, str(wanted.specifier), wanted.extras, wanted.url)
        if key not in self._searches:
            # Each copy of a `tee` starts from the beginning, and all copies share what has been found.
            self._searches[key] = tee(self._search(wanted), 1)[0]
        return copy(self._searches[key])

    def best(self, needs: Sequence[Need]) -> Candidate | None:
        """Return the best candidate that meets all the needs, if there is one."""
        return next(self.candidates(needs), None)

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
        best, versions = self._wheels_for(wanted)
        for version in versions.allowed(wanted.specifier, prereleases=terms.prereleases, lowest=terms.lowest):
            metadata = self._opener.metadata(best[version].link)
            if self._python_fits(metadata.requires_python) and self._valid(wanted, version, metadata):
                yield self._candidate(wanted, version, best[version].link)

    def _candidate(self, wanted: Need, version: Version, source: Download | Distribution) -> Candidate:
        """Return the candidate for a file. It is the same object each time, since candidates compare by identity."""
        made = Candidate(wanted.name, version, source, wanted.extras, wanted.url)
        return self._made.setdefault((wanted.name, source, wanted.extras, wanted.url), made)

    def _wheels_for(self, wanted: Need) -> _Wheels:
        key = (wanted.name, wanted.url, wanted.exact)
        if key not in self._wheels:
            best: dict[Version, Offer] = {}
            merits: dict[Version, _Merit] = {}
            for offer in self.offers(wanted.name, wanted.url):
                rank = self._installable.rank(offer.tags)
                if rank is None or offer.version is None or not self._may_take(offer, wanted):
                    continue
                merit = _merit(offer, rank)
                if offer.version not in best or merit > merits[offer.version]:
                    best[offer.version] = offer
                    merits[offer.version] = merit
            self._wheels[key] = _Wheels(best, VersionIndex(best))
        return self._wheels[key]

    def _may_take(self, offer: Offer, wanted: Need) -> bool:
        """Tell whether the listing lets an installer take this file. A yanked one needs an exact pin."""
        return (not offer.link.yanked or wanted.exact) and self._python_fits(offer.link.requires_python)

    def _python_fits(self, requires_python: str | None) -> bool:
        return python_allowed(requires_python, self._target.full_version)

    def _valid(self, wanted: Need, version: Version, metadata: Metadata) -> bool:
        """Tell whether pip would accept a wheel with this metadata. If not, record why it is passed over."""
        flaw = _flaw(metadata, wanted.name, version) or self._against_subject(metadata, wanted.extras)
        if flaw:
            self.passed_over[PassedOver(wanted.name, version, flaw)] = None
            return False
        return True

    def _against_subject(self, metadata: Metadata, extras: frozenset[str]) -> str | None:
        """Describe the conflict if a dependency requires the subject in turn, but in another version."""
        subject = self.terms.subject
        if subject.name not in metadata.required_names:
            return None
        circular = [entry for entry in metadata.requirements if canonicalize_name(entry.name) == subject.name]
        for need in needs_of(circular, self._target, extras):
            if not need.specifier.contains(version_of(subject), prereleases=True):
                return f"requires {need}"
        return None

    def is_only_choice(self, candidate: Candidate, needs: Sequence[Need]) -> bool:
        """Tell whether the listings show no other version that meets the needs. No metadata is fetched for this."""
        wanted = self._wanted(needs)
        if wanted is None or isinstance(candidate.source, Distribution):
            return candidate.name in self.terms.fixed
        allowed = self._wheels_for(wanted).versions.allowed(wanted.specifier, prereleases=True, lowest=False)
        return all(version == candidate.version for version in allowed)

    def metadata(self, candidate: Candidate) -> Metadata:
        if isinstance(candidate.source, Distribution):
            return candidate.source.metadata
        return self._opener.metadata(candidate.source)

    def open(self, candidate: Candidate) -> Distribution:
        if isinstance(candidate.source, Distribution):
            return candidate.source
        return self._opener.open(candidate.source)

    def source_versions(self, needs: Sequence[Need]) -> list[Version | None]:
        """List the versions that pip could build from source for these needs. None is one that only a build tells."""
        wanted = self._wanted(needs)
        if wanted is None:
            return []
        versions = []
        for offer in self.offers(wanted.name, wanted.url):
            if offer.tags or not self._may_take(offer, wanted):
                continue
            if offer.version is None or wanted.specifier.contains(offer.version, prereleases=True):
                versions.append(offer.version)
        return versions

    def newer_source(self, chosen: Candidate, needs: Sequence[Need]) -> NewerSource | None:
        """Return a remark if pip would build a newer release from source, in place of the chosen wheel."""
        wanted = self._wanted(needs)
        if self.terms.lowest or wanted is None or isinstance(chosen.source, Distribution):
            return None
        wheels = self._wheels_for(wanted).best
        prereleases_allowed = self.terms.prereleases or wanted.specifier.prereleases
        newer = []
        for version in self.source_versions(needs):
            if version is None or version in wheels or version <= chosen.version:
                continue
            if prereleases_allowed or not version.is_prerelease:
                newer.append(version)
        if not newer:
            return None
        return NewerSource(chosen.name, max(newer), chosen.version)


def _merit(offer: Offer, rank: Rank) -> _Merit:
    """Return a sort key for the wheels of one version. An installer takes the highest."""
    python_rank, platform_rank = rank
    return not offer.link.yanked, -python_rank, -platform_rank, offer.build


def _flaw(metadata: Metadata, name: str, version: Version) -> str | None:
    """Return why pip would refuse a wheel of this name and version for its metadata, or None."""
    if metadata.invalid_requirement:
        return f"has an invalid Requires-Dist: {metadata.invalid_requirement}"
    if canonicalize_name(metadata.name) != name:
        return f"gives the name {metadata.name!r}"
    try:
        stated_version = Version(metadata.version)
    except InvalidVersion:
        return f"has an invalid version: {metadata.version!r}"
    if stated_version != version:
        return f"gives the version {metadata.version}"
    return None
