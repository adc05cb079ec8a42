"""Editing an ELF file in place. One segment is appended for the new names, and no code or data changes its address."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wheelcheck.binary.base import FormatError, Reader
from wheelcheck.binary.edit import Canvas, Edit, align

_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _PT_NOTE, _PT_PHDR, _PT_GNU_PROPERTY = 1, 2, 3, 4, 6, 0x6474E553
_WRITABLE, _READABLE = 2, 4
_NEEDED, _STRTAB, _STRSZ, _SONAME, _RPATH, _RUNPATH, _VERNEED = 1, 5, 10, 14, 15, 29, 0x6FFFFFFE
_SHT_STRTAB, _SHT_DYNAMIC, _SHF_ALLOC = 3, 6, 2
_AUXILIARY, _FILTER = 0x7FFFFFFD, 0x7FFFFFFF
_ET_EXEC = 2
_MAX_PADDING = 1 << 30
_ONLY_SMALL_PAGES = (3, 22, 62)  # x86, s390x and x86-64. Kernels for the others may have pages of 64 KiB.

_Entry = tuple[int, int]
"""A tag of the dynamic table, and its value."""


class _Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    memory_size: int
    alignment: int

    def within(self, load: _Segment, start: int, size: int) -> _Segment:
        """Moved to this part of `load`."""
        return self._replace(offset=load.offset + start, address=load.address + start, file_size=size, memory_size=size)

    def holds(self, offset: int) -> bool:
        return self.offset <= offset < self.offset + self.file_size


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


def apply(path: Path, edit: Edit) -> None:
    with path.open("r+b") as file:
        _Editor(Canvas(file)).apply(edit)


class _Editor:
    def __init__(self, canvas: Canvas) -> None:
        self._canvas, self._file = canvas, Reader(canvas)
        width, order = self._file.unpack("2B", 4)
        self._wide, self._order = width == 2, "<" if order == 1 else ">"
        self._word = "Q" if self._wide else "I"
        self._word_size = struct.calcsize(self._word)
        self._header = self._order + ("2I6Q" if self._wide else "8I")
        kind, self._machine, self._headers_at, self._sections_at, count, self._section_count = self._file.unpack(
            f"{self._order}2H4x{self._word_size}x2{self._word}8xH2xH", 16
        )
        rows = self._file.table(self._header, self._headers_at, count)
        self._segments = [_Segment(*(row if self._wide else (row[0], row[6], *row[1:6], row[7]))) for row in rows]
        self._is_program = kind == _ET_EXEC or bool(self._of_kind(_PT_INTERP))
        dynamic = self._of_kind(_PT_DYNAMIC)
        if not (dynamic and dynamic[0].file_size):
            raise FormatError("is linked statically, and has no names to edit")
        self._dynamic = dynamic[0]
        self._capacity = self._dynamic.file_size // (2 * self._word_size)
        table = [*self._file.table(f"{self._order}2{self._word}", self._dynamic.offset, self._capacity), (0, 0)]
        self._entries: list[_Entry] = table[: [tag for tag, _ in table].index(0)]
        self._tags = dict(self._entries)
        self._names = _Names(self._file.read(self._offset(_STRTAB), self._tags.get(_STRSZ, 0)))

    def _of_kind(self, kind: int) -> list[_Segment]:
        return [segment for segment in self._segments if segment.kind == kind]

    def _offset(self, tag: int) -> int:
        address = self._tags.get(tag, -1)
        for load in self._of_kind(_PT_LOAD):
            if load.address <= address < load.address + load.file_size:
                return load.offset + address - load.address
        raise FormatError("has a dynamic table that lies in no segment")

    def apply(self, edit: Edit) -> None:
        size = len(self._names.data)
        entries = list(self._edited_entries(edit))
        self._rename_version_needs(edit)
        if len(self._names.data) > size or len(entries) >= self._capacity:
            self._append_segment(entries, size)
        else:
            self._canvas.write(self._dynamic.offset, self._table(entries, self._capacity))

    def _edited_entries(self, edit: Edit) -> Iterator[_Entry]:
        names = self._names
        for tag, value in self._entries:
            if tag in (_NEEDED, _FILTER, _AUXILIARY) and (name := names.at(value)) in edit.renames:
                yield tag, names.offset_of(edit.renames[name])
            elif tag == _SONAME and edit.identity:
                yield tag, names.offset_of(edit.identity)
            elif tag in (_RPATH, _RUNPATH):
                paths = edit.run_paths(names.at(value).split(":"))
                # Even an empty RUNPATH keeps the file from inheriting RPATHs, so one stays.
                if paths or tag == _RUNPATH:
                    yield tag, names.offset_of(":".join(paths) or "$ORIGIN")
            elif not (tag == _NEEDED and name in edit.dropped_imports):
                yield tag, value
        if edit.identity and _SONAME not in self._tags:
            yield _SONAME, names.offset_of(edit.identity)
        # A new RUNPATH would cut the file off from the RPATHs that it inherits.
        if edit.search_paths and not self._tags.keys() & {_RPATH, _RUNPATH}:
            yield _RPATH, names.offset_of(":".join(edit.search_paths))

    def _rename_version_needs(self, edit: Edit) -> None:
        """A version reference names its file too; left alone, it aborts the loader."""
        at, step = (self._offset(_VERNEED), 1) if _VERNEED in self._tags else (0, 0)
        while step:
            file, step = self._file.unpack(f"{self._order}4xI4xI", at)
            if new := edit.renames.get(self._names.at(file)):
                self._canvas.put(f"{self._order}I", at + 4, self._names.offset_of(new))
            at += step

    def _table(self, entries: list[_Entry], count: int) -> bytes:
        words = [word for entry in entries for word in entry]
        return struct.pack(f"{self._order}{len(words)}{self._word}", *words).ljust(2 * count * self._word_size, b"\0")

    def _remove_earlier_segment(self, names_size: int) -> _Segment | None:
        """Take back what an earlier edit appended: a last segment that holds only what `_append_segment` puts."""
        last = self._of_kind(_PT_LOAD)[-1]
        size = names_size + last.holds(self._dynamic.offset) * self._dynamic.file_size
        size += last.holds(self._headers_at) * len(self._segments) * struct.calcsize(self._header)
        if not last.offset + size == self._offset(_STRTAB) + names_size == self._canvas.size:
            return None
        self._segments.remove(last)
        self._canvas.resize(last.offset)
        return last

    def _free_a_header(self) -> bool:
        """Let a program's headers stay where they are, by giving up that of its build ID and like notes.

        Before Linux 5.18, a program is told that its headers lie at its load address plus their file offset. Headers
        that have moved keep to that only if the file is padded by all its zeroed data, which `strip` would undo.
        """
        properties = {segment.offset for segment in self._of_kind(_PT_GNU_PROPERTY)}
        notes = [note for note in self._of_kind(_PT_NOTE) if note.offset not in properties]
        if self._is_program and notes:
            self._segments.remove(notes[-1])
        return self._is_program and bool(notes)

    def _place(self, with_headers: bool) -> _Segment:
        """Where the new segment goes: on pages of its own, and one page apart, since `strip` extends it downwards."""
        loads = self._of_kind(_PT_LOAD)
        page = 0x1000 if self._machine in _ONLY_SMALL_PAGES else 0x10000
        offset = align(self._canvas.size, page)
        address = align(max(load.address + load.memory_size for load in loads), page) + page
        if with_headers and self._is_program:
            base = loads[0].address - loads[0].offset
            offset = max(offset, align(address - base, page))
            address, page = base + offset, min(page, base & -base or page)
            if offset - self._canvas.size > _MAX_PADDING:
                raise FormatError("has too much zeroed data to be padded by it; link it with -Wl,--build-id")
        return _Segment(_PT_LOAD, _READABLE, offset, address, 0, 0, 0, page)

    def _append_segment(self, entries: list[_Entry], old_names_size: int) -> None:
        """It holds the program headers and the dynamic table, if they have outgrown their places, and the names."""
        canvas, names, dynamic = self._canvas, self._names.data, self._dynamic
        # Zeros cost nothing in a wheel.
        canvas.write(self._offset(_STRTAB), bytes(old_names_size))
        earlier = self._remove_earlier_segment(old_names_size)
        headers_move = earlier.holds(self._headers_at) if earlier else not self._free_a_header()
        table_lost = bool(earlier and earlier.holds(dynamic.offset))
        load, size = self._place(headers_move), 0
        if headers_move:
            # Without PT_PHDR, glibc would look for them in the first segment whose last page covers their offset.
            # It has the alignment of a page, since llvm-strip 14 places the segment by it.
            others = [segment for segment in self._segments if segment.kind != _PT_PHDR]
            self._headers_at, size = load.offset, (len(others) + 2) * struct.calcsize(self._header)
            self._segments = [load._replace(kind=_PT_PHDR).within(load, 0, size), *others]
        if table_lost or len(entries) >= self._capacity:
            dynamic = dynamic.within(load, size, (len(entries) + 1) * 2 * self._word_size)
            load, size = load._replace(flags=_READABLE | _WRITABLE), size + dynamic.file_size
        strings = load.within(load, size, len(names))
        located = {_STRTAB: strings.address, _STRSZ: len(names)}
        table = [(tag, located.get(tag, value)) for tag, value in entries]
        if dynamic is not self._dynamic and not table_lost:
            # Code may still read the old table, through the symbol _DYNAMIC.
            canvas.write(self._dynamic.offset, self._table(table[: len(self._entries)], self._capacity))
        canvas.write(dynamic.offset, self._table(table, dynamic.file_size // (2 * self._word_size)))
        canvas.write(strings.offset, names)
        self._move_section(_SHT_STRTAB, self._tags[_STRTAB], strings)
        self._move_section(_SHT_DYNAMIC, self._dynamic.address, dynamic)
        segments = [dynamic if segment.kind == _PT_DYNAMIC else segment for segment in self._segments]
        after_loads = 1 + max(index for index, segment in enumerate(segments) if segment.kind == _PT_LOAD)
        segments.insert(after_loads, load.within(load, 0, size + len(names)))
        self._write_headers(segments)

    def _write_headers(self, segments: list[_Segment]) -> None:
        # Physical addresses mean nothing on Linux. While there are any, `strip` holds moved headers to theirs.
        cleared = (segment._replace(physical_address=0) for segment in segments)
        rows = (s if self._wide else (s.kind, *s[2:7], s.flags, s.alignment) for s in cleared)
        self._canvas.write(self._headers_at, b"".join(struct.pack(self._header, *row) for row in rows))
        self._canvas.put(self._order + self._word, 24 + self._word_size, self._headers_at)
        self._canvas.put(f"{self._order}H", 32 + 3 * self._word_size, len(segments))

    def _move_section(self, kind: int, old_address: int, new: _Segment) -> None:
        """`strip` and debuggers go by the section headers."""
        layout, size = f"{self._order}4xI2{self._word}{8 + 4 * self._word_size}x", 16 + 6 * self._word_size
        if not 0 < self._sections_at <= self._file.size - size * max(self._section_count, 1):
            return
        # A count that is too large for the file's header stands in the first section's.
        wide_count = self._file.unpack(self._order + self._word, self._sections_at + 8 + 3 * self._word_size)[0]
        rows = self._file.table(layout, self._sections_at, self._section_count or wide_count)
        for index, (its_kind, flags, address) in enumerate(rows):
            if flags & _SHF_ALLOC and (its_kind, address) == (kind, old_address):
                at = self._sections_at + index * size + 8 + self._word_size
                self._canvas.put(f"{self._order}3{self._word}", at, new.address, new.offset, new.file_size)
