"""This module reports a fault that breaks many installed distributions once, with the one that is to blame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from wheelcheck.model import Finding, TargetReport
from wheelcheck.systems.names import leaf

_ABOUT_THE_LIBRARY = ("corrupt-file", "wrong-architecture", "loader-rejects")
_ABOUT_A_PAIR = ("name-collision", "duplicate-runtime", "file-conflict")


def _cause(report: TargetReport, finding: Finding) -> tuple[object, ...]:
    """Return a value that is equal for the findings of one fault, whichever distribution they are reported for."""
    library = leaf(finding.library or finding.binary or finding.message).lower()
    if finding.code in _ABOUT_THE_LIBRARY:
        return finding.code, finding.provider or report.path, library
    if finding.code in _ABOUT_A_PAIR:
        return finding.code, library
    return finding.code, finding.owner or report.path, library, finding.provider


def _is_to_blame(report: TargetReport, finding: Finding) -> bool:
    culprit = finding.provider if finding.code in _ABOUT_THE_LIBRARY else finding.owner
    return culprit in (None, report.path)


class _Reported(NamedTuple):
    report: TargetReport
    finding: Finding


def each_cause_once(reports: Sequence[TargetReport]) -> list[TargetReport]:
    """Keep each fault in one report. The other reports keep their verdicts, and get a note that points there."""
    by_cause: dict[tuple[object, ...], list[_Reported]] = {}
    for report in reports:
        for finding in report.findings:
            by_cause.setdefault(_cause(report, finding), []).append(_Reported(report, finding))

    results = []
    for report in reports:
        kept = []
        notes = list(report.notes)
        for finding in report.findings:
            alike = by_cause[_cause(report, finding)]
            home = min(alike, key=_preference).report
            if home is report:
                affects: set[str] = set()
                for other in alike:
                    affects.update(other.finding.affects)
                kept.append(replace(finding, affects=tuple(sorted(affects))))
            else:
                verb = "broken" if finding.severity == "error" else "touched"
                notes.append(f"{verb} by the {finding.code} that is reported for {home.path}")
        results.append(replace(report, findings=tuple(kept), notes=tuple(dict.fromkeys(notes))))
    return results


def _preference(reported: _Reported) -> tuple[bool, bool]:
    """Rank an error before a warning, and then the distribution that is to blame before the others."""
    return reported.finding.severity != "error", not _is_to_blame(reported.report, reported.finding)
