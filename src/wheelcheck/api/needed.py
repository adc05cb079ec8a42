"""The direct imports of one binary: listing them, and renaming them."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from wheelcheck.binary import edit_binary, read_binary
from wheelcheck.binary.base import Binary, FormatError
from wheelcheck.binary.edit import Edit
from wheelcheck.errors import InputError, UsageError, describe
from wheelcheck.target.platforms import WINDOWS
from wheelcheck.wheelfile.source import LocalFile


def _read(path: Path) -> tuple[Binary, ...]:
    try:
        with closing(LocalFile(path)) as image:
            return read_binary(image)
    except FormatError as error:
        raise InputError(path, str(error)) from None


def needed(path: Path) -> list[str]:
    return sorted({entry.library for part in _read(path) for entry in part.imports}, key=str.lower)


def replace_needed(path: Path, changes: Iterable[tuple[str, str]]) -> None:
    """Rename imports, each from an old name to a new one. The file is replaced whole, or stays as it was."""
    binary, names, renames = _read(path)[0], needed(path), dict[str, str]()
    fold = str.lower if binary.format == WINDOWS.binary_format else str
    for old, new in changes:
        if not (spellings := [name for name in names if fold(name) == fold(old)]):
            raise UsageError(f"{path} does not need {old}; it needs {', '.join(names) or 'nothing'}")
        if spellings[0] in renames or fold(new) in map(fold, renames.values()):
            raise UsageError(f"-change {old} {new} repeats a name of an earlier change")
        if fold(new) in ("", fold(old)):
            raise UsageError(f"-change {old} needs a new name")
        renames |= dict.fromkeys(spellings, new)
    real = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=real.parent) as folder:
            edit_binary(copy := Path(shutil.copy(real, folder)), binary, Edit(renames))
            os.replace(copy, real)
    except FormatError as error:
        raise InputError(path, str(error)) from None
    except OSError as error:
        raise InputError(path, f"cannot be written: {describe(error)}") from None
