"""This module extends a plan with what fixes the faults of an audit.

Suppose that `app/_ext.pyd` links to `core.dll`, which links to `codec.dll`, and the wheel has neither:

1. The audit of the input has one fault: `core.dll` is absent. No installed wheel has a copy, so `Vendoring` finds one
   on this machine, plans to copy it to `app.libs`, and points the extension's import at the copy.
2. The strategy makes the load find that folder. On Windows it plans a patch of `app/__init__.py`, and on Linux it
   would plan a run path.
3. The import table of the new `core.dll` names `codec.dll`, which is vendored at once. Otherwise each level of such a
   chain would cost one more audit.
4. The pipeline builds the plan and audits the draft. `Planner.extend` finds nothing to add, so the plan is final.

| fault | fix |
|---|---|
| a library is absent, and an installed wheel has a copy | make the load find that copy |
| a library is absent, and Python code loads it by its path | put it at that path |
| any other library is absent | vendor it |
| another library of the same name is loaded | rename the wheel's own (`name_clashes`) |
| the code adds a folder that is not there | create the folder |
| the loader refuses a file | rewrite the file, if the strategy knows how |

A fault that cannot be fixed is recorded in `Plan.refusals`, and its reason becomes the hint of the finding.
"""

from __future__ import annotations

from collections.abc import Mapping

from wheelcheck.binary.elf import Elf
from wheelcheck.loader.blame import installed_copy, owner_of
from wheelcheck.loader.faults import Fault, FaultKind, Provider
from wheelcheck.loader.start import system_of
from wheelcheck.loader.trace import Load, LoadKind, Request, Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.repairs.includes import Includes
from wheelcheck.repairs.library_search import LibrarySearch, NotFoundError
from wheelcheck.repairs.name_clashes import NameClashes
from wheelcheck.repairs.opened_by_name import keep_opened_names, vendor_companions
from wheelcheck.repairs.plan import Item, Place, Refusal, RefusalError, source_of
from wheelcheck.repairs.strategy import MissingLibrary, Strategy
from wheelcheck.repairs.vendoring import Vendoring
from wheelcheck.replay.entry_points import is_extension
from wheelcheck.rules import Examination
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf


