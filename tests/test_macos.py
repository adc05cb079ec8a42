"""No Mac runs these. Repaired files are read back by macholib and LLVM, and their signatures checked here."""

import hashlib
import shutil
import struct
import subprocess
from fnmatch import filter as named
from pathlib import Path

import pytest
from macholib.MachO import MachO

from tests.support.native import fat, macho
from tests.support.wheels import IMPORTS_EXT, MAC, members

CORE, BREW = "@rpath/libcore.dylib", "/opt/homebrew/lib/libcore.dylib"
UNIVERSAL = "cp39-abi3-macosx_11_0_universal2"
BOTH = ("mac_x86_64", "mac_arm64")


def package(library=CORE, init="", **options):
    return {
        "app/__init__.py": init + IMPORTS_EXT,
        "app/_ext.abi3.so": macho("_ext.abi3.so", (), {library: ["core"]}, **options),
    }


def libraries_of_signed(data):
    """The install names that each slice needs, once every page of it has matched its hash."""
    Path("file").write_bytes(data)
    names = []
    for header in MachO("file", allow_unknown_load_commands=True).headers:
        code = data[header.offset : header.offset + header.size]
        (signature,) = (body for command, body, _ in header.commands if command.cmd == 0x1D)
        assert signature.dataoff + signature.datasize == len(code)
        directory = code[signature.dataoff + struct.unpack_from(">I", code, signature.dataoff + 16)[0] :]
        magic, _, _, flags, hashes, _, _, count, limit = struct.unpack_from(">9I", directory)
        assert (magic, flags & 2, limit, directory[39]) == (0xFADE0C02, 2, signature.dataoff, 12)
        pages = [hashlib.sha256(code[:limit][at : at + 4096]).digest() for at in range(0, limit, 4096)]
        assert (count, directory[hashes : hashes + 32 * count]) == (len(pages), b"".join(pages))
        names.append([name for _, _, name in header.walkRelocatables() if not name.startswith("/usr/lib")])
    return names


@pytest.mark.parametrize(
    ("library", "expected"),
    [
        ({}, None),
        ({"exports": ("other",)}, f"error missing-symbol {CORE}"),
        ({"platform": "mac14_arm64"}, "error platform-too-new libcore.dylib"),
        ({"platform": "mac_x86_64"}, f"error wrong-architecture {CORE}"),
    ],
)
def test_the_library_that_an_rpath_leads_to(project, library, expected):
    files = package(rpaths=("@loader_path/lib",)) | {
        "app/lib/libcore.dylib": macho(CORE, **{"exports": ("core",), **library})
    }
    assert project.verdict(project.wheel(files, tag=MAC)) == list(filter(None, [expected]))


def test_a_weak_library_may_be_absent(project):
    assert project.verdict(project.wheel(package(weak=(CORE,)), tag=MAC)) == [f"warning missing-library {CORE}"]


def test_a_reexported_librarys_symbols_count(project):
    plain = macho(CORE, ("other",), {"@rpath/libinner.dylib": ["core"]})
    command = plain.index(b"@rpath/libinner.dylib") - 24
    reexporting = plain[:command] + struct.pack("<I", 0x8000001F) + plain[command + 4 :]
    files = package(rpaths=("@loader_path",)) | {"app/libinner.dylib": macho("@rpath/libinner.dylib", ("core",))}
    assert project.verdict(project.wheel(files | {"app/libcore.dylib": plain}, tag=MAC)) == [
        f"error missing-symbol {CORE}"
    ]
    edited = project.wheel(files | {"app/libcore.dylib": reexporting}, tag=MAC)
    assert project.verdict(edited) == ["error loader-rejects libcore.dylib"]
    assert project.verdict(project.repaired(edited)) == []


def test_a_loaded_image_matches_by_install_name(project):
    project.dependency(
        {
            "base/__init__.py": "import ctypes\nctypes.CDLL(__path__[0] + '/x.dylib')",
            "base/x.dylib": macho(CORE, ("core",)),
        },
        tag=MAC,
    )
    assert project.verdict(project.wheel(package(init="import base\n"), tag=MAC, requires=["base"])) == []


