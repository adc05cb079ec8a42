"""Repairs for Windows, where libraries are found through `os.add_dll_directory`, or by being loaded first."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from wheelcheck.binary.pe import PortableExecutable
from wheelcheck.binary.symbols import demangle
from wheelcheck.host import libraries as host
from wheelcheck.loader.trace import How
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.repairs.plan import Hook, Item, Place, RefusalError
from wheelcheck.repairs.strategy import Lack, Strategy
from wheelcheck.systems.base import System

_CONSTEXPR_MUTEX = 14, 40


class WindowsStrategy(Strategy):
    executable_files = False
    serves_find_library = True

    def _pe(self, file: File) -> PortableExecutable:
        binary = self.plan.facts.get(file).for_arch(self.target.arch)
        return binary if isinstance(binary, PortableExecutable) else PortableExecutable(arch=self.target.arch)

    def host_folders(self, name: str, importer: Item | None) -> list[Path]:
        return [*host.variable_folders("PATH"), *(host.redistributable_folders(self.target) if "140" in name else ())]

    def choose(self, system: System, name: str, candidates: Iterable[File], importer: Item | None) -> File | None:
        is_runtime = system.is_a("redistributable", name) and "140" in name
        if is_runtime:
            candidates = sorted(candidates, key=self._version, reverse=True)
        imports = self._pe(importer.source).imports if importer else ()
        symbols = tuple(s for entry in imports if entry.library.lower() == name.lower() for s in entry.symbols)
        stale = None
        for candidate in candidates:
            if not (lacking := self._pe(candidate).lacks(symbols)):
                if is_runtime:
                    self._check_runtime(name, candidate)
                return candidate
            stale = stale or f"{candidate.name} lacks {demangle(lacking[0])}"
        if stale and importer:
            reason = "it is not the build that was linked to, and is not vendored"
            raise RefusalError(f"{stale}, which {importer.name} imports; {reason}")
        return None

    def _version(self, runtime: File) -> tuple[int, ...]:
        return self._pe(runtime).version or self._pe(runtime).linker

    def _check_runtime(self, name: str, runtime: File) -> None:
        """Microsoft promises nothing of a runtime that is older than the toolset, though most such pairs work."""
        users = (self._pe(file) for file, _ in self.binaries(self.target))
        toolsets = (pe.linker for pe in users if any(entry.library.lower() == name.lower() for entry in pe.imports))
        version, toolset = self._version(runtime)[:2], max((t for t in toolsets if t[0] == 14), default=(0, 0))
        if version < toolset:
            older, newer = (".".join(map(str, numbers)) for numbers in (version, toolset))
            said = f"the newest {name} here is {older}, older than toolset {newer}"
            if name.lower() == "msvcp140.dll" and version < _CONSTEXPR_MUTEX <= toolset:
                raise RefusalError(f"{said}, whose std::mutex crashes on it; pass --add-path with a newer one")
            self.plan.notes[f"{said}; no fault is known of that, but a newer one in --add-path is safer"] = None

    def analyses_dormant(self, program: bool) -> bool:
        return self.options.analyze_existing_exes if program else self.options.analyze_existing

    def loaded_before(self, lack: Lack, source: File) -> Item | None:
        """A plug-in is loaded by the wheel's native code, after what that code links to."""
        plugin = lack.load.request.how is How.DORMANT and lack.root and not self._pe(lack.root.source).program
        return self.plan.items.get((source, self.libs, True)) if plugin else None

    def destination(self, lack: Lack) -> Place:
        """Beside the root where no Python runs first: its folder serves the whole chain."""
        root, how = lack.root, lack.load.request.how
        if root is None or how is How.LIBRARY:
            return self.libs
        patchable = how is How.IMPORT and not root.added and self.anchors.is_in_package(root.source)
        return self.libs if patchable else root.place

    def place_for_included(self, name: str) -> Place:
        """A wheel without packages has no file to patch, so its DLLs go beside its top-level extensions."""
        place = super().place_for_included(name)
        if place == self.libs and not self.anchors.everywhere():
            return Place("site", "")
        return place

    def can_reach(self, importer: Item, library: Item | File) -> bool:
        """`reach` makes a copy wherever no Python runs first."""
        return True

    def must_keep_name(self, library: Item, importer: Item, link: str) -> bool:
        options = self.options
        # A forwarder's text must lie inside the export table, where there is no room for a longer one.
        if link == "forward":
            return True
        # An import library names its DLL, for whoever links to it later.
        if options.include_imports and library.origin and host.beside(library.origin, ".lib"):
            return True
        is_existing_dll = not importer.added and not importer.name.lower().endswith((".pyd", ".exe"))
        return is_existing_dll and options.ignore_existing and not options.with_mangle

    def reach(self, lack: Lack, library: Item | File) -> None:
        importer, root, how = lack.importer, lack.root, lack.load.request.how
        place = Place.of(library)
        confined = importer and self._pe(importer.source).dependent_load_flags and self.may_edit(importer)
        if importer and confined and not importer.rewrite:
            importer.rewrite = "its DependentLoadFlags hid the libraries that it needs"
        elif how in (How.PROGRAM, How.DORMANT):
            if root and place != root.place:
                self._copy_beside(lack, root, library)
        elif lack.fault.link == "lookup":
            for hook in self.hooks(lack):
                hook.on_path[library] = lack.reason
        elif lack.fault.legacy:
            self.preload(lack, library)
        elif not (root and place == root.place):
            for hook in self.hooks(lack):
                self._add_folder(hook, library, lack.reason)

    def _copy_beside(self, lack: Lack, root: Item, library: Item | File) -> None:
        if isinstance(library, File) and not lack.machine.is_own(library):
            advice = "start it from a Python entry point"
            raise RefusalError(f"{root.name} is a program, and cannot be pointed at {library.owner}; {advice}")
        source = library.source if isinstance(library, Item) else library
        self.plan.add(source, root.place, source.basename, lack.reason).keep_name()

    def _add_folder(self, hook: Hook, library: Item | File, reason: str) -> None:
        places = [Place.of(entry) for entry in (library, *hook.folders)]
        if places[0] not in places[1:]:
            hook.folders[library] = reason

    def include(self, machine: Machine, library: Item) -> None:
        for file in self.anchors.everywhere():
            self._add_folder(self.plan.hooks.setdefault(file, Hook()), library, library.reason)

    def let_open(self, machine: Machine, opener: Item, library: Item) -> None:
        """LoadLibrary searches PATH, and neither the added folders nor that of its caller."""
        if library.place.scheme != "site" or self._pe(opener.source).program:
            return
        anchors: list[File | None] = [*self.anchors.everywhere()] or [None]
        for anchor in anchors:
            hook = self.plan.hooks.setdefault(anchor, Hook())
            if library.place not in map(Place.of, hook.on_path):
                hook.on_path[library] = f"since {opener.name} opens it by name"
