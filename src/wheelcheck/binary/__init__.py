"""Bytes to facts about a native binary, and edits back to bytes."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from wheelcheck.binary.base import Binary, FormatError, Image

if TYPE_CHECKING:
    from wheelcheck.binary.edit import Edit

# A Java class file begins like a fat Mach-O file, but goes on with a version where that has a small count.
_FAT = (b"\xca\xfe\xba%c\0\0\0%c" % (width, count) for width in (0xBE, 0xBF) for count in range(1, 9))
_MAGIC = {"PE": (b"MZ",), "ELF": (b"\x7fELF",), "Mach-O": (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", *_FAT)}
_WEBASSEMBLY = b"\0asm"
# Only a module that begins with this section is a library. Any other is a program for a browser, and so data.
_SIDE_MODULE = re.compile(rb"\0asm\x01\0\0\0\0[\x80-\xff]{0,4}[\0-\x7f]\x08dylink\.0")
_HEAD_SIZE = 24


def _reader(format: str) -> tuple[type[Binary], Callable[[Image], tuple[Binary, ...]]]:
    """Most runs meet one format, and import only that."""
    if format == "PE":
        from wheelcheck.binary import pe

        return pe.PortableExecutable, pe.read
    if format == "ELF":
        from wheelcheck.binary import elf

        return elf.Elf, elf.read
    if format == "WebAssembly":
        from wheelcheck.binary import wasm

        return wasm.Wasm, wasm.read
    from wheelcheck.binary import macho

    return macho.MachO, macho.read


def class_of(format: str) -> type[Binary]:
    return _reader(format)[0]


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except (struct.error, IndexError, OverflowError):
        raise FormatError("has a damaged table") from None


def format_of(head: bytes) -> str | None:
    """By the first bytes of a file."""
    if _SIDE_MODULE.match(head):
        return "WebAssembly"
    return next((format for format, magic in _MAGIC.items() if head.startswith(magic)), None)


def read_binary(image: Image) -> tuple[Binary, ...]:
    """One `Binary` for each architecture in the file. Raises `FormatError`."""
    head = image.read(0, min(_HEAD_SIZE, image.size))
    if format := format_of(head):
        _, read = _reader(format)
        with _damage_reported():
            return read(image)
    if head.startswith(_WEBASSEMBLY):
        raise FormatError("is WebAssembly without a leading dylink.0 section, so it was not linked as a side module")
    raise FormatError("is not a native binary" if head else "is empty")


def edit_binary(path: Path, binary: Binary, edit: Edit) -> None:
    """Apply `edit` to the file at `path`, in place. Raises `FormatError`."""
    # An audit needs none of the editors.
    from wheelcheck.binary import elf_edit, macho_edit, pe_edit, wasm_edit

    editors = {"PE": pe_edit.apply, "ELF": elf_edit.apply, "Mach-O": macho_edit.apply, "WebAssembly": wasm_edit.apply}
    with _damage_reported():
        editors[binary.format](path, edit)
