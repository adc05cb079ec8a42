"""This module models the macOS loader, dyld.

Take `import app._ext`, where `_ext.so` has the run path `@loader_path/lib` and links to `@rpath/libcore.dylib`, which
links to `@rpath/libcodec.dylib`:

1. Find. A library's name is a path, and not a file name to search for. `@rpath` stands for each run path of the files
   that led to this load, so both libraries are found in `lib/`, although only `_ext.so` names that folder.
2. Refuse. Each file's header must keep the rules in `macos_header.py`.
3. Bind. Most symbols name their library, which must export them itself or through a library that it re-exports. The
   others, such as `_PyModule_Create2`, are looked up in every loaded image that RTLD_LOCAL has not hidden.

The system's libraries are in dyld's shared cache and are not files, so they are known by name.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Sequence
from typing import Any

from wheelcheck.binary.base import Import
from wheelcheck.binary.macho import MachO
from wheelcheck.loader import macos_header
from wheelcheck.loader.doubts import CERTAIN, Doubt, PathCondition
from wheelcheck.loader.extensions import check_library_abis, check_python_symbols
from wheelcheck.loader.faults import Fault, FaultKind, MinimumOs, Provider, Rejection, Unseen
from wheelcheck.loader.process import RTLD_NOW, Process
from wheelcheck.loader.state import LoaderState
from wheelcheck.loader.trace import Link, LoadKind, Request
from wheelcheck.loader.walk import Walk
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems import macos
from wheelcheck.systems.base import Supplied, System
from wheelcheck.systems.macos import SYSTEM_FOLDERS, MacSystem
from wheelcheck.systems.names import leaf
from wheelcheck.systems.python_abi import belongs_to_python, was_ever_exported
from wheelcheck.target.platforms import FIRST_MACOS_ON_ARM

_RPATH = "@rpath/"
_FIRST_SDK_WITHOUT_FALLBACK = (14, 0)


class MacWalk(Walk[MachO]):
    binary_type = MachO
    process: MacProcess
    system: MacSystem

    def __init__(self, process: LoaderState, request: Request, *, hopeful: bool) -> None:
        super().__init__(process, request, hopeful=hopeful)
        self._providers: dict[File, list[Provider | None]] = {}
        """This holds what each load command of a file led to."""
        self._rpath_holders: dict[File | None, tuple[File, ...]] = {}
        """For each file, this holds those whose run paths serve its `@rpath`: itself first, and the root last."""

    # Finding.

    def find_root(self) -> Provider | None:
        return self._need(Import(self.request.name), None)

    def link_all(self) -> None:
        """Maps all that a file needs, and then follows each of those in turn, depth first.

        So if the root needs A and B, and A needs B too, then B is followed through A and inherits A's run paths.
        """
        stack: list[tuple[Provider | None, tuple[File, ...]]] = [(self.root, ())]
        while stack:
            file, parents = stack.pop()
            binary = self.binary(file)
            if not isinstance(file, File) or binary is None or file not in self.brought or file in self._providers:
                continue
            self._rpath_holders[file] = (file, *parents)
            self.prefetch_needs(file, binary)
            self.link(file, binary)
            for provider in reversed(self._providers[file]):
                stack.append((provider, self._rpath_holders[file]))

    def link(self, file: File, binary: MachO) -> None:
        providers = [self._need(entry, file) for entry in binary.imports]
        self._providers[file] = providers
        self.process.reexports[file] = [
            provider
            for entry, provider in zip(binary.imports, providers, strict=True)
            if entry.library in binary.reexports
        ]
        rejection = self.rejection(file, binary)
        if rejection:
            self.reject(file, rejection)
        check_library_abis(self, file, binary)
        if self.machine.is_own(file) and not self.system.host:
            self.check_release(file, binary)

    def _need(self, entry: Import, importer: File | None) -> Provider | None:
        name = entry.library
        searched: list[str] = []
        found = self._already_loaded(name, importer)
        if found is None:
            found, searched = self.search(name, importer)
        elif len(self.files.named(leaf(name))) > 1:
            rival, _ = self.search(name, importer)
            self.misfit = None
            self.note_collision(name, importer, found, rival)

        found = found or self.anywhere(name, importer)
        if found is None and importer:
            substitute = self.fall_back(entry, importer, searched)
            if substitute:
                return substitute
        if found is None:
            return self._settle_absent(entry, importer, searched)

        self.settle(name, importer, found, searched, link=entry.kind)
        binary = self.binary(found)
        if binary and binary.install_name:
            self.register(binary.install_name, found)
        return found

    def _already_loaded(self, name: str, importer: File | None) -> Provider | None:
        """Returns the loaded image that has this name as its install name."""
        if name.startswith(("@loader_path", "@executable_path")):
            return None
        # Only dlopen() takes a bare name to mean `@rpath/NAME` as well. A load command does not.
        if importer is None and "/" not in name:
            return self.loaded(_RPATH + name) or self.loaded(name)
        return self.loaded(name)

    def search(self, name: str, importer: File | None) -> tuple[Provider | None, list[str]]:
        """Returns the library that a name leads to, and the folders that were tried."""
        searched = []
        unusable = None
        for path in dict.fromkeys(self._candidates(name, importer)):
            absolute = self.files.absolute(path)
            searched.append(posixpath.dirname(absolute))
            file = self.fitting(self.open(path))
            if file is None:
                found = self.system.system_library(absolute) or self.loaded(path)
                if found:
                    return found, searched
            elif self._is_usable(file, importer):
                return file, searched
            else:
                # dyld goes on after a file that it refuses. That file is the cause only if no other is found.
                unusable = unusable or file
        return unusable or self.system.assumed(name), searched

    def _candidates(self, name: str, importer: File | None) -> list[str]:
        """Returns the paths that dyld tries for a name, in order."""
        if name.startswith(_RPATH):
            paths = []
            for holder in self._rpath_holders.get(importer, ()):
                binary = self.binary(holder)
                assert binary is not None
                paths += [self.expand(f"{rpath}/{name.removeprefix(_RPATH)}", holder) for rpath in binary.rpaths]
            return paths
        if importer is None and "/" not in name:
            return [f"/usr/lib/{name}", name]
        return [self.expand(name, importer)]

    def expand(self, path: str, holder: File | None) -> str:
        """Replaces a leading `@loader_path` or `@executable_path`. Python's own calls have no holder."""
        variable, slash, rest = path.partition("/")
        if variable == "@loader_path" and holder:
            return self.loader_folder(holder) + slash + rest
        if variable in ("@loader_path", "@executable_path"):
            return self.executable_folder() + slash + rest
        return path

    def loader_folder(self, file: File) -> str:
        """Returns the folder that `@loader_path` means in this file."""
        return self.files.folder_of(file)

    def executable_folder(self) -> str:
        """Returns the folder that `@executable_path` means."""
        if self.request.how is LoadKind.PROGRAM and isinstance(self.root, File):
            return self.files.folder_of(self.root)
        return f"{self.files.base_prefix}/bin"

    def _is_usable(self, file: File, importer: File | None) -> bool:
        binary = self.binary(file)
        return binary is not None and (binary.is_dylib or importer is None)

    def fall_back(self, entry: Import, importer: File, searched: list[str]) -> Supplied | None:
        """Returns the system's library of the same file name, which dyld takes for a binary with an older SDK.

        That is not the library that was linked, so it is a fault even where the load succeeds.
        """
        binary = self.binary(importer)
        if binary is None or binary.sdk >= _FIRST_SDK_WITHOUT_FALLBACK:
            return None
        substitute = self.system.system_library(macos.fallback_path(entry.library))
        if substitute is None:
            return None
        if entry.library.startswith(SYSTEM_FOLDERS):
            # A system library that has moved, such as a framework that was once private, is the one that was linked.
            self.settle(entry.library, importer, substitute, searched, link=entry.kind)
            return substitute

        lacking = macos.certainly_lacks(substitute.name, entry.symbols)
        link = entry.kind if lacking else "fallback"
        self.misfit = None
        self.settle(entry.library, importer, None, searched, link=link, symbols=lacking, detail=Unseen.FALLBACK)
        return substitute

    def _settle_absent(self, entry: Import, importer: File | None, searched: list[str]) -> Provider | None:
        name = entry.library
        doubts = CERTAIN
        if self.system.may_have(name):
            doubts = frozenset({Doubt(f"{name} is not among the libraries that {self.system.title} is known to have")})
        reason = None
        if any(self.files.get(path) and self.is_dead_end(path) for path in self._candidates(name, importer)):
            reason = Unseen.ABSENT_FOLDER
        return self.settle(name, importer, None, searched, link=entry.kind, detail=reason, doubts=doubts)

    # Refusing.

    def rejection(self, file: File, binary: MachO) -> Rejection | None:
        """Returns what dyld refuses in a file, if anything."""
        if not binary.loadable:
            return None
        if self.brought[file] is not None and not binary.is_dylib:
            return Rejection.NOT_A_DYLIB
        return macos_header.rejection_of(binary)

    def check_release(self, file: File, binary: MachO) -> None:
        """Reports one of the wheel's own files if it needs a later release than the tag names."""
        floor = self.machine.target.floor
        needed = macos.oldest_macos(binary)
        if floor and binary.arch == "arm64":
            floor = max(floor, FIRST_MACOS_ON_ARM)
        if floor is None or needed is None or needed <= floor:
            return
        kind = FaultKind.TOO_NEW
        name = file.basename
        # From macOS 11, installers know only major versions, so no tag could say that an update is needed.
        if floor[0] >= 11 and floor == (needed[0], 0):
            kind = FaultKind.NEEDS_UPDATE
            name = self.system.title
        symbols = [symbol for symbol, release in macos.newer_symbols(binary).items() if release > floor]
        self.fault(kind, name, self.brought[file], file=file, symbols=tuple(symbols), detail=MinimumOs(needed))

    # Binding.

    def bind(self) -> None:
        for file, providers in self._providers.items():
            binary = self.binary(file)
            assert binary is not None
            for entry, provider in zip(binary.imports, providers, strict=True):
                if isinstance(provider, File):
                    self._bind_to_library(file, binary, entry, provider)
            if binary.flat_symbols or binary.weak_lookups:
                self._bind_to_any_image(file, binary)

    def _bind_to_library(self, file: File, binary: MachO, entry: Import, provider: File) -> None:
        lacking = self._not_exported(provider, entry.symbols)
        link = entry.kind
        # The function of a program, or of a file that nothing was seen to load, is taken to be called.
        is_lazy = not self.request.flags & RTLD_NOW and self.request.how in (LoadKind.IMPORT, LoadKind.LIBRARY)
        if is_lazy and set(lacking) <= set(binary.lazy_symbols):
            link = "lazy"
        if lacking:
            self.fault(FaultKind.SYMBOLS, entry.library, file, file=provider, symbols=lacking, link=link)

    def _not_exported(self, library: File, symbols: Sequence[str]) -> tuple[str, ...]:
        """Returns the symbols that neither a library nor any that it re-exports has."""
        family: list[Provider | None] = [library]
        for member in family:
            binary = self.binary(member)
            if isinstance(member, Supplied) and member.origin == "system":
                symbols = macos.certainly_lacks(member.name, symbols)
            elif isinstance(member, File) and binary:
                symbols = [symbol for symbol in symbols if symbol not in binary.exports]
                family += [other for other in self.process.reexports.get(member, ()) if other not in family]
            else:
                return ()
        return tuple(symbols)

    def _bind_to_any_image(self, file: File, binary: MachO) -> None:
        lazy: set[str] = set()
        if not self.request.flags & RTLD_NOW:
            lazy = set(binary.lazy_symbols).intersection(binary.flat_symbols)
        at_once = {*binary.flat_symbols, *binary.weak_lookups} - lazy
        for symbols, link in ((at_once, "import"), (lazy, "lazy")):
            others = self._bind_to_python(file, symbols, link)
            if others and not self._is_opaque():
                self._bind_to_others(file, binary, others, link)

    def _is_opaque(self) -> bool:
        """Returns whether an image whose exports are not known may be loaded. Any flat symbol might then be its."""
        for link in self.links:
            if link.provider is None and link.kind == "import":
                return True
            if isinstance(link.provider, Supplied) and link.provider.origin != "system":
                return True
        return self.dormant

    def _images(self, asker: File, *, hidden: bool = False) -> list[tuple[File, MachO]]:
        """Returns the loaded images that a flat lookup of `asker` sees, or else those that are hidden from it."""
        hidden_files = self.process.hidden_after(self) - {asker}
        images = []
        for file in dict.fromkeys((*self.brought, *self.process.mapped)):
            binary = self.binary(file)
            if binary and (file in hidden_files) == hidden:
                images.append((file, binary))
        return images

    def _bind_to_python(self, file: File, symbols: set[str], link: str) -> set[str]:
        """Checks the symbols that are Python's, and returns the rest."""

        def defined_elsewhere(name: str) -> bool:
            if self._is_opaque() and not was_ever_exported(name):
                return True
            return any(exporter.has_export(f"_{name}") for _, exporter in self._images(file))

        # Mach-O puts an underscore before each C name.
        of_python = {symbol for symbol in symbols if belongs_to_python(self.machine.target, symbol[1:])}
        names = [symbol[1:] for symbol in of_python]
        check_python_symbols(self, file, names, link=link, defined_elsewhere=defined_elsewhere)
        return symbols - of_python

    def _bind_to_others(self, file: File, binary: MachO, symbols: set[str], link: str) -> None:
        links = list(self.links)
        for load in self.process.loads:
            links += load.links
        system_libraries = {each.provider.name for each in links if isinstance(each.provider, Supplied)}
        missing = {symbol for symbol in symbols - binary.exports if not macos.system_defines(symbol, system_libraries)}

        for image, exporter in self._images(file):
            if missing and not missing.isdisjoint(exporter.exports):
                missing -= exporter.exports
                if image not in self._providers[file]:
                    self.links.append(Link(file, image.basename, image, "symbols"))
        if not missing:
            return
        missing = self._blame_hidden_images(file, missing, link)
        missing = self._blame_other_architectures(file, missing, link)

        by_doubt: dict[Doubt | None, list[str]] = {}
        for symbol in sorted(missing):
            by_doubt.setdefault(self._doubt_about(file, binary, symbol, system_libraries), []).append(symbol)
        for doubt, names in by_doubt.items():
            if doubt is None:
                self.fault(FaultKind.SYMBOLS, "", file, symbols=tuple(names), link=link)
            elif not binary.flat_namespace:
                # In a flat namespace, a symbol that the linker did find in a system library would look the same.
                self.fault(FaultKind.SYMBOLS, "", file, symbols=tuple(names), link=link, doubts=frozenset({doubt}))

    def _blame_hidden_images(self, file: File, missing: set[str], link: str) -> set[str]:
        """Reports the symbols that only a hidden image has, and returns the rest."""
        for _, exporter in self._images(file, hidden=True):
            symbols = tuple(sorted(missing & exporter.exports))
            if symbols:
                self.fault(FaultKind.SYMBOLS, "", file, symbols=symbols, link=link, detail=Unseen.HIDDEN_IMAGE)
                missing = missing - exporter.exports
        return missing

    def _blame_other_architectures(self, file: File, missing: set[str], link: str) -> set[str]:
        """Reports the symbols that a shipped library has for another architecture, and returns the rest.

        The linker only warns about such a library, and leaves its symbols to a flat lookup.
        """
        if not missing or not self.machine.is_own(file):
            return missing
        for library in self.machine.own_binaries:
            if self.binary(library):
                continue
            for part in self.machine.facts.get(library).slices:
                symbols = tuple(sorted(missing & part.exports))
                if symbols and isinstance(part, MachO):
                    self.fault(FaultKind.WRONG_ARCH, library.basename, file, file=library, symbols=symbols, link=link)
                    missing = missing - part.exports
        return missing

    def _doubt_about(self, file: File, binary: MachO, symbol: str, system_libraries: set[str]) -> Doubt | None:
        """Returns why a symbol that no known image has might be found after all."""
        unknown = {library for library in system_libraries if not macos.has_table(library)}
        own = {provider.name for provider in self._providers[file] if isinstance(provider, Supplied)}
        if symbol in binary.weak_lookups:
            # The linker found it in one of the file's own libraries.
            suspects = unknown & own
        elif symbol.startswith("__Z"):
            # The system's libraries do not export the C++ of others.
            suspects = set()
        elif binary.flat_namespace:
            suspects = unknown
        else:
            # The linker leaves a symbol flat only if none of the file's own libraries had it.
            suspects = unknown - own
        if suspects:
            return Doubt(f"what {min(suspects)} exports is not known")
        if macos.may_come_with_frameworks(symbol, system_libraries):
            return Doubt("the linked frameworks load others, whose exports are not known")
        if macos.some_system_library_defines(symbol):
            return Doubt("a system library that is not linked may define it, and some builds of Python load that")
        return None


