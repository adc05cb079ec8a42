"""In an environment, one fault may break many distributions. It is told once, with the one that is to blame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from wheelcheck.model import Finding, TargetReport
from wheelcheck.systems.names import leaf

_ABOUT_THE_LIBRARY = ("corrupt-file", "wrong-architecture", "loader-rejects")
_ABOUT_A_PAIR = ("name-collision", "duplicate-runtime", "file-conflict")


def _cause(report: TargetReport, finding: Finding) -> tuple[object, ...]:
    library = leaf(finding.library or finding.binary or finding.message).lower()
    if finding.code in _ABOUT_THE_LIBRARY:
        return finding.code, finding.provider or report.path, library
    if finding.code in _ABOUT_A_PAIR:
        return finding.code, library
    return finding.code, finding.owner or report.path, library, finding.provider


def _is_to_blame(report: TargetReport, finding: Finding) -> bool:
    culprit = finding.provider if finding.code in _ABOUT_THE_LIBRARY else finding.owner
    return culprit in (None, report.path)


def each_cause_once(reports: Sequence[TargetReport]) -> list[TargetReport]:
    """A report whose finding is told elsewhere keeps its verdict, and gets a note."""
    holders: dict[tuple[object, ...], list[tuple[TargetReport, Finding]]] = {}
    for report in reports:
        for finding in report.findings:
            holders.setdefault(_cause(report, finding), []).append((report, finding))

    def told_once(report: TargetReport) -> TargetReport:
        kept, notes = [], list(report.notes)
        for finding in report.findings:
            alike = holders[_cause(report, finding)]
            teller, _ = min(alike, key=lambda pair: (pair[1].severity, not _is_to_blame(*pair)))
            if teller is report:
                affects = sorted({name for _, other in alike for name in other.affects})
                kept.append(replace(finding, affects=tuple(affects)))
            else:
                verb = "broken" if finding.severity == "error" else "touched"
                notes.append(f"{verb} by the {finding.code} that is reported for {teller.path}")
        return replace(report, findings=tuple(kept), notes=tuple(dict.fromkeys(notes)))

    return list(map(told_once, reports))
