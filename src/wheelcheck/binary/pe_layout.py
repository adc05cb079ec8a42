"""This module reads the headers of a PE file, for both the reader and the editor.

The headers are the COFF header, the "optional" header, which ends with the data directories, and the section table.
Each directory gives the address and size of one table, such as the imports. An address here is always an RVA, which
counts from the start of the loaded image; the section that covers it turns it into a file offset.

Names follow Microsoft's specification. In the `struct` layouts, "x" skips a byte of a field that is not used.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from wheelcheck.binary.base import FormatError, Image, Reader, Span

FORCE_INTEGRITY = 0x80
"""With this bit of DllCharacteristics, Windows loads the file only if it is signed."""
SECTION_HEADER_SIZE = 40
DIRECTORY_SIZE = 8

_E_LFANEW_AT = 0x3C
_PE32 = 0x10B
_PE32_PLUS = 0x20B
_MAX_DIRECTORIES = 16
_IMPORT_DESCRIPTOR_SIZE = 20
_DELAY_DESCRIPTOR_SIZE = 32
_DELAY_USES_RVAS = 1


class DirectoryId(IntEnum):
    EXPORT = 0
    IMPORT = 1
    RESOURCE = 2
    CERTIFICATE = 4
    DEBUG = 6
    LOAD_CONFIG = 10
    BOUND_IMPORT = 11
    DELAY_IMPORT = 13


class Directory(NamedTuple):
    address: int
    """The table's address, or 0 if there is none. The certificate is not loaded, so it has a file offset here."""
    size: int


class Section(NamedTuple):
    name: bytes
    virtual_size: int
    address: int
    raw_size: int
    offset: int
    flags: int


class Descriptor(NamedTuple):
    """A descriptor stands for one imported library."""

    library: str
    name_field: int
    """The file offset of the pointer to its name."""
    thunks: int
    """The address of the list of symbols that are imported from it."""
    kind: str
    """This is "import" or "delay"."""
    base: int
    """What to take from its pointers to get RVAs. Old delay-load descriptors include the image base in theirs."""


