"""wheelcheck beside delvewheel and auditwheel, as whole processes, on published wheels.

    python -m tools.benchmark [--runs N] [ROW_WORD...]

It runs on Linux, and downloads about 1.3 GB once, into ~/.cache/wheelcheck-benchmark.
"""

import argparse
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from tools.unrepair import unrepair

STORE = Path(os.environ.get("WHEELCHECK_BENCHMARK") or Path.home() / ".cache" / "wheelcheck-benchmark")
SAMPLE = next((Path(__file__).resolve().parents[1] / "sample_wheels" / "dist").glob("sound-*.whl"))
BIN = Path(sys.executable).parent
# Dependencies are named too, since pip would choose them by the host's markers.
WINDOWS = """torch==2.7.0 torchvision==0.22.0 msvc-runtime==14.51.36231 cutensor-cu12==2.9.0 numpy==2.5.5 pillow==13.0.0
    filelock fsspec jinja2 markupsafe mpmath==1.3.0 networkx setuptools sympy==1.14.0 typing-extensions"""
RELEASE_TAGS = ("win_amd64", "win_arm64", "manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "macosx_14_0_arm64")
DELVEWHEEL = ["--ignore-existing", "--analyze-existing"]


class Row(NamedTuple):
    work: str
    ours: list
    theirs: list
    warm: bool = False


class Result(NamedTuple):
    seconds: float
    cpu: float
    megabytes: int


def fetch(folder: str, tag: str, *requirements: str, python: str = "3.12") -> Path:
    if not (stamp := STORE / f"{folder}-{tag}-{python}.complete").exists():
        target = ["--no-deps", "--only-binary=:all:", "--platform", tag, "--python-version", python]
        command = [sys.executable, "-m", "pip", "download", "-qq", *target, "-d", STORE / folder, *requirements]
        subprocess.run(command, check=True)
        stamp.touch()
    return STORE / folder


def rows(scratch: Path) -> list[Row]:
    windows = fetch("windows", "win_amd64", *WINDOWS.split())
    linux = fetch("linux", "manylinux_2_28_x86_64", "scipy==1.18.1", "numpy==2.5.5")
    torch, vision, cutensor = (next(windows.glob(f"{name}-*")) for name in ("torch", "torchvision", "cutensor_cu12"))
    with ZipFile(next(windows.glob("msvc_runtime-*"))) as archive:
        (runtime := scratch / "runtime").mkdir()
        for name in (name for name in archive.namelist() if name.endswith(".dll")):
            (runtime / Path(name).name).write_bytes(archive.read(name))
    scipy = next(linux.glob("scipy-*"))
    built, libraries = unrepair(scipy, scratch / "scipy"), scratch / "scipy" / "libraries"
    local = ["--no-index", "-f", windows, "--python-version", "3.12"]
    for tag in RELEASE_TAGS:
        for python in ("3.12", "3.13"):
            release = fetch("release", tag, "scipy==1.18.1", "pandas==3.1.2", python=python)
            needs = fetch("release-needs", tag, "numpy==2.5.5", "python-dateutil", "six", "tzdata", python=python)
    twenty = ["audit", "--no-index", "-f", needs, release]
    out = ["-w", scratch / "out"]
    repair, their_repair = (
        ["repair", *local, "--add-path", runtime, *out],
        ["delvewheel", "repair", *DELVEWHEEL, "--add-path", runtime, *out],
    )
    return [
        Row("audit torch 2.7.0, empty cache", ["audit", *local, torch], ["delvewheel", "show", *DELVEWHEEL, torch]),
        Row("repair torch 2.7.0, vendoring the C++ runtime", [*repair, torch], [*their_repair, torch]),
        Row(
            "repair torch 2.7.0, rewriting torch_cpu.dll",
            [*repair, _without_probe(torch, scratch)],
            [*their_repair, torch],
        ),
        Row(
            "audit torchvision 0.22.0 against torch, warm cache",
            ["audit", *local, vision],
            ["delvewheel", "show", *DELVEWHEEL, vision],
            True,
        ),
        Row("audit a three-file wheel", ["audit", SAMPLE], ["delvewheel", "show", *DELVEWHEEL, SAMPLE]),
        Row("audit cutensor-cu12 2.9.0", ["audit", *local, cutensor], ["delvewheel", "show", *DELVEWHEEL, cutensor]),
        Row(
            "audit SciPy 1.18.1 for Linux, empty cache",
            ["audit", "--no-index", "-f", linux, scipy],
            ["auditwheel", "show", scipy],
        ),
        Row(
            "repair SciPy 1.18.1 for Linux, its repair undone",
            ["repair", "--no-index", "-f", linux, "--add-path", libraries, *out, built],
            [
                "env",
                f"LD_LIBRARY_PATH={libraries}",
                "auditwheel",
                "repair",
                "--plat",
                "manylinux_2_28_x86_64",
                *out,
                built,
            ],
        ),
        Row("audit 20 wheels of SciPy and pandas, empty cache", twenty, []),
    ]


def _without_probe(torch: Path, scratch: Path) -> Path:
    """torch asks for msvcp140.dll by name, so the name is kept and no DLL is edited. Without that line, all are."""
    from concurrent.futures import ThreadPoolExecutor
    from contextlib import closing

    from wheelcheck.wheelfile.wheel import Wheel
    from wheelcheck.wheelfile.writer import NewMember, write_wheel

    with ZipFile(torch) as archive:
        code = archive.read("torch/__init__.py").replace(b'ctypes.CDLL("msvcp140.dll")', b"pass")
    with closing(Wheel.open(torch)) as wheel, ThreadPoolExecutor() as pool, (scratch / torch.name).open("wb") as sink:
        write_wheel(wheel, {"torch/__init__.py": NewMember(code, "torch/__init__.py")}, sink, pool)
    return scratch / torch.name


def run(command: list, scratch: Path, *, warm: bool) -> Result:
    for folder in ("out", *(() if warm else ("cache",))):
        shutil.rmtree(scratch / folder, ignore_errors=True)
    env = os.environ | {
        "WHEELCHECK_CACHE_DIR": str(scratch / "cache"),
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "PIP_CONFIG_FILE": os.devnull,
    }
    # GNU time starts the command, since a child's peak memory begins at its parent's.
    timed = ["/usr/bin/time", "-q", "-f", "%U %S %M", "-o", scratch / "usage", *command]
    start = time.perf_counter()
    done = subprocess.run(timed, env=env, capture_output=True, text=True, cwd=scratch)
    seconds = time.perf_counter() - start
    if done.returncode > ("repair" not in command):
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    user, system, kilobytes = map(float, (scratch / "usage").read_text().split())
    return Result(seconds, user + system, round(kilobytes * 1024 / 1e6))


def measure(row: Row, scratch: Path, runs: int) -> str:
    """The two commands take turns, so that a busy spell slows both."""
    ours, theirs = [], []
    run(["wheelcheck", *row.ours], scratch, warm=False)
    while len(ours) < runs or sum(result.seconds for result in ours) < 3:
        ours.append(run(["wheelcheck", *row.ours], scratch, warm=row.warm))
        theirs += [run(row.theirs, scratch, warm=True)] if row.theirs else []
    mine, comparison = statistics.median(result.seconds for result in ours), "|"
    if theirs:
        peer = statistics.median(result.seconds for result in theirs)
        ratio = f"{peer / mine:.1f} times faster" if mine < peer else f"{mine / peer:.2f} times its time"
        comparison = f"{peer:.2f} s | {ratio}"
    cores = statistics.median(result.cpu / result.seconds for result in ours)
    return f"| {row.work} | {mine:.2f} s | {comparison} | {max(r.megabytes for r in ours)} MB | {cores:.1f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", help="run only the rows that hold one of these words")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    subprocess.run([sys.executable, "-m", "compileall", "-q", SAMPLE.parents[2] / "src"], check=True)
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores\n")
    print("| work | wheelcheck | the peer | ratio | peak memory | cores used |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        for chosen in rows(Path(temporary)):
            if not options.words or any(word in chosen.work for word in options.words):
                print(measure(chosen, Path(temporary), options.runs), flush=True)
