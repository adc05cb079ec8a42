"""How the time of an audit and a repair grows with ten times the work, on generated Windows wheels.

python -m tools.scaling
"""

import tempfile
from pathlib import Path

from tests.support.native import pe
from tests.support.wheels import ADDS_LIB, app, core, make_wheel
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


def seconds(command: list, scratch: Path) -> float:
    return min(run(["wheelcheck", *command], scratch, warm=False).seconds for _ in range(3))


if __name__ == "__main__":
    print("| what grows | from, to | audit | repair |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        (scratch / "core.dll").write_bytes(core())
        for make, count in ((members, 9_000), (binaries, 300), (extensions, 300), (symbols, 6_000)):
            wheels = [make_wheel(scratch / str(size), make(size)) for size in (count, 10 * count)]
            cells = []
            for command in (["audit"], ["repair", "--add-path", scratch, "-w", scratch / "out"]):
                small, large = (seconds([*command, wheel], scratch) for wheel in wheels)
                cells.append(f"{small:.2f} s, {large:.2f} s ({large / small:.1f} times)")
            print(f"| {make.__name__} | {count:,}, {10 * count:,} | {' | '.join(cells)} |", flush=True)
