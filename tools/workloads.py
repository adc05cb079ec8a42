"""The rows of the benchmark: what each downloads and prepares, and the two commands that it compares."""

import os
import random
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from io import BytesIO
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from tests.support.native import elf, zig
from tests.support.wheels import make_wheel
from tools.unrepair import unrepair
from wheelcheck.wheelfile.wheel import Wheel
from wheelcheck.wheelfile.writer import NewMember, prepare, write_wheel

ROOT = Path(__file__).resolve().parents[1]
STORE = Path(os.environ.get("WHEELCHECK_BENCHMARK") or Path.home() / ".cache" / "wheelcheck-benchmark")
SAMPLE = next((ROOT / "sample_wheels" / "dist").glob("sound-*.whl"))
FIRST_RELEASE = "8c7fcc6"
# Dependencies are named too, since pip would choose them by the host's markers.
WINDOWS = """torch==2.7.0 torchvision==0.22.0 msvc-runtime==14.51.36231 cutensor-cu12==2.9.0 numpy==2.5.5 pillow==13.0.0
    filelock fsspec jinja2 markupsafe mpmath==1.3.0 networkx setuptools sympy==1.14.0 typing-extensions"""
RELEASE_TAGS = ("win_amd64", "win_arm64", "manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "macosx_14_0_arm64")
SHAPELY_TAGS = """win32 win_amd64 manylinux2014_x86_64 manylinux2014_aarch64 musllinux_1_2_x86_64 macosx_10_13_x86_64
    macosx_11_0_arm64"""
DELVEWHEEL = ["--ignore-existing", "--analyze-existing"]


class Commands(NamedTuple):
    """wheelcheck's arguments, and the peer's whole command. Both run in the scratch folder, and write to `out`."""

    ours: list
    theirs: list
    warm: bool = False


def fetch(folder: str, tag: str, *requirements: str, python: str = "3.12") -> Path:
    if not (stamp := STORE / f"{folder}-{tag}-{python}.complete").exists():
        target = ["--no-deps", "--only-binary=:all:", "--platform", tag, "--python-version", python]
        command = [sys.executable, "-m", "pip", "download", "-qq", *target, "-d", STORE / folder, *requirements]
        subprocess.run(command, check=True)
        stamp.touch()
    return STORE / folder


def install(folder: str, requirement: str | Path) -> Path:
    """Gives a peer an environment of its own, and returns the folder of its programs."""
    if not (stamp := STORE / f"{folder}.complete").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", STORE / folder], check=True)
        subprocess.run([STORE / folder / "bin" / "pip", "install", "-qq", requirement], check=True)
        stamp.touch()
    return STORE / folder / "bin"


def windows_wheel(name: str) -> Path:
    return next(fetch("windows", "win_amd64", *WINDOWS.split()).glob(f"{name}-*"))


def linux_scipy() -> Path:
    return next(fetch("linux", "manylinux_2_28_x86_64", "scipy==1.18.1", "numpy==2.5.5").glob("scipy-*"))


def beside(wheel: Path) -> list:
    return ["--no-index", "-f", wheel.parent, "--python-version", "3.12"]


def audit_windows(name: str, *, warm: bool = False) -> Commands:
    wheel = windows_wheel(name)
    return Commands(["audit", *beside(wheel), wheel], ["delvewheel", "show", *DELVEWHEEL, wheel], warm)


def repair_torch(scratch: Path, *, rewriting: bool) -> Commands:
    torch = windows_wheel("torch")
    with ZipFile(windows_wheel("msvc_runtime")) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".dll")):
            (scratch / Path(name).name).write_bytes(archive.read(name))
    flags = ["--add-path", scratch, "-w", "out"]
    ours = ["repair", *beside(torch), *flags, without_probe(torch, scratch) if rewriting else torch]
    return Commands(ours, ["delvewheel", "repair", *DELVEWHEEL, *flags, torch])


def without_probe(torch: Path, scratch: Path) -> Path:
    """torch asks for msvcp140.dll by name, so the name is kept and no DLL is edited. Without that line, all are."""
    with ZipFile(torch) as archive:
        code = archive.read("torch/__init__.py").replace(b'ctypes.CDLL("msvcp140.dll")', b"pass")
    changes = {"torch/__init__.py": NewMember(code, "torch/__init__.py")}
    with closing(Wheel.open(torch)) as wheel, ThreadPoolExecutor() as pool, (scratch / torch.name).open("wb") as sink:
        write_wheel(prepare(wheel, changes, BytesIO(), pool), sink)
    return scratch / torch.name


def audit_sample(_: Path) -> Commands:
    return Commands(["audit", SAMPLE], ["delvewheel", "show", *DELVEWHEEL, SAMPLE])


