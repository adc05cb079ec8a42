"""The macOS loader, dyld."""

from __future__ import annotations

import re
from collections.abc import Iterator

from wheelcheck.binary.base import Import
from wheelcheck.binary.macho import MachO
from wheelcheck.loader.faults import Fault, Kind, MinimumOs, Provider, Rejection
from wheelcheck.loader.process import Process
from wheelcheck.loader.trace import How, Link
from wheelcheck.loader.walk import Walk
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.macos import SYSTEM_FOLDERS, WELL_KNOWN, MacSystem
from wheelcheck.systems.names import leaf
from wheelcheck.systems.tables import table

_OF_THE_PROCESS = re.compile(
    r"_?_Py|_?dyld_|__(?!Z)|__Z(N?K?|T[VIS]N?)St|__Z[nd][wal]|_(mach|objc|OBJC|dispatch|os|pthread)_|_k?(CF|NS)"
)
_BASIC = re.compile(r"lib(System|c\+\+(abi)?)\.")
_FIRST_ARM = (11, 0)
_REFUSES_REPEATS = (15, 4)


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
        return self.system.stock(name) or self.system.assumed(name), searched

    def _need(self, entry: Import, importer: File | None) -> Provider | None:
        name, searched = entry.library, list[str]()
        if name.startswith(("@rpath/", "/")) and importer and (found := self.loaded(name)):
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
        floor, needed = self.machine.target.floor, binary.minimum_os
        if floor and needed and self.machine.is_own(file) and not self.system.host:
            floor = max(floor, _FIRST_ARM) if binary.arch == "arm64" else floor
            # From macOS 11, a tag names only the major version.
            if needed[0] > floor[0] or (needed[0] == floor[0] == 10 and needed > floor):
                self.fault(Kind.TOO_NEW, file.basename, self.brought[file], file=file, detail=MinimumOs(needed))

    @staticmethod
    def _rejection(binary: MachO) -> Rejection | None:
        if binary.arch == "arm64" and binary.signature != "valid":
            return Rejection.UNSIGNED if binary.signature == "absent" else Rejection.VOID_SIGNATURE
        if binary.sdk >= _REFUSES_REPEATS and len(set(binary.rpaths)) < len(binary.rpaths):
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
        if known and not self.dormant:
            for file in self.brought:
                self._bind_flat(file)

    def _bind_flat(self, file: File) -> None:
        binary = self.binary(file)
        wanted = tuple(filter(_is_foreign, set(binary.flat_symbols) - set(binary.lazy_symbols))) if binary else ()
        # What the system's frameworks export is not known, but it is not C++.
        links = (link for load in self.process.loads for link in load.links)
        if wanted and any(
            isinstance(k.provider, Supplied) and not _BASIC.match(leaf(k.name)) for k in (*self.links, *links)
        ):
            wanted = tuple(symbol for symbol in wanted if symbol.startswith("__Z"))
        for image in (*self.brought, *self.process.mapped) if wanted else ():
            exporter = self.binary(image)
            left = tuple(symbol for symbol in wanted if not exporter or symbol not in exporter.exports)
            if left != wanted and image is not file:
                self.links.append(Link(file, image.basename, image, "symbols"))
            wanted = left
        if wanted:
            self.fault(Kind.SYMBOLS, "", file, symbols=wanted)


def _is_foreign(symbol: str) -> bool:
    """Whether it is neither Python's nor, as far as its name tells, the system's."""
    return not (_OF_THE_PROCESS.match(symbol) or symbol[1:] in table("linux.txt")["libc"])


class MacProcess(Process):
    walk_type = MacWalk
    rtld_global = 0x8
    rtld_local = 0x4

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
