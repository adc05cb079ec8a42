"""Windows PE files. The tables are read with `struct`: pefile wants the whole file, and stops at 8,192 exports."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from wheelcheck.binary import cuda
from wheelcheck.binary.base import Binary, FormatError, Image, Import, Reader
from wheelcheck.binary.clues import clues

EXPORT, IMPORT, RESOURCE, CERTIFICATE, DEBUG, LOAD_CONFIG, BOUND_IMPORT, DELAY_IMPORT = 0, 1, 2, 4, 6, 10, 11, 13
SECTION_LAYOUT = "<8x4I12xI"
_MACHINES = {0x14C: "x86", 0x8664: "x86_64", 0xAA64: "arm64", 0x1C4: "armv7l"}
_IS_DLL = 0x2000
_VERSION_RESOURCE = 16
_VERSION_SIGNATURE = b"\xbd\x04\xef\xfe"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PortableExecutable(Binary):
    format = "PE"

    ordinal_base: int = 0
    ordinal_slots: bytes = b""
    """One byte for each ordinal: whether it is in use."""
    forwarders: Mapping[str, str] = field(default_factory=dict)
    """Export name or "#ordinal" to "library.name"."""
    dependent_load_flags: int = 0
    linker: tuple[int, int] = (0, 0)
    version: tuple[int, ...] = ()

    def lacks(self, symbols: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(symbol for symbol in symbols if symbol not in self.exports and not self._has_ordinal(symbol))

    def _has_ordinal(self, symbol: str) -> bool:
        if not (symbol.startswith("#") and symbol[1:].isdecimal() and len(symbol) < 12):
            return False
        index = int(symbol[1:]) - self.ordinal_base
        return 0 <= index < len(self.ordinal_slots) and bool(self.ordinal_slots[index])


class Section(NamedTuple):
    virtual_size: int
    address: int
    raw_size: int
    offset: int
    flags: int


class Descriptor(NamedTuple):
    """One imported library."""

    library: str
    name_field: int
    """The file offset of the pointer to its name."""
    thunks: int
    kind: str
    base: int
    """Old delay-load descriptors hold addresses, not offsets from the image base."""


class Layout:
    """The headers of a PE file, and the way from an address to a file offset."""

    def __init__(self, image: Image) -> None:
        self.file = file = Reader(image)
        (self.header,) = file.unpack("<I", 0x3C)
        signature, self.machine, count, optional_size, self.characteristics = file.unpack("<4s2H12x2H", self.header)
        self.optional = self.header + 24
        if signature != b"PE\0\0":
            raise FormatError("has no PE header")
        magic, *self.linker = file.unpack("<H2B", self.optional)
        if magic not in (0x10B, 0x20B):
            raise FormatError("has a damaged PE header")
        self.wide = magic == 0x20B
        (self.image_base,) = file.unpack("<24xQ" if self.wide else "<28xI", self.optional)
        self.section_alignment, self.file_alignment, self.headers_size = file.unpack("<32x2I20xI", self.optional)
        self.directory_table = self.optional + (112 if self.wide else 96)
        directories = min(16, file.unpack("<I", self.directory_table - 4)[0])
        self.directories = [*file.table("<2I", self.directory_table, directories), *[(0, 0)] * (16 - directories)]
        self.section_table = self.optional + optional_size
        if not self.directory_table + 8 * directories <= self.section_table <= self.headers_size - 40 * count:
            raise FormatError("has a damaged section table")
        self.sections = [Section(*row) for row in file.table(SECTION_LAYOUT, self.section_table, count)]
        if self.data_end > file.size:
            raise FormatError(f"is cut short: its sections need {self.data_end:,} bytes, and it has {file.size:,}")
        self._recent = Section(0, 0, 0, 0, 0)

    @cached_property
    def data_end(self) -> int:
        return max((s.offset + s.raw_size for s in self.sections if s.raw_size), default=0)

    def offset(self, address: int) -> int:
        section = self._recent
        if not 0 <= address - section.address < section.raw_size:
            self.file.spend(len(self.sections) // 16)
            for section in reversed(self.sections):
                if 0 <= address - section.address < section.raw_size:
                    self._recent = section
                    break
            else:
                if address < self.headers_size:
                    return address
                raise FormatError(f"has a table at address {address:#x}, which lies in no section")
        return section.offset + address - section.address

    def named(self, *names: bytes) -> Iterator[tuple[int, int]]:
        """File offset and size of the sections with these names."""
        rows = self.file.table("<8s8x2I16x", self.section_table, len(self.sections))
        return ((offset, size) for name, size, offset in rows if name.rstrip(b"\0") in names)

    def string(self, address: int) -> str:
        return self.file.string(self.offset(address))

    def descriptors(self) -> Iterator[Descriptor]:
        if address := self.directories[IMPORT][0]:
            at = self.offset(address)
            while (row := self.file.unpack("<I8x2I", at))[1] and row[2]:
                yield Descriptor(self.string(row[1]), at + 12, row[0] or row[2], "import", 0)
                at += 20
        if address := self.directories[DELAY_IMPORT][0]:
            at = self.offset(address)
            while (row := self.file.unpack("<2I8xI", at))[1]:
                base = 0 if row[0] & 1 or row[1] < self.image_base else self.image_base
                yield Descriptor(self.string(row[1] - base), at + 4, row[2], "delay", base)
                at += 32

    def load_config_field(self, offset_32: int, offset_64: int, width: int) -> int | None:
        """The file offset of a field of the load configuration, if this file's is long enough to have it."""
        if not (address := self.directories[LOAD_CONFIG][0]):
            return None
        start, within = self.offset(address), offset_64 if self.wide else offset_32
        return start + within if self.file.unpack("<I", start)[0] >= within + width else None

    @property
    def load_flags_field(self) -> int | None:
        return self.load_config_field(0x36, 0x4E, 2)


