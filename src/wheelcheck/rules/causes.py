"""Naming each fault's cause and severity, and merging the faults that share a cause."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from wheelcheck.loader.blame import installed_copy, owner_of
from wheelcheck.loader.doubts import Doubt, PathCondition
from wheelcheck.loader.faults import Fault, Kind, Vain
from wheelcheck.loader.trace import How, Load, Trace
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Severity
from wheelcheck.rules.kinds import ERRORS, WARNINGS
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf


class Incident(NamedTuple):
    """One fault of one load, judged."""

    load: Load
    fault: Fault
    code: str
    severity: Severity
    doubts: PathCondition
    copy: File | None
    """An installed copy of a library that was not found."""
    lost_by: Distribution | None
    """The distribution whose RECORD lists a library that is not there."""
    owner: Distribution | None
    """The dependency that the fault lies wholly inside."""

    @property
    def doubt(self) -> Doubt | None:
        """The one that is shown."""
        return min(self.doubts, key=lambda doubt: (doubt.source is None, doubt.reason), default=None)


class Cause(NamedTuple):
    system: System
    first: Incident
    """The one that is shown: the gravest, and the subject's own where there is one."""
    incidents: list[Incident]
    affects: tuple[str, ...]
    trace: Trace

    @property
    def symbols(self) -> tuple[str, ...]:
        return tuple(sorted({symbol for incident in self.incidents for symbol in incident.fault.symbols}))


def _lost_by(machine: Machine, name: str) -> Distribution | None:
    fold = machine.files.fold
    wanted = fold(leaf(name))
    return next((d for d in machine.distributions if any(fold(leaf(listed)) == wanted for listed in d.absent)), None)


def _why_absent(system: System, fault: Fault, copy: File | None, lost_by: Distribution | None) -> str:
    name = fault.library
    if not copy and system.is_foreign_python(name):
        return "wrong-python"
    if system.is_a("debug", name):
        return "debug-runtime"
    if lost_by and not copy:
        return "corrupt-file"
    # Another distribution's private copy of the runtime is no supply of it.
    if system.is_a("redistributable", name) and not (copy and fault.importer and copy.owner is fault.importer.owner):
        return "needs-redistributable"
    return "unreachable-library" if copy else "missing-library"


def _is_for_other_platforms(machine: Machine, load: Load, fault: Fault) -> bool:
    """Whether a wheel that is tagged `any` has the module which is imported, but not for this machine."""
    if not machine.target.portable:
        return False
    if fault.kind is Kind.WRONG_ARCH:
        is_own = isinstance(fault.file, File) and machine.is_own(fault.file)
        return is_own and load.request.how is How.IMPORT and not fault.chain
    start = fault.library.replace(".", "/") + "."
    return fault.kind is Kind.NO_MODULE and any(f.relative.startswith(start) for f in machine.subject.native_candidates)


def _edited_after_record(machine: Machine, fault: Fault) -> bool:
    """A dependency whose file has grown since, as by an edit of its run path, installs and loads all the same."""
    file = fault.file
    if fault.kind is not Kind.TAMPERED or not isinstance(file, File) or machine.is_own(file) or machine.setup.host:
        return False
    return file.size > (file.expected[1] or file.size)


def _severity(machine: Machine, trace: Trace, load: Load, fault: Fault) -> Severity:
    """Severity follows what a user would meet."""
    if fault.kind in WARNINGS or fault.deferred:
        return "warning"
    if _edited_after_record(machine, fault):
        return "warning"
    if load.request.how is How.DORMANT:
        return "error" if (load.root or fault.file) in trace.products else "warning"
    ours = any(
        machine.is_own(file) for file in (load.request.caller, load.root, *fault.chain) if isinstance(file, File)
    )
    survived = load.request.caught and not ours
    # That this OpenMP runtime is shipped breaks a licence, and no load.
    return "warning" if survived or (fault.kind is Kind.DEBUG and "omp140" in fault.library.lower()) else "error"


