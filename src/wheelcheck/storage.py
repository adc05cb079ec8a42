"""Reading users' text files, and writing files whole or not at all."""

from __future__ import annotations

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from wheelcheck.errors import InputError, describe

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path) -> str:
    """A text file as editors and shells save it: UTF-8 or UTF-16, with or without a BOM, any line ends."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(path, describe(error)) from None
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(path, f"line {line} is neither UTF-8 nor UTF-16 text; save the file as UTF-8") from None


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only when the block ends without an error."""
    # The suffix keeps what a kill leaves behind out of any `*.whl`.
    scratch = path.with_name(f".{os.urandom(6).hex()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with scratch.open("xb", buffering=1 << 20) as sink:
            yield sink
            if durable:
                sink.flush()
                os.fsync(sink.fileno())
        os.replace(scratch, path)
    except OSError as error:
        raise InputError(path, f"cannot be written: {describe(error)}") from None
    finally:
        with suppress(OSError):
            scratch.unlink()
