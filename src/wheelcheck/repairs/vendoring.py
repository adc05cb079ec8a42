"""This module plans the copying of libraries from the machine that repairs into the wheel."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wheelcheck.loader.faults import Fault, FaultKind
from wheelcheck.loader.start import new_process
from wheelcheck.loader.trace import Load, LoadKind, Request
from wheelcheck.machine.distribution import File
from wheelcheck.repairs.library_search import LibrarySearch
from wheelcheck.repairs.plan import Item, RefusalError
from wheelcheck.repairs.strategy import MissingLibrary, Strategy
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf


class _Queued(NamedTuple):
    """This is a binary whose own needs have not been looked at, with the load that brings it and that load's root."""

    item: Item
    load: Load
    root: Item | None


class Vendoring:
    """This class vendors libraries for one strategy, and then what they need in turn."""

    def __init__(self, strategy: Strategy, search: LibrarySearch, linked_by_others: frozenset[str]) -> None:
        self._strategy = strategy
        self._plan = strategy.plan
        self._search = search
        self._linked_by_others = linked_by_others
        self._sources: dict[tuple[str, ...], File] = {}
        self._queue: deque[_Queued] = deque()

    def vendor(self, missing: MissingLibrary) -> None:
        """Copy a library into the wheel, and make the load find it. Raises `RefusalError`."""
        source = self.source_for(missing)
        if self._is_excluded_by_path(source):
            self._plan.assumed[leaf(missing.fault.library)] = "is excluded"
            return

        already_loaded = self._strategy.loaded_before(missing, source)
        item = already_loaded or self._add(missing, source)
        if missing.importer:
            self.link(missing.importer, missing.fault.library, missing.fault.link, item)
        else:
            # Python code or a dependency asks for it, and neither can be edited to use another name.
            item.keep_name()
        if not already_loaded:
            self._strategy.reach(missing, item)

    def _is_excluded_by_path(self, source: File) -> bool:
        """Return whether --exclude matches where the library was found, or where that link leads."""
        return self._strategy.is_excluded(source.name) or self._strategy.is_excluded(str(Path(source.name).resolve()))

    def _add(self, missing: MissingLibrary, source: File) -> Item:
        place = self._strategy.destination(missing)
        item = self._plan.added_copy(source, place)
        if item is None:
            item = self._plan.add(source, place, source.basename, missing.reason)
            self._queue.append(_Queued(item, missing.load, missing.root))
        return item

    def can_vendor(self, missing: MissingLibrary) -> bool:
        if self._strategy.is_excluded(missing.fault.library):
            return False
        try:
            self.source_for(missing)
        except RefusalError:
            return False
        return True

    def source_for(self, missing: MissingLibrary) -> File:
        """Return the library of this machine to vendor. Raises `RefusalError`."""
        target = missing.machine.target
        name = missing.fault.library
        if "." not in leaf(name) and not missing.fault.chain:
            name += target.platform.library_suffix
        architectures = [target.arch]
        if missing.importer:
            architectures = [part.arch for part in missing.importer.slices]

        # One copy of each name serves the whole wheel, but two paths may lead to different libraries of one name.
        if name.startswith("/"):
            key = (name, *architectures)
        else:
            key = (missing.machine.files.fold(leaf(name)), *architectures)
        if key not in self._sources:
            self._sources[key] = self._search.find(missing.system, name, missing.importer)
        return self._sources[key]

    def link(self, importer: Item, name: str, kind: str, library: Item) -> None:
        """Make an import lead to a vendored library, which gets a hash unless there is a reason against it."""
        importer.links[name] = library
        if (
            not self._strategy.may_edit(importer)
            or self._strategy.must_keep_name(library, importer, kind)
            or not self._strategy.may_rename(library.name)
            or library.name.lower() in self._linked_by_others
        ):
            library.keep_name()

    def queue(self, item: Item, request: Request) -> None:
        """Have the needs of a binary vendored, as if this request had loaded it."""
        self._queue.append(_Queued(item, Load(request, item.source), root=item))

    def vendor_needs_of_queued(self, system: System) -> None:
        """Vendor what the queued binaries need, to any depth. An audit would find only the next level."""
        while self._queue:
            for missing in self._certainly_missing(system, self._queue.popleft()):
                # The next audit meets the same fault, and records why it stays.
                with suppress(RefusalError):
                    self.vendor(missing)

    def _certainly_missing(self, system: System, queued: _Queued) -> Iterator[MissingLibrary]:
        """Yield the needs of a binary that neither an installed wheel nor the system has."""
        machine = system.machine
        item, load, root = queued
        binary = self._plan.facts.get(item.source).for_arch(system.target.arch)
        if binary is None:
            return
        # What is loaded first, by its path, finds its needs beside it.
        if load.request.how in (LoadKind.IMPORT, LoadKind.LIBRARY):
            root = item
        for entry in binary.imports:
            name = entry.library
            if entry.kind != "import" or self._strategy.is_excluded(name):
                continue
            if machine.files.named(leaf(name)) or system.system_library(leaf(name)):
                continue
            if new_process(machine).load(Request(name, LoadKind.LIBRARY)).root is None:
                yield MissingLibrary(system, load, Fault(FaultKind.ABSENT, name, (item.source,)), item, root)
