"""This module tells what each manylinux tag promises.

A policy is named by the minor version of its glibc. It lists the libraries that every such system has, and the newest
symbol version of each series. GLIBCXX_3.4.19 is number (3, 4, 19) of the series GLIBCXX. A version without a number,
such as GLIBC_PRIVATE, is a series of its own.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from wheelcheck.systems.tables import DATA

_ANY_MINOR = 999
_SYSTEM_SERIES = ("GLIBC_", "CXXABI", "GLIBCXX", "LIBATOMIC", "ZLIB")
"""A series that starts so belongs to the system's libraries, and is promised only if the policy lists it."""


class _Policy(NamedTuple):
    """This record is an entry of data/manylinux.json."""

    adds: list[str]
    """The libraries that no earlier policy has."""
    newest: dict[str, str]
    """For each machine, the newest version of each series, joined by spaces."""
    forbids: dict[str, str]
    """For some libraries, the symbols that may be absent, joined by spaces."""


class _Version(NamedTuple):
    series: str
    number: tuple[int, ...]


@cache
def _policies() -> dict[int, _Policy]:
    """Return the policies by their minor version of glibc, the oldest first."""
    entries = json.loads((DATA / "manylinux.json").read_bytes())
    return {int(minor): _Policy(**entry) for minor, entry in entries.items()}


def policy_floors(machine: str) -> list[int]:
    """Return the minor versions of glibc that have a policy for this machine, the oldest first."""
    return [minor for minor, policy in _policies().items() if _policy_machine(machine) in policy.newest]


def _policy_machine(machine: str) -> str:
    # ARMv6 has no policies of its own, and the symbol versions of ARMv7.
    if machine == "armv6l":
        return "armv7l"
    return machine


def _policy_for(machine: str, minor: int | None) -> int:
    """Choose the policy of a tag. A tag between two policies gets the later one."""
    floors = policy_floors(machine)
    if minor is not None:
        for floor in floors:
            if floor >= minor:
                return floor
    return floors[-1]


@cache
def _parse(version: str) -> _Version:
    series, _, number = version.rpartition("_")
    if not re.fullmatch(r"\d{1,9}(\.\d{1,9})*", number):
        return _Version(version, ())
    return _Version(series, tuple(map(int, number.split("."))))


def highest_of_each_series(versions: Iterable[str]) -> list[str]:
    highest = {}
    for version in sorted(versions, key=_parse):
        highest[_parse(version).series] = version
    return list(highest.values())


class Manylinux:
    """This class holds the libraries and symbol versions of one tag. Without a `minor`, any glibc is allowed."""

    def __init__(self, machine: str, minor: int | None) -> None:
        chosen = _policy_for(machine, minor)
        policy = _policies()[chosen]
        self.libraries: set[str] = set()
        for floor, earlier in _policies().items():
            if floor <= chosen:
                self.libraries.update(earlier.adds)
        self._forbidden = {library: set(names.split()) for library, names in policy.forbids.items()}
        self._is_plain_linux = minor is None
        self._is_past_all_policies = minor is None or minor > chosen

        self.newest = dict(map(_parse, policy.newest[_policy_machine(machine)].split()))
        """The newest number of each series."""
        if minor != chosen:
            # Whichever policy it borrows, a tag promises only its own glibc.
            self.newest["GLIBC"] = (2, minor or _ANY_MINOR)

    def exceeds(self, version: str) -> bool:
        """Tell whether a symbol version is newer than the tag promises."""
        if version == "GLIBC_PRIVATE":
            # These symbols may change in any release of glibc, so not even a tag beyond the policies promises them.
            return not self._is_plain_linux
        series, number = _parse(version)
        if self._is_past_all_policies and series != "GLIBC":
            return False
        if series in self.newest:
            return number > self.newest[series]
        return series.startswith(_SYSTEM_SERIES)

    def forbidden(self, library: str, symbols: Iterable[str]) -> list[str]:
        """Return the symbols that some systems of this policy leave out of the library, whatever their version."""
        if library not in self._forbidden:
            return []
        return sorted(self._forbidden[library].intersection(symbols))

    def beyond(self, versions: Iterable[str]) -> list[str]:
        """Return the highest version of each series that the tag does not promise."""
        return highest_of_each_series(filter(self.exceeds, versions))
