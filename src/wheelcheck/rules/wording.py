"""What each cause says to people. One small function a finding code."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from wheelcheck.binary.symbols import demangle, nearest, without_result
from wheelcheck.loader.faults import Damage, SymbolVersions, Toolset, Unseen
from wheelcheck.loader.trace import How
from wheelcheck.machine.distribution import File
from wheelcheck.model import Mend, Remedy, SearchDetail
from wheelcheck.quantities import counted, some_of
from wheelcheck.rules.causes import Cause
from wheelcheck.rules.phrases import Words, and_others, dotted, how_to_reach, library_of, name_of, who_needs
from wheelcheck.systems.names import leaf
from wheelcheck.target.platforms import LINUX

_SYMBOLS_SHOWN = 5
_UNSEEN = {
    Unseen.CONFINED: "the importer's DependentLoadFlags replace the search for its imports",
    Unseen.PROGRAM: "a program searches its own folder and Windows, and gets no help from Python",
    Unseen.LEGACY_SEARCH: "this load searches neither the importer's folder nor those of os.add_dll_directory()",
    Unseen.ONLY_ON_PATH: "its folder is on PATH, which Python 3.8 and later do not search for DLLs",
    Unseen.RUNPATH_NOT_INHERITED: "a RUNPATH serves only the direct needs of the file that holds it",
    Unseen.FIND_LIBRARY: "ctypes.util.find_library() does not look in packages",
    Unseen.ABSENT_FOLDER: "the path to it has `..` after a folder that is not installed",
    Unseen.VOID_RUN_PATH: "musl ignores a whole run path that has a `$` other than $ORIGIN",
    Unseen.ORIGIN_IN_NAME: "this loader expands $ORIGIN only in a run path, and not in a library's name",
    Unseen.FALLBACK: "macOS falls back on its own library of that file name, which is not the one that was linked",
    Unseen.RPATH_IGNORED: "Android ignores DT_RPATH, and follows only DT_RUNPATH",
    Unseen.BRACED_ORIGIN: "Emscripten expands $ORIGIN, and not ${ORIGIN}",
    Unseen.NOT_BESIDE_IMPORTER: "the importer's own folder is searched only if it is on its run path",
    Unseen.NO_RUN_PATHS: "this ABI of Pyodide ignores run paths",
    Unseen.MOVED_TO_FRAMEWORK: "every *.so file moves into a framework of its own when the app is built",
}
# Why a lookup did not see a symbol, and what to do about it.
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


def _why_unseen(cause: Cause) -> str:
    detail = cause.first.fault.detail
    return _UNSEEN.get(detail, "") if isinstance(detail, Unseen) else ""


def _where_it_looked(cause: Cause) -> tuple[tuple[str, str], ...]:
    """Return the row that names the path which the code asked for, or else the folders that were searched."""
    fault = cause.first.fault
    if not fault.chain and leaf(fault.library) != fault.library:
        return (("asked for", fault.library),)
    if fault.searched:
        return (SearchDetail("searched", "\n".join(fault.searched)),)
    return ()


def _missing(cause: Cause) -> Words:
    name = leaf(library_of(cause))
    remedy = Remedy("require a package that ships it", Mend.VENDOR)
    target = cause.system.target
    if target.platform is LINUX and name.startswith(("ld-linux", "ld64.so", "libc.musl-", "ld-musl-")):
        wanted, tag = "musl" if target.family == "musllinux" else "glibc", target.tag
        remedy = Remedy(f"that is the other C library: build it for {wanted}, or drop the tag {tag}")
    elif name.lower().startswith(("api-ms-", "ext-ms-")):
        remedy = Remedy("this is not an API set of Windows 10; link with the import libraries of an older Windows SDK")
    details = _where_it_looked(cause)
    why = _why_unseen(cause)
    if why:
        details += (("note", why),)
    return Words(f"{who_needs(cause)}, which nothing installed supplies", remedy, details)


def _unreachable(cause: Cause) -> Words:
    first, copy = cause.first, cause.first.copy
    assert copy is not None
    who = "the wheel" if cause.system.machine.is_own(copy) else copy.owner
    why = f": {_why_unseen(cause)}" if first.fault.detail else ""
    details = [
        ("installed at", cause.system.machine.files.path_of(copy)),
        *_where_it_looked(cause),
    ]
    if any(load.root is copy and load.request.how is How.LIBRARY for load in cause.trace.loads):
        details.append(("note", f"{copy.basename} is loaded too, but too late for this"))
    remedy = Remedy(how_to_reach(cause.system.target.platform, first.fault), Mend.REACH)
    if not first.fault.chain and leaf(first.fault.library) != first.fault.library:
        remedy = Remedy("correct the path in the code, or ship the file at that path")
    message = f"{who_needs(cause)}, which {who} installs where the loader does not look{why}"
    return Words(message, remedy, tuple(details))


def _redistributable(cause: Cause) -> Words:
    if cause.system.host:
        remedy = Remedy("install the latest Visual C++ Redistributable")
        return Words(f"{who_needs(cause)}, which this machine lacks", remedy)
    require = "require the Visual C++ Redistributable of your users, and pass --assume vcredist"
    owner = cause.first.owner
    return Words(
        f"{who_needs(cause)}, a Visual C++ runtime that a clean Windows lacks",
        Remedy(f"only {owner} can ship it; or {require}") if owner else Remedy(require, Mend.SHIP_RUNTIME),
    )


def _symbol_rows(cause: Cause, symbols: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    found = cause.first.fault.file
    binary = cause.system.machine.binary(found) if isinstance(found, File) else None
    for symbol in symbols[:_SYMBOLS_SHOWN]:
        similar = nearest(symbol, binary.exports) if binary else None
        raw = [name for name in (symbol, similar) if name]
        full = list(map(demangle, raw))
        spellings = (list(map(without_result, full)), full, raw)
        wants, *has = next(names for names in spellings if len(set(names)) == len(names))
        yield "wants", f"ordinal {symbol[1:]}" if symbol.startswith("#") else wants
        yield from (("has", text) for text in has)
    if len(symbols) > _SYMBOLS_SHOWN:
        yield "wants", f"and {len(symbols) - _SYMBOLS_SHOWN:,} more"


def _missing_version(cause: Cause, versions: SymbolVersions) -> Words:
    """Words a symbol version that a library lacks, and that only weak symbols use."""
    fault = cause.first.fault
    names = ", ".join(versions.names)
    return Words(
        f"{who_needs(cause)} in version {names}, which {name_of(cause, fault.file)} does not define",
        Remedy(f"ship the {leaf(fault.library)} that it was linked to, or rebuild against this one"),
    )


def _missing_symbol(cause: Cause) -> Words:
    machine, fault, symbols = cause.system.machine, cause.first.fault, cause.symbols
    assert fault.importer is not None
    if isinstance(fault.detail, SymbolVersions) and not symbols:
        return _missing_version(cause, fault.detail)
    importers = dict.fromkeys(file.name for incident in cause.incidents for file in incident.fault.chain[-1:])
    who = and_others(list(importers), "imports", "import")
    lacks = f"{leaf(fault.library)} lacks" if fault.library else "no loaded library defines"
    rows = tuple(_symbol_rows(cause, symbols))
    found = fault.file if isinstance(fault.file, File) else None
    ours = next((f for f in machine.files.named(leaf(fault.library)) if machine.is_own(f) and f is not found), None)
    if isinstance(fault.detail, Unseen):
        note, hint = _UNSEEN_SYMBOLS[fault.detail]
        rows, ours = (*rows, ("note", note)), None
        if fault.detail is Unseen.ONLY_IN_GLIBC:
            lacks = "musl lacks"
    elif found is None:
        hint = "link to the library that defines it, or load that library first with RTLD_GLOBAL"
    elif ours:
        rows, hint = (*rows, ("note", f"{name_of(cause, found)} is loaded in place of {ours.name}")), ""
    elif machine.is_own(found):
        hint = f"ship the {found.basename} that {fault.importer.basename} was linked to, or rebuild against this one"
    elif cause.first.owner:
        hint = f"require versions of {fault.importer.owner.name} and {found.owner.name} that were built for each other"
    else:
        hint = f"rebuild against {found.owner}, or require the {found.owner.name} that it was built against"
    remedy = Remedy(hint)
    if (found and ours) or fault.detail is Unseen.RESERVED_NAME:
        remedy = Remedy(hint, Mend.RENAME)
    headline = f"{lacks} {counted(len(symbols), 'symbol')} that {who}"
    return Words(f"{headline}: {rows[0][1]}", remedy, rows, headline)


def _wrong_architecture(cause: Cause) -> Words:
    machine, file = cause.system.machine, cause.first.fault.file
    assert isinstance(file, File)
    has = " and ".join(f"{part.arch} ({part.format})" for part in machine.facts.get(file).slices)
    rows: tuple[tuple[str, str], ...] = ()
    for incident in cause.incidents:
        importer, symbols = incident.fault.importer, incident.fault.symbols
        if importer and symbols:
            lacking = f"{importer.name} lacks {counted(len(symbols), 'symbol')} of it, such as {demangle(symbols[0])}"
            rows = (("note", f"the linker passed over it, so {lacking}"),)
    return Words(
        f"{name_of(cause, file)} is built for {has}, and {machine.target.tag} needs {machine.target.binary_arch}",
        Remedy(f"ship a build of {file.basename} for {machine.target.tag}, or correct the tag"),
        rows,
    )


def _optional_feature(cause: Cause) -> Words:
    name = leaf(library_of(cause)).lower()
    if cause.symbols:
        return Words(
            f"{who_needs(cause)} to have {some_of(cause.symbols)}, which Windows 10 1607 and Server 2016 lack",
            Remedy(f"look it up with GetProcAddress, or pass --assume {name} and tell your users"),
        )
    return Words(
        f"{who_needs(cause)}, which {cause.system.optional[name]} lack",
        Remedy(f"delay-load it, or pass --assume {name} and tell your users"),
    )


def _corrupt(cause: Cause) -> Words:
    first = cause.first
    if first.lost_by:
        owner = first.lost_by
        message = f"{who_needs(cause)}, which the RECORD of {owner} lists, and which is not there"
    else:
        assert isinstance(first.fault.file, File) and isinstance(first.fault.detail, Damage)
        owner, message = first.fault.file.owner, f"{name_of(cause, first.fault.file)} {first.fault.detail.description}"
    hint = f"fetch {owner.filename} again; if it is published so, exclude that version and tell its authors"
    if cause.system.host:
        hint = "replace it with an intact copy"
    elif owner.name == cause.system.machine.subject.name:
        hint = "build the wheel again, from an intact copy of the file"
    importer = first.fault.importer
    details = (("note", f"{importer.basename} is not at fault: it only needs this file"),) if importer else ()
    return Words(message, Remedy(hint), details)


def _old_runtime(cause: Cause) -> Words:
    faults = ((i.fault.detail, i.fault) for i in cause.incidents if isinstance(i.fault.detail, Toolset))
    versions, fault = max(faults, key=lambda pair: pair[0].built_with)
    (runtime, toolset), importer = map(dotted, versions), fault.chain[-1].name
    return Words(
        f"{name_of(cause, fault.file)} is version {runtime}, and {importer} was built with toolset {toolset}",
        Remedy(f"ship a runtime of version {toolset} or later; an older one can crash in std::mutex"),
    )


def _clash(template: str, remedy: Remedy) -> Callable[[Cause], Words]:
    def words(cause: Cause) -> Words:
        fault = cause.first.fault
        return Words(template.format(file=name_of(cause, fault.file), rival=name_of(cause, fault.rival)), remedy)

    return words


_WORDS_BY_CODE: dict[str, Callable[[Cause], Words]] = {
    "missing-library": _missing,
    "unreachable-library": _unreachable,
    "needs-redistributable": _redistributable,
    "missing-symbol": _missing_symbol,
    "wrong-architecture": _wrong_architecture,
    "corrupt-file": _corrupt,
    "old-runtime": _old_runtime,
    "debug-runtime": lambda cause: Words(
        f"{who_needs(cause)}, which comes only with Visual Studio and may not be shipped",
        Remedy("build in release mode (/MD, not /MDd), and with /openmp rather than /openmp:llvm"),
    ),
    "needs-driver": lambda cause: Words(
        f"{who_needs(cause)}, which comes with a GPU or device driver",
        Remedy("pass --assume gpu-driver if your users must have the driver"),
    ),
    "optional-windows-feature": _optional_feature,
    "name-collision": _clash(
        "{file} is loaded first, and is used in place of {rival}, a different file of the same name",
        Remedy(mend=Mend.RENAME),
    ),
    "shadowed-library": _clash(
        "{file} wins over {rival}", Remedy("give the shipped library another name, or remove it")
    ),
    "duplicate-library": _clash(
        "{file} is a renamed copy of {rival}, and both get loaded",
        Remedy(mend=Mend.REDO),
    ),
    "duplicate-runtime": _clash(
        "two OpenMP runtimes load into one process: {rival} and {file}",
        Remedy("link to the runtime that is loaded first"),
    ),
}


def words_by_code(cause: Cause) -> Words:
    if words := _WORDS_BY_CODE.get(cause.first.code):
        return words(cause)
    # These need the readers and the tables of every system.
    from wheelcheck.rules.abi_wording import WORDS_BY_CODE

    return WORDS_BY_CODE[cause.first.code](cause)
