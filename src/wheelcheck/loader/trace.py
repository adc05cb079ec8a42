"""What a replay yields: every load, what it linked, and what went wrong."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum, auto
from typing import NamedTuple

from wheelcheck.machine.distribution import File
from wheelcheck.model import Source


class Doubt(NamedTuple):
    """Something that cannot be known without running code."""

    reason: str
    source: Source | None = None
    branch: int = 0
    """For the arms of a condition: one arm has a number, and the other its negative."""
    needs: frozenset[File] = frozenset()
    """Modules that were skimmed, and might settle it if they were interpreted."""


Guard = frozenset[Doubt]
"""The doubts that something rests on. Empty means certain."""
CERTAIN: Guard = frozenset()


class Supplied(NamedTuple):
    """A library that the machine has, of which only the name is known."""

    name: str
    origin: str
    """"system", "python", "assumed", "driver" or "optional"."""


Provider = File | Supplied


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
    guarded: bool = False
    """Whether the Python code survives a failure."""


class Link(NamedTuple):
    importer: File
    name: str
    provider: Provider | None
    kind: str = "import"
    searched: tuple[str, ...] = ()


class Kind(StrEnum):
    ABSENT = auto()
    WRONG_ARCH = auto()
    UNREADABLE = auto()
    SYMBOLS = auto()
    REJECTED = auto()
    NO_FOLDER = auto()
    """`os.add_dll_directory` raises, since the folder is not there."""
    NO_ENTRY = auto()
    """An imported file is not that module."""
    # The load goes on after the kinds below.
    TAMPERED = auto()
    TOO_NEW = auto()
    WRONG_PYTHON = auto()
    DEBUG = auto()
    DRIVER = auto()
    OPTIONAL = auto()
    COLLISION = auto()
    SHADOWED = auto()
    TWIN = auto()
    SECOND_OPENMP = auto()
    OLD_RUNTIME = auto()


_FATAL = frozenset(
    {Kind.ABSENT, Kind.WRONG_ARCH, Kind.UNREADABLE, Kind.SYMBOLS, Kind.REJECTED, Kind.NO_FOLDER, Kind.NO_ENTRY}
)


class Fault(NamedTuple):
    kind: Kind
    library: str
    chain: tuple[File, ...]
    """From the root to the importer. Empty when the root itself is at fault."""
    file: Provider | None = None
    """What the loader found."""
    rival: Provider | None = None
    """The other library of a clash."""
    symbols: tuple[str, ...] = ()
    searched: tuple[str, ...] = ()
    link: str = "import"
    """"import", "forward" or "lookup" (by find_library); or "delay", "weak" or "lazy", with which the load succeeds."""
    detail: str = ""
    legacy: bool = False
    """Whether the search was one that does not see added folders."""
    doubts: Guard = CERTAIN

    @property
    def importer(self) -> File | None:
        return self.chain[-1] if self.chain else None

    @property
    def deferred(self) -> bool:
        return self.link in ("delay", "weak", "lazy")

    @property
    def fatal(self) -> bool:
        return self.kind in _FATAL and not self.deferred


class Load(NamedTuple):
    request: Request
    root: Provider | None
    links: tuple[Link, ...] = ()
    faults: tuple[Fault, ...] = ()
    guard: Guard = CERTAIN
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
    stops = [(load, fault) for load in loads if not load.request.guarded for fault in load.faults if fault.fatal]
    return False if any(not (load.guard or fault.doubts) for load, fault in stops) else None if stops else True


class Trace(NamedTuple):
    loads: tuple[Load, ...]
    """Those that count: a failed attempt that a retry cured, or a feature test, is left out."""
    names_asked: frozenset[str]
    """Every library that the subject's Python code asked for by name or path, folded."""
    products: frozenset[File]
    """Dormant binaries that are what the wheel is for."""
    entries: tuple[Entry, ...]
