"""This module describes the libraries and symbols that a Mac supplies."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import ClassVar

from wheelcheck.binary.base import Binary
from wheelcheck.binary.macho import MachO
from wheelcheck.model import Floor
from wheelcheck.systems.base import Supplied, System
from wheelcheck.systems.names import leaf
from wheelcheck.systems.tables import table

# Libraries here live in the shared cache and need not be files, so they are judged by name.
SYSTEM_FOLDERS = ("/usr/lib/", "/System/Library/", "/System/iOSSupport/")
_FRAMEWORK = re.compile(r"(?P<folder>/System/Library/\w*Frameworks)/(?P<name>[^/]+)\.framework/.+")
_FROM_FRAMEWORK_FOLDER = re.compile(r"(?<![^/])([^/]+)\.framework/(Versions/[^/]+/)?\1$")
_SWIFT_OR_PART_OF_LIBSYSTEM = re.compile(
    r"/usr/lib/swift/libswift\w+\.dylib"
    r"|/usr/lib/system/lib(system_\w+|cache|commonCrypto|compiler_rt|copyfile|corecrypto|dispatch|dyld|unwind|xpc)\.dylib"
)
_LIBSYSTEM = "libSystem"
_IN_EVERY_RELEASE = "always"
# What system libraries other than libSystem may export, by the start of the library's name. Their versions differ
# between releases, so these are name spaces and not lists.
_NAME_SPACES = {
    "libc++": r"__Z(T[VISTCh]|G[VR]|Tv\w+?_)?(N[KVRO]*)?P?K?(S[tsaiod]|10__cxxabiv1)|__Z[nd][wal]|__ZT[IS]P?K?D?[a-z]$"
    r"|___(cxa_|gxx_|dynamic_cast)",
    "libobjc": r"__?(objc|OBJC|class|object|sel|method|ivar|protocol|property|imp)_",
    "libz": r"_(z(lib|_|Error)|gz|(in|de)flate|(un)?compress|crc32|adler32|get_crc_table)",
    "libbz2": r"_BZ2_",
    "liblzma": r"_lzma_",
    "libiconv": r"__?(iconv|libiconv_(version|set_relocation_prefix|relocate)|locale_charset|citrus_)",
    "libcharset": r"_(locale_charset|libcharset_)",
    "libcurl": r"_curl_",
    "libsqlite3": r"_sqlite3",
    "libxml2": r"__?_?(xml|html|docb|xlink|UTF8To|isolat1To)",
    "libxslt": r"_xsl",
    "libexpat": r"_XML_",
    "libresolv": r"__?_?(res_|dns_|ns_)",
    "libffi": r"_ffi_",
    "libcompression": r"_compression_",
    "CoreFoundation": r"__?_?(k?CF|NS|OBJC_)",
}
_NAME_SPACES["libc++abi"] = _NAME_SPACES["libc++"]
# The prefixes of common frameworks, which a process may have loaded without any image naming them.
_OF_SOME_FRAMEWORK = re.compile(r"_k?(Sec|SSL|IO|SC|LS|FS|UT|C[GTVMA]|AV|VT|MTL|Audio)[A-Z]+[a-z][A-Za-z0-9]*$")
_IN_APPLES_STYLE = re.compile(r"_(k|gl)?[A-Z]+[a-z][A-Za-z0-9]*$")
# GNU libiconv has the file name of Apple's, and other names for its functions.
_ONLY_IN_GNU_LIBICONV = frozenset({"_libiconv", "_libiconv_open", "_libiconv_close", "_libiconvctl", "_libiconvlist"})
_IN_EVERY_PYTHON = ("libSystem", "libc++", "libobjc", "CoreFoundation")


def is_system_library(path: str) -> bool:
    """Tell whether macOS is known to have a library at this absolute path."""
    known = table("macos-libraries.txt")
    framework = _FRAMEWORK.fullmatch(path)
    if framework:
        return framework["name"] in known.get(framework["folder"], ())
    folder, _, name = path.rpartition("/")
    if folder == "/usr/lib" and name.endswith(".dylib"):
        return name.removesuffix(".dylib") in known[folder]
    return bool(_SWIFT_OR_PART_OF_LIBSYSTEM.fullmatch(path))


def fallback_path(install_name: str) -> str:
    """Return the place in the system where dyld looks last, for a binary that was built with an older SDK."""
    framework = _FROM_FRAMEWORK_FOLDER.search(install_name)
    if framework:
        return f"/System/Library/Frameworks/{framework[0]}"
    return f"/usr/lib/{leaf(install_name)}"


def _stem(library: str) -> str:
    return leaf(library).partition(".")[0]


def has_table(library: str) -> bool:
    """Tell whether anything is known of what this system library exports."""
    return _stem(library) in (*_NAME_SPACES, _LIBSYSTEM)


def _in_libsystem(symbol: str) -> bool:
    return any(symbol in symbols for symbols in table("macos.txt").values())


def system_defines(symbol: str, libraries: Iterable[str]) -> bool:
    """Tell whether one of these system libraries, or one that every Python has loaded, may export the symbol."""
    for stem in {*_IN_EVERY_PYTHON, *map(_stem, libraries)}:
        if stem in _NAME_SPACES and re.match(_NAME_SPACES[stem], symbol):
            return True
    return _in_libsystem(symbol)


def some_system_library_defines(symbol: str) -> bool:
    """Tell whether the symbol is named like those of any system library, loaded or not."""
    return bool(_OF_SOME_FRAMEWORK.match(symbol)) or system_defines(symbol, _NAME_SPACES)


def may_come_with_frameworks(symbol: str, libraries: Iterable[str]) -> bool:
    """Tell whether the symbol may be in a framework that one of these system libraries loads for itself.

    pyobjc-core links to Foundation, and finds `FSPathMakeRef` in CoreServices, which Foundation loads. Accelerate
    loads only its own parts.
    """
    if not _IN_APPLES_STYLE.match(symbol):
        return False
    return any(".framework/" in library and "/Accelerate.framework/" not in library for library in libraries)


def certainly_lacks(library: str, symbols: Iterable[str]) -> tuple[str, ...]:
    """Return those of the symbols that this system library is known not to export."""
    if _stem(library) == "libiconv":
        return tuple(symbol for symbol in symbols if symbol in _ONLY_IN_GNU_LIBICONV)
    return ()


def newer_symbols(binary: MachO) -> dict[str, tuple[int, int]]:
    """Return what a file needs of libSystem and libc++ that not every macOS has, with the first release that may."""
    of_libcxx = _imported_from(binary, "/usr/lib/libc++")
    if any(entry.library.startswith("/usr/lib/libc++") for entry in binary.imports):
        # "St" is the mangled form of `std`.
        of_libcxx.update(symbol for symbol in binary.flat_symbols if "St" in symbol and not binary.has_export(symbol))
    of_libsystem = _imported_from(binary, "/usr/lib/libSystem.")
    return _first_releases("libcxx.txt", of_libcxx) | _first_releases("macos.txt", of_libsystem)


def _imported_from(binary: MachO, prefix: str) -> set[str]:
    symbols: set[str] = set()
    for entry in binary.imports:
        if entry.kind == "import" and entry.library.startswith(prefix):
            symbols.update(entry.symbols)
    return symbols


def _first_releases(table_name: str, symbols: set[str]) -> dict[str, tuple[int, int]]:
    """Return the first release of each symbol that the table lists under one."""
    releases: dict[str, tuple[int, int]] = {}
    if not symbols:
        return releases
    for heading, listed in table(table_name).items():
        if heading != _IN_EVERY_RELEASE:
            major, minor = map(int, heading.split("."))
            releases |= dict.fromkeys(sorted(symbols & listed), (major, minor))
    return releases


def oldest_macos(binary: MachO) -> tuple[int, int] | None:
    """Return the oldest release that loads a file, by what it says of itself and by the symbols that it needs."""
    releases = list(newer_symbols(binary).values())
    if binary.minimum_os:
        releases.append(binary.minimum_os)
    return max(releases, default=None)


class MacSystem(System):
    classes: ClassVar = {
        "driver": r"libcuda\.dylib",
        "runtime": r"lib(c\+\+(abi)?|stdc\+\+|gcc_s|gfortran|quadmath)[\d.]*\.dylib",
        "python": r"python[3t]?|libpython[23][\d.]*[dmt]*\.dylib|libpypy[\d.]*-c\.dylib",
    }

    def system_library(self, name: str) -> Supplied | None:
        if is_system_library(name):
            return Supplied(name, "system")
        return None

    def may_have(self, name: str) -> bool:
        """Tell whether a library that is not known may be real. No complete list of the shared cache exists."""
        return name.startswith(SYSTEM_FOLDERS) and not self.is_a("python", name)

    def floor(self, binaries: Sequence[Binary]) -> Floor:
        releases = [oldest_macos(binary) or () for binary in binaries if isinstance(binary, MachO)]
        return Floor(self.title, max(releases, default=()))

    def imported_names(self, binary: Binary) -> Iterable[str]:
        assert isinstance(binary, MachO)
        return (name.removeprefix("_") for name in binary.flat_symbols)
