"""This module edits an ELF file in place, so that it loads the libraries that a repair has copied and renamed.

What changes, and why:

- DT_NEEDED, DT_FILTER and DT_AUXILIARY get the libraries' new names. So do the version needs, since the loader aborts
  if one of those names a file that it has not loaded.
- DT_SONAME gets a copied library's own new name, since the loader tells loaded libraries apart by it.
- DT_RPATH or DT_RUNPATH gains the folder of the copies and loses the build machine's folders, whose text is blanked.

These names lie in the dynamic string table, which has no room to grow. If it must, it moves to a new segment at the
end of the file. The dynamic table moves there too if it has too few spare entries, and so do the program headers if
there is no place for the new segment's own. No code or data changes its address, so nothing has to be relocated.

    before   [program headers, strings, code] [dynamic table, data]
    after    [unused,          zeros,   code] [unused,        data] [program headers, dynamic table, strings]

A second edit replaces the segment that the first one added.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path

from wheelcheck.binary import elf_versions
from wheelcheck.binary.base import FormatError, Reader, align
from wheelcheck.binary.edit import Edit, WritableImage
from wheelcheck.binary.elf_layout import (
    PF_R,
    PF_W,
    PT_DYNAMIC,
    PT_GNU_PROPERTY,
    PT_LOAD,
    PT_NOTE,
    PT_PHDR,
    SHT_DYNAMIC,
    SHT_STRTAB,
    Entry,
    Layout,
    Segment,
    Tag,
)

_SHF_ALLOC = 2
_LIBRARY_TAGS = (Tag.NEEDED, Tag.FILTER, Tag.AUXILIARY)
_RUN_PATH_TAGS = (Tag.RPATH, Tag.RUNPATH)
_STRING_TAGS = (*_LIBRARY_TAGS, *_RUN_PATH_TAGS, Tag.SONAME)
_MAX_PADDING = 1 << 30
_SMALL_PAGE = 4 << 10
_LARGE_PAGE = 64 << 10
_MACHINES_WITH_SMALL_PAGES = (3, 22, 62)
"""These are x86, s390x and x86-64. Kernels for the others may have large pages."""


def apply(path: Path, edit: Edit) -> None:
    with path.open("r+b") as file:
        _Editor(WritableImage(file), edit).apply()


class _StringTable:
    """This class holds the dynamic string table. It only grows, so that every offset into it stays true."""

    def __init__(self, data: bytes) -> None:
        self.data = bytearray(data)
        self.old_size = len(data)

    def at(self, offset: int) -> str:
        end = self.data.find(0, offset)
        if end < 0:
            raise FormatError("has a damaged table of names")
        return self.data[offset:end].decode("utf-8", "surrogateescape")

    def add(self, name: str) -> int:
        """Return the offset of a string, after appending it if the table lacks it."""
        text = name.encode("utf-8", "surrogateescape") + b"\0"
        offset = self.data.find(text)
        if offset < 0:
            offset = len(self.data)
            self.data += text
        return offset

    def erase(self, offset: int, in_use: set[int]) -> None:
        """Blank a string. Linkers store a name that ends another only once, so what is still in use of it stays."""
        start = self.data.rfind(0, 0, offset) + 1
        end = self.data.find(0, offset)
        kept_from = min(in_use.intersection(range(start, end)), default=end)
        if kept_from > offset:
            self.data[offset:kept_from] = bytes(kept_from - offset)


class _Editor(Layout):
    def __init__(self, image: WritableImage, edit: Edit) -> None:
        super().__init__(Reader(image))
        dynamic = self.dynamic
        if dynamic is None:
            raise FormatError("is linked statically, and has no names to edit")
        self._image = image
        self._edit = edit
        self._old_dynamic = dynamic
        self._old_entries, strings = self.read_dynamic(dynamic)
        self._strings = _StringTable(strings)

    def apply(self) -> None:
        entries = [*self._changed_entries(), *self._added_entries()]
        self._rename_version_needs()
        self._erase_dropped_paths(entries)
        if len(self._strings.data) == self._strings.old_size and self._fit_old_table(entries):
            self._image.write(self.offset(Tag.STRTAB), self._strings.data)
            self._write_dynamic_table(self._old_dynamic, entries)
        else:
            self._append_segment(entries)

    # The new names.

    def _changed_entries(self) -> Iterator[Entry]:
        """Yield what becomes of each entry of the dynamic table."""
        edit = self._edit
        for tag, value in self._old_entries:
            if tag in _LIBRARY_TAGS:
                name = self._strings.at(value)
                if name in edit.renames:
                    yield tag, self._strings.add(edit.renames[name])
                elif tag != Tag.NEEDED or name not in edit.dropped_imports:
                    yield tag, value
            elif tag == Tag.SONAME and edit.identity:
                yield tag, self._strings.add(edit.identity)
            elif tag in _RUN_PATH_TAGS:
                paths = edit.run_paths(self._strings.at(value).split(":"))
                if edit.only_runpath and Tag.RUNPATH not in self.tags:
                    tag = Tag.RUNPATH
                # Even an empty RUNPATH keeps the file from inheriting RPATHs, so one stays.
                if paths or tag == Tag.RUNPATH:
                    yield tag, self._strings.add(":".join(paths) or "$ORIGIN")
            else:
                yield tag, value

    def _added_entries(self) -> Iterator[Entry]:
        """Yield the entries that the edit needs and the file lacks."""
        edit = self._edit
        if edit.identity and Tag.SONAME not in self.tags:
            yield Tag.SONAME, self._strings.add(edit.identity)
        if edit.search_paths and self.tags.keys().isdisjoint(_RUN_PATH_TAGS):
            # RPATH is preferred, since a new RUNPATH would cut the file off from the RPATHs that it inherits.
            tag = Tag.RUNPATH if edit.only_runpath else Tag.RPATH
            yield tag, self._strings.add(":".join(edit.search_paths))

    def _rename_version_needs(self) -> None:
        for library in elf_versions.needed_files(self):
            if new_name := self._edit.renames.get(self._strings.at(library.name_offset)):
                self._image.put(f"{self.order}I", library.name_field, self._strings.add(new_name))

    def _erase_dropped_paths(self, entries: list[Entry]) -> None:
        """Blank the paths that the dynamic table no longer names, since they show the build machine's folders."""
        old = {value for tag, value in self._old_entries if tag in _STRING_TAGS}
        new = {value for tag, value in entries if tag in _STRING_TAGS}
        dropped = [offset for offset in old - new if "/" in self._strings.at(offset)]
        if dropped:
            in_use = new | self._names_of_symbols_and_versions()
            for offset in dropped:
                self._strings.erase(offset, in_use)

    def _names_of_symbols_and_versions(self) -> set[int]:
        """Return the offsets of the strings that tables other than the dynamic one use."""
        offsets = set()
        if Tag.SYMTAB in self.tags:
            for (name_offset,) in self.table("I12x", "I20x", self.offset(Tag.SYMTAB), self.symbol_count()):
                offsets.add(name_offset)
        for library in elf_versions.needed_files(self):
            offsets.add(library.name_offset)
            for needed in elf_versions.needed_versions(self, library):
                offsets.add(needed.name_offset)
        for defined in elf_versions.defined_versions(self):
            offsets.update(elf_versions.name_offsets(self, defined))
        return offsets

    # The new segment.

    def _fit_old_table(self, entries: list[Entry]) -> bool:
        """Tell whether the dynamic table has room for these entries, and for the DT_NULL that ends them."""
        return len(entries) + 1 <= self._old_dynamic.file_size // self.entry_size

    def _append_segment(self, entries: list[Entry]) -> None:
        """Write the strings in a new segment, after the program headers and the dynamic table if those must move."""
        strings = self._strings.data
        old_dynamic = self._old_dynamic
        # The old strings are cleared, since zeros cost nothing in a wheel.
        self._image.write(self.offset(Tag.STRTAB), bytes(self._strings.old_size))

        # Decide what moves. Whatever lay in an earlier edit's segment has lost its place.
        earlier = self._remove_earlier_segment()
        if earlier is None:
            headers_move = not self._free_a_program_header()
            old_table_is_gone = False
        else:
            headers_move = earlier.holds(self.segments_at)
            old_table_is_gone = earlier.holds(old_dynamic.offset)
        table_moves = old_table_is_gone or not self._fit_old_table(entries)

        # Lay the parts out, one after another.
        load = self._place_segment(headers_move)
        used = 0
        if headers_move:
            used += self._move_program_headers(load)
        dynamic = old_dynamic
        if table_moves:
            dynamic = old_dynamic.moved_into(load, used, (len(entries) + 1) * self.entry_size)
            used += dynamic.file_size
            # The loader writes to the dynamic table.
            load = load._replace(flags=PF_R | PF_W)
        strings_place = load.moved_into(load, used, len(strings))
        load = load.moved_into(load, 0, used + len(strings))

        # Write them, and point the headers at them.
        new_values: dict[int, int] = {Tag.STRTAB: strings_place.address, Tag.STRSZ: len(strings)}
        entries = [(tag, new_values.get(tag, value)) for tag, value in entries]
        if table_moves and not old_table_is_gone:
            # Code may still read the old table, through the symbol _DYNAMIC.
            self._write_dynamic_table(old_dynamic, entries[: len(self._old_entries)])
        self._write_dynamic_table(dynamic, entries)
        self._image.write(strings_place.offset, strings)
        self._update_section_header(SHT_STRTAB, self.tags[Tag.STRTAB], strings_place)
        self._update_section_header(SHT_DYNAMIC, old_dynamic.address, dynamic)
        self._write_program_headers(load, dynamic)

    def _remove_earlier_segment(self) -> Segment | None:
        """Cut off and return the last segment, if it ends the file and holds only what `_append_segment` writes."""
        last = self.segments_of(PT_LOAD)[-1]
        expected_size = self._strings.old_size
        if last.holds(self._old_dynamic.offset):
            expected_size += self._old_dynamic.file_size
        if last.holds(self.segments_at):
            expected_size += len(self.segments) * self.program_header.size
        strings_end = self.offset(Tag.STRTAB) + self._strings.old_size
        if strings_end != last.offset + expected_size or strings_end != self._image.size:
            return None
        self.segments.remove(last)
        self._image.resize(last.offset)
        return last

    def _free_a_program_header(self) -> bool:
        """Let a program's headers stay where they are, by giving up that of its build ID and like notes.

        Before Linux 5.18, a program is told that its headers lie at its load address plus their file offset. Headers
        that have moved keep to that only if the file is padded by all its zeroed data, which `strip` would undo.
        Returns whether a header was freed.
        """
        properties = {segment.offset for segment in self.segments_of(PT_GNU_PROPERTY)}
        notes = [note for note in self.segments_of(PT_NOTE) if note.offset not in properties]
        if not self.is_program or not notes:
            return False
        self.segments.remove(notes[-1])
        return True

    def _place_segment(self, holds_headers: bool) -> Segment:
        """Return the new segment, still empty. It has pages of its own, at the end of the file and of the image."""
        page = _SMALL_PAGE if self.machine in _MACHINES_WITH_SMALL_PAGES else _LARGE_PAGE
        page = max(page, self._edit.page_size)
        loads = self.segments_of(PT_LOAD)
        end_in_memory = max(load.address + load.memory_size for load in loads)
        offset = align(self._image.size, page)
        # One page is left free before it, since `strip` extends it downwards.
        address = align(end_in_memory, page) + page
        alignment = page

        if holds_headers and self.is_program:
            # Old kernels need the address to be the load address plus the offset; see `_free_a_program_header`.
            base = loads[0].address - loads[0].offset
            offset = max(offset, align(address - base, page))
            address = base + offset
            if base != 0:
                largest_power_of_two_in_base = base & -base
                alignment = min(page, largest_power_of_two_in_base)
            if offset - self._image.size > _MAX_PADDING:
                raise FormatError("has too much zeroed data to be padded by it; link it with -Wl,--build-id")
        return Segment(PT_LOAD, PF_R, offset, address, file_size=0, memory_size=0, alignment=alignment)

    def _move_program_headers(self, load: Segment) -> int:
        """Reserve the start of the new segment for the program headers, and return their size."""
        others = [segment for segment in self.segments if segment.kind != PT_PHDR]
        # The two more are PT_PHDR and the new PT_LOAD.
        size = (len(others) + 2) * self.program_header.size
        # Without PT_PHDR, glibc would look for them in the first segment whose last page covers their offset.
        # It has the alignment of a page, since llvm-strip 14 places the segment by it.
        own_header = load._replace(kind=PT_PHDR).moved_into(load, 0, size)
        self.segments = [own_header, *others]
        self.segments_at = load.offset
        return size

    # Writing the tables.

    def _write_dynamic_table(self, place: Segment, entries: list[Entry]) -> None:
        """Write the entries, and fill the rest of the table with DT_NULL."""
        data = b"".join(struct.pack(f"{self.order}2{self.word}", tag, value) for tag, value in entries)
        capacity = place.file_size // self.entry_size
        self._image.write(place.offset, data.ljust(capacity * self.entry_size, b"\0"))

    def _write_program_headers(self, new_load: Segment, dynamic: Segment) -> None:
        segments = [dynamic if segment.kind == PT_DYNAMIC else segment for segment in self.segments]
        # PT_LOAD headers must be in the order of their addresses.
        last_load = max(index for index, segment in enumerate(segments) if segment.kind == PT_LOAD)
        segments.insert(last_load + 1, new_load)
        # Packing clears the physical addresses. While there are any, `strip` holds moved headers to theirs.
        self._image.write(self.segments_at, b"".join(map(self.pack_segment, segments)))
        self._image.put(self.order + self.word, self.e_phoff_at, self.segments_at)
        self._image.put(f"{self.order}H", self.e_phnum_at, len(segments))

    def _update_section_header(self, kind: int, old_address: int, new: Segment) -> None:
        """Record where a table has moved. The loader ignores section headers, but `strip` and debuggers go by them."""
        if not self.has_section_headers(max(self.section_count, 1)):
            return
        # A count that is too large for the file's header stands in the first section's size.
        count = self.section_count or next(self.sections(1)).size
        for index, section in enumerate(self.sections(count)):
            if section.flags & _SHF_ALLOC and section.kind == kind and section.address == old_address:
                # sh_addr, sh_offset and sh_size come after two 32-bit fields and a word.
                sh_addr_at = self.sections_at + index * self.section_header.size + 8 + self.word_size
                self._image.put(f"{self.order}3{self.word}", sh_addr_at, new.address, new.offset, new.file_size)
