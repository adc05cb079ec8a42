"""Each case is audited, and then opened by the real glibc or musl. The two must agree."""

from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.emulated import PROCESSORS
from tests.support.native import elf
from tests.support.wheels import IMPORTS_EXT, install

GLIBC, MUSL = "manylinux_2_34_x86_64", "musllinux_1_2_x86_64"
CORE = {"libcore.so": ["core"]}
IFUNC = """
static int one(void) { return 1; }
static void *volatile choice = one;
static void *choose(void) { return choice; }
%s int chosen(void) __attribute__((ifunc("choose")));
"""


def package(needs, libraries=None, **options):
    files = {"app/__init__.py": IMPORTS_EXT, "app/_ext.abi3.so": elf("_ext.abi3.so", (), needs, **options)}
    for path, data in (libraries or {}).items():
        files[f"app/{path}"] = data
    return files


def core_in(folder, **options):
    return {f"{folder}/libcore.so": elf("libcore.so", ("core",), **options)}


def hidden_core(version):
    """A library whose `core` exists only under a hidden version."""
    source = f'int old(void) {{ return 1; }} __asm__(".symver old, core@{version}");'
    return {"libcore.so": elf("libcore.so", ("other",), extra=source, version_script="V1 { other; }; V2 { } V1;")}


def weak_use_of_new_version():
    source = "int extra(void) __attribute__((weak)); int use(void) { return extra ? extra() : 0; }"
    linked = elf("libcore.so", ("core", "extra"), version_script="V1 { core; }; V2 { extra; } V1;")
    files = package({None: ["core"]}, rpath="$ORIGIN/lib", extra=source, linked_to=(linked,))
    # lld marks a version that only weak symbols use as weak. GNU ld does not, and its files are the common ones.
    data = bytearray(files["app/_ext.abi3.so"])
    hash_of_v2 = (ord("V") * 16 + ord("2")).to_bytes(4, "little")
    data[data.index(hash_of_v2) + 4] = 0
    return files | {"app/_ext.abi3.so": bytes(data), "app/lib/libcore.so": elf("libcore.so", ("core",), version="V1")}


def stray_version_need():
    """The version need names `core.so`, the tail of the name that DT_NEEDED has."""
    files = package({"libcore.so": ["core@V1"]}, core_in("lib", version="V1"), rpath="$ORIGIN/lib")
    data = bytearray(files["app/_ext.abi3.so"])
    hash_of_v1 = (ord("V") * 16 + ord("1")).to_bytes(4, "little")
    data[data.index(hash_of_v1) - 12] += len("lib")
    return files | {"app/_ext.abi3.so": bytes(data)}


class Case(NamedTuple):
    build: object
    on_glibc: str | None
    """The code of the error, or None if it loads."""
    on_musl: str | None


CASES = {
    "through an absent folder": Case(
        lambda: package(CORE, core_in("lib"), rpath="$ORIGIN/build/../lib"),
        "unreachable-library",
        "unreachable-library",
    ),
    "through a folder that is there": Case(
        lambda: package(CORE, core_in("lib") | {"build/data.txt": ""}, rpath="$ORIGIN/build/../lib"), None, None
    ),
    "another variable in the run path": Case(
        lambda: package(CORE, core_in("lib"), rpath="$ORIGIN/lib:$ORIGIN/$LIB"), None, "unreachable-library"
    ),
    "$ORIGIN in a needed name": Case(
        lambda: package({"$ORIGIN/lib/libcore.so": ["core"]}, core_in("lib")), None, "unreachable-library"
    ),
    "a path that is a loaded library's SONAME": Case(
        lambda: package(
            {"libfirst.so": [], "/build/libcore.so": ["core"]},
            {"libfirst.so": elf("/build/libcore.so", ("core",))},
            rpath="$ORIGIN",
        ),
        None,
        "missing-library",
    ),
    "a name that musl reserves": Case(
        lambda: package({"libutil.so": ["core"]}, {"libutil.so": elf("libutil.so", ("core",))}, rpath="$ORIGIN"),
        None,
        "missing-symbol",
    ),
    "another architecture comes first": Case(
        lambda: package(CORE, core_in("a", platform="i686") | core_in("b"), rpath="$ORIGIN/a:$ORIGIN/b"),
        None,
        "wrong-architecture",
    ),
    "another version": Case(
        lambda: package({"libcore.so": ["core@V2"]}, core_in("lib", version="V1"), rpath="$ORIGIN/lib"),
        "missing-symbol",
        None,
    ),
    "no table of versions": Case(
        lambda: package({"libcore.so": ["core@V2"]}, core_in("lib"), rpath="$ORIGIN/lib"), "missing-symbol", None
    ),
    "a version that only a weak symbol uses": Case(weak_use_of_new_version, "missing-symbol", None),
    "a version need for a file that is not loaded": Case(stray_version_need, "loader-rejects", None),
    "a hidden version": Case(
        lambda: package(CORE, hidden_core("V2"), rpath="$ORIGIN"), "missing-symbol", "missing-symbol"
    ),
    "a hidden first version": Case(lambda: package(CORE, hidden_core("V1"), rpath="$ORIGIN"), None, "missing-symbol"),
    "an IFUNC of its own": Case(
        lambda: package({}, extra=IFUNC % "static" + "int use(void) { return chosen(); }"), None, "loader-rejects"
    ),
    "an IFUNC of a library": Case(
        lambda: package({"libcore.so": ["chosen"]}, core_in("lib", extra=IFUNC % ""), rpath="$ORIGIN/lib"),
        None,
        "missing-symbol",
    ),
}


