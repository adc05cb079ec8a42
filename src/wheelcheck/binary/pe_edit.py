"""This module edits a PE file in place, so that it loads the DLLs that a repair has copied and renamed.

What changes, and why:

- The import and delay-load descriptors point at the DLLs' new names. A name goes into the padding at the end of a
  section if it fits, and otherwise into a new last section, so that no code or data changes its address.
- The bound imports are dropped, since they name the old DLLs and are only a shortcut.
- The signature is dropped, since any edit voids it. So is the flag with which Windows would demand one.
- DependentLoadFlags is cleared, since it can keep the loader from searching the folder of the copies.
- The checksum is computed again.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from wheelcheck.binary.base import FormatError, align
from wheelcheck.binary.edit import BLOCK, Edit, WritableImage
from wheelcheck.binary.pe_layout import (
    DIRECTORY_SIZE,
    FORCE_INTEGRITY,
    SECTION_HEADER_SIZE,
    DirectoryId,
    Layout,
    Section,
)

# These are flags of a section.
_INITIALIZED_DATA = 0x40
_DISCARDABLE = 0x02000000
_READABLE = 0x40000000
_READABLE_DATA = _INITIALIZED_DATA | _READABLE

# These are the offsets of fields, from the PE signature and then from the optional header.
_NUMBER_OF_SECTIONS_AT = 6
_POINTER_TO_SYMBOL_TABLE_AT = 12
_SIZE_OF_IMAGE_AT = 56
_CHECKSUM_AT = 64

_DEBUG_ENTRY_SIZE = 28
_DEBUG_POINTER_AT = 24
_MAX_DEBUG_ENTRIES = 64
_MAX_ALIGNMENT = 16 << 20
_MAX_ZERO_FILL = 64 << 20
_NEW_SECTION_NAME = b".wcheck"


def apply(path: Path, edit: Edit) -> None:
    with path.open("r+b") as file:
        editor = _Editor(WritableImage(file))
        editor.drop_signature()
        editor.rename_imports(edit.renames)
        editor.clear_load_flags()
        editor.update_checksum()


class _Editor:
    def __init__(self, image: WritableImage) -> None:
        self._image = image
        self._layout = layout = Layout(image)
        has_sound_alignments = 0 < layout.file_alignment <= layout.section_alignment <= _MAX_ALIGNMENT
        if not layout.sections or not has_sound_alignments:
            raise FormatError("has no sections, or impossible alignments")

    def drop_signature(self) -> None:
        layout = self._layout
        offset, size = layout.directory(DirectoryId.CERTIFICATE)
        self._clear_directory(DirectoryId.CERTIFICATE)
        (flags,) = layout.file.unpack("<H", layout.dll_characteristics_field)
        self._image.put("<H", layout.dll_characteristics_field, flags & ~FORCE_INTEGRITY)

        # Its bytes are cut off only if they come after all that is loaded, and nothing but padding follows them.
        follows_sections = offset >= max(layout.data_end, layout.headers_size)
        ends_file = offset <= self._image.size <= align(offset + size, 8)
        if size and follows_sections and ends_file:
            self._image.resize(offset)

    def rename_imports(self, renames: Mapping[str, str]) -> None:
        descriptors = [descriptor for descriptor in self._layout.descriptors() if descriptor.library in renames]
        if not descriptors:
            return
        self._clear_directory(DirectoryId.BOUND_IMPORT)
        old_names = sorted({descriptor.library for descriptor in descriptors})
        addresses = self._store_names({old: renames[old].encode() + b"\0" for old in old_names})
        for descriptor in descriptors:
            self._image.put("<I", descriptor.name_field, addresses[descriptor.library] + descriptor.base)

    def clear_load_flags(self) -> None:
        if field := self._layout.dependent_load_flags_field:
            self._image.put("<H", field, 0)

    def update_checksum(self) -> None:
        """Write the checksum, which is the file's size plus the sum of its 16-bit words with end-around carry."""
        field = self._layout.optional_at + _CHECKSUM_AT
        self._image.put("<I", field, 0)
        # That sum equals the whole file, read as one number, modulo 0xFFFF. This is far quicker than adding words.
        total = 0
        for block in self._image.blocks(0, self._image.size):
            total += int.from_bytes(block, "little")
        word_sum = total % 0xFFFF or 0xFFFF
        self._image.put("<I", field, (word_sum + self._image.size) & 0xFFFFFFFF)

    # Finding room for the names.

    def _store_names(self, texts: dict[str, bytes]) -> dict[str, int]:
        """Write the texts wherever there is room, and return their addresses under the same keys."""
        addresses = {}
        left_over = {}
        for key, text in texts.items():
            if address := self._store_in_padding(text):
                addresses[key] = address
            else:
                left_over[key] = text
        if left_over:
            address = self._store_at_end(b"".join(left_over.values()))
            for key, text in left_over.items():
                addresses[key] = address
                address += len(text)
        return addresses

    def _store_in_padding(self, text: bytes) -> int | None:
        """Write a text between a section's end and the next file boundary. Return its address, if one has room."""
        for index, section in enumerate(self._layout.sections):
            if section.flags & (_READABLE_DATA | _DISCARDABLE) != _READABLE_DATA:
                continue
            used = section.virtual_size
            room = min(section.raw_size, align(used, self._layout.section_alignment)) - used
            if room >= len(text) and self._is_zero(section.offset + used, len(text)):
                self._image.write(section.offset + used, text)
                self._write_section_header(index, section._replace(virtual_size=used + len(text)))
                return section.address + used
        return None

    def _store_at_end(self, data: bytes) -> int:
        """Write data in a new section, or in the last one if the headers have no room. Return its address."""
        layout = self._layout
        last = layout.sections[-1]
        last_size = max(last.virtual_size, last.raw_size)
        if self._has_room_for_section_header():
            index = len(layout.sections)
            address = align(last.address + last_size, layout.section_alignment)
            offset = align(layout.data_end, layout.file_alignment)
            section = Section(_NEW_SECTION_NAME, virtual_size=0, address=address, raw_size=0, offset=offset, flags=0)
            start_in_section = 0
            self._image.put("<H", layout.signature_at + _NUMBER_OF_SECTIONS_AT, index + 1)
        elif self._can_grow(last):
            index = len(layout.sections) - 1
            section = last
            start_in_section = last_size
        else:
            raise FormatError("has no room for longer import names; pass --no-mangle for the libraries it imports")

        size = start_in_section + len(data)
        section = section._replace(
            virtual_size=size,
            raw_size=align(size, layout.file_alignment),
            flags=(section.flags & ~_DISCARDABLE) | _READABLE_DATA,
        )
        self._insert_zeros(layout.data_end, section.offset + section.raw_size - layout.data_end)
        self._image.write(section.offset + start_in_section, data)
        self._write_section_header(index, section)
        image_size = align(section.address + section.virtual_size, layout.section_alignment)
        self._image.put("<I", layout.optional_at + _SIZE_OF_IMAGE_AT, image_size)
        return section.address + start_in_section

    def _has_room_for_section_header(self) -> bool:
        layout = self._layout
        start = layout.sections_at + SECTION_HEADER_SIZE * len(layout.sections)
        data_starts = [section.offset for section in layout.sections if section.raw_size]
        limit = min([layout.headers_size, *data_starts])
        return start + SECTION_HEADER_SIZE <= limit and self._is_zero(start, SECTION_HEADER_SIZE)

    def _can_grow(self, last: Section) -> bool:
        """Tell whether the last section ends the file's data, and has few enough zeroed bytes to write them out."""
        ends_data = last.raw_size > 0 and last.offset + last.raw_size == self._layout.data_end
        return ends_data and last.virtual_size - last.raw_size < _MAX_ZERO_FILL

    def _insert_zeros(self, start: int, length: int) -> None:
        """Make room after the sections. What follows them moves back, and the file offsets that point into it too."""
        pointer_fields = self._file_pointer_fields()
        old_size = self._image.size
        # The last block moves first, so that none is overwritten before it has moved.
        for block_end in range(old_size, start, -BLOCK):
            block_start = max(start, block_end - BLOCK)
            self._image.write(block_start + length, self._image.read(block_start, block_end - block_start))
        self._image.write(start, bytes(length))
        for field in pointer_fields:
            offset = int.from_bytes(self._image.read(field, 4), "little")
            if start <= offset < old_size:
                self._image.put("<I", field, offset + length)

    def _file_pointer_fields(self) -> list[int]:
        """Return the fields that may point past the sections: at the COFF symbols, and at debugging data."""
        fields = [self._layout.signature_at + _POINTER_TO_SYMBOL_TABLE_AT]
        debug = self._layout.directory(DirectoryId.DEBUG)
        if debug.address:
            for number in range(min(debug.size // _DEBUG_ENTRY_SIZE, _MAX_DEBUG_ENTRIES)):
                fields.append(self._layout.offset(debug.address) + number * _DEBUG_ENTRY_SIZE + _DEBUG_POINTER_AT)
        return fields

    # Reading and writing single items.

    def _is_zero(self, offset: int, size: int) -> bool:
        return not any(self._image.read(offset, size))

    def _clear_directory(self, which: DirectoryId) -> None:
        directory = self._layout.directory(which)
        if directory.address or directory.size:
            self._image.put("<2I", self._layout.directories_at + DIRECTORY_SIZE * which, 0, 0)

    def _write_section_header(self, index: int, section: Section) -> None:
        """Replace a section's header, or add one if `index` is the number of sections."""
        sections = self._layout.sections
        if index == len(sections):
            sections.append(section)
        else:
            sections[index] = section
        at = self._layout.sections_at + SECTION_HEADER_SIZE * index
        name, virtual_size, address, raw_size, offset, flags = section
        self._image.put("<8s4I", at, name, virtual_size, address, raw_size, offset)
        self._image.put("<I", at + 36, flags)
