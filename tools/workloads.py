"""The rows of the benchmark.

Each row is a function that takes a scratch folder, downloads and prepares its inputs, and returns the commands to time.
"""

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
FIRST_RELEASE = "8c7fcc6"
NUMPY = "numpy==2.5.5"
# Dependencies are named too, because pip would choose them by the host's markers.
WINDOWS_REQUIREMENTS = f"""torch==2.7.0 torchvision==0.22.0 msvc-runtime==14.51.36231 cutensor-cu12==2.9.0 {NUMPY}
    pillow==13.0.0 filelock fsspec jinja2 markupsafe mpmath==1.3.0 networkx setuptools sympy==1.14.0
    typing-extensions"""
RELEASE_TAGS = "win_amd64 win_arm64 manylinux_2_28_x86_64 manylinux_2_28_aarch64 macosx_14_0_arm64"
SHAPELY_TAGS = """win32 win_amd64 manylinux2014_x86_64 manylinux2014_aarch64 musllinux_1_2_x86_64 macosx_10_13_x86_64
    macosx_11_0_arm64"""
# With these flags, delvewheel looks at the DLLs that a wheel already holds, as wheelcheck does.
DELVEWHEEL_FLAGS = ["--ignore-existing", "--analyze-existing"]


class Commands(NamedTuple):
    """wheelcheck's arguments, and the peer's whole command. Both run in the scratch folder, and write to `out`."""

    arguments: list
    peer: list | None = None
    warm_cache: bool = False


def download(folder: str, tag: str, *requirements: str, python: str = "3.12") -> Path:
    """Downloads wheels into a folder of the store, unless an earlier run did, and returns that folder."""
    stamp = STORE / f"{folder}-{tag}-{python}.complete"
    if not stamp.exists():
        target = ["--no-deps", "--only-binary=:all:", "--platform", tag, "--python-version", python]
        command = [sys.executable, "-m", "pip", "download", "-qq", *target, "-d", STORE / folder, *requirements]
        subprocess.run(command, check=True)
        stamp.touch()
    return STORE / folder


def install(folder: str, requirement: str | Path) -> Path:
    """Gives a peer an environment of its own, and returns the folder of its programs."""
    stamp = STORE / f"{folder}.complete"
    if not stamp.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", STORE / folder], check=True)
        subprocess.run([STORE / folder / "bin" / "pip", "install", "-qq", requirement], check=True)
        stamp.touch()
    return STORE / folder / "bin"


def find_wheel(folder: Path, name: str) -> Path:
    return next(folder.glob(f"{name}-*.whl"))


def windows_wheel(name: str) -> Path:
    return find_wheel(download("windows", "win_amd64", *WINDOWS_REQUIREMENTS.split()), name)


def linux_scipy() -> Path:
    return find_wheel(download("linux", "manylinux_2_28_x86_64", "scipy==1.18.1", NUMPY), "scipy")


def offline_flags(wheel: Path) -> list:
    """Returns the flags that make wheelcheck take a wheel's dependencies from the wheel's own folder."""
    return ["--no-index", "-f", wheel.parent, "--python-version", "3.12"]


def audit_beside_delvewheel(name: str, *, warm_cache: bool = False) -> Commands:
    wheel = windows_wheel(name)
    delvewheel = ["delvewheel", "show", *DELVEWHEEL_FLAGS, wheel]
    return Commands(["audit", *offline_flags(wheel), wheel], delvewheel, warm_cache)


def audit_old_pandas(scratch: Path) -> Commands:
    folder = download("old-pandas", "win_amd64", "pandas==1.3.2", python="3.7.9")
    return Commands(["audit", "--no-deps", find_wheel(folder, "pandas")])


def audit_openmm(tag: str) -> Commands:
    wheel = find_wheel(download(f"openmm-{tag}", tag, "openmm==8.6.1", NUMPY), "openmm")
    return Commands(["audit", *offline_flags(wheel), wheel])


def repair_torch(scratch: Path, *, rewrite_dlls: bool) -> Commands:
    torch = windows_wheel("torch")
    with ZipFile(windows_wheel("msvc_runtime")) as archive:
        for name in archive.namelist():
            if name.endswith(".dll"):
                (scratch / Path(name).name).write_bytes(archive.read(name))

    wheel = torch
    if rewrite_dlls:
        wheel = remove_runtime_probe(torch, scratch)
    flags = ["--add-path", scratch, "-w", "out"]
    delvewheel = ["delvewheel", "repair", *DELVEWHEEL_FLAGS, *flags, torch]
    return Commands(["repair", *offline_flags(torch), *flags, wheel], delvewheel)


def remove_runtime_probe(torch: Path, scratch: Path) -> Path:
    """Returns a copy of torch that does not ask for msvcp140.dll by name.

    While it asks, a repair keeps that name and edits no DLL. Without the line, a repair edits them all.
    """
    with ZipFile(torch) as archive:
        code = archive.read("torch/__init__.py").replace(b'ctypes.CDLL("msvcp140.dll")', b"pass")
    changes = {"torch/__init__.py": NewMember(code, "torch/__init__.py")}
    copy = scratch / torch.name
    with closing(Wheel.open(torch)) as wheel, ThreadPoolExecutor() as pool, copy.open("wb") as sink:
        write_wheel(prepare(wheel, changes, BytesIO(), pool), sink)
    return copy


def audit_sample(scratch: Path) -> Commands:
    wheel = find_wheel(ROOT / "sample_wheels" / "dist", "sound")
    return Commands(["audit", wheel], ["delvewheel", "show", *DELVEWHEEL_FLAGS, wheel])


