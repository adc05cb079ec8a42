"""The macOS loader, dyld."""

from __future__ import annotations

from collections.abc import Iterator

from wheelcheck.binary.base import Import
from wheelcheck.binary.macho import MachO
from wheelcheck.loader.doubts import CERTAIN, Doubt
from wheelcheck.loader.extensions import check_library_abis, check_python_symbols
from wheelcheck.loader.faults import Fault, Kind, MinimumOs, Provider, Rejection
from wheelcheck.loader.process import RTLD_NOW, Process
from wheelcheck.loader.trace import How, Link
from wheelcheck.loader.walk import Walk
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems import macos
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.macos import IN_USR_LIB, SYSTEM_FOLDERS, WELL_KNOWN, MacSystem
from wheelcheck.systems.names import leaf
from wheelcheck.systems.python_abi import belongs_to_python, was_ever_exported
from wheelcheck.target.platforms import FIRST_MACOS_ON_ARM

# dyld holds a file to the rules of the SDK that it was built with.
_NEEDS_UUID, _NO_FALLBACK, _ONE_OF_EACH_LIBRARY, _ONE_OF_EACH_RPATH = (12, 0), (14, 0), (15, 0), (15, 4)
_NEEDS_LIBRARY, _ALIGNS_STRINGS = (15, 4), (27, 0)


class MacWalk(Walk[MachO]):
    binary_type = MachO
    process: MacProcess

    def find_root(self) -> Provider | None:
        self._unbound: list[tuple[File, Import, File]] = []
        return self._need(Import(self.request.name), None)

    def _expand(self, path: str, holder: File | None) -> str:
        program = self.root if self.request.how is How.PROGRAM and isinstance(self.root, File) else None
        executable = self.files.folder_of(program) if program else f"{self.files.base_prefix}/bin"
        path = path.replace("@loader_path", self.files.folder_of(holder) if holder else executable)
        return self.files.absolute(path.replace("@executable_path", executable))

    def _candidates(self, name: str, importer: File | None) -> Iterator[str]:
        if not name.startswith("@rpath/"):
            yield self._expand(name, importer)
        for holder in reversed(self.chain(importer)) if name.startswith("@rpath/") else ():
            binary = self.binary(holder)
            for path in binary.rpaths if binary else ():
                yield self._expand(f"{path}/{name.removeprefix('@rpath/')}", holder)

    def _search(self, name: str, importer: File | None) -> tuple[Provider | None, list[str]]:
        searched = []
        for path in dict.fromkeys(self._candidates(name, importer)):
            searched.append(path.rpartition("/")[0])
            if file := self.fitting(self.files.get(path)):
                return file, searched
            if path.startswith(SYSTEM_FOLDERS) and (".framework/" in path or WELL_KNOWN.fullmatch(leaf(path))):
                return Supplied(path, "system"), searched
        own = self.binary(importer)
        if own and own.sdk < _NO_FALLBACK and IN_USR_LIB.fullmatch(leaf(name)):
            return Supplied(f"/usr/lib/{leaf(name)}", "system"), searched
        return self.system.stock(name) or self.system.assumed(name), searched

    def _already_loaded(self, name: str, importer: File | None) -> Provider | None:
        if name.startswith("@rpath/") or (importer and name.startswith("/")):
            return self.loaded(name)
        return self.loaded(f"@rpath/{name}") if "/" not in name else None

    def _need(self, entry: Import, importer: File | None) -> Provider | None:
        name, searched = entry.library, list[str]()
        if found := self._already_loaded(name, importer):
            if len(self.files.named(leaf(name))) > 1:
                self.note_collision(name, importer, found, self._search(name, importer)[0])
                self.misfit = None
        else:
            found, searched = self._search(name, importer)
        found = self.settle(name, importer, found or self.anywhere(name, importer), searched, link=entry.kind)
        if (binary := self.binary(found)) and binary.install_name:
            self.register(binary.install_name, found)
        return found

    def link(self, file: File, binary: MachO) -> None:
        reexported = []
        for entry in binary.imports:
            found = self._need(entry, file)
            if isinstance(found, File):
                self._unbound.append((file, entry, found))
            if entry.library in binary.reexports:
                reexported.append(found)
        self.process.memo[file] = reexported
        if detail := self._rejection(binary):
            self.fault(Kind.REJECTED, file.basename, self.brought[file], file=file, detail=detail)
        check_library_abis(self, file, binary)
        if (floor := self.machine.target.floor) and self.machine.is_own(file) and not self.system.host:
            self._check_release(file, binary, max(floor, FIRST_MACOS_ON_ARM) if binary.arch == "arm64" else floor)

    def _check_release(self, file: File, binary: MachO, floor: tuple[int, int]) -> None:
        if (needed := macos.oldest_macos(binary)) and needed > floor:
            # From macOS 11, installers know only major versions.
            update = needed[0] == floor[0] > 10 and not floor[1]
            kind, name = (Kind.NEEDS_UPDATE, self.system.title) if update else (Kind.TOO_NEW, file.basename)
            symbols = tuple(symbol for symbol, release in macos.newer_symbols(binary).items() if release > floor)
            self.fault(kind, name, self.brought[file], file=file, symbols=symbols, detail=MinimumOs(needed))

    @staticmethod
    def _rejection(binary: MachO) -> Rejection | None:
        arm, libraries = binary.arch == "arm64", [entry.library for entry in binary.imports]
        if binary.sdk >= _NEEDS_UUID and not binary.has_uuid:
            return Rejection.NO_UUID
        if binary.sdk >= _NEEDS_LIBRARY and not libraries:
            return Rejection.NO_LIBRARIES
        if binary.sdk >= _ONE_OF_EACH_LIBRARY and len(set(libraries)) < len(libraries):
            return Rejection.REPEATED_LIBRARY
        if arm and not binary.strings_aligned and (binary.chained_fixups or binary.sdk >= _ALIGNS_STRINGS):
            return Rejection.MISALIGNED_STRINGS
        if arm and binary.signature != "valid":
            return Rejection.UNSIGNED if binary.signature == "absent" else Rejection.VOID_SIGNATURE
        if binary.sdk >= _ONE_OF_EACH_RPATH and len(set(binary.rpaths)) < len(binary.rpaths):
            return Rejection.REPEATED_RPATH
        return None

    def _lacks(self, provider: File, symbols: tuple[str, ...]) -> tuple[str, ...]:
        family: list[Provider | None] = [provider]
        for member in family:
            binary = self.binary(member)
            if binary is None:
                return ()
            symbols = tuple(symbol for symbol in symbols if symbol not in binary.exports)
            family += (other for other in self.process.memo.get(member, ()) if other not in family)
        return symbols

    def bind(self) -> None:
        for file, entry, provider in self._unbound:
            if lacking := self._lacks(provider, entry.symbols):
                self.fault(Kind.SYMBOLS, entry.library, file, file=provider, symbols=lacking, link=entry.kind)
        known = all(
            isinstance(link.provider, File) or (link.provider and link.provider.origin == "system")
            for link in self.links
        )
        for file in self.brought:
            if (binary := self.binary(file)) and binary.flat_symbols:
                # Only RTLD_NOW binds lazy symbols at once.
                lazy = () if self.request.flags & RTLD_NOW else binary.lazy_symbols
                opaque = self.dormant or not known
                self._bind_flat(file, binary, set(binary.flat_symbols).difference(lazy), "import", opaque)
                self._bind_flat(file, binary, set(lazy), "lazy", opaque)

    def _images(self) -> Iterator[tuple[File, MachO]]:
        return ((file, binary) for file in (*self.brought, *self.process.mapped) if (binary := self.binary(file)))

    def _bind_flat(self, file: File, binary: MachO, symbols: set[str], link: str, opaque: bool) -> None:
        """With a library absent or known only by name, which is `opaque`, any symbol might be its."""

        def defined_elsewhere(name: str) -> bool:
            exported = (exporter.has_export(f"_{name}") for _, exporter in self._images())
            return (opaque and not was_ever_exported(name)) or any(exported)

        of_python = {symbol for symbol in symbols if belongs_to_python(self.machine.target, symbol[1:])}
        check_python_symbols(self, file, (s[1:] for s in of_python), link=link, defined_elsewhere=defined_elsewhere)
        if opaque or not (wanted := symbols - of_python):
            return
        links = (*self.links, *(earlier for load in self.process.loads for earlier in load.links))
        libraries = {k.provider.name for k in links if isinstance(k.provider, Supplied)}
        wanted = {symbol for symbol in wanted - binary.exports if not macos.system_defines(symbol, libraries)}
        for image, exporter in self._images():
            if wanted and not wanted.isdisjoint(exporter.exports):
                self.links.append(Link(file, image.basename, image, "symbols"))
                wanted -= exporter.exports
        doubted: dict[Doubt | None, list[str]] = {}
        for symbol in sorted(wanted):
            doubted.setdefault(_doubt_about(symbol, libraries), []).append(symbol)
        for doubt, names in doubted.items():
            # In a flat namespace, what the linker did find in a library looks the same.
            if not (doubt and binary.flat_namespace):
                doubts = frozenset({doubt}) if doubt else CERTAIN
                self.fault(Kind.SYMBOLS, "", file, symbols=tuple(names), link=link, doubts=doubts)


