"""One attempt to load a binary with all that it needs. Nothing changes in the process until it is committed."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Any, ClassVar, Generic, TypeVar, cast

from wheelcheck.binary.base import Binary
from wheelcheck.loader.doubts import Doubt, PathCondition
from wheelcheck.loader.faults import Damage, Fault, Kind, Provider, Rejection
from wheelcheck.loader.state import LoaderState
from wheelcheck.loader.trace import How, Link, Request
from wheelcheck.machine.distribution import File
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.names import leaf

B = TypeVar("B", bound=Binary)


class Walk(Generic[B]):
    binary_type: ClassVar[type[Binary]]
    passes_over_misfits: ClassVar[bool] = True
    """Whether a search goes on after a file of another architecture."""

    def __init__(self, process: LoaderState, request: Request, *, hopeful: bool) -> None:
        """A hopeful walk also uses the folders and modules that only may be there."""
        self.process = process
        self.machine = process.machine
        self.files = process.machine.files
        self.system = process.system
        self.request = request
        self.dormant = request.how is How.DORMANT
        self._hopeful = hopeful
        self.root: Provider | None = None
        self.links: list[Link] = []
        self.faults: list[Fault] = []
        self.relied_on: set[Doubt] = set()
        self.names: dict[str, Provider] = {}
        """The names that this load adds to the process."""
        self.brought: dict[File, File | None] = {}
        """The files that it maps, each with the one that first needed it."""
        self._queue: deque[tuple[File, B]] = deque()
        self.misfit: File | None = None

    def find_root(self) -> Provider | None:
        raise NotImplementedError

    def link(self, file: File, binary: B) -> None:
        """Find what one binary imports."""
        raise NotImplementedError

    def bind(self) -> None:
        """Check what can only be checked once every library is there."""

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
        """Whether something that rests on these doubts can be used now."""
        if not condition:
            return True
        open_doubts = self.process.still_open(condition)
        if open_doubts and (not self._hopeful or self.process.excludes(open_doubts)):
            return False
        self.relied_on |= open_doubts
        return True

    def loaded(self, name: str) -> Provider | None:
        key = self.files.fold(name)
        if key in self.names:
            return self.names[key]
        entry = self.process.modules.get(key)
        return entry[0] if entry and self.usable(entry[1]) else None

    def binary(self, provider: Provider | None) -> B | None:
        binary = self.machine.binary(provider) if isinstance(provider, File) else None
        return cast(B, binary) if isinstance(binary, self.binary_type) else None

    def fitting(self, file: File | None) -> File | None:
        """A search passes over a file of another architecture, and stops at a damaged one."""
        if file is None or self.binary(file) or self.machine.facts.get(file).unreadable:
            return file
        self.misfit = self.misfit or file
        return None

    def is_dead_end(self, path: str) -> bool:
        """Whether a path leads through a folder that is not there. A real environment may have empty folders."""
        return not self.system.host and self.files.is_dead_end(path)

    def open(self, path: str) -> File | None:
        """Returns the installed file that a POSIX kernel opens for a path."""
        file = self.files.get(path)
        if file is None or self.is_dead_end(path):
            return None
        return file

    def anywhere(self, name: str, importer: File | None) -> File | None:
        """Whoever loads a dormant binary may have set any search path."""
        return next(iter(self.machine.installed_as(leaf(name), importer)), None) if self.dormant else None

    def chain(self, file: File | None) -> tuple[File, ...]:
        chain = []
        while file is not None:
            chain.append(file)
            file = self.brought.get(file)
        return tuple(reversed(chain))

    def fault(self, kind: Kind, library: str, importer: File | None, **details: Any) -> None:
        self.faults.append(Fault(kind, library, self.chain(importer), **details))

    def reject(self, file: File, rejection: Rejection) -> None:
        """Records that the loader refuses a file of this load."""
        self.fault(Kind.REJECTED, file.basename, self.brought[file], file=file, detail=rejection)

    def settle(
        self, name: str, importer: File | None, found: Provider | None, searched: Iterable[str] = (), **details: Any
    ) -> Provider | None:
        """Record the outcome of one search, and map what it found."""
        searched, link = tuple(searched), details.get("link", "import")
        misfit, self.misfit = self.misfit, None
        probing = importer is None and self.request.caught
        if found is None and not probing and self.system.is_a("driver", name):
            found = Supplied(name, "driver")
        if importer is not None:
            self.links.append(Link(importer, name, found, link, searched))
        if found is None:
            kind = Kind.WRONG_ARCH if misfit else Kind.ABSENT
            self.fault(kind, name, importer, file=misfit, searched=searched, **details)
        elif isinstance(found, File):
            self._map(name, found, importer, link)
        elif found.origin in ("driver", "optional") and not probing:
            self.fault(Kind(found.origin), name, importer, link=link)
        return found

    def _map(self, name: str, file: File, importer: File | None, link: str) -> None:
        condition = self.process.mapped.get(file)
        if file in self.brought or (condition is not None and not self.process.still_open(condition)):
            return
        self.brought[file] = importer
        facts, binary = self.machine.facts.get(file), self.binary(file)
        if binary is None:
            detail = Damage(facts.tampered or facts.unreadable or "")
            self.fault(Kind.UNREADABLE, name, importer, file=file, detail=detail, link=link)
            return
        if facts.tampered:
            self.fault(Kind.TAMPERED, name, importer, file=file, detail=Damage(facts.tampered))
        self._queue.append((file, binary))

    def register(self, name: str, provider: Provider | None) -> None:
        """From now on this name means this library, unless it means another already."""
        if provider is not None and self.loaded(name) is None:
            self.names[self.files.fold(name)] = provider

    def note_collision(self, name: str, importer: File | None, winner: Provider, loser: Provider | None) -> None:
        """`winner` is loaded already, and `loser` is what the name would have led to."""
        if not isinstance(loser, File) or loser is winner or self.dormant or self.system.is_a("runtime", name):
            return
        if isinstance(winner, File):
            digests = {self.machine.facts.get(file).digest for file in (winner, loser)}
            if len(digests) > 1 and (self.machine.is_own(winner) or self.machine.is_own(loser)):
                self.fault(Kind.COLLISION, name, importer, file=winner, rival=loser)
        elif self.machine.is_own(loser) and winner.origin != "assumed":
            self.fault(Kind.SHADOWED, name, importer, file=winner, rival=loser)
