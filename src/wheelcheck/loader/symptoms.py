"""What each loader tells users when a load fails."""

from __future__ import annotations

from wheelcheck.loader.faults import Detail, Fault, Kind, Rejection, SymbolVersions
from wheelcheck.loader.trace import How
from wheelcheck.systems.library_abis import library_abis
from wheelcheck.systems.names import leaf
from wheelcheck.target.platforms import LINUX, MACOS, WINDOWS, Platform

_WINDOWS_ERRORS = {
    Kind.ABSENT: (126, "The specified module could not be found.", "0xC0000135"),
    Kind.SYMBOLS: (127, "The specified procedure could not be found.", "0xC0000139"),
    Kind.WRONG_ARCH: (193, "%1 is not a valid Win32 application.", "0xC000007B"),
    Kind.UNREADABLE: (193, "%1 is not a valid Win32 application.", "0xC000007B"),
}
_REFUSALS: dict[Detail | None, str] = {
    Rejection.EXECUTABLE_STACK: "cannot enable executable stack as shared object requires",
    Rejection.NO_DLOPEN: "shared object cannot be dlopen()ed",
    Rejection.PROGRAM: "cannot dynamically load position-independent executable",
    Rejection.MISALIGNED_SEGMENT: "ELF load command address/offset not page-aligned",
    Rejection.UNDECLARED_RELR: "DT_RELR without GLIBC_ABI_DT_RELR dependency",
    Rejection.TOO_MUCH_STATIC_TLS: "cannot allocate memory in static TLS block",
    Rejection.STATIC_TLS_ON_MUSL: "initial-exec TLS resolves to dynamic definition",
    Rejection.REPEATED_RPATH: "duplicate LC_RPATH",
    Rejection.REPEATED_LIBRARY: "duplicate linked dylib",
    Rejection.NO_UUID: "missing LC_UUID load command",
    Rejection.NO_LIBRARIES: "missing LC_LOAD_DYLIB",
    Rejection.MISALIGNED_STRINGS: "mis-aligned LINKEDIT string pool",
}


def _as_the_loader_sees(kind: Kind) -> Kind:
    return Kind.SYMBOLS if kind in (Kind.NOT_IN_PYTHON, Kind.NOT_IN_EVERY_PYTHON) else kind


def error_number(platform: Platform, kind: Kind) -> int:
    kind = _as_the_loader_sees(kind)
    return _WINDOWS_ERRORS[kind][0] if platform is WINDOWS and kind in _WINDOWS_ERRORS else 0


def symptom(platform: Platform, fault: Fault, how: How, root: str) -> str | None:
    says = {WINDOWS: _windows, LINUX: _linux, MACOS: _macos}[platform]
    if fault.kind is Kind.OLD_ABI:
        return library_abis()[fault.library].users_see
    kind = Kind.SYMBOLS if fault.kind is Kind.TOO_NEW and fault.symbols else _as_the_loader_sees(fault.kind)
    return says(fault._replace(kind=kind), how, leaf(root))


def _windows(fault: Fault, how: How, root: str) -> str | None:
    if fault.kind not in _WINDOWS_ERRORS:
        return None
    number, text, status = _WINDOWS_ERRORS[fault.kind]
    if fault.link == "delay":
        return f"a crash (0xC06D00{number:X}) at the first call into {fault.library}"
    if how is How.PROGRAM:
        return f"{root} exits at once with status {status}"
    if how is How.IMPORT:
        return f"ImportError: DLL load failed while importing {root.partition('.')[0]}: {text}"
    if number == 126:
        return f"[WinError 126] Could not find module '{root}' (or one of its dependencies)"
    return f"OSError: [WinError {number}] {text}"


def _linux(fault: Fault, how: How, root: str) -> str | None:
    importer = leaf(fault.importer.name) if fault.importer else root
    version = next(iter(fault.detail.names), "") if isinstance(fault.detail, SymbolVersions) else ""
    text = {
        Kind.ABSENT: f"{fault.library}: cannot open shared object file: No such file or directory",
        Kind.SYMBOLS: f"{importer}: undefined symbol: {fault.symbols[0] if fault.symbols else ''}",
        Kind.UNREADABLE: f"{leaf(fault.library)}: invalid ELF header, or a crash",
        Kind.REJECTED: f"{leaf(fault.library)}: {_REFUSALS.get(fault.detail)}",
        Kind.TOO_NEW: f"version `{version}' not found (required by {importer})",
    }.get(fault.kind)
    return text and {How.IMPORT: "ImportError: ", How.PROGRAM: ""}.get(how, "OSError: ") + text


def _macos(fault: Fault, how: How, root: str) -> str | None:
    text = {
        Kind.ABSENT: f"Library not loaded: {fault.library}",
        Kind.SYMBOLS: f"Symbol not found: {fault.symbols[0] if fault.symbols else ''}",
        Kind.WRONG_ARCH: "mach-o file, but is an incompatible architecture",
        Kind.UNREADABLE: "not a mach-o file",
        Kind.REJECTED: _REFUSALS.get(fault.detail),
    }.get(fault.kind)
    prefix = {How.IMPORT: f"ImportError: dlopen({root}): ", How.PROGRAM: "dyld: "}
    return text and prefix.get(how, f"OSError: dlopen({root}): ") + text
