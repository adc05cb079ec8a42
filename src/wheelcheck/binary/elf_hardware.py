"""This module works out what an ELF file asks of the hardware: a page size, and an x86-64 level."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from wheelcheck.binary.base import Reader, align
from wheelcheck.binary.elf_layout import Segment

SMALLEST_PAGE = 4 << 10
LARGEST_PAGE = 64 << 10
LOWEST_MEANINGFUL_LEVEL_USED = 3
"""Files that are built for the baseline are commonly marked as using v2, so that mark means nothing."""

_NT_GNU_PROPERTY_TYPE_0 = 5
_X86_ISA_1_NEEDED = 0xC0008002
_X86_ISA_1_USED = 0xC0010002
_NOTE_ALIGNMENT = 8

_CPUID = b"\x0f\xa2"
# The two bytes also occur inside other instructions. A real one comes soon after its leaf is put in eax.
_SETS_LEAF = re.compile(
    rb"[\x31\x33]\xc0"  # This clears eax.
    rb"|\xb8[\x00-\x24]\x00\x00[\x00\x40\x80]"  # This loads the number of a known leaf.
    rb"|\x89[\xc8\xd0\xd8\xe0\xe8\xf0\xf8]"  # This copies another register.
    rb"|\x8b\x45"  # This loads a local variable.
)
_LEAF_DISTANCE = 24
_CPU_TEST_FUNCTION = re.compile(r"(?i)cpu_?(id|info|feature|support|has|capab|dispatch)|(has|have)_?(avx|bmi)")


class Levels(NamedTuple):
    """These are x86-64 levels, from 1 for the baseline to 4."""

    needed: int = 1
    used: int = 1


def largest_page(loads: Sequence[Segment]) -> int:
    """Return the largest page size with which the segments can be mapped, or 0 if not even the smallest will do."""
    if any(_displacement(load) % SMALLEST_PAGE for load in loads):
        return 0
    mapped = [load for load in loads if load.memory_size]
    mapped.sort(key=lambda load: load.address)
    for page in (LARGEST_PAGE, 16 << 10):
        if _can_be_mapped(mapped, page):
            return page
    return SMALLEST_PAGE


def _displacement(load: Segment) -> int:
    """Return how far a segment's address is from its file offset. `mmap` can move it only by whole pages."""
    return load.address - load.offset


def _can_be_mapped(loads: Sequence[Segment], page: int) -> bool:
    for load in loads:
        if load.alignment % page or _displacement(load) % page:
            return False
    # A page that two segments share gets the later one's permissions and bytes.
    for first, second in pairwise(loads):
        last_page_of_first = (first.address + first.memory_size - 1) // page
        if last_page_of_first == second.address // page:
            lost_permissions = first.flags & ~second.flags
            if lost_permissions or _displacement(first) != _displacement(second):
                return False
    return True


def levels(file: Reader, notes: Sequence[Segment]) -> Levels:
    """Return the level that the notes say is needed, and the highest that they say is used."""
    properties: dict[int, int] = {}
    for segment in notes:
        properties.update(_properties(file, segment))
    needed = _highest_level(properties.get(_X86_ISA_1_NEEDED, 0))
    used = _highest_level(properties.get(_X86_ISA_1_USED, 0))
    return Levels(needed, used)


def _highest_level(bits: int) -> int:
    """Decode a property whose four lowest bits stand for the four levels."""
    return max(1, (bits & 0xF).bit_length())


def _properties(file: Reader, segment: Segment) -> Iterator[tuple[int, int]]:
    """Yield the type and value of each GNU property. Like glibc, this skips a note that is damaged or misaligned."""
    if segment.alignment != _NOTE_ALIGNMENT or segment.offset + segment.file_size > file.size:
        return
    file.spend(segment.file_size)
    data = file.read(segment.offset, segment.file_size)
    note_at = 0
    while note_at + 16 <= len(data):
        # A note has a header of 12 bytes, its owner's name, and its content.
        owner_size, content_size, kind, owner = struct.unpack_from("<3I4s", data, note_at)
        at = align(note_at + 12 + owner_size, _NOTE_ALIGNMENT)
        note_at = align(at + content_size, _NOTE_ALIGNMENT)
        if kind != _NT_GNU_PROPERTY_TYPE_0 or owner != b"GNU\0":
            continue
        # A property has a header of 8 bytes, and then its value.
        while at + 12 <= min(note_at, len(data)):
            property_type, value_size, value = struct.unpack_from("<3I", data, at)
            yield property_type, value
            at = align(at + 8 + value_size, _NOTE_ALIGNMENT)


def tests_cpu(file: Reader, loads: Sequence[Segment], symbols: Sequence[str]) -> bool:
    """Tell whether the code holds a `cpuid` instruction, or imports a symbol that is named for that job."""
    if any(map(_CPU_TEST_FUNCTION.search, symbols)):
        return True
    code = [load for load in loads if load.executable]
    for load in code:
        for piece in file.pieces(load.offset, load.file_size):
            if _holds_cpuid(piece):
                return True
    return False


def _holds_cpuid(code: bytes) -> bool:
    at = code.find(_CPUID)
    while at >= 0:
        if _SETS_LEAF.search(code, max(0, at - _LEAF_DISTANCE), at):
            return True
        at = code.find(_CPUID, at + 1)
    return False
