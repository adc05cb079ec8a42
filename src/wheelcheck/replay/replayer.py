"""Replaying each way into a wheel, as a new process would meet it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from wheelcheck.interpreter.interpreter import Interpreter
from wheelcheck.interpreter.language.flow import OutOfFuelError, PathEndedError
from wheelcheck.interpreter.language.loads import MendedError
from wheelcheck.interpreter.language.runtime import Way
from wheelcheck.interpreter.language.values import ABSENT, Module, Slot, Value, present
from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.faults import Fault, Kind, Vain
from wheelcheck.loader.gaps import Effect, Gap, copies_in_question
from wheelcheck.loader.start import new_process
from wheelcheck.loader.trace import Entry, How, Load, Request, Trace, outcome
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.pysource.relevance import Relevance
from wheelcheck.pysource.sources import Sources
from wheelcheck.replay import dormant
from wheelcheck.replay.refinement import promote
from wheelcheck.replay.scenarios import Node, outermost_modules, plan_scenarios, run_site_files, wrappers_of
from wheelcheck.rules.significance import LastResorts, Occasion, Tries, doubted, may_be_optional, those_that_count
from wheelcheck.systems.names import leaf

_MAX_ROUNDS = 28
_MAX_SHORT_ROUNDS = 4
_MAX_EARLY = 16
_RECURSION_LIMIT = 6_000


class Replayer:
    """Holds what replays can share: sources, and which modules each wheel has needed."""

    exhaustive = False
    """Parse every module that is imported. It is slow, and the tests hold the usual way equal to it."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self._promoted: dict[str, set[File]] = {}
        self._last: Relevance | None = None

    def replay(self, machine: Machine, *, only: Sequence[str] = (), first: Sequence[str] = ()) -> Trace:
        """`only` replaces the scenarios with these imports. `first` is imported before each scenario."""
        self.sources.survey(machine.subject)
        with _deep_recursion():
            # This needs no binary, and other threads still read those.
            relevance, mended = self._relevance_on(machine), set[object]()
            trace = _to_fixed_point(lambda: _Run(Interpreter(new_process(machine), relevance, mended), only, first))
        self.sources.save()
        return trace

    def _relevance_on(self, machine: Machine) -> Relevance:
        if not (self._last and self._last.serves(machine)):
            promoted = self._promoted.setdefault(machine.subject.filename, set())
            relevance = Relevance(machine, self.sources, promoted, exhaustive=self.exhaustive)
            relevance.begin(outermost_modules(machine))
            self._last = relevance
        return self._last


class _StartAgainError(Exception):
    """So early in a round, that costs less than finishing it."""


def _to_fixed_point(start: Callable[[], _Run]) -> Trace:
    """Where an outcome hangs on a module that was only outlined, parse that one too, and start again."""
    for round_ in range(_MAX_ROUNDS):
        run = start()
        with suppress(_StartAgainError):
            trace = run.everything(impatient=round_ < _MAX_SHORT_ROUNDS)
            if not run.promote(finished=True):
                break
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


def _evaluate_use(rt: Interpreter, module: Module, use: str) -> Value:
    value: Value = module
    for step in use.split("."):
        value = rt.attribute(value, step.removesuffix("()"))
        value = rt.call(value) if step.endswith("()") else value
    return value


