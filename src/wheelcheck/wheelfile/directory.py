"""The directory of a zip archive. What no installer should be handed is refused here."""

from __future__ import annotations

import re
import struct
from functools import partial
from typing import NamedTuple

from wheelcheck.errors import InputError
from wheelcheck.wheelfile.source import ByteSource
from wheelcheck.wheelfile.zip_format import (
    BZIP2,
    CENTRAL_HEADER,
    DEFLATED,
    END_RECORD,
    END_RECORD_64,
    LOCATOR_64,
    LZMA,
    OVERFLOW,
    STORED,
    UTF8_FLAG,
    Member,
)

MAX_MEMBERS = 1_000_000
MAX_MEMBER_SIZE = 16 << 30
MAX_DIRECTORY_SIZE = 256 << 20
_BEST_RATIO = {STORED: 1, DEFLATED: 1032}
# Windows drops trailing dots and spaces, and restarts a path at a drive letter.
_ESCAPE = re.compile(r"^/|(^|/)(\.\.[ .]*(/|$)|[A-Za-z]:)|\0")
_IMPOSTORS = (
    (b"version https://git-lfs", "it is a Git LFS pointer; run `git lfs pull`"),
    (b"<", "it is an HTML or XML page, perhaps a failed download"),
    (b"\x1f\x8b", "it is a gzip archive, not a zip"),
    (b"PK", "the zip archive is cut short: its directory is missing"),
)


class Directory(NamedTuple):
    entries: list[Member]
    """An entry for the archive's root, such as "./", has an empty name."""
    start: int
    archive_end: int
    """Where the end record and its comment end, which should be the end of the file."""
    declared_count: int
    comment: bytes
    has_member_comments: bool


class _Location(NamedTuple):
    """What the end record says."""

    start: int
    size: int
    shift: int
    """The length of any data before the archive that its offsets do not count."""
    archive_end: int
    declared_count: int
    comment: bytes


def read_directory(source: ByteSource, label: str) -> Directory:
    try:
        return _read_entries(source, label)
    except struct.error:
        raise InputError(label, "the zip archive's directory is damaged") from None


def _locate(source: ByteSource, label: str) -> _Location:
    tail_start = max(0, source.size - 66_000)
    tail = source.read(tail_start, source.size - tail_start)
    at = len(tail)
    # The comment may hold the signature too.
    while (at := tail.rfind(b"PK\5\6", 0, at)) >= 0:
        if at + END_RECORD.size + int.from_bytes(tail[at + 20 : at + 22], "little") <= len(tail):
            break
    else:
        head = source.read(0, 64).lstrip()
        cause = next((text for start, text in _IMPOSTORS if head.startswith(start)), "it is not a zip archive")
        raise InputError(label, f"not a wheel: {cause if tail else 'the file is empty'}")
    count, size, offset, comment_size = END_RECORD.unpack_from(tail, at)[4:]
    comment_start = at + END_RECORD.size
    comment = tail[comment_start : comment_start + comment_size]
    record_64 = at - LOCATOR_64.size - END_RECORD_64.size
    if record_64 >= 0 and tail.startswith(b"PK\6\6", record_64):
        at = record_64
        count, size, offset = END_RECORD_64.unpack_from(tail, at)[-3:]
    start = tail_start + at - size
    if start < offset:
        raise InputError(label, "the zip archive is cut short or its directory is damaged")
    if size > MAX_DIRECTORY_SIZE:
        raise InputError(label, f"the zip directory is beyond the limit of {MAX_DIRECTORY_SIZE >> 20} MiB")
    return _Location(start, size, start - offset, tail_start + comment_start + comment_size, count, comment)


def _read_entries(source: ByteSource, label: str) -> Directory:
    start, length, shift, archive_end, declared_count, comment = _locate(source, label)
    has_member_comments = False
    data = source.read(start, length)
    members: list[Member] = []
    unpack, at, packed_total = CENTRAL_HEADER.unpack_from, 0, 0
    # Member(...) would be a call of Python code for each of many thousand members.
    make = partial(tuple.__new__, Member)
    while at < length:
        magic, made_by, _, flags, method, stamp, crc, packed, size, n, m, k, _, _, attrs, offset = unpack(data, at)
        if magic != b"PK\1\2":
            raise InputError(label, "the zip archive's directory is damaged")
        name = decode_name(data[at + 46 : at + 46 + n], flags)
        if k:
            has_member_comments = True
        if OVERFLOW in (size, packed, offset):
            size, packed, offset = _widen(data[at + 46 + n : at + 46 + n + m], [size, packed, offset])
        at += 46 + n + m + k
        if "/." in name or "//" in name or "\\" in name or ":" in name or "\0" in name or name[:1] in "/.":
            if _ESCAPE.search(name.replace("\\", "/")):
                raise InputError(label, f"the member {name} would be installed outside the wheel's folders")
            name = plain_name(name)
        member = make((name, size, packed, crc, method, offset + shift, flags, stamp, made_by, attrs))
        if size > packed * 8 or flags & 1 or method != DEFLATED or offset + packed > start:
            _check_plausible(label, member, start)
        packed_total += packed
        members.append(member)
    if len(members) > MAX_MEMBERS:
        raise InputError(label, f"has more than the limit of {MAX_MEMBERS:,} members")
    if packed_total > start:
        raise InputError(label, "its members overlap, as in a zip bomb")
    return Directory(members, start, archive_end, declared_count, comment, has_member_comments)


def decode_name(raw: bytes, flags: int) -> str:
    if raw.isascii() or flags & UTF8_FLAG:
        return raw.decode("utf-8", "replace")
    return raw.decode("cp437")


def plain_name(name: str) -> str:
    """Return a member's name with forward slashes, and without empty or "." parts."""
    path = name.replace("\\", "/")
    plain = "/".join(part for part in path.split("/") if part not in ("", "."))
    return plain + "/" if plain and path.endswith("/") else plain


def _check_plausible(label: str, member: Member, directory_start: int) -> None:
    if member.flags & 1:
        fault = "is encrypted"
    elif member.method not in (STORED, DEFLATED, BZIP2, LZMA):
        fault = f"uses compression method {member.method}, which installers cannot read"
    elif member.offset + member.packed_size > directory_start:
        fault = "lies beyond the end of the archive"
    elif member.size > MAX_MEMBER_SIZE:
        fault = f"claims {member.size:,} bytes, beyond the limit of {MAX_MEMBER_SIZE >> 30} GiB"
    elif member.method in _BEST_RATIO and member.size > member.packed_size * _BEST_RATIO[member.method]:
        fault = f"claims {member.size:,} bytes, more than its {member.packed_size:,} stored bytes can hold"
    else:
        return
    raise InputError(label, f"the member {member.name} {fault}")


def _widen(extra: bytes, fields: list[int]) -> list[int]:
    """Take the fields that overflowed from the ZIP64 record."""
    at = 0
    while (header := struct.unpack_from("<2H", extra, at))[0] != 1:
        at += 4 + header[1]
    values = iter(struct.unpack_from(f"<{fields.count(OVERFLOW)}Q", extra, at + 4))
    return [next(values) if value == OVERFLOW else value for value in fields]
