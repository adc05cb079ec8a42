"""The text in an extension that tells which ABI of another package it was built for. No table says so."""

from __future__ import annotations

from collections.abc import Iterable

from wheelcheck.binary.base import Reader

CLUES = {
    b"_ARRAY_API": ("_ARRAY_API", "_ARRAY_API not found"),
    b"numpy.": (
        "numpy._core",
        "numpy.core.multiarray",
        "numpy.core.multiarray failed to import",
        "numpy.core._multiarray_umath",
    ),
    b"NumpyVersion": ("NumpyVersion",),
    b"may indicate binary incompatibility": ("may indicate binary incompatibility",),
}
"""Those that systems/data/library-abis.json uses, by a common start that is searched for first."""
_IMPORTERS = ("PyImport_ImportModule", "PyImport_Import", "PyCapsule_Import")


def clues(file: Reader, symbols: Iterable[str], constants: Iterable[tuple[int, int]]) -> tuple[str, ...]:
    """`constants` are ranges of the file. They are read only if `symbols` show that it can import a module."""
    if not any(symbol.endswith(_IMPORTERS) for symbol in symbols):
        return ()
    found: set[str] = set()
    for piece in (piece for place in constants for piece in file.pieces(*place)):
        for start, texts in CLUES.items():
            if (at := piece.find(start)) >= 0:
                found.update(text for text in texts if piece.find(text.encode(), at) >= 0)
    return tuple(sorted(found))
