"""This module answers two questions about a fault that both the audit and the repair ask."""

from __future__ import annotations

from wheelcheck.loader.faults import Fault
from wheelcheck.loader.trace import Load
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.names import leaf


def installed_copy(machine: Machine, fault: Fault) -> File | None:
    """Returns an installed file with the name of a library that was not found."""
    name = leaf(fault.library)
    copies = machine.installed_as(name, fault.importer)
    if not copies and "." not in name:
        copies = machine.installed_as(name + machine.target.platform.library_suffix, fault.importer)
    if not copies:
        return None
    return copies[0]


def owner_of(machine: Machine, load: Load, fault: Fault) -> Distribution | None:
    """Returns the dependency that the fault lies wholly inside, or None if the audited wheel has a part in it."""
    if fault.importer:
        culprit = fault.importer
    elif isinstance(load.root, File):
        culprit = load.root
    elif load.request.caller:
        culprit = load.request.caller
    else:
        return None
    for file in (culprit, fault.file, fault.rival):
        if isinstance(file, File) and machine.is_own(file):
            return None
    return culprit.owner
