"""This module words each cause for people, with one small function for each finding code."""

from __future__ import annotations

from collections.abc import Callable

from wheelcheck.binary.symbols import demangle
from wheelcheck.loader.faults import Damage, Fault, Toolset, Unseen
from wheelcheck.loader.trace import LoadKind
from wheelcheck.machine.distribution import File
from wheelcheck.model import Remedy, RepairStep, SearchDetail
from wheelcheck.quantities import counted, some_of
from wheelcheck.rules.causes import Cause
from wheelcheck.rules.phrases import Words, dotted, how_to_reach, library_of, name_of, who_needs
from wheelcheck.rules.symbol_wording import missing_symbol_words
from wheelcheck.systems.names import leaf
from wheelcheck.target.platforms import LINUX

_NAMES_OF_C_LIBRARIES = ("ld-linux", "ld64.so", "libc.musl-", "ld-musl-")
# Each text says why a search did not see a library.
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


def _why_unseen(fault: Fault) -> str | None:
    if isinstance(fault.detail, Unseen):
        return _UNSEEN.get(fault.detail)
    return None


def _is_asked_for_by_path(fault: Fault) -> bool:
    """Tell whether Python code gave the library's path, so that no search took place."""
    return not fault.chain and leaf(fault.library) != fault.library


def _where_it_looked(fault: Fault) -> list[tuple[str, str]]:
    """Return the row that names the path which the code asked for, or else the folders that were searched."""
    if _is_asked_for_by_path(fault):
        return [("asked for", fault.library)]
    if fault.searched:
        return [SearchDetail("searched", "\n".join(fault.searched))]
    return []


def _missing_library(cause: Cause) -> Words:
    fault = cause.first.fault
    target = cause.system.target
    name = leaf(library_of(cause))
    if target.platform is LINUX and name.startswith(_NAMES_OF_C_LIBRARIES):
        c_library = "musl" if target.family == "musllinux" else "glibc"
        remedy = Remedy(f"that is the other C library: build it for {c_library}, or drop the tag {target.tag}")
    elif name.lower().startswith(("api-ms-", "ext-ms-")):
        remedy = Remedy("this is not an API set of Windows 10; link with the import libraries of an older Windows SDK")
    else:
        remedy = Remedy("require a package that ships it", RepairStep.VENDOR)
    details = _where_it_looked(fault)
    why = _why_unseen(fault)
    if why:
        details.append(("note", why))
    return Words(f"{who_needs(cause)}, which nothing installed supplies", remedy, tuple(details))


def _unreachable_library(cause: Cause) -> Words:
    machine = cause.system.machine
    fault = cause.first.fault
    copy = cause.first.copy
    assert copy is not None
    supplier = "the wheel" if machine.is_own(copy) else copy.owner
    message = f"{who_needs(cause)}, which {supplier} installs where the loader does not look"
    why = _why_unseen(fault)
    if why:
        message += f": {why}"
    details = [("installed at", machine.files.path_of(copy)), *_where_it_looked(fault)]
    if any(load.root is copy and load.request.how is LoadKind.LIBRARY for load in cause.trace.loads):
        details.append(("note", f"{copy.basename} is loaded too, but too late for this"))
    if _is_asked_for_by_path(fault):
        remedy = Remedy("correct the path in the code, or ship the file at that path")
    else:
        remedy = Remedy(how_to_reach(machine.target.platform, fault), RepairStep.REACH)
    return Words(message, remedy, tuple(details))


def _needs_redistributable(cause: Cause) -> Words:
    if cause.system.host:
        remedy = Remedy("install the latest Visual C++ Redistributable")
        return Words(f"{who_needs(cause)}, which this machine lacks", remedy)
    require = "require the Visual C++ Redistributable of your users, and pass --assume vcredist"
    if cause.first.owner:
        remedy = Remedy(f"only {cause.first.owner} can ship it; or {require}")
    else:
        remedy = Remedy(require, RepairStep.SHIP_RUNTIME)
    return Words(f"{who_needs(cause)}, a Visual C++ runtime that a clean Windows lacks", remedy)


def _wrong_architecture(cause: Cause) -> Words:
    machine = cause.system.machine
    file = cause.first.fault.file
    assert isinstance(file, File)
    has = " and ".join(f"{part.arch} ({part.format})" for part in machine.facts.get(file).slices)
    rows: tuple[tuple[str, str], ...] = ()
    for incident in cause.incidents:
        importer = incident.fault.importer
        symbols = incident.fault.symbols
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


