"""This module describes the DLLs of a fresh Windows 10 with python.org's Python."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import ClassVar

from wheelcheck.binary.base import Binary
from wheelcheck.binary.pe import PortableExecutable
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Floor
from wheelcheck.systems.base import Supplied, System
from wheelcheck.systems.tables import table
from wheelcheck.target.target import Target
from wheelcheck.wheelfile.metadata import Metadata

SYSTEM32 = "C:\\Windows\\System32"
SYSTEM_ROOT = "C:\\Windows"

# These are the KnownDLLs, what they import, and what python.exe has loaded before any wheel's code runs.
_ALWAYS_THE_SYSTEMS = frozenset(
    f"{name}.dll"
    for name in """advapi32 bcrypt bcryptprimitives cfgmgr32 clbcatq combase comctl32 comdlg32 coml2 difxapi gdi32
    gdi32full gdiplus imagehlp imm32 kernel32 kernelbase msctf msvcp_win msvcrt normaliz nsi ntdll ole32 oleaut32 psapi
    rpcrt4 sechost setupapi shcore shell32 shlwapi ucrtbase user32 version win32u wldap32 ws2_32""".split()  # noqa: SIM905
)
# The lists of Windows' files hold only .dll names.
_OTHER_SYSTEM_FILES = frozenset({"winspool.drv", "bthprops.cpl", "irprops.cpl", "hhctrl.ocx", "msacm32.drv"})
OPTIONAL = {
    **dict.fromkeys(
        ("mf.dll", "mfplat.dll", "mfreadwrite.dll", "mfcore.dll"),
        "N editions, and Windows Server without Media Foundation,",
    ),
    **dict.fromkeys(("avicap32.dll", "msvfw32.dll"), "Server Core editions"),
    **dict.fromkeys(("dxcore.dll", "icu.dll"), "early builds of Windows 10"),
}
"""Some machines lack these DLLs. Each text names those machines, as the subject of a sentence."""
_OPTIONAL_ON_ARM = dict.fromkeys(("opengl32.dll", "glu32.dll"), "Windows 10 machines on ARM")
# Windows 10 1607 and Server 2016 lack these functions. The table is short on purpose. The comments give the
# version of Windows 10 that added each. 1607 has the thread descriptions only in kernelbase.dll.
_NEWER_FUNCTIONS = {
    "kernel32.dll": frozenset(
        {
            "GetThreadDescription",  # 1703
            "SetThreadDescription",  # 1703
            "IsWow64Process2",  # 1709
            "IsWow64GuestMachineSupported",  # 1709
            "GetUserDefaultGeoName",  # 1709
            "ReadDirectoryChangesExW",  # 1709
            "ClosePseudoConsole",  # 1809
            "CreatePseudoConsole",  # 1809
            "ResizePseudoConsole",  # 1809
            "GetMachineTypeAttributes",  # Windows 11
            "GetProcessDefaultCpuSetMasks",  # Windows 11
            "GetThreadSelectedCpuSetMasks",  # Windows 11
            "SetProcessDefaultCpuSetMasks",  # Windows 11
            "SetThreadSelectedCpuSetMasks",  # Windows 11
        }
    ),
    "user32.dll": frozenset(
        {
            "SetProcessDpiAwarenessContext",  # 1703
            "GetDpiFromDpiAwarenessContext",  # 1803
            "GetSystemDpiForProcess",  # 1803
            "SetThreadDpiHostingBehavior",  # 1803
            "CreateSyntheticPointerDevice",  # 1809
        }
    ),
}
_STANDARD_LIBRARIES = {
    "ctypes": ("libffi-8.dll",),
    "hashlib": ("libcrypto-3.dll",),
    "sqlite3": ("sqlite3.dll",),
    "ssl": ("libcrypto-3.dll", "libssl-3.dll"),
}
_STANDARD_LIBRARIES_BEFORE_3_11 = {
    "ctypes": ("libffi-7.dll",),
    "hashlib": ("libcrypto-1_1.dll",),
    "sqlite3": ("sqlite3.dll",),
    "ssl": ("libcrypto-1_1.dll", "libssl-1_1.dll"),
}
CONSTEXPR_MUTEX = (14, 40)
"""Code from this toolset on crashes in std::mutex on any earlier msvcp140.dll, although every symbol binds."""
_REDISTRIBUTABLE = (
    r"vcruntime140(_1|_threads)?|msvcp140(_1|_2|_atomic_wait|_codecvt_ids)?|(concrt|vccorlib|vcamp)1[124]0"
    r"|(msvc[rpm]|vcomp)(80|90|1[012]0)|vcomp140|mfcm?(80|90|1[0124]0)(u|[a-z]{3})?|atl(80|90|1[01]0)"
)
_DEBUG = (
    r"ucrtbased|vcruntime140(_1|_threads)?d|msvcp140(_[12])?d(_atomic_wait|_codecvt_ids)?"
    r"|(concrt|vccorlib|vcamp|vcomp|msvc[rpm])\d+d|msvcrtd|mfcm?\d+u?d|libomp140d?\.\w+"
)
_DRIVERS = (
    r"nvcuda|nvcuvid|nvencodeapi(64)?|nvml|nvapi(64)?|nvofapi(64)?|nvoptix|amfrt(32|64)|amdhip64.*|atiadlx[xy]"
    r"|ze_loader|vulkan-1|opencl"
)


def _python_dll(target: Target) -> str:
    """Return the name of the DLL that holds the interpreter."""
    if target.implementation == "cpython":
        return target.expand("python{x}{y}{t}.dll")
    if target.implementation == "graalpy":
        return "python-native.dll"
    if target.python >= (3, 9):
        return target.expand("libpypy{x}.{y}-c.dll")
    return "libpypy3-c.dll"


def runtime_release(runtime: PortableExecutable) -> tuple[int, ...]:
    """Return the version of a C++ runtime, or an empty tuple if the file does not say."""
    if runtime.version:
        return runtime.version[:2]
    # Linkers other than Microsoft's write 14.0 or less, which says nothing of the runtime.
    if runtime.linker > (14, 0):
        return runtime.linker
    return ()


def is_too_old_for(runtime: PortableExecutable, importer: PortableExecutable) -> bool:
    """Tell whether a known break lies between this msvcp140.dll and the toolset that built its importer."""
    release = runtime_release(runtime)
    if not release or release >= CONSTEXPR_MUTEX:
        return False
    return CONSTEXPR_MUTEX <= importer.linker < (15, 0)


class WindowsSystem(System):
    classes: ClassVar = {
        "redistributable": rf"({_REDISTRIBUTABLE})\.dll",
        "runtime": rf"(?!vcomp)({_REDISTRIBUTABLE}|ucrtbase|(api|ext)-ms-.*)\.dll",
        "debug": rf"({_DEBUG})\.dll",
        "driver": rf"({_DRIVERS})\.dll",
        "python": r"(python[23]\d*t?(_d)?|libpypy[\d.]*-c|python-native)\.dll",
    }

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self.optional = OPTIONAL
        if self.target.arch == "arm64":
            self.optional = OPTIONAL | _OPTIONAL_ON_ARM
        self.python_dll = _python_dll(self.target)
        self.stable_dll = self.python_dll
        """The DLL that an extension for the stable ABI links to."""
        if self.target.implementation == "cpython":
            self.stable_dll = self.target.expand("python3{t}.dll")
        self.beside_python = {self.python_dll, self.stable_dll, "vcruntime140.dll"}
        """The DLLs in the folder of python.exe."""
        if self.target.arch == "x86_64" and self.target.python >= (3, 9):
            self.beside_python.add("vcruntime140_1.dll")
        if self.target.implementation == "cpython" and self.target.python >= (3, 15):
            self.beside_python.add("python3t.dll")
        if self.host:
            self.beside_python |= self.host.beside_python
        self._real_files: dict[str, File] = {}

    @cached_property
    def _listed_stems(self) -> list[frozenset[str]]:
        """Return the groups of DLLs that Windows has on this architecture, named without ".dll"."""
        return [names for heading, names in table("windows.txt").items() if self.target.arch in heading.split()]

    def is_api_set(self, name: str) -> bool:
        """Tell whether this is a real API set. Windows compares up to the last hyphen; the prefix proves nothing."""
        return name.startswith(("api-", "ext-")) and name.rpartition("-")[0] in table("windows.txt")["api-sets"]

    def is_known_dll(self, name: str) -> bool:
        """Tell whether the system's copy wins over any other."""
        return name in _ALWAYS_THE_SYSTEMS or self.is_api_set(name)

    def is_foreign_python(self, name: str) -> bool:
        if self.target.pinned and name.lower() in self.beside_python:
            return False
        return self.is_a("python", name)

    @cached_property
    def has_several_builds(self) -> bool:
        """Tell whether a wheel for many Pythons holds a build for this one, and for others too."""
        libraries = set()
        for file in self.machine.own_binaries:
            if binary := self.machine.binary(file):
                libraries.update([entry.library.lower() for entry in binary.imports])
        python_dlls = {name for name in libraries if self.is_a("python", name) and name != self.stable_dll}
        return not self.target.pinned and self.python_dll in python_dlls and len(python_dlls) > 1

    def is_spare_build(self, name: str) -> bool:
        return self.is_a("python", name) and self.has_several_builds

    def system_library(self, name: str) -> Supplied | None:
        name = name.lower()
        if name in self.optional:
            return Supplied(name, "optional")
        if self.is_a("driver", name):
            return None
        if self._is_listed(name) or name in _OTHER_SYSTEM_FILES or self.is_known_dll(name):
            return Supplied(name, "system")
        return None

    def _is_listed(self, name: str) -> bool:
        return name.endswith(".dll") and any(name.removesuffix(".dll") in stems for stems in self._listed_stems)

    def newer_functions(self, library: str, symbols: Iterable[str]) -> tuple[str, ...]:
        """Return those of the functions that this DLL lacks on Windows 10 1607 and Server 2016."""
        # That Windows was never built for ARM, and on a real machine its own Windows decides.
        if self.target.arch == "arm64" or self.host:
            return ()
        return tuple(sorted(_NEWER_FUNCTIONS.get(library.lower(), frozenset()).intersection(symbols)))

    def floor(self, binaries: Sequence[Binary]) -> Floor:
        return Floor(self.title, (int(self.target.platform.release),))

    def imported_names(self, binary: Binary) -> Iterable[str]:
        for entry in binary.imports:
            yield from entry.symbols

    def in_system32(self, name: str) -> File | Supplied | None:
        """Return what System32 holds under this name: on the host if that is examined, and else on a clean machine."""
        if assumed := self.assumed(name):
            return assumed
        if self.host is None or self.host.system_libraries is None:
            return self.system_library(name)
        real = self.host.system_libraries
        if name not in real:
            return None
        if not self.is_a("redistributable", name):
            return Supplied(name, "system")
        # The version and the exports of an installed redistributable matter, so it is read.
        if name not in self._real_files:
            owner = Distribution("this machine", "", Metadata(b"", SYSTEM32), SYSTEM32)
            self._real_files[name] = File(str(real[name]), "data", f"System32/{name}", owner, real[name])
        return self._real_files[name]

    def standard_libraries(self, module: str) -> tuple[str, ...]:
        """Return what importing a module of the standard library loads from Python's DLLs folder."""
        if self.target.python >= (3, 11):
            return _STANDARD_LIBRARIES.get(module, ())
        return _STANDARD_LIBRARIES_BEFORE_3_11.get(module, ())
