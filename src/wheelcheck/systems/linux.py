"""The libraries and symbols that a Linux machine supplies."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache, cached_property
from typing import ClassVar, NamedTuple

from wheelcheck.binary.base import Binary
from wheelcheck.binary.elf import Elf
from wheelcheck.model import Floor
from wheelcheck.systems.base import Supplied, System
from wheelcheck.systems.manylinux import Manylinux, policy_floors, policy_of
from wheelcheck.systems.tables import table

_LOADER = re.compile(r"ld-linux[\w-]*\.so\.\d|ld64\.so\.\d|ld\.so\.1")
MUSL = re.compile(r"libc\.so|(libc\.musl|ld-musl)-\w+\.so\.1")
_GLIBC, _CXX, _GCC = "libc.so.6", "libstdc++.so.6", "libgcc_s.so.1"
PACKED_RELOCATIONS = "GLIBC_ABI_DT_RELR"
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


class Home(NamedTuple):
    """Where a symbol lives on the system, and since when."""

    library: str
    version: str = ""


@cache
def _first_versions(name: str) -> dict[str, str]:
    groups = table(name).items()
    return {symbol: version for version, symbols in groups if version.isupper() for symbol in symbols}


def home_of(symbol: str, libraries: Collection[str], *, glibc: bool = True) -> Home | None:
    """The C library and GCC's, which every Python has loaded, or else one of these system libraries."""
    tables = table("linux.txt")
    if not glibc and symbol in tables["musl"]:
        return Home("libc.so")
    if glibc and (version := _first_versions("linux.txt").get(symbol)):
        return Home(_GLIBC, version)
    if _CXX in libraries and (version := _first_versions("libstdcxx.txt").get(symbol)):
        return Home(_CXX, version)
    for name in (*libraries, *[_GCC] * glibc):
        if symbol in tables.get(name, ()) or (name in _SYMBOLS and _SYMBOLS[name].match(symbol)):
            return Home(name)
    return None


class LinuxSystem(System):
    classes: ClassVar = {
        "driver": r"lib(cuda|nvcuvid|nvidia-[\w-]+|nvoptix|opencl|vulkan|ze_loader|amdhip64|hsa-runtime64)\.so[\d.]*",
        "runtime": r"lib(stdc\+\+|gcc_s|c\+\+(abi)?|gfortran|quadmath)\.so[\d.]*",
        "python": r"libpython[23][\d.]*[dmt]*\.so[\d.]*|libpypy[\d.]*-c\.so",
    }

    @cached_property
    def policy(self) -> Manylinux | None:
        return policy_of(self.target)

    def stock(self, name: str) -> Supplied | None:
        promised: object
        if self.policy is None:
            promised = name == "libz.so.1" or MUSL.fullmatch(name)
        else:
            unknown_libc = self.target.floor is None and MUSL.fullmatch(name)
            promised = name in self.policy.libraries or _LOADER.fullmatch(name) or unknown_libc
        return Supplied(name, "system") if promised else None

    def floor(self, binaries: Sequence[Binary]) -> Floor:
        if self.policy is None:
            # musl has no symbol versions, so its binaries do not say.
            return Floor("musl", self.target.floor or ())
        minor = oldest_glibc(self.target.machine, [binary for binary in binaries if isinstance(binary, Elf)])
        return Floor("glibc", (2, minor) if minor else ())

    def imported_names(self, binary: Binary) -> Iterable[str]:
        assert isinstance(binary, Elf)
        return (reference.name for reference in binary.undefined)

    def is_promised_later(self, name: str) -> bool:
        """Whether the newest policy has this library."""
        return bool(self.policy and not self.host and name in Manylinux(self.target.machine, None).libraries)

    def in_default_folders(self, name: str) -> Supplied | None:
        if self.host and self.host.system_libraries is not None and name in self.host.system_libraries:
            return self.stock(name) or Supplied(name, "assumed")
        return self.stock(name) or self.assumed(name)

    def home_of(self, symbol: str, libraries: Collection[str]) -> Home | None:
        """Where a reference without a version binds, given the system libraries that are loaded."""
        home = home_of(symbol, libraries, glibc=self.policy is not None)
        # A plain `linux` tag does not say which C library is meant.
        return home or (home_of(symbol, (), glibc=False) if self.target.family == "linux" else None)

    def is_promised(self, home: Home) -> bool:
        return not (home.version and self.policy and self.policy.exceeds(home.version))


def oldest_glibc(machine: str, binaries: Sequence[Elf], known_needs: Iterable[str] = ()) -> int | None:
    """The minor version of the oldest manylinux policy that serves these files. None if they use private symbols.

    If they need other packages' libraries, those may define the symbols without a version, and only a load can tell.
    `known_needs` are the versions that it has shown.
    """
    system = Manylinux(machine, None).libraries
    needed = {entry.library for binary in binaries for entry in binary.imports}
    libraries = needed & system
    complete = all(map(_LOADER.fullmatch, needed - system - {binary.soname for binary in binaries}))
    versions = {*known_needs, *(PACKED_RELOCATIONS for binary in binaries if binary.packed_relocations)}
    symbols, unversioned = set[str](), set[str]()
    for binary in binaries:
        for library, names in binary.version_needs.items():
            versions.update(names if library in system or _LOADER.fullmatch(library) else ())
        symbols.update(reference.name for reference in binary.undefined if reference.library in system)
        unversioned.update(reference.name for reference in binary.undefined if complete and not reference.version)
    for name, home in _left_to_the_system(unversioned, libraries, binaries).items():
        symbols.add(name)
        versions.add(home.version)
    known = policy_floors(machine)
    for minor in (*known, *range(known[-1] + 1, 100)):
        policy = Manylinux(machine, minor)
        refused = policy.beyond(versions) or any(policy.forbidden(library, symbols) for library in libraries)
        if libraries <= policy.libraries and not refused:
            return minor
    return None


def _left_to_the_system(names: Iterable[str], libraries: Collection[str], binaries: Sequence[Elf]) -> dict[str, Home]:
    """Those that the system defines, and none of the binaries."""
    homes = {name: home for name in names if (home := home_of(name, libraries))}
    left = set(homes)
    for binary in binaries:
        if left:
            # `exports` would keep a set of every name in memory.
            left.difference_update(binary.export_names.split("\0"))
    return {name: homes[name] for name in left}
