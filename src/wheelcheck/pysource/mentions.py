"""The byte search: which top-level statements of a file hold a word. It may find too many, and never too few."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator

LOADS = "<loads>"
"""Stands for every name that loads a library, or changes where one is found."""
IMPORTS = "<imports>"
"""Stands for every name that changes which modules are imported."""

_PRIMITIVES = {
    LOADS: (
        (b"DLL", b"dll", b"dlopen", b"LoadLibrary", b"DllDirector", b"ExtensionFileLoader", b"PATH", b"getattr(ctypes"),
        re.compile(
            rb"\b(?:(?:C|Win|Py|Ole)DLL|(?:c|win|py|ole)dll|add_dll_directory|dlopen|setdlopenflags)\b|LoadLibrary"
            rb"""|DllDirector|ExtensionFileLoader|['"]PATH['"](?:\] *\+?=[^=]|[,:])|\bPATH=|getattr\(ctypes"""
        ),
    ),
    IMPORTS: (
        (b"import_module", b"__import__", b"sys.", b"spec_from_", b"addsitedir", b"chdir"),
        re.compile(rb"import_module|__import__|sys\.(?:path\b|meta_path|modules\[)|spec_from_|addsitedir|chdir"),
    ),
}
_AROUND_NEEDLE = 24
_LISTED = rb"(?!import\b)[\w\x80-\xff]++|[ \t,.*]|\\\n"
_NAMES_IMPORTED = re.compile(rb"import\b(?:[ \t]|\\\n)*+(\((?:%b|\n|#.*+)*+|(?:%b)*+)" % (_LISTED, _LISTED))
_STARTS_STATEMENT = re.compile(rb"\n(?!(?:else|elif|except|finally)\b)[A-Za-z_@\x80-\xff]")
_WORD = re.compile(rb"\w")

Span = tuple[int, int]


def _occurrences(text: bytes, needle: bytes) -> Iterator[int]:
    at = -1
    while (at := text.find(needle, at + 1)) >= 0:
        yield at


def primitive_places(text: bytes, kind: str) -> Iterator[int]:
    """The pattern is tried only around what a plain search finds, which is far quicker."""
    needles, pattern = _PRIMITIVES[kind]
    for needle in filter(text.__contains__, needles):
        for at in _occurrences(text, needle):
            around = pattern.finditer(text, max(0, at - _AROUND_NEEDLE), at + _AROUND_NEEDLE)
            # The end of the span may have cut a longer word short.
            if any(pattern.match(text, match.start()) for match in around):
                yield at


def whole_words(text: bytes, word: bytes) -> Iterator[int]:
    return (
        at for at in _occurrences(text, word) if not (_WORD.match(text, at - 1) or _WORD.match(text, at + len(word)))
    )


def _places(text: bytes, query: str) -> Iterator[int]:
    word = query.lstrip(".=").encode()
    whole = list(whole_words(text, word))
    if whole and not query.startswith("=") and (query.startswith(".") or not _may_import(text, whole)):
        return (at for at in whole if text[at - 1] in b".'\"")
    return iter(whole)


def _may_import(text: bytes, places: list[int]) -> bool:
    """Whether an import takes the word at one of these places, or all names."""
    for match in _NAMES_IMPORTED.finditer(text):
        start, end = match.span(1)
        if match[1].startswith(b"*") or bisect_left(places, start) < bisect_left(places, end):
            return True
    return False


def may_hold(source: bytes, query: str) -> bool:
    """A test that is quicker than `spans`, and takes any line ends."""
    if query in _PRIMITIVES:
        return any(True for _ in primitive_places(source, query))
    return query.lstrip(".=").encode() in source


def spans(text: bytes, query: str) -> tuple[Span, ...]:
    """`.name` is a method, `name` is what another module defines, and `=name` is what this one does."""
    places = sorted(primitive_places(text, query) if query in _PRIMITIVES else _places(text, query))
    if not places:
        return ()
    starts = [match.start() + 1 for match in _STARTS_STATEMENT.finditer(text)]
    # A decorator belongs to what follows it.
    starts = [start for previous, start in zip([0, *starts], starts, strict=False) if text[previous] != ord("@")]
    found, remaining = [], iter(places)
    place = next(remaining, None)
    for start, end in zip([1, *starts], [*starts, len(text)], strict=True):
        if place is not None and place < end:
            found.append((start, _last_code_line(text, start, end) + 1))
            place = next((at for at in remaining if at >= end), None)
    return tuple(found)


def _last_code_line(text: bytes, start: int, end: int) -> int:
    """Where the last line that is neither blank nor a comment ends."""
    at = end - 1
    while at > start and (line := text.rfind(b"\n", start, at)) >= 0 and text[line + 1] in b"#\n":
        at = line
    return at
