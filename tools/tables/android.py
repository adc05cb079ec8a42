"""This module derives Android's public libraries, and the first API level of each symbol of its C library."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tools.tables.common import write_groups

_FIRST_LEVEL = 21
_ARCHITECTURES = {"arm": "armv7l", "arm64": "arm64", "x86": "x86", "x86_64": "x86_64"}
_MAPS = {"libc.so": "libc/libc.map.txt", "libm.so": "libm/libm.map.txt", "libdl.so": "libdl/libdl.map.txt"}
_NOT_FOR_APPS = {"apex", "llndk", "platform-only"}
# auditwheel's policy leaves these out. The levels are those of the NDK's meta/system_libs.json.
_BEYOND_THE_POLICY = {
    "libGLESv3.so": 21,
    "libstdc++.so": 21,
    "libnativewindow.so": 26,
    "libamidi.so": 29,
    "libbinder_ndk.so": 29,
    "libicu.so": 31,
    "libnativehelper.so": 31,
}


def derive(bionic: Path, policies: Path) -> None:
    """`bionic` is a checkout of bionic, and `policies` is auditwheel's android-policy.json."""
    groups = defaultdict(set)
    for library, level in _public_libraries(policies).items():
        groups[f"libraries {level}"].add(library)
    for library, path in _MAPS.items():
        for symbol, marks in _symbols(bionic / path):
            for level, architectures in _levels(marks).items():
                groups[f"{library} {level} {' '.join(architectures)}"].add(symbol)
    write_groups("android.txt", groups)


def _public_libraries(policies: Path) -> dict[str, int]:
    levels = dict(_BEYOND_THE_POLICY)
    for policy in json.loads(policies.read_bytes()):
        if match := re.fullmatch(r"android_(\d+)", policy["name"]):
            level = int(match[1])
            for library in policy["lib_whitelist"]:
                if not library.endswith("_python.so"):
                    levels[library] = min(level, levels.get(library, level))
    return levels


def _symbols(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each symbol that apps may use, with the marks of its block and then its own."""
    block_marks = []
    public = False
    for line in path.read_text(encoding="utf-8").splitlines():
        code, _, comment = line.partition("#")
        if block := re.fullmatch(r"(\w+) \{", code.strip()):
            block_marks = comment.split()
            public = not block[1].endswith(("_PRIVATE", "_PLATFORM"))
        elif symbol := re.fullmatch(r"(\w+);", code.strip()):
            marks = block_marks + comment.split()
            if public and _NOT_FOR_APPS.isdisjoint(marks):
                yield symbol[1], marks


def _levels(marks: list[str]) -> dict[int, list[str]]:
    """Return the architectures that have a symbol, by the level from which they do."""
    values = dict(mark.split("=") for mark in marks if "=" in mark)
    only_on = [mark for mark in marks if mark in (*_ARCHITECTURES, "riscv64")]
    levels = defaultdict(list)
    for name, architecture in _ARCHITECTURES.items():
        if name in only_on or not only_on:
            level = values.get(f"introduced-{name}") or values.get("introduced") or _FIRST_LEVEL
            levels[max(int(level), _FIRST_LEVEL)].append(architecture)
    return levels
