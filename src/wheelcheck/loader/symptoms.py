"""This module words what each loader tells users when a load fails."""

from __future__ import annotations

from typing import NamedTuple

from wheelcheck.loader import mobile_symptoms
from wheelcheck.loader.faults import Detail, Fault, FaultKind, Rejection, SymbolVersions
from wheelcheck.loader.trace import LoadKind
from wheelcheck.systems.library_abis import library_abis
from wheelcheck.systems.names import leaf
from wheelcheck.target.platforms import ANDROID, IOS, LINUX, MACOS, PYODIDE, WINDOWS, Platform


class _WindowsError(NamedTuple):
    number: int
    text: str
    exit_status: str
    """A program that cannot start exits with this NTSTATUS."""


_WINDOWS_ERRORS = {
    FaultKind.ABSENT: _WindowsError(126, "The specified module could not be found.", "0xC0000135"),
    FaultKind.SYMBOLS: _WindowsError(127, "The specified procedure could not be found.", "0xC0000139"),
    FaultKind.WRONG_ARCH: _WindowsError(193, "%1 is not a valid Win32 application.", "0xC000007B"),
    FaultKind.UNREADABLE: _WindowsError(193, "%1 is not a valid Win32 application.", "0xC000007B"),
    FaultKind.INVALID_FLAGS: _WindowsError(87, "The parameter is incorrect.", "0xC000000D"),
    FaultKind.REJECTED: _WindowsError(577, "Windows cannot verify the digital signature for this file.", "0xC0000428"),
}
_REFUSALS: dict[Detail | None, str] = {
    Rejection.EXECUTABLE_STACK: "cannot enable executable stack as shared object requires",
    Rejection.NO_DLOPEN: "shared object cannot be dlopen()ed",
    Rejection.PROGRAM: "cannot dynamically load position-independent executable",
    Rejection.MISALIGNED_SEGMENT: "ELF load command address/offset not page-aligned",
    Rejection.UNDECLARED_RELR: "DT_RELR without GLIBC_ABI_DT_RELR dependency",
    Rejection.TOO_MUCH_STATIC_TLS: "cannot allocate memory in static TLS block",
    Rejection.STATIC_TLS_ON_MUSL: "initial-exec TLS resolves to dynamic definition",
    Rejection.IFUNC_ON_MUSL: "unsupported relocation type, or symbol not found",
    Rejection.STRAY_VERSION_NEED: "Inconsistency detected by ld.so: Assertion `needed != NULL' failed",
    Rejection.NOT_A_DYLIB: "cannot link against bundle, or against a main executable",
    Rejection.WRONG_INSTALL_NAME: "MH_DYLIB is missing LC_ID_DYLIB, or found LC_ID_DYLIB in non-MH_DYLIB",
    Rejection.UNKNOWN_COMMAND: "unknown required load command",
    Rejection.SEGMENT_RIGHTS: "segment permissions is not 'r-x', 'rw-' or 'r--'",
    Rejection.WRITABLE_CONSTANTS: "__DATA_CONST segment missing SG_READ_ONLY flag",
    Rejection.REPEATED_RPATH: "duplicate LC_RPATH",
    Rejection.REPEATED_LIBRARY: "duplicate linked dylib",
    Rejection.NO_UUID: "missing LC_UUID load command",
    Rejection.NO_LIBRARIES: "missing LC_LOAD_DYLIB",
    Rejection.MISALIGNED_STRINGS: "mis-aligned LINKEDIT string pool",
}


def _as_the_loader_sees(kind: FaultKind) -> FaultKind:
    if kind in (FaultKind.NOT_IN_PYTHON, FaultKind.NOT_IN_EVERY_PYTHON):
        return FaultKind.SYMBOLS
    return kind


def error_number(platform: Platform, kind: FaultKind) -> int:
    """Returns the `winerror` of the exception that a fault raises, or 0 if it has none."""
    kind = _as_the_loader_sees(kind)
    if platform is WINDOWS and kind in _WINDOWS_ERRORS:
        return _WINDOWS_ERRORS[kind].number
    return 0


def symptom(platform: Platform, fault: Fault, how: LoadKind, root: str, *, musl: bool = False) -> str | None:
    """Returns the error that the loader gives for a fault, if it gives one."""
    wording_of = {
        WINDOWS: _windows,
        LINUX: _musl if musl else _glibc,
        MACOS: _macos,
        IOS: _ios,
        ANDROID: mobile_symptoms.android,
        PYODIDE: mobile_symptoms.pyodide,
    }
    if fault.kind is FaultKind.OLD_ABI:
        return library_abis()[fault.library].users_see
    if fault.link == "fallback":
        return None
    kind = _as_the_loader_sees(fault.kind)
    if fault.symbols and kind in (FaultKind.TOO_NEW, FaultKind.NEWER_FUNCTION, FaultKind.ABSENT, FaultKind.WRONG_ARCH):
        # The cause lies elsewhere, and the loader only sees that a symbol is missing.
        kind = FaultKind.SYMBOLS
    elif kind is FaultKind.SYMBOLS and isinstance(fault.detail, SymbolVersions):
        kind = FaultKind.TOO_NEW
    return wording_of[platform](fault._replace(kind=kind), how, leaf(root))


