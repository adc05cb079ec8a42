"""What the parts of the interpreter, and the models of the standard library, can ask of it."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple, NoReturn, Protocol

from wheelcheck.interpreter.language.flow import Flow, Scope
from wheelcheck.interpreter.language.fuel import Fuel
from wheelcheck.interpreter.language.listings import Listings
from wheelcheck.interpreter.language.store import Store
from wheelcheck.interpreter.language.values import (
    Code,
    Dict,
    Function,
    Instance,
    Keywords,
    List,
    Module,
    Slot,
    Unknown,
    Value,
)
from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.gaps import Effect
from wheelcheck.loader.process import Process
from wheelcheck.loader.trace import Load
from wheelcheck.machine.distribution import File
from wheelcheck.machine.files import Files
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Source
from wheelcheck.pysource.finder import Found
from wheelcheck.pysource.outline import Import
from wheelcheck.target.target import Target


class Frame:
    def __init__(self, code: Code, locals_: Dict, function: Function | None = None) -> None:
        self.code, self.locals, self.function = code, locals_, function
        self.module: Module | None = None
        """Set where this frame is the body of a module that is being imported."""
        self.scope: Scope | None = None
        """Where `return` leads."""
        self.loops: list[tuple[Scope, Scope]] = []
        """Where `break` and `continue` lead."""
        self.redirected: dict[str, Dict] = {}
        """Where the names declared `global` or `nonlocal` live."""
        self.outer: Frame | None = None
        """For a comprehension: where `:=` binds."""
        self.in_class = self.suspends = self.outlined = False
        self.depth = 0
        """How many calls lie between it and the body of a module."""
        self.line = 0
        self.importing: Import | None = None
        """In place of the line, for a module that is only outlined."""
        self.statement: ast.stmt | None = None
        """For a module: the one at its top level that is running."""
        self.handling: Slot = None
        self.marks = (0, 0)
        """How many searches had happened when it began, and when its last few statements did."""

    def inner(self) -> Code:
        """For a function, class body or comprehension that is written in this frame."""
        code = self.code
        if self.in_class or self.locals is code.globals:
            return code
        return code.seeing(self.locals)


class Way(Enum):
    LOAD = auto()
    PROBE = auto()
    """Of one path or pattern."""
    LOOKUP = auto()
    """By `find_library`."""
    LISTING = auto()
    END = auto()
    """The process has died. The path is the name of the error, and it is found if a search was blamed."""


class Search(NamedTuple):
    """A load, or a look at the files, that may explain why code gives up later."""

    path: str
    found: bool
    condition: frozenset[Doubt]
    load: Load | None = None
    way: Way = Way.LOAD
    doubt: Doubt | None = None
    """For the end of the process, if the code asked for it: where, and with what."""


class Globals(NamedTuple):
    """The state of the Python itself."""

    modules: Dict
    path: List
    meta_path: List
    environ: Dict
    subclasses: Dict


class Runtime(Protocol):
    machine: Machine
    files: Files
    target: Target
    on_windows: bool
    process: Process
    store: Store
    flow: Flow
    fuel: Fuel
    listings: Listings
    python: Globals
    frames: list[Frame]
    searches: list[Search]
    passed_over: set[object]
    """The failures that end the process, and are passed over so that one run shows every fault."""
    last_error: int
    raised: Value
    """What the last `raise` statement raised. Other errors may be those of a model."""

    def spend(self, steps: int) -> None: ...

    def call(self, callee: Value, args: Sequence[Value] = (), keywords: Keywords | None = None) -> Value: ...

    def run_function(self, function: Function, args: Sequence[Value], keywords: Keywords) -> Value: ...

    def run_block(self, body: list[ast.stmt], frame: Frame) -> None: ...

    def attribute(self, value: Value, name: str) -> Value:
        """Raises AttributeError in the program."""

    def find_attribute(self, value: Value, name: str) -> Slot: ...

    def set_attribute(self, value: Value, name: str, item: Slot) -> None: ...

    def import_module(self, name: str) -> Value: ...

    def import_from(self, module: Value, name: str) -> Value: ...

    def import_star(self, module: Value, namespace: Dict) -> None: ...

    def import_unknown(self, name: Unknown) -> Value: ...

    def run_module(self, module: Module) -> None: ...

    def builtin(self, name: str) -> Slot: ...

    def give_up(self, error: Instance) -> NoReturn:
        """Nothing catches this."""

    def caller(self) -> Frame | None:
        """The innermost frame of the subject's code, or else of any, within the module that is being imported."""

    def source(self, frame: Frame | None = None) -> Source | None: ...

    def doubt(self, reason: str, about: Unknown | None = None, *, unlikely: bool = False) -> Doubt: ...

    def gap(self, effect: Effect, reason: str, about: Unknown | None = None) -> None: ...

    def want(self, files: frozenset[File]) -> None:
        """These outlined modules bear on the loader, and are to be parsed."""

    def can_load(self, value: Slot) -> bool:
        """Whether a call of it may reach the loader."""

    def gets_full_fuel(self, file: File) -> bool:
        """Tells whether a verdict has needed a value that this module computes, so that none of it is skipped."""

    def is_relevant(self, name: str) -> bool: ...

    def may_load(self, node: ast.AST, file: File | None) -> bool:
        """Whether this code names something that may reach the loader."""

    def is_loading(self) -> bool:
        """Whether the code that is running, or that called it in this module, may reach the loader."""

    def find_module(self, name: str, folders: Value) -> Found | Unknown | None: ...
