"""This module models Android's loader, which is part of bionic. The steps of a load are in `elf.py`.

Take `_ext.so` with `RUNPATH=$ORIGIN/lib`. It needs `libcore.so` and `libssl.so`, and calls `PyList_New`.
`libcore.so` needs `libcodec.so`, which lies beside it in `lib/`. On Linux with an RPATH that may all work, but here:

- `libcore.so` is found, and `libcodec.so` is not. Only the importer's own DT_RUNPATH is searched, and DT_RPATH is
  ignored.
- `libssl.so` is not found, although the device has one. Of the system's libraries, an app gets only the public ones.
- `PyList_New` is missing. Python is a library like any other, which an extension must name in DT_NEEDED.

Every symbol is bound at once, and RTLD_GLOBAL does not offer a library's symbols to later loads.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from wheelcheck.binary.elf import Elf
from wheelcheck.loader.doubts import CERTAIN
from wheelcheck.loader.elf import ORIGIN, Blame, ElfProcess, ElfWalk, Scope
from wheelcheck.loader.elf_wants import wants_of
from wheelcheck.loader.faults import ApiLevel, FaultKind, Provider, Rejection, Unseen
from wheelcheck.loader.process import Process
from wheelcheck.loader.trace import LoadKind
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems import android
from wheelcheck.systems.android import AndroidSystem, Feature
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.elf import Home
from wheelcheck.systems.names import leaf

_SYSTEM_FOLDERS = ("/system/", "/vendor/", "/apex/")


class AndroidWalk(ElfWalk):
    system: AndroidSystem
    passes_over_misfits = False

    # Finding.

    def already_loaded(self, name: str) -> Provider | None:
        """Matches a loaded library by its soname alone, and not by the name that it was found under."""
        found = super().already_loaded(name)
        binary = self.binary(found)
        if binary and binary.soname != name:
            return None
        return found

    def path_for(self, name: str, importer: File | None) -> str:
        # A public library may also be opened by its full path.
        if name.startswith(_SYSTEM_FOLDERS):
            return f"/lib/{leaf(name)}"
        return name

    def run_path(self, importer: File | None) -> list[str]:
        binary = self.binary(importer)
        if binary is None:
            return []
        return [self.expand_origin(path, importer) for path in binary.runpath or () if path]

    def why_unseen(self, name: str, importer: File | None) -> Unseen | None:
        if ORIGIN.search(name):
            return Unseen.ORIGIN_IN_NAME
        binary = self.binary(importer)
        if binary is None or binary.runpath:
            return None
        if binary.rpath:
            return Unseen.RPATH_IGNORED
        if any(self.run_path(file) for file in self.chain(importer)):
            return Unseen.RUNPATH_NOT_INHERITED
        return None

    def find_root(self) -> Provider | None:
        root = super().find_root()
        # Code that catches the failure is testing for the library.
        if isinstance(root, Supplied) and not self.request.caught and self.machine.is_own(self.request.caller):
            self._check_library_level(root.name, None)
        return root

    # Refusing.

    def rejection(self, file: File, binary: Elf) -> Rejection | None:
        if binary.is_static_program:
            return None
        if not binary.page_size:
            return Rejection.MISALIGNED_SEGMENT
        if binary.text_relocations:
            return Rejection.TEXT_RELOCATIONS
        if not binary.has_section_headers:
            return Rejection.NO_SECTION_HEADERS
        if binary.writable_code:
            return Rejection.WRITABLE_CODE
        if binary.static_tls and self.request.how is not LoadKind.PROGRAM and not binary.program:
            return Rejection.STATIC_TLS_ON_ANDROID
        # The library that a symbol version belongs to is sought among the needed ones, by its soname.
        for name, provider in zip(dict.fromkeys(self.needed_names(binary)), self.needs[file], strict=True):
            library = self.binary(provider)
            if library and name in binary.version_needs and library.soname != name:
                return Rejection.VERSIONS_WITHOUT_SONAME
        return None

    # What the tag promises.

    def check_promises(self, file: File, binary: Elf, providers: Mapping[str, Provider | None]) -> None:
        features = android.features_of(binary)
        for name, provider in providers.items():
            if isinstance(provider, Supplied):
                self._check_library_level(name, file)
                self._check_python_library(name, file)
            elif provider and self.brought.get(provider) is file and "/" not in name and binary.runpath:
                features.append(Feature.RUN_PATH)
        for feature in dict.fromkeys(features):
            if not self.system.promises(feature.level):
                detail = ApiLevel(feature.level, feature.description)
                self.fault(FaultKind.TOO_NEW, file.basename, self.brought[file], file=file, detail=detail)
        self._check_versioned_symbols(file, binary)
        self._check_build_level(file, binary)

    def _check_library_level(self, name: str, importer: File | None) -> None:
        level = android.public_libraries().get(name, android.FIRST_LEVEL)
        if not self.system.promises(level) and not self.system.assumed(name):
            self.fault(FaultKind.TOO_NEW, name, importer, detail=ApiLevel(level, name))

    def _check_python_library(self, name: str, file: File) -> None:
        """Reports a file that is meant for several Pythons, and names the library of one."""
        target = self.machine.target
        if name == self.system.python_library and target.promised and not self.machine.is_named_for_one_python(file):
            self.fault(FaultKind.WRONG_PYTHON, name, file)

    def _check_versioned_symbols(self, file: File, binary: Elf) -> None:
        """Looks each symbol up by name, since one version, such as LIBC, spans several levels."""
        known = android.bionic_symbols(self.machine.target.arch)
        for reference in binary.undefined:
            if reference.library not in android.BIONIC:
                continue
            if reference.name in known:
                self.check_system_symbol(file, reference.name, known[reference.name])
                continue
            # A symbol that is newer than the table may have its level in its version, as in LIBC_36.
            later = re.fullmatch(r"LIBC_(\d{2,3})", reference.version)
            if later:
                self.check_system_symbol(file, reference.name, Home(reference.library, later[1]))
            elif not reference.version.endswith(("_PRIVATE", "_PLATFORM")):
                library = self.system.system_library(reference.library)
                self.fault(FaultKind.SYMBOLS, reference.library, file, file=library, symbols=(reference.name,))

    def check_system_symbol(self, file: File, symbol: str, home: Home) -> None:
        if not self.system.is_promised(home):
            self.fault(
                FaultKind.TOO_NEW, home.library, file, symbols=(symbol,), detail=ApiLevel(int(home.version), symbol)
            )

    def _check_build_level(self, file: File, binary: Elf) -> None:
        """Warns of a build for a later level if it uses libraries whose symbols are not listed by level."""
        if self.system.promises(binary.android_level):
            return
        for entry in binary.imports:
            if entry.library in android.public_libraries() and entry.library not in android.BIONIC:
                detail = ApiLevel(binary.android_level, entry.library)
                self.fault(FaultKind.NEEDS_UPDATE, entry.library, file, detail=detail)

    # Binding.

    @property
    def binds_lazily(self) -> bool:
        return False

    def global_scope(self) -> list[Provider]:
        """Returns the loaded libraries that were linked with `-z global`."""
        members: list[Provider] = []
        for file, condition in self.process.mapped.items():
            binary = self.binary(file)
            if binary and binary.linked_as_global and self.usable(condition):
                members.append(file)
        return members

    def blame_for(self, file: File, symbol: str, scope: Scope) -> Blame:
        if symbol in android.bionic_symbols(self.machine.target.arch):
            return Blame(reason=Unseen.LIBM_NOT_LINKED)
        return super().blame_for(file, symbol, scope)

    def bind(self) -> None:
        super().bind()
        if not self._may_see_python():
            self._report_python_symbols()

    def _may_see_python(self) -> bool:
        root = self.binary(self.root)
        if root is None or not isinstance(self.root, File):
            return True
        # A library that nothing was seen to load may be loaded beneath one that does name Python.
        if self.dormant and not root.is_module(self.root.basename.partition(".")[0]):
            return True
        tree = self.tree_of(self.root)
        return any(member is None or self.system.is_a("python", member.name) for member in tree)

    def _report_python_symbols(self) -> None:
        exporters = [self.binary(member) for member in (*self.global_scope(), *self.tree_of(self.root))]
        for file in self.needs:
            binary = self.binary(file)
            if binary is None:
                continue
            unbound = wants_of(binary, self.system).of_python
            for exporter in filter(None, exporters):
                unbound -= exporter.exports
            if unbound:
                self.fault(FaultKind.SYMBOLS, "", file, symbols=tuple(sorted(unbound)), detail=Unseen.PYTHON_NOT_LINKED)


class AndroidProcess(ElfProcess):
    walk_type = AndroidWalk

    def find_library(self, name: str) -> str | None:
        """Looks where CPython does on Android, which is the system's own folder."""
        library = f"lib{name}.so"
        if library not in android.public_libraries() and not self.system.assumed(library):
            return None
        folder = "/system/lib64" if self.machine.target.bits == 64 else "/system/lib"
        return f"{folder}/{library}"

    def system_has(self, path: str) -> bool | None:
        if f"{self.files.absolute(path)}/".startswith((*_SYSTEM_FOLDERS, "/proc/", "/sys/", "/dev/", "/etc/")):
            return None
        return False


def start(machine: Machine) -> Process:
    system = AndroidSystem(machine)
    process = AndroidProcess(machine, system)
    for name in (*android.BIONIC, "liblog.so", system.python_library):
        process.modules[name] = Supplied(name, "system"), CERTAIN
    return process