def _windows(fault: Fault, how: LoadKind, root: str) -> str | None:
    if fault.kind not in _WINDOWS_ERRORS:
        return None
    number, text, status = _WINDOWS_ERRORS[fault.kind]
    if fault.link == "delay":
        return f"a crash (0xC06D00{number:X}) at the first call into {fault.library}"
    if how is LoadKind.PROGRAM:
        return f"{root} exits at once with status {status}"
    if how is LoadKind.IMPORT:
        return f"ImportError: DLL load failed while importing {root.partition('.')[0]}: {text}"
    if fault.kind is FaultKind.ABSENT:
        return f"[WinError 126] Could not find module '{root}' (or one of its dependencies)"
    return f"OSError: [WinError {number}] {text}"


def _importer_name(fault: Fault, root: str) -> str:
    if fault.importer:
        return leaf(fault.importer.name)
    return root


def _first(names: tuple[str, ...]) -> str:
    return names[0] if names else ""


def _as_raised(text: str, how: LoadKind) -> str:
    """Puts the name of Python's exception before the loader's text. A program prints the text alone."""
    if how is LoadKind.PROGRAM:
        return text
    if how is LoadKind.IMPORT:
        return f"ImportError: {text}"
    return f"OSError: {text}"


def _glibc(fault: Fault, how: LoadKind, root: str) -> str | None:
    importer = _importer_name(fault, root)
    if fault.kind is FaultKind.ABSENT:
        text = f"{fault.library}: cannot open shared object file: No such file or directory"
    elif fault.kind is FaultKind.SYMBOLS:
        text = f"{importer}: undefined symbol: {_first(fault.symbols)}"
    elif fault.kind is FaultKind.UNREADABLE:
        text = f"{leaf(fault.library)}: invalid ELF header, or a crash"
    elif fault.kind is FaultKind.REJECTED:
        text = f"{leaf(fault.library)}: {_REFUSALS.get(fault.detail)}"
    elif fault.kind is FaultKind.TOO_NEW:
        versions = fault.detail.names if isinstance(fault.detail, SymbolVersions) else ()
        text = f"version `{_first(versions)}' not found (required by {importer})"
    else:
        return None
    return _as_raised(text, how)


def _musl(fault: Fault, how: LoadKind, root: str) -> str | None:
    importer = _importer_name(fault, root)
    if fault.kind is FaultKind.TOO_NEW:
        return "a crash, since an older musl passes over packed relocations (DT_RELR)"
    if fault.kind is FaultKind.ABSENT:
        text = f"Error loading shared library {fault.library}: No such file or directory"
    elif fault.kind in (FaultKind.UNREADABLE, FaultKind.WRONG_ARCH):
        text = f"Error loading shared library {leaf(fault.library)}: Exec format error, or a crash"
    elif fault.kind is FaultKind.SYMBOLS and fault.symbols:
        text = f"Error relocating {importer}: {fault.symbols[0]}: symbol not found"
    elif fault.detail in (Rejection.STATIC_TLS_ON_MUSL, Rejection.IFUNC_ON_MUSL):
        text = f"Error relocating {leaf(fault.library)}: {_REFUSALS[fault.detail]}"
    else:
        return None
    return _as_raised(text, how)


def _macos(fault: Fault, how: LoadKind, root: str) -> str | None:
    if fault.kind is FaultKind.ABSENT:
        text = f"Library not loaded: {fault.library}"
    elif fault.kind is FaultKind.SYMBOLS:
        text = f"Symbol not found: {_first(fault.symbols)}"
    elif fault.kind is FaultKind.WRONG_ARCH:
        text = "mach-o file, but is an incompatible architecture"
    elif fault.kind is FaultKind.UNREADABLE:
        text = "not a mach-o file"
    elif fault.kind is FaultKind.REJECTED and fault.detail in _REFUSALS:
        text = _REFUSALS[fault.detail]
    else:
        return None
    if how is LoadKind.PROGRAM:
        return f"dyld: {text}"
    return _as_raised(f"dlopen({root}): {text}", how)


def _ios(fault: Fault, how: LoadKind, root: str) -> str | None:
    if fault.kind is FaultKind.WRONG_ARCH:
        return f"ImportError: dlopen({root}): mach-o file, but incompatible platform or architecture"
    return _macos(fault, how, root)
