"""Each form of Mach-O's binding tables gives the imports that dyld must find."""

import struct

import pytest

from wheelcheck.binary.base import BytesImage, FormatError, Reader
from wheelcheck.binary.edit import WritableImage
from wheelcheck.binary.macho_layout import LC_DYLD_CHAINED_FIXUPS, LC_DYLD_INFO_ONLY, Command
from wheelcheck.binary.macho_ordinals import renumber
from wheelcheck.binary.macho_tables import FLAT_LOOKUP, WEAK_LOOKUP, Tables

MAIN_EXECUTABLE = -1
# Each has its library's ordinal, its name, and whether it is weak.
IMPORTS = [
    (1, "_a", False),
    (2, "_b", False),
    (2, "_optional", True),
    (MAIN_EXECUTABLE, "_python", False),
    (FLAT_LOOKUP, "_flat", False),
    (WEAK_LOOKUP, "_template", False),
]


def chained(form):
    rows = b""
    names = b""
    for ordinal, name, weak in IMPORTS:
        if form == 3:
            rows += struct.pack("<hHI8x", ordinal, weak, len(names))
        else:
            rows += struct.pack("<I", ordinal % 256 + (weak << 8) + (len(names) << 9))
        if form == 2:
            rows += bytes(4)
        names += name.encode() + b"\0"
    table = struct.pack("<8x4I", 24, 24 + len(rows), len(IMPORTS), form) + rows + names
    return table, Command(LC_DYLD_CHAINED_FIXUPS, struct.pack("<8x2I", 0, len(table)))


def opcodes():
    table = b""
    for ordinal, name, weak in IMPORTS:
        if ordinal < 0:
            table += bytes([0x30 + ordinal % 16])
        elif ordinal == 1:
            table += bytes([0x10 + ordinal])
        else:
            table += bytes([0x20, ordinal])
        table += bytes([0x40 + weak]) + name.encode() + b"\0"
        # Set the address, with an operand that looks like opcodes, and then bind.
        table += bytes([0x70, 0x91, 0x13, 0x90])
    return table, Command(LC_DYLD_INFO_ONLY, struct.pack("<16x2I24x", 0, len(table)))


def bound(table, command, two_level=True):
    tables = Tables(Reader(BytesImage(table)), {command.kind: command})
    return {ordinal: list(names) for ordinal, names in tables.by_library(two_level=two_level).items()}


every_form = pytest.mark.parametrize(
    ("table", "command"), [chained(1), chained(2), chained(3), opcodes()], ids=["plain", "addend", "wide", "opcodes"]
)


@every_form
def test_each_import_that_is_not_weak_has_its_library(table, command):
    assert bound(table, command) == {
        1: ["_a"],
        2: ["_b"],
        FLAT_LOOKUP: ["_python", "_flat"],
        WEAK_LOOKUP: ["_template"],
    }


@every_form
def test_a_flat_namespace_ignores_the_libraries(table, command):
    assert bound(table, command, two_level=False)[FLAT_LOOKUP] == ["_a", "_b", "_python", "_flat"]


@every_form
def test_renumbering_changes_only_the_merged_library(tmp_path, table, command):
    path = tmp_path / "table"
    path.write_bytes(table)
    with path.open("r+b") as file:
        renumber(WritableImage(file), [command], {1: 1, 2: 1})
    expected = {1: ["_a", "_b"], FLAT_LOOKUP: ["_python", "_flat"], WEAK_LOOKUP: ["_template"]}
    assert bound(path.read_bytes(), command) == expected


def test_an_unknown_form_is_refused():
    with pytest.raises(FormatError, match="unknown form 4"):
        bound(*chained(4))
