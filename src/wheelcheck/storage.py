"""This module reads users' text files, and writes files whole or not at all."""

from __future__ import annotations

import io
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from wheelcheck.errors import InputError, describe


def decode(data: bytes) -> str:
    """Decode text as editors and shells save it: UTF-8 or UTF-16, with or without a BOM, and with any line ends.

    Stray bytes become U+FFFD, so that an accent in a comment does no harm.
    """
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "replace").read()


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise InputError(path, describe(error)) from None


def short_path(path: Path) -> str:
    """Name a file for a report: from the working folder if it lies below that, and else in full."""
    if path.is_relative_to(Path.cwd()):
        return str(path.relative_to(Path.cwd()))
    return str(path)


def check_owner(path: Path, project: Path, advice: str) -> None:
    """Refuse a settings file that a search upwards from the folder `project` found, if a stranger owns it.

    Anybody can leave a file in a shared folder such as /tmp, and settings can run programs and choose indexes.
    The owner of `project` is trusted, because a job in a container often works in a checkout of another account.
    """
    if sys.platform == "win32":
        from wheelcheck.windows_owners import owner_of, trusted_owners

        trusted = {*trusted_owners(), owner_of(project)}
        owners = {owner_of(path)}
    else:
        trusted = {"0", str(os.geteuid()), str(project.stat().st_uid)}
        if os.geteuid() == 0:
            trusted.add(os.environ.get("SUDO_UID", "0"))
        # Whoever owns a link chooses what it leads to.
        owners = {str(path.lstat().st_uid), str(path.stat().st_uid)}
    strangers = owners - trusted
    if strangers:
        raise InputError(path, f"belongs to another user ({min(strangers)}), so it is not trusted; {advice}")


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only when the block ends without an error.

    If it is `durable`, its content reaches the disk first.
    """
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


def write_output(path: Path, data: bytes) -> None:
    """Write where a user points. A file is replaced whole, behind any link; a device or a pipe is written into."""
    try:
        descriptor = _descriptor(path)
        if descriptor is not None:
            # Opening it anew would truncate a log that the shell appends to.
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        elif path.exists() and not path.is_file():
            path.write_bytes(data)
        else:
            with replacing(Path(os.path.realpath(path)), durable=False) as sink:
                sink.write(data)
    except BrokenPipeError:
        # The reader has seen all that it wanted.
        return
    except OSError as error:
        raise InputError(path, f"cannot be written: {describe(error)}") from None


def check_output(path: Path) -> None:
    """Raise now what `write_output` would raise once the work is done, as far as that can be foreseen."""
    if _descriptor(path) is not None:
        return
    if os.path.isdir(path):
        raise InputError(path, "cannot be written: it is a folder")
    if os.path.exists(path) and not os.path.isfile(path):
        return
    folder = _nearest_existing_parent(path)
    if not os.path.isdir(folder):
        raise InputError(path, f"cannot be written: {folder} is not a folder")
    if not os.access(folder, os.W_OK):
        raise InputError(path, f"cannot be written: {folder} is read-only")


def _nearest_existing_parent(path: Path) -> Path:
    for parent in Path(os.path.realpath(path)).parents:
        if os.path.exists(parent):
            return parent
    return path


def _descriptor(path: Path) -> int | None:
    """Return the file descriptor that a name such as /dev/stdout stands for, or None for any other path."""
    if numbered := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d{1,9})", str(path)):
        return int(numbered[1])
    return {"/dev/stdout": 1, "/dev/stderr": 2}.get(str(path))
