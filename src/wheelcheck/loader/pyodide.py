"""This module models Emscripten's dynamic loader, as Pyodide drives it.

Take `_ext.so`, which needs `libcore.so`. The library is sought in `LD_LIBRARY_PATH` and in the run path of `_ext.so`
itself, and is instantiated first. An import names no library, and how it is bound depends on its kind:

- A function that is only called is looked up at its first call. If nothing defines it, the load succeeds, and the
  call ends the runtime.
- An address (`GOT.mem`, `GOT.func`) must be known as soon as the module is instantiated. There is one table of
  addresses for the whole process, so any module that was instantiated earlier may define it.
- Anything else, such as an exception tag, must be a global symbol.
"""

from __future__ import annotations

import posixpath
from typing import Any

from wheelcheck.binary.wasm import External, Wasm, WasmImport
from wheelcheck.loader.doubts import PathCondition, either
from wheelcheck.loader.extensions import check_library_abis
from wheelcheck.loader.faults import Fault, FaultKind, Provider, Pythons, Rejection, Unseen
from wheelcheck.loader.process import Process
from wheelcheck.loader.state import LoaderState
from wheelcheck.loader.trace import Link, Request
from wheelcheck.loader.walk import Walk
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.pyodide import JAVASCRIPT_EXCEPTIONS, WASM_EXCEPTIONS, PyodideSystem, main_symbols
from wheelcheck.systems.python_abi import was_ever_exported

_ORIGIN = "$ORIGIN"
_ADDRESS_MODULES = ("GOT.mem", "GOT.func")
_KNOWN_MODULES = ("env", "wasi_snapshot_preview1", *_ADDRESS_MODULES)


def libs_folder(distribution: Distribution) -> str:
    """Returns the folder of site-packages that an ABI without run paths searches for a wheel's libraries."""
    return distribution.filename.partition("-")[0] + ".libs"


