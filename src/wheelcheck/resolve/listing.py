"""This module parses a page of the simple repository API, in HTML or in JSON, into the files that it lists."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from html.parser import HTMLParser
from typing import Any
from urllib.parse import urljoin

from wheelcheck.errors import NetworkError
from wheelcheck.resolve.offer import Download, best_digest, download_at, parse_offer
from wheelcheck.resolve.urls import file_name, is_remote, redact, without_user
from wheelcheck.storage import decode

_SIGN_IN = re.compile(
    r"(?i)type=[\"']?password|http-equiv=[\"']?refresh|SAMLRequest|<title>(?!Links for)[^<]*\b(sign|log)[ -]?(in|on)\b"
)


class _Anchors(HTMLParser):
    """This parser collects the attributes of a page's links, and its base URL."""

    def __init__(self) -> None:
        super().__init__()
        self.base: str | None = None
        self.found: list[dict[str, str | None]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "base":
            self.base = self.base or dict(attrs).get("href")
        elif tag == "a":
            self.found.append(dict(attrs))


def parse_page(url: str, content: bytes, content_type: str) -> list[Download]:
    """Return the files that the page from `url` lists."""
    url = without_user(url)
    text = decode(content)
    try:
        if "json" in content_type:
            links = _from_json(url, json.loads(text))
        else:
            links = _from_html(url, text)
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError, RecursionError):
        raise NetworkError(f"{redact(url)} is not a valid index page") from None
    if is_remote(url) and not any(map(parse_offer, links)) and _asks_to_sign_in(url, text):
        raise NetworkError(f"{redact(url)} answered with a sign-in page; check the credentials for this index")
    # A page on the network must not point at this machine's files.
    return [link for link in links if link.remote or not is_remote(url)]


def _asks_to_sign_in(url: str, text: str) -> bool:
    """Tell whether a page without files is a sign-in page."""
    if _SIGN_IN.search(text):
        return True
    # A project's page may be empty, and even hold a form, but then it names the project.
    project = file_name(redact(url).rstrip("/"))
    return project not in text and re.search(r"(?i)<(form|script)\b", text) is not None


def _listed_at(url: str) -> Download:
    """Return a file that an index lists. Its hash is not the user's, so reading it in ranges is allowed."""
    return download_at(url)._replace(whole=False)


def _from_json(url: str, page: Mapping[str, Any]) -> list[Download]:
    if not str(page.get("meta", {}).get("api-version", "1.0")).startswith("1."):
        raise ValueError
    links = []
    for file in page["files"]:
        link = _listed_at(urljoin(url, file["url"]))
        # This key holds the hashes of the metadata file, or only says whether there is such a file.
        metadata = file.get("core-metadata", file.get("dist-info-metadata"))
        metadata_digest = None
        if isinstance(metadata, dict):
            metadata_digest = best_digest(metadata)
        elif metadata:
            metadata_digest = ""
        links.append(
            link._replace(
                filename=str(file.get("filename") or link.filename),
                digest=best_digest(file.get("hashes")) or link.digest,
                requires_python=str(file.get("requires-python") or "") or None,
                yanked=file.get("yanked") not in (None, False),
                uploaded=_timestamp(file.get("upload-time")),
                metadata=metadata_digest,
            )
        )
    return links


def _from_html(url: str, text: str) -> list[Download]:
    anchors = _Anchors()
    anchors.feed(text)
    base = urljoin(url, anchors.base or "")
    links = []
    for anchor in anchors.found:
        href = (anchor.get("href") or "").strip()
        if not href:
            continue
        metadata = anchor.get("data-core-metadata", anchor.get("data-dist-info-metadata", "false")) or ""
        metadata_digest = None
        if metadata != "false":
            algorithm, _, digest = metadata.partition("=")
            metadata_digest = best_digest({algorithm: digest})
        links.append(
            _listed_at(urljoin(base, href))._replace(
                requires_python=anchor.get("data-requires-python") or None,
                yanked="data-yanked" in anchor,
                uploaded=_timestamp(anchor.get("data-upload-time")),
                metadata=metadata_digest,
            )
        )
    return links


def _timestamp(text: str | None) -> float | None:
    try:
        moment = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return moment.timestamp()
