"""This module writes a zip archive from members that are compressed already."""

from __future__ import annotations

import os
import re
import struct
import time
from collections.abc import Iterable
from typing import BinaryIO

from wheelcheck.errors import UsageError
from wheelcheck.wheelfile import zip_format
from wheelcheck.wheelfile.zip_format import DATA_DESCRIPTOR_FLAG, OVERFLOW, UTF8_FLAG, ZIP64_EXTRA_ID, Member

ZIP64_FROM = 0x7FFFFFFF
_VERSIONS_NEEDED = {zip_format.BZIP2: 46, zip_format.LZMA: 63}
_DEFLATE_VERSION = 20
_ZIP64_VERSION = 45
_MAX_COUNT = 0xFFFF
# Zip dates run from 1980 to 2107.
_FIRST_SECOND = 315532800
_LAST_SECOND = 4354819198


def source_date() -> int | None:
    """Return SOURCE_DATE_EPOCH as a member's timestamp, in MS-DOS format, or None if it is not set."""
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip()
    if not text:
        return None
    if not re.fullmatch(r"[-+]?\d{1,30}", text):
        raise UsageError(f"SOURCE_DATE_EPOCH={text} is not a number of seconds")
    seconds = min(max(int(text), _FIRST_SECOND), _LAST_SECOND)
    year, month, day, hour, minute, second = time.gmtime(seconds)[:6]
    return (year - 1980) << 25 | month << 21 | day << 16 | hour << 11 | minute << 5 | second // 2


class ArchiveWriter:
    """This class writes an archive from front to back: call `add` for each member, and then `finish`."""

    def __init__(self, sink: BinaryIO) -> None:
        self._sink = sink
        self._timestamp = source_date()
        self._directory: list[bytes] = []
        self.size = 0

    def add(self, member: Member, packed: Iterable[bytes | bytearray]) -> None:
        """Write a member whose stored bytes are `packed`."""
        name = member.name.encode()
        offset = self.size

        # Write the local header and the data.
        zip64 = member.size >= ZIP64_FROM
        fields = self._common_fields(member, zip64)
        extra = b""
        if zip64:
            extra = struct.pack("<2H2Q", ZIP64_EXTRA_ID, 16, member.size, member.packed_size)
        header = zip_format.LOCAL_HEADER.pack(b"PK\3\4", *fields, len(name), len(extra))
        self.size += self._sink.write(header + name + extra)
        for chunk in packed:
            self.size += self._sink.write(chunk)

        # Keep its entry for the directory. That holds the offset too, so a small member far back needs ZIP64 there.
        if zip64 or offset >= ZIP64_FROM:
            extra = struct.pack("<2H3Q", ZIP64_EXTRA_ID, 24, member.size, member.packed_size, offset)
            fields = self._common_fields(member, zip64=True)
            offset = OVERFLOW
        version_needed = fields[0]
        made_by = member.made_by & 0xFF00 | version_needed
        # The zeros are the comment's length, the disk number and the internal attributes.
        entry = zip_format.CENTRAL_HEADER.pack(
            b"PK\1\2", made_by, *fields, len(name), len(extra), 0, 0, 0, member.attributes, offset
        )
        self._directory.append(entry + name + extra)

    def finish(self) -> None:
        """Write the directory and the end records."""
        directory = b"".join(self._directory)
        count = len(self._directory)
        start = self.size
        size = len(directory)
        end = b""
        if count >= _MAX_COUNT or start + size >= ZIP64_FROM:
            # The record states its own size without its first two fields.
            record_size = zip_format.END_RECORD_64.size - 12
            end += zip_format.END_RECORD_64.pack(
                b"PK\6\6", record_size, _ZIP64_VERSION, _ZIP64_VERSION, 0, 0, count, count, size, start
            )
            end += zip_format.LOCATOR_64.pack(b"PK\6\7", 0, start + size, 1)
            count = min(count, _MAX_COUNT)
            start = min(start, OVERFLOW)
        end += zip_format.END_RECORD.pack(b"PK\5\6", 0, 0, count, count, size, start, 0)
        self.size += self._sink.write(directory + end)

    def _common_fields(self, member: Member, zip64: bool) -> tuple[int, ...]:
        """Return the fields that a local header and a directory entry share."""
        if zip64:
            version = _ZIP64_VERSION
            sizes = (OVERFLOW, OVERFLOW)
        else:
            version = _DEFLATE_VERSION
            sizes = (member.packed_size, member.size)
        version = _VERSIONS_NEEDED.get(member.method, version)
        flags = member.flags & ~DATA_DESCRIPTOR_FLAG
        if not member.name.isascii():
            flags |= UTF8_FLAG
        return version, flags, member.method, self._timestamp or member.timestamp, member.crc, *sizes
