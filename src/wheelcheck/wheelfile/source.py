"""This module defines where an archive's bytes come from, and has the source for a local file."""

from __future__ import annotations

import io
import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar, Protocol

from wheelcheck.errors import InputError, describe

MAX_OPEN_FILES = 16


class ByteSource(Protocol):
    """A byte source gives random access to a local or remote file."""

    size: int
    verified: bool
    """This is False where no hash covers the bytes as a whole, so that members must be checked against RECORD."""

    def read(self, offset: int, size: int) -> bytes: ...

    def prefetch(self, spans: Iterable[tuple[int, int]]) -> None:
        """Announce that these ranges, each a start and an end, will be read."""

    def distrust(self) -> None:
        """Drop any copy of the bytes, because some turned out to be damaged."""

    def close(self) -> None: ...


class LocalFile:
    """This source reads a file on disk.

    A run may read more wheels than a process can keep open. So only the files that were opened last stay open, and any
    other is opened again when it is read.
    """

    verified = True
    _opened: ClassVar[dict[LocalFile, None]] = {}
    _opened_lock = threading.Lock()

    def __init__(self, path: Path) -> None:
        self._label = path
        self._path = path.absolute()
        self._lock = threading.Lock()
        self._file: io.FileIO | None = None
        try:
            if path.exists() and not path.is_file():
                raise InputError(path, "is not a regular file")
            status = path.stat()
        except OSError as error:
            raise InputError(path, describe(error)) from None
        self.size = status.st_size
        self._modified = status.st_mtime_ns

    def read(self, offset: int, size: int) -> bytes:
        try:
            with self._lock:
                was_open = self._file is not None
                if self._file is None:
                    self._file = self._open()
                self._file.seek(offset)
                data = self._file.read(size)
        except OSError as error:
            raise InputError(self._label, describe(error)) from None
        if not was_open:
            self._make_room()
        return data

    def _open(self) -> io.FileIO:
        file = io.FileIO(self._path)
        status = os.fstat(file.fileno())
        if (status.st_size, status.st_mtime_ns) != (self.size, self._modified):
            file.close()
            raise InputError(self._label, "changed while it was being read")
        with self._opened_lock:
            self._opened[self] = None
        return file

    def _make_room(self) -> None:
        """Close the oldest files beyond the limit. The caller must not hold its own lock, since this takes theirs."""
        with self._opened_lock:
            surplus = list(self._opened)[:-MAX_OPEN_FILES]
        for source in surplus:
            source.close()

    def prefetch(self, spans: Iterable[tuple[int, int]]) -> None:
        """Do nothing, since local bytes need no fetching."""

    def distrust(self) -> None:
        """Do nothing, since there is no copy."""

    def close(self) -> None:
        with self._lock, self._opened_lock:
            self._opened.pop(self, None)
            if self._file:
                self._file.close()
                self._file = None
