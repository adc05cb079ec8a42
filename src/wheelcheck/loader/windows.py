"""The Windows loader."""

from __future__ import annotations

import ntpath
from collections.abc import Collection, Iterator
from typing import Any

from wheelcheck.binary.base import Import
from wheelcheck.binary.pe import PortableExecutable
from wheelcheck.loader.doubts import CERTAIN, Doubt, Guard, either
from wheelcheck.loader.extensions import check_library_abis, check_python_symbols
from wheelcheck.loader.faults import Kind, Provider, Toolset, Unseen
from wheelcheck.loader.process import Process
from wheelcheck.loader.trace import How, Load, Request
from wheelcheck.loader.walk import Walk
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.names import leaf, unhashed
from wheelcheck.systems.python_abi import PREFIXES
from wheelcheck.systems.windows import SYSTEM32, SYSTEM_ROOT, WindowsSystem

_NO_IMPORTS = 0x1 | 0x2 | 0x20 | 0x40
_ALTERED, _LOAD_DIR, _APPLICATION, _USER, _SYSTEM32, _DEFAULT = 0x8, 0x100, 0x200, 0x400, 0x800, 0x1000
_SAFE = _LOAD_DIR | _APPLICATION | _USER | _SYSTEM32 | _DEFAULT
_DELAYED = 1 << 32
"""Not a Windows flag: marks the request that stands for a binary's delay-loads."""
_MAX_FORWARDS = 16
_CONDA_FOLDERS = ("Library\\mingw-w64\\bin", "Library\\usr\\bin", "Library\\bin", "Scripts", "bin")


def _with_suffix(name: str) -> str:
    return name.rstrip(".") if "." in leaf(name) else f"{name}.dll"


