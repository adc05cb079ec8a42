"""This module writes the report for a terminal or a log.

`verbosity` is -1 for --quiet, 0 by default, and above 0 for --verbose.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from wheelcheck.model import Report, TargetReport
from wheelcheck.quantities import some_of
from wheelcheck.report.cards import IN_DEPENDENCIES, LABEL_WIDTH, Card, card_for, missing_wheel_cards
from wheelcheck.report.causes import releases_of
from wheelcheck.report.common import describe_dependencies, outcome_lines, printable, title
from wheelcheck.report.requirements import describe_requirements
from wheelcheck.report.summary import summary
from wheelcheck.report.terminal import Painter, line_start, wrap

if TYPE_CHECKING:
    from wheelcheck.report.grid import Grid
    from wheelcheck.report.overview import Overview

_NARROWEST_COLUMN = 4
_COLUMN_GAP = 3


def render(report: Report, *, colour: bool = False, verbosity: int = 0, width: int | None = None) -> str:
    """Render the report. With a `width`, all lines but the grids' are wrapped."""
    paint = Painter(colour)
    body: list[str] = []
    grids: list[str] = []
    one_liners: list[TargetReport] = []
    for release in releases_of(report):
        shown = [target for target in release.wheels if verbosity >= 0 or not target.ok]

        # A target on its own is shown in full, and so is each wheel of a release under --verbose.
        if not release.has_several_wheels or verbosity > 0:
            for target in shown:
                if verbosity == 0 and _is_simply_ok(target):
                    one_liners.append(target)
                    body.append(_one_line(target, paint))
                else:
                    body += _target(target, paint, verbosity)

        # Otherwise a release has each of its causes once. Its grid goes to the end, where a log is read.
        if release.has_several_wheels and (shown or report.findings):
            from wheelcheck.report.overview import overview_of

            overview = overview_of(release, report)
            if verbosity <= 0:
                body += ["", *_release(overview, paint, verbosity), ""]
            grids += ["", *grid_lines(overview.grid, paint)]
    for card in missing_wheel_cards(report.findings):
        body += _card(card, paint)

    lines = wrap(body, width) + grids + wrap(_ending(report, one_liners, paint), width)
    return "\n".join(map(line_start, _without_extra_blanks(lines))) + "\n"


def _without_extra_blanks(lines: list[str]) -> list[str]:
    """Drop each blank line that comes first, or follows another."""
    kept: list[str] = []
    for line in lines:
        if line or (kept and kept[-1]):
            kept.append(line)
    return kept


def _ending(report: Report, one_liners: list[TargetReport], paint: Painter) -> list[str]:
    """Return the notes and the summary."""
    notes = [*_gathered_notes(one_liners, report), *report.notes]
    lines = [paint("faint", f"note: {note}") for note in notes]
    # The line of a run's only wheel is its summary.
    is_one_line = len(report.targets) == len(one_liners) == 1
    if is_one_line and not (report.findings or report.suppressed or one_liners[0].suppressed):
        return lines
    style = "ok" if report.ok else "error"
    return ["", *lines, paint(style, summary(report))]


def _is_simply_ok(target: TargetReport) -> bool:
    """Tell whether there is neither a finding nor an outcome of `repair`, `diff` or `verify` to show."""
    has_outcome = target.repair is not None or target.changes is not None or target.runs is not None
    return target.ok and not (target.findings or target.skipped or target.error or has_outcome)


def _heading(target: TargetReport, paint: Painter) -> str:
    parts = [paint("strong", title(target)), printable(describe_dependencies(target))]
    if target.ok and not (target.findings or target.skipped):
        parts.append(paint("ok", "ok"))
    return "  ".join(filter(None, parts))


def _one_line(target: TargetReport, paint: Painter) -> str:
    line = _heading(target, paint)
    required = _requirements(target, verbosity=0)
    if required:
        line += "  " + paint("faint", f"(requires {required})")
    return line


