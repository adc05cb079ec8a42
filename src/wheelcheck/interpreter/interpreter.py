"""The interpreter: its state, and the parts that act on it, put together as a `Runtime`."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from wheelcheck.interpreter.imports.importer import Importer
from wheelcheck.interpreter.language import attributes, calls, functions, loads
from wheelcheck.interpreter.language.classes import WRAPPER
from wheelcheck.interpreter.language.execute import block
from wheelcheck.interpreter.language.flow import Flow
from wheelcheck.interpreter.language.fuel import Fuel
from wheelcheck.interpreter.language.listings import Listings
from wheelcheck.interpreter.language.runtime import Frame, Globals, Search
from wheelcheck.interpreter.language.store import Store
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Bound,
    Builtin,
    Choice,
    Class,
    Dict,
    Function,
    Instance,
    Keywords,
    List,
    Module,
    Slot,
    Unknown,
    Value,
    now,
)
from wheelcheck.interpreter.stdlib import builtins
from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.gaps import Effect, Gap
from wheelcheck.loader.process import Process
from wheelcheck.machine.distribution import File
from wheelcheck.model import Source
from wheelcheck.pysource.definitions import references
from wheelcheck.pysource.finder import Found
from wheelcheck.pysource.relevance import Relevance
from wheelcheck.target.platforms import WINDOWS

_SHOWN_LENGTH = 120
_MAX_INDIRECTION = 2


class Interpreter:
    def __init__(self, process: Process, relevance: Relevance, passed_over: set[object]) -> None:
        self.process, self.machine, self.files = process, process.machine, process.files
        self.target = process.machine.target
        self.on_windows = self.target.platform is WINDOWS
        self.store = Store(process)
        self.flow = Flow(self.store)
        self.fuel = Fuel()
        self.listings = Listings()
        path = List([self.files.working_folder, self.files.base_prefix, self.files.site])
        self.python = Globals(Dict(), path, List(), Dict(dict(process.environ.items())), Dict())
        self.frames: list[Frame] = []
        self.searches: list[Search] = []
        self.passed_over = passed_over
        self.last_error = 0
        self.raised: Value = None
        self.wanted: set[File] = set()
        self.relevance = relevance
        self.importer = Importer(self, self.fuel, relevance)

    @contextmanager
    def scenario(self) -> Iterator[None]:
        """All that happens inside is undone at the end, so that one scenario cannot hide another's fault."""
        process, mark, searches = self.process.fork(), self.store.checkpoint(), len(self.searches)
        scope = self.flow.enter()
        try:
            yield
        finally:
            self.frames.clear()
            self.flow.abandon(scope, [])
            self.store.rollback(mark)
            self.process.restore(process)
            del self.searches[searches:]

    def spend(self, steps: int) -> None:
        self.fuel.spend(steps)

    # The parts.

    def call(self, callee: Value, args: Sequence[Value] = (), keywords: Keywords | None = None) -> Value:
        return calls.call(self, callee, args, keywords)

    def run_function(self, function: Function, args: Sequence[Value], keywords: Keywords) -> Value:
        return functions.run_function(self, function, args, keywords)

    def run_block(self, body: list[ast.stmt], frame: Frame) -> None:
        frame.depth = self.frames[-1].depth + 1 if self.frames else 0
        self.frames.append(frame)
        try:
            for _ in block(self, body, frame):
                pass
        finally:
            self.frames.pop()

    def attribute(self, value: Value, name: str) -> Value:
        return attributes.attribute(self, value, name)

    def find_attribute(self, value: Value, name: str) -> Slot:
        return attributes.find_attribute(self, value, name)

    def set_attribute(self, value: Value, name: str, item: Slot) -> None:
        attributes.set_attribute(self, value, name, item)

    def import_module(self, name: str) -> Value:
        return self.importer.import_module(name)

    def import_from(self, module: Value, name: str) -> Value:
        return self.importer.import_from(module, name)

    def import_star(self, module: Value, namespace: Dict) -> None:
        self.importer.import_star(module, namespace)

    def import_unknown(self, name: Unknown) -> Value:
        return self.importer.import_unknown(name)

    def find_module(self, name: str, folders: Value) -> Found | Unknown | None:
        return self.importer.find(name, folders)

    def run_module(self, module: Module) -> None:
        self.importer.run(module, by_path=True)

    def builtin(self, name: str) -> Slot:
        module = self.importer.builtins
        if name in module.attrs.entries or name in builtins.NAMES:
            return attributes.find_attribute(self, module, name)
        return ABSENT

    def give_up(self, error: Instance) -> NoReturn:
        loads.give_up(self, error)

    # Places, doubts and gaps.

    def caller(self) -> Frame | None:
        innermost = None
        for frame in reversed(self.frames):
            if self.machine.is_own(frame.code.file):
                return frame
            innermost = innermost or (frame if frame.code.file else None)
            if frame.module:
                break
        return innermost

    def source(self, frame: Frame | None = None) -> Source | None:
        frame = frame or next((frame for frame in reversed(self.frames) if frame.code.file), None)
        if frame is None or frame.code.file is None:
            return None
        if frame.importing:
            line, statement = self.relevance.sources.line_importing(frame.code.file, frame.importing)
            return Source(frame.code.file.name, line, statement.strip()[:_SHOWN_LENGTH])
        text = frame.code.lines[frame.line - 1 : frame.line]
        return Source(frame.code.file.name, frame.line, text[0].strip()[:_SHOWN_LENGTH] if text else "")

    def doubt(self, reason: str, about: Unknown | None = None, *, unlikely: bool = False) -> Doubt:
        if about is None:
            return Doubt(reason, self.source(), now(), unlikely=unlikely)
        reason = f"{reason} depends on {about.reason}"
        return Doubt(reason, self.source(), now(), about.needs, unlikely=unlikely, cause=about.reason)

    def gap(self, effect: Effect, reason: str, about: Unknown | None = None) -> None:
        frame, about = self.caller(), about or Unknown(reason)
        doubt = Doubt(reason, self.source(frame), now(), about.needs)
        self.process.add_gap(Gap(effect, doubt, frame.code.file if frame else None, about.prefix, about.suffix))
        if effect is not Effect.NONE:
            self.wanted |= about.needs
        # Saving fuel is never a reason to leave a gap.
        self.wanted |= about.needs & self.fuel.starved

    def want(self, files: frozenset[File]) -> None:
        self.wanted |= files

    # What can reach the loader.

    def gets_full_fuel(self, file: File) -> bool:
        return self.relevance.exhaustive or file in self.relevance.fuelled

    def is_relevant(self, name: str) -> bool:
        return name in self.relevance.tracer.loading_names

    def may_load(self, node: ast.AST, file: File | None) -> bool:
        known = vars(node)
        if "references" not in known:
            known["references"] = references([node])
        return self.relevance.reaches_loader(known["references"], file)

    def can_load(self, value: Slot, depth: int = 0) -> bool:
        if type(value) is Builtin or (type(value) is Class and value.builtin):
            return value.loads
        if type(value) is Function and self.may_load(value.node, value.code.file):
            return True
        return depth < _MAX_INDIRECTION and any(self.can_load(part, depth + 1) for part in _callables_in(value))

    def is_loading(self) -> bool:
        for frame in reversed(self.frames):
            node = frame.function.node if frame.function else frame.statement
            if node and self.may_load(node, frame.code.file):
                return True
            if frame.module:
                return frame.code.file in self.relevance.tracer.relevant
        return False


def _callables_in(value: Slot) -> Iterable[Slot]:
    """What a call of the value may call in turn, other than by a name that its code spells."""
    parts: Iterable[Slot] = ()
    if type(value) is Choice:
        return value.leaves()
    if type(value) is Function:
        parts = (*value.defaults.values(), *(slot for table in value.code.closure for slot in table.entries.values()))
    elif type(value) is Bound:
        parts = (value.function, *value.args)
    elif type(value) is Instance and WRAPPER in value.cls.mro:
        return value.attrs.entries.values()
    elif isinstance(value, Class | Instance):
        bases = value.mro if isinstance(value, Class) else value.cls.mro
        parts = (slot for base in bases if not base.builtin for slot in base.attrs.entries.values())
    return (part for part in parts if isinstance(part, Function | Builtin | Bound) and part is not value)
