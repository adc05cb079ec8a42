"""A report's last line."""

from __future__ import annotations

from wheelcheck.model import Report
from wheelcheck.quantities import counted
from wheelcheck.report.causes import causes_of, is_gone, releases_of


def summary(report: Report) -> str:
    """Such as "1 error and 2 warnings in 3 wheels", or for a release "1 cause breaks 4 of 14 wheels"."""
    judged = [target for target in report.targets if not (target.skipped or target.error or is_gone(target))]
    runs = [run for target in report.targets for run in target.runs or ()]
    extras = {
        "ignored or in the baseline": report.suppressed + sum(target.suppressed for target in report.targets),
        "skipped": sum(target.skipped for target in report.targets),
        "gone": sum(map(is_gone, report.targets)),
        "could not be checked": sum(bool(target.error) for target in report.targets),
        "loaded for real": sum(run.loaded is True for run in runs),
        "failed for real": sum(run.loaded is False for run in runs),
        "against the audit": sum(run.disagrees for run in runs),
    }
    noun = "wheel" if all(target.path.endswith(".whl") for target in judged) else "distribution"
    parts = [_verdict(report, counted(len(judged), noun)) if judged or not report.targets else "nothing was checked"]
    if missing := len(report.findings):
        parts.insert(0, f"{counted(missing, 'expected wheel')} {'is' if missing == 1 else 'are'} missing")
    return "; ".join((*parts, *(f"{count} {what}" for what, count in extras.items() if count)))


def _verdict(report: Report, judged: str) -> str:
    releases = releases_of(report)
    causes = [cause for release in releases for cause in causes_of(release.wheels)]
    breaking = [cause for cause in causes if cause.breaks]
    # The findings of a `diff` are only those that the old release does not have.
    is_diff = any(target.changes is not None for target in report.targets)
    new = "new " if is_diff else ""
    if breaking and any(release.several for release in releases):
        broken = {id(wheel) for cause in breaking for wheel in cause.wheels if not wheel.ok}
        text = counted(len(breaking), f"{new}cause")
        foreign = sum(bool(cause.finding.owner) for cause in breaking)
        if foreign:
            text += f" ({foreign} inside {'a dependency' if foreign == 1 else 'dependencies'})"
        text += f" {'breaks' if len(breaking) == 1 else 'break'} {len(broken)} of {judged}"
        if len(causes) > len(breaking):
            text += f"; {counted(len(causes) - len(breaking), f'{new}warning')}"
        return text
    errors = sum(cause.finding.severity == "error" for cause in causes)
    if errors:
        text = counted(errors, f"{new}error")
    elif report.findings:
        text = "no other error"
    else:
        text = f"no {new}error"
    if len(causes) > errors:
        text += f" and {counted(len(causes) - errors, f'{new}warning')}"
    return f"{text} in {judged}"
