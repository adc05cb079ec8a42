"""This module describes the libraries and symbols that a Linux machine with glibc supplies."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache, cached_property

from wheelcheck.binary.base import Binary
from wheelcheck.binary.elf import Elf, Reference
from wheelcheck.model import Floor
from wheelcheck.systems import musl
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.elf import ElfSystem, Home
from wheelcheck.systems.manylinux import Manylinux, policy_floors
from wheelcheck.systems.tables import table

_LOADER = re.compile(r"ld-linux[\w-]*\.so\.\d|ld64\.so\.\d|ld\.so\.1")
GLIBC = "libc.so.6"
_CXX = "libstdc++.so.6"
_GCC = "libgcc_s.so.1"
_MINOR_LIMIT = 100
PACKED_RELOCATIONS = "GLIBC_ABI_DT_RELR"
_SEARCHES_PAST_NAMED_FILE = (2, 30)
"""Before this release, the search for a versioned symbol ended at the file that its version need names."""
SPARE_STATIC_TLS = 1728
"""The bytes that glibc keeps, in a whole process, for libraries that are loaded late and use initial-exec TLS."""
# References without a version do not say where they belong. For system libraries without a table, these are the names
# that each may define.
_SYMBOLS = {
    "libatomic.so.1": re.compile(r"_?_?atomic_"),
    "libGL.so.1": re.compile(r"gl[A-Z]"),
    "libexpat.so.1": re.compile(r"XML_"),
    "libICE.so.6": re.compile(r"_?Ice"),
    "libSM.so.6": re.compile(r"_?Sm"),
    "libmvec.so.1": re.compile(r"_ZGV"),
    **dict.fromkeys(("libX11.so.6", "libXext.so.6", "libXrender.so.1"), re.compile(r"_?X|DPMS|xcb_")),
    **dict.fromkeys(("libglib-2.0.so.0", "libgobject-2.0.so.0", "libgthread-2.0.so.0"), re.compile(r"_?g(lib)?_")),
}


@cache
def _first_versions(name: str) -> dict[str, str]:
    """Return the first version of each symbol in a table."""
    versions = {}
    for heading, symbols in table(name).items():
        # A version, such as GLIBC_2.17, is in capitals. The other headings are names of libraries.
        if heading.isupper():
            versions.update(dict.fromkeys(symbols, heading))
    return versions


def home_of(symbol: str, libraries: Collection[str]) -> Home | None:
    """Look for a symbol in glibc and libgcc, which every Python has loaded, and in these system libraries."""
    version = _first_versions("linux.txt").get(symbol)
    if version:
        return Home(GLIBC, version)
    if _CXX in libraries and symbol in _first_versions("libstdcxx.txt"):
        return Home(_CXX, _first_versions("libstdcxx.txt")[symbol])
    for name in (*libraries, _GCC):
        if symbol in table("linux.txt").get(name, ()):
            return Home(name)
        if name in _SYMBOLS and _SYMBOLS[name].match(symbol):
            return Home(name)
    return None


def needs_glibc(binary: Binary) -> bool:
    """Tell whether a file links to glibc, or to its loader."""
    return any(entry.library == GLIBC or _LOADER.fullmatch(entry.library) for entry in binary.imports)


def misbound_to_libc(binary: Elf) -> list[Reference]:
    """Return the references that expect in libc.so.6 what older releases have only in libm, libpthread and the like.

    They come from linking to a glibc that had the symbol there: `scalbln` before 2.15, or `dlopen` from 2.34.
    """
    elsewhere = _outside_libc(binary.arch)
    return [each for each in binary.undefined if each.library == GLIBC and each.name in elsewhere]


@cache
def _outside_libc(arch: str) -> frozenset[str]:
    """Return the symbols that old releases have only outside libc.so.6. The table lists exceptions by processor."""
    groups = table("glibc-parts.txt")
    return groups["outside libc"].difference(groups.get(arch, ()))


class GlibcSystem(ElfSystem):
    """This system has what the manylinux policy of the wheel's tag promises, or else the newest policy."""

    @cached_property
    def policy(self) -> Manylinux:
        if self.target.floor is None:
            return Manylinux(self.target.machine, None)
        return Manylinux(self.target.machine, self.target.floor[1])

    @property
    def promised_libraries(self) -> Collection[str]:
        return self.policy.libraries

    @property
    def stops_at_named_file(self) -> bool:
        """Tell whether the tag promises a glibc that seeks a versioned symbol no further than the named file."""
        return self.target.floor is not None and self.target.floor < _SEARCHES_PAST_NAMED_FILE

    def system_library(self, name: str) -> Supplied | None:
        if name in self.policy.libraries or _LOADER.fullmatch(name):
            return Supplied(name, "system")
        # A wheel without a policy's tag may hold a build for each C library.
        if self.target.floor is None and musl.MUSL.fullmatch(name):
            return Supplied(name, "system")
        return None

    def floor(self, binaries: Sequence[Binary]) -> Floor:
        minor = oldest_glibc(self.target.machine, [binary for binary in binaries if isinstance(binary, Elf)])
        if minor is None:
            return Floor("glibc")
        return Floor("glibc", (2, minor))

    def is_promised_later(self, name: str) -> bool:
        """Tell whether the newest policy has this library."""
        return not self.host and name in Manylinux(self.target.machine, None).libraries

    def home_of(self, symbol: str, libraries: Collection[str]) -> Home | None:
        home = home_of(symbol, libraries)
        # A plain `linux` tag does not say which C library is meant.
        if home is None and self.target.family == "linux" and musl.defines(symbol):
            return Home(musl.LIBC)
        return home

    def is_promised(self, home: Home) -> bool:
        return not home.version or not self.policy.exceeds(home.version)


