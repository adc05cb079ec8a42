"""This module loads the binaries that no Python code loads: programs, and libraries that native code may ask for."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from wheelcheck.loader.process import Process
from wheelcheck.loader.trace import Entry, Load, LoadKind, Request, outcome
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.replay.entry_points import is_extension
from wheelcheck.systems.names import leaf


class Alone(NamedTuple):
    """This is the result of loading one binary in a process of its own."""

    entry: Entry
    loads: list[Load]
    mapped: Collection[File]


def programs(fresh: Process) -> Iterator[Alone]:
    """Starts each program that the wheel installs among the scripts."""
    machine = fresh.machine
    for file in machine.own_binaries:
        if file.scheme != "scripts":
            continue
        binary = machine.binary(file)
        if binary:
            is_program = binary.program
        else:
            is_program = file.name.lower().endswith(".exe") and not machine.target.portable
        if is_program:
            yield _load_alone(fresh.for_program(file), file, LoadKind.PROGRAM)


def libraries(fresh: Process, reached: Collection[File]) -> tuple[list[Alone], frozenset[File]]:
    """Loads each binary that nothing has reached. Returns the results, and the files that are the wheel's product."""
    machine = fresh.machine
    dormant = [file for file in machine.own_binaries if file not in reached and _is_judged(machine, file)]

    # Those that no other one links to come first, since loading them loads the rest as it would really be loaded.
    linked_to: set[str] = set()
    for binary in filter(None, map(machine.binary, dormant)):
        linked_to.update(machine.files.fold(leaf(link.library)) for link in binary.imports)
    results = []
    seen: set[File] = set()
    for file in sorted(dormant, key=lambda file: machine.files.fold(file.basename) in linked_to):
        if file not in seen:
            result = _load_alone(fresh.fork(), file, LoadKind.DORMANT, reached)
            results.append(result)
            seen.update(result.mapped)
    return results, _products(machine, dormant, results, reached)


def _load_alone(process: Process, file: File, how: LoadKind, judged: Collection[File] = ()) -> Alone:
    """Loads one binary. The faults of `judged` files are left out, because an entry point has loaded those."""
    process.load(Request(process.files.path_of(file), how))
    process.finish()
    loads = []
    for load in process.loads:
        if not any(process.system.is_spare_build(fault.library) for fault in load.faults):
            faults = tuple(fault for fault in load.faults if fault.importer not in judged)
            loads.append(load._replace(faults=faults))
    return Alone(Entry(how, file, "", outcome(process.loads)), loads, process.mapped)


def _products(
    machine: Machine, dormant: list[File], results: list[Alone], reached: Collection[File]
) -> frozenset[File]:
    """Returns the dormant files that the wheel exists for: its extensions, and its libraries if Python loads none."""
    products = {file for file in dormant if is_extension(machine, file)}
    if any(map(machine.is_own, reached)):
        return frozenset(products)

    # Code that chooses among several builds of one module needs only one of them to load.
    modules = {_module_of(machine, result.entry.file) for result in results if result.entry.file and result.entry.loads}
    modules.discard(None)
    has_fitting_build = any(map(machine.binary, dormant))
    for file in dormant:
        is_spare = has_fitting_build and not machine.binary(file) and not machine.facts.get(file).unreadable
        if not is_spare and _is_named_as_binary(machine, file) and _module_of(machine, file) not in modules:
            products.add(file)
    return frozenset(products)


def _module_of(machine: Machine, file: File) -> str | None:
    """Returns the path, without any suffix, of the extension module that the file is a build of."""
    binary = machine.binary(file)
    name = file.basename.partition(".")[0]
    if binary is None or not binary.is_module(name):
        return None
    return file.relative.removesuffix(file.basename) + name


def _is_named_as_binary(machine: Machine, file: File) -> bool:
    """Tells whether the file is meant to be loaded. Under another name, or in a pure wheel, it may be only data."""
    if machine.target.portable:
        return False
    return "." not in file.basename or bool(machine.target.platform.binary_names.search(file.name))


def _is_judged(machine: Machine, file: File) -> bool:
    """Leaves out data that only looks like a binary, launchers for other machines, and builds for other Pythons."""
    binary = machine.binary(file)
    if binary:
        return binary.loadable and not machine.is_for_other_python(file)
    facts = machine.facts.get(file)
    is_foreign_library = any(part.loadable and not part.program for part in facts.slices)
    return (is_foreign_library or bool(facts.unreadable)) and _is_named_as_binary(machine, file)
