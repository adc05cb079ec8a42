"""This module declares `Runtime`, the interface that the language's parts and the models get as their `rt`.

`Interpreter` implements it. Going through this interface lets the parts call each other without import cycles.
"""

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
from wheelcheck.loader.doubts import Doubt, PathCondition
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
    """A frame is one run of a module, a function, a class body or a comprehension."""

    def __init__(self, code: Code, locals_: Dict, function: Function | None = None) -> None:
        self.code = code
        self.locals = locals_
        self.function = function
        self.module: Module | None = None
        """This is set if the frame runs the body of a module that is being imported."""
        self.scope: Scope | None = None
        """`return` jumps to the end of this scope."""
        self.loops: list[tuple[Scope, Scope]] = []
        """For each running loop, `break` jumps to the end of the first scope, and `continue` to that of the second."""
        self.redirected: dict[str, Dict] = {}
        """This gives the namespace of each name that is declared `global` or `nonlocal`."""
        self.outer: Frame | None = None
        """In a comprehension, `:=` binds its name in this frame."""
        self.in_class = False
        self.suspends = False
        """This is true if the frame runs a generator."""
        self.outlined = False
        """This is true if the frame runs only the outline of its module."""
        self.depth = 0
        """This many calls lie between the frame and the body of a module."""
        self.line = 0
        self.importing: Import | None = None
        """An outline has no line numbers, so it keeps here the import that it is running."""
        self.statement: ast.stmt | None = None
        """In a module, this is the top-level statement that is running."""
        self.handling: Slot = None
        """Inside an `except` block, this is the error."""
        self.marks = (0, 0)
        """These are the lengths of `rt.searches` when the frame began, and when its last few statements began."""

    def inner(self) -> Code:
        """Returns the `Code` for a function, a class body or a comprehension that is written in this frame."""
        code = self.code
        if self.in_class or self.locals is code.globals:
            return code
        return code.seeing(self.locals)


class SearchKind(Enum):
    """This tells how a `Search` was made."""

    LOAD = auto()
    """The code tried to load a library or to import a module."""
    PROBE = auto()
    """The code tested one path or pattern."""
    LOOKUP = auto()
    """The code called `find_library`."""
    LISTING = auto()
    """The code listed a folder."""
    END = auto()
    """The process has died. `path` is the name of the error, and `found` tells whether a search was blamed."""


class Search(NamedTuple):
    """A search is a load, or a look at the files, that may explain why code gives up later."""

    path: str
    found: bool
    condition: PathCondition
    load: Load | None = None
    way: SearchKind = SearchKind.LOAD
    doubt: Doubt | None = None
    """If a `raise` statement ended the process, this tells where it stands and what it raised."""


class Globals(NamedTuple):
    """These are the tables that all modules of the interpreted Python share, such as `sys.modules` and `sys.path`."""

    modules: Dict
    path: List
    meta_path: List
    environ: Dict
    subclasses: Dict
    """This maps each pair of a base and its subclass to the subclass, for `__subclasses__`."""


class Runtime(Protocol):
    """The runtime holds the state of one replay, and offers the operations that need several parts."""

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
    """These failures end the real process. The replay continues after them, so that one run shows every fault."""
    last_error: int
    """This is what `GetLastError` would return."""
    raised: Value
    """The last `raise` statement raised this. Any other error may have come from a model."""

    def spend(self, steps: int) -> None:
        """Uses up fuel, and raises `OutOfFuelError` if there is none left."""

    # The language.

    def call(self, callee: Value, args: Sequence[Value] = (), keywords: Keywords | None = None) -> Value:
        """Calls any value."""

    def run_function(self, function: Function, args: Sequence[Value], keywords: Keywords) -> Value:
        """Calls a function that the program defines."""

    def run_block(self, body: list[ast.stmt], frame: Frame) -> None:
        """Runs statements in a new frame."""

    def attribute(self, value: Value, name: str) -> Value:
        """Returns an attribute, and raises `AttributeError` in the program where there is none."""

    def find_attribute(self, value: Value, name: str) -> Slot:
        """Returns an attribute, or `ABSENT` where there is none."""

    def set_attribute(self, value: Value, name: str, item: Slot) -> None:
        """Sets an attribute, or deletes it if the item is `ABSENT`."""

    def builtin(self, name: str) -> Slot:
        """Returns a member of the `builtins` module, or `ABSENT`."""

    def give_up(self, error: Instance) -> NoReturn:
        """Ends the running path with an error that nothing catches."""

    # Imports.

    def import_module(self, name: str) -> Value:
        """Imports a module by its absolute name, and returns it."""

    def import_from(self, module: Value, name: str) -> Value:
        """Returns what `from module import name` binds."""

    def import_star(self, module: Value, namespace: Dict) -> None:
        """Runs `from module import *` in the namespace."""

    def import_unknown(self, name: Unknown) -> Value:
        """Accounts for the import of a module whose name is not known."""

    def find_module(self, name: str, folders: Value) -> Found | Unknown | None:
        """Looks for a module without running it."""

    def run_module(self, module: Module) -> None:
        """Runs the file of a module that the program has made for itself, as a loader's `exec_module` does."""

    # Places, doubts and gaps.

    def caller(self) -> Frame | None:
        """Returns the innermost frame of the audited wheel's own code, or else the innermost that has a file.

        The search stops at the body of the module that is being imported.
        """

    def source(self, frame: Frame | None = None) -> Source | None:
        """Returns the line that a frame is running. The default is the innermost frame that has a file."""

    def doubt(self, reason: str, about: Unknown | None = None, *, unlikely: bool = False) -> Doubt:
        """Returns a new doubt at the running line. `about` is the unknown that it depends on."""

    def gap(self, effect: Effect, reason: str, about: Unknown | None = None) -> None:
        """Records that something could not be followed, and what effect it may have had on the loader."""

    def want(self, files: frozenset[File]) -> None:
        """Asks for these modules to be run in full in the next round, because they bear on the loader."""

    # What can reach the loader.

    def can_load(self, value: Slot) -> bool:
        """Tells whether a call of the value may reach the loader."""

    def gets_full_fuel(self, file: File) -> bool:
        """Tells whether a verdict has needed a value that this module computes, so that none of it is skipped."""

    def is_relevant(self, name: str) -> bool:
        """Tells whether something of this name may reach the loader."""

    def may_load(self, node: ast.AST, file: File | None) -> bool:
        """Tells whether this code names something that may reach the loader."""

    def is_loading(self) -> bool:
        """Tells whether the running code, or the code in this module that called it, may reach the loader."""
