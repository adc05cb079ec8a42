import json
import shutil
import subprocess
import sys
from fnmatch import filter as named
from pathlib import Path

import pytest

from tests.conftest import tool
from tests.support.native import elf, zig
from tests.support.wheels import IMPORTS_EXT, LINUX, members
from wheelcheck.context.resources import Resources
from wheelcheck.repairs.linux import LinuxStrategy

CORE = "libcore.so.1"
ANSWER = "import app; print(app.answer())"


def package(needs=None, init="", **options):
    return {
        "app/__init__.py": init + IMPORTS_EXT,
        "app/_ext.abi3.so": elf("_ext.abi3.so", (), needs or {CORE: ["core"]}, **options),
    }


def loading(mode):
    return {
        "base/__init__.py": f"import ctypes, os\nctypes.CDLL(os.path.dirname(__file__) + '/{CORE}', {mode})",
        f"base/{CORE}": elf(CORE, ("core",)),
    }


@pytest.mark.parametrize(
    ("tag", "library", "symbol", "expected"),
    [
        ("manylinux_2_28_x86_64", "libc.so.6", "f@GLIBC_2.28", None),
        ("manylinux_2_28_x86_64", "libc.so.6", "f@GLIBC_2.34", "error platform-too-new"),
        ("manylinux_2_28_x86_64.manylinux2014_x86_64", "libc.so.6", "f@GLIBC_2.28", "error platform-too-new"),
        ("manylinux_2_28_x86_64", "libstdc++.so.6", "f@GLIBCXX_3.4.29", "error platform-too-new"),
        ("manylinux_2_34_x86_64", "libstdc++.so.6", "f@GLIBCXX_3.4.29", None),
        ("manylinux_2_28_x86_64", "libz.so.1", "inflate", None),
        ("manylinux_2_28_x86_64", "libbz2.so.1.0", "f", "error missing-library"),
        ("manylinux_2_28_x86_64", "libcuda.so.1", "cuInit", "warning needs-driver"),
        ("manylinux_2_28_x86_64", "libpython3.12.so.1.0", "f", "error wrong-python"),
        ("musllinux_1_2_x86_64", "libc.musl-x86_64.so.1", "malloc", None),
        ("musllinux_1_2_x86_64", "libstdc++.so.6", "f", "error missing-library"),
    ],
)
def test_what_the_policies_promise(project, tag, library, symbol, expected):
    wheel = project.wheel(package({library: [symbol]}), tag=f"cp39-abi3-{tag}")
    assert project.verdict(wheel) == ([f"{expected} {library}"] if expected else [])


@pytest.mark.parametrize(
    ("kind", "tag", "sound"),
    [("rpath", LINUX, True), ("runpath", LINUX, False), ("runpath", "cp39-abi3-musllinux_1_2_x86_64", True)],
)
def test_what_is_inherited(project, kind, tag, sound):
    files = package(**{kind: "$ORIGIN/lib"}) | {
        f"app/lib/{CORE}": elf(CORE, ("core",), {"libb.so": ["b"]}),
        "app/lib/libb.so": elf("libb.so", ("b",)),
    }
    assert project.verdict(project.wheel(files, tag=tag)) == ([] if sound else ["error unreachable-library libb.so"])


@pytest.mark.parametrize(("mode", "expected"), [("ctypes.RTLD_GLOBAL", []), ("ctypes.RTLD_LOCAL", ["missing-symbol"])])
def test_unlinked_symbols_come_from_the_global_scope(project, mode, expected):
    project.dependency(loading(mode), tag=LINUX)
    wheel = project.wheel(package({None: ["core"]}, "import base\n"), tag=LINUX, requires=["base"])
    assert [finding.code for finding in project.audit(wheel).findings] == expected


def test_lazy_binding_puts_a_missing_function_off(project):
    wheel = project.wheel(package({None: ["nowhere"]}, "import os, sys\nsys.setdlopenflags(os.RTLD_LAZY)\n"), tag=LINUX)
    assert project.verdict(wheel) == ["warning missing-symbol None"]


def test_a_symbol_at_another_version(project):
    files = package({CORE: ["core@CORE_2"]}, runpath="$ORIGIN") | {
        f"app/{CORE}": elf(CORE, ("core",), version="CORE_1")
    }
    assert project.audit(project.wheel(files, tag=LINUX)).findings[0].symbols == ("core@CORE_2",)


