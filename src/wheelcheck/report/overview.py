"""This module decides what the reports for people say of a release, and in what order. The formats only mark it up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from wheelcheck.binary.symbols import demangle
from wheelcheck.model import Change, Package, Report
from wheelcheck.quantities import counted, some_of
from wheelcheck.report.cards import Card, rows_of
from wheelcheck.report.causes import Release, ReleaseCause, causes_of, is_gone
from wheelcheck.report.common import describe_change
from wheelcheck.report.grid import Grid, describe_wheels, grid_of

_ORDER_OF_CHANGES = ("platform", "floor", "gpu", "requirement", "module", "library", "export", "finding")


class Overview(NamedTuple):
    """The parts of the report on a release, in the order in which they are shown."""

    errors: tuple[str, ...]
    """Why some wheels have no verdict."""
    own: tuple[Card, ...]
    """The causes that lie in the wheels' own files."""
    foreign: tuple[Card, ...]
    """The causes that lie inside dependencies."""
    changes: tuple[str, ...]
    notes: tuple[str, ...]
    grid: Grid


def card_of(cause: ReleaseCause, release: Release) -> Card:
    """Return the card of a cause. In a release of several wheels, its first row names those that have the cause."""
    if not release.has_several_wheels:
        return Card(cause.finding, rows_of(cause.finding), cause.breaks)
    label = "breaks" if cause.breaks else "wheels"
    first_row = label, describe_wheels(cause.wheels, release)
    return Card(cause.finding, (first_row, *rows_of(cause.finding, with_search=False)), cause.breaks)


def overview_of(release: Release, report: Report) -> Overview:
    errors = [wheel.error for wheel in release.wheels if wheel.error]
    own = []
    foreign = []
    for cause in causes_of(release.wheels):
        if cause.finding.owner:
            foreign.append(card_of(cause, release))
        else:
            own.append(card_of(cause, release))

    changes = []
    for group in sorted(release.changes, key=lambda group: _ORDER_OF_CHANGES.index(group.changes[0].kind)):
        changes.append(_change_line(group.changes, describe_wheels(group.wheels, release)))
    was_compared = any(wheel.changes is not None for wheel in release.wheels)
    if was_compared and not (changes or own or foreign):
        changes.append("no change")

    return Overview(
        errors=tuple(dict.fromkeys(errors)),
        own=tuple(own),
        foreign=tuple(foreign),
        changes=tuple(changes),
        notes=tuple(_notes(release)),
        grid=grid_of(release, report.findings),
    )


def _change_line(changes: Sequence[Change], wheels: str) -> str:
    """Return one line for the like changes of several wheels, which `wheels` names."""
    first = changes[0]
    if first.kind == "platform":
        return describe_change(Change(first.kind, first.change, wheels))
    if first.kind == "export":
        counts = {len(change.symbols) for change in changes}
        amount = counted(max(counts), "symbol")
        if len(counts) > 1:
            amount = f"up to {amount}"
        subject = _glob_for([change.subject for change in changes])
        first = replace(first, subject=subject, detail=f"{amount}, such as {demangle(first.symbols[0])}")
    return f"{describe_change(first)}  [{wheels}]"


def _glob_for(names: list[str]) -> str:
    """Return a pattern for the names that one file has in several wheels, with a star where they differ."""
    if len(set(names)) == 1:
        return names[0]
    start = _common_start(names)
    reversed_rests = [name.removeprefix(start)[::-1] for name in names]
    end = _common_start(reversed_rests)[::-1]
    return f"{start}*{end}"


def _common_start(names: list[str]) -> str:
    start = names[0]
    while not all(name.startswith(start) for name in names):
        start = start[:-1]
    return start


def _notes(release: Release) -> list[str]:
    """Return each note once, and name its wheels unless all of them have it."""
    present = [wheel for wheel in release.wheels if not is_gone(wheel)]
    notes = []
    for note, wheels in release.notes.items():
        if len(wheels) == len(present):
            notes.append(note)
        else:
            notes.append(f"{note}  [{describe_wheels(wheels, release)}]")
    dependencies = _dependencies(release)
    if dependencies:
        notes.append(f"audited with {some_of(dependencies)}")
    return notes


def _dependencies(release: Release) -> list[str]:
    """Name each dependency, as in "numpy 2.2.6/2.5.5". Those that supply libraries come first, then native ones."""
    packages: list[Package] = []
    for wheel in release.wheels:
        packages += wheel.environment
    packages.sort(key=lambda package: (not package.supplies_libraries, package.pure))
    versions_by_name: dict[str, list[str]] = {}
    for package in packages:
        versions = versions_by_name.setdefault(package.name, [])
        if package.version not in versions:
            versions.append(package.version)
    return [f"{name} {'/'.join(versions)}" for name, versions in versions_by_name.items()]
