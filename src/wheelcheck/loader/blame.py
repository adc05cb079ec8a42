"""Two questions about a fault that both the audit and the repair ask."""

from __future__ import annotations

from wheelcheck.loader.faults import Fault
from wheelcheck.loader.trace import Load
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.names import leaf


def installed_copy(machine: Machine, fault: Fault) -> File | None:
    """Where a library that was not found lies after all."""
    name, suffix = leaf(fault.library), machine.target.platform.library_suffix
    copies = machine.installed_as(name, fault.importer)
    return next(iter(copies or ("." not in name and machine.installed_as(name + suffix, fault.importer)) or ()), None)


def owner_of(machine: Machine, load: Load, fault: Fault) -> Distribution | None:
    """The dependency that the fault lies wholly inside; None if it is the subject's."""
    culprit = fault.importer or (load.root if isinstance(load.root, File) else None) or load.request.caller
    involved = [file for file in (culprit, fault.file, fault.rival) if isinstance(file, File)]
    return None if culprit is None or any(map(machine.is_own, involved)) else culprit.owner