def oldest_glibc(machine: str, binaries: Sequence[Elf], known_needs: Iterable[str] = ()) -> int | None:
    """Return the minor version of the oldest manylinux tag that serves these files, or None if none does.

    No tag serves files that use private symbols. `known_needs` are symbol versions that a load has shown to be needed.
    """
    newest_policy = Manylinux(machine, None)
    needed = set()
    for binary in binaries:
        needed.update([entry.library for entry in binary.imports])
    system_libraries = needed & newest_policy.libraries

    # Collect what the files say that they need of the system.
    versions = set(known_needs)
    symbols = set()
    for binary in binaries:
        versions |= _versions_needed(binary, newest_policy.libraries)
        symbols.update([each.name for each in binary.undefined if each.library in newest_policy.libraries])

    # Add the references without a version. If the files need other packages' libraries, those may define them, and
    # only a load can tell.
    other_libraries = needed - system_libraries - {binary.soname for binary in binaries}
    if all(map(_LOADER.fullmatch, other_libraries)):
        for name, home in _left_to_the_system(binaries, system_libraries).items():
            symbols.add(name)
            versions.add(home.version)

    # Try each policy, and then each later release of glibc.
    floors = policy_floors(machine)
    for minor in (*floors, *range(floors[-1] + 1, _MINOR_LIMIT)):
        policy = Manylinux(machine, minor)
        if not system_libraries <= policy.libraries or policy.beyond(versions):
            continue
        if not any(policy.forbidden(library, symbols) for library in system_libraries):
            return minor
    return None


def _versions_needed(binary: Elf, system_libraries: Collection[str]) -> set[str]:
    """Return the symbol versions that a file needs of the system, and those that stand for features of the loader."""
    versions: set[str] = set()
    for library, names in binary.version_needs.items():
        if library in system_libraries or _LOADER.fullmatch(library):
            versions.update(names)
    if binary.needs_packed_relocations:
        versions.add(PACKED_RELOCATIONS)
    if misbound_to_libc(binary):
        major, minor = _SEARCHES_PAST_NAMED_FILE
        versions.add(f"GLIBC_{major}.{minor}")
    return versions


def _left_to_the_system(binaries: Sequence[Elf], libraries: Collection[str]) -> dict[str, Home]:
    """Return the homes of the references without a version that the system defines, and none of the files does."""
    unversioned = set()
    for binary in binaries:
        unversioned.update([reference.name for reference in binary.undefined if not reference.version])
    homes = {}
    for name in unversioned:
        if home := home_of(name, libraries):
            homes[name] = home
    left = set(homes)
    for binary in binaries:
        if left:
            # `exports` would keep a set of every name in memory.
            left.difference_update(binary.export_names.split("\0"))
    return {name: homes[name] for name in left}
