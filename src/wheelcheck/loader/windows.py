"""This module models the Windows loader.

Take `import app._ext`, where `app/_ext.pyd` imports `core.dll`, which imports `codec.dll`. Both DLLs lie in `app/lib`:

1. A name is first compared with the API sets, the loaded modules and the KnownDLLs. If any package has loaded a
   `core.dll` before, that one is used, wherever it came from.
2. Otherwise the flags of the load choose the folders. For `import`, those are `app/`, Python's folder, the folders
   given to `os.add_dll_directory()`, and System32. The same folders serve the whole chain. So the import works if
   `app/lib` was added. A DLL's own folder adds nothing: `codec.dll` is not found merely by lying beside `core.dll`.
3. Each import descriptor is bound to the one DLL that it names. The search does not go on if that DLL lacks a function.

A load without search flags, such as a delay-load, uses the legacy search: it sees PATH, and not the added folders.
"""

from __future__ import annotations

import ntpath
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from wheelcheck.binary.base import Import
from wheelcheck.binary.pe import PortableExecutable
from wheelcheck.loader.doubts import CERTAIN, Doubt, PathCondition, either
from wheelcheck.loader.extensions import check_library_abis, check_python_symbols
from wheelcheck.loader.faults import FaultKind, Provider, Rejection, Toolset, Unseen
from wheelcheck.loader.paths import has_root
from wheelcheck.loader.process import Process
from wheelcheck.loader.state import LoaderState
from wheelcheck.loader.trace import Load, LoadKind, Request
from wheelcheck.loader.walk import Walk
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.names import leaf, unhashed
from wheelcheck.systems.python_abi import PREFIXES
from wheelcheck.systems.windows import SYSTEM32, SYSTEM_ROOT, WindowsSystem, is_too_old_for, runtime_release
from wheelcheck.target.platforms import WINDOWS

# The flags of LoadLibraryExW.
_DONT_RESOLVE_IMPORTS = 0x1
_AS_DATA = 0x2 | 0x20 | 0x40
_ALTERED_SEARCH_PATH = 0x8
_SEARCH_LOAD_DIR = 0x100
_SEARCH_APPLICATION_DIR = 0x200
_SEARCH_USER_DIRS = 0x400
_SEARCH_SYSTEM32 = 0x800
_SEARCH_DEFAULT_DIRS = 0x1000
_ANY_SEARCH_FLAG = 0x1F00
_DELAYED = 1 << 32
"""This is not a flag of Windows. It marks the request that stands for all of a binary's delay-loads."""

_MAX_FORWARDS = 16
_CONDA_FOLDERS = ("Library\\mingw-w64\\bin", "Library\\usr\\bin", "Library\\bin", "Scripts", "bin")


class _Found(NamedTuple):
    provider: Provider | None
    searched: tuple[str, ...] = ()


def _with_suffix(name: str) -> str:
    """Adds `.dll` to a name without an extension. A final dot means that the file has none."""
    if "." in leaf(name):
        return name.rstrip(".")
    return f"{name}.dll"


