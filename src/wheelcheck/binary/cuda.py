"""Which GPUs a binary has CUDA code for, from the headers of its fat binaries. No kernel is unpacked."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from wheelcheck.binary.base import FormatError, Reader

ELF_SECTION, PE_SECTION = b".nv_fatbin", b".nv_fatb"
_MAGIC = b"\x50\xed\x55\xba\x01\x00"
_CONTAINER_HEADER, _ENTRY_HEADER = 16, 48
_PTX, _CUBIN, _NEWER_CUBIN = 0x1, 0x2, 0x10
_ONE_GPU, _ONE_FAMILY = 1 << 20, 1 << 21
_SEARCH_STEP = 4096


class GpuCode(NamedTuple):
    """Machine code, such as sm_80, or PTX, such as compute_90, which the driver compiles."""

    ptx: bool
    capability: int
    """Ten times the major version, plus the minor."""
    suffix: str = ""
    """"a" for one GPU alone, "f" for one family."""

    @classmethod
    def parse(cls, name: str) -> GpuCode:
        match = re.fullmatch(r"(sm|compute)_(\d+)([af]?)", name)
        if match is None:
            raise ValueError(name)
        return cls(match[1] == "compute", int(match[2]), match[3])

    def __str__(self) -> str:
        return f"{'compute' if self.ptx else 'sm'}_{self.capability}{self.suffix}"

    def runs_on(self, capability: int) -> bool:
        if self.suffix == "a":
            return capability == self.capability
        crosses_families = self.ptx and not self.suffix
        return capability >= self.capability and (crosses_families or capability // 10 == self.capability // 10)


def gpu_code(file: Reader, start: int, size: int) -> tuple[str, ...]:
    """The names of the code in one section. The loader does not read it, so damage here is no fault."""
    found: set[GpuCode] = set()
    with suppress(FormatError):
        for first, end in _containers(file, start, start + size):
            found.update(_entries(file, first, end))
    return tuple(map(str, sorted(found)))


def _containers(file: Reader, at: int, end: int) -> Iterator[tuple[int, int]]:
    """Where the entries of each begin and end. There is one for each source file, and linkers pad between them."""
    while at + _CONTAINER_HEADER <= end:
        magic, header, size = file.unpack("<6sHQ", at)
        if magic == _MAGIC and header >= _CONTAINER_HEADER:
            yield at + header, min(end, at + header + size)
            at += header + size
        else:
            ahead = file.read(at + 1, min(_SEARCH_STEP + len(_MAGIC), end - at - 1)).find(_MAGIC)
            at += 1 + (_SEARCH_STEP if ahead < 0 else ahead)


def _entries(file: Reader, at: int, end: int) -> Iterator[GpuCode]:
    while at + _ENTRY_HEADER <= end:
        kind, header, size, capability, flags = file.unpack("<H2xIQ12xI8xQ", at)
        if header < _ENTRY_HEADER:
            return
        if kind in (_PTX, _CUBIN, _NEWER_CUBIN):
            # All machine code keeps to its family, so "f" says something only of PTX.
            suffix = "a" if flags & _ONE_GPU else "f" if flags & _ONE_FAMILY and kind == _PTX else ""
            yield GpuCode(kind == _PTX, capability, suffix)
        at += header + size
