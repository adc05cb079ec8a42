"""This module repairs wheels for Windows, where a DLL is found through `os.add_dll_directory` or a preload."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from wheelcheck.binary.pe import PortableExecutable
from wheelcheck.binary.symbols import demangle
from wheelcheck.host import libraries as host
from wheelcheck.loader.trace import LoadKind
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.repairs.plan import SITE_PACKAGES, Item, Place, RefusalError, source_of
from wheelcheck.repairs.strategy import MissingLibrary, Strategy
from wheelcheck.systems.base import System

# Every Visual C++ toolset since 2015 is 14.x, and has "140" in the names of its runtime DLLs.
_TOOLSET_MAJOR = 14
_IN_RUNTIME_NAMES = "140"
# From this toolset, std::mutex has a constexpr constructor, which an older msvcp140.dll cannot work with.
_CONSTEXPR_MUTEX = (14, 40)


class WindowsStrategy(Strategy):
    executable_files = False
    serves_find_library = True

    def _pe(self, file: File) -> PortableExecutable:
        """Return what was read from a binary, or an empty record if it is no PE file for this processor."""
        binary = self.plan.facts.get(file).for_arch(self.target.arch)
        if isinstance(binary, PortableExecutable):
            return binary
        return PortableExecutable(arch=self.target.arch)

    def host_folders(self, name: str, importer: Item | None) -> list[Path]:
        folders = host.variable_folders("PATH")
        if _IN_RUNTIME_NAMES in name:
            folders += host.redistributable_folders(self.target)
        return folders

    def choose(self, system: System, name: str, candidates: Iterable[File], importer: Item | None) -> File | None:
        """Return the first candidate that has all the imported symbols; of a Visual C++ runtime, the newest."""
        is_runtime = system.is_a("redistributable", name) and _IN_RUNTIME_NAMES in name
        if is_runtime:
            candidates = sorted(candidates, key=self._version, reverse=True)
        symbols = self._imported_symbols(importer, name)

        mismatches = []
        for candidate in candidates:
            lacking = self._pe(candidate).lacks(symbols)
            if lacking:
                mismatches.append(f"{candidate.name} lacks {demangle(lacking[0])}")
                continue
            if is_runtime:
                self._check_runtime(name, candidate)
            return candidate

        if mismatches and importer:
            reason = "it is not the build that was linked to, and is not vendored"
            raise RefusalError(f"{mismatches[0]}, which {importer.name} imports; {reason}")
        return None

    def _imported_symbols(self, importer: Item | None, library: str) -> tuple[str, ...]:
        if importer is None:
            return ()
        symbols: list[str] = []
        for entry in self._pe(importer.source).imports:
            if entry.library.lower() == library.lower():
                symbols += entry.symbols
        return tuple(symbols)

    def _version(self, runtime: File) -> tuple[int, ...]:
        return self._pe(runtime).version or self._pe(runtime).linker

    def _check_runtime(self, name: str, runtime: File) -> None:
        """Note a runtime that is older than the toolset, and refuse one that is known to crash.

        Microsoft promises nothing of an older runtime, though most such pairs work.
        """
        version = self._version(runtime)[:2]
        toolset = self._newest_toolset_using(name)
        if version >= toolset:
            return
        problem = f"the newest {name} here is {_dotted(version)}, older than toolset {_dotted(toolset)}"
        if name.lower() == "msvcp140.dll" and version < _CONSTEXPR_MUTEX <= toolset:
            raise RefusalError(f"{problem}, whose std::mutex crashes on it; pass --add-path with a newer one")
        self.plan.notes[f"{problem}; no fault is known of that, but a newer one in --add-path is safer"] = None

    def _newest_toolset_using(self, runtime: str) -> tuple[int, ...]:
        newest: tuple[int, ...] = (0, 0)
        for file, _ in self.binaries(self.target):
            binary = self._pe(file)
            uses_runtime = any(entry.library.lower() == runtime.lower() for entry in binary.imports)
            if uses_runtime and binary.linker[0] == _TOOLSET_MAJOR:
                newest = max(newest, binary.linker)
        return newest

    def repairs_dormant(self, *, is_program: bool) -> bool:
        if is_program:
            return self.options.analyze_existing_exes
        return self.options.analyze_existing

    def loaded_before(self, missing: MissingLibrary, source: File) -> Item | None:
        """Return the usual vendored copy for a plug-in, which native code loads after what that code links to."""
        root = missing.root
        if missing.load.request.how is LoadKind.DORMANT and root and not self._pe(root.source).program:
            return self.plan.added_copy(source, self.libs)
        return None

    def destination(self, missing: MissingLibrary) -> Place:
        """Return the usual folder if a patch can run first, or else the root's, which serves the whole chain."""
        root = missing.root
        how = missing.load.request.how
        if root is None or how is LoadKind.LIBRARY:
            return self.libs
        if how is LoadKind.IMPORT and not root.added and self.anchors.is_in_package(root.source):
            return self.libs
        return root.place

    def place_for_included(self, name: str) -> Place:
        """A wheel without packages has no file to patch, so its DLLs go beside its top-level extensions."""
        place = super().place_for_included(name)
        if place == self.libs and not self.anchors.everywhere():
            return SITE_PACKAGES
        return place

    def can_reach(self, importer: Item, library: Item | File) -> bool:
        """Return True, since `reach` itself makes a copy wherever no Python runs first."""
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

    def reach(self, missing: MissingLibrary, library: Item | File) -> None:
        # These flags confine the search, so they go first. The next audit shows whether more is needed.
        importer = missing.importer
        if importer and self._has_load_flags_to_clear(importer):
            importer.rewrite_reason = "its DependentLoadFlags hid the libraries that it needs"
            return

        root = missing.root
        is_beside_root = root is not None and Place.of(library) == root.place
        if missing.load.request.how in (LoadKind.PROGRAM, LoadKind.DORMANT):
            if root and not is_beside_root:
                self._copy_beside(missing, root, library)
        elif missing.fault.link == "lookup":
            # find_library() searches only PATH.
            for hook in self.hooks(missing):
                hook.on_path[library] = missing.reason
        elif missing.fault.legacy:
            # The legacy search does not see added folders.
            self.preload(missing, library)
        elif not is_beside_root:
            for hook in self.hooks(missing):
                _add_folder(hook.folders, library, missing.reason)

    def _has_load_flags_to_clear(self, item: Item) -> bool:
        return bool(self._pe(item.source).dependent_load_flags) and self.may_edit(item) and not item.rewrite_reason

    def _copy_beside(self, missing: MissingLibrary, root: Item, library: Item | File) -> None:
        if isinstance(library, File) and not missing.machine.is_own(library):
            advice = "start it from a Python entry point"
            raise RefusalError(f"{root.name} is a program, and cannot be pointed at {library.owner}; {advice}")
        source = source_of(library)
        self.plan.add(source, root.place, source.basename, missing.reason).keep_name()

    def include(self, machine: Machine, library: Item) -> None:
        for anchor in self.anchors.everywhere():
            _add_folder(self.plan.hook(anchor).folders, library, library.reason)

    def let_open(self, machine: Machine, opener: Item, library: Item) -> None:
        """Put the library on PATH, since LoadLibrary searches neither the added folders nor that of its caller."""
        if library.place.scheme != "site" or self._pe(opener.source).program:
            return
        for hook in self.hooks_of(self.anchors.everywhere()):
            _add_folder(hook.on_path, library, f"since {opener.name} opens it by name")


def _add_folder(libraries: dict[Item | File, str], library: Item | File, reason: str) -> None:
    """Add a library to those whose folders a hook uses, unless another already stands for its folder."""
    if all(Place.of(other) != Place.of(library) for other in libraries):
        libraries[library] = reason


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
