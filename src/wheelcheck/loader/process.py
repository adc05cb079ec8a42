"""This module models a process, as Python code drives its loader.

Take this start-up code on Windows, where `_ext.pyd` needs `lib/core.dll`:

    if some_unknown_condition():
        os.add_dll_directory(lib)
    from . import _ext

1. The interpreter calls `add_folder`. The folder is recorded with the current `path_condition`, which holds the
   doubt about the condition.
2. For the import it calls `load`, with the `extension_request`. The first walk uses only what is certain, so
   `core.dll` is absent.
3. Since the process holds something doubtful, a second, hopeful walk also uses the added folder, and succeeds. The
   fault is kept and carries the doubt, so that the rules report it as unproven and not as an error.
4. The hopeful walk is committed: its files and names become part of the process, under the same doubt.

Each system subclasses `Process`, and names its own kind of `Walk`.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, ClassVar

from wheelcheck.loader.doubts import Doubt, PathCondition, either
from wheelcheck.loader.faults import Fault, FaultKind, Provider
from wheelcheck.loader.gaps import Effect, Gap, copies_in_question
from wheelcheck.loader.state import LoaderState
from wheelcheck.loader.trace import Load, LoadKind, Request
from wheelcheck.loader.walk import Walk
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.base import Supplied, System
from wheelcheck.systems.names import is_openmp, leaf, unhashed

RTLD_LAZY, RTLD_NOW = 1, 2


class Process(LoaderState):
    """This class offers what Python's own functions ask of a loader, and records each load."""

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
        """These are the names of the libraries that code may have downloaded, unpacked or linked."""
        self.changes = 0
        """This counts how often code has changed where libraries are found, or which are loaded."""
        self.import_flags = RTLD_NOW
        self.doubtful = False
        """This becomes true once a folder or a module only may be there. Until then no walk need be hopeful."""
        self._first_of_family: dict[str, Provider] = {}
        """A family is all copies of a library, whatever hashes their names have. All OpenMP runtimes are one."""

    # What Python's own functions ask of the loader.

    def absolute(self, path: str) -> str:
        return self.files.absolute(self.files.paths.join(self.working_folder, path))

    def add_folder(self, folder: str) -> str:
        """Does what `AddDllDirectory` does, and returns the cookie that removes the folder."""
        raise NotImplementedError

    def remove_folder(self, cookie: str) -> None:
        raise NotImplementedError

    def set_dll_directory(self, folder: str | None) -> None:
        raise NotImplementedError

    def set_default_search(self, flags: int) -> None:
        raise NotImplementedError

    def extension_request(self, path: str) -> Request:
        return Request(path, LoadKind.IMPORT, self.import_flags)

    def ctypes_request(self, name: str, mode: int | None, winmode: int | None) -> Request:
        if mode is None:
            mode = self.rtld_local
        # The loader itself expands @rpath and $ORIGIN, and the kernel follows `..`.
        if "/" in name and not name.startswith(("@", "$")):
            name = self.files.paths.join(self.working_folder, name)
            if self.files.get(name) is None or not self.files.is_dead_end(name):
                name = self.absolute(name)
        return Request(name, LoadKind.LIBRARY, mode | RTLD_NOW)

    def cffi_request(self, name: str, flags: int) -> Request:
        return self.ctypes_request(name, flags, None)

    def find_library(self, name: str) -> str | None:
        """Returns what `ctypes.util.find_library` does."""
        raise NotImplementedError

    def system_has(self, path: str) -> bool | None:
        """Returns whether a path outside the installed files exists, or None if machines differ."""
        return False

    def system_may_match(self, pattern: str) -> bool:
        """Returns whether a glob may find something outside the installed files."""
        before_wildcard = re.split(r"[*?[]", pattern)[0]
        return self.system_has(before_wildcard) is None

    def has_loaded(self, name: str) -> bool:
        return self.files.fold(leaf(name)) in self.modules or self.files.get(self.absolute(name)) in self.mapped

    def global_libraries(self) -> Iterable[Provider]:
        """Returns the libraries in which a lookup without a library searches."""
        return [load.root for load in self.loads if load.root and load.request.flags & self.rtld_global]

    @property
    def gaps_may_load(self) -> bool:
        return any(gap.effect in (Effect.LIBRARY, Effect.ANYTHING) for gap in self.gaps)

    def standard_libraries(self, module: str) -> Collection[str]:
        """Returns the libraries that a module of the standard library brings in."""
        return ()

    def imported_standard(self, module: str) -> None:
        for name in self.standard_libraries(module):
            self.modules.setdefault(name, (Supplied(name, "python"), self.path_condition))

    def for_program(self, program: File) -> Process:
        """Returns the new process of a program, which gets no help from Python."""
        return type(self)(self.machine, self.system)

    def finish(self) -> None:
        """Does the loads that are put off until a first call."""

    # Loading.

    def load(self, request: Request) -> Load:
        """Attempts a load, and records it."""
        walk, faults = self._walk(request)
        faults = [self._with_doubts_of_gaps(fault) for fault in faults]
        load = Load(request, walk.root, tuple(walk.links), tuple(faults), self.path_condition)
        self.changes += 1

        # A failure that the code catches leaves nothing behind. After any other, the replay goes on as if the load had
        # worked, so that it also finds the faults of later loads.
        is_undone = load.failure is not None and request.caught
        if not is_undone:
            self._commit(walk)
            is_certain = self.confirmed.issuperset(self.path_condition | walk.relied_on)
            if is_certain and not walk.dormant:
                load = load._replace(faults=(*faults, *self._duplicates(walk)))
        self.loads.append(load)
        return load

    def _walk(self, request: Request) -> tuple[Walk[Any], list[Fault]]:
        """Returns the walk to go on from, and the load's faults. Those that hope would cure carry its doubts."""
        walk = self.walk_type(self, request, hopeful=False)
        walk.run()
        if not self.doubtful or not any(fault.fatal or fault.deferred for fault in walk.faults):
            return walk, walk.faults

        hopeful = self.walk_type(self, request, hopeful=True)
        hopeful.run()
        if not hopeful.relied_on:
            return walk, walk.faults

        lasting = {(fault.kind, fault.library) for fault in hopeful.faults}
        cured = []
        for fault in walk.faults:
            if (fault.kind, fault.library) not in lasting:
                cured.append(fault._replace(doubts=frozenset(hopeful.relied_on)))
        return hopeful, cured + hopeful.faults

    def add_gap(self, gap: Gap) -> None:
        self.gaps.append(gap)
        if gap.effect is not Effect.NONE:
            self.changes += 1

    def _with_doubts_of_gaps(self, fault: Fault) -> Fault:
        """Returns a fault with the doubts of the code that was not followed, as far as that could have prevented it."""
        if fault.kind is FaultKind.ABSENT and leaf(fault.library) in self.perhaps_made:
            return fault._replace(doubts=fault.doubts | {self.perhaps_made[leaf(fault.library)]})
        gaps = [gap for gap in self.gaps if gap.effect is not Effect.NONE]
        if not gaps or fault.doubts:
            return fault
        copies = copies_in_question(self.machine, fault)
        if copies:
            gaps = [gap for gap in gaps if gap.could_reach(self.machine, fault, copies)]
        elif self.could_be_supplied(fault):
            gaps = [gap for gap in gaps if gap.could_define_symbols(self.machine)]
        else:
            return fault
        return fault._replace(doubts=frozenset(gap.doubt for gap in gaps))

    def could_be_supplied(self, fault: Fault) -> bool:
        """Returns whether an unseen load might define the symbols that are missing."""
        return False

    def _commit(self, walk: Walk[Any]) -> None:
        """Makes the files and names of a walk part of the process."""
        condition = self.path_condition | walk.relied_on
        if condition:
            self.doubtful = True
        for file in walk.brought:
            self.mapped[file] = either(self.mapped.get(file), condition)
        for name, provider in walk.names.items():
            earlier_provider, earlier_condition = self.modules.get(name, (None, None))
            if earlier_provider == provider:
                self.modules[name] = provider, either(earlier_condition, condition)
            else:
                self.modules[name] = provider, condition
        self.committed(walk, condition)

    def committed(self, walk: Walk[Any], condition: PathCondition) -> None:
        """Keeps what else this system remembers of a load."""

    # Libraries that are in the process twice.

    def _duplicates(self, walk: Walk[Any]) -> Iterator[Fault]:
        """Yields a fault for each library of this load that the process already holds under another name."""
        arrivals: list[tuple[Provider, File | None]] = list(walk.brought.items())
        for link in walk.links:
            if isinstance(link.provider, Supplied):
                arrivals.append((link.provider, link.importer))

        for library, importer in arrivals:
            fault = None
            if is_openmp(leaf(library.name)):
                fault = self._second_openmp(walk, library, importer)
            elif isinstance(library, File):
                fault = self._twin(walk, library, importer)
            if fault:
                yield fault

    def _second_openmp(self, walk: Walk[Any], library: Provider, importer: File | None) -> Fault | None:
        """Returns a fault if this is not the first OpenMP runtime, and the wheel has a part in that."""
        first = self._first_of_family.setdefault("OpenMP", library)
        are_two_files = isinstance(first, File) and isinstance(library, File) and first is not library
        if _plain_name(first) == _plain_name(library) and not are_two_files:
            return None
        if self._is_own(first) or self._is_own(library) or self._is_own(importer):
            return Fault(FaultKind.SECOND_OPENMP, leaf(library.name), walk.chain(importer), library, first)
        return None

    def _twin(self, walk: Walk[Any], library: File, importer: File | None) -> Fault | None:
        """Returns a fault if the wheel has vendored, under a hashed name, what a dependency loads too."""
        name = leaf(library.name)
        first = self._first_of_family.setdefault(unhashed(name), library)
        if _plain_name(first) == name.lower() or self._is_own(first) == self._is_own(library):
            return None
        if self.system.is_a("runtime", name):
            return None
        ours, theirs = (first, library) if self._is_own(first) else (library, first)
        # A dependency's copy that is hashed too is private to it, and could not have been shared.
        if _is_hashed(ours) and not _is_hashed(theirs):
            return Fault(FaultKind.TWIN, leaf(ours.name), walk.chain(importer), ours, theirs)
        return None

    def _is_own(self, library: Provider | None) -> bool:
        return isinstance(library, File) and self.machine.is_own(library)


def _plain_name(library: Provider) -> str:
    return leaf(library.name).lower()


def _is_hashed(library: Provider) -> bool:
    return unhashed(library.name) != _plain_name(library)
