"""This module runs each entry point as a new process would meet it, and records what happens."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from wheelcheck.interpreter.interpreter import Interpreter
from wheelcheck.interpreter.language.flow import OutOfFuelError, PathEndedError
from wheelcheck.interpreter.language.giving_up import RestartError
from wheelcheck.interpreter.language.runtime import SearchKind
from wheelcheck.interpreter.language.values import ABSENT, Module, Slot, Value
from wheelcheck.loader.faults import Absence, Fault, FaultKind
from wheelcheck.loader.gaps import Effect, Gap, copies_in_question
from wheelcheck.loader.trace import Entry, Load, LoadKind, Request, outcome
from wheelcheck.machine.distribution import File
from wheelcheck.pysource.definitions import Definition, Usage
from wheelcheck.replay import dormant, entry_points
from wheelcheck.replay.entry_points import Node
from wheelcheck.replay.recording import ANY_FUNCTION, EntryKind, EntryPoint, Recording, Run
from wheelcheck.replay.site_files import run_site_files


class Recorder:
    def __init__(self, rt: Interpreter, review: Callable[[Recording], None]) -> None:
        """`review` is shown what is recorded so far, from time to time. It may raise to stop the replay."""
        self._rt, self._machine, self._review = rt, rt.machine, review
        self._runs_reviewed = 0
        self._fresh = rt.process.fork()
        self._runs: list[Run] = []
        self._settled: dict[int, tuple[Load, Load]] = {}
        self._gaps: dict[int, Gap] = {}
        self._reached: set[File] = set()
        self._entries: list[Entry] = []
        self._latest_failures: dict[str, int] = {}
        self._top_level_is_native = False
        self._imported_cleanly: set[Node] = set()

    def record(self, only: Sequence[str], first: Sequence[str]) -> Recording:
        """`only` replaces the entry points with these imports. `first` is imported before each of them."""
        rt, machine = self._rt, self._machine
        rt.importer.is_certain = True
        self._attempt(partial(run_site_files, rt))
        for name in first:
            self._attempt(partial(rt.import_module, name))
        self._end_run(EntryPoint(EntryKind.SITE, "start Python"), 0)
        if only:
            self._visit(entry_points.requested(only), len(rt.process.loads))
            return self._recording()
        self._visit(entry_points.usual(rt), len(rt.process.loads))
        if not self._top_level_is_native and (machine.own_binaries or not machine.target.portable):
            nothing_loads = not any(map(machine.is_own, self._reached))
            self._visit(entry_points.further(rt, nothing_loads=nothing_loads), len(rt.process.loads))
        programs = list(dormant.programs(self._fresh))
        reached = self._reached.union(*[program.mapped for program in programs])
        libraries, products = dormant.libraries(self._fresh, reached)
        self._entries += [result.entry for result in programs + libraries]
        unattended = tuple(load for result in programs + libraries for load in result.loads)
        return self._recording()._replace(unattended=unattended, products=products, is_whole=True)

    def _recording(self) -> Recording:
        gaps = [gap for gap in self._gaps.values() if gap.effect is not Effect.NONE or self._machine.is_own(gap.file)]
        return Recording(
            runs=tuple(self._runs),
            reached=frozenset(self._reached),
            unattended=(),
            products=frozenset(),
            entries=tuple(self._entries),
            gaps=tuple(gaps),
            latest_failures=self._latest_failures,
            is_whole=False,
        )

    def _visit(self, parent: Node, start: int) -> None:
        """Run the children of a node. The loads from `start` on belong to no entry point yet."""
        rt = self._rt
        # With no library installed, one optional module cannot prepare the search for another. They share a process
        # then, so that a large module that they all import, such as pyglet's OpenGL bindings, runs only twice.
        is_shared = not (rt.machine.has_binaries or any(node.leads_to_certain for node in parent.children.values()))
        for node in parent.children.values():
            if not node.leads_to_certain and rt.importer.failed.get(node.name):
                # The package has tried this import, and lives without it.
                continue
            with rt.scenario():
                is_done = self._enter(node, node.name, start, must_reach=True)
            if is_shared and node in self._imported_cleanly:
                self._attempt(partial(rt.import_module, node.name))
                start = len(rt.process.loads)
            if is_done:
                continue
            for name in [*entry_points.wrappers_of(rt, node.name), node.name]:
                with rt.scenario():
                    if self._enter(node, name, start, must_reach=name != node.name):
                        break

    def _enter(self, node: Node, name: str, start: int, *, must_reach: bool) -> bool:
        """Import the node's module or a wrapper of it. Record nothing if it `must_reach` its libraries and does not."""
        rt, searches, before = self._rt, len(self._rt.searches), len(self._rt.process.loads)
        is_requested = node.entry is not None and node.entry.kind is EntryKind.REQUESTED
        rt.importer.is_certain = node.leads_to_certain
        module = self._attempt(partial(rt.import_module, name))
        has_ended = any(search.way is SearchKind.END for search in rt.searches[searches:])
        if not has_ended and all(load.request.caught or not load.failure for load in rt.process.loads[before:]):
            self._imported_cleanly.add(node)
        if node.extension and node.extension not in rt.process.mapped and name == node.name:
            # A package may have put something else under the name, or changed its __path__.
            rt.process.load(rt.process.extension_request(rt.files.path_of(node.extension)))
        if must_reach and node.extension and not is_requested and self._is_out_of_reach(node.extension, before):
            return False
        if is_requested:
            self._note_raise(node.name, searches)
        if node.entry:
            self._end_import(node, node.entry, name, start)
            # What an optional package loads is certain for an extension below it, and so belongs to that as well.
            if node.entry.is_certain or not node.leads_to_certain:
                start = len(rt.process.loads)
        elif module is ABSENT and not node.leads_to_certain:
            # The import of anything below an optional package ends where that of the package does.
            self._end_import(node, EntryPoint(EntryKind.OPTIONAL_MODULE, f"import {name}"), name, start)
        if type(module) is Module:
            self._run_calls(node, module)
        if module is not ABSENT or node.leads_to_certain:
            self._visit(node, start)
        return True

    def _is_out_of_reach(self, extension: File, start: int) -> bool:
        """Tell whether the extension is not loaded, or has just failed for a library that is installed."""
        faults = [fault for load in self._rt.process.loads[start:] if load.root is extension for fault in load.faults]
        return extension not in self._rt.process.mapped or any(copies_in_question(self._machine, f) for f in faults)

    def _note_raise(self, name: str, searches: int) -> None:
        """An import that must succeed is not proven to if its code raises, for whatever reason."""
        ends = [search for search in self._rt.searches[searches:] if search.way is SearchKind.END]
        if ends and not ends[0].found and ends[0].doubt:
            fault = Fault(FaultKind.NOT_FOUND, name, (), detail=Absence.RAISES, doubts=frozenset({ends[0].doubt}))
            self._rt.process.loads.append(
                Load(Request(name, LoadKind.LIBRARY, source=ends[0].doubt.source), None, (), (fault,))
            )

    def _end_import(self, node: Node, entry: EntryPoint, name: str, start: int) -> None:
        machine, process = self._machine, self._rt.process
        loads = self._end_run(entry, start)
        own = [load for load in loads if machine.is_own(load.root)]
        # `verify` runs these imports for real. That of an extension runs its packages too.
        loads_library = any(load.request.how is LoadKind.LIBRARY for load in own)
        is_python_only = entry.kind is EntryKind.PACKAGE and not own
        if node.extension or loads_library or is_python_only or entry.kind is EntryKind.REQUESTED:
            self._entries.append(
                Entry(LoadKind.IMPORT, node.extension, name, outcome(map(self._settle, process.loads)))
            )
        is_top_level = entry.kind in (EntryKind.PACKAGE, EntryKind.TOP_LEVEL, EntryKind.REQUESTED)
        if is_top_level and own:
            self._top_level_is_native = True
        # To review costs as much as there are runs, so it is done each time that their number has doubled.
        if entry.kind is EntryKind.PACKAGE or len(self._runs) >= 2 * self._runs_reviewed:
            self._runs_reviewed = len(self._runs)
            self._review(self._recording())

    def _run_calls(self, node: Node, module: Module) -> None:
        rt = self._rt
        for definition, kind in node.calls.items():
            with rt.scenario():
                start, rt.importer.is_certain = len(rt.process.loads), False
                self._attempt(partial(_call, rt, module, definition))
                name = ".".join(filter(None, (definition.owner, definition.name)))
                self._end_run(EntryPoint(kind, f"call {name}()"), start)

    def _attempt(self, action: Callable[[], Slot]) -> Slot:
        """Return the result of the action, or `ABSENT` if the process does not live through it."""
        rt = self._rt
        while True:
            process, searches = rt.process.fork(), len(rt.searches)
            mark, scope = rt.store.checkpoint(), rt.flow.enter()
            result: Slot = ABSENT
            must_restart = False
            try:
                with rt.fuel.statement():
                    result = action()
            except RestartError:
                must_restart = True
            except PathEndedError:
                pass
            except (OutOfFuelError, RecursionError):
                rt.gap(Effect.ANYTHING, "code that runs for too long to follow")
            rt.frames.clear()
            rt.flow.abandon(scope, [])
            if not must_restart:
                rt.store.keep(mark)
                return result
            rt.store.rollback(mark)
            rt.process.restore(process)
            del rt.searches[searches:]

    def _end_run(self, entry: EntryPoint, start: int) -> tuple[Load, ...]:
        """Record the loads from `start` on, as the process would end here."""
        ended = self._rt.process.fork()
        ended.finish()
        self._gaps.update((gap.doubt.branch, gap) for gap in ended.gaps)
        loads = tuple(map(self._settle, ended.loads[start:]))
        self._runs.append(Run(entry, loads))
        for position, load in enumerate(loads, start):
            if load.faults:
                name = load.request.name
                self._latest_failures[name] = max(position, self._latest_failures.get(name, 0))
            if not load.condition:
                providers = [load.root, *(link.provider for link in load.links)]
                self._reached.update(provider for provider in providers if isinstance(provider, File))
        return loads

    def _settle(self, load: Load) -> Load:
        """Return the load without the doubts that have been settled since. Runs that share it get one object."""
        if not load.condition:
            return load
        settled = load._replace(condition=load.condition - self._rt.process.confirmed)
        _, known = self._settled.setdefault(id(load), (load, settled))
        return known if known.condition == settled.condition else settled


def _call(rt: Interpreter, module: Module, definition: Definition) -> Value:
    if definition.usage is Usage.FUNCTION:
        return rt.call(rt.attribute(module, definition.name))
    owner = rt.attribute(module, definition.owner)
    if definition.usage is not Usage.STATIC:
        owner = rt.call(owner)
    if definition.usage is Usage.CONSTRUCTOR:
        return owner
    if definition.usage is Usage.PROXY:
        return rt.attribute(owner, ANY_FUNCTION)
    member = rt.attribute(owner, definition.name)
    return member if definition.usage is Usage.PROPERTY else rt.call(member)
