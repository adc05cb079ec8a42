"""Everything that is on offer for a name, from folders and indexes."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelcheck.cache import Cache
from wheelcheck.errors import InputError, NetworkError, describe
from wheelcheck.machine.distribution import Shelf
from wheelcheck.options import Environment
from wheelcheck.progress import Progress
from wheelcheck.resolve.offer import Download, Offer, download_at, parse_offer
from wheelcheck.resolve.opener import Opener
from wheelcheck.resolve.pages import ForbiddenPageError, fetch_page
from wheelcheck.resolve.remarks import Remark, SkippedSource, Undated
from wheelcheck.resolve.settings import check_sources, load_settings
from wheelcheck.resolve.urls import is_remote, local_path, redact
from wheelcheck.resolve.web import OfflineError, Web

_PAGES = (".html", ".htm")


class Catalog:
    def __init__(self, options: Environment, cache: Cache, progress: Progress, shelf: Shelf) -> None:
        self.settings = load_settings(options)
        check_sources(self.settings)
        self.constraints: list[Requirement] = []
        if self.settings.constraints:
            from wheelcheck.resolve.constraints import Constraints

            files = Constraints(self.settings)
            self.settings, self.constraints = files.settings, files.requirements
            check_sources(self.settings)
        self.remarks: list[Remark] = list(self.settings.remarks)
        self._cache = cache
        self._web = Web(self.settings)
        self.opener = Opener(cache, self._web, progress, shelf)
        self._offers: dict[str, list[Offer]] = {}
        self._failures: dict[str, NetworkError] = {}

    def close(self) -> None:
        self._web.close()

    def offers(self, name: str) -> list[Offer]:
        if name not in self._offers:
            offers = (offer for offer in map(parse_offer, self._links_for(name)) if offer and offer.name == name)
            built = self.settings.only_binary.isdisjoint((name, ":all:"))
            self._offers[name] = [offer for offer in offers if (offer.tags or built) and self._old_enough(offer)]
        return self._offers[name]

    def _links_for(self, name: str) -> list[Download]:
        settings = self.settings
        only = None if settings.no_index else settings.index_for.get(name)
        links = [] if only else list(self._found_links.get(name, ()))
        groups = [(only,)] if only else [*((index,) for index in settings.first_indexes), settings.indexes]
        unknown: dict[str, NetworkError] = {}
        for group in () if settings.no_index else groups:
            listed: list[Download] = []
            for index in group:
                try:
                    listed += self._project_page(f"{index.rstrip('/')}/{name}/")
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

    def _project_page(self, location: str) -> list[Download]:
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
                split = link.filename.partition if link.filename.endswith(".whl") else link.filename.rpartition
                found.setdefault(canonicalize_name(split("-")[0]), []).append(link)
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
