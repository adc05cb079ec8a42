"""macOS Mach-O files, thin or fat, with either form of binding tables."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from wheelcheck.binary import macho_signature
from wheelcheck.binary.base import Binary, FormatError, Image, Import, Reader
from wheelcheck.binary.clues import clues

_THIN_64, FAT, _FAT_64 = b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf"
HEADER_SIZE = 32
SEGMENT, CODE_SIGNATURE = 0x19, 0x1D
_SYMTAB, _ID, _BUILD_VERSION, _RPATH = 0x2, 0xD, 0x32, 0x8000001C
_DYLD_INFO, _EXPORTS_TRIE, _CHAINED_FIXUPS = (0x22, 0x80000022), 0x80000033, 0x80000034
_LOAD_WEAK, _REEXPORT = 0x80000018, 0x8000001F
_LOADS = (0xC, 0x20, 0x80000023, _LOAD_WEAK, _REEXPORT)
_CPUS = {0x1000007: "x86_64", 0x100000C: "arm64", 7: "x86", 18: "ppc"}
_EXECUTE, _DYLIB, _BUNDLE = 2, 6, 8
_TWO_LEVEL = 0x80
_IN_PROGRAM, _FLAT_LOOKUP = -1, -2
_UUID = 0x1B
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


class Slice(NamedTuple):
    cpu: int
    subtype: int
    offset: int
    size: int
    alignment: int


def slices(image: Image) -> list[Slice]:
    """The slices of a fat file; none for a thin one."""
    file = Reader(image)
    magic, count = file.unpack(">4sI", 0)
    if magic not in (FAT, _FAT_64):
        return []
    return [Slice(*row) for row in file.table(">5I" if magic == FAT else ">2I2QI4x", 8, count)]


def commands(file: Reader) -> Iterator[tuple[int, int, bytes]]:
    """Kind, file offset and bytes of each load command."""
    count, size = file.unpack("<2I", 16)
    table, at = file.read(HEADER_SIZE, size), 0
    for _ in range(count):
        kind, length = struct.unpack_from("<2I", table, at)
        if length < 8 or at + length > size:
            raise FormatError("has a damaged load command")
        yield kind, HEADER_SIZE + at, table[at : at + length]
        at += length


def read(image: Image) -> tuple[MachO, ...]:
    parts = [Reader(image, part.offset, part.size) for part in slices(image)] or [Reader(image)]
    return tuple(map(_read_slice, parts))


def _text(command: bytes) -> str:
    return command[struct.unpack_from("<I", command, 8)[0] :].partition(b"\0")[0].decode("utf-8", "replace")


def _version(number: int) -> tuple[int, int]:
    return number >> 16, number >> 8 & 0xFF


def _read_slice(file: Reader) -> MachO:
    magic, cpu, subtype, kind, flags = file.unpack("<4s3I8xI", 0)
    arch = _CPUS.get(cpu, f"cpu {cpu:#x}")
    if arch == "arm64" and subtype & 0xFF == _ARM64E:
        arch = "arm64e"
    if magic != _THIN_64 or kind not in (_EXECUTE, _DYLIB, _BUNDLE):
        return MachO(arch=arch, program=kind == _EXECUTE, loadable=False)
    listed = [(command, data) for command, _, data in commands(file)]
    last = dict(listed)
    for command, data in listed:
        if command == SEGMENT and (end := sum(struct.unpack_from("<2Q", data, 40))) > file.size:
            raise FormatError(f"is cut short: its segments need {end:,} bytes, and it has {file.size:,}")
    libraries = [(_text(data), command) for command, data in listed if command in _LOADS]
    tables = _Tables(file, last)
    bound = tables.by_library(two_level=bool(flags & _TWO_LEVEL))
    builds = dict(_builds(listed))
    if builds and _MACOS not in builds:
        arch += f" {_SYSTEMS.get(min(builds), 'of another Apple system')}"
    minimum_os, sdk = builds.get(_MACOS, (None, (0, 0)))
    signature, signed = "absent", False
    if CODE_SIGNATURE in last:
        valid, signed = macho_signature.check(file, *struct.unpack_from("<2I", last[CODE_SIGNATURE], 8))
        signature = "valid" if valid else "void"
    flat, eager = tuple(bound.get(_FLAT_LOOKUP, ())), {name for _, name in tables.binds}
    return MachO(
        arch=arch,
        program=kind == _EXECUTE,
        imports=tuple(
            Import(name, tuple(bound.get(ordinal, ())), "weak" if command == _LOAD_WEAK else "import")
            for ordinal, (name, command) in enumerate(libraries, 1)
        ),
        export_names="\0".join(tables.exports),
        signed=signed,
        install_name=_text(last[_ID]) if _ID in last else None,
        rpaths=tuple(_text(data) for command, data in listed if command == _RPATH),
        reexports=tuple(name for name, command in libraries if command == _REEXPORT),
        flat_symbols=flat,
        lazy_symbols=tuple(name for name in flat if name not in eager),
        minimum_os=minimum_os,
        sdk=sdk,
        signature=signature,
        clues=clues(file, (name for names in bound.values() for name in names), _constants(listed)),
        flat_namespace=not flags & _TWO_LEVEL,
        chained_fixups=_CHAINED_FIXUPS in last,
        has_uuid=_UUID in last,
        strings_aligned=_SYMTAB not in last or not struct.unpack_from("<I", last[_SYMTAB], 16)[0] % 8,
    )


def _constants(listed: list[tuple[int, bytes]]) -> Iterator[tuple[int, int]]:
    """File offset and size of the sections that hold strings."""
    for command, data in listed:
        for at in range(72, len(data) - 79, 80) if command == SEGMENT else ():
            name, size, offset = struct.unpack_from("<16s24xQI", data, at)
            if name.rstrip(b"\0") in (b"__cstring", b"__const", b"__data"):
                yield offset, size


def _builds(listed: list[tuple[int, bytes]]) -> Iterator[tuple[int, tuple[tuple[int, int], tuple[int, int]]]]:
    """Each system that the slice is built for, with its oldest release and the SDK."""
    for command, data in listed:
        if command == _BUILD_VERSION:
            system, oldest, sdk = struct.unpack_from("<3I", data, 8)
        elif command in _MIN_VERSIONS:
            system, oldest, sdk = _MIN_VERSIONS[command], *struct.unpack_from("<2I", data, 8)
        else:
            continue
        yield system, (_version(oldest), _version(sdk))


class _Tables:
    """Imports, as library ordinal and name, and exports, from whichever form the slice has."""

    def __init__(self, file: Reader, commands: dict[int, bytes]) -> None:
        def table(command: int) -> bytes:
            return file.read(*struct.unpack_from("<2I", commands[command], 8))

        self.binds = list(_chained_imports(file, table(_CHAINED_FIXUPS))) if _CHAINED_FIXUPS in commands else []
        self.lazy_binds: list[tuple[int, str]] = []
        self.exports: list[str] = []
        if info := next(filter(None, map(commands.get, _DYLD_INFO)), None):
            bind, _, lazy, trie = struct.iter_unpack("<2I", info[16:48].ljust(32, b"\0"))
            self.binds += _bind_opcodes(file.read(*bind))
            self.lazy_binds += _bind_opcodes(file.read(*lazy))
            self.exports = _trie(file, file.read(*trie))
        if _EXPORTS_TRIE in commands:
            self.exports = _trie(file, table(_EXPORTS_TRIE))
        elif not info and _SYMTAB in commands:
            self.exports = _defined_symbols(file, *struct.unpack_from("<4I", commands[_SYMTAB], 8))

    def by_library(self, *, two_level: bool) -> dict[int, dict[str, None]]:
        """What is bound to the program is Python's, and is found as a flat lookup would find it."""
        bound: dict[int, dict[str, None]] = {}
        for ordinal, name in (*self.binds, *self.lazy_binds):
            flat = ordinal == _IN_PROGRAM or (ordinal > 0 and not two_level)
            bound.setdefault(_FLAT_LOOKUP if flat else ordinal, {})[name] = None
        return bound


