"""This module finds the top-level statements that hold a word. It may find too many, and never too few."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable

_PRIMITIVE = re.compile(
    rb"\b(?:(?:C|Win|Py|Ole)DLL|(?:c|win|py|ole)dll|add_dll_directory|dlopen|setdlopenflags|load_library)\b"
    rb"""|LoadLibrary|DllDirector|ExtensionFileLoader|['"]PATH['"](?:\] *\+?=[^=]|[,:])|\bPATH=|getattr\(ctypes"""
)
_NEEDLES = b"DLL dll dlopen LoadLibrary load_library DllDirector ExtensionFileLoader PATH getattr(ctypes".split()
_AROUND_NEEDLE = 24
_LONG_LINE = 160
_COMMENT_SO_FAR = re.compile(rb"\n[ \t]*#[^\n\r]*\Z")
_STARTS_STATEMENT = re.compile(rb"\n(?!(?:else|elif|except|finally)\b)[A-Za-z_@\x80-\xff]")
_DEFINES = re.compile(rb"(?:@.*\n(?:[ \t)].*\n)*+)*+(?:async +)?(def|class) +([\w\x80-\xff]+)")
_WORD = re.compile(rb"[\w\x80-\xff]+")

Span = tuple[int, int, str, str]
"""A span holds where a statement starts and ends. Then come `def` or `class` and the name, if it defines one."""


def _occurrences(text: bytes, needle: bytes) -> list[int]:
    places = []
    at = text.find(needle)
    while at >= 0:
        places.append(at)
        at = text.find(needle, at + 1)
    return places


def primitive_places(text: bytes) -> list[int]:
    """Return where a loader primitive is named. The pattern is slow, so it is tried only around a needle."""
    places = []
    for needle in _NEEDLES:
        for at in _occurrences(text, needle):
            around = _PRIMITIVE.finditer(text, max(0, at - _AROUND_NEEDLE), at + _AROUND_NEEDLE)
            is_comment = _COMMENT_SO_FAR.search(text, max(0, at - _LONG_LINE), at)
            # The end of the range may have cut a longer word short.
            if not is_comment and any(_PRIMITIVE.match(text, match.start()) for match in around):
                places.append(at)
    return places


def whole_words(text: bytes, word: bytes) -> list[int]:
    places = _occurrences(text, word)
    return [at for at in places if not _WORD.match(text, at - 1, at) and not _WORD.match(text, at + len(word))]


def word_index(text: bytes) -> dict[bytes, list[int]]:
    """Return the places of every word, for a file that is asked about so many that searching would be quadratic."""
    index: dict[bytes, list[int]] = {}
    for match in _WORD.finditer(text):
        index.setdefault(match[0], []).append(match.start())
    return index


def statement_starts(text: bytes) -> list[int]:
    starts, previous = [1], 0
    for match in _STARTS_STATEMENT.finditer(text):
        # A decorator belongs to what follows it.
        if text[previous] != ord("@") and match.start() > 0:
            starts.append(match.start() + 1)
        previous = match.start() + 1
    return [*starts, len(text)]


def spans_at(text: bytes, starts: list[int], places: Iterable[int]) -> tuple[Span, ...]:
    """Return the statements that hold these places. `starts` comes from `statement_starts`."""
    spans = []
    for number in sorted({bisect_right(starts, place) for place in places}):
        start, end = starts[number - 1], starts[number]
        match = _DEFINES.match(text, start)
        if match:
            spans.append((start, end, match[1].decode(), match[2].decode("utf-8", "replace")))
        else:
            spans.append((start, end, "", ""))
    return tuple(spans)
