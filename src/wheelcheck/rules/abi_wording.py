"""What it says to people when a binary asks more of Python, a package or the system than they give."""

from __future__ import annotations

from itertools import groupby

from wheelcheck.binary.elf import Elf
from wheelcheck.binary.macho import MachO
from wheelcheck.binary.symbols import demangle, without_result
from wheelcheck.loader.faults import Kind, MinimumOs, Pythons, Rejection, SymbolVersions
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Mend, Remedy
from wheelcheck.quantities import some_of
from wheelcheck.rules.causes import Cause
from wheelcheck.rules.phrases import LINK_STATICALLY, Words, and_others, dotted, name_of, who_needs
from wheelcheck.systems.library_abis import library_abis
from wheelcheck.systems.linux import SPARE_STATIC_TLS, oldest_glibc
from wheelcheck.systems.macos import oldest_macos
from wheelcheck.systems.manylinux import highest_of_each_series
from wheelcheck.systems.musl import oldest_musl
from wheelcheck.systems.python_abi import stable_since
from wheelcheck.systems.windows import WindowsSystem
from wheelcheck.target.platforms import MACOS
from wheelcheck.target.target import PythonBuild

_REWRITE = Remedy(mend=Mend.REWRITE)
_DYNAMIC_TLS = Remedy("compile it with -ftls-model=global-dynamic, and without tls_model attributes")
_REJECTIONS = {
    Rejection.EXECUTABLE_STACK: (
        "asks for an executable stack, which glibc 2.41 and later refuse",
        Remedy("link it with -z noexecstack"),
    ),
    Rejection.NO_DLOPEN: ("is marked as not for dlopen()", Remedy("link it without -z nodlopen")),
    Rejection.PROGRAM: ("is a program, which glibc does not load as a library", Remedy("link it with -shared")),
    Rejection.MISALIGNED_SEGMENT: (
        "has a segment whose address and file offset lie differently in a page",
        Remedy("strip it before patchelf edits it, not after"),
    ),
    Rejection.UNDECLARED_RELR: (
        "has packed relocations without the version GLIBC_ABI_DT_RELR, which glibc refuses",
        Remedy("link it with -z pack-relative-relocs in place of --pack-dyn-relocs=relr, or with neither"),
    ),
    Rejection.TOO_MUCH_STATIC_TLS: (
        f"uses initial-exec TLS beyond the {SPARE_STATIC_TLS:,} bytes that glibc keeps spare for a whole process",
        _DYNAMIC_TLS,
    ),
    Rejection.STATIC_TLS_ON_MUSL: ("uses initial-exec TLS, which musl refuses in dlopen()", _DYNAMIC_TLS),
    Rejection.IFUNC_ON_MUSL: (
        "uses IFUNC, which musl does not support",
        Remedy("build it without the attributes ifunc and target_clones"),
    ),
    Rejection.STRAY_VERSION_NEED: (
        "needs symbol versions of a library that it does not link to, on which glibc aborts",
        Remedy("link it again; an edit renamed or removed the library, and left its versions behind"),
    ),
    Rejection.UNSIGNED: ("has no code signature, which arm64 code needs", _REWRITE),
    Rejection.VOID_SIGNATURE: ("has a void code signature, which arm64 code needs", _REWRITE),
    Rejection.REPEATED_RPATH: ("repeats an LC_RPATH, which dyld refuses in binaries built with recent SDKs", _REWRITE),
    Rejection.REPEATED_LIBRARY: (
        "links to one library twice, which dyld refuses in binaries built with recent SDKs",
        Remedy("link to each library once, and do not rename two to one name"),
    ),
    Rejection.NO_UUID: (
        "has no LC_UUID, which dyld refuses",
        Remedy("link it without -no_uuid; Go writes one from 1.24"),
    ),
    Rejection.NO_LIBRARIES: ("links to no library at all, which dyld refuses", Remedy("link it with -lSystem")),
    Rejection.MISALIGNED_STRINGS: (
        "has a string table that is not 8-byte aligned, which macOS 27 refuses",
        Remedy("leave it unstripped, or use a newer strip and linker"),
    ),
    Rejection.NOT_A_DYLIB: (
        "is a bundle or a program, to which dyld does not link other binaries",
        Remedy("link it with -dynamiclib"),
    ),
    Rejection.WRONG_INSTALL_NAME: (
        "does not have the one LC_ID_DYLIB that a dylib must have, and that no other file may have",
        Remedy("link it again, and do not change its file type afterwards"),
    ),
    Rejection.UNKNOWN_COMMAND: (
        "has a required load command that dyld does not know",
        Remedy("link it again, with the linker of a released Xcode"),
    ),
    Rejection.SEGMENT_RIGHTS: (
        "has a segment with other permissions than dyld demands: r-x for __TEXT, rw- for __DATA, r-- for __LINKEDIT",
        Remedy("link it without -segprot"),
    ),
    Rejection.SEGMENT_LAYOUT: (
        "has segments that overlap, are out of order, or are larger in the file than in memory, which dyld refuses",
        Remedy("link it again, and leave out the tool that edited it afterwards"),
    ),
    Rejection.WRITABLE_CONSTANTS: (
        "has a __DATA_CONST segment without SG_READ_ONLY, which dyld refuses in binaries built with recent SDKs",
        Remedy("link it with a newer linker, or with -no_data_const"),
    ),
    Rejection.INTEGRITY_CHECK: (
        "was linked with /INTEGRITYCHECK and has no signature, so Windows does not load it",
        Remedy("sign it, or link it without /INTEGRITYCHECK"),
    ),
    Rejection.TEXT_RELOCATIONS: (
        "has text relocations, which Android refuses",
        Remedy("compile it, its assembly files and its static libraries with -fPIC"),
    ),
    Rejection.NO_SECTION_HEADERS: (
        "has no intact section headers, which Android's loader reads",
        Remedy("strip it with llvm-strip --strip-unneeded, and not with sstrip or --strip-sections"),
    ),
    Rejection.WRITABLE_CODE: (
        "has a segment that is both writable and executable, which Android refuses",
        Remedy("link it without -N, and give no section the flags awx"),
    ),
    Rejection.STATIC_TLS_ON_ANDROID: ("uses initial-exec TLS, which Android refuses in dlopen()", _DYNAMIC_TLS),
    Rejection.VERSIONS_WITHOUT_SONAME: (
        "needs symbol versions of a library whose SONAME is not the name that it links to, which Android refuses",
        Remedy("link that library with -Wl,-soname and its file's name"),
    ),
    Rejection.BUNDLE_ON_IOS: (
        "is not a dylib, which the binary of an iOS framework must be",
        Remedy("link it with -dynamiclib in place of -bundle"),
    ),
    Rejection.NO_FRAMEWORK: (
        "is not a *.so file, so it is neither moved into a framework nor signed, and iOS does not load it",
        Remedy(LINK_STATICALLY),
    ),
    Rejection.SHARED_MEMORY: (
        "imports a shared memory, which Pyodide does not have",
        Remedy("build it, and its static libraries, without -pthread"),
    ),
    Rejection.FOREIGN_IMPORT: (
        "imports from a JavaScript module that Emscripten's loader does not supply",
        Remedy("build it without wasm-bindgen and the attribute import_module"),
    ),
}


