"""This module compresses files on all cores. The resulting bytes do not depend on the number of cores.

A file below `WHOLE_BELOW` is one job for libdeflate. A larger one is cut into blocks, as pigz does. Each block is a job
for zlib that knows the end of the block before it, and the results join into one deflate stream.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from typing import NamedTuple

from wheelcheck.tuning import cores
from wheelcheck.wheelfile.deflate import RAW, zlib

try:
    from deflate import deflate_compress
except ImportError:
    WHOLE_BELOW = 0
else:
    WHOLE_BELOW = 16 << 20
    """libdeflate beats zlib's size in a third of its time, but takes a file only in one piece."""

_DEFAULT_LEVEL = 6
_USUAL_RATIO = 3.3
"""Deflate usually shrinks a binary by this factor."""
_WINDOW = 1 << 15
# Shorter runs of symbols than the default's follow a binary's changing content more closely.
_MEMORY_LEVEL = 7
_LAST_BLOCK = b"\x03\x00"
"""This empty final block ends a deflate stream."""
_MAX_WAITING = 24 << 20
"""The jobs that are under way may hold this many bytes of input."""


class Content(NamedTuple):
    size: int
    chunks: Iterable[bytes]


class _Job(NamedTuple):
    file_index: int
    size: int
    run: Callable[[], bytes | bytearray]


class _StartedJob(NamedTuple):
    file_index: int
    size: int
    future: Future[bytes | bytearray]


def _block_level(files: Sequence[Content], other_bytes: int) -> int:
    """Return the quickest level that keeps a wheel within about 1% of what zlib's default gives.

    On binaries, zlib-ng's levels 6 and 7 give up to 3% and 2.2% more than that, and its level 9 a little less.
    """
    if not hasattr(zlib, "ZLIBNG_VERSION"):
        return _DEFAULT_LEVEL
    sizes = [file.size for file in files]
    in_blocks = sum(size for size in sizes if size >= WHOLE_BELOW)
    share = in_blocks / (sum(sizes) + other_bytes * _USUAL_RATIO + 1)
    if share < 0.35:
        return _DEFAULT_LEVEL
    if share < 0.45:
        return 7
    return 9


def _deflate_block(block: bytes, history: bytes, level: int) -> bytes:
    compressor = zlib.compressobj(level, zlib.DEFLATED, RAW, _MEMORY_LEVEL, zdict=history)
    return compressor.compress(block) + compressor.flush(zlib.Z_SYNC_FLUSH)


def _jobs(files: Iterable[Content], whole_level: int, block_level: int) -> Iterator[_Job]:
    for number, (size, chunks) in enumerate(files):
        if size < WHOLE_BELOW:
            whole = bytearray()
            for chunk in chunks:
                whole += chunk
            yield _Job(number, size, partial(deflate_compress, whole, whole_level))
            continue
        history = b""
        for block in chunks:
            yield _Job(number, len(block), partial(_deflate_block, block, history, block_level))
            history = block[-_WINDOW:]
        yield _Job(number, 0, lambda: _LAST_BLOCK)


def compress(
    files: Sequence[Content], pool: Executor, *, level: int | None = None, other_bytes: int = 0
) -> Iterator[tuple[int, bytes | bytearray]]:
    """Yield the pieces of each file's raw deflate stream in order, each with the file's index.

    Without a `level`, one is chosen for a wheel that also holds `other_bytes`, which are compressed already.
    """
    if level is None:
        jobs = _jobs(files, _DEFAULT_LEVEL, _block_level(files, other_bytes))
    else:
        jobs = _jobs(files, level, level)
    started: deque[_StartedJob] = deque()
    for job in jobs:
        started.append(_StartedJob(job.file_index, job.size, pool.submit(job.run)))
        # Enough jobs are under way to keep every core busy, but not so many that memory grows.
        while len(started) > 4 * cores() or sum(entry.size for entry in started) > _MAX_WAITING:
            oldest = started.popleft()
            yield oldest.file_index, oldest.future.result()
    for entry in started:
        yield entry.file_index, entry.future.result()
