"""GitHub Actions' workflow commands, which become annotations."""

from __future__ import annotations

from wheelcheck.model import Report
from wheelcheck.report import text
from wheelcheck.report.cards import Card, headline, run_cards
from wheelcheck.report.causes import causes_of, releases_of
from wheelcheck.report.common import name_of, outcome_lines, printable, title
from wheelcheck.report.overview import card_of, overview_of
from wheelcheck.report.repository import Repository
from wheelcheck.report.summary import summary


def _command(level: str, lines: list[str], **properties: str) -> str:
    def data(text: str) -> str:
        return printable(text).replace("%", "%25")

    listed = ",".join(
        f"{name}={data(value).replace(':', '%3A').replace(',', '%2C')}" for name, value in properties.items()
    )
    return f"::{level} {listed}::{'%0A'.join(map(data, lines))}"


def _annotation(card: Card, subject: str, repository: Repository) -> str:
    finding, location = card.finding, repository.locate(card.finding)
    place = {"file": location.file, "line": str(location.line)} if location else {}
    lines = [headline(finding), *(f"{label:<13}{text}" for label, text in card.rows)]
    return _command(finding.severity, lines, title=f"{finding.code} in {subject}", **place)


def render(report: Report) -> str:
    """One annotation for each cause: GitHub shows only ten of a kind for a step."""
    lines, repository = list[str](), Repository()
    for release in releases_of(report):
        first = release.wheels[0]
        subject = name_of(release.wheels)
        lines += (_command("error", [t.error], title=f"wheelcheck: {title(t)}") for t in release.wheels if t.error)
        lines += (_annotation(card_of(cause, release), subject, repository) for cause in causes_of(release.wheels))
        if release.several:
            overview = overview_of(release, report)
            remarks, grid = (*overview.changes, *overview.notes), [*text.grid_lines(overview.grid, text.Painter(False))]
        else:
            remarks, grid = (*first.notes, *outcome_lines(first, verbose=False)), []
        lines += (*(f"wheelcheck: {printable(f'{subject}: {line}')}" for line in remarks), *map(text.line_start, grid))
    lines += (_annotation(card, "the release", repository) for card in run_cards(report.findings))
    lines += (_command("notice", [note], title="wheelcheck") for note in report.notes)
    return "\n".join((*lines, f"wheelcheck: {summary(report)}")) + "\n"
