"""Writing a wheel: unchanged members are copied still compressed, and the same input gives the same bytes.
Whatever the input, the result is packed as PyPI demands, and its .dist-info folder has the normalised name.

There are two steps. `prepare` does the bulk of the work in large pieces, and so suits a thread in the background.
`write_wheel` takes many small steps, for each of which such a thread would queue for the interpreter's lock.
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
    content: Path | bytes
    replaces: str | None = None
    """The member whose place and mode it takes."""
    executable: bool = False


class _Fresh:
    """A member that is compressed anew. It is measured as its chunks pass."""

    def __init__(self, like: Member, chunks: Iterable[bytes]) -> None:
        self._like, self._chunks = like, chunks
        self.name, self.size = like.name, like.size
        self.hasher, self._crc, self.packed_size = Hasher(), 0, 0

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._chunks:
            self.hasher.update(chunk)
            self._crc = zlib.crc32(chunk, self._crc)
            yield chunk

    @property
    def member(self) -> Member:
        return self._like._replace(crc=self._crc, packed_size=self.packed_size, method=DEFLATED, flags=0)


class Prepared(NamedTuple):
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
    contents, kept_size = [Content(entry.size, entry) for entry in fresh], sum(member.packed_size for member in kept)
    for index, piece in compress(contents, pool, level=level, other_bytes=kept_size):
        if stop and stop.is_set():
            raise CancelledError
        fresh[index].packed_size += spool.write(piece)
    return Prepared(wheel, entries, spool, {entry.name: entry.hasher.entry() for entry in fresh})


def write_wheel(prepared: Prepared, sink: BinaryIO) -> int:
    """Write the wheel with a new RECORD, and return its size."""
    wheel, writer = prepared.wheel, ArchiveWriter(sink)
    name = f"{wheel.dist_info}/RECORD"
    _copy_members(prepared, writer)
    rows = [*_rows(prepared), (wheel.normal_name(name), ("", None))]
    record = _fresh(wheel.members[name]._replace(name=wheel.normal_name(name)), format_record(rows))
    packed = zlib.compress(b"".join(record), wbits=RAW)
    record.packed_size = len(packed)
    writer.add(record.member, [packed])
    writer.finish()
    return writer.size


def _copy_members(prepared: Prepared, writer: ArchiveWriter) -> None:
    wheel, spool = prepared.wheel, prepared.spool
    archive = wheel.archive.in_order()
    spool.seek(0)
    for entry in prepared.entries:
        if isinstance(entry, Member):
            member, packed = entry, archive.packed(entry)
        else:
            member, size = entry.member, entry.packed_size
            packed = (spool.read(min(CHUNK, size - at)) for at in range(0, size, CHUNK))
        name = wheel.normal_name(member.name)
        if name != member.name:
            member = member._replace(name=name)
        writer.add(member, packed)


def _rows(prepared: Prepared) -> Iterator[tuple[str, Row]]:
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
    size = len(content) if isinstance(content, bytes) else content.stat().st_size
    return _Fresh(like._replace(size=size), _chunks(content))


def _chunks(content: Path | bytes) -> Iterator[bytes]:
    if isinstance(content, bytes):
        yield from (content[at : at + CHUNK] for at in range(0, len(content), CHUNK))
    else:
        with content.open("rb") as file:
            yield from iter(lambda: file.read(CHUNK), b"")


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
        elif (recompress and member.size) or member.method not in (STORED, DEFLATED):
            # uv and PyPI refuse bzip2 and LZMA.
            yield _Fresh(member, wheel.archive.chunks(member))
        else:
            yield member
        if position == last:
            for name in sorted(name for name, new in changes.items() if not new.replaces):
                mode = 0o100755 if changes[name].executable else 0o100644
                yield _fresh(template._replace(name=name, attributes=mode << 16), changes[name].content)
