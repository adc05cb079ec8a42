"""This module puts the parts of the interpreter together, as the one implementation of `Runtime`.

It is an abstract interpreter: it follows a package's start-up code without running any of it, and tells a simulated
`Process` about each library that the code would load. To learn how it works, read these modules of `language/` in
order: `values`, `store`, `flow`, `execute` and `calls`. The methods below are documented in `runtime`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from wheelcheck.interpreter.imports.importer import Importer
from wheelcheck.interpreter.language import attributes, calls, functions, giving_up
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
    """An interpreter stands for one Python process."""

    def __init__(self, process: Process, relevance: Relevance, passed_over: set[object]) -> None:
        self.process = process
        self.machine = process.machine
        self.files = process.files
        self.target = process.machine.target
        self.on_windows = self.target.platform is WINDOWS
        self.store = Store(process)
        self.flow = Flow(self.store)
        self.fuel = Fuel()
        self.listings = Listings()
        path = List([self.files.working_folder, self.files.base_prefix, self.files.site])
        self.python = Globals(
            modules=Dict(), path=path, meta_path=List(), environ=Dict(dict(process.environ.items())), subclasses=Dict()
        )
        self.frames: list[Frame] = []
        self.searches: list[Search] = []
        self.passed_over = passed_over
        self.last_error = 0
        self.raised: Value = None
        self.wanted: set[File] = set()
        """The next round of the replay should run these modules in full."""
        self.relevance = relevance
        self.importer = Importer(self, relevance)

    @contextmanager
    def scenario(self) -> Iterator[None]:
        """Undoes at the end all that happened inside, so that one scenario cannot hide the fault of another."""
        saved_process = self.process.fork()
        mark = self.store.checkpoint()
        search_count = len(self.searches)
        scope = self.flow.enter()
        try:
            yield
        finally:
            self.frames.clear()
            self.flow.abandon(scope, [])
            self.store.rollback(mark)
            self.process.restore(saved_process)
            del self.searches[search_count:]

    def spend(self, steps: int) -> None:
        self.fuel.spend(steps)

    # The language.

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

    def builtin(self, name: str) -> Slot:
        module = self.importer.builtins
        if name in module.attrs.entries or name in builtins.NAMES:
            return attributes.find_attribute(self, module, name)
        return ABSENT

    def give_up(self, error: Instance) -> NoReturn:
        giving_up.give_up(self, error)

    # Imports.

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

    # Places, doubts and gaps.

    def caller(self) -> Frame | None:
        innermost = None
        for frame in reversed(self.frames):
            if self.machine.is_own(frame.code.file):
                return frame
            if innermost is None and frame.code.file:
                innermost = frame
            if frame.module:
                break
        return innermost

    def source(self, frame: Frame | None = None) -> Source | None:
        frame = frame or self._innermost_frame_with_file()
        if frame is None or frame.code.file is None:
            return None
        line = frame.line
        text = ""
        if frame.importing:
            line, text = self.relevance.sources.line_importing(frame.code.file, frame.importing)
        elif 1 <= line <= len(frame.code.lines):
            text = frame.code.lines[line - 1]
        return Source(frame.code.file.name, line, text.strip()[:_SHOWN_LENGTH])

    def _innermost_frame_with_file(self) -> Frame | None:
        for frame in reversed(self.frames):
            if frame.code.file:
                return frame
        return None

    def doubt(self, reason: str, about: Unknown | None = None, *, unlikely: bool = False) -> Doubt:
        if about is None:
            return Doubt(reason, self.source(), now(), unlikely=unlikely)
        reason = f"{reason} depends on {about.reason}"
        return Doubt(reason, self.source(), now(), about.needs, unlikely=unlikely, cause=about.reason)

    def gap(self, effect: Effect, reason: str, about: Unknown | None = None) -> None:
        about = about or Unknown(reason)
        frame = self.caller()
        file = frame.code.file if frame else None
        doubt = Doubt(reason, self.source(frame), now(), about.needs)
        self.process.add_gap(Gap(effect, doubt, file, about.prefix, about.suffix))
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
        # The references are cached on the node, which all replays share.
        cached = vars(node)
        if "references" not in cached:
            cached["references"] = references([node])
        return self.relevance.reaches_loader(cached["references"], file)

    def can_load(self, value: Slot, depth: int = 0) -> bool:
        if type(value) is Builtin or (type(value) is Class and value.builtin):
            return value.loads
        if type(value) is Function and self.may_load(value.node, value.code.file):
            return True
        if depth >= _MAX_INDIRECTION:
            return False
        return any(self.can_load(part, depth + 1) for part in _callables_in(value))

    def is_loading(self) -> bool:
        for frame in reversed(self.frames):
            node = frame.function.node if frame.function else frame.statement
            if node and self.may_load(node, frame.code.file):
                return True
            if frame.module:
                return frame.code.file in self.relevance.tracer.relevant
        return False


def _callables_in(value: Slot) -> Iterable[Slot]:
    """Returns what a call of the value may call in turn, beside the global names that its code mentions."""
    if type(value) is Choice:
        return value.leaves()
    if type(value) is Instance and WRAPPER in value.cls.mro:
        return value.attrs.entries.values()
    parts: list[Slot] = []
    if type(value) is Function:
        parts += value.defaults.values()
        for namespace in value.code.closure:
            parts += namespace.entries.values()
    elif type(value) is Bound:
        parts = [value.function, *value.args]
    elif isinstance(value, Class | Instance):
        cls = value if isinstance(value, Class) else value.cls
        for base in cls.mro:
            if not base.builtin:
                parts += base.attrs.entries.values()
    return (part for part in parts if isinstance(part, Function | Builtin | Bound) and part is not value)
