"""A zip writer for members that are compressed already."""

from __future__ import annotations

import os
import re
import struct
import time
from collections.abc import Iterable
from typing import BinaryIO

from wheelcheck.errors import UsageError
from wheelcheck.wheelfile import zip_format
from wheelcheck.wheelfile.zip_format import DATA_DESCRIPTOR_FLAG, OVERFLOW, UTF8_FLAG, Member

ZIP64_FROM = 0x7FFFFFFF
_VERSIONS_NEEDED = {zip_format.BZIP2: 46, zip_format.LZMA: 63}
_FIRST_SECOND, _LAST_SECOND = 315532800, 4354819198  # zip dates run from 1980 to 2107


def source_date() -> int | None:
    """SOURCE_DATE_EPOCH, as a member's timestamp."""
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip()
    if not text:
        return None
    if not re.fullmatch(r"[-+]?\d{1,30}", text):
        raise UsageError(f"SOURCE_DATE_EPOCH={text} is not a number of seconds")
    year, month, day, hour, minute, second = time.gmtime(min(max(int(text), _FIRST_SECOND), _LAST_SECOND))[:6]
    return (year - 1980) << 25 | month << 21 | day << 16 | hour << 11 | minute << 5 | second // 2


class ArchiveWriter:
    def __init__(self, sink: BinaryIO) -> None:
        self._sink = sink
        self._timestamp = source_date()
        self._directory: list[bytes] = []
        self.size = 0

    def add(self, member: Member, packed: Iterable[bytes | bytearray]) -> None:
        name, offset = member.name.encode(), self.size
        wide = member.size >= ZIP64_FROM
        extra = struct.pack("<2H2Q", 1, 16, member.size, member.packed_size) if wide else b""
        fields = self._common_fields(member, wide)
        header = zip_format.LOCAL_HEADER.pack(b"PK\3\4", *fields, len(name), len(extra))
        self.size += self._sink.write(header + name + extra) + sum(map(self._sink.write, packed))
        extra = b""
        if wide or offset >= ZIP64_FROM:
            extra = struct.pack("<2H3Q", 1, 24, member.size, member.packed_size, offset)
            fields, offset = self._common_fields(member, wide=True), OVERFLOW
        made_by, tail = member.made_by & 0xFF00 | fields[0], (len(name), len(extra), 0, 0, 0, member.attributes, offset)
        self._directory.append(zip_format.CENTRAL_HEADER.pack(b"PK\1\2", made_by, *fields, *tail) + name + extra)

    def finish(self) -> None:
        directory, count, start = b"".join(self._directory), len(self._directory), self.size
        size, end = len(directory), b""
        if count >= 0xFFFF or start + size >= ZIP64_FROM:
            end += zip_format.END_RECORD_64.pack(b"PK\6\6", 44, 45, 45, 0, 0, count, count, size, start)
            end += zip_format.LOCATOR_64.pack(b"PK\6\7", 0, start + size, 1)
            count, start = min(count, 0xFFFF), min(start, OVERFLOW)
        end += zip_format.END_RECORD.pack(b"PK\5\6", 0, 0, count, count, size, start, 0)
        self.size += self._sink.write(directory + end)

    def _common_fields(self, member: Member, wide: bool) -> tuple[int, ...]:
        version = _VERSIONS_NEEDED.get(member.method, 45 if wide else 20)
        flags = member.flags & ~DATA_DESCRIPTOR_FLAG | (0 if member.name.isascii() else UTF8_FLAG)
        sizes = (OVERFLOW, OVERFLOW) if wide else (member.packed_size, member.size)
        return version, flags, member.method, self._timestamp or member.timestamp, member.crc, *sizes
