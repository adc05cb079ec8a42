"""Editing a Mach-O file's load commands with LIEF, and signing each slice again."""

from __future__ import annotations

import struct
from pathlib import Path

import lief
from lief import MachO

from wheelcheck.binary import macho
from wheelcheck.binary.base import BytesImage, Edit, FormatError, Reader
from wheelcheck.binary.macho_signature import ad_hoc_signature, signature_size

_PAGE = 0x4000
_SIGNATURE_COMMAND_SIZE = 16


def apply(path: Path, edit: Edit) -> None:
    lief.logging.disable()
    data = path.read_bytes()
    parts = macho.slices(BytesImage(data))
    if not parts:
        path.write_bytes(_edit_slice(data, edit, path.name))
        return
    result = bytearray(struct.pack(">4sI", macho.FAT, len(parts)) + bytes(20 * len(parts)))
    for number, part in enumerate(parts):
        edited = _edit_slice(data[part.offset : part.offset + part.size], edit, path.name)
        result += bytes(-len(result) % _PAGE)
        struct.pack_into(">5I", result, 8 + 20 * number, part.cpu, part.subtype, len(result), len(edited), 14)
        result += edited
    path.write_bytes(result)


def _edit_slice(data: bytes, edit: Edit, name: str) -> bytes:
    if not macho.read(BytesImage(data))[0].loadable:
        return data
    fat = MachO.parse(data)
    binary = fat.at(0) if fat else None
    if binary is None:
        raise FormatError("cannot be parsed for editing")
    if binary.has_code_signature:
        binary.remove_signature()
    old_paths = tuple(command.path for command in binary.rpaths)
    paths = macho.merged_paths(old_paths, edit)
    names = {
        command: new
        for command in binary.libraries
        if (
            new := edit.identity
            if command.command == MachO.LoadCommand.TYPE.ID_DYLIB
            else edit.renames.get(command.name)
        )
    }
    growth = sum(len(new.encode()) + 32 - command.size for command, new in names.items())
    if paths != old_paths:
        growth += sum(len(path.encode()) + 20 for path in paths) - sum(command.size for command in binary.rpaths)
    if growth + _SIGNATURE_COMMAND_SIZE > binary.available_command_space and not binary.shift(_PAGE):
        raise FormatError("has no room for longer load commands; link it with -headerpad_max_install_names")
    for command, new in names.items():
        command.name = new
    if paths != old_paths:
        binary.remove(MachO.LoadCommand.TYPE.RPATH)
        for rpath in filter(None, map(MachO.RPathCommand.create, paths)):
            binary.add(rpath)
    return _signed(bytearray(binary.write_to_bytes()), name.encode())


def _signed(code: bytearray, identifier: bytes) -> bytes:
    found = [(at, data) for kind, at, data in macho.commands(Reader(BytesImage(bytes(code)))) if kind == macho.SEGMENT]
    segments = {data[8:24].rstrip(b"\0"): at for at, data in found}
    sections = (offset for _, data in found for (offset,) in struct.iter_unpack("<48xI28x", data[72:]) if offset)
    kind, count, commands_size = struct.unpack_from("<3I", code, 12)
    slot = macho.HEADER_SIZE + commands_size
    if (
        b"__LINKEDIT" not in segments
        or b"__TEXT" not in segments
        or slot + _SIGNATURE_COMMAND_SIZE > min(sections, default=0)
    ):
        raise FormatError("has no room for a signature; link it with -headerpad_max_install_names")
    start, length = struct.unpack_from("<2Q", code, segments[b"__LINKEDIT"] + 40)
    del code[start + length :]
    code += bytes(-len(code) % 16)
    size = signature_size(len(code), identifier)
    length = len(code) + size - start
    struct.pack_into("<2I", code, 16, count + 1, commands_size + _SIGNATURE_COMMAND_SIZE)
    struct.pack_into("<4I", code, slot, macho.CODE_SIGNATURE, _SIGNATURE_COMMAND_SIZE, len(code), size)
    struct.pack_into("<3Q", code, segments[b"__LINKEDIT"] + 32, length + -length % _PAGE, start, length)
    text = struct.unpack_from("<2Q", code, segments[b"__TEXT"] + 40)
    return bytes(code) + ad_hoc_signature(code, identifier, text, program=kind == 2)
