"""This module tunes a process that is wheelcheck's own for speed. The API leaves its caller's process alone."""

import gc
import os
import sys
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
_MAX_WORKERS = 8


def cores() -> int:
    """Return how many threads or processes may work at once."""
    return min(os.cpu_count() or 1, _MAX_WORKERS)


def tune_interpreter() -> None:
    # Nearly all that a run allocates lives to its end, so collecting often only costs time.
    gc.set_threshold(2_000_000, 20, 20)
    # The threads that inflate need the interpreter's lock for an instant after each chunk, and must not wait long.
    sys.setswitchinterval(0.00002)


def with_room_for_frames(work: Callable[[], T]) -> T:
    """Call `work` so that deep recursion inside it stays quick.

    CPython maps and unmaps memory whenever a call crosses the end of its 16 kB chunk of frames, as recursion does.
    This frame claims to need 1 MB, so it gets a chunk of 2 MB, and all frames below it fit into the rest.
    """
    return work()


with_room_for_frames.__code__ = with_room_for_frames.__code__.replace(co_stacksize=1 << 17)
