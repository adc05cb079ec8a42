"""Editing an ELF file in place. One segment is appended for the new names, and no code or data changes its address."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path

from wheelcheck.binary.base import FormatError, Reader
from wheelcheck.binary.edit import Canvas, Edit, align
from wheelcheck.binary.elf_layout import (
    PT_DYNAMIC,
    PT_GNU_PROPERTY,
    PT_LOAD,
    PT_NOTE,
    PT_PHDR,
    Entry,
    Layout,
    Segment,
    Tag,
)

_WRITABLE, _READABLE = 2, 4
_SHT_STRTAB, _SHT_DYNAMIC, _SHF_ALLOC = 3, 6, 2
_NAMING_TAGS = (Tag.NEEDED, Tag.SONAME, Tag.RPATH, Tag.RUNPATH, Tag.FILTER, Tag.AUXILIARY)
_MAX_PADDING = 1 << 30
_ONLY_SMALL_PAGES = (3, 22, 62)  # x86, s390x and x86-64. Kernels for the others may have pages of 64 KiB.


class _Names:
    """The dynamic string table. It only grows, so that every offset into it stays true."""

    def __init__(self, data: bytes) -> None:
        self.data = bytearray(data)

    def at(self, offset: int) -> str:
        if (end := self.data.find(0, offset)) < 0:
            raise FormatError("has a damaged table of names")
        return self.data[offset:end].decode("utf-8", "surrogateescape")

    def offset_of(self, name: str) -> int:
        text = name.encode("utf-8", "surrogateescape") + b"\0"
        if (offset := self.data.find(text)) < 0:
            offset = len(self.data)
            self.data += text
        return offset

    def erase(self, offset: int, in_use: set[int]) -> None:
        """Blank a string. Linkers store a name that ends another only once, so what is still in use of it stays."""
        start, end = self.data.rfind(0, 0, offset) + 1, self.data.find(0, offset)
        kept_from = min((other for other in range(start, end) if other in in_use), default=end)
        if kept_from > offset:
            self.data[offset:kept_from] = bytes(kept_from - offset)


def apply(path: Path, edit: Edit) -> None:
    with path.open("r+b") as file:
        _Editor(Canvas(file)).apply(edit)


class _Editor(Layout):
    def __init__(self, canvas: Canvas) -> None:
        super().__init__(Reader(canvas))
        if (dynamic := self.dynamic) is None:
            raise FormatError("is linked statically, and has no names to edit")
        self._canvas, self._dynamic = canvas, dynamic
        self._capacity = dynamic.file_size // (2 * self.word_size)
        self._entries, names = self.read_dynamic(dynamic)
        self._names = _Names(names)
        self._page = 0x1000 if self.machine in _ONLY_SMALL_PAGES else 0x10000

    def apply(self, edit: Edit) -> None:
        self._page = max(self._page, edit.page_size)
        size = len(self._names.data)
        entries = list(self._edited_entries(edit))
        self._rename_version_needs(edit)
        self._erase_dropped_paths(entries)
        if len(self._names.data) > size or len(entries) >= self._capacity:
            self._append_segment(entries, size)
        else:
            self._canvas.write(self.offset(Tag.STRTAB), self._names.data)
            self._canvas.write(self._dynamic.offset, self._table(entries, self._capacity))

    def _edited_entries(self, edit: Edit) -> Iterator[Entry]:
        names = self._names
        for tag, value in self._entries:
            if tag in (Tag.NEEDED, Tag.FILTER, Tag.AUXILIARY) and (name := names.at(value)) in edit.renames:
                yield tag, names.offset_of(edit.renames[name])
            elif tag == Tag.SONAME and edit.identity:
                yield tag, names.offset_of(edit.identity)
            elif tag in (Tag.RPATH, Tag.RUNPATH):
                paths = edit.run_paths(names.at(value).split(":"))
                if edit.only_runpath and Tag.RUNPATH not in self.tags:
                    tag = Tag.RUNPATH
                # Even an empty RUNPATH keeps the file from inheriting RPATHs, so one stays.
                if paths or tag == Tag.RUNPATH:
                    yield tag, names.offset_of(":".join(paths) or "$ORIGIN")
            elif not (tag == Tag.NEEDED and name in edit.dropped_imports):
                yield tag, value
        if edit.identity and Tag.SONAME not in self.tags:
            yield Tag.SONAME, names.offset_of(edit.identity)
        # A new RUNPATH would cut the file off from the RPATHs that it inherits.
        if edit.search_paths and not self.tags.keys() & {Tag.RPATH, Tag.RUNPATH}:
            yield Tag.RUNPATH if edit.only_runpath else Tag.RPATH, names.offset_of(":".join(edit.search_paths))

    def _rename_version_needs(self, edit: Edit) -> None:
        """A version reference names its file too; left alone, it aborts the loader."""
        for at, (file, _) in self.chain("4xI4xI", self.offset(Tag.VERNEED)) if Tag.VERNEED in self.tags else ():
            if new := edit.renames.get(self._names.at(file)):
                self._canvas.put(f"{self.order}I", at + 4, self._names.offset_of(new))

    def _erase_dropped_paths(self, entries: list[Entry]) -> None:
        """Blank the paths that the dynamic table no longer names, since they show the build machine's folders."""
        old = {value for tag, value in self._entries if tag in _NAMING_TAGS}
        new = {value for tag, value in entries if tag in _NAMING_TAGS}
        dropped = [offset for offset in old - new if "/" in self._names.at(offset)]
        if dropped:
            in_use = new | self._offsets_of_symbols_and_versions()
            for offset in dropped:
                self._names.erase(offset, in_use)

    def _offsets_of_symbols_and_versions(self) -> set[int]:
        offsets: set[int] = set()
        if Tag.SYMTAB in self.tags:
            offsets.update(name for (name,) in self.table("I12x", "I20x", self.offset(Tag.SYMTAB), self.symbol_count()))
        if Tag.VERNEED in self.tags:
            for at, (file, first, _) in self.chain("4x3I", self.offset(Tag.VERNEED)):
                offsets.add(file)
                offsets.update(name for _, (name, _) in self.chain("8x2I", at + first))
        if Tag.VERDEF in self.tags:
            for at, (first, _) in self.chain("12x2I", self.offset(Tag.VERDEF)):
                offsets.update(name for _, (name, _) in self.chain("2I", at + first))
        return offsets

    def _table(self, entries: list[Entry], count: int) -> bytes:
        words = [word for entry in entries for word in entry]
        return struct.pack(f"{self.order}{len(words)}{self.word}", *words).ljust(2 * count * self.word_size, b"\0")

    def _remove_earlier_segment(self, names_size: int) -> Segment | None:
        """Take back what an earlier edit appended: a last segment that holds only what `_append_segment` puts."""
        last = self.of_kind(PT_LOAD)[-1]
        size = names_size + last.holds(self._dynamic.offset) * self._dynamic.file_size
        size += last.holds(self.segments_at) * len(self.segments) * self.segment_header.size
        if not last.offset + size == self.offset(Tag.STRTAB) + names_size == self._canvas.size:
            return None
        self.segments.remove(last)
        self._canvas.resize(last.offset)
        return last

    def _free_a_header(self) -> bool:
        """Let a program's headers stay where they are, by giving up that of its build ID and like notes.

        Before Linux 5.18, a program is told that its headers lie at its load address plus their file offset. Headers
        that have moved keep to that only if the file is padded by all its zeroed data, which `strip` would undo.
        """
        properties = {segment.offset for segment in self.of_kind(PT_GNU_PROPERTY)}
        notes = [note for note in self.of_kind(PT_NOTE) if note.offset not in properties]
        if self.is_program and notes:
            self.segments.remove(notes[-1])
        return self.is_program and bool(notes)

    def _place(self, with_headers: bool) -> Segment:
        """Where the new segment goes: on pages of its own, and one page apart, since `strip` extends it downwards."""
        loads = self.of_kind(PT_LOAD)
        page = self._page
        offset = align(self._canvas.size, page)
        address = align(max(load.address + load.memory_size for load in loads), page) + page
        if with_headers and self.is_program:
            base = loads[0].address - loads[0].offset
            offset = max(offset, align(address - base, page))
            address, page = base + offset, min(page, base & -base or page)
            if offset - self._canvas.size > _MAX_PADDING:
                raise FormatError("has too much zeroed data to be padded by it; link it with -Wl,--build-id")
        return Segment(PT_LOAD, _READABLE, offset, address, 0, 0, page)

    def _append_segment(self, entries: list[Entry], old_names_size: int) -> None:
        """It holds the program headers and the dynamic table, if they have outgrown their places, and the names."""
        canvas, names, dynamic = self._canvas, self._names.data, self._dynamic
        # Zeros cost nothing in a wheel.
        canvas.write(self.offset(Tag.STRTAB), bytes(old_names_size))
        earlier = self._remove_earlier_segment(old_names_size)
        headers_move = earlier.holds(self.segments_at) if earlier else not self._free_a_header()
        table_lost = bool(earlier and earlier.holds(dynamic.offset))
        load, size = self._place(headers_move), 0
        if headers_move:
            # Without PT_PHDR, glibc would look for them in the first segment whose last page covers their offset.
            # It has the alignment of a page, since llvm-strip 14 places the segment by it.
            others = [segment for segment in self.segments if segment.kind != PT_PHDR]
            self.segments_at, size = load.offset, (len(others) + 2) * self.segment_header.size
            self.segments = [load._replace(kind=PT_PHDR).within(load, 0, size), *others]
        if table_lost or len(entries) >= self._capacity:
            dynamic = dynamic.within(load, size, (len(entries) + 1) * 2 * self.word_size)
            load, size = load._replace(flags=_READABLE | _WRITABLE), size + dynamic.file_size
        strings = load.within(load, size, len(names))
        located: dict[int, int] = {Tag.STRTAB: strings.address, Tag.STRSZ: len(names)}
        table = [(tag, located.get(tag, value)) for tag, value in entries]
        if dynamic is not self._dynamic and not table_lost:
            # Code may still read the old table, through the symbol _DYNAMIC.
            canvas.write(self._dynamic.offset, self._table(table[: len(self._entries)], self._capacity))
        canvas.write(dynamic.offset, self._table(table, dynamic.file_size // (2 * self.word_size)))
        canvas.write(strings.offset, names)
        self._move_section(_SHT_STRTAB, self.tags[Tag.STRTAB], strings)
        self._move_section(_SHT_DYNAMIC, self._dynamic.address, dynamic)
        segments = [dynamic if segment.kind == PT_DYNAMIC else segment for segment in self.segments]
        after_loads = 1 + max(index for index, segment in enumerate(segments) if segment.kind == PT_LOAD)
        segments.insert(after_loads, load.within(load, 0, size + len(names)))
        self._write_headers(segments)

    def _write_headers(self, segments: list[Segment]) -> None:
        # That clears the physical addresses. While there are any, `strip` holds moved headers to theirs.
        self._canvas.write(self.segments_at, b"".join(map(self.packed, segments)))
        self._canvas.put(self.order + self.word, 24 + self.word_size, self.segments_at)
        self._canvas.put(f"{self.order}H", 32 + 3 * self.word_size, len(segments))

    def _move_section(self, kind: int, old_address: int, new: Segment) -> None:
        """`strip` and debuggers go by the section headers."""
        layout, size = f"{self.order}4xI2{self.word}{8 + 4 * self.word_size}x", 16 + 6 * self.word_size
        if not 0 < self.sections_at <= self.file.size - size * max(self.section_count, 1):
            return
        # A count that is too large for the file's header stands in the first section's.
        wide_count = self.unpack(self.word, self.sections_at + 8 + 3 * self.word_size)[0]
        rows = self.file.table(layout, self.sections_at, self.section_count or wide_count)
        for index, (its_kind, flags, address) in enumerate(rows):
            if flags & _SHF_ALLOC and (its_kind, address) == (kind, old_address):
                at = self.sections_at + index * size + 8 + self.word_size
                self._canvas.put(f"{self.order}3{self.word}", at, new.address, new.offset, new.file_size)
