"""This module writes the report as Markdown, for a job summary, a pull request or a bug report.

Text from a wheel goes only into code spans and code blocks, where no link, mention or tag has any effect.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from wheelcheck.model import Report, TargetReport
from wheelcheck.report.cards import IN_DEPENDENCIES, Card, card_for, missing_wheel_cards
from wheelcheck.report.causes import releases_of
from wheelcheck.report.common import facts_about, outcome_lines, printable, title, verdict_word
from wheelcheck.report.grid import Grid
from wheelcheck.report.overview import Overview, overview_of
from wheelcheck.report.summary import summary

# This matches text that is safe outside code. GitHub makes a link of "www.", and an underscore is plain only in a word.
_PLAIN_TEXT = re.compile(r"(?!.*www\.)(?:[a-zA-Z\d.+,/ -]|(?<=[a-z\d])_(?=[a-z\d]))*", re.IGNORECASE)


def render(report: Report) -> str:
    lines = [f"## wheelcheck: {summary(report)}", ""]
    lines += _code_block(report.notes)
    lines += _cards(missing_wheel_cards(report.findings))
    for release in releases_of(report):
        if release.has_several_wheels:
            lines += _release(overview_of(release, report))
        else:
            lines += _target(release.wheels[0])
    return "\n".join(lines)


def _release(overview: Overview) -> list[str]:
    lines = [f"### {_code_span(overview.grid.title)}", ""]
    lines += _code_block(overview.errors)
    lines += _cards(overview.own)
    if overview.foreign:
        lines += [f"#### {IN_DEPENDENCIES}", ""]
        lines += _cards(overview.foreign)
    lines += _code_block([*overview.changes, *overview.notes])
    lines += _table(overview.grid)
    lines.append("")
    return lines


def _target(target: TargetReport) -> list[str]:
    lines = [f"### {_code_span(title(target))} {verdict_word(target)}", ""]
    facts = [target.error, *facts_about(target), *outcome_lines(target)]
    lines += _code_block(filter(None, facts))
    lines += _cards(map(card_for, target.findings))
    return lines


def _cards(cards: Iterable[Card]) -> list[str]:
    lines = []
    for card in cards:
        lines += [f"**{card.finding.severity}** `{card.finding.code}`: {_code_span(card.headline)}", ""]
        lines += _code_block(card.aligned_rows())
    return lines


def _table(grid: Grid) -> Iterator[str]:
    pythons = [_cell(str(python)) for python in grid.pythons]
    yield _table_row(_cell(grid.title), *pythons, "requires")
    centred = [":-:"] * len(pythons)
    yield _table_row("---", *centred, "---")
    for row in grid.rows:
        words = []
        for state in row.cells:
            words.append(f"**{state.word}**" if state.style == "error" else state.word)
        yield _table_row(_cell(str(row.port)), *words, _cell(row.requires))


def _table_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(text: str) -> str:
    if _PLAIN_TEXT.fullmatch(text):
        return text
    # A bar ends a cell even inside a code span.
    return _code_span(text).replace("|", "\\|")


def _code_span(text: str) -> str:
    text = printable(text)
    if "`" not in text:
        return f"`{text}`"
    fence = _fence(text, shortest=1)
    return f"{fence} {text} {fence}"


def _code_block(lines: Iterable[str]) -> list[str]:
    """Return a fenced block with a blank line after it, or nothing if there is no text."""
    text = "\n".join(map(printable, lines))
    if not text:
        return []
    fence = _fence(text, shortest=3)
    return [f"{fence}text", text, fence, ""]


def _fence(text: str, shortest: int) -> str:
    """Return a run of backticks that is longer than any in the text."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest_run + 1)
