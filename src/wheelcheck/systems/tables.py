"""This module reads the data files, which tools/make_tables.py derives.

A table is a text file of words in groups, each under a heading in square brackets.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import NamedTuple

from wheelcheck.target.target import PythonBuild

DATA = Path(__file__).with_name("data")


@cache
def table(name: str) -> dict[str, frozenset[str]]:
    """Return the words under each heading of a data file."""
    groups = {}
    for block in (DATA / name).read_text(encoding="utf-8").split("[")[1:]:
        heading, _, words = block.partition("]")
        groups[heading] = frozenset(words.split())
    return groups


class _Group(NamedTuple):
    builds: list[str]
    """The Pythons that have the names, as the heading spells them: "13t" is the free-threaded 3.13."""
    names: frozenset[str]


class ByPython:
    """This class reads a table whose headings list the Pythons that have the names below.

    The heading `[linux:8,9,13t windows:8]` has two sources, "linux" and "windows", and the builds of each.
    """

    def __init__(self, table: dict[str, frozenset[str]]) -> None:
        self._groups: dict[str, list[_Group]] = {}
        self._merged: dict[tuple[str, PythonBuild], frozenset[str]] = {}
        for heading, names in table.items():
            for part in heading.split():
                source, _, builds = part.partition(":")
                self._groups.setdefault(source, []).append(_Group(builds.split(","), names))
        self.sources = tuple(self._groups)

    def of(self, source: str, build: PythonBuild) -> frozenset[str]:
        """Return the names that one Python has, or none if the table does not hold that Python."""
        if (source, build) not in self._merged:
            word = str(build).removeprefix("3.")
            matching = [group.names for group in self._groups.get(source, ()) if word in group.builds]
            self._merged[source, build] = frozenset().union(*matching)
        return self._merged[source, build]

    def builds(self, source: str) -> list[PythonBuild]:
        """Return the Pythons that the table holds for a source, the oldest first."""
        words = set()
        for group in self._groups[source]:
            words.update(group.builds)
        return sorted(PythonBuild(int(word.rstrip("t")), free_threaded=word.endswith("t")) for word in words)

    def nearest(self, source: str, build: PythonBuild) -> frozenset[str]:
        """Return the names of the Python in the table whose version is nearest to this one."""
        nearest = min(self.builds(source), key=lambda other: abs(other.minor - build.minor))
        return self.of(source, nearest)


@cache
def by_python(name: str) -> ByPython:
    return ByPython(table(name))
