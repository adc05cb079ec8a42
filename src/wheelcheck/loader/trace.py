"""This module defines what a replay yields: every load, what it linked, and what went wrong."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum, auto
from typing import NamedTuple

from wheelcheck.loader.doubts import CERTAIN, PathCondition
from wheelcheck.loader.faults import Fault, Provider
from wheelcheck.loader.gaps import Gap
from wheelcheck.machine.distribution import File
from wheelcheck.model import Source


class LoadKind(StrEnum):
    """This says in which way a binary is loaded."""

    IMPORT = auto()
    LIBRARY = auto()
    """Python code loads it through ctypes, cffi or kernel32."""
    PROGRAM = auto()
    DORMANT = auto()
    """Nothing that can be seen loads it, so the search that will be used is unknown."""


class Request(NamedTuple):
    """A request is what the loader is asked for: a name or a path, with the flags of the system's own call."""

    name: str
    how: LoadKind
    flags: int = 0
    source: Source | None = None
    caller: File | None = None
    """This is the Python file of `source`."""
    caught: bool = False
    """This is true if the Python code survives a failure."""


class Link(NamedTuple):
    """A link is one import of a binary, with the library that served it and the folders that were tried."""

    importer: File
    name: str
    provider: Provider | None
    kind: str = "import"
    searched: tuple[str, ...] = ()


class Load(NamedTuple):
    """A load is one request with its outcome. `root` is the library that the request led to."""

    request: Request
    root: Provider | None
    links: tuple[Link, ...] = ()
    faults: tuple[Fault, ...] = ()
    condition: PathCondition = CERTAIN
    """These are the conditions under which it is attempted at all."""

    @property
    def failure(self) -> Fault | None:
        """Returns the first fault that certainly stops the load."""
        for fault in self.faults:
            if fault.fatal and not fault.doubts:
                return fault
        return None


class Entry(NamedTuple):
    """An entry is one way into the audited wheel's native code, and how it ends."""

    how: LoadKind
    file: File | None
    module: str
    """This is the module to import, if any."""
    loads: bool | None
    """This is None if it cannot be proven either way."""


def outcome(loads: Iterable[Load]) -> bool | None:
    """Returns whether a process survives these loads, or None if that rests on a doubt."""
    survives: bool | None = True
    for load in loads:
        if load.request.caught:
            continue
        if load.failure and not load.condition:
            return False
        if any(fault.fatal for fault in load.faults):
            survives = None
    return survives


class Trace(NamedTuple):
    """A trace is all that the rules need to know of a replay."""

    loads: tuple[Load, ...]
    """These are the loads that count: a failed attempt that a retry cured, or a feature test, is left out."""
    names_asked: frozenset[str]
    """These are the folded names of all libraries that the wheel's Python code asked for, by name or by path."""
    products: frozenset[File]
    """These dormant binaries are what the wheel is for."""
    entries: tuple[Entry, ...]
    gaps: tuple[Gap, ...]
