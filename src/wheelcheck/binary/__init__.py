"""This package reads the facts that a loader needs from a native binary, and edits the names in one.

Each format has a reader (such as `elf`), an editor (`elf_edit`), and the headers that both use (`elf_layout`).
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wheelcheck.binary.base import Binary, FormatError, Image

if TYPE_CHECKING:
    from wheelcheck.binary.edit import Edit

_HEAD_SIZE = 24
_WEBASSEMBLY = b"\0asm"
_SIGNATURES = {
    "PE": re.compile(rb"MZ"),
    "ELF": re.compile(rb"\x7fELF"),
    # A Java class file begins like a fat Mach-O file, but goes on with a version where that has a small count.
    "Mach-O": re.compile(rb"[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba[\xbe\xbf]\0\0\0[\x01-\x08]"),
    # Only a module that begins with this section is a library. Any other is a program for a browser, and so data.
    "WebAssembly": re.compile(rb"\0asm\x01\0\0\0\0[\x80-\xff]{0,4}[\0-\x7f]\x08dylink\.0"),
}


class _Format(NamedTuple):
    binary_class: type[Binary]
    read: Callable[[Image], tuple[Binary, ...]]


def _import_format(format: str) -> _Format:
    """Import the reader of a format. Most runs meet only one, and need not import the others."""
    if format == "PE":
        from wheelcheck.binary import pe

        return _Format(pe.PortableExecutable, pe.read)
    if format == "ELF":
        from wheelcheck.binary import elf

        return _Format(elf.Elf, elf.read)
    if format == "WebAssembly":
        from wheelcheck.binary import wasm

        return _Format(wasm.Wasm, wasm.read)
    from wheelcheck.binary import macho

    return _Format(macho.MachO, macho.read)


def class_of(format: str) -> type[Binary]:
    return _import_format(format).binary_class


@contextmanager
def _damage_reported() -> Iterator[None]:
    """Turn the errors that a damaged table causes in a reader or an editor into `FormatError`."""
    try:
        yield
    except (struct.error, IndexError, OverflowError):
        raise FormatError("has a damaged table") from None


def format_of(head: bytes) -> str | None:
    """Return the format of a file that starts with these bytes, or None if it is no native binary."""
    for format, signature in _SIGNATURES.items():
        if signature.match(head):
            return format
    return None


def read_binary(image: Image) -> tuple[Binary, ...]:
    """Return one `Binary` for each architecture in the file, or raise `FormatError`."""
    head = image.read(0, min(_HEAD_SIZE, image.size))
    if format := format_of(head):
        with _damage_reported():
            return _import_format(format).read(image)
    if head.startswith(_WEBASSEMBLY):
        raise FormatError("is WebAssembly without a leading dylink.0 section, so it was not linked as a side module")
    if not head:
        raise FormatError("is empty")
    raise FormatError("is not a native binary")


def edit_binary(path: Path, binary: Binary, edit: Edit) -> None:
    """Apply `edit` in place to the file at `path`, or raise `FormatError`."""
    # An audit needs none of the editors.
    from wheelcheck.binary import elf_edit, macho_edit, pe_edit, wasm_edit

    editors = {"PE": pe_edit.apply, "ELF": elf_edit.apply, "Mach-O": macho_edit.apply, "WebAssembly": wasm_edit.apply}
    with _damage_reported():
        editors[binary.format](path, edit)