class Layout:
    """A layout holds a file's sections and directories, and turns addresses into file offsets."""

    def __init__(self, image: Image) -> None:
        self.file = file = Reader(image)

        # Read the signature and the COFF header, which the DOS header points at.
        (self.signature_at,) = file.unpack("<I", _E_LFANEW_AT)
        signature, self.machine, section_count = file.unpack("<4s2H", self.signature_at)
        optional_size, self.characteristics = file.unpack("<2H", self.signature_at + 20)
        if signature != b"PE\0\0":
            raise FormatError("has no PE header")

        # Read the optional header.
        self.optional_at: int = self.signature_at + 24
        magic, linker_major, linker_minor = file.unpack("<H2B", self.optional_at)
        if magic not in (_PE32, _PE32_PLUS):
            raise FormatError("has a damaged PE header")
        self.linker = (linker_major, linker_minor)
        self.is_64_bit = magic == _PE32_PLUS
        if self.is_64_bit:
            (self.image_base,) = file.unpack("<Q", self.optional_at + 24)
            self.directories_at = self.optional_at + 112
        else:
            (self.image_base,) = file.unpack("<I", self.optional_at + 28)
            self.directories_at = self.optional_at + 96
        self.section_alignment, self.file_alignment, self.headers_size = file.unpack("<32x2I20xI", self.optional_at)

        # Read the directories, whose number stands just before them.
        (directory_count,) = file.unpack("<I", self.directories_at - 4)
        directory_count = min(directory_count, _MAX_DIRECTORIES)
        self._directories = [Directory(*row) for row in file.table("<2I", self.directories_at, directory_count)]

        # Read the section table, which must lie between the directories and the end of the headers.
        self.sections_at = self.optional_at + optional_size
        directories_end = self.directories_at + DIRECTORY_SIZE * directory_count
        sections_end = self.sections_at + SECTION_HEADER_SIZE * section_count
        if self.sections_at < directories_end or sections_end > self.headers_size:
            raise FormatError("has a damaged section table")
        self.sections = [Section(*row) for row in file.table("<8s4I12xI", self.sections_at, section_count)]
        if self.data_end > file.size:
            raise FormatError(f"is cut short: its sections need {self.data_end:,} bytes, and it has {file.size:,}")
        self._recent_section = Section(b"", 0, 0, 0, 0, 0)

    @cached_property
    def data_end(self) -> int:
        """Return where the last section's data ends in the file. What follows is not loaded."""
        return max((section.offset + section.raw_size for section in self.sections if section.raw_size), default=0)

    def directory(self, which: DirectoryId) -> Directory:
        if which >= len(self._directories):
            return Directory(0, 0)
        return self._directories[which]

    def offset(self, address: int) -> int:
        """Return the file offset of an address."""
        # This runs for every imported name, and those lie together, so the section of the last call is tried first.
        section = self._recent_section
        if 0 <= address - section.address < section.raw_size:
            return section.offset + address - section.address
        self.file.spend(len(self.sections) // 16)
        for section in reversed(self.sections):
            if 0 <= address - section.address < section.raw_size:
                self._recent_section = section
                return section.offset + address - section.address
        if address < self.headers_size:
            return address
        raise FormatError(f"has a table at address {address:#x}, which lies in no section")

    def sections_named(self, *names: bytes) -> list[Span]:
        return [(section.offset, section.raw_size) for section in self.sections if section.name.rstrip(b"\0") in names]

    def string(self, address: int) -> str:
        return self.file.string(self.offset(address))

    def descriptors(self) -> Iterator[Descriptor]:
        """Yield the libraries that are loaded with the file, and then those that are delay-loaded."""
        if address := self.directory(DirectoryId.IMPORT).address:
            yield from self._import_descriptors(self.offset(address))
        if address := self.directory(DirectoryId.DELAY_IMPORT).address:
            yield from self._delay_descriptors(self.offset(address))

    def _import_descriptors(self, at: int) -> Iterator[Descriptor]:
        while True:
            lookup_table, name, address_table = self.file.unpack("<I8x2I", at)
            if not name or not address_table:
                return
            # Some linkers leave the lookup table out. In the file, the address table has the same content.
            yield Descriptor(self.string(name), at + 12, lookup_table or address_table, "import", base=0)
            at += _IMPORT_DESCRIPTOR_SIZE

    def _delay_descriptors(self, at: int) -> Iterator[Descriptor]:
        while True:
            attributes, name, name_table = self.file.unpack("<2I8xI", at)
            if not name:
                return
            base = 0
            if not attributes & _DELAY_USES_RVAS and name >= self.image_base:
                base = self.image_base
            yield Descriptor(self.string(name - base), at + 4, name_table, "delay", base)
            at += _DELAY_DESCRIPTOR_SIZE

    # The following give the file offsets of single fields.

    @property
    def dll_characteristics_field(self) -> int:
        return self.optional_at + 70

    @property
    def dependent_load_flags_field(self) -> int | None:
        return self._load_config_field(offset_32=0x36, offset_64=0x4E, size=2)

    @property
    def hybrid_metadata_field(self) -> int | None:
        """Return where CHPEMetadataPointer lies, which is set in a file with ARM64EC code."""
        return self._load_config_field(offset_32=0x7C, offset_64=0xC8, size=8)

    def _load_config_field(self, offset_32: int, offset_64: int, size: int) -> int | None:
        """Return where a field of the load configuration lies, or None if this file's is too short to have it."""
        address = self.directory(DirectoryId.LOAD_CONFIG).address
        if not address:
            return None
        start = self.offset(address)
        (config_size,) = self.file.unpack("<I", start)
        field_offset = offset_64 if self.is_64_bit else offset_32
        if field_offset + size > config_size:
            return None
        return start + field_offset