class WindowsWalk(Walk[PortableExecutable]):
    binary_type = PortableExecutable
    process: WindowsProcess
    system: WindowsSystem

    def __init__(self, process: LoaderState, request: Request, *, hopeful: bool) -> None:
        super().__init__(process, request, hopeful=hopeful)
        self._root_folder: str | None = None
        """This is the folder of the file that is loaded, if it was given by its full path."""
        self._rivals: dict[File, File] = {}
        """For a DLL in an added folder, this gives one of the same name in another added folder."""

    def run(self) -> None:
        super().run()
        if self.request.flags & _DELAYED:
            self.faults = [fault._replace(link="delay") for fault in self.faults]

    # Finding.

    def find_root(self) -> Provider | None:
        name = _with_suffix(self.request.name)
        flags = self.request.flags
        if flags & _DELAYED:
            return self._load_delayed_imports(name)
        if self._are_invalid(flags, name):
            self.fault(FaultKind.INVALID_FLAGS, name, None)
            return None
        if leaf(name) == name:
            found = self._resolve(name, None, flags)
        else:
            found = _Found(self._open_path(name, flags))
        # A file that is mapped as data is no module, and serves no later import.
        if not flags & _AS_DATA:
            self.register(leaf(name), found.provider)
        return self.settle(name, None, found.provider, found.searched, legacy=not self._sees_added_folders(flags))

    def _are_invalid(self, flags: int, name: str) -> bool:
        if flags & _ALTERED_SEARCH_PATH and flags & _ANY_SEARCH_FLAG:
            return True
        return bool(flags & _SEARCH_LOAD_DIR) and not has_root(WINDOWS, name)

    def _open_path(self, path: str, flags: int) -> Provider | None:
        if has_root(WINDOWS, path):
            self._root_folder = ntpath.dirname(self.files.absolute(path))
            candidates = [path]
        else:
            candidates = [ntpath.join(folder, path) for folder, _ in self._folders(flags)]
        for candidate in candidates:
            folder, name = ntpath.split(self.files.absolute(candidate))
            found = self._look_in(folder, name)
            if found is None:
                continue
            # A load by path brings in a second file of a loaded name, and later imports still get the first.
            first = self.loaded(name)
            if first and self.request.how is LoadKind.LIBRARY:
                self.note_collision(leaf(path), None, first, found)
            return found
        return None

    def _load_delayed_imports(self, path: str) -> File | None:
        file = self.files.get(path)
        binary = self.binary(file)
        if file is None or binary is None:
            return file
        for entry in binary.imports:
            # Code asks whether an API set is present before it calls one.
            if entry.kind == "delay" and not entry.library.lower().startswith(("api-ms-", "ext-ms-")):
                self._import(file, entry, flags=0)
        return file

    def _is_legacy(self, flags: int) -> bool:
        return not flags & _ANY_SEARCH_FLAG and not self.process.default_flags

    def _search_flags(self, flags: int) -> int:
        """Returns the flags that choose the folders, which are the process's default if the call gives none."""
        if flags & _ANY_SEARCH_FLAG:
            return flags
        if flags & _ALTERED_SEARCH_PATH:
            return self.process.default_flags | _SEARCH_LOAD_DIR
        return self.process.default_flags

    def _sees_added_folders(self, flags: int) -> bool:
        return bool(self._search_flags(flags) & (_SEARCH_USER_DIRS | _SEARCH_DEFAULT_DIRS))

    def _folders(self, flags: int) -> list[tuple[str, PathCondition]]:
        """Returns the folders that a search tries, in order, each with the doubts that its presence rests on."""
        if self._is_legacy(flags):
            return self._legacy_folders(flags)
        flags = self._search_flags(flags)
        folders = []
        if flags & _SEARCH_LOAD_DIR and self._root_folder:
            folders.append((self._root_folder, CERTAIN))
        if flags & (_SEARCH_APPLICATION_DIR | _SEARCH_DEFAULT_DIRS):
            folders.append((self.process.application, CERTAIN))
        if flags & (_SEARCH_USER_DIRS | _SEARCH_DEFAULT_DIRS):
            folders += reversed(self.process.added.items())
            folders += self.process.dll_directory.items()
        if flags & (_SEARCH_SYSTEM32 | _SEARCH_DEFAULT_DIRS):
            folders.append((SYSTEM32, CERTAIN))
        return folders

    def _legacy_folders(self, flags: int) -> list[tuple[str, PathCondition]]:
        process = self.process
        first = process.application
        if flags & _ALTERED_SEARCH_PATH and self._root_folder:
            first = self._root_folder
        folders = [(first, CERTAIN), *process.dll_directory.items(), (SYSTEM32, CERTAIN), (SYSTEM_ROOT, CERTAIN)]
        # SetDllDirectory takes the current folder out of the search.
        if not process.dll_directory:
            folders.append((process.working_folder, CERTAIN))
        folders += [(folder.strip('"'), process.path_variable_doubts) for folder in process.path_folders()]
        return folders

    def _look_in(self, folder: str, name: str) -> Provider | None:
        return self.fitting(self.files.find(folder, name)) or self.process.supplied_in(folder, name.lower())

    def _resolve(self, name: str, importer: File | None, flags: int) -> _Found:
        """Finds the DLL that a name without a folder stands for."""
        plain = name.lower()
        if self.system.is_api_set(plain):
            return _Found(Supplied(plain, "system"))

        first = self.loaded(name)
        if first is None and self.system.is_known_dll(plain):
            first = Supplied(plain, "system")
        if first:
            if any(copy is not first for copy in self.files.named(name)):
                self.note_collision(name, importer, first, self._shipped_within_reach(name, flags))
            return _Found(first)

        found, searched = self._search(name, flags)
        if isinstance(found, Supplied) and self._is_legacy(flags):
            # System32 comes before PATH, on which a package may have put its own copy.
            copies = self.machine.installed_as(name)
            if copies:
                self.note_collision(name, importer, found, copies[0])
        elif isinstance(found, File) and searched[-1] in self.process.added:
            self._note_unspecified_order(name, importer, found)
        return _Found(found or self.anywhere(name, importer), searched)

    def _search(self, name: str, flags: int) -> _Found:
        searched: dict[str, None] = {}
        for folder, condition in self._folders(flags):
            found = self._look_in(folder, name)
            if found and self.usable(condition):
                return _Found(found, (*searched, folder))
            searched[folder] = None
        return _Found(None, tuple(searched))

    def _shipped_within_reach(self, name: str, flags: int) -> File | None:
        for folder, _ in self._folders(flags):
            file = self.files.find(folder, name)
            if self.binary(file):
                return file
        return None

    def _note_unspecified_order(self, name: str, importer: File | None, found: File) -> None:
        for folder in self.process.added:
            rival = self.files.find(folder, name)
            if rival and rival is not found and self.binary(rival):
                self.note_collision(name, importer, found, rival)
                self._rivals[found] = rival

    def _why_unseen(self, name: str, flags: int, *, confined: bool) -> Unseen | None:
        if confined:
            return Unseen.CONFINED
        if self.request.how is LoadKind.PROGRAM:
            return Unseen.PROGRAM
        if self._is_legacy(flags):
            return Unseen.LEGACY_SEARCH
        if any(self.files.find(folder, name) for folder in self.process.path_folders()):
            return Unseen.ONLY_ON_PATH
        return None

    # Binding.

    def link(self, file: File, binary: PortableExecutable) -> None:
        if self.request.flags & (_DONT_RESOLVE_IMPORTS | _AS_DATA):
            return
        if binary.demands_signature and not binary.signed:
            self.reject(file, Rejection.INTEGRITY_CHECK)
        # DependentLoadFlags replace the search for this file's own imports.
        flags = binary.dependent_load_flags or self.request.flags
        for entry in binary.imports:
            # The loader passes over a descriptor without functions, and does not load its DLL.
            if entry.kind == "import" and entry.symbols:
                self._import(file, entry, flags, confined=bool(binary.dependent_load_flags))
                self._check_promises(file, binary, entry)
        check_library_abis(self, file, binary)

    def _import(self, file: File, entry: Import, flags: int, *, confined: bool = False) -> None:
        name = _with_suffix(entry.library)
        found, searched = self._resolve(name, file, flags)
        reason = None
        if found is None:
            reason = self._why_unseen(name, flags, confined=confined)
        legacy = not self._sees_added_folders(flags)
        found = self.settle(entry.library, file, found, searched, link=entry.kind, detail=reason, legacy=legacy)
        self.register(name, found)

        if isinstance(found, File):
            self._bind(file, entry, found, flags, _MAX_FORWARDS)
        elif found and found.origin == "python" and name.lower() in (self.system.python_dll, self.system.stable_dll):
            names = [symbol for symbol in entry.symbols if symbol.startswith(PREFIXES)]
            check_python_symbols(self, file, names, library=entry.library, link=entry.kind)

    def _bind(self, file: File, entry: Import, provider: File, flags: int, forwards_left: int) -> None:
        exporter = self.binary(provider)
        if exporter is None:
            return
        # Every fork of the process binds the same tables again, and a large one has thousands of names.
        key = entry, provider
        if key not in self.process.memo:
            self.process.memo[key] = exporter.lacks(entry.symbols)
        lacking = self.process.memo[key]
        if lacking:
            doubts = CERTAIN
            rival = self.binary(self._rivals.get(provider))
            if rival and not rival.lacks(entry.symbols):
                doubts = frozenset({Doubt("Windows searches added folders in no specified order")})
            self.fault(
                FaultKind.SYMBOLS, entry.library, file, file=provider, symbols=lacking, link=entry.kind, doubts=doubts
            )
        if exporter.forwarders and forwards_left:
            self._follow_forwarders(provider, exporter, entry.symbols, flags, forwards_left - 1)

    def _follow_forwarders(
        self, file: File, binary: PortableExecutable, symbols: Sequence[str], flags: int, forwards_left: int
    ) -> None:
        """Loads the DLLs that the imported exports forward to. Those of other exports are not loaded."""
        wanted: dict[str, list[str]] = {}
        for symbol in symbols:
            if symbol in binary.forwarders:
                library, _, target = binary.forwarders[symbol].rpartition(".")
                wanted.setdefault(_with_suffix(library), []).append(target)
        legacy = not self._sees_added_folders(flags)
        for name, targets in wanted.items():
            found, searched = self._resolve(name, file, flags)
            found = self.settle(name, file, found, searched, link="forward", legacy=legacy)
            self.register(name, found)
            if isinstance(found, File):
                self._bind(file, Import(name, tuple(targets), "forward"), found, flags, forwards_left)

    # Imports that bind here and now, and are faults all the same.

    def _check_promises(self, file: File, binary: PortableExecutable, entry: Import) -> None:
        name = entry.library
        found = self.loaded(name)
        if isinstance(found, File) and unhashed(name) == "msvcp140.dll":
            self._check_runtime(file, binary, name, found)
        if not self.machine.is_own(file):
            return

        if isinstance(found, File) and self.system.is_a("debug", name):
            self.fault(FaultKind.DEBUG, name, file, file=found)
        if isinstance(found, Supplied) and name.lower() == self.system.python_dll:
            if not self.machine.target.pinned and not self.system.has_several_builds:
                self.fault(FaultKind.WRONG_PYTHON, name, file)
        elif isinstance(found, Supplied):
            newer = self.system.newer_functions(name, entry.symbols)
            if newer and not self.system.assumed(name):
                self.fault(FaultKind.NEWER_FUNCTION, name, file, symbols=newer)

    def _check_runtime(self, file: File, binary: PortableExecutable, name: str, found: File) -> None:
        runtime = self.binary(found)
        is_ours = self.machine.is_own(file) or self.machine.is_own(found)
        if is_ours and runtime and is_too_old_for(runtime, binary):
            toolset = Toolset(runtime_release(runtime), binary.linker)
            self.fault(FaultKind.OLD_RUNTIME, name, file, file=found, detail=toolset)


