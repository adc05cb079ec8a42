"""The direct imports of one binary."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path

from wheelcheck.binary import read_binary
from wheelcheck.binary.base import FormatError
from wheelcheck.errors import InputError
from wheelcheck.wheelfile.archive import LocalFile


def needed(path: Path) -> list[str]:
    try:
        with closing(LocalFile(path)) as image:
            return sorted({entry.library for part in read_binary(image) for entry in part.imports}, key=str.lower)
    except FormatError as error:
        raise InputError(path, str(error)) from None
