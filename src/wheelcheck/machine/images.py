"""This module gives random access to a file's bytes after one pass through them, in bounded memory.

A small file is simply held in memory. A deflated library of 1 GB is inflated once, and a copy of the inflater is kept
about every 8 MB. When the parser then reads the symbol table, only the blocks that hold it are inflated again.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from wheelcheck.binary.base import BytesImage, Image
from wheelcheck.errors import InputError
from wheelcheck.machine.distribution import File
from wheelcheck.wheelfile.archive import Archive
from wheelcheck.wheelfile.source import ByteSource, LocalFile
from wheelcheck.wheelfile.zip_format import DEFLATED, STORED, Member

_HELD_WHOLE = 8 << 20
_HELD_WHOLE_AT_MOST = 256 << 20
_BLOCK = 2 << 20
_MAX_CHECKPOINTS = 128
_MAX_HELD = 32 << 20


class _Window:
    """This image is a range of another source, such as a member that is stored without compression."""

    def __init__(self, source: ByteSource, start: int, size: int) -> None:
        self._source = source
        self._start = start
        self.size = size

    def read(self, offset: int, size: int) -> bytes:
        return self._source.read(self._start + offset, size)


class _Checkpointed:
    """This image is a deflated member. Any block of it is inflated again from a saved copy of the inflater."""

    def __init__(self, archive: Archive, member: Member, observe: Callable[[bytes], object]) -> None:
        self.size = member.size
        inflater = archive.inflater(member)
        position = 0
        self._starts = [0]
        """Where each block starts, and at the end where the last one ends."""
        self._inflaters = [inflater.copy()]
        self._step = max(_BLOCK, member.size // _MAX_CHECKPOINTS)
        self._blocks: dict[int, bytes] = {}
        for chunk in archive.chunks(member, inflater):
            observe(chunk)
            position += len(chunk)
            if position - self._starts[-1] >= self._step:
                self._starts.append(position)
                self._inflaters.append(inflater.copy())
        self._starts.append(position)

    def _block(self, index: int) -> bytes:
        """Return a block. The blocks are kept in the order of their last use, and the oldest is dropped."""
        block = self._blocks.pop(index, None)
        if block is None:
            block = self._inflate(index)
            if len(self._blocks) >= max(3, _MAX_HELD // self._step):
                oldest = next(iter(self._blocks))
                del self._blocks[oldest]
        self._blocks[index] = block
        return block

    def _inflate(self, index: int) -> bytes:
        inflater = self._inflaters[index].copy()
        remaining = self._starts[index + 1] - self._starts[index]
        parts = []
        while remaining > 0:
            chunk = inflater.read()
            if not chunk:
                break
            parts.append(chunk)
            remaining -= len(chunk)
        return b"".join(parts)

    def read(self, offset: int, size: int) -> bytes:
        parts = []
        end = min(offset + size, self.size)
        while offset < end:
            index = bisect_right(self._starts, offset) - 1
            block_start = self._starts[index]
            parts.append(self._block(index)[offset - block_start : end - block_start])
            offset = self._starts[index + 1]
        return b"".join(parts)


@contextmanager
def scan(file: File, observe: Callable[[bytes], object]) -> Iterator[Image]:
    """Show every byte of the file to `observe`, then give access to it."""
    content = file.content
    if file.size > _HELD_WHOLE and isinstance(content, Member) and content.method == DEFLATED:
        yield _Checkpointed(file.owner.archive, content, observe)
    elif file.size > _HELD_WHOLE and isinstance(content, Member) and content.method == STORED:
        for chunk in file.chunks():
            observe(chunk)
        yield _Window(file.owner.archive.source, file.owner.archive.data_offset(content), content.size)
    elif file.size > _HELD_WHOLE and isinstance(content, Path):
        for chunk in file.chunks():
            observe(chunk)
        with closing(LocalFile(content)) as source:
            yield source
    elif file.size > _HELD_WHOLE_AT_MOST:
        raise InputError(file.owner.filename, f"{file.name} is too large to read unless it is stored or deflated")
    else:
        data = b"".join(file.chunks())
        observe(data)
        yield BytesImage(data)
