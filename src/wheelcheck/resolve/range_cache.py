"""This module keeps the downloaded ranges of a remote file on disk.

Each range is a file that holds its bytes and then their CRC. The file `0-262144-9000000` holds the first 256 KiB of a
wheel of 9 MB.
"""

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

_CRC_SIZE = 4


class CachedRange(NamedTuple):
    """The file at `path` holds the bytes from `start` up to `end` of a remote file of `total` bytes."""

    start: int
    end: int
    total: int
    path: Path

    @property
    def whole(self) -> bool:
        return self.end - self.start == self.total


def stage(folder: Path, chunks: Iterable[bytes]) -> tuple[Path, int]:
    """Write a range under a name that no run reads. Return its path and the number of bytes."""
    staged = folder / f"{os.urandom(6).hex()}.part"
    size = crc = 0
    with replacing(staged, durable=False) as sink:
        for chunk in chunks:
            size += sink.write(chunk)
            crc = zlib.crc32(chunk, crc)
        sink.write(crc.to_bytes(_CRC_SIZE))
    return staged, size


def _has_right_crc(cached: CachedRange) -> bool:
    crc = 0
    remaining = cached.end - cached.start
    try:
        with cached.path.open("rb") as file:
            while remaining:
                chunk = file.read(min(CHUNK, remaining))
                if not chunk:
                    return False
                crc = zlib.crc32(chunk, crc)
                remaining -= len(chunk)
            return file.read() == crc.to_bytes(_CRC_SIZE)
    except OSError:
        return False


class RangeCache:
    """This class holds the cached ranges of one revision of one remote file. Threads may share it."""

    def __init__(self, cache: Cache, key: str) -> None:
        self._cache = cache
        self._folder = cache.place("wheels", key)
        self._lock = threading.Lock()
        self._checked: set[CachedRange] = set()
        self._all: list[CachedRange] = []
        with suppress(OSError):
            for name in os.listdir(self._folder):
                if span := re.fullmatch(r"(\d+)-(\d+)-(\d+)", name):
                    self._all.append(CachedRange(int(span[1]), int(span[2]), int(span[3]), self._folder / name))
        # A copy of the whole file is tried first.
        self._all.sort(key=lambda cached: not cached.whole)

    def at(self, offset: int) -> CachedRange | None:
        """Return an undamaged range that holds the byte at `offset`, if there is one."""
        with self._lock:
            for cached in self._all:
                if cached.start <= offset < cached.end and self._intact(cached):
                    return cached
        return None

    def _intact(self, cached: CachedRange) -> bool:
        if cached not in self._checked and _has_right_crc(cached):
            self._cache.used(cached.path)
            self._checked.add(cached)
        return cached in self._checked

    def read(self, start: int, end: int) -> bytes:
        """Return as many of the bytes from `start` up to `end` as one range holds, which may be none."""
        if cached := self.at(start):
            with suppress(OSError), cached.path.open("rb") as file:
                file.seek(start - cached.start)
                if data := file.read(min(end, cached.end) - start):
                    return data
            # Another run has pruned it.
            self._checked.discard(cached)
        return b""

    def adopt(self, staged: CachedRange) -> None:
        """Move a staged range into the cache. If that fails, it serves this run from where it is."""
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
        """Delete all the ranges."""
        with self._lock:
            for cached in self._all:
                with suppress(OSError):
                    cached.path.unlink()
            self._all = []
            self._checked = set()
