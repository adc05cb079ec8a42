"""The disk cache. Entries appear whole, carry a checksum, and may vanish at any time."""

from __future__ import annotations

import hashlib
import marshal
import os
import re
import sys
import time
import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from wheelcheck.errors import InputError, UsageError
from wheelcheck.storage import replacing
from wheelcheck.version import __version__

AREAS = ("binaries", "sources", "pages", "metadata", "wheels")
_DEFAULT_LIMIT = "10GB"
_ABANDONED_AFTER = 24 * 3600


class Cache:
    def __init__(self, folder: Path | None = None, *, enabled: bool = True) -> None:
        self._folder = folder
        self._enabled = enabled
        self._grew = False

    @cached_property
    def root(self) -> Path:
        if not self._enabled:
            import tempfile

            return Path(tempfile.mkdtemp(prefix="wheelcheck-"))
        if chosen := self._folder or os.environ.get("WHEELCHECK_CACHE_DIR"):
            return Path(chosen)
        if xdg := os.environ.get("XDG_CACHE_HOME"):
            return Path(xdg, "wheelcheck")
        from platformdirs import user_cache_path

        return user_cache_path("wheelcheck", appauthor=False)

    def place(self, area: str, key: str) -> Path:
        """Where the entry for `key` belongs. The key is hashed, so it may be any text."""
        return self.root / area / hashlib.sha256(key.encode("utf-8", "replace")).hexdigest()[:40]

    def _value_path(self, area: str, key: str) -> Path:
        return self.place(area, f"{__version__} {sys.implementation.cache_tag} {key}")

    def has(self, area: str, key: str) -> bool:
        """A hint: the entry may be damaged, or gone by the time it is read."""
        return self._enabled and os.path.exists(self._value_path(area, key))

    def get(self, area: str, key: str) -> Any:
        """The stored value, or None if it is absent or damaged."""
        if not self._enabled:
            return None
        path = self._value_path(area, key)
        try:
            data = memoryview(path.read_bytes())
            if zlib.crc32(data[4:]).to_bytes(4) != data[:4]:
                return None
            self.used(path)
            return marshal.loads(data[4:])
        except (OSError, ValueError, EOFError, TypeError):
            return None

    def put(self, area: str, key: str, value: Any) -> None:
        """Store plain data. A cache that cannot be written is only slower."""
        if self._enabled:
            data = marshal.dumps(value)
            with suppress(InputError), replacing(self._value_path(area, key), durable=False) as sink:
                sink.writelines((zlib.crc32(data).to_bytes(4), data))
            self.grew()

    def grew(self) -> None:
        self._grew = True

    @staticmethod
    def used(path: Path) -> None:
        with suppress(OSError):
            os.utime(path)

    def entries(self) -> list[tuple[float, int, Path]]:
        """Last use, size and path of every entry, oldest first."""
        found = []
        for area in AREAS:
            for folder, _, names in os.walk(self.root / area):
                for name in names:
                    with suppress(OSError):
                        status = (path := Path(folder, name)).stat()
                        found.append((status.st_mtime, status.st_size, path))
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
        return freed

    def close(self) -> None:
        if not self._enabled and "root" in vars(self):
            import shutil

            shutil.rmtree(self.root, ignore_errors=True)
        elif self._grew:
            self.prune(size_limit())


def size_limit() -> int:
    text = os.environ.get("WHEELCHECK_CACHE_LIMIT") or _DEFAULT_LIMIT
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT]?)B?", text.strip().upper())
    if not match:
        raise UsageError(f"WHEELCHECK_CACHE_LIMIT={text} is not a size such as 500MB or 10GB")
    return int(float(match[1]) * 1000 ** " KMGT".index(match[2] or " "))
