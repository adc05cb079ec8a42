"""Windows: libraries are found through `os.add_dll_directory`, or by being loaded first."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from wheelcheck.binary.pe import PortableExecutable
from wheelcheck.binary.symbols import demangle
from wheelcheck.host import libraries as host
from wheelcheck.loader.trace import How
from wheelcheck.machine.distribution import File
from wheelcheck.repairs.plan import Hook, Item, Place, RefusalError
from wheelcheck.repairs.strategy import Lack, Strategy, matches
from wheelcheck.systems.base import System

_REDIST_FOLDERS = {"x86": "x86", "x86_64": "x64", "arm64": "arm64"}


class WindowsStrategy(Strategy):
    executable_files = False
    serves_find_library = True

    def _pe(self, file: File) -> PortableExecutable:
        binary = self.plan.facts.get(file).for_arch(self.target.arch)
        return binary if isinstance(binary, PortableExecutable) else PortableExecutable(arch=self.target.arch)

    def host_folders(self, name: str, importer: Item | None) -> list[Path]:
        folders = host.variable_folders("PATH")
        if "140" in name:
            pattern = f"{_REDIST_FOLDERS[self.target.arch]}/Microsoft.VC*"
            programs = filter(None, map(os.environ.get, ("ProgramFiles", "ProgramFiles(x86)")))
            studios = (
                found for root in programs for found in Path(root).glob("Microsoft Visual Studio/*/*/VC/Redist/MSVC/*")
            )
            folders += (
                f
                for root in (*host.variable_folders("VCToolsRedistDir"), *sorted(studios))
                for f in sorted(root.glob(pattern))
            )
        return folders

    def choose(self, system: System, name: str, candidates: Iterable[File], importer: Item | None) -> File | None:
        users = [*system.machine.own_binaries, *([importer.source] if importer else [])]
        entries = [(file, e) for file in users for e in self._pe(file).imports if e.library.lower() == name.lower()]
        if system.is_a("redistributable", name) and "140" in name:
            candidates = self._newest_runtime(name, list(candidates), [self._pe(file).linker for file, _ in entries])
        stale = None
        for candidate in candidates:
            lacking = [
                (f, s)
                for f, e in entries
                if importer and f is importer.source
                for s in self._pe(candidate).lacks(e.symbols)
            ]
            if not lacking:
                return candidate
            stale = stale or f"{candidate.name} lacks {demangle(lacking[0][1])}, which {lacking[0][0].basename} imports"
        if stale:
            raise RefusalError(f"{stale}; it is not the build that was linked to, and is not vendored")
        return None

    def _newest_runtime(self, name: str, candidates: list[File], toolsets: list[tuple[int, int]]) -> list[File]:
        def version(file: File) -> tuple[int, ...]:
            return self._pe(file).version or self._pe(file).linker

        needed = max((toolset for toolset in toolsets if toolset[0] == 14), default=(0, 0))
        candidates.sort(key=version, reverse=True)
        if candidates and version(candidates[0])[:2] < needed:
            newest, toolset = (".".join(map(str, v[:2])) for v in (version(candidates[0]), needed))
            raise RefusalError(
                f"the newest {name} here is {newest}, older than toolset {toolset}; pass --add-path with a newer one"
            )
        return [file for file in candidates if version(file)[:2] >= needed]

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
        return self.libs if how is How.IMPORT and self.anchors.before(root.source, None) else root.place

    def must_keep_name(self, lack: Lack) -> bool:
        importer, options = lack.importer, self.options
        assert importer is not None
        existing = not importer.added and not importer.name.lower().endswith((".pyd", ".exe"))
        # A forwarder's text must lie inside the export table, where there is no room for a longer one.
        forwarded = lack.fault.link == "forward"
        return (
            forwarded
            or matches(importer.name, options.include)
            or (existing and options.ignore_existing and not options.with_mangle)
        )

    def reach(self, lack: Lack, library: Item | File) -> None:
        importer, root, how = lack.importer, lack.root, lack.load.request.how
        place = library.place if isinstance(library, Item) else Place.of(library)
        if (
            importer
            and self._pe(importer.source).dependent_load_flags
            and self.may_edit(importer)
            and not importer.rewrite
        ):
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
            raise RefusalError(
                f"{root.name} is a program, and cannot be pointed at {library.owner}; start it"
                " from a Python entry point"
            )
        source = library.source if isinstance(library, Item) else library
        self.plan.add(source, root.place, source.basename, lack.reason).label = None

    def _add_folder(self, hook: Hook, library: Item | File, reason: str) -> None:
        places = [entry.place if isinstance(entry, Item) else Place.of(entry) for entry in (library, *hook.folders)]
        if places[0] not in places[1:]:
            hook.folders[library] = reason

    def include(self, library: Item) -> None:
        for file in self.anchors.everywhere():
            self._add_folder(self.plan.hooks.setdefault(file, Hook()), library, library.reason)
