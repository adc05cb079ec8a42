"""This module reads each binary once, on all cores, and caches what it finds by the file's content.

A caller first passes every binary that it will need to `FactStore.prefetch`, which starts threads, and then asks for
each with `FactStore.get`. One pass over a file checks its hash and parses it.

The disk cache is keyed by the hash in RECORD, so a large library is not inflated again in the next run. That would
hide a damaged copy, so the files under audit are prefetched as `fresh`, and their own bytes are read.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

from wheelcheck.binary import class_of, read_binary
from wheelcheck.binary.base import READER_VERSION, Binary, FormatError
from wheelcheck.cache import Cache
from wheelcheck.errors import WheelcheckError
from wheelcheck.machine.distribution import File
from wheelcheck.machine.images import scan
from wheelcheck.progress import Progress
from wheelcheck.tuning import cores
from wheelcheck.wheelfile.archive import DamagedMemberError
from wheelcheck.wheelfile.record import Hasher
from wheelcheck.wheelfile.zip_format import Member

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

# Below this, a thread or a cache entry costs more than the read.
_SMALL = 128 << 10
# Above this, reading a file shows its progress.
_LONG_WORK = 64 << 20
_FILE_TYPE_MASK = 0o170000
_SYMLINK = 0o120000


class Facts(NamedTuple):
    """The facts are what reading one binary file has shown."""

    slices: tuple[Binary, ...]
    """The code for each architecture. Only a universal Mach-O file has several slices."""
    digest: str
    unreadable: str | None = None
    """Why no loader would take the file."""
    tampered: str | None = None
    """How it differs from what RECORD or the archive says."""

    @property
    def sound(self) -> bool:
        """Tell whether the file is both readable and intact."""
        return not (self.unreadable or self.tampered)

    def for_arch(self, arch: str) -> Binary | None:
        for binary in self.slices:
            if binary.arch == arch:
                return binary
        return None


def _cache_key(file: File) -> str | None:
    """Return the key for a file's facts, or None for a file that is not cached."""
    member = file.content
    if not isinstance(member, Member) or member.size <= _SMALL:
        return None
    digest, _ = file.expected
    if not digest:
        return None
    return f"{READER_VERSION} {digest} {member.crc} {member.size}"


def _stored_alike(one: File, other: File) -> bool:
    """Tell whether two members have the same stored bytes. That takes a twentieth of the time of inflating one."""
    ours, theirs = one.content, other.content
    assert isinstance(ours, Member) and isinstance(theirs, Member)
    if (ours.method, ours.packed_size, one.expected) != (theirs.method, theirs.packed_size, other.expected):
        return False
    one.owner.prefetch([one])
    with suppress(WheelcheckError):
        chunks = zip_longest(one.owner.archive.packed(ours), other.owner.archive.packed(theirs))
        return all(first == second for first, second in chunks)
    return False


class _StoppedError(Exception):
    """The run is over, so a read in a thread is abandoned."""


