"""This module gives each kind of fault its finding code. For an absent library, `causes` chooses among several."""

from wheelcheck.loader.faults import FaultKind

ERRORS = {
    FaultKind.WRONG_ARCH: "wrong-architecture",
    FaultKind.UNREADABLE: "corrupt-file",
    FaultKind.TAMPERED: "corrupt-file",
    FaultKind.SYMBOLS: "missing-symbol",
    FaultKind.REJECTED: "loader-rejects",
    FaultKind.INVALID_FLAGS: "loader-rejects",
    FaultKind.NO_FOLDER: "unreachable-library",
    FaultKind.NO_ENTRY: "missing-symbol",
    FaultKind.NO_MODULE: "missing-module",
    FaultKind.NO_FUNCTION: "missing-symbol",
    FaultKind.NOT_FOUND: "missing-library",
    FaultKind.TOO_NEW: "platform-too-new",
    FaultKind.WRONG_PYTHON: "wrong-python",
    FaultKind.NOT_IN_PYTHON: "wrong-python",
    FaultKind.NOT_IN_EVERY_PYTHON: "wrong-python",
    FaultKind.OLD_ABI: "abi-mismatch",
    FaultKind.DEBUG: "debug-runtime",
}
WARNINGS = {
    FaultKind.DRIVER: "needs-driver",
    FaultKind.OPTIONAL: "optional-windows-feature",
    FaultKind.NEWER_FUNCTION: "optional-windows-feature",
    FaultKind.COLLISION: "name-collision",
    FaultKind.SHADOWED: "shadowed-library",
    FaultKind.TWIN: "duplicate-library",
    FaultKind.SECOND_OPENMP: "duplicate-runtime",
    FaultKind.OLD_RUNTIME: "old-runtime",
    FaultKind.UNSTABLE_ABI: "unstable-abi",
    FaultKind.OLD_ABI_ON_USE: "abi-mismatch",
    FaultKind.NEEDS_UPDATE: "platform-too-new",
}
