"""This module gives each fault of a trace a code and a severity, and merges the faults that have one cause.

Say that a.pyd and b.pyd both need core.dll, which needs an absent codec.dll. The trace has two loads with one fault
each. Each fault becomes an `Incident` with the code `missing-library` and the severity "error". Both name the same
library, so they make one `Cause`, which affects a.pyd, b.pyd and core.dll. That cause becomes one finding.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from wheelcheck.binary.link_kind import LinkKind
from wheelcheck.loader.blame import installed_copy, owner_of
from wheelcheck.loader.doubts import CERTAIN, Doubt, PathCondition
from wheelcheck.loader.faults import Absence, Fault, FaultKind
from wheelcheck.loader.trace import Load, LoadKind, Trace
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Severity
from wheelcheck.rules.kinds import ERRORS, WARNINGS
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf


class Incident(NamedTuple):
    """One fault of one load, with its code and its severity."""

    load: Load
    fault: Fault
    code: str
    severity: Severity
    doubts: PathCondition
    """What keeps an error from being certain. With any of these, the finding is `unproven`."""
    copy: File | None
    """An installed copy of a library that was not found."""
    lost_by: Distribution | None
    """The distribution whose RECORD lists a library that is not there."""
    owner: Distribution | None
    """The dependency that the fault lies wholly inside."""

    @property
    def doubt(self) -> Doubt | None:
        """Return the doubt that the report shows, which is one with a line of source if there is any."""
        return min(self.doubts, key=lambda doubt: (doubt.source is None, doubt.reason), default=None)


class Cause(NamedTuple):
    """The incidents that one change would fix."""

    system: System
    first: Incident
    """The incident that the report shows. It is the gravest, and the subject's own where there is one."""
    incidents: list[Incident]
    """All the incidents that are as grave and as certain as `first`."""
    affects: tuple[str, ...]
    """The names of the binaries that have the fault, or link to one that has."""
    trace: Trace

    @property
    def symbols(self) -> tuple[str, ...]:
        """Return the symbols that any of the incidents lacks."""
        symbols: set[str] = set()
        for incident in self.incidents:
            symbols.update(incident.fault.symbols)
        return tuple(sorted(symbols))


def causes_of(system: System, trace: Trace) -> list[Cause]:
    """Return the causes of the trace's faults."""
    incidents = _incidents_of(system, trace)
    if not incidents:
        return []
    # A folder is mostly absent because its libraries are, and then those are the cause.
    if any(incident.fault.kind is FaultKind.ABSENT and incident.severity == "error" for incident in incidents):
        incidents = [incident for incident in incidents if incident.fault.kind is not FaultKind.NO_FOLDER]

    by_cause: dict[Hashable, list[Incident]] = {}
    for incident in incidents:
        by_cause.setdefault(_cause_key(system.machine, incident), []).append(incident)

    importers = _importers_by_library(trace)
    causes = []
    for group in by_cause.values():
        group.sort(key=_precedence)
        first = group[0]
        gravest = [incident for incident in group if _gravity(incident) == _gravity(first)]
        causes.append(Cause(system, first, gravest, _affected_binaries(gravest, importers), trace))
    return causes


def _incidents_of(system: System, trace: Trace) -> list[Incident]:
    machine = system.machine
    foreign_files = _files_for_other_architectures(machine, trace)
    incidents = []
    for load in trace.loads:
        for fault in load.faults:
            incident = _incident(system, trace, load, _with_foreign_file_blamed(machine, fault, foreign_files))
            if incident:
                incidents.append(incident)
    return incidents


def _files_for_other_architectures(machine: Machine, trace: Trace) -> dict[str, File]:
    """Return the files that a load has found to be for another architecture, by their folded names."""
    files = {}
    for load in trace.loads:
        for fault in load.faults:
            if fault.kind is FaultKind.WRONG_ARCH and isinstance(fault.file, File):
                files[machine.files.fold(fault.file.basename)] = fault.file
    return files


def _with_foreign_file_blamed(machine: Machine, fault: Fault, foreign_files: Mapping[str, File]) -> Fault:
    """Blame the architecture for an absent library, if the only file of that name is for another one."""
    if fault.kind is FaultKind.ABSENT:
        foreign = foreign_files.get(machine.files.fold(leaf(fault.library)))
        if foreign and not installed_copy(machine, fault):
            return fault._replace(kind=FaultKind.WRONG_ARCH, file=foreign)
    return fault


def _incident(system: System, trace: Trace, load: Load, fault: Fault) -> Incident | None:
    """Judge one fault. Return None for a warning that is not even certain, since that is not worth reporting."""
    machine = system.machine
    copy = None
    lost_by = None
    if fault.kind is FaultKind.ABSENT:
        copy = installed_copy(machine, fault)
        if copy is None:
            lost_by = _distribution_that_lost(machine, fault.library)
        code = _code_of_absent_library(system, fault, copy, lost_by)
    elif _is_module_for_other_platforms(machine, load, fault):
        code = "wrong-tag"
        if fault.kind is not FaultKind.NO_MODULE:
            module = leaf(fault.library).partition(".")[0]
            fault = fault._replace(kind=FaultKind.NO_MODULE, library=module)
    else:
        code = ERRORS.get(fault.kind) or WARNINGS[fault.kind]

    severity = _severity(machine, trace, load, fault)
    doubts = CERTAIN
    if severity == "error":
        doubts = _doubts(machine, load, fault, code)
        if doubts:
            severity = "warning"
    elif fault.doubts:
        return None
    return Incident(load, fault, code, severity, doubts, copy, lost_by, owner_of(machine, load, fault))


