"""This module renumbers the libraries that a Mach-O slice's symbols are bound to, after two have been merged.

Four kinds of table hold library ordinals. No ordinal grows, so each is overwritten where it stands and no byte moves.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Mapping

from wheelcheck.binary.base import BytesImage, Reader, Span
from wheelcheck.binary.edit import WritableImage
from wheelcheck.binary.macho_layout import (
    DYLD_INFO_COMMANDS,
    LC_DYLD_CHAINED_FIXUPS,
    LC_DYLD_EXPORTS_TRIE,
    LC_SYMTAB,
    SYMBOL_SIZE,
    Command,
)
from wheelcheck.binary.macho_tables import (
    N_EXT,
    N_STAB,
    N_TYPE,
    SET_DYLIB_ORDINAL_IMM,
    SET_DYLIB_ORDINAL_ULEB,
    ChainedImports,
    opcodes,
    uleb,
    walk_trie,
)

_EXPORT_SYMBOL_FLAGS_REEXPORT = 0x8

Ordinals = Mapping[int, int]
"""This maps each old ordinal to the new one."""


def renumber(image: WritableImage, commands: Iterable[Command], ordinals: Ordinals) -> None:
    """Change the ordinals in every table that the commands point at."""

    def patch(span: Span, renumber_table: Callable[[bytearray, Ordinals], None]) -> None:
        offset, size = span
        table = bytearray(Reader(image).read(offset, size))
        if table:
            renumber_table(table, ordinals)
            image.write(offset, table)

    for command in commands:
        if command.kind in DYLD_INFO_COMMANDS:
            spans = command.dyld_info
            patch(spans.binds, _renumber_opcodes)
            patch(spans.lazy_binds, _renumber_opcodes)
            patch(spans.exports, _renumber_reexports)
        elif command.kind == LC_DYLD_CHAINED_FIXUPS:
            patch(command.span, _renumber_chained_imports)
        elif command.kind == LC_DYLD_EXPORTS_TRIE:
            patch(command.span, _renumber_reexports)
        elif command.kind == LC_SYMTAB:
            symbols = command.symbol_table
            patch((symbols.offset, symbols.symbol_count * SYMBOL_SIZE), _renumber_symbols)


def _renumber_uleb(table: bytearray, start: int, ordinals: Ordinals) -> None:
    """Overwrite an LEB128 ordinal. Each byte keeps its "more follows" bit, so the new number has the old length."""
    old, end = uleb(table, start)
    remaining = ordinals.get(old, old)
    for at in range(start, end):
        table[at] = (table[at] & 0x80) | (remaining & 0x7F)
        remaining >>= 7


def _renumber_opcodes(table: bytearray, ordinals: Ordinals) -> None:
    for opcode, immediate, operands_at, _ in opcodes(table):
        if opcode == SET_DYLIB_ORDINAL_IMM:
            table[operands_at - 1] = opcode | ordinals.get(immediate, immediate)
        elif opcode == SET_DYLIB_ORDINAL_ULEB:
            _renumber_uleb(table, operands_at, ordinals)


def _renumber_chained_imports(table: bytearray, ordinals: Ordinals) -> None:
    imports = ChainedImports.of(table)
    row_size = struct.calcsize(imports.form.layout)
    ordinal_layout = "<B" if imports.form.ordinal_bits == 8 else "<H"
    for row in range(imports.row_count):
        at = imports.rows_at + row * row_size
        (old,) = struct.unpack_from(ordinal_layout, table, at)
        struct.pack_into(ordinal_layout, table, at, ordinals.get(old, old))


def _renumber_reexports(trie: bytearray, ordinals: Ordinals) -> None:
    for _, flags_at in walk_trie(Reader(BytesImage(bytes(trie))), trie):
        flags, after_flags = uleb(trie, flags_at)
        if flags & _EXPORT_SYMBOL_FLAGS_REEXPORT:
            _renumber_uleb(trie, after_flags, ordinals)


def _renumber_symbols(table: bytearray, ordinals: Ordinals) -> None:
    """Renumber the undefined symbols, which have their ordinal in the high byte of n_desc."""
    for at in range(0, len(table), SYMBOL_SIZE):
        n_type, old, value = struct.unpack_from("<4xB2xBQ", table, at)
        is_undefined = n_type & (N_STAB | N_TYPE | N_EXT) == N_EXT
        # With a value, it is a common symbol, and the byte means something else.
        if is_undefined and value == 0:
            table[at + 7] = ordinals.get(old, old)
