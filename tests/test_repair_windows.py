import ast
import json
import os
import sys
import zipfile
from fnmatch import filter as named

import pefile
import pytest

import wheelcheck
from tests.conftest import tool
from tests.support.native import pe, with_signature, with_toolset
from tests.support.wheels import (
    ADDS_LIB,
    DLLS_ONLY,
    IMPORTS_EXT,
    PRELOADS_CORE,
    app,
    codec,
    core,
    core_with_codec,
    ext,
    install,
    members,
)

ABI3 = "cp39-abi3-win_amd64"
ANSWER = "import app; print(app.answer())"
BY_PATH = "import ctypes, os\nanswer = ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'core.dll')).core\n"


def dlls(wheel):
    """Their paths, with * for each hash."""
    names = named(members(wheel), "*.dll")
    return sorted(name[:-20] + "*.dll" if name[-21:-20] == "-" else name for name in names)


@pytest.fixture
def forgotten(project):
    project.built({"core.dll": core_with_codec(), "codec.dll": codec()})
    return project.wheel(app(), tag=ABI3)


SHAPES = {
    "package": (app(), ANSWER, ["app.libs/codec-*.dll", "app.libs/core-*.dll"]),
    "platlib": (
        {f"app-1.0.data/platlib/{k}": v for k, v in app().items()},
        ANSWER,
        ["app.libs/codec-*.dll", "app.libs/core-*.dll"],
    ),
    "top level": ({"_ext.pyd": ext()}, "import _ext; print(_ext.answer())", ["codec-*.dll", "core-*.dll"]),
    "namespace": (
        {"ns/_ext.pyd": ext()},
        "import ns._ext as e; print(e.answer())",
        ["ns/codec-*.dll", "ns/core-*.dll"],
    ),
    "in a namespace": (
        {f"ns/{k}": v for k, v in app().items()},
        "from ns import app; print(app.answer())",
        ["app.libs/codec-*.dll", "app.libs/core-*.dll"],
    ),
    "delay-load": (
        app() | {"app/_ext.pyd": ext(delay=("core.dll",))},
        ANSWER,
        ["app.libs/codec-*.dll", "app.libs/core-*.dll"],
    ),
    "absent folder": (app(ADDS_LIB + IMPORTS_EXT), ANSWER, ["app.libs/codec-*.dll", "app.libs/core-*.dll"]),
    "in the wheel": (
        app(lib__core_dll=core_with_codec(), bin__codec_dll=codec()),
        ANSWER,
        ["app/bin/codec.dll", "app/lib/core.dll"],
    ),
    "top level, in the wheel": (
        {"_ext.pyd": ext(), "lib/core.dll": core_with_codec()},
        "import _ext; print(_ext.answer())",
        ["codec-*.dll", "lib/core.dll"],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_of_wheel_loads_once_repaired(project, forgotten, windows, shape):
    files, code, expected = SHAPES[shape]
    result = project.repaired(project.wheel(files, tag=ABI3))
    assert dlls(result) == expected
    assert "ns/__init__.py" not in members(result)
    assert windows.run([result], code) == (True, "3")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"app/__init__.py": "import ctypes\nanswer = ctypes.CDLL('core').core"},
            ["app.libs/codec-*.dll", "app.libs/core.dll"],
        ),
        (
            {"app.py": "import ctypes\nanswer = ctypes.CDLL('core.dll', winmode=0).core"},
            ["app.libs/codec-*.dll", "app.libs/core.dll"],
        ),
        (
            {"app.py": "import ctypes.util\nanswer = ctypes.CDLL(ctypes.util.find_library('core')).core"},
            ["app.libs/codec-*.dll", "app.libs/core.dll"],
        ),
        ({"app/__init__.py": BY_PATH}, ["app.libs/codec-*.dll", "app/core.dll"]),
    ],
)
def test_what_python_loads_keeps_its_name(project, forgotten, windows, files, expected):
    result = project.repaired(project.wheel(files, tag=DLLS_ONLY))
    assert dlls(result) == expected
    assert windows.run([result], ANSWER) == (True, "2")


def test_a_forwarders_target_keeps_its_name(project, forgotten, windows):
    result = project.repaired(project.wheel(app(core_dll=pe("core.dll", forwards={"core": "codec.codec"})), tag=ABI3))
    assert dlls(result) == ["app.libs/codec.dll", "app/core.dll"]
    assert windows.run([result], ANSWER) == (True, "2")


