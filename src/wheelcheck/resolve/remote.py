"""A wheel on a server, of which only the ranges that are read get downloaded, unless its link asks for all of it.

A whole file that had its listed hash is cached under that hash, and never asked for again. For any other, the server
is asked in each run which edition it has now, and the ranges of different editions never mix.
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
from wheelcheck.resolve.range_cache import Piece, Pieces, stage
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


class _Answer(NamedTuple):
    piece: Piece
    etag: str | None
    modified: str | None
    digest: str
    """Of the piece's own bytes."""


class _NoRangeError(Exception):
    pass


class RemoteFile:
    def __init__(self, link: Download, cache: Cache, web: Web, progress: Progress) -> None:
        self._link, self._cache, self._web, self._progress = link, cache, web, progress
        self._url = redact(link.location)
        self._etag: str | None = None
        self._pieces = Pieces(cache, link.digest)
        first = self._pieces.at(0) if link.digest else None
        if not (first and first.whole):
            first = self._current_edition()
        self.size = first.total
        self.verified = bool(link.digest) and first.whole

    def _current_edition(self) -> Piece:
        """Find its pieces, and return the first."""
        address = without_user(self._link.location)
        # A hash outlasts the query of a signed link.
        key = f"{self._url} {self._link.digest}" if self._link.digest else address
        self._etag, edition = self._cache.get("wheels", key) or (None, "")
        self._pieces = Pieces(self._cache, edition)
        first = self._pieces.at(0) if edition else None
        if first and self._link.whole and not first.whole:
            first = None
        if first and self._web.offline:
            return first
        answer = self._fetch(0, None if self._link.whole else FIRST_RANGE, unless=self._etag if first else None)
        if answer is None:
            assert first
            return first
        if answer.piece.whole:
            edition = answer.digest
        elif answer.etag or self._link.digest:
            edition = f"{key} {answer.etag} {answer.modified} {answer.piece.total} {answer.digest}"
        else:
            # Nothing would tell a later run that the file is still the same.
            edition = os.urandom(16).hex()
        edition = edition if answer.piece.whole else hashlib.sha256(edition.encode(errors="replace")).hexdigest()
        self._etag, self._pieces = answer.etag, Pieces(self._cache, edition)
        self._pieces.adopt(answer.piece)
        self._cache.put("wheels", key, (answer.etag, edition))
        return answer.piece

    def read(self, offset: int, size: int) -> bytes:
        parts, end, misses = [], min(offset + size, self.size), 0
        while offset < end:
            if data := self._pieces.read(offset, end):
                parts.append(data)
                offset += len(data)
            elif (misses := misses + 1) > 3:
                raise NetworkError(f"{self._url} does not give the bytes that are asked for")
            else:
                self._download(offset, min(max(end, offset + _SMALLEST_RANGE), self.size))
        return b"".join(parts)

    def prefetch(self, spans: Iterable[tuple[int, int]]) -> None:
        ranges: list[list[int]] = []
        for start, end in sorted(spans):
            end = min(end, self.size)
            while start < end and (piece := self._pieces.at(start)):
                start = piece.end
            if start < end and ranges and start - ranges[-1][1] < _WORTH_SKIPPING:
                ranges[-1][1] = max(end, ranges[-1][1])
            elif start < end:
                ranges.append([start, end])
        for start, end in ranges:
            if not ((piece := self._pieces.at(start)) and piece.end >= end):
                self._download(start, end)

    def _download(self, start: int, end: int) -> None:
        answer = self._fetch(start, end)
        assert answer
        # Mirrors behind one name may differ in their tags, so a listed hash counts for more.
        retagged = not self._link.digest and answer.etag and self._etag and answer.etag != self._etag
        if answer.piece.total != self.size or retagged:
            answer.piece.path.unlink(missing_ok=True)
            self.distrust()
            raise NetworkError(f"{self._url} changed while it was being read")
        self._pieces.adopt(answer.piece)

    def _fetch(self, start: int, end: int | None, unless: str | None = None) -> _Answer | None:
        """Download a range, or without `end` the whole file. Returns None if the file still has the tag `unless`."""
        url = self._link.location
        client = self._web.client(url)
        headers = {"Accept-Encoding": "identity"} | ({"If-None-Match": unless} if unless else {})
        if end is not None:
            headers["Range"] = f"bytes={start}-{end - 1}"
        in_cache = True

        def consume(response: httpx2.Response) -> _Answer | None:
            unchanged = unless and response.status_code == 304
            return None if unchanged else self._receive(response, start if "Range" in headers else None, in_cache)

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

    def _receive(self, response: httpx2.Response, start: int | None, in_cache: bool) -> _Answer:
        """A server that answers a range with the whole file is taken at its word."""
        from wheelcheck.resolve.http import CutShortError, refusal

        link, headers = self._link, response.headers
        span = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", headers.get("Content-Range", ""))
        if response.status_code == 206 and span and int(span[1]) == start:
            start, expected_size, total = int(span[1]), int(span[2]) + 1 - int(span[1]), int(span[3])
        elif response.status_code == 200:
            length = headers.get("Content-Length", "")
            start, total = 0, int(length) if length.isdecimal() and "Content-Encoding" not in headers else 0
            expected_size = total
        elif start is not None and response.status_code in (206, 400, 416, 501):
            raise _NoRangeError
        else:
            raise refusal(response, link.location)
        hasher = hashlib.new(link.digest.partition("=")[0] or "sha256")

        def chunks() -> Iterator[bytes]:
            size, head = 0, b""
            for chunk in response.iter_bytes(CHUNK):
                size, head = size + len(chunk), head or chunk[:2]
                if size > MAX_WHEEL_SIZE:
                    raise NetworkError(f"{link.filename} is beyond the limit of {MAX_WHEEL_SIZE >> 30} GiB")
                hasher.update(chunk)
                self._progress.advance(f"fetching {link.filename}", size, expected_size or size)
                yield chunk
            if expected_size and size != expected_size:
                raise CutShortError
            if link.digest and expected_size == total and f"{hasher.name}={hasher.hexdigest()}" != link.digest:
                raise NetworkError(f"{self._url} does not have the {hasher.name} hash that was listed for it")
            if start == 0 and head != b"PK":
                raise NetworkError(f"{self._url} answered with something else than a wheel, perhaps a sign-in page")

        path, size = stage(self._cache.root / "wheels" if in_cache else self._cache.scratch, chunks())
        piece = Piece(start, start + size, total or size, path)
        return _Answer(piece, headers.get("ETag"), headers.get("Last-Modified"), f"{hasher.name}={hasher.hexdigest()}")

    def distrust(self) -> None:
        # What had its listed hash would only arrive the same again.
        if not self.verified:
            self._pieces.discard()

    def close(self) -> None:
        """Nothing stays open between reads."""
