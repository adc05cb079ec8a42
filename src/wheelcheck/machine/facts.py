"""What is known of each binary: read once, on all cores, and cached by content."""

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
_LONG_WORK = 64 << 20
_SYMLINK = 0o120000


class Facts(NamedTuple):
    slices: tuple[Binary, ...]
    digest: str
    unreadable: str | None = None
    """Why no loader would take the file."""
    tampered: str | None = None
    """How it differs from what RECORD or the archive says."""

    @property
    def sound(self) -> bool:
        return not (self.unreadable or self.tampered)

    def for_arch(self, arch: str) -> Binary | None:
        for binary in self.slices:
            if binary.arch == arch:
                return binary
        return None


def _cache_key(file: File) -> str | None:
    member = file.content
    if isinstance(member, Member) and member.size > _SMALL and (digest := file.expected[0]):
        return f"{READER_VERSION} {digest} {member.crc} {member.size}"
    return None


def _stored_alike(one: File, other: File) -> bool:
    """Comparing two members as they are stored takes a twentieth of the time of inflating one."""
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
    pass


class FactStore:
    def __init__(self, cache: Cache, progress: Progress) -> None:
        self._cache = cache
        self._progress = progress
        self._known: dict[File, Facts] = {}
        self._pending: dict[File, tuple[Future[Facts], bool]] = {}
        self._recalled: set[File] = set()
        self._stored: dict[str, Facts] = {}
        """From the disk cache, by its key. The wheels of a release ship the same libraries."""
        self._intact: dict[str, tuple[File, Facts]] = {}
        """By the same key: a file whose own bytes were read in this run, and are what RECORD says."""
        self._pools: list[ThreadPoolExecutor] = []
        self._stopped = False

    @cached_property
    def pool(self) -> ThreadPoolExecutor:
        """A thread for each core, for work that the caller waits for."""
        return self._start(spare=0)

    @cached_property
    def background(self) -> ThreadPoolExecutor:
        """Threads that read beside the caller, who keeps a core: with more, the largest file would finish later."""
        return self._start(spare=1)

    def _start(self, spare: int) -> ThreadPoolExecutor:
        from concurrent.futures import ThreadPoolExecutor

        self._pools.append(ThreadPoolExecutor(max(1, cores() - spare)))
        return self._pools[-1]

    def prefetch(self, files: Iterable[File], *, fresh: bool = False) -> None:
        """Start reading, largest first. `fresh` passes over the disk cache: the bytes at hand are in question."""
        for file in sorted((file for file in files if file.size > _SMALL), key=lambda file: -file.size):
            if fresh and file in self._recalled:
                self.forget([file])
            # Taking facts from the cache is no quicker in a thread.
            if file not in self._known and file not in self._pending and (fresh or not self._is_cached(file)):
                self._pending[file] = self.background.submit(self._load, file, fresh), fresh

    def get(self, file: File) -> Facts:
        if file not in self._known:
            self._known[file] = self._awaited(file) if file in self._pending else self._load(file, fresh=False)
        return self._known[file]

    def _awaited(self, file: File) -> Facts:
        """Rather than wait for another thread, read what none has begun."""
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
        """An error is kept for whoever asks for the file, since it may belong to another target."""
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
            self._recalled.discard(file)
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
        if not (key := _cache_key(file)):
            return self._read(file)
        if fresh:
            return self._checked(file, key)
        if stored := self._stored.get(key) or self._recall(key):
            self._recalled.add(file)
            return self._stored.setdefault(key, stored)
        if (facts := self._read(file)).sound:
            self._cache.put("binaries", key, (facts.digest, [(part.format, part.dump()) for part in facts.slices]))
        return facts

    def _recall(self, key: str) -> Facts | None:
        if not (stored := self._cache.get("binaries", key)):
            return None
        digest, slices = stored
        return Facts(tuple(class_of(kind).load(fields) for kind, fields in slices), digest)

    def _checked(self, file: File, key: str) -> Facts:
        if key in self._intact:
            twin, facts = self._intact[key]
            if _stored_alike(file, twin):
                return facts
        if (facts := self._read(file)).sound:
            self._intact[key] = file, facts
        return facts

    def _read(self, file: File) -> Facts:
        digest, recorded_size = file.expected
        hasher, size, done = Hasher(digest), file.size, 0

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
            if isinstance(file.content, Member) and file.content.mode & 0o170000 == _SYMLINK:
                unreadable = "is a symbolic link, which installers write as a small text file"
        if recorded_size not in (None, size):
            tampered = f"has {size:,} bytes, and RECORD says {recorded_size:,}"
        elif not hasher.matches():
            tampered = "does not have the hash that RECORD gives"
        return Facts(slices, hasher.entry(), unreadable, tampered)
