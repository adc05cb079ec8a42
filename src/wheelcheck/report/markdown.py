"""Markdown, for a job summary, a pull request or a bug report."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from wheelcheck.model import Report, TargetReport
from wheelcheck.report.cards import IN_DEPENDENCIES, Card, card_for, headline, run_cards
from wheelcheck.report.causes import releases_of
from wheelcheck.report.common import company, outcome_lines, printable, standing, title
from wheelcheck.report.grid import Grid
from wheelcheck.report.overview import Overview, overview_of
from wheelcheck.report.requirements import needs
from wheelcheck.report.summary import summary


def _code(text: str) -> str:
    """Text from a wheel goes only into code, where no link, mention or tag has effect."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _block(lines: Iterable[str]) -> Iterator[str]:
    if text := "\n".join(map(printable, lines)):
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
        yield from (f"{fence}text", text, fence, "")


def _cards(cards: Iterable[Card]) -> Iterator[str]:
    for finding, labelled, _ in cards:
        yield from (f"**{finding.severity}** `{finding.code}`: {_code(headline(finding))}", "")
        yield from _block(f"{label:<13}{text}" for label, text in labelled)


def _target(target: TargetReport) -> Iterator[str]:
    yield from (f"### {_code(title(target))} {standing(target)}", "")
    needed = needs([target.requires] if target.requires else [])
    facts = (target.error, company(target), needed and f"requires {needed}", *target.notes, *outcome_lines(target))
    yield from _block(filter(None, facts))
    yield from _cards(card_for(finding) for finding in target.findings)


def _release(overview: Overview) -> Iterator[str]:
    yield from (f"### {_code(overview.grid.title)}", "", *_block(overview.errors), *_cards(overview.own))
    if overview.foreign:
        yield from (f"#### {IN_DEPENDENCIES}", "", *_cards(overview.foreign))
    yield from (*_block((*overview.changes, *overview.notes)), *_table(overview.grid), "")


def _table(grid: Grid) -> Iterator[str]:
    def cell(text: str) -> str:
        plain = re.fullmatch(r"(?!.*www\.)(?:[a-zA-Z\d.+,/ -]|(?<=[a-z\d])_(?=[a-z\d]))*", text, re.IGNORECASE)
        return text if plain else _code(text).replace("|", "\\|")

    def line(*cells: str) -> str:
        return f"| {' | '.join(cells)} |"

    yield line(cell(grid.title), *(cell(str(python)) for python in grid.pythons), "requires")
    yield line("---", *[":-:"] * len(grid.pythons), "---")
    for row in grid.rows:
        states = (f"**{state.word}**" if state.style == "error" else state.word for state in row.cells)
        yield line(cell(str(row.port)), *states, cell(row.requires))


def render(report: Report) -> str:
    lines = [f"## wheelcheck: {summary(report)}", "", *_block(report.notes), *_cards(run_cards(report.findings))]
    for release in releases_of(report):
        lines += _release(overview_of(release, report)) if release.several else _target(release.wheels[0])
    return "\n".join(lines)
