"""The report for a terminal or a log."""

from __future__ import annotations

from collections.abc import Iterator

from wheelcheck.model import Finding, Report, TargetReport
from wheelcheck.report.common import company, headline, outcome_lines, printable, rows, summary, title

_STYLES = {"error": "1;31", "warning": "1;33", "ok": "32", "strong": "1", "label": "36", "faint": "2"}


class Painter:
    def __init__(self, colour: bool) -> None:
        self._colour = colour

    def __call__(self, style: str, text: str) -> str:
        text = printable(text)
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self._colour and text.strip() else text


def line_start(text: str) -> str:
    """A log line that begins with two colons is a command to GitHub's runner."""
    return text.replace("::", ":\\x3a", 1) if text.lstrip().startswith("::") else text


def render(report: Report, *, colour: bool = False, verbosity: int = 0) -> str:
    paint, lines = Painter(colour), list[str]()
    for target in report.targets:
        if verbosity >= 0 or not target.ok:
            lines += _target(target, paint, verbosity)
    while lines and not lines[-1]:
        lines.pop()
    lines += [
        "",
        *(paint("faint", f"note: {note}") for note in report.notes),
        paint("ok" if report.ok else "error", summary(report)),
    ]
    return "\n".join(map(line_start, lines)).lstrip("\n") + "\n"


def _target(target: TargetReport, paint: Painter, verbosity: int) -> Iterator[str]:
    if target.error:
        yield from (f"{paint('error', 'error')}: {printable(target.error)}", "")
        return
    findings = [
        finding for finding in target.findings if verbosity >= 0 or finding.severity == "error" or not target.ok
    ]
    body = [
        *(paint("faint", f"  note: {note}") for note in target.notes),
        *(f"  {printable(line)}" for line in outcome_lines(target)),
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
        yield from ("", *_finding(finding, paint))
    if findings or body:
        yield ""


def _finding(finding: Finding, paint: Painter) -> Iterator[str]:
    yield f"{paint(finding.severity, f'{finding.severity}[{finding.code}]')}: {paint('strong', headline(finding))}"
    for label, text in rows(finding):
        yield f"  {paint('label', label.ljust(13))}{printable(text)}"
