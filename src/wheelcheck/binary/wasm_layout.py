"""This module reads the sections of a WebAssembly module, for both the reader and the editor.

The format of `dylink.0` is described in DynamicLinking.md of WebAssembly's tool conventions.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from wheelcheck.binary.base import FormatError, Reader

HEADER_SIZE = 8
DYLINK = "dylink.0"
_LONGEST_NUMBER = 10
_MOST_SECTIONS = 10_000


class SectionId(IntEnum):
    CUSTOM = 0
    TYPE = 1
    IMPORT = 2
    FUNCTION = 3
    EXPORT = 7
    DATA = 11


class Subsection(IntEnum):
    """These parts of `dylink.0` tell the loader what to load and what to bind."""

    NEEDED = 2
    IMPORT_INFO = 4
    RUNTIME_PATH = 5


class Section(NamedTuple):
    id: int
    offset: int
    """Where its content starts in the file."""
    size: int


class Cursor:
    """A cursor reads WebAssembly's values from bytes, one after another."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.position = 0

    @property
    def at_end(self) -> bool:
        return self.position >= len(self._data)

    def take(self, size: int) -> bytes:
        end = self.position + size
        if end > len(self._data):
            raise FormatError("is cut short, or has a section that is too small for its content")
        data = self._data[self.position : end]
        self.position = end
        return data

    def byte(self) -> int:
        return self.take(1)[0]

    def number(self) -> int:
        """Read an unsigned LEB128 number."""
        value = 0
        for index in range(_LONGEST_NUMBER):
            byte = self.byte()
            value |= (byte & 0x7F) << (7 * index)
            if byte < 0x80:
                return value
        raise FormatError("has a number without an end")

    def sized(self) -> bytes:
        """Read a length, and that many bytes."""
        return self.take(self.number())

    def name(self) -> str:
        return self.sized().decode("utf-8", "replace")

    def names(self) -> tuple[str, ...]:
        return tuple(self.name() for _ in range(self.number()))


def sections(file: Reader) -> Iterator[Section]:
    offset = HEADER_SIZE
    for _ in range(_MOST_SECTIONS):
        if offset == file.size:
            return
        header = Cursor(file.read(offset, min(1 + _LONGEST_NUMBER, file.size - offset)))
        section_id = header.byte()
        size = header.number()
        start = offset + header.position
        offset = start + size
        if offset > file.size:
            raise FormatError(f"is cut short: its sections need {offset:,} bytes, and it has {file.size:,}")
        yield Section(section_id, start, size)
    raise FormatError(f"has more than {_MOST_SECTIONS:,} sections")


def dylink_subsections(file: Reader, first: Section) -> dict[int, bytes]:
    """Return the content of each subsection of `dylink.0`, which is the first section, by its type."""
    cursor = Cursor(file.read(first.offset, first.size))
    if first.id != SectionId.CUSTOM or cursor.name() != DYLINK:
        raise FormatError(f"does not begin with a {DYLINK} section")
    subsections = {}
    while not cursor.at_end:
        kind = cursor.byte()
        subsections[kind] = cursor.sized()
    return subsections


def listed_names(subsections: dict[int, bytes], kind: Subsection) -> tuple[str, ...]:
    """Return the needed libraries or the run paths."""
    if kind not in subsections:
        return ()
    return Cursor(subsections[kind]).names()
