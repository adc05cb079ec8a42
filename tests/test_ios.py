"""Audits of wheels for iOS. No real loader judges these: they follow dyld's source and CPython's guide to iOS."""

import struct

import pytest

from tests.support.native import macho
from tests.support.wheels import IMPORTS_EXT, members

DEVICE = "cp313-cp313-ios_13_0_arm64_iphoneos"
SIMULATOR = "cp313-cp313-ios_13_0_arm64_iphonesimulator"
PYTHON = "@rpath/Python.framework/Python"
MACOS, IOS, IOS_SIMULATOR = 1, 2, 7
_BUILD_VERSION = 0x32


def for_ios(data, platform=IOS, minimum=13):
    """Rewrites the LC_BUILD_VERSION of a file for macOS, since zig has no SDK for iOS."""
    position = 32
    while True:
        command, size = struct.unpack_from("<2I", data, position)
        if command == _BUILD_VERSION:
            fields = struct.pack("<3I", platform, minimum << 16, 18 << 16)
            return data[: position + 8] + fields + data[position + 20 :]
        position += size


def ext(needs=None, rpaths=(), **build):
    return for_ios(macho("_ext.abi3.so", (), {PYTHON: ["PyList_New"], **(needs or {})}, rpaths=rpaths), **build)


def core(name="@rpath/libcore.dylib"):
    return for_ios(macho(name, ("core",)))


def app(extension, **more):
    return {"app/__init__.py": IMPORTS_EXT, "app/_ext.abi3.so": extension, **more}


@pytest.mark.parametrize(
    "needs",
    [
        {},
        {"/usr/lib/libbz2.1.0.dylib": ["BZ2_bzRead"]},
        {"/System/Library/Frameworks/UIKit.framework/UIKit": ["UIAny"]},
    ],
)
def test_sound(project, needs):
    wheel = project.wheel(app(ext(needs)), tag=DEVICE)
    report = project.audit(wheel)
    assert (report.findings, report.requires.system) == ((), "iOS 13")
    assert members(project.repaired(wheel))["app/_ext.abi3.so"] == ext(needs)


@pytest.mark.parametrize(("tag", "platform"), [(DEVICE, IOS_SIMULATOR), (DEVICE, MACOS), (SIMULATOR, IOS)])
def test_the_processor_does_not_tell_the_platform(project, tag, platform):
    (finding,) = project.audit(project.wheel(app(ext(platform=platform)), tag=tag)).findings
    assert finding.code == "wrong-architecture" and "iOS" in finding.message
    assert tag.split("-")[-1] in finding.hint


def test_minimum_version(project):
    (finding,) = project.audit(project.wheel(app(ext(minimum=14)), tag=DEVICE)).findings
    assert finding.code == "platform-too-new" and "ios_14_0_arm64_iphoneos" in finding.hint
    assert project.verdict(project.wheel(app(ext(platform=IOS_SIMULATOR, minimum=14)), tag=SIMULATOR)) == []


def test_a_symbol_of_a_later_libcxx(project):
    needs = {"/usr/lib/libc++.1.dylib": ["_ZNSt3__122__libcpp_verbose_abortEPKcz"]}
    (finding,) = project.audit(project.wheel(app(ext(needs)), tag=DEVICE)).findings
    assert finding.code == "platform-too-new" and "iOS 16.3" in finding.message


def test_a_symbol_that_python_lacks(project):
    extension = for_ios(macho("_ext.abi3.so", (), {PYTHON: ["PyUnicode_AsUnicode"]}))
    assert project.verdict(project.wheel(app(extension), tag=DEVICE)) == ["error wrong-python None"]


@pytest.mark.parametrize(
    "name", ["/Users/runner/lib/libcore.dylib", "/System/Library/Frameworks/AppKit.framework/Versions/C/AppKit"]
)
def test_a_library_of_the_build_machine_cannot_be_vendored(project, cli, name):
    project.built({"libcore.dylib": core(name)})
    wheel = project.wheel(app(ext({name: ["core"]})), tag=DEVICE)
    assert project.verdict(wheel) == [f"error missing-library {name}"]
    done = cli("repair", wheel, "--add-path", project.build, "-w", "out")
    assert done.status == 1 and "statically" in done.out
    assert not list(project.root.glob("out/*"))


@pytest.mark.parametrize("needs", [{"@rpath/libcore.dylib": ["core"]}, {}], ids=["linked", "unused"])
def test_a_shipped_dylib_is_one_error(project, needs):
    wheel = project.wheel(app(ext(needs, ("@loader_path",)), **{"app/libcore.dylib": core()}), tag=DEVICE)
    assert project.verdict(wheel) == ["error loader-rejects libcore.dylib"]


def test_an_unused_dylib_for_macos_is_refused_too(project):
    files = app(ext(), **{"app/libcore.dylib": macho("libcore.dylib", ("core",))})
    assert project.verdict(project.wheel(files, tag=DEVICE)) == ["error loader-rejects libcore.dylib"]


def test_a_bundle(project):
    bundle = ext()[:12] + struct.pack("<I", 8) + ext()[16:]
    (finding,) = project.audit(project.wheel(app(bundle), tag=DEVICE)).findings
    assert finding.code == "loader-rejects" and "-dynamiclib" in finding.hint


def test_a_library_that_becomes_a_framework_is_found_only_there(project):
    def verdict(name):
        files = app(ext({name: ["core"]}), **{"app/libcore.so": core(name)})
        return project.verdict(project.wheel(files, tag=DEVICE))

    assert verdict("@rpath/app.libcore.framework/app.libcore") == []
    assert verdict("@loader_path/libcore.so") == ["error unreachable-library @loader_path/libcore.so"]


def test_ctypes_follows_the_marker(project):
    def verdict(suffix):
        code = f"import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libcore{suffix}')).core\n"
        return project.verdict(project.wheel({"app/__init__.py": code, "app/libcore.so": core()}, tag=DEVICE))

    assert verdict(".fwork") == []
    assert verdict(".so") == ["error unreachable-library libcore.so"]


def test_dependencies_follow_markers_and_the_sdk(project):
    project.dependency({"base.py": ""}, tag="py3-none-ios_12_0_arm64_iphoneos")
    requires = ["base; platform_system == 'iOS'", "other; sys_platform == 'darwin'"]
    assert project.verdict(project.wheel(app(ext()), tag=DEVICE, requires=requires)) == []
    simulated = project.wheel(app(ext(platform=IOS_SIMULATOR)), tag=SIMULATOR, requires=requires)
    assert project.verdict(simulated) == ["error unresolvable-dependency base"]
