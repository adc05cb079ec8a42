"""The ELF editor, judged by real loaders, by `strip`, and by pyelftools."""

import ctypes
import io
import shutil
import subprocess
import tracemalloc
from contextlib import suppress
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from tests.support.emulated import PROCESSORS
from tests.support.native import elf
from tests.support.wheels import install
from tests.test_binary import edited, read
from wheelcheck.binary import edit_binary
from wheelcheck.binary.base import FormatError
from wheelcheck.binary.edit import Edit

EDIT = Edit({"liba.so": "liba-0123456789abcdef.so"}, "libx-0123456789abcdef.so.1", ("$ORIGIN/../libs",))


def sample(platform="x86_64", **options):
    return elf("libx.so.1", ("f", "g"), {"liba.so": ["a@V2"], "libb.so": []}, platform=platform, **options)


@pytest.mark.parametrize("name", PROCESSORS)
def test_a_repaired_library_and_program_run_with_each_page_size(project, name):
    processor, root = PROCESSORS[name], project.root / "root"
    if reason := processor.unavailable():
        pytest.skip(reason)
    processor.build(project.build, *["--build-id"] * (name in ("aarch64", "armv7l")))
    files = {"app/_ext.abi3.so": (project.build / "_ext.abi3.so").read_bytes()}
    # musl runs constructors only for a program that has its start-up code.
    files |= {"app-1.0.data/scripts/program": (project.build / "program").read_bytes()} if processor.qemu else {}
    install(
        [project.repaired(project.wheel(files, tag=f"cp39-abi3-{processor.tag}"))], root / "site", root, root / "bin"
    )
    for page in processor.pages if processor.qemu and processor.sets_page_size() else (4,):
        assert processor.run(project.build / "loader", root / "site", page) == (42, "")
        if processor.qemu:
            assert processor.run(root / "bin/program", root, page) == (42, "")
    if name == "aarch64":
        assert (root / "bin/program").stat().st_size < 1 << 20


@pytest.mark.parametrize("platform", ["x86_64", "aarch64", "i686", "s390x"])
def test_only_the_names_and_their_tables_change(platform):
    original = sample(platform)
    before, after = (ELFFile(io.BytesIO(data)) for data in (original, edited(original, EDIT)))
    for old, new in zip(before.iter_sections(), after.iter_sections(), strict=True):
        if old.name not in (".dynstr", ".dynamic", ".gnu.version_r"):
            assert (old.header, old.data()) == (new.header, new.data())
    for table in (after.get_section_by_name(".dynamic"), next(after.iter_segments("PT_DYNAMIC"))):
        assert [tag.needed for tag in table.iter_tags("DT_NEEDED")] == ["liba-0123456789abcdef.so", "libb.so"]
        assert [tag.soname for tag in table.iter_tags("DT_SONAME")] == [EDIT.identity]
        assert [tag.rpath for tag in table.iter_tags("DT_RPATH")] == ["$ORIGIN/../libs"]
    needs = after.get_section_by_name(".gnu.version_r").iter_versions()
    assert [need.name for need, _ in needs] == ["liba-0123456789abcdef.so"]
    *loads, added = after.iter_segments("PT_LOAD")
    page = 0x10000 if platform == "aarch64" else 0x1000
    assert added["p_align"] == page and added["p_vaddr"] % page == added["p_offset"] % page == 0
    assert added["p_vaddr"] >= max(load["p_vaddr"] + load["p_memsz"] for load in loads)


def test_a_second_edit_takes_the_place_of_the_first():
    once = edited(sample(), EDIT)
    twice = edited(once, Edit({"libb.so": "libb-1.so"}, search_paths=("$ORIGIN",)))
    assert ELFFile(io.BytesIO(twice)).num_segments() == ELFFile(io.BytesIO(once)).num_segments()
    assert len(twice) - len(once) < 64
    assert [entry.library for entry in read(twice).imports] == ["liba-0123456789abcdef.so", "libb-1.so"]
    assert read(twice).rpath == ("$ORIGIN/../libs", "$ORIGIN")


def test_what_is_only_dropped_needs_no_segment():
    original = sample(rpath="/build")
    result = edited(original, Edit(dropped_paths=("/build",), dropped_imports=("libb.so",)))
    assert (len(result), read(result).rpath, len(read(result).imports)) == (len(original), (), 1)


@pytest.mark.parametrize("strip", ["strip", "llvm-strip"])
def test_an_edited_library_survives_strip(linux, strip):
    if not shutil.which(strip):
        pytest.skip(f"{strip} is not installed")
    path = Path(f"lib{strip}.so").resolve()
    path.write_bytes(edited(elf("libx.so.1", ("f",), value=7), EDIT))
    done = subprocess.run([strip, path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert read(path.read_bytes()).soname == EDIT.identity
    assert ctypes.CDLL(str(path)).f() == 7


def test_a_large_file_is_not_held_in_memory():
    path = Path("large.so")
    with path.open("wb") as file:
        file.write(sample())
        file.truncate(200 << 20)
    binary = read(sample())
    tracemalloc.start()
    try:
        edit_binary(path, binary, EDIT)
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


@given(damage=st.lists(st.tuples(st.integers(4, 1500), st.binary(min_size=1, max_size=4)), min_size=1, max_size=4))
def test_damage_is_a_format_error_or_nothing(damage):
    data = bytearray(sample())
    for at, noise in damage:
        data[at : at + len(noise)] = noise
    with suppress(FormatError):
        assert edited(bytes(data), EDIT).startswith(b"\x7fELF")
