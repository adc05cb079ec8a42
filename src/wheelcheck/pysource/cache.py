"""This module keeps notes on Python files by their content, in memory for one run and on disk for whole wheels."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Any

from wheelcheck.cache import Cache
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.pysource.mentions import Span
from wheelcheck.wheelfile.zip_format import Member

_NOTES_VERSION = 17
"""This is part of the cache's keys. Raise it when anything that `Sources` notes changes its form or value."""
_FEWEST_FILES_TO_STORE = 20

Notes = dict[str | Span, Any]
"""The notes on a file are plain data, by question: its outline, the spans that hold a word, a span's definitions."""


def content_key(file: File) -> object:
    """Returns a key that is equal for the same member of two wheels."""
    content = file.content
    if isinstance(content, Member):
        return file.name, content.crc, content.size
    return file


@dataclass
class _Entry:
    """One entry of the disk cache holds the notes on all sources of a distribution. A release's wheels may share it."""

    listing: tuple[object, ...]
    key: str | None = None
    """This is None if the notes are not worth storing."""
    changed: bool = False


class SourceCache:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._by_file: dict[File, Notes] = {}
        self._by_content: dict[object, Notes] = {}
        self._entries: dict[Distribution, _Entry] = {}
        self._by_listing: dict[tuple[object, ...], _Entry] = {}

    def on(self, file: File) -> Notes:
        if file not in self._by_file:
            self.open(file.owner)
            self._by_file[file] = self._by_content.setdefault(content_key(file), {})
        return self._by_file[file]

    def open(self, distribution: Distribution, digest: str = "") -> None:
        """Reads the stored notes on a distribution.

        The wheel under audit has been read, and is known by the `digest` of its sources. A dependency is known by the
        names, sizes and CRCs that its archive lists.
        """
        if distribution in self._entries:
            return
        listing = tuple(map(content_key, distribution.python_files))
        if listing not in self._by_listing:
            self._by_listing[listing] = self._read_entry(listing, digest)
        self._entries[distribution] = self._by_listing[listing]

    def _read_entry(self, listing: tuple[object, ...], digest: str) -> _Entry:
        is_archived = all(isinstance(content, tuple) for content in listing)
        if len(listing) < _FEWEST_FILES_TO_STORE or not is_archived:
            return _Entry(listing)
        key = f"{_NOTES_VERSION} {hashlib.sha256(repr(listing).encode()).hexdigest()} {digest}"
        stored = self._cache.get("sources", key) or ()
        for content, notes in zip(listing, stored, strict=False):
            self._by_content.setdefault(content, notes)
        return _Entry(listing, key)

    def add(self, file: File, question: str | Span, answer: Any) -> None:
        self.on(file)[question] = answer
        self._entries[file.owner].changed = True

    def save(self) -> None:
        for entry in self._by_listing.values():
            if entry.changed and entry.key:
                notes = [self._by_content.get(content, {}) for content in entry.listing]
                self._cache.put("sources", entry.key, notes)
            entry.changed = False
