"""`ctypes`, `cffi`, and the functions of kernel32 that steer the loader."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from wheelcheck.loader.trace import How, Request
from wheelcheck.startup.models import Package
from wheelcheck.startup.values import MISSING, Instance, Model, Unknown, tolerant, unknown
from wheelcheck.systems.names import leaf

if TYPE_CHECKING:
    from wheelcheck.startup.interpreter import Interpreter

_WINDOWS_ONLY = frozenset({"WinDLL", "OleDLL", "windll", "oledll", "WinError", "get_last_error", "GetLastError"})
_CONVERTERS = frozenset({"c_wchar_p", "c_char_p", "c_void_p", "c_int", "c_uint", "c_ulong", "c_uint32"})
_HANDLE = 0x10000


def _flags(value: Any) -> int | None:
    return value if isinstance(value, int) else None


class Library(Model):
    """A loaded library. What its functions do cannot be seen."""

    def __init__(self, rt: Interpreter, name: str | None) -> None:
        super().__init__(rt)
        self._attrs = {"_name": name, "_handle": _HANDLE}

    def _unmodelled(self, name: str) -> Any:
        return self._rt.attribute(
            Unknown(f"native code in {leaf(self._attrs['_name'] or 'Python')}", native=True), name
        )

    def _getitem_(self, name: str) -> Any:
        return self._get(name)


class _Export(Model):
    """A function of kernel32. Its `restype` decides whether a null pointer is None or 0."""

    def __init__(self, rt: Interpreter, function: Any) -> None:
        super().__init__(rt)
        self._function = function

    @tolerant
    def _call_(self, *args: Any) -> Any:
        result, restype = self._rt.call(self._function, list(args)), self._attrs.get("restype")
        pointer = isinstance(restype, Unknown) or (isinstance(restype, _Converter) and restype._name.endswith("_p"))
        return None if pointer and result == 0 else result


class Kernel32(Library):
    def _get(self, name: str) -> Any:
        plain = name[:-1] if name.endswith(("A", "W")) else name
        if name not in self._attrs and name[0].isupper() and hasattr(self, plain):
            self._attrs[name] = _Export(self._rt, getattr(self, plain))
        return super()._get(name)

    def _path(self, value: Any, function: str) -> str | None:
        path = self._rt.path(value)
        if isinstance(path, Unknown):
            self._rt.blind_spot(f"the path given to {function}", path)
            return None
        return path

    @tolerant
    def LoadLibraryEx(self, name: Any, file: Any = None, flags: Any = 0) -> Any:
        path = self._path(name if isinstance(flags, int) else flags, "LoadLibrary")
        if path is None:
            return unknown(name, flags)
        failed = self._rt.loads.attempt(Request(path, How.LIBRARY, flags & 0xFFFFFFFF), guarded=True).failure
        return 0 if failed else _HANDLE

    LoadLibrary = LoadLibraryEx

    @tolerant
    def AddDllDirectory(self, folder: Any) -> Any:
        path = self._path(folder, "AddDllDirectory")
        if path is None:
            return unknown(folder)
        files = self._rt.files
        return self._rt.process.add_folder(path) if files.paths.isabs(path) and files.is_folder(path) else 0

    def RemoveDllDirectory(self, cookie: str) -> int:
        self._rt.process.remove_folder(cookie)
        return 1

    @tolerant
    def SetDllDirectory(self, folder: Any) -> int:
        self._rt.process.set_dll_directory(None if folder is None else self._path(folder, "SetDllDirectory"))
        return 1

    def SetDefaultDllDirectories(self, flags: int) -> int:
        self._rt.process.set_default_search(int(flags))
        return 1

    def GetModuleHandle(self, name: str) -> int:
        return _HANDLE * (name.lower() in self._rt.process.modules)

    def GetLastError(self) -> int:
        return self._rt.loads.last_error


class Loader(Model):
    """`ctypes.cdll` and its kin."""

    @tolerant
    def LoadLibrary(self, name: Any) -> Any:
        return Ctypes(self._rt).CDLL(name)

    _getitem_ = LoadLibrary

    def _unmodelled(self, name: str) -> Any:
        if name.startswith("_"):
            return MISSING
        self._rt.touch(self._attrs)
        self._attrs[name] = self.LoadLibrary(name)
        return self._attrs[name]


class Ctypes(Package):
    _name = "ctypes"

    def __init__(self, rt: Interpreter) -> None:
        super().__init__(rt)
        self.RTLD_GLOBAL = rt.process.rtld_global
        self.RTLD_LOCAL = self.DEFAULT_MODE = rt.process.rtld_local
        self.cdll = self.pydll = self.windll = self.oledll = Loader(rt)
        self.absent = frozenset() if rt.process.adds_folders else _WINDOWS_ONLY

    def _unmodelled(self, name: str) -> Any:
        return _Converter(self._rt, name) if name in _CONVERTERS else super()._unmodelled(name)

    @tolerant
    def CDLL(
        self, name: Any, mode: Any = None, handle: Any = None, *rest: Any, winmode: Any = None, **more: Any
    ) -> Any:
        rt = self._rt
        if name is None and rt.process.adds_folders:
            return rt.fail(TypeError, empty_handed=True)
        path = None if name is None else rt.path(name)
        vague = next((value for value in (path, mode, winmode) if isinstance(value, Unknown)), None)
        if vague and handle is None:
            rt.blind_spot("the library given to ctypes", vague)
        if isinstance(path, Unknown):
            return Unknown(path.reason, path.needs, native=True)
        if path and handle is None:
            rt.loads.require(rt.process.ctypes_request(path, _flags(mode), _flags(winmode)), OSError)
        is_kernel32 = rt.process.adds_folders and leaf(path or "").lower().removesuffix(".dll") == "kernel32"
        return (Kernel32 if is_kernel32 else Library)(rt, path)

    WinDLL = OleDLL = PyDLL = dlopen = CDLL

    @tolerant
    def LoadLibrary(self, name: Any, flags: Any = 0) -> Any:
        return self.CDLL(name, winmode=flags)

    def create_unicode_buffer(self, text: Any) -> Any:
        return text if isinstance(text, str) else unknown()

    def LibraryLoader(self, kind: Any) -> Loader:
        return Loader(self._rt)

    def get_last_error(self) -> int:
        return self._rt.loads.last_error

    GetLastError = get_last_error

    @tolerant
    def WinError(self, code: Any = None, descr: Any = None) -> Instance:
        return self._rt.exception(OSError, winerror=code or self.get_last_error(), strerror="")

    def sizeof(self, kind: Any) -> Any:
        is_pointer = isinstance(kind, _Converter) and kind._name.endswith("_p")
        return self._rt.target.bits // 8 if is_pointer else unknown()


class _Converter(Model):
    """A C type that only wraps an argument."""

    def __init__(self, rt: Interpreter, name: str) -> None:
        super().__init__(rt)
        self._name = name

    def _call_(self, value: Any = MISSING) -> Any:
        return value if isinstance(value, str | bytes | int) and value else unknown()


class CtypesUtil(Model):
    def find_library(self, name: str) -> str | None:
        found = self._rt.process.find_library(name)
        suffix = self._rt.target.platform.library_suffix
        self._rt.loads.probed(name if name.endswith(suffix) else name + suffix, found is not None, lookup=True)
        return found


class Cffi(Model):
    """Stands for the module and for its `FFI` objects."""

    RTLD_LAZY, RTLD_NOW = 1, 2

    def __init__(self, rt: Interpreter) -> None:
        super().__init__(rt)
        self.RTLD_GLOBAL, self.RTLD_LOCAL = rt.process.rtld_global, rt.process.rtld_local

    @tolerant
    def FFI(self, *args: Any, **options: Any) -> Cffi:
        return self

    @tolerant
    def dlopen(self, name: Any, flags: Any = 0) -> Any:
        rt = self._rt
        path = None if name is None else rt.path(name)
        if isinstance(path, Unknown):
            rt.blind_spot("the library given to cffi", path)
            return Unknown(path.reason, path.needs, native=True)
        if path:
            # cffi turns to find_library() for a name that is not a path.
            plain = leaf(path) == path and "." not in path
            found = (plain and rt.process.find_library(path)) or path
            rt.loads.require(rt.process.cffi_request(found, _flags(flags) or 0), OSError)
        return Library(rt, path)
