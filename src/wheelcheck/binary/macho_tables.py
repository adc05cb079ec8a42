"""The tables of a Mach-O slice that dyld binds by, in either form."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from wheelcheck.binary.base import FormatError, Reader
from wheelcheck.binary.macho_layout import (
    CHAINED_FIXUPS,
    DYLD_INFO,
    EXPORTS_TRIE,
    SYMTAB,
)

_IN_PROGRAM, FLAT_LOOKUP, WEAK_LOOKUP = -1, -2, -3
SMALL_ORDINAL, LARGE_ORDINAL, _SPECIAL_ORDINAL, _SYMBOL, _THREADED = 0x10, 0x20, 0x30, 0x40, 0xD0
_BINDS = range(0x90, 0xD0)
_OPERANDS = {LARGE_ORDINAL: 1, 0x60: 1, 0x70: 1, 0x80: 1, 0xA0: 1, 0xC0: 2}

Table = bytes | bytearray


class Tables:
    """Imports, as library ordinal and name, and exports, from whichever form the slice has."""

    def __init__(self, file: Reader, commands: dict[int, bytes]) -> None:
        def table(command: int) -> bytes:
            return file.read(*struct.unpack_from("<2I", commands[command], 8))

        self.binds = list(_chained_imports(file, table(CHAINED_FIXUPS))) if CHAINED_FIXUPS in commands else []
        self.lazy_binds: list[tuple[int, str]] = []
        self.exports: list[str] = []
        if info := next(filter(None, map(commands.get, DYLD_INFO)), None):
            bind, _, lazy, trie = struct.iter_unpack("<2I", info[16:48].ljust(32, b"\0"))
            self.binds += _bind_opcodes(file.read(*bind))
            self.lazy_binds += _bind_opcodes(file.read(*lazy))
            self.exports = _trie(file, file.read(*trie))
        if EXPORTS_TRIE in commands:
            self.exports = _trie(file, table(EXPORTS_TRIE))
        elif not info and SYMTAB in commands:
            self.exports = _defined_symbols(file, *struct.unpack_from("<4I", commands[SYMTAB], 8))

    def by_library(self, *, two_level: bool) -> dict[int, dict[str, None]]:
        """What is bound to the program is Python's, and is found as a flat lookup would find it."""
        bound: dict[int, dict[str, None]] = {}
        for ordinal, name in (*self.binds, *self.lazy_binds):
            flat = ordinal == _IN_PROGRAM or (ordinal > 0 and not two_level)
            bound.setdefault(FLAT_LOOKUP if flat else ordinal, {})[name] = None
        return bound


def uleb(data: Table, at: int) -> tuple[int, int]:
    """The number, and the offset after it."""
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise FormatError("has a damaged number in its binding tables")


def _end_of_name(data: Table, at: int) -> int:
    if (end := data.find(0, at)) < 0:
        raise FormatError("has a name without an end")
    return end


def opcodes(data: Table) -> Iterator[tuple[int, int, int, int]]:
    """Each opcode of a binding table with its immediate value, and where its operands start and end."""
    at = 0
    while at < len(data):
        opcode, immediate = data[at] & 0xF0, data[at] & 0x0F
        start = at = at + 1
        if opcode == _SYMBOL:
            at = _end_of_name(data, at) + 1
        for _ in range(not immediate if opcode == _THREADED else _OPERANDS.get(opcode, 0)):
            at = uleb(data, at)[1]
        yield opcode, immediate, start, at


def _bind_opcodes(data: bytes) -> Iterator[tuple[int, str]]:
    """Library ordinal and name of each import that is not weak."""
    ordinal, name, weak = 0, "", False
    for opcode, immediate, start, end in opcodes(data):
        if opcode == SMALL_ORDINAL:
            ordinal = immediate
        elif opcode == LARGE_ORDINAL:
            ordinal = uleb(data, start)[0]
        elif opcode == _SPECIAL_ORDINAL:
            ordinal = immediate - 16 if immediate else 0
        elif opcode == _SYMBOL:
            name, weak = data[start : end - 1].decode("utf-8", "replace"), bool(immediate & 1)
        elif opcode in _BINDS and not weak:
            yield ordinal, name


def _chained_imports(file: Reader, data: bytes) -> Iterator[tuple[int, str]]:
    imports_at, names_at, count, form = struct.unpack_from("<4I", data, 8)
    if form not in (1, 2, 3):
        raise FormatError(f"has chained fixups of the unknown form {form}")
    layout, bits, name_shift = (("<I", 8, 9), ("<I4x", 8, 9), ("<Q8x", 16, 32))[form - 1]
    table = data[imports_at : imports_at + count * struct.calcsize(layout)]
    rows = [row for (row,) in struct.iter_unpack(layout, table)]
    for row, name in zip(rows, file.strings(data, (names_at + (row >> name_shift) for row in rows)), strict=True):
        ordinal = row & ((1 << bits) - 1)
        if not row >> bits & 1:
            yield ordinal - (1 << bits) if ordinal > (1 << bits) - 16 else ordinal, name


def exported(file: Reader, data: Table) -> Iterator[tuple[bytes, int]]:
    """Each name in a trie of exports, and where its flags lie."""
    seen, pending = set(), [(0, b"")] if data else []
    while pending:
        at, prefix = pending.pop()
        if at in seen:
            raise FormatError("has a loop in its table of exports")
        seen.add(at)
        file.spend(len(prefix) // 8)
        size, at = uleb(data, at)
        if size:
            yield prefix, at
        children, at = data[at + size], at + size + 1
        for _ in range(children):
            edge = data[at : _end_of_name(data, at)]
            child, at = uleb(data, at + len(edge) + 1)
            file.spend(len(edge))
            pending.append((child, prefix + edge))


def _trie(file: Reader, data: bytes) -> list[str]:
    return [name.decode("utf-8", "replace") for name, _ in exported(file, data)]


def _defined_symbols(file: Reader, offset: int, count: int, names_at: int, names_size: int) -> list[str]:
    external = (name for name, kind in file.table("<IB11x", offset, count) if kind & 0xE1 == 1 and kind & 0x0E)
    return file.strings(file.read(names_at, names_size), external)
