"""Editing an ELF file in place. One segment is appended for the new names, and no code or data changes its address."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wheelcheck.binary.base import FormatError, Reader
from wheelcheck.binary.edit import Canvas, Edit, align

_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _PT_NOTE, _PT_PHDR = 1, 2, 3, 4, 6
_WRITABLE, _READABLE = 2, 4
_NEEDED, _STRTAB, _STRSZ, _SONAME, _RPATH, _RUNPATH, _VERNEED = 1, 5, 10, 14, 15, 29, 0x6FFFFFFE
_SHT_STRTAB, _SHT_DYNAMIC, _SHF_ALLOC = 3, 6, 2
_ET_EXEC = 2
_ONLY_SMALL_PAGES = (3, 22, 62)  # x86, s390x and x86-64. Kernels for the others may have pages of 64 KiB.
_MAX_PADDING = 16 << 20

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

    def moved(self, offset: int, address: int, size: int) -> _Segment:
        return _Segment(self.kind, self.flags, offset, address, address, size, size, self.alignment)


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
        self._kind, self._machine, self._headers_at, self._sections_at, count, self._section_count = self._file.unpack(
            f"{self._order}2H4x{self._word_size}x2{self._word}8xH2xH", 16
        )
        rows = self._file.table(self._header, self._headers_at, count)
        self._segments = [_Segment(*(row if self._wide else (row[0], row[6], *row[1:6], row[7]))) for row in rows]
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
            if tag == _NEEDED and (name := names.at(value)) in edit.renames:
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

    def _remove_earlier_segment(self, names_size: int) -> bool:
        """Take back what an earlier edit appended. Returns whether the dynamic table lay in it."""
        last = self._of_kind(_PT_LOAD)[-1]
        holds_table = last.offset <= self._dynamic.offset < last.offset + last.file_size
        size = len(self._segments) * struct.calcsize(self._header) + holds_table * self._dynamic.file_size + names_size
        end = self._offset(_STRTAB) + names_size
        if not (last.offset == self._headers_at and last.offset + size == end == self._canvas.size):
            return False
        self._segments.remove(last)
        self._canvas.resize(last.offset)
        return holds_table

    def _place(self) -> tuple[_Segment, bool]:
        """Where the new segment goes, on pages of its own; and whether the program headers move into it."""
        loads = self._of_kind(_PT_LOAD)
        page = 0x1000 if self._machine in _ONLY_SMALL_PAGES else 0x10000
        offset = align(self._canvas.size, page)
        address = align(max(load.address + load.memory_size for load in loads), page)
        headers_move = True
        if self._kind == _ET_EXEC or self._of_kind(_PT_INTERP):
            # Before Linux 5.18, a program is told that its headers lie at its load address plus their file offset.
            base, notes = loads[0].address - loads[0].offset, self._of_kind(_PT_NOTE)
            if notes and address - base - offset > _MAX_PADDING:
                # That would pad the file by all its zeroed data. No loader needs a note, so one gives up its header.
                self._segments.remove(notes[0])
                headers_move = False
            else:
                offset = max(offset, align(address - base, page))
                address = base + offset
                page = min(page, base & -base or page)
        return _Segment(_PT_LOAD, _READABLE, offset, address, address, 0, 0, page), headers_move

    def _append_segment(self, entries: list[_Entry], old_names_size: int) -> None:
        """It holds the program headers, the dynamic table if that has outgrown its place, and the names."""
        canvas, names, dynamic = self._canvas, self._names.data, self._dynamic
        # Zeros cost nothing in a wheel.
        canvas.write(self._offset(_STRTAB), bytes(old_names_size))
        table_lost = self._remove_earlier_segment(old_names_size)
        load, headers_move = self._place()
        size = headers_size = (len(self._segments) + 1) * struct.calcsize(self._header) * headers_move
        if table_lost or len(entries) >= self._capacity:
            dynamic = dynamic.moved(load.offset + size, load.address + size, (len(entries) + 1) * 2 * self._word_size)
            load, size = load._replace(flags=_READABLE | _WRITABLE), size + dynamic.file_size
        strings = load.moved(load.offset + size, load.address + size, len(names))
        located = {_STRTAB: strings.address, _STRSZ: len(names)}
        table = [(tag, located.get(tag, value)) for tag, value in entries]
        if dynamic is not self._dynamic and not table_lost:
            # Code may still read the old table, through the symbol _DYNAMIC.
            canvas.write(self._dynamic.offset, self._table(table[: len(self._entries)], self._capacity))
        canvas.write(dynamic.offset, self._table(table, dynamic.file_size // (2 * self._word_size)))
        canvas.write(strings.offset, names)
        self._move_sections(
            {(_SHT_STRTAB, self._tags[_STRTAB]): strings, (_SHT_DYNAMIC, self._dynamic.address): dynamic}
        )
        segments = [dynamic if segment.kind == _PT_DYNAMIC else segment for segment in self._segments]
        if headers_move:
            self._headers_at = load.offset
            segments = [s.moved(load.offset, load.address, headers_size) if s.kind == _PT_PHDR else s for s in segments]
        after_loads = 1 + max(index for index, segment in enumerate(segments) if segment.kind == _PT_LOAD)
        segments.insert(after_loads, load.moved(load.offset, load.address, size + len(names)))
        self._write_headers(segments)

    def _write_headers(self, segments: list[_Segment]) -> None:
        rows = (s if self._wide else (s.kind, *s[2:7], s.flags, s.alignment) for s in segments)
        self._canvas.write(self._headers_at, b"".join(struct.pack(self._header, *row) for row in rows))
        self._canvas.put(self._order + self._word, 24 + self._word_size, self._headers_at)
        self._canvas.put(f"{self._order}H", 32 + 3 * self._word_size, len(segments))

    def _move_sections(self, places: dict[tuple[int, int], _Segment]) -> None:
        """By type and old address. `strip` and debuggers go by the section headers."""
        layout, size = f"{self._order}4xI2{self._word}{8 + 4 * self._word_size}x", 16 + 6 * self._word_size
        if not 0 < self._sections_at <= self._file.size - size * max(self._section_count, 1):
            return
        # A count that is too large for the file's header stands in the first section's.
        wide_count = self._file.unpack(self._order + self._word, self._sections_at + 8 + 3 * self._word_size)[0]
        rows = self._file.table(layout, self._sections_at, self._section_count or wide_count)
        for index, (kind, flags, address) in enumerate(rows):
            if flags & _SHF_ALLOC and (new := places.get((kind, address))):
                at = self._sections_at + index * size + 8 + self._word_size
                self._canvas.put(f"{self._order}3{self._word}", at, new.address, new.offset, new.file_size)
