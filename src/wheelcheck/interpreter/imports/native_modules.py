"""This module tells whether native code may register a module that has no file, to judge by its strings."""

from __future__ import annotations

from enum import IntEnum, auto

from wheelcheck.machine.distribution import File

_GENERATED = (b"cython_runtime", b".sip._C_API")
"""Cython and sip hold the names of the modules that they import, and register none."""
_REGISTERS = (b"PyImport_AddModule", b"PyImport_GetModuleDict", b"\0modules\0")
_IMPORTS = (b"PyImport_Import",)
_PYO3 = b"pyo3"
_OVERLAP = 512


class Registered(IntEnum):
    NO = auto()
    PERHAPS = auto()
    YES = auto()


def registers(file: File, name: str, *, has_stub: bool) -> Registered:
    """Tell whether this binary puts the module `name` into `sys.modules`, or sets it on its package."""
    full, last = name.encode(), name.rpartition(".")[2].encode()
    whole_full, whole_last = full + b"\0", b"\0" + last + b"\0"
    held = _held(file, {*_GENERATED, *_REGISTERS, *_IMPORTS, _PYO3, full, last, whole_full, whole_last})
    if not held.isdisjoint(_GENERATED):
        return Registered.NO
    if "." not in name:
        # A bare word such as "numpy" is in many binaries, so only the most direct way to register it counts.
        if whole_last not in held or _REGISTERS[0] not in held or _PYO3 in held:
            return Registered.NO
    elif _PYO3 in held:
        # Rust's strings have no end mark, and PyO3's users commonly register the submodules of their one extension.
        if full in held or (last in held and has_stub):
            return Registered.YES
        return Registered.PERHAPS if last in held and b"modules" in _held(file, {b"modules"}) else Registered.NO
    if held.isdisjoint(_REGISTERS):
        return Registered.NO
    if whole_full in held and held.isdisjoint(_IMPORTS):
        return Registered.YES
    # It may import the module as well as register it, or build the name from its parts.
    return Registered.PERHAPS if whole_full in held or whole_last in held else Registered.NO


def _held(file: File, texts: set[bytes]) -> set[bytes]:
    held, tail = set[bytes](), b""
    for chunk in file.chunks():
        window = tail + chunk
        held.update([text for text in texts - held if text in window])
        tail = chunk[-_OVERLAP:]
    return held
