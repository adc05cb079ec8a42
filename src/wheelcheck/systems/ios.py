"""This module describes what an iOS app with an embedded Python offers to an extension module."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from wheelcheck.binary.base import Binary
from wheelcheck.binary.macho import MachO
from wheelcheck.model import Floor
from wheelcheck.systems import macos
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.macos import MacSystem

PYTHON_FRAMEWORK = "@rpath/Python.framework/Python"
_PUBLIC_FRAMEWORK = re.compile(r"/System/Library/Frameworks/(\w+)\.framework/\1")
_MACOS_FRAMEWORK = ".framework/Versions/"

# The tables and dyld's rules are by release of macOS. Apple ships the same libraries in both systems: iOS 14 to 18
# have those of macOS 11 to 15, and from 26 on the numbers are equal.
_FIRST_PAIRED_MACOS = 11
_AHEAD_OF_MACOS = 3
_SAME_NUMBER_SINCE = 26
_LAST_MACOS_10 = (10, 15)


def macos_beside(release: tuple[int, int]) -> tuple[int, int]:
    """Return the release of macOS that came with this one of iOS."""
    major, minor = release
    if major >= _SAME_NUMBER_SINCE or major == 0:
        return release
    return max((major - _AHEAD_OF_MACOS, minor), _LAST_MACOS_10)


def newer_symbols(binary: MachO) -> dict[str, tuple[int, int]]:
    """Return what a file needs of libSystem and libc++ that not every iOS has, with the first release that may."""
    releases = {}
    for symbol, (major, minor) in macos.newer_symbols(binary).items():
        if major >= _SAME_NUMBER_SINCE:
            releases[symbol] = (major, minor)
        elif major >= _FIRST_PAIRED_MACOS:
            releases[symbol] = (major + _AHEAD_OF_MACOS, minor)
    return releases


def oldest_ios(binary: MachO) -> tuple[int, int]:
    return max([binary.minimum_os or (0, 0), *newer_symbols(binary).values()])


class IosSystem(MacSystem):
    def system_library(self, name: str) -> Supplied | None:
        """Take any public framework as present, since no list of those of iOS is at hand."""
        if name == PYTHON_FRAMEWORK or _PUBLIC_FRAMEWORK.fullmatch(name):
            return Supplied(name, "system")
        if _MACOS_FRAMEWORK in name:
            return None
        return super().system_library(name)

    def may_have(self, name: str) -> bool:
        return _MACOS_FRAMEWORK not in name and super().may_have(name)

    def may_define(self, symbol: str) -> bool:
        return macos.system_defines(f"_{symbol}", ())

    def floor(self, binaries: Sequence[Binary]) -> Floor:
        releases = [oldest_ios(binary) for binary in binaries if isinstance(binary, MachO)]
        return Floor(self.title, max(releases, default=()))

    def imported_names(self, binary: Binary) -> Iterable[str]:
        names = list(super().imported_names(binary))
        for entry in binary.imports:
            if entry.library == PYTHON_FRAMEWORK:
                names += [symbol.removeprefix("_") for symbol in entry.symbols]
        return names