class PyodideWalk(Walk[Wasm]):
    binary_type = Wasm
    process: PyodideProcess
    system: PyodideSystem
    passes_over_misfits = False

    def __init__(self, process: LoaderState, request: Request, *, hopeful: bool) -> None:
        super().__init__(process, request, hopeful=hopeful)
        self.needs: dict[File, list[Provider | None]] = {}

    # Finding.

    def find_root(self) -> Provider | None:
        return self._need(self.request.name, None)

    def link(self, file: File, binary: Wasm) -> None:
        self.needs[file] = [self._need(entry.library, file) for entry in binary.imports]
        if binary.shared_memory:
            self.reject(file, Rejection.SHARED_MEMORY)
        elif any(entry.module not in _KNOWN_MODULES for entry in binary.undefined):
            self.reject(file, Rejection.FOREIGN_IMPORT)
        check_library_abis(self, file, binary)

    def _need(self, name: str, importer: File | None) -> Provider | None:
        found, searched = self._search(name, importer)
        # Pyodide itself loads every .so file as it installs a wheel, with no search path but the usual one.
        if found is None and not self.request.name.endswith(".so"):
            found = self.anywhere(name, importer)
        found = found or self.system.assumed(name)
        reason = None
        if found is None:
            reason = self._why_unseen(name, importer)
        found = self.settle(name, importer, found, searched, detail=reason)
        if not self.system.abi.has_run_paths:
            self.register(name, found)
        return found

    def _search(self, name: str, importer: File | None) -> tuple[Provider | None, list[str]]:
        if name.startswith("/"):
            return self.fitting(self.files.get(name)), []
        if self.system.abi.has_run_paths:
            # Libraries are known by their paths, so one that is loaded already must still be found.
            if "/" in name:
                return None, []
            folders = [*self.process.library_path(), *self._run_path(importer)]
        elif self.loaded(name):
            return self.loaded(name), []
        elif importer is None:
            # The installer has loaded every .so file, and noted each under its plain name too.
            copies = self.machine.installed_as(name)
            if not copies:
                return None, []
            return copies[0], []
        else:
            folders = self._installer_folders(self.chain(importer)[0])

        searched = []
        for folder in dict.fromkeys(folders):
            searched.append(self.files.absolute(folder))
            file = self.files.get(f"{folder}/{name}")
            if file:
                return self.fitting(file), searched
        return None, searched

    def _run_path(self, importer: File | None) -> list[str]:
        binary = self.binary(importer)
        if importer is None or binary is None:
            return []
        folders: list[str] = []
        for path in binary.runtime_paths:
            if path.startswith(_ORIGIN):
                path = self.files.folder_of(importer) + path.removeprefix(_ORIGIN)
            folders += filter(None, path.split(":"))
        return folders

    def _installer_folders(self, root: File) -> list[str]:
        """Returns where `loadPackage` looks on an ABI without run paths. That includes all that is below the root."""
        below_root = [self.files.folder_of(root)]
        for folder in below_root:
            for name, file in self.files.entries(folder).items():
                if file is None:
                    below_root.append(posixpath.join(folder, name))
        return [f"{self.files.site}/{libs_folder(root.owner)}", *self.process.library_path(), *below_root]

    def _why_unseen(self, name: str, importer: File | None) -> Unseen | None:
        binary = self.binary(importer)
        if importer is None or binary is None:
            return None
        if not self.system.abi.has_run_paths:
            return Unseen.NO_RUN_PATHS if binary.runtime_paths else None
        if any("${ORIGIN}" in path for path in binary.runtime_paths):
            return Unseen.BRACED_ORIGIN
        for parent in self.chain(importer)[:-1]:
            if any(self.files.get(f"{folder}/{name}") for folder in self._run_path(parent)):
                return Unseen.RUNPATH_NOT_INHERITED
        if self.files.find(self.files.folder_of(importer), name):
            return Unseen.NOT_BESIDE_IMPORTER
        return None

    # Binding.

    def in_order(self) -> list[Provider | None]:
        """Returns the root and all that it needs, in the order of instantiation: each library before its importer."""
        order = []
        seen = {self.root}
        stack = [(self.root, iter(self._needs_of(self.root)))]
        while stack:
            member, remaining = stack[-1]
            for needed in remaining:
                if needed not in seen:
                    seen.add(needed)
                    stack.append((needed, iter(self._needs_of(needed))))
                    break
            else:
                order.append(member)
                stack.pop()
        return order

    def _needs_of(self, member: Provider | None) -> list[Provider | None]:
        if not isinstance(member, File):
            return []
        return self.needs.get(member) or self.process.needs.get(member, [])

    def bind(self) -> None:
        order = self.in_order()
        # Any symbol may belong to a library that is absent, damaged or known only by name.
        opaque = not all(map(self.binary, order))
        files = [member for member in order if isinstance(member, File)]
        global_files = [file for file, condition in self.process.global_scope.items() if self.usable(condition)]
        earlier = [file for file, condition in self.process.mapped.items() if self.usable(condition)]
        for index, file in enumerate(files):
            binary = self.binary(file)
            if binary is None or file not in self.needs:
                continue
            # Without run paths, the installer also lets addresses wait until the whole load is over.
            instantiated = files[: index + 1] if self.system.abi.has_run_paths else files
            unbound = []
            for entry in binary.undefined:
                if entry.module not in _KNOWN_MODULES or self.system.may_define(entry.name):
                    continue
                if entry.module in _ADDRESS_MODULES:
                    scope = [*instantiated, *earlier]
                elif entry.kind == External.FUNCTION:
                    scope = [*files, *global_files]
                else:
                    scope = global_files
                if not self._is_defined(file, entry, scope, files) and not entry.weak:
                    unbound.append(entry)
            self._check_signatures(file, binary)
            self._report(file, unbound, opaque)

    def _is_defined(self, file: File, entry: WasmImport, scope: list[File], own_load: list[File]) -> bool:
        for member in scope:
            exporter = self.binary(member)
            if exporter and entry.name in exporter.exports:
                link = Link(file, member.basename, member, "symbols")
                if member not in own_load and link not in self.links:
                    self.links.append(link)
                return True
        return False

    def _check_signatures(self, file: File, binary: Wasm) -> None:
        """Reports functions of the main module that are imported with another type, which the engine refuses."""
        signatures = main_symbols(self.system.abi)
        wrong = []
        for entry in binary.undefined:
            actual = signatures.get(entry.name)
            if entry.signature and actual and actual != entry.signature:
                wrong.append(entry.name)
        if wrong:
            main = Supplied("the main module", "system")
            self.fault(FaultKind.SYMBOLS, "", file, file=main, symbols=tuple(wrong), detail=Unseen.OTHER_SIGNATURE)

    def _report(self, file: File, unbound: list[WasmImport], opaque: bool) -> None:
        needed_at_load = {entry.name for entry in unbound if not entry.signature}
        groups: dict[tuple[FaultKind, str, Unseen | None], dict[str, None]] = {}
        for entry in unbound:
            link = "import" if entry.name in needed_at_load else "lazy"
            if entry.name.startswith((*JAVASCRIPT_EXCEPTIONS, *WASM_EXCEPTIONS)):
                groups.setdefault((FaultKind.SYMBOLS, link, Unseen.OTHER_EXCEPTIONS), {})[entry.name] = None
            elif was_ever_exported(entry.name):
                groups.setdefault((FaultKind.NOT_IN_PYTHON, link, None), {})[entry.name] = None
            elif not opaque:
                groups.setdefault((FaultKind.SYMBOLS, link, None), {})[entry.name] = None

        libraries = [member for member in self.needs[file] if isinstance(member, File)]
        for (kind, link, reason), names in groups.items():
            symbols = tuple(names)
            if kind is FaultKind.NOT_IN_PYTHON:
                self.fault(kind, "", file, symbols=symbols, link=link, detail=Pythons((self.machine.target.build,)))
            elif len(libraries) == 1 and reason is None:
                self.fault(kind, libraries[0].basename, file, file=libraries[0], symbols=symbols, link=link)
            else:
                self.fault(kind, "", file, symbols=symbols, link=link, detail=reason)


