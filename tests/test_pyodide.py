"""Audits and repairs of wheels for Pyodide, each held against a real Pyodide."""

import os

import pytest

from tests.support import pyodide
from tests.support.pyodide import extension, library
from tests.support.wheels import IMPORTS_EXT, members
from wheelcheck.binary import edit_binary, read_binary
from wheelcheck.binary.base import BytesImage, FormatError
from wheelcheck.binary.edit import Edit

PYTHONS = {"2024_0": "cp312", "2025_0": "cp313", "2026_0": "cp314", "2026_5": "cp315"}
ABI = os.environ.get("WHEELCHECK_TEST_PYODIDE_ABI", "2026_0")
"""The ABI of the tests that need one with run paths. Starting Pyodide is too slow to try them all every time."""
ANSWER = "import app; print(app.answer())"


def tag(abi=ABI):
    return f"{PYTHONS[abi]}-{PYTHONS[abi]}-pyemscripten_{abi}_wasm32"


def app(ext, **libraries):
    """In the names of the libraries, `__` is a slash, and `.so` is left out."""
    files = {name.replace("__", "/") + ".so": data for name, data in libraries.items()}
    return {"app/__init__.py": IMPORTS_EXT, "app/_ext.abi3.so": ext, **files}


def ext(run_path=None):
    return extension("int core(void);", "core()", needs=["libcore.so"], run_path=run_path)


def core():
    return library("int core(void) { return 7; }")


def core_with_codec(run_path=None):
    return library("int codec(void); int core(void) { return codec() + 2; }", ["libcodec.so"], run_path)


def codec():
    return library("int codec(void) { return 5; }")


def run(abi, *wheels, code=ANSWER):
    if reason := pyodide.unavailable(abi):
        pytest.skip(reason)
    return pyodide.run(abi, wheels, code)


