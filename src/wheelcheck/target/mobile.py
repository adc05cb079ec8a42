"""This module reads the platform tags of Android (PEP 738), iOS (PEP 730) and Pyodide (PEP 783)."""

from __future__ import annotations

import re
from typing import NamedTuple


class PyodideAbi(NamedTuple):
    """An ABI of Pyodide fixes the versions of both Python and Emscripten."""

    version: tuple[int, int]
    python: tuple[int, int]
    emscripten: str
    has_run_paths: bool = True
    has_wasm_exceptions: bool = True

    def __str__(self) -> str:
        return f"{self.version[0]}_{self.version[1]}"

    @property
    def tags(self) -> tuple[str, ...]:
        """Return the platform tags that this ABI installs, the best first."""
        emscripten = self.emscripten.replace(".", "_")
        return f"pyemscripten_{self}_wasm32", f"pyodide_{self}_wasm32", f"emscripten_{emscripten}_wasm32"


PYODIDE_ABIS = (
    PyodideAbi((2024, 0), (3, 12), "3.1.58", has_run_paths=False, has_wasm_exceptions=False),
    PyodideAbi((2025, 0), (3, 13), "4.0.9"),
    PyodideAbi((2026, 0), (3, 14), "5.0.3"),
    PyodideAbi((2026, 5), (3, 15), "6.0.5"),
)
_PYODIDE_BY_TAG = {tag: abi for abi in PYODIDE_ABIS for tag in abi.tags}

ANDROID_ABIS = {"arm64": "arm64_v8a", "x86_64": "x86_64", "armv7l": "armeabi_v7a", "x86": "x86"}
"""How Android's tags spell each architecture."""
FIRST_IOS_SIMULATOR_ON_ARM = (14, 0)

_ANDROID_TAG = re.compile(r"android_(\d{1,3})_(\w+)")
_IOS_TAG = re.compile(r"ios_(\d{1,3})_(\d{1,3})_(?:(arm64)_iphoneos|(arm64|x86_64)_iphonesimulator)")


class MobileTag(NamedTuple):
    family: str
    floor: tuple[int, int]
    """Android's API level and 0, the version of iOS, or Pyodide's ABI."""
    arch: str


def parse_mobile_tag(tag: str) -> MobileTag | None:
    """Parse a platform tag. Return None for another system, and for a processor or ABI that is not modelled."""
    if android := _ANDROID_TAG.fullmatch(tag):
        for arch, spelling in ANDROID_ABIS.items():
            if spelling == android[2]:
                return MobileTag("android", (int(android[1]), 0), arch)
    if ios := _IOS_TAG.fullmatch(tag):
        return MobileTag("ios", (int(ios[1]), int(ios[2])), ios[3] or ios[4])
    if tag in _PYODIDE_BY_TAG:
        return MobileTag("pyodide", _PYODIDE_BY_TAG[tag].version, "wasm32")
    return None


def pyodide_abi(tag: str) -> PyodideAbi:
    """Return the ABI of a tag that `parse_mobile_tag` has accepted as Pyodide's."""
    return _PYODIDE_BY_TAG[tag]


def ios_sdk(tag: str) -> str:
    """Return "iphoneos" or "iphonesimulator"."""
    return tag.rpartition("_")[2]


def is_ios_simulator(tag: str) -> bool:
    return ios_sdk(tag) == "iphonesimulator"