def _doubt_about(symbol: str, libraries: set[str]) -> Doubt | None:
    """Why a flat symbol might be found after all. The system's libraries do not export others' C++."""
    unknown = sorted(library for library in libraries if not macos.has_table(library))
    if unknown and not symbol.startswith("__Z"):
        return Doubt(f"what {unknown[0]} exports is not known")
    if macos.some_system_library_defines(symbol):
        return Doubt("a system library that is not linked defines it, and some builds of Python load that")
    return None


class MacProcess(Process):
    walk_type = MacWalk
    rtld_global = 0x8
    rtld_local = 0x4
    rtld_noload = 0x10
    rtld_nodelete = 0x80

    def could_be_supplied(self, fault: Fault) -> bool:
        return fault.kind is Kind.SYMBOLS and fault.file is None

    def find_library(self, name: str) -> str | None:
        if name[:1].isupper() and name != "System":
            return f"/System/Library/Frameworks/{name}.framework/{name}"
        library = f"lib{name.removeprefix('lib').removesuffix('.dylib')}.dylib"
        return f"/usr/lib/{library}" if self.system.stock(library) or self.system.assumed(library) else None

    def system_has(self, path: str) -> bool | None:
        return None if self.files.absolute(path).startswith((*SYSTEM_FOLDERS, "/etc", "/tmp", "/bin")) else False


def start(machine: Machine) -> Process:
    return MacProcess(machine, MacSystem(machine))
