"""Which of the modules that were only outlined could change the verdict, and so must be parsed after all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set

from wheelcheck.interpreter.interpreter import Interpreter
from wheelcheck.loader.faults import Fault
from wheelcheck.loader.gaps import copies_in_question
from wheelcheck.loader.trace import How, Load
from wheelcheck.machine.distribution import File


def promote(rt: Interpreter, loads: Sequence[Load], reached: Set[File], *, finished: bool) -> bool:
    """Returns whether any module was. `reached`: the binaries that are certain to be loaded."""
    promoted, outlined = rt.relevance.promoted, rt.importer.outlined
    wanted = {*rt.wanted, *filter(rt.relevance.must_parse, outlined), *_behind_doubts(rt, loads, reached)}
    if finished and wanted <= promoted:
        # Before Python code is blamed, all that ran around it is followed in full.
        suspects = {name for load in loads for fault in load.faults for name in _could_have_prevented(rt, load, fault)}
        wanted.update(file for file in outlined if file.owner.name in suspects)
    fresh = wanted - promoted
    promoted |= fresh
    return bool(fresh)


def _behind_doubts(rt: Interpreter, loads: Sequence[Load], reached: Set[File]) -> Iterator[File]:
    """Those that might settle whether a fault happens, or whether one of the subject's libraries is loaded."""
    certain = {(f.kind, f.library) for load in loads for f in load.faults if not (load.guard or f.doubts)}
    for load in loads:
        own_root = isinstance(load.root, File) and rt.machine.is_own(load.root)
        if load.request.how is How.LIBRARY and own_root and load.root not in reached:
            yield from (file for doubt in load.guard for file in doubt.needs)
        for fault in load.faults:
            if (fault.kind, fault.library) not in certain:
                yield from (file for doubt in load.guard | fault.doubts for file in doubt.needs)


def _could_have_prevented(rt: Interpreter, load: Load, fault: Fault) -> Iterator[str]:
    """The distributions whose code might."""
    if not fault.fatal or rt.process.system.is_a("runtime", fault.library):
        return
    copies = copies_in_question(rt.machine, fault)
    yield from (copy.owner.name for copy in copies)
    if copies or not fault.chain or rt.process.could_be_supplied(fault):
        yield rt.machine.subject.name
        yield from [load.request.caller.owner.name] if load.request.caller else ()