def test_a_publishers_signature_is_kept_on_request(project):
    library = bytearray(macho(BREW, ("core",)))
    # Without the code directory's flags, the signature is not ad hoc.
    struct.pack_into(">I", library, library.rindex(bytes.fromhex("fade0c02")) + 12, 0)
    project.built({"libcore.dylib": library})
    wheel = project.wheel(package(BREW), tag=MAC)
    assert library not in members(project.repaired(wheel)).values()
    assert library in members(project.repaired(wheel, keep_signed=True)).values()


def test_a_bare_name_cannot_be_repaired(project):
    project.built({"libcore.dylib": macho(CORE, ("core",))})
    target = project.repair(project.wheel({"app/__init__.py": "import ctypes\nctypes.CDLL('libcore.dylib')"}, tag=MAC))
    assert not target.ok and "by its full path" in target.findings[0].hint


@pytest.mark.parametrize("broken", BOTH)
def test_each_slice_is_judged(project, broken):
    extension = fat(*(macho("_ext.abi3.so", (), {CORE: ["core"]}, platform=p, rpaths=("@loader_path",)) for p in BOTH))
    exports = dict.fromkeys(BOTH, "core") | {broken: "other"}
    library = fat(*(macho(CORE, (exports[platform],), platform=platform) for platform in BOTH))
    wheel = project.wheel({"app/_ext.abi3.so": extension, "app/libcore.dylib": library}, tag=UNIVERSAL)
    assert project.verdict(wheel) == [f"error missing-symbol {CORE}"]


@pytest.mark.parametrize("folder", ["", "deep/" * 40], ids=["fits", "needs room"])
def test_vendoring_into_a_fat_file(project, folder):
    project.built({"libcore.dylib": fat(*(macho(BREW, ("core",), platform=platform) for platform in BOTH))})
    extension = fat(*(macho("_ext.abi3.so", (), {BREW: ["core"]}, platform=platform) for platform in BOTH))
    files = members(
        project.repaired(
            project.wheel({f"app/{folder}_ext.abi3.so": extension}, tag=UNIVERSAL), require_archs=["universal2"]
        )
    )
    (vendored,) = named(files, "app.libs/libcore-*.dylib")
    assert libraries_of_signed(files[vendored]) == [[], []]
    assert (
        libraries_of_signed(files[f"app/{folder}_ext.abi3.so"])
        == [["@loader_path/" + "../" * (1 + folder.count("/")) + vendored]] * 2
    )
    if objdump := shutil.which("llvm-objdump"):
        tables = subprocess.run(
            [objdump, "--macho", "--arch=all", "--bind", "--lazy-bind", "--exports-trie", "file"],
            capture_output=True,
            text=True,
        )
        assert (tables.stderr, tables.stdout.count("_PyInit__ext"), tables.stdout.count(" _core")) == ("", 2, 2)


def test_an_rpath_into_a_dependency(project):
    project.dependency({"base/lib/libcore.dylib": macho(CORE, ("core",))}, tag=MAC)
    files = members(project.repaired(project.wheel(package(BREW), tag=MAC, requires=["base"])))
    assert not named(files, "*.dylib")
    assert libraries_of_signed(files["app/_ext.abi3.so"]) == [[CORE]]
    assert b"@loader_path/../base/lib\0" in files["app/_ext.abi3.so"]


def test_delocates_flags(project, cli):
    wheel = project.wheel(package(BREW), tag=MAC)
    assert cli("repair", "-e", "homebrew", "--require-archs", "arm64", wheel).status == 0
    assert "lacks x86_64" in cli("repair", "-e", "homebrew", "--require-archs", "x86_64,arm64", wheel).out


