"""This module decides which files must be parsed. The others are outlined, so that only their imports are followed."""

from __future__ import annotations

import re
from collections.abc import Iterable

from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.pysource.definitions import LOADS, PROBES
from wheelcheck.pysource.names import Names
from wheelcheck.pysource.parsing import MAX_SOURCE_SIZE
from wheelcheck.pysource.setup_calls import SetupCalls
from wheelcheck.pysource.sources import Sources
from wheelcheck.pysource.tracing import Tracer

_OPTIONAL_PART = re.compile(
    r"(?i)__main__|_?tests?|test_.*|testing|conftest|demos?|_?examples?|benchmarks?|docs?|setup|.*templates?"
)
_DISTANCE = 1
_DEEP_DISTANCE = 4


def is_optional(name: str) -> bool:
    """Tell whether a part of a module's name marks code that users are not expected to import."""
    return bool(_OPTIONAL_PART.fullmatch(name))


def files_for_users(machine: Machine) -> list[File]:
    """Return the wheel's modules without its tests and examples. A wheel's only top-level name is never optional."""
    paths = {file: file.relative[:-3].split("/") for file in machine.subject.python_files}
    has_usual_top = not all(is_optional(parts[0]) for parts in paths.values())
    first = 0 if has_usual_top else 1
    return [file for file, parts in paths.items() if not any(map(is_optional, parts[first:]))]


class Relevance:
    def __init__(self, machine: Machine, sources: Sources, *, exhaustive: bool = False) -> None:
        self.sources, self._machine, self.exhaustive = sources, machine, exhaustive
        self.names = Names(machine, sources)
        self.refined: set[File] = set()
        """These modules are parsed because a verdict turned out to depend on them."""
        self.fuelled: set[File] = set()
        """These modules get full fuel for every statement, for the same reason."""
        self._is_deep = False
        self._startup: dict[File, None] = {}
        self._setup_calls = SetupCalls(machine, sources, self.names, self._startup)
        self.tracer = Tracer(self.names, sources, machine.is_own, _DISTANCE)

    def serves(self, machine: Machine) -> bool:
        """Tell whether that machine differs from this one only in where the same files are installed."""
        ours, theirs = self._machine.setup, machine.setup
        return ours._replace(target=ours.target._replace(layout=theirs.target.layout)) == theirs

    def inherit(self, earlier: Relevance) -> None:
        """Start with what an earlier replay of the same wheel has needed, which saves a repair some rounds."""
        if earlier._machine.subject.filename == self._machine.subject.filename:
            self.refined |= earlier.refined
            self.fuelled |= earlier.fuelled

    def add_startup(self, files: Iterable[File]) -> None:
        """Trace these modules, which users are certain to import, and what they import at their top level."""
        fresh = self._with_imports(files, self._startup)
        self._startup.update(dict.fromkeys(fresh))
        self.tracer.add(fresh, in_startup=True)

    def add_other_modules(self) -> None:
        self.tracer.add(files_for_users(self._machine), in_startup=False)
        self.sources.let_go(file for file in self._machine.subject.python_files if not self.tracer.knows(file))

    def deepen(self) -> None:
        """Trace optional code further, and into the dependencies that it imports, to find a wheel's only loader."""
        if self._is_deep:
            return
        self._is_deep = True
        self.tracer = Tracer(self.names, self.sources, self._machine.is_own, _DEEP_DISTANCE)
        self.tracer.add(self._startup, in_startup=True)
        self.tracer.add(self._with_imports(files_for_users(self._machine), {}), in_startup=False)

    def _with_imports(self, files: Iterable[File], known: dict[File, None]) -> list[File]:
        queue = [file for file in dict.fromkeys(files) if file not in known]
        seen = set(queue)
        for file in queue:
            fresh = [
                other for other in self.names.modules_imported_by(file) if other not in seen and other not in known
            ]
            seen.update(fresh)
            queue += fresh
        return queue

    def must_parse(self, file: File, *, in_startup: bool) -> bool:
        """Tell whether a module that is being imported must be interpreted. `in_startup` is for certain imports."""
        if in_startup and file not in self._startup:
            self.add_startup([file])
        elif not self.tracer.knows(file):
            self.tracer.add(self._with_imports([file], self._startup), in_startup=False)
        outline = self.sources.outline(file)
        self.refined |= self._setup_calls.files_involved(self.tracer, file, outline.calls)
        if outline.incomplete or file.size > MAX_SOURCE_SIZE:
            return True
        is_top_level = file.relative.count("/") == file.basename.lower().startswith("__init__.")
        if self._machine.is_own(file) and (outline.may_stop or is_top_level):
            return True
        return self.exhaustive or file in self.refined or file in self.tracer.relevant

    def calls_matter(self, file: File, calls: Iterable[str]) -> bool:
        """Tell whether these calls, at the top level of the file, may import a module or steer later imports."""
        return bool(self._setup_calls.files_involved(self.tracer, file, calls))

    def reaches_loader(self, references: frozenset[str], file: File | None) -> bool:
        """Tell whether code in this file that refers to these names may reach the loader."""
        if LOADS in references or PROBES in references:
            return True
        if file is None:
            return False
        for reference in references:
            # Most names are ruled out by their spelling, which is quicker than resolving them.
            if self.tracer.loading_names.isdisjoint(reference.split(".")):
                continue
            if any(symbol in self.tracer.loading for symbol in self.names.resolve(file, reference)):
                return True
        return False
