"""This module names the ways in which one binary can depend on a library."""

from __future__ import annotations

from enum import StrEnum, auto


class LinkKind(StrEnum):
    """A link kind says how a library is needed. Reports and the cache hold the members' text."""

    # A file's own tables can ask for these three.
    IMPORT = auto()
    """The library is loaded with its importer, which fails without it."""
    DELAY = auto()
    """Windows loads the library at the first call into it."""
    WEAK = auto()
    """dyld goes on without the library if it is missing."""

    # The rest come about while a load is replayed.
    FORWARD = auto()
    """An export of one DLL is forwarded to another."""
    SYMBOLS = auto()
    """The importer takes symbols from a library that it does not name."""
    LOOKUP = auto()
    """Python code asks `ctypes.util.find_library` for the library."""
    LAZY = auto()
    """A symbol is bound only at its first call."""
    FALLBACK = auto()
    """dyld takes the system's library of the same file name instead."""
