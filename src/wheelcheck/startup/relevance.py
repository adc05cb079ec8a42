"""Which names reach the loader, to a fixed point, and so which files must be parsed.

A byte search picks the statements that name a primitive. Their syntax tells which functions, classes and variables
reach it. Statements that mention those names are parsed in turn. Code that mentions none of them has no bearing.

Where the statements that do come to more than `_WIDE`, as in torch, the distribution is *narrow*: only the names that
can load a library are followed, only through the modules that start-up imports at their top level, and for two hops
from file to file. Beyond that, common names such as `load` would make all of it relevant.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import Machine
from wheelcheck.startup.finder import absolute_name, find_module, module_suffixes, package_of, resolved_name
from wheelcheck.startup.sources import MAX_SOURCE_SIZE, Sources
from wheelcheck.startup.survey.definitions import FROM, PROBES, Definition
from wheelcheck.startup.survey.mentions import IMPORTS, LOADS, Span, primitive_places

_WIDE = 256 << 10
_NARROW = 1 << 20
_NEVER_IMPORTED = re.compile(
    r"(?i)(^|/)(__main__|tests?|test_[^/]*|testing|conftest|demos?|_?examples?|setup)(/|\.py$)"
)


def is_for_users(file: File) -> bool:
    return not _NEVER_IMPORTED.search(file.relative)


class _Part:
    """What is known of one distribution."""

    def __init__(self, distribution: Distribution, *, wide: bool) -> None:
        self.distribution, self.wide = distribution, wide
        self.pool: dict[File, None] = {}
        """The files in which names are followed."""
        self.loading = {LOADS, PROBES} if wide else {LOADS}
        self.bearing = {IMPORTS, *self.loading} if wide else {*self.loading}
        """`loading`, and the names that steer imports or hold what was loaded."""
        self.queries: dict[str, int] = dict.fromkeys((LOADS, IMPORTS) if wide else (LOADS,), 0)
        """What to search for (`word@module`: where the module is named), and in how many files that is done."""
        self.homes: list[tuple[File, str]] = []
        self.parsed: dict[tuple[File, Span], list[Definition]] = {}
        self.size = 0
        self.complete = True
        self.relevant: set[File] = set()
        self.acting: set[File] = set()
        self.loaders: dict[File, set[str]] = {}
        """What the code that names a primitive refers to."""
        self.entries: dict[File, set[str]] = {}
        self.hops: dict[tuple[File | None, str], int] = {}
        """If narrow: how far each name is from a primitive, in one file or, without a file, in any."""
        self.asked: set[tuple[File, str]] = set()

    @property
    def known(self) -> int:
        return len(self.loading) + len(self.bearing) + len(self.hops)

    def search(self, file: File, name: str, query: str | None) -> None:
        """For the uses of a name that `file` defines: there, and by `query` in the rest of the pool."""
        if query:
            self.queries.setdefault(query, 0)
        if (file, f"={name}") not in self.asked:
            self.asked.add((file, f"={name}"))
            self.homes.append((file, f"={name}"))


class Relevance:
    def __init__(self, machine: Machine, sources: Sources, *, exhaustive: bool = False) -> None:
        self.sources, self._machine, self._exhaustive = sources, machine, exhaustive
        self.promoted: set[File] = set()
        """Modules whose values turned out to bear on the loader."""
        self._parts: dict[str, _Part] = {}
        self._considered: set[File] = set()
        self._consulted: set[File] = set()
        """Modules whose names the loading code uses. Most would be promoted, at the cost of a round."""
        self._by_module: dict[str, File | None] = {}
        self._naming: dict[tuple[str, str, int], list[File]] = {}
        self.loading: set[str] = set()
        self._nearby: dict[File, set[str]] = {}

    # Questions.

    def must_parse(self, file: File) -> bool:
        if file not in self._considered:
            self.consider([file])
        part, outline = self._parts[file.owner.name], self.sources.outline(file)
        if self._exhaustive or file in self.promoted or file in part.relevant or outline.steers_imports:
            return True
        if file in self._consulted:
            return True
        if not self._machine.is_own(file):
            return file.size > MAX_SOURCE_SIZE
        # Its statements may set what the loading code reads.
        sets_inputs = part.wide and outline.has_effects and bool(part.acting or part.entries or len(part.loading) > 2)
        return sets_inputs or file.relative.count("/") == file.basename.lower().startswith("__init__.")

    def is_relevant(self, file: File | None) -> bool:
        return file is not None and (part := self._parts.get(file.owner.name)) is not None and file in part.relevant

    def reaches_loader(self, names: frozenset[str], file: File | None) -> bool:
        """Whether code in this file that refers to these names may."""
        part = self._parts.get(file.owner.name) if file else None
        if file is None or part is None or part.wide:
            return not self.loading.isdisjoint(names)
        if file not in self._nearby:
            self._nearby[file] = {LOADS, *(token for home, token in part.hops if home is file)}
        return not self._nearby[file].isdisjoint(names) or any(part.hops.get((None, name)) == 0 for name in names)

    def acting(self, distribution: Distribution) -> list[File]:
        """The modules that may act on the loader when they are imported."""
        part = self._parts.get(distribution.name)
        return sorted(part.acting, key=lambda file: file.name) if part else []

    def entries(self) -> dict[File, list[str]]:
        """The subject's functions that may load, need no argument, and are not used in their own file."""
        part, entries = self._parts[self._machine.subject.name], dict[File, list[str]]()
        for file, names in part.entries.items():
            if not (part.wide or file in part.pool or "/_" not in file.relative):
                continue
            used = (d for (other, _), found in part.parsed.items() if other is file for d in found)
            unused = names.difference(*(definition.refers_to - {definition.name} for definition in used))
            entries |= {file: sorted(unused)} if unused else {}
        return entries

    def is_narrow(self, distribution: Distribution) -> bool:
        return distribution.name in self._parts and not self._parts[distribution.name].wide

    def names_loader(self, text: bytes) -> bool:
        words = set(re.findall(r"\w+", text.decode("utf-8", "replace")))
        return any(True for _ in primitive_places(text, LOADS)) or not words.isdisjoint(self.loading)

    # The fixed point.

    def begin(self, imported: Iterable[File]) -> None:
        """With the subject, each direct dependency that it names, and the modules that are sure to be imported."""
        subject, machine = self._machine.subject, self._machine
        part = self._part(subject)
        for dependency in machine.setup.dependencies if part.wide else ():
            if dependency.name in machine.setup.declared and self._importers(part, dependency):
                self._part(dependency)
        self.consider(imported)

    def consider(self, files: Iterable[File]) -> None:
        """These are imported, and so is what they import at their top level."""
        queue = [file for file in files if file not in self._considered]
        self._considered.update(queue)
        for file in queue:
            self._part(file.owner).pool[file] = None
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
            self._by_module[name] = files.find(files.site, f"{path}/__init__.py") or files.find(
                files.site, f"{path}.py"
            )
        return self._by_module[name]

    def _part(self, distribution: Distribution) -> _Part:
        if distribution.name not in self._parts:
            # A repair's view of the subject has files of the original.
            is_subject = distribution.name == self._machine.subject.name
            distribution = self._machine.subject if is_subject else distribution
            if (part := self._traced_widely(distribution)) is None:
                part = _Part(distribution, wide=False)
                part.homes = [(file, LOADS) for file in distribution.python_files if is_subject and is_for_users(file)]
            elif is_subject:
                self._add_absent_imports(part)
            self._parts[distribution.name] = part
        return self._parts[distribution.name]

    def _traced_widely(self, distribution: Distribution) -> _Part | None:
        if self.sources.is_narrow(distribution):
            return None
        part = _Part(distribution, wide=True)
        part.pool = dict.fromkeys(filter(is_for_users, distribution.python_files))
        while self._step(part, _WIDE):
            pass
        if not part.complete:
            self.sources.note_narrow(distribution)
        return part if part.complete else None

    def _add_absent_imports(self, part: _Part) -> None:
        """A function that imports a module which its package lacks bears on the verdict, if start-up calls it."""
        for file in part.pool:
            package = package_of(file)
            for level, name, members, _ in self.sources.indented_imports(file):
                module = absolute_name(name, level, package)
                tokens = {f".{member}": member for member in members if self._lacks(module, member)}
                if self._lacks(*module.rpartition(".")[::2]):
                    tokens[f"{FROM}{'.' * level}{name}" if members else f".{name}"] = module.rpartition(".")[2]
                for token, word in tokens.items():
                    part.bearing.add(token)
                    part.search(file, word, None)

    def _lacks(self, package: str, name: str) -> bool:
        """Whether it is a package of the subject that has no such file, and does not seem to bind the name."""
        machine, file = self._machine, self._module(package) if package else None
        if file is None or not (machine.is_own(file) and file.basename.startswith("__init__.") and name.isidentifier()):
            return False
        found = find_module(machine.files, name, [machine.files.folder_of(file)], module_suffixes(machine.target))
        outline = self.sources.outline(file)
        return not (found or self.sources.binds(file, name) or any("*" in entry[2] for entry in outline.imports))

    def _settle(self) -> None:
        while sum(self._step(part, _NARROW) + self._borrow(part) for part in self._parts.values()):
            pass
        self.loading = {PROBES}.union(*(part.loading for part in self._parts.values()))
        self._nearby.clear()
        for part in self._parts.values():
            for file, names in part.loaders.items():
                self._consulted.update(self._supplying(file, names) if file in self._considered else ())

    def _supplying(self, file: File, names: set[str]) -> Iterator[File]:
        """The modules that `file` has these names from."""
        package = package_of(file)
        for source in (name.removeprefix(FROM) for name in names if name.startswith(FROM)):
            yield from filter(None, [self._module(resolved_name(source, package))])
        for level, name, members, _ in self.sources.outline(file).imports:
            module = absolute_name(name, level, package)
            yield from filter(
                None, (self._module(f"{module}.{m}") or self._module(module) for m in members if m in names)
            )

    def _step(self, part: _Part, budget: int) -> bool:
        """Search for what is new, and parse what that finds. Returns whether anything was."""
        pool, found = list(part.pool), dict[tuple[File, Span], None]()
        searches = [*part.homes, *((file, query) for query, done in part.queries.items() for file in pool[done:])]
        part.homes, part.queries = [], dict.fromkeys(part.queries, len(pool))
        for file, query in searches if part.complete else ():
            word, _, home = query.partition("@")
            for span in self.sources.spans(file, word) if not home or self.sources.spans(file, f"={home}") else ():
                if (file, span) not in part.parsed and (file, span) not in found:
                    found[file, span] = None
                    part.size += span[1] - span[0]
            if part.size > budget:
                part.complete = False
                break
        for file, span in found if part.complete else ():
            part.parsed[file, span] = self.sources.definitions(file, span)
            for definition in part.parsed[file, span]:
                if LOADS in definition.refers_to:
                    part.loaders.setdefault(file, set()).update(definition.refers_to)
        if not part.complete and budget == _NARROW:
            # What is not traced any further is at least run.
            part.relevant.update(file for file, _ in found)
        return bool(searches) and part.complete and (self._spread(part) or bool(found))

    def _spread(self, part: _Part) -> bool:
        """Returns whether any name was added."""
        start = before = part.known
        while True:
            for (file, _), found in part.parsed.items():
                for definition in found:
                    (_spread_widely if part.wide else _spread_narrowly)(part, file, definition)
            if before == (before := part.known):
                return before != start

    def _importers(self, part: _Part, other: Distribution) -> list[File]:
        key = part.distribution.name, other.name, len(part.pool)
        if key not in self._naming:
            tops = {file.relative.partition("/")[0].partition(".")[0] for file in other.python_files}
            self._naming[key] = [file for file in part.pool if any(self.sources.spans(file, f"={top}") for top in tops)]
        return self._naming[key]

    def _borrow(self, part: _Part) -> bool:
        """The names of the distributions that it requires, in the files that name those."""
        changed = False
        for name in sorted(
            part.distribution.metadata.required_names.intersection(self._parts) - {part.distribution.name}
        ):
            other = self._parts[name]
            names = other.bearing if part.wide else other.loading
            queries = [query for query in other.queries if f".{query.partition('@')[0].lstrip('.')}" in names]
            for file in self._importers(part, other.distribution) if queries else ():
                fresh = [(file, query) for query in queries if (file, query) not in part.asked]
                part.asked.update(fresh)
                part.homes += fresh
                changed |= bool(fresh)
            part.loading |= other.loading - {PROBES}
            part.bearing |= names - {PROBES}
        return changed


