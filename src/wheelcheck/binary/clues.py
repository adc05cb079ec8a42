"""This module finds the strings in an extension that tell which packages it imports, and for which ABI."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from wheelcheck.binary.base import Reader, Span

CLUES = {
    b"_ARRAY_API": ("_ARRAY_API", "_ARRAY_API not found"),
    b"numpy.": (
        "numpy._core",
        "numpy.core.multiarray",
        "numpy.core.multiarray failed to import",
        "numpy._core.multiarray failed to import",
        "numpy.core._multiarray_umath",
    ),
    b"NumpyVersion": ("NumpyVersion",),
    b"may indicate binary incompatibility": ("may indicate binary incompatibility",),
    b"flatiter": ("flatiter",),
    b"_init_cffi_1_0_external_module": ("_init_cffi_1_0_external_module",),
}
"""These are used by library-abis.json and known_modules.py. Each is listed under a start that is searched for first."""
_SIP_CAPSULE = b".sip._C_API"
_PYQT_MODULE = re.compile(rb"PyQt\d\.(?:sip(?=\._C_API)|Qt\w+(?=\0))")
_IMPORTERS = ("PyImport_ImportModule", "PyImport_Import", "PyCapsule_Import")


def clues(file: Reader, symbols: Iterable[str], constants: Iterable[Span]) -> tuple[str, ...]:
    """Return the clues in `constants`. Those are read only if the imported `symbols` can import a module."""
    if not any(symbol.endswith(_IMPORTERS) for symbol in symbols):
        return ()
    found: set[str] = set()
    for offset, size in constants:
        for piece in file.pieces(offset, size):
            found.update(_clues_in(piece))
    return tuple(sorted(found))


def _clues_in(piece: bytes) -> Iterator[str]:
    if _SIP_CAPSULE in piece:
        for name in _PYQT_MODULE.findall(piece):
            yield name.decode()
    for start, texts in CLUES.items():
        first = piece.find(start)
        if first < 0:
            continue
        for text in texts:
            if piece.find(text.encode(), first) >= 0:
                yield text
