"""This module holds `diff`, which tells what a release needs that an earlier one did not.

Each new wheel is paired with the old one for the same machine and the nearest Python, and both are examined. An old
wheel whose machine or Python no new one serves is reported as gone.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from itertools import product

from wheelcheck.checks.changes import Side, changes_between
from wheelcheck.context.baseline import Baseline
from wheelcheck.context.batch import Batch, Subject, Targets, open_batch
from wheelcheck.context.builds import build_of, installs_on, thin_ports
from wheelcheck.context.policy import Gate
from wheelcheck.context.resources import Resources
from wheelcheck.context.targets import targets_of
from wheelcheck.context.verdicts import conclude, each, systems_of, unmodelled
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.model import Change, Finding, Port, PythonTag, Report, TargetReport
from wheelcheck.options import Environment, Policy
from wheelcheck.progress import Progress
from wheelcheck.target.target import PUBLISHED_AS, Target

_OLD_ERRORS = "it has errors that the old release has too, which do not count here; `wheelcheck audit` shows them"


def diff(
    old: Targets,
    new: Targets,
    environment: Environment | None = None,
    policy: Policy | None = None,
    *,
    progress: Progress | None = None,
) -> Report:
    """Compare two wheels, folders or published releases. A report's findings are the new ones."""
    gate = Gate(policy or Policy())
    with Resources(environment, progress) as resources:
        after = open_batch(resources, new)
        if _is_file(new):
            before = _open_for_the_same_machines(resources, old, after)
        else:
            before = open_batch(resources, old)

        # Two single wheels are compared whatever their tags, if the user plainly means those two.
        paired = False
        if len(before.wheels) == len(after.wheels) == 1:
            paired = _is_file(new) or _is_file(old) or before.wheels[0].name != after.wheels[0].name

        def compare(path: str, wheel: WheelDistribution) -> TargetReport:
            old_wheel = before.wheels[0] if paired else _nearest(wheel, before.wheels)
            if old_wheel is None:
                return _report(gate, path, None, _side(resources, wheel, after), paired=paired)
            past = _side(resources, old_wheel, before)
            report = _report(gate, path, past, _side(resources, wheel, after), paired=paired)
            # The wheels of a release share one note, which names the old version and not each file.
            old_name = old_wheel.filename if len(after.wheels) == 1 else str(old_wheel)
            return replace(report, notes=(*report.notes, f"compared with {old_name}"))

        unusable = [subject for subject in before.subjects if subject.verdict and subject.verdict.error]
        report = each(resources, gate, [*unusable, *after.subjects], compare)

        targets = list(report.targets)
        if after.wheels and not paired:
            for subject in before.subjects:
                gone = _report_if_gone(gate, subject, after.wheels)
                if gone:
                    targets.append(gone)
        return replace(report, targets=tuple(targets))


def _is_file(targets: Targets) -> bool:
    return isinstance(targets, str | os.PathLike) and os.path.isfile(targets)


def _open_for_the_same_machines(resources: Resources, old: Targets, new: Batch) -> Batch:
    """Open the old side, and of a published release only the wheels for the machines that the new side is for."""
    targets: list[Target] = []
    for wheel in new.wheels:
        targets += targets_of(resources, wheel)
    if not targets:
        return open_batch(resources, old)
    return open_batch(resources, old, sorted({target.tag for target in targets}), targets[0].python)


def _ports(wheel: WheelDistribution) -> set[Port]:
    """Return one port for each architecture of the wheel, in the family under which it would be published."""
    ports = set()
    for port in build_of(wheel).ports:
        for thin in thin_ports(port):
            ports.add(Port(PUBLISHED_AS.get(thin.family, thin.family), thin.machine))
    return ports


def _pairs_of_pythons(wheel: WheelDistribution, other: WheelDistribution) -> list[tuple[PythonTag, PythonTag]]:
    return list(product(build_of(wheel).pythons, build_of(other).pythons))


def _shares_a_python(wheel: WheelDistribution, other: WheelDistribution) -> bool:
    pairs = _pairs_of_pythons(wheel, other)
    return any(installs_on(ours, theirs) or installs_on(theirs, ours) for ours, theirs in pairs)


