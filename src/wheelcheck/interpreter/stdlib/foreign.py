"""This module models the foreign function interfaces `ctypes` and `cffi`.

    library = ctypes.CDLL(path)    # asks the target's loader, and raises OSError in the program if that fails
    start = library.start          # looks the symbol up in the library's exports
    start(1)                       # gives an unknown value, since native code is never run

The exception to the last line is kernel32, whose functions for the loader have models of their own.
"""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from typing import NamedTuple

from wheelcheck.interpreter.language import loads
from wheelcheck.interpreter.language.calls import may_load_path
from wheelcheck.interpreter.language.classes import method, model_class
from wheelcheck.interpreter.language.errors import exception, fail, may_catch, may_raise
from wheelcheck.interpreter.language.protocols import path
from wheelcheck.interpreter.language.runtime import Runtime, SearchKind
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Builtin,
    Class,
    Instance,
    Origin,
    Slot,
    Takes,
    Unknown,
    Value,
    member_of,
    unknown,
    unwrapped,
    value_of,
)
from wheelcheck.interpreter.stdlib import kernel32
from wheelcheck.interpreter.stdlib.environment import get_variable
from wheelcheck.interpreter.stdlib.exports import Exports
from wheelcheck.interpreter.stdlib.scalars import known_int
from wheelcheck.interpreter.stdlib.symbols import has_symbol
from wheelcheck.loader.faults import Fault, FaultKind, Provider
from wheelcheck.loader.gaps import Effect
from wheelcheck.loader.process import RTLD_LAZY, RTLD_NOW
from wheelcheck.loader.trace import Request
from wheelcheck.machine.distribution import File
from wheelcheck.systems.names import leaf
from wheelcheck.target.platforms import MACOS

ANYTHING = Takes.ANYTHING
UNKNOWN = Takes.UNKNOWN
_WINDOWS_ONLY = frozenset(
    {"WinDLL", "OleDLL", "windll", "oledll", "WinError", "get_last_error", "GetLastError", "WINFUNCTYPE", "HRESULT"}
)
_POINTER_TYPES = {name: model_class(name) for name in ("c_wchar_p", "c_char_p", "c_void_p")}
_INTEGER_TYPES = {name: model_class(name) for name in ("c_int", "c_uint", "c_ulong", "c_uint32")}
_C_TYPES = _POINTER_TYPES | _INTEGER_TYPES
_CDLL = model_class("CDLL")
_CDLL.loads = True
_FUNCTION_POINTER = model_class("_FuncPtr")
_LIBRARY_LOADER = model_class("LibraryLoader")
_FFI = model_class("FFI")
_CFFI_LIBRARY = model_class("Lib")

ctypes = Exports(lambda rt, name: name in _WINDOWS_ONLY and not rt.on_windows)
util = Exports()
cffi = Exports()
MODULES = {"ctypes": ctypes, "_ctypes": ctypes, "ctypes.util": util, "cffi": cffi, "_cffi_backend": cffi}


class _Library(NamedTuple):
    """This is what the program has opened."""

    name: str
    """The name that it asked for. This is empty for the process itself, and for a library that is not known."""
    roots: tuple[Provider, ...] | None
    """The libraries in which its symbols are looked up, or None if they are not known."""


_UNKNOWN_LIBRARY = _Library("", None)


def _native_member(library: str, name: str) -> Unknown:
    """Return an unknown that stands for a symbol of a library."""
    code = Unknown(f"native code in {leaf(library) or 'the process'}", origin=Origin.HARMLESS)
    return member_of(code, name)


def _is_process(name: Value) -> bool:
    """Tell whether this name asks for the process itself, and for no library."""
    return name is None or name == ""


def _open(rt: Runtime, name: Value, interface: str, make_request: Callable[[str], Request], *flags: Value) -> _Library:
    """Load a library for "ctypes" or "cffi". `flags` are the program's arguments that `make_request` depends on."""
    if _is_process(name):
        if rt.process.gaps_may_load:
            return _UNKNOWN_LIBRARY
        return _Library("", tuple(rt.process.global_libraries()))

    place = path(rt, name)
    if isinstance(place, Unknown):
        loads.load_unknown(rt, place, interface, caught=may_catch(rt, exception(OSError)))
        may_raise(rt, Unknown(place.reason, place.needs, Origin.STANDARD))
        return _UNKNOWN_LIBRARY
    if any(type(flag) is Unknown for flag in flags):
        _note_unknown_flags(rt, place, unknown(*flags))

    request = make_request(place)
    if request.flags & rt.process.rtld_noload and not rt.process.has_loaded(place):
        fail(rt, OSError, f"{place}: cannot open shared object file")
    root = loads.load_or_raise(rt, request, OSError).root
    return _Library(place, (root,) if root else None)


