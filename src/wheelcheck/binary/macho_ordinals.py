"""Renumbering the libraries that a Mach-O file's symbols are bound to. No number grows, so no byte moves."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping

from wheelcheck.binary.base import FormatError, Reader
from wheelcheck.binary.edit import Canvas

_SYMTAB, _DYLD_INFO, _EXPORTS_TRIE, _CHAINED_FIXUPS = 0x2, (0x22, 0x80000022), 0x80000033, 0x80000034
_SMALL_ORDINAL, _LARGE_ORDINAL, _SYMBOL, _THREADED = 0x10, 0x20, 0x40, 0xD0
_OPERANDS = {0x60: 1, 0x70: 1, 0x80: 1, 0xA0: 1, 0xC0: 2}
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
        if kind in _DYLD_INFO:
            for patch, at in ((_opcodes, 16), (_opcodes, 32), (_trie, 40)):
                offset, size = struct.unpack_from("<2I", data, at)
                yield patch, offset, size
        elif kind in (_CHAINED_FIXUPS, _EXPORTS_TRIE, _SYMTAB):
            offset, count = struct.unpack_from("<2I", data, 8)
            patch = {_CHAINED_FIXUPS: _chained_imports, _EXPORTS_TRIE: _trie, _SYMTAB: _symbols}[kind]
            yield patch, offset, count * (_SYMBOL_SIZE if kind == _SYMTAB else 1)


def _number(table: bytearray, at: int) -> tuple[int, int]:
    """A ULEB128 number, and the offset after it."""
    value = 0
    for index in range(10):
        value |= (table[at + index] & 0x7F) << 7 * index
        if table[at + index] < 0x80:
            return value, at + index + 1
    raise FormatError("has a damaged number in its binding tables")


def _renumber_at(table: bytearray, at: int, ordinals: Ordinals) -> int:
    """The new number is padded to the old one's length. Returns the offset after it."""
    old, end = _number(table, at)
    for index in range(end - at):
        table[at + index] = table[at + index] & 0x80 | ordinals.get(old, old) >> 7 * index & 0x7F
    return end


def _after_name(table: bytearray, at: int) -> int:
    if (end := table.find(0, at)) < 0:
        raise FormatError("has a name without an end")
    return end + 1


def _opcodes(table: bytearray, ordinals: Ordinals) -> None:
    at = 0
    while at < len(table):
        opcode, immediate, at = table[at] & 0xF0, table[at] & 0x0F, at + 1
        if opcode == _SMALL_ORDINAL:
            table[at - 1] = opcode | ordinals.get(immediate, immediate)
        elif opcode == _LARGE_ORDINAL:
            at = _renumber_at(table, at, ordinals)
        elif opcode == _SYMBOL:
            at = _after_name(table, at)
        for _ in range(not immediate if opcode == _THREADED else _OPERANDS.get(opcode, 0)):
            at = _number(table, at)[1]


def _chained_imports(table: bytearray, ordinals: Ordinals) -> None:
    start, _, count, form = struct.unpack_from("<4I", table, 8)
    layout, size = (("<B", 4), ("<B", 8), ("<H", 16))[form - 1]
    for at in range(start, start + count * size, size):
        (old,) = struct.unpack_from(layout, table, at)
        struct.pack_into(layout, table, at, ordinals.get(old, old))


def _trie(table: bytearray, ordinals: Ordinals) -> None:
    nodes, seen = [0], {0}
    for node in nodes:
        size, at = _number(table, node)
        flags, after_flags = _number(table, at) if size else (0, at)
        if flags & _REEXPORTED:
            _renumber_at(table, after_flags, ordinals)
        children, at = table[at + size], at + size + 1
        for _ in range(children):
            child, at = _number(table, _after_name(table, at))
            if child not in seen:
                seen.add(child)
                nodes.append(child)


def _symbols(table: bytearray, ordinals: Ordinals) -> None:
    for at in range(0, len(table), _SYMBOL_SIZE):
        # With a value, it is a common symbol, and the byte means something else.
        if table[at + 4] & 0xEF == _UNDEFINED_EXTERNAL and not any(table[at + 8 : at + 16]):
            table[at + 7] = ordinals.get(table[at + 7], table[at + 7])
