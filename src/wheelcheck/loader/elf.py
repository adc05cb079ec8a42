"""This module takes the steps that all ELF loaders share. Their own rules are in `linux`, `musl` and `android`.

Take `import app._ext`, where `_ext.so` has the run path `$ORIGIN/lib` and needs `libcore.so`, which needs
`libcodec.so`:

1. Find. `_ext.so` is opened by its path. `libcore.so` is not loaded yet, so it is sought in the run path, and then in
   the system's folders. The same follows for `libcodec.so`, breadth first.
2. Refuse. Each file that was found may have something that the loader does not take, such as an executable stack.
3. Bind. A symbol does not belong to one library. It is looked up in the global scope, which holds Python and whatever
   was loaded with RTLD_GLOBAL, and then in `_ext.so`, `libcore.so` and `libcodec.so`. So `_ext.so` may use a function
   of `libcodec.so` without naming that library.

Loaders differ in the details of each step. Those are the public methods of `ElfWalk`, which a subclass overrides.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from wheelcheck.binary.elf import Elf, Reference
from wheelcheck.binary.symbols import nearest
from wheelcheck.loader.doubts import PathCondition, either
from wheelcheck.loader.elf_wants import Wants, wants_of
from wheelcheck.loader.extensions import check_library_abis, check_python_symbols
from wheelcheck.loader.faults import Fault, FaultKind, Provider, Rejection, Unseen
from wheelcheck.loader.process import RTLD_LAZY, Process
from wheelcheck.loader.state import LoaderState
from wheelcheck.loader.trace import Link, LoadKind, Request
from wheelcheck.loader.walk import Walk
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.elf import ElfSystem, Home
from wheelcheck.systems.names import leaf
from wheelcheck.systems.python_abi import was_ever_exported

ORIGIN = re.compile(r"\$ORIGIN(?!\w)|\$\{ORIGIN\}")
SYSTEM_FOLDERS = ("/lib", "/usr/lib")
_DEFAULT_FOLDERS = "the system's library folders"


class Scope(NamedTuple):
    """A scope holds the libraries in which one load looks up symbols."""

    files: list[tuple[File, Elf]]
    """These are the installed ones, in the loader's order."""
    system_libraries: set[str]
    complete: bool
    """This is false if a library is absent or known only by name. Any symbol without a version might then be its."""


class Blame(NamedTuple):
    """This record names the library that was meant to define a missing symbol."""

    name: str = ""
    provider: Provider | None = None
    reason: Unseen | None = None