def incidents_of(system: System, trace: Trace) -> Iterator[Incident]:
    machine = system.machine
    wrong = (fault.file for load in trace.loads for fault in load.faults if fault.kind is Kind.WRONG_ARCH)
    misfits = {machine.files.fold(file.basename): file for file in wrong if isinstance(file, File)}
    for load in trace.loads:
        for fault in load.faults:
            copy = lost_by = None
            misfit = misfits.get(machine.files.fold(leaf(fault.library))) if fault.kind is Kind.ABSENT else None
            if misfit and not installed_copy(machine, fault):
                # The only file of that name is for another machine, and that is the cause.
                fault = fault._replace(kind=Kind.WRONG_ARCH, file=misfit)
            if fault.kind is Kind.ABSENT:
                copy = installed_copy(machine, fault)
                lost_by = None if copy else _lost_by(machine, fault.library)
                code = _why_absent(system, fault, copy, lost_by)
            elif _is_for_other_platforms(machine, load, fault):
                code = "wrong-tag"
                module = fault.library if fault.kind is Kind.NO_MODULE else leaf(fault.library).partition(".")[0]
                fault = fault._replace(kind=Kind.NO_MODULE, library=module)
            else:
                code = ERRORS.get(fault.kind) or WARNINGS[fault.kind]
            severity, doubts = _severity(machine, trace, load, fault), fault.doubts | load.condition
            if code == "missing-library" and fault.detail is not Vain.NOTHING_NATIVE:
                unread = [need for need in machine.setup.unresolved if need.may_hold_library(fault.searched)]
                doubts |= {Doubt(f"{need.name} could not be read, and may supply it") for need in unread}
            if severity == "error" or not fault.doubts:
                doubts = doubts if severity == "error" else frozenset()
                owner = owner_of(machine, load, fault)
                yield Incident(load, fault, code, "warning" if doubts else severity, doubts, copy, lost_by, owner)


def _key(machine: Machine, incident: Incident) -> tuple[object, ...]:
    fault = incident.fault
    if isinstance(fault.file, File) and _edited_after_record(machine, fault):
        return incident.code, fault.file.owner
    if fault.kind in (Kind.UNREADABLE, Kind.TAMPERED, Kind.WRONG_ARCH, Kind.REJECTED):
        return incident.code, fault.file
    if fault.kind is Kind.TOO_NEW:
        return (incident.code, fault.file or fault.library)
    if fault.kind is Kind.NOT_FOUND:
        return incident.code, fault.library, incident.load.request.source
    found = fault.file if fault.kind is Kind.SYMBOLS else None
    return incident.code, machine.files.fold(leaf(fault.library)), found


def causes_of(system: System, trace: Trace) -> Iterator[Cause]:
    machine = system.machine
    groups: dict[tuple[object, ...], list[Incident]] = {}
    found = list(incidents_of(system, trace))
    # A folder is mostly absent because its libraries are, and then those are the cause.
    explained = any(i.fault.kind is Kind.ABSENT and i.severity == "error" for i in found)
    for incident in (i for i in found if not (explained and i.fault.kind is Kind.NO_FOLDER)):
        groups.setdefault(_key(machine, incident), []).append(incident)
    importers: dict[object, set[File]] = {}
    for link in (link for load in trace.loads for link in load.links if link.kind != "delay") if groups else ():
        importers.setdefault(link.provider, set()).add(link.importer)
    for incidents in groups.values():
        incidents.sort(key=lambda i: (i.severity, not i.doubts, i.owner is not None, i.load.request.how is How.DORMANT))
        first = incidents[0]
        alike = [i for i in incidents if (i.severity, bool(i.doubts)) == (first.severity, bool(first.doubts))]
        broken = [*dict.fromkeys(f for i in alike if isinstance(f := i.fault.importer or i.fault.file, File))]
        seen = set(broken)
        for file in broken:
            broken += (fresh := importers.get(file, set()) - seen)
            seen |= fresh
        yield Cause(system, first, alike, tuple(sorted(file.name for file in broken)), trace)
