"""The Mach-O editor. No Mac runs these: LIEF and macholib read its files back."""

import struct
from fnmatch import filter as named
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import lief
import pytest

from tests.support.native import fat, macho, zig
from tests.support.wheels import MAC, members
from tests.test_binary import edited, read
from tests.test_macos import libraries_of_signed
from wheelcheck.binary.edit import Edit, NoRoomError, WritableImage
from wheelcheck.binary.macho_layout import LC_DYLD_CHAINED_FIXUPS, LC_DYLD_EXPORTS_TRIE, Command
from wheelcheck.binary.macho_ordinals import renumber

ONE, TWO, THREE = (f"@rpath/lib{name}.dylib" for name in ("one", "two", "three"))


@cache
def with_initialisers(target):
    """A library with unwind tables, a constructor, and the linker's default padding."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "libone.dylib").write_bytes(macho(ONE, ("one",), platform=f"mac_{target[0]}"))
        code = (
            "int one(void), n; __attribute__((constructor)) void start(void) { n = one(); } int f(void) { return n; }"
        )
        (folder / "code.c").write_text(code)
        zig(
            folder,
            "cc",
            "-target",
            target[1],
            "-O1",
            "-funwind-tables",
            "-fno-sanitize=all",
            "-c",
            "code.c",
            "-o",
            "code.o",
        )
        zig(
            folder,
            "cc",
            "-target",
            target[1],
            "-shared",
            "-s",
            "-L.",
            "-lone",
            "code.o",
            "-install_name",
            "@rpath/libx.dylib",
            "-o",
            "out",
        )
        return (folder / "out").read_bytes()


def parsed(data):
    """Its first slice."""
    lief.logging.disable()
    return lief.parse(data)


def with_padding(data, room):
    """A thin file whose header has only this much room left, since an unknown command takes the rest."""
    count, size = struct.unpack_from("<2I", data, 16)
    binary = parsed(data)
    filler = min(section.offset for section in binary.sections if section.offset) - 32 - size - room
    filler -= filler % 8
    head = data[:16] + struct.pack("<2I", count + 1, size + filler) + data[24 : 32 + size]
    return edited(head + struct.pack("<2I", 0x7F, filler) + data[len(head) + 8 :], Edit())


@pytest.mark.parametrize("target", [("arm64", "aarch64-macos.11.0"), ("x86_64", "x86_64-macos.11.0")])
def test_no_byte_moves(target):
    original = with_initialisers(target)
    result = edited(
        original, Edit({ONE: "@loader_path/libone-0123.dylib"}, "@rpath/libx-0123.dylib", ("@loader_path",))
    )
    before = parsed(original)
    sections = list(before.sections)
    assert {"__unwind_info", "__eh_frame"} & {section.name for section in sections}
    assert {"__init_offsets", "__mod_init_func"} & {section.name for section in sections}
    start, symbols = min(s.offset for s in sections if s.offset), before.symbol_command
    end = symbols.strings_offset + symbols.strings_size
    assert result[start:end] == original[start:end]
    assert libraries_of_signed(result) == [["@loader_path/libone-0123.dylib"]]
    assert (read(result).install_name, read(result).rpaths) == ("@rpath/libx-0123.dylib", ("@loader_path",))
    assert lief.MachO.check_layout(parsed(result)) == (True, "")


def test_two_names_for_one_library_leave_one_command():
    needs = {ONE: ["a"], TWO: ["b"], THREE: ["c"]}
    slices = (macho("@rpath/libx.dylib", ("f",), needs, platform=p) for p in ("mac_x86_64", "mac_arm64"))
    result = edited(fat(*slices), Edit({TWO: ONE}))
    assert libraries_of_signed(result) == [[ONE, THREE]] * 2
    binary, expected = parsed(result), {"_a": ONE, "_b": ONE, "_c": THREE}
    assert {b.symbol.name: b.library.name for b in binary.bindings if b.symbol.name in expected} == expected
    names = [library.name for library in binary.libraries if library.name != "@rpath/libx.dylib"]
    assert {s.name: names[(s.description >> 8) - 1] for s in binary.symbols if s.name in expected} == expected


def test_chained_imports_and_reexports_are_renumbered(tmp_path):
    def tables(ordinal):
        imports = struct.pack("<7I3I", 0, 0, 28, 40, 3, 1, 0, 1 | 5 << 9, ordinal | 7 << 9, 0xFE)
        return imports + b"\0\1_r\0\6" + bytes([4, 8, 0x80 | ordinal, 0, 0, 0])

    (tmp_path / "tables").write_bytes(tables(3))
    commands = [
        Command(LC_DYLD_CHAINED_FIXUPS, struct.pack("<8x2I", 0, 40)),
        Command(LC_DYLD_EXPORTS_TRIE, struct.pack("<8x2I", 40, 12)),
    ]
    with (tmp_path / "tables").open("r+b") as file:
        renumber(WritableImage(file), commands, {1: 1, 2: 1, 3: 2})
    assert (tmp_path / "tables").read_bytes() == tables(2)


def test_an_edit_that_does_not_fit_says_how_to_link():
    with pytest.raises(NoRoomError, match="-headerpad_max_install_names"):
        edited(with_padding(macho("@rpath/libx.dylib", ("f",), {ONE: ["a"]}), 8), Edit({ONE: "x" * 60}))


@pytest.mark.parametrize(("room", "rpaths"), [(16, ()), (0, ("@loader_path/../../build/lib",)), (0, ("/opt/lib",))])
def test_it_fits_wherever_delocates_names_would(project, room, rpaths):
    project.built({"libone.dylib": with_padding(macho(ONE, ("a",)), 0)})
    extension = with_padding(macho("_ext.abi3.so", (), {ONE: ["a"]}, rpaths=rpaths), room)
    files = members(project.repaired(project.wheel({"app/_ext.abi3.so": extension}, tag=MAC)))
    assert named(files, "*.dylib") == ["app/.dylibs/libone.dylib"]
    assert libraries_of_signed(files["app/_ext.abi3.so"]) == [["@loader_path/.dylibs/libone.dylib"]]


def test_a_refused_edit_among_others_leaves_nothing(project, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(project.deps))
    project.built({"libone.dylib": macho(ONE, ("a",))})
    roomy = macho("_ext.abi3.so", (), {ONE: ["a"]})
    files = {f"app/p{n}/_ext.abi3.so": roomy for n in range(12)} | {"app/_ext.abi3.so": with_padding(roomy, 0)}
    target = project.repair(project.wheel(files, tag=MAC))
    assert not target.ok and "-headerpad" in target.notes[0]
    assert not list(project.deps.iterdir()) and not (project.root / "out").exists()
