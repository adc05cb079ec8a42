"""This module picks the fastest zlib that is installed."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import zlib
else:
    try:
        from zlib_ng import zlib_ng as zlib
    except ImportError:
        import zlib

__all__ = ["RAW", "zlib"]

RAW = -15
"""This value of `wbits` selects a deflate stream without a header, as in a zip archive."""
