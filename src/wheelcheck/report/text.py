"""The report for a terminal or a log."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from wheelcheck.model import Report, TargetReport
from wheelcheck.quantities import some_of
from wheelcheck.report.cards import IN_DEPENDENCIES, Card, card_for, headline, run_cards
from wheelcheck.report.causes import releases_of
from wheelcheck.report.common import company, outcome_lines, printable, title
from wheelcheck.report.requirements import needs
from wheelcheck.report.summary import summary

if TYPE_CHECKING:
    from wheelcheck.report.grid import Grid
    from wheelcheck.report.overview import Overview

_STYLES = {"error": "1;31", "warning": "1;33", "ok": "32", "strong": "1", "label": "36", "faint": "2"}


class Painter:
    def __init__(self, colour: bool) -> None:
        self._colour = colour

    def __call__(self, style: str, text: str) -> str:
        text = printable(text)
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self._colour and style != "plain" and text.strip() else text


def line_start(text: str) -> str:
    """A log line that begins with two colons is a command to GitHub's runner."""
    return text.replace("::", ":\\x3a", 1) if text.lstrip().startswith("::") else text


def render(report: Report, *, colour: bool = False, verbosity: int = 0, width: int | None = None) -> str:
    """Renders the report. With a `width`, all lines but the grids' are wrapped."""
    paint = Painter(colour)
    lines: list[str] = []
    grids: list[str] = []
    brief: list[TargetReport] = []
    for release in releases_of(report):
        shown = [target for target in release.wheels if verbosity >= 0 or not target.ok]
        if not release.several or verbosity > 0:
            for target in shown:
                if verbosity == 0 and _is_simply_ok(target):
                    brief.append(target)
                    lines.append(_one_line(target, paint))
                else:
                    lines += _target(target, paint, verbosity)
        if release.several and (shown or report.findings):
            from wheelcheck.report.overview import overview_of

            overview = overview_of(release, report)
            if verbosity <= 0:
                lines += ("", *_release(overview, paint, verbosity), "")
            grids += ("", *grid_lines(overview.grid, paint))
    for card in run_cards(report.findings):
        lines += ("", *_card(card, paint))
    ending = [paint("faint", f"note: {note}") for note in (*_gathered_notes(brief, report), *report.notes)]
    # The line of a run's only wheel is its summary.
    is_one_line = len(report.targets) == len(brief) == 1
    if not is_one_line or report.findings or report.suppressed or brief[0].suppressed:
        ending = ["", *ending, paint("ok" if report.ok else "error", summary(report))]
    everything = (*_wrapped(lines, width), *grids, *_wrapped(ending, width))
    spaced = [line for before, line in pairwise(("", *everything)) if line or before]
    return "\n".join(map(line_start, spaced)) + "\n"


def _wrapped(lines: list[str], width: int | None) -> list[str]:
    if width is None:
        return lines
    import textwrap

    wrapped = []
    for line in lines:
        indent = " " * (len(line) - len(line.lstrip()) + 4)
        # A break inside a word could cut a colour's code in two.
        is_plain = "\x1b" not in line
        parts = textwrap.wrap(line, width, subsequent_indent=indent, break_long_words=is_plain, break_on_hyphens=False)
        wrapped += parts or [""]
    return wrapped


def _is_simply_ok(target: TargetReport) -> bool:
    """Tells whether there is neither a finding nor an outcome of `repair`, `diff` or `verify` to show."""
    has_outcome = target.repair is not None or target.changes is not None or target.runs is not None
    return target.ok and not (target.findings or target.skipped or target.error or has_outcome)


def _one_line(target: TargetReport, paint: Painter) -> str:
    parts = [paint("strong", title(target)), printable(company(target)), paint("ok", "ok")]
    needed = _needs(target, verbosity=0)
    if needed:
        parts.append(paint("faint", f"(requires {needed})"))
    return "  ".join(filter(None, parts))


def _gathered_notes(targets: list[TargetReport], report: Report) -> Iterator[str]:
    """Gives each note of the wheels that have only a line once, with their names unless it holds for the whole run."""
    holders: dict[str, list[str]] = {}
    for target in targets:
        for note in target.notes:
            holders.setdefault(note, []).append(title(target))
    for note, names in holders.items():
        if len(names) == len(report.targets):
            yield note
        else:
            yield f"{note}  [{some_of(names)}]"


def _release(overview: Overview, paint: Painter, verbosity: int) -> Iterator[str]:
    yield from (f"{paint('error', 'error')}: {printable(error)}" for error in overview.errors)
    for heading, cards in (("", overview.own), (IN_DEPENDENCIES, overview.foreign)):
        shown = [card for card in cards if verbosity >= 0 or card.breaks]
        yield from ("", paint("strong", heading)) if shown and heading else ()
        yield from (line for card in shown for line in ("", *_card(card, paint)))
    if verbosity >= 0:
        yield from ("", *map(printable, overview.changes))
        yield from (paint("faint", f"note: {note}") for note in overview.notes)


def grid_lines(grid: Grid, paint: Painter) -> Iterator[str]:
    head = [("strong", str(cell)) for cell in (grid.title, *grid.pythons, "requires")]
    body = [
        [("plain", str(row.port)), *((state.style, state.word) for state in row.cells), ("plain", row.requires)]
        for row in grid.rows
    ]
    widths = [max(4, *(len(printable(text)) for _, text in column)) + 3 for column in zip(head, *body, strict=True)]
    for cells in (head, *body):
        padding = (" " * (width - len(printable(text))) for (_, text), width in zip(cells, widths, strict=True))
        yield "".join(paint(*cell) + pad for cell, pad in zip(cells, padding, strict=True)).rstrip()


def _target(target: TargetReport, paint: Painter, verbosity: int) -> Iterator[str]:
    if target.error:
        yield from (f"{paint('error', 'error')}: {printable(target.error)}", "")
        return
    findings = [f for f in target.findings if verbosity >= 0 or f.severity == "error" or not target.ok]
    needed = _needs(target, verbosity)
    body = [
        *([paint("faint", f"  requires: {needed}")] if needed else ()),
        *(paint("faint", f"  note: {note}") for note in target.notes),
        *(f"  {printable(line)}" for line in outcome_lines(target, verbose=verbosity > 0)),
    ]
    if verbosity > 0:
        body = [paint("faint", f"  as: {target.machine or 'any machine'}"), *body]
        body += (paint("faint", f"  not followed: {gap}") for gap in target.gaps)
        body += (paint("faint", f"  uses: {p.file}  from {p.origin}") for p in target.environment)
    sound = target.ok and not (findings or target.skipped)
    parts = (paint("strong", title(target)), printable(company(target)), paint("ok", "ok") if sound else "")
    yield "  ".join(filter(None, parts))
    yield from body
    for finding in findings:
        yield from ("", *_card(card_for(finding), paint))
    if findings or body:
        yield ""


def _needs(target: TargetReport, verbosity: int) -> str:
    """By default it is left out where it is the same for every Windows wheel, and after a repair."""
    requires = target.requires
    if requires is None or verbosity < 0:
        return ""
    special = requires.cpu or requires.gpu or requires.drivers or requires.assumed or target.systems != ("windows",)
    return needs([requires]) if verbosity > 0 or (special and target.repair is None) else ""


def _card(card: Card, paint: Painter) -> Iterator[str]:
    finding = card.finding
    yield f"{paint(finding.severity, f'{finding.severity}[{finding.code}]')}: {paint('strong', headline(finding))}"
    for label, text in card.rows:
        yield f"  {paint('label', label.ljust(13))}{printable(text)}"
