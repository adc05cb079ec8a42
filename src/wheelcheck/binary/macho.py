"""macOS Mach-O files, thin or fat, with either form of binding tables."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass

from wheelcheck.binary import macho_signature
from wheelcheck.binary.base import Binary, FormatError, Image, Import, Reader
from wheelcheck.binary.clues import clues
from wheelcheck.binary.macho_layout import (
    BUILD_VERSION,
    CHAINED_FIXUPS,
    CODE_SIGNATURE,
    EXECUTE,
    ID,
    LOAD_WEAK,
    LOADABLE,
    LOADS,
    REEXPORT,
    RPATH,
    SEGMENT,
    SYMTAB,
    THIN_64,
    UUID,
    Command,
    load_commands,
    slices,
)
from wheelcheck.binary.macho_tables import FLAT_LOOKUP, Tables

_CPUS = {0x1000007: "x86_64", 0x100000C: "arm64", 7: "x86", 18: "ppc"}
_TWO_LEVEL = 0x80
_ARM64E = 2
_MACOS = 1
_SYSTEMS = {2: "iOS", 3: "tvOS", 4: "watchOS", 6: "Mac Catalyst", 7: "iOS simulator", 11: "visionOS"}
_MIN_VERSIONS = {0x24: _MACOS, 0x25: 2, 0x2F: 3, 0x30: 4}
"""Before LC_BUILD_VERSION, each system had a command of its own."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MachO(Binary):
    format = "Mach-O"

    install_name: str | None = None
    rpaths: tuple[str, ...] = ()
    reexports: tuple[str, ...] = ()
    flat_symbols: tuple[str, ...] = ()
    """Looked up in every loaded image, as extensions reach Python."""
    lazy_symbols: tuple[str, ...] = ()
    """Those of `flat_symbols` that a lazy load puts off until their first call."""
    minimum_os: tuple[int, int] | None = None
    sdk: tuple[int, int] = (0, 0)
    signature: str = "absent"
    """"absent", "valid" or "void"."""
    flat_namespace: bool = False
    """Whether no symbol names its library, not even one that the linker found."""
    chained_fixups: bool = False
    has_uuid: bool = True
    strings_aligned: bool = True
    """Whether the symbol table's strings start at a multiple of 8."""

    @property
    def run_paths(self) -> tuple[str, ...]:
        return self.rpaths

    def c_name(self, name: str) -> str:
        return f"_{name}"


def read(image: Image) -> tuple[MachO, ...]:
    parts = [Reader(image, part.offset, part.size) for part in slices(image)] or [Reader(image)]
    return tuple(map(_read_slice, parts))


def _text(command: Command) -> str:
    return command.text.decode("utf-8", "replace")


def _version(number: int) -> tuple[int, int]:
    return number >> 16, number >> 8 & 0xFF


def _read_slice(file: Reader) -> MachO:
    magic, cpu, subtype, kind, flags = file.unpack("<4s3I8xI", 0)
    arch = _CPUS.get(cpu, f"cpu {cpu:#x}")
    if arch == "arm64" and subtype & 0xFF == _ARM64E:
        arch = "arm64e"
    if magic != THIN_64 or kind not in LOADABLE:
        return MachO(arch=arch, program=kind == EXECUTE, loadable=False)
    listed = list(load_commands(file))
    last = dict(listed)
    for command, data in listed:
        if command == SEGMENT and (end := sum(struct.unpack_from("<2Q", data, 40))) > file.size:
            raise FormatError(f"is cut short: its segments need {end:,} bytes, and it has {file.size:,}")
    libraries = [(_text(command), command.kind) for command in listed if command.kind in LOADS]
    tables = Tables(file, last)
    bound = tables.by_library(two_level=bool(flags & _TWO_LEVEL))
    builds = dict(_builds(listed))
    if builds and _MACOS not in builds:
        arch += f" {_SYSTEMS.get(min(builds), 'of another Apple system')}"
    minimum_os, sdk = builds.get(_MACOS, (None, (0, 0)))
    signature, signed = "absent", False
    if CODE_SIGNATURE in last:
        valid, signed = macho_signature.check(file, *struct.unpack_from("<2I", last[CODE_SIGNATURE], 8))
        signature = "valid" if valid else "void"
    flat, eager = tuple(bound.get(FLAT_LOOKUP, ())), {name for _, name in tables.binds}
    return MachO(
        arch=arch,
        program=kind == EXECUTE,
        imports=tuple(
            Import(name, tuple(bound.get(ordinal, ())), "weak" if command == LOAD_WEAK else "import")
            for ordinal, (name, command) in enumerate(libraries, 1)
        ),
        export_names="\0".join(tables.exports),
        signed=signed,
        install_name=_text(Command(ID, last[ID])) if ID in last else None,
        rpaths=tuple(_text(command) for command in listed if command.kind == RPATH),
        reexports=tuple(name for name, command in libraries if command == REEXPORT),
        flat_symbols=flat,
        lazy_symbols=tuple(name for name in flat if name not in eager),
        minimum_os=minimum_os,
        sdk=sdk,
        signature=signature,
        clues=clues(file, (name for names in bound.values() for name in names), _constants(listed)),
        flat_namespace=not flags & _TWO_LEVEL,
        chained_fixups=CHAINED_FIXUPS in last,
        has_uuid=UUID in last,
        strings_aligned=SYMTAB not in last or not struct.unpack_from("<I", last[SYMTAB], 16)[0] % 8,
    )


def _constants(listed: list[Command]) -> Iterator[tuple[int, int]]:
    """File offset and size of the sections that hold strings."""
    for command, data in listed:
        for at in range(72, len(data) - 79, 80) if command == SEGMENT else ():
            name, size, offset = struct.unpack_from("<16s24xQI", data, at)
            if name.rstrip(b"\0") in (b"__cstring", b"__const", b"__data"):
                yield offset, size


def _builds(listed: list[Command]) -> Iterator[tuple[int, tuple[tuple[int, int], tuple[int, int]]]]:
    """Each system that the slice is built for, with its oldest release and the SDK."""
    for command, data in listed:
        if command == BUILD_VERSION:
            system, oldest, sdk = struct.unpack_from("<3I", data, 8)
        elif command in _MIN_VERSIONS:
            system, oldest, sdk = _MIN_VERSIONS[command], *struct.unpack_from("<2I", data, 8)
        else:
            continue
        yield system, (_version(oldest), _version(sdk))
