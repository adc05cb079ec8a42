"""Extends a plan with what fixes the faults of a trace."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from wheelcheck.binary.elf import Elf
from wheelcheck.loader.blame import installed_copy, owner_of
from wheelcheck.loader.faults import Fault, Kind, Provider
from wheelcheck.loader.start import new_process, system_of
from wheelcheck.loader.trace import How, Load, Request, Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.repairs.includes import Includes
from wheelcheck.repairs.library_search import LibrarySearch, NotFoundError
from wheelcheck.repairs.opened_by_name import keep_opened_names, vendor_companions
from wheelcheck.repairs.plan import Item, Place, Refusal, RefusalError
from wheelcheck.repairs.strategy import Lack, Strategy, matches
from wheelcheck.replay.entry_points import is_extension
from wheelcheck.rules import Examination
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf


class Planner:
    """Grows one strategy's plan. `linked_by_others` are the lower-case names that the call's other wheels import."""

    def __init__(self, strategy: Strategy, linked_by_others: frozenset[str]) -> None:
        self.strategy = strategy
        self.plan = strategy.plan
        self.options = strategy.options
        self._search = LibrarySearch(strategy)
        self._linked_by_others = linked_by_others
        self.start_over()

    def start_over(self) -> None:
        self.strategy.start_over()
        self._includes = Includes(self.strategy, self._search)
        self._chosen: dict[tuple[str, ...], File] = {}
        self._drafted: Mapping[File, Item] = {}
        self._begun = False
        self._has_included = False
        self._arrivals: deque[tuple[Load, Item, Item | None]] = deque()
        """Binaries whose own needs have not been looked at, each with the load that brings it, and its root."""
        self._foreseen: set[str] = set()

    def _item(self, file: Provider | None) -> Item | None:
        """Return the item that an examined file stands for, or None if the file is not this wheel's."""
        if not isinstance(file, File):
            return None
        if file in self._drafted:
            return self._drafted[file]
        if file.owner is self.plan.wheel:
            return self.plan.own(file)
        return None

    def foresee(self, machine: Machine) -> None:
        """Vendor what extensions link to and nothing has, without a replay."""
        system = system_of(machine)
        self._begin()
        for file in machine.own_binaries:
            if is_extension(machine, file) and machine.binary(file):
                item, request = self.plan.own(file), Request(machine.files.path_of(file), How.IMPORT)
                self._arrivals.append((Load(request, file, (), ()), item, item))
        self._complete(system)
        self._foreseen = {name for item in self.plan.items.values() for name in item.links}

    def foresaw_wrongly(self, examination: Examination, drafted: Mapping[File, Item]) -> bool:
        """Return whether a loaded file of another name has the SONAME of what was vendored. It might have served."""
        for file in {file for load in examination.trace.loads for file in _files_of(load)}:
            binary = examination.machine.binary(file)
            is_vendored = file in drafted and drafted[file].added
            if isinstance(binary, Elf) and binary.soname in self._foreseen and not is_vendored:
                return True
        return False

    def extend(self, examination: Examination, drafted: Mapping[File, Item]) -> bool:
        """Plan for the faults of an examination, and return whether the plan has grown. Raises `RefusalError`.

        `drafted` leads from the examined files back to the plan.
        """
        system, trace = system_of(examination.machine), examination.trace
        state = self.plan.state()
        self._drafted = drafted
        self._begin()
        for load in trace.loads:
            if not self._is_analysed(system, trace, load):
                continue
            for fault in load.faults:
                try:
                    self._fix(system, trace, load, fault)
                except RefusalError as refusal:
                    self._refuse(system, load, fault, refusal)
            self._link_to_included(load)
        self._complete(system)
        for item in self.plan.items.values():
            if item.added and item.label == "" and system.machine.files.fold(item.name) in trace.names_asked:
                item.keep_name()
        return state != self.plan.state()

    def _begin(self) -> None:
        """Plan, once, what the options ask for whatever the audit finds."""
        if not self._begun:
            self._begun = True
            self.strategy.begin()
            self._includes.add_data()

    def _complete(self, system: System) -> None:
        """Plan what no load shows: the needs of new libraries, --include, and what binaries open by name."""
        self._vendor_for_arrivals(system)
        # This comes after what is linked to, so that a library which is both is shipped once, and with a hash.
        if not self._has_included:
            self._has_included = True
            for item in self._includes.add_libraries(system):
                self._expect(item)
            self._vendor_for_arrivals(system)
            self._includes.set_variables()
        while companions := vendor_companions(self.strategy, self._search, system):
            for item in companions:
                self._expect(item)
            self._vendor_for_arrivals(system)
        keep_opened_names(self.strategy, system.machine)
        self._includes.make_findable(system.machine)

    def _expect(self, item: Item) -> None:
        """Have the needs of a library vendored, although no load is known to bring it."""
        self._arrivals.append((Load(Request(item.name, How.DORMANT), item.source, (), ()), item, item))

    def _link_to_included(self, load: Load) -> None:
        """Record the imports that found an included library under its plain name, so that it can get a hash."""
        for link in load.links:
            library = self._drafted.get(link.provider) if isinstance(link.provider, File) else None
            if library is None or not (library.included and library.added):
                continue
            importer = self._item(link.importer)
            if importer is None:
                library.keep_name()
            elif library not in importer.links.values():
                self._link(importer, link.name, link.kind, library)

    def _fix(self, system: System, trace: Trace, load: Load, fault: Fault) -> None:
        if fault.kind is Kind.ABSENT:
            lack = Lack(system, load, fault, self._item(fault.importer), self._item(load.root))
            if not self.strategy.unlink(lack, trace):
                self._supply(lack)
        elif fault.kind in (Kind.COLLISION, Kind.SYMBOLS) and not (fault.doubts or load.condition):
            self._separate(system, trace, fault)
        elif fault.kind is Kind.NO_FOLDER and system.machine.is_own(load.request.caller):
            if (folder := system.machine.files.in_site(fault.library)) and not load.condition:
                self.plan.folders[folder] = None
        elif fault.kind is Kind.REJECTED and (item := self._item(fault.file)):
            self.strategy.accept(item, fault)

    def _refuse(self, system: System, load: Load, fault: Fault, refusal: RefusalError) -> None:
        name = leaf(fault.library)
        if isinstance(refusal, NotFoundError) and self.options.ignore_missing_dependencies:
            self.plan.assumed[name] = "was not found"
            return
        asked = self.options.analyze_existing_exes if _is_program(system, load) else self.options.analyze_existing
        # The audit only warns of a binary that nothing loads. If a flag asked for its repair, that is not enough.
        insisted = load.request.how is How.DORMANT and fault.fatal and (asked or self._brings_included(load))
        earlier = self.plan.refusals.get(name.lower())
        if earlier and earlier.insisted:
            insisted = True
        self.plan.refusals[name.lower()] = Refusal(str(refusal), insisted)

    def _vendor_for_arrivals(self, system: System) -> None:
        while self._arrivals:
            for lack in self._certain_lacks(system, *self._arrivals.popleft()):
                # The next audit meets the same fault, and records why it stays.
                with suppress(RefusalError):
                    self._vendor(lack)

    def _certain_lacks(self, system: System, load: Load, item: Item, root: Item | None) -> Iterator[Lack]:
        """Yield a binary's needs that nothing installed has, nor the system. Audits would find one level each."""
        machine = system.machine
        binary = self.plan.facts.get(item.source).for_arch(system.target.arch)
        if binary is None:
            return
        # What is loaded first, by its path, finds its needs beside it.
        first = item if load.request.how in (How.IMPORT, How.LIBRARY) else root
        for entry in binary.imports:
            name = entry.library
            if entry.kind != "import" or self.strategy.is_excluded(name):
                continue
            if machine.files.named(leaf(name)) or system.stock(leaf(name)):
                continue
            if new_process(machine).load(Request(name, How.LIBRARY)).root is None:
                yield Lack(system, load, Fault(Kind.ABSENT, name, (item.source,)), item, first)

    def _is_analysed(self, system: System, trace: Trace, load: Load) -> bool:
        if load.request.how is not How.DORMANT or load.root in trace.products:
            return True
        if self._brings_included(load):
            return True
        # What a sibling links to is loaded there, though nothing in this wheel loads it.
        if any(file.basename.lower() in self._linked_by_others for file in _files_of(load)):
            return True
        return self.strategy.analyses_dormant(_is_program(system, load))

    def _brings_included(self, load: Load) -> bool:
        items = map(self._item, _files_of(load))
        return any(item and item.included for item in items)

    def _supply(self, lack: Lack) -> None:
        machine, fault, strategy = lack.machine, lack.fault, self.strategy
        name, copy = leaf(fault.library), installed_copy(machine, fault)
        inside_dependency = owner_of(machine, lack.load, fault) is not None
        if fault.link == "lookup" and not strategy.serves_find_library and not strategy.is_excluded(name):
            advice = f"ship {name}, and load it by its full path"
            raise RefusalError(f"find_library() sees only the system's libraries; {advice}")
        if strategy.is_excluded(fault.library) and not copy:
            self.plan.assumed[name] = "is excluded"
        elif not fault.chain and name != fault.library and not inside_dependency:
            self._supply_at_path(lack, copy)
        elif copy and (machine.is_own(copy) or not lack.system.is_a("redistributable", name) or not self._has(lack)):
            # Where the search cannot be seen, the code may well choose among several copies.
            if not (fault.doubts or lack.load.condition) and (lack.root or not inside_dependency):
                self._reach(lack, self._as_planned(copy))
        elif not inside_dependency:
            self._vendor(lack)

    def _reach(self, lack: Lack, library: Item | File) -> None:
        """Make a load find a library that is installed already."""
        importer = lack.importer
        if importer is None or self.strategy.can_reach(importer, library):
            self.strategy.reach(lack, library)
            return
        if isinstance(library, File) and not lack.machine.is_own(library):
            reason = f"the path from {importer.name} to {library.name} ({library.owner}) differs for each Python"
            raise RefusalError(f"{reason}; tag the wheel for one, or start the program from a Python entry point")
        source = library.source if isinstance(library, Item) else library
        copy = self.plan.add(source, self.strategy.destination(lack), source.basename, lack.reason)
        self._link(importer, lack.fault.library, lack.fault.link, copy)
        self.strategy.reach(lack, copy)

    def _as_planned(self, file: File) -> Item | File:
        """Return the item, if the plan gives it a place or a name, or else the file as it was before any draft."""
        item = self._drafted.get(file)
        if item is None:
            return file
        if item.added or item.label:
            return item
        return item.source

    def _source(self, lack: Lack) -> File:
        """Return the library of this machine to vendor. One copy of each serves the whole wheel."""
        name = lack.fault.library
        if "." not in leaf(name) and not lack.fault.chain:
            name += lack.machine.target.platform.library_suffix
        architectures = [lack.machine.target.arch]
        if lack.importer:
            architectures = [part.arch for part in lack.importer.slices]
        # Two paths may lead to different libraries of one name.
        key = name if name.startswith("/") else lack.machine.files.fold(leaf(name)), *architectures
        if key not in self._chosen:
            self._chosen[key] = self._search.find(lack.system, name, lack.importer)
        return self._chosen[key]

    def _has(self, lack: Lack) -> bool:
        try:
            return not self.strategy.is_excluded(lack.fault.library) and bool(self._source(lack))
        except RefusalError:
            return False

    def _vendor(self, lack: Lack) -> None:
        source, importer = self._source(lack), lack.importer
        if any(self.strategy.is_excluded(str(path)) for path in (source.name, Path(source.name).resolve())):
            self.plan.assumed[leaf(lack.fault.library)] = "is excluded"
            return
        shared, count = self.strategy.loaded_before(lack, source), len(self.plan.items)
        item = shared or self.plan.add(source, self.strategy.destination(lack), source.basename, lack.reason)
        if len(self.plan.items) > count:
            self._arrivals.append((lack.load, item, lack.root))
        if importer:
            self._link(importer, lack.fault.library, lack.fault.link, item)
        else:
            item.keep_name()
        if not shared:
            self.strategy.reach(lack, item)

    def _link(self, importer: Item, name: str, kind: str, library: Item) -> None:
        """Make an import lead to a vendored library, which gets a hash unless there is a reason against it."""
        importer.links[name] = library
        if not self.strategy.may_edit(importer) or self.strategy.must_keep_name(library, importer, kind):
            library.keep_name()
        if self.options.no_mangle_all or matches(library.name, self.options.no_mangle):
            library.keep_name()
        if library.name.lower() in self._linked_by_others:
            library.keep_name()

    def _supply_at_path(self, lack: Lack, copy: File | None) -> None:
        """Python code loads it by its path, so that is where it goes."""
        relative = lack.machine.files.in_site(lack.fault.library)
        if relative is None or (copy and not lack.machine.is_own(copy)):
            raise RefusalError(f"the code loads {lack.fault.library}, and that path must be corrected")
        folder, _, name = relative.rpartition("/")
        source = item.source if (item := self._item(copy)) else self._source(lack)
        self.plan.add(source, Place("site", folder), name if "." in name else source.basename, lack.reason).keep_name()

    def _separate(self, system: System, trace: Trace, fault: Fault) -> None:
        """Another library of the same name is loaded in place of ours, or ours in its place: rename ours."""
        machine, name = system.machine, leaf(fault.library)
        sides: Iterable[Provider | None] = (fault.rival, fault.file)
        if fault.kind is Kind.SYMBOLS:
            copies = machine.installed_as(name, fault.importer) if machine.is_own(fault.importer) else []
            sides = (file for file in copies if file is not fault.file)
        ours = next((file for file in sides if isinstance(file, File) and machine.is_own(file)), None)
        item = self._item(ours)
        wanted_by_name = machine.files.fold(name) in trace.names_asked or name.lower() in self._linked_by_others
        wanted_by_name |= bool(self.strategy.openers_of(name))
        if item is None or item.added or item.label or (wanted_by_name and fault.kind is Kind.COLLISION):
            return
        users = {(link.importer, link.name) for load in trace.loads for link in load.links if link.provider is ours}
        if fault.importer and ours is not fault.file:
            users.add((fault.importer, fault.library))
        importers = [(found, spelled) for file, spelled in sorted(users, key=str) if (found := self._item(file))]
        if self.options.no_mangle_all or matches(name, self.options.no_mangle) or not importers:
            return
        if not all(self.strategy.may_edit(importer) for importer, _ in importers):
            raise RefusalError(f"renaming {name} would void a signature, and --keep-signed was given")
        if wanted_by_name:
            item = self.plan.add(item.source, item.place, item.name, "")
        # The label sets it apart from a vendored copy of the dependency's library.
        item.label = self.plan.wheel.name.replace("-", "_")
        item.reason = f"another {name} gets loaded in the same process"
        for importer, spelled in importers:
            importer.links[spelled] = item


def _files_of(load: Load) -> list[File]:
    """Return the installed files that a load maps."""
    providers = (load.root, *(link.provider for link in load.links))
    return [provider for provider in providers if isinstance(provider, File)]


def _is_program(system: System, load: Load) -> bool:
    binary = system.machine.binary(load.root) if isinstance(load.root, File) else None
    return bool(binary and binary.program)
