"""This module keeps the memory of this process small."""

import sys
from contextlib import suppress


def release_freed_memory() -> None:
    """Make glibc give back the buffers that threads have freed. Python's own objects would never reuse them."""
    if sys.platform == "linux":
        # musl has no such function, and needs none.
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).malloc_trim(0)