def test_a_program_gets_its_libraries_beside_it(project, forgotten, windows):
    files = app(core_dll=core_with_codec()) | {
        "app-1.0.data/scripts/tool.exe": pe("tool.exe", (), {"core.dll": ["core"]})
    }
    result = project.repaired(project.wheel(files, tag=ABI3))
    assert windows.run(
        [result], "import subprocess, sys; print(subprocess.call(sys.prefix + '/Scripts/tool.exe'))"
    ) == (True, "3")


@pytest.mark.parametrize("member", ["base/lib/core.dll", "base-1.0.data/data/bin/core.dll"])
def test_nothing_is_copied_from_a_dependency(project, forgotten, windows, member):
    base = project.dependency({member: core()})
    result = project.repaired(project.wheel(app(), tag=ABI3, requires=["base"]))
    assert dlls(result) == []
    for layout in ("venv", "user-site", "target"):
        assert project.verdict(result, layout=layout) == []
        assert windows.run([result, base], ANSWER, layout) == (True, "2")


def test_a_name_clash_is_fixed_by_renaming_ours(project, windows):
    base = project.dependency({"base/__init__.py": PRELOADS_CORE, "base/lib/core.dll": pe("core.dll", ("old",))})
    result = project.repaired(
        project.wheel(app("import base\n" + IMPORTS_EXT, core_dll=core()), tag=ABI3, requires=["base"])
    )
    assert dlls(result) == ["app/core-app-*.dll"]
    assert project.verdict(result) == []
    assert windows.run([result, base], ANSWER) == (True, "2")


def test_dependent_load_flags_are_cleared(project):
    result = project.repaired(project.wheel(app(core_dll=core_with_codec(load_flags=0x800), codec_dll=codec())))
    assert pefile.PE(data=members(result)["app/core.dll"]).DIRECTORY_ENTRY_LOAD_CONFIG.struct.DependentLoadFlags == 0
    assert members(result)["app/__init__.py"] == IMPORTS_EXT.encode()


def test_a_hash_changes_with_the_librarys_own_dependencies(project, forgotten):
    first = named(members(project.repaired(forgotten)), "*/core-*")
    project.built({"codec.dll": codec(value=5)})
    assert named(members(project.repaired(forgotten)), "*/core-*") != first


def test_the_same_input_gives_the_same_bytes_and_a_second_repair_changes_nothing(project, forgotten):
    first = project.repaired(forgotten)
    assert project.repaired(forgotten, wheel_dir="again").read_bytes() == first.read_bytes()
    assert project.repaired(first, wheel_dir="twice").read_bytes() == first.read_bytes()


def test_delvewheels_result_is_left_alone(project, forgotten):
    assert tool("delvewheel", "repair", "--add-path", "build", "-w", "theirs", forgotten).returncode == 0
    theirs = project.root / "theirs" / forgotten.name
    assert project.repaired(theirs).read_bytes() == theirs.read_bytes()


def test_other_tools_accept_the_result(project, forgotten):
    result = project.repaired(forgotten)
    assert tool("wheel", "unpack", result).returncode == 0
    installed = tool(
        "uv",
        "pip",
        "install",
        "--offline",
        "--python",
        sys.executable,
        "--python-platform",
        "windows",
        "--target",
        "t",
        result,
    )
    assert installed.returncode == 0, installed.stderr


