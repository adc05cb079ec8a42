"""What each CPython exports, and the stable ABI."""

from __future__ import annotations

from functools import cache

from wheelcheck.systems.tables import by_python, table
from wheelcheck.target.platforms import PLATFORMS
from wheelcheck.target.target import PythonBuild, Target

FORWARDER = "python3.dll"
"""A source of symbols beside the three systems: what the stable ABI's library forwards on Windows."""
PREFIXES = ("Py", "_Py", "GraalPy")
_BORROWED = {platform.name: platform.python_like for platform in PLATFORMS if platform.python_like}
# The tables are of 64-bit builds.
_ONLY_32_BITS = frozenset({"PyOS_CheckStack", "_Py_force_double"})


def _family(name: str) -> str:
    return name.lstrip("_").partition("_")[0]


@cache
def _every_symbol() -> frozenset[str]:
    return frozenset().union(*table("python.txt").values())


@cache
def _families() -> frozenset[str]:
    return frozenset(map(_family, _every_symbol()))


def has_table(target: Target) -> bool:
    return target.implementation == "cpython" and bool(by_python("python.txt").of("linux", target.build))


def belongs_to_python(target: Target, name: str) -> bool:
    """By its name alone, so that it holds for the symbols of a later Python too. PyErr_Any does, and PyQt_any not."""
    if not name.startswith(PREFIXES):
        return False
    is_known = _family(name) != "PyInit" and (was_ever_exported(name) or _family(name) in _families())
    return is_known or not has_table(target)


def was_ever_exported(name: str) -> bool:
    return name in _every_symbol()


def lacking(source: str, build: PythonBuild, names: frozenset[str]) -> frozenset[str]:
    """Those that this Python does not export. `source` is a platform's name, or `FORWARDER`."""
    symbols = by_python("python.txt")
    if exported := symbols.of(_BORROWED.get(source, source), build):
        return names - exported - _ONLY_32_BITS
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
    """Returns what a Python without a table exports, if it differs from Linux's as it did one version earlier."""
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
    return frozenset().union(*(members for added, members in table("stable-abi.txt").items() if int(added) <= minor))


def outside_stable_abi(minor: int, names: frozenset[str]) -> frozenset[str]:
    """Those that the stable ABI of this Python does not hold."""
    if minor > max(map(int, table("stable-abi.txt"))):
        names &= _every_symbol()
    return names - _stable_abi(minor)


def stable_since(name: str) -> int | None:
    return next((int(added) for added, members in table("stable-abi.txt").items() if name in members), None)
