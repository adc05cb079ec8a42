"""This module works out the platform that a binary is for, where no tag says."""

from __future__ import annotations

from wheelcheck.binary.base import Binary
from wheelcheck.target.platforms import LINUX, MACOS, PYODIDE, WINDOWS
from wheelcheck.target.target import parse_platform_tag

_WINDOWS_TAGS = {"x86": "win32", "x86_64": "win_amd64", "arm64": "win_arm64"}
_MACOS_TAGS = {"x86_64": "macosx_11_0_x86_64", "arm64": "macosx_11_0_arm64"}


def tag_for(binary: Binary) -> str | None:
    """Return a platform tag for the file, or None for a processor that is not modelled."""
    if binary.format == WINDOWS.binary_format:
        return _WINDOWS_TAGS.get(binary.arch)
    if binary.format == PYODIDE.binary_format:
        # Nothing in a module says which ABI it is for.
        return None
    if binary.format == MACOS.binary_format:
        return _MACOS_TAGS.get(binary.arch)
    from wheelcheck.systems.musl import needs_musl

    family = "musllinux_1_2" if needs_musl(binary) else "linux"
    tag = f"{family}_{LINUX.machines.get(binary.arch, binary.arch)}"
    if parse_platform_tag(tag) is None:
        return None
    return tag
