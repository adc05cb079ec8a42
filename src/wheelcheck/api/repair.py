"""Make wheels load: plan and replay in a loop, then audit the real bytes before they are written."""

from __future__ import annotations

import glob
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from wheelcheck.api.batch import Targets, open_batch
from wheelcheck.api.places import targets_of
from wheelcheck.api.policy import Gate, identity
from wheelcheck.api.resources import Resources
from wheelcheck.api.verdicts import conclude, each, unmodelled
from wheelcheck.errors import InputError, UsageError
from wheelcheck.loader.start import new_process, system_of
from wheelcheck.loader.trace import How
from wheelcheck.machine.distribution import Distribution, WheelDistribution
from wheelcheck.machine.machine import Machine, Setup, binaries_of
from wheelcheck.model import Action, Finding, Repair, Report, TargetReport
from wheelcheck.options import Environment, Policy, RepairOptions
from wheelcheck.platforms import LAYOUTS
from wheelcheck.progress import Progress
from wheelcheck.repairs import paperwork
from wheelcheck.repairs.choice import strategy_for
from wheelcheck.repairs.draft import Draft
from wheelcheck.repairs.plan import Plan, RefusalError
from wheelcheck.repairs.planner import Planner
from wheelcheck.rules import Examination
from wheelcheck.storage import replacing
from wheelcheck.systems.names import leaf
from wheelcheck.target import Target, parse_platform_tag
from wheelcheck.wheelfile.archive import CHUNK
from wheelcheck.wheelfile.writer import NewMember, source_date, write_wheel

_MAX_ROUNDS = 200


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
    _check(chosen)
    gate = Gate(policy or Policy())
    with Resources(environment, progress) as resources, ExitStack() as scratch:
        batch = open_batch(resources, targets)
        subjects, siblings = batch.subjects, list(batch.wheels)
        taken = {os.path.realpath(subject.path) for subject in subjects}
        ordered = sorted(subjects, key=lambda subject: len(_required(subject.wheel, siblings)))

        def work(path: str, wheel: WheelDistribution) -> TargetReport:
            job = _Job(resources, gate, chosen, path, wheel, tuple(siblings), taken)
            report = job.run(scratch)
            siblings[siblings.index(wheel)] = job.result
            return report

        report = each(resources, gate, ordered, work)
        return replace(report, targets=tuple(report.targets[ordered.index(subject)] for subject in subjects))


def _required(wheel: Distribution | None, siblings: Sequence[Distribution]) -> list[Distribution]:
    """The wheel and the siblings that it needs. Those are repaired first, since they may come to ship what it lacks."""
    family = [wheel] if wheel else []
    for member in family:
        family += (other for other in siblings if other.name in member.metadata.required_names and other not in family)
    return family


def _check(options: RepairOptions) -> None:
    if os.path.lexists(options.wheel_dir) and not os.path.isdir(options.wheel_dir):
        raise InputError(options.wheel_dir, "is not a folder (--wheel-dir)")
    if (
        not options.lib_sdir
        or set(options.lib_sdir) & set('\\:<>"|?*')
        or ".." in options.lib_sdir
        or options.lib_sdir.endswith("/")
    ):
        raise UsageError(f"--lib-sdir {options.lib_sdir} cannot end a folder's name")
    source_date()


