"""What each Python, and NumPy, supply to an extension."""

import sys
from importlib.machinery import EXTENSION_SUFFIXES

import pytest
from packaging.tags import Tag, parse_tag

from tests.support.native import elf, macho, pe
from tests.support.wheels import IMPORTS_EXT, LINUX
from wheelcheck.binary.clues import CLUES
from wheelcheck.host.libraries import host_tag
from wheelcheck.systems.library_abis import library_abis
from wheelcheck.systems.stdlib import standard_modules
from wheelcheck.target.installable import Installable, installable_tags
from wheelcheck.target.target import targets_for

PLATFORMS = {"linux": "manylinux_2_28_x86_64", "macos": "macosx_11_0_arm64", "windows": "win_amd64"}


def target(tag, python=None):
    return targets_for(parse_tag(tag), python)[0]


def extension(system, *symbols, dll="python3.dll", **options):
    if system == "windows":
        data = pe("_ext.pyd", (), {dll.upper(): list(symbols)}, python=dll, **options)
        return {"app/__init__.py": IMPORTS_EXT, "app/_ext.pyd": data}
    build = elf if system == "linux" else macho
    return {
        "app/__init__.py": IMPORTS_EXT,
        "app/_ext.abi3.so": build("_ext.abi3.so", (), {None: list(symbols)}, **options),
    }


def found(project, files, tag, **options):
    findings = project.audit(project.wheel(files, tag=tag), **options).findings
    return [(f.severity, f.code, *f.symbols) for f in findings]


@pytest.mark.parametrize("system", PLATFORMS)
@pytest.mark.parametrize("abi", ["cp315", "cp315t"])
def test_python_315_on_every_system(project, system, abi):
    def verdict(symbol):
        files = extension(system, symbol, dll=f"python{abi[2:]}.dll")
        files = {name.replace(".abi3", ""): data for name, data in files.items()}
        return found(project, files, f"cp315-{abi}-{PLATFORMS[system]}")

    assert verdict("PyModule_FromSlotsAndSpec") == []
    assert verdict("PyModule_FromTheFuture") == [("error", "wrong-python", "PyModule_FromTheFuture")]


@pytest.mark.parametrize(
    ("tag", "suffix"),
    [
        ("cp37-cp37m-manylinux1_i686", ".cpython-37m-i386-linux-gnu.so"),
        ("cp310-cp310-musllinux_1_2_armv7l", ".cpython-310-arm-linux-gnueabihf.so"),
        ("cp311-cp311-musllinux_1_2_armv7l", ".cpython-311-arm-linux-musleabihf.so"),
        ("cp311-cp311-linux_armv6l", ".cpython-311-arm-linux-gnueabihf.so"),
        ("cp313-cp313t-win_arm64", ".cp313t-win_arm64.pyd"),
        ("pp311-pypy311_pp73-manylinux2014_i686", ".pypy311-pp73-x86-linux-gnu.so"),
        ("pp311-pypy311_pp73-macosx_11_0_arm64", ".pypy311-pp73-darwin.so"),
        ("pp39-pypy39_pp73-win_amd64", ".pypy39-pp73-win_amd64.pyd"),
        ("graalpy312-graalpy250_312_native-win_amd64", ".graalpy250-312-native-x86_64-win32.pyd"),
        ("graalpy312-graalpy250_312_native-macosx_11_0_arm64", ".graalpy250-312-native-aarch64-darwin.so"),
    ],
)
def test_suffixes_are_those_of_published_wheels(tag, suffix):
    assert target(tag).extension_suffixes[0] == suffix
    assert Tag(*tag.split("-")) in installable_tags(target(tag))


def test_wheels_are_ranked_as_the_full_list_of_tags_would():
    names = "cp312-cp312-manylinux2014_x86_64 cp313-cp313t-win_arm64 cp39-abi3-macosx_11_0_arm64 py3-none-win32"
    names += " pp311-pypy311_pp73-musllinux_1_2_x86_64 graalpy312-graalpy250_312_native-linux_aarch64"
    lists = {machine: installable_tags(machine) for machine in map(target, names.split())}
    everything = {tag for tags in lists.values() for tag in tags} | {Tag("cp312", "cp312", "any")}
    for machine, tags in lists.items():
        installable = Installable(machine)
        ranks = {tag: rank for tag in everything if (rank := installable.rank([tag]))}
        assert sorted(ranks, key=ranks.get) == list(dict.fromkeys(tags))