def _tokens(kind: str, name: str) -> set[str]:
    return {f".{name}"} if kind == "method" else {f"({name})"} if kind == "hook" else {name, f".{name}"}


def _spread_widely(part: _Part, file: File, definition: Definition) -> None:
    kind, name, refers_to = definition
    if refers_to.isdisjoint(part.bearing):
        return
    loads = kind != "value" and not refers_to.isdisjoint(part.loading)
    part.relevant.add(file)
    if kind == "run":
        part.acting.update([file] if loads else ())
    elif not name.endswith("__"):
        part.bearing |= _tokens(kind, name)
        part.loading |= _tokens(kind, name) if loads else set()
        part.search(file, name, f".{name}" if kind == "method" else name)
        if kind == "entry" and loads:
            part.entries.setdefault(file, set()).add(name)


def _spread_narrowly(part: _Part, file: File, definition: Definition) -> None:
    kind, name, refers_to = definition
    local = (part.hops[file, token] for token in refers_to if (file, token) in part.hops)
    foreign = (part.hops.get((None, token), 0) + 1 for token in refers_to & part.loading if token != LOADS)
    direct = LOADS in refers_to or (kind == "run" and PROBES in refers_to)
    hop = 0 if direct else min((*local, *foreign), default=None)
    if hop is None or kind == "value" or name.endswith("__"):
        return
    if kind == "run":
        part.acting.add(file)
    if kind == "run" or hop == 0:
        part.relevant.add(file)
    if kind != "run":
        part.hops.update({(file, token): hop for token in _tokens(kind, name) if (file, token) not in part.hops})
        passed_on = hop == 0 or (hop == 1 and kind != "method")
        if passed_on:
            token = min(_tokens(kind, name))
            part.hops.setdefault((None, token), hop)
            part.loading.add(token)
        query = f".{name}" if kind == "method" else name
        if (name.isalpha() and name.islower()) or file not in part.pool:
            # A plain word, such as `load`, means this function only in a file that names its module. So does any word,
            # if start-up does not import that module.
            query += "@" + file.relative[:-3].removesuffix("/__init__").rpartition("/")[2]
        part.search(file, name, query if passed_on else None)
    if kind == "entry" and hop == 0:
        part.entries.setdefault(file, set()).add(name)
