"""This module words the finding `missing-symbol`."""

from __future__ import annotations

from wheelcheck.binary.symbols import demangle, nearest, without_result
from wheelcheck.loader.faults import SymbolVersions, Unseen
from wheelcheck.machine.distribution import File
from wheelcheck.model import Remedy, RepairStep
from wheelcheck.quantities import counted
from wheelcheck.rules.causes import Cause
from wheelcheck.rules.phrases import Words, and_others, name_of, who_needs
from wheelcheck.systems.names import leaf

_SYMBOLS_SHOWN = 5
# Each pair says why a lookup did not see a symbol, and what to do about it.
_UNSEEN_SYMBOLS = {
    Unseen.PYTHON_NOT_LINKED: (
        "on Android, a binary sees Python's symbols only if it names libpython in DT_NEEDED",
        "link it to libpython3.X.so, or for the stable ABI to libpython3.so",
    ),
    Unseen.LIBM_NOT_LINKED: ("it is in libm.so, which this load does not name", "link it with -lm"),
    Unseen.OTHER_SIGNATURE: (
        "Pyodide has a function of that name with other parameters or another result, and WebAssembly checks types",
        "declare it as its header does, and build with this ABI's version of Emscripten",
    ),
    Unseen.OTHER_EXCEPTIONS: (
        "the binary was built for another way of handling exceptions and setjmp than this ABI's",
        "build it, and its static libraries, with -fwasm-exceptions from ABI 2025_0 on, and with -fexceptions before",
    ),
    Unseen.RESERVED_NAME: (
        "musl answers to this name itself, and never opens the library that is shipped",
        "avoid the names libc.*, libm.*, libdl.*, librt.*, libpthread.*, libutil.* and libxnet.*",
    ),
    Unseen.ONLY_IN_GLIBC: ("glibc has it, and musl does not", "build it, and its static libraries, against musl"),
    Unseen.IFUNC: ("it is an IFUNC, which musl does not bind", "build the library without ifunc or target_clones"),
    Unseen.NAMED_FILE_ONLY: (
        "another part of glibc has it, and glibc before 2.30 does not look past the library that was linked",
        "build it on a current manylinux image, and link it with -lm, -lpthread, -ldl or -lrt as needed",
    ),
    Unseen.HIDDEN_IMAGE: (
        "the library that has it was loaded with RTLD_LOCAL, which is the default of ctypes, and which hides it",
        "load that library with mode=ctypes.RTLD_GLOBAL",
    ),
}


def missing_symbol_words(cause: Cause) -> Words:
    fault = cause.first.fault
    symbols = cause.symbols
    if isinstance(fault.detail, SymbolVersions) and not symbols:
        return _missing_version(cause, fault.detail)

    if fault.detail is Unseen.ONLY_IN_GLIBC:
        who_lacks = "musl lacks"
    elif fault.library:
        who_lacks = f"{leaf(fault.library)} lacks"
    else:
        who_lacks = "no loaded library defines"
    importers = [incident.fault.importer.name for incident in cause.incidents if incident.fault.importer]
    who_imports = and_others(list(dict.fromkeys(importers)), "imports", "import")
    headline = f"{who_lacks} {counted(len(symbols), 'symbol')} that {who_imports}"

    shown = [_beside_nearest_export(cause, symbol) for symbol in symbols[:_SYMBOLS_SHOWN]]
    details = []
    for wanted, similar in shown:
        details.append(("wants", wanted))
        if similar:
            details.append(("has", similar))
    if len(symbols) > _SYMBOLS_SHOWN:
        details.append(("wants", f"and {len(symbols) - _SYMBOLS_SHOWN:,} more"))
    remedy, note = _remedy_and_note(cause)
    if note:
        details.append(("note", note))
    first_wanted, _ = shown[0]
    return Words(f"{headline}: {first_wanted}", remedy, tuple(details), headline)


def _missing_version(cause: Cause, versions: SymbolVersions) -> Words:
    """Word a symbol version that a library lacks, and that only weak symbols use."""
    fault = cause.first.fault
    names = ", ".join(versions.names)
    return Words(
        f"{who_needs(cause)} in version {names}, which {name_of(cause, fault.file)} does not define",
        Remedy(f"ship the {leaf(fault.library)} that it was linked to, or rebuild against this one"),
    )


def _beside_nearest_export(cause: Cause, symbol: str) -> tuple[str, str | None]:
    """Return a missing symbol and the library's most similar export, in the shortest form that tells them apart."""
    if symbol.startswith("#"):
        return f"ordinal {symbol[1:]}", None
    library = cause.first.fault.file
    binary = cause.system.machine.binary(library) if isinstance(library, File) else None
    similar = nearest(symbol, binary.exports) if binary else None
    if not similar:
        return _short_form(symbol), None
    for spell in (_short_form, demangle):
        if spell(symbol) != spell(similar):
            return spell(symbol), spell(similar)
    return symbol, similar


def _short_form(symbol: str) -> str:
    return without_result(demangle(symbol))


def _remedy_and_note(cause: Cause) -> tuple[Remedy, str | None]:
    """Return what to do, and why the lookup failed if there is more to it than a library that lacks the symbol."""
    machine = cause.system.machine
    fault = cause.first.fault
    importer = fault.importer
    library = fault.file
    assert importer is not None
    if isinstance(fault.detail, Unseen):
        note, advice = _UNSEEN_SYMBOLS[fault.detail]
        if fault.detail is Unseen.RESERVED_NAME:
            return Remedy(advice, RepairStep.RENAME), note
        return Remedy(advice), note
    if not isinstance(library, File):
        return Remedy("link to the library that defines it, or load that library first with RTLD_GLOBAL"), None
    for copy in machine.files.named(leaf(fault.library)):
        if machine.is_own(copy) and copy is not library:
            return Remedy(repair_step=RepairStep.RENAME), f"{name_of(cause, library)} is loaded in place of {copy.name}"

    if machine.is_own(library):
        advice = f"ship the {library.basename} that {importer.basename} was linked to, or rebuild against this one"
    elif cause.first.owner:
        advice = f"require versions of {importer.owner.name} and {library.owner.name} that were built for each other"
    else:
        advice = f"rebuild against {library.owner}, or require the {library.owner.name} that it was built against"
    return Remedy(advice), None
