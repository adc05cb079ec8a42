"""macOS Mach-O files, thin or fat, with either form of binding tables."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from wheelcheck.binary import macho_signature
from wheelcheck.binary.base import Binary, FormatError, Image, Import, Reader
from wheelcheck.binary.clues import clues
from wheelcheck.binary.macho_layout import (
    BUILD_VERSION,
    CHAINED_FIXUPS,
    CODE_SIGNATURE,
    DYLIB,
    EXECUTE,
    ID,
    LOAD_WEAK,
    LOADABLE,
    LOADS,
    REEXPORT,
    RPATH,
    SEGMENT,
    SPLIT_INFO,
    SYMTAB,
    THIN_64,
    UUID,
    Command,
    load_commands,
    slices,
)
from wheelcheck.binary.macho_tables import FLAT_LOOKUP, WEAK_LOOKUP, Tables
from wheelcheck.binary.opened_names import opened_names, opens_libraries

_CPUS = {0x1000007: "x86_64", 0x100000C: "arm64", 7: "x86", 18: "ppc"}
_TWO_LEVEL = 0x80
_ARM64E = 2
_MACOS = 1
_SYSTEMS = {2: "iOS", 3: "tvOS", 4: "watchOS", 6: "Mac Catalyst", 7: "iOS simulator", 11: "visionOS"}
_MIN_VERSIONS = {0x24: _MACOS, 0x25: 2, 0x2F: 3, 0x30: 4}
"""Before LC_BUILD_VERSION, each system had a command of its own."""

Version = tuple[int, int]


class Segment(NamedTuple):
    name: str
    address: int
    memory_size: int
    offset: int
    file_size: int
    rights: int
    """As it is first mapped: 1 to read, 2 to write and 4 to execute."""
    flags: int


class _Build(NamedTuple):
    minimum_os: Version
    sdk: Version


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MachO(Binary):
    format = "Mach-O"
    records: ClassVar[Mapping[str, type]] = {**Binary.records, "segments": Segment}

    is_dylib: bool = False
    """False for a bundle and for a program."""
    install_name: str | None = None
    rpaths: tuple[str, ...] = ()
    reexports: tuple[str, ...] = ()
    flat_symbols: tuple[str, ...] = ()
    """Looked up in every loaded image, as extensions reach Python."""
    weak_lookups: tuple[str, ...] = ()
    """Weak definitions, such as C++ template instances, that it lacks itself and takes from any loaded image."""
    lazy_symbols: tuple[str, ...] = ()
    """The imports that a lazy load puts off until their first call."""
    minimum_os: Version | None = None
    """The oldest release of the system that it is built for. None if no load command names a system."""
    sdk: Version = (0, 0)
    signature: str = "absent"
    """"absent", "valid" or "void"."""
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
        return UUID in self.command_kinds

    @property
    def run_paths(self) -> tuple[str, ...]:
        return self.rpaths

    def c_name(self, name: str) -> str:
        return f"_{name}"


def read(image: Image) -> tuple[MachO, ...]:
    parts = [Reader(image, part.offset, part.size) for part in slices(image)] or [Reader(image)]
    return tuple(map(_read_slice, parts))


def _read_slice(file: Reader) -> MachO:
    magic, cpu, subtype, file_type, flags = file.unpack("<4s3I8xI", 0)
    arch = _CPUS.get(cpu, f"cpu {cpu:#x}")
    if arch == "arm64" and subtype & 0xFF == _ARM64E:
        arch = "arm64e"
    if magic != THIN_64 or file_type not in LOADABLE:
        return MachO(arch=arch, program=file_type == EXECUTE, loadable=False)

    commands = list(load_commands(file))
    by_kind = dict(commands)
    binary = MachO(
        arch=arch,
        program=file_type == EXECUTE,
        is_dylib=file_type == DYLIB,
        install_name=_text(Command(ID, by_kind[ID])) if ID in by_kind else None,
        rpaths=tuple(_text(command) for command in commands if command.kind == RPATH),
        flat_namespace=not flags & _TWO_LEVEL,
        chained_fixups=CHAINED_FIXUPS in by_kind,
        segments=_segments(file, commands),
        command_kinds=tuple(command.kind for command in commands),
        for_shared_cache=SPLIT_INFO in by_kind and struct.unpack_from("<I", by_kind[SPLIT_INFO], 12)[0] > 0,
        strings_aligned=SYMTAB not in by_kind or struct.unpack_from("<I", by_kind[SYMTAB], 16)[0] % 8 == 0,
    )
    binary = _with_symbols(binary, file, commands)
    binary = _with_system(binary, commands)
    if CODE_SIGNATURE in by_kind:
        binary = _with_signature(binary, file, by_kind[CODE_SIGNATURE])
    return binary


def _segments(file: Reader, commands: list[Command]) -> tuple[Segment, ...]:
    segments = []
    for command in commands:
        if command.kind != SEGMENT:
            continue
        name, *numbers = struct.unpack_from("<8x16s4Q4xI4xI", command.data)
        segment = Segment(name.partition(b"\0")[0].decode("utf-8", "replace"), *numbers)
        end = segment.offset + segment.file_size
        if end > file.size:
            raise FormatError(f"is cut short: its segments need {end:,} bytes, and it has {file.size:,}")
        segments.append(segment)
    return tuple(segments)


def _with_symbols(binary: MachO, file: Reader, commands: list[Command]) -> MachO:
    tables = Tables(file, dict(commands))
    bound = tables.by_library(two_level=not binary.flat_namespace)
    imports = []
    reexports = []
    libraries = [command for command in commands if command.kind in LOADS]
    for ordinal, command in enumerate(libraries, 1):
        kind = "weak" if command.link_kind == LOAD_WEAK else "import"
        imports.append(Import(_text(command), tuple(bound.get(ordinal, ())), kind))
        if command.link_kind == REEXPORT:
            reexports.append(_text(command))

    eager = {name for _, name in tables.binds}
    lazy = dict.fromkeys(name for _, name in tables.lazy_binds if name not in eager)
    exports = set(tables.exports)
    if opens_libraries([*eager, *lazy]):
        names = opened_names(file, MachO.format, _constants(commands))
        binary = replace(binary, opens_libraries=True, opened_names=names)
    return replace(
        binary,
        imports=tuple(imports),
        reexports=tuple(reexports),
        export_names="\0".join(tables.exports),
        flat_symbols=tuple(bound.get(FLAT_LOOKUP, ())),
        weak_lookups=tuple(name for name in bound.get(WEAK_LOOKUP, ()) if name not in exports),
        lazy_symbols=tuple(lazy),
        clues=clues(file, [*eager, *lazy], _constants(commands)),
    )


def _with_system(binary: MachO, commands: list[Command]) -> MachO:
    """Adds the system that the slice is built for. One other than macOS counts as another architecture."""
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
    builds = {}
    for kind, data in commands:
        if kind == BUILD_VERSION:
            system, oldest, sdk = struct.unpack_from("<3I", data, 8)
            builds[system] = _Build(_version(oldest), _version(sdk))
        elif kind in _MIN_VERSIONS:
            oldest, sdk = struct.unpack_from("<2I", data, 8)
            # At first this command had no field for the SDK, so dyld takes the minimum version for it.
            builds[_MIN_VERSIONS[kind]] = _Build(_version(oldest), _version(sdk or oldest))
    return builds


def _with_signature(binary: MachO, file: Reader, command: bytes) -> MachO:
    offset, size = struct.unpack_from("<2I", command, 8)
    valid, signed = macho_signature.check(file, offset, size)
    return replace(
        binary,
        signature="valid" if valid else "void",
        signed=signed,
        has_entitlements=macho_signature.has_entitlements(file, offset),
    )


def _constants(commands: list[Command]) -> Iterator[tuple[int, int]]:
    """Yields the file offset and size of each section that holds strings."""
    for kind, data in commands:
        if kind != SEGMENT:
            continue
        for at in range(72, len(data) - 79, 80):
            name, size, offset = struct.unpack_from("<16s24xQI", data, at)
            if name.rstrip(b"\0") in (b"__cstring", b"__const", b"__data"):
                yield offset, size


def _text(command: Command) -> str:
    return command.text.decode("utf-8", "replace")


def _version(number: int) -> Version:
    return number >> 16, number >> 8 & 0xFF
