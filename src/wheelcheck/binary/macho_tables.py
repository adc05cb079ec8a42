"""This module reads the tables by which dyld binds a Mach-O slice's imports and finds its exports.

An import names its library by an ordinal: 1 is the first load command that names a library, 2 the second, and so on.
Newer files list their imports in the table of chained fixups. Older ones have a stream of opcodes, which reads:

    SET_DYLIB_ORDINAL_IMM 2, SET_SYMBOL "_open", DO_BIND, SET_SYMBOL "_close", DO_BIND

Exports lie in a trie, a tree whose edges are pieces of names. The oldest files have only a symbol table.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from wheelcheck.binary.base import FormatError, Reader
from wheelcheck.binary.macho_layout import (
    LC_DYLD_CHAINED_FIXUPS,
    LC_DYLD_EXPORTS_TRIE,
    LC_DYLD_INFO,
    LC_DYLD_INFO_ONLY,
    LC_SYMTAB,
    Command,
    SymbolTable,
)

# These ordinals name no library.
_MAIN_EXECUTABLE = -1
FLAT_LOOKUP = -2
WEAK_LOOKUP = -3

# These are the opcodes, without their prefix BIND_OPCODE_. Each holds an immediate value in its low four bits.
SET_DYLIB_ORDINAL_IMM = 0x10
SET_DYLIB_ORDINAL_ULEB = 0x20
_SET_DYLIB_SPECIAL_IMM = 0x30
_SET_SYMBOL = 0x40
_SET_ADDEND_SLEB = 0x60
_SET_SEGMENT_AND_OFFSET_ULEB = 0x70
_ADD_ADDR_ULEB = 0x80
_DO_BIND = 0x90
_DO_BIND_ADD_ADDR_ULEB = 0xA0
_DO_BIND_ADD_ADDR_IMM_SCALED = 0xB0
_DO_BIND_ULEB_TIMES_SKIPPING_ULEB = 0xC0
_THREADED = 0xD0
_BINDING_OPCODES = frozenset(
    {_DO_BIND, _DO_BIND_ADD_ADDR_ULEB, _DO_BIND_ADD_ADDR_IMM_SCALED, _DO_BIND_ULEB_TIMES_SKIPPING_ULEB}
)
_OPERAND_COUNTS = {
    SET_DYLIB_ORDINAL_ULEB: 1,
    _SET_ADDEND_SLEB: 1,
    _SET_SEGMENT_AND_OFFSET_ULEB: 1,
    _ADD_ADDR_ULEB: 1,
    _DO_BIND_ADD_ADDR_ULEB: 1,
    _DO_BIND_ULEB_TIMES_SKIPPING_ULEB: 2,
}
_WEAK_IMPORT = 0x1

# These are the parts of a symbol's n_type.
N_STAB = 0xE0
N_TYPE = 0x0E
N_EXT = 0x01

Table = bytes | bytearray
_Bind = tuple[int, str]
"""A bind is the library ordinal and the name of an import that is not weak."""


class ChainedImportForm(NamedTuple):
    """This record describes a row of chained imports. From its lowest bit, it has an ordinal, a weak bit and a name."""

    layout: str
    ordinal_bits: int
    name_shift: int


_CHAINED_IMPORT_FORMS = {
    1: ChainedImportForm("<I", ordinal_bits=8, name_shift=9),
    2: ChainedImportForm("<I4x", ordinal_bits=8, name_shift=9),
    3: ChainedImportForm("<Q8x", ordinal_bits=16, name_shift=32),
}


class ChainedImports(NamedTuple):
    """This record says where the imports lie within the table of chained fixups."""

    rows_at: int
    names_at: int
    row_count: int
    form: ChainedImportForm

    @classmethod
    def of(cls, table: Table) -> ChainedImports:
        rows_at, names_at, row_count, form = struct.unpack_from("<4I", table, 8)
        if form not in _CHAINED_IMPORT_FORMS:
            raise FormatError(f"has chained fixups of the unknown form {form}")
        return cls(rows_at, names_at, row_count, _CHAINED_IMPORT_FORMS[form])


class Tables:
    """This class holds a slice's imports and exports, from whichever forms it has. `commands` are keyed by kind."""

    def __init__(self, file: Reader, commands: Mapping[int, Command]) -> None:
        self.binds: list[_Bind] = []
        self.lazy_binds: list[_Bind] = []
        self.exports: list[str] = []
        if fixups := commands.get(LC_DYLD_CHAINED_FIXUPS):
            self.binds += _chained_binds(file, file.read(*fixups.span))
        info = commands.get(LC_DYLD_INFO) or commands.get(LC_DYLD_INFO_ONLY)
        if info:
            spans = info.dyld_info
            self.binds += _opcode_binds(file.read(*spans.binds))
            self.lazy_binds += _opcode_binds(file.read(*spans.lazy_binds))
            self.exports = _trie_names(file, file.read(*spans.exports))
        if trie := commands.get(LC_DYLD_EXPORTS_TRIE):
            self.exports = _trie_names(file, file.read(*trie.span))
        elif not info and LC_SYMTAB in commands:
            self.exports = _defined_symbols(file, commands[LC_SYMTAB].symbol_table)

    def by_library(self, *, two_level: bool) -> dict[int, dict[str, None]]:
        """Return the imported names by their library's ordinal, in order and each once."""
        bound: dict[int, dict[str, None]] = {}
        for ordinal, name in self.binds + self.lazy_binds:
            # What is bound to the program is Python's, and is found as a flat lookup would find it.
            if ordinal == _MAIN_EXECUTABLE or (ordinal > 0 and not two_level):
                ordinal = FLAT_LOOKUP
            bound.setdefault(ordinal, {})[name] = None
        return bound


