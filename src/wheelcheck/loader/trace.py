"""What a replay yields: every load, what it linked, and what went wrong."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum, auto
from typing import NamedTuple

from wheelcheck.loader.doubts import CERTAIN, PathCondition
from wheelcheck.loader.faults import Fault, Provider
from wheelcheck.loader.gaps import Gap
from wheelcheck.machine.distribution import File
from wheelcheck.model import Source


class How(StrEnum):
    IMPORT = auto()
    LIBRARY = auto()
    """Through ctypes, cffi or kernel32."""
    PROGRAM = auto()
    DORMANT = auto()
    """Nothing that can be seen loads it, so the search that will be used is unknown."""


class Request(NamedTuple):
    name: str
    how: How
    flags: int = 0
    source: Source | None = None
    caller: File | None = None
    """The Python file of `source`."""
    caught: bool = False
    """Whether the Python code survives a failure."""

    @property
    def guarded(self) -> bool:
        return self.caught


class Link(NamedTuple):
    importer: File
    name: str
    provider: Provider | None
    kind: str = "import"
    searched: tuple[str, ...] = ()


class Load(NamedTuple):
    request: Request
    root: Provider | None
    links: tuple[Link, ...] = ()
    faults: tuple[Fault, ...] = ()
    condition: PathCondition = CERTAIN
    """The conditions under which it is attempted at all."""

    @property
    def failure(self) -> Fault | None:
        """What certainly stops it."""
        return next((fault for fault in self.faults if fault.fatal and not fault.doubts), None)


class Entry(NamedTuple):
    """One way into the subject's native code, and how it ends."""

    how: How
    file: File | None
    module: str
    """What to import, if anything."""
    loads: bool | None
    """None if it cannot be proven."""


def outcome(loads: Iterable[Load]) -> bool | None:
    """Whether a process survives these loads."""
    stops = [(load, fault) for load in loads if not load.request.caught for fault in load.faults if fault.fatal]
    return False if any(not (load.condition or fault.doubts) for load, fault in stops) else None if stops else True


class Trace(NamedTuple):
    loads: tuple[Load, ...]
    """Those that count: a failed attempt that a retry cured, or a feature test, is left out."""
    names_asked: frozenset[str]
    """Every library that the subject's Python code asked for by name or path, folded."""
    products: frozenset[File]
    """Dormant binaries that are what the wheel is for."""
    entries: tuple[Entry, ...]
    gaps: tuple[Gap, ...]
