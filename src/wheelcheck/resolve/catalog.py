"""This module lists the files that the indexes and the find-links locations offer for a project."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelcheck.cache import Cache
from wheelcheck.errors import InputError, NetworkError, describe
from wheelcheck.machine.distribution import Shelf
from wheelcheck.options import Environment
from wheelcheck.progress import Progress
from wheelcheck.resolve.hashes import RequiredHashes
from wheelcheck.resolve.offer import Download, Offer, download_at, parse_offer
from wheelcheck.resolve.opener import Opener
from wheelcheck.resolve.pages import ForbiddenPageError, fetch_page
from wheelcheck.resolve.remarks import Remark, SkippedSource, UnbuiltSource, Undated
from wheelcheck.resolve.settings import check_sources, load_settings
from wheelcheck.resolve.urls import is_remote, local_path, redact
from wheelcheck.resolve.uv_config import UvSource
from wheelcheck.resolve.web import OfflineError, Web
from wheelcheck.storage import short_path
from wheelcheck.target.target import Target

_PAGES = (".html", ".htm")


class Catalog:
    """A catalog holds the sources of packages for one run, and reads each project's listing once."""

    def __init__(
        self, options: Environment, cache: Cache, progress: Progress, shelf: Shelf, *, whole_downloads: bool
    ) -> None:
        self.settings = load_settings(options)
        check_sources(self.settings)
        self.constraints: list[Requirement] = []
        self._hashes = RequiredHashes()
        if self.settings.constraints:
            from wheelcheck.resolve.constraints import Constraints

            files = Constraints(self.settings)
            self.settings, self.constraints = files.settings, files.requirements
            self._hashes = files.hashes
            check_sources(self.settings)
        self.remarks: list[Remark] = list(self.settings.remarks)
        self._cache = cache
        self._web = Web(self.settings)
        self.opener = Opener(cache, self._web, progress, shelf, self._hashes, always_whole=whole_downloads)
        self._offers: dict[tuple[str, tuple[UvSource, ...]], list[Offer]] = {}
        self._flat_pages: dict[str, list[Download]] = {}
        self._failures: dict[str, NetworkError] = {}

    def close(self) -> None:
        self._web.close()

    def offers(self, name: str, target: Target | None = None) -> list[Offer]:
        """List a project's files. The target decides which of its entries in [tool.uv.sources] apply."""
        sources = [source for source in self.settings.sources.get(name, ()) if source.applies_on(target)]
        key = (name, tuple(sources))
        if key not in self._offers:
            sdists_allowed = self.settings.only_binary.isdisjoint((name, ":all:"))
            offers = []
            for link in self._links_for(name, sources):
                offer = parse_offer(link)
                if offer is None or offer.name != name:
                    continue
                if (offer.tags or sdists_allowed) and self._old_enough(offer):
                    offers.append(offer)
            self._offers[key] = self._hashes.preferred(offers)
        return self._offers[key]

    def _links_for(self, name: str, sources: Sequence[UvSource]) -> list[Download]:
        """Return a project's links, from the sources that the settings choose for it."""
        settings = self.settings
        if settings.no_index:
            return list(self._found_links.get(name, ()))
        if name in settings.index_for:
            return self._from_indexes(name, [[settings.index_for[name]]], [])
        pinned = [source.index_url for source in sources if source.index_url]
        wheels = [download_at(source.wheel) for source in sources if source.wheel]
        if pinned or wheels:
            return self._from_indexes(name, [pinned], wheels)
        self.remarks += [UnbuiltSource(name, short_path(source.file)) for source in sources]
        groups: list[Sequence[str]] = [[index] for index in settings.first_indexes]
        return self._from_indexes(name, [*groups, settings.indexes], self._found_links.get(name, []))

    def _from_indexes(self, name: str, groups: Sequence[Sequence[str]], given: Sequence[Download]) -> list[Download]:
        """Return `given`, and the files of the first group of indexes that has the project."""
        links = list(given)
        unknown: dict[str, NetworkError] = {}
        for group in groups:
            listed: list[Download] = []
            for index in group:
                try:
                    listed += self._project_page(index, name)
                except (ForbiddenPageError, OfflineError) as error:
                    unknown[index] = error
            if any(map(parse_offer, listed)):
                links += listed
                break
        # An index that gave no answer is an error only if no other source has the project.
        for index, failure in unknown.items():
            if not links:
                raise failure
            if isinstance(failure, OfflineError):
                reason = "it is not cached"
            else:
                reason = "it answered 403"
            self.remarks.append(SkippedSource(redact(index), f"for some projects, {reason}"))
        return links

    def _project_page(self, index: str, name: str) -> list[Download]:
        if index in self.settings.flat_indexes:
            if index not in self._flat_pages:
                self._flat_pages[index] = self._page(index)
            return [link for link in self._flat_pages[index] if _project_of(link) == name]
        return self._page(f"{index.rstrip('/')}/{name}/")

    def _page(self, location: str) -> list[Download]:
        """Return the links at a URL or in a folder. A page that does not exist has none."""
        if is_remote(location):
            return self._remote_page(location) or []
        path = Path(local_path(location)).expanduser()
        if (path / "index.html").is_file():
            path = path / "index.html"
        return _local_links(path) or []

    def _remote_page(self, url: str) -> list[Download] | None:
        # A server that is down is not waited for again by each further wheel.
        if url in self._failures:
            raise self._failures[url]
        try:
            return fetch_page(url, self._cache, self._web)
        except NetworkError as error:
            self._failures[url] = error
            raise

    @cached_property
    def _found_links(self) -> dict[str, list[Download]]:
        """Return the files of all find-links locations, by project."""
        found: dict[str, list[Download]] = {}
        for location in self.settings.find_links:
            links = self._links_at(location)
            if links is None:
                self.remarks.append(SkippedSource(redact(location), "it does not exist (find-links)"))
                continue
            for link in links:
                found.setdefault(_project_of(link), []).append(link)
        return found

    def _links_at(self, location: str) -> list[Download] | None:
        """Return the files of a find-links location, which may be a single file, or None if it does not exist."""
        if not is_remote(location):
            return _local_links(Path(local_path(location)).expanduser())
        link = download_at(location)
        if parse_offer(link):
            return [link]
        return self._remote_page(location)

    def _old_enough(self, offer: Offer) -> bool:
        """Tell whether --exclude-newer allows this file."""
        limit = self.settings.exclude_newer
        link = offer.link
        if limit is None or not link.remote:
            return True
        if link.uploaded is None:
            # As in uv, such a file cannot be shown to be old enough.
            self.remarks.append(Undated(offer.name))
            return False
        return link.uploaded <= limit.timestamp()


def _project_of(link: Download) -> str:
    """Return the project in a file's name. In an sdist's name, unlike a wheel's, it may hold hyphens."""
    if link.filename.endswith(".whl"):
        return canonicalize_name(link.filename.partition("-")[0])
    return canonicalize_name(link.filename.rpartition("-")[0])


def _local_links(path: Path) -> list[Download] | None:
    """Return the files of a page, or of a folder and its pages, or the file itself; or None if nothing is there."""
    if not path.exists():
        return None
    links = []
    try:
        files = [path]
        if path.is_dir():
            files = sorted(path.iterdir())
        for file in files:
            if file.name.endswith(_PAGES) and file.is_file():
                from wheelcheck.resolve.listing import parse_page

                links += parse_page(file.absolute().as_uri(), file.read_bytes(), "text/html")
            else:
                links.append(Download(file.name, str(file)))
    except OSError as error:
        raise InputError(path, describe(error)) from None
    return links
