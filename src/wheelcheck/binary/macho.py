"""This module reads the Mach-O files of macOS and iOS, thin or fat, as dyld does."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from wheelcheck.binary import macho_signature
from wheelcheck.binary.base import Binary, FormatError, Image, Import, Reader, Span
from wheelcheck.binary.clues import clues
from wheelcheck.binary.macho_layout import (
    ID,
    LC_BUILD_VERSION,
    LC_CODE_SIGNATURE,
    LC_DYLD_CHAINED_FIXUPS,
    LC_LOAD_WEAK_DYLIB,
    LC_REEXPORT_DYLIB,
    LC_RPATH,
    LC_SEGMENT_64,
    LC_SEGMENT_SPLIT_INFO,
    LC_SYMTAB,
    LC_UUID,
    LIBRARY_COMMANDS,
    MH_DYLIB,
    MH_EXECUTE,
    Command,
    Header,
    load_commands,
    read_header,
    slices,
)
from wheelcheck.binary.macho_tables import FLAT_LOOKUP, WEAK_LOOKUP, Tables
from wheelcheck.binary.opened_names import opened_names, opens_libraries

_CPUS = {0x1000007: "x86_64", 0x100000C: "arm64", 7: "x86", 18: "ppc"}
_MH_TWOLEVEL = 0x80
_CPU_SUBTYPE_ARM64E = 2
_STRING_SECTIONS = (b"__cstring", b"__const", b"__data")
_MACOS = 1
_SYSTEMS = {2: "iOS", 3: "tvOS", 4: "watchOS", 6: "Mac Catalyst", 7: "iOS simulator", 11: "visionOS"}
_SYSTEMS_BY_COMMAND = {0x24: _MACOS, 0x25: 2, 0x2F: 3, 0x30: 4}
"""Before LC_BUILD_VERSION, each system had a command of its own, such as LC_VERSION_MIN_MACOSX."""

Version = tuple[int, int]


class Segment(NamedTuple):
    name: str
    address: int
    memory_size: int
    offset: int
    file_size: int
    rights: int
    """Its protection as it is first mapped: 1 to read, 2 to write and 4 to execute."""
    flags: int


class _Build(NamedTuple):
    minimum_os: Version
    sdk: Version


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MachO(Binary):
    """This record holds what dyld reads in one slice."""

    format = "Mach-O"
    records: ClassVar[Mapping[str, type]] = {**Binary.records, "segments": Segment}

    is_dylib: bool = False
    """False for a bundle and for a program."""
    install_name: str | None = None
    rpaths: tuple[str, ...] = ()
    reexports: tuple[str, ...] = ()
    flat_symbols: tuple[str, ...] = ()
    """The imports that are looked up in every loaded image, which is how extensions reach Python."""
    weak_lookups: tuple[str, ...] = ()
    """Weak definitions, such as C++ template instances, that it lacks itself and takes from any loaded image."""
    lazy_symbols: tuple[str, ...] = ()
    """The imports that a lazy load puts off until their first call."""
    minimum_os: Version | None = None
    """The oldest release of the system that it is built for. None if no load command names a system."""
    sdk: Version = (0, 0)
    signature: str = "absent"
    """This is "absent", "valid" or "void"."""
    has_entitlements: bool = False
    flat_namespace: bool = False
    """Whether no symbol names its library, not even one that the linker found."""
    chained_fixups: bool = False
    segments: tuple[Segment, ...] = ()
    command_kinds: tuple[int, ...] = ()
    """The number of each load command, in order."""
    for_shared_cache: bool = False
    """Whether it has the table with which Apple's cache builder moves segments apart."""
    strings_aligned: bool = True
    """Whether the symbol table's strings start at a multiple of 8."""

    @property
    def has_uuid(self) -> bool:
        return LC_UUID in self.command_kinds

    @property
    def run_paths(self) -> tuple[str, ...]:
        return self.rpaths

    def c_name(self, name: str) -> str:
        return f"_{name}"


def read(image: Image) -> tuple[MachO, ...]:
    files = [Reader(image, part.offset, part.size) for part in slices(image)]
    if not files:
        files = [Reader(image)]
    return tuple(map(_read_slice, files))


def _read_slice(file: Reader) -> MachO:
    header = read_header(file)
    is_program = header.file_type == MH_EXECUTE
    if not header.is_loadable:
        return MachO(arch=_architecture(header), program=is_program, loadable=False)

    commands = load_commands(file, header)
    by_kind = {command.kind: command for command in commands}
    install_name = None
    if ID in by_kind:
        install_name = _text(by_kind[ID])
    split_info_size = 0
    if LC_SEGMENT_SPLIT_INFO in by_kind:
        _, split_info_size = by_kind[LC_SEGMENT_SPLIT_INFO].span
    strings_offset = 0
    if LC_SYMTAB in by_kind:
        strings_offset = by_kind[LC_SYMTAB].symbol_table.strings_offset
    binary = MachO(
        arch=_architecture(header),
        program=is_program,
        is_dylib=header.file_type == MH_DYLIB,
        install_name=install_name,
        rpaths=tuple(_text(command) for command in commands if command.kind == LC_RPATH),
        flat_namespace=not header.flags & _MH_TWOLEVEL,
        chained_fixups=LC_DYLD_CHAINED_FIXUPS in by_kind,
        segments=_segments(file, commands),
        command_kinds=tuple(command.kind for command in commands),
        for_shared_cache=split_info_size > 0,
        strings_aligned=strings_offset % 8 == 0,
    )
    binary = _with_symbols(binary, file, commands, Tables(file, by_kind))
    binary = _with_system(binary, commands)
    if LC_CODE_SIGNATURE in by_kind:
        binary = _with_signature(binary, file, by_kind[LC_CODE_SIGNATURE])
    return binary