SOUND = {
    "run path": lambda: app(ext("$ORIGIN/lib"), app__lib__libcore=core()),
    "site-packages is on LD_LIBRARY_PATH": lambda: app(ext(), libcore=core()),
    "weak import": lambda: app(extension("__attribute__((weak)) int maybe(void);", "maybe ? maybe() : 7")),
    "C library": lambda: app(extension("int atoi(const char *);", 'atoi("7")')),
    "a library calls back into its importer": lambda: app(
        extension("int core(void); int back(void) { return 7; }", "core()", needs=["libcore.so"], run_path="$ORIGIN"),
        app__libcore=library("int back(void); int core(void) { return back(); }"),
    ),
}
UNREACHABLE = "error unreachable-library libcore.so"
BROKEN = {
    "absent": (lambda: app(ext()), "error missing-library libcore.so"),
    "beside the importer": (lambda: app(ext(), app__libcore=core()), UNREACHABLE),
    "braces": (lambda: app(ext("${ORIGIN}"), app__libcore=core()), UNREACHABLE),
    "not inherited": (
        lambda: app(ext("$ORIGIN"), app__libcore=core_with_codec(), app__libcodec=codec()),
        "error unreachable-library libcodec.so",
    ),
    "data": (lambda: app(extension("extern int limit;", "limit")), "error missing-symbol None"),
    "address of a function": (
        lambda: app(extension("int gone(void); int (*volatile kept)(void) = gone;", "kept != 0")),
        "error missing-symbol None",
    ),
    "data of the importer": (
        lambda: app(
            extension("int core(void); int limit = 7;", "core()", needs=["libcore.so"], run_path="$ORIGIN"),
            app__libcore=library("extern int limit; int core(void) { return limit; }"),
        ),
        "error missing-symbol None",
    ),
    "only called": (lambda: app(extension("int gone(void);", "gone()")), "warning missing-symbol None"),
    "other type": (lambda: app(extension("int atoi(int, int);", "atoi(1, 2)")), "error missing-symbol None"),
    "threads": (lambda: app(extension(link=["--shared-memory"])), "error loader-rejects _ext.abi3.so"),
    "JavaScript module": (
        lambda: app(extension('__attribute__((import_module("glue"), import_name("f"))) int f(void);', "f()")),
        "error loader-rejects _ext.abi3.so",
    ),
    "JavaScript exceptions": (
        lambda: app(extension("int invoke_ii(int, int);", "invoke_ii(0, 0)")),
        "warning missing-symbol None",
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound(project, name):
    wheel = project.wheel(SOUND[name](), tag=tag())
    assert project.verdict(wheel) == []
    printed, errors = run(ABI, wheel)
    assert printed == "7", errors


@pytest.mark.parametrize("name", BROKEN)
def test_broken(project, name):
    files, finding = BROKEN[name]
    wheel = project.wheel(files(), tag=tag())
    assert project.verdict(wheel) == [finding]
    # A warning stands for an import that works and a call that does not.
    printed, errors = run(ABI, wheel, code="import app; import os; os.write(2, b'imported\\n'); app.answer()")
    assert printed is None
    assert ("imported\n" in errors) == finding.startswith("warning"), errors


@pytest.mark.parametrize("abi", PYTHONS)
def test_repair_vendors_a_chain_of_libraries(project, abi):
    project.built({"libcore.so": core_with_codec("/build/lib"), "libcodec.so": codec()})
    repaired = project.repaired(project.wheel(app(ext()), tag=tag(abi)))
    assert len([name for name in members(repaired) if name.startswith("app.libs/libco")]) == 2
    assert run(abi, repaired) == ("7", "")


@pytest.mark.parametrize("abi", ["2024_0", ABI])
def test_repair_reaches_into_a_dependency(project, abi):
    base = project.dependency({"base/__init__.py": "", "base/libcore.so": core()}, tag=tag(abi))
    wheel = project.wheel(app(ext()), tag=tag(abi), requires=["base; sys_platform == 'emscripten'"])
    assert project.verdict(wheel) == [UNREACHABLE]
    repaired = project.repaired(wheel)
    assert not any("libcore" in name for name in members(repaired))
    assert run(abi, base, repaired) == ("7", "")


@pytest.mark.parametrize("abi", ["2024_0", ABI])
def test_repair_vendors_what_ctypes_asks_for_by_name(project, abi):
    project.built({"libcore.so": core()})
    wheel = project.wheel({"app.py": "import ctypes\nanswer = ctypes.CDLL('libcore.so').core\n"}, tag=tag(abi))
    assert project.verdict(wheel) == ["error missing-library libcore.so"]
    assert run(abi, project.repaired(wheel)) == ("7", "")


def test_the_first_abi_searches_below_the_extension(project):
    wheel = project.wheel(app(ext(), app__deep__lib__libcore=core()), tag="cp312-cp312-pyodide_2024_0_wasm32")
    assert project.verdict(wheel) == []
    assert run("2024_0", wheel) == ("7", "")


def test_a_hosted_dependency_is_not_unresolvable(project):
    files = app(extension()) | {"app/__init__.py": "import numpy.linalg\n" + IMPORTS_EXT}
    report = project.audit(project.wheel(files, tag=tag(), requires=["numpy>=2"]))
    assert report.findings == ()
    assert any("Pyodide's own distribution" in note for note in report.notes)
    too_old = project.wheel(files, tag=tag(), requires=["numpy<1"])
    assert "error unresolvable-dependency numpy" in project.verdict(too_old)


def test_source_archives_serve_only_where_pyodide_hosts_the_package(project):
    for name in ("pydantic_core-99.0.tar.gz", "private-1.0.tar.gz"):
        (project.deps / name).touch()
    project.dependency({"pydantic.py": ""}, name="pydantic", tag="py3-none-any", requires=["pydantic-core==99.0"])
    assert project.verdict(project.wheel(app(extension()), tag=tag(), requires=["pydantic"])) == []
    wheel = project.wheel(app(extension()), tag=tag(), requires=["private"])
    assert project.verdict(wheel) == ["error unresolvable-dependency private"]


def test_a_hosted_dependency_does_not_excuse_a_missing_library(project):
    wheel = project.wheel(app(ext()), tag=tag(), requires=["numpy"])
    assert project.verdict(wheel) == ["error missing-library libcore.so"]


def test_an_abi_has_one_python(project, cli):
    wrong = project.wheel(app(extension()), name="wrong", tag="cp312-cp312-pyemscripten_2026_0_wasm32")
    assert "error wrong-python None" in project.verdict(wrong)
    stable = project.wheel(app(extension()), tag="cp310-abi3-pyemscripten_2025_0_wasm32")
    assert cli("audit", stable, "--expect", "cp313-pyodide_wasm32").status == 0
    assert cli("audit", stable, "--expect", "cp314-pyodide_wasm32").status == 1


def test_an_unknown_abi_is_not_checked(project):
    wheel = project.wheel(app(extension()), tag="cp319-cp319-pyemscripten_2031_0_wasm32")
    assert project.verdict(wheel) == ["warning not-checked None"]


def test_webassembly_for_a_browser_is_data(project):
    files = {"app/__init__.py": "", "app/static/grammar.wasm": core(), "app/static/page.wasm": b"\0asm\1\0\0\0"}
    assert project.verdict(project.wheel(files, tag="py3-none-any")) == []


def test_a_module_that_is_no_side_module(project):
    (finding,) = project.audit(project.wheel(app(b"\0asm\1\0\0\0"), tag=tag())).findings
    assert finding.code == "corrupt-file" and "side module" in finding.message


def test_the_editor_changes_only_the_first_section(tmp_path):
    original = ext("/build")
    path = tmp_path / "ext.so"
    path.write_bytes(original)
    (before,) = read_binary(BytesImage(original))
    long_name = "lib" + "é" * 200 + ".so"
    edit_binary(path, before, Edit({"libcore.so": long_name}, search_paths=("$ORIGIN",), dropped_paths=("/build",)))
    (after,) = read_binary(BytesImage(path.read_bytes()))
    assert ([entry.library for entry in after.imports], after.run_paths) == ([long_name], ("$ORIGIN",))
    assert (after.undefined, after.signatures) == (before.undefined, before.signatures)
    assert path.read_bytes().endswith(original[100:])


def test_damage_is_a_format_error():
    data = ext("$ORIGIN")
    refused = 0
    for position in range(len(data)):
        for damaged in (data[:position], data[:position] + b"\xff" + data[position + 1 :]):
            try:
                read_binary(BytesImage(damaged))
            except FormatError:
                refused += 1
    assert refused > len(data) * 0.9
