"""This module finds the libraries of the host. Only `doctor` and `repair` look at them."""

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
    """Return the platform tag of the running Python."""
    tag = re.sub(r"[-.]", "_", sysconfig.get_platform())
    if is_host(MACOS):
        return f"macosx_11_0_{os.uname().machine}"
    triplet = sysconfig.get_config_var("HOST_GNU_TYPE") or ""
    if "musl" in triplet:
        return tag.replace("linux", "musllinux_1_2")
    return tag


def _configured(path: Path, depth: int = 0) -> Iterator[Path]:
    """Yield the folders that ld.so.conf lists, and those of the files that it includes."""
    with suppress(OSError, ValueError):
        for raw_line in path.read_text(errors="replace").splitlines():
            line = raw_line.partition("#")[0].strip()
            if line.startswith("include") and depth < 8:
                pattern = path.parent / line.removeprefix("include").strip()
                for included in sorted(pattern.parent.glob(pattern.name)):
                    yield from _configured(included, depth + 1)
            else:
                for folder in line.split(":"):
                    if folder.startswith("/"):
                        yield Path(folder)


def variable_folders(*names: str) -> list[Path]:
    """Return the folders that these environment variables list, as PATH does."""
    folders = []
    for name in names:
        for folder in os.environ.get(name, "").split(os.pathsep):
            if folder:
                folders.append(Path(folder.strip('"')))
    return folders


def system_folders(target: Target) -> list[Path] | None:
    """Return where the host's loader finds system libraries, or None if the host is another operating system."""
    if not is_host(target.platform):
        return None
    if target.platform is WINDOWS:
        root = Path(os.environ.get("SYSTEMROOT", "C:\\Windows"))
        if target.bits == 32 and (root / "SysWOW64").is_dir():
            return [root / "SysWOW64"]
        return [root / "System32"]
    if target.platform is MACOS:
        return [*variable_folders("DYLD_FALLBACK_LIBRARY_PATH"), Path("/usr/local/lib")]
    folders: list[Path] = []
    for configuration in (Path("/etc/ld.so.conf"), *Path("/etc").glob("ld-musl-*.path")):
        folders += _configured(configuration)
    folders += map(Path, ("/lib64", "/usr/lib64", "/lib", "/usr/local/lib", "/usr/lib"))
    return folders


def redistributable_folders(target: Target) -> list[Path]:
    """Return the folders where Visual Studio keeps the C++ runtime for the target's architecture."""
    studios: list[Path] = []
    for variable in ("ProgramFiles", "ProgramFiles(x86)"):
        if programs := os.environ.get(variable):
            studios += Path(programs).glob("Microsoft Visual Studio/*/*/VC/Redist/MSVC/*")
    folders = []
    for root in variable_folders("VCToolsRedistDir") + sorted(studios):
        folders += sorted(root.glob(f"{_REDIST_FOLDERS[target.arch]}/Microsoft.VC*"))
    return folders


def listing(folders: Iterable[Path], platform: Platform) -> dict[str, Path]:
    """Return the first file of each name in the folders. The names are in lower case if the platform ignores case."""
    found: dict[str, Path] = {}
    for folder in folders:
        with suppress(OSError):
            for name in sorted(os.listdir(folder)):
                key = name.lower() if platform.ignores_case else name
                found.setdefault(key, folder / name)
    return found


def beside(library: Path, suffix: str) -> Path | None:
    """Return the file beside a DLL that has its name with another suffix, in any case."""
    path = listing([library.parent], WINDOWS).get(library.stem.lower() + suffix)
    if path is None or not path.is_file():
        return None
    return path