def _note_unknown_flags(rt: Runtime, place: str, cause: Unknown) -> None:
    """Note a gap whose known start and end limit it to this library."""
    name = leaf(place)
    if name != place:
        cause.prefix = place
    cause.suffix = name
    rt.gap(Effect.LIBRARY, f"how {name} is loaded depends on {cause.reason}", cause)


# ctypes: libraries.

ctypes.constants(CDLL=_CDLL, WinDLL=_CDLL, OleDLL=_CDLL, PyDLL=_CDLL)
ctypes.computed(
    RTLD_GLOBAL=lambda rt: rt.process.rtld_global,
    RTLD_LOCAL=lambda rt: rt.process.rtld_local,
    DEFAULT_MODE=lambda rt: rt.process.rtld_local,
)


@method(_CDLL, "__init__", takes=UNKNOWN, loads=True)
def _init_library(
    rt: Runtime,
    self: Value,
    name: Value,
    mode: Value = None,
    handle: Value = None,
    *rest: Value,
    winmode: Value = None,
    **more: Value,
) -> Value:
    def make_request(place: str) -> Request:
        return rt.process.ctypes_request(place, known_int(mode), known_int(winmode))

    if handle is not None:
        library = _UNKNOWN_LIBRARY
    elif rt.on_windows and _is_process(name):
        fail(rt, TypeError)
    else:
        library = _open(rt, name, "ctypes", make_request, mode, winmode)
    if type(self) is Instance:
        self.payload = library
        rt.store.put(self.attrs, "_name", name)
        rt.store.put(self.attrs, "_handle", kernel32.HANDLE)
    return None


@ctypes.function("dlopen", takes=ANYTHING, loads=True)
def _ctypes_dlopen(rt: Runtime, name: Value, mode: Value = None) -> Value:
    return rt.call(_CDLL, [name, mode])


@ctypes.function("LoadLibrary", takes=ANYTHING, loads=True)
def _ctypes_load_library(rt: Runtime, name: Value, flags: Value = 0) -> Value:
    return rt.call(_CDLL, [name], {"winmode": flags})


def _new_library_loader(rt: Runtime) -> Value:
    return Instance(_LIBRARY_LOADER, _dlltype=_CDLL)


ctypes.classes(_LIBRARY_LOADER)
ctypes.computed(**dict.fromkeys(("cdll", "pydll", "windll", "oledll"), _new_library_loader))
method(_LIBRARY_LOADER, "__init__", takes=ANYTHING)(lambda rt, self, kind: rt.set_attribute(self, "_dlltype", kind))


@method(_LIBRARY_LOADER, "LoadLibrary", "__getitem__", takes=ANYTHING, loads=True)
def _load_by_name(rt: Runtime, self: Value, name: Value) -> Value:
    return rt.call(rt.attribute(self, "_dlltype"), [name])


@method(_LIBRARY_LOADER, "__getattr__", loads=True)
def _load_by_attribute(rt: Runtime, self: Value, name: Value) -> Value:
    if not isinstance(name, str) or name.startswith("_"):
        fail(rt, AttributeError)
    library = _load_by_name(rt, self, name)
    rt.set_attribute(self, name, library)
    return library


# ctypes: functions. The payload of a function pointer is its model, or else the name of its library.


@method(_CDLL, "__getattr__", "__getitem__")
def _look_up_function(rt: Runtime, self: Value, name: Value) -> Value:
    if not isinstance(name, str) or type(self) is not Instance:
        return unknown(name)
    if name.startswith("__") and name.endswith("__"):
        fail(rt, AttributeError, name)
    library = self.payload if isinstance(self.payload, _Library) else _UNKNOWN_LIBRARY

    model = None
    if rt.on_windows and leaf(library.name).lower() in ("kernel32", "kernel32.dll"):
        model = kernel32.model_of(name)
    if model is None:
        found = None if library.roots is None else has_symbol(rt.machine, library.roots, name)
        if found is None:
            member = _native_member(library.name, name)
            may_raise(rt, unknown(member))
            return member
        if not found:
            _missing_function(rt, library, name)

    function = Instance(_FUNCTION_POINTER, model or library.name, __name__=name)
    rt.store.put(self.attrs, name, function)
    return function


def _missing_function(rt: Runtime, library: _Library, name: str) -> None:
    """Raise AttributeError in the program. If an installed file lacks the name, that is also recorded as a fault."""
    file = library.roots[0] if library.name and library.roots else None
    if not isinstance(file, File):
        fail(rt, AttributeError, name)
    fault = Fault(FaultKind.NO_FUNCTION, file.basename, (), file, symbols=(name,))
    loads.fault_or_raise(rt, fault, exception(AttributeError, f"undefined symbol: {name}", name=name))