class ElfWalk(Walk[Elf]):
    binary_type = Elf
    process: ElfProcess
    system: ElfSystem

    def __init__(self, process: LoaderState, request: Request, *, hopeful: bool) -> None:
        super().__init__(process, request, hopeful=hopeful)
        self.needs: dict[File, list[Provider | None]] = {}
        """This holds what each file of this load needs directly. None stands for a library that was not found."""

    # What differs between loaders in finding a library.

    def needed_names(self, binary: Elf) -> list[str]:
        """Returns the libraries that are loaded with this one."""
        return [entry.library for entry in binary.imports]

    def already_loaded(self, name: str) -> Provider | None:
        """Returns the library that this name stands for without any search."""
        if "/" in name:
            return None
        return self.loaded(name)

    def path_for(self, name: str, importer: File | None) -> str:
        """Returns the path that is opened for a name with a slash."""
        return name

    def run_path(self, importer: File | None) -> list[str]:
        """Returns the folders that are searched before the system's, with `$ORIGIN` expanded."""
        raise NotImplementedError

    def from_system(self, name: str, importer: File | None) -> Supplied | None:
        """Returns the system's library of this name, once the run path has yielded nothing."""
        return self.system.in_default_folders(name)

    def why_unseen(self, name: str, importer: File | None) -> Unseen | None:
        """Returns the rule of this loader that may have hidden a library from the search."""
        return None

    def other_names(self, binary: Elf) -> list[str]:
        """Returns the names by which a loaded library is matched, besides the one that it was found by."""
        if binary.soname:
            return [binary.soname]
        return []

    # What differs in refusing a file.

    def rejection(self, file: File, binary: Elf) -> Rejection | None:
        """Returns what the loader refuses in a file, if anything."""
        raise NotImplementedError

    def check_promises(self, file: File, binary: Elf, providers: Mapping[str, Provider | None]) -> None:
        """Reports what one of the wheel's own files needs of the system beyond the wheel's tag."""

    # What differs in binding.

    def global_scope(self) -> list[Provider]:
        """Returns the libraries that are searched for a symbol before those of this load."""
        return [member for member, condition in self.process.global_scope.items() if self.usable(condition)]

    @property
    def binds_lazily(self) -> bool:
        """Returns whether a missing function fails only when it is called."""
        return bool(self.request.flags & RTLD_LAZY) and self.request.how is not LoadKind.PROGRAM

    def unversioned_exports(self, binary: Elf) -> frozenset[str]:
        """Returns the names that a library offers to references without a version."""
        return binary.default_exports

    def check_versions(self, file: File, binary: Elf) -> set[tuple[str, str]]:
        """Reports the symbol versions that a file needs and does not get, and returns them as (library, version)."""
        return set()

    def find_versioned(self, file: File, reference: Reference, scope: Scope) -> File | None:
        """Returns the installed library that serves a reference with a version."""
        for member, exporter in scope.files:
            if exporter.defines(reference.name, reference.version):
                return member
        return None

    def check_system_symbol(self, file: File, symbol: str, home: Home) -> None:
        """Reports a symbol of the system that one of the wheel's own files uses, if the tag does not promise it."""

    def blame_for(self, file: File, symbol: str, scope: Scope) -> Blame:
        """Guesses the library that lacks a symbol without a version. ELF does not say where it was linked from."""
        direct = [member for member in self.needs[file] if isinstance(member, File)]
        others = [(member, binary) for member, binary in scope.files if member is not file]
        others.sort(key=lambda pair: pair[0] not in direct)
        similar = [member for member, binary in others if nearest(symbol, binary.exports)]
        preloaded = [member for member, _ in others if member in self.process.global_scope]
        suspects = [*similar, *direct, *preloaded]
        if not suspects:
            return Blame()
        return Blame(self._name_used_by(file, suspects[0]), suspects[0])

    # Helpers for the methods above.

    def expand_origin(self, path: str, holder: File | None) -> str:
        """Replaces `$ORIGIN` with the folder of the file that holds the path. Python's own calls have no holder."""
        if holder is None:
            origin = f"{self.files.base_prefix}/bin"
        else:
            origin = self.files.folder_of(holder)
        return ORIGIN.sub(lambda _: origin, path)

    def is_held_to_tag(self, file: File) -> bool:
        """Returns whether a file must load on the tag's oldest system. Dependencies have tags of their own."""
        return self.machine.is_own(file) and not self.system.host

    def tree_of(self, root: Provider | None) -> list[Provider | None]:
        """Returns a library and all that it needs, breadth first."""
        tree = [root]
        seen = {root}
        for member in tree:
            if not isinstance(member, File):
                continue
            for needed in self.needs.get(member) or self.process.needs.get(member, []):
                if needed not in seen:
                    seen.add(needed)
                    tree.append(needed)
        return tree

    # Finding.

    def find_root(self) -> Provider | None:
        return self._need(self.request.name, None)

    def link(self, file: File, binary: Elf) -> None:
        providers = {name: self._need(name, file) for name in self.needed_names(binary)}
        self.needs[file] = list(providers.values())
        rejection = self.rejection(file, binary)
        if rejection:
            self.reject(file, rejection)
        check_library_abis(self, file, binary)
        if self.is_held_to_tag(file):
            self.check_promises(file, binary, providers)

    def _need(self, name: str, importer: File | None) -> Provider | None:
        searched: list[str] = []
        found = self.already_loaded(name)
        if found is not None:
            self._note_hidden_copy(name, importer, found)
        elif "/" in name:
            found = self._open_path(name, importer)
        else:
            found, searched = self._search(name, importer)

        found = found or self.anywhere(name, importer)
        reason = None
        if found is None:
            reason = self._dead_end(name, importer) or self.why_unseen(name, importer)
        found = self.settle(name, importer, found, searched, detail=reason)

        if "/" not in name:
            self.register(name, found)
        binary = self.binary(found)
        if binary:
            for other_name in self.other_names(binary):
                self.register(other_name, found)
        return found

    def _open_path(self, name: str, importer: File | None) -> Provider | None:
        path = self.path_for(name, importer)
        found: Provider | None = self.fitting(self.open(path))
        if found is None and self.files.absolute(path).startswith(SYSTEM_FOLDERS):
            found = self.system.in_default_folders(leaf(path))
        return found or self.system.assumed(name)

    def _search(self, name: str, importer: File | None) -> tuple[Provider | None, list[str]]:
        """Returns the library, and the places that were searched for it."""
        searched: list[str] = []
        for folder in dict.fromkeys(self.run_path(importer)):
            if self.is_dead_end(folder):
                continue
            searched.append(self.files.absolute(folder))
            file = self.fitting(self.files.find(folder, name))
            if file or (self.misfit and not self.passes_over_misfits):
                return file, list(dict.fromkeys(searched))
        return self.from_system(name, importer), [*dict.fromkeys(searched), _DEFAULT_FOLDERS]

    def _dead_end(self, name: str, importer: File | None) -> Unseen | None:
        """Tells whether the library was missed only because a path leads through a folder that is not there."""
        if "/" in name:
            paths = [self.path_for(name, importer)]
        else:
            paths = [f"{folder}/{name}" for folder in self.run_path(importer)]
        if any(self.files.get(path) and self.is_dead_end(path) for path in paths):
            return Unseen.ABSENT_FOLDER
        return None

    def _note_hidden_copy(self, name: str, importer: File | None, loaded: Provider) -> None:
        """Reports a different file of this name that a search would have found."""
        if any(copy is not loaded for copy in self.files.named(name)):
            rival, _ = self._search(name, importer)
            self.misfit = None
            self.note_collision(name, importer, loaded, rival)

    # Binding.

    def bind(self) -> None:
        if not self.needs:
            return
        scope = self._scope()
        for file in self.needs:
            binary = self.binary(file)
            if binary:
                self._bind_file(file, binary, scope)

    def _scope(self) -> Scope:
        local = self.tree_of(self.root)
        files = []
        system_libraries = set()
        for member in (*self.global_scope(), *local):
            binary = self.binary(member)
            if isinstance(member, Supplied):
                system_libraries.add(member.name)
            elif member and binary:
                files.append((member, binary))
        return Scope(files, system_libraries, complete=all(map(self._has_known_exports, local)))

    def _has_known_exports(self, member: Provider | None) -> bool:
        if isinstance(member, Supplied):
            return member.origin == "system"
        return self.binary(member) is not None

    def _bind_file(self, file: File, binary: Elf, scope: Scope) -> None:
        wants = wants_of(binary, self.system)
        absent_versions = self.check_versions(file, binary)
        own_tree = set(self.tree_of(file))
        self._bind_to_python(file, wants, scope)
        suppliers, unbound = self._bind_unversioned(wants.unversioned, scope, own_tree)

        missing = []
        for reference in wants.of_others:
            if not reference.version:
                if reference.name in unbound and not self._is_supplied_otherwise(file, reference.name, scope):
                    missing.append(reference)
            elif (reference.library, reference.version) not in absent_versions:
                supplier = self.find_versioned(file, reference, scope)
                if supplier:
                    suppliers[supplier] = None
                elif self.binary(self.loaded(reference.library)):
                    missing.append(reference)

        # The file depends on these without naming them, which the graph and a repair need to know.
        for supplier in suppliers:
            if supplier not in own_tree:
                self.links.append(Link(file, supplier.basename, supplier, "symbols"))
        self._report_missing(file, missing, scope)

    def _bind_unversioned(
        self, names: frozenset[str], scope: Scope, own_tree: set[Provider | None]
    ) -> tuple[dict[File, None], frozenset[str]]:
        """Returns the installed libraries that define some of the names, and the names that none defines."""
        suppliers: dict[File, None] = {}
        # Whether a symbol is defined does not depend on the order, so the file's own needs get the credit.
        for member, exporter in sorted(scope.files, key=lambda pair: pair[0] not in own_tree):
            if not names:
                break
            defined = names & self.unversioned_exports(exporter)
            if defined:
                suppliers[member] = None
                names -= defined
        return suppliers, names

    def _is_opaque(self, scope: Scope) -> bool:
        """Returns whether unseen libraries may be in scope. Whatever loads a dormant file may have added some."""
        return self.dormant or not scope.complete

    def _is_supplied_otherwise(self, file: File, symbol: str, scope: Scope) -> bool:
        """Returns whether the system defines a symbol that no installed library does, or an unseen library may."""
        home = self.system.home_of(symbol, scope.system_libraries)
        if home is None:
            return self._is_opaque(scope)
        if scope.complete and self.is_held_to_tag(file):
            self.check_system_symbol(file, symbol, home)
        return True

    def _bind_to_python(self, file: File, wants: Wants, scope: Scope) -> None:
        def defined_elsewhere(name: str) -> bool:
            if self._is_opaque(scope) and not was_ever_exported(name):
                return True
            return any(exporter.has_export(name) for _, exporter in scope.files)

        deferred: frozenset[str] = frozenset()
        if self.binds_lazily:
            deferred = wants.lazily_of_python
        check_python_symbols(self, file, wants.of_python - deferred, defined_elsewhere=defined_elsewhere)
        check_python_symbols(self, file, deferred, link="lazy", defined_elsewhere=defined_elsewhere)

    def _report_missing(self, file: File, references: Iterable[Reference], scope: Scope) -> None:
        groups: dict[tuple[str, str], list[str]] = {}
        for reference in references:
            link = "import"
            if reference.lazy and self.binds_lazily:
                link = "lazy"
            groups.setdefault((reference.library, link), []).append(reference.spelled)
        for (library, link), symbols in groups.items():
            if library:
                blame = Blame(library, self.loaded(library))
            else:
                blame = self.blame_for(file, symbols[0], scope)
            self.fault(
                FaultKind.SYMBOLS,
                blame.name,
                file,
                file=blame.provider,
                symbols=tuple(symbols),
                link=link,
                detail=blame.reason,
            )

    def _name_used_by(self, importer: File, library: File) -> str:
        for link in self.links:
            if link.importer is importer and link.provider is library:
                return link.name
        return library.basename


class ElfProcess(Process):
    system: ElfSystem
    rtld_noload = 0x4
    rtld_global = 0x100
    rtld_nodelete = 0x1000

    def __init__(self, machine: Machine, system: ElfSystem) -> None:
        super().__init__(machine, system)
        self.global_scope: dict[Provider, PathCondition] = {}
        self.needs: dict[File, list[Provider | None]] = {}

    def committed(self, walk: Walk[Any], condition: PathCondition) -> None:
        assert isinstance(walk, ElfWalk)
        self.needs |= walk.needs
        # This also holds for a library that was loaded before without the flag.
        if walk.request.flags & self.rtld_global:
            for member in walk.tree_of(walk.root):
                if member is not None:
                    self.global_scope[member] = either(self.global_scope.get(member), condition)

    def could_be_supplied(self, fault: Fault) -> bool:
        if fault.kind is not FaultKind.SYMBOLS or not fault.symbols or "@" in fault.symbols[0]:
            return False
        is_library = self.machine.target.platform.binary_names.search
        for distribution in self.machine.distributions:
            for file in distribution.files:
                if file in self.mapped or not is_library(file.name):
                    continue
                binary = self.machine.binary(file)
                if binary and binary.has_export(fault.symbols[0]):
                    return True
        return False