def _rejected(cause: Cause) -> Words:
    fault = cause.first.fault
    if fault.kind is Kind.INVALID_FLAGS:
        return Words(
            f"{who_needs(cause)} with the flags {cause.first.load.request.flags:#x}, which Windows refuses",
            Remedy("use 0x100 only with a full path, and do not combine 0x8 with any flag from 0x100 to 0x1000"),
        )
    assert isinstance(fault.detail, Rejection)
    reason, remedy = _REJECTIONS[fault.detail]
    return Words(f"{name_of(cause, fault.file)} {reason}", remedy)


def _true_tag(machine: Machine, versions: set[str]) -> str | None:
    target, binaries = machine.target, list(map(machine.binary, machine.own_binaries))
    if target.family == "musllinux":
        release = oldest_musl([binary for binary in binaries if isinstance(binary, Elf)])
        if release[:2] > (target.floor or ()):
            return f"musllinux_{release[0]}_{release[1]}_{target.machine}"
        return None
    if target.platform is not MACOS:
        glibc = oldest_glibc(target.machine, [binary for binary in binaries if isinstance(binary, Elf)], versions)
        return f"manylinux_2_{glibc}_{target.machine}" if glibc else None
    major, minor = max(oldest_macos(binary) or (0, 0) for binary in binaries if isinstance(binary, MachO))
    if major > 10 and minor:
        # The release after macOS 15 is 26.
        major, minor = (26 if major == 15 else major + 1), 0
    return f"macosx_{major}_{minor}_{target.tag.split('_', 3)[-1]}"


def _too_new(cause: Cause) -> Words:
    fault, details = cause.first.fault, [incident.fault.detail for incident in cause.incidents]
    files = dict.fromkeys(incident.fault.file or incident.fault.importer for incident in cause.incidents)
    subject = and_others([name_of(cause, file) for file in files], "needs", "need")
    versions = {name for detail in details if isinstance(detail, SymbolVersions) for name in detail.names}
    releases = sorted(detail.version for detail in details if isinstance(detail, MinimumOs))
    needed = highest_of_each_series(versions)
    if releases:
        needed.append(f"{cause.system.floor([]).name} {dotted(releases[-1])}")
    what = ", ".join(sorted(needed)) or f"{some_of(cause.symbols)} of {fault.library}"
    tag = _true_tag(cause.system.machine, versions)
    rows = tuple(("wants", without_result(demangle(symbol))) for symbol in cause.symbols[:3] if needed)
    if fault.kind is Kind.NEEDS_UPDATE:
        rows += (("note", "installers know only major versions, so this fails on Macs that lack the update"),)
    return Words(
        f"{subject} {what}, which {cause.system.target.tag} does not promise",
        Remedy("build it for an older system" + (f", or tag the wheel {tag}" if tag else "")),
        rows,
    )


