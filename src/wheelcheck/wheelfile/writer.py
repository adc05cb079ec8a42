"""This module writes a wheel. Unchanged members are copied still compressed, and equal input gives equal bytes.

Whatever the input, the result is packed as PyPI demands, and its .dist-info folder has the normalised name.

There are two steps. `prepare` does the bulk of the work in large pieces, and so suits a thread in the background.
`write_wheel` takes many small steps, for each of which such a thread would have to wait for the GIL.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, Executor
from pathlib import Path
from threading import Event
from typing import BinaryIO, NamedTuple

from wheelcheck.wheelfile.archive import CHUNK
from wheelcheck.wheelfile.archive_writer import ArchiveWriter
from wheelcheck.wheelfile.compression import Content, compress
from wheelcheck.wheelfile.deflate import RAW, zlib
from wheelcheck.wheelfile.record import Hasher, Row, format_record, hash_chunks
from wheelcheck.wheelfile.wheel import Wheel
from wheelcheck.wheelfile.zip_format import DEFLATED, STORED, Member

_UNIX = 3 << 8


class NewMember(NamedTuple):
    """This is a file that a repair adds to a wheel, or puts in place of a member."""

    content: Path | bytes
    replaces: str | None = None
    """The member whose place and mode it takes."""
    executable: bool = False


class _Fresh:
    """A fresh member is one that is compressed anew. Its hash and CRC are taken as its chunks pass."""

    def __init__(self, like: Member, chunks: Iterable[bytes]) -> None:
        self._like = like
        self._chunks = chunks
        self._crc = 0
        self.name = like.name
        self.size = like.size
        self.packed_size = 0
        self.hasher = Hasher()

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._chunks:
            self.hasher.update(chunk)
            self._crc = zlib.crc32(chunk, self._crc)
            yield chunk

    @property
    def member(self) -> Member:
        return self._like._replace(crc=self._crc, packed_size=self.packed_size, method=DEFLATED, flags=0)


class Prepared(NamedTuple):
    """A prepared wheel has all its members compressed, and only remains to be written."""

    wheel: Wheel
    entries: list[Member | _Fresh]
    spool: BinaryIO
    """The compressed bytes of the fresh entries, in their order."""
    digests: Mapping[str, str]
    """The hashes that are known, as RECORD spells them. Any other member is hashed when the wheel is written."""

    def knowing(self, digests: Mapping[str, str]) -> Prepared:
        """Add the hashes of members of the input that have just been read, which saves inflating them again."""
        return self._replace(digests={**digests, **self.digests})


def prepare(
    wheel: Wheel,
    changes: Mapping[str, NewMember],
    spool: BinaryIO,
    pool: Executor,
    *,
    level: int | None = None,
    stop: Event | None = None,
) -> Prepared:
    """Lay `changes` over `wheel`, and compress them into `spool`.

    With a `level`, unchanged members are compressed anew too. Once `stop` is set, it raises `CancelledError`.
    """
    entries = list(_entries(wheel, changes, recompress=level is not None))
    fresh = [entry for entry in entries if isinstance(entry, _Fresh)]
    kept = [entry for entry in entries if isinstance(entry, Member)]
    contents = [Content(entry.size, entry) for entry in fresh]
    kept_size = sum(member.packed_size for member in kept)
    for index, piece in compress(contents, pool, level=level, other_bytes=kept_size):
        if stop and stop.is_set():
            raise CancelledError
        fresh[index].packed_size += spool.write(piece)
    return Prepared(wheel, entries, spool, {entry.name: entry.hasher.entry() for entry in fresh})


def write_wheel(prepared: Prepared, sink: BinaryIO) -> int:
    """Write the wheel with a new RECORD, and return its size."""
    wheel = prepared.wheel
    writer = ArchiveWriter(sink)
    _copy_members(prepared, writer)

    # RECORD comes last, and lists itself without a hash or a size.
    old_record = wheel.members[f"{wheel.dist_info}/RECORD"]
    name = wheel.normal_name(old_record.name)
    rows = list(_rows(prepared))
    rows.append((name, ("", None)))
    record = _fresh(old_record._replace(name=name), format_record(rows))
    packed = zlib.compress(b"".join(record), wbits=RAW)
    record.packed_size = len(packed)
    writer.add(record.member, [packed])
    writer.finish()
    return writer.size


def _copy_members(prepared: Prepared, writer: ArchiveWriter) -> None:
    wheel = prepared.wheel
    spool = prepared.spool
    archive = wheel.archive.in_order()
    spool.seek(0)
    for entry in prepared.entries:
        if isinstance(entry, Member):
            member = entry
            packed = archive.packed(entry)
        else:
            member = entry.member
            packed = _next_bytes(spool, entry.packed_size)
        name = wheel.normal_name(member.name)
        if name != member.name:
            member = member._replace(name=name)
        writer.add(member, packed)


def _next_bytes(spool: BinaryIO, size: int) -> Iterator[bytes]:
    for done in range(0, size, CHUNK):
        yield spool.read(min(CHUNK, size - done))


def _rows(prepared: Prepared) -> Iterator[tuple[str, Row]]:
    """Yield the rows of the new RECORD, and hash each member whose hash is not known yet."""
    wheel = prepared.wheel
    archive = wheel.archive.in_order()
    for entry in prepared.entries:
        if entry.name.endswith("/"):
            continue
        digest = prepared.digests.get(entry.name, "")
        if not _is_sha256(digest):
            digest = hash_chunks(archive.chunks(wheel.members[entry.name])).entry()
        yield wheel.normal_name(entry.name), (digest, entry.size)


def _is_sha256(digest: str) -> bool:
    return digest.startswith("sha256=") and len(digest) == 50


def _fresh(like: Member, content: Path | bytes) -> _Fresh:
    """Return a member with this content, and with the name, date and mode of `like`."""
    if isinstance(content, bytes):
        size = len(content)
    else:
        size = content.stat().st_size
    return _Fresh(like._replace(size=size), _chunks(content))


def _chunks(content: Path | bytes) -> Iterator[bytes]:
    if isinstance(content, bytes):
        for start in range(0, len(content), CHUNK):
            yield content[start : start + CHUNK]
    else:
        with content.open("rb") as file:
            yield from iter(lambda: file.read(CHUNK), b"")


def _entries(wheel: Wheel, changes: Mapping[str, NewMember], recompress: bool) -> Iterator[Member | _Fresh]:
    """Yield the members of the new wheel in their order, without RECORD and its signatures."""
    dropped = {f"{wheel.dist_info}/RECORD{suffix}" for suffix in ("", ".jws", ".p7s")}
    successors = {new.replaces: name for name, new in changes.items() if new.replaces}
    members = [member for member in wheel.archive.members if member.name not in dropped]

    # New files go before the final run of metadata members, which the format recommends to keep last.
    insert_after = len(members) - 1
    while insert_after > 0 and members[insert_after].name.startswith(f"{wheel.dist_info}/"):
        insert_after -= 1

    for position, member in enumerate(members):
        if name := successors.get(member.name):
            yield _fresh(member._replace(name=name), changes[name].content)
        elif (recompress and member.size) or member.method not in (STORED, DEFLATED):
            # uv and PyPI refuse bzip2 and LZMA.
            yield _Fresh(member, wheel.archive.chunks(member))
        else:
            yield member
        if position == insert_after:
            yield from _added_entries(wheel, changes)


def _added_entries(wheel: Wheel, changes: Mapping[str, NewMember]) -> Iterator[_Fresh]:
    """Yield the files that replace no member. They get the date of WHEEL, so that the output is reproducible."""
    template = wheel.members[f"{wheel.dist_info}/WHEEL"]._replace(made_by=_UNIX)
    for name in sorted(changes):
        new = changes[name]
        if not new.replaces:
            mode = 0o100755 if new.executable else 0o100644
            yield _fresh(template._replace(name=name, attributes=mode << 16), new.content)