def test_order_and_modes_are_kept_and_record_signatures_go(project, forgotten, monkeypatch):
    wheel = project.wheel(
        {"app-1.0.data/scripts/run": "#!python", **app()}, after={"app-1.0.dist-info/RECORD.jws": "{}"}
    )
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    with zipfile.ZipFile(wheel) as before, zipfile.ZipFile(project.repaired(wheel)) as after:
        kept = [
            (entry.filename, entry.external_attr) for entry in after.infolist() if entry.filename in before.namelist()
        ]
        assert kept == [(entry.filename, entry.external_attr) for entry in before.infolist()[:-1]]
        assert {entry.date_time for entry in after.infolist()} == {(2023, 11, 14, 22, 13, 20)}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--no-mangle", "COD*"], ["app.libs/codec.dll", "app.libs/core-*.dll"]),
        (["--no-mangle-all", "-L", "_dlls"], ["app_dlls/codec.dll", "app_dlls/core.dll"]),
        (["--exclude", "other.dll;codec.dll"], ["app.libs/core-*.dll"]),
        (["--no-dll", "core.dll"], []),
        (["--add-dll", "core.dll"], ["app.libs/codec-*.dll", "app.libs/core-*.dll"]),
        (["--namespace-pkg", "app"], ["app/codec-*.dll", "app/core-*.dll"]),
        (["--strip", "--no-diagnostic", "-vv", "--extract-dir", "x"], ["app.libs/codec-*.dll", "app.libs/core-*.dll"]),
    ],
)
def test_delvewheels_flags(project, forgotten, cli, flags, expected):
    assert cli("repair", "--add-path", f"nowhere{os.pathsep}build", *flags, forgotten).status == 0
    assert dlls(f"wheelhouse/{forgotten.name}") == expected


def test_flags_for_what_is_in_the_wheel_already(project, forgotten):
    wheel = project.wheel(app(core_dll=core_with_codec()))
    assert dlls(project.repaired(wheel, ignore_existing=True)) == ["app.libs/codec.dll", "app/core.dll"]
    assert dlls(project.repaired(wheel, ignore_existing=True, with_mangle=True)) == [
        "app.libs/codec-*.dll",
        "app/core.dll",
    ]
    dormant = project.wheel(
        {
            "app/_ext.pyd": ext({}),
            "app/x/core.dll": core_with_codec(),
            "app/y/t.exe": pe("t.exe", (), {"codec.dll": ["codec"]}),
        }
    )
    assert dlls(project.repaired(dormant)) == ["app/x/core.dll"]
    assert dlls(project.repaired(dormant, analyze_existing=True)) == ["app/x/codec-*.dll", "app/x/core.dll"]
    assert dlls(project.repaired(dormant, analyze_existing_exes=True)) == ["app/x/core.dll", "app/y/codec-*.dll"]


def test_a_plug_in_shares_what_is_vendored_for_the_extension(project, forgotten, windows):
    wheel = project.wheel(app(x__plugin_dll=pe("plugin.dll", ("plugin",), {"core.dll": ["core"]})))
    assert "repair --analyze-existing " in project.repair(wheel).findings[0].hint
    repaired = project.repaired(wheel, analyze_existing=True)
    assert dlls(repaired) == ["app.libs/codec-*.dll", "app.libs/core-*.dll", "app/x/plugin.dll"]
    code = "import app, ctypes; print(ctypes.CDLL(app.__path__[0] + r'\\x\\plugin.dll', winmode=0).plugin())"
    assert windows.run([repaired], code) == (True, "3")


def test_path_is_searched_after_add_path(project, forgotten, monkeypatch):
    project.built({"x86/core.dll": core(platform="win32")})
    monkeypatch.setenv("PATH", str(project.build))
    assert dlls(project.repaired(forgotten, add_path=["build/x86"])) == ["app.libs/codec-*.dll", "app.libs/core-*.dll"]


def test_symbols_licences_and_the_bill_of_materials(project, forgotten):
    project.built({"core.pdb": b"symbols", "core.lib": b"imports", "COPYING": b"terms"})
    files = members(
        project.repaired(forgotten, include_symbols=True, include_imports=True, license={"core*": "build/COPYING"})
    )
    assert [
        files[name]
        for name in ("app.libs/core.pdb", "app.libs/core.lib", "app-1.0.dist-info/licenses/core.dll/COPYING")
    ] == [b"symbols", b"imports", b"terms"]
    text = files["app-1.0.dist-info/sboms/wheelcheck.cdx.json"].decode()
    assert [component["name"] for component in json.loads(text)["components"]] == ["codec.dll", "core.dll"]
    assert project.root.name not in text and "build" not in text


def test_a_custom_patch_goes_where_the_comment_is(project, forgotten):
    init = members(
        project.repaired(project.wheel(app("x = 1\n# delvewheel: patch\n" + IMPORTS_EXT)), custom_patch=True)
    )["app/__init__.py"]
    assert init.startswith(b"x = 1\n# wheelcheck: start")
    assert "--custom-patch" in project.repair(forgotten, custom_patch=True).findings[0].hint


