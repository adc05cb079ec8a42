"""This module words what the loaders of Android and Pyodide tell users when a load fails."""

from __future__ import annotations

from wheelcheck.loader.faults import Detail, Fault, FaultKind, Rejection, Unseen
from wheelcheck.loader.trace import LoadKind
from wheelcheck.systems.names import leaf

_BIONIC_REFUSALS: dict[Detail | None, str] = {
    Rejection.TEXT_RELOCATIONS: "has text relocations",
    Rejection.NO_SECTION_HEADERS: "has no section headers",
    Rejection.WRITABLE_CODE: "has load segments that are both writable and executable",
    Rejection.STATIC_TLS_ON_ANDROID: "has a TLS symbol that is referenced using IE access model",
}
_LINK_ERRORS = (Unseen.OTHER_SIGNATURE, Unseen.OTHER_EXCEPTIONS, Rejection.SHARED_MEMORY)


def _exception(how: LoadKind) -> str:
    return "ImportError" if how is LoadKind.IMPORT else "OSError"


def android(fault: Fault, how: LoadKind, root: str) -> str | None:
    if fault.kind is FaultKind.SYMBOLS and fault.symbols:
        importer = leaf(fault.importer.name) if fault.importer else root
        text = f'cannot locate symbol "{fault.symbols[0].partition("@")[0]}" referenced by "{importer}"'
    elif fault.kind is FaultKind.ABSENT or (
        fault.kind in (FaultKind.TOO_NEW, FaultKind.WRONG_PYTHON) and fault.file is None
    ):
        text = f'library "{fault.library}" not found'
    elif fault.detail in _BIONIC_REFUSALS:
        text = f'"{leaf(fault.library)}" {_BIONIC_REFUSALS[fault.detail]}'
    else:
        return None
    return f"{_exception(how)}: dlopen failed: {text}"


def pyodide(fault: Fault, how: LoadKind, root: str) -> str | None:
    if fault.kind is FaultKind.SYMBOLS and fault.link == "lazy":
        return f"a fatal error at the first call: cannot resolve symbol {fault.symbols[0]}"
    if fault.detail in _LINK_ERRORS:
        text = "LinkError: WebAssembly.Instance()"
    elif fault.kind is FaultKind.SYMBOLS and fault.symbols:
        text = f"undefined symbol '{fault.symbols[0]}'"
    elif fault.kind is FaultKind.ABSENT:
        text = f"{fault.library} is not found"
    else:
        return None
    return f"{_exception(how)}: could not load dynamic lib {root}: {text}"
