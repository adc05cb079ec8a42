"""What an ELF file asks of the hardware: a page size, and an x86-64 level."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Sequence
from itertools import pairwise

from wheelcheck.binary.base import Reader
from wheelcheck.binary.elf_layout import Segment

SMALLEST_PAGE, LARGEST_PAGE = 4 << 10, 64 << 10
FIRST_TELLING_USE = 3
"""Files that are built for the baseline are commonly marked as using v2."""
_PROPERTY_NOTE, _ISA_NEEDED, _ISA_USED = 5, 0xC0008002, 0xC0010002
_CPUID = b"\x0f\xa2"
# The two bytes also occur inside other instructions. A real one comes soon after its leaf is put in eax.
_SETS_LEAF = re.compile(
    rb"[\x31\x33]\xc0|\xb8[\x00-\x24]\x00\x00[\x00\x40\x80]|\x89[\xc8\xd0\xd8\xe0\xe8\xf0\xf8]|\x8b\x45"
)
_LEAF_DISTANCE = 24
_ASKS_ANOTHER = re.compile(r"(?i)cpu_?(id|info|feature|support|has|capab|dispatch)|(has|have)_?(avx|bmi)")


def largest_page(loads: Sequence[Segment]) -> int:
    """0 if not even the smallest will do."""
    if any((load.address - load.offset) % SMALLEST_PAGE for load in loads):
        return 0
    ordered = sorted((load for load in loads if load.memory_size), key=lambda load: load.address)
    return next((page for page in (LARGEST_PAGE, 16 << 10) if _fits(ordered, page)), SMALLEST_PAGE)


def _fits(loads: Sequence[Segment], page: int) -> bool:
    if any(load.alignment % page or (load.address - load.offset) % page for load in loads):
        return False
    # A page that two segments share gets the later one's rights and bytes.
    return not any(
        (first.address + first.memory_size - 1) // page == second.address // page
        and (first.flags & ~second.flags or first.address - first.offset != second.address - second.offset)
        for first, second in pairwise(loads)
    )


def levels(file: Reader, notes: Sequence[Segment]) -> tuple[int, int]:
    """The level that is needed, and the highest that is used."""
    found = {kind: bits for segment in notes for kind, bits in _properties(file, segment)}
    return max(1, (found.get(_ISA_NEEDED, 0) & 0xF).bit_length()), max(1, (found.get(_ISA_USED, 0) & 0xF).bit_length())


def _properties(file: Reader, segment: Segment) -> Iterator[tuple[int, int]]:
    """As glibc does, this passes over a note that is damaged, or not aligned to 8 bytes."""
    if segment.alignment != 8 or segment.offset + segment.file_size > file.size:
        return
    file.spend(segment.file_size)
    data, at = file.read(segment.offset, segment.file_size), 0
    while at + 16 <= len(data):
        name_size, size, kind, name = struct.unpack_from("<3I4s", data, at)
        start = _aligned(at + 12 + name_size)
        at = _aligned(start + size)
        while (kind, name) == (_PROPERTY_NOTE, b"GNU\0") and start + 12 <= min(at, len(data)):
            key, length, value = struct.unpack_from("<3I", data, start)
            yield key, value
            start = _aligned(start + 8 + length)


def _aligned(offset: int) -> int:
    return offset + -offset % 8


def tests_cpu(file: Reader, loads: Sequence[Segment], symbols: Sequence[str]) -> bool:
    """Whether the code holds a `cpuid` instruction, or one of the `symbols` that it imports is named for that job."""
    if any(map(_ASKS_ANOTHER.search, symbols)):
        return True
    for piece in (piece for load in loads if load.executable for piece in file.pieces(load.offset, load.file_size)):
        at = -1
        while (at := piece.find(_CPUID, at + 1)) >= 0:
            if _SETS_LEAF.search(piece, max(0, at - _LEAF_DISTANCE), at):
                return True
    return False
