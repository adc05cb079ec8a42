"""Editing a Mach-O file: its load commands are rewritten in the header's padding, and each slice is signed again."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import NamedTuple

from wheelcheck.binary import macho
from wheelcheck.binary.base import FormatError, Reader
from wheelcheck.binary.edit import Canvas, Edit, NoRoomError, align
from wheelcheck.binary.macho_ordinals import renumber
from wheelcheck.binary.macho_signature import ad_hoc_signature, signature_size

_PAGE_BITS = 14
_THIN_64 = b"\xcf\xfa\xed\xfe"
_EXECUTE, _LOADABLE = 2, (2, 6, 8)
_ID, _RPATH = 0xD, 0x8000001C
# Re-exported, plain, upward, lazy, weak. Of two commands for one library, the first in this order is kept.
_LOADS = (0x8000001F, 0xC, 0x80000023, 0x20, 0x80000018)


class _Command(NamedTuple):
    kind: int
    data: bytes

    @property
    def _text_at(self) -> int:
        return int(struct.unpack_from("<I", self.data, 8)[0])

    @property
    def text(self) -> str:
        return self.data[self._text_at :].partition(b"\0")[0].decode("utf-8", "surrogateescape")

    def saying(self, text: str) -> _Command:
        body = self.data[8 : self._text_at] + text.encode("utf-8", "surrogateescape")
        size = align(8 + len(body) + 1, 8)
        return _Command(self.kind, (struct.pack("<2I", self.kind, size) + body).ljust(size, b"\0"))


_BLANK_RPATH = _Command(_RPATH, struct.pack("<3I", _RPATH, 12, 12))


def apply(path: Path, edit: Edit) -> None:
    identifier = path.name.encode()
    with path.open("r+b") as file:
        source = Canvas(file)
        if not (parts := macho.slices(source)):
            _edit_slice(source, edit, identifier)
            return
        # A signature may grow, so each slice is edited while it is the last one of a new file.
        scratch = path.with_name(f"{path.name}.fat")
        with scratch.open("w+b") as sink:
            table, end = struct.pack(">4sI", macho.FAT, len(parts)), 1
            for part in parts:
                start = sink.seek(align(end, 1 << _PAGE_BITS))
                sink.writelines(source.blocks(part.offset, part.size))
                _edit_slice(edited := Canvas(sink, start), edit, identifier)
                table += struct.pack(">5I", part.cpu, part.subtype, start, edited.size, _PAGE_BITS)
                end = start + edited.size
            Canvas(sink).write(0, table)
    scratch.replace(path)


def _edit_slice(canvas: Canvas, edit: Edit, identifier: bytes) -> None:
    file = Reader(canvas)
    magic, file_type, old_size = file.unpack("<4s8xI4xI", 0)
    if magic != _THIN_64 or file_type not in _LOADABLE:
        return
    old = [_Command(kind, data) for kind, _, data in macho.commands(file)]
    commands, ordinals = _merged(_with_run_paths([_renamed(command, edit) for command in old], edit))
    code_size = _code_size(old, canvas.size)
    commands = _with_signature(commands, code_size, signature_size(code_size, identifier))
    table = b"".join(command.data for command in commands)
    if (lack := macho.HEADER_SIZE + len(table) - _first_content(old)) > 0:
        raise NoRoomError(f"lacks {lack} bytes for longer load commands; link it with -Wl,-headerpad_max_install_names")
    if any(before != after for before, after in ordinals.items()):
        renumber(canvas, old, ordinals)
    canvas.put("<2I", 16, len(commands), len(table))
    canvas.write(macho.HEADER_SIZE, table.ljust(old_size, b"\0"))
    canvas.resize(code_size)
    text = struct.unpack_from("<2Q", _segment(old, "__TEXT").data, 40)
    canvas.write(code_size, ad_hoc_signature(canvas.blocks(0, code_size), identifier, text, file_type == _EXECUTE))


def _renamed(command: _Command, edit: Edit) -> _Command:
    name = edit.identity if command.kind == _ID else edit.renames.get(command.text) if command.kind in _LOADS else None
    return command.saying(name) if name else command


def _with_run_paths(commands: list[_Command], edit: Edit) -> list[_Command]:
    old = tuple(command.text for command in commands if command.kind == _RPATH)
    if (new := edit.run_paths(old)) == old:
        return commands
    return [*(command for command in commands if command.kind != _RPATH), *map(_BLANK_RPATH.saying, new)]


def _merged(commands: list[_Command]) -> tuple[list[_Command], dict[int, int]]:
    """One command for each library, since dyld refuses two; and each old ordinal's new one."""
    kept: list[_Command] = []
    libraries: dict[str, tuple[int, int]] = {}
    ordinals: dict[int, int] = {}
    for command in commands:
        if command.kind not in _LOADS:
            kept.append(command)
            continue
        ordinal, index = libraries.setdefault(command.text, (len(libraries) + 1, len(kept)))
        ordinals[len(ordinals) + 1] = ordinal
        if index == len(kept):
            kept.append(command)
        elif _LOADS.index(command.kind) < _LOADS.index(kept[index].kind):
            kept[index] = command
    return kept, ordinals


def _segment(commands: list[_Command], name: str) -> _Command:
    for command in commands:
        if command.kind == macho.SEGMENT and command.data[8:24].rstrip(b"\0") == name.encode():
            return command
    raise FormatError(f"has no {name} segment")


def _first_content(commands: list[_Command]) -> int:
    """Where the header's padding ends."""
    starts = []
    for segment in (command.data for command in commands if command.kind == macho.SEGMENT):
        sections = struct.iter_unpack("<48xI28x", segment[72 : 72 + 80 * struct.unpack_from("<I", segment, 64)[0]])
        starts += [*(offset for (offset,) in sections), *struct.unpack_from("<Q", segment, 40)]
    return int(min(filter(None, starts), default=0))


def _code_size(commands: list[_Command], size: int) -> int:
    """All but a signature at the end, padded as a signature's start must be."""
    for command in commands:
        if command.kind == macho.CODE_SIGNATURE:
            start, length = struct.unpack_from("<2I", command.data, 8)
            if start <= size <= align(start + length, 16):
                size = start
    return align(size, 16)


def _with_signature(commands: list[_Command], start: int, size: int) -> list[_Command]:
    """With a last command that points at the signature, and with __LINKEDIT stretched to its end."""
    segment = _segment(commands, "__LINKEDIT")
    data = bytearray(segment.data)
    (offset,) = struct.unpack_from("<Q", data, 40)
    length = start + size - offset
    struct.pack_into("<3Q", data, 32, align(length, 1 << _PAGE_BITS), offset, length)
    others = (c._replace(data=bytes(data)) if c is segment else c for c in commands if c.kind != macho.CODE_SIGNATURE)
    return [*others, _Command(macho.CODE_SIGNATURE, struct.pack("<4I", macho.CODE_SIGNATURE, 16, start, size))]