def test_an_executable_stack(project):
    wheel = project.wheel(package({None: []}, link=("-z", "execstack")), tag=LINUX)
    assert project.verdict(wheel) == ["error loader-rejects _ext.abi3.so"]


def test_vendoring_renames_version_references_too(project, linux):
    project.built(
        {
            CORE: elf(CORE, ("core",), {"libb.so.2": ["b@B_1"]}, version="CORE_2"),
            "libb.so.2": elf("libb.so.2", ("b",), version="B_1"),
        }
    )
    result = project.repaired(
        project.wheel(package({CORE: ["core@CORE_2"]}, runpath="/build:$ORIGIN/../base"), tag=LINUX)
    )
    assert linux.run([result], ANSWER) == (True, "3")
    (vendored,) = named(members(result), "app.libs/libcore-*.so.1")
    Path("ext.so").write_bytes(members(result)["app/_ext.abi3.so"])
    patchelf = shutil.which("patchelf", path=Path(sys.executable).parent)
    said = [
        subprocess.check_output([patchelf, flag, "ext.so"], text=True).strip()
        for flag in ("--print-needed", "--print-rpath")
    ]
    assert said == [Path(vendored).name, "$ORIGIN/../base:$ORIGIN/../app.libs"]
    assert project.repaired(result, wheel_dir="again").read_bytes() == result.read_bytes()


@pytest.mark.parametrize("member", [f"base/lib/{CORE}", f"base-1.0.data/data/lib/{CORE}"])
def test_a_run_path_into_a_dependency(project, linux, member):
    base = project.dependency({member: elf(CORE, ("core",))}, tag=LINUX)
    result = project.repaired(project.wheel(package(), tag=LINUX, requires=["base"]))
    assert not named(members(result), "*libcore*")
    dropped_by_pip = [f"warning unreachable-library {CORE}"] * ("/data/lib/" in member)
    assert project.verdict(result, layout="target") == dropped_by_pip
    assert linux.run([result, base], ANSWER) == (True, "2")


def test_a_run_path_that_fits_one_layout_gets_company(project):
    files = package({CORE: ["core"], "libcodec.so": ["codec"]}, runpath="$ORIGIN/../../site-packages/app/lib")
    project.built({"libcodec.so": elf("libcodec.so", ("codec",))})
    target = project.repair(project.wheel(files | {f"app/lib/{CORE}": elf(CORE, ("core",))}, tag=LINUX))
    assert target.ok
    assert project.verdict(target.repair.output, layout="target") == []


def needing_core(name):
    return {f"app/{name}": elf(name, ("own",), {CORE: ["core"]})}


LOADS_X = "import ctypes\nctypes.CDLL(__path__[0] + '/x.so')\n"
# The wheel's files, and how many replays its repair takes.
PLANNED_FROM_TABLES = {
    "a chain": (package, 1),
    "two extensions": (lambda: package() | {"app/_a.abi3.so": elf("_a.abi3.so", (), {"libcodec.so": ["codec"]})}, 1),
    "also asked for by name": (lambda: package(init=f"import ctypes\nctypes.CDLL('{CORE}')\n"), 2),
    "behind a library of the wheel": (lambda: package({"own.so": []}, rpath="$ORIGIN") | needing_core("own.so"), 2),
    "loaded under another name": (lambda: package(init=LOADS_X) | {"app/x.so": elf(CORE, ("core",))}, 3),
    "not found": (lambda: package({"libnowhere.so": ["f"]}), 1),
    "only the tag": (lambda: package({"libz.so.1": ["inflate"]}), 1),
}


@pytest.mark.parametrize("shape", PLANNED_FROM_TABLES)
def test_planning_from_tables_gives_what_a_replay_gives(project, monkeypatch, shape):
    project.built(
        {CORE: elf(CORE, ("core",), {"libcodec.so": ["codec"]}), "libcodec.so": elf("libcodec.so", ("codec",))}
    )
    files, expected = PLANNED_FROM_TABLES[shape]
    wheel = project.wheel(files(), tag="cp39-abi3-linux_x86_64")
    replays, examine = [], Resources.examine
    monkeypatch.setattr(Resources, "examine", lambda self, setup: replays.append(setup) or examine(self, setup))

    def outcome():
        target = project.repair(wheel)
        return (
            target.findings,
            target.notes,
            target.repair.output,
            target.ok and Path(target.repair.output).read_bytes(),
        )

    quick = outcome()
    assert len(replays) == expected
    monkeypatch.setattr(LinuxStrategy, "plans_from_tables", False)
    assert quick == outcome()