class WindowsWalk(Walk[PortableExecutable]):
    binary_type = PortableExecutable
    process: WindowsProcess
    system: WindowsSystem
    _top: str | None = None

    def find_root(self) -> Provider | None:
        name, flags = _with_suffix(self.request.name), self.request.flags
        if flags & _DELAYED:
            return self._load_delayed(self.files.get(name))
        if leaf(name) == name:
            found, searched = self._resolve(name, None, flags)
        else:
            absolute = ntpath.isabs(name)
            self._top = ntpath.dirname(self.files.absolute(name)) if absolute else None
            bases = [""] if absolute else [folder for folder, _ in self._folders(flags)]
            paths = (ntpath.split(self.files.absolute(ntpath.join(base, name))) for base in bases)
            found, searched = next(filter(None, (self._look_in(*path) for path in paths)), None), ()
            if found and (first := self.loaded(leaf(name))) and self.request.how is How.LIBRARY:
                self.note_collision(leaf(name), None, first, found)
        self.register(leaf(name), found)
        return self.settle(name, None, found, searched, legacy=not self._sees_added(flags))

    def _load_delayed(self, file: File | None) -> File | None:
        binary = self.binary(file)
        for entry in binary.imports if binary else ():
            # Code asks whether an extension API set is present before it calls one.
            if file and entry.kind == "delay" and not entry.library.lower().startswith(("api-ms-", "ext-ms-")):
                self._import(file, entry, 0)
        return file

    def run(self) -> None:
        super().run()
        if self.request.flags & _DELAYED:
            self.faults = [fault._replace(link="delay") for fault in self.faults]

    def _is_legacy(self, flags: int) -> bool:
        return not flags & _SAFE and not self.process.default_flags

    def _sees_added(self, flags: int) -> bool:
        return bool((flags if flags & _SAFE else self.process.default_flags) & (_USER | _DEFAULT))

    def _folders(self, flags: int) -> Iterator[tuple[str, Guard]]:
        process = self.process
        if self._is_legacy(flags):
            yield (self._top if flags & _ALTERED and self._top else process.application), CERTAIN
            yield from process.dll_directory.items()
            yield from ((SYSTEM32, CERTAIN), (SYSTEM_ROOT, CERTAIN))
            if not process.dll_directory:
                yield process.working_folder, CERTAIN
            for folder in filter(None, process.environ.get("PATH", "").split(";")):
                yield folder.strip('"'), process.path_guard
            return
        if not flags & _SAFE:
            flags = process.default_flags | (_LOAD_DIR if flags & _ALTERED else 0)
        if flags & _LOAD_DIR and self._top:
            yield self._top, CERTAIN
        if flags & (_APPLICATION | _DEFAULT):
            yield process.application, CERTAIN
        if flags & (_USER | _DEFAULT):
            yield from reversed(process.added.items())
            yield from process.dll_directory.items()
        if flags & (_SYSTEM32 | _DEFAULT):
            yield SYSTEM32, CERTAIN

    def _look_in(self, folder: str, name: str) -> Provider | None:
        if file := self.fitting(self.files.find(folder, name)):
            return file
        return self.process.supplied_in(folder, name.lower())

    def _search(self, name: str, flags: int) -> tuple[Provider | None, tuple[str, ...]]:
        searched: dict[str, None] = {}
        for folder, guard in self._folders(flags):
            found = self._look_in(folder, name)
            if found and self.usable(guard):
                return found, (*searched, folder)
            searched[folder] = None
        return None, tuple(searched)

    def _resolve(self, name: str, importer: File | None, flags: int) -> tuple[Provider | None, tuple[str, ...]]:
        plain = name.lower()
        if self.system.is_api_set(plain):
            return Supplied(plain, "system"), ()
        if first := self.loaded(name) or (self.system.is_known(plain) and Supplied(plain, "system")):
            if len(self.files.named(name)) > isinstance(first, File):
                self.note_collision(name, importer, first, self._shipped_within_reach(name, flags))
            return first, ()
        found, searched = self._search(name, flags)
        if isinstance(found, Supplied) and self._is_legacy(flags):
            self.note_collision(name, importer, found, next(iter(self.machine.installed_as(name)), None))
        elif isinstance(found, File) and searched[-1] in self.process.added:
            self._note_unspecified_order(name, importer, found)
        return found or self.anywhere(name, importer), searched

    def _shipped_within_reach(self, name: str, flags: int) -> File | None:
        files = (self.files.find(folder, name) for folder, _ in self._folders(flags))
        return next((file for file in files if file and self.binary(file)), None)

    def _note_unspecified_order(self, name: str, importer: File | None, found: File) -> None:
        for folder in self.process.added:
            rival = self.files.find(folder, name)
            if rival and rival is not found and self.binary(rival):
                self.note_collision(name, importer, found, rival)
                self.process.memo["rival", self.request, found] = rival

    def link(self, file: File, binary: PortableExecutable) -> None:
        if self.request.flags & _NO_IMPORTS:
            return
        for entry in binary.imports:
            if entry.kind == "import":
                self._import(file, entry, binary.dependent_load_flags or self.request.flags, binary)
                self._check_promises(file, binary, entry.library)
        check_library_abis(self, file, binary)

    def _import(self, file: File, entry: Import, flags: int, binary: PortableExecutable | None = None) -> None:
        name = _with_suffix(entry.library)
        found, searched = self._resolve(name, file, flags)
        confined = bool(binary and binary.dependent_load_flags)
        detail = None if found else self._why_unseen(name, flags, confined)
        legacy = not self._sees_added(flags)
        found = self.settle(entry.library, file, found, searched, link=entry.kind, detail=detail, legacy=legacy)
        self.register(name, found)
        if isinstance(found, File):
            self._bind(file, entry, found, flags, _MAX_FORWARDS)
        elif found and found.origin == "python" and name.lower() in (self.system.python_dll, self.system.stable_dll):
            named = (symbol for symbol in entry.symbols if symbol.startswith(PREFIXES))
            check_python_symbols(self, file, named, library=entry.library, link=entry.kind)

    def _why_unseen(self, name: str, flags: int, confined: bool) -> Unseen | None:
        if confined:
            return Unseen.CONFINED
        if self.request.how is How.PROGRAM:
            return Unseen.PROGRAM
        if self._is_legacy(flags):
            return Unseen.LEGACY_SEARCH
        if any(self.files.find(folder, name) for folder in self.process.environ.get("PATH", "").split(";") if folder):
            return Unseen.ONLY_ON_PATH
        return None

    def _bind(self, file: File, entry: Import, provider: File, flags: int, forwards: int) -> None:
        exporter = self.binary(provider)
        if exporter is None:
            return
        key = file, entry.library, entry.kind, provider
        if key not in self.process.memo or entry.kind == "forward":
            self.process.memo[key] = exporter.lacks(entry.symbols)
        if lacking := self.process.memo[key]:
            rival = self.binary(self.process.memo.get(("rival", self.request, provider)))
            unspecified = rival is not None and not rival.lacks(entry.symbols)
            doubts = frozenset({Doubt("Windows searches added folders in no specified order")} if unspecified else ())
            self.fault(
                Kind.SYMBOLS, entry.library, file, file=provider, symbols=lacking, link=entry.kind, doubts=doubts
            )
        if exporter.forwarders and forwards:
            self._follow_forwarders(provider, exporter, entry.symbols, flags, forwards - 1)

    def _follow_forwarders(
        self, file: File, binary: PortableExecutable, symbols: tuple[str, ...], flags: int, forwards: int
    ) -> None:
        """A forwarder's target is loaded only if that export is imported."""
        wanted: dict[str, list[str]] = {}
        for text in filter(None, map(binary.forwarders.get, symbols)):
            library, _, symbol = text.rpartition(".")
            wanted.setdefault(_with_suffix(library), []).append(symbol)
        for name, names in wanted.items():
            found, searched = self._resolve(name, file, flags)
            found = self.settle(name, file, found, searched, link="forward", legacy=not self._sees_added(flags))
            self.register(name, found)
            if isinstance(found, File):
                self._bind(file, Import(name, tuple(names), "forward"), found, flags, forwards)

    def _check_promises(self, file: File, binary: PortableExecutable, name: str) -> None:
        """Imports that bind here and now, and are faults all the same."""
        found, plain, own = self.loaded(name), name.lower(), self.machine.is_own(file)
        if own and isinstance(found, File) and self.system.is_a("debug", plain):
            self.fault(Kind.DEBUG, name, file, file=found)
        tied = own and isinstance(found, Supplied) and plain == self.system.python_dll
        if tied and not (self.machine.target.pinned or self.system.has_several_builds):
            self.fault(Kind.WRONG_PYTHON, name, file)
        if isinstance(found, File) and (own or self.machine.is_own(found)) and unhashed(plain) == "msvcp140.dll":
            runtime = self.binary(found)
            # Only Microsoft's linker puts the toolset's version here; the others write less than any runtime.
            if runtime and binary.linker[0] == 14 and (runtime.version or runtime.linker)[:2] < binary.linker:
                toolset = Toolset((runtime.version or runtime.linker)[:2], binary.linker)
                self.fault(Kind.OLD_RUNTIME, name, file, file=found, detail=toolset)


