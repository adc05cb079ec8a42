"""This module finds out who owns a file on Windows, where `os.stat` does not say."""

from __future__ import annotations

import ctypes
import sys
import tempfile
from pathlib import Path

assert sys.platform == "win32"

_SYSTEM = "S-1-5-18"
_ADMINISTRATORS = "S-1-5-32-544"
_SE_FILE_OBJECT = 1
_OWNER_SECURITY_INFORMATION = 1


def owner_of(path: Path) -> str:
    """Return the owner's security identifier, or "unknown" on a file system that records none."""
    security = ctypes.WinDLL("advapi32")
    kernel = ctypes.WinDLL("kernel32")
    owner = ctypes.c_void_p()
    descriptor = ctypes.c_void_p()
    text = ctypes.c_wchar_p()
    results = (ctypes.byref(owner), None, None, None, ctypes.byref(descriptor))
    if security.GetNamedSecurityInfoW(str(path), _SE_FILE_OBJECT, _OWNER_SECURITY_INFORMATION, *results):
        return "unknown"
    security.ConvertSidToStringSidW(owner, ctypes.byref(text))
    identifier = text.value or "unknown"
    kernel.LocalFree(text)
    kernel.LocalFree(descriptor)
    return identifier


def trusted_owners() -> set[str]:
    """Return the accounts that control the machine, and the one that owns what this process creates."""
    with tempfile.TemporaryDirectory() as folder:
        return {_SYSTEM, _ADMINISTRATORS, owner_of(Path(folder))}
