"""This module holds the parts that the sentences of many findings share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wheelcheck.binary.link_kind import LinkKind
from wheelcheck.loader.faults import Fault, Provider
from wheelcheck.machine.distribution import File
from wheelcheck.model import Remedy, RepairStep
from wheelcheck.quantities import counted
from wheelcheck.rules.causes import Cause
from wheelcheck.systems.names import leaf
from wheelcheck.target.platforms import MACOS, WINDOWS, Platform

LINK_STATICALLY = "link the library statically, since nothing can be vendored for iOS"
_VERBS_BY_LINK: dict[str, str] = {
    LinkKind.DELAY: "delay-loads",
    LinkKind.WEAK: "weakly links to",
    LinkKind.FORWARD: "forwards an export to",
}
_HOW_TO_REPAIR = {
    RepairStep.VENDOR: "run `{command} --add-path FOLDER` with the folder that holds {library}",
    RepairStep.SHIP_RUNTIME: "run `{command}` on a machine that has it, to ship it",
    RepairStep.REACH: "run `{command}`",
    RepairStep.RENAME: "run `{command}` to give your copy a unique name",
    RepairStep.REWRITE: "run `{command}`, which rewrites the rpaths and signs the file ad hoc",
    RepairStep.REPAIR_ORIGINAL: "repair the original wheel with `{command}`, which uses the dependency's copy",
}


class Words(NamedTuple):
    """The parts of a finding that are written for people. `Finding` describes each."""

    message: str
    remedy: Remedy
    details: tuple[tuple[str, str], ...] = ()
    headline: str | None = None


def hint_for(remedy: Remedy, library: str = "") -> str:
    """Return the text of a finding's fix: the repair if there is one, and then what the author can do by hand."""
    if remedy.repair_step is None:
        return remedy.by_hand
    command = " ".join(("wheelcheck repair", *remedy.flags))
    by_repair = _HOW_TO_REPAIR[remedy.repair_step].format(command=command, library=leaf(library))
    if not remedy.by_hand:
        return by_repair
    # A semicolon keeps the two apart where a comma would not.
    separator = ";" if "," in remedy.by_hand else ","
    return f"{by_repair}{separator} or {remedy.by_hand}"


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def and_others(binaries: Sequence[str], singular: str, plural: str) -> str:
    """Return a subject with the verb that fits it, such as "a.so needs" or "a.so and 2 other binaries need"."""
    if len(binaries) == 1:
        return f"{binaries[0]} {singular}"
    return f"{binaries[0]} and {counted(len(binaries) - 1, 'other binary')} {plural}"


def library_of(cause: Cause) -> str:
    """Return the library as a binary's import spells it, or without its folder if Python code asked for it."""
    fault = cause.first.fault
    return fault.library if fault.chain else leaf(fault.library)


def who_needs(cause: Cause) -> str:
    """Return the start of a sentence, such as "app/_ext.pyd needs core.dll"."""
    fault = cause.first.fault
    if fault.importer:
        return f"{fault.importer.name} {_VERBS_BY_LINK.get(fault.link, 'needs')} {fault.library}"
    source = cause.first.load.request.source
    caller = source.file if source else "Python"
    return f"{caller} loads {library_of(cause)}"


def name_of(cause: Cause, library: Provider | None) -> str:
    """Return a library's name, with its supplier unless that is the wheel itself."""
    if library is None:
        return "no library"
    if isinstance(library, File):
        if cause.system.machine.is_own(library):
            return library.name
        return f"{library.name} ({library.owner})"
    supplier = "Python" if library.origin == "python" else cause.system.title
    return f"{leaf(library.name)} of {supplier}"


def is_about_a_program(cause: Cause) -> bool:
    """Tell whether the load that fails is that of a program, and not of a library or a module."""
    root = cause.first.load.root
    if not isinstance(root, File):
        return False
    binary = cause.system.machine.binary(root)
    return binary is not None and binary.program


def how_to_reach(platform: Platform, fault: Fault) -> str:
    """Say how to make the loader find a library that is installed, without a repair."""
    if platform is WINDOWS:
        if fault.legacy:
            return "load it by its full path with ctypes first"
        return "call os.add_dll_directory() with its folder before the load"
    if not fault.chain:
        return "load it by its full path"
    run_path = "an rpath from @loader_path" if platform is MACOS else "a RUNPATH from $ORIGIN"
    return f"give the importer {run_path} to its folder"


def foreign_python_message(cause: Cause) -> str:
    """Return the message for a binary that links to the library of a Python which the tags do not promise."""
    target = cause.system.target
    promise = target.python_title if target.pinned else "several versions of Python"
    return f"{who_needs(cause)}, which users need not have: the wheel is tagged for {promise}"
