"""The disk cache. Entries appear whole, carry a checksum, and may vanish at any time."""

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
_PIECE = re.compile(r"\d+-\d+-\d+|\.?[0-9a-f]{12}\.part")


class Cache:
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
        """A folder that lasts for this run, for downloads that the cache cannot take."""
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
        """Where the entry for `key` belongs. The key is hashed, so it may be any text."""
        return self.root / area / hashlib.sha256(key.encode("utf-8", "replace")).hexdigest()[:40]

    def _value_path(self, area: str, key: str) -> Path:
        return self.place(area, f"{__version__} {sys.implementation.cache_tag} {key}").with_suffix(_VALUE_SUFFIX)

    def has(self, area: str, key: str) -> bool:
        """A hint: the entry may be damaged, or gone by the time it is read."""
        return self._enabled and os.path.exists(self._value_path(area, key))

    def get(self, area: str, key: str) -> Any:
        """The stored value, or None if it is absent or damaged."""
        if not self._enabled:
            return None
        path = self._value_path(area, key)
        if (data := _checked_content(path)) is None:
            return None
        self.used(path)
        try:
            return marshal.loads(data)
        except (ValueError, EOFError, TypeError):
            return None

    def put(self, area: str, key: str, value: Any) -> None:
        """Store plain data. A cache that cannot be written is only slower."""
        if self._enabled:
            data = marshal.dumps(value)
            with suppress(InputError), replacing(self._value_path(area, key), durable=False) as sink:
                sink.writelines((zlib.crc32(data).to_bytes(4), data))
            self.grew = True

    @staticmethod
    def used(path: Path) -> None:
        with suppress(OSError):
            os.utime(path)

    def entries(self) -> list[tuple[float, int, Path]]:
        """Last use, size and path of every entry, oldest first."""
        found = []
        for area in AREAS:
            for entry in _own_files(self.root / area):
                with suppress(OSError):
                    status = entry.stat()
                    found.append((status.st_mtime, status.st_size, Path(entry)))
        return sorted(found)

    def prune(self, limit: int) -> int:
        """Remove the entries that were used longest ago until `limit` holds. Returns the bytes freed."""
        entries = self.entries()
        excess, freed = sum(size for _, size, _ in entries) - limit, 0
        for used, size, path in entries:
            # Another run may still be writing a recent partial file.
            if used < time.time() - _ABANDONED_AFTER if path.suffix == ".part" else freed < excess:
                with suppress(OSError):
                    path.unlink()
                    freed += size
                    if _KEY.fullmatch(path.parent.name):
                        path.parent.rmdir()
        return freed

    def close(self) -> None:
        if "_temporary" in vars(self):
            self._temporary.cleanup()
        if self._enabled and self.grew:
            self.prune(size_limit())


def _checked_content(path: Path) -> memoryview | None:
    try:
        data = memoryview(path.read_bytes())
    except OSError:
        return None
    return data[4:] if zlib.crc32(data[4:]).to_bytes(4) == data[:4] else None


def _listing(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if not entry.is_symlink()]
    except OSError:
        return []


def _own_files(area: Path) -> Iterator[os.DirEntry[str]]:
    for entry in _listing(area):
        if entry.is_dir():
            if area.name == "wheels" and _KEY.fullmatch(entry.name):
                yield from (piece for piece in _listing(entry.path) if _PIECE.fullmatch(piece.name))
        # Values of version 0.1 have no suffix, and are known by their checksum.
        elif _VALUE.fullmatch(entry.name) or (_KEY.fullmatch(entry.name) and _checked_content(Path(entry))):
            yield entry


def size_limit() -> int:
    text = os.environ.get("WHEELCHECK_CACHE_LIMIT")
    return parse_size(text, "WHEELCHECK_CACHE_LIMIT=") if text else _DEFAULT_LIMIT
