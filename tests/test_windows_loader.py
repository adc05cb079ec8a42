"""Each case is audited, and then imported by Windows, or elsewhere by Wine. The two must agree."""

import ntpath
import os
import struct
from typing import NamedTuple

import pytest

from tests.support.native import pe, with_signature, with_toolset
from tests.support.wheels import ADDS_LIB, IMPORTS_EXT, WINDOWS, app, codec, core, core_with_codec, ext, members
from tests.test_binary import read
from wheelcheck.binary.base import BytesImage
from wheelcheck.binary.pe_layout import Layout

INTEGRITY_CHECK = {"link": ("-integritycheck",)}


def with_two_descriptors(first, second):
    data = ext({"core.dll": [first], "corf.dll": [second]}).replace(b"corf.dll", b"core.dll")
    return app(core_dll=pe("core.dll", ("f", "g"))) | {"app/_ext.pyd": data}


def with_empty_descriptor():
    data = bytearray(ext({"absent.dll": ["f"]}))
    layout = Layout(BytesImage(bytes(data)))
    (descriptor,) = (each for each in layout.descriptors() if each.library == "absent.dll")
    (addresses,) = struct.unpack_from("<I", data, descriptor.name_field + 4)
    for table in (descriptor.thunks, addresses):
        struct.pack_into("<Q", data, layout.offset(table), 0)
    return app() | {"app/_ext.pyd": bytes(data)}


def preloading(path, flags):
    code = f"import ctypes\nctypes.CDLL({path}, winmode={flags:#x})\n"
    return app(ADDS_LIB + code + IMPORTS_EXT, lib__core_dll=core())


class Case(NamedTuple):
    build: object
    error: str | None
    wine_knows: bool = True


FULL_PATH = r"__path__[0] + '\\lib\\core.dll'"
WITHOUT_DRIVE = r"__path__[0][2:] + '\\lib\\core.dll'"
CASES = {
    "two descriptors": Case(lambda: with_two_descriptors("f", "g"), None),
    "the first descriptor fails": Case(lambda: with_two_descriptors("gone", "g"), "missing-symbol"),
    "the second descriptor fails": Case(lambda: with_two_descriptors("f", "gone"), "missing-symbol"),
    "a descriptor without functions": Case(with_empty_descriptor, None),
    "0x100 with a full path": Case(lambda: preloading(FULL_PATH, 0x1100), None),
    "0x100 with a bare name": Case(lambda: preloading("'core.dll'", 0x1100), "loader-rejects"),
    "0x100 with a path from the root of the drive": Case(lambda: preloading(WITHOUT_DRIVE, 0x1100), None),
    "0x100 with a drive and no root": Case(
        lambda: preloading("__path__[0][:2] + 'core.dll'", 0x1100), "loader-rejects"
    ),
    "0x8 with a search flag": Case(lambda: preloading(FULL_PATH, 0x1008), "loader-rejects"),
    "/INTEGRITYCHECK without a signature": Case(
        lambda: app(core_dll=core(**INTEGRITY_CHECK)), "loader-rejects", wine_knows=False
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_audit(project, name):
    findings = project.audit(project.wheel(CASES[name].build())).findings
    expected = CASES[name].error
    assert [(finding.severity, finding.code) for finding in findings] == [("error", expected)] * bool(expected)


@pytest.mark.parametrize("name", CASES)
def test_the_real_loader(project, windows, name):
    if not windows.native and not CASES[name].wine_knows:
        pytest.skip("Wine does not look at this")
    loaded, output = windows.run([project.wheel(CASES[name].build())], "import app")
    assert loaded == (CASES[name].error is None), output


@pytest.mark.parametrize("root_is_enough", [True, False], ids=["to Python 3.12", "from Python 3.13"])
def test_the_hosts_idea_of_an_absolute_path_changes_no_verdict(project, monkeypatch, root_is_enough):
    def isabs(path):
        drive, rest = ntpath.splitdrive(os.fspath(path))
        return rest.startswith(("\\", "/")) and (root_is_enough or bool(drive))

    monkeypatch.setattr(ntpath, "isabs", isabs)
    assert project.verdict(project.wheel(preloading(WITHOUT_DRIVE, 0x1100))) == []


def test_an_edit_that_voids_a_signature_clears_the_demand_for_one(project):
    project.built({"core.dll": with_signature(core_with_codec(**INTEGRITY_CHECK)), "codec.dll": codec()})
    (vendored,) = (data for name, data in members(project.repaired(project.wheel(app()))).items() if "/core" in name)
    assert (read(vendored).signed, read(vendored).demands_signature) == (False, False)


def test_a_function_that_older_windows_lacks(project):
    def importing(function, **options):
        return project.wheel(app() | {"app/_ext.pyd": ext({"KERNEL32.dll": [function]}, **options)})

    (finding,) = project.audit(importing("SetThreadDescription")).findings
    assert (finding.code, finding.symbols) == ("optional-windows-feature", ("SetThreadDescription",))
    assert "--assume kernel32.dll" in finding.hint
    assert project.verdict(importing("SetThreadDescription"), assume=["kernel32.dll"]) == []
    assert project.verdict(importing("GetTickCount")) == []


def needing_runtime(toolset):
    return app() | {"app/_ext.pyd": with_toolset(ext({"msvcp140.dll": ["f"]}), toolset)}


@pytest.mark.parametrize(("runtime", "toolset", "warns"), [(26, 42, True), (26, 38, False), (40, 44, False)])
def test_another_packages_old_runtime(project, runtime, toolset, warns):
    project.dependency({"gui/msvcp140.dll": with_toolset(pe("msvcp140.dll", ("f",)), runtime)}, "gui", WINDOWS)
    verdict = project.verdict(project.wheel(needing_runtime(toolset)), assume=["vcredist"], with_=["gui"])
    assert verdict == ["warning old-runtime msvcp140.dll"] * warns


def test_a_runtime_that_is_older_than_the_toolset_without_a_known_break(project):
    files = needing_runtime(44) | {"app/msvcp140.dll": with_toolset(pe("msvcp140.dll", ("f",)), 40)}
    assert project.verdict(project.wheel(files)) == []