def test_the_tag_follows_the_deployment_target(project, cli, monkeypatch):
    project.built({"libcore.dylib": macho(CORE, ("core",), platform="mac14_arm64")})
    wheel = project.wheel(package(), tag=MAC)
    done = cli("repair", "--add-path", "build", wheel)
    assert "tagged macosx_14_0_arm64" in done.out and "libcore.dylib needs macOS 14.0" in done.out
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "12.0")
    done = cli("repair", "--add-path", "build", wheel)
    assert done.status == 1 and "deployment target is 12.0" in done.out
    assert "macosx_15_0" in cli("repair", "--add-path", "build", "--require-target-macos-version", "15.2", wheel).out
    assert cli("repair", "--require-target-macos-version", "new", wheel).status == 2


def test_each_processor_gets_its_own_tag_if_they_differ(project):
    extension = fat(*(macho("_ext.abi3.so", platform=platform) for platform in ("mac_x86_64", "mac14_arm64")))
    result = project.repaired(project.wheel({"app/_ext.abi3.so": extension}, tag=UNIVERSAL))
    assert result.name == "app-1.0-cp39-abi3-macosx_11_0_x86_64.macosx_14_0_arm64.whl"


@pytest.mark.parametrize("rpath", ["build", "@executable_path/../build"])
def test_rpaths_lead_to_the_build_machines_libraries(project, rpath):
    inner = "@rpath/libinner.dylib"
    project.built({"libcore.dylib": macho(CORE, ("core",), {inner: ["f"]}), "libinner.dylib": macho(inner, ("f",))})
    wheel = project.wheel(package(rpaths=(rpath,)), tag=MAC)
    files = members(project.repaired(wheel, add_path=[], executable_path=project.deps))
    assert len(named(files, "app.libs/*.dylib")) == 2


def test_sanitizing_rpaths(project):
    project.built({"libcore.dylib": macho(CORE, ("core",))})
    files = package(rpaths=("/opt/built",)) | {"app/libspare.dylib": macho("libspare.dylib", rpaths=("/opt/built",))}
    wheel = project.wheel(files, tag=MAC)
    for choice, count in ((False, 2), (None, 1), (True, 0)):
        assert (
            sum(b"/opt/built" in data for data in members(project.repaired(wheel, sanitize_rpaths=choice)).values())
            == count
        )


def test_links_to_one_library_are_vendored_once(project, linux):
    project.built({"libcore.1.dylib": macho(CORE, ("core", "more"))})
    (project.build / "libcore.dylib").symlink_to("libcore.1.dylib")
    extension = macho("_ext.abi3.so", (), {CORE: ["core"], "/opt/libcore.1.dylib": ["more"]})
    files = members(project.repaired(project.wheel({"app/_ext.abi3.so": extension}, tag=MAC)))
    (vendored,) = named(files, "*.dylib")
    assert libraries_of_signed(files["app/_ext.abi3.so"]) == [[f"@loader_path/../{vendored}"]]


def test_missing_libraries_and_architectures_on_request(project, cli):
    extension = fat(*(macho("_ext.abi3.so", (), {CORE: ["core"]}, platform=platform) for platform in BOTH))
    wheel = project.wheel({"app/_ext.abi3.so": extension}, tag=MAC)
    done = cli("repair", "--ignore-missing-dependencies", wheel)
    assert done.status == 0 and "libcore.dylib was not found" in done.out
    project.built({"libcore.dylib": macho(CORE, ("core",))})
    assert cli("repair", "--add-path", "build", wheel).status == 0
    assert "lacks x86_64" in cli("repair", "--add-path", "build", "-k", wheel).out


def test_ctypes_finds_a_preloaded_library_by_its_install_name(project):
    code = f"import ctypes, os\nctypes.CDLL(os.path.dirname(__file__) + '/libcore.dylib')\nctypes.CDLL({CORE!r})\n"
    files = package(init=code) | {"app/libcore.dylib": macho(CORE, ("core",))}
    assert project.verdict(project.wheel(files, tag=MAC)) == []
