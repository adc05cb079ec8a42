"""The direct imports of one binary: listing them, and renaming them."""

from __future__ import annotations

import os
import shutil
import sys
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


def _copy_owner_and_mode(original: Path, copy: Path) -> None:
    """Give the copy the original's owner, mode and extended attributes, or raise if the owner cannot be kept."""
    wanted, present = original.stat(), copy.stat()
    if sys.platform != "win32" and (wanted.st_uid, wanted.st_gid) != (present.st_uid, present.st_gid):
        try:
            os.chown(copy, wanted.st_uid, wanted.st_gid)
        except PermissionError:
            raise InputError(original, "would change its owner or group; edit a copy of your own") from None
    # This comes second, since a change of owner clears the setuid bit and a program's capabilities.
    shutil.copystat(original, copy)
    os.utime(copy)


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
            copy = Path(folder, real.name)
            shutil.copyfile(real, copy)
            edit_binary(copy, binary, Edit(renames))
            _copy_owner_and_mode(real, copy)
            os.replace(copy, real)
    except FormatError as error:
        raise InputError(path, str(error)) from None
    except OSError as error:
        raise InputError(path, f"cannot be written: {describe(error)}") from None
