"""The data files, which tools/make_tables.py derives."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from wheelcheck.target.target import PythonBuild

DATA = Path(__file__).with_name("data")


@cache
def table(name: str) -> dict[str, frozenset[str]]:
    """The words under each `[heading]` of a data file."""
    blocks = (block.partition("]") for block in (DATA / name).read_text(encoding="utf-8").split("[")[1:])
    return {heading: frozenset(words.split()) for heading, _, words in blocks}


class ByPython:
    """A table whose headings list the Pythons that have the names below, as in `[linux:8,9,13t windows:8]`."""

    def __init__(self, groups: dict[str, frozenset[str]]) -> None:
        self._groups: dict[str, list[tuple[list[str], frozenset[str]]]] = {}
        self._merged: dict[tuple[str, PythonBuild], frozenset[str]] = {}
        for heading, names in groups.items():
            for source, _, builds in (part.partition(":") for part in heading.split()):
                self._groups.setdefault(source, []).append((builds.split(","), names))
        self.sources = tuple(self._groups)

    def of(self, source: str, build: PythonBuild) -> frozenset[str]:
        """Empty for a Python that the table does not hold."""
        if (source, build) not in self._merged:
            word = str(build).removeprefix("3.")
            groups = (names for builds, names in self._groups.get(source, ()) if word in builds)
            self._merged[source, build] = frozenset().union(*groups)
        return self._merged[source, build]

    def builds(self, source: str) -> list[PythonBuild]:
        words = {word for builds, _ in self._groups[source] for word in builds}
        return sorted(PythonBuild(int(word.rstrip("t")), word.endswith("t")) for word in words)

    def nearest(self, source: str, build: PythonBuild) -> frozenset[str]:
        return self.of(source, min(self.builds(source), key=lambda other: abs(other.minor - build.minor)))


@cache
def by_python(name: str) -> ByPython:
    return ByPython(table(name))
