"""This module finds out which GPUs a binary has CUDA code for.

nvcc puts that code in a section of its own, with one container (a "fat binary") for each source file. A container has
an entry for each GPU. Only their headers are read, and no kernel is unpacked.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from wheelcheck.binary.base import FormatError, Reader

ELF_SECTION = b".nv_fatbin"
PE_SECTION = b".nv_fatb"
_MAGIC = b"\x50\xed\x55\xba\x01\x00"
_CONTAINER_HEADER = 16
_ENTRY_HEADER = 48
# These are the kinds of entry, and then two of an entry's flags.
_PTX = 0x1
_CUBIN = 0x2
_NEWER_CUBIN = 0x10
_ONE_GPU = 1 << 20
_ONE_FAMILY = 1 << 21
_SEARCH_STEP = 4096


class GpuCode(NamedTuple):
    """GPU code is machine code, such as sm_80, or PTX, such as compute_90, which the driver compiles."""

    ptx: bool
    capability: int
    """Ten times the major version, plus the minor."""
    suffix: str = ""
    """This is "a" if it runs on one GPU alone, and "f" if it runs on one family."""

    @classmethod
    def parse(cls, name: str) -> GpuCode:
        match = re.fullmatch(r"(sm|compute)_(\d+)([af]?)", name)
        if match is None:
            raise ValueError(name)
        return cls(match[1] == "compute", int(match[2]), match[3])

    def __str__(self) -> str:
        prefix = "compute" if self.ptx else "sm"
        return f"{prefix}_{self.capability}{self.suffix}"

    def runs_on(self, capability: int) -> bool:
        if self.suffix == "a":
            return capability == self.capability
        if capability < self.capability:
            return False
        # Only plain PTX runs on later families, which have a higher major version.
        if self.ptx and not self.suffix:
            return True
        return capability // 10 == self.capability // 10


def gpu_code(file: Reader, start: int, size: int) -> tuple[str, ...]:
    """Return the names of the code in one section. The loader does not read it, so damage here is no fault."""
    found: set[GpuCode] = set()
    with suppress(FormatError):
        for first, end in _containers(file, start, start + size):
            found.update(_entries(file, first, end))
    return tuple(map(str, sorted(found)))


def _containers(file: Reader, at: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield where the entries of each container begin and end."""
    while at + _CONTAINER_HEADER <= end:
        magic, header, size = file.unpack("<6sHQ", at)
        if magic == _MAGIC and header >= _CONTAINER_HEADER:
            yield at + header, min(end, at + header + size)
            at += header + size
        else:
            # Linkers pad between containers, so the next one has to be searched for.
            at += 1
            distance = file.read(at, min(_SEARCH_STEP + len(_MAGIC), end - at)).find(_MAGIC)
            at += distance if distance >= 0 else _SEARCH_STEP


def _entries(file: Reader, at: int, end: int) -> Iterator[GpuCode]:
    while at + _ENTRY_HEADER <= end:
        kind, header, size, capability, flags = file.unpack("<H2xIQ12xI8xQ", at)
        if header < _ENTRY_HEADER:
            return
        if kind in (_PTX, _CUBIN, _NEWER_CUBIN):
            yield GpuCode(kind == _PTX, capability, _suffix(kind, flags))
        at += header + size


def _suffix(kind: int, flags: int) -> str:
    if flags & _ONE_GPU:
        return "a"
    # All machine code keeps to its family, so "f" says something only of PTX.
    if flags & _ONE_FAMILY and kind == _PTX:
        return "f"
    return ""
