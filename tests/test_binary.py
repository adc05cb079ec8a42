"""The readers and the PE editor agree with independent ones."""

import io
import tempfile
from pathlib import Path

import pefile
import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st
from machomachomangler.pe import redll

from tests.support.native import elf, fat, macho, pe, with_signature
from wheelcheck.binary import edit_binary, read_binary
from wheelcheck.binary.base import BytesImage, FormatError
from wheelcheck.binary.edit import Edit

NEEDS = {"one.dll": ["a", "#7"], "Two.DLL": ["b"], "late.dll": ["c"]}
LAYOUTS = [(), ("-align:512", "-filealign:512"), ("-merge:.rdata=.text", "-merge:.data=.text")]


def sample(platform="win_amd64", link=()):
    delay = () if platform == "win32" else ("late.dll",)
    return pe("x.dll", ("f", "g"), NEEDS, platform=platform, delay=delay, forwards={"h": "far.away"}, link=link)


def read(data):
    return read_binary(BytesImage(data))[0]


def edited(data, edit):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file")
        path.write_bytes(data)
        edit_binary(path, read(data), edit)
        return path.read_bytes()


def imports_by_pefile(data):
    image = pefile.PE(data=data)
    entries = (*image.DIRECTORY_ENTRY_IMPORT, *getattr(image, "DIRECTORY_ENTRY_DELAY_IMPORT", ()))
    return [(e.dll.decode(), tuple(i.name.decode() if i.name else f"#{i.ordinal}" for i in e.imports)) for e in entries]


@pytest.mark.parametrize("platform", ["win_amd64", "win32", "win_arm64"])
def test_pe_tables_equal_pefiles(platform):
    data = sample(platform)
    ours, theirs = read(data), pefile.PE(data=data).DIRECTORY_ENTRY_EXPORT.symbols
    assert [entry[:2] for entry in ours.imports] == imports_by_pefile(data)
    assert ours.exports == {symbol.name.decode() for symbol in theirs}
    assert ours.forwarders["h"] == next(symbol.forwarder.decode() for symbol in theirs if symbol.forwarder)
    assert ours.lacks(tuple(f"#{n}" for n in range(5))) == tuple(
        f"#{n}" for n in range(5) if n not in {s.ordinal for s in theirs}
    )


@given(
    renames=st.dictionaries(
        st.sampled_from(sorted(NEEDS)), st.integers(1, 250).map(lambda n: "n" * n + ".dll"), min_size=1
    ),
    overlay=st.binary(max_size=40),
    link=st.sampled_from(LAYOUTS),
    signed=st.booleans(),
    rounds=st.integers(1, 4),
)
def test_a_pe_edit_changes_only_what_it_should(renames, overlay, link, signed, rounds):
    original = sample(link=link) + overlay + bytes(-len(overlay) % 8)
    data = with_signature(original) if signed else original
    # Going back and forth uses up the slack, and then the room for section headers.
    unique = {old: old[0] + new for old, new in renames.items()}
    for _ in range(rounds - 1):
        data = edited(edited(data, Edit(unique)), Edit({new: old for old, new in unique.items()}))
    data = edited(data, Edit(unique))
    before, after = pefile.PE(data=original), pefile.PE(data=data)
    assert imports_by_pefile(data) == [
        (unique.get(name, name), symbols) for name, symbols in imports_by_pefile(original)
    ]
    assert after.verify_checksum()
    assert after.get_overlay() == before.get_overlay()
    assert (read(data).exports, read(data).signed) == (read(original).exports, False)
    for old in before.sections:
        changed = sum(
            a != b
            for a, b in zip(old.get_data()[: old.Misc_VirtualSize], after.get_data(old.VirtualAddress), strict=False)
        )
        assert changed <= 4 * len(renames)


def test_renaming_agrees_with_machomachomangler():
    data = pe("x.dll", ("f",), {"one.dll": ["a"], "two.dll": ["b"]})
    theirs = bytes(redll(data, {b"one.dll": b"one-0123456789.dll"}))
    assert imports_by_pefile(edited(data, Edit({"one.dll": "one-0123456789.dll"}))) == imports_by_pefile(theirs)


def test_names_beyond_the_slack_load_for_real(project, windows):
    parts = {f"{'p' * 60}{n}.dll": [f"part{n}"] for n in range(12)}
    project.built({name: pe(name, tuple(symbols)) for name, symbols in parts.items()})
    result = project.repaired(project.wheel({"_ext.pyd": pe("_ext.pyd", (), parts) + b"trailing data"}))
    assert windows.run([result], "import _ext; print(_ext.answer(), open(_ext.__file__, 'rb').read()[-13:])") == (
        True,
        "13 b'trailing data'",
    )


@pytest.mark.parametrize(
    ("platform", "arch"), [("x86_64", "x86_64"), ("aarch64", "arm64"), ("i686", "x86"), ("s390x", "s390x")]
)
@pytest.mark.parametrize("sections", [True, False])
def test_elf_tables_equal_pyelftools(platform, arch, sections):
    data = elf(
        "libx.so.1",
        ("f", "g"),
        {"liba.so": ["a@V2"], None: ["b"]},
        platform=platform,
        runpath="$ORIGIN/lib:/opt",
        version="X1",
    )
    symbols = [
        symbol for symbol in ELFFile(io.BytesIO(data)).get_section_by_name(".dynsym").iter_symbols() if symbol.name
    ]
    if not sections:
        e_shoff_at, size = (0x20, 4) if platform == "i686" else (0x28, 8)
        data = data[:e_shoff_at] + bytes(size) + data[e_shoff_at + size :]
    ours = read(data)
    assert ours.exports == {symbol.name for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"}
    assert sorted(entry[:3] for entry in ours.undefined) == [("a", "V2", "liba.so"), ("b", "", "")]
    assert (ours.arch, ours.soname, ours.runpath, ours.versions) == (
        arch,
        "libx.so.1",
        ("$ORIGIN/lib", "/opt"),
        ("X1",),
    )


SAMPLES = {
    "pe": sample,
    "elf": lambda: elf("libx.so.1", ("f",), {"liba.so": ["a@V2"]}, version="X1"),
    "macho": lambda: macho("@rpath/libx.dylib", ("f",), {"@rpath/liba.dylib": ["a"]}),
    "fat": lambda: fat(macho("@rpath/libx.dylib", ("f",))),
}


@pytest.mark.parametrize("kind", SAMPLES)
@given(
    damage=st.lists(st.tuples(st.integers(0, 1200), st.binary(min_size=1, max_size=4)), max_size=6),
    keep=st.floats(0, 1.5),
)
def test_damage_is_a_format_error_or_nothing(kind, damage, keep):
    data = bytearray(SAMPLES[kind]())
    for at, noise in damage:
        data[at : at + len(noise)] = noise
    try:
        slices = read_binary(BytesImage(bytes(data[: int(keep * len(data))])))
    except FormatError as error:
        assert str(error).startswith(("is ", "has "))
    else:
        assert all(isinstance(part.arch, str) for part in slices)
