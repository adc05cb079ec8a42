"""Linux ELF files, read as `ld.so` reads them: through the dynamic segment."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

from wheelcheck.binary import cuda, elf_android, elf_hardware
from wheelcheck.binary.base import Binary, FormatError, Image, Import, Reader
from wheelcheck.binary.clues import clues
from wheelcheck.binary.elf_layout import (
    ET_EXEC,
    PT_GNU_STACK,
    PT_LOAD,
    PT_NOTE,
    PT_TLS,
    Layout,
    Segment,
    Tag,
)
from wheelcheck.binary.opened_names import opened_names, opens_libraries

_DF_BIND_NOW, _DF_1_NOW, _DF_1_NOOPEN, _DF_1_PIE = 0x8, 0x1, 0x40, 0x8000000
_DF_TEXTREL, _DF_1_GLOBAL = 0x4, 0x2
_LOCAL, _WEAK = 0, 2
_STT_GNU_IFUNC = 10
_HIDDEN_VERSION = 0x8000
_LINUX_ABIS = (0, 3, 64)
_OTHER_ABIS = {2: "NetBSD", 6: "Solaris", 9: "FreeBSD", 12: "OpenBSD"}
_INITIAL_EXEC = {
    "x86": (14, 37),
    "x86_64": (18,),
    "arm64": (1030,),
    "armv7l": (19,),
    "ppc64": (73,),
    "ppc64le": (73,),
    "s390x": (56,),
    "riscv64": (11,),
    "loongarch64": (11,),
}
"""The relocations that ask for a thread-local variable at a fixed offset."""
_INDIRECT_RELATIVE = {
    "x86": 42,
    "x86_64": 37,
    "arm64": 1032,
    "armv7l": 160,
    "ppc64": 248,
    "ppc64le": 248,
    "s390x": 61,
    "riscv64": 58,
    "loongarch64": 12,
}
"""The relocation that asks the loader to call an IFUNC resolver."""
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


class Reference(NamedTuple):
    """An undefined symbol that is not weak, and that a relocation uses."""

    name: str
    version: str
    library: str
    """The file that the version belongs to."""
    lazy: bool
    """Whether lazy binding puts it off."""

    @property
    def spelled(self) -> str:
        """The name with its version, as tools print it."""
        if self.version:
            return f"{self.name}@{self.version}"
        return self.name


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Elf(Binary):
    format = "ELF"
    records: ClassVar[Mapping[str, type]] = {**Binary.records, "undefined": Reference}

    soname: str | None = None
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] | None = None
    filters: tuple[str, ...] = ()
    """The libraries that DT_FILTER names, which are loaded like needed ones."""
    undefined: tuple[Reference, ...] = ()
    version_needs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    versions: tuple[str, ...] = ()
    versioned_names: str = ""
    """The exports that have a version, as "name@version", joined by NULs."""
    hidden_names: str = ""
    """The exports that have no default version, only hidden ones such as `f@V1`, joined by NULs."""
    ifunc_names: tuple[str, ...] = ()
    """The exports whose address a resolver function chooses as the library is loaded."""
    uses_ifunc: bool = False
    """Whether one of its own relocations needs such a resolver."""
    executable_stack: bool = False
    linked_as_program: bool = False
    no_dlopen: bool = False
    packed_relocations: bool = False
    text_relocations: bool = False
    writable_code: bool = False
    """Whether a segment is both writable and executable."""
    has_section_headers: bool = True
    has_sysv_hash: bool = True
    has_thread_local_data: bool = False
    linked_as_global: bool = False
    """Whether it was linked with `-z global`."""
    android_level: int = 0
    """The API level that it was built for, if it is for Android and says so."""
    static_tls: int = 0
    """The bytes of its own thread-local data, if it reaches any of them by the initial-exec model."""
    page_size: int = elf_hardware.LARGEST_PAGE
    """The largest page, up to 64 KiB, with which its segments can be mapped."""
    level_needed: int = 1
    """The x86-64 level, 1 to 4, that the file says it needs."""
    level_used: int = 1
    """The highest level whose instructions the assembler saw."""
    tests_cpu: bool = False
    """Whether it holds a `cpuid`, or asks another library. Looked for only where it uses more than it says it needs."""

    @property
    def cpu_level(self) -> int:
        """The x86-64 level below which it does not run."""
        telling = self.level_used >= elf_hardware.FIRST_TELLING_USE and not self.tests_cpu
        return max(self.level_needed, self.level_used) if telling else self.level_needed

    @property
    def is_static_program(self) -> bool:
        """Whether it is a program that relocates itself, so that no loader sees it."""
        return self.linked_as_program and not self.imports

    @property
    def needs_packed_relocations(self) -> bool:
        """Whether it works only with a loader that knows DT_RELR."""
        return self.packed_relocations and not self.is_static_program

    @property
    def hidden_exports(self) -> list[str]:
        if not self.hidden_names:
            return []
        return self.hidden_names.split("\0")

    @cached_property
    def default_exports(self) -> frozenset[str]:
        """The exports that can be found without naming a version."""
        if not self.hidden_names:
            return self.exports
        return self.exports.difference(self.hidden_exports)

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


def read(image: Image) -> tuple[Elf]:
    return (_Parser(Reader(image)).parse(),)


class _Parser(Layout):
    names = b""

    def name(self, offset: int) -> str:
        return self.file.strings(self.names, (offset,))[0]

    def _named_sections(self) -> dict[bytes, tuple[int, int]]:
        """File offset and size of each. Only Android's loader reads sections, so damage to them raises nothing."""
        try:
            rows = list(self.table("I12x2I16x", "I20x2Q24x", self.sections_at, self.section_count))
            names = self.file.read(*rows[self.names_index][1:])
        except (FormatError, IndexError):
            return {}
        inside = ((name, start, size) for name, start, size in rows if start + size <= self.file.size)
        return {names[name : name + 32].partition(b"\0")[0]: (start, size) for name, start, size in inside}

    def parse(self) -> Elf:
        arch = _MACHINES.get((self.machine, self.wide, self.order == "<"), f"machine {self.machine}")
        if self.abi not in _LINUX_ABIS:
            arch += f" {_OTHER_ABIS.get(self.abi, 'of another system')}"
        by_kind, loads = {segment.kind: segment for segment in self.segments}, self.of_kind(PT_LOAD)
        if (end := max((s.offset + s.file_size for s in loads if s.file_size), default=0)) > self.file.size:
            raise FormatError(f"is cut short: its segments need {end:,} bytes, and it has {self.file.size:,}")
        stack = by_kind.get(PT_GNU_STACK)
        needed, used = elf_hardware.levels(self.file, self.of_kind(PT_NOTE) if arch == "x86_64" else ())
        named = self._named_sections()
        binary = Elf(
            arch=arch,
            program=self.is_program,
            loadable=self.kind == ET_EXEC,
            linked_as_program=self.kind == ET_EXEC,
            executable_stack=stack.executable if stack else arch in ("x86", "x86_64"),
            page_size=elf_hardware.largest_page(loads),
            writable_code=any(load.writable and load.executable for load in loads),
            has_section_headers=bool(named),
            has_thread_local_data=PT_TLS in by_kind,
            android_level=elf_android.api_level(self),
            level_needed=needed,
            level_used=used,
            gpu_code=cuda.gpu_code(self.file, *named[cuda.ELF_SECTION]) if cuda.ELF_SECTION in named else (),
        )
        if dynamic := self.dynamic:
            binary = self._with_dynamic(binary, dynamic)
            if Tag.SYMTAB in self.tags:
                binary = self._with_symbols(binary, self.symbol_count(), by_kind.get(PT_TLS))
        constants = [named[name] for name in (b".rodata", b".data") if name in named]
        everything = [(load.offset, load.file_size) for load in loads]
        symbols = [reference.name for reference in binary.undefined]
        if opens_libraries(symbols):
            names = opened_names(self.file, Elf.format, constants or everything)
            if not constants:
                # Without section headers, the names of the imports cannot be told from the constants.
                names = tuple(name for name in names if Import(name) not in binary.imports)
            binary = replace(binary, opens_libraries=True, opened_names=names)
        return replace(
            binary,
            constants=tuple(constants),
            clues=clues(self.file, symbols, constants or everything),
            tests_cpu=binary.cpu_level > needed and elf_hardware.tests_cpu(self.file, loads, symbols),
        )

    def _with_dynamic(self, binary: Elf, dynamic: Segment) -> Elf:
        (entries, self.names), tags = self.read_dynamic(dynamic), self.tags
        return replace(
            binary,
            loadable=True,
            program=binary.program and Tag.SONAME not in tags,
            imports=tuple(Import(self.name(value)) for tag, value in entries if tag == Tag.NEEDED),
            filters=tuple(self.name(value) for tag, value in entries if tag == Tag.FILTER),
            soname=self.name(tags[Tag.SONAME]) if Tag.SONAME in tags else None,
            rpath=tuple(self.name(tags[Tag.RPATH]).split(":")) if Tag.RPATH in tags else (),
            runpath=tuple(self.name(tags[Tag.RUNPATH]).split(":")) if Tag.RUNPATH in tags else None,
            linked_as_program=binary.linked_as_program or bool(tags.get(Tag.FLAGS_1, 0) & _DF_1_PIE),
            no_dlopen=bool(tags.get(Tag.FLAGS_1, 0) & _DF_1_NOOPEN),
            packed_relocations=Tag.RELR in tags,
            text_relocations=Tag.TEXTREL in tags or bool(tags.get(Tag.FLAGS, 0) & _DF_TEXTREL),
            has_sysv_hash=Tag.HASH in tags,
            linked_as_global=bool(tags.get(Tag.FLAGS_1, 0) & _DF_1_GLOBAL),
        )

    def _defined_versions(self) -> dict[int, str]:
        """By index."""
        records = self.chain("2x2H6x2I", self.offset(Tag.VERDEF)) if Tag.VERDEF in self.tags else ()
        return {
            index: self.name(self.unpack("I", at + first)[0])
            for at, (flags, index, first, _) in records
            if not flags & 1
        }

    def _needed_versions(self) -> Iterator[tuple[int, str, str, bool]]:
        """Index, version, file, and whether the file may lack it."""
        for at, (file, first, _) in self.chain("4x3I", self.offset(Tag.VERNEED)) if Tag.VERNEED in self.tags else ():
            for _, (flags, index, name, _) in self.chain("4x2H2I", at + first):
                yield index, self.name(name), self.name(file), bool(flags & _WEAK)

    def _relocations(self, tag: Tag, size_tag: Tag, *, addends: bool, skip: int = 0) -> set[tuple[int, int]]:
        """Symbol number and type. The first `skip` are relative, name no symbol, and are most of a large table."""
        words, width = 2 + addends, self.word_size
        count = self.tags.get(size_tag, 0) // (words * width) - skip
        if count <= 0 or tag not in self.tags:
            return set()
        table = array(self.word, self.file.read(self.offset(tag) + skip * words * width, count * words * width))
        if (self.order == "<") != (sys.byteorder == "little"):
            table.byteswap()
        return {divmod(info, 1 << 32 if self.wide else 1 << 8) for info in set(table[1::words])}

    def _with_symbols(self, binary: Elf, count: int, tls: Segment | None) -> Elf:
        tags = self.tags
        rows = list(self.table("I8xBxH", "IBxH16x", self.offset(Tag.SYMTAB), count))
        names = self.file.strings(self.names, (row[0] for row in rows))
        indexes = self.unpack(f"{count}H", self.offset(Tag.VERSYM)) if Tag.VERSYM in tags else (0,) * count
        defined = self._defined_versions()
        versions = {index: (version, "") for index, version in defined.items()}
        needs: dict[str, list[str]] = {}
        for index, version, file, weak in self._needed_versions():
            versions[index] = version, file
            if not weak:
                needs.setdefault(file, []).append(version)
        data = self._relocations(Tag.RELA, Tag.RELASZ, addends=True, skip=tags.get(Tag.RELACOUNT, 0))
        data |= self._relocations(Tag.REL, Tag.RELSZ, addends=False, skip=tags.get(Tag.RELCOUNT, 0))
        calls = self._relocations(Tag.JMPREL, Tag.PLTRELSZ, addends=tags.get(Tag.PLTREL) == Tag.RELA)
        eager, called = {number for number, _ in data - calls}, {number for number, _ in calls}
        if Tag.ANDROID_REL in tags or Tag.ANDROID_RELA in tags:
            # Android's compressed relocations are not read. A linker lists only the symbols that it uses.
            eager = set(range(count))
        now = Tag.BIND_NOW in tags or tags.get(Tag.FLAGS, 0) & _DF_BIND_NOW or tags.get(Tag.FLAGS_1, 0) & _DF_1_NOW
        exports, versioned, undefined, ifuncs = [], [], [], []
        hidden, visible = set(), set()
        uses_ifunc = (0, _INDIRECT_RELATIVE.get(binary.arch)) in data | calls
        for number, ((_, info, section), name, index) in enumerate(zip(rows, names, indexes, strict=True)):
            if info >> 4 == _LOCAL or not name:
                continue
            version, file = versions.get(index & ~_HIDDEN_VERSION, ("", ""))
            is_relocated = number in eager or number in called
            if not section:
                if is_relocated and info >> 4 != _WEAK:
                    undefined.append(Reference(name, version, file, not now and number not in eager))
                continue
            exports.append(name)
            if version:
                versioned.append(f"{name}@{version}")
            if index & _HIDDEN_VERSION:
                hidden.add(name)
            else:
                visible.add(name)
            if info & 0xF == _STT_GNU_IFUNC:
                ifuncs.append(name)
                uses_ifunc = uses_ifunc or is_relocated

        static_tls = 0
        for number, kind in data:
            # Number 0 stands for a variable that is not exported.
            if tls and kind in _INITIAL_EXEC.get(binary.arch, ()) and (not number or rows[number][2]):
                static_tls = tls.memory_size
        return replace(
            binary,
            export_names="\0".join(exports),
            versioned_names="\0".join(versioned),
            hidden_names="\0".join(sorted(hidden - visible)),
            ifunc_names=tuple(ifuncs),
            uses_ifunc=uses_ifunc,
            undefined=tuple(undefined),
            versions=tuple(defined.values()),
            version_needs={file: tuple(wanted) for file, wanted in needs.items()},
            static_tls=static_tls,
        )
