"""This module tells whether a loaded library has a symbol, as `dlsym` and `GetProcAddress` would answer."""

from __future__ import annotations

import re
from collections.abc import Iterable

from wheelcheck.loader.faults import Provider
from wheelcheck.loader.start import system_of
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.names import leaf
from wheelcheck.target.platforms import DESKTOPS, MACOS, WINDOWS

# Each symbol of these runtime libraries is in our table of the C library, or begins with an underscore.
_C_RUNTIME = re.compile(r"(lib(c|m|mvec|dl|rt|util|pthread|gcc_s|stdc\+\+|c\+\+(abi)?|System)|ld-[\w-]+|ld64)\.")


def has_symbol(machine: Machine, roots: Iterable[Provider], name: str) -> bool | None:
    """Tell whether these libraries have the symbol, or return None if that is not known.

    Except on Windows, the libraries that they need are searched too.
    """
    queue = list(roots)
    searched_all = True
    for library in queue:
        binary = machine.binary(library) if isinstance(library, File) else None
        if binary is None or not isinstance(library, File):
            if not _C_RUNTIME.match(leaf(library.name)):
                searched_all = False
            continue
        if binary.has_export(binary.c_name(name)):
            return True
        if machine.target.platform is WINDOWS:
            # For a 32-bit `stdcall` function, ctypes also tries the decorated names.
            return None if f"_{name}@" in binary.export_names else False

        for entry in binary.imports:
            needed = leaf(entry.library)
            copies = machine.installed_as(needed, library)
            if not copies and not _C_RUNTIME.match(needed):
                searched_all = False
            queue += [copy for copy in copies if copy not in queue]

    process_may_have_it = name.startswith(("_", "Py")) or _system_may_define(machine, name)
    if process_may_have_it or not searched_all:
        return None
    return False


def _system_may_define(machine: Machine, name: str) -> bool:
    if machine.target.platform not in DESKTOPS:
        return system_of(machine).may_define(name)
    if machine.target.platform is MACOS:
        from wheelcheck.systems.macos import system_defines

        return system_defines(f"_{name}", ())
    from wheelcheck.systems import linux, musl

    if machine.target.family == "musllinux":
        return musl.defines(name)
    return linux.home_of(name, ()) is not None
