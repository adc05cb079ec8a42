"""This module describes what an iOS app with an embedded Python offers to an extension module."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from wheelcheck.binary.base import Binary
from wheelcheck.binary.macho import MachO
from wheelcheck.model import Floor
from wheelcheck.systems import macos
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.macos import MacSystem

PYTHON_FRAMEWORK = "@rpath/Python.framework/Python"

# The table of libc++ is by release of macOS. These are the releases of iOS that came with the same library, as
# libc++'s availability header pairs them. What is older than macOS 11 is in every iOS that Python runs on.
_SAME_LIBCXX = {
    (11, 0): (14, 0),
    (12, 0): (15, 0),
    (12, 3): (15, 3),
    (13, 3): (16, 3),
    (14, 0): (17, 0),
    (15, 0): (18, 0),
    (15, 4): (18, 4),
}
_SAME_NUMBER_SINCE = (26, 0)


def newer_symbols(binary: MachO) -> dict[str, tuple[int, int]]:
    """Returns the symbols that it needs of libc++ and that not every iOS has, each with its first release."""
    releases = {}
    for symbol, release in macos.newer_symbols(binary).items():
        if release >= _SAME_NUMBER_SINCE:
            releases[symbol] = release
        elif release in _SAME_LIBCXX:
            releases[symbol] = _SAME_LIBCXX[release]
    return releases


def oldest_ios(binary: MachO) -> tuple[int, int]:
    return max([binary.minimum_os or (0, 0), *newer_symbols(binary).values()])


class IosSystem(MacSystem):
    def stock(self, name: str) -> Supplied | None:
        if name == PYTHON_FRAMEWORK:
            return Supplied(name, "system")
        # Only the frameworks of macOS have versions.
        if ".framework/Versions/" in name:
            return None
        return super().stock(name)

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
