"""A page of links on a server. It has no hash, so the server is asked in each run whether the cached one holds."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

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
    """The page may well not exist: some indexes answer 403 for that."""


def fetch_page(url: str, cache: Cache, web: Web) -> list[Download] | None:
    """None if there is no such page."""
    key = f"files listed at {without_user(url)}"
    stored = cache.get("pages", key)
    etag, known_digest, rows = stored or (None, None, None)
    known = None if rows is None else list(map(Download._make, rows))
    if stored and web.offline:
        return known

    def consume(response: httpx2.Response) -> list[Download] | None:
        from wheelcheck.resolve.http import read_body, refusal

        if response.status_code == 304 and etag:
            return known
        if response.status_code in (404, 410):
            cache.put("pages", key, (None, None, None))
            return None
        if response.status_code != 200:
            error = refusal(response, url)
            raise ForbiddenPageError(str(error)) if response.status_code == 403 else error
        body, reached = read_body(response, url, MAX_PAGE_SIZE), str(response.url)
        content_type = response.headers.get("Content-Type", "text/html").lower()
        validators = response.headers.get("ETag"), hashlib.sha256(f"{reached} {content_type}".encode() + body).digest()
        if validators == (etag, known_digest):
            return known
        links = _links(url, reached, body, content_type)
        public = [link._replace(location=redact(link.location)) for link in links]
        # A signed link is a secret, and expires. What is kept of such a page serves --offline alone.
        cache.put("pages", key, (*(validators if public == links else (None, None)), list(map(tuple, public))))
        return links

    return web.client(url).get(url, {"Accept": _ACCEPT} | ({"If-None-Match": etag} if etag else {}), consume)


def _links(url: str, reached: str, body: bytes, content_type: str) -> list[Download]:
    from wheelcheck.resolve.listing import parse_page

    links = parse_page(reached, body, content_type)
    if not any(map(parse_offer, links)):
        if _last_name(url) != _last_name(reached):
            raise NetworkError(
                f"{redact(url)} leads to {redact(reached)}, which lists no files; does it ask to sign in?"
            )
        if "html" not in content_type and "json" not in content_type:
            raise NetworkError(f"{redact(url)} is not a valid index page")
    return links


def _last_name(url: str) -> str:
    return canonicalize_name(file_name(redact(url).removesuffix("index.html").rstrip("/")))
