"""This module holds `audit` and `tree`, which tell whether wheels load in a clean venv on a clean machine."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from packaging.utils import canonicalize_name

from wheelcheck.checks.acceptance import Acceptance
from wheelcheck.checks.extra_hints import with_extra_hints
from wheelcheck.checks.promises import Promises
from wheelcheck.context.batch import Batch, Subject, Targets, open_batch, target_names
from wheelcheck.context.policy import Gate
from wheelcheck.context.resources import Resources
from wheelcheck.context.targets import targets_of
from wheelcheck.context.verdicts import conclude, each, gated, systems_of, unmodelled
from wheelcheck.machine.distribution import Distribution, WheelDistribution
from wheelcheck.model import Finding, Report, Requires, TargetReport
from wheelcheck.options import Environment, Policy
from wheelcheck.progress import Progress
from wheelcheck.rules import Examination
from wheelcheck.rules.gaps import gaps_of
from wheelcheck.rules.other_python import on_other_python
from wheelcheck.target.target import Target
from wheelcheck.wheelfile.archive import DamagedMemberError


def audit(
    targets: Targets,
    environment: Environment | None = None,
    policy: Policy | None = None,
    *,
    progress: Progress | None = None,
    graph: bool = False,
    processes: int = 1,
) -> Report:
    """Audit wheels, folders of wheels, globs or published releases (`name==version`).

    With `graph`, each target's report also says what loads what. With several `processes`, large batches are
    shared out through `multiprocessing`, so the calling script needs its `__main__` guard.
    """
    policy = policy or Policy()
    gate = Gate(policy)
    promises = Promises(policy)
    # A mistake in a system's table shows now, and not only once a wheel of that system comes.
    for special in policy.per_system.values():
        Promises(special)
    with Resources(environment, progress) as resources:
        names = target_names(targets)
        batch = open_batch(resources, names)
        work = partial(audit_wheel, policy=policy, graph=graph)

        # Worker processes take the wheels of a large batch. Whatever they leave is audited here.
        subjects: Sequence[Subject] = batch.subjects
        notes_of_workers: Sequence[str] = ()
        if processes > 1 and len(batch.wheels) > 1:
            from wheelcheck.context.parallel import audit_in_parallel

            subjects, notes_of_workers = audit_in_parallel(resources, gate, names, batch, work, processes)

        # The missing wheels are filtered first, so that an ignore for one of them is not reported as unused.
        missing, suppressed = gate.filter("", promises.missing_from(batch.wheels))
        report = each(resources, gate, subjects, partial(work, resources, gate, batch))
        notes = tuple(dict.fromkeys((*report.notes, *notes_of_workers, *_left_out(resources, batch))))
        return replace(report, notes=notes, findings=missing, strict=policy.strict, suppressed=suppressed)


def _left_out(resources: Resources, batch: Batch) -> Iterator[str]:
    """Yield a note if --python-version has left out some wheels of a published release."""
    version = resources.options.python_version
    has_published = any(subject.wheel and not os.path.lexists(subject.path) for subject in batch.subjects)
    if version and has_published:
        yield f"--python-version: of a published release, only the wheels nearest to Python {version} were audited"


def tree(targets: Targets, environment: Environment | None = None, *, progress: Progress | None = None) -> Report:
    """Run an audit whose reports hold the graph of what loads what."""
    return audit(targets, environment, progress=progress, graph=True)


def audit_wheel(
    resources: Resources, gate: Gate, batch: Batch, path: str, wheel: WheelDistribution, *, policy: Policy, graph: bool
) -> TargetReport:
    """Return the report on one wheel of the batch."""
    systems = systems_of(wheel)
    resources = resources.on(*systems)
    promises = Promises(policy.on(*systems))
    targets = targets_of(resources, wheel)
    acceptance = Acceptance(wheel, targets, resources.facts)
    if not (targets or wheel.wheel.pure):
        return unmodelled(gate, path, wheel, [*promises.broken_by_size(wheel), *acceptance.findings()])
    try:
        return _audit_on(targets, resources, gate, batch, path, wheel, promises, acceptance, graph=graph)
    except DamagedMemberError as error:
        if error.path != wheel.wheel.label:
            raise
        # Without its own code the wheel cannot be replayed, so it fails whatever the policy ignores.
        notes = (f"its imports were not followed, since {error.cause}",)
        report = TargetReport(path=path, ok=False, findings=tuple(acceptance.findings()), notes=notes)
        return replace(gated(gate, wheel.name, report), ok=False)


def _audit_on(
    targets: Sequence[Target],
    resources: Resources,
    gate: Gate,
    batch: Batch,
    path: str,
    wheel: WheelDistribution,
    promises: Promises,
    acceptance: Acceptance,
    *,
    graph: bool,
) -> TargetReport:
    """Run every check of a wheel on its targets. A pure wheel may have none."""
    examinations = [resources.examine(resources.setup(wheel, target, batch.wheels)) for target in targets]
    machines = [examination.machine for examination in examinations]
    traces = [examination.trace for examination in examinations]

    findings = [*promises.broken_by_size(wheel), *promises.broken_by_code(machines)]
    notes = list(_notes(resources, wheel, examinations))
    for examination in examinations:
        findings += _findings_on_one_target(resources, batch, wheel, examination, notes)
    if wheel.wheel.pure:
        from wheelcheck.checks import portable

        findings += portable.findings_elsewhere(resources, batch, wheel, targets)
        notes += portable.notes_on(resources, wheel, targets)
    # This comes last, so that the members are read while all of the above runs.
    findings += acceptance.findings()
    notes += acceptance.notes()

    if not examinations:
        report = TargetReport(path=path, ok=True, findings=tuple(findings), requires=Requires(), notes=tuple(notes))
        return gated(gate, wheel.name, report)
    report = conclude(gate, path, machines, findings, traces)
    report = replace(report, notes=tuple(dict.fromkeys(notes)), gaps=gaps_of(traces))
    if graph:
        from wheelcheck.checks.graph import graph_of

        return replace(report, graph=graph_of(examinations))
    return report


def _findings_on_one_target(
    resources: Resources, batch: Batch, wheel: WheelDistribution, examination: Examination, notes: list[str]
) -> list[Finding]:
    """Return the examination's findings, and those that need further replays. This may add to `notes`."""
    findings = list(with_extra_hints(resources, batch, examination))
    other_python = on_other_python(examination, resources.examine)
    if other_python:
        findings += other_python.findings
    if any(other.name != wheel.name for other in batch.wheels):
        from wheelcheck.checks.siblings import sibling_clashes

        findings += sibling_clashes(resources, batch, examination)
    if resources.options.resolution == "all":
        from wheelcheck.checks.versions import across_versions

        findings = across_versions(resources, batch, examination, findings, notes)
    return findings


def _notes(resources: Resources, wheel: WheelDistribution, examinations: Sequence[Examination]) -> Iterator[str]:
    options = resources.options
    for extra in options.extra:
        if not _has_extra(wheel, extra):
            yield f"the wheel has no extra named {extra}"
    for examination in examinations:
        yield from resources.notes_on(examination.machine.setup)
    for examination in examinations:
        for need in examination.machine.setup.unresolved:
            if need.hosted_modules is not None:
                yield need.reason
    if options.no_deps and wheel.metadata.requires_dist:
        yield "--no-deps: what the requirements would supply is not installed"
    if not wheel.wheel.pure and not examinations[0].machine.own_binaries:
        yield "the wheel is tagged for a platform, and holds no native code for it"


def _has_extra(wheel: Distribution, extra: str) -> bool:
    return canonicalize_name(extra) in map(canonicalize_name, wheel.metadata.extras)
