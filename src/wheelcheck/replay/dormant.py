"""The binaries that no Python code loads: programs, and libraries that only native code may ask for."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from wheelcheck.loader.process import Process
from wheelcheck.loader.trace import Entry, How, Load, Request, outcome
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.replay.entry_points import is_extension
from wheelcheck.systems.names import leaf


class Alone(NamedTuple):
    """One binary, loaded in a process of its own."""

    entry: Entry
    loads: list[Load]
    mapped: Collection[File]


def _load_alone(process: Process, file: File, how: How, judged: Collection[File] = ()) -> Alone:
    """The faults of `judged` files are left out: a real scenario has loaded those."""
    process.load(Request(process.files.path_of(file), how))
    process.finish()
    wanted = (load for load in process.loads if not any(process.system.is_spare_build(f.library) for f in load.faults))
    loads = [load._replace(faults=tuple(f for f in load.faults if f.importer not in judged)) for load in wanted]
    return Alone(Entry(how, file, "", outcome(process.loads)), loads, process.mapped)


def programs(fresh: Process) -> Iterator[Alone]:
    machine = fresh.machine
    for file in (file for file in machine.own_binaries if file.scheme == "scripts"):
        binary = machine.binary(file)
        if binary.program if binary else file.name.lower().endswith(".exe") and not machine.target.portable:
            yield _load_alone(fresh.for_program(file), file, How.PROGRAM)


def libraries(fresh: Process, reached: Collection[File]) -> tuple[list[Alone], frozenset[File]]:
    """What nothing was seen to load, and which of that is the wheel's product."""
    machine = fresh.machine
    entered = any(map(machine.is_own, reached))
    dormant = [file for file in machine.own_binaries if file not in reached and _is_judged(machine, file)]
    binaries = {file: machine.binary(file) for file in dormant}
    needed = {machine.files.fold(leaf(i.library)) for b in binaries.values() if b for i in b.imports}
    results, seen = [], set[File]()
    for file in sorted(dormant, key=lambda file: machine.files.fold(file.basename) in needed):
        if file not in seen:
            results.append(_load_alone(fresh.fork(), file, How.DORMANT, reached))
            seen.update(results[-1].mapped)
    fitting = any(binaries.values())
    # Code that chooses among several builds of one module needs only one of them to load.
    served = {_module_of(machine, r.entry.file) for r in results if r.entry.file and r.entry.loads} - {None}

    def is_product(file: File) -> bool:
        usable = binaries[file] or not fitting or machine.facts.get(file).unreadable
        if not is_extension(machine, file) and _module_of(machine, file) in served:
            return False
        return is_extension(machine, file) or bool(not entered and usable and _is_named_as_binary(machine, file))

    return results, frozenset(filter(is_product, dormant))


def _module_of(machine: Machine, file: File) -> str | None:
    """The extension module that it is a build of, whatever its suffix."""
    binary, name = machine.binary(file), file.basename.partition(".")[0]
    return file.relative.removesuffix(file.basename) + name if binary and binary.is_module(name) else None


def _is_named_as_binary(machine: Machine, file: File) -> bool:
    """In a wheel for any platform, or under another name, a binary may well be only data."""
    usual = "." not in file.basename or machine.target.platform.binary_names.search(file.name)
    return bool(usual) and not machine.target.portable


def _is_judged(machine: Machine, file: File) -> bool:
    """Not data that only looks like a binary, a launcher for another machine, or a build for another Python."""
    facts, binary = machine.facts.get(file), machine.binary(file)
    if binary:
        return binary.loadable and not machine.is_for_other_python(file)
    unfit = any(part.loadable and not part.program for part in facts.slices) or bool(facts.unreadable)
    return unfit and _is_named_as_binary(machine, file)
