"""What can go wrong with a load, as data. The rules put it into words."""

from __future__ import annotations

from enum import Enum, StrEnum, auto
from typing import NamedTuple

from wheelcheck.loader.doubts import CERTAIN, Guard
from wheelcheck.machine.distribution import File
from wheelcheck.systems.base import Supplied
from wheelcheck.target.target import PythonBuild

Provider = File | Supplied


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
    NO_MODULE = auto()
    """A package lacks a submodule that is imported."""
    NO_FUNCTION = auto()
    """Python code looks up a name that a library does not export."""
    NOT_FOUND = auto()
    """Python code searches for a library, finds none, and gives up."""
    NOT_IN_PYTHON = auto()
    """The Python that runs lacks a symbol."""
    OLD_ABI = auto()
    """An extension was built for an earlier major version of a package that is installed, and checks that."""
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
    NOT_IN_EVERY_PYTHON = auto()
    """Another Python that the tags promise lacks a symbol."""
    UNSTABLE_ABI = auto()
    OLD_ABI_ON_USE = auto()
    NEEDS_UPDATE = auto()
    """A later minor version of macOS is needed than the tag's, and tags cannot say that."""


_FATAL = frozenset(list(Kind)[: list(Kind).index(Kind.TAMPERED)])


class Unseen(Enum):
    """Why a search did not see a library."""

    CONFINED = auto()
    """By the importer's DependentLoadFlags."""
    PROGRAM = auto()
    LEGACY_SEARCH = auto()
    ONLY_ON_PATH = auto()
    RUNPATH_NOT_INHERITED = auto()
    FIND_LIBRARY = auto()


class Vain(Enum):
    """How Python code came to be without its native code."""

    PROBE = auto()
    """It tested a path or a pattern."""
    LISTING = auto()
    UNKNOWN_PATH = auto()
    UNFOLLOWED = auto()
    RAISES = auto()
    """An import that must succeed ends in an exception."""
    NOTHING_NATIVE = auto()
    NO_SUCH_NAME = auto()
    """It takes a module from its package, with `from`."""


class Rejection(Enum):
    """What a loader refuses in a file."""

    EXECUTABLE_STACK = auto()
    NO_DLOPEN = auto()
    PROGRAM = auto()
    MISALIGNED_SEGMENT = auto()
    UNDECLARED_RELR = auto()
    TOO_MUCH_STATIC_TLS = auto()
    STATIC_TLS_ON_MUSL = auto()
    UNSIGNED = auto()
    VOID_SIGNATURE = auto()
    REPEATED_RPATH = auto()
    REPEATED_LIBRARY = auto()
    NO_UUID = auto()
    NO_LIBRARIES = auto()
    MISALIGNED_STRINGS = auto()


class Damage(NamedTuple):
    description: str
    """From the file's reader. It completes a sentence that begins with the file's name."""


class SymbolVersions(NamedTuple):
    """Those that the tag does not promise."""

    names: tuple[str, ...]


class MinimumOs(NamedTuple):
    version: tuple[int, ...]


class Toolset(NamedTuple):
    runtime: tuple[int, ...]
    built_with: tuple[int, ...]


class Pythons(NamedTuple):
    """Those that lack a symbol."""

    builds: tuple[PythonBuild, ...]


Detail = Unseen | Vain | Rejection | Damage | SymbolVersions | MinimumOs | Toolset | Pythons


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
    detail: Detail | None = None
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
