"""This module reads ELF files as `ld.so` does, through the dynamic segment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

from wheelcheck.binary import cuda, elf_android, elf_hardware, elf_versions
from wheelcheck.binary.base import Binary, FormatError, Image, Import, Reader, Span
from wheelcheck.binary.clues import clues
from wheelcheck.binary.elf_layout import ET_EXEC, PT_GNU_STACK, PT_LOAD, PT_NOTE, PT_TLS, Layout, Segment, Tag
from wheelcheck.binary.elf_relocations import NO_SYMBOL, Relocations
from wheelcheck.binary.opened_names import opened_names, opens_libraries

_DF_TEXTREL = 0x4
_DF_BIND_NOW = 0x8
_DF_1_NOW = 0x1
_DF_1_GLOBAL = 0x2
_DF_1_NOOPEN = 0x40
_DF_1_PIE = 0x8000000

_STB_LOCAL = 0
_STB_WEAK = 2
_STT_GNU_IFUNC = 10
_SHN_UNDEF = 0
_VERSYM_HIDDEN = 0x8000

_LONGEST_SECTION_NAME = 32
_LINUX_ABIS = (0, 3, 64)
"""These are System V, GNU and ARM's EABI."""
_OTHER_ABIS = {2: "NetBSD", 6: "Solaris", 9: "FreeBSD", 12: "OpenBSD"}
_ARCHITECTURES = {
    (3, 32, "<"): "x86",
    (62, 64, "<"): "x86_64",
    (183, 64, "<"): "arm64",
    (40, 32, "<"): "armv7l",
    (21, 64, ">"): "ppc64",
    (21, 64, "<"): "ppc64le",
    (22, 64, ">"): "s390x",
    (243, 64, "<"): "riscv64",
    (258, 64, "<"): "loongarch64",
}
"""The keys are the machine number, the size of an address in bits, and the byte order."""

_SymbolRow = tuple[int, int, int]
"""A row has a symbol's st_name, st_info and st_shndx. It is a plain tuple, since there may be a million of them."""