def test_the_running_python_is_described_truly():
    threaded = "t" * ("t" in getattr(sys, "abiflags", ""))
    here = target(f"cp3{sys.version_info[1]}-cp3{sys.version_info[1]}{threaded}-{host_tag()}")
    assert here.extension_suffixes == tuple(EXTENSION_SUFFIXES)
    public = {name for name in standard_modules(here) if not name.startswith(("_", "xx", "test"))}
    assert {"os", "ctypes", "sys"} <= public <= sys.stdlib_module_names


def test_standard_modules_follow_the_version_and_the_system():
    old, new, far = (standard_modules(target(f"cp3{minor}-none-win_amd64")) for minor in (7, 12, 29))
    assert {"distutils", "imp"} <= old - new and {"tomllib", "zoneinfo"} <= new - old
    assert "compression" in far and "winreg" in far and not {"fcntl", "pty", "curses"} & far


def test_markers():
    pypy, win32 = target("pp311-pypy311_pp73-win_amd64").markers(), target("cp312-cp312-win32").markers()
    assert (pypy["implementation_name"], pypy["platform_python_implementation"]) == ("pypy", "PyPy")
    assert win32["platform_machine"] == "AMD64"


@pytest.mark.parametrize("system", PLATFORMS)
def test_a_symbol_must_be_in_every_promised_python(project, system):
    files, platform = extension(system, "PyErr_GetRaisedException"), PLATFORMS[system]
    for python in ("3.9", "3.13"):
        (finding,) = project.audit(project.wheel(files, tag=f"cp39-abi3-{platform}"), python_version=python).findings
        assert (finding.code, finding.symbols) == ("wrong-python", ("PyErr_GetRaisedException",))
        assert "3.9 to 3.11" in finding.message and "cp312-abi3" in finding.hint
    assert found(project, files, f"cp312-abi3-{platform}") == []
    later = project.wheel(files, tag=f"cp39-abi3-{platform}", headers="Requires-Python: >=3.12\n")
    assert project.verdict(later) == []


@pytest.mark.parametrize(
    ("symbol", "pythons", "expected"),
    [
        ("PyParser_SimpleParseString", "cp39-cp39", None),
        ("PyParser_SimpleParseString", "cp311-cp311", "error wrong-python"),
        ("PyParser_SimpleParseString", "cp39-abi3", "error wrong-python"),
        ("PyCode_NewEmpty", "cp39-abi3", "warning unstable-abi"),
        ("PyCode_NewEmpty", "cp311-cp311", None),
        ("PyUnicode_AsUTF8AndSize", "cp39-abi3", "warning unstable-abi"),
        ("PyUnicode_AsUTF8AndSize", "cp310-abi3", None),
        ("PyErr_OfTheFuture", "cp314-cp314", "error wrong-python"),
        ("PyErr_OfTheFuture", "cp325-cp325", None),
        ("PyErr_OfTheFuture", "cp325-abi3", None),
        ("PySolver_Run", "cp311-cp311", "error missing-symbol"),
    ],
)
def test_symbols_by_version(project, symbol, pythons, expected):
    verdict = found(project, extension("linux", symbol), f"{pythons}-{PLATFORMS['linux']}")
    assert verdict == ([(*expected.split(), symbol)] if expected else [])


def test_a_shipped_library_may_define_what_python_lacks(project, linux):
    symbol = "PyErr_OfTheFuture"
    files = {
        "app/__init__.py": IMPORTS_EXT,
        "app/_ext.abi3.so": elf("_ext.abi3.so", (), {"libshim.so": [symbol]}, rpath="$ORIGIN"),
        "app/libshim.so": elf("libshim.so", (symbol,)),
    }
    assert found(project, files, LINUX) == []
    assert linux.run([project.wheel(files, tag=LINUX)], "import app; print(app.answer())") == (True, "2")


