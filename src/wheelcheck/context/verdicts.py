"""From findings to the report on each target."""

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
from wheelcheck.loader.trace import How, Trace
from wheelcheck.machine.distribution import Distribution, File, WheelDistribution
from wheelcheck.machine.machine import Machine, binaries_of
from wheelcheck.model import Finding, Package, Report, TargetReport
from wheelcheck.quantities import counted
from wheelcheck.rules.repeats import merge_repeats
from wheelcheck.rules.requires import requires_of
from wheelcheck.target.target import Target, targets_for

Work = Callable[[str, WheelDistribution], TargetReport]


def each(resources: Resources, gate: Gate, subjects: Sequence[Subject], work: Work) -> Report:
    """One bad target does not stop the others."""
    for _, wheel, _ in subjects:
        if wheel and (targets := targets_for(wheel.wheel.tags)):
            resources.facts.prefetch(binaries_of(wheel, targets[0].platform), fresh=True)
    reports = []
    for done, (path, wheel, verdict) in enumerate(subjects, 1):
        reports.append(attempt(work, path, wheel) if wheel else verdict)
        if wheel:
            resources.progress.finished(done, len(subjects))
    return Report(tuple(filter(None, reports)), (*gate.unused(), *resources.notes()))


def attempt(work: Work, path: str, wheel: WheelDistribution) -> TargetReport:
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
    """Those that its tags name."""
    return [target.platform.name for target in targets_for(wheel.wheel.tags)]


def conclude(
    gate: Gate, path: str, machines: Sequence[Machine], findings: Iterable[Finding], traces: Sequence[Trace] = ()
) -> TargetReport:
    """The report on one target, after the policy has had its say."""
    installed = {d.filename: d for machine in machines for d in machine.setup.dependencies if d.version}
    suppliers = _suppliers(machines[0].subject, traces)
    environment = []
    for dependency in installed.values():
        name, supplies = dependency.metadata.name or dependency.name, dependency.name in suppliers
        environment.append(Package(name, dependency.version, dependency.filename, dependency.origin, supplies))
    report = TargetReport(
        path=path,
        ok=True,
        findings=tuple(_attributed(finding, machines[0].subject) for finding in findings),
        requires=requires_of(machines, traces) if traces else None,
        environment=tuple(environment),
        machine=" and ".join(describe_target(machine.target) for machine in machines),
        systems=tuple(dict.fromkeys(machine.target.platform.name for machine in machines)),
    )
    return gated(gate, machines[0].subject.name, report)


def _suppliers(subject: Distribution, traces: Sequence[Trace]) -> set[str]:
    """Names the distributions whose libraries the subject links to, or opens by itself."""
    names = set()
    for trace in traces:
        for load in trace.loads:
            needs = [(link.importer, link.provider) for link in load.links]
            if load.request.how is How.LIBRARY and load.request.caller and load.root:
                needs.append((load.request.caller, load.root))
            for user, library in needs:
                if user.owner.name == subject.name and isinstance(library, File):
                    names.add(library.owner.name)
    return names


def _attributed(finding: Finding, subject: Distribution) -> Finding:
    source = finding.source
    if source is None or any(file.name == source.file for file in subject.files):
        return finding
    return replace(finding, source=replace(source, foreign=True))


def gated(gate: Gate, project: str, report: TargetReport) -> TargetReport:
    kept, suppressed = gate.filter(project, report.findings, report.systems)
    return replace(report, ok=gate.passes(kept, report.systems), findings=merge_repeats(kept), suppressed=suppressed)


def describe_target(target: Target) -> str:
    system = target.platform.name + " (musl)" * (target.family == "musllinux")
    return f"{system} {target.arch}, {target.python_title}, {target.layout}"


def not_checked(files: Sequence[File]) -> list[Finding]:
    """The warning for binaries that cannot be judged, if there are any."""
    if not files:
        return []
    more = f" and {counted(len(files) - 1, 'other binary')} are" if files[1:] else " is"
    message = f"{files[0].name}{more} for a platform or an interpreter that is not modelled, and went unchecked"
    hint = "test it on that platform, and pass --ignore not-checked"
    return [Finding(code="not-checked", severity="warning", message=message, hint=hint, binary=files[0].name)]


def unmodelled(gate: Gate, path: str, wheel: WheelDistribution, more: Iterable[Finding] = ()) -> TargetReport:
    """The report on a wheel that has no targets."""
    wheel.metadata.validate()
    unchecked = not_checked(native_files(wheel))
    findings = (*unchecked, *more)
    if wheel.wheel.pure and not unchecked:
        notes = ("a pure wheel: no native code to check",)
        return gated(gate, wheel.name, TargetReport(path=path, ok=True, notes=notes, findings=findings))
    notes = ("skipped: this platform or interpreter is not modelled",)
    return gated(gate, wheel.name, TargetReport(path=path, ok=True, skipped=True, notes=notes, findings=findings))
