"""This module words why a loader refuses a file, or the flags of a load."""

from __future__ import annotations

from wheelcheck.loader.faults import FaultKind, Rejection
from wheelcheck.model import Remedy, RepairStep
from wheelcheck.rules.causes import Cause
from wheelcheck.rules.phrases import LINK_STATICALLY, Words, name_of, who_needs
from wheelcheck.systems.linux import SPARE_STATIC_TLS

_REWRITE = Remedy(repair_step=RepairStep.REWRITE)
_DYNAMIC_TLS = Remedy("compile it with -ftls-model=global-dynamic, and without tls_model attributes")
# Each reason completes a sentence that begins with the file's name.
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


def rejection_words(cause: Cause) -> Words:
    fault = cause.first.fault
    if fault.kind is FaultKind.INVALID_FLAGS:
        return Words(
            f"{who_needs(cause)} with the flags {cause.first.load.request.flags:#x}, which Windows refuses",
            Remedy("use 0x100 only with a full path, and do not combine 0x8 with any flag from 0x100 to 0x1000"),
        )
    assert isinstance(fault.detail, Rejection)
    reason, remedy = _REJECTIONS[fault.detail]
    return Words(f"{name_of(cause, fault.file)} {reason}", remedy)
