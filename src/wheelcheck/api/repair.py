"""Make wheels load. The work is in `repairs`; this gives it what it needs of one call."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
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
from wheelcheck.machine.distribution import WheelDistribution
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
    notes = tuple(dict.fromkeys(note for own in (chosen, *chosen.per_system.values()) for note in _checked(own)))
    gate = Gate(policy or Policy())
    # The folder outlives the threads that read from it.
    with tempfile.TemporaryDirectory(prefix="wheelcheck-") as scratch, Resources(environment, progress) as resources:
        given = open_batch(resources, targets)
        wheelhouse = Wheelhouse(subject.path for subject in given.subjects)
        results: dict[WheelDistribution, WheelDistribution] = {}

        def work(path: str, wheel: WheelDistribution) -> TargetReport:
            batch = Batch(tuple(s._replace(wheel=s.wheel and results.get(s.wheel, s.wheel)) for s in given.subjects))
            report, results[wheel] = _repair_one(resources, gate, batch, path, wheel, chosen, wheelhouse, Path(scratch))
            return report

        ordered = sorted(given.subjects, key=lambda subject: len(_required(subject, given)))
        report = each(resources, gate, ordered, work)
        reports = dict(zip(ordered, report.targets, strict=True))
        return replace(report, targets=tuple(map(reports.__getitem__, given.subjects)), notes=(*notes, *report.notes))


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
    resources, options = resources.on(*systems), options.on(*systems)
    targets = _targets_to_repair(resources, wheel, options)
    acceptance = Acceptance(wheel, targets, resources.facts, hashes=True)
    recompressed = options.zip_compression_level is not None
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
        unchecked = not_checked(unmodelled_binaries(resources, wheel)) if wheel.wheel.pure else ()
        findings = (*(replace(finding, severity="error") for finding in unchecked), *findings)
        return conclude(gate, path, [e.machine for e in examinations], findings, [e.trace for e in examinations])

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
    """A wheel without binaries has targets only if the options add something to it."""
    if native_files(wheel) or not wheel.wheel.pure:
        return targets_of(resources, wheel)
    platform = platform_of_includes(options, resources.facts)
    if platform is None:
        return ()
    return portable_targets(resources, wheel, [platform], resources.python)


def _without_targets(
    resources: Resources, gate: Gate, path: str, wheel: WheelDistribution, refusals: Sequence[Finding]
) -> TargetReport:
    """A pure wheel passes. What is not modelled does not, since nothing could show that it loads."""
    wheel.metadata.validate()
    if wheel.wheel.pure and not unmodelled_binaries(resources, wheel):
        report = TargetReport(
            path=path, ok=True, findings=tuple(refusals), notes=("a pure wheel: no native code to check",)
        )
        return gated(gate, wheel.name, report)
    findings = tuple(replace(finding, severity="error") for finding in not_checked(native_files(wheel)))
    notes = ("this platform or interpreter is not modelled, so nothing can show that the wheel loads",)
    report = TargetReport(path=path, ok=False, notes=notes, findings=(*findings, *refusals))
    return gated(gate, wheel.name, report) if findings else report


def _required(subject: Subject, batch: Batch) -> list[WheelDistribution]:
    """The wheel and the siblings that it needs. Those are repaired first, since they may come to ship what it lacks."""
    family = [subject.wheel] if subject.wheel else []
    for member in family:
        family += (w for w in batch.wheels if w.name in member.metadata.required_names and w not in family)
    return family


def _linked_by_others(resources: Resources, batch: Batch, wheel: WheelDistribution) -> frozenset[str]:
    """Return the lower-case names that the wheels of this call import, if they need this one, directly or not."""
    names: set[str] = set()
    for subject in batch.subjects:
        if subject.wheel is None or subject.wheel.name == wheel.name:
            continue
        if any(required.name == wheel.name for required in _required(subject, batch)):
            for file in native_files(subject.wheel):
                for part in resources.facts.get(file).slices:
                    names.update(leaf(entry.library).lower() for entry in part.imports)
    return frozenset(names)


def _checked(options: RepairOptions) -> Iterator[str]:
    """Raises for a setting that cannot work, and yields a note for one that has no effect."""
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
    data_sources(options)
    variables(options)
    source_date()
    yield from (f"--add-path {path} is not a folder" for path in options.add_path if not os.path.isdir(path))
    if options.with_mangle and not options.ignore_existing:
        yield "--with-mangle does nothing without --ignore-existing"
