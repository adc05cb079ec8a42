"""This module puts results into words, and counts them in a Markdown table."""

from tools.agreement.auditing import Result, Verdict
from tools.agreement.entries import Kind


def describe_disagreement(result: Result) -> str:
    if result.fault is None:
        subject = "as published"
    else:
        subject = result.fault.describe()
    words = {
        Verdict.ERROR: "false alarm",
        Verdict.UNPROVEN: "unproven",
        Verdict.OK: "missed",
        Verdict.NO_REPORT: "the audit gave no report",
    }
    return f"{result.entry.name}: {subject}: {words[result.verdict]}"


def table(results: list[Result]) -> str:
    published = [result for result in results if result.fault is None]
    broken = [result for result in results if result.fault is not None]
    lines = ["| | audits | agrees | `unproven` | wrong |", "|---|---|---|---|---|", _row("as published", published)]
    for kind in Kind:
        lines.append(_row(kind, [result for result in broken if result.fault.kind is kind]))
    lines.append(_row("all faults", broken))
    return "\n".join(lines)


def _row(label: str, results: list[Result]) -> str:
    agrees = unproven = wrong = 0
    for result in results:
        if result.agrees:
            agrees += 1
        elif result.verdict is Verdict.UNPROVEN:
            unproven += 1
        else:
            wrong += 1
    return f"| {label} | {len(results)} | {agrees} | {unproven} | {wrong} |"
