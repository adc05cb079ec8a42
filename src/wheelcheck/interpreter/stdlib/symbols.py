"""Whether a loaded library has a name that Python code looks up, as `dlsym` and `GetProcAddress` answer."""

from __future__ import annotations

import re
from collections.abc import Iterable

from wheelcheck.loader.faults import Provider
from wheelcheck.loader.start import system_of
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.names import leaf
from wheelcheck.target.platforms import DESKTOPS, MACOS, WINDOWS

# What these define is in the table of the C library, or begins with an underscore.
_BASIC = re.compile(r"(lib(c|m|mvec|dl|rt|util|pthread|gcc_s|stdc\+\+|c\+\+(abi)?|System)|ld-[\w-]+|ld64)\.")


def has_symbol(machine: Machine, roots: Iterable[Provider], name: str) -> bool | None:
    """None if it is not known. Off Windows, all that the libraries need is searched too."""
    family, certain = list(roots), True
    for member in family:
        binary = machine.binary(member) if isinstance(member, File) else None
        if binary is None or not isinstance(member, File):
            certain = certain and bool(_BASIC.match(leaf(member.name)))
        elif binary.has_export(binary.c_name(name)):
            return True
        elif machine.target.platform is WINDOWS:
            # For a 32-bit `stdcall` function, ctypes also tries the decorated names.
            return None if f"_{name}@" in binary.export_names else False
        else:
            for needed in (leaf(entry.library) for entry in binary.imports):
                copies = machine.installed_as(needed, member)
                certain = certain and bool(copies or _BASIC.match(needed))
                family += (copy for copy in copies if copy not in family)
    of_the_process = name.startswith(("_", "Py")) or _of_the_system(machine, name)
    return False if certain and not of_the_process else None


def _of_the_system(machine: Machine, name: str) -> bool:
    if machine.target.platform not in DESKTOPS:
        return system_of(machine).may_define(name)
    if machine.target.platform is MACOS:
        from wheelcheck.systems.macos import system_defines

        return system_defines(f"_{name}", ())
    from wheelcheck.systems import linux, musl

    if machine.target.family == "musllinux":
        return musl.defines(name)
    return linux.home_of(name, ()) is not None