def errors(project, files, platform):
    target = project.audit(project.wheel(files, tag=f"cp39-abi3-{platform}"))
    return [finding.code for finding in target.findings if finding.severity == "error"]


@pytest.mark.parametrize("name", CASES)
def test_glibc(project, linux, name):
    case = CASES[name]
    assert errors(project, case.build(), GLIBC) == [case.on_glibc] * bool(case.on_glibc)
    loaded, output = linux.run([project.wheel(case.build(), tag=f"cp39-abi3-{GLIBC}")], "import app")
    if name == "no table of versions" and loaded:
        pytest.skip("this glibc no longer asserts that the library has one")
    assert loaded == (case.on_glibc is None), output


@pytest.fixture(scope="module")
def opens_on_musl(tmp_path_factory):
    """A function that tells whether musl opens a wheel's extension. The program stands in for Python."""
    musl = PROCESSORS["musl"]
    if reason := musl.unavailable():
        pytest.skip(reason)
    source = """
        void *dlopen(const char *, int), _exit(int);
        void PyModule_Create2(void) {} void PyLong_FromLong(void) {}
        __attribute__((force_align_arg_pointer)) void _start(void) { _exit(!dlopen("./app/_ext.abi3.so", 2)); }
    """
    program = tmp_path_factory.mktemp("musl") / "opener"
    musl.build_program(program, source)

    def opens(wheel):
        site = Path("site")
        install([wheel], site, site, site)
        status, _ = musl.run(program, site)
        return status == 0

    return opens


@pytest.mark.parametrize("name", CASES)
def test_musl(project, opens_on_musl, name):
    case = CASES[name]
    assert errors(project, case.build(), MUSL) == [case.on_musl] * bool(case.on_musl)
    assert opens_on_musl(project.wheel(case.build(), tag=f"cp39-abi3-{MUSL}")) == (case.on_musl is None)


@pytest.mark.parametrize(
    ("name", "users_see"),
    [
        ("a name that musl reserves", "Error relocating _ext.abi3.so: core: symbol not found"),
        ("another variable in the run path", "Error loading shared library libcore.so"),
        ("$ORIGIN in a needed name", "Error loading shared library $ORIGIN/lib/libcore.so"),
    ],
)
def test_a_repair_for_musl(project, opens_on_musl, name, users_see):
    wheel = project.wheel(CASES[name].build(), tag=f"cp39-abi3-{MUSL}")
    (finding,) = project.audit(wheel).findings
    assert users_see in dict(finding.details)["users see"] and "wheelcheck repair" in finding.hint
    assert opens_on_musl(project.repaired(wheel))


def test_a_repair_gets_round_an_absent_folder(project, linux):
    wheel = project.wheel(CASES["through an absent folder"].build(), tag=f"cp39-abi3-{GLIBC}")
    assert linux.run([project.repaired(wheel)], "import app; print(app.answer())") == (True, "2")


def test_ctypes_does_not_pass_through_an_absent_folder_either(project, linux):
    code = "import ctypes\nctypes.CDLL(__path__[0] + '/build/../lib/libcore.so')\n"
    files = {"app/__init__.py": code, "app/lib/libcore.so": elf("libcore.so", ("core",))}
    assert errors(project, files, GLIBC) == ["unreachable-library"]
    assert not linux.run([project.wheel(files)], "import app")[0]


@pytest.mark.parametrize(("glibc", "expected"), [("2_17", ["missing-symbol"]), ("2_31", [])])
def test_an_old_glibc_stops_at_the_file_that_a_version_names(project, glibc, expected):
    platform = f"manylinux_{glibc}_x86_64"
    assert errors(project, package({"libc.so.6": ["scalbln@GLIBC_2.2.5"]}), platform) == expected
    assert errors(project, package({"libc.so.6": ["dlopen@GLIBC_2.2.5"]}), platform) == expected
    assert errors(project, package({"libc.so.6": ["ldexp@GLIBC_2.2.5"]}), platform) == []
    assert errors(project, package({"libm.so.6": ["scalbln@GLIBC_2.2.5"]}), platform) == []
    moved = {
        "libcore.so": elf("libcore.so", ("other",), {"libnext.so": []}, version="V1"),
        "libnext.so": elf("libnext.so", ("core",), version="V1"),
    }
    assert errors(project, package({"libcore.so": ["core@V1"]}, moved, rpath="$ORIGIN"), platform) == expected


@pytest.mark.parametrize(
    ("needs", "options", "release"),
    [
        ({None: ["qsort_r"]}, {}, "1.2.3"),
        ({None: ["statx", "gettid"]}, {}, "1.2.5"),
        ({}, {"link": ("--pack-dyn-relocs=relr",)}, "1.2.4"),
    ],
)
def test_musl_by_release(project, needs, options, release):
    files = package(needs, **options)
    target = project.audit(project.wheel(files, tag=f"cp39-abi3-{MUSL}"))
    assert (target.findings, str(target.requires.floors[0])) == ((), f"musl {release}")
    (finding,) = project.audit(project.wheel(files, tag="cp39-abi3-musllinux_1_1_x86_64")).findings
    assert finding.code == "platform-too-new"
    assert f"musl {release}" in finding.message and "musllinux_1_2_x86_64" in finding.hint


def test_musllinux_does_not_promise_all_of_zlib(project):
    assert errors(project, package({"libz.so.1": ["uncompress"]}), MUSL) == []
    assert errors(project, package({"libz.so.1": ["uncompress2"]}), MUSL) == ["platform-too-new"]