def audit_scipy(_: Path) -> Commands:
    scipy = linux_scipy()
    return Commands(["audit", *beside(scipy), scipy], ["auditwheel", "show", scipy])


def repair_scipy(scratch: Path) -> Commands:
    scipy = linux_scipy()
    built, libraries = unrepair(scipy, scratch), scratch / "libraries"
    auditwheel = ["env", f"LD_LIBRARY_PATH={libraries}", "auditwheel", "repair", "--plat", "manylinux_2_28_x86_64"]
    ours = ["repair", *beside(scipy), "--add-path", libraries, "-w", "out", built]
    return Commands(ours, [*auditwheel, "-w", "out", built])


def repair_av(scratch: Path) -> Commands:
    av = next(fetch("macos", "macosx_14_0_arm64", "av==19.1.0").glob("av-*"))
    built, libraries = unrepair(av, scratch), scratch / "libraries"
    repairwheel = install("repairwheel", "repairwheel==0.8.0") / "repairwheel"
    ours = ["repair", *beside(av), "--add-path", libraries, "-w", "out", built]
    return Commands(ours, [repairwheel, "-l", libraries, "-o", "out", built])


def repair_huge(scratch: Path) -> Commands:
    """The library's bulk is half a gigabyte of hexadecimal digits, which deflate about as well as machine code."""
    with (scratch / "bulk").open("w") as bulk:
        digits = random.Random(0)
        bulk.writelines(digits.randbytes(500_000).hex() for _ in range(500))
    data = '__asm__(".section .rodata\\n.incbin \\"bulk\\"\\n.text"); int core(void) { return 1; }'
    (scratch / "core.c").write_text(data)
    zig(scratch, "cc", "-target", "x86_64-linux-gnu", "-shared", "-nostdlib", "-s", "core.c", "-o", "libcore.so")
    # auditwheel refuses an extension that names no C library.
    extension = elf("_ext.abi3.so", needs={"libcore.so": ["core"], "libc.so.6": ["getpid@GLIBC_2.2.5"]})
    built = make_wheel(scratch, {"app/__init__.py": "", "app/_ext.abi3.so": extension}, tag="cp39-abi3-linux_x86_64")
    auditwheel = ["env", f"LD_LIBRARY_PATH={scratch}", "auditwheel", "repair", "-w", "out", built]
    return Commands(["repair", "--add-path", scratch, "-w", "out", built], auditwheel)


def audit_release(_: Path) -> Commands:
    for tag in RELEASE_TAGS:
        for python in ("3.12", "3.13"):
            release = fetch("release", tag, "scipy==1.18.1", "pandas==3.1.2", python=python)
            needs = fetch("release-needs", tag, "numpy==2.5.5", "python-dateutil", "six", "tzdata", python=python)
    return Commands(["audit", "--no-index", "-f", needs, release], [])


def audit_shapely(scratch: Path) -> Commands:
    for tag in SHAPELY_TAGS.split():
        for python in ("3.10", "3.11", "3.12", "3.13"):
            release = fetch("shapely", tag, "shapely==2.1.1", python=python)
            needs = fetch("shapely-needs", tag, "numpy==2.2.6", python=python)
    subprocess.run(["git", "archive", "-o", source := scratch / "source.zip", FIRST_RELEASE], cwd=ROOT, check=True)
    earlier = ["env", "PYTHONPATH=", "WHEELCHECK_CACHE_DIR=their-cache", install(FIRST_RELEASE, source) / "wheelcheck"]
    audit = ["audit", "--no-index", "-f", needs, *sorted(release.glob("*.whl"))]
    return Commands(audit, [*earlier, *audit], warm=True)


ROWS: dict[str, Callable[[Path], Commands]] = {
    "audit torch 2.7.0, empty cache": lambda _: audit_windows("torch"),
    "repair torch 2.7.0, vendoring the C++ runtime": lambda scratch: repair_torch(scratch, rewriting=False),
    "repair torch 2.7.0, rewriting torch_cpu.dll": lambda scratch: repair_torch(scratch, rewriting=True),
    "audit torchvision 0.22.0 against torch, warm cache": lambda _: audit_windows("torchvision", warm=True),
    "audit a three-file wheel": audit_sample,
    "audit cutensor-cu12 2.9.0": lambda _: audit_windows("cutensor_cu12"),
    "audit SciPy 1.18.1 for Linux, empty cache": audit_scipy,
    "repair SciPy 1.18.1 for Linux, its repair undone": repair_scipy,
    "repair PyAV 19.1.0 for macOS, its repair undone": repair_av,
    "repair a Linux wheel, vendoring a 500 MB library": repair_huge,
    "audit 20 wheels of SciPy and pandas, empty cache": audit_release,
    "audit 28 wheels of shapely 2.1.1, warm cache": audit_shapely,
}
