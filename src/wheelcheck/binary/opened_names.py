"""This module finds the names of the libraries that a binary may open by itself, with `dlopen` or `LoadLibrary`.

No table lists them. They are the string constants that are, from start to end, a library's name or path:
"libnvrtc-builtins.so.12.4" is one, and "cannot open libnvrtc-builtins.so.12.4" is not.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from wheelcheck.binary.base import Reader, Span

_OPENERS = frozenset(
    (
        "dlopen",
        "_dlopen",
        "dlmopen",
        "LoadLibraryA",
        "LoadLibraryW",
        "LoadLibraryExA",
        "LoadLibraryExW",
        "g_module_open",
        "lt_dlopen",
        "lt_dlopenext",
    )
)
_ENDINGS = {
    "ELF": re.compile(rb"\.so(?:\.[\d.%sd]+)?\0"),
    "Mach-O": re.compile(rb"\.(?:dylib|so|bundle)\0"),
    "PE": re.compile(rb"\.(?:dll|DLL)\0"),
}
_WIDE_ENDING = re.compile(rb"\.\0(?:d\0l\0l|D\0L\0L)\0\0\0")
# These two are matched against the bytes in reverse, to find where a string starts.
_TEXT_BACKWARDS = re.compile(rb"[ -~]*")
_WIDE_TEXT_BACKWARDS = re.compile(rb"(?:\0[ -~])*")
_NAME = re.compile(r"(?:[ -~]*[/\\])?[\w+%-][\w+%.-]*\.[\w.%]+")
_LONGEST_NAME = 250
_MOST_NAMES = 1000


def opens_libraries(symbols: Iterable[str]) -> bool:
    """Return whether a binary that imports these symbols can open a library by itself."""
    return not _OPENERS.isdisjoint(symbols)


def opened_names(file: Reader, format: str, constants: Iterable[Span]) -> tuple[str, ...]:
    """Return the library names among the strings in `constants`."""
    names: set[str] = set()
    for offset, size in constants:
        for number, piece in enumerate(file.pieces(offset, size)):
            for start, text in _strings(piece, format):
                # A string at the very start of a later piece may be cut. The piece before held it whole.
                if (start > 0 or number == 0) and _NAME.fullmatch(text):
                    names.add(text)
                if len(names) >= _MOST_NAMES:
                    return tuple(sorted(names))
    return tuple(sorted(names))


def _strings(piece: bytes, format: str) -> Iterator[tuple[int, str]]:
    """Yield the strings that end like a library's name, each with its offset."""
    for ending in _ENDINGS[format].finditer(piece):
        end = ending.end() - 1
        start = _start_of_text(piece, end, _TEXT_BACKWARDS)
        yield start, piece[start:end].decode("ascii")
    if format == "PE":
        for ending in _WIDE_ENDING.finditer(piece):
            end = ending.end() - 2
            start = _start_of_text(piece, end, _WIDE_TEXT_BACKWARDS)
            yield start, piece[start:end].decode("utf-16-le")


def _start_of_text(piece: bytes, end: int, backwards: re.Pattern[bytes]) -> int:
    match = backwards.match(piece[max(0, end - _LONGEST_NAME) : end][::-1])
    assert match is not None
    return end - match.end()
