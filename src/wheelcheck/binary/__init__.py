"""Bytes to facts about a native binary, and edits back to bytes."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wheelcheck.binary import elf, macho, pe
from wheelcheck.binary.base import Binary, FormatError, Image
from wheelcheck.binary.edit import Edit

FORMATS: dict[str, type[Binary]] = {kind.format: kind for kind in (pe.PortableExecutable, elf.Elf, macho.MachO)}
_READERS = ((pe.MAGIC, pe.read), (elf.MAGIC, elf.read), (macho.MAGIC, macho.read))
_MAGIC = ((pe.MAGIC, pe.PortableExecutable), (elf.MAGIC, elf.Elf), (macho.MAGIC, macho.MachO))


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except (struct.error, IndexError, OverflowError):
        raise FormatError("has a damaged table") from None


def format_of(head: bytes) -> str | None:
    """By the first bytes of a file."""
    return next((kind.format for magic, kind in _MAGIC if head.startswith(magic)), None)


def read_binary(image: Image) -> tuple[Binary, ...]:
    """One `Binary` for each architecture in the file. Raises `FormatError`."""
    head = image.read(0, min(8, image.size))
    for magic, reader in _READERS:
        if head.startswith(magic):
            with _damage_reported():
                return reader(image)
    raise FormatError("is not a native binary" if head else "is empty")


def edit_binary(path: Path, binary: Binary, edit: Edit) -> None:
    """Apply `edit` to the file at `path`, in place. Raises `FormatError`."""
    # An audit needs none of the editors.
    from wheelcheck.binary import elf_edit, macho_edit, pe_edit

    editors = {pe.PortableExecutable: pe_edit.apply, elf.Elf: elf_edit.apply, macho.MachO: macho_edit.apply}
    with _damage_reported():
        editors[type(binary)](path, edit)
