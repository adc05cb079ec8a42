"""What does this release need that the last one did not?"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace

from wheelcheck.api.batch import Subject, Targets, open_batch
from wheelcheck.api.graph import graph_of
from wheelcheck.api.places import targets_of
from wheelcheck.api.policy import Baseline, Gate
from wheelcheck.api.resources import Resources
from wheelcheck.api.verdicts import conclude, each, unmodelled
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.model import Change, Report, TargetReport, counted
from wheelcheck.options import Environment, Policy
from wheelcheck.progress import Progress
from wheelcheck.rules import Examination
from wheelcheck.systems.names import unhashed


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
        new_wheels = after.wheels
        targets = [target for wheel in new_wheels for target in targets_of(resources, wheel)]
        before = open_batch(
            resources, old, sorted({target.tag for target in targets}), targets[0].python if targets else None
        )
        old_wheels = before.wheels
        compared: set[WheelDistribution] = set()

        def compare(path: str, wheel: WheelDistribution) -> TargetReport:
            alone = len(old_wheels) == len(new_wheels) == 1
            earlier = old_wheels[0] if alone else _counterpart(resources, wheel, old_wheels)
            compared.update([earlier] if earlier else [])
            past = _examine(resources, earlier, old_wheels) if earlier else []
            present = _examine(resources, wheel, new_wheels)
            return _report(gate, path, wheel, present, earlier, past)

        report = each(
            resources,
            gate,
            [*(subject for subject in before.subjects if subject.verdict and subject.verdict.error), *after.subjects],
            compare,
        )
        vanished = (
            s
            for s in before.subjects
            if s.wheel and s.wheel not in compared and not _counterpart(resources, s.wheel, new_wheels)
        )
        return replace(report, targets=(*report.targets, *(_vanished(gate, subject) for subject in vanished)))


def _counterpart(
    resources: Resources, wheel: WheelDistribution, others: Sequence[WheelDistribution]
) -> WheelDistribution | None:
    """The wheel of the same project for the same machines, and the same Python if there is one."""

    def machines(candidate: WheelDistribution) -> set[object]:
        targets = targets_of(resources, candidate)
        return {(t.platform.name, t.family == "musllinux", t.arch, t.free_threaded) for t in targets} or {
            candidate.wheel.pure
        }

    def pythons(candidate: WheelDistribution) -> set[str]:
        return {tag.interpreter for tag in candidate.wheel.tags if tag.abi.startswith("cp")}

    alike = [other for other in others if other.name == wheel.name and machines(other) & machines(wheel)]
    same = (other for other in alike if pythons(other) == pythons(wheel))
    return next(same, None) or next((other for other in alike if not (pythons(other) and pythons(wheel))), None)


def _examine(
    resources: Resources, wheel: WheelDistribution, siblings: Sequence[WheelDistribution]
) -> list[Examination]:
    return [resources.examine(resources.setup(wheel, target, siblings)) for target in targets_of(resources, wheel)]


def _vanished(gate: Gate, subject: Subject) -> TargetReport:
    assert subject.wheel is not None
    change = Change("platform", "removed", _tags(subject.wheel), f"no new wheel of {subject.wheel.name} is for it")
    return TargetReport(path=subject.path, ok=not gate.strict, changes=(change,))


def _tags(wheel: WheelDistribution) -> str:
    return "-".join(wheel.filename.removesuffix(".whl").split("-")[-3:])


def _report(
    gate: Gate,
    path: str,
    wheel: WheelDistribution,
    present: list[Examination],
    earlier: WheelDistribution | None,
    past: list[Examination],
) -> TargetReport:
    was, now = ([finding for examination in side for finding in examination.findings] for side in (past, present))
    known, remaining = Baseline(), Baseline()
    for baseline, findings in ((known, was), (remaining, now)):
        for finding in findings:
            baseline.add(wheel.name, asdict(finding))
    fresh = [finding for finding in now if not known.covers(wheel.name, finding)]
    report = conclude(gate, path, [e.machine for e in present], fresh) if present else unmodelled(gate, path, wheel)
    if earlier is None:
        return replace(report, changes=(Change("platform", "added", _tags(wheel)),))
    changes = [
        *_compare("floor", _floors(earlier, past), _floors(wheel, present)),
        *_compare("requirement", _requirements(earlier), _requirements(wheel)),
        *_compare("library", _libraries(past), _libraries(present)),
        *(Change("finding", "added", finding.code, finding.message) for finding in report.findings),
        *(Change("finding", "removed", f.code, f.message) for f in was if not remaining.covers(wheel.name, f)),
        *_removed_exports(past, present),
    ]
    return replace(
        report, changes=tuple(dict.fromkeys(changes)), notes=(*report.notes, f"compared with {earlier.filename}")
    )


def _compare(kind: str, before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[Change]:
    for subject in sorted(before.keys() | after.keys()):
        if subject not in before or subject not in after:
            yield Change(
                kind, "added" if subject in after else "removed", subject, after.get(subject) or before.get(subject, "")
            )
        elif before[subject] != after[subject]:
            yield Change(kind, "changed", subject, f"{before[subject] or 'any'} -> {after[subject] or 'any'}")


def _floors(wheel: WheelDistribution, examinations: list[Examination]) -> dict[str, str]:
    floors = {"Python": wheel.metadata.requires_python}
    for target in (examination.machine.target for examination in examinations):
        floors[f"{target.platform.name} {target.arch}"] = target.tag
    return floors


def _requirements(wheel: WheelDistribution) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for line in wheel.metadata.requires_dist:
        name = re.split(r"[^\w.-]", line)[0]
        found.setdefault(name.lower().replace("_", "-"), []).append(
            re.sub(r"(?<=://)[^/ ]*@", "", line[len(name) :].strip())
        )
    return {name: " | ".join(sorted(lines)) for name, lines in found.items()}


def _stable_name(name: str) -> str:
    return re.sub(r"\.(cp\d+t?-|cpython-|abi3)[^.]*", "", unhashed(name))


def _libraries(examinations: list[Examination]) -> dict[str, str]:
    """What the wheel ships, and what its binaries need from elsewhere."""
    graph = graph_of(examinations)
    by_id = {library.id: library for library in graph.libraries}
    needed = (by_id[need.library] for need in graph.needs if by_id[need.importer].origin == "wheel")
    found = {
        _stable_name(k.name): f"from {k.provider.partition(' ')[0]}"
        if k.origin == "dependency" and k.provider
        else k.origin
        for k in needed
    }
    return found | {_stable_name(file.name): "shipped" for e in examinations for file in e.machine.own_binaries}


def _removed_exports(past: list[Examination], present: list[Examination]) -> Iterator[Change]:
    def exports(examination: Examination) -> dict[tuple[str, str], tuple[str, frozenset[str]]]:
        machine = examination.machine
        binaries = ((file, machine.binary(file)) for file in machine.own_binaries)
        return {(f.relative.rpartition("/")[0], _stable_name(f.name)): (f.name, b.exports) for f, b in binaries if b}

    for before, after in zip(past, present, strict=False):
        remaining = exports(after)
        for key, (_, names) in exports(before).items():
            if key in remaining and (gone := sorted(names - remaining[key][1] - {""})):
                yield Change("export", "removed", remaining[key][0], counted(len(gone), "symbol"), tuple(gone))
