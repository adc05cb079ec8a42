"""This module describes as data what can go wrong with a load. The rules put it into words."""

from __future__ import annotations

from enum import Enum, StrEnum, auto
from itertools import takewhile
from typing import NamedTuple

from wheelcheck.loader.doubts import CERTAIN, PathCondition
from wheelcheck.machine.distribution import File
from wheelcheck.systems.base import Supplied
from wheelcheck.target.target import PythonBuild

Provider = File | Supplied


class FaultKind(StrEnum):
    """This says what went wrong. The order matters: the kinds before TAMPERED stop a load, and the others do not."""

    ABSENT = auto()
    WRONG_ARCH = auto()
    UNREADABLE = auto()
    SYMBOLS = auto()
    REJECTED = auto()
    """The loader refuses the file itself, for a `Rejection`."""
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
    INVALID_FLAGS = auto()
    """`LoadLibraryExW` is given flags that do not go together, or not with the name."""
    OLD_ABI = auto()
    """An extension was built for an earlier major version of a package that is installed, and checks that."""
    # The load goes on after the kinds below.
    TAMPERED = auto()
    """The file differs from what RECORD says."""
    TOO_NEW = auto()
    """The file needs a later system than the tag promises."""
    WRONG_PYTHON = auto()
    DEBUG = auto()
    DRIVER = auto()
    OPTIONAL = auto()
    NEWER_FUNCTION = auto()
    """A DLL of Windows has the function only in later builds."""
    COLLISION = auto()
    """Another installed file of the same name is loaded in place of the one that was meant."""
    SHADOWED = auto()
    """A library of the system or of Python is loaded in place of the wheel's own."""
    TWIN = auto()
    """The wheel's hashed copy of a library is loaded beside a dependency's plain one."""
    SECOND_OPENMP = auto()
    OLD_RUNTIME = auto()
    NOT_IN_EVERY_PYTHON = auto()
    """Another Python that the tags promise lacks a symbol."""
    UNSTABLE_ABI = auto()
    OLD_ABI_ON_USE = auto()
    NEEDS_UPDATE = auto()
    """It may need more than the tag says: a later minor version of macOS, or the API level that it was built for."""


_FATAL = frozenset(takewhile(lambda kind: kind is not FaultKind.TAMPERED, FaultKind))
_DEFERRED_LINKS = ("delay", "weak", "lazy", "fallback")


class Unseen(Enum):
    """This says why a search did not see a library, or a lookup did not see a symbol."""

    CONFINED = auto()
    """The importer's DependentLoadFlags confine the search."""
    PROGRAM = auto()
    LEGACY_SEARCH = auto()
    ONLY_ON_PATH = auto()
    RUNPATH_NOT_INHERITED = auto()
    FIND_LIBRARY = auto()
    ABSENT_FOLDER = auto()
    """The path leads into a folder that is not there, and out again."""
    VOID_RUN_PATH = auto()
    ORIGIN_IN_NAME = auto()
    FALLBACK = auto()
    """dyld takes the system's library of the same file name instead."""
    RPATH_IGNORED = auto()
    BRACED_ORIGIN = auto()
    NOT_BESIDE_IMPORTER = auto()
    NO_RUN_PATHS = auto()
    MOVED_TO_FRAMEWORK = auto()
    # The members below are about symbols.
    PYTHON_NOT_LINKED = auto()
    LIBM_NOT_LINKED = auto()
    OTHER_SIGNATURE = auto()
    OTHER_EXCEPTIONS = auto()
    RESERVED_NAME = auto()
    ONLY_IN_GLIBC = auto()
    IFUNC = auto()
    NAMED_FILE_ONLY = auto()
    HIDDEN_IMAGE = auto()


