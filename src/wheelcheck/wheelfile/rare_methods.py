"""This module decompresses bzip2 and LZMA members. pip installs them, though hardly any tool writes them."""

from __future__ import annotations

import bz2
import lzma
from collections.abc import Iterator
from itertools import chain

_STEP = 1 << 20
_MAX_DICTIONARY = 256 << 20


def decompress(packed: Iterator[bytes], *, bzip2: bool, size: int) -> Iterator[bytes]:
    """Yield the content of a member of `size` bytes. Damaged data raises OSError or ValueError."""
    decompressor: bz2.BZ2Decompressor | lzma.LZMADecompressor
    if bzip2:
        decompressor = bz2.BZ2Decompressor()
    else:
        # Zip's header is four bytes and the five property bytes; the .lzma container wants those and the size.
        first = next(packed, b"")
        packed = chain((first[4:9] + b"\xff" * 8 + first[9:],), packed)
        decompressor = lzma.LZMADecompressor(lzma.FORMAT_ALONE, memlimit=_MAX_DICTIONARY)
    try:
        for data in packed:
            while not decompressor.eof and size > 0 and (data or not decompressor.needs_input):
                chunk = decompressor.decompress(data, _STEP)
                # The decompressor keeps the input that it has not used yet.
                data = b""
                size -= len(chunk)
                yield chunk
    except lzma.LZMAError as error:
        raise ValueError(error) from None
