"""What the reports for people say of a release, and in what order. Each format only dresses it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from wheelcheck.binary.symbols import demangle
from wheelcheck.model import Change, Report
from wheelcheck.quantities import counted, some_of
from wheelcheck.report.cards import Card, rows
from wheelcheck.report.causes import Release, ReleaseCause, Wheels, causes_of, is_gone
from wheelcheck.report.common import change_lines
from wheelcheck.report.grid import Grid, grid_of, which

_KINDS_OF_CHANGE = ("platform", "floor", "gpu", "requirement", "module", "library", "export", "finding")


class Overview(NamedTuple):
    errors: tuple[str, ...]
    """Why some wheels have no verdict."""
    own: tuple[Card, ...]
    foreign: tuple[Card, ...]
    changes: tuple[str, ...]
    notes: tuple[str, ...]
    grid: Grid


def card_of(cause: ReleaseCause, release: Release) -> Card:
    if not release.several:
        return Card(cause.finding, tuple(rows(cause.finding)), cause.breaks)
    wheels = "breaks" if cause.breaks else "wheels", which(cause.wheels, release)
    return Card(cause.finding, (wheels, *rows(cause.finding, brief=True)), cause.breaks)


def overview_of(release: Release, report: Report) -> Overview:
    cards = [card_of(cause, release) for cause in causes_of(release.wheels)]
    changes = [_change(alike, which(wheels, release)) for alike, wheels in sorted(release.changes, key=_kind_order)]
    compared = any(wheel.changes is not None for wheel in release.wheels)
    present = sum(not is_gone(wheel) for wheel in release.wheels)
    notes = (n if len(wheels) == present else f"{n}  [{which(wheels, release)}]" for n, wheels in release.notes.items())
    return Overview(
        tuple(dict.fromkeys(wheel.error for wheel in release.wheels if wheel.error)),
        tuple(card for card in cards if not card.finding.owner),
        tuple(card for card in cards if card.finding.owner),
        tuple(changes or ["no change"] * (compared and not cards)),
        (*notes, *_company(release)),
        grid_of(release, report.findings),
    )


def _kind_order(group: tuple[list[Change], Wheels]) -> int:
    return _KINDS_OF_CHANGE.index(group[0][0].kind)


def _change(alike: Sequence[Change], wheels: str) -> str:
    first = alike[0]
    if first.kind == "platform":
        return next(change_lines(Change(first.kind, first.change, wheels)))
    if first.kind == "export":
        most = max(len(change.symbols) for change in alike)
        detail = "up to " * any(len(change.symbols) < most for change in alike) + counted(most, "symbol")
        subject = _pattern([change.subject for change in alike])
        first = replace(first, subject=subject, detail=f"{detail}, such as {demangle(first.symbols[0])}")
    return f"{next(change_lines(first))}  [{wheels}]"


def _pattern(names: list[str]) -> str:
    """Stands for the names that one file has in several wheels, with a star where its hash or Python differs."""
    if len(set(names)) == 1:
        return names[0]
    start = _common_start(names)
    end = _common_start([name.removeprefix(start)[::-1] for name in names])[::-1]
    return f"{start}*{end}"


def _common_start(names: list[str]) -> str:
    start = names[0]
    while not all(name.startswith(start) for name in names):
        start = start[:-1]
    return start


def _company(release: Release) -> Iterator[str]:
    """Such as "audited with numpy 2.2.6/2.5.5". Those that supply libraries come first, then native ones."""
    versions: dict[str, dict[str, None]] = {}
    packages = (package for wheel in release.wheels for package in wheel.environment)
    for package in sorted(packages, key=lambda package: (not package.supplies_libraries, package.pure)):
        versions.setdefault(package.name, {})[package.version] = None
    if named := [f"{name} {'/'.join(found)}" for name, found in versions.items()]:
        yield f"audited with {some_of(named)}"
