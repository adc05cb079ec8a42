"""What the reports for people say of a release, and in what order. Each format only dresses it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from wheelcheck.binary.symbols import demangle
from wheelcheck.model import Change, Finding, Report, counted
from wheelcheck.report.causes import Cause, Release, Wheels, causes_of, is_gone
from wheelcheck.report.common import change_lines, rows
from wheelcheck.report.grid import Grid, grid_of, which

IN_DEPENDENCIES = "Inside dependencies, and no fault of these wheels' own files:"
_MAX_PACKAGES = 3
_KINDS_OF_CHANGE = ("platform", "floor", "gpu", "requirement", "library", "export", "finding")


class Entry(NamedTuple):
    """A finding as it is shown."""

    finding: Finding
    rows: tuple[tuple[str, str], ...]
    breaks: bool = True


class Outline(NamedTuple):
    errors: tuple[str, ...]
    """Why some wheels have no verdict."""
    own: tuple[Entry, ...]
    foreign: tuple[Entry, ...]
    changes: tuple[str, ...]
    notes: tuple[str, ...]
    grid: Grid


def entry_of(cause: Cause, release: Release) -> Entry:
    if not release.several:
        return Entry(cause.finding, tuple(rows(cause.finding)), cause.breaks)
    wheels = "breaks" if cause.breaks else "wheels", which(cause.wheels, release)
    return Entry(cause.finding, (wheels, *rows(cause.finding, brief=True)), cause.breaks)


def outline_of(release: Release, report: Report) -> Outline:
    entries = [entry_of(cause, release) for cause in causes_of(release.wheels)]
    changes = [_change(alike, which(wheels, release)) for alike, wheels in sorted(release.changes, key=_kind_order)]
    compared = any(wheel.changes is not None for wheel in release.wheels)
    notes = (
        note
        if len(wheels) == sum(not is_gone(wheel) for wheel in release.wheels)
        else f"{note}  [{which(wheels, release)}]"
        for note, wheels in release.notes.items()
    )
    return Outline(
        tuple(dict.fromkeys(wheel.error for wheel in release.wheels if wheel.error)),
        tuple(entry for entry in entries if not entry.finding.owner),
        tuple(entry for entry in entries if entry.finding.owner),
        tuple(changes or ["no change"] * (compared and not entries)),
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
        first = replace(first, detail=f"{detail}, such as {demangle(first.symbols[0])}")
    return f"{next(change_lines(first))}  [{wheels}]"


def _company(release: Release) -> Iterator[str]:
    """Such as "audited with numpy 2.2.6/2.5.5". Those with native code come first."""
    versions: dict[str, dict[str, None]] = {}
    packages = (package for wheel in release.wheels for package in wheel.environment)
    for package in sorted(packages, key=lambda package: package.file.endswith("-any.whl")):
        versions.setdefault(package.name, {})[package.version] = None
    if named := [f"{name} {'/'.join(found)}" for name, found in versions.items()]:
        more = f" and {len(named) - _MAX_PACKAGES} more" if named[_MAX_PACKAGES:] else ""
        yield f"audited with {', '.join(named[:_MAX_PACKAGES])}{more}"


def run_entries(findings: Sequence[Finding]) -> list[Entry]:
    """The findings about the whole run, as one entry: a job that failed leaves many wheels out at once."""
    if not findings:
        return []
    first, *rest = findings
    also = [("nor", ", ".join(finding.library or "" for finding in rest))] if rest else []
    return [Entry(first, tuple(rows(replace(first, details=(*first.details, *also)))))]
