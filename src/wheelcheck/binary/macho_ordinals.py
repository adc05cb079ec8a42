"""Renumbering the libraries that a Mach-O file's symbols are bound to. No number grows, so no byte moves."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping

from wheelcheck.binary.base import BytesImage, Reader
from wheelcheck.binary.edit import Canvas
from wheelcheck.binary.macho_layout import (
    CHAINED_FIXUPS,
    DYLD_INFO,
    EXPORTS_TRIE,
    SYMTAB,
)
from wheelcheck.binary.macho_tables import LARGE_ORDINAL, SMALL_ORDINAL, exported, opcodes, uleb

_REEXPORTED = 0x8
_SYMBOL_SIZE, _UNDEFINED_EXTERNAL = 16, 0x01

Ordinals = Mapping[int, int]


def renumber(canvas: Canvas, commands: Iterable[tuple[int, bytes]], ordinals: Ordinals) -> None:
    """`commands` are the kind and the bytes of each load command."""
    for patch, offset, size in _tables(commands):
        if table := bytearray(Reader(canvas).read(offset, size)):
            patch(table, ordinals)
            canvas.write(offset, table)


def _tables(commands: Iterable[tuple[int, bytes]]) -> Iterator[tuple[Callable[[bytearray, Ordinals], None], int, int]]:
    for kind, data in commands:
        if kind in DYLD_INFO:
            for patch, at in ((_opcodes, 16), (_opcodes, 32), (_trie, 40)):
                offset, size = struct.unpack_from("<2I", data, at)
                yield patch, offset, size
        elif kind in (CHAINED_FIXUPS, EXPORTS_TRIE, SYMTAB):
            offset, count = struct.unpack_from("<2I", data, 8)
            patch = {CHAINED_FIXUPS: _chained_imports, EXPORTS_TRIE: _trie, SYMTAB: _symbols}[kind]
            yield patch, offset, count * (_SYMBOL_SIZE if kind == SYMTAB else 1)


def _renumber_at(table: bytearray, at: int, ordinals: Ordinals) -> None:
    """The new number is padded to the old one's length."""
    old, end = uleb(table, at)
    for index in range(end - at):
        table[at + index] = table[at + index] & 0x80 | ordinals.get(old, old) >> 7 * index & 0x7F


def _opcodes(table: bytearray, ordinals: Ordinals) -> None:
    for opcode, immediate, start, _ in opcodes(table):
        if opcode == SMALL_ORDINAL:
            table[start - 1] = opcode | ordinals.get(immediate, immediate)
        elif opcode == LARGE_ORDINAL:
            _renumber_at(table, start, ordinals)


def _chained_imports(table: bytearray, ordinals: Ordinals) -> None:
    start, _, count, form = struct.unpack_from("<4I", table, 8)
    layout, size = (("<B", 4), ("<B", 8), ("<H", 16))[form - 1]
    for at in range(start, start + count * size, size):
        (old,) = struct.unpack_from(layout, table, at)
        struct.pack_into(layout, table, at, ordinals.get(old, old))


def _trie(table: bytearray, ordinals: Ordinals) -> None:
    for _, at in exported(Reader(BytesImage(bytes(table))), table):
        flags, after_flags = uleb(table, at)
        if flags & _REEXPORTED:
            _renumber_at(table, after_flags, ordinals)


def _symbols(table: bytearray, ordinals: Ordinals) -> None:
    for at in range(0, len(table), _SYMBOL_SIZE):
        # With a value, it is a common symbol, and the byte means something else.
        if table[at + 4] & 0xEF == _UNDEFINED_EXTERNAL and not any(table[at + 8 : at + 16]):
            table[at + 7] = ordinals.get(table[at + 7], table[at + 7])
