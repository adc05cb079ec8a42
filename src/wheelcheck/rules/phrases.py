"""The parts that many findings' sentences share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wheelcheck.loader.faults import Fault, Provider
from wheelcheck.machine.distribution import File
from wheelcheck.model import Mend, Remedy
from wheelcheck.quantities import counted
from wheelcheck.rules.causes import Cause
from wheelcheck.systems.names import leaf
from wheelcheck.target.platforms import MACOS, WINDOWS, Platform

LINK_STATICALLY = "link the library statically, since nothing can be vendored for iOS"
_LINKS = {"delay": "delay-loads", "weak": "weakly links to", "forward": "forwards an export to"}
_MENDS = {
    Mend.VENDOR: "run `{command} --add-path FOLDER` with the folder that holds {library}",
    Mend.SHIP_RUNTIME: "run `{command}` on a machine that has it, to ship it",
    Mend.REACH: "run `{command}`",
    Mend.RENAME: "run `{command}` to give your copy a unique name",
    Mend.REWRITE: "run `{command}`, which rewrites the rpaths and signs the file ad hoc",
    Mend.REDO: "repair the original wheel with `{command}`, which uses the dependency's copy",
}


class Words(NamedTuple):
    message: str
    remedy: Remedy
    details: tuple[tuple[str, str], ...] = ()
    headline: str | None = None


def hint_for(remedy: Remedy, library: str = "") -> str:
    command = " ".join(("wheelcheck repair", *remedy.flags))
    by_repair = _MENDS[remedy.mend].format(command=command, library=leaf(library)) if remedy.mend else ""
    return ("; or " if "," in remedy.by_hand else ", or ").join(filter(None, (by_repair, remedy.by_hand)))


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def and_others(binaries: Sequence[str], singular: str, plural: str) -> str:
    """The start of a sentence, such as "a.so and 2 other binaries need"."""
    others = f" and {counted(len(binaries) - 1, 'other binary')} {plural}" if binaries[1:] else f" {singular}"
    return binaries[0] + others


def library_of(cause: Cause) -> str:
    fault = cause.first.fault
    return fault.library if fault.chain else leaf(fault.library)


def who_needs(cause: Cause) -> str:
    """Such as "app/_ext.pyd needs core.dll"."""
    fault, request = cause.first.fault, cause.first.load.request
    if fault.importer is None:
        return f"{request.source.file if request.source else 'Python'} loads {library_of(cause)}"
    return f"{fault.importer.name} {_LINKS.get(fault.link, 'needs')} {fault.library}"


def name_of(cause: Cause, library: Provider | None) -> str:
    if isinstance(library, File):
        return library.name if cause.system.machine.is_own(library) else f"{library.name} ({library.owner})"
    supplier = "Python" if library and library.origin == "python" else cause.system.title
    return f"{leaf(library.name)} of {supplier}" if library else "no library"


def how_to_reach(platform: Platform, fault: Fault) -> str:
    """How to make a library that is installed reachable by hand."""
    if platform is WINDOWS:
        if fault.legacy:
            return "load it by its full path with ctypes first"
        return "call os.add_dll_directory() with its folder before the load"
    run_path = "an rpath from @loader_path" if platform is MACOS else "a RUNPATH from $ORIGIN"
    return f"give the importer {run_path} to its folder" if fault.chain else "load it by its full path"