def test_signatures(project, forgotten):
    signed = with_signature(core_with_codec())
    project.built({"core.dll": signed})
    target = project.repair(forgotten)
    assert [action.subject[:13] for action in target.repair.actions if action.kind == "unsign"] == ["app.libs/core"]
    assert not any(b"SSSS" in data for data in members(target.repair.output).values())
    kept = project.repaired(forgotten, keep_signed=True)
    assert signed in members(kept).values()
    assert dlls(kept) == ["app.libs/codec.dll", "app.libs/core-*.dll"]


def test_the_sign_command_runs_before_record(project, forgotten):
    (project.root / "sign.py").write_text("import sys; open(sys.argv[1], 'ab').write(b'signed')")
    result = project.repaired(forgotten, sign_command=f'"{sys.executable}" sign.py {{file}}')
    assert members(result)["app/_ext.pyd"].endswith(b"signed")
    assert project.verdict(result) == []
    assert (
        "status 2" in project.repair(forgotten, sign_command=f'"{sys.executable}" absent.py', wheel_dir="no").notes[0]
    )


def test_the_real_bytes_are_judged_and_not_the_plan(project, forgotten):
    (project.root / "sign.py").write_text("import os, sys; os.truncate(sys.argv[1], 900)")
    target = project.repair(forgotten, sign_command=f'"{sys.executable}" sign.py')
    assert {finding.code for finding in target.findings} == {"corrupt-file"}
    assert not (project.root / "out").exists()


def test_the_newest_runtime_is_taken_and_never_one_that_is_known_to_crash(project, monkeypatch):
    def runtime(minor):
        return with_toolset(pe("msvcp140.dll", ("f",)), minor)

    wheel = project.wheel(app() | {"app/_ext.pyd": with_toolset(ext({"msvcp140.dll": ["f"]}), 44)})
    for name in ("PATH", "ProgramFiles", "ProgramFiles(x86)", "VCToolsRedistDir"):
        monkeypatch.setenv(name, str(project.root))
    project.built({"msvcp140.dll": runtime(29)})
    assert "older than toolset 14.44" in project.repair(wheel).findings[0].hint
    studio = project.root / "Microsoft Visual Studio/2022/Community/VC/Redist/MSVC/14.50/x64/Microsoft.VC143.CRT"
    studio.mkdir(parents=True)
    (studio / "msvcp140.dll").write_bytes(runtime(50))
    project.built({"msvcp140.dll": runtime(44)})
    assert runtime(50) in members(project.repaired(wheel)).values()


@pytest.mark.parametrize(
    ("library", "exports", "options", "reason"),
    [
        ("core.dll", ("other",), {}, "lacks f"),
        ("msvcp140d.dll", ("f",), {}, "debug runtime"),
        ("nvcuda.dll", ("f",), {"include": ["nvcuda.dll"]}, "driver"),
        ("user32.dll", ("f",), {"include": ["user32.dll"]}, "system library"),
    ],
)
def test_refusals_give_the_reason_and_write_nothing(project, library, exports, options, reason):
    project.built({library: pe(library, exports)})
    target = project.repair(project.wheel(app() | {"app/_ext.pyd": ext({library: ["f"]})}), **options)
    assert not target.ok and not (project.root / "out").exists()
    assert reason in wheelcheck.render(wheelcheck.Report((target,)))


def test_an_installed_distributions_file_is_vendored_only_on_request(project):
    site = project.root / "site"
    install([project.dependency({"base/lib/core.dll": core()})], site, site, site)
    (site / "base-1.0.dist-info/INSTALLER").write_text("pip")
    wheel = project.wheel(app())
    assert "installed distribution base" in project.repair(wheel, add_path=[site / "base/lib"]).findings[0].hint
    result = project.repaired(wheel, add_path=[site / "base/lib"], include=["core.dll"])
    assert dlls(result) == ["app.libs/core-*.dll"]


def test_a_fault_inside_a_dependency_is_a_warning_unless_strict(project):
    project.dependency({"base/__init__.py": PRELOADS_CORE, "base/lib/core.dll": core({"msvcp140.dll": ["f"]})})
    wheel = project.wheel(app("import base"), requires=["base"])
    assert not project.repair(wheel, policy=wheelcheck.Policy(strict=True)).ok
    assert not (project.root / "out").exists()
    target = project.repair(wheel)
    assert target.repair.written
    assert [(f.severity, f.owner) for f in target.findings] == [("warning", "base 1.0")]