def _spans(builds: list[PythonBuild]) -> str:
    """Such as "3.9 to 3.11, 3.14"."""
    ordered = sorted(builds, key=lambda build: (build.free_threaded, build.minor))
    runs = groupby(enumerate(ordered), key=lambda pair: (pair[1].free_threaded, pair[1].minor - pair[0]))
    spans = ([build for _, build in run] for _, run in runs)
    return ", ".join(f"{span[0]} to {span[-1]}" if span[1:] else str(span[0]) for span in spans)


def _importers(cause: Cause, singular: str, plural: str) -> str:
    files = dict.fromkeys(incident.fault.importer for incident in cause.incidents)
    return and_others([name_of(cause, file) for file in files], singular, plural)


def _limited_api(oldest: PythonBuild) -> str:
    return f"define Py_LIMITED_API as 0x03{oldest.minor:02X}0000, and use only what that declares"


def _lacked_by_python(cause: Cause) -> Words:
    target, details = cause.system.target, (incident.fault.detail for incident in cause.incidents)
    builds = sorted({build for detail in details if isinstance(detail, Pythons) for build in detail.builds})
    versions = [stable_since(symbol) for symbol in cause.symbols]
    advice = "build it with the headers of the Python that the tag names"
    if target.promised and not cause.first.owner:
        advice, fits = _limited_api(target.promised[0]), builds[-1].minor + 1
        if all(versions):
            advice += f"; or tag the wheel cp3{fits}-abi3" if target.stable_abi else f"; or require Python 3.{fits}"
        else:
            advice += "; or build a wheel for each Python"
    who = _importers(cause, "imports", "import")
    return Words(f"{who} {some_of(cause.symbols)}, which Python {_spans(builds)} does not export", Remedy(advice))


def _wrong_python(cause: Cause) -> Words:
    if isinstance(cause.first.fault.detail, Pythons):
        return _lacked_by_python(cause)
    system, target = cause.system, cause.system.target
    promise = target.python_title if target.pinned else "several versions of Python"
    if not isinstance(system, WindowsSystem):
        advice = "do not link an extension module to Python's library: the interpreter supplies its symbols"
    elif target.pinned:
        advice = f"build it against {system.python_dll}, or correct the wheel's tag"
    else:
        advice = f"define Py_LIMITED_API, so that it links to {system.stable_dll}, or tag the wheel for one Python"
    return Words(f"{who_needs(cause)}, which users need not have: the wheel is tagged for {promise}", Remedy(advice))


def _unstable_abi(cause: Cause) -> Words:
    oldest, versions = cause.system.target.promised[0], [stable_since(symbol) for symbol in cause.symbols]
    advice = _limited_api(oldest)
    note = "every Python so far exports these, and a later one may not"
    if all(versions):
        joined = max(filter(None, versions))
        advice += f"; or tag the wheel cp3{joined}-abi3"
        note = f"they are stable from 3.{joined}; earlier Pythons export them, without that promise"
    who = _importers(cause, "imports", "import")
    return Words(
        f"{who} {some_of(cause.symbols)}, outside the stable ABI of Python {oldest}",
        Remedy(advice),
        (("note", note),),
    )


def _abi_mismatch(cause: Cause) -> Words:
    fault = cause.first.fault
    abi, installed = library_abis()[fault.library], fault.file.owner if isinstance(fault.file, File) else fault.library
    rebuild = f"build it against {abi.title} {abi.breaks_at} or later"
    if owner := cause.first.owner:
        rebuild = f"require a release of {owner.name} that is built for {abi.title} {abi.breaks_at}"
    note = ("note", f"it may import, and then fail or compute wrongly where it first uses {abi.title}")
    who = _importers(cause, "was", "were")
    return Words(
        f"{who} built for {abi.title} {abi.breaks_at - 1}, and {installed} gets installed",
        Remedy(f"{rebuild}, or require {fault.library}<{abi.breaks_at}"),
        (note,) * (fault.kind is Kind.OLD_ABI_ON_USE),
    )


WORDS_BY_CODE = {
    "platform-too-new": _too_new,
    "wrong-python": _wrong_python,
    "unstable-abi": _unstable_abi,
    "abi-mismatch": _abi_mismatch,
    "loader-rejects": _rejected,
}
