"""This module models glibc's loader, ld.so, and a process on Linux. The steps of a load are in `elf.py`.

Take `_ext.so`, which needs `libcore.so`, which needs `libcodec.so`. Both libraries lie in `lib/`, and only `_ext.so`
names that folder:

- With `RPATH=$ORIGIN/lib` both are found, because an RPATH also serves the needs of the libraries that it leads to.
- With `RUNPATH=$ORIGIN/lib`, `libcodec.so` is not found, because a RUNPATH serves only the file that holds it.

If `_ext.so` was linked to `core@CORE_2`, it also records that `libcore.so` must define the version `CORE_2`. ld.so
checks that before it binds anything. For the system's libraries, the wheel's manylinux tag says which versions exist.
"""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from fnmatch import fnmatchcase

from wheelcheck.binary.elf import Elf, Reference
from wheelcheck.loader.doubts import CERTAIN
from wheelcheck.loader.elf import SYSTEM_FOLDERS, ElfProcess, ElfWalk, Scope
from wheelcheck.loader.faults import FaultKind, Provider, Rejection, SymbolVersions, Unseen
from wheelcheck.loader.process import Process
from wheelcheck.loader.trace import LoadKind
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.elf import Home
from wheelcheck.systems.linux import (
    GLIBC,
    PACKED_RELOCATIONS,
    SPARE_STATIC_TLS,
    GlibcSystem,
    misbound_to_libc,
)

_FOLDERS_THAT_DIFFER = ("/etc", "/proc", "/sys", "/dev", "/tmp", "/bin", *SYSTEM_FOLDERS)


class GlibcWalk(ElfWalk):
    system: GlibcSystem

    # Finding.

    def needed_names(self, binary: Elf) -> list[str]:
        return [*super().needed_names(binary), *binary.filters]

    def already_loaded(self, name: str) -> Provider | None:
        # Even a path is first compared with the SONAME of each loaded library.
        return self.loaded(name)

    def path_for(self, name: str, importer: File | None) -> str:
        return self.expand_origin(name, importer)

    def run_path(self, importer: File | None) -> list[str]:
        own = self.binary(importer)
        if own and own.runpath is not None:
            return [self.expand_origin(path, importer) for path in own.runpath]
        folders = []
        for holder in reversed(self.chain(importer)):
            binary = self.binary(holder)
            # A RUNPATH switches off the RPATH of the same file.
            if binary and binary.runpath is None:
                folders += [self.expand_origin(path, holder) for path in binary.rpath]
        return folders

    def from_system(self, name: str, importer: File | None) -> Supplied | None:
        found = self.system.in_default_folders(name)
        # A dependency is chosen for an up-to-date system, and may need what only a later tag promises.
        if found is None and importer and not self.machine.is_own(importer) and self.system.is_promised_later(name):
            return Supplied(name, "system")
        return found

    def why_unseen(self, name: str, importer: File | None) -> Unseen | None:
        own = self.binary(importer)
        if own is None or own.runpath is not None:
            return None
        for holder in self.chain(importer):
            binary = self.binary(holder)
            if binary and binary.runpath:
                return Unseen.RUNPATH_NOT_INHERITED
        return None

    # Refusing.

    def rejection(self, file: File, binary: Elf) -> Rejection | None:
        if not binary.page_size:
            return Rejection.MISALIGNED_SEGMENT
        if _hides_packed_relocations(binary):
            return Rejection.UNDECLARED_RELR
        if self.request.how is LoadKind.PROGRAM:
            return None
        if binary.executable_stack and not binary.program:
            return Rejection.EXECUTABLE_STACK
        if self.dormant:
            # The rules below are dlopen's, and a dormant file may be meant for a program or for LD_PRELOAD.
            return None
        if binary.linked_as_program:
            return Rejection.PROGRAM
        if binary.no_dlopen:
            return Rejection.NO_DLOPEN
        if binary.static_tls and self._static_tls_taken(file) + binary.static_tls > SPARE_STATIC_TLS:
            return Rejection.TOO_MUCH_STATIC_TLS
        return None

    def _static_tls_taken(self, newcomer: File) -> int:
        """Returns the spare bytes that other libraries have taken. A library that did not fit has taken none."""
        certain = [file for file, condition in self.process.mapped.items() if condition <= self.process.path_condition]
        taken = 0
        for file in dict.fromkeys((*certain, *self.needs)):
            binary = self.binary(file)
            if binary and file is not newcomer and taken + binary.static_tls <= SPARE_STATIC_TLS:
                taken += binary.static_tls
        return taken

    def check_promises(self, file: File, binary: Elf, providers: Mapping[str, Provider | None]) -> None:
        policy = self.system.policy
        needs = dict(binary.version_needs)
        if binary.needs_packed_relocations and not _hides_packed_relocations(binary):
            # An older glibc passes over these relocations, and the library crashes.
            needs[GLIBC] = (*needs.get(GLIBC, ()), PACKED_RELOCATIONS)
        for name in dict.fromkeys((*needs, *providers)):
            provider = providers.get(name) or self.loaded(name)
            if not isinstance(provider, Supplied) or provider.origin != "system":
                continue
            beyond = policy.beyond(needs.get(name, ()))
            forbidden = policy.forbidden(name, _symbols_bound_to(binary, name))
            if beyond or forbidden:
                self.fault(
                    FaultKind.TOO_NEW, name, file, symbols=tuple(forbidden), detail=SymbolVersions(tuple(beyond))
                )

        if self.system.stops_at_named_file:
            symbols = [each.name for each in misbound_to_libc(binary) if not policy.exceeds(each.version)]
            if symbols:
                self.fault(FaultKind.SYMBOLS, GLIBC, file, symbols=tuple(symbols), detail=Unseen.NAMED_FILE_ONLY)

    # Binding.

    def unversioned_exports(self, binary: Elf) -> frozenset[str]:
        if not binary.hidden_names or not binary.versions:
            return binary.exports
        # A library's first version is for binaries from before it had versions, so it serves them even when hidden.
        oldest = [name for name in binary.hidden_exports if binary.defines(name, binary.versions[0])]
        return binary.default_exports.union(oldest)

    def check_versions(self, file: File, binary: Elf) -> set[tuple[str, str]]:
        absent: set[tuple[str, str]] = set()
        for name, versions in binary.version_needs.items():
            provider = self.loaded(name)
            if provider is None and self._names_unloaded_file(binary, name):
                self.reject(file, Rejection.STRAY_VERSION_NEED)
            library = self.binary(provider)
            if library is None or not _is_held_to_versions(library):
                continue
            lacking = tuple(version for version in versions if version not in library.versions)
            symbols = [r.spelled for r in binary.undefined if r.library == name and r.version in lacking]
            # Without any table of versions, ld.so gets as far as the first such symbol.
            if lacking and (library.versions or symbols):
                self.fault(
                    FaultKind.SYMBOLS, name, file, file=provider, symbols=tuple(symbols), detail=SymbolVersions(lacking)
                )
                absent.update((name, version) for version in lacking)
        return absent

    def _names_unloaded_file(self, binary: Elf, name: str) -> bool:
        """Returns whether a version need names a file that nothing loads, as when only DT_NEEDED was renamed."""
        if self.dormant or self.system.system_library(name) or name in self.needed_names(binary):
            return False
        return None not in self.tree_of(self.root)

    def find_versioned(self, file: File, reference: Reference, scope: Scope) -> File | None:
        named = self.loaded(reference.library)
        named_binary = self.binary(named)
        if isinstance(named, File) and named_binary and named_binary.defines(reference.name, reference.version):
            return named
        for member, exporter in scope.files:
            if member is named and self.system.stops_at_named_file and self.is_held_to_tag(file):
                return None
            if exporter.defines(reference.name, reference.version):
                return member
        return None

    def check_system_symbol(self, file: File, symbol: str, home: Home) -> None:
        if not self.system.is_promised(home):
            self.fault(FaultKind.TOO_NEW, home.library, file, symbols=(symbol,), detail=SymbolVersions((home.version,)))
        elif self.system.policy.forbidden(home.library, (symbol,)):
            self.fault(FaultKind.TOO_NEW, home.library, file, symbols=(symbol,), detail=SymbolVersions(()))


