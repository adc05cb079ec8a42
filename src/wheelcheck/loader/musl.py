"""This module models musl's loader. The steps of a load are in `elf.py`.

Take `_ext.so` with `RUNPATH=$ORIGIN/lib`. It needs `libcore.so` and `libutil.so`, and `libcore.so` needs
`libcodec.so`. The wheel ships all three in `lib/`:

- `libcodec.so` is found, because musl inherits a RUNPATH just as it does an RPATH.
- The wheel's `libutil.so` is never opened. musl answers to that name itself, so the library's symbols are missing.

musl does not compare symbol versions, and has neither IFUNC nor spare room for initial-exec TLS.
"""

from __future__ import annotations

from collections.abc import Mapping

from wheelcheck.binary.elf import Elf
from wheelcheck.loader.elf import ORIGIN, Blame, ElfWalk, Scope
from wheelcheck.loader.faults import FaultKind, MinimumOs, Provider, Rejection, SymbolVersions, Unseen
from wheelcheck.loader.linux import LinuxProcess
from wheelcheck.loader.process import Process
from wheelcheck.loader.trace import LoadKind
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems import linux, musl
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.elf import Home
from wheelcheck.systems.musl import MuslSystem


class MuslWalk(ElfWalk):
    system: MuslSystem
    # musl takes the first file of the name that it can open, and does not look at its architecture.
    passes_over_misfits = False

    # Finding.

    def already_loaded(self, name: str) -> Provider | None:
        if musl.is_reserved(name):
            return Supplied(name, "system")
        return super().already_loaded(name)

    def run_path(self, importer: File | None) -> list[str]:
        folders = []
        for holder in reversed(self.chain(importer)):
            binary = self.binary(holder)
            if binary and not _has_void_run_path(binary):
                folders += [self.expand_origin(path, holder) for path in _run_path_of(binary) if path]
        return folders

    def why_unseen(self, name: str, importer: File | None) -> Unseen | None:
        if ORIGIN.search(name):
            return Unseen.ORIGIN_IN_NAME
        for holder in self.chain(importer):
            binary = self.binary(holder)
            if binary and _has_void_run_path(binary):
                return Unseen.VOID_RUN_PATH
        return None

    def other_names(self, binary: Elf) -> list[str]:
        # musl never reads the SONAME, so a library that was loaded by its path matches no name.
        return []

    # Refusing.

    def rejection(self, file: File, binary: Elf) -> Rejection | None:
        if not binary.page_size:
            return Rejection.MISALIGNED_SEGMENT
        if binary.uses_ifunc and not binary.is_static_program:
            return Rejection.IFUNC_ON_MUSL
        # A dormant file may be meant for a program, whose libraries get their TLS as it starts.
        if binary.static_tls and self.request.how is not LoadKind.PROGRAM and not self.dormant:
            return Rejection.STATIC_TLS_ON_MUSL
        return None

    def check_promises(self, file: File, binary: Elf, providers: Mapping[str, Provider | None]) -> None:
        release = musl.FIRST_WITH_PACKED_RELOCATIONS
        if binary.needs_packed_relocations and self.system.is_beyond_tag(release):
            self.fault(FaultKind.TOO_NEW, musl.LIBC, file, detail=MinimumOs(release))

    # Binding.

    def bind(self) -> None:
        super().bind()
        # Where a reserved name has cost symbols, that fault already says that the shipped library is passed over.
        told = {fault.library for fault in self.faults if fault.detail is Unseen.RESERVED_NAME}
        self.faults = [
            fault for fault in self.faults if fault.kind is not FaultKind.SHADOWED or fault.library not in told
        ]

    def unversioned_exports(self, binary: Elf) -> frozenset[str]:
        if binary.ifunc_names:
            return binary.default_exports.difference(binary.ifunc_names)
        return binary.default_exports

    def check_system_symbol(self, file: File, symbol: str, home: Home) -> None:
        release = musl.first_release(symbol)
        if self.system.is_beyond_tag(release):
            self.fault(FaultKind.TOO_NEW, home.library, file, symbols=(symbol,), detail=MinimumOs(release))
        elif home.library == musl.ZLIB and musl.forbidden_in_zlib([symbol]):
            self.fault(FaultKind.TOO_NEW, home.library, file, symbols=(symbol,), detail=SymbolVersions(()))

    def blame_for(self, file: File, symbol: str, scope: Scope) -> Blame:
        for provider in self.needs[file]:
            if isinstance(provider, Supplied) and self._shipped_copy_defines(provider.name, symbol):
                return Blame(provider.name, provider, Unseen.RESERVED_NAME)
        for member, exporter in scope.files:
            if symbol in exporter.ifunc_names:
                return Blame(member.basename, member, Unseen.IFUNC)
        if linux.home_of(symbol, ()):
            return Blame(reason=Unseen.ONLY_IN_GLIBC)
        return super().blame_for(file, symbol, scope)

    def _shipped_copy_defines(self, name: str, symbol: str) -> bool:
        if not musl.is_reserved(name):
            return False
        for copy in self.files.named(name):
            binary = self.binary(copy)
            if binary and binary.has_export(symbol):
                return True
        return False


def _run_path_of(binary: Elf) -> tuple[str, ...]:
    if binary.runpath is None:
        return binary.rpath
    return binary.runpath


def _has_void_run_path(binary: Elf) -> bool:
    """Returns whether the run path holds a `$` other than `$ORIGIN`, such as `$LIB`. musl then ignores all of it."""
    return any("$" in ORIGIN.sub("", path) for path in _run_path_of(binary))


class MuslProcess(LinuxProcess):
    walk_type = MuslWalk


def start(machine: Machine) -> Process:
    return MuslProcess(machine, MuslSystem(machine))
