"""How the CPU time of an audit and a repair grows with ten times the work, on generated Windows wheels.

python -m tools.scaling [WORD...]     only the rows whose name holds a word
"""

import sys
import tempfile
from pathlib import Path

from tests.support.native import pe
from tests.support.wheels import ADDS_LIB, DLLS_ONLY, app, core, make_wheel
from tools.benchmark import run


def members(count: int) -> dict:
    return app() | {f"app/part{n // 100}/module{n}.py": f"import os\nVALUE = {n}\n" for n in range(count)}


def binaries(count: int) -> dict:
    loop = "import ctypes, glob\nfor path in glob.glob(os.path.dirname(__file__) + '/lib/*.dll'): ctypes.CDLL(path)\n"
    library = pe("part.dll", ("part",), {"core.dll": ["core"]})
    return app(ADDS_LIB + loop) | {f"app/lib/part{n}.dll": library for n in range(count)}


def extensions(count: int) -> dict:
    files = app()
    return files | {f"app/part{n}/{name[4:]}": data for n in range(count) for name, data in files.items()}


def symbols(count: int) -> dict:
    names = tuple(f"function_{n}" for n in range(count))
    extension = pe("_ext.pyd", (), {"many.dll": names[::10], "core.dll": ["core"]})
    return app() | {
        "app/_ext.pyd": extension,
        "app/many.dll": pe("many.dll", ("one",), forwards=dict.fromkeys(names, "one")),
    }


def one_wheel(files):
    """A row's inputs are the arguments that audit and repair get."""
    return lambda folder, count: [make_wheel(folder, files(count))]


def shared_name(folder: Path, count: int) -> list:
    """Each wheel has its own build of core.dll."""
    for n in range(count):
        files = app(core_dll=pe("core.dll", ("core", "ownXXXX")).replace(b"XXXX", b"%04d" % n))
        make_wheel(folder, {name.replace("app", f"app{n}"): data for name, data in files.items()}, f"app{n}")
    return [folder]


def requirements(folder: Path, count: int) -> list:
    for n in range(count):
        make_wheel(folder / "deps", {f"part{n}.py": ""}, f"part{n}", tag=DLLS_ONLY)
    wheel = make_wheel(folder, app(), requires=[f"part{n}>=1" for n in range(count)])
    return [wheel, "--no-index", "-f", folder / "deps"]


def backtracking(folder: Path, count: int) -> list:
    """Each version of a pins b, which pins c, and only the oldest c is allowed."""
    for n in range(1, count + 1):
        for name, requires in (("a", [f"b=={n}"]), ("b", [f"c=={n}"]), ("c", [])):
            make_wheel(folder / "deps", {}, name, str(n), DLLS_ONLY, requires)
    return [make_wheel(folder, app(), requires=["a", "c==1"]), "--no-index", "-f", folder / "deps"]


def chain(folder: Path, count: int) -> list:
    """Each DLL to vendor needs the next."""
    wheel = make_wheel(folder, app() | {"app/_ext.pyd": pe("_ext.pyd", (), {"link0000.dll": ["even"]})})
    for n in range(count):
        # A DLL cannot import a name that it exports. Names are patched in, since linking each would take minutes.
        own, other = ("odd", "even") if n % 2 else ("even", "odd")
        library = pe("thisXXXX.dll", (own,), {"nextXXXX.dll": [other]} if n + 1 < count else None)
        library = library.replace(b"thisXXXX", b"link%04d" % n).replace(b"nextXXXX", b"link%04d" % (n + 1))
        (folder / f"link{n:04}.dll").write_bytes(library)
    return [wheel]


ROWS = {
    "members": (one_wheel(members), 9_000),
    "binaries": (one_wheel(binaries), 300),
    "extensions": (one_wheel(extensions), 300),
    "symbols": (one_wheel(symbols), 6_000),
    "wheels that share a DLL name": (shared_name, 20),
    "requirements": (requirements, 300),
    "versions to backtrack over": (backtracking, 100),
    "DLLs in a chain": (chain, 100),
}


def seconds(command: list, scratch: Path) -> float:
    """CPU time, which other work on the machine disturbs least."""
    return min(run(["wheelcheck", *command], scratch, warm=False).cpu for _ in range(3))


def row(name: str, scratch: Path) -> str:
    make, count = ROWS[name]
    (scratch / "core.dll").write_bytes(core())
    audits, repairs = [], []
    for size in (count, 10 * count):
        folder = scratch / str(size)
        inputs = make(folder, size)
        audits.append(seconds(["audit", *inputs], scratch))
        repairs.append(seconds(["repair", *inputs, "--add-path", scratch, "--add-path", folder, "-w", "out"], scratch))
    cells = (f"{small:.2f} s, {large:.2f} s ({large / small:.1f} times)" for small, large in (audits, repairs))
    return f"| {name} | {count:,}, {10 * count:,} | {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| what grows | from, to | audit | repair |\n|---|---|---|---|")
    for name in ROWS:
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            with tempfile.TemporaryDirectory() as temporary:
                print(row(name, Path(temporary)), flush=True)
