"""Everything that is on offer for a name, from folders, indexes or a lock file. Each file is opened once."""

from __future__ import annotations

import hashlib
import threading
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from wheelcheck.cache import Cache
from wheelcheck.errors import InputError, NetworkError, describe
from wheelcheck.machine.distribution import Shelf, WheelDistribution
from wheelcheck.options import Environment
from wheelcheck.progress import Progress
from wheelcheck.resolve.offer import Download, Offer, local_path, parse_offer
from wheelcheck.resolve.pages import UnknownPageError, fetch_page, parse_page
from wheelcheck.resolve.settings import load_settings, redact
from wheelcheck.wheelfile.metadata import Metadata
from wheelcheck.wheelfile.wheel import MAX_METADATA_SIZE, Wheel

if TYPE_CHECKING:
    import httpx2

    from wheelcheck.resolve.http import Client


class Catalog:
    def __init__(self, options: Environment, cache: Cache, progress: Progress, shelf: Shelf) -> None:
        self.settings = load_settings(options)
        self._cache = cache
        self._progress = progress
        self._shelf = shelf
        self._offers: dict[str, list[Offer]] = {}
        self._hashed: set[Download] = set()
        self._client: Client | None = None
        self._lock = threading.Lock()

    def client(self) -> Client:
        if self.settings.offline:
            raise NetworkError("a file that is needed is not in the cache, and --offline forbids fetching it")
        with self._lock:
            if self._client is None:
                from wheelcheck.resolve.http import Client

                self._client = Client(self.settings)
            return self._client

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _links_at(self, location: str) -> list[Download]:
        """The files of a page, of a folder, or the file itself."""
        if location.startswith(("http://", "https://")):
            return fetch_page(location, self._cache, self.client, offline=self.settings.offline)
        path = Path(local_path(location)).expanduser()
        try:
            page = path / "index.html" if location.endswith("/") and (path / "index.html").is_file() else path
            if page.suffix in (".html", ".htm") and page.is_file():
                return parse_page(page.absolute().as_uri(), page.read_bytes(), "text/html")
            files = sorted(path.iterdir()) if path.is_dir() else [path] if path.is_file() else []
        except OSError as error:
            raise InputError(path, describe(error)) from None
        return [Download(file.name, str(file)) for file in files]

    @cached_property
    def _found_links(self) -> list[Download]:
        return [link for location in self.settings.find_links for link in self._links_at(location)]

    def offers(self, name: str) -> list[Offer]:
        if name not in self._offers:
            only = self.settings.index_for.get(name)
            links = (
                [] if only else [k for k in self._found_links if canonicalize_name(k.filename).startswith(f"{name}-")]
            )
            unknown = []
            for index in [only] if only else self.settings.indexes:
                try:
                    links += self._links_at(f"{index.rstrip('/')}/{name}/")
                except UnknownPageError as error:
                    unknown.append(error)
            if unknown and not links:
                raise unknown[0]
            for failure in unknown:
                self._progress.say(f"{failure}; going on with the other sources of {name}")
            self._offers[name] = [o for o in map(parse_offer, filter(self._old_enough, links)) if o and o.name == name]
        return self._offers[name]

    def _old_enough(self, link: Download) -> bool:
        limit = self.settings.exclude_newer
        if limit is None or not link.remote:
            return True
        # As in uv, a file whose index gives no date cannot be shown to be old enough.
        return link.uploaded is not None and link.uploaded <= limit.timestamp()

    def metadata(self, link: Download) -> Metadata:
        """By PEP 658 where the index has it, so that a version that is passed over costs little."""
        if link.remote and link.metadata is not None and link.location not in self._shelf.wheels:
            key = link.digest or redact(link.location)
            data = self._cache.get("metadata", key) or (
                None if self.settings.offline else self._fetch_metadata(link, key)
            )
            if data:
                return Metadata(data, link.filename)
        return self.open(link).metadata

    def _fetch_metadata(self, link: Download, key: str) -> bytes | None:
        from wheelcheck.resolve.http import read_body

        path, mark, query = link.location.partition("?")
        url = f"{path}.metadata{mark}{query}"

        def consume(response: httpx2.Response) -> bytes | None:
            return read_body(response, url, MAX_METADATA_SIZE) if response.status_code == 200 else None

        data = self.client().get(url, {}, consume)
        algorithm, _, expected = (link.metadata or "").partition("=")
        if data and expected and hashlib.new(algorithm, data).hexdigest() != expected:
            raise NetworkError(f"{redact(url)} does not have the {algorithm} hash that was listed for it")
        self._cache.put("metadata", key, data)
        return data

    def open(self, link: Download) -> WheelDistribution:
        if not link.remote:
            distribution = self._shelf.open(Path(link.location))
            if link.digest and link not in self._hashed:
                algorithm, _, expected = link.digest.partition("=")
                with open(link.location, "rb") as file:
                    if hashlib.file_digest(file, algorithm).hexdigest() != expected:
                        raise InputError(link.location, f"does not have the {algorithm} hash that was listed for it")
                self._hashed.add(link)
            return distribution
        if link.location not in self._shelf.wheels:
            from wheelcheck.resolve.remote import RemoteFile

            url = redact(link.location)
            wheel = Wheel(RemoteFile(link, self._cache, self.client, self._progress), link.filename, url)
            self._shelf.wheels[link.location] = WheelDistribution(wheel, url)
        return self._shelf.wheels[link.location]
