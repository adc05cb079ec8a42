"""The slices and load commands of a Mach-O file, which the reader and the editor share."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from wheelcheck.binary.base import FormatError, Image, Reader

THIN_64, FAT, _FAT_64 = b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf"
HEADER_SIZE = 32
EXECUTE, DYLIB, _BUNDLE = 2, 6, 8
LOADABLE = (EXECUTE, DYLIB, _BUNDLE)

SYMTAB, ID, SEGMENT, UUID, CODE_SIGNATURE, BUILD_VERSION, RPATH = 0x2, 0xD, 0x19, 0x1B, 0x1D, 0x32, 0x8000001C
DYLD_INFO, EXPORTS_TRIE, CHAINED_FIXUPS = (0x22, 0x80000022), 0x80000033, 0x80000034
_LOAD, _LOAD_LAZY, _LOAD_UPWARD, LOAD_WEAK, REEXPORT = 0xC, 0x20, 0x80000023, 0x80000018, 0x8000001F
LOADS = (REEXPORT, _LOAD, _LOAD_UPWARD, _LOAD_LAZY, LOAD_WEAK)
"""The commands that name a library, the strongest first."""
SPLIT_INFO = 0x1E
REQUIRED = 0x80000000
"""The bit of a command that dyld must understand in order to load the file."""
_MAIN, _FILESET_ENTRY = 0x80000028, 0x80000035
KNOWN_REQUIRED_COMMANDS = frozenset({*LOADS, *DYLD_INFO, RPATH, EXPORTS_TRIE, CHAINED_FIXUPS, _MAIN, _FILESET_ENTRY})

# From macOS 15, a command that names a library may have this name offset and marker, and then says its kind in flags.
_FORM_WITH_FLAGS = struct.pack("<2I", 28, 0x1A741800)
_KINDS_BY_FLAG = {0x2: REEXPORT, 0x1: LOAD_WEAK, 0x4: _LOAD_UPWARD}


class Slice(NamedTuple):
    cpu: int
    subtype: int
    offset: int
    size: int
    alignment: int


class Command(NamedTuple):
    kind: int
    data: bytes

    @property
    def text_at(self) -> int:
        return int(struct.unpack_from("<I", self.data, 8)[0])

    @property
    def text(self) -> bytes:
        return self.data[self.text_at :].partition(b"\0")[0]

    @property
    def link_kind(self) -> int:
        """How a command of `LOADS` links its library, as one of those numbers."""
        if self.data[8:16] != _FORM_WITH_FLAGS:
            return self.kind
        (flags,) = struct.unpack_from("<I", self.data, 24)
        for flag, kind in _KINDS_BY_FLAG.items():
            if flags & flag:
                return kind
        return _LOAD


def slices(image: Image) -> list[Slice]:
    """The slices of a fat file; none for a thin one."""
    file = Reader(image)
    magic, count = file.unpack(">4sI", 0)
    if magic not in (FAT, _FAT_64):
        return []
    return [Slice(*row) for row in file.table(">5I" if magic == FAT else ">2I2QI4x", 8, count)]


def load_commands(file: Reader) -> Iterator[Command]:
    count, size = file.unpack("<2I", 16)
    table, at = file.read(HEADER_SIZE, size), 0
    for _ in range(count):
        kind, length = struct.unpack_from("<2I", table, at)
        if length < 8 or at + length > size:
            raise FormatError("has a damaged load command")
        yield Command(kind, table[at : at + length])
        at += length
