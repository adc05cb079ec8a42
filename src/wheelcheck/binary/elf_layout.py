"""This module reads the headers of an ELF file, for both the reader and the editor.

The loader goes by the program headers, each of which describes a segment. The PT_DYNAMIC segment holds the dynamic
table, a list of tags and values. Many values are addresses, which the PT_LOAD segments turn into file offsets:

    PT_LOAD     offset 0x1000, address 0x401000, size 0x800
    DT_STRTAB   0x401200    so the string table lies at offset 0x1200
    DT_NEEDED   0x10        so the name of a needed library lies at offset 0x1210

Constants have their names from the System V ABI. In the `struct` layouts, "x" skips a byte of a field that is not used.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from wheelcheck.binary.base import FormatError, Reader

ET_EXEC = 2

PT_LOAD = 1
PT_DYNAMIC = 2
PT_INTERP = 3
PT_NOTE = 4
PT_PHDR = 6
PT_TLS = 7
PT_GNU_STACK = 0x6474E551
PT_GNU_PROPERTY = 0x6474E553

PF_X = 1
PF_W = 2
PF_R = 4

SHT_STRTAB = 3
SHT_DYNAMIC = 6
SHT_DYNSYM = 11

_ELFCLASS32 = 1
_ELFCLASS64 = 2
_BYTE_ORDERS = {1: "<", 2: ">"}


class Tag(IntEnum):
    """These are the tags of the dynamic table, without their prefix DT_."""

    NULL = 0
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
"""An entry of the dynamic table is a tag and its value."""


class Segment(NamedTuple):
    """This record is a program header. Its fields have the order of a 64-bit file."""

    kind: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int

    @property
    def executable(self) -> bool:
        return bool(self.flags & PF_X)

    @property
    def writable(self) -> bool:
        return bool(self.flags & PF_W)

    def moved_into(self, load: Segment, start: int, size: int) -> Segment:
        """Return this header, changed to describe `size` bytes that lie `start` bytes into `load`."""
        return self._replace(offset=load.offset + start, address=load.address + start, file_size=size, memory_size=size)

    def holds(self, offset: int) -> bool:
        return self.offset <= offset < self.offset + self.file_size


class Section(NamedTuple):
    """This record is the start of a section header."""

    name_offset: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int


class Layout:
    """A layout holds a file's segments and dynamic table, and finds the table that a tag points at."""

    def __init__(self, file: Reader) -> None:
        self.file = file
        elf_class, encoding, self.os_abi = file.unpack("2BxB", 4)
        if elf_class not in (_ELFCLASS32, _ELFCLASS64) or encoding not in _BYTE_ORDERS:
            raise FormatError("has a damaged ELF header")
        self.order = _BYTE_ORDERS[encoding]
        """The `struct` prefix for the file's byte order."""
        self.is_64_bit = elf_class == _ELFCLASS64

        # A "word" is a field of the size of an address. The program header's layout skips the physical address, and so
        # writes it as 0: it means nothing on Linux.
        if self.is_64_bit:
            self.word = "Q"
            self.program_header = struct.Struct(self.order + "2I2Q8x3Q")
            self.section_header = struct.Struct(self.order + "2I4Q24x")
        else:
            self.word = "I"
            self.program_header = struct.Struct(self.order + "3I4x4I")
            self.section_header = struct.Struct(self.order + "6I16x")
        self.word_size = struct.calcsize(self.order + self.word)
        self.entry_size = 2 * self.word_size

        self.file_type, self.machine = self.unpack("2H", 16)
        self.e_phoff_at = 24 + self.word_size
        self.e_phnum_at = 32 + 3 * self.word_size
        self.segments_at, self.sections_at = self.unpack(f"2{self.word}", self.e_phoff_at)
        segment_count, self.section_count, self.section_names_index = self.unpack("H2x2H", self.e_phnum_at)
        rows = file.table(self.program_header.format, self.segments_at, segment_count)
        self.segments = [self._segment(row) for row in rows]
        self.tags: dict[int, int] = {}
        """The last value of each tag, once `read_dynamic` has run."""

    def _segment(self, row: tuple[int, ...]) -> Segment:
        if self.is_64_bit:
            return Segment._make(row)
        kind, offset, address, file_size, memory_size, flags, alignment = row
        return Segment(kind, flags, offset, address, file_size, memory_size, alignment)

    def pack_segment(self, segment: Segment) -> bytes:
        if self.is_64_bit:
            return self.program_header.pack(*segment)
        kind, flags, offset, address, file_size, memory_size, alignment = segment
        return self.program_header.pack(kind, offset, address, file_size, memory_size, flags, alignment)

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        """Read one record in the file's byte order."""
        return self.file.unpack(self.order + layout, offset)

    def table(self, layout_32: str, layout_64: str, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
        """Read `count` records, with whichever layout is for the file's class."""
        layout = layout_64 if self.is_64_bit else layout_32
        return self.file.table(self.order + layout, offset, count)

    def segments_of(self, kind: int) -> list[Segment]:
        return [segment for segment in self.segments if segment.kind == kind]

    def sections(self, count: int) -> Iterator[Section]:
        """Read the first `count` section headers."""
        return map(Section._make, self.file.table(self.section_header.format, self.sections_at, count))

    def has_section_headers(self, count: int) -> bool:
        """Tell whether the file has a table of sections, and is long enough for this many."""
        end: int = self.sections_at + count * self.section_header.size
        return self.sections_at != 0 and end <= self.file.size

    @property
    def is_program(self) -> bool:
        return self.file_type == ET_EXEC or bool(self.segments_of(PT_INTERP))

    @property
    def dynamic(self) -> Segment | None:
        """Return the segment of the dynamic table. Of several, the loader takes the last."""
        found = self.segments_of(PT_DYNAMIC)
        if not found or found[-1].file_size == 0:
            return None
        return found[-1]

    def read_dynamic(self, dynamic: Segment) -> tuple[list[Entry], bytes]:
        """Return the entries of the dynamic table and its string table, and fill in `tags`."""
        entries: list[Entry] = []
        for tag, value in self.table("2I", "2Q", dynamic.offset, dynamic.file_size // self.entry_size):
            if tag == Tag.NULL:
                break
            entries.append((tag, value))
        self.tags.update(entries)
        return entries, self.file.read(self.offset(Tag.STRTAB), self.tags.get(Tag.STRSZ, 0))

    def has_flag(self, tag: Tag, flag: int) -> bool:
        """Tell whether DT_FLAGS or DT_FLAGS_1 has a bit set."""
        return bool(self.tags.get(tag, 0) & flag)

    def offset(self, tag: Tag) -> int:
        """Return the file offset of the table whose address a tag gives."""
        address = self.tags.get(tag, -1)
        for load in self.segments_of(PT_LOAD):
            if load.address <= address < load.address + load.file_size:
                return load.offset + address - load.address
        raise FormatError("has a dynamic table that lies in no segment")

    def symbol_count(self) -> int:
        """Return the length of the symbol table. No tag gives it, but its section does, and so do the hash tables."""
        if self.has_section_headers(self.section_count):
            symbol_size = 24 if self.is_64_bit else 16
            for section in self.sections(self.section_count):
                if section.kind == SHT_DYNSYM and section.address == self.tags[Tag.SYMTAB]:
                    return section.size // symbol_size
        if Tag.GNU_HASH in self.tags:
            return self._symbol_count_from_gnu_hash()
        # The System V hash table has one chain entry for each symbol.
        _, chain_count = self.unpack("2I", self.offset(Tag.HASH))
        return int(chain_count)

    def _symbol_count_from_gnu_hash(self) -> int:
        """Follow the last chain to its end. The table is a header, a Bloom filter, the buckets and the chains."""
        start = self.offset(Tag.GNU_HASH)
        bucket_count, first_hashed, filter_words = self.unpack("3I", start)
        buckets_at = start + 16 + filter_words * self.word_size
        chains_at = buckets_at + 4 * bucket_count

        # Each bucket holds the number of the first symbol of its chain.
        number = max(self.unpack(f"{bucket_count}I", buckets_at), default=0)
        if number < first_hashed:
            return int(first_hashed)
        while True:
            (hash_value,) = self.unpack("I", chains_at + 4 * (number - first_hashed))
            number += 1
            # The lowest bit marks the last symbol of a chain.
            if hash_value & 1:
                return int(number)
