"""Writing a wheel: unchanged members are copied still compressed, and the same input gives the same bytes."""

from __future__ import annotations

import os
import re
import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, Executor
from itertools import takewhile
from pathlib import Path
from threading import Event
from typing import BinaryIO, NamedTuple

from wheelcheck.errors import UsageError
from wheelcheck.wheelfile import archive as zip_format
from wheelcheck.wheelfile.archive import CHUNK, DEFLATED, OVERFLOW, UTF8_FLAG, Member
from wheelcheck.wheelfile.deflate import deflate, level_for, zlib
from wheelcheck.wheelfile.record import Hasher, Row, format_record, hash_chunks
from wheelcheck.wheelfile.wheel import Wheel

ZIP64_FROM = 0x7FFFFFFF
# Inflating a huge import library only to hash it would take longer than the rest of a repair.
_REHASH_BELOW = 16 << 20
_USUAL_RATIO = 3.3
"""How much deflate shrinks a binary."""
_UNIX = 3 << 8
_DATA_DESCRIPTOR_FLAG = 8


class NewMember(NamedTuple):
    content: Path | bytes
    replaces: str | None = None
    """The member whose place and mode it takes."""
    executable: bool = False


class _Fresh:
    """A member that is compressed anew. It is measured as its blocks pass."""

    def __init__(self, member: Member, blocks: Iterable[bytes]) -> None:
        self.member, self._blocks = member, blocks
        self.hasher, self.crc = Hasher(), 0

    def __iter__(self) -> Iterator[bytes]:
        for block in self._blocks:
            self.hasher.update(block)
            self.crc = zlib.crc32(block, self.crc)
            yield block


def write_wheel(
    wheel: Wheel,
    changes: Mapping[str, NewMember],
    sink: BinaryIO,
    pool: Executor,
    *,
    level: int | None = None,
    stop: Event | None = None,
) -> None:
    """Write `wheel` with `changes` laid over it, and a new RECORD.

    With a `level`, unchanged members are compressed anew too. Once `stop` is set, it raises `CancelledError`.
    """
    entries = list(_entries(wheel, changes, recompress=level is not None))
    fresh = [entry for entry in entries if isinstance(entry, _Fresh)]
    kept = [entry for entry in entries if isinstance(entry, Member)]
    if level is None:
        new_size = sum(entry.member.size for entry in fresh) / _USUAL_RATIO
        level = level_for(new_size / (new_size + sum(member.packed_size for member in kept) + 1))
    files = (member for member in kept if not member.name.endswith("/"))
    hashing = pool.submit(dict, _true_rows(wheel, takewhile(lambda _: not (stop and stop.is_set()), files)))
    archive, writer, stream = wheel.archive.in_order(), _ZipWriter(sink, stop), deflate(fresh, level, pool)
    for entry in entries:
        if isinstance(entry, Member):
            writer.copy(entry, archive.packed(entry))
        else:
            writer.add(entry, stream)
    rows = hashing.result() | {entry.member.name: (entry.hasher.entry(), entry.member.size) for entry in fresh}
    name = f"{wheel.dist_info}/RECORD"
    listed = [(member.name, rows[member.name]) for member in writer.members if member.name in rows]
    record = _fresh(wheel.members[name], format_record([*listed, (name, ("", None))]))
    writer.add(record, deflate([record], level, pool))
    writer.finish()


def _fresh(like: Member, content: Path | bytes) -> _Fresh:
    size = len(content) if isinstance(content, bytes) else content.stat().st_size
    return _Fresh(like._replace(size=size), _blocks(content))


def _entries(wheel: Wheel, changes: Mapping[str, NewMember], recompress: bool) -> Iterator[Member | _Fresh]:
    """The members of the new wheel in their order, without RECORD."""
    dropped = {f"{wheel.dist_info}/RECORD{suffix}" for suffix in ("", ".jws", ".p7s")}
    successors = {new.replaces: name for name, new in changes.items() if new.replaces}
    template = wheel.members[f"{wheel.dist_info}/WHEEL"]._replace(made_by=_UNIX)
    # New files go before the final run of metadata members, which the format recommends to keep last.
    members = [member for member in wheel.archive.members if member.name not in dropped]
    last = max((n for n, m in enumerate(members) if not m.name.startswith(f"{wheel.dist_info}/")), default=0)
    for position, member in enumerate(members):
        if name := successors.get(member.name):
            yield _fresh(member._replace(name=name), changes[name].content)
        else:
            yield _Fresh(member, wheel.archive.chunks(member)) if recompress and member.size else member
        for name in sorted(name for name, new in changes.items() if not new.replaces) if position == last else ():
            mode = 0o100755 if changes[name].executable else 0o100644
            yield _fresh(template._replace(name=name, attributes=mode << 16), changes[name].content)


