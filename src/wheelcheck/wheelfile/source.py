"""Where an archive's bytes come from, and the source for a local file."""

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
    size: int
    verified: bool
    """False where no hash covers the bytes as a whole, so that members must be checked against RECORD."""

    def read(self, offset: int, size: int) -> bytes: ...

    def prefetch(self, spans: Iterable[tuple[int, int]]) -> None: ...

    def distrust(self) -> None:
        """Some bytes turned out to be damaged, so no copy of them may be kept."""

    def close(self) -> None: ...


class LocalFile:
    """Only the files that were opened last stay open. Any other is opened again when it is read."""

    verified = True
    _opened: ClassVar[dict[LocalFile, None]] = {}
    _opened_lock = threading.Lock()

    def __init__(self, path: Path) -> None:
        self._label, self._path = path, path.absolute()
        self._lock = threading.Lock()
        self._file: io.FileIO | None = None
        try:
            if path.exists() and not path.is_file():
                raise InputError(path, "is not a regular file")
            status = path.stat()
        except OSError as error:
            raise InputError(path, describe(error)) from None
        self.size, self._modified = status.st_size, status.st_mtime_ns

    def read(self, offset: int, size: int) -> bytes:
        try:
            with self._lock:
                was_open = self._file is not None
                file = self._file = self._file or self._open()
                file.seek(offset)
                data = file.read(size)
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
        with self._opened_lock:
            surplus = list(self._opened)[:-MAX_OPEN_FILES]
        for source in surplus:
            source.close()

    def prefetch(self, spans: Iterable[tuple[int, int]]) -> None:
        """Local bytes are at hand already."""

    def distrust(self) -> None:
        """There is no copy."""

    def close(self) -> None:
        with self._lock, self._opened_lock:
            self._opened.pop(self, None)
            if self._file:
                self._file.close()
                self._file = None