def _architecture(header: Header) -> str:
    arch = _CPUS.get(header.cpu, f"cpu {header.cpu:#x}")
    if arch == "arm64" and header.subtype & 0xFF == _CPU_SUBTYPE_ARM64E:
        return "arm64e"
    return arch


def _segments(file: Reader, commands: list[Command]) -> tuple[Segment, ...]:
    segments = []
    for command in commands:
        if command.kind != LC_SEGMENT_64:
            continue
        name, *numbers = struct.unpack_from("<8x16s4Q4xI4xI", command.data)
        segment = Segment(name.partition(b"\0")[0].decode("utf-8", "replace"), *numbers)
        end = segment.offset + segment.file_size
        if end > file.size:
            raise FormatError(f"is cut short: its segments need {end:,} bytes, and it has {file.size:,}")
        segments.append(segment)
    return tuple(segments)


def _with_symbols(binary: MachO, file: Reader, commands: list[Command], tables: Tables) -> MachO:
    bound = tables.by_library(two_level=not binary.flat_namespace)
    imports = []
    reexports = []
    libraries = [command for command in commands if command.kind in LIBRARY_COMMANDS]
    for ordinal, command in enumerate(libraries, 1):
        kind = "weak" if command.link_kind == LC_LOAD_WEAK_DYLIB else "import"
        imports.append(Import(_text(command), tuple(bound.get(ordinal, ())), kind))
        if command.link_kind == LC_REEXPORT_DYLIB:
            reexports.append(_text(command))

    eager = {name for _, name in tables.binds}
    lazy = dict.fromkeys(name for _, name in tables.lazy_binds if name not in eager)
    symbols = [*eager, *lazy]
    exports = set(tables.exports)
    constants = _constants(commands)
    if opens_libraries(symbols):
        names = opened_names(file, MachO.format, constants)
        binary = replace(binary, opens_libraries=True, opened_names=names)
    return replace(
        binary,
        imports=tuple(imports),
        reexports=tuple(reexports),
        export_names="\0".join(tables.exports),
        flat_symbols=tuple(bound.get(FLAT_LOOKUP, ())),
        weak_lookups=tuple(name for name in bound.get(WEAK_LOOKUP, ()) if name not in exports),
        lazy_symbols=tuple(lazy),
        clues=clues(file, symbols, constants),
    )


def _with_system(binary: MachO, commands: list[Command]) -> MachO:
    """Add the system that the slice is built for. One other than macOS counts as another architecture."""
    builds = _builds(commands)
    if not builds:
        return binary
    # A slice may serve both macOS and Mac Catalyst. macOS has the lowest number.
    system = min(builds)
    arch = binary.arch
    if system != _MACOS:
        arch += f" {_SYSTEMS.get(system, 'of another Apple system')}"
    return replace(binary, arch=arch, minimum_os=builds[system].minimum_os, sdk=builds[system].sdk)


def _builds(commands: list[Command]) -> dict[int, _Build]:
    """Return the versions that the slice is built for, by the number of each system."""
    builds = {}
    for kind, data in commands:
        if kind == LC_BUILD_VERSION:
            system, oldest, sdk = struct.unpack_from("<3I", data, 8)
            builds[system] = _Build(_version(oldest), _version(sdk))
        elif kind in _SYSTEMS_BY_COMMAND:
            oldest, sdk = struct.unpack_from("<2I", data, 8)
            # At first this command had no field for the SDK, so dyld takes the minimum version for it.
            builds[_SYSTEMS_BY_COMMAND[kind]] = _Build(_version(oldest), _version(sdk or oldest))
    return builds


def _with_signature(binary: MachO, file: Reader, command: Command) -> MachO:
    offset, size = command.span
    validity = macho_signature.check(file, offset, size)
    return replace(
        binary,
        signature="valid" if validity.valid else "void",
        signed=validity.by_publisher,
        has_entitlements=macho_signature.has_entitlements(file, offset),
    )


def _constants(commands: list[Command]) -> list[Span]:
    """Return the sections that hold strings."""
    spans = []
    for command in commands:
        if command.kind == LC_SEGMENT_64:
            for section in command.sections:
                if section.name in _STRING_SECTIONS:
                    spans.append((section.offset, section.size))
    return spans


def _text(command: Command) -> str:
    return command.text.decode("utf-8", "replace")


def _version(number: int) -> Version:
    """Decode a version that is packed as 0xXXXXYYZZ, and drop its last part."""
    return number >> 16, (number >> 8) & 0xFF
