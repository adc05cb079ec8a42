"""The fastest zlib at hand, and compression on all cores."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import zlib
    from concurrent.futures import Executor, Future
else:
    try:
        from zlib_ng import zlib_ng as zlib
    except ImportError:
        import zlib

__all__ = ["RAW", "deflate", "zlib"]

RAW = -15
_WINDOW = 1 << 15
_LEVEL = 6
_BLOCKS_IN_FLIGHT = 16
_LAST_BLOCK = b"\x03\x00"


def _deflate_block(block: bytes, history: bytes) -> bytes:
    compressor = zlib.compressobj(_LEVEL, zlib.DEFLATED, RAW, zdict=history)
    return compressor.compress(block) + compressor.flush(zlib.Z_SYNC_FLUSH)


def deflate(blocks: Iterable[bytes], pool: Executor) -> Iterator[bytes]:
    """One raw deflate stream. Each block is compressed apart, so the bytes do not depend on the number of cores."""
    pending: deque[Future[bytes]] = deque()
    history = b""
    for block in blocks:
        pending.append(pool.submit(_deflate_block, block, history))
        history = block[-_WINDOW:]
        if len(pending) >= _BLOCKS_IN_FLIGHT:
            yield pending.popleft().result()
    for future in pending:
        yield future.result()
    yield _LAST_BLOCK
