"""This module walks the symbol versions that an ELF file defines (DT_VERDEF) and needs (DT_VERNEED).

Both tables are linked lists of records, and each record heads a list of its own. Names are given as offsets into the
dynamic string table. A version's index is the number by which DT_VERSYM assigns it to a symbol.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from wheelcheck.binary.elf_layout import Layout, Tag

_VER_FLG_BASE = 1
_VER_FLG_WEAK = 2


class DefinedVersion(NamedTuple):
    version_index: int
    is_base: bool
    """Whether it stands for the file itself, and is no version of a symbol."""
    names_at: int
    """The file offset of a list of names: its own, and then those of the versions that it follows."""


class NeededFile(NamedTuple):
    name_offset: int
    name_field: int
    """The file offset of the field that holds `name_offset`."""
    versions_at: int


class NeededVersion(NamedTuple):
    version_index: int
    name_offset: int
    weak: bool
    """Whether the file may lack it."""


def defined_versions(layout: Layout) -> Iterator[DefinedVersion]:
    if Tag.VERDEF in layout.tags:
        for at, (flags, index, first_name) in _linked_list(layout, "2x2H6xI", layout.offset(Tag.VERDEF)):
            yield DefinedVersion(index, bool(flags & _VER_FLG_BASE), at + first_name)


def name_offsets(layout: Layout, version: DefinedVersion) -> Iterator[int]:
    """Yield the names of a defined version, its own first."""
    for _, (name_offset,) in _linked_list(layout, "I", version.names_at):
        yield name_offset


def needed_files(layout: Layout) -> Iterator[NeededFile]:
    """Yield the libraries from which the file needs versions."""
    if Tag.VERNEED in layout.tags:
        for at, (name_offset, first_version) in _linked_list(layout, "4x2I", layout.offset(Tag.VERNEED)):
            yield NeededFile(name_offset, at + 4, at + first_version)


def needed_versions(layout: Layout, library: NeededFile) -> Iterator[NeededVersion]:
    for _, (flags, index, name_offset) in _linked_list(layout, "4x2HI", library.versions_at):
        yield NeededVersion(index, name_offset, bool(flags & _VER_FLG_WEAK))


def _linked_list(layout: Layout, fields: str, at: int) -> Iterator[tuple[int, list[Any]]]:
    """Yield the offset and fields of each record. After its fields comes the distance to the next record, or 0."""
    while True:
        *values, distance = layout.unpack(fields + "I", at)
        yield at, values
        if distance == 0:
            return
        at += distance
