"""What the editors share: the description of an edit, and the file that it is made in."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import BinaryIO, NamedTuple

from wheelcheck.binary.base import FormatError

BLOCK = 1 << 20


class NoRoomError(FormatError):
    """The edit would fit if its names were shorter."""


class Edit(NamedTuple):
    """Changes to a binary. Each format applies those that it knows."""

    renames: Mapping[str, str] = {}
    """Imported library, as the binary spells it, to its new name."""
    identity: str | None = None
    """A new SONAME or install name."""
    search_paths: tuple[str, ...] = ()
    """Run paths to add."""
    dropped_paths: tuple[str, ...] = ()
    dropped_imports: tuple[str, ...] = ()
    only_runpath: bool = False
    """Whether an ELF file's run path must be a DT_RUNPATH, since its loader ignores DT_RPATH."""
    page_size: int = 0
    """The least alignment of a segment that is added to an ELF file."""

    def run_paths(self, old: Iterable[str]) -> tuple[str, ...]:
        """What becomes of a file's run paths. None is left twice."""
        return tuple(dict.fromkeys((*(path for path in old if path not in self.dropped_paths), *self.search_paths)))


def align(value: int, unit: int) -> int:
    return -(-value // unit) * unit


class Canvas:
    """An open file from `start` to its end. It is an `Image` that can be written to."""

    def __init__(self, file: BinaryIO, start: int = 0) -> None:
        self._file, self._start = file, start
        self.size = file.seek(0, os.SEEK_END) - start

    def read(self, offset: int, size: int) -> bytes:
        self._file.seek(self._start + offset)
        return self._file.read(size)

    def blocks(self, offset: int, size: int) -> Iterator[bytes]:
        return (self.read(at, min(BLOCK, offset + size - at)) for at in range(offset, offset + size, BLOCK))

    def write(self, offset: int, data: bytes | bytearray) -> None:
        self._file.seek(self._start + offset)
        self._file.write(data)
        self.size = max(self.size, offset + len(data))

    def put(self, layout: str, offset: int, *values: object) -> None:
        self.write(offset, struct.pack(layout, *values))

    def resize(self, size: int) -> None:
        """Cut it, or fill it up with zeros."""
        self._file.truncate(self._start + size)
        self.size = size
