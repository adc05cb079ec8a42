"""Derive the tables in src/wheelcheck/systems/data from their sources. See docs/architecture.md."""

import argparse
from pathlib import Path

from tools.tables import android, linux, macos, pyodide, python, windows

TABLES = {
    "windows": (windows.derive, ("DLL_LISTS", "APISETSCHEMA_DLL", "MINGW_DEFS")),
    "linux": (linux.symbols, ("ZIG_LIB", "LIBRARIES")),
    "glibc-parts": (linux.outside_libc, ("ZIG_LIB",)),
    "manylinux": (linux.manylinux, ("POLICIES",)),
    "android": (android.derive, ("BIONIC", "POLICIES")),
    "pyodide": (pyodide.derive, ("RUNTIMES",)),
    "libsystem": (macos.libsystem, ("STUBS",)),
    "libcxx": (macos.libcxx, ("LIBCXX_DYLIB",)),
    "python": (python.derive, ("INSTALLATIONS",)),
}
"""Each flag has the function that derives its tables, and the names of the paths that the function takes."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, (_, sources) in TABLES.items():
        parser.add_argument(f"--{name}", dest=name, nargs=len(sources), type=Path, metavar=sources)
    arguments = vars(parser.parse_args())
    for name, (derive, _) in TABLES.items():
        if arguments[name]:
            derive(*arguments[name])


if __name__ == "__main__":
    main()
