"""This module keeps a project's versions in order, so that bisection finds those that a specifier may allow."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version


def _base(version: Version) -> Version:
    return Version(version.base_version)


def _after(version: Version, length: int) -> Version:
    """Return the first release that does not share `length` leading numbers with this one: 1.5 for 1.4.2 and 2."""
    numbers = list(version.release[:length])
    numbers[-1] += 1
    release = ".".join(map(str, numbers))
    return Version(f"{version.epoch}!{release}")


class VersionIndex:
    def __init__(self, versions: Iterable[Version]) -> None:
        self._versions = sorted(versions)

    def allowed(self, specifier: SpecifierSet, *, prereleases: bool, lowest: bool) -> Iterator[Version]:
        """Iterate lazily over the versions that the specifier allows, from the highest or from the lowest."""
        positions = self._span(specifier)
        if not lowest:
            positions = positions[::-1]
        ordered = (self._versions[position] for position in positions)
        return specifier.filter(ordered, prereleases=prereleases or None)

    def _span(self, specifier: SpecifierSet) -> range:
        """Return the positions of all versions that the specifier allows, and perhaps of a few more."""
        low, high = 0, len(self._versions)
        for clause in specifier:
            try:
                floor = ceiling = _base(Version(clause.version.removesuffix(".*")))
            except InvalidVersion:
                continue
            if clause.operator == "~=":
                ceiling = _after(floor, len(floor.release) - 1)
            elif clause.version.endswith("*"):
                ceiling = _after(floor, len(floor.release))
            if clause.operator in ("==", "===", "~=", ">", ">="):
                low = max(low, bisect_left(self._versions, floor, key=_base))
            if clause.operator in ("==", "===", "~=", "<", "<="):
                high = min(high, bisect_right(self._versions, ceiling, key=_base))
        return range(low, high)
