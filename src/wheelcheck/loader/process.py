"""A process, as Python code drives its loader."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, ClassVar

from wheelcheck.loader.doubts import Doubt, PathCondition, either
from wheelcheck.loader.faults import Fault, Kind, Provider
from wheelcheck.loader.gaps import Effect, Gap, copies_in_question
from wheelcheck.loader.state import LoaderState
from wheelcheck.loader.trace import How, Load, Request
from wheelcheck.loader.walk import Walk
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.base import Supplied, System
from wheelcheck.systems.names import is_openmp, leaf, unhashed

RTLD_LAZY, RTLD_NOW = 1, 2


class Process(LoaderState):
    walk_type: ClassVar[type[Walk[Any]]]
    rtld_global: ClassVar[int] = 0
    rtld_local: ClassVar[int] = 0
    rtld_noload: ClassVar[int] = 0
    rtld_nodelete: ClassVar[int] = 0

    def __init__(self, machine: Machine, system: System) -> None:
        super().__init__(machine, system)
        self.loads: list[Load] = []
        self.gaps: list[Gap] = []
        self.perhaps_made: dict[str, Doubt] = {}
        """The libraries that code may have downloaded, unpacked or linked, by name."""
        self.changes = 0
        """How often code has changed where libraries are found, or which are loaded."""
        self.import_flags = RTLD_NOW
        self.doubtful = False
        self._kin: dict[str, Provider] = {}

    # What Python's own functions ask of the loader.

    def absolute(self, path: str) -> str:
        return self.files.absolute(self.files.paths.join(self.working_folder, path))

    def add_folder(self, folder: str) -> str:
        """`AddDllDirectory`. Returns the cookie that removes it."""
        raise NotImplementedError

    def remove_folder(self, cookie: str) -> None:
        raise NotImplementedError

    def set_dll_directory(self, folder: str | None) -> None:
        raise NotImplementedError

    def set_default_search(self, flags: int) -> None:
        raise NotImplementedError

    def extension_request(self, path: str) -> Request:
        return Request(path, How.IMPORT, self.import_flags)

    def ctypes_request(self, name: str, mode: int | None, winmode: int | None) -> Request:
        if mode is None:
            mode = self.rtld_local
        # The loader itself expands @rpath and $ORIGIN, and the kernel follows `..`.
        if "/" in name and not name.startswith(("@", "$")):
            name = self.files.paths.join(self.working_folder, name)
            if self.files.get(name) is None or not self.files.is_dead_end(name):
                name = self.absolute(name)
        return Request(name, How.LIBRARY, mode | RTLD_NOW)

    def cffi_request(self, name: str, flags: int) -> Request:
        return self.ctypes_request(name, flags, None)

    def find_library(self, name: str) -> str | None:
        """`ctypes.util.find_library`."""
        raise NotImplementedError

    def system_has(self, path: str) -> bool | None:
        """Whether a path outside the installed files exists; None if machines differ."""
        return False

    def system_may_match(self, pattern: str) -> bool:
        """Whether a glob may find something outside the installed files."""
        return self.system_has(re.split(r"[*?[]", pattern)[0]) is None

    def has_loaded(self, name: str) -> bool:
        return self.files.fold(leaf(name)) in self.modules or self.files.get(self.absolute(name)) in self.mapped

    def global_libraries(self) -> Iterable[Provider]:
        """Those in which a lookup without a library searches."""
        return (load.root for load in self.loads if load.root and load.request.flags & self.rtld_global)

    @property
    def gaps_may_load(self) -> bool:
        return any(gap.effect in (Effect.LIBRARY, Effect.ANYTHING) for gap in self.gaps)

    def standard_libraries(self, module: str) -> Collection[str]:
        """Those that a module of the standard library brings in."""
        return ()

    def imported_standard(self, module: str) -> None:
        for name in self.standard_libraries(module):
            self.modules.setdefault(name, (Supplied(name, "python"), self.context))

    def for_program(self, program: File) -> Process:
        """The new process of a program, which gets no help from Python."""
        return type(self)(self.machine, self.system)

    def finish(self) -> None:
        """Do the loads that are put off until a first call."""

    # Loading.

    def load(self, request: Request) -> Load:
        walk = self.walk_type(self, request, hopeful=False)
        walk.run()
        faults = walk.faults
        if self.doubtful and any(fault.fatal or fault.deferred for fault in faults):
            hopeful = self.walk_type(self, request, hopeful=True)
            hopeful.run()
            if hopeful.relied_on:
                lasting = {(fault.kind, fault.library) for fault in hopeful.faults}
                doubts = frozenset(hopeful.relied_on)
                cured = [f._replace(doubts=doubts) for f in faults if (f.kind, f.library) not in lasting]
                walk, faults = hopeful, [*cured, *hopeful.faults]
        load = Load(request, walk.root, tuple(walk.links), tuple(map(self._softened, faults)), self.context)
        self.changes += 1
        if not (load.failure and request.caught):
            load = load._replace(faults=(*load.faults, *self._commit(walk)))
        self.loads.append(load)
        return load

    def add_gap(self, gap: Gap) -> None:
        self.gaps.append(gap)
        self.changes += gap.effect is not Effect.NONE

    def _softened(self, fault: Fault) -> Fault:
        """A gap softens only the faults that it could change."""
        if fault.kind is Kind.ABSENT and (doubt := self.perhaps_made.get(leaf(fault.library))):
            return fault._replace(doubts=fault.doubts | {doubt})
        gaps = [gap for gap in self.gaps if gap.effect is not Effect.NONE]
        if not gaps or fault.doubts:
            return fault
        if copies := copies_in_question(self.machine, fault):
            gaps = [gap for gap in gaps if gap.could_reach(self.machine, fault, copies)]
        elif self.could_be_supplied(fault):
            gaps = [gap for gap in gaps if gap.could_define_symbols(self.machine)]
        else:
            return fault
        return fault._replace(doubts=frozenset(gap.doubt for gap in gaps))

    def could_be_supplied(self, fault: Fault) -> bool:
        """Whether an unseen load might define the symbols that are missing."""
        return False

    def _commit(self, walk: Walk[Any]) -> list[Fault]:
        condition = self.context | walk.relied_on
        self.doubtful |= bool(condition)
        for file in walk.brought:
            self.mapped[file] = either(self.mapped.get(file), condition)
        for name, provider in walk.names.items():
            known, old = self.modules.get(name, (None, None))
            self.modules[name] = provider, either(old if known == provider else None, condition)
        self.committed(walk, condition)
        return [] if walk.dormant or condition - self.confirmed else list(self._doubles(walk))

    def committed(self, walk: Walk[Any], condition: PathCondition) -> None:
        """Keep what else this platform remembers of a load."""

    def _doubles(self, walk: Walk[Any]) -> Iterator[Fault]:
        """Libraries that are in the process twice over, under different names."""
        arrivals: list[tuple[Provider, File | None]] = [*walk.brought.items()]
        arrivals += [(link.provider, link.importer) for link in walk.links if isinstance(link.provider, Supplied)]
        for library, importer in arrivals:
            name = leaf(library.name)
            openmp = is_openmp(name)
            if not openmp and isinstance(library, Supplied):
                continue
            first = self._kin.setdefault("OpenMP" if openmp else unhashed(name), library)
            if leaf(first.name).lower() == name.lower() and not (openmp and _are_two_files(first, library)):
                continue
            own = [isinstance(side, File) and self.machine.is_own(side) for side in (first, library)]
            if openmp and (any(own) or self.machine.is_own(importer)):
                yield Fault(Kind.SECOND_OPENMP, name, walk.chain(importer), library, first)
            elif not openmp and own[0] != own[1] and not self.system.is_a("runtime", name):
                ours, theirs = (first, library) if own[0] else (library, first)
                # A dependency's copy that is hashed too is private to it, and could not have been shared.
                if [unhashed(side.name) != leaf(side.name).lower() for side in (ours, theirs)] == [True, False]:
                    yield Fault(Kind.TWIN, leaf(ours.name), walk.chain(importer), ours, theirs)


def _are_two_files(first: Provider, second: Provider) -> bool:
    return isinstance(first, File) and isinstance(second, File) and first is not second
