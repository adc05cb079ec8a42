"""Linux ELF files, read as `ld.so` reads them: through the dynamic segment."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Self

from wheelcheck.binary.base import Binary, Edit, FormatError, Image, Import, Reader

MAGIC = b"\x7fELF"
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _PT_GNU_STACK = 1, 2, 3, 0x6474E551
_NEEDED, _PLTRELSZ, _HASH, _STRTAB, _SYMTAB, _RELA, _STRSZ, _SONAME, _RPATH = 1, 2, 4, 5, 6, 7, 10, 14, 15
_PLTREL, _JMPREL, _BIND_NOW, _RUNPATH, _FLAGS, _GNU_HASH = 20, 23, 24, 29, 30, 0x6FFFFEF5
_VERSYM, _FLAGS_1, _VERDEF, _VERNEED = 0x6FFFFFF0, 0x6FFFFFFB, 0x6FFFFFFC, 0x6FFFFFFE
_SHT_DYNSYM = 11
_LOCAL, _WEAK = 0, 2
# By machine number, 64-bit and little-endian.
_MACHINES = {
    (3, False, True): "x86",
    (62, True, True): "x86_64",
    (183, True, True): "arm64",
    (40, False, True): "armv7l",
    (21, True, False): "ppc64",
    (21, True, True): "ppc64le",
    (22, True, False): "s390x",
    (243, True, True): "riscv64",
    (258, True, True): "loongarch64",
}


class Elf(Binary):
    format = "ELF"

    soname: str | None = None
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] | None = None
    undefined: tuple[tuple[str, str, str, bool], ...] = ()
    """Each symbol that is not weak: name, version, the version's file, and whether lazy binding puts it off."""
    version_needs: Mapping[str, tuple[str, ...]] = {}
    versions: tuple[str, ...] = ()
    versioned_names: str = ""
    """The exports that have a version, as "name@version", joined by NULs."""
    executable_stack: bool = False

    @cached_property
    def _versioned(self) -> frozenset[str]:
        entries = self.versioned_names.split("\0")
        return frozenset((*entries, *(entry.rpartition("@")[0] for entry in entries)))

    @property
    def run_paths(self) -> tuple[str, ...]:
        return (*self.rpath, *(self.runpath or ()))

    def defines(self, name: str, version: str) -> bool:
        """A definition without a version satisfies any reference."""
        if name not in self.exports:
            return False
        return not version or name not in self._versioned or f"{name}@{version}" in self._versioned

    def edited(self, edit: Edit) -> Self:
        twin = super().edited(edit)
        rename = edit.renames.get
        twin.soname = edit.identity or self.soname
        twin.version_needs = {rename(file, file): names for file, names in self.version_needs.items()}
        twin.undefined = tuple(
            (name, version, rename(file, file), lazy) for name, version, file, lazy in self.undefined
        )
        if self.runpath is None:
            twin.rpath = merged_paths(self.rpath, edit)
        else:
            twin.runpath = merged_paths(self.runpath, edit)
        return twin


def merged_paths(paths: tuple[str, ...], edit: Edit) -> tuple[str, ...]:
    """Relative entries stay, since they may lead into a dependency. Folders of the build machine go."""
    kept = (path for path in paths if path.startswith(("$ORIGIN", "${ORIGIN}")))
    return tuple(dict.fromkeys((*kept, *edit.search_paths)))


def read(image: Image) -> tuple[Elf]:
    return (_Parser(Reader(image)).parse(),)