class WindowsProcess(Process):
    walk_type = WindowsWalk
    system: WindowsSystem

    def __init__(self, machine: Machine, system: WindowsSystem) -> None:
        super().__init__(machine, system)
        # A venv's python.exe only launches the base interpreter.
        self.application = self.files.base_prefix
        self.added: dict[str, PathCondition] = {}
        """These are the folders of AddDllDirectory, oldest first."""
        self.dll_directory: dict[str, PathCondition] = {}
        """This is the one folder of SetDllDirectory, if there is one."""
        self.default_flags = 0
        self._additions: list[str] = []
        """These calls of AddDllDirectory are still in force. A folder stays until all of its calls are undone."""
        self._delaying: list[File] = []

    def path_folders(self) -> list[str]:
        return [folder for folder in self.environ.get("PATH", "").split(";") if folder]

    def supplied_in(self, folder: str, name: str) -> Provider | None:
        """Returns the DLL of this lower-case name that Windows or Python has in a folder."""
        place = self.files.key(folder)
        if place == self.files.key(SYSTEM32):
            return self.system.in_system32(name)
        if place == self.files.key(self.files.base_prefix) and name in self.system.beside_python:
            return Supplied(name, "python")
        return None

    def system_has(self, path: str) -> bool:
        of_python = [ntpath.join(self.files.base_prefix, part) for part in ("DLLs", "Lib", "libs")]
        if self.files.key(path) in map(self.files.key, (SYSTEM32, SYSTEM_ROOT, *of_python)):
            return True
        folder, name = ntpath.split(self.files.absolute(path))
        return self.supplied_in(folder, name.lower()) is not None

    def extension_request(self, path: str) -> Request:
        if self.machine.target.python < (3, 8):
            return Request(path, LoadKind.IMPORT, _ALTERED_SEARCH_PATH)
        return Request(path, LoadKind.IMPORT, _SEARCH_DEFAULT_DIRS | _SEARCH_LOAD_DIR)

    def ctypes_request(self, name: str, mode: int | None, winmode: int | None) -> Request:
        if winmode is not None or self.machine.target.python < (3, 8):
            return Request(name, LoadKind.LIBRARY, winmode or 0)
        if leaf(name) == name:
            return Request(name, LoadKind.LIBRARY, _SEARCH_DEFAULT_DIRS)
        return Request(self.absolute(name), LoadKind.LIBRARY, _SEARCH_DEFAULT_DIRS | _SEARCH_LOAD_DIR)

    def cffi_request(self, name: str, flags: int) -> Request:
        # Without flags, cffi treats a path as ctypes does, and gives a bare name the legacy search.
        if not flags and leaf(name) != name:
            return self.ctypes_request(name, None, None)
        return self.ctypes_request(name, None, flags)

    def find_library(self, name: str) -> str | None:
        for folder in self.path_folders():
            for path in (ntpath.join(folder, name), ntpath.join(folder, f"{name}.dll")):
                if self.files.get(path) or self.system_has(path):
                    return path
        return None

    def standard_libraries(self, module: str) -> Collection[str]:
        return self.system.standard_libraries(module)

    def add_folder(self, folder: str) -> str:
        folder = self.files.absolute(folder)
        self._additions.append(folder)
        self.added[folder] = either(self.added.pop(folder, None), self.path_condition)
        self.doubtful |= bool(self.path_condition)
        return folder

    def remove_folder(self, cookie: str) -> None:
        if cookie in self._additions:
            self._additions.remove(cookie)
        if cookie not in self.added or cookie in self._additions:
            return
        if self.path_condition <= self.added[cookie]:
            del self.added[cookie]
        else:
            # The folder is removed only under a condition, so from now on it only may be there.
            self.added[cookie] |= self.path_condition
            self.doubtful = True

    def set_dll_directory(self, folder: str | None) -> None:
        self.dll_directory = {}
        if folder:
            self.dll_directory[self.absolute(folder)] = self.path_condition
        self.doubtful |= bool(self.path_condition)

    def set_default_search(self, flags: int) -> None:
        self.default_flags = flags

    def for_program(self, program: File) -> Process:
        process = WindowsProcess(self.machine, self.system)
        process.application = self.files.folder_of(program)
        return process

    def load(self, request: Request) -> Load:
        if request.how is LoadKind.DORMANT and not request.flags:
            request = request._replace(flags=_SEARCH_DEFAULT_DIRS | _SEARCH_LOAD_DIR)
        return super().load(request)

    def committed(self, walk: Walk[Any], condition: PathCondition) -> None:
        if condition:
            return
        for file in walk.brought:
            binary = walk.binary(file)
            if binary and self.machine.is_own(file) and any(entry.kind == "delay" for entry in binary.imports):
                self._delaying.append(file)

    def finish(self) -> None:
        how = LoadKind.LIBRARY
        if self.loads and self.loads[-1].request.how in (LoadKind.DORMANT, LoadKind.PROGRAM):
            how = self.loads[-1].request.how
        while self._delaying:
            self.load(Request(self.files.path_of(self._delaying.pop()), how, _DELAYED))


def start(machine: Machine) -> Process:
    process = WindowsProcess(machine, WindowsSystem(machine))
    for name in (process.system.python_dll, process.system.stable_dll, "vcruntime140.dll"):
        process.modules[name] = Supplied(name, "python"), CERTAIN
    if machine.setup.host and machine.setup.host.conda:
        for folder in _CONDA_FOLDERS:
            process.add_folder(ntpath.join(machine.files.prefix, folder))
    return process
