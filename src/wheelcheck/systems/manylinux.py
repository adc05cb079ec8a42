"""What each manylinux policy promises."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from wheelcheck.systems.tables import DATA


@cache
def _policies() -> dict[int, Any]:
    """By glibc's minor version."""
    return {int(minor): policy for minor, policy in json.loads((DATA / "manylinux.json").read_bytes()).items()}


def policy_floors(machine: str) -> list[int]:
    return [minor for minor, policy in _policies().items() if _policy_machine(machine) in policy["newest"]]


def _policy_machine(machine: str) -> str:
    """ARMv6 has no policies of its own, and the symbol versions of ARMv7."""
    return "armv7l" if machine == "armv6l" else machine


@cache
def _split(version: str) -> tuple[str, tuple[int, ...]]:
    series, _, number = version.rpartition("_")
    if not re.fullmatch(r"\d{1,9}(\.\d{1,9})*", number):
        return version, ()
    return series, tuple(map(int, number.split(".")))


def highest_of_each_series(versions: Iterable[str]) -> list[str]:
    return list({_split(version)[0]: version for version in sorted(versions, key=_split)}.values())


class Manylinux:
    """The libraries and symbol versions of one manylinux tag."""

    def __init__(self, machine: str, minor: int | None) -> None:
        floors = policy_floors(machine)
        # A tag between two policies gets the later one's allowances, and its own glibc.
        chosen = next((floor for floor in floors if minor is not None and floor >= minor), floors[-1])
        self.libraries = {name for floor, policy in _policies().items() if floor <= chosen for name in policy["adds"]}
        self.newest = dict(map(_split, _policies()[chosen]["newest"][_policy_machine(machine)].split()))
        self._forbidden = {library: set(names.split()) for library, names in _policies()[chosen]["forbids"].items()}
        self._open_ended = minor is None or minor > floors[-1]
        if minor != chosen:
            self.newest["GLIBC"] = (2, minor or 999)

    def exceeds(self, version: str) -> bool:
        series, number = _split(version)
        if self._open_ended and series != "GLIBC":
            return False
        if series in self.newest:
            return number > self.newest[series]
        return series.startswith(("GLIBC_", "CXXABI", "GLIBCXX", "LIBATOMIC", "ZLIB"))

    def forbidden(self, library: str, symbols: Iterable[str]) -> list[str]:
        """Those of `symbols` that some systems of this policy leave out of the library, whatever their version."""
        return sorted(self._forbidden[library].intersection(symbols)) if library in self._forbidden else []

    def beyond(self, versions: Iterable[str]) -> list[str]:
        """The highest version of each series that this policy does not promise."""
        return highest_of_each_series(filter(self.exceeds, versions))