class MacProcess(Process):
    walk_type = MacWalk
    rtld_local = 0x4
    rtld_global = 0x8
    rtld_noload = 0x10
    rtld_nodelete = 0x80

    def __init__(self, machine: Machine, system: System) -> None:
        super().__init__(machine, system)
        self.reexports: dict[File, list[Provider | None]] = {}
        self.hidden: frozenset[File] = frozenset()
        """These are the images that flat and weak lookups pass over."""

    def hidden_after(self, walk: Walk[Any]) -> frozenset[File]:
        """Returns the hidden images once a load has opened its root.

        RTLD_LOCAL hides a root that is new, and none of the libraries that it needs. Any dlopen() without the flag
        shows the root again.
        """
        if not isinstance(walk.root, File):
            return self.hidden
        if not walk.request.flags & self.rtld_local:
            return self.hidden - {walk.root}
        if walk.root in walk.brought:
            return self.hidden | {walk.root}
        return self.hidden

    def committed(self, walk: Walk[Any], condition: PathCondition) -> None:
        self.hidden = self.hidden_after(walk)

    def global_libraries(self) -> Iterable[Provider]:
        return [load.root for load in self.loads if load.root and load.root not in self.hidden]

    def could_be_supplied(self, fault: Fault) -> bool:
        return fault.kind is FaultKind.SYMBOLS and fault.file is None

    def find_library(self, name: str) -> str | None:
        for path in (
            f"/usr/lib/lib{name}.dylib",
            f"/usr/lib/{name}.dylib",
            f"/System/Library/Frameworks/{name}.framework/{name}",
        ):
            if self.system.system_library(path) or self.system.assumed(path):
                return path
        return None

    def system_has(self, path: str) -> bool | None:
        path = self.files.absolute(path)
        is_library = path.startswith("/usr/lib/") and path.endswith(".dylib")
        if is_library and not self.system.system_library(path) and not self.system.assumed(path):
            return False
        if path.startswith((*SYSTEM_FOLDERS, "/etc", "/tmp", "/bin")):
            return None
        return False


def start(machine: Machine) -> Process:
    return MacProcess(machine, MacSystem(machine))
