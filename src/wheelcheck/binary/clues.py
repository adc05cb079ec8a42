"""This module finds the strings in an extension that tell which packages it imports, and for which ABI."""

from __future__ import annotations

import re
from collections.abc import Iterable

from wheelcheck.binary.base import Reader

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


def clues(file: Reader, symbols: Iterable[str], constants: Iterable[tuple[int, int]]) -> tuple[str, ...]:
    """`constants` are ranges of the file. They are read only if `symbols` show that it can import a module."""
    if not any(symbol.endswith(_IMPORTERS) for symbol in symbols):
        return ()
    found: set[str] = set()
    for piece in (piece for place in constants for piece in file.pieces(*place)):
        if _SIP_CAPSULE in piece:
            found.update(name.decode() for name in _PYQT_MODULE.findall(piece))
        for start, texts in CLUES.items():
            if (at := piece.find(start)) >= 0:
                found.update(text for text in texts if piece.find(text.encode(), at) >= 0)
    return tuple(sorted(found))