def _symbols_bound_to(binary: Elf, library: str) -> list[str]:
    return [reference.name for reference in binary.undefined if reference.library == library]


def _is_held_to_versions(library: Elf) -> bool:
    """Returns whether ld.so fails when this library lacks a version that is needed of it.

    It only warns about a library that defines no version at all. But if that library needs none either, it has no table
    of versions, and ld.so aborts when it finds a versioned symbol there.
    """
    return bool(library.versions) or not library.version_needs


def _hides_packed_relocations(binary: Elf) -> bool:
    """Returns whether a file has DT_RELR without saying so. glibc asks that only of files with version needs."""
    if not binary.packed_relocations or not binary.version_needs:
        return False
    if PACKED_RELOCATIONS in binary.version_needs.get(GLIBC, ()):
        return False
    return any(entry.library.startswith("libc.so.") for entry in binary.imports)


class LinuxProcess(ElfProcess):
    """This class says what Python code sees of a Linux machine, with either C library."""

    def find_library(self, name: str) -> str | None:
        known = self.system.promised_libraries
        if self.system.host and self.system.host.system_libraries:
            known = self.system.host.system_libraries
        wanted = f"lib{name}.so"
        for library in sorted(known):
            if library.startswith(wanted):
                return library
        if self.system.assumed(wanted):
            return wanted
        return None

    def system_has(self, path: str) -> bool | None:
        path = self.files.absolute(path)
        name = posixpath.basename(path)
        if path.startswith(SYSTEM_FOLDERS) and ".so" in name and not self.system.in_default_folders(name):
            return False
        if path.startswith(_FOLDERS_THAT_DIFFER):
            return None
        return False


class GlibcProcess(LinuxProcess):
    walk_type = GlibcWalk

    def system_may_match(self, pattern: str) -> bool:
        name = posixpath.basename(pattern)
        is_for_library = pattern.startswith(SYSTEM_FOLDERS) and (".so" in name or name.endswith(".*"))
        has_more_libraries = self.system.host or set(self.machine.setup.assumed) - {"vcredist"}
        if not is_for_library or has_more_libraries:
            return super().system_may_match(pattern)
        return any(fnmatchcase(library, name) for library in self.system.promised_libraries)


def start(machine: Machine) -> Process:
    process = GlibcProcess(machine, GlibcSystem(machine))
    # Every Python links to these.
    for name in (GLIBC, "libm.so.6"):
        process.modules[name] = Supplied(name, "system"), CERTAIN
    return process