def _corrupt_file(cause: Cause) -> Words:
    fault = cause.first.fault
    owner = cause.first.lost_by
    if owner:
        message = f"{who_needs(cause)}, which the RECORD of {owner} lists, and which is not there"
    else:
        assert isinstance(fault.file, File) and isinstance(fault.detail, Damage)
        owner = fault.file.owner
        message = f"{name_of(cause, fault.file)} {fault.detail.description}"

    if cause.system.host:
        advice = "replace it with an intact copy"
    elif owner.name == cause.system.machine.subject.name:
        advice = "build the wheel again, from an intact copy of the file"
    else:
        advice = f"fetch {owner.filename} again; if it is published so, exclude that version and tell its authors"
    details = []
    if fault.importer:
        details.append(("note", f"{fault.importer.basename} is not at fault: it only needs this file"))
    return Words(message, Remedy(advice), tuple(details))


def _old_runtime(cause: Cause) -> Words:
    # The importer with the newest toolset decides which runtime is enough.
    faults_by_toolset: dict[Toolset, Fault] = {}
    for incident in cause.incidents:
        if isinstance(incident.fault.detail, Toolset):
            faults_by_toolset.setdefault(incident.fault.detail, incident.fault)
    newest = max(faults_by_toolset, key=lambda toolset: toolset.built_with)
    fault = faults_by_toolset[newest]
    runtime = f"{name_of(cause, fault.file)} is version {dotted(newest.runtime)}"
    toolset = dotted(newest.built_with)
    return Words(
        f"{runtime}, and {fault.chain[-1].name} was built with toolset {toolset}",
        Remedy(f"ship a runtime of version {toolset} or later; an older one can crash in std::mutex"),
    )


def _debug_runtime(cause: Cause) -> Words:
    return Words(
        f"{who_needs(cause)}, which comes only with Visual Studio and may not be shipped",
        Remedy("build in release mode (/MD, not /MDd), and with /openmp rather than /openmp:llvm"),
    )


def _needs_driver(cause: Cause) -> Words:
    return Words(
        f"{who_needs(cause)}, which comes with a GPU or device driver",
        Remedy("pass --assume gpu-driver if your users must have the driver"),
    )


def _sides_of_clash(cause: Cause) -> tuple[str, str]:
    """Return the names of the library that the loader found, and of its rival."""
    fault = cause.first.fault
    return name_of(cause, fault.file), name_of(cause, fault.rival)


def _name_collision(cause: Cause) -> Words:
    found, rival = _sides_of_clash(cause)
    message = f"{found} is loaded first, and is used in place of {rival}, a different file of the same name"
    return Words(message, Remedy(repair_step=RepairStep.RENAME))


def _shadowed_library(cause: Cause) -> Words:
    found, rival = _sides_of_clash(cause)
    return Words(f"{found} wins over {rival}", Remedy("give the shipped library another name, or remove it"))


def _duplicate_library(cause: Cause) -> Words:
    found, rival = _sides_of_clash(cause)
    return Words(
        f"{found} is a renamed copy of {rival}, and both get loaded", Remedy(repair_step=RepairStep.REPAIR_ORIGINAL)
    )


def _duplicate_runtime(cause: Cause) -> Words:
    found, rival = _sides_of_clash(cause)
    message = f"two OpenMP runtimes load into one process: {rival} and {found}"
    return Words(message, Remedy("link to the runtime that is loaded first"))


_WORDS_BY_CODE: dict[str, Callable[[Cause], Words]] = {
    "missing-library": _missing_library,
    "unreachable-library": _unreachable_library,
    "needs-redistributable": _needs_redistributable,
    "missing-symbol": missing_symbol_words,
    "wrong-architecture": _wrong_architecture,
    "corrupt-file": _corrupt_file,
    "old-runtime": _old_runtime,
    "debug-runtime": _debug_runtime,
    "needs-driver": _needs_driver,
    "optional-windows-feature": _optional_feature,
    "name-collision": _name_collision,
    "shadowed-library": _shadowed_library,
    "duplicate-library": _duplicate_library,
    "duplicate-runtime": _duplicate_runtime,
}


def words_by_code(cause: Cause) -> Words:
    """Return the words for a cause as they are on the desktop systems."""
    code = cause.first.code
    if code in _WORDS_BY_CODE:
        return _WORDS_BY_CODE[code](cause)
    # The other codes need the readers and the tables of the systems, so their modules are imported only now.
    if code == "loader-rejects":
        from wheelcheck.rules.rejection_wording import rejection_words

        return rejection_words(cause)
    from wheelcheck.rules.abi_wording import WORDS_BY_CODE

    return WORDS_BY_CODE[code](cause)
