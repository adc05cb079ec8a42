"""A release at a glance: a row for each platform, a column for each Python."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from wheelcheck.model import Finding, Port, PythonTag, TargetReport
from wheelcheck.quantities import counted
from wheelcheck.report.causes import Release, is_gone
from wheelcheck.report.common import name_of, title
from wheelcheck.report.requirements import needs

_FAMILIES = ("manylinux", "musllinux", "linux", "macosx", "win", "android", "ios", "pyodide")
_KINDS = ("cp", "py", "pp", "gp")


class State(Enum):
    """From best to worst: a cell with two wheels shows the worse."""

    NONE = "-", "faint"
    OK = "ok", "ok"
    SKIPPED = "skip", "warning"
    GONE = "gone", "warning"
    WARNING = "warn", "warning"
    MISSING = "MISSING", "error"
    FAILS = "FAIL", "error"
    UNUSABLE = "ERROR", "error"

    def __init__(self, word: str, style: str) -> None:
        self.word, self.style = word, style


class Row(NamedTuple):
    port: Port
    cells: tuple[State, ...]
    requires: str


class Grid(NamedTuple):
    title: str
    pythons: tuple[PythonTag, ...]
    rows: tuple[Row, ...]


def grid_of(release: Release, missing: Sequence[Finding] = ()) -> Grid:
    """`missing` are the run's findings. Those that name a build get a cell."""
    builds = [(wheel.build, _state(wheel)) for wheel in release.wheels if wheel.build]
    builds += ((finding.build, State.MISSING) for finding in missing if finding.build)
    cells: dict[tuple[Port, PythonTag], State] = {}
    for build, state in sorted(builds, key=lambda pair: list(State).index(pair[1])):
        cells |= {(port, python): state for port in build.ports for python in build.pythons}
    pythons = sorted({python for _, python in cells}, key=_column_order)
    rows = (
        Row(
            port,
            tuple(cells.get((port, python), State.NONE) for python in pythons),
            needs([wheel.requires for wheel in _on(port, release.wheels) if wheel.requires]),
        )
        for port in sorted({port for port, _ in cells}, key=_row_order)
    )
    return Grid(name_of(release.wheels), tuple(pythons), tuple(rows))


def _state(wheel: TargetReport) -> State:
    if wheel.error:
        return State.UNUSABLE
    if is_gone(wheel):
        return State.GONE
    if not wheel.ok:
        return State.FAILS
    return State.SKIPPED if wheel.skipped else State.WARNING if wheel.findings else State.OK


def _on(port: Port, wheels: Sequence[TargetReport]) -> list[TargetReport]:
    return [wheel for wheel in wheels if wheel.build and port in wheel.build.ports]


def _pythons(wheels: Sequence[TargetReport]) -> list[PythonTag]:
    return sorted({python for wheel in wheels if wheel.build for python in wheel.build.pythons}, key=_column_order)


def _row_order(port: Port) -> tuple[int, bool, Port]:
    return (*_FAMILIES, port.family).index(port.family), port.machine != "x86_64", port


def _column_order(python: PythonTag) -> tuple[int, PythonTag]:
    return (*_KINDS, python.kind).index(python.kind), python


def which(wheels: Sequence[TargetReport], release: Release) -> str:
    """Some of a release's wheels in the grid's words, such as "win32; macOS arm64 (3.12, 3.13)"."""
    chosen = set(map(id, wheels))
    others = [wheel for wheel in release.wheels if id(wheel) not in chosen and not is_gone(wheel)]
    if not others:
        return f"all {counted(len(wheels), 'wheel')}"
    names, rest = _told_apart(wheels, others), _told_apart(others, wheels)
    return f"all but {rest[0]}" if len(rest) == 1 and len(names) > 2 and not is_gone(wheels[0]) else "; ".join(names)


def _told_apart(wheels: Sequence[TargetReport], others: Sequence[TargetReport]) -> list[str]:
    ports = sorted({port for wheel in wheels if wheel.build for port in wheel.build.ports}, key=_row_order)
    if len(ports) > 1 and set(_pythons(wheels)).isdisjoint(_pythons(others)):
        return [f"Python {', '.join(map(str, _pythons(wheels)))}"]

    def named(port: Port) -> str:
        ours, rest = _on(port, wheels), _on(port, others)
        if not set(_pythons(ours)).isdisjoint(_pythons(rest)):
            # Wheels that share a cell differ only in their tags' versions.
            return ", ".join(map(title, ours))
        return f"{port} ({', '.join(map(str, _pythons(ours)))})" if rest else str(port)

    return list(dict.fromkeys(map(named, ports)))
