"""The headers of a PE file, which the reader and the editor share."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from wheelcheck.binary.base import FormatError, Image, Reader

EXPORT, IMPORT, RESOURCE, CERTIFICATE, DEBUG, LOAD_CONFIG, BOUND_IMPORT, DELAY_IMPORT = 0, 1, 2, 4, 6, 10, 11, 13
FORCE_INTEGRITY = 0x80


class Section(NamedTuple):
    virtual_size: int
    address: int
    raw_size: int
    offset: int
    flags: int


class Descriptor(NamedTuple):
    """One imported library."""

    library: str
    name_field: int
    """The file offset of the pointer to its name."""
    thunks: int
    kind: str
    base: int
    """Old delay-load descriptors hold addresses, not offsets from the image base."""


class Layout:
    """The sections and directories, and the way from an address to a file offset."""

    def __init__(self, image: Image) -> None:
        self.file = file = Reader(image)
        (self.header,) = file.unpack("<I", 0x3C)
        signature, self.machine, count, optional_size, self.characteristics = file.unpack("<4s2H12x2H", self.header)
        self.optional = self.header + 24
        if signature != b"PE\0\0":
            raise FormatError("has no PE header")
        magic, *self.linker = file.unpack("<H2B", self.optional)
        if magic not in (0x10B, 0x20B):
            raise FormatError("has a damaged PE header")
        self.wide = magic == 0x20B
        (self.image_base,) = file.unpack("<24xQ" if self.wide else "<28xI", self.optional)
        self.section_alignment, self.file_alignment, self.headers_size = file.unpack("<32x2I20xI", self.optional)
        self.directory_table = self.optional + (112 if self.wide else 96)
        directories = min(16, file.unpack("<I", self.directory_table - 4)[0])
        self.directories = [*file.table("<2I", self.directory_table, directories), *[(0, 0)] * (16 - directories)]
        self.section_table = self.optional + optional_size
        if not self.directory_table + 8 * directories <= self.section_table <= self.headers_size - 40 * count:
            raise FormatError("has a damaged section table")
        self.sections = [Section(*row) for row in file.table("<8x4I12xI", self.section_table, count)]
        if self.data_end > file.size:
            raise FormatError(f"is cut short: its sections need {self.data_end:,} bytes, and it has {file.size:,}")
        self._recent = Section(0, 0, 0, 0, 0)

    @cached_property
    def data_end(self) -> int:
        return max((s.offset + s.raw_size for s in self.sections if s.raw_size), default=0)

    def offset(self, address: int) -> int:
        section = self._recent
        if not 0 <= address - section.address < section.raw_size:
            self.file.spend(len(self.sections) // 16)
            for section in reversed(self.sections):
                if 0 <= address - section.address < section.raw_size:
                    self._recent = section
                    break
            else:
                if address < self.headers_size:
                    return address
                raise FormatError(f"has a table at address {address:#x}, which lies in no section")
        return section.offset + address - section.address

    def named(self, *names: bytes) -> Iterator[tuple[int, int]]:
        """File offset and size of the sections with these names."""
        rows = self.file.table("<8s8x2I16x", self.section_table, len(self.sections))
        return ((offset, size) for name, size, offset in rows if name.rstrip(b"\0") in names)

    def string(self, address: int) -> str:
        return self.file.string(self.offset(address))

    def descriptors(self) -> Iterator[Descriptor]:
        if address := self.directories[IMPORT][0]:
            at = self.offset(address)
            while (row := self.file.unpack("<I8x2I", at))[1] and row[2]:
                yield Descriptor(self.string(row[1]), at + 12, row[0] or row[2], "import", 0)
                at += 20
        if address := self.directories[DELAY_IMPORT][0]:
            at = self.offset(address)
            while (row := self.file.unpack("<2I8xI", at))[1]:
                base = 0 if row[0] & 1 or row[1] < self.image_base else self.image_base
                yield Descriptor(self.string(row[1] - base), at + 4, row[2], "delay", base)
                at += 32

    def load_config_field(self, offset_32: int, offset_64: int, width: int) -> int | None:
        """The file offset of a field of the load configuration, if this file's is long enough to have it."""
        if not (address := self.directories[LOAD_CONFIG][0]):
            return None
        start, within = self.offset(address), offset_64 if self.wide else offset_32
        return start + within if self.file.unpack("<I", start)[0] >= within + width else None

    @property
    def dll_flags_field(self) -> int:
        """The file offset of DllCharacteristics."""
        return int(self.optional + 70)

    @property
    def load_flags_field(self) -> int | None:
        return self.load_config_field(0x36, 0x4E, 2)
