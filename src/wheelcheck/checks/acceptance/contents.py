"""This module checks every member in one pass: its header, its CRC and, for a repair, its hash.

The members are cut into batches. Background threads take them from the largest on, while the caller replays the
imports. When the caller is done, it takes what is left from the smallest on. No thread holds more than a few chunks.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from wheelcheck.checks.acceptance.problems import REBUILD, Kind, Problem, packing_problem
from wheelcheck.machine.facts import FactStore
from wheelcheck.quantities import counted
from wheelcheck.wheelfile.archive import CHUNK, Archive, DamagedMemberError
from wheelcheck.wheelfile.directory import decode_name, plain_name
from wheelcheck.wheelfile.record import Hasher
from wheelcheck.wheelfile.wheel import Wheel
from wheelcheck.wheelfile.zip_format import (
    DATA_DESCRIPTOR_FLAG,
    DATA_DESCRIPTOR_SIZES,
    LOCAL_HEADER,
    OVERFLOW,
    UTF8_FLAG,
    Member,
)

if TYPE_CHECKING:
    from concurrent.futures import Future

_BATCH_WORK = 4 << 20
_WORK_PER_MEMBER = 8 << 10
"""Visiting a member takes about as long as inflating this many bytes."""


class _Batch(NamedTuple):
    work: int
    members: list[Member]
    """They follow each other in the file."""
    end: int
    """Where the record after the last of them starts."""


class Scanned(NamedTuple):
    problems: list[Problem]
    digests: dict[str, str]
    """The hash of each member that was hashed, as RECORD spells it."""


class ContentScan:
    """A scan that starts as soon as it is made.

    `read_elsewhere` names the binaries. Reading their tables checks their CRC and hash, so they are not inflated here.
    """

    def __init__(self, wheel: Wheel, facts: FactStore, read_elsewhere: Collection[str], *, hashes: bool) -> None:
        self._wheel = wheel
        self._facts = facts
        self._read_elsewhere = read_elsewhere
        self._record = wheel.record if hashes else None
        self._batches = sorted(self._cut_into_batches(), key=lambda batch: -batch.work)
        self._futures: dict[int, Future[Scanned]] = {}
        # A thread costs more than it saves on a wheel that fits one small batch.
        if len(self._batches) > 1 or self._batches[0].work > _BATCH_WORK:
            for number, batch in enumerate(self._batches):
                self._futures[number] = facts.background.submit(self._scan, batch)

    def result(self) -> Scanned:
        """Help with the batches that no thread has begun, and wait for the others."""
        parts: dict[int, Scanned] = {}
        for number, batch in reversed(list(enumerate(self._batches))):
            future = self._futures.get(number)
            if future is None or future.cancel():
                parts[batch.end] = self._scan(batch)
            else:
                parts[batch.end] = future.result()
        whole = Scanned([], {})
        for end in sorted(parts):
            whole.problems.extend(parts[end].problems)
            whole.digests.update(parts[end].digests)
        return whole

    def _cut_into_batches(self) -> Iterator[_Batch]:
        directory = self._wheel.archive.directory
        members: list[Member] = []
        work = 0
        for member in sorted(directory.entries, key=lambda member: member.offset):
            if work > _BATCH_WORK:
                yield _Batch(work, members, member.offset)
                members, work = [], 0
            members.append(member)
            work += _WORK_PER_MEMBER
            if member.name not in self._read_elsewhere:
                work += member.size
        yield _Batch(work, members, directory.start)

    def _scan(self, batch: _Batch) -> Scanned:
        archive = self._wheel.archive.in_order()
        found = Scanned([], {})
        ends = [member.offset for member in batch.members[1:]] + [batch.end]
        for member, end in zip(batch.members, ends, strict=True):
            try:
                if member.name not in self._read_elsewhere:
                    self._check_content(archive, member, found)
                found.problems.extend(_header_problems(archive, member, end))
            except DamagedMemberError as error:
                # A damaged binary is reported as a file that does not load.
                if member.name not in self._read_elsewhere:
                    message = f"{member.name} {error.fault}, so no installer takes the wheel"
                    found.problems.append(Problem(Kind.UNINSTALLABLE, "damaged-member", message, REBUILD, member.name))
        return found

    def _chunks(self, archive: Archive, member: Member) -> Iterator[bytes]:
        if member.size < CHUNK:
            yield archive.read(member)
            return
        for chunk in archive.chunks(member):
            self._facts.raise_if_closed()
            yield chunk

    def _check_content(self, archive: Archive, member: Member, found: Scanned) -> None:
        if self._record is None:
            for _ in self._chunks(archive, member):
                pass
            return
        recorded_hash, recorded_size = self._record.get(member.name, ("", None))
        hasher = Hasher(recorded_hash)
        for chunk in self._chunks(archive, member):
            hasher.update(chunk)
        found.digests[member.name] = hasher.entry()
        # Every audit reports a size that differs from RECORD.
        if not hasher.matches() and recorded_size in (None, member.size):
            # Metadata is often edited after the build, as when a wheel is retagged.
            is_metadata = member.name.startswith(f"{self._wheel.dist_info}/")
            kind = Kind.EDITED_METADATA if is_metadata else Kind.EDITED
            message = f"{member.name} does not have the hash that RECORD gives"
            hint = "build the wheel again; change no file after RECORD is written"
            found.problems.append(Problem(kind, "record-hash", message, hint, member.name))


def _header_problems(archive: Archive, member: Member, end: int) -> Iterator[Problem]:
    """Compare a member's own header with the zip directory. `end` is where the next record starts."""
    name, data_offset = member.name, archive.data_offset(member)
    header = archive.source.read(member.offset, data_offset - member.offset)
    _, _, flags, method, _, crc, packed_size, size, name_size, _ = LOCAL_HEADER.unpack_from(header)
    raw_name = header[LOCAL_HEADER.size : LOCAL_HEADER.size + name_size]

    local_name = decode_name(raw_name, flags)
    agrees = method == member.method and (local_name == name or plain_name(local_name) == name)
    if flags & DATA_DESCRIPTOR_FLAG:
        # The CRC and the sizes follow the data instead.
        usual_gaps = DATA_DESCRIPTOR_SIZES
    else:
        usual_gaps = (0,)
        agrees = agrees and crc == member.crc
        agrees = agrees and size in (member.size, OVERFLOW) and packed_size in (member.packed_size, OVERFLOW)
    gap = end - data_offset - member.packed_size
    if not agrees or gap < 0:
        message = f"the zip header of {name} contradicts the zip directory, so installers refuse the wheel"
        yield Problem(Kind.UNINSTALLABLE, "member-header", message, REBUILD, name)
    elif gap not in usual_gaps:
        message = f"uv and PyPI refuse the {counted(gap, 'byte')} after {name} that belong to no member"
        yield packing_problem(Kind.UNINSTALLABLE, "stray-bytes", message, name)

    if not raw_name.isascii():
        try:
            raw_name.decode()
        except UnicodeDecodeError:
            message = f"the name of {name} is not in UTF-8, which uv and PyPI demand"
            yield packing_problem(Kind.UNINSTALLABLE, "name-encoding", message, name)
        else:
            if not flags & UTF8_FLAG:
                message = f"PyPI refuses a name that is not marked as UTF-8, and pip misreads it as {name}"
                hint = "pack the wheel with its build backend or `wheel pack`, and not with a zip program"
                yield Problem(Kind.UPLOAD_REFUSED, "name-encoding", message, hint, name)
