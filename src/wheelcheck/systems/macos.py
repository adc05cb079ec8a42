"""What every Mac has."""

from __future__ import annotations

import re
from typing import ClassVar

from wheelcheck.systems.base import Supplied, System

# Libraries here live in the shared cache and need not be files, so they are judged by name.
SYSTEM_FOLDERS = ("/usr/lib/", "/System/Library/", "/System/iOSSupport/")
# A name that reaches /usr/lib only through a search must be one that is known to be there.
WELL_KNOWN = re.compile(
    r"lib(System|c|m|dl|pthread|c\+\+|c\+\+abi|objc|z|bz2|lzma|iconv|charset|sqlite3|xml2|xslt|curl|expat|edit|ncurses"
    r"|resolv|ffi|compression|icucore|cups|pcap|swift\w+)(\.\w+)*\.dylib"
)


class MacSystem(System):
    title = "macOS"
    classes: ClassVar = {
        "driver": re.compile(r"libcuda\.dylib"),
        "runtime": re.compile(r"lib(c\+\+(abi)?|stdc\+\+|gcc_s|gfortran|quadmath)[\d.]*\.dylib"),
        "python": re.compile(r"python[3t]?|libpython[23][\d.]*[dmt]*\.dylib|libpypy[\d.]*-c\.dylib"),
    }

    def stock(self, name: str) -> Supplied | None:
        if name.startswith(SYSTEM_FOLDERS) or WELL_KNOWN.fullmatch(name):
            return Supplied(name, "system")
        return None