def _uleb(data: bytes, at: int) -> tuple[int, int]:
    """The number, and the offset after it."""
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise FormatError("has a damaged number in its binding tables")


def _bind_opcodes(data: bytes) -> Iterator[tuple[int, str]]:
    """Library ordinal and name of each import that is not weak."""
    at, ordinal, name, weak = 0, 0, "", False
    while at < len(data):
        opcode, immediate = data[at] & 0xF0, data[at] & 0x0F
        at += 1
        if opcode == 0x10:
            ordinal = immediate
        elif opcode == 0x20:
            ordinal, at = _uleb(data, at)
        elif opcode == 0x30:
            ordinal = immediate - 16 if immediate else 0
        elif opcode == 0x40:
            if (end := data.find(0, at)) < 0:
                raise FormatError("has a name without an end")
            name, weak, at = data[at:end].decode("utf-8", "replace"), bool(immediate & 1), end + 1
        else:
            operands = {0x60: 1, 0x70: 1, 0x80: 1, 0xA0: 1, 0xC0: 2, 0xD0: int(not immediate)}.get(opcode, 0)
            for _ in range(operands):
                at = _uleb(data, at)[1]
            if 0x90 <= opcode <= 0xC0 and not weak:
                yield ordinal, name


def _chained_imports(file: Reader, data: bytes) -> Iterator[tuple[int, str]]:
    imports_at, names_at, count, form = struct.unpack_from("<4I", data, 8)
    if form not in (1, 2, 3):
        raise FormatError(f"has chained fixups of the unknown form {form}")
    layout, bits, name_shift = (("<I", 8, 9), ("<I4x", 8, 9), ("<Q8x", 16, 32))[form - 1]
    rows = [
        row for (row,) in struct.iter_unpack(layout, data[imports_at : imports_at + count * struct.calcsize(layout)])
    ]
    for row, name in zip(rows, file.strings(data, (names_at + (row >> name_shift) for row in rows)), strict=True):
        ordinal = row & ((1 << bits) - 1)
        if not row >> bits & 1:
            yield ordinal - (1 << bits) if ordinal > (1 << bits) - 16 else ordinal, name


def _trie(file: Reader, data: bytes) -> list[str]:
    names, seen = [], set()
    pending = [(0, b"")] if data else []
    while pending:
        at, prefix = pending.pop()
        if at in seen:
            raise FormatError("has a loop in its table of exports")
        seen.add(at)
        file.spend(len(prefix) // 8)
        size, at = _uleb(data, at)
        if size:
            names.append(prefix.decode("utf-8", "replace"))
        children, at = data[at + size], at + size + 1
        for _ in range(children):
            if (end := data.find(0, at)) < 0:
                raise FormatError("has a name without an end")
            edge = data[at:end]
            child, at = _uleb(data, end + 1)
            file.spend(len(edge))
            pending.append((child, prefix + edge))
    return names


def _defined_symbols(file: Reader, offset: int, count: int, names_at: int, names_size: int) -> list[str]:
    external = (name for name, kind in file.table("<IB11x", offset, count) if kind & 0xE1 == 1 and kind & 0x0E)
    return file.strings(file.read(names_at, names_size), external)
