"""This module traces, backwards from the loader's primitives, which definitions can reach them.

    # app/native.py                         # app/boot.py
    def open_library(name):                 from .native import open_library as load
        return ctypes.CDLL(name)            lib = load("core.dll")

A byte search finds `CDLL`, and only that statement is parsed, so (native.py, open_library) loads. The files that may
import it are searched for that word, so (boot.py, load) loads too. `boot.py` calls it at its top level, so that module
*acts* on the loader. `lib` is then *watched*: a module that uses it as it is imported may look up a missing function.

In code that start-up imports, calls are traced to any depth. Other code gives only optional entry points, and nearly
all of a large package can reach some loader, so there a chain of calls may pass through `max_distance` files.

A method is matched by its name alone. Two such guesses in a row would take in most of numba, so a chain may hold one.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from wheelcheck.machine.distribution import File
from wheelcheck.pysource.definitions import LOADS, PROBES, Definition, Role, names_primitive
from wheelcheck.pysource.mentions import Span
from wheelcheck.pysource.names import ModuleMentions, Names, Symbol, module_name
from wheelcheck.pysource.sources import Sources

_MAX_METHODS = 1


class Reach(NamedTuple):
    """This says how a definition reaches the loader."""

    distance: int
    """This counts the files on the way, from the first one that start-up does not import."""
    origin: Definition
    """This is the definition that names the primitive."""
    calls: int = 0
    """This counts the calls on the way."""
    by_subclassing: bool = False
    methods: int = 0
    """This counts the methods on the way that another file calls, and so are matched by their name alone."""


class Watch(Enum):
    LIBRARY = auto()
    """The variable holds a library, in which any module may look up a function."""
    INPUT = auto()
    """Loading code reads the variable, and a statement of start-up may change it."""


class Tracer:
    def __init__(self, names: Names, sources: Sources, is_own: Callable[[File], bool], max_distance: int) -> None:
        self._names, self._sources, self._max_distance = names, sources, max_distance
        self._is_own = is_own
        self._in_startup: dict[File, bool] = {}
        self._mentions = ModuleMentions(sources)
        self._names_from: dict[tuple[File, File], list[str]] = {}
        self._pending: deque[tuple[Symbol, File]] = deque()
        self.loading: dict[Symbol, dict[File, Reach]] = {}
        """For each symbol that can load, this holds the files that define it. Only a method can have several."""
        self.loading_names: set[str] = set()
        self.watched: set[Symbol] = set()
        """These variables hold a library, or are read by loading code. The functions that use them are here too."""
        self._variables: dict[Symbol, Watch] = {}
        self.relevant: set[File] = set()
        self.acting: set[File] = set()
        """These modules can load a library as they are imported."""
        self.callable: dict[tuple[File, Definition], Reach] = {}

    def knows(self, file: File) -> bool:
        return file in self._in_startup

    def is_loading_method(self, name: str, file: File) -> bool:
        """Tell whether start-up code in the same distribution as `file` has a method of this name that can load."""
        homes = self.loading.get(Symbol(None, name), {})
        return any(home.owner.name == file.owner.name and reach.distance == 0 for home, reach in homes.items())

    def add(self, files: Iterable[File], *, in_startup: bool) -> None:
        """Take more files into account, and trace to a fixed point."""
        fresh = [file for file in files if file not in self._in_startup or in_startup > self._in_startup[file]]
        if not fresh:
            return
        for file in fresh:
            if file not in self._in_startup:
                self._mentions.add(file)
            self._in_startup[file] = in_startup
        among = set(fresh)
        for symbol, homes in list(self.loading.items()):
            for home in list(homes):
                self._follow(symbol, home, among)
        for symbol in list(self._variables):
            self._follow(symbol, symbol.file, among)
        for file in fresh:
            for span in self._sources.primitive_spans(file):
                for definition in self._sources.definitions(file, span):
                    if LOADS in definition.refers_to:
                        self._mark(file, definition, Reach(0 if in_startup else 1, definition))
                    elif PROBES in definition.refers_to and definition.role is Role.IMPORT_TIME:
                        self.relevant.add(file)
        while self._pending:
            self._follow(*self._pending.popleft())

    def _mark(self, file: File, definition: Definition, reach: Reach) -> None:
        """Note that this definition can load."""
        self.relevant.add(file)
        if definition.role is Role.VARIABLE:
            self._watch(Symbol(file, definition.name), Watch.LIBRARY)
            return
        if definition.role is Role.SUBCLASS and reach.by_subclassing:
            self.acting.add(file)
        if definition.role is Role.IMPORT_TIME:
            self.acting.add(file)
        elif definition.runs_by_use:
            reach = reach._replace(by_subclassing=definition.name == "__init_subclass__")
            self._add_loading(Symbol(file, definition.owner), file, reach)
        elif not definition.name.endswith("__"):
            self._add_loading(Symbol(None if definition.role is Role.METHOD else file, definition.name), file, reach)
        self.callable.setdefault((file, definition), reach)
        if reach.origin is definition and self._in_startup[file]:
            self._watch_inputs(file, definition)

    def _add_loading(self, symbol: Symbol, home: File, reach: Reach) -> None:
        homes = self.loading.setdefault(symbol, {})
        if home not in homes or reach.distance < homes[home].distance:
            homes[home] = reach
            self.loading_names.add(symbol.name)
            self._pending.append((symbol, home))

    def _watch(self, symbol: Symbol, why: Watch) -> None:
        if symbol.file and symbol not in self._variables and not symbol.name.endswith("__"):
            self._variables[symbol] = why
            self.watched.add(symbol)
            self._pending.append((symbol, symbol.file))

    def _watch_inputs(self, file: File, definition: Definition) -> None:
        """The modules that supply a loader's values are parsed, and so are those that may change the values."""
        for reference in definition.refers_to:
            for symbol in self._names.origins(file, reference):
                is_variable = symbol.file and self._sources.assigns(symbol.file, symbol.name)
                if symbol.file and (is_variable or self._sources.function(symbol.file, symbol.name)):
                    self.relevant.add(symbol.file)
                if is_variable and not names_primitive(reference):
                    self._watch(symbol, Watch.INPUT)

    def _follow(self, symbol: Symbol, home: File | None, among: set[File] | None = None) -> None:
        """Find the uses of a symbol that `home` defines."""
        assert home is not None
        reach = self.loading.get(symbol, {}).get(home)
        for file in filter(self.knows, self._possible_users(symbol, home, reach)):
            may_import = file.owner.name == home.owner.name or home.owner.name in file.owner.metadata.required_names
            if (among is not None and file not in among) or not (may_import or self._is_own(file)):
                continue
            onward = reach
            if reach and (file is not home if reach.distance else not self._in_startup[file]):
                onward = reach._replace(distance=reach.distance + 1)
            for word in self._spellings(symbol, home, file, reach):
                for span in self._sources.spans(file, word):
                    self._read(file, span, symbol, home, onward)

    def _possible_users(self, symbol: Symbol, home: File, reach: Reach | None) -> list[File]:
        if reach is None and self._variables[symbol] is Watch.INPUT:
            return [file for file in self._mentions.files_naming(home) if self._in_startup.get(file)]
        if symbol.file or reach is None:
            return self._mentions.files_naming(home)
        if reach.distance >= self._max_distance:
            return [home]
        # A method is known only by its name, and any module of start-up may hold an instance of its class.
        return list(self._in_startup) if reach.distance == 0 else self._mentions.files_naming(home)

    def _spellings(self, symbol: Symbol, home: File, file: File, reach: Reach | None) -> list[str]:
        """Return the words by which a file may use a symbol. A name that it imports becomes a symbol of its own."""
        if file is home or symbol.file is None:
            return [symbol.name]
        module = module_name(home)
        if not (self._sources.holds(file, symbol.name) or self._sources.holds(file, "import *")):
            return []
        words = [f"{module.rpartition('.')[2]}.{symbol.name}"]
        for name, targets in self._names.imported(file).items():
            if module in targets:
                words.append(f"{name}.{symbol.name}")
            if f"{module}.{symbol.name}" in targets or f"{module}.*" in targets:
                alias = Symbol(file, symbol.name if name == "*" else name)
                if reach:
                    self._add_loading(alias, file, reach)
                else:
                    self._watch(alias, self._variables[symbol])
        return words

    def _read(self, file: File, span: Span, symbol: Symbol, home: File, reach: Reach | None) -> None:
        """Look at a statement that may use a symbol, which is a watched variable if there is no `reach`."""
        _, _, keyword, name = span
        if keyword == "def" and reach is None:
            self.watched.add(Symbol(file, name))
            return
        is_too_far = reach.distance > self._max_distance if reach else self._variables[symbol] is Watch.INPUT
        is_foreign_method = symbol.file is None and file is not home
        if keyword and (is_too_far or (is_foreign_method and not self._uses_module(file, span, home))):
            return
        if reach and is_foreign_method:
            reach = reach._replace(methods=reach.methods + 1)
            if keyword and reach.methods > _MAX_METHODS:
                return
        for definition in self._sources.definitions(file, span):
            # Most names are ruled out by their spelling, which is quicker than resolving them.
            spelled = [reference for reference in definition.refers_to if symbol.name in reference]
            if not any(symbol in self._names.resolve(file, reference) for reference in spelled):
                continue
            if reach:
                self._mark(file, definition, reach._replace(calls=reach.calls + 1))
            elif definition.role is Role.IMPORT_TIME:
                self.relevant.add(file)
            elif definition.role is Role.GLOBAL and not keyword:
                self._watch(Symbol(file, definition.name), self._variables[symbol])

    def _uses_module(self, file: File, span: Span, module: File) -> bool:
        """Tell whether a statement uses a name from that module, and so may hold an instance of one of its classes."""
        if (file, module) not in self._names_from:
            self._names_from[file, module] = self._names.imported_from(file, module)
        return any(span in self._sources.spans(file, name) for name in self._names_from[file, module])
