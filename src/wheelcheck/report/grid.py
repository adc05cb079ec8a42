"""This module shows a release at a glance, with a row for each platform and a column for each Python.

mesh 1.0      3.11   3.12   requires
macOS arm64   ok     ok     macOS 11
win_amd64     ok     FAIL   Windows 10
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from wheelcheck.model import Finding, Port, PythonTag, TargetReport
from wheelcheck.quantities import counted
from wheelcheck.report.causes import Release, is_gone
from wheelcheck.report.common import name_of, title
from wheelcheck.report.requirements import describe_requirements

# These give the order of the rows and of the columns. Anything else comes last.
_FAMILIES = ("manylinux", "musllinux", "linux", "macosx", "win", "android", "ios", "pyodide")
_KINDS = ("cp", "py", "pp", "gp")


class State(Enum):
    """What a cell shows. The members run from best to worst, and a cell with two wheels shows the worse."""

    NONE = "-", "faint"
    OK = "ok", "ok"
    SKIPPED = "skip", "warning"
    GONE = "gone", "warning"
    WARNING = "warn", "warning"
    MISSING = "MISSING", "error"
    FAILS = "FAIL", "error"
    UNUSABLE = "ERROR", "error"

    def __init__(self, word: str, style: str) -> None:
        self.word = word
        self.style = style


class Row(NamedTuple):
    port: Port
    cells: tuple[State, ...]
    requires: str


class Grid(NamedTuple):
    title: str
    pythons: tuple[PythonTag, ...]
    rows: tuple[Row, ...]


def grid_of(release: Release, run_findings: Sequence[Finding] = ()) -> Grid:
    """Return the release's grid. Each finding about the run that names a missing build gets a cell too."""
    builds = [(wheel.build, _state(wheel)) for wheel in release.wheels if wheel.build]
    builds += [(finding.build, State.MISSING) for finding in run_findings if finding.build]

    # The worst state is written last, and so wins its cell.
    builds.sort(key=lambda pair: list(State).index(pair[1]))
    cells: dict[tuple[Port, PythonTag], State] = {}
    for build, state in builds:
        for port in build.ports:
            for python in build.pythons:
                cells[port, python] = state

    pythons = sorted({python for _, python in cells}, key=_column_order)
    rows = []
    for port in sorted({port for port, _ in cells}, key=_row_order):
        states = [cells.get((port, python), State.NONE) for python in pythons]
        requirements = [wheel.requires for wheel in _wheels_for(port, release.wheels) if wheel.requires]
        rows.append(Row(port, tuple(states), describe_requirements(requirements)))
    return Grid(name_of(release.wheels), tuple(pythons), tuple(rows))


def _state(wheel: TargetReport) -> State:
    if wheel.error:
        return State.UNUSABLE
    if is_gone(wheel):
        return State.GONE
    if not wheel.ok:
        return State.FAILS
    if wheel.skipped:
        return State.SKIPPED
    if wheel.findings:
        return State.WARNING
    return State.OK


def _wheels_for(port: Port, wheels: Sequence[TargetReport]) -> list[TargetReport]:
    return [wheel for wheel in wheels if wheel.build and port in wheel.build.ports]


def _pythons_of(wheels: Sequence[TargetReport]) -> set[PythonTag]:
    pythons: set[PythonTag] = set()
    for wheel in wheels:
        if wheel.build:
            pythons.update(wheel.build.pythons)
    return pythons


def _listed(pythons: set[PythonTag]) -> str:
    return ", ".join(map(str, sorted(pythons, key=_column_order)))


def _position(name: str, order: Sequence[str]) -> int:
    return order.index(name) if name in order else len(order)


def _row_order(port: Port) -> tuple[int, bool, Port]:
    return _position(port.family, _FAMILIES), port.machine != "x86_64", port


def _column_order(python: PythonTag) -> tuple[int, PythonTag]:
    return _position(python.kind, _KINDS), python


def describe_wheels(wheels: Sequence[TargetReport], release: Release) -> str:
    """Name some of a release's wheels in the grid's words, such as "win32; macOS arm64 (3.12, 3.13)"."""
    chosen = {id(wheel) for wheel in wheels}
    others = [wheel for wheel in release.wheels if id(wheel) not in chosen and not is_gone(wheel)]
    if not others:
        return f"all {counted(len(wheels), 'wheel')}"
    names = _distinguishing_names(wheels, others)
    other_names = _distinguishing_names(others, wheels)
    if len(other_names) == 1 and len(names) > 2 and not is_gone(wheels[0]):
        return f"all but {other_names[0]}"
    return "; ".join(names)


def _distinguishing_names(wheels: Sequence[TargetReport], others: Sequence[TargetReport]) -> list[str]:
    """Return the shortest names that cover `wheels` and none of `others`."""
    ports: set[Port] = set()
    for wheel in wheels:
        if wheel.build:
            ports.update(wheel.build.ports)
    pythons = _pythons_of(wheels)
    if len(ports) > 1 and pythons.isdisjoint(_pythons_of(others)):
        return [f"Python {_listed(pythons)}"]

    names = []
    for port in sorted(ports, key=_row_order):
        ours = _wheels_for(port, wheels)
        theirs = _wheels_for(port, others)
        if not theirs:
            name = str(port)
        elif _pythons_of(ours).isdisjoint(_pythons_of(theirs)):
            name = f"{port} ({_listed(_pythons_of(ours))})"
        else:
            # Wheels that share a cell differ only in their tags' versions.
            name = ", ".join(map(title, ours))
        if name not in names:
            names.append(name)
    return names