class _Parser:
    def __init__(self, file: Reader) -> None:
        self.file = file
        width, order = file.unpack("2B", 4)
        if width not in (1, 2) or order not in (1, 2):
            raise FormatError("has a damaged ELF header")
        self.wide, self.order = width == 2, "<" if order == 1 else ">"
        self.word = "Q" if self.wide else "I"
        self.loads: list[tuple[int, int, int]] = []
        self.tags: dict[int, int] = {}
        self.names = b""

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return self.file.unpack(self.order + layout, offset)

    def table(self, layout_32: str, layout_64: str, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
        return self.file.table(self.order + (layout_64 if self.wide else layout_32), offset, count)

    def offset(self, tag: int) -> int:
        address = self.tags.get(tag, -1)
        for offset, start, size in self.loads:
            if start <= address < start + size:
                return offset + address - start
        raise FormatError("has a dynamic table that lies in no segment")

    def name(self, offset: int) -> str:
        return self.file.strings(self.names, (offset,))[0]

    def parse(self) -> Elf:
        kind, machine, _, _, segments_at, sections_at, segments, sections = self.unpack(f"2HI3{self.word}8xH2xH", 16)
        arch = _MACHINES.get((machine, self.wide, self.order == "<"), f"machine {machine}")
        rows = list(self.table("3I4xI4xI4x", "2I2Q8xQ16x", segments_at, segments))
        if self.wide:
            rows = [(type_, offset, address, size, flags) for type_, flags, offset, address, size in rows]
        by_type = {row[0]: row for row in rows}
        self.loads = [row[1:4] for row in rows if row[0] == _PT_LOAD]
        if (end := max((offset + size for offset, _, size in self.loads if size), default=0)) > self.file.size:
            raise FormatError(f"is cut short: its segments need {end:,} bytes, and it has {self.file.size:,}")
        stack = by_type.get(_PT_GNU_STACK)
        binary = Elf(arch=arch, program=kind == 2 or _PT_INTERP in by_type, loadable=kind == 2)
        binary.executable_stack = bool(stack[4] & 1) if stack else arch in ("x86", "x86_64")
        if (dynamic := by_type.get(_PT_DYNAMIC)) and dynamic[3]:
            binary.loadable = True
            self._read_dynamic(binary, dynamic[1], dynamic[3])
            if _SYMTAB in self.tags:
                self._read_symbols(binary, self._symbol_count(sections_at, sections))
        return binary

    def _read_dynamic(self, binary: Elf, offset: int, size: int) -> None:
        needed = []
        for tag, value in self.table("2I", "2Q", offset, size // (16 if self.wide else 8)):
            if not tag:
                break
            self.tags[tag] = value
            if tag == _NEEDED:
                needed.append(value)
        self.names = self.file.read(self.offset(_STRTAB), self.tags.get(_STRSZ, 0))
        binary.imports = tuple(Import(self.name(value)) for value in needed)
        if _SONAME in self.tags:
            binary.soname = self.name(self.tags[_SONAME])
            binary.program = False
        if _RPATH in self.tags:
            binary.rpath = tuple(self.name(self.tags[_RPATH]).split(":"))
        if _RUNPATH in self.tags:
            binary.runpath = tuple(self.name(self.tags[_RUNPATH]).split(":"))

    def _symbol_count(self, sections_at: int, sections: int) -> int:
        """No tag gives the length of the symbol table. Its section does, and failing that the hash tables."""
        if sections_at and sections_at + sections * (64 if self.wide else 40) <= self.file.size:
            for kind, address, size in self.table("4xI4xI4xI16x", "4xI8xQ8xQ24x", sections_at, sections):
                if kind == _SHT_DYNSYM and address == self.tags[_SYMTAB]:
                    return int(size // (24 if self.wide else 16))
        if _GNU_HASH not in self.tags:
            return int(self.unpack("4xI", self.offset(_HASH))[0])
        at = self.offset(_GNU_HASH)
        buckets, first, bloom = self.unpack("3I", at)
        at += 16 + bloom * (8 if self.wide else 4)
        index = max(self.unpack(f"{buckets}I", at), default=0)
        if index < first:
            return int(first)
        while not self.unpack("I", at + 4 * (buckets + index - first))[0] & 1:
            index += 1
        return int(index + 1)

    def _chain(self, layout: str, at: int) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """Records whose last field is the distance to the next."""
        while True:
            row = self.unpack(layout, at)
            yield at, row
            if not row[-1]:
                return
            at += row[-1]

    def _read_versions(self, binary: Elf) -> dict[int, tuple[str, str]]:
        """Version and file, by index."""
        versions: dict[int, tuple[str, str]] = {}
        needs: dict[str, list[str]] = {}
        if _VERDEF in self.tags:
            for at, (flags, index, first, _) in self._chain("2x2H6x2I", self.offset(_VERDEF)):
                if not flags & 1:
                    versions[index] = self.name(self.unpack("I", at + first)[0]), ""
            binary.versions = tuple(version for version, _ in versions.values())
        if _VERNEED in self.tags:
            for at, (file, first, _) in self._chain("4x3I", self.offset(_VERNEED)):
                for _, (flags, index, name, _) in self._chain("4x2H2I", at + first):
                    versions[index] = self.name(name), self.name(file)
                    if not flags & _WEAK:
                        needs.setdefault(self.name(file), []).append(self.name(name))
        binary.version_needs = {file: tuple(names) for file, names in needs.items()}
        return versions

    def _lazy_symbols(self) -> set[int]:
        tags = self.tags
        if not tags.get(_PLTRELSZ) or _BIND_NOW in tags or tags.get(_FLAGS, 0) & 8 or tags.get(_FLAGS_1, 0) & 1:
            return set()
        words = 3 if tags.get(_PLTREL) == _RELA else 2
        count = tags[_PLTRELSZ] // (words * (8 if self.wide else 4))
        rows = self.table(f"{words}I", f"{words}Q", self.offset(_JMPREL), count)
        return {row[1] >> (32 if self.wide else 8) for row in rows}

    def _read_symbols(self, binary: Elf, count: int) -> None:
        rows = list(self.table("I8xBxH", "IBxH16x", self.offset(_SYMTAB), count))
        names = self.file.strings(self.names, (row[0] for row in rows))
        indexes = self.unpack(f"{count}H", self.offset(_VERSYM)) if _VERSYM in self.tags else (0,) * count
        versions, lazy = self._read_versions(binary), self._lazy_symbols()
        exports, versioned, undefined = [], [], []
        for number, ((_, info, section), name, index) in enumerate(zip(rows, names, indexes, strict=True)):
            if info >> 4 == _LOCAL or not name:
                continue
            version, file = versions.get(index & 0x7FFF, ("", ""))
            if section:
                exports.append(name)
                if version:
                    versioned.append(f"{name}@{version}")
            elif info >> 4 != _WEAK:
                undefined.append((name, version, file, number in lazy))
        binary.export_names, binary.versioned_names = "\0".join(exports), "\0".join(versioned)
        binary.undefined = tuple(undefined)
