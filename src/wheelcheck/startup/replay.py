"""Replaying each way into a wheel, as a new process would meet it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, takewhile
from typing import Any

from wheelcheck.loader.faults import Kind
from wheelcheck.loader.process import Process
from wheelcheck.loader.start import new_process
from wheelcheck.loader.trace import Entry, How, Load, Request, Trace, outcome
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import Machine
from wheelcheck.startup.counting import Occasion, those_that_count
from wheelcheck.startup.importer import INTERPRETED_WHOLE, absolute_name
from wheelcheck.startup.interpreter import Interpreter
from wheelcheck.startup.parsing import Parsed, parse_file
from wheelcheck.startup.scenarios import Node, is_extension, plan_scenarios, run_site_files
from wheelcheck.startup.sources import Sources, python_files
from wheelcheck.startup.values import Function, Module, OutOfFuelError, RaisedError
from wheelcheck.systems.names import leaf

_MAX_ROUNDS = 6
_SECOND_LOOK = 1 << 20
_RECURSION_LIMIT = 4_000


class Replayer:
    """Holds what replays can share: source summaries and syntax trees."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self._trees: dict[File, Parsed | None] = {}
        self._promoted: dict[str, frozenset[File]] = {}

    def prepare(self, machine: Machine) -> None:
        """Do what needs no binary, while other threads still read those."""
        self.sources.survey(machine.subject)
        machine.files.entries(machine.files.site)
        machine.files.named("")
        for file in takewhile(lambda _: machine.facts.busy, self._likely_imported(machine.subject)):
            if file not in self._trees and self._may_load(file):
                self._trees[file] = parse_file(file)

    def _may_load(self, file: File) -> bool:
        summary = self.sources.summary(file)
        return summary.acts or bool(summary.entries)

    def _likely_imported(self, subject: Distribution) -> Iterator[File]:
        """Where scenarios start, and what that imports, nearest first. A wrong guess costs only idle time."""
        unseen = {f.relative.removesuffix(".py").removesuffix("/__init__"): f for f in python_files(subject)}
        queue = [unseen.pop(path) for path, file in list(unseen.items()) if "/" not in path or self._may_load(file)]
        for file in queue:
            yield file
            package = file.relative.rpartition("/")[0].replace("/", ".")
            for level, name, names, _ in self.sources.outline(file).imports:
                module = absolute_name(name, level, package).replace(".", "/")
                queue += (unseen.pop(p) for p in (module, *(f"{module}/{n}" for n in names)) if p in unseen)

    def replay(self, machine: Machine, *, only: Sequence[str] = (), first: Sequence[str] = ()) -> Trace:
        """`only` replaces the scenarios with these imports. `first` is imported before each scenario."""
        promoted = self._promoted.get(machine.subject.filename, frozenset())
        with _deep_recursion():
            # Where an outcome hangs on a module that was only skimmed, interpret that one too, and start again.
            for _ in range(_MAX_ROUNDS):
                run = _Run(Interpreter(new_process(machine), self.sources, self._trees, promoted))
                trace = run.everything(only, first)
                if not (wanted := run.wanted(trace, promoted) - promoted):
                    break
                promoted |= wanted
        self._promoted[machine.subject.filename] = promoted
        return trace


