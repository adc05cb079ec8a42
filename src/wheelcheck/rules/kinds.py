"""This module gives each kind of fault its finding code. For an absent library, `causes` chooses among several."""

from wheelcheck.loader.faults import Kind

ERRORS = {
    Kind.WRONG_ARCH: "wrong-architecture",
    Kind.UNREADABLE: "corrupt-file",
    Kind.TAMPERED: "corrupt-file",
    Kind.SYMBOLS: "missing-symbol",
    Kind.REJECTED: "loader-rejects",
    Kind.INVALID_FLAGS: "loader-rejects",
    Kind.NO_FOLDER: "unreachable-library",
    Kind.NO_ENTRY: "missing-symbol",
    Kind.NO_MODULE: "missing-module",
    Kind.NO_FUNCTION: "missing-symbol",
    Kind.NOT_FOUND: "missing-library",
    Kind.TOO_NEW: "platform-too-new",
    Kind.WRONG_PYTHON: "wrong-python",
    Kind.NOT_IN_PYTHON: "wrong-python",
    Kind.NOT_IN_EVERY_PYTHON: "wrong-python",
    Kind.OLD_ABI: "abi-mismatch",
    Kind.DEBUG: "debug-runtime",
}
WARNINGS = {
    Kind.DRIVER: "needs-driver",
    Kind.OPTIONAL: "optional-windows-feature",
    Kind.NEWER_FUNCTION: "optional-windows-feature",
    Kind.COLLISION: "name-collision",
    Kind.SHADOWED: "shadowed-library",
    Kind.TWIN: "duplicate-library",
    Kind.SECOND_OPENMP: "duplicate-runtime",
    Kind.OLD_RUNTIME: "old-runtime",
    Kind.UNSTABLE_ABI: "unstable-abi",
    Kind.OLD_ABI_ON_USE: "abi-mismatch",
    Kind.NEEDS_UPDATE: "platform-too-new",
}