class _Run:
    def __init__(self, rt: Interpreter, only: Sequence[str], first: Sequence[str]) -> None:
        self.rt, self._only, self._first = rt, only, first
        self.machine = rt.machine
        self.fresh = rt.process.fork()
        self.loads: dict[int, tuple[Load, Load]] = {}
        """By the identity of each as it was made: that, and the same without the doubts that were settled since."""
        self._supposed: dict[int, str] = {}
        """For each of those, what users must do to meet it, unless they are sure to."""
        self.gaps: dict[int, Gap] = {}
        self.names_asked: set[str] = set()
        self.reached: set[File] = set()
        self._tries = Tries(self.machine, self.reached)
        self._last_resorts = LastResorts(rt.process.system)
        self.entries: list[Entry] = []
        self.has_modules = False
        self._early = 0
        """How many more scenarios count as early."""

    def everything(self, *, impatient: bool) -> Trace:
        rt, only, first = self.rt, self._only, self._first
        self._attempt(partial(run_site_files, rt), lenient=True)
        for name in first:
            self._attempt(partial(rt.import_module, name), lenient=True)
        root, self.has_modules = plan_scenarios(rt, only)
        self._early = min(root.size // 4, _MAX_EARLY) if impatient else 0
        self._collect(0, Occasion())
        self._visit(root, len(rt.process.loads))
        loads, products = list(map(self._weighed, self.loads)), frozenset[File]()
        if not only:
            loads += () if self.has_modules or self._entered else self._last_resorts.that_count(loads)
            alone = list(dormant.programs(self.fresh))
            self.reached.update(file for program in alone for file in program.mapped)
            libraries, products = dormant.libraries(self.fresh, self.reached, has_modules=self.has_modules)
            loads += (load for result in (*alone, *libraries) for load in result.loads)
            self.entries += (result.entry for result in (*alone, *libraries))
            loads += self._if_nothing_native(loads)
        shown = (gap for gap in self.gaps.values() if gap.effect is not Effect.NONE or self.machine.is_own(gap.file))
        gaps = (*shown, *self._beyond_tracing())
        return Trace(tuple(loads), frozenset(self.names_asked), products, tuple(self.entries), gaps)

    def _weighed(self, key: int) -> Load:
        """Where the wheel has another way in, what only optional code lacks may be left out by design."""
        load, supposing = self.loads[key][1], self._supposed[key]
        is_module = any(fault.kind is Kind.NO_MODULE for fault in load.faults)
        has_other_way = self.has_modules or self._entered or is_module
        return doubted(load, supposing) if supposing and has_other_way and may_be_optional(self.machine, load) else load

    def _beyond_tracing(self) -> Iterator[Gap]:
        if self.rt.relevance.is_narrow(self.machine.subject):
            reason = "the package is too large to trace in full: a load more than two modules away may be missed"
            yield Gap(Effect.NONE, Doubt(reason))

    def _attempt(self, action: Callable[[], Slot], *, lenient: bool, demanded: bool = False) -> Slot:
        """`ABSENT` if the process does not live through it."""
        rt, result = self.rt, None
        while result is None:
            start, searches = rt.process.fork(), len(rt.searches)
            mark, scope = rt.store.checkpoint(), rt.flow.enter()
            rt.importer.lenient, rt.importer.demanded = lenient, demanded
            try:
                with rt.fuel.statement():
                    result = [action()]
            except MendedError:
                pass
            except PathEndedError:
                result = [ABSENT]
            except (OutOfFuelError, RecursionError):
                result = [ABSENT]
                rt.gap(Effect.ANYTHING, "code that runs for too long to follow")
            rt.frames.clear()
            rt.flow.abandon(scope, [])
            if result is None:
                rt.store.rollback(mark)
                rt.process.restore(start)
                del rt.searches[searches:]
            else:
                rt.store.keep(mark)
        return result[0]

    def _visit(self, parent: Node, inherited: int) -> None:
        """Scenarios that share parent packages share their run, and each goes on from a copy of that state."""
        rt = self.rt
        for node in parent.children.values():
            if not node.required and rt.importer.failed.get(node.name):
                # The package has tried it, and lives without it.
                continue
            with rt.scenario():
                is_done = self._enter(node, node.name, inherited, if_reached=True)
            for name in () if is_done else (*wrappers_of(rt, node.name), node.name):
                with rt.scenario():
                    if self._enter(node, name, inherited, if_reached=name != node.name):
                        break

    def _enter(self, node: Node, name: str, inherited: int, *, if_reached: bool) -> bool:
        """`name` is the node's, or that of a module which may prepare the search for it. Returns whether it counted."""
        rt, searches, start = self.rt, len(self.rt.searches), len(self.rt.process.loads)
        module = self._attempt(partial(rt.import_module, name), lenient=node.required, demanded=node.demanded)
        if node.extension and node.extension not in rt.process.mapped and name == node.name:
            # A package may have put something else under the name, or changed its __path__.
            rt.process.load(rt.process.extension_request(rt.files.path_of(node.extension)))
        if if_reached and node.extension and not node.demanded and self._is_missed(node.extension, start):
            return False
        if node.demanded:
            self._demand(node, searches)
        # Importing anything below an optional package ends where that package does.
        if node.entry or (module is ABSENT and not node.required):
            self._end(node, name, inherited)
        if type(module) is Module:
            self._call_loaders(node, module)
        if module is not ABSENT or node.required:
            self._visit(node, len(rt.process.loads) if node.entry else inherited)
        return True

    def _is_missed(self, extension: File, start: int) -> bool:
        """Whether it is not loaded, or has just failed for a library that is installed."""
        faults = (fault for load in self.rt.process.loads[start:] if load.root is extension for fault in load.faults)
        return extension not in self.rt.process.mapped or any(copies_in_question(self.machine, f) for f in faults)

    def _demand(self, node: Node, searches: int) -> None:
        """An import that must succeed is not proven to if its code raises, for whatever reason."""
        end = next((search for search in self.rt.searches[searches:] if search.way is Way.END), None)
        if end and not end.found and end.doubt:
            fault = Fault(Kind.NOT_FOUND, node.name, (), detail=Vain.RAISES, doubts=frozenset({end.doubt}))
            request = Request(node.name, How.LIBRARY, source=end.doubt.source)
            self.rt.process.loads.append(Load(request, None, (), (fault,)))

    def _end(self, node: Node, name: str, inherited: int) -> None:
        occasion = Occasion(optional=not node.required, demanded=node.demanded, has_extensions=self.has_modules)
        counted = self._collect(inherited, occasion, "" if node.required else f"import {node.name}")
        asks = (load.request.how is How.LIBRARY and self.machine.is_own(load.request.caller) for load in counted)
        if node.extension or node.demanded or any(asks):
            lived = [self._settled(load) for load in self.rt.process.loads]
            self.entries.append(Entry(How.IMPORT, node.extension, name, outcome(lived)))
        self._early -= 1
        if self._early >= 0 and self.promote(finished=False):
            raise _StartAgainError

    def _call_loaders(self, node: Node, module: Module) -> None:
        rt = self.rt
        for name in node.functions:
            if (function := present(rt.store.get(module.attrs, name))) is not ABSENT:
                with rt.scenario():
                    start = len(rt.process.loads)
                    self._attempt(partial(rt.call, function), lenient=False)
                    self._collect(start, Occasion(speculative=name, has_extensions=self.has_modules), f"call {name}()")
        for use, direct in () if self._entered else node.uses:
            if self._last_resorts.some_use_loads and not direct:
                # Most likely it leads to the same library.
                break
            with rt.scenario():
                start = len(rt.process.loads)
                self._attempt(partial(_evaluate_use, rt, module, use), lenient=False)
                self._last_resorts.add_use(use, list(map(self._settled, rt.process.loads[start:])))

    @property
    def _entered(self) -> bool:
        return any(map(self.machine.is_own, self.reached))

    def _settled(self, load: Load) -> Load:
        return load._replace(guard=load.guard - self.rt.process.confirmed) if load.guard else load

    def _collect(self, start: int, occasion: Occasion, supposing: str = "") -> list[Load]:
        """Keep the loads that count, as the process would end here. `supposing`: what users may not do."""
        ended = self.rt.process.fork()
        ended.finish()
        self.gaps.update((gap.doubt.branch, gap) for gap in ended.gaps)
        made, fold = ended.loads[start:], self.machine.files.fold
        originals = {id(settled): (load, settled) for load in made for settled in [self._settled(load)]}
        loads = [settled for _, settled in originals.values()]
        for load in loads:
            if load.request.how is How.LIBRARY and self.machine.is_own(load.request.caller):
                self.names_asked.add(fold(leaf(load.root.name if load.root else load.request.name)))
        loads = list(self._tries.without(loads, occasion))
        counted = those_that_count(ended.system, loads, occasion)
        self._last_resorts.add_caught(() if self.has_modules else loads, occasion)
        for load in counted:
            key = id(originals[id(load)][0])
            self.loads[key] = originals[id(load)]
            self._supposed[key] = self._supposed.get(key, supposing) and supposing
            if not load.guard:
                self.reached.update(p for p in (load.root, *(k.provider for k in load.links)) if isinstance(p, File))
        return counted

    def _if_nothing_native(self, loads: list[Load]) -> list[Load]:
        """A wheel is tagged for a platform because of native code, so one without any has most likely lost it."""
        machine = self.machine
        name = machine.subject.name

        def is_its_product(load: Load) -> bool:
            """A façade loads a dependency's library itself, or imports one of the project's other wheels."""
            asked = load.request.how is How.LIBRARY and machine.is_own(load.request.caller)
            return isinstance(load.root, File) and (
                asked or name in load.root.owner.name or load.root.owner.name in name
            )

        explained = any(is_its_product(load) or any(fault.fatal for fault in load.faults) for load in loads)
        if explained or machine.target.portable or machine.setup.host or machine.subject.native_candidates:
            return []
        doubt = Doubt("whether the build left a library out")
        fault = Fault(Kind.NOT_FOUND, "", (), detail=Vain.NOTHING_NATIVE, doubts=frozenset({doubt}))
        return [Load(Request("", How.LIBRARY), None, (), (fault,))]

    def promote(self, *, finished: bool) -> bool:
        return promote(self.rt, [load for _, load in self.loads.values()], self.reached, finished=finished)
