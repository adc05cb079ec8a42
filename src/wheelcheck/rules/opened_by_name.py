"""This module checks the libraries that native code opens by name, which no import table shows."""

from __future__ import annotations

from wheelcheck.binary.base import Binary
from wheelcheck.loader.trace import Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding, Group, Remedy, RepairStep
from wheelcheck.quantities import some_of
from wheelcheck.rules.loads import files_loaded_by, loads_in_use
from wheelcheck.rules.phrases import hint_for
from wheelcheck.systems.base import System
from wheelcheck.systems.companions import lacking_companions
from wheelcheck.systems.names import leaf, unhashed


def check(system: System, trace: Trace) -> list[Finding]:
    machine = system.machine
    renamed = _renamed_files(machine)
    findings = []
    for file in machine.own_binaries:
        binary = machine.binary(file)
        if binary and binary.opened_names:
            findings += _without_companions(system, trace, file, binary)
            findings += _opens_renamed(system, file, binary, renamed)
    return findings


def _without_companions(system: System, trace: Trace, file: File, binary: Binary) -> list[Finding]:
    """Report a library such as cuDNN if the companions that it is known to open are not installed."""
    lacking = lacking_companions(system, file.basename, binary)
    if not lacking:
        return []
    names: list[str] = []
    for group in lacking:
        names += group.names
    is_fatal = any(group.is_fatal for group in lacking)
    outcome = "cannot work" if is_fatal else "works only in part"
    message = f"{file.name} opens {some_of(names)} by name, which nothing installed supplies"
    message += f", so {lacking[0].title} {outcome}"
    is_error = is_fatal and file in files_loaded_by(loads_in_use(trace))
    code = "missing-library"
    unread = system.machine.setup.unresolved
    if is_error and unread:
        code = "unproven"
        is_error = False
        message = f"this may fail: {message}; {unread[0].name} could not be read, and may supply it"
    assume = " ".join(f"--assume {name}" for name in names)
    remedy = Remedy(f"require a package that ships it; if users must install it, pass {assume}", RepairStep.VENDOR)
    finding = Finding(
        code=code,
        severity="error" if is_error else "warning",
        message=message,
        hint=hint_for(remedy, names[0]),
        remedy=remedy,
        binary=file.name,
        library=names[0],
    )
    return [finding]


def _renamed_files(machine: Machine) -> dict[str, File]:
    """Return the binaries that a repair tool gave a hash, by the lower-case names that they answered to before."""
    renamed = {}
    for file in machine.own_binaries:
        name = unhashed(file.basename)
        if name == file.basename.lower():
            continue
        renamed[name] = file
        # auditwheel takes the name of the file itself, libfoo.so.1.2.3, and code opens the link libfoo.so.1.
        while ".so." in name:
            renamed[name] = file
            name = name.rpartition(".")[0]
    return renamed


def _opens_renamed(system: System, file: File, binary: Binary, renamed: dict[str, File]) -> list[Finding]:
    """Report a binary that opens a library by the name which it had before a repair tool renamed it."""
    # A binary also holds its own old name, and may hold those of its imports, without opening them.
    linked = {leaf(entry.library).lower() for entry in binary.imports}
    lost = {}
    for name in map(leaf, binary.opened_names):
        copy = renamed.get(name.lower())
        if copy is None or copy is file or copy.basename.lower() in linked:
            continue
        if not (system.system_library(name) or system.assumed(name) or system.machine.files.named(name)):
            lost[name] = copy
    if not lost:
        return []
    names = list(lost)
    files = "that file" if len(names) == 1 else "those files"
    message = f"{file.name} may open {some_of(names)} by name, and a repair tool renamed {files}"
    finding = Finding(
        code="missing-library",
        severity="warning",
        message=message,
        hint="repair the original wheel with `wheelcheck repair`, which keeps the names that binaries open",
        binary=file.name,
        library=names[0],
        group=Group("other binaries may open renamed files too"),
        details=(("shipped as", some_of([copy.name for copy in lost.values()])),),
    )
    return [finding]