@method(_FUNCTION_POINTER, "__call__", takes=ANYTHING)
def _call_function(rt: Runtime, self: Value, *args: Value) -> Value:
    if type(self) is Instance and isinstance(self.payload, Builtin):
        result = rt.call(self.payload, [_without_c_type(arg) for arg in args])
        # The type of its result decides whether a null pointer is None or 0.
        restype = rt.store.get(self.attrs, "restype")
        if result == 0 and (type(restype) is Unknown or _is_pointer_type(restype)):
            return None
        return result

    library = str(self.payload) if type(self) is Instance else ""
    name = rt.attribute(self, "__name__")
    function = _native_member(library, name if isinstance(name, str) else "")
    for arg in args:
        may_load_path(rt, function, _without_c_type(arg))
    return unknown(function)


ctypes.function("get_last_error", "GetLastError")(lambda rt: rt.last_error)


@ctypes.function("WinError", takes=ANYTHING)
def _windows_error(rt: Runtime, code: Value = None, descr: Value = None) -> Value:
    return exception(OSError, winerror=code or rt.last_error, strerror="")


# ctypes: C types.


def _is_pointer_type(kind: Slot) -> bool:
    return type(kind) is Class and kind.name in _POINTER_TYPES


def _without_c_type(value: Value) -> Value:
    """Return the Python value in an argument such as `c_wchar_p(path)`."""
    if type(value) is Instance and value.cls.name in _C_TYPES:
        content = value.attrs.entries.get("value", ABSENT)
        if content is not ABSENT:
            return value_of(content)
    return unwrapped(value)


def _init_c_value(rt: Runtime, self: Value, value: Value = None) -> Value:
    # An empty or zero value is usually there for native code to fill in.
    rt.set_attribute(self, "value", value or unknown())
    return None


ctypes.classes(*_C_TYPES.values())
for _cls in _C_TYPES.values():
    method(_cls, "__init__", takes=ANYTHING)(_init_c_value)
    method(_cls, "__bool__")(lambda rt, self: unknown())
ctypes.function("create_unicode_buffer")(lambda rt, text, size=None: text if isinstance(text, str) else unknown())


@ctypes.function("sizeof")
def _sizeof(rt: Runtime, kind: Value) -> Value:
    if not _is_pointer_type(kind):
        return Unknown("the size of a C type")
    return rt.target.bits // 8


# ctypes.util.


@util.function("find_library")
def _find_library(rt: Runtime, name: Value) -> Value:
    text = path(rt, name)
    if isinstance(text, Unknown):
        return text
    found = (
        _find_in_dyld_variable(rt, "DYLD_LIBRARY_PATH", text)
        or rt.process.find_library(text)
        or _find_in_dyld_variable(rt, "DYLD_FALLBACK_LIBRARY_PATH", text)
    )
    if not isinstance(found, Unknown):
        suffix = rt.target.platform.library_suffix
        filename = text if suffix in text else text + suffix
        loads.searched(rt, filename, SearchKind.LOOKUP, found=found is not None)
    return found


def _find_in_dyld_variable(rt: Runtime, variable: str, name: str) -> str | Unknown | None:
    """Search the folders that a variable lists on macOS.

    dyld reads its variables only when the process starts, but `find_library` reads them from `os.environ`.
    """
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


# cffi. The payload of a library is its name, and its symbols are not checked.

cffi.classes(_FFI)
cffi.computed(__version__=lambda rt: Unknown("the version of cffi"))
method(_FFI, "__getattr__")(lambda rt, self, name: Unknown(f"cffi's `{name}`", origin=Origin.HARMLESS))
method(_CFFI_LIBRARY, "__getattr__")(lambda rt, self, name: _native_member(self.payload, name))


@method(_FFI, "__init__", takes=ANYTHING)
def _init_ffi(rt: Runtime, self: Value, /, *args: Value, **options: Value) -> Value:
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


@method(_FFI, "dlopen", takes=UNKNOWN, loads=True)
def _cffi_dlopen(rt: Runtime, self: Value, name: Value, flags: Value = 0) -> Value:
    def make_request(place: str) -> Request:
        # cffi turns to find_library() for a name that is not a path.
        if leaf(place) == place and "." not in place:
            place = rt.process.find_library(place) or place
        return rt.process.cffi_request(place, known_int(flags) or 0)

    library = _open(rt, name, "cffi", make_request, flags)
    return Instance(_CFFI_LIBRARY, library.name)
