"""What every Mac has."""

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
# A name that reaches /usr/lib only through a search must be one that is known to be there.
WELL_KNOWN = re.compile(
    r"lib(System|c|m|dl|pthread|c\+\+|c\+\+abi|objc|z|bz2|lzma|iconv|charset|sqlite3|xml2|xslt|curl|expat|edit|ncurses"
    r"|resolv|ffi|compression|icucore|cups|pcap|swift\w+)(\.\w+)*\.dylib"
)
IN_USR_LIB = re.compile(
    r"lib(System(\.B)?|c\+\+(\.1)?|c\+\+abi|objc(\.A)?|z(\.1)?|bz2(\.1\.0)?|lzma(\.5)?|iconv(\.2)?|charset(\.1)?"
    r"|sqlite3(\.0)?|xml2(\.2)?|xslt(\.1)?|curl(\.4)?|expat(\.1)?|edit(\.3)?|ncurses(\.5\.4)?|resolv(\.9)?)\.dylib"
)
"""The very names, for a search that falls back on that folder."""
# What system libraries other than libSystem may export, by the start of the library's name. Their versions differ
# between releases, so these are name spaces and not lists.
_NAME_SPACES = {
    "libc++": r"__Z(T[VISTCh]|G[VR]|Tv\w+?_)?(N[KVRO]*)?P?K?(S[tsaiod]|10__cxxabiv1)|__Z[nd][wal]|__ZT[IS]P?K?D?[a-z]$"
    r"|___(cxa_|gxx_|dynamic_cast)",
    "libobjc": r"__?(objc|OBJC|class|object|sel|method|ivar|protocol|property|imp)_",
    "libz": r"_(z(lib|_|Error)|gz|(in|de)flate|(un)?compress|crc32|adler32|get_crc_table)",
    "libbz2": r"_BZ2_",
    "liblzma": r"_lzma_",
    "libiconv": r"__?(lib)?(iconv|locale_charset|citrus_)",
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
_IN_EVERY_PYTHON = ("libSystem", "libc++", "libobjc", "CoreFoundation")


def _stem(library: str) -> str:
    return leaf(library).partition(".")[0]


def has_table(library: str) -> bool:
    return _stem(library) in (*_NAME_SPACES, "libSystem")


def system_defines(symbol: str, libraries: Iterable[str]) -> bool:
    """Whether one of these system libraries, or one that every Python has loaded, may export it."""
    stems = {*_IN_EVERY_PYTHON, *map(_stem, libraries)}
    named = (stem for stem in stems if stem in _NAME_SPACES)
    return any(re.match(_NAME_SPACES[stem], symbol) for stem in named) or symbol in table("macos.txt")["libSystem"]


def some_system_library_defines(symbol: str) -> bool:
    return system_defines(symbol, _NAME_SPACES)


def newer_symbols(binary: MachO) -> dict[str, tuple[int, int]]:
    """Those that it needs of the system's libc++ and that not every macOS has, each with its first release."""
    entries = [entry for entry in binary.imports if entry.library.startswith("/usr/lib/libc++")]
    needed = {symbol for entry in entries if entry.kind == "import" for symbol in entry.symbols}
    if entries:
        needed.update(symbol for symbol in binary.flat_symbols if "St" in symbol and not binary.has_export(symbol))
    found: dict[str, tuple[int, int]] = {}
    for heading, symbols in table("libcxx.txt").items() if needed else ():
        major, minor = map(int, heading.split("."))
        found |= dict.fromkeys(needed & symbols, (major, minor))
    return found


def oldest_macos(binary: MachO) -> tuple[int, int] | None:
    """By what it says of itself, and by its libc++ symbols."""
    return max(filter(None, (binary.minimum_os, *newer_symbols(binary).values())), default=None)


class MacSystem(System):
    classes: ClassVar = {
        "driver": r"libcuda\.dylib",
        "runtime": r"lib(c\+\+(abi)?|stdc\+\+|gcc_s|gfortran|quadmath)[\d.]*\.dylib",
        "python": r"python[3t]?|libpython[23][\d.]*[dmt]*\.dylib|libpypy[\d.]*-c\.dylib",
    }

    def stock(self, name: str) -> Supplied | None:
        if name.startswith(SYSTEM_FOLDERS) or WELL_KNOWN.fullmatch(name):
            return Supplied(name, "system")
        return None

    def floor(self, binaries: Sequence[Binary]) -> Floor:
        return Floor(self.title, max((oldest_macos(b) or () for b in binaries if isinstance(b, MachO)), default=()))

    def imported_names(self, binary: Binary) -> Iterable[str]:
        assert isinstance(binary, MachO)
        return (name.removeprefix("_") for name in binary.flat_symbols)
