"""This module words the last line of a report."""

from __future__ import annotations

from collections.abc import Sequence

from wheelcheck.model import Report, Run
from wheelcheck.quantities import counted
from wheelcheck.report.causes import ReleaseCause, causes_of, is_gone, releases_of
from wheelcheck.report.common import is_diff


def summary(report: Report) -> str:
    """Return a line such as "1 error and 2 warnings in 3 wheels", or for a release "1 cause breaks 4 of 14 wheels"."""
    parts = []
    missing = len(report.findings)
    if missing:
        verb = "is" if missing == 1 else "are"
        parts.append(f"{counted(missing, 'expected wheel')} {verb} missing")

    judged = [target for target in report.targets if not (target.skipped or target.error or is_gone(target))]
    if report.targets and not judged:
        parts.append("nothing was checked")
    elif all(target.path.endswith(".whl") for target in judged):
        parts.append(_verdict(report, counted(len(judged), "wheel")))
    else:
        parts.append(_verdict(report, counted(len(judged), "distribution")))

    for what, count in _further_counts(report).items():
        if count:
            parts.append(f"{count} {what}")
    return "; ".join(parts)


def _further_counts(report: Report) -> dict[str, int]:
    """Return the numbers that follow the verdict, by the words that follow each number."""
    targets = report.targets
    suppressed = report.suppressed
    runs: list[Run] = []
    for target in targets:
        suppressed += target.suppressed
        runs += target.runs or ()
    outcomes = [run.loaded for run in runs]
    return {
        "ignored or in the baseline": suppressed,
        "skipped": len([target for target in targets if target.skipped]),
        "gone": len([target for target in targets if is_gone(target)]),
        "could not be checked": len([target for target in targets if target.error]),
        "not repaired": len([target for target in targets if target.repair is not None and not target.ok]),
        "loaded for real": outcomes.count(True),
        "failed for real": outcomes.count(False),
        "against the audit": len([run for run in runs if run.disagrees]),
    }


def _verdict(report: Report, judged: str) -> str:
    """Count the causes. `judged` is a phrase such as "3 wheels"."""
    releases = releases_of(report)
    causes = []
    for release in releases:
        causes += causes_of(release.wheels)
    # The findings of a `diff` are only those that the old release does not have.
    new = "new " if is_diff(report) else ""
    if any(cause.breaks for cause in causes) and any(release.has_several_wheels for release in releases):
        return _verdict_on_releases(causes, judged, new)

    errors = len([cause for cause in causes if cause.finding.severity == "error"])
    if errors:
        text = counted(errors, f"{new}error")
    elif report.findings:
        text = "no other error"
    else:
        text = f"no {new}error"
    warnings = len(causes) - errors
    if warnings:
        text += " and " + counted(warnings, f"{new}warning")
    return f"{text} in {judged}"


def _verdict_on_releases(causes: Sequence[ReleaseCause], judged: str, new: str) -> str:
    """Say how many causes break how many wheels."""
    breaking = [cause for cause in causes if cause.breaks]
    text = counted(len(breaking), f"{new}cause")
    foreign = [cause for cause in breaking if cause.finding.owner]
    if foreign:
        where = "a dependency" if len(foreign) == 1 else "dependencies"
        text += f" ({len(foreign)} inside {where})"

    broken = set()
    for cause in breaking:
        for wheel in cause.wheels:
            if not wheel.ok:
                broken.add(id(wheel))
    verb = "breaks" if len(breaking) == 1 else "break"
    text += f" {verb} {len(broken)} of {judged}"

    warnings = len(causes) - len(breaking)
    if warnings:
        text += "; " + counted(warnings, f"{new}warning")
    return text
