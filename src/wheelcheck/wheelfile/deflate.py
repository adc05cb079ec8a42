"""The fastest zlib at hand, and compression on all cores."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from wheelcheck.tuning import cores

if TYPE_CHECKING:
    import zlib
    from concurrent.futures import Executor, Future
else:
    try:
        from zlib_ng import zlib_ng as zlib
    except ImportError:
        import zlib

__all__ = ["RAW", "deflate", "level_for", "zlib"]

RAW = -15
_WINDOW = 1 << 15
# Shorter runs of symbols than the default's follow a binary's changing content more closely.
_MEMORY_LEVEL = 7
_LAST_BLOCK = b"\x03\x00"


def level_for(share: float) -> int:
    """The quickest level that keeps a wheel within 1% of what zlib's default gives, if this share is compressed anew.

    On binaries, zlib-ng's levels 6 and 7 give up to 3% and 2.2% more than that, and its level 9 a little less.
    """
    return 6 if not hasattr(zlib, "ZLIBNG_VERSION") or share < 0.27 else 7 if share < 0.44 else 9


def _deflate_block(block: bytes, history: bytes, level: int) -> bytes:
    compressor = zlib.compressobj(level, zlib.DEFLATED, RAW, _MEMORY_LEVEL, zdict=history)
    return compressor.compress(block) + compressor.flush(zlib.Z_SYNC_FLUSH)


def deflate(files: Iterable[Iterable[bytes]], level: int, pool: Executor) -> Iterator[bytes]:
    """A raw deflate stream for the blocks of each file, with b"" after it.

    Each block is compressed apart, so the bytes do not depend on the number of cores.
    """
    pending: deque[Future[bytes] | None] = deque()

    def oldest() -> tuple[bytes, ...]:
        return (future.result(),) if (future := pending.popleft()) else (_LAST_BLOCK, b"")

    for blocks in files:
        history = b""
        for block in blocks:
            pending.append(pool.submit(_deflate_block, block, history, level))
            history = block[-_WINDOW:]
            while len(pending) > 3 * cores():
                yield from oldest()
        pending.append(None)
    while pending:
        yield from oldest()
