"""This module lists and renames the direct imports of one binary."""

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
    """Return the names of the libraries that any slice of the binary imports."""
    names = set()
    for binary in _read(path):
        for entry in binary.imports:
            names.add(entry.library)
    return sorted(names, key=str.lower)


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


def _checked_renames(path: Path, binary: Binary, changes: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the new name for each old one as the binary spells it. Raise for a change that makes no sense."""
    names = needed(path)
    # Only Windows ignores case.
    fold = str.lower if binary.format == WINDOWS.binary_format else str
    renames: dict[str, str] = {}
    for old, new in changes:
        spellings = [name for name in names if fold(name) == fold(old)]
        if not spellings:
            raise UsageError(f"{path} does not need {old}; it needs {', '.join(names) or 'nothing'}")
        if spellings[0] in renames or fold(new) in map(fold, renames.values()):
            raise UsageError(f"-change {old} {new} repeats a name of an earlier change")
        if fold(new) in ("", fold(old)):
            raise UsageError(f"-change {old} needs a new name")
        renames |= dict.fromkeys(spellings, new)
    return renames


def replace_needed(path: Path, changes: Iterable[tuple[str, str]]) -> None:
    """Rename imports, each from an old name to a new one. The file is replaced whole, or stays as it was."""
    binary = _read(path)[0]
    renames = _checked_renames(path, binary, changes)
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
