"""This module decides which causes are one for the wheel's author, and which are not worth a warning at all."""

from __future__ import annotations

import re

from wheelcheck.loader.faults import FaultKind
from wheelcheck.loader.trace import LoadKind
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Group
from wheelcheck.rules.causes import Cause
from wheelcheck.rules.phrases import is_about_a_program, library_of
from wheelcheck.systems.names import leaf

_PROCESSOR_IN_A_NAME = re.compile(r"(?i)[-_.]?(x86[-_]64|x86|x64|amd64|aarch64|arm64|i[36]86|(win)?(32|64)(bit)?)")
_PYTHONS_DLL = re.compile(r"(?i)python3\d*t?\.dll")


def _is_about_an_unused_binary(cause: Cause) -> bool:
    first = cause.first
    return first.load.request.how is LoadKind.DORMANT and first.severity == "warning" and not first.doubts


def group_of(cause: Cause) -> Group | None:
    """Return the group whose members one change would fix, or None for a cause that stands alone."""
    first = cause.first
    fault = first.fault
    if first.doubts:
        return None
    if first.code == "wrong-architecture":
        return Group(f"other binaries lack code for {cause.system.target.arch} too")
    if first.code == "loader-rejects":
        return Group("the same holds for other binaries", fault.detail)
    if fault.kind is FaultKind.TOO_NEW:
        return Group("more of the wheel needs a later system")
    if first.code == "optional-windows-feature":
        editions = cause.system.optional.get(leaf(library_of(cause)).lower())
        return Group("they lack other libraries too", editions) if editions else None
    # Qt's wheels hold dozens of plug-ins for libraries that users are meant to bring, such as database clients.
    if first.code == "missing-library" and _is_about_an_unused_binary(cause):
        # Programs and libraries are repaired with different flags.
        return Group("binaries that nothing was seen to load lack other libraries too", is_about_a_program(cause))
    return None


def is_harmless(cause: Cause) -> bool:
    """Tell whether a warning would leave its reader with nothing to do."""
    first = cause.first
    # panda3d ships Python's DLL for the programs that it builds. An extension must get the running Python's.
    if first.code == "shadowed-library" and _PYTHONS_DLL.fullmatch(leaf(library_of(cause))):
        return True
    if not _is_about_an_unused_binary(cause):
        return False
    # OpenCV's FFmpeg plug-in needs AVICAP32.dll. The library is part of Windows, and the package starts without it.
    if first.code == "optional-windows-feature":
        return True
    # debugpy and sounddevice ship a library for each processor, and choose among them.
    file = first.fault.file
    if first.code == "wrong-architecture" and isinstance(file, File) and first.fault.importer is None:
        return _has_build_for_this_processor(cause.system.machine, file)
    return False


def _has_build_for_this_processor(machine: Machine, file: File) -> bool:
    """Look for a usable binary whose path differs from this one's only in the name of a processor."""
    wanted = _PROCESSOR_IN_A_NAME.sub("", file.name)
    for other in machine.own_binaries:
        if _PROCESSOR_IN_A_NAME.sub("", other.name) == wanted and machine.binary(other):
            return True
    return False