class _Job:
    def __init__(
        self,
        resources: Resources,
        gate: Gate,
        options: RepairOptions,
        path: str,
        wheel: WheelDistribution,
        siblings: Sequence[WheelDistribution],
        taken: set[str],
    ) -> None:
        self.resources, self.options, self.path, self.wheel = resources, options, path, wheel
        self.gate, self.siblings, self.result = gate, siblings, wheel
        self.taken = taken
        """The paths of this call's inputs and outputs."""
        self.plan = Plan(wheel, options, resources.facts)

    def run(self, scratch: ExitStack) -> TargetReport:
        resources, targets = self.resources, () if self.wheel.wheel.pure else targets_of(self.resources, self.wheel)
        if not targets:
            return replace(
                unmodelled(self.gate, self.path, self.wheel), repair=self._write(self.wheel.filename, {}, [])
            )
        strategy = strategy_for(targets[0], self.plan)
        setups = [resources.setup(self.wheel, strategy.retarget(target), self.siblings) for target in targets]
        planner = Planner(strategy, [target.arch for target in targets], self._linked_by_others(targets[0]))
        before = [resources.examine(setup) for setup in setups]
        try:
            folder = scratch.enter_context(tempfile.TemporaryDirectory(prefix="wheelcheck-"))
            return self._repair(planner, setups, before, Path(folder))
        except RefusalError as refusal:
            report = conclude(
                self.gate, self.path, [e.machine for e in before], (f for e in before for f in e.findings)
            )
            return replace(report, ok=False, notes=(f"cannot be repaired: {refusal}",), repair=Repair())

    def _linked_by_others(self, target: Target) -> frozenset[str]:
        """What the wheels of this call that require this one import."""
        dependants = (other for other in self.siblings if self.wheel.name in other.metadata.required_names)
        files = (
            file
            for other in dependants
            if other.name != self.wheel.name
            for file in binaries_of(other, target.platform)
        )
        names = (
            leaf(e.library).lower()
            for file in files
            for part in self.resources.facts.get(file).slices
            for e in part.imports
        )
        return frozenset(names)

    def _examine(self, setups: Iterable[Setup], subject: Distribution, layouts: Sequence[str]) -> list[Examination]:
        assumed = tuple(map(glob.escape, self.plan.assumed))
        return [
            self.resources.examine(
                s._replace(subject=subject, target=s.target._replace(layout=layout), assumed=s.assumed + assumed)
            )
            for layout in layouts
            for s in setups
        ]

    def _plan(
        self, planner: Planner, setups: list[Setup], examinations: list[Examination], others: list[str]
    ) -> tuple[Draft, list[Examination]]:
        """Mend, lay the plan over the wheel and replay, until nothing new appears: a vendored library has needs too.

        Returns the last draft, and how it fared in the chosen layout.
        """
        draft = Draft(planner.strategy)
        state = self.plan.state()
        planner.include(system_of(examinations[0].machine))
        differ = any(_has_binaries_outside_site(examination.machine) for examination in examinations)
        for _ in range(_MAX_ROUNDS):
            for machine, trace, _ in examinations:
                planner.mend(system_of(machine), trace, draft.items)
            if state == (state := self.plan.state()):
                break
            draft = Draft(planner.strategy)
            layouts = [self.resources.options.layout, *(others if differ and draft.outputs else ())]
            examinations = self._examine(setups, draft.distribution(), layouts)
        return draft, examinations[: len(setups)]

    def _repair(self, planner: Planner, setups: list[Setup], before: list[Examination], folder: Path) -> TargetReport:
        strategy, layout = planner.strategy, self.resources.options.layout
        others = [other for other in LAYOUTS if other != layout]
        if self.options.strip and strategy.strips and setups[0].target.floor is None:
            for file in before[0].machine.own_binaries:
                self.plan.own(file).rewrite = "--strip"
        draft, after = self._plan(planner, setups, before, others)
        as_planned = draft.realise(folder)
        repaired = draft.distribution()
        # A replay sees only the facts, and the digests of libraries that share a name.
        twins = any(len(e.machine.files.named(file.basename)) > 1 for e in after for file in draft.items)
        if twins or not as_planned:
            after = self._examine(setups, repaired, [layout])
        remaining = [*self._left(before, after), *self._lacking_architectures(after[0])]
        report = conclude(self.gate, self.path, [examination.machine for examination in after], remaining)
        notes = [f"{name} is excluded, and assumed to be on users' machines" for name in self.plan.assumed]
        if not report.ok:
            return replace(report, notes=tuple(notes), repair=Repair())
        for other in (
            self._examine(setups, repaired, others) if draft.outputs and any(map(_depends_on_layout, after)) else ()
        ):
            errors = self.gate.filter(self.wheel.name, (f for f in other.findings if f.owner is None))[0]
            notes += (
                f"with --layout {other.machine.target.layout}: {f.message}" for f in errors if f.severity == "error"
            )
        papers, filename = list(paperwork.papers(draft, planner.supply)), self.wheel.filename
        platforms = strategy.platform_tags(after[0].machine, after[0].trace)
        if platforms and set(platforms) != {tag.platform for tag in self.wheel.wheel.tags}:
            filename, paper = paperwork.retagged(self.wheel.wheel, platforms)
            papers.append(paper)
        changes = {**dict(_members(draft)), **{name: member for name, member, _ in papers}}
        outcome = self._write(filename, changes, [*draft.actions(), *(action for _, _, action in papers)])
        self.result = repaired
        return replace(report, notes=tuple(notes), repair=outcome)

    def _left(self, before: list[Examination], after: list[Examination]) -> Iterator[Finding]:
        errors = {identity("", f.library, f.binary) for e in before for f in e.findings if f.severity == "error"}
        for finding in (finding for examination in after for finding in examination.findings):
            refusal = self.plan.refusals.get(leaf(finding.library or "").lower())
            if refusal and finding.code != "wrong-python":
                finding = replace(finding, hint=refusal)
            elif finding.remedy.mend and finding.severity == "error":
                finding = replace(finding, hint="a repair cannot mend this; change how the code loads the library")
            if finding.owner:
                yield replace(finding, severity="warning")
            elif finding.code == "unproven" and identity("", finding.library, finding.binary) in errors:
                # An error that has only become harder to see is not mended.
                yield replace(finding, severity="error")
            else:
                yield finding

    def _lacking_architectures(self, examination: Examination) -> Iterator[Finding]:
        spelled = (parse_platform_tag(f"macosx_11_0_{name}") for name in self.options.require_archs)
        wanted = {
            a
            for name, tag in zip(self.options.require_archs, spelled, strict=True)
            for a in (tag.architectures if tag else [name])
        }
        for file in examination.machine.own_binaries if wanted else ():
            slices = self.resources.facts.get(file).slices
            if slices and (lacking := sorted(wanted - {part.arch for part in slices})):
                message, hint = f"{file.name} lacks {' and '.join(lacking)}", "build it for each of --require-archs"
                yield Finding(
                    code="wrong-architecture",
                    severity="error",
                    message=message,
                    hint=hint,
                    binary=file.name,
                    library=file.basename,
                )

    def _write(self, filename: str, changes: dict[str, NewMember], actions: list[Action]) -> Repair:
        wheel, options = self.wheel.wheel, self.options
        output, source = Path(options.wheel_dir, filename), wheel.archive.source
        place = os.path.realpath(output)
        if place == os.path.realpath(self.path) and not changes:
            return Repair((), str(output), written=not options.dry_run)
        if place in self.taken:
            raise InputError(
                output,
                "is an input or another output of this run, and is not overwritten; choose another folder with -w",
            )
        self.taken.add(place)

        def fill(sink: BinaryIO) -> int:
            if changes:
                write_wheel(wheel, changes, sink, self.resources.facts.pool)
            else:
                source.prefetch([(0, source.size)])
                sink.writelines(source.read(at, CHUNK) for at in range(0, source.size, CHUNK))
            return sink.tell() - source.size

        with tempfile.TemporaryFile() if options.dry_run else replacing(output) as sink:
            added = fill(sink)
        if options.extract_dir and not options.dry_run:
            import zipfile

            with zipfile.ZipFile(output) as archive:
                archive.extractall(options.extract_dir)
        return Repair(tuple(dict.fromkeys(actions)), str(output), not options.dry_run, added)


def _has_binaries_outside_site(machine: Machine) -> bool:
    named = machine.target.platform.binary_names.search
    return any(f.scheme != "site" and named(f.name) for d in machine.distributions for f in d.files)


def _depends_on_layout(examination: Examination) -> bool:
    """False if the binaries alone decide every search, and keep it inside site-packages, wherever that lies."""
    machine, trace, _ = examination
    importers = {link.importer for load in trace.loads for link in load.links}
    binaries = [binary for binary in map(machine.binary, importers) if binary]
    return (
        _has_binaries_outside_site(machine)
        or new_process(machine).adds_folders
        or any(load.request.how in (How.LIBRARY, How.PROGRAM) for load in trace.loads)
        or any("-packages" in path for b in binaries for path in (*b.run_paths, *(i.library for i in b.imports)))
    )


def _members(draft: Draft) -> Iterator[tuple[str, NewMember]]:
    existing = draft.plan.wheel.wheel.members
    for file, replaces, item, _ in draft.outputs:
        assert isinstance(file.content, Path | bytes)
        old = replaces.name if replaces else file.name if file.name in existing else None
        yield file.name, NewMember(file.content, old, executable=bool(item) and draft.strategy.executable_files)
