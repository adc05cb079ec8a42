"""Settings for a process that is wheelcheck's own. The API leaves its caller's process alone."""

import gc
import os
import sys

_MAX_WORKERS = 8


def cores() -> int:
    return min(os.cpu_count() or 1, _MAX_WORKERS)


def tune_interpreter() -> None:
    # Nearly all that a run allocates lives to its end, so collecting often only costs time.
    gc.set_threshold(2_000_000, 20, 20)
    # The threads that inflate need the interpreter's lock for an instant after each chunk, and must not wait long.
    sys.setswitchinterval(0.00002)