def test_an_excluded_library_is_still_checked_in_a_dependency(project):
    project.dependency({"base/__init__.py": ADDS_LIB, "base/lib/core.dll": pe("core.dll", ("old",))})
    assert (
        project.repair(project.wheel(app("import base"), requires=["base"]), exclude=["core.dll"]).findings[0].code
        == "missing-symbol"
    )


def test_a_library_that_a_sibling_links_to_keeps_its_name(project, forgotten):
    project.wheel(
        {"plugin/__init__.py": "import app", "plugin/_ext.pyd": ext()}, name="plugin", requires=["app"], tag=ABI3
    )
    report = wheelcheck.repair("dist", wheelcheck.RepairOptions(add_path=["build"]), project.environment())
    assert report.ok
    assert dlls(report.targets[0].repair.output) == ["app.libs/codec-*.dll", "app.libs/core.dll"]
    assert dlls(report.targets[1].repair.output) == []


def test_a_dry_run_prints_the_same_plan(project, forgotten, cli):
    planned = cli("show", "--add-path", "build", "--format", "json", forgotten).json()["targets"][0]["repair"]
    assert not (project.root / "wheelhouse").exists()
    done = cli("repair", "--add-path", "build", "--format", "json", forgotten).json()["targets"][0]["repair"]
    assert planned | {"written": True} == done
    assert done["size_added"] == os.path.getsize(done["output"]) - forgotten.stat().st_size


def test_the_patch_is_plain_old_python_and_leaves_nothing_behind(project, forgotten):
    files = app("") | {"app/_ext.pyd": ext(delay=("core.dll",))}
    patch = members(project.repaired(project.wheel(files)))["app/__init__.py"].decode("ascii")
    ast.parse(patch, feature_version=(3, 4))
    frozen = {}
    exec(patch, frozen)
    assert list(frozen) == ["__builtins__"]


def test_an_older_runtime_is_taken_where_no_fault_is_known(project, monkeypatch):
    for name in ("PATH", "ProgramFiles", "ProgramFiles(x86)", "VCToolsRedistDir"):
        monkeypatch.setenv(name, str(project.root))
    project.built({"msvcp140.dll": with_toolset(pe("msvcp140.dll", ("f",)), 40)})
    target = project.repair(project.wheel(app() | {"app/_ext.pyd": with_toolset(ext({"msvcp140.dll": ["f"]}), 41)}))
    assert target.ok and "14.40, older than toolset 14.41" in target.notes[0]


def test_a_custom_patch_with_any_spacing_beside_a_top_level_extension(project, forgotten, windows):
    wheel = project.wheel(app("#delvewheel :  patch \n" + IMPORTS_EXT) | {"_ext.pyd": ext()}, tag=ABI3)
    result = project.repaired(wheel, custom_patch=True)
    assert windows.run([result], f"import _ext; print(_ext.answer()); {ANSWER}") == (True, "3\n3")
    alone = project.repaired(project.wheel({"_ext.pyd": ext(), "other/__init__.py": ""}), custom_patch=True)
    assert (dlls(alone), members(alone)["other/__init__.py"]) == (["codec-*.dll", "core-*.dll"], b"")


def test_an_extension_outside_sys_path_is_dormant(project, forgotten):
    wheel = project.wheel({"app/_ext.pyd": ext({}), "app-1.0.data/data/_ext.pyd": ext()})
    assert project.repaired(wheel, add_path=[]).read_bytes() == wheel.read_bytes()


def test_what_a_flag_asks_for_and_cannot_be_shipped_fails(project):
    wheel = project.wheel({"app/_ext.pyd": ext({}), "app/t.exe": pe("t.exe", (), {"codec.dll": ["codec"]})})
    assert project.repair(wheel).ok
    assert not project.repair(wheel, analyze_existing_exes=True).ok


def test_two_projects_own_no_file_in_the_scripts_folder_together(project, forgotten):
    program = pe("tool.exe", (), {"codec.dll": ["codec"]})
    wheels = (project.wheel({f"{name}-1.0.data/scripts/{name}.exe": program}, name=name) for name in ("one", "two"))
    names = [name.rpartition("/")[2] for wheel in wheels for name in named(members(project.repaired(wheel)), "*.dll")]
    assert len(set(names)) == 2
