"""This module reads the directory of a zip archive, and refuses an archive that would harm an installer."""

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
    ENCRYPTED_FLAG,
    END_RECORD,
    END_RECORD_64,
    LOCATOR_64,
    LZMA,
    OVERFLOW,
    STORED,
    UTF8_FLAG,
    ZIP64_EXTRA_ID,
    Member,
)

MAX_MEMBERS = 1_000_000
MAX_MEMBER_SIZE = 16 << 30
MAX_DIRECTORY_SIZE = 256 << 20
_TAIL_SIZE = 66_000
"""The end records and the longest possible comment fit into this many bytes."""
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
    """The directory lists an archive's members. Its other fields serve the checks of how a wheel is packed."""

    entries: list[Member]
    """An entry for the archive's root, such as "./", has an empty name."""
    start: int
    archive_end: int
    """Where the end record and its comment end, which should be the end of the file."""
    declared_count: int
    comment: bytes
    has_member_comments: bool


class _Location(NamedTuple):
    """The end record says where the directory lies."""

    start: int
    size: int
    shift: int
    """The length of any data before the archive that its offsets do not count."""
    archive_end: int
    declared_count: int
    comment: bytes


def read_directory(source: ByteSource, label: str) -> Directory:
    """Read and check the directory of the archive in `source`. `label` names the archive in errors."""
    try:
        return _read_entries(source, label)
    except struct.error:
        raise InputError(label, "the zip archive's directory is damaged") from None


def _find_end_record(tail: bytes) -> int | None:
    """Return where the end record starts in the last bytes of an archive."""
    at = tail.rfind(b"PK\5\6")
    while at >= 0:
        # The comment may hold the signature too, so a record counts only if its own comment fits.
        comment_size = int.from_bytes(tail[at + 20 : at + 22], "little")
        if at + END_RECORD.size + comment_size <= len(tail):
            return at
        at = tail.rfind(b"PK\5\6", 0, at)
    return None


def _why_not_a_zip(source: ByteSource) -> str:
    """Guess from its first bytes what a file without an end record is."""
    if source.size == 0:
        return "the file is empty"
    head = source.read(0, 64).lstrip()
    for signature, cause in _IMPOSTORS:
        if head.startswith(signature):
            return cause
    return "it is not a zip archive"


def _locate(source: ByteSource, label: str) -> _Location:
    # Read the end record.
    tail_start = max(0, source.size - _TAIL_SIZE)
    tail = source.read(tail_start, source.size - tail_start)
    at = _find_end_record(tail)
    if at is None:
        raise InputError(label, f"not a wheel: {_why_not_a_zip(source)}")
    count, size, offset, comment_size = END_RECORD.unpack_from(tail, at)[4:]
    comment_start = at + END_RECORD.size
    comment = tail[comment_start : comment_start + comment_size]

    # A ZIP64 end record before it has the true values.
    record_64 = at - LOCATOR_64.size - END_RECORD_64.size
    if record_64 >= 0 and tail.startswith(b"PK\6\6", record_64):
        at = record_64
        count, size, offset = END_RECORD_64.unpack_from(tail, at)[-3:]

    # The directory ends where the end records start, whatever offset they give for it.
    start = tail_start + at - size
    if start < offset:
        raise InputError(label, "the zip archive is cut short or its directory is damaged")
    if size > MAX_DIRECTORY_SIZE:
        raise InputError(label, f"the zip directory is beyond the limit of {MAX_DIRECTORY_SIZE >> 20} MiB")
    return _Location(start, size, start - offset, tail_start + comment_start + comment_size, count, comment)


def _read_entries(source: ByteSource, label: str) -> Directory:
    """Read every entry. The loop runs for each of many thousand members, so it avoids calls where it can."""
    start, length, shift, archive_end, declared_count, comment = _locate(source, label)
    has_member_comments = False
    data = source.read(start, length)
    members: list[Member] = []
    unpack = CENTRAL_HEADER.unpack_from
    header_size = CENTRAL_HEADER.size
    at = packed_total = 0
    # This builds a Member without running the Python code of its constructor.
    make = partial(tuple.__new__, Member)
    while at < length:
        # The fixed header is followed by the name, the extra field and the comment.
        (
            magic, made_by, _, flags, method, timestamp, crc, packed, size,
            name_size, extra_size, comment_size, _, _, attributes, offset,
        ) = unpack(data, at)  # fmt: skip
        if magic != b"PK\1\2":
            raise InputError(label, "the zip archive's directory is damaged")
        name_start = at + header_size
        name_end = name_start + name_size
        name = decode_name(data[name_start:name_end], flags)
        if comment_size:
            has_member_comments = True
        if OVERFLOW in (size, packed, offset):
            size, packed, offset = _widen(data[name_end : name_end + extra_size], [size, packed, offset])
        at = name_end + extra_size + comment_size

        # Each of the two quick tests lets an ordinary member skip the thorough check behind it.
        if "/." in name or "//" in name or "\\" in name or ":" in name or "\0" in name or name[:1] in "/.":
            if _ESCAPE.search(name.replace("\\", "/")):
                raise InputError(label, f"the member {name} would be installed outside the wheel's folders")
            name = plain_name(name)
        member = make((name, size, packed, crc, method, offset + shift, flags, timestamp, made_by, attributes))
        if size > packed * 8 or flags & ENCRYPTED_FLAG or method != DEFLATED or offset + packed > start:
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
    if plain and path.endswith("/"):
        return plain + "/"
    return plain


def _check_plausible(label: str, member: Member, directory_start: int) -> None:
    """Refuse a member that installers cannot read, or whose sizes cannot be true."""
    if member.flags & ENCRYPTED_FLAG:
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
    """Replace the fields that overflowed with their values from the ZIP64 record in the extra field."""
    at = 0
    while True:
        record_id, record_size = struct.unpack_from("<2H", extra, at)
        at += 4
        if record_id == ZIP64_EXTRA_ID:
            break
        at += record_size
    widened = []
    for value in fields:
        if value == OVERFLOW:
            (value,) = struct.unpack_from("<Q", extra, at)
            at += 8
        widened.append(value)
    return widened
