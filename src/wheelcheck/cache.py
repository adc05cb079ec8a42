"""This module is the disk cache. Its entries appear whole, carry a checksum, and may vanish at any time."""

from __future__ import annotations

import hashlib
import marshal
import os
import re
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wheelcheck.errors import InputError
from wheelcheck.quantities import parse_size
from wheelcheck.storage import replacing
from wheelcheck.version import __version__

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

AREAS = ("binaries", "sources", "pages", "metadata", "wheels")
_DEFAULT_LIMIT = 10 * 10**9
_ABANDONED_AFTER = 24 * 3600
# The folder may be shared with other files, so only these names are ever counted or removed.
_VALUE_SUFFIX = ".wheelcheck"
_KEY = re.compile(r"[0-9a-f]{40}")
_VALUE = re.compile(r"[0-9a-f]{40}\.wheelcheck|\.?[0-9a-f]{12}\.part")
_RANGE = re.compile(r"\d+-\d+-\d+|\.?[0-9a-f]{12}\.part")


class Cache:
    """The cache stores plain Python data by area and key. A disabled cache stores nothing beyond the run."""

    def __init__(self, folder: Path | None = None, *, enabled: bool = True) -> None:
        self._folder = folder
        self._enabled = enabled
        self.grew = False
        """Whether this run has added to it, so that it is pruned at the end."""

    @cached_property
    def _temporary(self) -> TemporaryDirectory[str]:
        import tempfile

        return tempfile.TemporaryDirectory(prefix="wheelcheck-", ignore_cleanup_errors=True)

    @property
    def scratch(self) -> Path:
        """Return a folder that lasts for this run, for downloads that the cache cannot take."""
        return Path(self._temporary.name)

    @cached_property
    def root(self) -> Path:
        if not self._enabled:
            return self.scratch
        if chosen := self._folder or os.environ.get("WHEELCHECK_CACHE_DIR"):
            return Path(os.path.expanduser(chosen))
        if xdg := os.environ.get("XDG_CACHE_HOME"):
            return Path(xdg, "wheelcheck")
        from platformdirs import user_cache_path

        return user_cache_path("wheelcheck", appauthor=False)

    def place(self, area: str, key: str) -> Path:
        """Return the path where the entry for `key` belongs. The key is hashed, so it may be any text."""
        return self.root / area / hashlib.sha256(key.encode("utf-8", "replace")).hexdigest()[:40]

    def _value_path(self, area: str, key: str) -> Path:
        """Return the file of a value. Each version of wheelcheck and Python has its own, since formats change."""
        return self.place(area, f"{__version__} {sys.implementation.cache_tag} {key}").with_suffix(_VALUE_SUFFIX)

    def has(self, area: str, key: str) -> bool:
        """Tell whether there is an entry. This is only a hint: it may be damaged, or gone when it is read."""
        return self._enabled and os.path.exists(self._value_path(area, key))

    def get(self, area: str, key: str) -> Any:
        """Return the stored value, or None if it is absent or damaged."""
        if not self._enabled:
            return None
        path = self._value_path(area, key)
        data = _checked_content(path)
        if data is None:
            return None
        self.used(path)
        try:
            return marshal.loads(data)
        except (ValueError, EOFError, TypeError):
            return None

    def put(self, area: str, key: str, value: Any) -> None:
        """Store plain data. A failure to write is ignored, since it only makes a later run slower."""
        if self._enabled:
            data = marshal.dumps(value)
            with suppress(InputError), replacing(self._value_path(area, key), durable=False) as sink:
                sink.writelines((zlib.crc32(data).to_bytes(4), data))
            self.grew = True

    @staticmethod
    def used(path: Path) -> None:
        """Mark an entry as just used, so that it is pruned last."""
        with suppress(OSError):
            os.utime(path)

    def entries(self) -> list[tuple[float, int, Path]]:
        """Return the time of last use, the size and the path of every entry, the oldest first."""
        found = []
        for area in AREAS:
            for entry in _own_files(self.root / area):
                with suppress(OSError):
                    status = entry.stat()
                    found.append((status.st_mtime, status.st_size, Path(entry)))
        return sorted(found)

    def prune(self, limit: int) -> int:
        """Remove the entries that were used longest ago, until at most `limit` bytes remain. Return the bytes freed."""
        entries = self.entries()
        excess = sum(size for _, size, _ in entries) - limit
        freed = 0
        for last_used, size, path in entries:
            if path.suffix == ".part":
                # Another run may still be writing a recent partial file.
                should_remove = last_used < time.time() - _ABANDONED_AFTER
            else:
                should_remove = freed < excess
            if not should_remove:
                continue
            with suppress(OSError):
                path.unlink()
                freed += size
                # The folder of a wheel's ranges goes with the last of them. Until then, this fails.
                if _KEY.fullmatch(path.parent.name):
                    path.parent.rmdir()
        return freed

    def close(self) -> None:
        if "_temporary" in vars(self):
            self._temporary.cleanup()
        if self._enabled and self.grew:
            self.prune(size_limit())


def _checked_content(path: Path) -> memoryview | None:
    """Return a file's content after its leading CRC, or None if the file is absent or the CRC is wrong."""
    try:
        data = memoryview(path.read_bytes())
    except OSError:
        return None
    checksum, content = data[:4], data[4:]
    if zlib.crc32(content).to_bytes(4) != checksum:
        return None
    return content


def _listing(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if not entry.is_symlink()]
    except OSError:
        return []


def _own_files(area: Path) -> Iterator[os.DirEntry[str]]:
    """Yield the files in an area that wheelcheck wrote."""
    for entry in _listing(area):
        if entry.is_dir():
            if area.name == "wheels" and _KEY.fullmatch(entry.name):
                for file in _listing(entry.path):
                    if _RANGE.fullmatch(file.name):
                        yield file
        # Values of version 0.1 have no suffix, and are known by their checksum.
        elif _VALUE.fullmatch(entry.name) or (_KEY.fullmatch(entry.name) and _checked_content(Path(entry))):
            yield entry


def size_limit() -> int:
    """Return the number of bytes that the cache may hold."""
    text = os.environ.get("WHEELCHECK_CACHE_LIMIT")
    if not text:
        return _DEFAULT_LIMIT
    return parse_size(text, "WHEELCHECK_CACHE_LIMIT=")
