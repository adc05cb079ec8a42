"""This module turns findings into the report on each target."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from wheelcheck.context.batch import Subject, failed
from wheelcheck.context.builds import build_of
from wheelcheck.context.policy import Gate
from wheelcheck.context.resources import Resources
from wheelcheck.context.targets import native_files
from wheelcheck.errors import InputError, WheelcheckError, internal_error
from wheelcheck.loader.trace import LoadKind, Trace
from wheelcheck.machine.distribution import Distribution, File, WheelDistribution
from wheelcheck.machine.machine import Machine, binaries_of
from wheelcheck.model import Finding, Package, Report, TargetReport
from wheelcheck.quantities import counted
from wheelcheck.rules.repeats import merge_repeats
from wheelcheck.rules.requires import requires_of
from wheelcheck.target.target import Target, targets_for

Work = Callable[[str, WheelDistribution], TargetReport]


def each(resources: Resources, gate: Gate, subjects: Sequence[Subject], work: Work) -> Report:
    """Do the work on each wheel, and collect the reports. One bad target does not stop the others."""
    # The binaries of the later wheels are read in the background, while the first is replayed.
    for subject in subjects:
        if subject.wheel:
            targets = targets_for(subject.wheel.wheel.tags)
            if targets:
                resources.facts.prefetch(binaries_of(subject.wheel, targets[0].platform), fresh=True)
    reports = []
    for done, subject in enumerate(subjects, 1):
        if subject.wheel:
            reports.append(attempt(work, subject.path, subject.wheel))
            resources.progress.finished(done, len(subjects))
        elif subject.verdict:
            reports.append(subject.verdict)
    return Report(tuple(reports), (*gate.unused(), *resources.notes()))


def attempt(work: Work, path: str, wheel: WheelDistribution) -> TargetReport:
    """Do the work on one wheel. An exception becomes a report that has an error in place of a verdict."""
    try:
        report = work(path, wheel)
    except WheelcheckError as error:
        report = failed(path, error)
    except Exception as error:
        if os.environ.get("WHEELCHECK_DEBUG"):
            raise
        report = failed(path, InputError(path, internal_error(error)))
    return replace(report, build=build_of(wheel))


def systems_of(wheel: WheelDistribution) -> list[str]:
    """Return the operating systems that the wheel's tags name."""
    return [target.platform.name for target in targets_for(wheel.wheel.tags)]


def conclude(
    gate: Gate, path: str, machines: Sequence[Machine], findings: Iterable[Finding], traces: Sequence[Trace] = ()
) -> TargetReport:
    """Return the report on one target, with the policy applied."""
    subject = machines[0].subject
    systems = [machine.target.platform.name for machine in machines]
    report = TargetReport(
        path=path,
        ok=True,
        findings=tuple(_with_foreign_source_marked(finding, subject) for finding in findings),
        requires=requires_of(machines, traces) if traces else None,
        environment=_installed_packages(machines, traces),
        machine=" and ".join(_describe_target(machine.target) for machine in machines),
        systems=tuple(dict.fromkeys(systems)),
    )
    return gated(gate, subject.name, report)


def _installed_packages(machines: Sequence[Machine], traces: Sequence[Trace]) -> tuple[Package, ...]:
    suppliers = _suppliers(machines[0].subject, traces)
    packages = {}
    for machine in machines:
        for dependency in machine.setup.dependencies:
            # Loose files, which `doctor` examines too, have no version.
            if dependency.version:
                packages[dependency.filename] = Package(
                    name=dependency.metadata.name or dependency.name,
                    version=dependency.version,
                    file=dependency.filename,
                    origin=dependency.origin,
                    supplies_libraries=dependency.name in suppliers,
                )
    return tuple(packages.values())


def _suppliers(subject: Distribution, traces: Sequence[Trace]) -> set[str]:
    """Name the distributions whose libraries the subject links to, or opens by itself."""
    names = set()
    for trace in traces:
        for load in trace.loads:
            needs = [(link.importer, link.provider) for link in load.links]
            if load.request.how is LoadKind.LIBRARY and load.request.caller and load.root:
                needs.append((load.request.caller, load.root))
            for user, library in needs:
                if user.owner.name == subject.name and isinstance(library, File):
                    names.add(library.owner.name)
    return names


def _with_foreign_source_marked(finding: Finding, subject: Distribution) -> Finding:
    source = finding.source
    if source is None or any(file.name == source.file for file in subject.files):
        return finding
    return replace(finding, source=replace(source, foreign=True))


def gated(gate: Gate, project: str, report: TargetReport) -> TargetReport:
    """Apply the policy to a report's findings, set its verdict, and merge the findings that have one cause."""
    kept, suppressed = gate.filter(project, report.findings, report.systems)
    return replace(report, ok=gate.passes(kept, report.systems), findings=merge_repeats(kept), suppressed=suppressed)


def _describe_target(target: Target) -> str:
    system = target.platform.name
    if target.family == "musllinux":
        system += " (musl)"
    return f"{system} {target.arch}, {target.python_title}, {target.layout}"


def not_checked(files: Sequence[File]) -> list[Finding]:
    """Return the warning for binaries that cannot be judged, if there are any."""
    if not files:
        return []
    if len(files) == 1:
        subject = f"{files[0].name} is"
    else:
        subject = f"{files[0].name} and {counted(len(files) - 1, 'other binary')} are"
    message = f"{subject} for a platform or an interpreter that is not modelled, and went unchecked"
    hint = "test it on that platform, and pass --ignore not-checked"
    return [Finding(code="not-checked", severity="warning", message=message, hint=hint, binary=files[0].name)]


def unmodelled(gate: Gate, path: str, wheel: WheelDistribution, more: Iterable[Finding] = ()) -> TargetReport:
    """Return the report on a wheel that has no targets. `more` are the findings that need none."""
    wheel.metadata.validate()
    unchecked = not_checked(native_files(wheel))
    findings = (*unchecked, *more)
    if wheel.wheel.pure and not unchecked:
        notes = ("a pure wheel: no native code to check",)
        return gated(gate, wheel.name, TargetReport(path=path, ok=True, notes=notes, findings=findings))
    notes = ("skipped: this platform or interpreter is not modelled",)
    return gated(gate, wheel.name, TargetReport(path=path, ok=True, skipped=True, notes=notes, findings=findings))
