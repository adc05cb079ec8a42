"""The Python files: their text, their syntax trees, and notes on each that are kept by content."""

from __future__ import annotations

import hashlib
from typing import Any

from wheelcheck.cache import Cache
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.startup.parsing import Parsed, parse_file, parse_text
from wheelcheck.startup.survey.bindings import is_imported, looks_bound, may_register
from wheelcheck.startup.survey.definitions import Definition, definitions
from wheelcheck.startup.survey.mentions import LOADS, Span, spans
from wheelcheck.startup.survey.outline import Outline, normalised, outline
from wheelcheck.wheelfile.archive import Member

MAX_SOURCE_SIZE = 16 << 20
_NOTES_VERSION = 4
"""Part of the cache's keys. Raise it when anything in `survey` changes its output."""
_CACHED_FROM = 20
_MAX_HELD = 48 << 20
_OUTLINE = ""

Notes = dict[str | Span, Any]
"""Plain data, by question: the outline, the spans that hold a word, and the definitions in a span."""


def is_source(file: File) -> bool:
    return file.name[-4:].lower().endswith((".py", ".pyw"))


def python_files(distribution: Distribution) -> list[File]:
    return [file for file in distribution.files if file.scheme == "site" and file.name[-3:].lower() == ".py"]


def _content_key(file: File) -> object:
    content = file.content
    return (file.name, content.crc, content.size) if isinstance(content, Member) else file


class Sources:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._notes: dict[File, Notes] = {}
        self._by_content: dict[object, Notes] = {}
        """The wheels of one release share nearly all their source."""
        self._outlines: dict[File, Outline] = {}
        self._trees: dict[object, Parsed | None] = {}
        self._held: dict[File, bytes] = {}
        self._held_size = 0
        self._checked: set[File] = set()
        self._keys: dict[Distribution, str] = {}
        self._unsaved: set[Distribution] = set()
        self._fetched: set[Distribution] = set()

    def survey(self, subject: Distribution) -> None:
        """Read every file, past the disk cache, since the bytes at hand are in question."""
        files = [file for file in python_files(subject) if file not in self._checked]
        self._checked.update(files)
        self._keys.update((file.owner, "") for file in files)
        for file in files:
            self.text(file)

    def text(self, file: File) -> bytes:
        """Normalised, and empty beyond the limit of size."""
        if file not in self._held:
            if file.owner not in self._fetched:
                self._fetched.add(file.owner)
                file.owner.prefetch(python_files(file.owner))
            if self._held_size > _MAX_HELD:
                self._held, self._held_size = {}, 0
            self._held[file] = normalised(file.read()) if file.size <= MAX_SOURCE_SIZE else b""
            self._held_size += len(self._held[file])
        return self._held[file]

    def parsed(self, file: File) -> Parsed | None:
        key = _content_key(file)
        if key not in self._trees:
            self._trees[key] = parse_file(file)
        return self._trees[key]

    def reduced(self, file: File) -> Parsed | None:
        """None if the outline has cut a statement in the wrong place."""
        text = self.outline(file).reduced
        if text not in self._trees:
            self._trees[text] = parse_text(text, repairs=0)
        return self._trees[text]

    # Notes.

    def outline(self, file: File) -> Outline:
        if file not in self._outlines:
            notes = self._notes_on(file)
            if _OUTLINE not in notes:
                notes[_OUTLINE] = tuple(outline(self._for_note(file)))
            self._outlines[file] = Outline._make(notes[_OUTLINE])
        return self._outlines[file]

    def spans(self, file: File, query: str) -> tuple[Span, ...]:
        notes = self._notes.get(file) or self._notes_on(file)
        if query not in notes:
            notes[query] = spans(self._for_note(file), query)
        found: tuple[Span, ...] = notes[query]
        return found

    def definitions(self, file: File, span: Span) -> list[Definition]:
        notes = self._notes_on(file)
        if span not in notes:
            text = self._for_note(file)[slice(*span)].decode("utf-8", "replace")
            # A line of a string can look like the start of a statement.
            parsed = parse_text(text, repairs=0) or self.parsed(file)
            found = list(definitions(parsed.body)) if parsed else []
            if parsed is None or parsed.skipped:
                found.append(Definition("run", "", frozenset({LOADS})))
            notes[span] = [tuple(definition) for definition in found if definition.refers_to]
        return list(map(Definition._make, notes[span]))

    def binds(self, file: File, name: str) -> bool:
        notes, query = self._notes_on(file), f"binds {name}"
        if query not in notes:
            package = file.relative.rpartition("/")[0].replace("/", ".")
            notes[query] = looks_bound(self._for_note(file), name) or is_imported(self.outline(file), package, name)
        return bool(notes[query])

    def may_register(self, file: File, name: str) -> bool:
        notes, query = self._notes_on(file), f"registers {name}"
        if query not in notes:
            notes[query] = may_register(self._for_note(file), name)
        return bool(notes[query])

    def _for_note(self, file: File) -> bytes:
        self._unsaved.add(file.owner)
        return self.text(file)

    def _notes_on(self, file: File) -> Notes:
        if file.owner not in self._keys:
            self._recall(file.owner)
        if file not in self._notes:
            self._notes[file] = self._by_content.setdefault(_content_key(file), {})
        return self._notes[file]

    def _recall(self, dependency: Distribution) -> None:
        files = python_files(dependency)
        listing = list(map(_content_key, files))
        cacheable = len(files) >= _CACHED_FROM and all(isinstance(file.content, Member) for file in files)
        key = f"{_NOTES_VERSION} {hashlib.sha256(repr(listing).encode()).hexdigest()}" if cacheable else ""
        self._keys[dependency] = key
        for content, notes in zip(listing, (key and self._cache.get("sources", key)) or (), strict=False):
            self._by_content.setdefault(content, notes)

    def save(self) -> None:
        for distribution in self._unsaved:
            if key := self._keys.get(distribution):
                self._cache.put("sources", key, [self._notes_on(file) for file in python_files(distribution)])
        self._unsaved.clear()
