"""Which names of one distribution reach the loader, to a fixed point.

A byte search picks the statements that name a primitive. Their syntax tells which functions, classes and variables
reach it. Statements that mention those names are parsed in turn. Code that mentions none of them has no bearing.

Where the statements that do come to more than `WIDE`, as in torch, the distribution is *narrow*: only the names that
can load a library are followed, only through the modules that start-up imports at their top level, and for two hops
from file to file. Beyond that, common names such as `load` would make all of it relevant.
"""

from __future__ import annotations

from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.pysource.definitions import PROBES, Definition
from wheelcheck.pysource.mentions import IMPORTS, LOADS, Span
from wheelcheck.pysource.sources import Sources

WIDE = 256 << 10
NARROW = 1 << 20


class Tracing:
    """What is known of one distribution."""

    def __init__(self, distribution: Distribution, sources: Sources, *, wide: bool) -> None:
        self.distribution, self._sources, self.wide = distribution, sources, wide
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
        self.uses: list[tuple[File, Definition]] = []
        self.hops: dict[tuple[File | None, str], int] = {}
        """If narrow: how far each name is from a primitive, in one file or, without a file, in any."""
        self.asked: set[tuple[File, str]] = set()

    @property
    def _known(self) -> int:
        return len(self.loading) + len(self.bearing) + len(self.hops)

    def search(self, file: File, name: str, query: str | None) -> None:
        """For the uses of a name that `file` defines: there, and by `query` in the rest of the pool."""
        if query:
            self.queries.setdefault(query, 0)
        if (file, f"={name}") not in self.asked:
            self.asked.add((file, f"={name}"))
            self.homes.append((file, f"={name}"))

    def step(self, budget: int) -> bool:
        """Search for what is new, and parse what that finds. Returns whether anything was."""
        pool, found = list(self.pool), dict[tuple[File, Span], None]()
        searches = [*self.homes, *((file, query) for query, done in self.queries.items() for file in pool[done:])]
        self.homes, self.queries = [], dict.fromkeys(self.queries, len(pool))
        for file, query in searches if self.complete else ():
            word, _, home = query.partition("@")
            for span in self._sources.spans(file, word) if not home or self._sources.spans(file, f"={home}") else ():
                if (file, span) not in self.parsed and (file, span) not in found:
                    found[file, span] = None
                    self.size += span[1] - span[0]
            if self.size > budget:
                self.complete = False
                break
        for file, span in found if self.complete else ():
            self._add(file, span)
        if not self.complete and budget == NARROW:
            # What is not traced any further is at least run.
            self.relevant.update(file for file, _ in found)
        return bool(searches) and self.complete and (self._spread() or bool(found))

    def _add(self, file: File, span: Span) -> None:
        found = self._sources.definitions(file, span)
        self.parsed[file, span] = [definition for definition in found if definition.kind != "use"]
        self.uses += ((file, definition) for definition in found if definition.kind == "use")
        for definition in found:
            if LOADS in definition.refers_to:
                self.loaders.setdefault(file, set()).update(definition.refers_to)

    def _spread(self) -> bool:
        """Returns whether any name was added."""
        start = before = self._known
        while True:
            for (file, _), found in self.parsed.items():
                for definition in found:
                    (self._spread_widely if self.wide else self._spread_narrowly)(file, definition)
            if before == (before := self._known):
                return before != start

    def _spread_widely(self, file: File, definition: Definition) -> None:
        kind, name, refers_to = definition
        if refers_to.isdisjoint(self.bearing):
            return
        loads = kind != "value" and not refers_to.isdisjoint(self.loading)
        self.relevant.add(file)
        if kind == "run":
            self.acting.update([file] if loads else ())
        elif not name.endswith("__"):
            self.bearing |= _tokens(kind, name)
            self.loading |= _tokens(kind, name) if loads else set()
            self.search(file, name, f".{name}" if kind == "method" else name)
            if kind == "entry" and loads:
                self.entries.setdefault(file, set()).add(name)

    def _spread_narrowly(self, file: File, definition: Definition) -> None:
        kind, name, refers_to = definition
        local = (self.hops[file, token] for token in refers_to if (file, token) in self.hops)
        foreign = (self.hops.get((None, token), 0) + 1 for token in refers_to & self.loading if token != LOADS)
        direct = LOADS in refers_to or (kind == "run" and PROBES in refers_to)
        hop = 0 if direct else min((*local, *foreign), default=None)
        if hop is None or kind == "value" or name.endswith("__"):
            return
        if kind == "run":
            self.acting.add(file)
        if kind == "run" or hop == 0:
            self.relevant.add(file)
        if kind != "run":
            self.hops.update({(file, token): hop for token in _tokens(kind, name) if (file, token) not in self.hops})
            passed_on = hop == 0 or (hop == 1 and kind != "method")
            if passed_on:
                token = min(_tokens(kind, name))
                self.hops.setdefault((None, token), hop)
                self.loading.add(token)
            query = f".{name}" if kind == "method" else name
            if (name.isalpha() and name.islower()) or file not in self.pool:
                # A plain word, such as `load`, means this function only in a file that names its module. So does
                # any word, if start-up does not import that module.
                query += "@" + file.relative[:-3].removesuffix("/__init__").rpartition("/")[2]
            self.search(file, name, query if passed_on else None)
        if kind == "entry" and hop == 0:
            self.entries.setdefault(file, set()).add(name)


def _tokens(kind: str, name: str) -> set[str]:
    return {f".{name}"} if kind == "method" else {f"({name})"} if kind == "hook" else {name, f".{name}"}