class Absence(Enum):
    """This says how Python code came to be without its native code."""

    PROBE = auto()
    """It tested a path or a pattern."""
    LISTING = auto()
    UNKNOWN_PATH = auto()
    UNFOLLOWED = auto()
    RAISES = auto()
    """An import that must succeed ends in an exception."""
    NOTHING_NATIVE = auto()
    NOT_INSTALLED = auto()
    """It imports a module of another project, or one that this Python lacks."""
    STUB = auto()
    """The wheel has a module's type stub, and not the module."""
    NO_SUCH_NAME = auto()
    """It takes a module from its package, with `from`."""


class Rejection(Enum):
    """This says what a loader refuses in a file."""

    EXECUTABLE_STACK = auto()
    NO_DLOPEN = auto()
    PROGRAM = auto()
    MISALIGNED_SEGMENT = auto()
    UNDECLARED_RELR = auto()
    TOO_MUCH_STATIC_TLS = auto()
    STATIC_TLS_ON_MUSL = auto()
    IFUNC_ON_MUSL = auto()
    STRAY_VERSION_NEED = auto()
    UNSIGNED = auto()
    VOID_SIGNATURE = auto()
    REPEATED_RPATH = auto()
    REPEATED_LIBRARY = auto()
    NO_UUID = auto()
    NO_LIBRARIES = auto()
    MISALIGNED_STRINGS = auto()
    NOT_A_DYLIB = auto()
    WRONG_INSTALL_NAME = auto()
    UNKNOWN_COMMAND = auto()
    SEGMENT_RIGHTS = auto()
    SEGMENT_LAYOUT = auto()
    WRITABLE_CONSTANTS = auto()
    INTEGRITY_CHECK = auto()
    TEXT_RELOCATIONS = auto()
    NO_SECTION_HEADERS = auto()
    WRITABLE_CODE = auto()
    STATIC_TLS_ON_ANDROID = auto()
    VERSIONS_WITHOUT_SONAME = auto()
    BUNDLE_ON_IOS = auto()
    NO_FRAMEWORK = auto()
    SHARED_MEMORY = auto()
    FOREIGN_IMPORT = auto()


class Damage(NamedTuple):
    description: str
    """This comes from the file's reader. It completes a sentence that begins with the file's name."""


class SymbolVersions(NamedTuple):
    """These are the versions that the tag does not promise, or that a library does not define."""

    names: tuple[str, ...]


class MinimumOs(NamedTuple):
    version: tuple[int, ...]


class ApiLevel(NamedTuple):
    """This is an API level of Android that the tag does not promise."""

    level: int
    reason: str
    """This names the symbol, library or feature that came with it."""


class Toolset(NamedTuple):
    runtime: tuple[int, ...]
    built_with: tuple[int, ...]


class Pythons(NamedTuple):
    """These are the builds of Python that lack a symbol."""

    builds: tuple[PythonBuild, ...]


Detail = Unseen | Absence | Rejection | Damage | SymbolVersions | MinimumOs | ApiLevel | Toolset | Pythons


class Fault(NamedTuple):
    """A fault is one thing that went wrong in a load. `library` is spelled as it was asked for."""

    kind: FaultKind
    library: str
    chain: tuple[File, ...]
    """The chain leads from the root to the importer. It is empty when the root itself is at fault."""
    file: Provider | None = None
    """This is what the loader found."""
    rival: Provider | None = None
    """This is the other library of a clash."""
    symbols: tuple[str, ...] = ()
    searched: tuple[str, ...] = ()
    link: str = "import"
    """This says how the library was asked for: "import", "forward", "lookup" (find_library), or a deferred way."""
    detail: Detail | None = None
    legacy: bool = False
    """This is true if the search was one that does not see added folders."""
    doubts: PathCondition = CERTAIN

    @property
    def importer(self) -> File | None:
        return self.chain[-1] if self.chain else None

    @property
    def deferred(self) -> bool:
        """Returns whether the load succeeds all the same, and at most a later call fails."""
        return self.link in _DEFERRED_LINKS

    @property
    def fatal(self) -> bool:
        return self.kind in _FATAL and not self.deferred
