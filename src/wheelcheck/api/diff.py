"""What does this release need that the last one did not?"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace

from wheelcheck.checks.changes import Side, changes_between
from wheelcheck.context.baseline import Baseline
from wheelcheck.context.batch import Batch, Subject, Targets, open_batch
from wheelcheck.context.builds import build_of, runs, thin_ports
from wheelcheck.context.policy import Gate
from wheelcheck.context.resources import Resources
from wheelcheck.context.targets import targets_of
from wheelcheck.context.verdicts import conclude, each, systems_of, unmodelled
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.model import Change, Finding, Port, PythonTag, Report, TargetReport
from wheelcheck.options import Environment, Policy
from wheelcheck.progress import Progress
from wheelcheck.target.target import PUBLISHED_AS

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
        # Whoever names one file does not mean it for a whole release.
        targets = [t for wheel in after.wheels for t in targets_of(resources, wheel)] if _is_file(new) else []
        before = open_batch(resources, old, sorted({t.tag for t in targets}), targets[0].python if targets else None)
        old_wheels, new_wheels = before.wheels, after.wheels
        one_each = len(old_wheels) == len(new_wheels) == 1
        forced = one_each and (_is_file(new) or _is_file(old) or old_wheels[0].name != new_wheels[0].name)

        def compare(path: str, wheel: WheelDistribution) -> TargetReport:
            earlier = old_wheels[0] if forced else _nearest(wheel, old_wheels)
            past = _side(resources, earlier, before) if earlier else None
            report = _report(gate, path, past, _side(resources, wheel, after), paired=forced)
            note = earlier and f"compared with {earlier.filename if len(new_wheels) == 1 else earlier}"
            return replace(report, notes=(*report.notes, note)) if note else report

        unusable = (subject for subject in before.subjects if subject.verdict and subject.verdict.error)
        report = each(resources, gate, [*unusable, *after.subjects], compare)
        gone = (_vanished(gate, subject, new_wheels) for subject in before.subjects if new_wheels and not forced)
        return replace(report, targets=(*report.targets, *filter(None, gone)))


def _is_file(targets: Targets) -> bool:
    return isinstance(targets, str | os.PathLike) and os.path.isfile(targets)


def _ports(wheel: WheelDistribution) -> set[Port]:
    thin = (port for own in build_of(wheel).ports for port in thin_ports(own))
    return {Port(PUBLISHED_AS.get(port.family, port.family), port.machine) for port in thin}


def _overlap(one: PythonTag, wheel: WheelDistribution) -> bool:
    return any(runs(one, other) or runs(other, one) for other in build_of(wheel).pythons)


def _shares_a_python(wheel: WheelDistribution, other: WheelDistribution) -> bool:
    return any(_overlap(python, other) for python in build_of(wheel).pythons)


def _nearest(wheel: WheelDistribution, others: Sequence[WheelDistribution]) -> WheelDistribution | None:
    """The wheel of the same project for the same machines: for the same Python, or else the nearest."""

    def distance(other: WheelDistribution) -> tuple[bool, int, bool]:
        minors = (abs(a.minor - b.minor) for a in build_of(wheel).pythons for b in build_of(other).pythons)
        return not _shares_a_python(wheel, other), min(minors, default=0), other.wheel.tags != wheel.wheel.tags

    alike = (other for other in others if other.name == wheel.name and _ports(other) & _ports(wheel))
    return min(alike, key=distance, default=None)


def _side(resources: Resources, wheel: WheelDistribution, batch: Batch) -> Side:
    resources = resources.on(*systems_of(wheel))
    setups = (resources.setup(wheel, target, batch.wheels) for target in targets_of(resources, wheel))
    return Side(wheel, [resources.examine(setup) for setup in setups])


def _vanished(gate: Gate, subject: Subject, new_wheels: Sequence[WheelDistribution]) -> TargetReport | None:
    """The report on an old wheel, if it served a machine that no new one does. It has its place in the new release."""
    if (wheel := subject.wheel) is None:
        return None
    build, heirs = build_of(wheel), [heir for heir in new_wheels if heir.name == wheel.name]

    def has_heir(port: Port) -> bool:
        return any(port in _ports(heir) and _shares_a_python(wheel, heir) for heir in heirs)

    if not (lost := sorted(port for port in _ports(wheel) if not has_heir(port))):
        return None
    partly = len(lost) < len(_ports(wheel))
    which = " or ".join(map(str, lost)) if partly else "it"
    return TargetReport(
        path=subject.path,
        ok=not gate.policy.on(*systems_of(wheel)).strict,
        build=replace(build, version=heirs[0].version, ports=tuple(lost) if partly else build.ports) if heirs else None,
        changes=(Change("platform", "removed", _tags(wheel), f"no new wheel of {wheel.name} is for {which}"),),
    )


def _tags(wheel: WheelDistribution) -> str:
    return "-".join(wheel.filename.removesuffix(".whl").split("-")[-3:])


def _beyond(side: Side | None, other: Side | None) -> Iterator[Finding]:
    """The findings of one side that the other lacks."""
    known = Baseline()
    for finding in other.findings if other else ():
        known.add("", asdict(finding))
    return (finding for finding in (side.findings if side else ()) if not known.covers("", finding))


def _errors(findings: Iterable[Finding]) -> int:
    return sum(finding.severity == "error" for finding in findings)


def _report(gate: Gate, path: str, past: Side | None, present: Side, *, paired: bool) -> TargetReport:
    """A wheel for a new Python has only its findings compared, with those of the nearest old one."""
    wheel = present.wheel
    if present.examinations:
        report = conclude(gate, path, present.machines, _beyond(present, past), present.traces)
        old_and_new, _ = gate.filter(wheel.name, present.findings, report.systems)
        if _errors(old_and_new) > _errors(report.findings):
            report = replace(report, notes=(*report.notes, _OLD_ERRORS))
    else:
        report = unmodelled(gate, path, wheel)
    if past is None or not (paired or _shares_a_python(wheel, past.wheel)):
        return replace(report, changes=(Change("platform", "added", _tags(wheel)),))
    changes = (
        *changes_between(past, present),
        *(Change("finding", "added", finding.code, finding.message) for finding in report.findings),
        *(Change("finding", "removed", finding.code, finding.message) for finding in _beyond(past, present)),
    )
    return replace(report, changes=tuple(dict.fromkeys(changes)))
