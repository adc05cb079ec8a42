"""`ctypes`, `cffi`, and the functions of kernel32 that steer the loader."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from wheelcheck.interpreter.language import loads
from wheelcheck.interpreter.language.calls import may_load_path
from wheelcheck.interpreter.language.classes import method, model_class
from wheelcheck.interpreter.language.errors import exception, fail, may_catch, may_raise
from wheelcheck.interpreter.language.protocols import path
from wheelcheck.interpreter.language.runtime import Runtime, Way
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Builtin,
    Class,
    Instance,
    Origin,
    Takes,
    Unknown,
    Value,
    member_of,
    unknown,
    unwrapped,
    value_of,
)
from wheelcheck.interpreter.stdlib.environment import get_variable
from wheelcheck.interpreter.stdlib.exports import Exports
from wheelcheck.interpreter.stdlib.symbols import has_symbol
from wheelcheck.loader.faults import Fault, Kind, Provider
from wheelcheck.loader.gaps import Effect
from wheelcheck.loader.process import RTLD_LAZY, RTLD_NOW
from wheelcheck.loader.trace import How, Request
from wheelcheck.machine.distribution import File
from wheelcheck.systems.names import leaf
from wheelcheck.target.platforms import MACOS

ANYTHING, UNKNOWN = Takes.ANYTHING, Takes.UNKNOWN
_WINDOWS_ONLY = frozenset(
    {"WinDLL", "OleDLL", "windll", "oledll", "WinError", "get_last_error", "GetLastError", "WINFUNCTYPE", "HRESULT"}
)
_POINTERS = {name: model_class(name) for name in ("c_wchar_p", "c_char_p", "c_void_p")}
_INTEGERS = {name: model_class(name) for name in ("c_int", "c_uint", "c_ulong", "c_uint32")}
_HANDLE = 0x10000
_CDLL, _FUNCTION, _LOADER, _FFI = map(model_class, ("CDLL", "_FuncPtr", "LibraryLoader", "FFI"))
_CDLL.loads = True

ctypes = Exports(lambda rt, name: name in _WINDOWS_ONLY and not rt.on_windows)
util, cffi = Exports(), Exports()
MODULES = {"ctypes": ctypes, "_ctypes": ctypes, "ctypes.util": util, "cffi": cffi, "_cffi_backend": cffi}


class _Loaded(NamedTuple):
    name: str
    roots: tuple[Provider, ...] | None
    """Where its names are looked up; None if that is not known."""


def _native(name: str) -> Unknown:
    return Unknown(f"native code in {leaf(name) or 'the process'}", origin=Origin.HARMLESS)


def _argument(value: Value) -> Value:
    """Without the C type around it."""
    boxed = type(value) is Instance and value.cls.name in _POINTERS | _INTEGERS
    content = value.attrs.entries.get("value", ABSENT) if type(value) is Instance and boxed else ABSENT
    return unwrapped(value) if content is ABSENT else value_of(content)


def _open(rt: Runtime, name: Value, by: str, request: Callable[[str], Request], *flags: Value) -> _Loaded:
    if name is None or name == "":
        if rt.on_windows and by == "ctypes":
            fail(rt, TypeError)
        return _Loaded("", None if rt.process.gaps_may_load else tuple(rt.process.global_libraries()))
    place = path(rt, name)
    if isinstance(place, Unknown):
        loads.load_unknown(rt, place, by, caught=may_catch(rt, exception(OSError)))
        may_raise(rt, Unknown(place.reason, place.needs, Origin.STANDARD))
        return _Loaded("", None)
    if any(type(flag) is Unknown for flag in flags):
        vague = unknown(*flags)
        vague.prefix = place if leaf(place) != place else ""
        vague.suffix = leaf(place)
        rt.gap(Effect.LIBRARY, f"how {leaf(place)} is loaded depends on {vague.reason}", vague)
    asked = request(place)
    if asked.flags & rt.process.rtld_noload and not rt.process.has_loaded(place):
        fail(rt, OSError, f"{place}: cannot open shared object file")
    root = loads.load_or_raise(rt, asked, OSError).root
    return _Loaded(place, (root,) if root else None)


def _number(value: Value) -> int | None:
    return number if isinstance(number := unwrapped(value), int) else None


# ctypes.


@method(_CDLL, "__init__", takes=UNKNOWN, loads=True)
def _load(
    rt: Runtime,
    self: Value,
    name: Value,
    mode: Value = None,
    handle: Value = None,
    *rest: Value,
    winmode: Value = None,
    **more: Value,
) -> Value:
    def request(place: str) -> Request:
        return rt.process.ctypes_request(place, _number(mode), _number(winmode))

    loaded = _open(rt, name, "ctypes", request, mode, winmode) if handle is None else _Loaded("", None)
    if type(self) is Instance:
        self.payload = loaded
        rt.store.put(self.attrs, "_name", name)
        rt.store.put(self.attrs, "_handle", _HANDLE)
    return None


@method(_CDLL, "__getattr__", "__getitem__")
def _look_up(rt: Runtime, self: Value, name: Value) -> Value:
    loaded = self.payload if type(self) is Instance and isinstance(self.payload, _Loaded) else _Loaded("", None)
    if not isinstance(name, str) or type(self) is not Instance:
        return unknown(name)
    if name.startswith("__") and name.endswith("__"):
        fail(rt, AttributeError, name)
    is_kernel32 = rt.on_windows and leaf(loaded.name).lower().removesuffix(".dll") == "kernel32"
    modelled = _KERNEL32.get(name) or _KERNEL32.get(name[:-1]) if is_kernel32 else None
    found = bool(modelled) or (has_symbol(rt.machine, loaded.roots, name) if loaded.roots is not None else None)
    if found is None:
        vague = member_of(_native(loaded.name), name)
        may_raise(rt, unknown(vague))
        return vague
    if not found:
        error = exception(AttributeError, f"undefined symbol: {name}", name=name)
        if not (loaded.roots and loaded.name and isinstance(file := loaded.roots[0], File)):
            fail(rt, AttributeError, name)
        loads.fault_or_raise(rt, Fault(Kind.NO_FUNCTION, file.basename, (), file, symbols=(name,)), error)
    function = Instance(_FUNCTION, modelled or loaded.name, __name__=name)
    rt.store.put(self.attrs, name, function)
    return function


@method(_FUNCTION, "__call__", takes=ANYTHING)
def _call_function(rt: Runtime, self: Value, *args: Value) -> Value:
    if type(self) is Instance and isinstance(self.payload, Builtin):
        result, restype = rt.call(self.payload, list(map(_argument, args))), rt.store.get(self.attrs, "restype")
        # The type of its result decides whether a null pointer is None or 0.
        pointer = type(restype) is Unknown or (type(restype) is Class and restype.name in _POINTERS)
        return None if pointer and result == 0 else result
    name = rt.attribute(self, "__name__")
    result = member_of(
        _native(str(self.payload) if type(self) is Instance else ""), name if isinstance(name, str) else ""
    )
    for arg in map(_argument, args):
        may_load_path(rt, result, arg)
    return unknown(result)


def _library_loader(rt: Runtime) -> Value:
    return Instance(_LOADER, _dlltype=_CDLL)


method(_LOADER, "__init__", takes=ANYTHING)(lambda rt, self, kind: rt.set_attribute(self, "_dlltype", kind))


@method(_LOADER, "LoadLibrary", "__getitem__", takes=ANYTHING, loads=True)
def _load_through(rt: Runtime, self: Value, name: Value) -> Value:
    return rt.call(rt.attribute(self, "_dlltype"), [name])


@method(_LOADER, "__getattr__", loads=True)
def _load_by_attribute(rt: Runtime, self: Value, name: Value) -> Value:
    if not isinstance(name, str) or name.startswith("_"):
        fail(rt, AttributeError)
    rt.set_attribute(self, name, library := _load_through(rt, self, name))
    return library


for _cls in (*_POINTERS.values(), *_INTEGERS.values()):
    method(_cls, "__init__", takes=ANYTHING)(
        lambda rt, self, value=None: rt.set_attribute(self, "value", value or unknown())
    )
    method(_cls, "__bool__")(lambda rt, self: unknown())
ctypes.classes(_LOADER, *_POINTERS.values(), *_INTEGERS.values())
ctypes.constants(**dict.fromkeys(("CDLL", "WinDLL", "OleDLL", "PyDLL"), _CDLL))
ctypes.computed(**dict.fromkeys(("cdll", "pydll", "windll", "oledll"), _library_loader))
ctypes.computed(RTLD_GLOBAL=lambda rt: rt.process.rtld_global)
ctypes.computed(**dict.fromkeys(("RTLD_LOCAL", "DEFAULT_MODE"), lambda rt: rt.process.rtld_local))
ctypes.function("dlopen", takes=ANYTHING, loads=True)(lambda rt, name, mode=None: rt.call(_CDLL, [name, mode]))
ctypes.function("LoadLibrary", takes=ANYTHING, loads=True)(
    lambda rt, name, flags=0: rt.call(_CDLL, [name], {"winmode": flags})
)
ctypes.function("create_unicode_buffer")(lambda rt, text, size=None: text if isinstance(text, str) else unknown())
ctypes.function("get_last_error", "GetLastError")(lambda rt: rt.last_error)


@ctypes.function("WinError", takes=ANYTHING)
def _windows_error(rt: Runtime, code: Value = None, descr: Value = None) -> Value:
    return exception(OSError, winerror=code or rt.last_error, strerror="")


@ctypes.function("sizeof")
def _sizeof(rt: Runtime, kind: Value) -> Value:
    return rt.target.bits // 8 if type(kind) is Class and kind.name in _POINTERS else Unknown("the size of a C type")


@util.function("find_library")
def _find_library(rt: Runtime, name: Value) -> Value:
    if isinstance(text := path(rt, name), Unknown):
        return text
    found = (
        _in_listed_folders(rt, "DYLD_LIBRARY_PATH", text)
        or rt.process.find_library(text)
        or _in_listed_folders(rt, "DYLD_FALLBACK_LIBRARY_PATH", text)
    )
    suffix = rt.target.platform.library_suffix
    if not isinstance(found, Unknown):
        loads.searched(rt, text if suffix in text else text + suffix, Way.LOOKUP, found=found is not None)
    return found


def _in_listed_folders(rt: Runtime, variable: str, name: str) -> str | Unknown | None:
    """dyld reads its variables only when the process starts, but `find_library` reads them from `os.environ`."""
    if rt.target.platform is not MACOS:
        return None
    folders = get_variable(rt, variable, "")
    if not isinstance(folders, str):
        return unknown(folders)
    for candidate in (f"lib{name}.dylib", f"{name}.dylib"):
        for folder in filter(None, folders.split(":")):
            rt.spend(1)
            place = posixpath.join(folder, candidate)
            if rt.files.get(rt.process.absolute(place)):
                return place
    return None


# kernel32.


def _load_library(rt: Runtime, name: Value, file: Value = None, flags: Value = 0) -> Value:
    place, number = path(rt, name), _number(flags)
    if isinstance(place, Unknown) or number is None:
        loads.load_unknown(rt, place if isinstance(place, Unknown) else unknown(flags), "LoadLibrary", caught=True)
        return unknown(place, flags)
    return 0 if loads.failed(loads.try_load(rt, Request(place, How.LIBRARY, number & 0xFFFFFFFF))) else _HANDLE


def _with_folder(change: Callable[[Runtime, str], Value], rt: Runtime, folder: Value) -> Value:
    place = "" if folder is None else path(rt, folder)
    if isinstance(place, Unknown):
        rt.gap(Effect.FOLDER, f"the folder given to kernel32 depends on {place.reason}", place)
        return unknown(place)
    rt.process.changes += 1
    return change(rt, place)


def _add_folder(rt: Runtime, folder: str) -> Value:
    return rt.process.add_folder(folder) if rt.files.paths.isabs(folder) and rt.files.is_folder(folder) else 0


def _remove_folder(rt: Runtime, cookie: str) -> Value:
    rt.process.remove_folder(cookie)
    return 1


def _set_folder(rt: Runtime, folder: str) -> Value:
    rt.process.set_dll_directory(folder or None)
    return 1


def _set_default_search(rt: Runtime, flags: Value) -> Value:
    if (number := _number(flags)) is None:
        rt.gap(Effect.ANYTHING, "the flags given to SetDefaultDllDirectories", unknown(flags))
    else:
        rt.process.set_default_search(number)
    return 1


def _module_handle(rt: Runtime, name: Value) -> Value:
    if not isinstance(name, str):
        return unknown(name)
    return _HANDLE * rt.process.has_loaded(name if "." in name else f"{name}.dll")


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "LoadLibrary": _load_library,
    "LoadLibraryEx": _load_library,
    "AddDllDirectory": partial(_with_folder, _add_folder),
    "RemoveDllDirectory": partial(_with_folder, _remove_folder),
    "SetDllDirectory": partial(_with_folder, _set_folder),
    "SetDefaultDllDirectories": _set_default_search,
    "GetModuleHandle": _module_handle,
    "GetLastError": lambda rt: rt.last_error,
}
_KERNEL32 = {name: Builtin(name, run, UNKNOWN, loads=True) for name, run in _FUNCTIONS.items()}

# cffi.

cffi.classes(_FFI)
cffi.computed(__version__=lambda rt: Unknown("the version of cffi"))


@method(_FFI, "__init__", takes=ANYTHING)
def _new_ffi(rt: Runtime, self: Value, /, *args: Value, **options: Value) -> Value:
    flags = {
        "RTLD_LAZY": RTLD_LAZY,
        "RTLD_NOW": RTLD_NOW,
        "RTLD_GLOBAL": rt.process.rtld_global,
        "RTLD_LOCAL": rt.process.rtld_local,
        "RTLD_NOLOAD": rt.process.rtld_noload,
        "RTLD_NODELETE": rt.process.rtld_nodelete,
    }
    for name, value in flags.items():
        rt.set_attribute(self, name, value)
    return None


method(_FFI, "__getattr__")(lambda rt, self, name: Unknown(f"cffi's `{name}`", origin=Origin.HARMLESS))


@method(_FFI, "dlopen", takes=UNKNOWN, loads=True)
def _dlopen(rt: Runtime, self: Value, name: Value, flags: Value = 0) -> Value:
    def request(place: str) -> Request:
        # cffi turns to find_library() for a name that is not a path.
        found = rt.process.find_library(place) if leaf(place) == place and "." not in place else None
        return rt.process.cffi_request(found or place, _number(flags) or 0)

    return Instance(_LIBRARY, _open(rt, name, "cffi", request, flags).name)


_LIBRARY = model_class("Lib")
method(_LIBRARY, "__getattr__")(lambda rt, self, name: member_of(_native(self.payload), name))
