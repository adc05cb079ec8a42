"""This module opens a file on offer, to get its metadata or the wheel itself."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from wheelcheck.cache import Cache
from wheelcheck.errors import InputError, NetworkError
from wheelcheck.machine.distribution import Shelf, WheelDistribution
from wheelcheck.progress import Progress
from wheelcheck.resolve.hashes import RequiredHashes, has_one_of
from wheelcheck.resolve.offer import Download
from wheelcheck.resolve.urls import redact, without_user
from wheelcheck.resolve.web import Web
from wheelcheck.wheelfile.metadata import Metadata
from wheelcheck.wheelfile.wheel import MAX_METADATA_SIZE, Wheel

if TYPE_CHECKING:
    import httpx2


class Opener:
    """An opener opens each local or remote wheel once, and checks its hashes."""

    def __init__(
        self, cache: Cache, web: Web, progress: Progress, shelf: Shelf, hashes: RequiredHashes, *, always_whole: bool
    ) -> None:
        self._hashes = hashes
        self._always_whole = always_whole
        self._cache = cache
        self._web = web
        self._progress = progress
        self._shelf = shelf
        self._metadata: dict[Download, Metadata] = {}
        self._opened: dict[Download, WheelDistribution] = {}

    def metadata(self, link: Download) -> Metadata:
        """Return a wheel's metadata. The index's PEP 658 file is preferred, since it costs less than the wheel."""
        if link not in self._metadata:
            metadata = None
            if link.remote and link.metadata is not None and link not in self._opened:
                metadata = self._listed_metadata(link)
            self._metadata[link] = metadata or self.open(link).metadata
        return self._metadata[link]

    def _listed_metadata(self, link: Download) -> Metadata | None:
        """Return the PEP 658 metadata from the cache or the index, or None if neither has it."""
        key = link.metadata or link.digest or without_user(link.location)
        # A cached copy without a hash may be out of date, so it serves only --offline.
        if link.metadata or self._web.offline:
            stored = self._cache.get("metadata", key)
            if stored:
                return Metadata(stored, link.filename)
        if self._web.offline:
            return None
        data = self._fetch_metadata(link)
        if not data:
            return None
        metadata = Metadata(data, link.filename)
        if canonicalize_name(metadata.name) != canonicalize_name(link.filename.partition("-")[0]):
            # It is something else, such as a sign-in page.
            return None
        self._cache.put("metadata", key, data)
        return metadata

    def _fetch_metadata(self, link: Download) -> bytes | None:
        from wheelcheck.resolve.http import read_body

        path, mark, query = link.location.partition("?")
        url = f"{path}.metadata{mark}{query}"

        def consume(response: httpx2.Response) -> bytes | None:
            if response.status_code != 200:
                return None
            return read_body(response, url, MAX_METADATA_SIZE)

        data = self._web.client(url).get(url, {}, consume)
        algorithm, _, expected = (link.metadata or "").partition("=")
        if data and expected and hashlib.new(algorithm, data).hexdigest() != expected:
            raise NetworkError(f"{redact(url)} does not have the {algorithm} hash that was listed for it")
        return data

    def open(self, link: Download) -> WheelDistribution:
        """Open a wheel, and check it against every hash that the user gave for it."""
        if link in self._opened:
            return self._opened[link]
        allowed = self._hashes.allowed_for(link)
        if not link.remote:
            distribution = self._open_local(link)
        elif allowed or self._always_whole:
            distribution = self._open_remote(link._replace(whole=True))
        else:
            distribution = self._open_remote(link)
        # The link's own digest has been checked by now.
        if allowed and link.digest not in allowed and not has_one_of(distribution.archive.source, allowed):
            raise InputError(distribution.wheel.label, "has none of the hashes that --hash gives for it")
        self._opened[link] = distribution
        return distribution

    def open_whole(self, link: Download) -> WheelDistribution:
        """Open a wheel that is itself audited, repaired or run, so that its listed hash covers every byte."""
        return self.open(link._replace(whole=True))

    def _open_local(self, link: Download) -> WheelDistribution:
        distribution = self._shelf.open(Path(link.location))
        if link.digest and not has_one_of(distribution.archive.source, [link.digest]):
            algorithm = link.digest.partition("=")[0]
            raise InputError(link.location, f"does not have the {algorithm} hash that was listed for it")
        return distribution

    def _open_remote(self, link: Download) -> WheelDistribution:
        from wheelcheck.resolve.remote import RemoteFile

        url = redact(link.location)
        source = RemoteFile(link, self._cache, self._web, self._progress)
        try:
            return WheelDistribution(Wheel(source, link.filename, url), url)
        except InputError:
            source.distrust()
            raise
