"""This module holds `repair`, which makes wheels load.

The work on one wheel is in `wheelcheck.repairs`. This module orders the wheels of a call, and gives that work the
means to audit its drafts.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from wheelcheck.checks import portable
from wheelcheck.checks.acceptance import Acceptance
from wheelcheck.context.batch import Batch, Subject, Targets, open_batch
from wheelcheck.context.policy import Gate
from wheelcheck.context.resources import Resources
from wheelcheck.context.targets import native_files, portable_targets, targets_of, unmodelled_binaries
from wheelcheck.context.verdicts import conclude, each, gated, not_checked
from wheelcheck.errors import InputError, UsageError
from wheelcheck.machine.distribution import File, WheelDistribution
from wheelcheck.model import Finding, Repair, Report, TargetReport
from wheelcheck.options import Environment, Policy
from wheelcheck.options.repair import RepairOptions
from wheelcheck.progress import Progress
from wheelcheck.repairs.audits import Auditor
from wheelcheck.repairs.includes import data_sources, platform_of_includes, variables
from wheelcheck.repairs.output import Packer, Wheelhouse
from wheelcheck.repairs.pipeline import Outcome, repair_wheel
from wheelcheck.repairs.plan import Draft
from wheelcheck.rules import Examination
from wheelcheck.systems.names import leaf
from wheelcheck.target.target import Target
from wheelcheck.wheelfile.archive_writer import source_date


def repair(
    targets: Targets,
    options: RepairOptions | None = None,
    environment: Environment | None = None,
    policy: Policy | None = None,
    *,
    progress: Progress | None = None,
) -> Report:
    """Repair wheels into `options.wheel_dir`. A wheel that cannot be repaired is not written.

    A report's findings are those that are left.
    """
    chosen = options or RepairOptions()
    notes = []
    for variant in (chosen, *chosen.per_system.values()):
        _validate(variant)
        notes += _notes_on_idle_options(variant)
    gate = Gate(policy or Policy())
    # The folder outlives the threads that read from it.
    with tempfile.TemporaryDirectory(prefix="wheelcheck-") as scratch, Resources(environment, progress) as resources:
        given = open_batch(resources, targets)
        wheelhouse = Wheelhouse(subject.path for subject in given.subjects)
        repaired: dict[WheelDistribution, WheelDistribution] = {}

        def work(path: str, wheel: WheelDistribution) -> TargetReport:
            batch = _with_repaired_wheels(given, repaired)
            report, result = _repair_one(resources, gate, batch, path, wheel, chosen, wheelhouse, Path(scratch))
            repaired[wheel] = result
            return report

        # A wheel comes after the siblings that it requires, since they may come to ship what it lacks.
        ordered = sorted(given.subjects, key=lambda subject: len(_with_required_siblings(subject, given)))
        report = each(resources, gate, ordered, work)

        # The report has the wheels in the caller's order.
        reports = dict(zip(ordered, report.targets, strict=True))
        in_given_order = tuple(reports[subject] for subject in given.subjects)
        return replace(report, targets=in_given_order, notes=(*dict.fromkeys(notes), *report.notes))


def _with_repaired_wheels(batch: Batch, repaired: dict[WheelDistribution, WheelDistribution]) -> Batch:
    """Return the batch with each wheel that is done replaced by its result."""
    subjects = []
    for subject in batch.subjects:
        if subject.wheel in repaired:
            subject = subject._replace(wheel=repaired[subject.wheel])
        subjects.append(subject)
    return Batch(subjects)


def _repair_one(
    resources: Resources,
    gate: Gate,
    batch: Batch,
    path: str,
    wheel: WheelDistribution,
    options: RepairOptions,
    wheelhouse: Wheelhouse,
    scratch: Path,
) -> Outcome:
    systems = [target.platform.name for target in targets_of(resources, wheel)]
    resources = resources.on(*systems)
    options = options.on(*systems)
    targets = _targets_to_repair(resources, wheel, options)
    acceptance = Acceptance(wheel, targets, resources.facts, hashes=True)
    recompressed = options.zip_compression_level is not None

    # A wheel with nothing to repair is copied, if it passes.
    if not targets:
        report = _without_targets(resources, gate, path, wheel, acceptance.findings(rewritten=recompressed))
        if not report.ok:
            return Outcome(replace(report, repair=Repair()), wheel)
        with Packer(options, resources.facts, scratch) as packer:
            packer.start(wheel, {})
            done = wheelhouse.put(wheel, wheel.filename, packer.result(acceptance.digests()), (), options)
        return Outcome(replace(report, repair=done), wheel)

    def refusals(draft: Draft) -> list[Finding]:
        rewritten = bool(recompressed or draft.outputs or draft.platforms)
        return acceptance.findings(rewritten=rewritten, platforms=draft.platforms)

    def judge(examinations: Sequence[Examination], findings: Iterable[Finding]) -> TargetReport:
        if wheel.wheel.pure:
            findings = [*_unchecked_as_errors(unmodelled_binaries(resources, wheel)), *findings]
        machines = [examination.machine for examination in examinations]
        traces = [examination.trace for examination in examinations]
        return conclude(gate, path, machines, findings, traces)

    auditor = Auditor(
        setup=lambda target: resources.setup(wheel, target, batch.wheels),
        examine=resources.examine,
        conclude=judge,
        elsewhere=lambda draft: portable.findings_elsewhere(resources, batch, draft, targets),
        acceptance=refusals,
        digests=acceptance.digests,
        siblings=frozenset(str(other) for other in batch.wheels if other.name != wheel.name),
    )
    return repair_wheel(
        wheel,
        targets,
        options,
        auditor=auditor,
        facts=resources.facts,
        linked_by_others=_linked_by_others(resources, batch, wheel),
        wheelhouse=wheelhouse,
        scratch=scratch,
    )


def _targets_to_repair(resources: Resources, wheel: WheelDistribution, options: RepairOptions) -> tuple[Target, ...]:
    """Return the wheel's targets. One without binaries has a target only if the options add something to it."""
    if native_files(wheel) or not wheel.wheel.pure:
        return targets_of(resources, wheel)
    platform = platform_of_includes(options, resources.facts)
    if platform is None:
        return ()
    return portable_targets(resources, wheel, [platform], resources.python)


