"""The Python files: their text, their syntax trees, and notes on each that are kept by content."""

from __future__ import annotations

import hashlib
from typing import Any

from wheelcheck.cache import Cache
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.startup.finder import package_of
from wheelcheck.startup.parsing import Parsed, parse_file, parse_text
from wheelcheck.startup.survey.bindings import is_imported, looks_bound, may_register
from wheelcheck.startup.survey.definitions import Definition, definitions
from wheelcheck.startup.survey.mentions import LOADS, Span, may_hold, spans
from wheelcheck.startup.survey.outline import Import, Outline, indented_imports, normalised, outline
from wheelcheck.wheelfile.archive import Member

MAX_SOURCE_SIZE = 16 << 20
_NOTES_VERSION = 5
"""Part of the cache's keys. Raise it when anything in `survey` changes its output."""
_CACHED_FROM = 20
_MAX_HELD = 48 << 20
_OUTLINE, _INDENTED = "<outline>", "<indented>"

Notes = dict[str | Span, Any]
"""Plain data, by question: the outline, the spans that hold a word, and the definitions in a span."""


def is_source(file: File) -> bool:
    return file.name[-4:].lower().endswith((".py", ".pyw"))


def _content_key(file: File) -> object:
    content = file.content
    return (file.name, content.crc, content.size) if isinstance(content, Member) else file


def _listing(distribution: Distribution) -> tuple[object, ...]:
    return tuple(map(_content_key, distribution.python_files))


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
        self._normal: set[File] = set()
        self._checked: set[File] = set()
        self._keys: dict[Distribution, str] = {}
        self._narrow: set[tuple[object, ...]] = set()
        self._unsaved: set[Distribution] = set()
        self._fetched: set[Distribution] = set()

    def survey(self, subject: Distribution) -> None:
        """Read every file, past the disk cache, since the bytes at hand are in question."""
        files = [file for file in subject.python_files if file not in self._checked and file.size <= MAX_SOURCE_SIZE]
        self._checked.update(files)
        self._keys.update(dict.fromkeys({subject, *(file.owner for file in files)}, ""))
        subject.prefetch(files)
        for file, content in subject.contents(files):
            self._hold(file, content)

    def _hold(self, file: File, content: bytes) -> None:
        if self._held_size > _MAX_HELD:
            self._release()
        self._held[file] = content
        self._held_size += len(content)
        self._normal.discard(file)

    def _release(self) -> None:
        self._held, self._held_size, self._normal = {}, 0, set()

    def _content(self, file: File) -> bytes:
        """As it is stored, and empty beyond the limit of size."""
        if file not in self._held:
            if file.owner not in self._fetched:
                self._fetched.add(file.owner)
                file.owner.prefetch(file.owner.python_files)
            self._hold(file, file.read() if file.size <= MAX_SOURCE_SIZE else b"")
        return self._held[file]

    def text(self, file: File) -> bytes:
        """Normalised."""
        content = self._content(file)
        if file not in self._normal and file.size <= MAX_SOURCE_SIZE:
            self._normal.add(file)
            content = self._held[file] = normalised(content)
        return content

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
            self._unsaved.add(file.owner)
            # Most files do not hold it, and need not be normalised.
            worth_it = file in self._normal or may_hold(self._content(file), query)
            notes[query] = spans(self.text(file), query) if worth_it else ()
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

    def indented_imports(self, file: File) -> list[Import]:
        notes = self._notes_on(file)
        if _INDENTED not in notes:
            notes[_INDENTED] = indented_imports(self._for_note(file))
        found: list[Import] = notes[_INDENTED]
        return found

    def binds(self, file: File, name: str) -> bool:
        notes, query = self._notes_on(file), f"binds {name}"
        if query not in notes:
            notes[query] = looks_bound(self._for_note(file), name) or is_imported(
                self.outline(file), package_of(file), name
            )
        return bool(notes[query])

    def may_register(self, file: File, name: str) -> bool:
        notes, query = self._notes_on(file), f"registers {name}"
        if query not in notes:
            notes[query] = may_register(self._for_note(file), name)
        return bool(notes[query])

    def is_narrow(self, distribution: Distribution) -> bool:
        """Whether it is known to be. Finding out takes a search of all its files, so that is kept with their notes."""
        if distribution not in self._keys:
            self._recall(distribution)
        return _listing(distribution) in self._narrow

    def note_narrow(self, distribution: Distribution) -> None:
        self._narrow.add(_listing(distribution))
        self._unsaved.add(distribution)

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
        listing = _listing(dependency)
        cacheable = len(listing) >= _CACHED_FROM and all(isinstance(content, tuple) for content in listing)
        key = f"{_NOTES_VERSION} {hashlib.sha256(repr(listing).encode()).hexdigest()}" if cacheable else ""
        self._keys[dependency] = key
        narrow, stored = (key and self._cache.get("sources", key)) or (False, ())
        self._narrow.update([listing] if narrow else ())
        for content, notes in zip(listing, stored, strict=False):
            self._by_content.setdefault(content, notes)

    def save(self) -> None:
        """At the end of a replay. A later one needs the notes, and hardly any text."""
        self._release()
        for distribution in self._unsaved:
            if key := self._keys.get(distribution):
                notes = [self._notes_on(file) for file in distribution.python_files]
                self._cache.put("sources", key, (self.is_narrow(distribution), notes))
        self._unsaved.clear()
