"""This module writes GitHub Actions' workflow commands, which become annotations."""

from __future__ import annotations

from wheelcheck.model import Report
from wheelcheck.report.cards import Card, missing_wheel_cards
from wheelcheck.report.causes import Release, causes_of, releases_of
from wheelcheck.report.common import name_of, outcome_lines, printable, title
from wheelcheck.report.overview import card_of, overview_of
from wheelcheck.report.repository import Repository
from wheelcheck.report.summary import summary
from wheelcheck.report.terminal import Painter, line_start
from wheelcheck.report.text import grid_lines


def render(report: Report) -> str:
    """Return one annotation for each cause, since GitHub shows only ten of a kind for a step."""
    repository = Repository()
    lines: list[str] = []
    for release in releases_of(report):
        lines += _annotations(release, repository)
        lines += _log_lines(release, report)
    for card in missing_wheel_cards(report.findings):
        lines.append(_annotation(card, "the release", repository))
    for note in report.notes:
        lines.append(_command("notice", [note], title="wheelcheck"))
    lines.append(f"wheelcheck: {summary(report)}")
    return "\n".join(lines) + "\n"


def _annotations(release: Release, repository: Repository) -> list[str]:
    commands = []
    for wheel in release.wheels:
        if wheel.error:
            commands.append(_command("error", [wheel.error], title=f"wheelcheck: {title(wheel)}"))
    for cause in causes_of(release.wheels):
        commands.append(_annotation(card_of(cause, release), name_of(release.wheels), repository))
    return commands


def _log_lines(release: Release, report: Report) -> list[str]:
    """Return what goes only into the job's log: notes, changes and the grid."""
    grid = []
    if release.has_several_wheels:
        overview = overview_of(release, report)
        remarks = [*overview.changes, *overview.notes]
        grid = [line_start(line) for line in grid_lines(overview.grid, Painter(colour=False))]
    else:
        wheel = release.wheels[0]
        remarks = [*wheel.notes, *outcome_lines(wheel, verbose=False)]
    subject = name_of(release.wheels)
    return [printable(f"wheelcheck: {subject}: {remark}") for remark in remarks] + grid


def _annotation(card: Card, subject: str, repository: Repository) -> str:
    properties = {"title": f"{card.finding.code} in {subject}"}
    location = repository.locate(card.finding)
    if location:
        properties["file"] = location.file
        properties["line"] = str(location.line)
    return _command(card.finding.severity, [card.headline, *card.aligned_rows()], **properties)


def _command(level: str, lines: list[str], **properties: str) -> str:
    """Return a workflow command, such as "::error title=Title::first line%0Asecond line"."""
    assignments = []
    for name, value in properties.items():
        escaped = _escaped(value).replace(":", "%3A").replace(",", "%2C")
        assignments.append(f"{name}={escaped}")
    message = "%0A".join(map(_escaped, lines))
    return f"::{level} {','.join(assignments)}::{message}"


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25")
