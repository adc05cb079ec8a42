"""This module holds what the editors share: the description of an edit, and the file that it is made in."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import BinaryIO, NamedTuple

from wheelcheck.binary.base import FormatError

BLOCK = 1 << 20
"""Files are copied and hashed in blocks of this size, so that a large one is never held in memory."""


class NoRoomError(FormatError):
    """The edit would fit if its names were shorter."""


class Edit(NamedTuple):
    """An edit lists the changes to one binary. Each format's editor applies those that the format has."""

    renames: Mapping[str, str] = {}
    """The new name of each imported library, by the name that the binary has for it."""
    identity: str | None = None
    """A new SONAME or install name."""
    search_paths: tuple[str, ...] = ()
    """The run paths to add."""
    dropped_paths: tuple[str, ...] = ()
    """The run paths to remove."""
    dropped_imports: tuple[str, ...] = ()
    """The imported libraries to remove."""
    only_runpath: bool = False
    """Whether an ELF file's run path must be a DT_RUNPATH, since its loader ignores DT_RPATH."""
    page_size: int = 0
    """The least alignment of a segment that is added to an ELF file."""

    def run_paths(self, old: Iterable[str]) -> tuple[str, ...]:
        """Return a file's run paths after the edit, each only once."""
        kept = [path for path in old if path not in self.dropped_paths]
        return tuple(dict.fromkeys([*kept, *self.search_paths]))


class WritableImage:
    """This `Image` can be written to. It is the part of an open file from `start` to its end."""

    def __init__(self, file: BinaryIO, start: int = 0) -> None:
        self._file = file
        self._start = start
        self.size = file.seek(0, os.SEEK_END) - start

    def read(self, offset: int, size: int) -> bytes:
        self._file.seek(self._start + offset)
        return self._file.read(size)

    def blocks(self, offset: int, size: int) -> Iterator[bytes]:
        """Read a range of any size, block by block."""
        end = offset + size
        for start in range(offset, end, BLOCK):
            yield self.read(start, min(BLOCK, end - start))

    def write(self, offset: int, data: bytes | bytearray) -> None:
        self._file.seek(self._start + offset)
        self._file.write(data)
        self.size = max(self.size, offset + len(data))

    def put(self, layout: str, offset: int, *values: object) -> None:
        """Write values in a `struct` layout."""
        self.write(offset, struct.pack(layout, *values))

    def resize(self, size: int) -> None:
        """Cut the file to this size, or fill it up with zeros."""
        self._file.truncate(self._start + size)
        self.size = size