class Planner:
    """A planner grows one strategy's plan.

    `linked_by_others` are the lower-case names that the other wheels of the call import.
    """

    def __init__(self, strategy: Strategy, linked_by_others: frozenset[str]) -> None:
        self.strategy = strategy
        self.plan = strategy.plan
        self.options = strategy.options
        self._search = LibrarySearch(strategy)
        self._linked_by_others = linked_by_others
        self._name_clashes = NameClashes(strategy, linked_by_others, self._item)
        self.start_over()

    def start_over(self) -> None:
        """Forget all that was planned."""
        self.strategy.start_over()
        self._includes = Includes(self.strategy, self._search)
        self._vendoring = Vendoring(self.strategy, self._search, self._linked_by_others)
        self._drafted: Mapping[File, Item] = {}
        self._has_begun = False
        self._has_included = False
        self._vendored_from_tables: set[str] = set()

    def plan_from_tables(self, machine: Machine) -> None:
        """Vendor what the extensions link to and nothing has, going by their import tables and not by a replay."""
        system = system_of(machine)
        self._begin()
        for file in machine.own_binaries:
            if is_extension(machine, file) and machine.binary(file):
                self._vendoring.queue(self.plan.own(file), Request(machine.files.path_of(file), LoadKind.IMPORT))
        self._complete(system)
        for item in self.plan.items.values():
            self._vendored_from_tables.update(item.links)

    def tables_misled(self, examination: Examination, drafted: Mapping[File, Item]) -> bool:
        """Return whether `plan_from_tables` may have vendored a library that the process has anyway.

        That is so if a loaded file of another name has the library's SONAME, which only a replay shows.
        """
        loaded: set[File] = set()
        for load in examination.trace.loads:
            loaded.update(_files_of(load))
        for file in loaded:
            binary = examination.machine.binary(file)
            is_vendored = file in drafted and drafted[file].added
            if isinstance(binary, Elf) and binary.soname in self._vendored_from_tables and not is_vendored:
                return True
        return False

    def extend(self, examination: Examination, drafted: Mapping[File, Item]) -> bool:
        """Plan for the faults of an examination, and return whether the plan has grown. Raises `RefusalError`.

        `drafted` leads from the examined files back to the plan.
        """
        system = system_of(examination.machine)
        trace = examination.trace
        state_before = self.plan.state()
        self._drafted = drafted
        self._begin()

        for load in trace.loads:
            if not self._is_to_be_repaired(system, trace, load):
                continue
            for fault in load.faults:
                try:
                    self._fix(system, trace, load, fault)
                except RefusalError as refusal:
                    self._record_refusal(system, load, fault, refusal)
            self._link_to_included(load)
        self._complete(system)

        # Python code that asks for a vendored library would not find it under a hashed name.
        for item in self.plan.added():
            if not item.label and system.machine.files.fold(item.name) in trace.names_asked:
                item.keep_name()
        return self.plan.state() != state_before

    def _item(self, file: Provider | None) -> Item | None:
        """Return the item that an examined file stands for, or None if the file is not this wheel's."""
        if not isinstance(file, File):
            return None
        if file in self._drafted:
            return self._drafted[file]
        if file.owner is self.plan.wheel:
            return self.plan.own(file)
        return None

    # What is planned whatever the faults are.

    def _begin(self) -> None:
        """Plan, once, what the options ask for whatever the audit finds."""
        if not self._has_begun:
            self._has_begun = True
            self.strategy.begin()
            self._includes.add_data()

    def _complete(self, system: System) -> None:
        """Plan what no load shows: the needs of new libraries, --include, and what binaries open by name."""
        self._vendoring.vendor_needs_of_queued(system)

        # This comes after what is linked to, so that a library which is both is shipped once, and with a hash.
        if not self._has_included:
            self._has_included = True
            self._vendor_needs_of(system, self._includes.add_libraries(system))
            self._includes.set_variables()

        # What a companion needs may have companions of its own.
        while companions := vendor_companions(self.strategy, self._search, system):
            self._vendor_needs_of(system, companions)

        keep_opened_names(self.strategy, system.machine)
        self._includes.make_findable(system.machine)

    def _vendor_needs_of(self, system: System, libraries: list[Item]) -> None:
        """Vendor what these libraries need, although no load is known to bring them."""
        for library in libraries:
            self._vendoring.queue(library, Request(library.name, LoadKind.DORMANT))
        self._vendoring.vendor_needs_of_queued(system)

    def _link_to_included(self, load: Load) -> None:
        """Record the imports that found an included library under its plain name, so that it can get a hash."""
        for link in load.links:
            if not isinstance(link.provider, File):
                continue
            library = self._drafted.get(link.provider)
            if library is None or not (library.included and library.added):
                continue
            importer = self._item(link.importer)
            if importer is None:
                library.keep_name()
            elif library not in importer.links.values():
                self._vendoring.link(importer, link.name, link.kind, library)

    # Which faults are fixed, and how.

    def _is_to_be_repaired(self, system: System, trace: Trace, load: Load) -> bool:
        """Return whether to fix the faults of a load. Only those of a binary that nothing loads may be left."""
        if load.request.how is not LoadKind.DORMANT or load.root in trace.products:
            return True
        if self._brings_included(load):
            return True
        # What a sibling links to is loaded there, though nothing in this wheel loads it.
        if any(file.basename.lower() in self._linked_by_others for file in _files_of(load)):
            return True
        return self.strategy.repairs_dormant(is_program=_is_program(system, load))

    def _brings_included(self, load: Load) -> bool:
        for file in _files_of(load):
            item = self._item(file)
            if item and item.included:
                return True
        return False

    def _fix(self, system: System, trace: Trace, load: Load, fault: Fault) -> None:
        """Plan the fix for one fault, if its kind has one. Raises `RefusalError`."""
        machine = system.machine
        if fault.kind is FaultKind.ABSENT:
            missing = MissingLibrary(system, load, fault, self._item(fault.importer), self._item(load.root))
            if not self.strategy.drop_import(missing, trace):
                self._supply(missing)
        elif fault.kind in (FaultKind.COLLISION, FaultKind.SYMBOLS):
            if _is_certain(load, fault):
                self._name_clashes.rename_ours(machine, trace, fault)
        elif fault.kind is FaultKind.NO_FOLDER:
            folder = machine.files.in_site(fault.library)
            if folder and machine.is_own(load.request.caller) and not load.condition:
                self.plan.folders[folder] = None
        elif fault.kind is FaultKind.REJECTED:
            item = self._item(fault.file)
            if item:
                self.strategy.fix_rejected(item, fault)

    def _record_refusal(self, system: System, load: Load, fault: Fault, refusal: RefusalError) -> None:
        name = leaf(fault.library)
        if isinstance(refusal, NotFoundError) and self.options.ignore_missing_dependencies:
            self.plan.assumed[name] = "was not found"
            return
        demanded = self._is_demanded(system, load, fault)
        earlier = self.plan.refusals.get(name.lower())
        if earlier and earlier.demanded:
            demanded = True
        self.plan.refusals[name.lower()] = Refusal(str(refusal), demanded)

    def _is_demanded(self, system: System, load: Load, fault: Fault) -> bool:
        """Return whether a flag asked for the repair of a binary that nothing loads, of which the audit only warns."""
        if load.request.how is not LoadKind.DORMANT or not fault.fatal:
            return False
        if _is_program(system, load):
            is_asked_for = self.options.analyze_existing_exes
        else:
            is_asked_for = self.options.analyze_existing
        return is_asked_for or self._brings_included(load)

    # Absent libraries.

    def _supply(self, missing: MissingLibrary) -> None:
        """Plan for an absent library. Raises `RefusalError`."""
        fault = missing.fault
        name = leaf(fault.library)
        if fault.link == "lookup" and not self.strategy.serves_find_library and not self.strategy.is_excluded(name):
            advice = f"ship {name}, and load it by its full path"
            raise RefusalError(f"find_library() sees only the system's libraries; {advice}")

        copy = installed_copy(missing.machine, fault)
        is_inside_dependency = owner_of(missing.machine, missing.load, fault) is not None
        is_loaded_by_path = not fault.chain and name != fault.library
        if self.strategy.is_excluded(fault.library) and not copy:
            self.plan.assumed[name] = "is excluded"
        elif is_loaded_by_path and not is_inside_dependency:
            self._supply_at_path(missing, copy)
        elif copy and not self._prefers_vendoring(missing, copy):
            # Where the search cannot be seen, the code may well choose among several copies.
            if _is_certain(missing.load, fault) and (missing.root or not is_inside_dependency):
                self._reach_installed(missing, self._as_planned(copy))
        elif not is_inside_dependency:
            self._vendoring.vendor(missing)

    def _prefers_vendoring(self, missing: MissingLibrary, copy: File) -> bool:
        """Return whether the copy is a dependency's Visual C++ runtime, and this machine has one to vendor."""
        if missing.machine.is_own(copy):
            return False
        if not missing.system.is_a("redistributable", leaf(missing.fault.library)):
            return False
        return self._vendoring.can_vendor(missing)

    def _supply_at_path(self, missing: MissingLibrary, copy: File | None) -> None:
        """Put a library at the path by which Python code loads it."""
        relative = missing.machine.files.in_site(missing.fault.library)
        if relative is None or (copy and not missing.machine.is_own(copy)):
            raise RefusalError(f"the code loads {missing.fault.library}, and that path must be corrected")
        shipped = self._item(copy)
        if shipped:
            source = shipped.source
        else:
            source = self._vendoring.source_for(missing)
        folder, _, name = relative.rpartition("/")
        if "." not in name:
            # The code leaves it to the loader to add the suffix.
            name = source.basename
        self.plan.add(source, Place("site", folder), name, missing.reason).keep_name()

    def _reach_installed(self, missing: MissingLibrary, library: Item | File) -> None:
        """Make a load find a library that is installed already, or else a second copy that is within its reach."""
        importer = missing.importer
        if importer is None or self.strategy.can_reach(importer, library):
            self.strategy.reach(missing, library)
            return
        if isinstance(library, File) and not missing.machine.is_own(library):
            reason = f"the path from {importer.name} to {library.name} ({library.owner}) differs for each Python"
            raise RefusalError(f"{reason}; tag the wheel for one, or start the program from a Python entry point")
        source = source_of(library)
        copy = self.plan.add(source, self.strategy.destination(missing), source.basename, missing.reason)
        self._vendoring.link(importer, missing.fault.library, missing.fault.link, copy)
        self.strategy.reach(missing, copy)

    def _as_planned(self, file: File) -> Item | File:
        """Return the item, if the plan gives it a place or a name, or else the file as it was before any draft."""
        item = self._drafted.get(file)
        if item is None:
            return file
        if item.added or item.label:
            return item
        return item.source


def _is_certain(load: Load, fault: Fault) -> bool:
    return not fault.doubts and not load.condition


def _files_of(load: Load) -> list[File]:
    """Return the installed files that a load maps."""
    providers = [load.root] + [link.provider for link in load.links]
    return [provider for provider in providers if isinstance(provider, File)]


def _is_program(system: System, load: Load) -> bool:
    if not isinstance(load.root, File):
        return False
    binary = system.machine.binary(load.root)
    return binary is not None and binary.program
