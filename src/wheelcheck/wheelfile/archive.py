"""This module reads a zip archive from any source of byte ranges.

`zipfile` cannot hand out a member still compressed, read from several threads at full speed, or read over HTTP.
"""

from __future__ import annotations

import copy
import struct
from collections.abc import Iterable, Iterator

from wheelcheck.errors import InputError
from wheelcheck.wheelfile.deflate import RAW, zlib
from wheelcheck.wheelfile.directory import read_directory
from wheelcheck.wheelfile.source import ByteSource
from wheelcheck.wheelfile.zip_format import BZIP2, DEFLATED, LOCAL_HEADER, STORED, Member

CHUNK = 1 << 20
_LOCAL_SIZES = struct.Struct("<26x2H")
"""This reads the lengths of the name and of the extra field from a local header."""
_HEADER_ALLOWANCE = 160
"""A local header without its name is rarely longer. Its true length is not known before it is read."""


class _ReadAhead:
    """This buffered source serves one thread that goes through the members in order, and saves it system calls."""

    def __init__(self, source: ByteSource) -> None:
        self._source = source
        self.size = source.size
        self.verified = source.verified
        self.prefetch = source.prefetch
        self.distrust = source.distrust
        self.close = source.close
        self._buffer = b""
        self._buffer_offset = 0

    def read(self, offset: int, size: int) -> bytes:
        start = offset - self._buffer_offset
        if start < 0 or start + size > len(self._buffer):
            ahead = min(CHUNK, self.size - offset)
            self._buffer = self._source.read(offset, max(size, ahead))
            self._buffer_offset = offset
            start = 0
        return self._buffer[start : start + size]


class DamagedMemberError(InputError):
    """A member's bytes are not what the archive says of them."""

    def __init__(self, archive: str, member: str, fault: str) -> None:
        super().__init__(archive, f"{member} {fault}")
        self.fault = fault


class Inflater:
    """An inflater is a position in a deflated member. A copy resumes from there, which gives random access."""

    def __init__(self, source: ByteSource, start: int, end: int) -> None:
        self._source = source
        self._next = start
        self._end = end
        self._state = zlib.decompressobj(RAW)

    def copy(self) -> Inflater:
        duplicate = Inflater(self._source, self._next, self._end)
        duplicate._state = self._state.copy()
        return duplicate

    def read(self) -> bytes:
        """Return the next bytes, or none at the end. The steps are large, so that a thread seldom waits for the GIL."""
        while not self._state.eof:
            packed = self._source.read(self._next, min(CHUNK, self._end - self._next))
            data = self._state.decompress(packed, 4 * CHUNK)
            self._next += len(packed) - len(self._state.unconsumed_tail)
            if data or not packed:
                return data
        return b""


def _span(member: Member) -> tuple[int, int]:
    """Return the range of the archive that holds a member and its local header."""
    header_size = len(member.name.encode()) + _HEADER_ALLOWANCE
    return member.offset, member.offset + header_size + member.packed_size


class Archive:
    """An archive gives access to the members of a zip file. `label` names it in error messages."""

    def __init__(self, source: ByteSource, label: str) -> None:
        self.source = source
        self.label = label
        self.directory = read_directory(source, label)
        self.members = [member for member in self.directory.entries if member.name]

    def in_order(self) -> Archive:
        """Return a buffered view of the archive, for one pass through the members in their order."""
        view = copy.copy(self)
        view.source = _ReadAhead(self.source)
        return view

    def prefetch(self, members: Iterable[Member]) -> None:
        """Announce that these members will be read, so that a remote source can fetch them together."""
        # This stays lazy, because a local file never looks at the spans.
        self.source.prefetch(map(_span, members))

    def _damaged(self, member: Member, fault: str) -> DamagedMemberError:
        self.source.distrust()
        return DamagedMemberError(self.label, member.name, fault)

    def data_offset(self, member: Member) -> int:
        """Return where the member's stored bytes start, after its local header."""
        header = self.source.read(member.offset, LOCAL_HEADER.size)
        if len(header) < LOCAL_HEADER.size or not header.startswith(b"PK\3\4"):
            raise self._damaged(member, "has no header where the zip directory points")
        name_size, extra_size = _LOCAL_SIZES.unpack(header)
        return int(member.offset + LOCAL_HEADER.size + name_size + extra_size)

    def packed(self, member: Member) -> Iterator[bytes]:
        """Yield the member's bytes as they are stored, still compressed."""
        start = self.data_offset(member)
        for done in range(0, member.packed_size, CHUNK):
            yield self.source.read(start + done, min(CHUNK, member.packed_size - done))

    def inflater(self, member: Member) -> Inflater:
        start = self.data_offset(member)
        return Inflater(self.source, start, start + member.packed_size)

    def chunks(self, member: Member, inflater: Inflater | None = None) -> Iterator[bytes]:
        """Yield the member's content, and check its size and CRC. A caller's own `inflater` shows the position."""
        size = crc = 0
        try:
            for chunk in self._unpack(member, inflater):
                size += len(chunk)
                if size > member.size:
                    break
                crc = zlib.crc32(chunk, crc)
                yield chunk
        except (zlib.error, OSError, EOFError, ValueError):
            raise self._damaged(member, "cannot be decompressed") from None
        self._check(member, size, crc)

    def read(self, member: Member) -> bytes:
        """Return the member's whole content, checked. Most members are small, and are inflated in one step."""
        if member.method != DEFLATED or member.size >= CHUNK or member.packed_size >= CHUNK:
            return b"".join(self.chunks(member))
        packed = self.source.read(self.data_offset(member), member.packed_size)
        try:
            data = zlib.decompressobj(RAW).decompress(packed, member.size + 1)
        except zlib.error:
            raise self._damaged(member, "cannot be decompressed") from None
        self._check(member, len(data), zlib.crc32(data))
        return data

    def _check(self, member: Member, size: int, crc: int) -> None:
        if size != member.size:
            raise self._damaged(member, "does not have the size that the zip directory gives")
        if crc != member.crc:
            raise self._damaged(member, "fails its CRC check")

    def _unpack(self, member: Member, inflater: Inflater | None) -> Iterable[bytes]:
        if inflater is not None:
            return iter(inflater.read, b"")
        if member.method == STORED:
            return self.packed(member)
        if member.method != DEFLATED:
            from wheelcheck.wheelfile.rare_methods import decompress

            return decompress(self.packed(member), bzip2=member.method == BZIP2, size=member.size)
        return iter(self.inflater(member).read, b"")
