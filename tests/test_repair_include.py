"""--include, --include-data and --set-env, and repairs that span programs, Pythons and sibling wheels."""

import re
import subprocess
from fnmatch import filter as named
from pathlib import Path

import pytest

import wheelcheck
from tests.support.native import elf, pe, zig
from tests.support.wheels import DLLS_ONLY, IMPORTS_EXT, LINUX, app, codec, core, core_with_codec, install, members

CORE = "libcore.so.1"
ANSWER = "import app; print(app.answer())"
ANY_PYTHON = "py3-none-manylinux_2_28_x86_64"


def package():
    return {"app/__init__.py": IMPORTS_EXT, "app/_ext.abi3.so": elf("_ext.abi3.so", (), {CORE: ["core"]})}


def libraries(wheel):
    return sorted(re.sub(r"-[0-9a-f]{16}", "-HASH", name) for name in named(members(wheel), "app.libs/*"))


def test_only_what_nothing_links_to_keeps_its_name(project):
    plugin = elf("libplug.so.2", ("f",), {"libhelp.so": ["help"]})
    project.built({CORE: elf(CORE, ("core",)), "libplug.so.2": plugin, "libhelp.so": elf("libhelp.so", ("help",))})
    (project.build / "libplug.so").symlink_to("libplug.so.2")
    (project.build / "libplug.a").write_text("!<arch>")
    wheel = project.wheel(package(), tag=LINUX)
    result = project.repaired(wheel, include=[CORE, "libplug*", "libhelp.so"], ldpaths="")
    assert libraries(result) == ["app.libs/libcore-HASH.so.1", "app.libs/libhelp-HASH.so", "app.libs/libplug.so.2"]
    assert libraries(project.repaired(wheel, include=[CORE], no_mangle=[CORE])) == [f"app.libs/{CORE}"]


@pytest.mark.parametrize("name", ["libtypo.so", "libtypo*"])
def test_a_mistyped_include_is_the_only_error(project, name):
    project.built({CORE: elf(CORE, ("core",))})
    target = project.repair(project.wheel(package(), tag=LINUX), include=[name])
    assert not target.ok and [(f.severity, f.library) for f in target.findings] == [("error", name)]


def test_what_an_included_library_lacks_fails_the_repair(project):
    project.built({"core.dll": core(), "plugin.dll": pe("plugin.dll", ("f",), {"codec.dll": ["codec"]})})
    target = project.repair(project.wheel(app()), include=["plugin.dll"])
    assert not target.ok and [finding.library for finding in target.findings] == ["codec.dll"]


def test_a_wheel_without_binaries_gets_what_is_included(project, linux):
    project.built({CORE: elf(CORE, ("core",))})
    files = {"app/__init__.py": f"import ctypes\nanswer = ctypes.CDLL('{CORE}').core"}
    wheel = project.wheel(files, tag="py3-none-any")
    result = project.repaired(wheel, include=[CORE])
    assert "manylinux" in result.name and linux.run([result], ANSWER) == (True, "1")
    assert not project.repair(wheel, include=["libtypo.so"]).ok


def test_a_dll_keeps_the_name_that_its_import_library_holds(project):
    project.built({"core.dll": core_with_codec(), "core.lib": b"core.dll", "codec.dll": codec()})
    result = project.repaired(project.wheel(app()), include_imports=True)
    assert libraries(result) == ["app.libs/codec-HASH.dll", "app.libs/core.dll", "app.libs/core.lib"]


def test_data_and_a_variable_leave_a_pure_wheel_pure(project, linux):
    project.built({"grids/a.txt": b"grid"})
    options = {"include_data": ["build/grids=app/grids"], "set_env": {"GRIDS": "app/grids"}}
    result = project.repaired(project.wheel({"app/__init__.py": ""}, tag="py3-none-any"), **options)
    assert result.name.endswith("-any.whl")
    assert linux.run([result], "import app, os; print(open(os.environ['GRIDS'] + '/a.txt').read())") == (True, "grid")
    assert project.repaired(result, wheel_dir="again", **options).read_bytes() == result.read_bytes()


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        (["--include-data", "build"], 2, "SOURCE=DEST"),
        (["--include-data", "nowhere=app/x"], 2, "no such file"),
        (["--include-data", "build=../x"], 2, "below site-packages"),
        (["--include-data", "build=app-1.0.dist-info/x"], 2, "below site-packages"),
        (["--include-data", "build/core.dll=app/__init__.py"], 1, "would replace"),
        (["--set-env", "A B=app"], 2, "not the name of a variable"),
        (["--set-env", "DATA=app/nothing"], 1, "names nothing in the wheel"),
    ],
)
def test_data_flags_that_cannot_work(project, cli, flags, status, said):
    project.built({"core.dll": core()})
    done = cli("repair", "--add-path", "build", project.wheel(app()), *flags)
    assert done.status == status and said in done.out + done.err
    assert not list(Path().glob("wheelhouse/*"))