def test_a_library_that_ctypes_names_is_loaded_first(project, linux):
    project.built({CORE: elf(CORE, ("core",))})
    result = project.repaired(
        project.wheel({"app/__init__.py": f"import ctypes\nanswer = ctypes.CDLL('{CORE}').core"}, tag=LINUX)
    )
    assert linux.run([result], ANSWER) == (True, "1")


def test_the_host_is_searched_as_ld_so_would(project, linux, monkeypatch):
    project.built({f"a/{CORE}": elf(CORE, ("core",), {"libb.so": ["b"]}), "b/libb.so": elf("libb.so", ("b",))})
    monkeypatch.setenv("LD_LIBRARY_PATH", str(project.build / "b"))
    result = project.repaired(
        project.wheel(package(runpath=str(project.build / "a")), tag=LINUX),
        add_path=[],
        strip=bool(shutil.which("strip")),
    )
    assert linux.run([result], ANSWER) == (True, "3")


@pytest.mark.parametrize(
    ("version", "options", "platforms"),
    [
        ("2.2.5", {}, "manylinux1_x86_64.manylinux_2_5_x86_64"),
        ("2.14", {}, "manylinux2014_x86_64.manylinux_2_17_x86_64"),
        ("2.25", {}, "manylinux_2_26_x86_64"),
        ("2.25", {"plat": "manylinux_2_28_x86_64"}, "manylinux_2_26_x86_64.manylinux_2_28_x86_64"),
        ("2.25", {"plat": "manylinux_2_28_x86_64", "only_plat": True}, "manylinux_2_28_x86_64"),
    ],
)
def test_retagging(project, version, options, platforms):
    result = project.repaired(
        project.wheel(package({"libc.so.6": [f"f@GLIBC_{version}"]}), tag="cp39-abi3-linux_x86_64"), **options
    )
    assert result.name == f"app-1.0-cp39-abi3-{platforms}.whl"
    assert members(result)["app-1.0.dist-info/WHEEL"].decode().count("Tag: cp39-abi3-manylinux") == len(
        platforms.split(".")
    )


def test_auditwheel_agrees_with_the_tag(project, linux):
    result = project.repaired(project.wheel(package({"libc.so.6": ["f@GLIBC_2.25"]}), tag="cp39-abi3-linux_x86_64"))
    assert json.loads(tool("auditwheel", "show", "--json", result).stdout)["overall_tag"] in result.name


def test_a_policy_that_cannot_be_met(project, cli, monkeypatch):
    monkeypatch.setenv("AUDITWHEEL_PLAT", "manylinux_2_17_x86_64")
    done = cli("repair", project.wheel(package({"libc.so.6": ["f@GLIBC_2.25"]}), tag="cp39-abi3-linux_x86_64"))
    assert done.status == 1 and "platform-too-new" in done.out


PLAIN = "cp39-abi3-linux_x86_64"


@pytest.mark.parametrize(
    ("name", "needs"),
    [("_ext.abi3.so", {"libc.musl-x86_64.so.1": ["malloc"]}), ("_ext.cpython-312-x86_64-linux-musl.so", {None: []})],
)
def test_a_wheel_built_on_musl(project, name, needs):
    project.built({"libstdc++.so.6": elf("libstdc++.so.6", ("f",))})
    files = {f"app/{name}": elf("_ext.abi3.so", (), needs | {"libstdc++.so.6": ["f"]})}
    wheel = project.wheel(files, tag="cp312-cp312-linux_x86_64")
    # The audit judges it on musl too, whose tag does not promise libstdc++.
    assert [finding.library for finding in project.audit(wheel).findings] == ["libstdc++.so.6"]
    result = project.repaired(wheel)
    assert result.name.endswith("-musllinux_1_2_x86_64.whl") and named(members(result), "app.libs/libstdc++-*")
    assert "built on musl" in project.repair(wheel, plat="manylinux_2_28_x86_64").error