@contextmanager
def _deep_recursion() -> Iterator[None]:
    """Each level of a chain of imports takes several of the host's frames."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


class _Run:
    def __init__(self, rt: Interpreter) -> None:
        self.rt = rt
        self.machine = rt.machine
        self.fresh = rt.process.fork()
        self.loads: dict[int, Load] = {}
        self.names_asked: set[str] = set()
        self.reached: set[File] = set()
        self.entries: list[Entry] = []

    def everything(self, only: Sequence[str], first: Sequence[str]) -> Trace:
        rt = self.rt
        run_site_files(rt)
        for name in first:
            self._attempt(rt.importer.import_module, name)
        root, has_modules = plan_scenarios(rt, only)
        self._collect(rt.process, 0)
        self._visit(root, len(rt.process.loads))
        if not only:
            self._programs()
        products = frozenset() if only else self._dormant(has_modules)
        return Trace(tuple(self.loads.values()), frozenset(self.names_asked), products, tuple(self.entries))

    def _attempt(self, action: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        self.rt.refuel()
        try:
            return action(*args, **keywords)
        except (OutOfFuelError, RecursionError, RaisedError):
            self.rt.blind_spot("the code runs for too long to follow")
            return None

    def _visit(self, parent: Node, inherited: int) -> None:
        """Scenarios that share parent packages share their run, and each goes on from a copy of that state."""
        rt = self.rt
        for node in parent.children.values():
            with rt.scenario():
                module = self._attempt(rt.importer.import_module, node.name, optional=True)
                if node.extension and node.extension not in rt.process.mapped:
                    # A package may have put something else under the name, or changed its __path__.
                    rt.process.load(rt.process.extension_request(rt.files.path_of(node.extension)))
                if node.entry:
                    self._end(node, inherited)
                for function in self._attempt(self._lazy_loaders, node, module) or ():
                    with rt.scenario():
                        start = len(rt.process.loads)
                        self._attempt(rt.call, function, [])
                        self._collect(rt.process, start, speculative=function.attrs["__name__"])
                self._visit(node, len(rt.process.loads) if node.entry else inherited)

    def _end(self, node: Node, inherited: int) -> None:
        process = self.rt.process
        counted = self._collect(process, inherited, optional=not node.required)
        if node.extension or any(
            r.how is How.LIBRARY and self.machine.is_own(r.caller) for r in (k.request for k in counted)
        ):
            self.entries.append(Entry(How.IMPORT, node.extension, node.name, outcome(process.loads)))

    def _lazy_loaders(self, node: Node, module: Any) -> list[Function]:
        """Functions that load on first use, which can be called without knowing anything."""
        if not (node.lazy and isinstance(module, Module) and module.file):
            return []
        values = (
            self.rt.importer.attribute(module, name) for name in self.rt.importer.sources.summary(module.file).entries
        )
        functions = [value for value in values if isinstance(value, Function)]
        return [f for f in functions if all(a.arg in f.defaults for a in (*f.node.args.args, *f.node.args.kwonlyargs))]

    def _collect(self, process: Process, start: int, *, optional: bool = False, speculative: str = "") -> list[Load]:
        """Keep the loads that count, as the process would end here."""
        ended = process.fork()
        ended.finish()
        loads, fold = ended.loads[start:], self.machine.files.fold
        for load in loads:
            if load.request.how is How.LIBRARY and self.machine.is_own(load.request.caller):
                self.names_asked.add(fold(leaf(load.root.name if load.root else load.request.name)))
        small = self.rt.importer.sources.size_of(self.machine.subject) <= INTERPRETED_WHOLE
        counted = those_that_count(process.system, loads, Occasion(optional, speculative, small))
        for load in counted:
            self.loads[id(load)] = load
            if not load.guard:
                self.reached.update(p for p in (load.root, *(k.provider for k in load.links)) if isinstance(p, File))
        return counted

    def _programs(self) -> None:
        for file in self.machine.own_binaries:
            binary = self.machine.binary(file)
            if file.scheme == "scripts" and (binary.program if binary else file.name.lower().endswith(".exe")):
                self._load_alone(self.fresh.for_program(file), file, How.PROGRAM)

    def _load_alone(self, process: Process, file: File, how: How) -> None:
        process.load(Request(self.machine.files.path_of(file), how))
        process.finish()
        for load in process.loads:
            # What a real scenario has loaded was judged there.
            if any(process.system.is_spare_build(fault.library) for fault in load.faults):
                continue
            faults = tuple(f for f in load.faults if how is not How.DORMANT or f.importer not in self.reached)
            kept = load._replace(faults=faults)
            self.loads[id(kept)] = kept
        if how is not How.DORMANT:
            self.reached.update(process.mapped)
        self.entries.append(Entry(how, file, "", outcome(process.loads)))

    def _dormant(self, has_modules: bool) -> frozenset[File]:
        """Judge the binaries that nothing was seen to load. Returns those that are the wheel's product."""
        machine = self.machine
        entered = has_modules or any(map(machine.is_own, self.reached))
        dormant = [file for file in machine.own_binaries if file not in self.reached and _is_judged(machine, file)]
        binaries = {file: machine.binary(file) for file in dormant}
        needed = {machine.files.fold(leaf(i.library)) for b in binaries.values() if b for i in b.imports}
        seen: set[File] = set()
        for file in sorted(dormant, key=lambda file: machine.files.fold(file.basename) in needed):
            if file not in seen:
                process = self.fresh.fork()
                self._load_alone(process, file, How.DORMANT)
                seen.update(process.mapped)
        fitting = any(binaries.values())
        return frozenset(
            file
            for file, binary in binaries.items()
            if is_extension(machine, file)
            or (not entered and (binary or not fitting or machine.facts.get(file).unreadable))
        )

    def wanted(self, trace: Trace, promoted: frozenset[File]) -> frozenset[File]:
        """The skimmed modules that could change the verdict."""
        wanted = set(self.rt.wanted)
        faults = [(load, fault) for load in trace.loads for fault in load.faults if fault.fatal]
        certain = {(fault.kind, fault.library) for load, fault in faults if not (load.guard or fault.doubts)}
        suspects: set[str] = set()
        for load, fault in faults:
            if (fault.kind, fault.library) not in certain:
                wanted.update(file for doubt in load.guard | fault.doubts for file in doubt.needs)
            if fault.kind is Kind.ABSENT and load.request.how in (How.IMPORT, How.LIBRARY):
                copies = (
                    []
                    if self.rt.process.system.is_a("runtime", fault.library)
                    else self.machine.files.named(leaf(fault.library))
                )
                suspects.update(name for copy in copies for name in (copy.owner.name, self.machine.subject.name))
        # Skimming is a guess, so before a library is called unreachable, the code around it is read in full.
        skimmed = [file for file in self.rt.importer.skimmed if file.owner.name in suspects]
        skimmed.sort(key=lambda file: (not self.rt.importer.sources.summary(file).hot, file.relative.count("/")))
        sizes = accumulate(file.size for file in skimmed)
        room = _SECOND_LOOK - sum(file.size for file in promoted)
        return frozenset(wanted).union(file for file, size in zip(skimmed, sizes, strict=True) if size <= room)


def _is_judged(machine: Machine, file: File) -> bool:
    """Not data that only looks like a binary, a launcher for another machine, or a build for another Python."""
    facts, binary = machine.facts.get(file), machine.binary(file)
    if binary:
        return binary.loadable and not machine.is_for_other_python(file)
    return any(part.loadable and not part.program for part in facts.slices) or bool(facts.unreadable)
