"""Markdown, for a job summary, a pull request or a bug report."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from wheelcheck.model import Report, TargetReport
from wheelcheck.report.common import company, headline, outcome_lines, printable, rows, summary, title


def _code(text: str) -> str:
    """Text from a wheel goes only into code, where no link, mention or tag has effect."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _block(lines: Iterable[str]) -> Iterator[str]:
    if text := "\n".join(map(printable, lines)):
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
        yield from (f"{fence}text", text, fence, "")


def _target(target: TargetReport) -> Iterator[str]:
    state = "not checked" if target.error else "skipped" if target.skipped else "passes" if target.ok else "fails"
    yield from (f"### {_code(title(target))} {state}", "")
    yield from _block(filter(None, (target.error, company(target), *target.notes, *outcome_lines(target))))
    for finding in target.findings:
        yield from (f"**{finding.severity}** `{finding.code}`: {_code(headline(finding))}", "")
        yield from _block(f"{label:<13}{text}" for label, text in rows(finding))


def render(report: Report) -> str:
    lines = [f"## wheelcheck: {summary(report)}", "", *_block(report.notes)]
    return "\n".join((*lines, *(line for target in report.targets for line in _target(target))))
