"""This module tells which symbols each CPython exports, and which of them are in the stable ABI.

The table of exports has a "source" for each of Linux, macOS and Windows, and one for Windows' python3.dll.
"""

from __future__ import annotations

from functools import cache

from wheelcheck.systems.tables import by_python, table
from wheelcheck.target.platforms import PLATFORMS
from wheelcheck.target.target import PythonBuild, Target

FORWARDER = "python3.dll"
"""This source lists what the stable ABI's library forwards on Windows."""
PREFIXES = ("Py", "_Py", "GraalPy")
_BORROWED_SOURCES = {platform.name: platform.python_like for platform in PLATFORMS if platform.python_like}
# The tables are of 64-bit builds.
_ONLY_32_BITS = frozenset({"PyOS_CheckStack", "_Py_force_double"})


def _family(name: str) -> str:
    """Return the first word of a symbol, such as "PyErr" for PyErr_Clear and for _PyErr_Format."""
    return name.lstrip("_").partition("_")[0]


@cache
def _every_symbol() -> frozenset[str]:
    return frozenset().union(*table("python.txt").values())


@cache
def _families() -> frozenset[str]:
    return frozenset(map(_family, _every_symbol()))


def has_table(target: Target) -> bool:
    """Tell whether the exports of the target's Python are known."""
    return target.implementation == "cpython" and bool(by_python("python.txt").of("linux", target.build))


def belongs_to_python(target: Target, name: str) -> bool:
    """Tell by its name alone whether a symbol is Python's, so that it holds for a later Python's symbols too.

    PyErr_Anything is, and PyQt_anything is not.
    """
    if not name.startswith(PREFIXES):
        return False
    if not has_table(target):
        return True
    # PyInit_NAME is an extension module's own function.
    family = _family(name)
    return family != "PyInit" and family in _families()


def was_ever_exported(name: str) -> bool:
    return name in _every_symbol()


def lacking(source: str, build: PythonBuild, names: frozenset[str]) -> frozenset[str]:
    """Return the names that this Python does not export. `source` is a platform's name, or `FORWARDER`."""
    symbols = by_python("python.txt")
    if exported := symbols.of(_BORROWED_SOURCES.get(source, source), build):
        return names - exported - _ONLY_32_BITS

    # Without a table, the exports are estimated from this source's previous version and from Linux's.
    earlier = symbols.of(source, build._replace(minor=build.minor - 1))
    if not earlier or not symbols.of("linux", PythonBuild(build.minor)):
        return frozenset()
    if source == FORWARDER:
        return names - earlier - _stable_abi(build.minor)
    # A private name that no table has may be new, and only in this system or only in the free-threaded build.
    judged = {name for name in names if not name.startswith("_") or was_ever_exported(name)}
    return frozenset(judged - _estimated_exports(source, build) - _ONLY_32_BITS)


@cache
def _estimated_exports(source: str, build: PythonBuild) -> frozenset[str]:
    """Return what a Python without a table exports, if it differs from Linux's as it did one version earlier."""
    symbols = by_python("python.txt")
    on_linux = symbols.of("linux", PythonBuild(build.minor))
    earlier_on_linux = symbols.of("linux", PythonBuild(build.minor - 1))
    earlier = symbols.of(source, build._replace(minor=build.minor - 1))
    only_on_linux = {name for name in earlier_on_linux - earlier if not name.startswith("_")}
    return (on_linux - only_on_linux) | (earlier - earlier_on_linux) | _added_to_stable_abi(build.minor)


def _added_to_stable_abi(minor: int) -> frozenset[str]:
    return _stable_abi(minor) - _stable_abi(minor - 1)


@cache
def _stable_abi(minor: int) -> frozenset[str]:
    """Return the stable ABI of a Python. The table's headings are the minor versions that added the names."""
    additions = [members for added, members in table("stable-abi.txt").items() if int(added) <= minor]
    return frozenset().union(*additions)


def outside_stable_abi(minor: int, names: frozenset[str]) -> frozenset[str]:
    """Return the names that the stable ABI of this Python does not hold."""
    if minor > max(map(int, table("stable-abi.txt"))):
        # A Python that is newer than the table may have added any name that is unknown.
        names &= _every_symbol()
    return names - _stable_abi(minor)


def stable_since(name: str) -> int | None:
    """Return the minor version that added a name to the stable ABI, or None if none did."""
    for added, members in table("stable-abi.txt").items():
        if name in members:
            return int(added)
    return None
