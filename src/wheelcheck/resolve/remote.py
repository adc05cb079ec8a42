"""A wheel on a server, of which only the ranges that are read get downloaded."""

from __future__ import annotations

import hashlib
import os
import re
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wheelcheck.cache import Cache
from wheelcheck.errors import NetworkError
from wheelcheck.progress import Progress
from wheelcheck.resolve.offer import Download
from wheelcheck.resolve.settings import redact
from wheelcheck.storage import replacing
from wheelcheck.wheelfile.archive import CHUNK
from wheelcheck.wheelfile.deflate import zlib

if TYPE_CHECKING:
    import httpx2

    from wheelcheck.resolve.http import Client

FIRST_RANGE = 256 << 10
"""A wheel no larger than this arrives whole with the first request."""
MAX_WHEEL_SIZE = 32 << 30
_SMALLEST_RANGE = 16 << 10
_WORTH_SKIPPING = 128 << 10
_TRAILER = 4


class _Piece(NamedTuple):
    """A cached range. Its file holds the bytes and then their CRC."""

    start: int
    end: int
    total: int

    @property
    def filename(self) -> str:
        return "{}-{}-{}".format(*self)


class RemoteFile:
    def __init__(self, link: Download, cache: Cache, client: Callable[[], Client], progress: Progress) -> None:
        self._link, self._cache, self._client, self._progress = link, cache, client, progress
        self._folder = cache.place("wheels", link.digest or redact(link.location))
        self._lock = threading.Lock()
        self._checked: set[_Piece] = set()
        names = os.listdir(self._folder) if self._folder.is_dir() else []
        self._pieces = [_Piece(*map(int, name.split("-"))) for name in names if re.fullmatch(r"\d+-\d+-\d+", name)]
        if not self._pieces:
            self._download(0, FIRST_RANGE)
        self.size = self._pieces[-1].total
        self.verified = bool(link.digest) and _Piece(0, self.size, self.size) in self._pieces

    def _intact(self, piece: _Piece) -> bool:
        if piece not in self._checked:
            path, crc, left = self._folder / piece.filename, 0, piece.end - piece.start
            with suppress(OSError), path.open("rb") as file:
                while left and (chunk := file.read(min(CHUNK, left))):
                    crc, left = zlib.crc32(chunk, crc), left - len(chunk)
                if not left and file.read() == crc.to_bytes(_TRAILER):
                    self._cache.used(path)
                    self._checked.add(piece)
        return piece in self._checked

    def _piece_at(self, offset: int) -> _Piece | None:
        with self._lock:
            return next((p for p in self._pieces if p.start <= offset < p.end and self._intact(p)), None)

    def read(self, offset: int, size: int) -> bytes:
        parts, end, misses = [], min(offset + size, self.size), 0
        while offset < end:
            if piece := self._piece_at(offset):
                with suppress(OSError), (self._folder / piece.filename).open("rb") as file:
                    file.seek(offset - piece.start)
                    if data := file.read(min(end, piece.end) - offset):
                        parts.append(data)
                        offset += len(data)
                        continue
                # Another run has pruned it.
                self._checked.discard(piece)
            if (misses := misses + 1) > 3:
                raise NetworkError(f"{redact(self._link.location)} does not give the bytes that are asked for")
            self._download(offset, min(max(end, offset + _SMALLEST_RANGE), self.size))
        return b"".join(parts)

    def prefetch(self, spans: Iterable[tuple[int, int]]) -> None:
        ranges: list[list[int]] = []
        for start, end in sorted(spans):
            end = min(end, self.size)
            while start < end and (piece := self._piece_at(start)):
                start = piece.end
            if start < end and ranges and start - ranges[-1][1] < _WORTH_SKIPPING:
                ranges[-1][1] = max(end, ranges[-1][1])
            elif start < end:
                ranges.append([start, end])
        for start, end in ranges:
            if not ((piece := self._piece_at(start)) and piece.end >= end):
                self._download(start, end)

    def _download(self, start: int, end: int) -> None:
        headers = {"Accept-Encoding": "identity"}
        ranged = headers | {"Range": f"bytes={start}-{end - 1}"}
        client, url = self._client(), self._link.location
        piece = client.get(url, ranged, lambda response: self._store(response, start))
        piece = piece or client.get(url, headers, lambda response: self._store(response, None))
        assert piece is not None
        with self._lock:
            self._pieces.append(piece)
            self._checked.add(piece)
        self._cache.grew()

    def _store(self, response: httpx2.Response, start: int | None) -> _Piece | None:
        """None if the server will not give a range. One that answers with the whole file is taken at its word."""
        from wheelcheck.resolve.http import CutShortError, refusal

        link = self._link
        span = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", response.headers.get("Content-Range", ""))
        if response.status_code == 206 and span and int(span[1]) == start:
            piece = _Piece(int(span[1]), int(span[2]) + 1, int(span[3]))
        elif response.status_code == 200:
            length = response.headers.get("Content-Length", "")
            total = int(length) if length.isdecimal() and "Content-Encoding" not in response.headers else 0
            piece = _Piece(0, total, total)
        elif start is not None and response.status_code in (206, 400, 416, 501):
            return None
        else:
            raise refusal(response, link.location)
        algorithm, _, expected = link.digest.partition("=")
        hasher = hashlib.new(algorithm) if expected and piece.end - piece.start == piece.total else None
        # The length is in the name, and is not always known beforehand.
        staged, size, crc = self._folder / f"{os.urandom(6).hex()}.part", 0, 0
        with replacing(staged, durable=False) as sink:
            for chunk in response.iter_bytes(CHUNK):
                size, crc = size + sink.write(chunk), zlib.crc32(chunk, crc)
                if size > MAX_WHEEL_SIZE:
                    raise NetworkError(f"{link.filename} is beyond the limit of {MAX_WHEEL_SIZE >> 30} GiB")
                if hasher:
                    hasher.update(chunk)
                self._progress.advance(f"fetching {link.filename}", size, piece.end - piece.start or size)
            if piece.total and size != piece.end - piece.start:
                raise CutShortError
            if hasher and hasher.hexdigest() != expected:
                raise NetworkError(f"{redact(link.location)} does not have the {algorithm} hash that was listed for it")
            sink.write(crc.to_bytes(_TRAILER))
        piece = piece if piece.total else _Piece(0, size, size)
        _move(staged, self._folder / piece.filename)
        return piece

    def close(self) -> None:
        """Nothing stays open between reads."""


def _move(source: Path, destination: Path) -> None:
    # Windows refuses while another run reads the destination, which then holds the same bytes.
    with suppress(OSError):
        os.replace(source, destination)
    source.unlink(missing_ok=True)
