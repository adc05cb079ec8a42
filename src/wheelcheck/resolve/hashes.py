"""This module keeps the hashes that `--hash` lines allow for each release, and checks files against them."""

from __future__ import annotations

import hashlib
from collections.abc import Collection

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelcheck.resolve.offer import Download, Offer, parse_offer
from wheelcheck.wheelfile.archive import CHUNK
from wheelcheck.wheelfile.source import ByteSource


class RequiredHashes:
    """This class holds the allowed digests of each project. They are spelt "algorithm=hex", as in `Download`."""

    def __init__(self) -> None:
        self._by_project: dict[str, list[tuple[Requirement, str]]] = {}

    def add(self, requirement: Requirement, digest: str) -> None:
        self._by_project.setdefault(canonicalize_name(requirement.name), []).append((requirement, digest))

    def allowed_for(self, link: Download) -> set[str]:
        """Return the digests of which this file must have one. The set is empty if any file will do."""
        if not self._by_project:
            return set()
        offer = parse_offer(link)
        if offer is None or offer.version is None:
            return set()
        allowed = set()
        for requirement, digest in self._by_project.get(offer.name, ()):
            if requirement.specifier.contains(offer.version, prereleases=True):
                allowed.add(digest)
        return allowed

    def preferred(self, offers: list[Offer]) -> list[Offer]:
        """Leave out the files that are listed with another hash, if the release has one with an allowed hash.

        pip does the same, so that a wheel which was added to a release later does not break a pinned install.
        """
        matched = {offer.version for offer in offers if offer.link.digest in self.allowed_for(offer.link)}
        kept = []
        for offer in offers:
            link = offer.link
            if offer.version not in matched or not link.digest or link.digest in self.allowed_for(link):
                kept.append(offer)
        return kept


def has_one_of(source: ByteSource, digests: Collection[str]) -> bool:
    """Tell whether the whole of `source` has one of these digests."""
    for algorithm in {digest.partition("=")[0] for digest in digests}:
        hasher = hashlib.new(algorithm)
        for offset in range(0, source.size, CHUNK):
            hasher.update(source.read(offset, CHUNK))
        if f"{algorithm}={hasher.hexdigest()}" in digests:
            return True
    return False
