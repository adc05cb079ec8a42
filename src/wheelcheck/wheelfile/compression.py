"""Compressing files on all cores. The bytes do not depend on their number."""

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
"""How much deflate shrinks a binary."""
_WINDOW = 1 << 15
# Shorter runs of symbols than the default's follow a binary's changing content more closely.
_MEMORY_LEVEL = 7
_LAST_BLOCK = b"\x03\x00"
_MAX_WAITING = 24 << 20


class Content(NamedTuple):
    size: int
    chunks: Iterable[bytes]


class _Job(NamedTuple):
    file: int
    size: int
    run: Callable[[], bytes | bytearray]


def _block_level(files: Sequence[Content], other_bytes: int) -> int:
    """The quickest level that keeps a wheel within about 1% of what zlib's default gives.

    On binaries, zlib-ng's levels 6 and 7 give up to 3% and 2.2% more than that, and its level 9 a little less.
    """
    in_blocks = sum(file.size for file in files if file.size >= WHOLE_BELOW)
    share = in_blocks / (sum(file.size for file in files) + other_bytes * _USUAL_RATIO + 1)
    return _DEFAULT_LEVEL if not hasattr(zlib, "ZLIBNG_VERSION") or share < 0.35 else 7 if share < 0.45 else 9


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
    """The pieces of each file's raw deflate stream in order, each with the file's index.

    Without a `level`, it is chosen for a wheel that also holds `other_bytes`, which are compressed already.
    """
    levels = (_DEFAULT_LEVEL, _block_level(files, other_bytes)) if level is None else (level, level)
    waiting: deque[tuple[int, int, Future[bytes | bytearray]]] = deque()
    for job in _jobs(files, *levels):
        waiting.append((job.file, job.size, pool.submit(job.run)))
        while len(waiting) > 4 * cores() or sum(size for _, size, _ in waiting) > _MAX_WAITING:
            file, _, future = waiting.popleft()
            yield file, future.result()
    yield from ((file, future.result()) for file, _, future in waiting)
