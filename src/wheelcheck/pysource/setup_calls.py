"""This module finds the calls at a module's top level that bear on imports or loads without naming a loader.

    # app/core.py                       # app/util.py
    from .util import prepare           def prepare():
    prepare()                               import yaml

Such a function may import a module, change `sys.path` or a variable, or give up for want of a file. Too many functions
do so to trace them all backwards, so this search goes forwards from the call, three calls deep, over outlines.
"""

from __future__ import annotations

from collections.abc import Container, Iterable

from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.pysource.finder import absolute_name, package_of
from wheelcheck.pysource.names import Names, Symbol
from wheelcheck.pysource.outline import Import
from wheelcheck.pysource.sources import Sources
from wheelcheck.pysource.tracing import Tracer
from wheelcheck.systems.stdlib import standard_modules

_DEPTH = 3


class SetupCalls:
    def __init__(self, machine: Machine, sources: Sources, names: Names, startup: Container[File]) -> None:
        self._machine, self._sources, self._names, self._startup = machine, sources, names, startup
        self._known: dict[tuple[Symbol, int], set[File]] = {}

    def files_involved(self, tracer: Tracer, file: File, calls: Iterable[str], depth: int = _DEPTH) -> set[File]:
        """Return the files on the way from these calls to a function that matters. The set is empty if none does."""
        involved: set[File] = set()
        homes, methods = {file}, set()
        for call in calls:
            origins = self._names.origins(file, call)
            for symbol in origins:
                if self._from(tracer, symbol, depth):
                    involved |= self._from(tracer, symbol, depth) | {origin.file for origin in origins if origin.file}
            if "." in call and not self._names.imported(file).get(call.partition(".")[0]):
                methods.add(call.rpartition(".")[2])
            elif origins and origins[-1].file:
                homes.add(origins[-1].file)
        # A method is looked for where the functions and the classes that the same code calls are defined.
        for home in filter(self._machine.is_own, homes):
            for name in methods:
                involved |= self._from(tracer, Symbol(home, name), depth)
        if any(tracer.is_loading_method(name, file) for name in methods) and depth < _DEPTH:
            involved.add(file)
        return involved | {file} if involved else involved

    def _from(self, tracer: Tracer, symbol: Symbol, depth: int) -> set[File]:
        file = symbol.file
        if file is None or depth == 0:
            return set()
        if (symbol, depth) not in self._known:
            involved: set[File] = set()
            function = self._sources.function(file, symbol.name)
            if function:
                involved = self.files_involved(tracer, file, function.calls, depth - 1)
                matters = function.steers or (function.may_fail and self._machine.is_own(file))
                matters = matters or any(self._import_matters(tracer, file, entry, depth) for entry in function.imports)
                if matters or symbol in tracer.watched:
                    involved.add(file)
            self._known[symbol, depth] = involved
        return self._known[symbol, depth]

    def _import_matters(self, tracer: Tracer, file: File, entry: Import, depth: int) -> bool:
        """Tell whether an import in a function may fail, or run a module that start-up does not run anyway."""
        level, name, members, conditional = entry
        name = absolute_name(name, level, package_of(file))
        if name.partition(".")[0] in standard_modules(self._machine.target):
            return False
        module = self._names.module(name)
        if module is None and self._names.is_of_absent_project(name):
            # Helpers import optional back ends, as SciPy's do with JAX. To follow them all takes SciPy a minute.
            if conditional:
                return depth == _DEPTH and self._machine.is_own(file)
            return depth >= _DEPTH - 1
        if module is None or any(self._names.lacks(name, member) for member in members):
            return self._machine.is_own(file) or not conditional
        modules = [module, *filter(None, [self._names.module(f"{name}.{member}") for member in members])]
        is_certain = depth == _DEPTH and not conditional
        return any(new not in self._startup and (is_certain or new in tracer.relevant) for new in modules)