class FactStore:
    """This class gives the facts of any file, and owns the threads that read them."""

    def __init__(self, cache: Cache, progress: Progress) -> None:
        self._cache = cache
        self._progress = progress
        self._known: dict[File, Facts] = {}
        self._pending: dict[File, tuple[Future[Facts], bool]] = {}
        """The reads that were handed to a thread, each with whether it is fresh."""
        self._from_cache: set[File] = set()
        """The files whose facts came from the cache, and whose own bytes were not read."""
        self._stored: dict[str, Facts] = {}
        """The entries of the disk cache that were read, by key. The wheels of a release ship the same libraries."""
        self._intact: dict[str, tuple[File, Facts]] = {}
        """For each key, a file whose own bytes were read in this run, and are what RECORD says."""
        self._pools: list[ThreadPoolExecutor] = []
        self._stopped = False

    @cached_property
    def pool(self) -> ThreadPoolExecutor:
        """Return a pool with a thread for each core, for work that the caller waits for."""
        return self._start(spare=0)

    @cached_property
    def background(self) -> ThreadPoolExecutor:
        """Return the pool that reads beside the caller. With no core left free, the largest file would end later."""
        return self._start(spare=1)

    def _start(self, spare: int) -> ThreadPoolExecutor:
        from concurrent.futures import ThreadPoolExecutor

        self._pools.append(ThreadPoolExecutor(max(1, cores() - spare)))
        return self._pools[-1]

    def prefetch(self, files: Iterable[File], *, fresh: bool = False) -> None:
        """Start reading the large files in threads, the largest first. With `fresh`, the disk cache is not used."""
        large = [file for file in files if file.size > _SMALL]
        large.sort(key=lambda file: file.size, reverse=True)
        for file in large:
            if fresh and file in self._from_cache:
                self.forget([file])
            if file in self._known or file in self._pending:
                continue
            # Taking facts from the cache is no quicker in a thread.
            if fresh or not self._is_cached(file):
                self._pending[file] = (self.background.submit(self._load, file, fresh), fresh)

    def get(self, file: File) -> Facts:
        if file not in self._known:
            if file in self._pending:
                self._known[file] = self._awaited(file)
            else:
                self._known[file] = self._load(file, fresh=False)
        return self._known[file]

    def _awaited(self, file: File) -> Facts:
        """Return the facts of a prefetched file. While a thread is busy with it, read files that none has begun."""
        future, fresh = self._pending.pop(file)
        if future.cancel():
            return self._load(file, fresh)
        for other, (queued, fresh) in list(self._pending.items()):
            if future.done():
                break
            if queued.cancel():
                self._pending[other] = self._read_here(other, fresh), fresh
        return future.result()

    def _read_here(self, file: File, fresh: bool) -> Future[Facts]:
        """Read a file in this thread. An error is kept for whoever asks for the file, which may be another target."""
        from concurrent.futures import Future

        future = Future[Facts]()
        try:
            future.set_result(self._load(file, fresh))
        except WheelcheckError as error:
            future.set_exception(error)
        return future

    def forget(self, files: Iterable[File]) -> None:
        for file in files:
            self._known.pop(file, None)
            self._pending.pop(file, None)
            self._from_cache.discard(file)
            self._intact.pop(_cache_key(file) or "", None)

    def close(self) -> None:
        self._stopped = True
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)

    def raise_if_closed(self) -> None:
        """Let a long read in a thread end early, once the run is over."""
        if self._stopped:
            raise _StoppedError

    def _is_cached(self, file: File) -> bool:
        key = _cache_key(file)
        return bool(key and self._cache.has("binaries", key))

    def _load(self, file: File, fresh: bool) -> Facts:
        """Return a file's facts from the cache if that is allowed, and else from its bytes."""
        key = _cache_key(file)
        if key is None:
            return self._read(file)
        if fresh:
            return self._checked(file, key)
        stored = self._stored.get(key) or self._read_cache(key)
        if stored is not None:
            self._from_cache.add(file)
            return self._stored.setdefault(key, stored)
        facts = self._read(file)
        if facts.sound:
            slices = [(binary.format, binary.dump()) for binary in facts.slices]
            self._cache.put("binaries", key, (facts.digest, slices))
        return facts

    def _read_cache(self, key: str) -> Facts | None:
        stored = self._cache.get("binaries", key)
        if not stored:
            return None
        digest, slices = stored
        binaries = [class_of(binary_format).load(fields) for binary_format, fields in slices]
        return Facts(tuple(binaries), digest)

    def _checked(self, file: File, key: str) -> Facts:
        """Return the facts of a file's own bytes. A copy of a file that was read in this run is only compared."""
        if key in self._intact:
            earlier, facts = self._intact[key]
            if _stored_alike(file, earlier):
                return facts
        facts = self._read(file)
        if facts.sound:
            self._intact[key] = file, facts
        return facts

    def _read(self, file: File) -> Facts:
        """Parse a file, and compare it with RECORD, in one pass through its bytes."""
        digest, recorded_size = file.expected
        hasher = Hasher(digest)
        size = file.size
        done = 0

        def observe(chunk: bytes) -> None:
            nonlocal done
            self.raise_if_closed()
            hasher.update(chunk)
            done += len(chunk)
            if size > _LONG_WORK:
                self._progress.advance(f"reading {file.basename}", done, size)

        file.owner.prefetch([file])
        slices: tuple[Binary, ...] = ()
        unreadable = tampered = None
        try:
            with scan(file, observe) as image:
                slices = read_binary(image)
        except DamagedMemberError as error:
            return Facts((), "", error.fault, error.fault)
        except FormatError as error:
            unreadable = str(error)
            if isinstance(file.content, Member) and file.content.mode & _FILE_TYPE_MASK == _SYMLINK:
                unreadable = "is a symbolic link, which installers write as a small text file"
        if recorded_size not in (None, size):
            tampered = f"has {size:,} bytes, and RECORD says {recorded_size:,}"
        elif not hasher.matches():
            tampered = "does not have the hash that RECORD gives"
        return Facts(slices, hasher.entry(), unreadable, tampered)
