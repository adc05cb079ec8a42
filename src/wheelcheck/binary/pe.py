"""Windows PE files. The tables are read with `struct`: pefile wants the whole file, and stops at 8,192 exports."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from wheelcheck.binary import cuda
from wheelcheck.binary.base import Binary, FormatError, Image, Import
from wheelcheck.binary.clues import clues
from wheelcheck.binary.opened_names import opened_names, opens_libraries
from wheelcheck.binary.pe_layout import CERTIFICATE, EXPORT, FORCE_INTEGRITY, RESOURCE, Descriptor, Layout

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
    demands_signature: bool = False
    """Whether it was linked with /INTEGRITYCHECK."""
    linker: tuple[int, int] = (0, 0)
    version: tuple[int, ...] = ()

    def lacks(self, symbols: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(symbol for symbol in symbols if symbol not in self.exports and not self._has_ordinal(symbol))

    def _has_ordinal(self, symbol: str) -> bool:
        if not (symbol.startswith("#") and symbol[1:].isdecimal() and len(symbol) < 12):
            return False
        index = int(symbol[1:]) - self.ordinal_base
        return 0 <= index < len(self.ordinal_slots) and bool(self.ordinal_slots[index])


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
        demands_signature=bool(layout.file.unpack("<H", layout.dll_flags_field)[0] & FORCE_INTEGRITY),
        linker=(layout.linker[0], layout.linker[1]),
        version=_version(layout),
        gpu_code=tuple(code for place in layout.named(cuda.PE_SECTION) for code in cuda.gpu_code(layout.file, *place)),
    )
    binary = _with_exports(layout, binary)
    native_imports = [entry for entry in binary.imports if entry.library.lower() != "mscoree.dll"]
    symbols = [symbol for entry in binary.imports for symbol in entry.symbols]
    constants = tuple(layout.named(b".rdata", b".data"))
    if opens_libraries(symbols):
        # The import table lies among the constants too.
        imported = {entry.library for entry in binary.imports}
        names = [name for name in opened_names(layout.file, binary.format, constants) if name not in imported]
        binary = replace(binary, opens_libraries=True, opened_names=tuple(names))
    loadable = bool(native_imports or binary.ordinal_slots)
    return (replace(binary, loadable=loadable, constants=constants, clues=clues(layout.file, symbols, constants)),)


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