def program(project, *flags):
    project.built({CORE: elf(CORE, ("core",), value=5), "main.c": b"int core(void); int main(void) { return core(); }"})
    (project.build / "libcore.so").symlink_to(CORE)
    zig(project.build, "cc", "-target", "x86_64-linux-gnu.2.17", "-s", "main.c", "libcore.so", *flags, "-o", "tool")
    return {"app-1.0.data/scripts/tool": (project.build / "tool").read_bytes()}


def test_a_program_runs_under_every_python_of_its_tag(project, linux):
    files = program(project, "-Wl,-rpath,$ORIGIN/../lib/python3.12/site-packages/app")
    files |= {"app/__init__.py": "", f"app/{CORE}": (project.build / CORE).read_bytes()}
    pinned = project.wheel(files, tag="cp312-cp312-manylinux_2_28_x86_64")
    assert project.verdict(pinned) == []
    wheel = project.wheel(files, tag=ANY_PYTHON)
    for version in ("3.12", "3.13"):
        assert project.verdict(wheel, python_version=version) == [f"error unreachable-library {CORE}"]
        root = project.root / version
        result = project.repaired(wheel, environment={"python_version": version}, add_path=[])
        install([result], root / "lib/python3.9/site-packages", root, root / "bin")
        assert subprocess.run([root / "bin/tool"], env={}).returncode == 5


def test_no_path_from_a_program_to_a_dependency_fits_every_python(project):
    files = program(project)
    project.dependency({f"base/{CORE}": (project.build / CORE).read_bytes()}, tag=ANY_PYTHON)
    target = project.repair(project.wheel(files, tag=ANY_PYTHON, requires=["base"]))
    assert not target.ok and "differs for each Python" in target.findings[0].hint


def test_a_library_wheel_and_its_binding_import_together(project, windows):
    files = {"base/__init__.py": "", "base/bin/core.dll": core_with_codec()}
    files["base-1.0.data/scripts/tool.exe"] = pe("tool.exe", (), {"core.dll": ["core"]})
    project.wheel(files, name="base", tag=DLLS_ONLY)
    project.wheel(app(), requires=["base"])
    options = wheelcheck.RepairOptions(add_path=["build"])
    assert [target.ok for target in wheelcheck.repair("dist", options, project.environment()).targets] == [False, False]
    project.built({"codec.dll": codec()})
    report = wheelcheck.repair("dist", options, project.environment())
    assert report.ok and windows.run([target.repair.output for target in report.targets], ANSWER) == (True, "3")


def test_a_variable_is_set_for_an_extension_outside_the_packages(project, linux):
    files = {"app/__init__.py": "", "app/grid": "", "_ext.abi3.so": elf("_ext.abi3.so")}
    target = project.repair(project.wheel(files, tag=LINUX), set_env={"GRID": "app/grid"})
    assert "a .pth file sets GRID" in target.notes[0]
    assert linux.run([target.repair.output], "import _ext, os; print(os.environ['GRID'][-9:])") == (True, "/app/grid")


def test_an_included_library_brings_its_needs_from_the_same_distribution(project):
    files = {f"blas/{CORE}": elf(CORE, ("core",), {"libf.so": ["f"]}), "blas/libf.so": elf("libf.so", ("f",))}
    site = project.root / "site"
    install([project.dependency(files | {"blas-1.0.dist-info/INSTALLER": "pip"}, "blas", tag=LINUX)], site, site, site)
    wheel = project.wheel(package(), tag=LINUX)
    assert not project.repair(wheel, add_path=[site / "blas"]).ok
    result = project.repaired(wheel, add_path=[site / "blas"], include=[CORE])
    assert libraries(result) == ["app.libs/libcore-HASH.so.1", "app.libs/libf-HASH.so"]
