"""The Python files: their text, their syntax trees, and what a survey tells of each."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from wheelcheck.cache import Cache
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.pysource.bindings import is_imported, looks_bound, may_register
from wheelcheck.pysource.cache import Notebook, content_key
from wheelcheck.pysource.definitions import Definition, definitions
from wheelcheck.pysource.finder import package_of
from wheelcheck.pysource.mentions import LOADS, Span, may_hold, spans
from wheelcheck.pysource.outline import Import, Outline, indented_imports, line_importing, normalised, outline
from wheelcheck.pysource.parsing import MAX_SOURCE_SIZE, Parsed, Unparsed, parse_file, parse_text

_MAX_HELD = 48 << 20
T = TypeVar("T")


def is_source(file: File) -> bool:
    return file.name[-4:].lower().endswith((".py", ".pyw"))


class Sources:
    def __init__(self, cache: Cache) -> None:
        self.notebook = Notebook(cache)
        self._outlines: dict[File, Outline] = {}
        self._trees: dict[object, Parsed] = {}
        self._reduced: dict[str, Parsed | None] = {}
        self._held: dict[File, bytes] = {}
        self._held_size = 0
        self._normal: set[File] = set()
        self._checked: set[File] = set()
        self._fetched: set[Distribution] = set()

    def survey(self, subject: Distribution) -> None:
        """Read every file, since the bytes at hand are in question."""
        files = [file for file in subject.python_files if file not in self._checked and file.size <= MAX_SOURCE_SIZE]
        self._checked.update(files)
        subject.prefetch(files)
        digest = hashlib.sha256()
        for file, content in subject.contents(files):
            self._hold(file, content)
            digest.update(content)
        self.notebook.open(subject, digest.hexdigest())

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

    def parsed(self, file: File) -> Parsed:
        key = content_key(file)
        if key not in self._trees:
            self._trees[key] = parse_file(file)
        return self._trees[key]

    def reduced(self, file: File) -> Parsed | None:
        """None if the outline has cut a statement in the wrong place."""
        text = self.outline(file).reduced
        if text not in self._reduced:
            self._reduced[text] = parse_text(text)
        return self._reduced[text]

    # Notes.

    def _noted(self, file: File, question: str | Span, answer: Callable[[], T]) -> T:
        notes = self.notebook.on(file)
        if question not in notes:
            self.notebook.add(file, question, answer())
        noted: T = notes[question]
        return noted

    def outline(self, file: File) -> Outline:
        if file not in self._outlines:
            self._outlines[file] = Outline._make(
                self._noted(file, "<outline>", lambda: tuple(outline(self.text(file))))
            )
        return self._outlines[file]

    def spans(self, file: File, query: str) -> tuple[Span, ...]:
        found: tuple[Span, ...] | None = self.notebook.on(file).get(query)
        if found is None:
            # Most files do not hold it, and need not be normalised.
            worth_it = file in self._normal or may_hold(self._content(file), query)
            self.notebook.add(file, query, found := spans(self.text(file), query) if worth_it else ())
        return found

    def definitions(self, file: File, span: Span) -> list[Definition]:
        return list(map(Definition._make, self._noted(file, span, partial(self._defined_in, file, span))))

    def _defined_in(self, file: File, span: Span) -> list[tuple[object, ...]]:
        text = self.text(file)
        parsed = parse_text(text[slice(*span)].decode("utf-8", "replace"))
        if parsed:
            body = parsed.body
        else:
            # A line of a string can look like the start of a statement, so the span may cut one in two.
            start, end = span
            body = self.parsed(file).between(text.count(b"\n", 0, start), text.count(b"\n", 0, end))
        found = list(definitions(body))
        if any(isinstance(node, Unparsed) for node in body):
            found.append(Definition("run", "", frozenset({LOADS})))
        return [tuple(definition) for definition in found if definition.refers_to]

    def indented_imports(self, file: File) -> list[Import]:
        return self._noted(file, "<indented>", lambda: indented_imports(self.text(file)))

    def line_importing(self, file: File, entry: Import) -> tuple[int, str]:
        return self._noted(file, f"states {entry}", lambda: line_importing(self.text(file), entry))

    def binds(self, file: File, name: str) -> bool:
        def answer() -> bool:
            return looks_bound(self.text(file), name) or is_imported(self.outline(file), package_of(file), name)

        return self._noted(file, f"binds {name}", answer)

    def may_register(self, file: File, name: str) -> bool:
        return self._noted(file, f"registers {name}", lambda: may_register(self.text(file), name))

    def save(self) -> None:
        """At the end of a replay. A later one needs the notes, and hardly any text."""
        self._release()
        self.notebook.save()
