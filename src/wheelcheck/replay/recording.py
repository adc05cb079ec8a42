"""This module defines what a replay records. Nothing in it has been judged: `rules/significance.py` does that."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from wheelcheck.loader.gaps import Gap
from wheelcheck.loader.trace import Entry, Load
from wheelcheck.machine.distribution import File

ANY_FUNCTION = "anything"
"""The replay asks a proxy object for this made-up name, so that the proxy loads its library."""


class EntryKind(Enum):
    SITE = auto()
    """Python runs the `.pth` files as it starts."""
    REQUESTED = auto()
    """The caller has named this import with `--import`."""
    PACKAGE = auto()
    """The import of the package that the wheel is for."""
    TOP_LEVEL = auto()
    """The import of another public module at the top level, such as a plug-in for some tool."""
    EXTENSION = auto()
    OPTIONAL_MODULE = auto()
    PUBLIC_CALL = auto()
    """The call of a public function that loads a library and needs no argument."""
    LOADER_CALL = auto()
    """Such a call, where it turns out to load one of the wheel's own libraries."""
    OTHER_CALL = auto()
    """The call of a constructor, a method or a private function, tried because nothing else loads the libraries."""


class EntryPoint(NamedTuple):
    kind: EntryKind
    action: str
    """This says what users do to meet it, such as "import app.gpu" or "call load()"."""

    @property
    def is_call(self) -> bool:
        return self.kind in (EntryKind.PUBLIC_CALL, EntryKind.LOADER_CALL, EntryKind.OTHER_CALL)

    @property
    def is_certain(self) -> bool:
        """Tell whether users are certain to meet it."""
        return self.kind not in (EntryKind.OPTIONAL_MODULE, EntryKind.PUBLIC_CALL, EntryKind.OTHER_CALL)


class Run(NamedTuple):
    """A run holds every load and every failed import of one entry point, whether the code caught it or not."""

    entry: EntryPoint
    loads: tuple[Load, ...]


class Recording(NamedTuple):
    runs: tuple[Run, ...]
    reached: frozenset[File]
    """These are the binaries that some run is certain to load, or to try."""
    unattended: tuple[Load, ...]
    """These are the loads of the programs and of the dormant libraries, which no Python code makes."""
    products: frozenset[File]
    entries: tuple[Entry, ...]
    gaps: tuple[Gap, ...]
    latest_failures: Mapping[str, int]
    """For each name that failed to load, this is the most loads that a process had made before it."""
    is_whole: bool
    """This is False if only the imports that the caller named were replayed."""
