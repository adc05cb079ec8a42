"""An index's page for one project, in HTML or JSON, fetched through the cache."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wheelcheck.cache import Cache
from wheelcheck.errors import NetworkError
from wheelcheck.resolve.offer import Download, best_digest, local_path
from wheelcheck.resolve.settings import redact

if TYPE_CHECKING:
    import httpx2

    from wheelcheck.resolve.http import Client

MAX_PAGE_SIZE = 128 << 20
_FRESH_FOR = 600
_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.2, text/html; q=0.1"


class UnknownPageError(NetworkError):
    """The page may well not exist: some indexes answer 403 for that, and offline it cannot be asked for."""


def parse_page(url: str, content: bytes, content_type: str) -> list[Download]:
    from unearth import collector
    from unearth.link import Link as Anchor

    # unearth overlooks this attribute where it has no value.
    content = content if "json" in content_type else re.sub(rb"(\sdata-yanked)(?=\s*[^\s=])", rb'\1=""', content)
    page = collector.IndexPage(Anchor(url), content, "utf-8", content_type)
    try:
        anchors = list(
            collector.parse_json_response(page) if "json" in content_type else collector.parse_html_page(page)
        )
        # A page on the network must not point at this machine's files.
        usable = (a for a in anchors if a.url.startswith(("http://", "https://")) or url.startswith("file:"))
        return [
            Download(
                anchor.filename,
                local_path(re.sub(r"(?<=://)[^/]*@", "", anchor.url_without_fragment)),
                best_digest(
                    anchor.hashes or ({anchor.hash_name: anchor.hash} if anchor.hash_name and anchor.hash else None)
                ),
                anchor.requires_python and str(anchor.requires_python),
                anchor.is_yanked,
                anchor.upload_time.timestamp() if anchor.upload_time else None,
                _metadata_digest(anchor.dist_info_metadata),
            )
            for anchor in usable
        ]
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError):
        raise NetworkError(f"{redact(url)} is not a valid index page") from None


def _metadata_digest(advertised: bool | dict[str, str] | None) -> str | None:
    return best_digest(advertised) if isinstance(advertised, dict) else "" if advertised else None


def fetch_page(url: str, cache: Cache, client: Callable[[], Client], *, offline: bool) -> list[Download]:
    """No links if the index lacks the project."""
    key = redact(url)
    expires, etag, rows = cache.get("pages", key) or (0, None, None)
    if rows is None and offline:
        raise UnknownPageError(f"{key} is not in the cache, and --offline forbids fetching it")

    def consume(response: httpx2.Response) -> Any:
        from wheelcheck.resolve.http import read_body, refusal

        control = response.headers.get("Cache-Control", "")
        age = re.search(r"max-age=(\d{1,9})", control)
        lifetime = 0 if re.search("no-cache|no-store", control) else min(int(age[1]) if age else _FRESH_FOR, _FRESH_FOR)
        if response.status_code == 304 and rows is not None:
            return time.time() + lifetime, etag, rows
        if response.status_code in (404, 410):
            # It may be uploaded at any moment, so this answer is kept only for --offline.
            return 0, None, []
        if response.status_code != 200:
            error = refusal(response, url)
            raise UnknownPageError(str(error)) if response.status_code == 403 else error
        content_type = response.headers.get("Content-Type", "text/html").lower()
        links = parse_page(redact(str(response.url)), read_body(response, url, MAX_PAGE_SIZE), content_type)
        return time.time() + lifetime, response.headers.get("ETag"), list(map(tuple, links))

    if not offline and (rows is None or expires < time.time()):
        expires, etag, rows = client().get(
            url, {"Accept": _ACCEPT} | ({"If-None-Match": etag} if etag else {}), consume
        )
        cache.put("pages", key, (expires, etag, rows))
    return list(map(Download._make, rows or ()))
