"""Extending a plan with what mends the faults of a trace."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from wheelcheck.loader.blame import installed_copy, owner_of
from wheelcheck.loader.faults import Fault, Kind, Provider
from wheelcheck.loader.trace import How, Load, Trace
from wheelcheck.machine.distribution import File
from wheelcheck.repairs.plan import Item, Place, RefusalError
from wheelcheck.repairs.strategy import Lack, Strategy, matches
from wheelcheck.repairs.supply import Supply
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf


class Planner:
    def __init__(self, strategy: Strategy, architectures: Sequence[str], linked_by_others: frozenset[str]) -> None:
        """`linked_by_others`: the lower-case names that the other wheels of this call import."""
        self.strategy = strategy
        self.plan = strategy.plan
        self.options = strategy.options
        self.supply = Supply(strategy, architectures)
        self._linked_by_others = linked_by_others
        self._chosen: dict[str, File] = {}
        self._drafted: Mapping[File, Item] = {}

    def _item(self, file: Provider | None) -> Item | None:
        if not isinstance(file, File):
            return None
        return self._drafted.get(file) or (self.plan.own(file) if file.owner is self.plan.wheel else None)

    def include(self, system: System) -> None:
        """Vendor what --include names. Raises `RefusalError`."""
        for name in self.options.include:
            if not (
                self.strategy.is_excluded(name) or any(map(system.machine.is_own, system.machine.files.named(name)))
            ):
                source = self.supply.find(system, name, None, insisted=True)
                place = self.strategy.libs if self.strategy.anchors.everywhere() else Place("site", "")
                item = self.plan.add(source, place, source.basename, "--include")
                item.label = None
                self.strategy.include(item)

    def mend(self, system: System, trace: Trace, drafted: Mapping[File, Item]) -> None:
        """`drafted` leads from the files of the machine that was replayed back to the plan."""
        self._drafted = drafted
        for load in trace.loads:
            for fault in load.faults if self._is_analysed(system, trace, load) else ():
                try:
                    if fault.kind is Kind.ABSENT:
                        self._supply(Lack(system, load, fault, self._item(fault.importer), self._item(load.root)))
                    elif fault.kind in (Kind.COLLISION, Kind.SYMBOLS) and not (fault.doubts or load.guard):
                        self._separate(system, trace, fault)
                    elif fault.kind is Kind.NO_FOLDER and system.machine.is_own(load.request.caller):
                        if (folder := system.machine.files.in_site(fault.library)) and not load.guard:
                            self.plan.folders[folder] = None
                    elif fault.kind is Kind.REJECTED and (item := self._item(fault.file)):
                        self.strategy.accept(item, fault)
                except RefusalError as refusal:
                    self.plan.refusals[leaf(fault.library).lower()] = str(refusal)
        for item in self.plan.items.values():
            if item.added and item.label == "" and system.machine.files.fold(item.name) in trace.names_asked:
                item.label = None

    def _is_analysed(self, system: System, trace: Trace, load: Load) -> bool:
        if load.request.how is not How.DORMANT or load.root in trace.products:
            return True
        binary = system.machine.binary(load.root) if isinstance(load.root, File) else None
        return self.strategy.analyses_dormant(bool(binary and binary.program))

    def _supply(self, lack: Lack) -> None:
        machine, fault, strategy = lack.machine, lack.fault, self.strategy
        name, copy = leaf(fault.library), installed_copy(machine, fault)
        inside_dependency = owner_of(machine, lack.load, fault) is not None
        if fault.link == "lookup" and not strategy.serves_find_library and not strategy.is_excluded(name):
            raise RefusalError(
                f"find_library() sees only the system's libraries; ship {name}, and load it by its full path"
            )
        if strategy.is_excluded(fault.library) and not copy:
            self.plan.assumed[name] = None
        elif not fault.chain and name != fault.library and not inside_dependency:
            self._supply_at_path(lack, copy)
        elif copy and (machine.is_own(copy) or not lack.system.is_a("redistributable", name) or not self._has(lack)):
            # Where the search cannot be seen, the code may well choose among several copies.
            if not (fault.doubts or lack.load.guard) and (lack.root or not inside_dependency):
                drafted = self._drafted.get(copy)
                strategy.reach(lack, drafted if drafted and (drafted.added or drafted.label) else copy)
        elif not inside_dependency:
            self._vendor(lack)

    def _source(self, lack: Lack) -> File:
        """One copy of each library serves the whole wheel."""
        name = lack.fault.library
        name += "" if "." in leaf(name) or lack.fault.chain else lack.machine.target.platform.library_suffix
        key = lack.machine.files.fold(leaf(name))
        if key not in self._chosen:
            self._chosen[key] = self.supply.find(lack.system, name, lack.importer)
        return self._chosen[key]

    def _has(self, lack: Lack) -> bool:
        try:
            return not self.strategy.is_excluded(lack.fault.library) and bool(self._source(lack))
        except RefusalError:
            return False

    def _vendor(self, lack: Lack) -> None:
        source, importer, options = self._source(lack), lack.importer, self.options
        shared = self.strategy.loaded_before(lack, source)
        item = shared or self.plan.add(source, self.strategy.destination(lack), source.basename, lack.reason)
        unchangeable = importer is None or not self.strategy.may_edit(importer) or self.strategy.must_keep_name(lack)
        unmangled = options.no_mangle_all or matches(item.name, options.no_mangle)
        if unchangeable or unmangled or item.name.lower() in self._linked_by_others:
            item.label = None
        if importer:
            importer.links[lack.fault.library] = item
        if not shared:
            self.strategy.reach(lack, item)

    def _supply_at_path(self, lack: Lack, copy: File | None) -> None:
        """Python code loads it by its path, so that is where it goes."""
        relative = lack.machine.files.in_site(lack.fault.library)
        if relative is None or (copy and not lack.machine.is_own(copy)):
            raise RefusalError(f"the code loads {lack.fault.library}, and that path must be corrected")
        folder, _, name = relative.rpartition("/")
        source = item.source if (item := self._item(copy)) else self._source(lack)
        self.plan.add(source, Place("site", folder), name if "." in name else source.basename, lack.reason).label = None

    def _separate(self, system: System, trace: Trace, fault: Fault) -> None:
        """Another library of the same name is loaded in place of ours, or ours in its place: rename ours."""
        machine, name = system.machine, leaf(fault.library)
        copies = (file for file in machine.installed_as(name, fault.importer) if file is not fault.file)
        sides = (
            (fault.rival, fault.file)
            if fault.kind is Kind.COLLISION
            else tuple(copies) * machine.is_own(fault.importer)
        )
        ours = next((file for file in sides if isinstance(file, File) and machine.is_own(file)), None)
        item = self._item(ours)
        wanted_by_name = machine.files.fold(name) in trace.names_asked or name.lower() in self._linked_by_others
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
        item.label, item.reason = (
            self.plan.wheel.name.replace("-", "_"),
            f"another {name} gets loaded in the same process",
        )
        for importer, spelled in importers:
            importer.links[spelled] = item