class PyodideProcess(Process):
    walk_type = PyodideWalk
    rtld_global = 0x100
    rtld_noload = 0x4
    rtld_nodelete = 0x1000

    def __init__(self, machine: Machine, system: PyodideSystem) -> None:
        super().__init__(machine, system)
        self.global_scope: dict[File, PathCondition] = {}
        self.needs: dict[File, list[Provider | None]] = {}

    def committed(self, walk: Walk[Any], condition: PathCondition) -> None:
        assert isinstance(walk, PyodideWalk)
        self.needs |= walk.needs
        if walk.request.flags & self.rtld_global:
            for member in walk.in_order():
                if isinstance(member, File):
                    self.global_scope[member] = either(self.global_scope.get(member), condition)

    def could_be_supplied(self, fault: Fault) -> bool:
        return fault.kind is FaultKind.SYMBOLS and fault.file is None and fault.detail is None

    def library_path(self) -> list[str]:
        """Returns the folders of LD_LIBRARY_PATH."""
        value = self.environ.get("LD_LIBRARY_PATH")
        if not isinstance(value, str):
            return []
        return [folder for folder in value.split(":") if folder]

    def find_library(self, name: str) -> str | None:
        """Looks where CPython does under Emscripten, which is LD_LIBRARY_PATH."""
        for folder in self.library_path():
            for path in (f"{folder}/lib{name}.so", f"{folder}/lib{name}.wasm"):
                if self.files.get(path):
                    return path
        return None


def start(machine: Machine) -> Process:
    return PyodideProcess(machine, PyodideSystem(machine))