def uleb(data: Table, at: int) -> tuple[int, int]:
    """Read an unsigned LEB128 number, which has seven bits in each byte. Return it, and the offset after it."""
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise FormatError("has a damaged number in its binding tables")


def _end_of_name(data: Table, at: int) -> int:
    end = data.find(0, at)
    if end < 0:
        raise FormatError("has a name without an end")
    return end


def opcodes(data: Table) -> Iterator[tuple[int, int, int, int]]:
    """Yield each opcode of a binding table, its immediate value, and where its operands start and end."""
    at = 0
    while at < len(data):
        opcode = data[at] & 0xF0
        immediate = data[at] & 0x0F
        at += 1
        start = at
        if opcode == _SET_SYMBOL:
            at = _end_of_name(data, at) + 1
        elif opcode == _THREADED and immediate == 0:
            # The immediate value chooses a subopcode, and only the first has an operand.
            _, at = uleb(data, at)
        else:
            for _ in range(_OPERAND_COUNTS.get(opcode, 0)):
                _, at = uleb(data, at)
        yield opcode, immediate, start, at


def _opcode_binds(data: bytes) -> Iterator[_Bind]:
    ordinal = 0
    name = ""
    weak = False
    for opcode, immediate, start, end in opcodes(data):
        if opcode == SET_DYLIB_ORDINAL_IMM:
            ordinal = immediate
        elif opcode == SET_DYLIB_ORDINAL_ULEB:
            ordinal, _ = uleb(data, start)
        elif opcode == _SET_DYLIB_SPECIAL_IMM:
            # The four bits are zero or a negative number.
            ordinal = immediate - 16 if immediate else 0
        elif opcode == _SET_SYMBOL:
            name = data[start : end - 1].decode("utf-8", "replace")
            weak = bool(immediate & _WEAK_IMPORT)
        elif opcode in _BINDING_OPCODES and not weak:
            yield ordinal, name


def _chained_binds(file: Reader, data: bytes) -> Iterator[_Bind]:
    imports = ChainedImports.of(data)
    form = imports.form
    end = imports.rows_at + imports.row_count * struct.calcsize(form.layout)
    rows = [row for (row,) in struct.iter_unpack(form.layout, data[imports.rows_at : end])]
    names = file.strings(data, [imports.names_at + (row >> form.name_shift) for row in rows])
    ordinal_count = 1 << form.ordinal_bits
    weak_bit = 1 << form.ordinal_bits
    for row, name in zip(rows, names, strict=True):
        if row & weak_bit:
            continue
        ordinal = row % ordinal_count
        # The highest fifteen values stand for negative ordinals.
        if ordinal > ordinal_count - 16:
            ordinal -= ordinal_count
        yield ordinal, name


def walk_trie(file: Reader, data: Table) -> Iterator[tuple[bytes, int]]:
    """Yield each name in a trie of exports, and the offset of its flags."""
    if not data:
        return
    seen = set()
    pending = [(0, b"")]
    while pending:
        at, name = pending.pop()
        if at in seen:
            raise FormatError("has a loop in its table of exports")
        seen.add(at)
        file.spend(len(name) // 8)

        # A node starts with the description of an export, which is empty if no name ends here.
        description_size, at = uleb(data, at)
        if description_size:
            yield name, at
        at += description_size

        # Then come its edges, each with a piece of a name and the offset of a child.
        edge_count = data[at]
        at += 1
        for _ in range(edge_count):
            piece = data[at : _end_of_name(data, at)]
            child, at = uleb(data, at + len(piece) + 1)
            file.spend(len(piece))
            pending.append((child, name + piece))


def _trie_names(file: Reader, data: bytes) -> list[str]:
    return [name.decode("utf-8", "replace") for name, _ in walk_trie(file, data)]


def _defined_symbols(file: Reader, table: SymbolTable) -> list[str]:
    """Return the external symbols that a symbol table defines."""
    name_offsets = []
    for name_offset, n_type in file.table("<IB11x", table.offset, table.symbol_count):
        is_external = n_type & (N_STAB | N_EXT) == N_EXT
        is_defined = n_type & N_TYPE != 0
        if is_external and is_defined:
            name_offsets.append(name_offset)
    return file.strings(file.read(table.strings_offset, table.strings_size), name_offsets)
