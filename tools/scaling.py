"""Shows how the CPU time of an audit and of a repair grows with ten times the work, on generated Windows wheels.

    python -m tools.scaling [--runs N] [WORD...]     every row, or those whose name holds a word

Each row is a function that writes its inputs into a folder, and returns the arguments that name them.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tests.support.native import pe
from tests.support.wheels import ADDS_LIB, DLLS_ONLY, app, core, ext, make_wheel
from tools.benchmark import is_chosen, print_heading, print_row, run

LIBRARY_FOLDER = "import ctypes, glob, os\nfolder = os.path.join(os.path.dirname(__file__), 'lib')\n"


def members(folder: Path, count: int) -> list:
    files = app()
    for n in range(count):
        files[f"app/part{n // 100}/module{n}.py"] = f"import os\nVALUE = {n}\n"
    return [make_wheel(folder, files)]


def binaries(folder: Path, count: int) -> list:
    """The package loads every DLL of a folder in one loop."""
    loop = "for path in glob.glob(folder + '/*.dll'):\n    ctypes.CDLL(path)\n"
    files = app(ADDS_LIB + LIBRARY_FOLDER + loop)
    library = pe("part.dll", ("part",), {"core.dll": ["core"]})
    for n in range(count):
        files[f"app/lib/part{n}.dll"] = library
    return [make_wheel(folder, files)]


def extensions_in_subpackages(count: int) -> dict:
    files = app()
    for n in range(count):
        files[f"app/part{n}/__init__.py"] = files["app/__init__.py"]
        files[f"app/part{n}/_ext.pyd"] = files["app/_ext.pyd"]
    return files


def extensions(folder: Path, count: int) -> list:
    """Each subpackage has an extension, and nothing imports the subpackages."""
    return [make_wheel(folder, extensions_in_subpackages(count))]


def imported_extensions(folder: Path, count: int) -> list:
    """Each subpackage has an extension, and the package imports them all."""
    files = extensions_in_subpackages(count)
    for n in range(count):
        files["app/__init__.py"] += f"from .part{n} import _ext as extension{n}\n"
    return [make_wheel(folder, files)]


def loading_modules(folder: Path, count: int) -> list:
    """Each module loads a DLL of its own, and the package imports them all."""
    files = app()
    library = pe("part.dll", ("part",), {"core.dll": ["core"]})
    for n in range(count):
        files["app/__init__.py"] += f"from . import module{n}\n"
        files[f"app/module{n}.py"] = LIBRARY_FOLDER + f"library = ctypes.CDLL(os.path.join(folder, 'part{n}.dll'))\n"
        files[f"app/lib/part{n}.dll"] = library
    return [make_wheel(folder, files)]


def bindings(folder: Path, count: int) -> list:
    """One module declares each function of a DLL, as a generator of ctypes bindings writes it."""
    names = [f"function_{n}" for n in range(count)]
    lines = [LIBRARY_FOLDER, "library = ctypes.CDLL(os.path.join(folder, 'many.dll'))"]
    for name in names:
        lines.append(f"{name} = library.{name}")
        lines.append(f"{name}.argtypes = [ctypes.c_int]")
        lines.append(f"{name}.restype = ctypes.c_int")
    files = app()
    files["app/__init__.py"] += "from .api import *\n"
    files["app/api.py"] = "\n".join(lines)
    files["app/lib/many.dll"] = pe("many.dll", ("one",), forwards=dict.fromkeys(names, "one"))
    return [make_wheel(folder, files)]


def symbols(folder: Path, count: int) -> list:
    """The extension imports a tenth of what a DLL exports."""
    names = tuple(f"function_{n}" for n in range(count))
    files = app()
    files["app/_ext.pyd"] = pe("_ext.pyd", (), {"many.dll": names[::10], "core.dll": ["core"]})
    files["app/many.dll"] = pe("many.dll", ("one",), forwards=dict.fromkeys(names, "one"))
    return [make_wheel(folder, files)]


def projects(folder: Path, count: int) -> list:
    """Each wheel is a project of its own, and none needs another."""
    for n in range(count):
        make_wheel(folder, {f"app{n}/__init__.py": "from . import _ext\n", f"app{n}/_ext.pyd": ext()}, f"app{n}")
    return [folder]


def shared_dll_name(folder: Path, count: int) -> list:
    """Each wheel has its own build of core.dll."""
    template = pe("core.dll", ("core", "ownXXXX"))
    for n in range(count):
        files = {
            f"app{n}/__init__.py": "from . import _ext\n",
            f"app{n}/_ext.pyd": ext(),
            f"app{n}/core.dll": template.replace(b"XXXX", b"%04d" % n),
        }
        make_wheel(folder, files, f"app{n}")
    return [folder]


def requirements(folder: Path, count: int) -> list:
    for n in range(count):
        make_wheel(folder / "deps", {f"part{n}.py": ""}, f"part{n}", tag=DLLS_ONLY)
    wheel = make_wheel(folder, app(), requires=[f"part{n}>=1" for n in range(count)])
    return [wheel, "--no-index", "-f", folder / "deps"]


def backtracking(folder: Path, count: int) -> list:
    """Each version of a pins b, which pins c, and only the oldest c is allowed."""
    for n in range(1, count + 1):
        make_wheel(folder / "deps", {}, "a", str(n), DLLS_ONLY, [f"b=={n}"])
        make_wheel(folder / "deps", {}, "b", str(n), DLLS_ONLY, [f"c=={n}"])
        make_wheel(folder / "deps", {}, "c", str(n), DLLS_ONLY)
    wheel = make_wheel(folder, app(), requires=["a", "c==1"])
    return [wheel, "--no-index", "-f", folder / "deps"]


def chain(folder: Path, count: int) -> list:
    """Each DLL to vendor needs the next."""
    files = app()
    files["app/_ext.pyd"] = pe("_ext.pyd", (), {"link0000.dll": ["even"]})
    wheel = make_wheel(folder, files)

    # A DLL cannot import a name that it exports, so two names take turns.
    exported, imported = "even", "odd"
    for n in range(count):
        needs = None
        if n + 1 < count:
            needs = {"nextXXXX.dll": [imported]}
        # The file names are patched in, because linking each DLL would take minutes.
        library = pe("thisXXXX.dll", (exported,), needs)
        library = library.replace(b"thisXXXX", b"link%04d" % n).replace(b"nextXXXX", b"link%04d" % (n + 1))
        (folder / f"link{n:04}.dll").write_bytes(library)
        exported, imported = imported, exported
    return [wheel]


class Row(NamedTuple):
    """What grows, the function that writes its inputs, and the smaller of its two sizes."""

    name: str
    write_inputs: Callable[[Path, int], list]
    count: int


ROWS = [
    Row("members", members, 9_000),
    Row("binaries", binaries, 300),
    Row("extensions", extensions, 300),
    Row("extensions that `__init__` imports", imported_extensions, 200),
    Row("modules that each load a library", loading_modules, 200),
    Row("generated ctypes bindings", bindings, 500),
    Row("symbols", symbols, 6_000),
    Row("projects in one run", projects, 50),
    Row("wheels that share a DLL name", shared_dll_name, 20),
    Row("requirements", requirements, 300),
    Row("versions to backtrack over", backtracking, 100),
    Row("DLLs in a chain", chain, 100),
]


def cpu_seconds(arguments: list, scratch: Path, runs: int) -> float:
    """Returns the lowest CPU time of several runs, which is the figure that other work disturbs least."""
    times = []
    for _ in range(runs):
        times.append(run(["wheelcheck", *arguments], scratch, keep_cache=False).cpu)
    return min(times)


def describe_growth(small: float, large: float) -> str:
    return f"{small:.2f} s, {large:.2f} s ({large / small:.1f} times)"


def measure(row: Row, scratch: Path, runs: int) -> list[str]:
    """Audits and repairs a row's inputs at both sizes, and returns its cells."""
    (scratch / "core.dll").write_bytes(core())
    small = row.count
    large = 10 * row.count
    audits = []
    repairs = []
    for count in (small, large):
        folder = scratch / str(count)
        inputs = row.write_inputs(folder, count)
        audits.append(cpu_seconds(["audit", *inputs], scratch, runs))
        repair = ["repair", *inputs, "--add-path", scratch, "--add-path", folder, "-w", "out"]
        repairs.append(cpu_seconds(repair, scratch, runs))
    return [row.name, f"{small:,}, {large:,}", describe_growth(*audits), describe_growth(*repairs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", help="run only the rows that hold one of these words")
    parser.add_argument("--runs", type=int, default=3, help="how often to run each command (default: 3)")
    options = parser.parse_args()

    print_heading(["what grows", "from, to", "audit", "repair"])
    for row in ROWS:
        if is_chosen(row.name, options.words):
            with tempfile.TemporaryDirectory() as temporary:
                print_row(measure(row, Path(temporary), options.runs))


if __name__ == "__main__":
    main()
