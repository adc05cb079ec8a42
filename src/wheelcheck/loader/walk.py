"""This module defines a walk, which is one attempt to load a binary with all that it needs.

Take `_ext.so`, which needs `libcore.so`, which needs the absent `libcodec.so`. `Walk.run` takes three steps, which
each system's subclass fills in:

1. `find_root` finds `_ext.so` and passes it to `settle`, which maps the file and queues it.
2. `link` is called for each queued file. It searches for each import, and passes the outcome to `settle`. That records
   a `Link` from `_ext.so` to `libcore.so`, which is queued in turn, and then an ABSENT `Fault` for `libcodec.so`,
   whose chain is (`_ext.so`, `libcore.so`).
3. `bind` checks the symbols, now that every library that can be found is there.

Unlike a real loader, a walk goes on after a fault, so that one audit shows them all. It only reads the state of the
process. `Process.load` decides afterwards whether to commit what the walk has `brought`.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Any, ClassVar, Generic, TypeVar, cast

from wheelcheck.binary.base import Binary
from wheelcheck.loader.doubts import Doubt, PathCondition
from wheelcheck.loader.faults import Damage, Fault, FaultKind, Provider, Rejection
from wheelcheck.loader.state import LoaderState
from wheelcheck.loader.trace import Link, LoadKind, Request
from wheelcheck.machine.distribution import File
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.names import leaf

B = TypeVar("B", bound=Binary)

_NOT_ON_EVERY_MACHINE = {"driver": FaultKind.DRIVER, "optional": FaultKind.OPTIONAL}


class Walk(Generic[B]):
    """This class holds the bookkeeping that all loaders share. `B` is the system's kind of binary."""

    binary_type: ClassVar[type[Binary]]
    passes_over_misfits: ClassVar[bool] = True
    """This says whether a search goes on after a misfit, which is a file of another architecture."""

    def __init__(self, process: LoaderState, request: Request, *, hopeful: bool) -> None:
        """A hopeful walk also uses the folders and modules that only may be there."""
        self.process = process
        self.machine = process.machine
        self.files = process.machine.files
        self.system = process.system
        self.request = request
        self.dormant = request.how is LoadKind.DORMANT
        self._hopeful = hopeful
        self.root: Provider | None = None
        self.links: list[Link] = []
        self.faults: list[Fault] = []
        self.relied_on: set[Doubt] = set()
        """These are the doubts that a hopeful walk has taken to hold."""
        self.names: dict[str, Provider] = {}
        """These are the names that this load adds to the process."""
        self.brought: dict[File, File | None] = {}
        """These are the files that it maps, each with the one that first needed it."""
        self._queue: deque[tuple[File, B]] = deque()
        self.misfit: File | None = None
        """This is the first misfit that the current search has met."""

    def find_root(self) -> Provider | None:
        """Finds and settles the library that the request names."""
        raise NotImplementedError

    def link(self, file: File, binary: B) -> None:
        """Finds and settles what one binary imports."""
        raise NotImplementedError

    def bind(self) -> None:
        """Checks what can only be checked once every library is there."""

    def run(self) -> None:
        self.root = self.find_root()
        self.link_all()
        self.bind()

    def link_all(self) -> None:
        """Links each file that is mapped, breadth first."""
        while self._queue:
            file, binary = self._queue.popleft()
            self.prefetch_needs(file, binary)
            self.link(file, binary)

    def prefetch_needs(self, file: File, binary: B) -> None:
        """Starts to read the libraries that a file needs and that lie beside it, as most do."""
        folder = self.files.folder_of(file)
        beside = [self.files.find(folder, leaf(entry.library)) for entry in binary.imports if entry.kind != "delay"]
        self.machine.facts.prefetch(filter(None, beside))

    def usable(self, condition: PathCondition) -> bool:
        """Returns whether something that rests on these doubts can be used now, and notes them if so."""
        if not condition:
            return True
        open_doubts = self.process.still_open(condition)
        if open_doubts and (not self._hopeful or self.process.excludes(open_doubts)):
            return False
        self.relied_on |= open_doubts
        return True

    def loaded(self, name: str) -> Provider | None:
        """Returns the library that has this name in the process, or in this walk so far."""
        key = self.files.fold(name)
        if key in self.names:
            return self.names[key]
        if key in self.process.modules:
            provider, condition = self.process.modules[key]
            if self.usable(condition):
                return provider
        return None

    def binary(self, provider: Provider | None) -> B | None:
        """Returns what was read from an installed file, if it is a binary for this system and processor."""
        if not isinstance(provider, File):
            return None
        binary = self.machine.binary(provider)
        if not isinstance(binary, self.binary_type):
            return None
        return cast(B, binary)

    def fitting(self, file: File | None) -> File | None:
        """Returns the file unless it is a misfit, which is noted. A damaged file is returned, and ends a search."""
        if file is None or self.binary(file) or self.machine.facts.get(file).unreadable:
            return file
        self.misfit = self.misfit or file
        return None

    def is_dead_end(self, path: str) -> bool:
        """Returns whether a path leads through an absent folder. A real environment may have empty folders."""
        return not self.system.host and self.files.is_dead_end(path)

    def open(self, path: str) -> File | None:
        """Returns the installed file that a POSIX kernel opens for a path."""
        file = self.files.get(path)
        if file is None or self.is_dead_end(path):
            return None
        return file

    def anywhere(self, name: str, importer: File | None) -> File | None:
        """Returns any installed copy in a dormant load, since whoever makes that load may have set any search path."""
        if not self.dormant:
            return None
        copies = self.machine.installed_as(leaf(name), importer)
        if not copies:
            return None
        return copies[0]

    def chain(self, file: File | None) -> tuple[File, ...]:
        """Returns the files that led to this one, from the root to the file itself."""
        chain = []
        while file is not None:
            chain.append(file)
            file = self.brought.get(file)
        return tuple(reversed(chain))

    def fault(self, kind: FaultKind, library: str, importer: File | None, **details: Any) -> None:
        self.faults.append(Fault(kind, library, self.chain(importer), **details))

    def reject(self, file: File, rejection: Rejection) -> None:
        """Records that the loader refuses a file of this load."""
        self.fault(FaultKind.REJECTED, file.basename, self.brought[file], file=file, detail=rejection)

    def settle(
        self, name: str, importer: File | None, found: Provider | None, searched: Iterable[str] = (), **details: Any
    ) -> Provider | None:
        """Records the outcome of one search, and maps what it found. `details` are fields for the `Fault`, if any."""
        searched = tuple(searched)
        link = details.get("link", "import")
        misfit = self.misfit
        self.misfit = None

        # A driver's library is taken to be there, except by Python code that is prepared for its absence.
        is_probe = importer is None and self.request.caught
        if found is None and not is_probe and self.system.is_a("driver", name):
            found = Supplied(name, "driver")

        if importer is not None:
            self.links.append(Link(importer, name, found, link, searched))
        if found is None:
            kind = FaultKind.WRONG_ARCH if misfit else FaultKind.ABSENT
            self.fault(kind, name, importer, file=misfit, searched=searched, **details)
        elif isinstance(found, File):
            self._map(name, found, importer, link)
        elif found.origin in _NOT_ON_EVERY_MACHINE and not is_probe:
            self.fault(_NOT_ON_EVERY_MACHINE[found.origin], name, importer, link=link)
        return found

    def _map(self, name: str, file: File, importer: File | None, link: str) -> None:
        """Adds a file to this load and queues it for linking, unless it is certainly mapped already."""
        condition = self.process.mapped.get(file)
        if file in self.brought or (condition is not None and not self.process.still_open(condition)):
            return
        self.brought[file] = importer
        facts = self.machine.facts.get(file)
        binary = self.binary(file)
        if binary is None:
            detail = Damage(facts.tampered or facts.unreadable or "")
            self.fault(FaultKind.UNREADABLE, name, importer, file=file, detail=detail, link=link)
            return
        if facts.tampered:
            self.fault(FaultKind.TAMPERED, name, importer, file=file, detail=Damage(facts.tampered))
        self._queue.append((file, binary))

    def register(self, name: str, provider: Provider | None) -> None:
        """Makes a name stand for this library from now on, unless it stands for another already."""
        if provider is not None and self.loaded(name) is None:
            self.names[self.files.fold(name)] = provider

    def note_collision(self, name: str, importer: File | None, winner: Provider, loser: Provider | None) -> None:
        """Records that the loaded `winner` hides `loser`, which the name would have led to, if that matters."""
        if not isinstance(loser, File) or loser is winner or self.dormant or self.system.is_a("runtime", name):
            return
        if isinstance(winner, File):
            digests = {self.machine.facts.get(file).digest for file in (winner, loser)}
            if len(digests) > 1 and (self.machine.is_own(winner) or self.machine.is_own(loser)):
                self.fault(FaultKind.COLLISION, name, importer, file=winner, rival=loser)
        elif self.machine.is_own(loser) and winner.origin != "assumed":
            self.fault(FaultKind.SHADOWED, name, importer, file=winner, rival=loser)
