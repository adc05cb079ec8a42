"""This module finds how two wheels differ in floors, GPUs, requirements, modules, libraries and exports.

A floor is the oldest version of a system, a Python or a processor that a wheel runs on.
"""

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
from wheelcheck.target.target import Target

# This matches the version in libz.so.1.3, libz.1.3.dylib, libpng16-16.dll, libopenblasp-r0.3.27.so
_VERSION = re.compile(r"(?:(?<=\.so)\.|[-.]r?)(\d+(?:\.\d+)*)(?=$|\.(?:so|dylib|dll)\b)")


class Side(NamedTuple):
    """The old or the new wheel of a comparison, with its examination on each target."""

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
        findings: list[Finding] = []
        for examination in self.examinations:
            findings += examination.findings
        return findings


def changes_between(old: Side, new: Side) -> Iterator[Change]:
    was = requires_of(old.machines, old.traces)
    now = requires_of(new.machines, new.traces)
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
    """Yield a change for each subject that only one side has, or whose value differs."""
    for subject in sorted(before.keys() | after.keys()):
        if subject not in before:
            yield Change(kind, "added", subject, after[subject])
        elif subject not in after:
            yield Change(kind, "removed", subject, before[subject])
        elif before[subject] != after[subject]:
            yield Change(kind, "changed", subject, f"{before[subject] or 'any'} -> {after[subject] or 'any'}")


def _floors(side: Side, requires: Requires) -> dict[str, str]:
    floors = {
        "Python": side.wheel.metadata.requires_python,
        "Python of the binaries": requires.python or "",
        "CPU": requires.cpu or "",
    }
    for floor in requires.floors:
        floors[floor.name] = floor.number
    return floors


def _on_the_same_machine(old: Side, new: Side) -> Iterator[tuple[Machine, Machine]]:
    """Pair the old and the new machines that have the same system and architecture."""
    old_machines = {_system_and_arch(machine.target): machine for machine in old.machines}
    for after in new.machines:
        before = old_machines.get(_system_and_arch(after.target))
        if before:
            yield before, after


def _system_and_arch(target: Target) -> str:
    return f"{target.platform.name} {target.arch}"


def _tags(old: Side, new: Side) -> Iterator[Change]:
    """Yield the changes in what the platform tags promise."""
    before = {_system_and_arch(machine.target): machine.target for machine in old.machines}
    after = {_system_and_arch(machine.target): machine.target for machine in new.machines}
    old_tags = {name: target.tag for name, target in before.items()}
    new_tags = {name: target.tag for name, target in after.items()}
    for change in _compare("floor", old_tags, new_tags):
        was = before.get(change.subject)
        now = after.get(change.subject)
        # manylinux2014 and manylinux_2_17 are one promise.
        if was and now and was.family == now.family and was.floor == now.floor:
            continue
        yield change


def _gpus(before: Sequence[str], after: Sequence[str]) -> Iterator[Change]:
    """Yield the GPUs that are gained or lost. One is lost only if no other code runs on it."""
    old_code = [GpuCode.parse(name) for name in before]
    new_code = [GpuCode.parse(name) for name in after]
    for capability in sorted({code.capability for code in old_code + new_code}):
        ran = any(code.runs_on(capability) for code in old_code)
        runs = any(code.runs_on(capability) for code in new_code)
        if runs and not ran:
            yield Change("gpu", "added", f"sm_{capability}")
        elif ran and not runs:
            yield Change("gpu", "removed", f"sm_{capability}")

    # PTX without a suffix is compiled by the driver for GPUs that do not exist yet.
    old_ptx = [code for code in old_code if code.ptx and not code.suffix]
    new_ptx = [code for code in new_code if code.ptx and not code.suffix]
    detail = "the PTX that later GPUs run"
    if new_ptx and not old_ptx:
        yield Change("gpu", "added", str(min(new_ptx)), detail)
    elif old_ptx and not new_ptx:
        yield Change("gpu", "removed", str(min(old_ptx)), detail)


def _requirements(wheel: WheelDistribution) -> dict[str, str]:
    """Return the specifiers and markers of each required project, without any credentials."""
    found: dict[str, list[str]] = {}
    for line in wheel.metadata.requires_dist:
        name = re.split(r"[^\w.-]", line)[0]
        limits = without_user(line.removeprefix(name).strip())
        found.setdefault(canonicalize_name(name), []).append(limits)
    return {name: " | ".join(sorted(lines)) for name, lines in found.items()}


def _stem(file: File) -> str:
    """Return the name that a library has whichever tool vendored it, and whichever version it is."""
    return _VERSION.sub("", untagged(file.name))


def _libraries(old: Side, new: Side) -> Iterator[Change]:
    """Yield the changes in what the wheel ships, and in what its binaries need from elsewhere."""
    before = _shipped_versions(old)
    after = _shipped_versions(new)
    for stem in before.keys() & after.keys():
        # One tool names a copy after its file, libz.so.1.3, and another after its SONAME, libz.so.1.
        shorter, longer = sorted((before[stem], after[stem]), key=len)
        if not shorter or longer.startswith(f"{shorter}."):
            before[stem] = after[stem]
    return _compare("library", _library_sources(old, before), _library_sources(new, after))


def _shipped_versions(side: Side) -> dict[str, str]:
    """Return the version in the name of each shipped binary, by its stem."""
    versions_by_stem: dict[str, set[str]] = {}
    for machine in side.machines:
        for file in machine.own_binaries:
            versions = versions_by_stem.setdefault(_stem(file), set())
            match = _VERSION.search(untagged(file.name))
            if match:
                versions.add(match[1])
    return {stem: " and ".join(sorted(versions)) for stem, versions in versions_by_stem.items()}


def _library_sources(side: Side, shipped_versions: Mapping[str, str]) -> dict[str, str]:
    """Say where each library comes from, such as "system", "from torch" or "shipped 1.3"."""
    projects = {}
    for machine in side.machines:
        for distribution in machine.distributions:
            projects[str(distribution)] = distribution.name
    graph = graph_of(side.examinations)
    libraries = {library.id: library for library in graph.libraries}
    sources = {}
    for need in graph.needs:
        library = libraries[need.library]
        if libraries[need.importer].origin != "wheel" or library.origin == "wheel":
            continue
        if library.origin == "dependency" and library.provider:
            sources[untagged(library.name)] = f"from {projects[library.provider]}"
        else:
            sources[untagged(library.name)] = library.origin
    for stem, version in shipped_versions.items():
        sources[stem] = f"shipped {version}".strip()
    return sources


def _removed_exports(before: Machine, after: Machine) -> Iterator[Change]:
    """Yield a change for each binary that no longer exports some symbols."""
    # The union of two counters keeps the higher count.
    copies = Counter(map(_stem, before.own_binaries)) | Counter(map(_stem, after.own_binaries))

    def key(file: File) -> tuple[str, str]:
        # Tools vendor into different folders, so the folder counts only where a name is not unique.
        if copies[_stem(file)] > 1:
            return file.relative.rpartition("/")[0], untagged(file.name)
        return "", _stem(file)

    new_files = {key(file): file for file in after.own_binaries}
    for old_file in before.own_binaries:
        new_file = new_files.get(key(old_file))
        if new_file is None:
            continue
        was = before.binary(old_file)
        now = after.binary(new_file)
        if not (was and now):
            continue
        gone = sorted(was.exports - now.exports - {""})
        if gone:
            yield Change("export", "removed", new_file.name, counted(len(gone), "symbol"), tuple(gone))
