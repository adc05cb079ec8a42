"""How two wheels differ: in floors, GPUs, requirements, modules, libraries and exports."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from packaging.utils import canonicalize_name

from wheelcheck.binary.cuda import GpuCode
from wheelcheck.checks.graph import graph_of
from wheelcheck.loader.trace import Trace
from wheelcheck.machine.distribution import File, WheelDistribution
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Change, Finding, Requires
from wheelcheck.quantities import counted
from wheelcheck.resolve.urls import without_user
from wheelcheck.rules import Examination
from wheelcheck.rules.requires import requires_of
from wheelcheck.systems.names import untagged

# libz.so.1.3, libz.1.3.dylib, libpng16-16.dll, libopenblasp-r0.3.27.so
_VERSION = re.compile(r"(?:(?<=\.so)\.|[-.]r?)(\d+(?:\.\d+)*)(?=$|\.(?:so|dylib|dll)\b)")


class Side(NamedTuple):
    wheel: WheelDistribution
    examinations: Sequence[Examination]

    @property
    def machines(self) -> list[Machine]:
        return [examination.machine for examination in self.examinations]

    @property
    def traces(self) -> list[Trace]:
        return [examination.trace for examination in self.examinations]

    @property
    def findings(self) -> list[Finding]:
        return [finding for examination in self.examinations for finding in examination.findings]


def changes_between(old: Side, new: Side) -> Iterator[Change]:
    was, now = requires_of(old.machines, old.traces), requires_of(new.machines, new.traces)
    yield from _compare("floor", _floors(old, was), _floors(new, now))
    yield from _tags(old, new)
    yield from _gpus(was.gpu, now.gpu)
    yield from _compare("requirement", _requirements(old.wheel), _requirements(new.wheel))
    for module in sorted(old.wheel.top_level_modules - new.wheel.top_level_modules):
        yield Change("module", "removed", module, "it can no longer be imported")
    yield from _libraries(old, new)
    for before, after in _on_the_same_machine(old, new):
        yield from _removed_exports(before, after)


def _compare(kind: str, before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[Change]:
    for subject in sorted(before.keys() | after.keys()):
        if subject not in before:
            yield Change(kind, "added", subject, after[subject])
        elif subject not in after:
            yield Change(kind, "removed", subject, before[subject])
        elif before[subject] != after[subject]:
            yield Change(kind, "changed", subject, f"{before[subject] or 'any'} -> {after[subject] or 'any'}")


def _floors(side: Side, requires: Requires) -> dict[str, str]:
    declared = {"Python": side.wheel.metadata.requires_python}
    needed = {"Python of the binaries": requires.python or "", "CPU": requires.cpu or ""}
    return declared | needed | {floor.name: floor.number for floor in requires.floors}


def _on_the_same_machine(old: Side, new: Side) -> Iterator[tuple[Machine, Machine]]:
    earlier = {(machine.target.platform, machine.target.arch): machine for machine in old.machines}
    pairs = ((earlier.get((machine.target.platform, machine.target.arch)), machine) for machine in new.machines)
    return ((before, after) for before, after in pairs if before)


def _tags(old: Side, new: Side) -> Iterator[Change]:
    """manylinux2014 and manylinux_2_17 are one promise."""
    before, after = ({f"{m.target.platform.name} {m.target.arch}": m.target for m in s.machines} for s in (old, new))
    for change in _compare("floor", *({name: t.tag for name, t in side.items()} for side in (before, after))):
        was, now = before.get(change.subject), after.get(change.subject)
        if not (was and now and (was.family, was.floor) == (now.family, now.floor)):
            yield change


def _gpus(before: Sequence[str], after: Sequence[str]) -> Iterator[Change]:
    """A GPU is lost only if no other code runs on it."""
    was, now = ([GpuCode.parse(name) for name in names] for names in (before, after))
    for capability in sorted({code.capability for code in (*was, *now)}):
        ran, runs = (any(code.runs_on(capability) for code in side) for side in (was, now))
        if ran != runs:
            yield Change("gpu", "added" if runs else "removed", f"sm_{capability}")
    had, has = ([code for code in side if code.ptx and not code.suffix] for side in (was, now))
    if bool(had) != bool(has):
        yield Change("gpu", "added" if has else "removed", str(min(has or had)), "the PTX that later GPUs run")


def _requirements(wheel: WheelDistribution) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for line in wheel.metadata.requires_dist:
        name = re.split(r"[^\w.-]", line)[0]
        limits = without_user(line.removeprefix(name).strip())
        found.setdefault(canonicalize_name(name), []).append(limits)
    return {name: " | ".join(sorted(lines)) for name, lines in found.items()}


def _stem(file: File) -> str:
    """Its name whichever tool vendored it, and whichever version it is."""
    return _VERSION.sub("", untagged(file.name))


def _libraries(old: Side, new: Side) -> Iterator[Change]:
    """What the wheel ships, and what its binaries need from elsewhere."""
    before, after = _shipped(old), _shipped(new)
    for stem in before.keys() & after.keys():
        # One tool names a copy after its file, libz.so.1.3, and another after its SONAME, libz.so.1.
        shorter, longer = sorted((before[stem], after[stem]), key=len)
        if not shorter or longer.startswith(f"{shorter}."):
            before[stem] = after[stem]
    shipped = ({stem: f"shipped {version}".strip() for stem, version in side.items()} for side in (before, after))
    return _compare("library", *(_needed(side) | own for side, own in zip((old, new), shipped, strict=True)))


def _shipped(side: Side) -> dict[str, str]:
    """The version in each one's name, by stem."""
    versions: dict[str, set[str]] = {}
    for file in (file for machine in side.machines for file in machine.own_binaries):
        versions.setdefault(_stem(file), set()).update(_VERSION.findall(untagged(file.name))[:1])
    return {stem: " and ".join(sorted(found)) for stem, found in versions.items()}


def _needed(side: Side) -> dict[str, str]:
    graph = graph_of(side.examinations)
    by_id = {library.id: library for library in graph.libraries}
    needed = (by_id[need.library] for need in graph.needs if by_id[need.importer].origin == "wheel")
    projects = {str(other): other.name for machine in side.machines for other in machine.distributions}
    return {
        untagged(k.name): f"from {projects[k.provider]}" if k.origin == "dependency" and k.provider else k.origin
        for k in needed
        if k.origin != "wheel"
    }


def _removed_exports(before: Machine, after: Machine) -> Iterator[Change]:
    """Tools vendor into different folders, so the folder counts only where a name is not unique."""
    shared = Counter(map(_stem, before.own_binaries)) | Counter(map(_stem, after.own_binaries))

    def key(file: File) -> tuple[str, str]:
        return (file.relative.rpartition("/")[0], untagged(file.name)) if shared[_stem(file)] > 1 else ("", _stem(file))

    heirs = {key(file): file for file in after.own_binaries}
    for file in before.own_binaries:
        heir = heirs.get(key(file))
        was, now = before.binary(file), heir and after.binary(heir)
        if heir and was and now and (gone := sorted(was.exports - now.exports - {""})):
            yield Change("export", "removed", heir.name, counted(len(gone), "symbol"), tuple(gone))
