"""This module finds the requirements that a wheel lacks, and those that cannot be met."""

from __future__ import annotations

from collections.abc import Iterator

from wheelcheck.loader.trace import Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding, Severity
from wheelcheck.rules.loads import loads_in_use


def check(machine: Machine, trace: Trace) -> Iterator[Finding]:
    yield from _undeclared(machine, trace)
    yield from _unresolved(machine)


def _undeclared(machine: Machine, trace: Trace) -> Iterator[Finding]:
    """Report each distribution that supplies a library, and that is installed only because another requires it."""
    accounted_for = {machine.subject.name, *machine.setup.declared}
    for load in loads_in_use(trace):
        for link in load.links:
            library = link.provider
            if not isinstance(library, File) or not machine.is_own(link.importer):
                continue
            supplier = library.owner
            # Loose files and the machine's own have no version, and cannot be required.
            if supplier.name in accounted_for or not supplier.version:
                continue
            # The wheel does not depend on a library of which it ships a copy too.
            if any(machine.is_own(copy) for copy in machine.files.named(library.basename)):
                continue
            accounted_for.add(supplier.name)
            yield Finding(
                code="undeclared-dependency",
                severity="warning",
                message=f"{link.importer.name} gets {link.name} from {supplier}, which the wheel does not require",
                hint=f"add {supplier.name} to the wheel's requirements",
                binary=link.importer.name,
                library=link.name,
                chain=(link.importer.name,),
                provider=str(supplier),
                involves=(supplier.name,),
                source=load.request.source,
            )


def _unresolved(machine: Machine) -> Iterator[Finding]:
    for need in machine.setup.unresolved:
        # Users do get a package that Pyodide hosts, although no index has it.
        if need.hosted_modules is not None:
            continue
        severity: Severity
        if need.has_source:
            severity = "warning"
            hint = "users must build it, and what it would install is not checked"
        else:
            severity = "error"
            hint = "correct the requirement or its marker"
            hint += "; for a wheel that is not published yet, pass --find-links FOLDER"
            if not machine.target.pinned:
                hint += "; for another Python, pass --python-version"
        yield Finding(
            code="unresolvable-dependency", severity=severity, message=need.reason, hint=hint, library=need.name
        )
