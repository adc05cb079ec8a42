"""The real machine that wheelcheck runs on. Only `doctor` and `repair` look at it."""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from wheelcheck.target.platforms import MACOS, WINDOWS, Platform
from wheelcheck.target.target import Target

_REDIST_FOLDERS = {"x86": "x86", "x86_64": "x64", "arm64": "arm64"}


def is_host(platform: Platform) -> bool:
    return sys.platform == platform.sys_platform


def host_tag() -> str:
    """The platform tag of the running Python."""
    tag = re.sub(r"[-.]", "_", sysconfig.get_platform())
    if is_host(MACOS):
        return f"macosx_11_0_{os.uname().machine}"
    return tag.replace("linux", "musllinux_1_2") if "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or "") else tag


def _configured(path: Path, depth: int = 0) -> Iterator[Path]:
    """The folders of ld.so.conf and of the files that it includes."""
    with suppress(OSError, ValueError):
        for line in (raw.partition("#")[0].strip() for raw in path.read_text(errors="replace").splitlines()):
            if line.startswith("include") and depth < 8:
                pattern = path.parent / line.removeprefix("include").strip()
                for included in sorted(pattern.parent.glob(pattern.name)):
                    yield from _configured(included, depth + 1)
            else:
                yield from (Path(folder) for folder in line.split(":") if folder.startswith("/"))


def variable_folders(*names: str) -> list[Path]:
    return [
        Path(folder.strip('"')) for name in names for folder in os.environ.get(name, "").split(os.pathsep) if folder
    ]


def system_folders(target: Target) -> list[Path] | None:
    """Where the host's loader finds the system's libraries; None if the host is another operating system."""
    if not is_host(target.platform):
        return None
    if target.platform is WINDOWS:
        root = Path(os.environ.get("SYSTEMROOT", "C:\\Windows"))
        return [root / "SysWOW64" if target.bits == 32 and (root / "SysWOW64").is_dir() else root / "System32"]
    if target.platform is MACOS:
        return [*variable_folders("DYLD_FALLBACK_LIBRARY_PATH"), Path("/usr/local/lib")]
    configurations = (Path("/etc/ld.so.conf"), *Path("/etc").glob("ld-musl-*.path"))
    defaults = map(Path, ("/lib64", "/usr/lib64", "/lib", "/usr/local/lib", "/usr/lib"))
    return [*(folder for path in configurations for folder in _configured(path)), *defaults]


def redistributable_folders(target: Target) -> list[Path]:
    """Where Visual Studio keeps the C++ runtime."""
    programs = filter(None, map(os.environ.get, ("ProgramFiles", "ProgramFiles(x86)")))
    studios = (found for root in programs for found in Path(root).glob("Microsoft Visual Studio/*/*/VC/Redist/MSVC/*"))
    roots = (*variable_folders("VCToolsRedistDir"), *sorted(studios))
    return [folder for root in roots for folder in sorted(root.glob(f"{_REDIST_FOLDERS[target.arch]}/Microsoft.VC*"))]


def listing(folders: Iterable[Path], platform: Platform) -> dict[str, Path]:
    """The first file of each name."""
    found: dict[str, Path] = {}
    for folder in folders:
        with suppress(OSError):
            for name in sorted(os.listdir(folder)):
                found.setdefault(name.lower() if platform.ignores_case else name, folder / name)
    return found


def beside(library: Path, suffix: str) -> Path | None:
    """Return the file beside a DLL that has its name with another suffix, in any case."""
    path = listing([library.parent], WINDOWS).get(library.stem.lower() + suffix)
    return path if path and path.is_file() else None