def _nearest(wheel: WheelDistribution, others: Sequence[WheelDistribution]) -> WheelDistribution | None:
    """Return the wheel of the same project and machine that is for the same Python, or else for the nearest one."""

    def distance(other: WheelDistribution) -> tuple[bool, int, bool]:
        gaps = [abs(ours.minor - theirs.minor) for ours, theirs in _pairs_of_pythons(wheel, other)]
        return not _shares_a_python(wheel, other), min(gaps, default=0), other.wheel.tags != wheel.wheel.tags

    candidates = [other for other in others if other.name == wheel.name and _ports(other) & _ports(wheel)]
    return min(candidates, key=distance, default=None)


def _side(resources: Resources, wheel: WheelDistribution, batch: Batch) -> Side:
    """Examine one wheel on each of its targets."""
    resources = resources.on(*systems_of(wheel))
    examinations = []
    for target in targets_of(resources, wheel):
        examinations.append(resources.examine(resources.setup(wheel, target, batch.wheels)))
    return Side(wheel, examinations)


def _report_if_gone(gate: Gate, subject: Subject, new_wheels: Sequence[WheelDistribution]) -> TargetReport | None:
    """Return a report on an old wheel if it served a machine that no new one does."""
    wheel = subject.wheel
    if wheel is None:
        return None
    successors = [other for other in new_wheels if other.name == wheel.name]
    lost = _ports(wheel)
    for successor in successors:
        if _shares_a_python(wheel, successor):
            lost -= _ports(successor)
    if not lost:
        return None

    # A universal2 wheel may have lost only one of its architectures.
    build = build_of(wheel)
    what = "it"
    if lost != _ports(wheel):
        build = replace(build, ports=tuple(sorted(lost)))
        what = " or ".join(map(str, build.ports))
    return TargetReport(
        path=subject.path,
        ok=not gate.policy.on(*systems_of(wheel)).strict,
        # With the new version, the report gets a cell in the new release's grid.
        build=replace(build, version=successors[0].version) if successors else None,
        changes=(Change("platform", "removed", _tags(wheel), f"no new wheel of {wheel.name} is for {what}"),),
    )


def _tags(wheel: WheelDistribution) -> str:
    """Return the tags as the file name has them, such as "cp312-cp312-win_amd64"."""
    return "-".join(wheel.filename.removesuffix(".whl").split("-")[-3:])


def _findings_only_in(side: Side, other: Side | None) -> list[Finding]:
    """Return the findings of one side that the other lacks."""
    if other is None:
        return side.findings
    known = Baseline()
    for finding in other.findings:
        known.add("", asdict(finding))
    return [finding for finding in side.findings if not known.covers("", finding)]


def _count_errors(findings: Iterable[Finding]) -> int:
    return len([finding for finding in findings if finding.severity == "error"])


def _report(gate: Gate, path: str, past: Side | None, present: Side, *, paired: bool) -> TargetReport:
    """Return the report on a new wheel, with its new findings and its changes."""
    wheel = present.wheel
    if present.examinations:
        report = conclude(gate, path, present.machines, _findings_only_in(present, past), present.traces)
        old_and_new, _ = gate.filter(wheel.name, present.findings, report.systems)
        if _count_errors(old_and_new) > _count_errors(report.findings):
            report = replace(report, notes=(*report.notes, _OLD_ERRORS))
    else:
        report = unmodelled(gate, path, wheel)

    # A wheel for a new Python has only its findings compared, with those of the nearest old one.
    if past is None or not (paired or _shares_a_python(wheel, past.wheel)):
        return replace(report, changes=(Change("platform", "added", _tags(wheel)),))

    changes = list(changes_between(past, present))
    for finding in report.findings:
        changes.append(Change("finding", "added", finding.code, finding.message))
    for finding in _findings_only_in(past, present):
        changes.append(Change("finding", "removed", finding.code, finding.message))
    return replace(report, changes=tuple(dict.fromkeys(changes)))
