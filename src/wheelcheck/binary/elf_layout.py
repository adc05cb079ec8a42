"""The headers of an ELF file, which the reader and the editor share."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from wheelcheck.binary.base import FormatError, Reader

ET_EXEC = 2
_SHT_DYNSYM = 11
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_PHDR, PT_TLS = 1, 2, 3, 4, 6, 7
PT_GNU_STACK, PT_GNU_PROPERTY = 0x6474E551, 0x6474E553


class Tag(IntEnum):
    """Of the dynamic table."""

    NEEDED = 1
    PLTRELSZ = 2
    HASH = 4
    STRTAB = 5
    SYMTAB = 6
    RELA = 7
    RELASZ = 8
    STRSZ = 10
    SONAME = 14
    RPATH = 15
    REL = 17
    RELSZ = 18
    PLTREL = 20
    TEXTREL = 22
    JMPREL = 23
    BIND_NOW = 24
    RUNPATH = 29
    FLAGS = 30
    RELR = 36
    ANDROID_REL = 0x6000000F
    ANDROID_RELA = 0x60000011
    GNU_HASH = 0x6FFFFEF5
    VERSYM = 0x6FFFFFF0
    RELACOUNT = 0x6FFFFFF9
    RELCOUNT = 0x6FFFFFFA
    FLAGS_1 = 0x6FFFFFFB
    VERDEF = 0x6FFFFFFC
    VERNEED = 0x6FFFFFFE
    AUXILIARY = 0x7FFFFFFD
    FILTER = 0x7FFFFFFF


Entry = tuple[int, int]
"""A tag of the dynamic table, and its value."""


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int

    @property
    def executable(self) -> bool:
        return bool(self.flags & 1)

    @property
    def writable(self) -> bool:
        return bool(self.flags & 2)

    def within(self, load: Segment, start: int, size: int) -> Segment:
        """Moved to this part of `load`."""
        return self._replace(offset=load.offset + start, address=load.address + start, file_size=size, memory_size=size)

    def holds(self, offset: int) -> bool:
        return self.offset <= offset < self.offset + self.file_size


class Layout:
    """The segments and the dynamic table, and the way from a tag to a file offset."""

    def __init__(self, file: Reader) -> None:
        self.file = file
        width, order, self.abi = file.unpack("2BxB", 4)
        if width not in (1, 2) or order not in (1, 2):
            raise FormatError("has a damaged ELF header")
        self.wide, self.order = width == 2, "<" if order == 1 else ">"
        self.word, self.word_size = ("Q", 8) if self.wide else ("I", 4)
        self.kind, self.machine = self.unpack("2H", 16)
        places = self.unpack(f"2{self.word}8xH2x2H", 24 + self.word_size)
        self.segments_at, self.sections_at, count, self.section_count, self.names_index = places
        # The physical address is passed over, and written as 0: it means nothing on Linux.
        self.segment_header = struct.Struct(self.order + ("2I2Q8x3Q" if self.wide else "3I4x4I"))
        rows = file.table(self.segment_header.format, self.segments_at, count)
        self.segments = [Segment._make(row if self.wide else (row[0], row[5], *row[1:5], row[6])) for row in rows]
        self.tags: dict[int, int] = {}

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return self.file.unpack(self.order + layout, offset)

    def table(self, layout_32: str, layout_64: str, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
        return self.file.table(self.order + (layout_64 if self.wide else layout_32), offset, count)

    def of_kind(self, kind: int) -> list[Segment]:
        return [segment for segment in self.segments if segment.kind == kind]

    def packed(self, segment: Segment) -> bytes:
        kind, flags, *place, alignment = segment
        return self.segment_header.pack(*(segment if self.wide else (kind, *place, flags, alignment)))

    @property
    def is_program(self) -> bool:
        return self.kind == ET_EXEC or bool(self.of_kind(PT_INTERP))

    @property
    def dynamic(self) -> Segment | None:
        """Of several, the loader takes the last."""
        found = self.of_kind(PT_DYNAMIC)
        return found[-1] if found and found[-1].file_size else None

    def read_dynamic(self, dynamic: Segment) -> tuple[list[Entry], bytes]:
        """The entries, and the string table. From now on, `tags` holds the last value of each."""
        entries: list[Entry] = []
        for tag, value in self.table("2I", "2Q", dynamic.offset, dynamic.file_size // (2 * self.word_size)):
            if not tag:
                break
            entries.append((tag, value))
        self.tags.update(entries)
        return entries, self.file.read(self.offset(Tag.STRTAB), self.tags.get(Tag.STRSZ, 0))

    def offset(self, tag: Tag) -> int:
        address = self.tags.get(tag, -1)
        for load in self.of_kind(PT_LOAD):
            if load.address <= address < load.address + load.file_size:
                return load.offset + address - load.address
        raise FormatError("has a dynamic table that lies in no segment")

    def symbol_count(self) -> int:
        """No tag gives the length of the symbol table. Its section does, and failing that the hash tables."""
        sections_at, sections = self.sections_at, self.section_count
        if sections_at and sections_at + sections * (64 if self.wide else 40) <= self.file.size:
            for kind, address, size in self.table("4xI4xI4xI16x", "4xI8xQ8xQ24x", sections_at, sections):
                if kind == _SHT_DYNSYM and address == self.tags[Tag.SYMTAB]:
                    return int(size // (24 if self.wide else 16))
        if Tag.GNU_HASH not in self.tags:
            return int(self.unpack("4xI", self.offset(Tag.HASH))[0])
        at = self.offset(Tag.GNU_HASH)
        buckets, first, bloom = self.unpack("3I", at)
        at += 16 + bloom * self.word_size
        index = max(self.unpack(f"{buckets}I", at), default=0)
        if index < first:
            return int(first)
        while not self.unpack("I", at + 4 * (buckets + index - first))[0] & 1:
            index += 1
        return int(index + 1)

    def chain(self, layout: str, at: int) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """Records whose last field is the distance to the next, each with its offset."""
        while True:
            row = self.unpack(layout, at)
            yield at, row
            if not row[-1]:
                return
            at += row[-1]
