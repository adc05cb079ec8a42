"""This module reads the slices and load commands of a Mach-O file, for both the reader and the editor.

A fat file holds one slice for each architecture, and a thin file is a single slice. A slice starts with a header and
a list of load commands, which name its libraries and point at its segments and tables. Constants have their names
from Apple's `loader.h`. In the `struct` layouts, "x" skips a byte of a field that is not used.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from wheelcheck.binary.base import FormatError, Image, Reader, Span

MH_MAGIC_64 = b"\xcf\xfa\xed\xfe"
FAT_MAGIC = b"\xca\xfe\xba\xbe"
_FAT_TABLE_LAYOUTS = {FAT_MAGIC: ">5I", b"\xca\xfe\xba\xbf": ">2I2QI4x"}
HEADER_SIZE = 32

MH_EXECUTE = 2
MH_DYLIB = 6
MH_BUNDLE = 8

REQUIRED = 0x80000000
"""This is LC_REQ_DYLD, the bit of a command that dyld must understand in order to load the file."""
ID = 0xD
"""This is LC_ID_DYLIB, the command with a library's install name."""
LC_SYMTAB = 0x2
LC_LOAD_DYLIB = 0xC
LC_LOAD_WEAK_DYLIB = 0x18 | REQUIRED
LC_SEGMENT_64 = 0x19
LC_UUID = 0x1B
LC_RPATH = 0x1C | REQUIRED
LC_CODE_SIGNATURE = 0x1D
LC_SEGMENT_SPLIT_INFO = 0x1E
LC_REEXPORT_DYLIB = 0x1F | REQUIRED
LC_LAZY_LOAD_DYLIB = 0x20
LC_DYLD_INFO = 0x22
LC_DYLD_INFO_ONLY = 0x22 | REQUIRED
LC_LOAD_UPWARD_DYLIB = 0x23 | REQUIRED
LC_MAIN = 0x28 | REQUIRED
LC_BUILD_VERSION = 0x32
LC_DYLD_EXPORTS_TRIE = 0x33 | REQUIRED
LC_DYLD_CHAINED_FIXUPS = 0x34 | REQUIRED
LC_FILESET_ENTRY = 0x35 | REQUIRED

LIBRARY_COMMANDS = (LC_REEXPORT_DYLIB, LC_LOAD_DYLIB, LC_LOAD_UPWARD_DYLIB, LC_LAZY_LOAD_DYLIB, LC_LOAD_WEAK_DYLIB)
"""These commands name a library. The strongest kind of link comes first."""
DYLD_INFO_COMMANDS = (LC_DYLD_INFO, LC_DYLD_INFO_ONLY)
KNOWN_REQUIRED_COMMANDS = frozenset(
    {
        *LIBRARY_COMMANDS,
        *DYLD_INFO_COMMANDS,
        LC_RPATH,
        LC_DYLD_EXPORTS_TRIE,
        LC_DYLD_CHAINED_FIXUPS,
        LC_MAIN,
        LC_FILESET_ENTRY,
    }
)

# From macOS 15, a command that names a library may have this name offset and marker, and then says its kind in flags.
_FORM_WITH_FLAGS = struct.pack("<2I", 28, 0x1A741800)
_KINDS_BY_FLAG = {0x2: LC_REEXPORT_DYLIB, 0x1: LC_LOAD_WEAK_DYLIB, 0x4: LC_LOAD_UPWARD_DYLIB}

_SEGMENT_COMMAND_SIZE = 72
_SECTION_HEADER = struct.Struct("<16s24xQI28x")
SYMBOL_SIZE = 16


class Slice(NamedTuple):
    """This record is a row of a fat file's table."""

    cpu: int
    subtype: int
    offset: int
    size: int
    alignment: int


class Header(NamedTuple):
    """This record is the header of a slice."""

    magic: bytes
    cpu: int
    subtype: int
    file_type: int
    command_count: int
    commands_size: int
    flags: int

    @property
    def is_loadable(self) -> bool:
        """Tell whether the slice is a 64-bit program, library or bundle. Today's dyld loads nothing else."""
        return self.magic == MH_MAGIC_64 and self.file_type in (MH_EXECUTE, MH_DYLIB, MH_BUNDLE)


class Section(NamedTuple):
    name: bytes
    offset: int
    size: int


class SymbolTable(NamedTuple):
    """This record says where LC_SYMTAB has its symbols and their names."""

    offset: int
    symbol_count: int
    strings_offset: int
    strings_size: int


class DyldInfo(NamedTuple):
    """This record says where LC_DYLD_INFO has the tables that name libraries."""

    binds: Span
    lazy_binds: Span
    exports: Span


class Command(NamedTuple):
    """This record is a load command. Which of the properties apply depends on its kind."""

    kind: int
    data: bytes
    """The whole command. Its first 8 bytes are its kind and its size."""

    @property
    def text_at(self) -> int:
        return int(struct.unpack_from("<I", self.data, 8)[0])

    @property
    def text(self) -> bytes:
        """Return the install name or the run path that the command holds."""
        return self.data[self.text_at :].partition(b"\0")[0]

    @property
    def link_kind(self) -> int:
        """Return how a command of `LIBRARY_COMMANDS` links its library, as one of those numbers."""
        if self.data[8:16] != _FORM_WITH_FLAGS:
            return self.kind
        (flags,) = struct.unpack_from("<I", self.data, 24)
        for flag, kind in _KINDS_BY_FLAG.items():
            if flags & flag:
                return kind
        return LC_LOAD_DYLIB

    @property
    def span(self) -> Span:
        """Return the table that a command such as LC_CODE_SIGNATURE or LC_DYLD_CHAINED_FIXUPS points at."""
        offset, size = struct.unpack_from("<2I", self.data, 8)
        return offset, size

    @property
    def symbol_table(self) -> SymbolTable:
        return SymbolTable._make(struct.unpack_from("<4I", self.data, 8))

    @property
    def dyld_info(self) -> DyldInfo:
        _rebases, binds, _weak_binds, lazy_binds, exports = struct.iter_unpack("<2I", self.data[8:48].ljust(40, b"\0"))
        return DyldInfo(binds, lazy_binds, exports)

    @property
    def sections(self) -> Iterator[Section]:
        """Yield the sections whose headers fill the rest of an LC_SEGMENT_64."""
        last_start = len(self.data) - _SECTION_HEADER.size
        for at in range(_SEGMENT_COMMAND_SIZE, last_start + 1, _SECTION_HEADER.size):
            name, size, offset = _SECTION_HEADER.unpack_from(self.data, at)
            yield Section(name.rstrip(b"\0"), offset, size)


def slices(image: Image) -> list[Slice]:
    """Return the slices of a fat file, or none for a thin one."""
    file = Reader(image)
    magic, count = file.unpack(">4sI", 0)
    if magic not in _FAT_TABLE_LAYOUTS:
        return []
    return [Slice(*row) for row in file.table(_FAT_TABLE_LAYOUTS[magic], 8, count)]


def read_header(file: Reader) -> Header:
    return Header._make(file.unpack("<4s6I", 0))


def load_commands(file: Reader, header: Header) -> list[Command]:
    table = file.read(HEADER_SIZE, header.commands_size)
    commands = []
    at = 0
    for _ in range(header.command_count):
        kind, size = struct.unpack_from("<2I", table, at)
        if size < 8 or at + size > len(table):
            raise FormatError("has a damaged load command")
        commands.append(Command(kind, table[at : at + size]))
        at += size
    return commands
