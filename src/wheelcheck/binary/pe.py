"""This module reads Windows' PE files.

It reads the tables itself, since pefile wants the whole file in memory, and stops at 8,192 exports.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from wheelcheck.binary import cuda
from wheelcheck.binary.base import Binary, FormatError, Image, Import
from wheelcheck.binary.clues import clues
from wheelcheck.binary.opened_names import opened_names, opens_libraries
from wheelcheck.binary.pe_layout import FORCE_INTEGRITY, Descriptor, DirectoryId, Layout

_MACHINES = {0x14C: "x86", 0x8664: "x86_64", 0xAA64: "arm64", 0x1C4: "armv7l"}
_IMAGE_FILE_DLL = 0x2000
_MAX_ORDINAL_DIGITS = 10
_HINT_SIZE = 2
_RT_VERSION = 16
_IS_SUBDIRECTORY = 0x80000000
_FIXED_FILE_INFO_SIGNATURE = b"\xbd\x04\xef\xfe"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PortableExecutable(Binary):
    """This record holds what Windows' loader reads in a DLL or a program."""

    format = "PE"

    ordinal_base: int = 0
    ordinal_slots: bytes = b""
    """One byte for each ordinal from `ordinal_base` on, which says whether it is in use."""
    forwarders: Mapping[str, str] = field(default_factory=dict)
    """For each export that is forwarded, by its name and by its "#ordinal", the target "library.name"."""
    dependent_load_flags: int = 0
    demands_signature: bool = False
    """Whether it was linked with /INTEGRITYCHECK."""
    linker: tuple[int, int] = (0, 0)
    version: tuple[int, ...] = ()
    """The file version of its version resource, if it has one."""

    def lacks(self, symbols: tuple[str, ...]) -> tuple[str, ...]:
        """Return those of the names and ordinals that it does not export."""
        return tuple(symbol for symbol in symbols if symbol not in self.exports and not self._has_ordinal(symbol))

    def _has_ordinal(self, symbol: str) -> bool:
        digits = symbol[1:]
        if not symbol.startswith("#") or not digits.isdecimal() or len(digits) > _MAX_ORDINAL_DIGITS:
            return False
        index = int(digits) - self.ordinal_base
        return 0 <= index < len(self.ordinal_slots) and bool(self.ordinal_slots[index])


def read(image: Image) -> tuple[PortableExecutable]:
    layout = Layout(image)
    arch = _architecture(layout)
    imports = []
    for descriptor in layout.descriptors():
        imports.append(Import(descriptor.library, tuple(_imported_symbols(layout, descriptor)), descriptor.kind))
    dependent_load_flags = 0
    if flags_at := layout.dependent_load_flags_field:
        (dependent_load_flags,) = layout.file.unpack("<H", flags_at)
    (dll_characteristics,) = layout.file.unpack("<H", layout.dll_characteristics_field)
    gpu_code: tuple[str, ...] = ()
    for offset, size in layout.sections_named(cuda.PE_SECTION):
        gpu_code += cuda.gpu_code(layout.file, offset, size)

    binary = PortableExecutable(
        arch=arch,
        imports=tuple(imports),
        program=not layout.characteristics & _IMAGE_FILE_DLL,
        signed=layout.directory(DirectoryId.CERTIFICATE).size > 0,
        dependent_load_flags=dependent_load_flags,
        demands_signature=bool(dll_characteristics & FORCE_INTEGRITY),
        linker=layout.linker,
        version=_file_version(layout),
        gpu_code=gpu_code,
    )
    binary = _with_exports(layout, binary)
    binary = _with_constants(layout, binary)
    # A .NET assembly imports only mscoree.dll, and a file of resources imports and exports nothing.
    has_native_imports = any(entry.library.lower() != "mscoree.dll" for entry in imports)
    return (replace(binary, loadable=has_native_imports or bool(binary.ordinal_slots)),)


def _architecture(layout: Layout) -> str:
    arch = _MACHINES.get(layout.machine, f"machine {layout.machine:#x}")
    # An ARM64EC file claims to be for x86-64, and only its load configuration gives it away.
    metadata_at = layout.hybrid_metadata_field
    if arch == "x86_64" and metadata_at:
        (metadata,) = layout.file.unpack("<Q", metadata_at)
        if metadata:
            return "arm64ec"
    return arch


