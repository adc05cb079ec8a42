"""This module prepares stdout and stderr, so that losing one of them does not change the exit code."""

from __future__ import annotations

import errno
import io
import os
import sys
from typing import Any, TextIO


class _Pipe(io.FileIO):
    """A stream that discards its output once the reader has left, as `head` does."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # Windows reports a closed pipe as EINVAL.
            if error.errno not in (errno.EPIPE, errno.EINVAL):
                raise
            return len(data)


def _prepared(stream: TextIO | None) -> TextIO:
    """Return a stream that fails neither on a closed pipe nor on a character that its encoding lacks."""
    if stream is None:
        return open(os.devnull, "w", encoding="utf-8", errors="backslashreplace")
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    if stream.isatty():
        stream.reconfigure(errors="backslashreplace")
        return stream
    pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(pipe, stream.encoding, "backslashreplace", line_buffering=True)


def prepare_streams() -> None:
    sys.stdout, sys.stderr = _prepared(sys.stdout), _prepared(sys.stderr)
