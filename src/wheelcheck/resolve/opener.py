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
from wheelcheck.resolve.offer import Download
from wheelcheck.resolve.urls import redact, without_user
from wheelcheck.resolve.web import Web
from wheelcheck.wheelfile.metadata import Metadata
from wheelcheck.wheelfile.wheel import MAX_METADATA_SIZE, Wheel

if TYPE_CHECKING:
    import httpx2


class Opener:
    def __init__(self, cache: Cache, web: Web, progress: Progress, shelf: Shelf) -> None:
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
        if link not in self._opened:
            self._opened[link] = self._open_remote(link) if link.remote else self._open_local(link)
        return self._opened[link]

    def _open_local(self, link: Download) -> WheelDistribution:
        distribution = self._shelf.open(Path(link.location))
        if link.digest:
            algorithm, _, expected = link.digest.partition("=")
            with open(link.location, "rb") as file:
                if hashlib.file_digest(file, algorithm).hexdigest() != expected:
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
