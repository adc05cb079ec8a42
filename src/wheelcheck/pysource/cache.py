"""What has been found out about Python files, kept by their content: for one run, and on disk for a whole wheel."""

from __future__ import annotations

import hashlib
from typing import Any

from wheelcheck.cache import Cache
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.pysource.mentions import Span
from wheelcheck.wheelfile.zip_format import Member

_NOTES_VERSION = 15
"""This is part of the cache's keys. Raise it when anything that `Sources` notes changes its form or value."""
_CACHED_FROM = 20

Notes = dict[str | Span, Any]
"""Plain data, by question: the outline, the spans that hold a word, and the definitions in a span."""


def content_key(file: File) -> object:
    content = file.content
    return (file.name, content.crc, content.size) if isinstance(content, Member) else file


class _Volume:
    """The notes on all the sources of a distribution. The wheels of one release often share one."""

    def __init__(self, listing: tuple[object, ...], key: str) -> None:
        self.listing, self.key = listing, key
        self.changed = False


class SourceCache:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._by_file: dict[File, Notes] = {}
        self._by_content: dict[object, Notes] = {}
        self._volumes: dict[Distribution, _Volume] = {}
        self._by_listing: dict[tuple[object, ...], _Volume] = {}

    def on(self, file: File) -> Notes:
        if file not in self._by_file:
            self.open(file.owner)
            self._by_file[file] = self._by_content.setdefault(content_key(file), {})
        return self._by_file[file]

    def open(self, distribution: Distribution, digest: str = "") -> _Volume:
        """Sources that have been read are recalled by their `digest`, and others by what the archive says of them."""
        if distribution not in self._volumes:
            listing = tuple(map(content_key, distribution.python_files))
            if listing not in self._by_listing:
                self._by_listing[listing] = self._recalled(listing, digest)
            self._volumes[distribution] = self._by_listing[listing]
        return self._volumes[distribution]

    def _recalled(self, listing: tuple[object, ...], digest: str) -> _Volume:
        if len(listing) < _CACHED_FROM or not all(isinstance(content, tuple) for content in listing):
            return _Volume(listing, "")
        volume = _Volume(listing, f"{_NOTES_VERSION} {hashlib.sha256(repr(listing).encode()).hexdigest()} {digest}")
        stored = self._cache.get("sources", volume.key) or ()
        for content, notes in zip(listing, stored, strict=False):
            self._by_content.setdefault(content, notes)
        return volume

    def add(self, file: File, question: str | Span, answer: Any) -> None:
        self.on(file)[question] = answer
        self._volumes[file.owner].changed = True

    def save(self) -> None:
        for volume in self._by_listing.values():
            if volume.changed and volume.key:
                notes = [self._by_content.get(content, {}) for content in volume.listing]
                self._cache.put("sources", volume.key, notes)
            volume.changed = False