class WindowsProcess(Process):
    walk_type = WindowsWalk
    system: WindowsSystem

    def __init__(self, machine: Machine, system: WindowsSystem) -> None:
        super().__init__(machine, system)
        # A venv's python.exe only launches the base interpreter.
        self.application = self.files.base_prefix
        self.added: dict[str, Guard] = {}
        self.dll_directory: dict[str, Guard] = {}
        self.default_flags = 0
        self._additions: list[str] = []
        self._delaying: list[File] = []

    def supplied_in(self, folder: str, name: str) -> Provider | None:
        place = self.files.key(folder)
        if place == self.files.key(SYSTEM32):
            return self.system.in_system32(name)
        if place == self.files.key(self.files.base_prefix) and name in self.system.beside_python:
            return Supplied(name, "python")
        return None

    def system_has(self, path: str) -> bool:
        folder, name = ntpath.split(self.files.absolute(path))
        standard = (
            SYSTEM32,
            SYSTEM_ROOT,
            *(ntpath.join(self.files.base_prefix, part) for part in ("DLLs", "Lib", "libs")),
        )
        is_folder = self.files.key(path) in map(self.files.key, standard)
        return is_folder or self.supplied_in(folder, name.lower()) is not None

    def extension_request(self, path: str) -> Request:
        return Request(path, How.IMPORT, _DEFAULT | _LOAD_DIR if self.machine.target.python >= (3, 8) else _ALTERED)

    def ctypes_request(self, name: str, mode: int | None, winmode: int | None) -> Request:
        if winmode is not None or self.machine.target.python < (3, 8):
            return Request(name, How.LIBRARY, winmode or 0)
        if leaf(name) == name:
            return Request(name, How.LIBRARY, _DEFAULT)
        return Request(self.absolute(name), How.LIBRARY, _DEFAULT | _LOAD_DIR)

    def cffi_request(self, name: str, flags: int) -> Request:
        return self.ctypes_request(name, None, flags or (0 if leaf(name) == name else None))

    def find_library(self, name: str) -> str | None:
        for folder in filter(None, self.environ.get("PATH", "").split(";")):
            for path in (ntpath.join(folder, name), ntpath.join(folder, f"{name}.dll")):
                if self.files.get(path) or self.system_has(path):
                    return path
        return None

    def standard_libraries(self, module: str) -> Collection[str]:
        return self.system.standard_libraries(module)

    def add_folder(self, folder: str) -> str:
        folder = self.files.absolute(folder)
        self._additions.append(folder)
        self.added[folder] = either(self.added.pop(folder, None), self.context)
        self.doubtful |= bool(self.context)
        return folder

    def remove_folder(self, cookie: str) -> None:
        if cookie in self._additions:
            self._additions.remove(cookie)
        if cookie in self.added and cookie not in self._additions:
            if self.context <= self.added[cookie]:
                del self.added[cookie]
            else:
                self.added[cookie] |= self.context
                self.doubtful = True

    def set_dll_directory(self, folder: str | None) -> None:
        self.dll_directory = {self.absolute(folder): self.context} if folder else {}
        self.doubtful |= bool(self.context)

    def set_default_search(self, flags: int) -> None:
        self.default_flags = flags

    def for_program(self, program: File) -> Process:
        process = WindowsProcess(self.machine, self.system)
        process.application = self.files.folder_of(program)
        return process

    def load(self, request: Request) -> Load:
        if request.how is How.DORMANT and not request.flags:
            request = request._replace(flags=_DEFAULT | _LOAD_DIR)
        return super().load(request)

    def committed(self, walk: Walk[Any], guard: Guard) -> None:
        for file in filter(self.machine.is_own, walk.brought):
            binary = walk.binary(file)
            if binary and not guard and any(entry.kind == "delay" for entry in binary.imports):
                self._delaying.append(file)

    def finish(self) -> None:
        how = self.loads[-1].request.how if self.loads else How.LIBRARY
        while self._delaying:
            path = self.files.path_of(self._delaying.pop())
            self.load(Request(path, how if how in (How.DORMANT, How.PROGRAM) else How.LIBRARY, _DELAYED))


def start(machine: Machine) -> Process:
    process = WindowsProcess(machine, WindowsSystem(machine))
    for name in (process.system.python_dll, process.system.stable_dll, "vcruntime140.dll"):
        process.modules[name] = Supplied(name, "python"), CERTAIN
    if machine.setup.host and machine.setup.host.conda:
        for folder in _CONDA_FOLDERS:
            process.add_folder(ntpath.join(machine.files.prefix, folder))
    return process
