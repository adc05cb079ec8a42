"""This module reads a wheel on a server. Only the ranges that are read are downloaded, unless the link asks for all.

To audit against a 200 MB dependency, the first request fetches 256 KiB and learns the size. Later requests fetch the
zip directory at the end, and then only the members that the audit reads. Each range goes into the cache.

A whole file that had its listed hash is cached under that hash, and never asked for again. For any other file, each
run asks the server which revision it has now, and the ranges of different revisions never mix.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from wheelcheck.cache import Cache
from wheelcheck.errors import InputError, NetworkError
from wheelcheck.progress import Progress
from wheelcheck.resolve.offer import Download
from wheelcheck.resolve.range_cache import CachedRange, RangeCache, stage
from wheelcheck.resolve.urls import redact, without_user
from wheelcheck.resolve.web import Web
from wheelcheck.wheelfile.archive import CHUNK

if TYPE_CHECKING:
    import httpx2

FIRST_RANGE = 256 << 10
"""A wheel no larger than this arrives whole with the first request."""
MAX_WHEEL_SIZE = 32 << 30
_SMALLEST_RANGE = 16 << 10
_WORTH_SKIPPING = 128 << 10
"""A smaller gap between two ranges is downloaded with them, which costs less than another request."""
_MAX_DOWNLOADS_PER_READ = 3


class _Received(NamedTuple):
    """A range that has just been downloaded, and what the response said of the file."""

    range: CachedRange
    etag: str | None
    modified: str | None
    digest: str
    """The hash of the range's own bytes."""


class _NoRangeError(Exception):
    """The server refused a range, or sent another one."""