def _gathered_notes(targets: list[TargetReport], report: Report) -> Iterator[str]:
    """Yield each note of these wheels once, with their names unless it holds for the whole run."""
    names_by_note: dict[str, list[str]] = {}
    for target in targets:
        for note in target.notes:
            names_by_note.setdefault(note, []).append(title(target))
    for note, names in names_by_note.items():
        if len(names) == len(report.targets):
            yield note
        else:
            yield f"{note}  [{some_of(names)}]"


def _release(overview: Overview, paint: Painter, verbosity: int) -> list[str]:
    lines = [_error_line(error, paint) for error in overview.errors]
    for heading, cards in (("", overview.own), (IN_DEPENDENCIES, overview.foreign)):
        shown = [card for card in cards if verbosity >= 0 or card.breaks]
        if shown and heading:
            lines += ["", paint("strong", heading)]
        for card in shown:
            lines += _card(card, paint)
    if verbosity >= 0:
        lines.append("")
        lines += map(printable, overview.changes)
        lines += [paint("faint", f"note: {note}") for note in overview.notes]
    return lines


def grid_lines(grid: Grid, paint: Painter) -> Iterator[str]:
    """Yield the grid as a table with aligned columns."""
    # Each cell is a style and a text.
    table = [[("strong", str(heading)) for heading in (grid.title, *grid.pythons, "requires")]]
    for row in grid.rows:
        states = [(state.style, state.word) for state in row.cells]
        table.append([("plain", str(row.port)), *states, ("plain", row.requires)])

    widths = []
    for column in zip(*table, strict=True):
        longest = max(len(printable(text)) for _, text in column)
        widths.append(max(longest, _NARROWEST_COLUMN) + _COLUMN_GAP)

    for cells in table:
        line = ""
        for (style, text), width in zip(cells, widths, strict=True):
            # `ljust` would count the codes of the colours too.
            line += paint(style, text) + " " * (width - len(printable(text)))
        yield line.rstrip()


def _target(target: TargetReport, paint: Painter, verbosity: int) -> list[str]:
    if target.error:
        return [_error_line(target.error, paint), ""]
    body = list(_facts(target, paint, verbosity))
    for finding in target.findings:
        if verbosity >= 0 or finding.severity == "error" or not target.ok:
            body += _card(card_for(finding), paint)
    if body:
        body.append("")
    return [_heading(target, paint), *body]


def _facts(target: TargetReport, paint: Painter, verbosity: int) -> Iterator[str]:
    """Yield the lines between a target's heading and its findings."""
    if verbosity > 0:
        yield paint("faint", f"  as: {target.machine or 'any machine'}")
    required = _requirements(target, verbosity)
    if required:
        yield paint("faint", f"  requires: {required}")
    for note in target.notes:
        yield paint("faint", f"  note: {note}")
    for line in outcome_lines(target, verbose=verbosity > 0):
        yield f"  {printable(line)}"
    if verbosity > 0:
        for gap in target.gaps:
            yield paint("faint", f"  not followed: {gap}")
        for package in target.environment:
            yield paint("faint", f"  uses: {package.file}  from {package.origin}")


def _requirements(target: TargetReport, verbosity: int) -> str:
    """Return what the target needs of a machine, or nothing where that is not worth a line."""
    requires = target.requires
    if requires is None or verbosity < 0:
        return ""
    has_special_needs = requires.cpu or requires.gpu or requires.drivers or requires.assumed
    is_like_any_windows_wheel = target.systems == ("windows",) and not has_special_needs
    if verbosity == 0 and (is_like_any_windows_wheel or target.repair is not None):
        return ""
    return describe_requirements([requires])


def _error_line(error: str, paint: Painter) -> str:
    return f"{paint('error', 'error')}: {printable(error)}"


def _card(card: Card, paint: Painter) -> Iterator[str]:
    """Yield a blank line, and then the card."""
    finding = card.finding
    code = paint(finding.severity, f"{finding.severity}[{finding.code}]")
    yield ""
    yield f"{code}: {paint('strong', card.headline)}"
    for label, text in card.rows:
        yield f"  {paint('label', label.ljust(LABEL_WIDTH))}{printable(text)}"
