"""GitHub Actions' workflow commands, which become annotations."""

from __future__ import annotations

from wheelcheck.model import Report
from wheelcheck.report.common import headline, outcome_lines, printable, rows, summary, title


def _command(level: str, lines: list[str], **properties: str) -> str:
    def data(text: str) -> str:
        return printable(text).replace("%", "%25")

    listed = ",".join(
        f"{name}={data(value).replace(':', '%3A').replace(',', '%2C')}" for name, value in properties.items()
    )
    return f"::{level} {listed}::{'%0A'.join(map(data, lines))}"


def render(report: Report) -> str:
    lines = []
    for target in report.targets:
        if target.error:
            lines.append(_command("error", [target.error], title=f"wheelcheck: {title(target)}"))
        for finding in target.findings:
            place = {"file": finding.source.file, "line": str(finding.source.line)} if finding.source else {}
            text = [headline(finding), *(f"{label:<13}{text}" for label, text in rows(finding))]
            lines.append(_command(finding.severity, text, title=f"{finding.code} in {title(target)}", **place))
        lines += (
            f"wheelcheck: {printable(f'{title(target)}: {line}')}" for line in (*target.notes, *outcome_lines(target))
        )
    lines += (_command("notice", [note], title="wheelcheck") for note in report.notes)
    return "\n".join((*lines, f"wheelcheck: {summary(report)}")) + "\n"
