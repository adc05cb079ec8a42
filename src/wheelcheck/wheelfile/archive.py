"""A zip reader over any source of byte ranges.

`zipfile` cannot hand out a member still compressed, read from several threads at full speed, or read over HTTP.
"""

from __future__ import annotations

import copy
import re
import struct
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from wheelcheck.errors import InputError
from wheelcheck.wheelfile.deflate import RAW, zlib
from wheelcheck.wheelfile.source import ByteSource

MAX_MEMBERS = 1_000_000
MAX_MEMBER_SIZE = 16 << 30
MAX_DIRECTORY_SIZE = 256 << 20
STORED, DEFLATED, BZIP2, LZMA = 0, 8, 12, 14
CHUNK = 1 << 20
OVERFLOW = 0xFFFFFFFF
UTF8_FLAG = 0x800

LOCAL_HEADER = struct.Struct("<4s3H4I2H")
CENTRAL_HEADER = struct.Struct("<4s4H4I5H2I")
END_RECORD = struct.Struct("<4s4H2IH")
END_RECORD_64 = struct.Struct("<4sQ2H2I4Q")
LOCATOR_64 = struct.Struct("<4sIQI")

_BEST_DEFLATE_RATIO = 1032
# Windows drops trailing dots and spaces, and restarts a path at a drive letter.
_ESCAPE = re.compile(r"^/|(^|/)(\.\.[ .]*(/|$)|[A-Za-z]:)|\0")
_IMPOSTORS = (
    (b"version https://git-lfs", "it is a Git LFS pointer; run `git lfs pull`"),
    (b"<", "it is an HTML or XML page, perhaps a failed download"),
    (b"\x1f\x8b", "it is a gzip archive, not a zip"),
    (b"PK", "the zip archive is cut short: its directory is missing"),
)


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


class Member(NamedTuple):
    name: str
    size: int
    packed_size: int
    crc: int
    method: int
    offset: int
    flags: int
    timestamp: int
    made_by: int
    attributes: int

    @property
    def mode(self) -> int:
        return self.attributes >> 16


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
        try:
            self.members = self._read_directory()
        except struct.error:
            raise InputError(label, "the zip archive's directory is damaged") from None

    def _locate_directory(self) -> tuple[int, int, int]:
        """The directory's offset, its size, and the length of any data before the archive."""
        tail_start = max(0, self.source.size - 66_000)
        tail = self.source.read(tail_start, self.source.size - tail_start)
        at = len(tail)
        # The comment may hold the signature too.
        while (at := tail.rfind(b"PK\5\6", 0, at)) >= 0:
            if at + END_RECORD.size + int.from_bytes(tail[at + 20 : at + 22], "little") <= len(tail):
                break
        else:
            head = self.source.read(0, 64).lstrip()
            cause = next((text for start, text in _IMPOSTORS if head.startswith(start)), "it is not a zip archive")
            raise InputError(self.label, f"not a wheel: {cause if tail else 'the file is empty'}")
        size, offset = END_RECORD.unpack_from(tail, at)[5:7]
        record_64 = at - LOCATOR_64.size - END_RECORD_64.size
        if record_64 >= 0 and tail.startswith(b"PK\6\6", record_64):
            at = record_64
            size, offset = END_RECORD_64.unpack_from(tail, at)[-2:]
        start = tail_start + at - size
        if start < offset:
            raise InputError(self.label, "the zip archive is cut short or its directory is damaged")
        if size > MAX_DIRECTORY_SIZE:
            raise InputError(self.label, f"the zip directory is beyond the limit of {MAX_DIRECTORY_SIZE >> 20} MiB")
        return start, size, start - offset

    def _read_directory(self) -> list[Member]:
        start, length, shift = self._locate_directory()
        data = self.source.read(start, length)
        members: list[Member] = []
        unpack, at, packed_total = CENTRAL_HEADER.unpack_from, 0, 0
        # Member(...) would be a call of Python code for each of many thousand members.
        make = partial(tuple.__new__, Member)
        while at < length:
            magic, made_by, _, flags, method, stamp, crc, packed, size, n, m, k, _, _, attrs, offset = unpack(data, at)
            if magic != b"PK\1\2":
                raise InputError(self.label, "the zip archive's directory is damaged")
            raw = data[at + 46 : at + 46 + n]
            name = raw.decode() if raw.isascii() else raw.decode("utf-8" if flags & UTF8_FLAG else "cp437", "replace")
            if OVERFLOW in (size, packed, offset):
                size, packed, offset = _widen(data[at + 46 + n : at + 46 + n + m], [size, packed, offset])
            at += 46 + n + m + k
            if "/." in name or "//" in name or "\\" in name or ":" in name or "\0" in name or name[:1] in "/.":
                name = self._plain_name(name)
            member = make((name, size, packed, crc, method, offset + shift, flags, stamp, made_by, attrs))
            if size > packed * 8 or flags & 1 or method != DEFLATED or offset + packed > start:
                self._check_plausible(member, start)
            packed_total += packed
            if name:
                members.append(member)
        if len(members) > MAX_MEMBERS:
            raise InputError(self.label, f"has more than the limit of {MAX_MEMBERS:,} members")
        if packed_total > start:
            raise InputError(self.label, "its members overlap, as in a zip bomb")
        return members

    def _plain_name(self, name: str) -> str:
        path = name.replace("\\", "/")
        plain = "/".join(part for part in path.split("/") if part not in ("", "."))
        if _ESCAPE.search(path):
            raise InputError(self.label, f"the member {name} would be installed outside the wheel's folders")
        return plain + "/" if plain and path.endswith("/") else plain

    def _check_plausible(self, member: Member, directory_start: int) -> None:
        if member.flags & 1:
            fault = "is encrypted"
        elif member.method not in (STORED, DEFLATED, BZIP2, LZMA):
            fault = f"uses compression method {member.method}, which installers cannot read"
        elif member.offset + member.packed_size > directory_start:
            fault = "lies beyond the end of the archive"
        elif member.size > MAX_MEMBER_SIZE:
            fault = f"claims {member.size:,} bytes, beyond the limit of {MAX_MEMBER_SIZE >> 30} GiB"
        elif member.method in (STORED, DEFLATED) and member.size > member.packed_size * (
            _BEST_DEFLATE_RATIO if member.method else 1
        ):
            fault = f"claims {member.size:,} bytes, more than its {member.packed_size:,} stored bytes can hold"
        else:
            return
        raise InputError(self.label, f"the member {member.name} {fault}")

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
        return member.offset + LOCAL_HEADER.size + int(sum(LOCAL_HEADER.unpack(header)[-2:]))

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
        if member.size < CHUNK and member.packed_size < CHUNK:
            packed = self.source.read(self.data_offset(member), member.packed_size)
            return (zlib.decompressobj(RAW).decompress(packed, member.size + 1),)
        return iter(self.inflater(member).read, b"")


def _widen(extra: bytes, fields: list[int]) -> list[int]:
    """Take the fields that overflowed from the ZIP64 record."""
    at = 0
    while (header := struct.unpack_from("<2H", extra, at))[0] != 1:
        at += 4 + header[1]
    values = iter(struct.unpack_from(f"<{fields.count(OVERFLOW)}Q", extra, at + 4))
    return [next(values) if value == OVERFLOW else value for value in fields]
