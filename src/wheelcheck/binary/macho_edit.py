"""This module edits a Mach-O file, so that it loads the libraries that a repair has copied.

What changes in each slice, and why:

- The commands that name libraries get the copies' paths, and a copy's LC_ID_DYLIB gets its new install name.
- The LC_RPATH commands gain the new run paths, and lose those of the build machine.
- Two commands that now name the same library become one, since dyld refuses a duplicate. That shifts the ordinals by
  which symbols name their libraries, so those are renumbered.
- The slice gets a new ad hoc signature, since any edit voids the old one, and macOS on arm64 loads no unsigned code.

The load commands can grow only into the padding that the linker left after them. No code or data moves.

    [header] [load commands] [padding] [code, data and tables] [signature]
"""

from __future__ import annotations

import struct
from pathlib import Path
from typing import BinaryIO

from wheelcheck.binary.base import FormatError, Reader, Span, align
from wheelcheck.binary.edit import Edit, NoRoomError, WritableImage
from wheelcheck.binary.macho_layout import (
    FAT_MAGIC,
    HEADER_SIZE,
    ID,
    LC_CODE_SIGNATURE,
    LC_RPATH,
    LC_SEGMENT_64,
    LIBRARY_COMMANDS,
    MH_EXECUTE,
    Command,
    Slice,
    load_commands,
    read_header,
    slices,
)
from wheelcheck.binary.macho_ordinals import renumber
from wheelcheck.binary.macho_signature import ad_hoc_signature, signature_size

_PAGE_BITS = 14
_PAGE_SIZE = 1 << _PAGE_BITS
_COMMAND_ALIGNMENT = 8
_SIGNATURE_ALIGNMENT = 16
_BLANK_RPATH = Command(LC_RPATH, struct.pack("<3I", LC_RPATH, 12, 12))

# These are the offsets of fields, in the header and in an LC_SEGMENT_64.
_NCMDS_AT = 16
_VMSIZE_AT = 32
_FILEOFF_AT = 40


def apply(path: Path, edit: Edit) -> None:
    identifier = path.name.encode()
    with path.open("r+b") as file:
        source = WritableImage(file)
        parts = slices(source)
        if not parts:
            _edit_slice(source, edit, identifier)
            return
        scratch = path.with_name(f"{path.name}.fat")
        with scratch.open("w+b") as output:
            _write_fat_file(source, parts, output, edit, identifier)
    scratch.replace(path)


def _write_fat_file(source: WritableImage, parts: list[Slice], output: BinaryIO, edit: Edit, identifier: bytes) -> None:
    """Copy the slices to a new file. A signature may grow, so each slice is edited while it is the last one there."""
    table = struct.pack(">4sI", FAT_MAGIC, len(parts))
    # The first page is left for the table.
    start = _PAGE_SIZE
    for part in parts:
        output.seek(start)
        output.writelines(source.blocks(part.offset, part.size))
        copy = WritableImage(output, start)
        _edit_slice(copy, edit, identifier)
        table += struct.pack(">5I", part.cpu, part.subtype, start, copy.size, _PAGE_BITS)
        start = align(start + copy.size, _PAGE_SIZE)
    output.seek(0)
    output.write(table)


def _edit_slice(image: WritableImage, edit: Edit, identifier: bytes) -> None:
    file = Reader(image)
    header = read_header(file)
    if not header.is_loadable:
        return
    old_commands = load_commands(file, header)

    # Work out the new commands, and check that they fit before anything is written.
    commands = [_renamed(command, edit) for command in old_commands]
    commands = _with_run_paths(commands, edit)
    commands, ordinals = _without_duplicate_libraries(commands)
    code_size = _size_without_signature(old_commands, image.size)
    commands = _with_signature(commands, code_size, signature_size(code_size, identifier))
    table = b"".join(command.data for command in commands)
    lack = HEADER_SIZE + len(table) - _end_of_padding(old_commands)
    if lack > 0:
        raise NoRoomError(f"lacks {lack} bytes for longer load commands; link it with -Wl,-headerpad_max_install_names")

    # Write them.
    if any(old != new for old, new in ordinals.items()):
        renumber(image, old_commands, ordinals)
    image.put("<2I", _NCMDS_AT, len(commands), len(table))
    image.write(HEADER_SIZE, table.ljust(header.commands_size, b"\0"))

    # Sign last, since the signature covers every byte before it.
    image.resize(code_size)
    text_segment = _file_span(_segment(old_commands, "__TEXT"))
    is_program = header.file_type == MH_EXECUTE
    image.write(code_size, ad_hoc_signature(image.blocks(0, code_size), identifier, text_segment, is_program))


