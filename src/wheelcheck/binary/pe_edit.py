"""Editing a PE file in place: imports renamed, the void signature and DependentLoadFlags cleared, a new checksum."""

from __future__ import annotations

from pathlib import Path

from wheelcheck.binary.base import FormatError
from wheelcheck.binary.edit import BLOCK, Canvas, Edit, align
from wheelcheck.binary.pe_layout import BOUND_IMPORT, CERTIFICATE, DEBUG, FORCE_INTEGRITY, Layout, Section

_DATA, _DISCARDABLE, _READABLE = 0x40, 0x02000000, 0x40000000


def apply(path: Path, edit: Edit) -> None:
    with path.open("r+b") as file:
        editor = _Editor(Canvas(file))
        editor.drop_signature()
        editor.rename_imports(dict(edit.renames))
        editor.clear_load_flags()
        editor.update_checksum()


class _Editor:
    def __init__(self, file: Canvas) -> None:
        self._file = file
        self._layout = Layout(file)
        if not (self._layout.sections and 0 < self._layout.file_alignment <= self._layout.section_alignment <= 1 << 24):
            raise FormatError("has no sections, or impossible alignments")

    def _clear_directory(self, index: int) -> None:
        if any(self._layout.directories[index]):
            self._file.put("<2I", self._layout.directory_table + 8 * index, 0, 0)

    def drop_signature(self) -> None:
        offset, size = self._layout.directories[CERTIFICATE]
        self._clear_directory(CERTIFICATE)
        # With this flag, Windows loads only a signed file.
        (flags,) = self._layout.file.unpack("<H", self._layout.dll_flags_field)
        self._file.put("<H", self._layout.dll_flags_field, flags & ~FORCE_INTEGRITY)
        last_in_file = self._file.size <= align(offset + size, 8)
        if size and last_in_file and max(self._layout.data_end, self._layout.headers_size) <= offset <= self._file.size:
            self._file.resize(offset)

    def clear_load_flags(self) -> None:
        if field := self._layout.load_flags_field:
            self._file.put("<H", field, 0)

    def rename_imports(self, renames: dict[str, str]) -> None:
        descriptors = [d for d in self._layout.descriptors() if d.library in renames]
        if not descriptors:
            return
        # Bound imports name the old libraries, and are only a shortcut.
        self._clear_directory(BOUND_IMPORT)
        texts = {old: renames[old].encode() + b"\0" for old in sorted({d.library for d in descriptors})}
        addresses = {old: address for old, text in texts.items() if (address := self._store_in_slack(text))}
        if rest := {old: text for old, text in texts.items() if old not in addresses}:
            address = self._store_at_end(b"".join(rest.values()))
            for old, text in rest.items():
                addresses[old], address = address, address + len(text)
        for descriptor in descriptors:
            self._file.put("<I", descriptor.name_field, addresses[descriptor.library] + descriptor.base)

    def _set_section(self, index: int, section: Section) -> None:
        self._layout.sections[index : index + 1] = [section]
        header = self._layout.section_table + 40 * index
        self._file.put("<4I", header + 8, *section[:4])
        self._file.put("<I", header + 36, section.flags)

    def _store_in_slack(self, text: bytes) -> int | None:
        """Use the padding between a section's end and the next file boundary."""
        for index, section in enumerate(self._layout.sections):
            used = section.virtual_size
            room = min(section.raw_size, align(used, self._layout.section_alignment)) - used
            suitable = section.flags & (_DATA | _DISCARDABLE | _READABLE) == _DATA | _READABLE
            if suitable and room >= len(text) and not any(self._file.read(section.offset + used, len(text))):
                self._file.write(section.offset + used, text)
                self._set_section(index, section._replace(virtual_size=used + len(text)))
                return section.address + used
        return None

    def _store_at_end(self, data: bytes) -> int:
        """Add a section, or grow the last one where the header has no room for another."""
        layout = self._layout
        count, last, end = len(layout.sections), layout.sections[-1], layout.data_end
        extent = max(last.virtual_size, last.raw_size)
        slot = layout.section_table + 40 * count
        first_data = min([layout.headers_size, *(s.offset for s in layout.sections if s.raw_size)])
        if slot + 40 <= first_data and not any(self._file.read(slot, 40)):
            address = align(last.address + extent, layout.section_alignment)
            offset = align(end, layout.file_alignment)
            section = Section(len(data), address, align(len(data), layout.file_alignment), offset, 0)
            index, position = count, offset
            self._file.put("8s", slot, b".wcheck")
            self._file.put("<H", layout.header + 6, count + 1)
        elif last.raw_size and last.offset + last.raw_size == end and extent - last.raw_size < 64 * BLOCK:
            index, address, position = count - 1, last.address + extent, last.offset + extent
            size = extent + len(data)
            section = last._replace(virtual_size=size, raw_size=align(size, layout.file_alignment))
        else:
            raise FormatError("has no room for longer import names; pass --no-mangle for the libraries it imports")
        self._open_gap(end, section.offset + section.raw_size - end)
        self._file.write(position, data)
        self._set_section(index, section._replace(flags=section.flags & ~_DISCARDABLE | _DATA | _READABLE))
        image_size = align(section.address + section.virtual_size, layout.section_alignment)
        self._file.put("<I", layout.optional + 56, image_size)
        return address

    def _open_gap(self, start: int, length: int) -> None:
        """Move the data after the last section back, with the file offsets that point into it."""
        pointers = [self._layout.header + 12]
        address, size = self._layout.directories[DEBUG]
        if address:
            pointers += [self._layout.offset(address) + at + 24 for at in range(0, min(size, 28 * 64) - 27, 28)]
        old_size = self._file.size
        for end in range(old_size, start, -BLOCK):
            begin = max(start, end - BLOCK)
            self._file.write(begin + length, self._file.read(begin, end - begin))
        self._file.write(start, bytes(length))
        for pointer in pointers:
            if start <= (offset := int.from_bytes(self._file.read(pointer, 4), "little")) < old_size:
                self._file.put("<I", pointer, offset + length)

    def update_checksum(self) -> None:
        field = self._layout.optional + 64
        self._file.put("<I", field, 0)
        # A sum of 16-bit words with end-around carry is the whole file, as one number, modulo 0xFFFF.
        total = sum(int.from_bytes(block, "little") for block in self._file.blocks(0, self._file.size))
        self._file.put("<I", field, ((total % 0xFFFF or 0xFFFF) + self._file.size) & 0xFFFFFFFF)
