"""This module describes the libraries and symbols that a Linux machine with musl supplies."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence

from wheelcheck.binary.base import Binary
from wheelcheck.binary.elf import Elf
from wheelcheck.model import Floor
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.elf import ElfSystem, Home
from wheelcheck.systems.tables import table

LIBC = "libc.so"
ZLIB = "libz.so.1"
MUSL = re.compile(r"libc\.so|(libc\.musl|ld-musl)-\w+\.so\.1")
"""The names under which a binary that was built on musl needs it."""
FIRST_WITH_PACKED_RELOCATIONS = (1, 2, 4)

_RESERVED_PREFIXES = ("libc.", "libm.", "libdl.", "librt.", "libpthread.", "libutil.", "libxnet.")
# musl has no symbol versions, so only its release notes say when a function came.
_FIRST_RELEASES = {
    "_Fork": (1, 2, 2),
    "gettid": (1, 2, 2),
    "reallocarray": (1, 2, 2),
    "tcgetwinsize": (1, 2, 2),
    "tcsetwinsize": (1, 2, 2),
    "pthread_getname_np": (1, 2, 3),
    "qsort_r": (1, 2, 3),
    "preadv2": (1, 2, 5),
    "pwritev2": (1, 2, 5),
    "statx": (1, 2, 5),
}
# On 32-bit processors, the functions that take a time_t got new names when it grew to 64 bits.
_FIRST_WITH_TIME64 = (1, 2, 0)


def needs_musl(binary: Binary) -> bool:
    """Tell whether a file links to musl."""
    return any(MUSL.fullmatch(entry.library) for entry in binary.imports)


def is_reserved(name: str) -> bool:
    """Tell whether musl answers to this library name itself, without any search."""
    return name.startswith(_RESERVED_PREFIXES)


def defines(symbol: str) -> bool:
    """Tell whether the newest musl exports this symbol."""
    return symbol in table("linux.txt")["musl"]


def first_release(symbol: str) -> tuple[int, ...]:
    """Return the release that added a symbol, or an empty tuple if musl 1.1 had it or no musl does."""
    if symbol.endswith(("time64", "time64_r")) and defines(symbol):
        return _FIRST_WITH_TIME64
    return _FIRST_RELEASES.get(symbol, ())


def forbidden_in_zlib(symbols: Iterable[str]) -> list[str]:
    """Return those of the symbols that the musllinux policies do not promise of zlib."""
    return sorted(table("musllinux.txt")[ZLIB].intersection(symbols))


def oldest_musl(binaries: Sequence[Elf]) -> tuple[int, ...]:
    """Return the oldest release that loads these files, or an empty tuple if any does."""
    oldest: tuple[int, ...] = ()
    for binary in binaries:
        if binary.needs_packed_relocations:
            oldest = max(oldest, FIRST_WITH_PACKED_RELOCATIONS)
        for reference in binary.undefined:
            release = first_release(reference.name)
            if release > oldest and not any(other.has_export(reference.name) for other in binaries):
                oldest = release
    return oldest


class MuslSystem(ElfSystem):
    compares_versions = False

    @property
    def promised_libraries(self) -> Collection[str]:
        return (LIBC, ZLIB)

    def system_library(self, name: str) -> Supplied | None:
        if name == ZLIB or is_reserved(name) or MUSL.fullmatch(name):
            return Supplied(name, "system")
        return None

    def floor(self, binaries: Sequence[Binary]) -> Floor:
        needed = oldest_musl([binary for binary in binaries if isinstance(binary, Elf)])
        return Floor("musl", max(needed, self.target.floor or ()))

    def home_of(self, symbol: str, libraries: Collection[str]) -> Home | None:
        if defines(symbol):
            # Releases are not symbol versions, but a reference to a newer function has to be looked at too.
            return Home(LIBC, ".".join(map(str, first_release(symbol))))
        if ZLIB in libraries and symbol in table("linux.txt")[ZLIB]:
            return Home(ZLIB)
        return None

    def is_promised(self, home: Home) -> bool:
        return not home.version

    def is_beyond_tag(self, release: tuple[int, ...]) -> bool:
        """Tell whether the tag promises an older series. It names no patch release, so any 1.2.x fits musllinux_1_2."""
        return self.target.floor is not None and release[:2] > self.target.floor
