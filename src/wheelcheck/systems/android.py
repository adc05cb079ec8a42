"""This module describes what an Android device offers to an app, by API level."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from enum import Enum
from functools import cache
from typing import ClassVar

from wheelcheck.binary.base import Binary
from wheelcheck.binary.elf import Elf
from wheelcheck.model import Floor
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.elf import ElfSystem, Home
from wheelcheck.systems.tables import table

FIRST_LEVEL = 21
"""No Python runs on anything older, so the tables begin here."""
LARGEST_PAGE = 16 << 10
BIONIC = ("libc.so", "libm.so", "libdl.so")
"""The libraries whose symbols are listed by level."""
STABLE_PYTHON = "libpython3.so"
_BESIDE_PYTHON = ("libcrypto_python.so", "libssl_python.so", "libsqlite3_python.so")

# The other libraries have no list of symbols. These are the names that each may define.
_NAME_SPACES = {
    "libaaudio.so": r"AAudio",
    "libamidi.so": r"AMidi",
    "libandroid.so": r"A[A-Z]|android_",
    "libbinder_ndk.so": r"A[A-Z]",
    "libcamera2ndk.so": r"AC[a-z]",
    "libEGL.so": r"egl[A-Z]",
    "libGLESv1_CM.so": r"gl[A-Z]",
    "libGLESv2.so": r"gl[A-Z]",
    "libGLESv3.so": r"gl[A-Z]",
    "libicu.so": r"u[a-z0-9]*_",
    "libjnigraphics.so": r"AndroidBitmap_|AImageDecoder",
    "liblog.so": r"__android_log_",
    "libmediandk.so": r"AMedia|AMEDIA|AImage",
    "libnativehelper.so": r"JNI_|AFileDescriptor_",
    "libnativewindow.so": r"ANativeWindow|AHardwareBuffer",
    "libneuralnetworks.so": r"ANeuralNetworks",
    "libOpenMAXAL.so": r"xa[A-Z]|XA_",
    "libOpenSLES.so": r"sl[A-Z]|SL_",
    "libstdc++.so": r"_Z[nd][wal]|_ZSt7nothrow|__cxa_(guard|pure)_",
    "libsync.so": r"sync_",
    "libvulkan.so": r"vk[A-Z]",
    "libz.so": r"z(lib|Error)|gz|(in|de)flate|(un)?compress|crc32|adler32|get_crc_table",
    "libcrypto_python.so": r"[A-Z][A-Z0-9]+_|OpenSSL_|[a-z]2[a-z]_",
    "libssl_python.so": r"(SSL|D?TLS(v\w+?)?|BIO|OPENSSL|PEM|ERR)_|[di]2[di]_SSL",
    "libsqlite3_python.so": r"sqlite3",
}


class Feature(Enum):
    """A feature is something in an ELF file that only a later linker understands. It has that linker's level."""

    GNU_HASH = "a GNU hash table alone", 23
    RUN_PATH = "DT_RUNPATH", 24
    THREAD_LOCAL_STORAGE = "ELF thread-local storage", 29
    PACKED_RELOCATIONS = "DT_RELR relocations", 30

    def __init__(self, description: str, level: int) -> None:
        self.description = description
        self.level = level


def features_of(binary: Elf) -> list[Feature]:
    """Return the features without which the file does not load. Whether it needs its run path depends on the load."""
    features = []
    if not binary.has_sysv_hash:
        features.append(Feature.GNU_HASH)
    if binary.has_thread_local_data:
        features.append(Feature.THREAD_LOCAL_STORAGE)
    if binary.needs_packed_relocations:
        features.append(Feature.PACKED_RELOCATIONS)
    return features


@cache
def public_libraries() -> dict[str, int]:
    """Return the first API level of each system library that an app may load."""
    levels = {}
    for heading, names in table("android.txt").items():
        kind, level, *_ = heading.split()
        if kind == "libraries":
            levels.update(dict.fromkeys(names, int(level)))
    return levels


@cache
def bionic_symbols(arch: str) -> dict[str, Home]:
    """Return the library of each symbol, with its first API level as the version."""
    homes = {}
    for heading, names in table("android.txt").items():
        library, level, *architectures = heading.split()
        if arch in architectures:
            homes.update(dict.fromkeys(names, Home(library, level)))
    return homes


class AndroidSystem(ElfSystem):
    classes: ClassVar = {
        "driver": r"libopencl\.so",
        "runtime": r"libc\+\+_shared\.so",
        "python": ElfSystem.classes["python"],
    }

    @property
    def python_library(self) -> str:
        return self.target.expand("libpython{x}.{y}{t}.so")

    @property
    def promised_libraries(self) -> Collection[str]:
        return [name for name, level in public_libraries().items() if self.promises(level)]

    def promises(self, level: int) -> bool:
        """Tell whether every device that the tag names has this API level."""
        return self.target.floor is None or level <= max(self.target.floor[0], FIRST_LEVEL)

    def system_library(self, name: str) -> Supplied | None:
        """Return a public library of any level, or one that comes with Python."""
        if name in public_libraries() or name in (self.python_library, STABLE_PYTHON, *_BESIDE_PYTHON):
            return Supplied(name, "system")
        return None

    def home_of(self, symbol: str, libraries: Collection[str]) -> Home | None:
        home = bionic_symbols(self.target.arch).get(symbol)
        # Unlike libc, libm is seen only by a load that needs it. Python does, and so do the other system libraries.
        sees_libm = any(name not in ("libc.so", "libdl.so") for name in libraries)
        if home and (home.library != "libm.so" or sees_libm):
            return home
        if "libssl_python.so" in libraries:
            libraries = [*libraries, "libcrypto_python.so"]
        if any(self.is_a("python", name) for name in libraries):
            libraries = [*libraries, "liblog.so"]
        for library in sorted(libraries):
            if library in _NAME_SPACES and re.match(_NAME_SPACES[library], symbol):
                return Home(library)
        return None

    def may_define(self, symbol: str) -> bool:
        return symbol in bionic_symbols(self.target.arch)

    def is_promised(self, home: Home) -> bool:
        return not home.version or self.promises(int(home.version))

    def floor(self, binaries: Sequence[Binary]) -> Floor:
        elves = [binary for binary in binaries if isinstance(binary, Elf)]
        shipped = {binary.soname for binary in elves}
        symbols = bionic_symbols(self.target.arch)
        levels = [FIRST_LEVEL]
        for binary in elves:
            levels.append(binary.android_level)
            levels += [feature.level for feature in features_of(binary)]
            for entry in binary.imports:
                levels.append(public_libraries().get(entry.library, FIRST_LEVEL))
                if binary.runpath and entry.library in shipped:
                    levels.append(Feature.RUN_PATH.level)
            for reference in binary.undefined:
                if reference.name in symbols and not any(other.has_export(reference.name) for other in elves):
                    levels.append(int(symbols[reference.name].version))
        return Floor("Android API", (max(levels),))
