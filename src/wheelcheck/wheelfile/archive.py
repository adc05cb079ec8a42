"""A zip reader over any source of byte ranges.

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


class _ReadAhead:
    """For one thread that goes through the members in order: a call to the system for each would cost more."""

    def __init__(self, source: ByteSource) -> None:
        self._source, self.size, self.verified = source, source.size, source.verified
        self.prefetch, self.distrust, self.close = source.prefetch, source.distrust, source.close
        self._start, self._data = 0, b""

    def read(self, offset: int, size: int) -> bytes:
        if not 0 <= offset - self._start <= len(self._data) - size:
            self._start, self._data = offset, self._source.read(offset, max(size, min(CHUNK, self.size - offset)))
        return self._data[offset - self._start : offset - self._start + size]


class DamagedMemberError(InputError):
    """A member's bytes are not what the archive says of them."""

    def __init__(self, archive: str, member: str, fault: str) -> None:
        super().__init__(archive, f"{member} {fault}")
        self.fault = fault


class Inflater:
    """A position in a deflated member. A copy resumes from there, which gives random access."""

    def __init__(self, source: ByteSource, start: int, end: int) -> None:
        self._source, self._next, self._end = source, start, end
        self._state = zlib.decompressobj(RAW)

    def copy(self) -> Inflater:
        twin = Inflater(self._source, self._next, self._end)
        twin._state = self._state.copy()
        return twin

    def read(self) -> bytes:
        """The next bytes; none at the end. Large steps keep a thread from queueing for the interpreter's lock."""
        while not self._state.eof:
            packed = self._source.read(self._next, min(CHUNK, self._end - self._next))
            data = self._state.decompress(packed, 4 * CHUNK)
            self._next += len(packed) - len(self._state.unconsumed_tail)
            if data or not packed:
                return data
        return b""


class Archive:
    def __init__(self, source: ByteSource, label: str) -> None:
        self.source = source
        self.label = label
        self.directory = read_directory(source, label)
        self.members = [member for member in self.directory.entries if member.name]

    def in_order(self) -> Archive:
        """A view for one pass through all the members."""
        view = copy.copy(self)
        view.source = _ReadAhead(self.source)
        return view

    def prefetch(self, members: Iterable[Member]) -> None:
        # The length of a local header is not known before it is read.
        self.source.prefetch((m.offset, m.offset + m.packed_size + len(m.name.encode()) + 160) for m in members)

    def _damaged(self, member: Member, fault: str) -> DamagedMemberError:
        self.source.distrust()
        return DamagedMemberError(self.label, member.name, fault)

    def data_offset(self, member: Member) -> int:
        header = self.source.read(member.offset, LOCAL_HEADER.size)
        if len(header) < LOCAL_HEADER.size or not header.startswith(b"PK\3\4"):
            raise self._damaged(member, "has no header where the zip directory points")
        name_size, extra_size = _LOCAL_SIZES.unpack(header)
        return int(member.offset + LOCAL_HEADER.size + name_size + extra_size)

    def packed(self, member: Member) -> Iterator[bytes]:
        """The member's bytes as they are stored."""
        start = self.data_offset(member)
        for done in range(0, member.packed_size, CHUNK):
            yield self.source.read(start + done, min(CHUNK, member.packed_size - done))

    def inflater(self, member: Member) -> Inflater:
        start = self.data_offset(member)
        return Inflater(self.source, start, start + member.packed_size)

    def chunks(self, member: Member, inflater: Inflater | None = None) -> Iterator[bytes]:
        """The member's content, checked against its size and CRC. `inflater` lets the caller watch the position."""
        size = crc = 0
        try:
            for chunk in iter(inflater.read, b"") if inflater else self._unpack(member):
                size += len(chunk)
                if size > member.size:
                    break
                crc = zlib.crc32(chunk, crc)
                yield chunk
        except (zlib.error, OSError, EOFError, ValueError):
            raise self._damaged(member, "cannot be decompressed") from None
        self._check(member, size, crc)

    def read(self, member: Member) -> bytes:
        """The member's whole content, checked. Most are small, and take one step."""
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

    def _unpack(self, member: Member) -> Iterable[bytes]:
        if member.method == STORED:
            return self.packed(member)
        if member.method != DEFLATED:
            from wheelcheck.wheelfile.rare_methods import decompress

            return decompress(self.packed(member), bzip2=member.method == BZIP2, size=member.size)
        return iter(self.inflater(member).read, b"")