def _without_targets(
    resources: Resources, gate: Gate, path: str, wheel: WheelDistribution, refusals: Sequence[Finding]
) -> TargetReport:
    """Return the report on a wheel without targets. It passes only if it is pure, and has no unchecked binary."""
    wheel.metadata.validate()
    if wheel.wheel.pure and not unmodelled_binaries(resources, wheel):
        report = TargetReport(
            path=path, ok=True, findings=tuple(refusals), notes=("a pure wheel: no native code to check",)
        )
        return gated(gate, wheel.name, report)
    findings = _unchecked_as_errors(native_files(wheel))
    notes = ("this platform or interpreter is not modelled, so nothing can show that the wheel loads",)
    report = TargetReport(path=path, ok=False, notes=notes, findings=(*findings, *refusals))
    return gated(gate, wheel.name, report) if findings else report


def _unchecked_as_errors(files: Sequence[File]) -> list[Finding]:
    """Return `not-checked` as an error, since a wheel is written only if it is known to work."""
    return [replace(finding, severity="error") for finding in not_checked(files)]


def _with_required_siblings(subject: Subject, batch: Batch) -> list[WheelDistribution]:
    """Return the subject's wheel, and the wheels of the batch that it requires, directly or not."""
    if subject.wheel is None:
        return []
    found = [subject.wheel]
    pending = [subject.wheel]
    while pending:
        required_names = pending.pop().metadata.required_names
        for sibling in batch.wheels:
            if sibling.name in required_names and sibling not in found:
                found.append(sibling)
                pending.append(sibling)
    return found


def _linked_by_others(resources: Resources, batch: Batch, wheel: WheelDistribution) -> frozenset[str]:
    """Return the lower-case names that the wheels of this call import, if they need this one, directly or not."""
    dependents: list[WheelDistribution] = []
    pending = [wheel]
    while pending:
        name = pending.pop().name
        for other in batch.wheels:
            if name in other.metadata.required_names and other.name != wheel.name and other not in dependents:
                dependents.append(other)
                pending.append(other)

    names: set[str] = set()
    for dependent in dependents:
        for file in native_files(dependent):
            for part in resources.facts.get(file).slices:
                names.update(leaf(entry.library).lower() for entry in part.imports)
    return frozenset(names)


def _validate(options: RepairOptions) -> None:
    """Raise for a setting that cannot work, before any wheel is read."""
    if os.path.lexists(options.wheel_dir) and not os.path.isdir(options.wheel_dir):
        raise InputError(options.wheel_dir, "is not a folder (--wheel-dir)")
    suffix = options.lib_sdir
    if not suffix or set(suffix) & set('\\:<>"|?*') or ".." in suffix or suffix.endswith("/"):
        raise UsageError(f"--lib-sdir {suffix} cannot end a folder's name")
    if options.zip_compression_level not in (None, *range(10)):
        raise UsageError(f"--zip-compression-level {options.zip_compression_level} is not between 0 and 9")
    for licence in options.license.values():
        if not os.path.isfile(licence):
            raise InputError(licence, "no such file (--license)")
    # Each of these raises for what it cannot parse.
    data_sources(options)
    variables(options)
    source_date()


def _notes_on_idle_options(options: RepairOptions) -> list[str]:
    notes = [f"--add-path {path} is not a folder" for path in options.add_path if not os.path.isdir(path)]
    if options.with_mangle and not options.ignore_existing:
        notes.append("--with-mangle does nothing without --ignore-existing")
    return notes
