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
    if breaking and any(release.several for release in releases):
        broken = {id(wheel) for cause in breaking for wheel in cause.wheels if not wheel.ok}
        foreign = sum(bool(cause.finding.owner) for cause in breaking)
        whose = f" ({foreign} inside {'a dependency' if foreign == 1 else 'dependencies'})" if foreign else ""
        rest = f"; {counted(len(causes) - len(breaking), 'warning')}" if len(causes) > len(breaking) else ""
        verb = "breaks" if len(breaking) == 1 else "break"
        return f"{counted(len(breaking), 'cause')}{whose} {verb} {len(broken)} of {judged}{rest}"
    errors = sum(cause.finding.severity == "error" for cause in causes)
    text = counted(errors, "error") if errors else "no other error" if report.findings else "no error"
    text += f" and {counted(len(causes) - errors, 'warning')}" if len(causes) > errors else ""
    return f"{text} in {judged}"
