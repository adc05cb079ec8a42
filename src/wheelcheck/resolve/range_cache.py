"""The ranges of one remote file that lie on disk. Each is a file that holds the bytes and then their CRC."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wheelcheck.cache import Cache
from wheelcheck.storage import replacing
from wheelcheck.wheelfile.archive import CHUNK
from wheelcheck.wheelfile.deflate import zlib

_TRAILER = 4


class Piece(NamedTuple):
    start: int
    end: int
    total: int
    path: Path

    @property
    def whole(self) -> bool:
        return self.end - self.start == self.total


def stage(folder: Path, chunks: Iterable[bytes]) -> tuple[Path, int]:
    """Write a piece under a name that no run reads. Returns that, and the number of bytes."""
    staged, size, crc = folder / f"{os.urandom(6).hex()}.part", 0, 0
    with replacing(staged, durable=False) as sink:
        for chunk in chunks:
            size, crc = size + sink.write(chunk), zlib.crc32(chunk, crc)
        sink.write(crc.to_bytes(_TRAILER))
    return staged, size


class Pieces:
    def __init__(self, cache: Cache, key: str) -> None:
        self._cache = cache
        self._folder = cache.place("wheels", key)
        self._lock = threading.Lock()
        self._checked: set[Piece] = set()
        self._all: list[Piece] = []
        with suppress(OSError):
            for name in os.listdir(self._folder):
                if span := re.fullmatch(r"(\d+)-(\d+)-(\d+)", name):
                    self._all.append(Piece(int(span[1]), int(span[2]), int(span[3]), self._folder / name))
        self._all.sort(key=lambda piece: not piece.whole)

    def at(self, offset: int) -> Piece | None:
        with self._lock:
            return next((p for p in self._all if p.start <= offset < p.end and self._intact(p)), None)

    def _intact(self, piece: Piece) -> bool:
        if piece not in self._checked:
            crc, left = 0, piece.end - piece.start
            with suppress(OSError), piece.path.open("rb") as file:
                while left and (chunk := file.read(min(CHUNK, left))):
                    crc, left = zlib.crc32(chunk, crc), left - len(chunk)
                if not left and file.read() == crc.to_bytes(_TRAILER):
                    self._cache.used(piece.path)
                    self._checked.add(piece)
        return piece in self._checked

    def read(self, start: int, end: int) -> bytes:
        """As much from `start` on as one piece holds."""
        if piece := self.at(start):
            with suppress(OSError), piece.path.open("rb") as file:
                file.seek(start - piece.start)
                if data := file.read(min(end, piece.end) - start):
                    return data
            # Another run has pruned it.
            self._checked.discard(piece)
        return b""

    def adopt(self, staged: Piece) -> None:
        """Give a staged piece its place. Where that fails, it serves this run from where it is."""
        path = self._folder / f"{staged.start}-{staged.end}-{staged.total}"
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            os.replace(staged.path, path)
            staged = staged._replace(path=path)
        with self._lock:
            self._all.append(staged)
            self._checked.add(staged)
        self._cache.grew = True

    def discard(self) -> None:
        with self._lock:
            for piece in self._all:
                with suppress(OSError):
                    piece.path.unlink()
            self._all, self._checked = [], set()