@pytest.mark.parametrize(
    ("suffix", "pythons", "sound"),
    [
        ("cpython-312-x86_64-linux-gnu", "cp312-cp312", True),
        ("cpython-312-x86_64-linux-gnu", "cp312-abi3", False),
        ("cpython-312-x86_64-linux-gnu", "py3-none", False),
        ("abi3t", "cp39-abi3", False),
        ("abi3t", "cp315-abi3.abi3t", True),
        ("abi3", "cp315-abi3.abi3t", False),
        ("abi3", "pp311-pypy311_pp73", False),
    ],
)
@pytest.mark.parametrize("python", ["3.12", "3.15"])
def test_every_promised_python_must_see_the_suffix(project, suffix, pythons, sound, python):
    files = {f"_ext.{suffix}.so": elf("_ext.abi3.so")}
    verdict = found(project, files, f"{pythons}-{PLATFORMS['linux']}", python_version=python)
    assert verdict == ([] if sound else [("error", "wrong-python")])


def test_a_module_that_python_does_not_see_is_not_also_called_missing(project):
    files = {"app/__init__.py": "from ._ext import answer", "app/_ext.abi3t.so": elf("_ext.abi3.so")}
    assert found(project, files, f"cp39-abi3-{PLATFORMS['linux']}") == [("error", "wrong-python")]


def test_a_wheel_for_each_python_may_be_tagged_py3n(project):
    files = {"_ext.cpython-312-x86_64-linux-gnu.so": elf("_ext.abi3.so")}
    assert found(project, files, f"py312-none-{PLATFORMS['linux']}", python_version="3.12") == []


def test_pypy_has_a_library_of_its_own_on_windows(project):
    for dll, expected in (("libpypy3.11-c.dll", []), ("python311.dll", [("error", "wrong-python")])):
        files = {"_ext.pypy311-pp73-win_amd64.pyd": pe("_ext.pyd", python=dll)}
        assert found(project, files, "pp311-pypy311_pp73-win_amd64") == expected


def holding(strings):
    return "".join(f'__attribute__((used, retain)) const char text{n}[] = "{text}";' for n, text in enumerate(strings))


OLD_C = ("numpy.core._multiarray_umath", "_ARRAY_API not found")
OLD_CYTHON = ("numpy.core.multiarray failed to import", "size changed, may indicate binary incompatibility")
OLD_BINDING = ("numpy.core.multiarray", "_ARRAY_API")


@pytest.mark.parametrize(
    ("system", "strings", "numpy", "severity"),
    [
        *((system, OLD_C, "2.1", "error") for system in PLATFORMS),
        ("linux", OLD_C, "1.26.4", None),
        ("linux", (*OLD_C, "numpy._core._multiarray_umath"), "2.1", None),
        ("linux", OLD_CYTHON, "2.1", "error"),
        ("linux", OLD_BINDING, "2.1", "warning"),
        ("linux", (*OLD_BINDING, "NumpyVersion"), "2.1", None),
    ],
)
def test_numpys_abi_against_the_numpy_that_gets_installed(project, system, strings, numpy, severity):
    project.dependency({"numpy/__init__.py": ""}, "numpy", "py3-none-any", version=numpy)
    files = extension(system, "PyImport_ImportModule", extra=holding(strings))
    report = project.audit(project.wheel(files, tag=f"cp39-abi3-{PLATFORMS[system]}", requires=["numpy"]))
    assert [(f.severity, f.code) for f in report.findings] == ([(severity, "abi-mismatch")] if severity else [])
    assert all("numpy<2" in f.hint and f.provider == "numpy 2.1" for f in report.findings)


@pytest.mark.parametrize(("strings", "severity"), [(OLD_C, "warning"), ((*OLD_C, OLD_CYTHON[0]), "error")])
def test_a_library_that_is_no_module_may_survive_numpys_check(project, strings, severity):
    project.dependency({"numpy/__init__.py": ""}, "numpy", "py3-none-any", version="2.1")
    files = {
        "_ext.abi3.so": elf("_ext.abi3.so", (), {"libcore.so": ["core"]}, rpath="$ORIGIN"),
        "libcore.so": elf("libcore.so", ("core",), {None: ["PyImport_ImportModule"]}, extra=holding(strings)),
    }
    assert project.verdict(project.wheel(files, tag=LINUX, requires=["numpy"])) == [f"{severity} abi-mismatch numpy"]


def test_the_readers_look_for_every_clue_that_an_abi_names():
    sought = {text for start, texts in CLUES.items() for text in texts if text.encode().startswith(start)}
    for abi in library_abis().values():
        signs = (abi.built_for_it, *abi.checks_at_start, *abi.fails_its_importer, *abi.reaches_on_use)
        assert all(map(sought.issuperset, signs))