def _text(command: Command) -> str:
    return command.text.decode("utf-8", "surrogateescape")


def _with_text(command: Command, text: str) -> Command:
    """Return the command with another install name or run path."""
    body = command.data[8 : command.text_at] + text.encode("utf-8", "surrogateescape") + b"\0"
    size = align(8 + len(body), _COMMAND_ALIGNMENT)
    data = struct.pack("<2I", command.kind, size) + body
    return Command(command.kind, data.ljust(size, b"\0"))


def _renamed(command: Command, edit: Edit) -> Command:
    new_name = None
    if command.kind == ID:
        new_name = edit.identity
    elif command.kind in LIBRARY_COMMANDS:
        new_name = edit.renames.get(_text(command))
    if not new_name:
        return command
    return _with_text(command, new_name)


def _with_run_paths(commands: list[Command], edit: Edit) -> list[Command]:
    old_paths = tuple(_text(command) for command in commands if command.kind == LC_RPATH)
    new_paths = edit.run_paths(old_paths)
    if new_paths == old_paths:
        return commands
    others = [command for command in commands if command.kind != LC_RPATH]
    return others + [_with_text(_BLANK_RPATH, path) for path in new_paths]


def _without_duplicate_libraries(commands: list[Command]) -> tuple[list[Command], dict[int, int]]:
    """Keep each library's strongest command, in the place of its first. Return also the new ordinal for each old."""
    kept: list[Command] = []
    positions: dict[bytes, int] = {}
    new_ordinals: dict[bytes, int] = {}
    for command in commands:
        if command.kind not in LIBRARY_COMMANDS:
            kept.append(command)
        elif command.text not in positions:
            positions[command.text] = len(kept)
            new_ordinals[command.text] = len(new_ordinals) + 1
            kept.append(command)
        elif _is_stronger(command, kept[positions[command.text]]):
            kept[positions[command.text]] = command
    names = [command.text for command in commands if command.kind in LIBRARY_COMMANDS]
    return kept, {old: new_ordinals[name] for old, name in enumerate(names, 1)}


def _is_stronger(command: Command, other: Command) -> bool:
    return LIBRARY_COMMANDS.index(command.link_kind) < LIBRARY_COMMANDS.index(other.link_kind)


def _segment(commands: list[Command], name: str) -> Command:
    for command in commands:
        if command.kind == LC_SEGMENT_64 and command.data[8:24].rstrip(b"\0") == name.encode():
            return command
    raise FormatError(f"has no {name} segment")


def _file_span(segment: Command) -> Span:
    offset, size = struct.unpack_from("<2Q", segment.data, _FILEOFF_AT)
    return offset, size


def _end_of_padding(commands: list[Command]) -> int:
    """Return the offset of the first section or segment that follows the load commands."""
    starts = []
    for command in commands:
        if command.kind == LC_SEGMENT_64:
            segment_start, _ = _file_span(command)
            starts.append(segment_start)
            starts += [section.offset for section in command.sections]
    # An offset of 0 belongs to __TEXT, which includes the header, or to something that has no bytes in the file.
    return min((start for start in starts if start != 0), default=0)


def _size_without_signature(commands: list[Command], size: int) -> int:
    """Return where the new signature starts: in place of an old one that ends the slice, or else after the end."""
    for command in commands:
        if command.kind == LC_CODE_SIGNATURE:
            start, length = command.span
            if start <= size <= align(start + length, _SIGNATURE_ALIGNMENT):
                size = start
    return align(size, _SIGNATURE_ALIGNMENT)


def _with_signature(commands: list[Command], start: int, size: int) -> list[Command]:
    """End the commands with one that points at the signature, and stretch __LINKEDIT to the signature's end."""
    linkedit = _segment(commands, "__LINKEDIT")
    offset, _ = _file_span(linkedit)
    file_size = start + size - offset
    stretched = bytearray(linkedit.data)
    struct.pack_into("<3Q", stretched, _VMSIZE_AT, align(file_size, _PAGE_SIZE), offset, file_size)

    result = []
    for command in commands:
        if command is linkedit:
            result.append(Command(LC_SEGMENT_64, bytes(stretched)))
        elif command.kind != LC_CODE_SIGNATURE:
            result.append(command)
    result.append(Command(LC_CODE_SIGNATURE, struct.pack("<4I", LC_CODE_SIGNATURE, 16, start, size)))
    return result