def read(image: Image) -> tuple[PortableExecutable]:
    layout = Layout(image)
    arch = _MACHINES.get(layout.machine, f"machine {layout.machine:#x}")
    hybrid = layout.load_config_field(0x7C, 0xC8, 8)
    if arch == "x86_64" and hybrid and layout.file.unpack("<Q", hybrid)[0]:
        arch = "arm64ec"
    flags = layout.load_flags_field
    binary = PortableExecutable(
        arch=arch,
        imports=tuple(Import(d.library, tuple(_imported(layout, d)), d.kind) for d in layout.descriptors()),
        program=not layout.characteristics & _IS_DLL,
        signed=bool(layout.directories[CERTIFICATE][1]),
        dependent_load_flags=layout.file.unpack("<H", flags)[0] if flags else 0,
        linker=(layout.linker[0], layout.linker[1]),
        version=_version(layout),
        gpu_code=tuple(code for place in layout.named(cuda.PE_SECTION) for code in cuda.gpu_code(layout.file, *place)),
    )
    binary = _with_exports(layout, binary)
    native_imports = [entry for entry in binary.imports if entry.library.lower() != "mscoree.dll"]
    symbols = (symbol for entry in binary.imports for symbol in entry.symbols)
    found = clues(layout.file, symbols, layout.named(b".rdata", b".data"))
    return (replace(binary, loadable=bool(native_imports or binary.ordinal_slots), clues=found),)


def _imported(layout: Layout, descriptor: Descriptor) -> Iterator[str]:
    if not descriptor.thunks:
        return
    kind, width = ("<Q", 8) if layout.wide else ("<I", 4)
    at = layout.offset(descriptor.thunks - descriptor.base)
    while thunk := layout.file.unpack(kind, at)[0]:
        yield f"#{thunk & 0xFFFF}" if thunk >> (8 * width - 1) else layout.string(thunk - descriptor.base + 2)
        at += width


def _with_exports(layout: Layout, binary: PortableExecutable) -> PortableExecutable:
    start, size = layout.directories[EXPORT]
    if not start:
        return binary
    file = layout.file
    base, slots, named, slot_table, name_table, index_table = file.unpack("<16x6I", layout.offset(start))

    def array(code: str, address: int, count: int) -> tuple[int, ...]:
        return file.unpack(f"<{count}{code}", layout.offset(address)) if count else ()

    addresses, pointers = array("I", slot_table, slots), array("I", name_table, named)
    names = _export_names(layout, pointers)
    forwarded = {n: layout.string(address) for n, address in enumerate(addresses) if start <= address < start + size}
    forwarders = {f"#{base + index}": text for index, text in forwarded.items()}
    if forwarded:
        indexes = zip(names, array("H", index_table, named), strict=True)
        forwarders |= {name: forwarded[index] for name, index in indexes if index in forwarded}
    return replace(
        binary,
        export_names="\0".join(names),
        ordinal_base=base,
        ordinal_slots=bytes(map(bool, addresses)),
        forwarders=forwarders,
    )


def _export_names(layout: Layout, pointers: tuple[int, ...]) -> list[str]:
    if not pointers:
        return []
    low, high = min(pointers), max(pointers)
    first, last = layout.offset(low), layout.offset(high)
    if last - first != high - low:
        return [layout.string(pointer) for pointer in pointers]
    # Linkers lay the names side by side, so one read serves them all.
    table = layout.file.read(first, last - first) + layout.string(high).encode() + b"\0"
    return layout.file.strings(table, (pointer - low for pointer in pointers))


def _version(layout: Layout) -> tuple[int, ...]:
    """The file version of the version resource. The loader does not read it, so damage here is no fault."""
    if not (address := layout.directories[RESOURCE][0]):
        return ()
    try:
        root, entry = layout.offset(address), 0
        for wanted in (_VERSION_RESOURCE, None, None):
            count = sum(layout.file.unpack("<12x2H", root + entry))
            rows = layout.file.table("<2I", root + entry + 16, count)
            entry = next(target for name, target in rows if wanted in (name, None)) & 0x7FFFFFFF
        start, size = layout.file.unpack("<2I", root + entry)
        data = layout.file.read(layout.offset(start), min(size, 128))
        minor, major, revision, build = struct.unpack_from("<4H", data, data.index(_VERSION_SIGNATURE) + 8)
    except (FormatError, StopIteration, ValueError, struct.error):
        return ()
    return major, minor, build, revision
