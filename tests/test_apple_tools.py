"""Edited Mach-O files, as Apple's own tools and sigtool see them."""

import re
import struct
from fnmatch import filter as named
from pathlib import Path

import pytest

from tests.support.apple import AppleTools
from tests.support.native import fat, macho
from tests.support.wheels import members
from tests.test_binary import edited, read
from wheelcheck.binary.edit import Edit

TAG = "py3-none-macosx_12_0_arm64"
ONE, TWO, THREE = (f"/opt/build/lib{name}.dylib" for name in ("one", "two", "three"))
LOADS_APP = "import ctypes\nctypes.CDLL(__path__[0] + '/libapp.dylib')\n"


@pytest.fixture
def apple():
    if reason := AppleTools.unavailable():
        pytest.skip(reason)
    return AppleTools()


def dylib(apple, install_name, source, *flags):
    return apple.link(Path(install_name).name, source, "-dylib", "-install_name", install_name, *flags)


def page_hashes(signature):
    """The length of the code that an embedded signature covers, and the hash of each of its pages."""
    (directory,) = struct.unpack_from(">I", signature, 16)
    hashes_at, count, limit = struct.unpack_from(">16xI8x2I", signature, directory)
    start = directory + hashes_at
    return limit, signature[start : start + 32 * count]


def assert_sound(apple, data):
    """sigtool computes the hashes that the file holds, and cctools finds nothing out of place in it."""
    Path("judged").write_bytes(data)
    limit, hashes = page_hashes(apple.run("sigtool", "--file", "judged", "--identifier", "judged", "generate"))
    assert page_hashes(data[limit:]) == (limit, hashes)
    # codesign_allocate checks the order of all that __LINKEDIT holds, and that nothing else lies there.
    architecture = read(data).arch
    apple.run("codesign_allocate", "-i", "judged", "-a", architecture, "4096", "-o", "allocated")


def linked_libraries(apple, path):
    lines = apple.run("otool", "-L", path).decode().splitlines()[1:]
    return [line.split()[0] for line in lines]


def test_an_edit_equals_install_name_tools(apple):
    dylib(apple, ONE, "int one(void) { return 1; }")
    original = dylib(apple, "libapp.dylib", "int one(void); int f(void) { return one(); }", "libone.dylib")
    assert read(original).chained_fixups
    result = edited(original, Edit({ONE: "@loader_path/libone-0123.dylib"}, "@rpath/libapp.dylib", ("@loader_path",)))
    assert_sound(apple, result)
    changes = "-change", ONE, "@loader_path/libone-0123.dylib", "-id", "@rpath/libapp.dylib"
    apple.run("install_name_tool", *changes, "-add_rpath", "@loader_path", "libapp.dylib", may_warn=True)
    assert linked_libraries(apple, "judged") == linked_libraries(apple, "libapp.dylib")
    assert b"path @loader_path " in apple.run("otool", "-l", "judged")
    # Apple's linker still takes it as a library.
    dylib(apple, "libuser.dylib", "int f(void); int g(void) { return f(); }", "judged")


def test_chained_imports_follow_a_merged_library(apple):
    for install_name, symbol in ((ONE, "a"), (TWO, "b"), (THREE, "c")):
        dylib(apple, install_name, f"int {symbol}(void) {{ return 1; }}")
    source = "int a(void), b(void), c(void); int f(void) { return a() + b() + c(); }"
    original = dylib(apple, "libapp.dylib", source, "libone.dylib", "libtwo.dylib", "libthree.dylib")
    assert_sound(apple, edited(original, Edit({TWO: ONE})))
    fixups = apple.run("otool", "-chained_fixups", "judged").decode()
    assert re.findall(r"lib_ordinal = \d+ \((\w+)\)", fixups) == ["libone", "libone", "libthree"]
    assert [entry.symbols for entry in read(Path("judged").read_bytes()).imports[:2]] == [("_a", "_b"), ("_c",)]


def test_each_slice_of_a_fat_file(apple):
    slices = [macho("libapp.dylib", ("f",), {ONE: ["a"]}, platform=p) for p in ("mac_x86_64", "mac_arm64")]
    Path("fat").write_bytes(edited(fat(*slices), Edit({ONE: "@loader_path/libone.dylib"})))
    for architecture in ("x86_64", "arm64"):
        apple.run("lipo", "fat", "-thin", architecture, "-output", "thin")
        assert_sound(apple, Path("thin").read_bytes())
        assert "@loader_path/libone.dylib" in linked_libraries(apple, "thin")


def test_a_repaired_wheel(apple, project):
    two = dylib(apple, TWO, "int two(void) { return 2; }")
    one = dylib(apple, ONE, "int two(void); int one(void) { return two(); }", "libtwo.dylib")
    app = dylib(apple, "libapp.dylib", "int one(void); int f(void) { return one(); }", "libone.dylib")
    project.built({"libone.dylib": one, "libtwo.dylib": two})
    files = members(project.repaired(project.wheel({"app/__init__.py": LOADS_APP, "app/libapp.dylib": app}, tag=TAG)))
    assert len(named(files, "*.dylib")) == 3
    for name in named(files, "*.dylib"):
        assert_sound(apple, files[name])
        assert not named(linked_libraries(apple, "judged"), "/opt/*")


def test_a_repair_says_that_it_drops_entitlements(apple, project):
    project.built({"libone.dylib": dylib(apple, ONE, "int one(void) { return 1; }")})
    apple.link("tool", "int one(void); int main(void) { return one(); }", "libone.dylib")
    Path("rights.plist").write_text("<plist><dict><key>com.apple.security.hypervisor</key><true/></dict></plist>")
    apple.run("codesign", "--force", "--sign", "-", "--entitlements", "rights.plist", "tool")
    target = project.repair(project.wheel({"app-1.0.data/scripts/tool": Path("tool").read_bytes()}, tag=TAG))
    assert target.ok and any("tool is edited and loses its entitlements" in note for note in target.notes)


def test_the_judges_notice_damage(apple):
    data = bytearray(edited(dylib(apple, ONE, "int one(void) { return 1; }"), Edit()))
    data[0x2000] ^= 1
    with pytest.raises(AssertionError):
        assert_sound(apple, bytes(data))


@pytest.mark.parametrize(("shipped", "expected"), [("shared", []), ("other", ["missing-symbol"])])
def test_a_weak_definition_that_ld64_binds_to_any_image(apple, project, shipped, expected):
    core = "@loader_path/libcore.dylib"
    dylib(apple, core, "__attribute__((weak)) int shared(void) { return 1; }")
    app = dylib(apple, "libapp.dylib", "int shared(void); int f(void) { return shared(); }", "libcore.dylib")
    assert read(app).weak_lookups == ("_shared",)
    library = dylib(apple, core, f"__attribute__((weak)) int {shipped}(void) {{ return 1; }}")
    files = {"app/__init__.py": LOADS_APP, "app/libapp.dylib": app, "app/libcore.dylib": library}
    assert [finding.code for finding in project.audit(project.wheel(files, tag=TAG)).findings] == expected
