"""This module reads Python files, and keeps their text, their syntax trees and what is known of each."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from wheelcheck.cache import Cache
from wheelcheck.host.memory import release_freed_memory
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.pysource import mentions
from wheelcheck.pysource.bindings import is_assigned, is_imported, looks_bound, may_register
from wheelcheck.pysource.cache import SourceCache, content_key
from wheelcheck.pysource.definitions import LOADS, Definition, Role, Usage, definitions
from wheelcheck.pysource.finder import package_of
from wheelcheck.pysource.mentions import Span
from wheelcheck.pysource.outline import (
    FunctionOutline,
    Import,
    Outline,
    function_outline,
    imported_names,
    line_importing,
    normalised,
    outline,
)
from wheelcheck.pysource.parsing import MAX_SOURCE_SIZE, Parsed, Unparsed, parse_file, parse_text

_MAX_HELD = 48 << 20
_WORTH_RETURNING = 1 << 20
_SEARCHES_BEFORE_INDEX = 40
_PYTHON_2_PRINT = re.compile(rb"""\n[ \t]*print +["']""")
T = TypeVar("T")


def is_source(file: File) -> bool:
    return file.name[-4:].lower().endswith((".py", ".pyw"))


class Sources:
    def __init__(self, cache: Cache) -> None:
        self._notes = SourceCache(cache)
        self._outlines: dict[File, Outline] = {}
        self._trees: dict[object, Parsed] = {}
        self._reduced: dict[str, Parsed | None] = {}
        self._held: dict[File, bytes] = {}
        self._held_size = 0
        self._starts: dict[File, list[int]] = {}
        self._searches: Counter[File] = Counter()
        self._indexes: dict[File, dict[bytes, list[int]]] = {}
        self._normal: set[File] = set()
        self._checked: set[File] = set()
        self._fetched: set[Distribution] = set()

    def survey(self, subject: Distribution) -> None:
        """Read every file of the wheel under audit. The cache is trusted only for the very same bytes."""
        files = [file for file in subject.python_files if file not in self._checked and file.size <= MAX_SOURCE_SIZE]
        self._checked.update(files)
        subject.prefetch(files)
        digest = hashlib.sha256()
        for file, content in subject.contents(files):
            self._hold(file, content)
            digest.update(content)
        self._notes.open(subject, digest.hexdigest())

    def _hold(self, file: File, content: bytes) -> None:
        if self._held_size > _MAX_HELD:
            self._release()
        self._held[file] = content
        self._held_size += len(content)
        self._normal.discard(file)

    def let_go(self, files: Iterable[File]) -> None:
        """Free the texts of files that are unlikely to be read again, before syntax trees take up memory."""
        freed = 0
        for file in files:
            freed += len(self._held.pop(file, b""))
            self._indexes.pop(file, None)
        self._held_size -= freed
        if freed > _WORTH_RETURNING:
            release_freed_memory()

    def _release(self) -> None:
        self._held, self._held_size, self._normal = {}, 0, set()
        self._indexes = {}

    def _content(self, file: File) -> bytes:
        """Return the file as it is stored, or nothing if it is too large."""
        if file not in self._held:
            if file.owner not in self._fetched:
                self._fetched.add(file.owner)
                file.owner.prefetch(file.owner.python_files)
            self._hold(file, file.read() if file.size <= MAX_SOURCE_SIZE else b"")
        return self._held[file]

    def text(self, file: File) -> bytes:
        """Return the file with its line ends normalised."""
        content = self._content(file)
        if file not in self._normal and file.size <= MAX_SOURCE_SIZE:
            self._normal.add(file)
            content = self._held[file] = normalised(content)
        return content

    def parsed(self, file: File) -> Parsed:
        key = content_key(file)
        if key not in self._trees:
            self._trees[key] = parse_file(file)
        return self._trees[key]

    def reduced(self, file: File) -> Parsed | None:
        """Parse only the statements that import. Return None if the outline has cut one in the wrong place."""
        text = self.outline(file).reduced
        if text not in self._reduced:
            self._reduced[text] = parse_text(text)
        return self._reduced[text]

    # Each of the questions below is answered once for a content, and the answer is kept in the cache.

    def _noted(self, file: File, question: str | Span, answer: Callable[[], T]) -> T:
        notes = self._notes.on(file)
        if question not in notes:
            self._notes.add(file, question, answer())
        noted: T = notes[question]
        return noted

    def outline(self, file: File) -> Outline:
        if file not in self._outlines:
            noted = self._noted(file, "<outline>", lambda: tuple(outline(self.text(file))))
            self._outlines[file] = Outline._make(noted)
        return self._outlines[file]

    def function(self, file: File, name: str) -> FunctionOutline | None:
        noted = self._noted(file, f"function {name}", lambda: tuple(function_outline(self.text(file), name) or ()))
        return FunctionOutline._make(noted) if noted else None

    def imported_names(self, file: File) -> dict[str, tuple[str, ...]]:
        return self._noted(file, "<imported>", lambda: imported_names(self.text(file)))

    def primitive_spans(self, file: File) -> tuple[Span, ...]:
        """Return the statements that name a loader primitive."""

        def answer() -> tuple[Span, ...]:
            # Most files name none, and need not be normalised.
            if not mentions.primitive_places(self._content(file)):
                return ()
            return self._spans_at(file, mentions.primitive_places(self.text(file)))

        return self._noted(file, LOADS, answer)

    def holds(self, file: File, text: str) -> bool:
        return self._noted(file, f"holds {text}", lambda: text.encode() in self._content(file))

    def words(self, file: File) -> set[str]:
        return set(re.findall(r"\w+", self._content(file).decode("utf-8", "replace")))

    def spans(self, file: File, word: str) -> tuple[Span, ...]:
        """Return the statements that hold this word, which may be a dotted name."""
        return self._noted(file, word, lambda: self._spans_at(file, self._places(file, word.encode())))

    def _places(self, file: File, word: bytes) -> list[int]:
        self._searches[file] += 1
        if self._searches[file] <= _SEARCHES_BEFORE_INDEX:
            return mentions.whole_words(self.text(file), word) if word in self._content(file) else []
        text = self.text(file)
        if file not in self._indexes:
            self._indexes[file] = mentions.word_index(text)
        last = word.rpartition(b".")[2]
        return [at for at in self._indexes[file].get(last, ()) if text.endswith(word, 0, at + len(last))]

    def _spans_at(self, file: File, places: list[int]) -> tuple[Span, ...]:
        if not places:
            return ()
        if file not in self._starts:
            self._starts[file] = mentions.statement_starts(self.text(file))
        return mentions.spans_at(self.text(file), self._starts[file], places)

    def definitions(self, file: File, span: Span) -> list[Definition]:
        noted = self._noted(file, span, partial(self._defined_in, file, span))
        return [Definition(Role(role), name, names, Usage(usage), owner) for role, name, names, usage, owner in noted]

    def _defined_in(self, file: File, span: Span) -> list[tuple[str, str, frozenset[str], str, str]]:
        """Return the definitions as plain data, which the cache can store."""
        text, (start, end, _, _) = self.text(file), span
        parsed = parse_text(text[start:end].decode("utf-8", "replace"))
        if parsed:
            body = parsed.body
        else:
            # A line of a string can look like the start of a statement, so the span may cut one in two.
            body = self.parsed(file).between(text.count(b"\n", 0, start), text.count(b"\n", 0, end - 1))
        found = definitions(body)
        if any(isinstance(node, Unparsed) for node in body):
            if _PYTHON_2_PRINT.search(text, start - 1, end):
                # No Python 3 can import this module, so it loads nothing.
                return []
            found.append(Definition(Role.IMPORT_TIME, "", frozenset({LOADS})))
        return [(d.role.value, d.name, d.refers_to, d.usage.value, d.owner) for d in found if d.refers_to]

    def line_importing(self, file: File, entry: Import) -> tuple[int, str]:
        return self._noted(file, f"states {entry}", lambda: line_importing(self.text(file), entry))

    def binds(self, file: File, name: str) -> bool:
        def answer() -> bool:
            return looks_bound(self.text(file), name) or is_imported(self.outline(file), package_of(file), name)

        return self._noted(file, f"binds {name}", answer)

    def assigns(self, file: File, name: str) -> bool:
        return self._noted(file, f"assigns {name}", lambda: is_assigned(self.text(file), name))

    def may_register(self, file: File, name: str) -> bool:
        return self._noted(file, f"registers {name}", lambda: may_register(self.text(file), name))

    def save(self) -> None:
        """Store the notes at the end of a replay, and let go of the texts, which a later replay hardly needs."""
        self._release()
        self._notes.save()
