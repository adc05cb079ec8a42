"""This module says what dyld refuses in a Mach-O file itself, whatever the file needs.

dyld holds a file to the rules of the SDK that it was built with, so that old binaries keep working.
"""

from __future__ import annotations

from itertools import pairwise

from wheelcheck.binary.macho import MachO, Segment, Version
from wheelcheck.binary.macho_layout import ID, KNOWN_REQUIRED_COMMANDS, REQUIRED
from wheelcheck.loader.faults import Rejection

# The first SDK to which each rule applies.
_READ_ONLY_LINKEDIT = (10, 11)
_EXECUTABLE_TEXT = (10, 15)
_ORDERED_SEGMENTS = (10, 15)
_NEEDS_UUID = (12, 0)
_ONE_OF_EACH_LIBRARY = (15, 0)
_ONE_OF_EACH_RPATH = (15, 4)
_NEEDS_LIBRARY = (15, 4)
_STRICT_DATA = (26, 0)
_STRICT_PROGRAMS = (26, 0)
"""dyld looked at the header of a program only from here on, so the older rules were put off for programs."""
_ALIGNED_STRINGS = (27, 0)
_NEWEST = (99, 0)

_READ, _WRITE, _EXECUTE = 1, 2, 4
_SG_READ_ONLY = 0x10


def rejection_of(binary: MachO) -> Rejection | None:
    """Returns the first rule that the file breaks. Those that a repair can fix come last."""
    sdk = _enforced_sdk(binary)
    libraries = [entry.library for entry in binary.imports]
    is_arm = binary.arch == "arm64"

    if any(kind & REQUIRED and kind not in KNOWN_REQUIRED_COMMANDS for kind in binary.command_kinds):
        return Rejection.UNKNOWN_COMMAND
    if binary.command_kinds.count(ID) != int(binary.is_dylib):
        return Rejection.WRONG_INSTALL_NAME
    if not binary.has_uuid and _applies(_NEEDS_UUID, binary):
        return Rejection.NO_UUID
    if not libraries and sdk >= _NEEDS_LIBRARY:
        return Rejection.NO_LIBRARIES
    if not all(_has_right_permissions(segment, binary) for segment in binary.segments):
        return Rejection.SEGMENT_RIGHTS
    if _has_bad_layout(binary):
        return Rejection.SEGMENT_LAYOUT
    if sdk >= _STRICT_DATA and _has_writable_constants(binary):
        return Rejection.WRITABLE_CONSTANTS
    if is_arm and not binary.strings_aligned and (binary.chained_fixups or binary.sdk >= _ALIGNED_STRINGS):
        return Rejection.MISALIGNED_STRINGS

    if sdk >= _ONE_OF_EACH_LIBRARY and len(set(libraries)) < len(libraries):
        return Rejection.REPEATED_LIBRARY
    if is_arm and binary.signature == "absent":
        return Rejection.UNSIGNED
    if is_arm and binary.signature == "void":
        return Rejection.VOID_SIGNATURE
    if sdk >= _ONE_OF_EACH_RPATH and len(set(binary.rpaths)) < len(binary.rpaths):
        return Rejection.REPEATED_RPATH
    return None


def _enforced_sdk(binary: MachO) -> Version:
    """Returns the SDK whose rules apply. When dyld turns SDK 0 into a year, it underflows and gets the newest rules."""
    if binary.minimum_os is not None and binary.sdk == (0, 0):
        return _NEWEST
    return binary.sdk


def _applies(first_sdk: Version, binary: MachO) -> bool:
    """Returns whether a rule that was put off for programs applies to this file."""
    if binary.program:
        return _enforced_sdk(binary) >= _STRICT_PROGRAMS
    return _enforced_sdk(binary) >= first_sdk


def _has_right_permissions(segment: Segment, binary: MachO) -> bool:
    if segment.rights & ~(_READ | _WRITE | _EXECUTE):
        return False
    if segment.name == "__TEXT" and _enforced_sdk(binary) >= _EXECUTABLE_TEXT:
        return segment.rights == _READ | _EXECUTE
    if segment.name == "__LINKEDIT" and _applies(_READ_ONLY_LINKEDIT, binary):
        return segment.rights == _READ
    if segment.name in ("__DATA", "__DATA_CONST") and _enforced_sdk(binary) >= _STRICT_DATA:
        return segment.rights == _READ | _WRITE
    return True


def _has_writable_constants(binary: MachO) -> bool:
    if binary.is_dylib and binary.for_shared_cache:
        return False
    return any(segment.name == "__DATA_CONST" and not segment.flags & _SG_READ_ONLY for segment in binary.segments)


def _has_bad_layout(binary: MachO) -> bool:
    for segment in binary.segments:
        # Debug information, as Go writes it, is in the file and is not mapped at all.
        is_mapped = segment.memory_size or segment.rights
        if is_mapped and segment.file_size > segment.memory_size:
            return True

    in_memory = [(s.address, s.memory_size) for s in binary.segments if s.memory_size]
    in_file = [(s.offset, s.file_size) for s in binary.segments if s.file_size]
    if _overlap(in_memory) or _overlap(in_file):
        return True
    if not _applies(_ORDERED_SEGMENTS, binary):
        return False
    # dyld leaves the last segment out of this comparison.
    return in_memory[:-1] != sorted(in_memory[:-1]) or in_file[:-1] != sorted(in_file[:-1])


def _overlap(ranges: list[tuple[int, int]]) -> bool:
    """Returns whether any two of these ranges, each a start and a size, share a byte."""
    return any(start + size > following for (start, size), (following, _) in pairwise(sorted(ranges)))