def _true_rows(wheel: Wheel, members: Iterable[Member]) -> Iterator[tuple[str, Row]]:
    archive = wheel.archive.in_order()
    for member in members:
        digest = wheel.record.get(member.name, ("", None))[0]
        if member.size < _REHASH_BELOW or not (digest.startswith("sha256=") and len(digest) == 50):
            digest = hash_chunks(archive.chunks(member)).entry()
        yield member.name, (digest, member.size)


def source_date() -> time.struct_time | None:
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip()
    if not text:
        return None
    if not re.fullmatch(r"[-+]?\d{1,30}", text):
        raise UsageError(f"SOURCE_DATE_EPOCH={text} is not a number of seconds")
    first, last = 315532800, 4354819198  # zip dates run from 1980 to 2107
    return time.gmtime(min(max(int(text), first), last))


def _blocks(content: Path | bytes) -> Iterator[bytes]:
    if isinstance(content, bytes):
        yield from (content[at : at + CHUNK] for at in range(0, len(content), CHUNK))
    else:
        with content.open("rb") as file:
            yield from iter(lambda: file.read(CHUNK), b"")


class _ZipWriter:
    def __init__(self, sink: BinaryIO, stop: Event | None) -> None:
        self._sink = sink
        self._stop = stop
        self.members: list[Member] = []
        self._timestamp = None
        if t := source_date():
            date = (t.tm_year - 1980) << 9 | t.tm_mon << 5 | t.tm_mday
            self._timestamp = date << 16 | t.tm_hour << 11 | t.tm_min << 5 | t.tm_sec // 2

    def _placed(self, member: Member) -> Member:
        flags = member.flags & ~_DATA_DESCRIPTOR_FLAG | (0 if member.name.isascii() else UTF8_FLAG)
        return member._replace(offset=self._sink.tell(), flags=flags, timestamp=self._timestamp or member.timestamp)

    def _write(self, chunks: Iterable[bytes]) -> int:
        size = 0
        for chunk in chunks:
            if self._stop and self._stop.is_set():
                raise CancelledError
            size += self._sink.write(chunk)
        return size

    def copy(self, member: Member, packed: Iterable[bytes]) -> None:
        member = self._placed(member)
        self._sink.write(_local_header(member))
        self._write(packed)
        self.members.append(member)

    def add(self, fresh: _Fresh, stream: Iterator[bytes]) -> None:
        """Its compressed bytes are the next in `stream`."""
        member = self._placed(fresh.member._replace(packed_size=0, method=DEFLATED, flags=0))
        self._sink.write(_local_header(member))
        packed_size = self._write(iter(stream.__next__, b""))
        member = member._replace(crc=fresh.crc, packed_size=packed_size)
        self._sink.seek(member.offset)
        self._sink.write(_local_header(member))
        self._sink.seek(0, os.SEEK_END)
        self.members.append(member)

    def finish(self) -> None:
        start = self._sink.tell()
        size, count = sum(self._sink.write(_central_header(member)) for member in self.members), len(self.members)
        if count >= 0xFFFF or start + size >= ZIP64_FROM:
            self._sink.write(zip_format.END_RECORD_64.pack(b"PK\6\6", 44, 45, 45, 0, 0, count, count, size, start))
            self._sink.write(zip_format.LOCATOR_64.pack(b"PK\6\7", 0, start + size, 1))
            count, start = min(count, 0xFFFF), min(start, OVERFLOW)
        self._sink.write(zip_format.END_RECORD.pack(b"PK\5\6", 0, 0, count, count, size, start, 0))


def _common_fields(member: Member, wide: bool) -> tuple[int, ...]:
    version = max(45 if wide else 20, {zip_format.BZIP2: 46, zip_format.LZMA: 63}.get(member.method, 0))
    sizes = (OVERFLOW, OVERFLOW) if wide else (member.packed_size, member.size)
    return version, member.flags, member.method, member.timestamp, member.crc, *sizes


def _local_header(member: Member) -> bytes:
    name, wide = member.name.encode(), member.size >= ZIP64_FROM
    extra = struct.pack("<2H2Q", 1, 16, member.size, member.packed_size) if wide else b""
    return zip_format.LOCAL_HEADER.pack(b"PK\3\4", *_common_fields(member, wide), len(name), len(extra)) + name + extra


def _central_header(member: Member) -> bytes:
    name, wide = member.name.encode(), max(member.size, member.offset) >= ZIP64_FROM
    extra = struct.pack("<2H3Q", 1, 24, member.size, member.packed_size, member.offset) if wide else b""
    fields = _common_fields(member, wide)
    tail = (len(name), len(extra), 0, 0, 0, member.attributes, OVERFLOW if wide else member.offset)
    return zip_format.CENTRAL_HEADER.pack(b"PK\1\2", member.made_by & 0xFF00 | fields[0], *fields, *tail) + name + extra
