"""This module finds the outlined modules that could change the verdict, and so must be parsed after all."""

from __future__ import annotations

from collections.abc import Set

from wheelcheck.interpreter.interpreter import Interpreter
from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.faults import Fault, FaultKind
from wheelcheck.loader.gaps import copies_in_question
from wheelcheck.loader.trace import Load, LoadKind, Trace
from wheelcheck.machine.distribution import File
from wheelcheck.pysource.sources import is_source
from wheelcheck.replay.recording import Recording


def refine(rt: Interpreter, trace: Trace, recording: Recording, *, is_finished: bool) -> bool:
    """Mark more modules to be parsed, or to get more fuel, and tell whether there were any."""
    relevance, outlined = rt.relevance, rt.importer.outlined
    loads = [load for load in trace.loads if load.request.how in (LoadKind.IMPORT, LoadKind.LIBRARY)]
    needed = rt.wanted | _behind_doubts(rt, loads, recording.reached)
    # Tracing may have reached a module after it was outlined.
    to_parse = {file for file in outlined if file in needed or relevance.must_parse(file, in_startup=False)}
    # Parsing comes first, since it often settles the same values at less cost.
    starved = set() if to_parse else (needed & rt.fuel.starved) - relevance.fuelled
    relevance.fuelled |= starved
    if is_finished and not to_parse:
        for load in loads:
            for fault in load.faults:
                to_parse.update(_could_have_prevented(rt, recording, load, fault))
    fresh = (needed | to_parse) - relevance.refined
    relevance.refined |= fresh
    return bool(starved or to_parse or fresh & rt.importer.outlined.keys())


def _behind_doubts(rt: Interpreter, loads: list[Load], reached: Set[File]) -> set[File]:
    """Return the modules that might settle whether a fault happens, or whether one of the wheel's libraries loads."""
    certain = {(f.kind, f.library) for load in loads for f in load.faults if not (load.condition or f.doubts)}
    needed: set[File] = set()
    for load in loads:
        doubts = set[Doubt]()
        if load.request.how is LoadKind.LIBRARY and rt.machine.is_own(load.root) and load.root not in reached:
            doubts |= load.condition
        for fault in load.faults:
            if (fault.kind, fault.library) not in certain:
                doubts |= load.condition | fault.doubts
        for doubt in doubts:
            needed |= doubt.needs
    return needed


def _could_have_prevented(rt: Interpreter, recording: Recording, load: Load, fault: Fault) -> list[File]:
    """Return the outlined modules that must be followed in full before Python code is blamed for a fault."""
    if not fault.fatal or rt.process.system.is_a("runtime", fault.library):
        return []
    caller = load.request.caller
    outlined = list(rt.importer.outlined)
    position = recording.latest_failures.get(load.request.name)
    if position is not None and not load.request.caught:
        # Later code may make up for a caught failure, but only earlier code can prevent one that ends the process.
        outlined = [file for file in outlined if rt.importer.outlined[file] <= position]
    if fault.kind is FaultKind.NO_MODULE:
        name = fault.library.rpartition(".")[2]
        owners = {rt.machine.subject.name, caller.owner.name if caller else ""}
        suspects = [file for file in outlined if file.owner.name in owners]
        # A decorator that the caller has imported may catch the error, or keep the function from running.
        near = {caller, *rt.relevance.names.modules_imported_by(caller)} if caller and is_source(caller) else set()
        return [file for file in suspects if file in near or rt.relevance.sources.may_register(file, name)]
    copies = copies_in_question(rt.machine, fault)
    owners = {copy.owner.name for copy in copies}
    # Other code may have changed the name that is asked for. That is worth knowing only if the load is an error.
    may_be_misnamed = not fault.chain and not load.condition
    if copies or may_be_misnamed or rt.process.could_be_supplied(fault):
        owners |= {rt.machine.subject.name, caller.owner.name if caller else ""}
    return [file for file in outlined if file.owner.name in owners]
