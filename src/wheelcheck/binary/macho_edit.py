"""Editing a Mach-O file: its load commands are rewritten in the header's padding, and each slice is signed again."""

from __future__ import annotations

import struct
from pathlib import Path

from wheelcheck.binary.base import FormatError, Reader
from wheelcheck.binary.edit import Canvas, Edit, NoRoomError, align
from wheelcheck.binary.macho_layout import (
    CODE_SIGNATURE,
    EXECUTE,
    FAT,
    HEADER_SIZE,
    ID,
    LOADABLE,
    LOADS,
    RPATH,
    SEGMENT,
    THIN_64,
    Command,
    load_commands,
    slices,
)
from wheelcheck.binary.macho_ordinals import renumber
from wheelcheck.binary.macho_signature import ad_hoc_signature, signature_size

_PAGE_BITS = 14
_BLANK_RPATH = Command(RPATH, struct.pack("<3I", RPATH, 12, 12))


def apply(path: Path, edit: Edit) -> None:
    identifier = path.name.encode()
    with path.open("r+b") as file:
        source = Canvas(file)
        if not (parts := slices(source)):
            _edit_slice(source, edit, identifier)
            return
        # A signature may grow, so each slice is edited while it is the last one of a new file.
        scratch = path.with_name(f"{path.name}.fat")
        with scratch.open("w+b") as sink:
            table, end = struct.pack(">4sI", FAT, len(parts)), 1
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
    if magic != THIN_64 or file_type not in LOADABLE:
        return
    old = list(load_commands(file))
    commands, ordinals = _merged(_with_run_paths([_renamed(command, edit) for command in old], edit))
    code_size = _code_size(old, canvas.size)
    commands = _with_signature(commands, code_size, signature_size(code_size, identifier))
    table = b"".join(command.data for command in commands)
    if (lack := HEADER_SIZE + len(table) - _first_content(old)) > 0:
        raise NoRoomError(f"lacks {lack} bytes for longer load commands; link it with -Wl,-headerpad_max_install_names")
    if any(before != after for before, after in ordinals.items()):
        renumber(canvas, old, ordinals)
    canvas.put("<2I", 16, len(commands), len(table))
    canvas.write(HEADER_SIZE, table.ljust(old_size, b"\0"))
    canvas.resize(code_size)
    text = struct.unpack_from("<2Q", _segment(old, "__TEXT").data, 40)
    canvas.write(code_size, ad_hoc_signature(canvas.blocks(0, code_size), identifier, text, file_type == EXECUTE))


def _text(command: Command) -> str:
    return command.text.decode("utf-8", "surrogateescape")


def _saying(command: Command, text: str) -> Command:
    body = command.data[8 : command.text_at] + text.encode("utf-8", "surrogateescape")
    size = align(8 + len(body) + 1, 8)
    return Command(command.kind, (struct.pack("<2I", command.kind, size) + body).ljust(size, b"\0"))


def _renamed(command: Command, edit: Edit) -> Command:
    name = edit.identity if command.kind == ID else edit.renames.get(_text(command)) if command.kind in LOADS else None
    return _saying(command, name) if name else command


def _with_run_paths(commands: list[Command], edit: Edit) -> list[Command]:
    old = tuple(_text(command) for command in commands if command.kind == RPATH)
    if (new := edit.run_paths(old)) == old:
        return commands
    return [*(command for command in commands if command.kind != RPATH), *(_saying(_BLANK_RPATH, path) for path in new)]


def _merged(commands: list[Command]) -> tuple[list[Command], dict[int, int]]:
    """The strongest command for each library, since dyld refuses two; and each old ordinal's new one."""
    kept: list[Command] = []
    libraries: dict[bytes, tuple[int, int]] = {}
    ordinals: dict[int, int] = {}
    for command in commands:
        if command.kind not in LOADS:
            kept.append(command)
            continue
        ordinal, index = libraries.setdefault(command.text, (len(libraries) + 1, len(kept)))
        ordinals[len(ordinals) + 1] = ordinal
        if index == len(kept):
            kept.append(command)
        elif LOADS.index(command.link_kind) < LOADS.index(kept[index].link_kind):
            kept[index] = command
    return kept, ordinals


def _segment(commands: list[Command], name: str) -> Command:
    for command in commands:
        if command.kind == SEGMENT and command.data[8:24].rstrip(b"\0") == name.encode():
            return command
    raise FormatError(f"has no {name} segment")


def _first_content(commands: list[Command]) -> int:
    """Where the header's padding ends."""
    starts = []
    for segment in (command.data for command in commands if command.kind == SEGMENT):
        sections = struct.iter_unpack("<48xI28x", segment[72 : 72 + 80 * struct.unpack_from("<I", segment, 64)[0]])
        starts += [*(offset for (offset,) in sections), *struct.unpack_from("<Q", segment, 40)]
    return int(min(filter(None, starts), default=0))


def _code_size(commands: list[Command], size: int) -> int:
    """All but a signature at the end, padded as a signature's start must be."""
    for command in commands:
        if command.kind == CODE_SIGNATURE:
            start, length = struct.unpack_from("<2I", command.data, 8)
            if start <= size <= align(start + length, 16):
                size = start
    return align(size, 16)


def _with_signature(commands: list[Command], start: int, size: int) -> list[Command]:
    """With a last command that points at the signature, and with __LINKEDIT stretched to its end."""
    segment = _segment(commands, "__LINKEDIT")
    data = bytearray(segment.data)
    (offset,) = struct.unpack_from("<Q", data, 40)
    length = start + size - offset
    struct.pack_into("<3Q", data, 32, align(length, 1 << _PAGE_BITS), offset, length)
    others = (c._replace(data=bytes(data)) if c is segment else c for c in commands if c.kind != CODE_SIGNATURE)
    return [*others, Command(CODE_SIGNATURE, struct.pack("<4I", CODE_SIGNATURE, 16, start, size))]