def _distribution_that_lost(machine: Machine, library: str) -> Distribution | None:
    """Return the distribution whose RECORD lists a file of this name that is not there."""
    fold = machine.files.fold
    wanted = fold(leaf(library))
    for distribution in machine.distributions:
        for listed in distribution.absent:
            if fold(leaf(listed)) == wanted:
                return distribution
    return None


def _code_of_absent_library(system: System, fault: Fault, copy: File | None, lost_by: Distribution | None) -> str:
    name = fault.library
    if not copy and system.is_foreign_python(name):
        return "wrong-python"
    if system.is_a("debug", name):
        return "debug-runtime"
    if lost_by:
        return "corrupt-file"
    # Another distribution's private copy of the runtime is no supply of it.
    importer_ships_it = copy and fault.importer and copy.owner is fault.importer.owner
    if system.is_a("redistributable", name) and not importer_ships_it:
        return "needs-redistributable"
    if copy:
        return "unreachable-library"
    return "missing-library"


def _is_module_for_other_platforms(machine: Machine, load: Load, fault: Fault) -> bool:
    """Tell whether a wheel that is tagged `any` has the module which is imported, but not for this machine."""
    if not machine.target.portable:
        return False
    if fault.kind is FaultKind.WRONG_ARCH:
        return machine.is_own(fault.file) and load.request.how is LoadKind.IMPORT and not fault.chain
    if fault.kind is FaultKind.NO_MODULE:
        prefix = fault.library.replace(".", "/") + "."
        return any(file.relative.startswith(prefix) for file in machine.subject.native_candidates)
    return False


def _severity(machine: Machine, trace: Trace, load: Load, fault: Fault) -> Severity:
    """Return the severity that the fault has if it happens, which follows what a user would meet."""
    if fault.kind in WARNINGS or fault.deferred or _dependency_edited_after_record(machine, fault):
        return "warning"
    if load.request.how is LoadKind.DORMANT:
        return "error" if (load.root or fault.file) in trace.products else "warning"
    # A dependency that survives a failure of its own files has only lost a feature.
    involved = (load.request.caller, load.root, *fault.chain)
    if load.request.caught and not any(machine.is_own(file) for file in involved):
        return "warning"
    # Shipping this OpenMP runtime breaks a licence, and no load.
    if fault.kind is FaultKind.DEBUG and "omp140" in fault.library.lower():
        return "warning"
    return "error"


def _dependency_edited_after_record(machine: Machine, fault: Fault) -> Distribution | None:
    """Return the dependency whose file has grown since RECORD was written, as by an edit of its run path.

    Such a wheel installs and loads all the same.
    """
    file = fault.file
    if fault.kind is not FaultKind.TAMPERED or not isinstance(file, File) or machine.is_own(file) or machine.setup.host:
        return None
    _, recorded_size = file.expected
    if recorded_size and file.size > recorded_size:
        return file.owner
    return None


def _doubts(machine: Machine, load: Load, fault: Fault, code: str) -> PathCondition:
    """Return all that keeps an error from being certain."""
    doubts = fault.doubts | load.condition
    if code == "missing-library" and fault.detail is not Absence.NOTHING_NATIVE:
        for need in machine.setup.unresolved:
            if need.may_hold_library(fault.searched):
                doubts |= {Doubt(f"{need.name} could not be read, and may supply it")}
    return doubts


def _cause_key(machine: Machine, incident: Incident) -> Hashable:
    """Return a value that is equal for the incidents of one cause."""
    code = incident.code
    fault = incident.fault
    edited = _dependency_edited_after_record(machine, fault)
    if edited:
        return code, edited
    if fault.kind in (FaultKind.UNREADABLE, FaultKind.TAMPERED, FaultKind.WRONG_ARCH, FaultKind.REJECTED):
        return code, fault.file
    if fault.kind is FaultKind.TOO_NEW:
        return code, fault.file or fault.library
    if fault.kind is FaultKind.NOT_FOUND:
        return code, fault.library, incident.load.request.source
    # Two files of one name may lack different symbols.
    found = fault.file if fault.kind is FaultKind.SYMBOLS else None
    return code, machine.files.fold(leaf(fault.library)), found


def _gravity(incident: Incident) -> int:
    """Return 2 for an error, 1 for an error that is unproven, and 0 for a warning."""
    if incident.severity == "error":
        return 2
    return 1 if incident.doubts else 0


def _precedence(incident: Incident) -> tuple[int, bool, bool]:
    """Rank the gravest incident first, then the subject's own, and then one in a load that code was seen to make."""
    return -_gravity(incident), incident.owner is not None, incident.load.request.how is LoadKind.DORMANT


def _importers_by_library(trace: Trace) -> dict[File, set[File]]:
    """Return the binaries that cannot load without each library. One that delay-loads it can."""
    importers: dict[File, set[File]] = {}
    for load in trace.loads:
        for link in load.links:
            if isinstance(link.provider, File) and link.kind != LinkKind.DELAY:
                importers.setdefault(link.provider, set()).add(link.importer)
    return importers


def _affected_binaries(incidents: Sequence[Incident], importers: Mapping[File, set[File]]) -> tuple[str, ...]:
    pending = [incident.fault.importer or incident.fault.file for incident in incidents]
    affected = set()
    while pending:
        file = pending.pop()
        if isinstance(file, File) and file not in affected:
            affected.add(file)
            pending.extend(importers.get(file, ()))
    return tuple(sorted(file.name for file in affected))
