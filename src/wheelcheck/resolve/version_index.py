"""A project's versions in order, so that a specifier finds its own without a look at the rest."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version


def _base(version: Version) -> Version:
    return Version(version.base_version)


def _after(version: Version, length: int) -> Version:
    """The first release that does not share `length` leading numbers with this one."""
    *head, last = version.release[:length]
    return Version(f"{version.epoch}!{'.'.join(map(str, (*head, last + 1)))}")


class Ladder:
    def __init__(self, versions: Iterable[Version]) -> None:
        self._versions = sorted(versions)

    def allowed(self, specifier: SpecifierSet, *, prereleases: bool, lowest: bool) -> Iterator[Version]:
        """Lazily, from the highest or from the lowest."""
        steps = self._span(specifier)
        ordered = map(self._versions.__getitem__, steps if lowest else reversed(steps))
        return specifier.filter(ordered, prereleases=prereleases or None)

    def _span(self, specifier: SpecifierSet) -> range:
        """It holds at least all that the specifier allows."""
        low, high = 0, len(self._versions)
        for clause in specifier:
            try:
                floor = ceiling = _base(Version(clause.version.removesuffix(".*")))
            except InvalidVersion:
                continue
            if clause.operator == "~=" or clause.version.endswith("*"):
                ceiling = _after(floor, len(floor.release) - (clause.operator == "~="))
            if clause.operator in ("==", "===", "~=", ">", ">="):
                low = max(low, bisect_left(self._versions, floor, key=_base))
            if clause.operator in ("==", "===", "~=", "<", "<="):
                high = min(high, bisect_right(self._versions, ceiling, key=_base))
        return range(low, high)
