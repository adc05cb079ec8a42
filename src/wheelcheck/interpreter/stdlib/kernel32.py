"""This module models the functions of kernel32 that steer the loader, for programs that call them through ctypes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from wheelcheck.interpreter.language import loads
from wheelcheck.interpreter.language.protocols import path
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import Builtin, Takes, Unknown, Value, unknown
from wheelcheck.interpreter.stdlib.scalars import known_int
from wheelcheck.loader.gaps import Effect
from wheelcheck.loader.paths import has_root
from wheelcheck.loader.trace import LoadKind, Request

HANDLE = 0x10000
"""Every loaded library gets this handle. Programs only test a handle for zero, or pass it on."""
_NULL = 0
_TRUE = 1
_DWORD_MASK = 0xFFFFFFFF


def model_of(name: str) -> Builtin | None:
    """Return the model of a function. Its name may end in the `A` or `W` that gives the type of its strings."""
    return _MODELS.get(name) or _MODELS.get(name[:-1])


def _load_library(rt: Runtime, name: Value, file: Value = None, flags: Value = 0) -> Value:
    place = path(rt, name)
    number = known_int(flags)
    if isinstance(place, Unknown) or number is None:
        cause = place if isinstance(place, Unknown) else unknown(flags)
        loads.load_unknown(rt, cause, "LoadLibrary", caught=True)
        return unknown(place, flags)
    load = loads.try_load(rt, Request(place, LoadKind.LIBRARY, number & _DWORD_MASK))
    return _NULL if loads.failed(load) else HANDLE


def _change_search(change: Callable[[Runtime, str], Value], rt: Runtime, folder: Value) -> Value:
    """Call `change` with the text of a folder, or note a gap if the folder is not known."""
    place = "" if folder is None else path(rt, folder)
    if isinstance(place, Unknown):
        rt.gap(Effect.FOLDER, f"the folder given to kernel32 depends on {place.reason}", place)
        return unknown(place)
    rt.process.changes += 1
    return change(rt, place)


def _add_dll_directory(rt: Runtime, folder: str) -> Value:
    if not has_root(rt.target.platform, folder) or not rt.files.is_folder(folder):
        return _NULL
    return rt.process.add_folder(folder)


def _remove_dll_directory(rt: Runtime, cookie: str) -> Value:
    rt.process.remove_folder(cookie)
    return _TRUE


def _set_dll_directory(rt: Runtime, folder: str) -> Value:
    rt.process.set_dll_directory(folder or None)
    return _TRUE


def _set_default_dll_directories(rt: Runtime, flags: Value) -> Value:
    number = known_int(flags)
    if number is None:
        rt.gap(Effect.ANYTHING, "the flags given to SetDefaultDllDirectories", unknown(flags))
    else:
        rt.process.set_default_search(number)
    return _TRUE


def _get_module_handle(rt: Runtime, name: Value) -> Value:
    if not isinstance(name, str):
        return unknown(name)
    if "." not in name:
        name += ".dll"
    return HANDLE if rt.process.has_loaded(name) else _NULL


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "LoadLibrary": _load_library,
    "LoadLibraryEx": _load_library,
    "AddDllDirectory": partial(_change_search, _add_dll_directory),
    "RemoveDllDirectory": partial(_change_search, _remove_dll_directory),
    "SetDllDirectory": partial(_change_search, _set_dll_directory),
    "SetDefaultDllDirectories": _set_default_dll_directories,
    "GetModuleHandle": _get_module_handle,
    "GetLastError": lambda rt: rt.last_error,
}
_MODELS = {name: Builtin(name, run, Takes.UNKNOWN, loads=True) for name, run in _FUNCTIONS.items()}