def _imported_symbols(layout: Layout, descriptor: Descriptor) -> Iterator[str]:
    """Yield the names and ordinals that are imported from one library."""
    if not descriptor.thunks:
        return
    thunk_layout = "<Q" if layout.is_64_bit else "<I"
    thunk_size = struct.calcsize(thunk_layout)
    is_ordinal = 1 << (8 * thunk_size - 1)
    at = layout.offset(descriptor.thunks - descriptor.base)
    while True:
        (thunk,) = layout.file.unpack(thunk_layout, at)
        if thunk == 0:
            return
        if thunk & is_ordinal:
            yield f"#{thunk & 0xFFFF}"
        else:
            yield layout.string(thunk - descriptor.base + _HINT_SIZE)
        at += thunk_size


def _with_exports(layout: Layout, binary: PortableExecutable) -> PortableExecutable:
    """Add the exports. They have an array of addresses by ordinal, one of names, and one of each name's index."""
    directory = layout.directory(DirectoryId.EXPORT)
    if not directory.address:
        return binary
    header = layout.file.unpack("<16x6I", layout.offset(directory.address))
    ordinal_base, address_count, name_count, address_table, name_table, index_table = header
    addresses = _array(layout, "I", address_table, address_count)
    names = _export_names(layout, _array(layout, "I", name_table, name_count))

    # An address inside the export directory is no code, but the text of a forwarder.
    directory_end = directory.address + directory.size
    targets = {}
    for index, address in enumerate(addresses):
        if directory.address <= address < directory_end:
            targets[index] = layout.string(address)
    forwarders = {f"#{ordinal_base + index}": target for index, target in targets.items()}
    if targets:
        for name, index in zip(names, _array(layout, "H", index_table, name_count), strict=True):
            if index in targets:
                forwarders[name] = targets[index]

    return replace(
        binary,
        export_names="\0".join(names),
        ordinal_base=ordinal_base,
        ordinal_slots=bytes(map(bool, addresses)),
        forwarders=forwarders,
    )


def _array(layout: Layout, type_code: str, address: int, count: int) -> tuple[int, ...]:
    # An empty array need not have a valid address.
    if count == 0:
        return ()
    return layout.file.unpack(f"<{count}{type_code}", layout.offset(address))


def _export_names(layout: Layout, addresses: tuple[int, ...]) -> list[str]:
    if not addresses:
        return []
    lowest = min(addresses)
    highest = max(addresses)
    start = layout.offset(lowest)
    if layout.offset(highest) - start != highest - lowest:
        return [layout.string(address) for address in addresses]
    # Linkers lay the names side by side, so one read serves them all.
    table = layout.file.read(start, highest - lowest) + layout.string(highest).encode() + b"\0"
    return layout.file.strings(table, [address - lowest for address in addresses])


def _with_constants(layout: Layout, binary: PortableExecutable) -> PortableExecutable:
    """Add what no table says, and only a search of the file's strings can find."""
    symbols: list[str] = []
    for entry in binary.imports:
        symbols += entry.symbols
    constants = tuple(layout.sections_named(b".rdata", b".data"))
    if opens_libraries(symbols):
        # The import table lies among the constants too.
        imported = {entry.library for entry in binary.imports}
        names = [name for name in opened_names(layout.file, binary.format, constants) if name not in imported]
        binary = replace(binary, opens_libraries=True, opened_names=tuple(names))
    return replace(binary, constants=constants, clues=clues(layout.file, symbols, constants))


def _file_version(layout: Layout) -> tuple[int, ...]:
    """Return the version in the version resource. The loader does not read it, so damage here is no fault."""
    address = layout.directory(DirectoryId.RESOURCE).address
    if not address:
        return ()
    try:
        # The resources are a tree with three levels: type, name and language.
        root = layout.offset(address)
        names = _resource_child(layout, root, root, _RT_VERSION)
        languages = _resource_child(layout, root, names)
        leaf = _resource_child(layout, root, languages)
        data_address, size = layout.file.unpack("<2I", leaf)
        data = layout.file.read(layout.offset(data_address), min(size, 128))
        version_at = data.index(_FIXED_FILE_INFO_SIGNATURE) + 8
        minor, major, revision, build = struct.unpack_from("<4H", data, version_at)
    except (FormatError, ValueError, struct.error):
        return ()
    return major, minor, build, revision


def _resource_child(layout: Layout, root: int, node: int, wanted_id: int | None = None) -> int:
    """Return the file offset of a node's child with this ID, or of its first child."""
    named_count, numbered_count = layout.file.unpack("<12x2H", node)
    for child_id, child in layout.file.table("<2I", node + 16, named_count + numbered_count):
        if wanted_id is None or child_id == wanted_id:
            return root + int(child & ~_IS_SUBDIRECTORY)
    raise FormatError("has no such resource")
