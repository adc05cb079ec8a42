"""This process's memory."""

import sys
from contextlib import suppress


def release_freed_memory() -> None:
    """glibc keeps the buffers that threads have freed, and Python's objects, which lie elsewhere, never reuse them."""
    if sys.platform == "linux":
        # musl has no such function, and needs none.
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).malloc_trim(0)
