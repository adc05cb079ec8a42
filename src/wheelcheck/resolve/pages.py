"""This module fetches and caches pages of links.

A page has no hash, so each run asks the server whether the cached one still holds.
"""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.utils import canonicalize_name

from wheelcheck.cache import Cache
from wheelcheck.errors import NetworkError
from wheelcheck.resolve.offer import Download, parse_offer
from wheelcheck.resolve.urls import file_name, redact, without_user
from wheelcheck.resolve.web import Web

if TYPE_CHECKING:
    import httpx2

MAX_PAGE_SIZE = 128 << 20
_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.2, text/html; q=0.1"


class ForbiddenPageError(NetworkError):
    """The server answered 403, which some indexes do for a page that does not exist."""


class _CachedPage(NamedTuple):
    """The cache's entry for a page. `rows` holds each link's fields, or is None if there was no such page."""

    etag: str | None = None
    digest: bytes | None = None
    rows: list[tuple[Any, ...]] | None = None

    def links(self) -> list[Download] | None:
        if self.rows is None:
            return None
        return [Download._make(row) for row in self.rows]


def fetch_page(url: str, cache: Cache, web: Web) -> list[Download] | None:
    """Return the files that the page at `url` lists, or None if there is no such page."""
    key = f"files listed at {without_user(url)}"
    stored = cache.get("pages", key)
    cached = _CachedPage(*stored or ())
    if stored and web.offline:
        return cached.links()

    def consume(response: httpx2.Response) -> list[Download] | None:
        from wheelcheck.resolve.http import read_body, refusal

        if response.status_code == 304 and cached.etag:
            return cached.links()
        if response.status_code in (404, 410):
            cache.put("pages", key, tuple(_CachedPage()))
            return None
        if response.status_code == 403:
            raise ForbiddenPageError(str(refusal(response, url)))
        if response.status_code != 200:
            raise refusal(response, url)

        # Parsing is slow, so it is skipped if the server has sent the same page again.
        body = read_body(response, url, MAX_PAGE_SIZE)
        final_url = str(response.url)
        content_type = response.headers.get("Content-Type", "text/html").lower()
        etag = response.headers.get("ETag")
        digest = hashlib.sha256(f"{final_url} {content_type}".encode() + body).digest()
        if etag == cached.etag and digest == cached.digest:
            return cached.links()

        links = _links(url, final_url, body, content_type)
        redacted = [link._replace(location=redact(link.location)) for link in links]
        rows = [tuple(link) for link in redacted]
        if redacted == links:
            page = _CachedPage(etag, digest, rows)
        else:
            # A signed link is a secret, and expires. What is kept of such a page serves --offline alone.
            page = _CachedPage(rows=rows)
        cache.put("pages", key, tuple(page))
        return links

    headers = {"Accept": _ACCEPT}
    if cached.etag:
        headers["If-None-Match"] = cached.etag
    return web.client(url).get(url, headers, consume)


def _links(url: str, final_url: str, body: bytes, content_type: str) -> list[Download]:
    """Parse a page. One that lists no files must be a real index page, and not the end of a redirect elsewhere."""
    from wheelcheck.resolve.listing import parse_page

    links = parse_page(final_url, body, content_type)
    if not any(map(parse_offer, links)):
        if _last_name(url) != _last_name(final_url):
            raise NetworkError(
                f"{redact(url)} leads to {redact(final_url)}, which lists no files; does it ask to sign in?"
            )
        if "html" not in content_type and "json" not in content_type:
            raise NetworkError(f"{redact(url)} is not a valid index page")
    return links


def _last_name(url: str) -> str:
    """Return the normalised last segment of a URL's path, which for an index page is the project."""
    return canonicalize_name(file_name(redact(url).removesuffix("index.html").rstrip("/")))