class RemoteFile:
    """This `ByteSource` downloads what is read from it."""

    def __init__(self, link: Download, cache: Cache, web: Web, progress: Progress) -> None:
        self._link = link
        self._cache = cache
        self._web = web
        self._progress = progress
        self._url = redact(link.location)
        self._etag: str | None = None
        self._ranges = RangeCache(cache, link.digest)
        first = None
        if link.digest:
            first = self._ranges.at(0)
        if first is None or not first.whole:
            first = self._open_current_revision()
        self.size = first.total
        self.verified = bool(link.digest) and first.whole

    def _open_current_revision(self) -> CachedRange:
        """Switch to the ranges of the revision that the server has now, and return the first of them."""
        if self._link.digest:
            # A hash outlasts the query of a signed link.
            key = f"{self._url} {self._link.digest}"
        else:
            key = without_user(self._link.location)

        # Look up the revision that an earlier run saw.
        self._etag, revision = self._cache.get("wheels", key) or (None, "")
        self._ranges = RangeCache(self._cache, revision)
        first = None
        if revision:
            first = self._ranges.at(0)
        if first and self._link.whole and not first.whole:
            first = None
        if first and self._web.offline:
            return first

        # Ask for the start of the file, unless it is unchanged.
        end = None if self._link.whole else FIRST_RANGE
        cached_etag = self._etag if first else None
        received = self._fetch(0, end, unless=cached_etag)
        if received is None:
            assert first
            return first

        revision = self._revision_of(received, key)
        self._etag = received.etag
        self._ranges = RangeCache(self._cache, revision)
        self._ranges.adopt(received.range)
        self._cache.put("wheels", key, (received.etag, revision))
        return received.range

    def _revision_of(self, first: _Received, key: str) -> str:
        """Return a name for the file's content that changes whenever the content does."""
        if first.range.whole:
            return first.digest
        if first.etag or self._link.digest:
            identity = f"{key} {first.etag} {first.modified} {first.range.total} {first.digest}"
            return hashlib.sha256(identity.encode(errors="replace")).hexdigest()
        # Nothing would tell a later run that the file is still the same.
        return os.urandom(32).hex()

    def read(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self.size)
        parts = []
        downloads = 0
        while offset < end:
            data = self._ranges.read(offset, end)
            if data:
                parts.append(data)
                offset += len(data)
                continue
            if downloads == _MAX_DOWNLOADS_PER_READ:
                raise NetworkError(f"{self._url} does not give the bytes that are asked for")
            downloads += 1
            download_end = max(end, offset + _SMALLEST_RANGE)
            self._download(offset, min(download_end, self.size))
        return b"".join(parts)

    def prefetch(self, spans: Iterable[tuple[int, int]]) -> None:
        """Download the parts of these spans that are not cached, in as few requests as is worthwhile."""
        requests: list[tuple[int, int]] = []
        for start, end in sorted(spans):
            end = min(end, self.size)
            start = self._first_uncached(start, end)
            if start >= end:
                continue
            if requests:
                last_start, last_end = requests[-1]
                if start - last_end < _WORTH_SKIPPING:
                    requests[-1] = (last_start, max(end, last_end))
                    continue
            requests.append((start, end))
        for start, end in requests:
            # The server may have answered an earlier request with the whole file.
            cached = self._ranges.at(start)
            if cached is None or cached.end < end:
                self._download(start, end)

    def _first_uncached(self, start: int, end: int) -> int:
        """Return the first offset from `start` on that is not cached. It is at least `end` if the span is cached."""
        while start < end:
            cached = self._ranges.at(start)
            if cached is None:
                break
            start = cached.end
        return start

    def _download(self, start: int, end: int) -> None:
        """Add a range to the cache, and make sure that it is of the same revision as the others."""
        received = self._fetch(start, end)
        assert received
        # Mirrors behind one name may differ in their tags, so a listed hash counts for more.
        retagged = not self._link.digest and received.etag and self._etag and received.etag != self._etag
        if received.range.total != self.size or retagged:
            received.range.path.unlink(missing_ok=True)
            self.distrust()
            raise NetworkError(f"{self._url} changed while it was being read")
        self._ranges.adopt(received.range)

    def _fetch(self, start: int, end: int | None, unless: str | None = None) -> _Received | None:
        """Download a range, or without `end` the whole file. Return None if the file still has the ETag `unless`."""
        url = self._link.location
        client = self._web.client(url)
        headers = {"Accept-Encoding": "identity"}
        if unless:
            headers["If-None-Match"] = unless
        if end is not None:
            headers["Range"] = f"bytes={start}-{end - 1}"
        in_cache = True

        def consume(response: httpx2.Response) -> _Received | None:
            if unless and response.status_code == 304:
                return None
            asked_start = start if "Range" in headers else None
            return self._receive(response, asked_start, in_cache)

        while True:
            try:
                return client.get(url, headers, consume)
            except _NoRangeError:
                del headers["Range"]
            except InputError:
                # The cache is read-only or full.
                if not in_cache:
                    raise
                in_cache = False

    def _receive(self, response: httpx2.Response, asked_start: int | None, in_cache: bool) -> _Received:
        """Check a response's body while it is written to disk, in the cache or else in a temporary folder."""
        from wheelcheck.resolve.http import CutShortError

        link = self._link
        start, expected_size, total = _extent(response, asked_start, link.location)
        hasher = hashlib.new(link.digest.partition("=")[0] or "sha256")

        def digest() -> str:
            return f"{hasher.name}={hasher.hexdigest()}"

        def checked_chunks() -> Iterator[bytes]:
            size = 0
            magic = b""
            for chunk in response.iter_bytes(CHUNK):
                size += len(chunk)
                magic = magic or chunk[:2]
                if size > MAX_WHEEL_SIZE:
                    raise NetworkError(f"{link.filename} is beyond the limit of {MAX_WHEEL_SIZE >> 30} GiB")
                hasher.update(chunk)
                self._progress.advance(f"fetching {link.filename}", size, expected_size or size)
                yield chunk
            # An error here keeps `stage` from leaving a file behind.
            if expected_size and size != expected_size:
                raise CutShortError
            if link.digest and expected_size == total and digest() != link.digest:
                raise NetworkError(f"{self._url} does not have the {hasher.name} hash that was listed for it")
            if start == 0 and magic != b"PK":
                raise NetworkError(f"{self._url} answered with something else than a wheel, perhaps a sign-in page")

        if in_cache:
            folder = self._cache.root / "wheels"
        else:
            folder = self._cache.scratch
        path, size = stage(folder, checked_chunks())
        staged = CachedRange(start, start + size, total or size, path)
        return _Received(staged, response.headers.get("ETag"), response.headers.get("Last-Modified"), digest())

    def distrust(self) -> None:
        # What had its listed hash would only arrive the same again.
        if not self.verified:
            self._ranges.discard()

    def close(self) -> None:
        """Do nothing, since no file stays open between reads."""


def _extent(response: httpx2.Response, asked_start: int | None, url: str) -> tuple[int, int, int]:
    """Return where a response's body starts in the file, its size, and the file's size. An unknown size is 0."""
    from wheelcheck.resolve.http import refusal

    headers = response.headers
    span = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", headers.get("Content-Range", ""))
    if response.status_code == 206 and span:
        first_byte, last_byte, total = map(int, span.groups())
        if first_byte == asked_start:
            return first_byte, last_byte + 1 - first_byte, total
    # A server may answer a request for a range with the whole file.
    if response.status_code == 200:
        length = headers.get("Content-Length", "")
        if length.isdecimal() and "Content-Encoding" not in headers:
            return 0, int(length), int(length)
        return 0, 0, 0
    if asked_start is not None and response.status_code in (206, 400, 416, 501):
        raise _NoRangeError
    raise refusal(response, url)
