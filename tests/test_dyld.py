"""What dyld's source says of each case is what the audit must say. On a Mac, the real dyld judges the same cases."""

import ctypes
import struct
from fnmatch import filter as named
from typing import NamedTuple

import pytest

from tests.support.native import macho
from tests.support.wheels import IMPORTS_EXT, MAC, members
from tests.test_binary import edited
from wheelcheck.binary.edit import Edit
from wheelcheck.systems.tables import table

CORE, CODEC, BESIDE = "@rpath/libcore.dylib", "@rpath/libcodec.dylib", "@loader_path/libcore.dylib"
BUILD_VERSION, LOAD_DYLIB, SEGMENT, UUID, ID_DYLIB = 0x32, 0xC, 0x19, 0x1B, 0xD
IGNORED_COMMAND = 0x31


def package(needs=None, others=None, init="", **options):
    files = {"app/__init__.py": "import ctypes, ctypes.util\n" + init + IMPORTS_EXT}
    files["app/_ext.abi3.so"] = macho("_ext.abi3.so", (), needs, **options)
    for path, data in (others or {}).items():
        files[f"app/{path}"] = data
    return files


def preload(name, mode=""):
    return f"ctypes.CDLL(__path__[0] + '/{name}', {mode})\n"


def command_at(data, kind, containing=b""):
    at = 32
    while True:
        found, size = struct.unpack_from("<2I", data, at)
        if found == kind and containing in data[at : at + size]:
            return at
        at += size


def patched(data, at, *numbers):
    """The file with these 32-bit numbers at an offset, signed again."""
    new = struct.pack(f"<{len(numbers)}I", *numbers)
    return edited(data[:at] + new + data[at + len(new) :], Edit())


def with_sdk(data, major):
    return patched(data, command_at(data, BUILD_VERSION) + 16, major << 16)


def built_with_sdk(major, files):
    return files | {"app/_ext.abi3.so": with_sdk(files["app/_ext.abi3.so"], major)}


def with_segment_field(segment, offset, value, sdk):
    files = built_with_sdk(sdk, package())
    data = files["app/_ext.abi3.so"]
    return files | {"app/_ext.abi3.so": patched(data, command_at(data, SEGMENT, segment + b"\0") + offset, value)}


def without_uuid(sdk):
    data = with_sdk(macho("_ext.abi3.so"), sdk)
    return package() | {"app/_ext.abi3.so": patched(data, command_at(data, UUID), IGNORED_COMMAND)}


def as_file_type(file_type):
    data = macho(BESIDE, ("core",))
    return patched(patched(data, command_at(data, ID_DYLIB), IGNORED_COMMAND), 12, file_type)


def reexporting_by_flag(flags):
    data = macho(BESIDE, ("other",), {"@loader_path/libinner.dylib----": ["core"]})
    at = command_at(data, LOAD_DYLIB, b"libinner")
    name = b"@loader_path/libinner.dylib"
    data = patched(data[: at + 28] + name + data[at + 28 + len(name) :], at + 8, 28, 0x1A741800, 0, 0, flags)
    return package({BESIDE: ["core"]}, {"libcore.dylib": data, "libinner.dylib": macho("libinner.dylib", ("core",))})


def inheriting(first, second):
    """Only liba has the run path that libcore needs. It also links to libcore, as the extension does."""
    libraries = {
        "liba.dylib": macho("@loader_path/liba.dylib", ("a",), {BESIDE: ["core"]}, rpaths=("@loader_path/lib",)),
        "libcore.dylib": macho(BESIDE, ("core",), {CODEC: ["codec"]}),
        "lib/libcodec.dylib": macho(CODEC, ("codec",)),
    }
    return package({f"@loader_path/lib{first}.dylib": [first], f"@loader_path/lib{second}.dylib": [second]}, libraries)


def core_named(install_name):
    return {"libcore.dylib": macho(install_name, ("core",))}


def flat_core(init):
    return package({None: ["core"]}, core_named(CORE), init)


class Case(NamedTuple):
    build: object
    loads: bool
    finding: str | None = None