def audit_scipy(scratch: Path) -> Commands:
    scipy = linux_scipy()
    return Commands(["audit", *offline_flags(scipy), scipy], ["auditwheel", "show", scipy])


def repair_scipy(scratch: Path) -> Commands:
    scipy = linux_scipy()
    wheel = unrepair(scipy, scratch)
    libraries = scratch / "libraries"
    arguments = ["repair", *offline_flags(scipy), "--add-path", libraries, "-w", "out", wheel]
    auditwheel = ["env", f"LD_LIBRARY_PATH={libraries}", "auditwheel", "repair", "--plat", "manylinux_2_28_x86_64"]
    return Commands(arguments, [*auditwheel, "-w", "out", wheel])


def repair_av(scratch: Path) -> Commands:
    av = find_wheel(download("macos", "macosx_14_0_arm64", "av==19.1.0"), "av")
    wheel = unrepair(av, scratch)
    libraries = scratch / "libraries"
    arguments = ["repair", *offline_flags(av), "--add-path", libraries, "-w", "out", wheel]
    repairwheel = install("repairwheel", "repairwheel==0.8.0") / "repairwheel"
    return Commands(arguments, [repairwheel, "-l", libraries, "-o", "out", wheel])


def repair_huge_library(scratch: Path) -> Commands:
    # The library's bulk is half a gigabyte of hexadecimal digits, which deflate about as well as machine code.
    digits = random.Random(0)
    with (scratch / "bulk").open("w") as bulk:
        for _ in range(500):
            bulk.write(digits.randbytes(500_000).hex())
    source = '__asm__(".section .rodata\\n.incbin \\"bulk\\"\\n.text"); int core(void) { return 1; }'
    (scratch / "core.c").write_text(source)
    zig(scratch, "cc", "-target", "x86_64-linux-gnu", "-shared", "-nostdlib", "-s", "core.c", "-o", "libcore.so")

    # auditwheel refuses an extension that names no C library.
    extension = elf("_ext.abi3.so", needs={"libcore.so": ["core"], "libc.so.6": ["getpid@GLIBC_2.2.5"]})
    wheel = make_wheel(scratch, {"app/__init__.py": "", "app/_ext.abi3.so": extension}, tag="cp39-abi3-linux_x86_64")
    auditwheel = ["env", f"LD_LIBRARY_PATH={scratch}", "auditwheel", "repair", "-w", "out", wheel]
    return Commands(["repair", "--add-path", scratch, "-w", "out", wheel], auditwheel)


def audit_release(scratch: Path) -> Commands:
    for tag in RELEASE_TAGS.split():
        for python in ("3.12", "3.13"):
            release = download("release", tag, "scipy==1.18.1", "pandas==3.1.2", python=python)
            dependencies = download("release-needs", tag, NUMPY, "python-dateutil", "six", "tzdata", python=python)
    return Commands(["audit", "--no-index", "-f", dependencies, release])


def audit_shapely(scratch: Path) -> Commands:
    for tag in SHAPELY_TAGS.split():
        for python in ("3.10", "3.11", "3.12", "3.13"):
            release = download("shapely", tag, "shapely==2.1.1", python=python)
            dependencies = download("shapely-needs", tag, "numpy==2.2.6", python=python)
    arguments = ["audit", "--no-index", "-f", dependencies, *sorted(release.glob("*.whl"))]

    # The peer is the first release of wheelcheck, with a cache of its own.
    source = scratch / "source.zip"
    subprocess.run(["git", "archive", "-o", source, FIRST_RELEASE], cwd=ROOT, check=True)
    first_release = install(FIRST_RELEASE, source) / "wheelcheck"
    peer = ["env", "PYTHONPATH=", "WHEELCHECK_CACHE_DIR=their-cache", first_release, *arguments]
    return Commands(arguments, peer, warm_cache=True)


# A row starts with an empty cache, as a CI job does, unless its name says otherwise.
MAIN_ROWS: dict[str, Callable[[Path], Commands]] = {
    "audit a three-file wheel": audit_sample,
    "audit pandas 1.3.2 for Windows, with `--no-deps`": audit_old_pandas,
    "audit openmm 8.6.1 for Windows": lambda _: audit_openmm("win_amd64"),
    "audit openmm 8.6.1 for macOS": lambda _: audit_openmm("macosx_14_0_arm64"),
    "audit torch 2.7.0": lambda _: audit_beside_delvewheel("torch"),
    "audit torchvision 0.22.0 against torch": lambda _: audit_beside_delvewheel("torchvision"),
    "repair torch 2.7.0, vendoring the C++ runtime": lambda scratch: repair_torch(scratch, rewrite_dlls=False),
    "repair SciPy 1.18.1 for Linux, its repair undone": repair_scipy,
}
OTHER_ROWS: dict[str, Callable[[Path], Commands]] = {
    "audit torchvision 0.22.0, warm cache": lambda _: audit_beside_delvewheel("torchvision", warm_cache=True),
    "audit cutensor-cu12 2.9.0": lambda _: audit_beside_delvewheel("cutensor_cu12"),
    "audit SciPy 1.18.1 for Linux": audit_scipy,
    "audit 20 wheels of SciPy and pandas": audit_release,
    "audit 28 wheels of shapely 2.1.1, warm cache": audit_shapely,
    "repair torch 2.7.0, rewriting torch_cpu.dll": lambda scratch: repair_torch(scratch, rewrite_dlls=True),
    "repair PyAV 19.1.0 for macOS, its repair undone": repair_av,
    "repair a Linux wheel, vendoring a 500 MB library": repair_huge_library,
}