@pytest.mark.parametrize(("tag", "other"), [(LINUX, "musl"), ("cp39-abi3-musllinux_1_2_x86_64", "glibc")])
def test_a_library_for_the_other_c_library_is_passed_over(project, tag, other):
    libc = {"musl": "libc.musl-x86_64.so.1", "glibc": "libc.so.6"}[other]
    project.built({CORE: elf(CORE, ("core",), {libc: ["malloc"]}), f"right/{CORE}": elf(CORE, ("core",))})
    wheel = project.wheel(package(), tag=tag)
    assert f"is built for {other}" in project.repair(wheel).findings[0].hint
    result = project.repaired(wheel, add_path=[project.build, project.build / "right"])
    assert len(named(members(result), "app.libs/*")) == 1


def test_a_needless_link_to_libpython_goes(project, linux):
    result = project.repaired(project.wheel(package({"libpython3.9.so.1.0": []}), tag=LINUX))
    assert not named(members(result), "*libpython*")
    assert linux.run([result], ANSWER) == (True, "1")
    other = project.wheel(package({"libpython3.9.so.1.0": []}), tag="cp312-cp312-manylinux_2_28_x86_64")
    assert [finding.code for finding in project.repair(other).findings] == ["wrong-python"]


def test_every_binary_bears_on_the_tag(project):
    project.built({CORE: elf(CORE, ("core",), {"libc.so.6": ["f@GLIBC_2.28"]})})
    assert "manylinux_2_28" in project.repaired(project.wheel(package(), tag=PLAIN)).name
    files = package() | {"app/bin/tool": elf("tool", ("main",), {"libc.so.6": ["f@GLIBC_2.34"]})}
    assert "manylinux_2_34" in project.repaired(project.wheel(files, tag=PLAIN)).name
    assert project.repaired(project.wheel(files, tag=PLAIN), no_update_tags=True).name.endswith(f"{PLAIN}.whl")


def test_a_forbidden_symbol_bears_on_the_tag(project):
    result = project.repaired(project.wheel(package({"libz.so.1": ["uncompress2"]}), tag=PLAIN))
    assert "manylinux_2_34" in result.name


def test_the_x86_64_level_bears_on_the_tag(project, cli):
    note = '4, 16, 5; .asciz \\"GNU\\"; .long 0xc0008002, 4, 4, 0'
    code = (
        f'__asm__(".section .note.level,\\"a\\",@note; .balign 8; .long {note}; .text"); int core(void) {{ return 1; }}'
    )
    (project.build / "code.c").write_text(code)
    zig(project.build, "cc", "-target", "x86_64-linux-gnu", "-O1", "-fPIC", "-c", "code.c", "-o", "code.o")
    zig(project.build, "ld.lld", "-shared", "code.o", "-o", CORE)
    wheel = project.wheel(package(), tag=PLAIN)
    done = cli("repair", "--add-path", "build", wheel)
    assert done.status == 1 and "x86-64-v3" in done.out
    assert cli("repair", "--add-path", "build", "--disable-isa-ext-check", wheel).status == 0


def test_auditwheels_ways_to_find_and_exclude(project, linux, monkeypatch):
    project.built({f"cuda/{CORE}": elf(CORE, ("core",))})
    wheel = project.wheel(package(), tag=LINUX)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(project.build / "cuda"))
    assert not project.repair(wheel, ldpaths="/nowhere").ok
    assert named(members(project.repaired(wheel, ldpaths="/nowhere:build/cuda")), "*libcore*")
    assert not named(members(project.repaired(wheel, exclude=["*/cuda/*"])), "*libcore*")


def test_a_programs_libraries_stay_out_of_the_shared_folder(project):
    project.built({CORE: elf(CORE, ("core",))})
    program = elf("_ext.abi3.so", (), {CORE: ["core"]})
    result = project.repaired(project.wheel({"app-1.0.data/scripts/tool": program}, tag=LINUX))
    assert [name.rpartition("/")[0] for name in named(members(result), "*libcore*")] == [
        "app-1.0.data/data/libexec/app.libs"
    ]


def test_a_dependency_may_need_what_only_a_later_tag_promises(project):
    needy = loading("ctypes.RTLD_GLOBAL") | {f"base/{CORE}": elf(CORE, ("core",), {"libmvec.so.1": []})}
    project.dependency(needy, tag="py3-none-manylinux_2_28_x86_64")
    old = "cp39-abi3-manylinux2010_x86_64"
    assert project.verdict(project.wheel(package(init="import base\n"), tag=old, requires=["base"])) == []
    assert project.verdict(project.wheel(package({"libmvec.so.1": []}), tag=old)) == [
        "error missing-library libmvec.so.1"
    ]
