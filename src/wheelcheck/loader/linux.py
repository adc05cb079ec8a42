"""The Linux loaders: glibc's ld.so, and musl's where it differs."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from wheelcheck.binary.elf import Elf
from wheelcheck.binary.symbols import nearest
from wheelcheck.loader.doubts import CERTAIN, Guard, either
from wheelcheck.loader.extensions import check_library_abis, check_python_symbols
from wheelcheck.loader.faults import Fault, Kind, Provider, Rejection, SymbolVersions, Unseen
from wheelcheck.loader.linux_wants import Wants, wants_of
from wheelcheck.loader.process import RTLD_LAZY, Process
from wheelcheck.loader.trace import How, Link
from wheelcheck.loader.walk import Walk
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.linux import PACKED_RELOCATIONS, SPARE_STATIC_TLS, LinuxSystem, home_of
from wheelcheck.systems.names import leaf
from wheelcheck.systems.python_abi import was_ever_exported

_DEFAULT_FOLDERS = "the system's library folders"
_SYSTEM_FOLDERS = ("/lib", "/usr/lib")


class LinuxWalk(Walk[Elf]):
    binary_type = Elf
    process: LinuxProcess
    system: LinuxSystem

    def find_root(self) -> Provider | None:
        self.needs: dict[File, list[Provider | None]] = {}
        return self._need(self.request.name, None)

    def _expand(self, path: str, holder: File | None) -> str:
        origin = self.files.folder_of(holder) if holder else f"{self.files.base_prefix}/bin"
        return self.files.absolute(path.replace("${ORIGIN}", origin).replace("$ORIGIN", origin))

    def _folders(self, importer: File | None) -> Iterator[str]:
        glibc, own = self.system.policy is not None, self.binary(importer)
        if glibc and own and own.runpath is not None:
            yield from (self._expand(path, importer) for path in own.runpath)
            return
        for holder in reversed(self.chain(importer)):
            binary = self.binary(holder)
            if binary and (binary.runpath is None or not glibc):
                yield from (self._expand(path, holder) for path in binary.runpath or binary.rpath)

    def _search(self, name: str, importer: File | None) -> tuple[Provider | None, list[str]]:
        searched = []
        for folder in dict.fromkeys(self._folders(importer)):
            searched.append(folder)
            if file := self.fitting(self.files.find(folder, name)):
                return file, searched
        # A dependency is chosen for an up-to-date system, and may need what only a later tag promises.
        later = importer and not self.machine.is_own(importer) and self.system.is_promised_later(name)
        found = self.system.in_default_folders(name) or (Supplied(name, "system") if later else None)
        return found, [*searched, _DEFAULT_FOLDERS]

    def _need(self, name: str, importer: File | None) -> Provider | None:
        searched: list[str] = []
        found: Provider | None
        if "/" in name:
            path = self._expand(name, importer)
            from_system = self.system.in_default_folders(leaf(path)) if path.startswith(_SYSTEM_FOLDERS) else None
            found = self.fitting(self.files.get(path)) or from_system or self.system.assumed(name)
        elif found := self.loaded(name):
            if len(self.files.named(name)) > isinstance(found, File):
                self.note_collision(name, importer, found, self._search(name, importer)[0])
                self.misfit = None
        else:
            found, searched = self._search(name, importer)
        own = self.binary(importer)
        inherited = own and own.runpath is None and any(b and b.runpath for b in map(self.binary, self.chain(importer)))
        detail = Unseen.RUNPATH_NOT_INHERITED if inherited else None
        found = self.settle(name, importer, found or self.anywhere(name, importer), searched, detail=detail)
        if "/" not in name:
            self.register(name, found)
        if (binary := self.binary(found)) and binary.soname and self.system.policy is not None:
            self.register(binary.soname, found)
        return found

    def link(self, file: File, binary: Elf) -> None:
        policy = self.system.policy
        names = [*(entry.library for entry in binary.imports), *(binary.filters if policy else ())]
        providers = {name: self._need(name, file) for name in names}
        self.needs[file] = list(providers.values())
        if detail := self._rejection(file, binary):
            self.fault(Kind.REJECTED, file.basename, self.brought[file], file=file, detail=detail)
        check_library_abis(self, file, binary)
        if not (policy and self._is_held_to_tag(file)):
            return
        needs = dict(binary.version_needs)
        if binary.packed_relocations and not detail:
            # An older glibc passes over these relocations, and the library crashes.
            needs["libc.so.6"] = (*needs.get("libc.so.6", ()), PACKED_RELOCATIONS)
        for name in dict.fromkeys((*needs, *providers)):
            provider = providers.get(name) or self.loaded(name)
            if isinstance(provider, Supplied) and provider.origin == "system":
                beyond = tuple(policy.beyond(needs.get(name, ())))
                forbidden = policy.forbidden(name, (r.name for r in binary.undefined if r.library == name))
                if beyond or forbidden:
                    self.fault(Kind.TOO_NEW, name, file, symbols=tuple(forbidden), detail=SymbolVersions(beyond))

    def _is_held_to_tag(self, file: File) -> bool:
        return self.machine.is_own(file) and not self.system.host

    def _rejection(self, file: File, binary: Elf) -> Rejection | None:
        glibc, how = self.system.policy is not None, self.request.how
        if not binary.page_size:
            return Rejection.MISALIGNED_SEGMENT
        if glibc and _hides_packed_relocations(binary):
            return Rejection.UNDECLARED_RELR
        if how is How.PROGRAM:
            return None
        if glibc and binary.executable_stack and not binary.program:
            return Rejection.EXECUTABLE_STACK
        if self.dormant:
            # It may be meant for a program, or for LD_PRELOAD.
            return None
        if not glibc:
            return Rejection.STATIC_TLS_ON_MUSL if binary.static_tls else None
        if binary.linked_as_program:
            return Rejection.PROGRAM
        if binary.no_dlopen:
            return Rejection.NO_DLOPEN
        if binary.static_tls and SPARE_STATIC_TLS - binary.static_tls < self._static_tls_taken(file):
            return Rejection.TOO_MUCH_STATIC_TLS
        return None

    def _static_tls_taken(self, newcomer: File) -> int:
        """A library that did not fit has taken nothing."""
        certain = (file for file, guard in self.process.mapped.items() if guard <= self.process.context)
        taken = 0
        for file in dict.fromkeys((*certain, *self.needs)):
            if file is not newcomer and (binary := self.binary(file)) and taken + binary.static_tls <= SPARE_STATIC_TLS:
                taken += binary.static_tls
        return taken

    def scope(self, root: Provider | None) -> list[Provider | None]:
        """An object and all that it needs, breadth first."""
        scope = [root]
        seen = {root}
        for member in scope:
            if isinstance(member, File):
                fresh = [p for p in self.needs.get(member) or self.process.needs.get(member, []) if p not in seen]
                seen.update(fresh)
                scope += fresh
        return scope

    def bind(self) -> None:
        if not self.needs:
            return
        local = self.scope(self.root)
        scope = [*(member for member, guard in self.process.global_scope.items() if self.usable(guard)), *local]
        exporters = [
            (member, binary) for member in scope if isinstance(member, File) and (binary := self.binary(member))
        ]
        system = {member.name for member in scope if isinstance(member, Supplied)}
        # With a library absent or known only by name, any symbol without a version might be its.
        complete = all(m.origin == "system" if isinstance(m, Supplied) else self.binary(m) for m in local)
        for file in self.needs:
            if binary := self.binary(file):
                self._bind_file(file, binary, exporters, system, complete)

    @property
    def _binds_lazily(self) -> bool:
        return bool(self.request.flags & RTLD_LAZY) and self.request.how is not How.PROGRAM

    def _bind_python(self, file: File, wants: Wants, scope: list[tuple[File, Elf]], opaque: bool) -> None:
        def defined_elsewhere(name: str) -> bool:
            return (opaque and not was_ever_exported(name)) or any(binary.has_export(name) for _, binary in scope)

        deferred = wants.lazily_of_python if self._binds_lazily else frozenset()
        check_python_symbols(self, file, wants.of_python - deferred, defined_elsewhere=defined_elsewhere)
        check_python_symbols(self, file, deferred, link="lazy", defined_elsewhere=defined_elsewhere)

    def _bind_to_system(self, file: File, name: str, system: set[str], complete: bool) -> bool:
        """Whether the system defines a symbol without a version, if only in a later release than is promised."""
        home, policy = self.system.home_of(name, system), self.system.policy
        if home and policy and complete and self._is_held_to_tag(file):
            too_new = not self.system.is_promised(home)
            if too_new or policy.forbidden(home.library, (name,)):
                detail = SymbolVersions((home.version,) * too_new)
                self.fault(Kind.TOO_NEW, home.library, file, symbols=(name,), detail=detail)
        return home is not None

    def _bind_file(
        self, file: File, binary: Elf, scope: list[tuple[File, Elf]], system: set[str], complete: bool
    ) -> None:
        # Whatever loads a dormant file may have put more in the global scope.
        opaque = self.dormant or not complete
        lacking: dict[tuple[str, str], list[str]] = {}
        suppliers: dict[File, None] = {}
        # Whether a symbol is defined does not depend on the order, so the file's own needs are tried first.
        direct = set(self.scope(file))
        scope = sorted(scope, key=lambda pair: pair[0] not in direct)
        wants = wants_of(binary, self.system)
        unbound = wants.unversioned
        self._bind_python(file, wants, scope, opaque)
        for member, exporter in scope:
            if unbound and not exporter.exports.isdisjoint(unbound):
                unbound, suppliers[member] = unbound - exporter.exports, None
        for name, version, library, lazy in [r for r in wants.of_others if r.version or r.name in unbound]:
            home = self.binary(self.loaded(library)) if library else None
            supplier = next((member for member, exporter in scope if exporter.defines(name, version)), None)
            version_absent = bool(home and home.versions and version not in home.versions)
            if supplier and not version_absent:
                suppliers[supplier] = None
            elif home or not (library or self._bind_to_system(file, name, system, complete) or opaque):
                link = "lazy" if lazy and self._binds_lazily and not version_absent else "import"
                lacking.setdefault((library, link), []).append(f"{name}@{version}" if version else name)
        self.links += (Link(file, found.basename, found, "symbols") for found in suppliers if found not in direct)
        for (library, link), symbols in lacking.items():
            blamed = self.loaded(library) if library else self._likely_home(file, symbols[0], scope)
            named = (entry.library for entry in binary.imports if self.loaded(entry.library) is blamed)
            name = library or next(named, leaf(blamed.name) if blamed else "")
            self.fault(Kind.SYMBOLS, name, file, file=blamed, symbols=tuple(symbols), link=link)

    def _likely_home(self, file: File, symbol: str, scope: list[tuple[File, Elf]]) -> File | None:
        """ELF does not say which library a symbol was linked from: take the one with the nearest export."""
        if self.system.policy is None and home_of(symbol, ()):
            # It is glibc's, and musl lacks it.
            return None
        others = [(member, binary) for member, binary in scope if member is not file]
        similar = next((member for member, binary in others if nearest(symbol, binary.exports)), None)
        direct = [member for member in self.needs[file] if isinstance(member, File)]
        return (
            similar or next(iter(direct), None) or next((m for m, _ in others if m in self.process.global_scope), None)
        )


def _hides_packed_relocations(binary: Elf) -> bool:
    """glibc asks for the version only of a file that has version needs, and is linked to it."""
    declared = PACKED_RELOCATIONS in binary.version_needs.get("libc.so.6", ())
    linked = any(entry.library.startswith("libc.so.") for entry in binary.imports)
    return binary.packed_relocations and bool(binary.version_needs) and linked and not declared


class LinuxProcess(Process):
    walk_type = LinuxWalk
    system: LinuxSystem
    rtld_global = 0x100

    def __init__(self, machine: Machine, system: LinuxSystem) -> None:
        super().__init__(machine, system)
        self.global_scope: dict[Provider, Guard] = {}
        self.needs: dict[File, list[Provider | None]] = {}

    def committed(self, walk: Walk[Any], guard: Guard) -> None:
        assert isinstance(walk, LinuxWalk)
        self.needs |= walk.needs
        if walk.request.flags & self.rtld_global:
            for member in filter(None, walk.scope(walk.root)):
                self.global_scope[member] = either(self.global_scope.get(member), guard)

    def could_be_supplied(self, fault: Fault) -> bool:
        if fault.kind is not Kind.SYMBOLS or "@" in fault.symbols[0]:
            return False
        named = self.machine.target.platform.binary_names.search
        files = (f for d in self.machine.distributions for f in d.files if named(f.name) and f not in self.mapped)
        return any(binary.has_export(fault.symbols[0]) for binary in map(self.machine.binary, files) if binary)

    def find_library(self, name: str) -> str | None:
        real = self.system.host.system_libraries if self.system.host else None
        known = real or (self.system.policy.libraries if self.system.policy else ("libc.so", "libz.so.1"))
        found = next((library for library in sorted(known) if library.startswith(f"lib{name}.so")), None)
        return found or (f"lib{name}.so" if self.system.assumed(f"lib{name}.so") else None)

    def system_has(self, path: str) -> bool | None:
        path = self.files.absolute(path)
        if path.startswith(_SYSTEM_FOLDERS) and ".so" in posixpath.basename(path):
            return None if self.system.in_default_folders(posixpath.basename(path)) else False
        return None if path.startswith(("/etc", "/proc", "/sys", "/dev", "/tmp", "/bin", *_SYSTEM_FOLDERS)) else False

    def system_may_match(self, pattern: str) -> bool:
        name, policy = posixpath.basename(pattern), self.system.policy
        for_library = pattern.startswith(_SYSTEM_FOLDERS) and (".so" in name or name.endswith(".*"))
        if not (for_library and policy) or self.system.host or set(self.machine.setup.assumed) - {"vcredist"}:
            return super().system_may_match(pattern)
        return any(fnmatchcase(library, name) for library in policy.libraries)


def start(machine: Machine) -> Process:
    process = LinuxProcess(machine, LinuxSystem(machine))
    for name in ("libc.so.6", "libm.so.6"):
        if supplied := process.system.stock(name):
            process.modules[name] = supplied, CERTAIN
    return process