UNREACHABLE, MISSING = "error unreachable-library", "error missing-library"
NO_SYMBOL, REJECTED = "error missing-symbol", "error loader-rejects"
SEARCHING = {
    "run paths are inherited depth first": Case(lambda: inheriting("a", "core"), True),
    "but not from a library that comes later": Case(lambda: inheriting("core", "a"), False, UNREACHABLE),
    "a run path through an absent folder": Case(
        lambda: package({CORE: ["core"]}, core_named(CORE), rpaths=("@loader_path/build/..",)), False, UNREACHABLE
    ),
    "a bare name matches an equal install name": Case(
        lambda: package({"libcore.dylib": ["core"]}, core_named("libcore.dylib"), preload("libcore.dylib")), True
    ),
    "a bare name does not match @rpath": Case(
        lambda: package({"libcore.dylib": ["core"]}, core_named(CORE), preload("libcore.dylib")), False, UNREACHABLE
    ),
    "dlopen looks in /usr/lib": Case(lambda: package(init="ctypes.CDLL('libarchive.2.dylib')\n"), True),
    "a load command does not": Case(lambda: package({"libz.1.dylib": ["zlibVersion"]}), False, MISSING),
    "a system run path supplies what is there": Case(
        lambda: package({"@rpath/libz.1.dylib": ["zlibVersion"]}, rpaths=("/usr/lib",)), True
    ),
    "and nothing else": Case(
        lambda: package({"@rpath/QtCore.framework/QtCore": ["core"]}, rpaths=("/usr/lib/swift",)), False, MISSING
    ),
    "an unknown library in /usr/lib": Case(
        lambda: package({"/usr/lib/libomp.dylib": ["f"]}), False, "warning unproven"
    ),
    "find_library knows the frameworks": Case(
        lambda: package(init="ctypes.CDLL(ctypes.util.find_library('Security') or 'absent')\n"), True
    ),
    "an old SDK falls back on the system's zlib": Case(
        lambda: built_with_sdk(13, package({"/opt/build/libz.1.dylib": ["zlibVersion"]})),
        True,
        "warning missing-library",
    ),
    "and on a libiconv that is not GNU's": Case(
        lambda: built_with_sdk(13, package({"/opt/build/libiconv.2.dylib": ["libiconv_open"]})), False, MISSING
    ),
}
BINDING = {
    "ctypes hides what it loads": Case(lambda: flat_core(preload("libcore.dylib")), False, NO_SYMBOL),
    "so does RTLD_LOCAL": Case(lambda: flat_core(preload("libcore.dylib", "ctypes.RTLD_LOCAL")), False, NO_SYMBOL),
    "mode 0 does not": Case(lambda: flat_core(preload("libcore.dylib", "0")), True),
    "a later RTLD_GLOBAL shows it": Case(
        lambda: flat_core(preload("libcore.dylib") + preload("libcore.dylib", "ctypes.RTLD_GLOBAL")), True
    ),
    "what a hidden image needs is not hidden": Case(
        lambda: (
            flat_core(preload("libtop.dylib")) | {"app/libtop.dylib": macho("libtop.dylib", ("f",), {BESIDE: ["core"]})}
        ),
        True,
    ),
    "a re-export in the flags": Case(lambda: reexporting_by_flag(0x2), True),
    "no re-export in the flags": Case(lambda: reexporting_by_flag(0), False, NO_SYMBOL),
    "a library of another architecture has the symbol": Case(
        lambda: package({None: ["core"]}, {"libcore.dylib": macho(CORE, ("core",), platform="mac_x86_64")}),
        False,
        "error wrong-architecture",
    ),
}
REFUSING = {
    "a bundle as a library": Case(
        lambda: package({BESIDE: ["core"]}, {"libcore.dylib": as_file_type(8)}), False, REJECTED
    ),
    "a dylib without an install name": Case(
        lambda: package({BESIDE: ["core"]}, {"libcore.dylib": as_file_type(6)}), False, REJECTED
    ),
    "no UUID with SDK 11": Case(lambda: without_uuid(11), True),
    "no UUID with SDK 0": Case(lambda: without_uuid(0), False, REJECTED),
    "writable __TEXT": Case(lambda: with_segment_field(b"__TEXT", 60, 7, sdk=14), False, REJECTED),
    "__DATA_CONST without its flag, SDK 14": Case(lambda: with_segment_field(b"__DATA_CONST", 68, 0, sdk=14), True),
    "__DATA_CONST without its flag, SDK 26": Case(
        lambda: with_segment_field(b"__DATA_CONST", 68, 0, sdk=26), False, REJECTED
    ),
    "a segment that is larger in the file": Case(lambda: with_segment_field(b"__DATA", 32, 8, sdk=14), False, REJECTED),
    "an unknown required command": Case(
        lambda: (
            package()
            | {"app/_ext.abi3.so": patched(macho("_ext.abi3.so"), command_at(macho("_ext.abi3.so"), UUID), 0x800000F0)}
        ),
        False,
        REJECTED,
    ),
}
CASES = SEARCHING | BINDING | REFUSING


@pytest.mark.parametrize("name", CASES)
def test_the_audit(project, name):
    findings = project.audit(project.wheel(CASES[name].build(), tag=MAC)).findings
    expected = CASES[name].finding
    assert [f"{finding.severity} {finding.code}" for finding in findings] == [expected] * bool(expected)


@pytest.mark.parametrize("name", CASES)
def test_the_real_dyld(project, mac, name):
    if name in REFUSING and mac.release < (26,):
        pytest.skip("an older dyld refuses less")
    loaded, output = mac.run([project.wheel(CASES[name].build(), tag=MAC)], "import app")
    assert loaded == CASES[name].loads, output


def test_this_mac_has_the_listed_libraries(mac):
    in_cache = ctypes.CDLL(None)._dyld_shared_cache_contains_path
    in_cache.restype = ctypes.c_bool
    paths = [f"/usr/lib/{name}.dylib" for name in table("macos-libraries.txt")["/usr/lib"]]
    assert sorted(path for path in paths if not in_cache(path.encode())) == []


@pytest.mark.parametrize("install_name", ["/opt/homebrew/lib/libz.1.dylib", "@rpath/libz.1.dylib"])
def test_a_repair_vendors_what_dyld_would_fall_back_from(project, install_name):
    project.built({"libz.1.dylib": macho(install_name, ("zlibVersion",))})
    wheel = project.wheel(built_with_sdk(13, package({install_name: ["zlibVersion"]})), tag=MAC)
    assert named(members(project.repaired(wheel)), "app.libs/libz*.dylib")


def test_a_repaired_wheel_loads(project, mac):
    project.built({"libcore.dylib": macho(CORE, ("core",), {CODEC: ["f"]}), "libcodec.dylib": macho(CODEC, ("f",))})
    result = project.repaired(project.wheel(package({CORE: ["core"]}), tag=MAC))
    assert mac.run([result], "import app; print(app.answer())") == (True, "3")


@pytest.mark.parametrize(("tag", "expected"), [("11_0", ["platform-too-new"]), ("13_0", [])])
def test_libsystem_by_release(project, tag, expected):
    files = package({None: ["mkfifoat"]})
    findings = project.audit(project.wheel(files, tag=f"cp39-abi3-macosx_{tag}_arm64")).findings
    assert [finding.code for finding in findings] == expected
    assert all("macOS 13.0" in finding.message for finding in findings)
