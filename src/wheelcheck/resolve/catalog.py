"""Everything that is on offer for a name, from folders and indexes."""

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
        """Lists a project's files. The target decides which of its entries in [tool.uv.sources] apply."""
        sources = tuple(source for source in self.settings.sources.get(name, ()) if source.applies_on(target))
        if (name, sources) not in self._offers:
            source_counts = self.settings.only_binary.isdisjoint((name, ":all:"))
            offers = []
            for offer in map(parse_offer, self._links_for(name, sources)):
                if offer and offer.name == name and (offer.tags or source_counts) and self._old_enough(offer):
                    offers.append(offer)
            self._offers[name, sources] = self._hashes.preferred(offers)
        return self._offers[name, sources]

    def _links_for(self, name: str, sources: Sequence[UvSource]) -> list[Download]:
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

    def _from_indexes(self, name: str, groups: Sequence[Sequence[str]], at_hand: Sequence[Download]) -> list[Download]:
        """Returns the files at hand, and those of the first group of indexes that has the project."""
        links = list(at_hand)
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
        for index, failure in unknown.items():
            if not links:
                raise failure
            reason = "it is not cached" if isinstance(failure, OfflineError) else "it answered 403"
            self.remarks.append(SkippedSource(redact(index), f"for some projects, {reason}"))
        return links

    def _project_page(self, index: str, name: str) -> list[Download]:
        if index in self.settings.flat_indexes:
            if index not in self._flat_pages:
                self._flat_pages[index] = self._page(index)
            return [link for link in self._flat_pages[index] if _project_of(link) == name]
        return self._page(f"{index.rstrip('/')}/{name}/")

    def _page(self, location: str) -> list[Download]:
        if is_remote(location):
            return self._remote_page(location) or []
        folder = Path(local_path(location)).expanduser()
        return _local_links(folder / "index.html" if (folder / "index.html").is_file() else folder) or []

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
        """By project."""
        found: dict[str, list[Download]] = {}
        for location in self.settings.find_links:
            links: list[Download] | None
            if not is_remote(location):
                links = _local_links(Path(local_path(location)).expanduser())
            else:
                itself = download_at(location)
                links = [itself] if parse_offer(itself) else self._remote_page(location)
            if links is None:
                self.remarks.append(SkippedSource(redact(location), "it does not exist (find-links)"))
            for link in links or ():
                found.setdefault(_project_of(link), []).append(link)
        return found

    def _old_enough(self, offer: Offer) -> bool:
        limit, link = self.settings.exclude_newer, offer.link
        if limit is None or not link.remote:
            return True
        if link.uploaded is None:
            # As in uv, such a file cannot be shown to be old enough.
            self.remarks.append(Undated(offer.name))
            return False
        return link.uploaded <= limit.timestamp()


def _project_of(link: Download) -> str:
    """Reads the project from a file's name. In a source archive's name, unlike a wheel's, it may hold hyphens."""
    if link.filename.endswith(".whl"):
        return canonicalize_name(link.filename.partition("-")[0])
    return canonicalize_name(link.filename.rpartition("-")[0])


def _local_links(path: Path) -> list[Download] | None:
    """The files of a page, or of a folder and its pages, or the file itself. None if nothing is there."""
    if not path.exists():
        return None
    links = []
    try:
        for file in sorted(path.iterdir()) if path.is_dir() else [path]:
            if file.name.endswith(_PAGES) and file.is_file():
                from wheelcheck.resolve.listing import parse_page

                links += parse_page(file.absolute().as_uri(), file.read_bytes(), "text/html")
            else:
                links.append(Download(file.name, str(file)))
    except OSError as error:
        raise InputError(path, describe(error)) from None
    return links
