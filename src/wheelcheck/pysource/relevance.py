"""Which files must be parsed, and which names may reach the loader, across all that is installed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import Machine
from wheelcheck.pysource.definitions import FROM, PROBES
from wheelcheck.pysource.finder import absolute_name, find_module, module_suffixes, package_of, resolved_name
from wheelcheck.pysource.mentions import LOADS, primitive_places
from wheelcheck.pysource.parsing import MAX_SOURCE_SIZE
from wheelcheck.pysource.sources import Sources
from wheelcheck.pysource.tracing import NARROW, WIDE, Tracing

_MAX_USES = 32
_NEVER_IMPORTED = re.compile(
    r"(?i)(^|/)(__main__|tests?|test_[^/]*|testing|conftest|demos?|_?examples?|setup)(/|\.py$)"
)


def is_for_users(file: File) -> bool:
    return not _NEVER_IMPORTED.search(file.relative)


class Use(NamedTuple):
    expression: str
    """Such as `Library().load()`."""
    direct: bool


class Relevance:
    def __init__(self, machine: Machine, sources: Sources, promoted: set[File], *, exhaustive: bool = False) -> None:
        self.sources, self._machine, self._exhaustive = sources, machine, exhaustive
        self.promoted = promoted
        """Modules whose values turned out to bear on the loader."""
        self._tracings: dict[str, Tracing] = {}
        self._considered: set[File] = set()
        self._consulted: set[File] = set()
        """Modules whose names the loading code uses. Most would be promoted, at the cost of a round."""
        self._by_module: dict[str, File | None] = {}
        self._naming: dict[tuple[str, str, int], list[File]] = {}
        self.loading: set[str] = set()
        self._nearby: dict[File, set[str]] = {}

    def serves(self, machine: Machine) -> bool:
        """Whether that machine differs from this one's only in where the same files are installed."""
        ours, theirs = self._machine.setup, machine.setup
        return ours._replace(target=ours.target._replace(layout=theirs.target.layout)) == theirs

    # Questions.

    def must_parse(self, file: File) -> bool:
        if file not in self._considered:
            self.consider([file])
        tracing, outline = self._tracings[file.owner.name], self.sources.outline(file)
        if self._exhaustive or file in self.promoted or file in tracing.relevant or outline.incomplete:
            return True
        if file in self._consulted:
            return True
        if not self._machine.is_own(file):
            return file.size > MAX_SOURCE_SIZE
        # Its statements may set what the loading code reads.
        sets_inputs = (
            tracing.wide and outline.has_effects and bool(tracing.acting or tracing.entries or len(tracing.loading) > 2)
        )
        return sets_inputs or file.relative.count("/") == file.basename.lower().startswith("__init__.")

    def is_relevant(self, file: File | None) -> bool:
        tracing = self._tracings.get(file.owner.name) if file else None
        return tracing is not None and file in tracing.relevant

    def reaches_loader(self, names: frozenset[str], file: File | None) -> bool:
        """Whether code in this file that refers to these names may."""
        tracing = self._tracings.get(file.owner.name) if file else None
        if file is None or tracing is None or tracing.wide:
            return not self.loading.isdisjoint(names)
        if file not in self._nearby:
            self._nearby[file] = {LOADS, *(token for home, token in tracing.hops if home is file)}
        return not self._nearby[file].isdisjoint(names) or any(tracing.hops.get((None, name)) == 0 for name in names)

    def acting(self, distribution: Distribution) -> list[File]:
        """The modules that may act on the loader when they are imported."""
        tracing = self._tracings.get(distribution.name)
        return sorted(tracing.acting, key=lambda file: file.name) if tracing else []

    def entries(self) -> dict[File, list[str]]:
        """The subject's functions that may load, need no argument, and are not used in their own file."""
        tracing, entries = self._tracings[self._machine.subject.name], dict[File, list[str]]()
        for file, names in tracing.entries.items():
            if not (tracing.wide or file in tracing.pool or "/_" not in file.relative):
                continue
            used = (d for (other, _), found in tracing.parsed.items() if other is file for d in found)
            unused = names.difference(*(definition.refers_to - {definition.name} for definition in used))
            entries |= {file: sorted(unused)} if unused else {}
        return entries

    def uses(self) -> dict[File, list[Use]]:
        """Ways to run the subject's functions and methods that may load. Those that name a primitive come first."""
        tracing, chosen = self._tracings[self._machine.subject.name], dict[File, list[Use]]()
        loading = ((file, use) for file, use in tracing.uses if self.reaches_loader(use.refers_to, file))
        for file, use in sorted(loading, key=lambda pair: LOADS not in pair[1].refers_to)[:_MAX_USES]:
            chosen.setdefault(file, []).append(Use(use.name, LOADS in use.refers_to))
        return chosen

    def importers_of_absent(self) -> Iterator[File]:
        """The subject's files that import, at their top level, a private module which their package lacks."""
        for file in filter(is_for_users, self._machine.subject.python_files):
            for level, name, members, conditional in self.sources.outline(file).imports:
                module = absolute_name(name, level, package_of(file))
                asked = (module.rpartition(".")[::2], *((module, member) for member in members))
                if not conditional and any(leaf[:1] == "_" and self._lacks(package, leaf) for package, leaf in asked):
                    yield file

    def importers_of(self, module: str) -> Iterator[File]:
        """The subject's files that hold the last part of its name."""
        files = filter(is_for_users, self._machine.subject.python_files)
        return (file for file in files if self.sources.spans(file, f"={module}"))

    def is_narrow(self, distribution: Distribution) -> bool:
        return distribution.name in self._tracings and not self._tracings[distribution.name].wide

    def names_loader(self, text: bytes) -> bool:
        words = set(re.findall(r"\w+", text.decode("utf-8", "replace")))
        return any(True for _ in primitive_places(text, LOADS)) or not words.isdisjoint(self.loading)

    # The fixed point.

    def begin(self, imported: Iterable[File]) -> None:
        """With the subject, each direct dependency that it names, and the modules that are sure to be imported."""
        subject, machine = self._machine.subject, self._machine
        tracing = self._tracing(subject)
        for dependency in machine.setup.dependencies if tracing.wide else ():
            if dependency.name in machine.setup.declared and self._importers(tracing, dependency):
                self._tracing(dependency)
        self.consider(imported)

    def consider(self, files: Iterable[File]) -> None:
        """These are imported, and so is what they import at their top level."""
        queue = [file for file in files if file not in self._considered]
        self._considered.update(queue)
        for file in queue:
            self._tracing(file.owner).pool[file] = None
            fresh = [other for other in dict.fromkeys(self._imported_by(file)) if other not in self._considered]
            self._considered.update(fresh)
            queue += fresh
        self._settle()

    def _imported_by(self, file: File) -> Iterator[File]:
        package = package_of(file)
        for level, name, members, _ in self.sources.outline(file).imports:
            module = absolute_name(name, level, package)
            found = self._module(module)
            if found and found.basename.startswith("__init__."):
                yield from filter(None, (self._module(f"{module}.{member}") for member in members))
            while found or "." in module:
                yield from [found] if found else ()
                if found in self._considered:
                    break
                found = self._module(module := module.rpartition(".")[0])

    def _module(self, name: str) -> File | None:
        if name not in self._by_module:
            files, path = self._machine.files, name.replace(".", "/")
            package = files.find(files.site, f"{path}/__init__.py")
            self._by_module[name] = package or files.find(files.site, f"{path}.py")
        return self._by_module[name]

    def _tracing(self, distribution: Distribution) -> Tracing:
        if distribution.name not in self._tracings:
            # A repair's view of the subject has files of the original.
            is_subject = distribution.name == self._machine.subject.name
            distribution = self._machine.subject if is_subject else distribution
            if (tracing := self._traced_widely(distribution)) is None:
                tracing = Tracing(distribution, self.sources, wide=False)
                tracing.homes = [
                    (file, LOADS) for file in distribution.python_files if is_subject and is_for_users(file)
                ]
            elif is_subject:
                self._add_absent_imports(tracing)
            self._tracings[distribution.name] = tracing
        return self._tracings[distribution.name]

    def _traced_widely(self, distribution: Distribution) -> Tracing | None:
        if self.sources.notebook.is_narrow(distribution):
            return None
        tracing = Tracing(distribution, self.sources, wide=True)
        tracing.pool = dict.fromkeys(filter(is_for_users, distribution.python_files))
        while tracing.step(WIDE):
            pass
        if not tracing.complete:
            self.sources.notebook.note_narrow(distribution)
        return tracing if tracing.complete else None

    def _add_absent_imports(self, tracing: Tracing) -> None:
        """A function that imports a module which its package lacks bears on the verdict, if start-up calls it."""
        for file in tracing.pool:
            package = package_of(file)
            for level, name, members, _ in self.sources.indented_imports(file):
                module = absolute_name(name, level, package)
                tokens = {f".{member}": member for member in members if self._lacks(module, member)}
                if self._lacks(*module.rpartition(".")[::2]):
                    tokens[f"{FROM}{'.' * level}{name}" if members else f".{name}"] = module.rpartition(".")[2]
                for token, word in tokens.items():
                    tracing.bearing.add(token)
                    tracing.search(file, word, None)

    def _lacks(self, package: str, name: str) -> bool:
        """Whether it is a package of the subject that has no such file, and does not seem to bind the name."""
        machine, file = self._machine, self._module(package) if package else None
        if file is None or not (machine.is_own(file) and file.basename.startswith("__init__.") and name.isidentifier()):
            return False
        found = find_module(machine.files, name, [machine.files.folder_of(file)], module_suffixes(machine.target))
        outline = self.sources.outline(file)
        return not (found or self.sources.binds(file, name) or any("*" in entry[2] for entry in outline.imports))

    def _settle(self) -> None:
        while sum(tracing.step(NARROW) + self._borrow(tracing) for tracing in self._tracings.values()):
            pass
        self.loading = {PROBES}.union(*(tracing.loading for tracing in self._tracings.values()))
        self._nearby.clear()
        for tracing in self._tracings.values():
            for file, names in tracing.loaders.items():
                self._consulted.update(self._supplying(file, names) if file in self._considered else ())

    def _supplying(self, file: File, names: set[str]) -> Iterator[File]:
        """The modules that `file` has these names from."""
        package = package_of(file)
        for source in (name.removeprefix(FROM) for name in names if name.startswith(FROM)):
            yield from filter(None, [self._module(resolved_name(source, package))])
        for level, name, members, _ in self.sources.outline(file).imports:
            module = absolute_name(name, level, package)
            used = (self._module(f"{module}.{member}") or self._module(module) for member in members if member in names)
            yield from filter(None, used)

    def _importers(self, tracing: Tracing, other: Distribution) -> list[File]:
        key = tracing.distribution.name, other.name, len(tracing.pool)
        if key not in self._naming:
            tops = {file.relative.partition("/")[0].partition(".")[0] for file in other.python_files}
            self._naming[key] = [
                file for file in tracing.pool if any(self.sources.spans(file, f"={top}") for top in tops)
            ]
        return self._naming[key]

    def _borrow(self, tracing: Tracing) -> bool:
        """The names of the distributions that it requires, in the files that name those."""
        changed = False
        required = tracing.distribution.metadata.required_names - {tracing.distribution.name}
        for name in sorted(required.intersection(self._tracings)):
            other = self._tracings[name]
            names = other.bearing if tracing.wide else other.loading
            queries = [query for query in other.queries if f".{query.partition('@')[0].lstrip('.')}" in names]
            for file in self._importers(tracing, other.distribution) if queries else ():
                fresh = [(file, query) for query in queries if (file, query) not in tracing.asked]
                tracing.asked.update(fresh)
                tracing.homes += fresh
                changed |= bool(fresh)
            tracing.loading |= other.loading - {PROBES}
            tracing.bearing |= names - {PROBES}
        return changed