class Reference(NamedTuple):
    """A reference is an undefined symbol that is not weak, and that a relocation uses."""

    name: str
    version: str
    library: str
    """The file that the version belongs to."""
    lazy: bool
    """Whether lazy binding puts it off."""

    @property
    def spelled(self) -> str:
        """Return the name with its version, as tools print it."""
        if self.version:
            return f"{self.name}@{self.version}"
        return self.name


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Elf(Binary):
    """This record holds what the loaders of Linux and Android read in a file."""

    format = "ELF"
    records: ClassVar[Mapping[str, type]] = {**Binary.records, "undefined": Reference}

    soname: str | None = None
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] | None = None
    filters: tuple[str, ...] = ()
    """The libraries that DT_FILTER names, which are loaded like needed ones."""
    undefined: tuple[Reference, ...] = ()
    version_needs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each library, the symbol versions that it must define."""
    versions: tuple[str, ...] = ()
    """The symbol versions that the file itself defines."""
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
    """Whether it was linked with `-z nodlopen`."""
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
        """Return the x86-64 level below which it does not run."""
        if self.tests_cpu or self.level_used < elf_hardware.LOWEST_MEANINGFUL_LEVEL_USED:
            return self.level_needed
        return max(self.level_needed, self.level_used)

    @property
    def is_static_program(self) -> bool:
        """Tell whether it is a program that relocates itself, so that no loader sees it."""
        return self.linked_as_program and not self.imports

    @property
    def needs_packed_relocations(self) -> bool:
        """Tell whether it works only with a loader that knows DT_RELR."""
        return self.packed_relocations and not self.is_static_program

    @property
    def hidden_exports(self) -> list[str]:
        if not self.hidden_names:
            return []
        return self.hidden_names.split("\0")

    @cached_property
    def default_exports(self) -> frozenset[str]:
        """Return the exports that can be found without naming a version."""
        if not self.hidden_names:
            return self.exports
        return self.exports.difference(self.hidden_exports)

    @cached_property
    def _versioned(self) -> frozenset[str]:
        """Return each export that has a version in two spellings: "name@version" and "name"."""
        spelled = self.versioned_names.split("\0")
        bare = [entry.rpartition("@")[0] for entry in spelled]
        return frozenset(spelled + bare)

    @property
    def run_paths(self) -> tuple[str, ...]:
        return self.rpath + (self.runpath or ())

    def defines(self, name: str, version: str) -> bool:
        """Tell whether the file satisfies a reference. A definition without a version satisfies any."""
        if name not in self.exports:
            return False
        return not version or name not in self._versioned or f"{name}@{version}" in self._versioned


def read(image: Image) -> tuple[Elf]:
    return (_Parser(Reader(image)).parse(),)


class _Parser(Layout):
    """The parser starts with the facts of the headers, and adds those of each further table that the file has."""

    _string_table = b""

    def parse(self) -> Elf:
        loads = self.segments_of(PT_LOAD)
        self._check_length(loads)
        sections = self._sections_by_name()
        binary = self._from_headers(loads, sections)
        if dynamic := self.dynamic:
            binary = self._with_dynamic_table(binary, dynamic)
            if Tag.SYMTAB in self.tags:
                binary = self._with_symbols(binary)
        return self._with_contents(binary, loads, sections)

    def _name(self, offset: int) -> str:
        return self.file.strings(self._string_table, (offset,))[0]

    # The headers.

    def _check_length(self, loads: list[Segment]) -> None:
        end = max((load.offset + load.file_size for load in loads if load.file_size), default=0)
        if end > self.file.size:
            raise FormatError(f"is cut short: its segments need {end:,} bytes, and it has {self.file.size:,}")

    def _sections_by_name(self) -> dict[bytes, Span]:
        """Return where each section lies. Only Android's loader reads sections, so damage to them raises nothing."""
        try:
            sections = list(self.sections(self.section_count))
            names_section = sections[self.section_names_index]
            names = self.file.read(names_section.offset, names_section.size)
        except (FormatError, IndexError):
            return {}
        spans = {}
        for section in sections:
            if section.offset + section.size <= self.file.size:
                name = names[section.name_offset : section.name_offset + _LONGEST_SECTION_NAME].partition(b"\0")[0]
                spans[name] = (section.offset, section.size)
        return spans

    def _architecture(self) -> str:
        """Name the architecture. A file for a system other than Linux counts as being of another one."""
        arch = _ARCHITECTURES.get((self.machine, 8 * self.word_size, self.order), f"machine {self.machine}")
        if self.os_abi not in _LINUX_ABIS:
            arch += f" {_OTHER_ABIS.get(self.os_abi, 'of another system')}"
        return arch

    def _from_headers(self, loads: list[Segment], sections: dict[bytes, Span]) -> Elf:
        arch = self._architecture()
        if stacks := self.segments_of(PT_GNU_STACK):
            executable_stack = stacks[-1].executable
        else:
            executable_stack = arch in ("x86", "x86_64")
        levels = elf_hardware.Levels()
        if arch == "x86_64":
            levels = elf_hardware.levels(self.file, self.segments_of(PT_NOTE))
        android_level = elf_android.api_level(self)
        gpu_code: tuple[str, ...] = ()
        if cuda.ELF_SECTION in sections:
            gpu_code = cuda.gpu_code(self.file, *sections[cuda.ELF_SECTION])
        return Elf(
            arch=arch,
            program=self.is_program,
            loadable=self.file_type == ET_EXEC,
            linked_as_program=self.file_type == ET_EXEC,
            executable_stack=executable_stack,
            page_size=elf_hardware.largest_page(loads),
            writable_code=any(load.writable and load.executable for load in loads),
            has_section_headers=bool(sections),
            has_thread_local_data=bool(self.segments_of(PT_TLS)),
            android_level=android_level,
            level_needed=levels.needed,
            level_used=levels.used,
            gpu_code=gpu_code,
        )

    # The dynamic table.

    def _with_dynamic_table(self, binary: Elf, dynamic: Segment) -> Elf:
        entries, self._string_table = self.read_dynamic(dynamic)
        needed = [self._name(value) for tag, value in entries if tag == Tag.NEEDED]
        filters = [self._name(value) for tag, value in entries if tag == Tag.FILTER]
        soname = None
        if Tag.SONAME in self.tags:
            soname = self._name(self.tags[Tag.SONAME])
        return replace(
            binary,
            loadable=True,
            # A library such as libc.so.6 can be run too.
            program=binary.program and soname is None,
            imports=tuple(map(Import, needed)),
            filters=tuple(filters),
            soname=soname,
            rpath=self._folders(Tag.RPATH) or (),
            runpath=self._folders(Tag.RUNPATH),
            linked_as_program=binary.linked_as_program or self.has_flag(Tag.FLAGS_1, _DF_1_PIE),
            no_dlopen=self.has_flag(Tag.FLAGS_1, _DF_1_NOOPEN),
            packed_relocations=Tag.RELR in self.tags,
            text_relocations=Tag.TEXTREL in self.tags or self.has_flag(Tag.FLAGS, _DF_TEXTREL),
            has_sysv_hash=Tag.HASH in self.tags,
            linked_as_global=self.has_flag(Tag.FLAGS_1, _DF_1_GLOBAL),
        )

    def _folders(self, tag: Tag) -> tuple[str, ...] | None:
        """Return the folders of DT_RPATH or DT_RUNPATH, or None if the file lacks the tag."""
        if tag not in self.tags:
            return None
        return tuple(self._name(self.tags[tag]).split(":"))

    @property
    def _binds_now(self) -> bool:
        """Tell whether the file forbids lazy binding, which it can do in three ways."""
        if Tag.BIND_NOW in self.tags:
            return True
        return self.has_flag(Tag.FLAGS, _DF_BIND_NOW) or self.has_flag(Tag.FLAGS_1, _DF_1_NOW)

    # The symbols.

    def _with_symbols(self, binary: Elf) -> Elf:
        count = self.symbol_count()
        rows = list(self.table("I8xBxH", "IBxH16x", self.offset(Tag.SYMTAB), count))
        names = self.file.strings(self._string_table, [row[0] for row in rows])
        if Tag.VERSYM in self.tags:
            version_indexes = self.unpack(f"{count}H", self.offset(Tag.VERSYM))
        else:
            version_indexes = (0,) * count
        binary, versions = self._with_versions(binary)
        relocations = Relocations(self, binary.arch, count)
        binds_now = self._binds_now

        # This loop runs for each symbol of the largest libraries, so it calls no helpers.
        undefined = []
        exports = []
        versioned = []
        hidden = set()
        visible = set()
        ifuncs = []
        uses_ifunc = relocations.calls_own_resolver
        for number, (row, name, version_index) in enumerate(zip(rows, names, version_indexes, strict=True)):
            _, info, section = row
            binding = info >> 4
            if binding == _STB_LOCAL or not name:
                continue
            version, library = versions.get(version_index & ~_VERSYM_HIDDEN, ("", ""))
            if section == _SHN_UNDEF:
                if binding != _STB_WEAK and number in relocations.used:
                    lazy = not binds_now and number not in relocations.eager
                    undefined.append(Reference(name, version, library, lazy))
                continue
            exports.append(name)
            if version:
                versioned.append(f"{name}@{version}")
            if version_index & _VERSYM_HIDDEN:
                hidden.add(name)
            else:
                visible.add(name)
            if info & 0xF == _STT_GNU_IFUNC:
                ifuncs.append(name)
                if number in relocations.used:
                    uses_ifunc = True

        return replace(
            binary,
            export_names="\0".join(exports),
            versioned_names="\0".join(versioned),
            hidden_names="\0".join(sorted(hidden - visible)),
            ifunc_names=tuple(ifuncs),
            uses_ifunc=uses_ifunc,
            undefined=tuple(undefined),
            static_tls=self._static_tls(rows, relocations),
        )

    def _with_versions(self, binary: Elf) -> tuple[Elf, dict[int, tuple[str, str]]]:
        """Add the symbol versions. Return also each one's name and library by its index; its own have no library."""
        by_index = {}
        for defined in elf_versions.defined_versions(self):
            if not defined.is_base:
                own_name = next(elf_versions.name_offsets(self, defined))
                by_index[defined.version_index] = (self._name(own_name), "")
        own_versions = tuple(name for name, _ in by_index.values())

        needs: dict[str, list[str]] = {}
        for needed_file in elf_versions.needed_files(self):
            library = self._name(needed_file.name_offset)
            for needed in elf_versions.needed_versions(self, needed_file):
                name = self._name(needed.name_offset)
                by_index[needed.version_index] = (name, library)
                if not needed.weak:
                    needs.setdefault(library, []).append(name)
        version_needs = {library: tuple(names) for library, names in needs.items()}
        return replace(binary, versions=own_versions, version_needs=version_needs), by_index

    def _static_tls(self, rows: Sequence[_SymbolRow], relocations: Relocations) -> int:
        """Return the size of the file's thread-local data, if the initial-exec model reaches any of it."""
        segments = self.segments_of(PT_TLS)
        if not segments:
            return 0
        for number in relocations.initial_exec:
            if number == NO_SYMBOL:
                return segments[-1].memory_size
            _, _, section = rows[number]
            if section != _SHN_UNDEF:
                return segments[-1].memory_size
        return 0

    # The code and the constants.

    def _with_contents(self, binary: Elf, loads: list[Segment], sections: dict[bytes, Span]) -> Elf:
        """Add what no table says, and only a search of the file's strings or code can find."""
        symbols = [reference.name for reference in binary.undefined]
        constants = [sections[name] for name in (b".rodata", b".data") if name in sections]
        searched = constants or [(load.offset, load.file_size) for load in loads]
        if opens_libraries(symbols):
            names = opened_names(self.file, Elf.format, searched)
            if not constants:
                # Without section headers, the names of the imports cannot be told from the constants.
                names = tuple(name for name in names if Import(name) not in binary.imports)
            binary = replace(binary, opens_libraries=True, opened_names=names)
        uses_more_than_declared = binary.cpu_level > binary.level_needed
        return replace(
            binary,
            constants=tuple(constants),
            clues=clues(self.file, symbols, searched),
            tests_cpu=uses_more_than_declared and elf_hardware.tests_cpu(self.file, loads, symbols),
        )
