"""From a file on offer to its metadata, or to the wheel itself. Each is opened once."""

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
    def __init__(
        self, cache: Cache, web: Web, progress: Progress, shelf: Shelf, hashes: RequiredHashes, *, always_whole: bool
    ) -> None:
        self._hashes = hashes
        self._always_whole = always_whole
        self._cache, self._web, self._progress, self._shelf = cache, web, progress, shelf
        self._metadata: dict[Download, Metadata] = {}
        self._opened: dict[Download, WheelDistribution] = {}

    def metadata(self, link: Download) -> Metadata:
        """By PEP 658 where the index has it, so that a version that is passed over costs little."""
        if link not in self._metadata:
            listed = link.remote and link.metadata is not None and link not in self._opened
            self._metadata[link] = (self._listed_metadata(link) if listed else None) or self.open(link).metadata
        return self._metadata[link]

    def _listed_metadata(self, link: Download) -> Metadata | None:
        key = link.metadata or link.digest or without_user(link.location)
        if (link.metadata or self._web.offline) and (stored := self._cache.get("metadata", key)):
            return Metadata(stored, link.filename)
        if self._web.offline or not (data := self._fetch_metadata(link)):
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
            return read_body(response, url, MAX_METADATA_SIZE) if response.status_code == 200 else None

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

        url, source = redact(link.location), RemoteFile(link, self._cache, self._web, self._progress)
        try:
            return WheelDistribution(Wheel(source, link.filename, url), url)
        except InputError:
            source.distrust()
            raise
