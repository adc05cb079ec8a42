"""Requirements that the wheel lacks, or that cannot be met."""

from __future__ import annotations

from collections.abc import Iterator

from wheelcheck.loader.trace import How, Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding


def check(machine: Machine, trace: Trace) -> Iterator[Finding]:
    yield from _undeclared(machine, trace)
    yield from _unresolved(machine)


def _undeclared(machine: Machine, trace: Trace) -> Iterator[Finding]:
    told = set(machine.setup.declared) | {machine.subject.name}
    for load in trace.loads:
        for link in load.links if load.request.how is not How.DORMANT or load.root in trace.products else ():
            library = link.provider
            # Loose files and the machine's own have no version, and cannot be required.
            if isinstance(library, File) and machine.is_own(link.importer) and library.owner.version:
                shipped_too = any(map(machine.is_own, machine.files.named(library.basename)))
                if library.owner.name not in told and not shipped_too:
                    told.add(library.owner.name)
                    yield Finding(
                        code="undeclared-dependency",
                        severity="warning",
                        message=f"{link.importer.name} gets {link.name} from {library.owner},"
                        " which the wheel does not require",
                        hint=f"add {library.owner.name} to the wheel's requirements",
                        binary=link.importer.name,
                        library=link.name,
                        chain=(link.importer.name,),
                        provider=str(library.owner),
                        involves=(library.owner.name,),
                        source=load.request.source,
                    )


def _unresolved(machine: Machine) -> Iterator[Finding]:
    for need in machine.setup.unresolved:
        if need.hosted_modules is not None:
            continue
        hint = "correct the requirement or its marker; for a wheel that is not published yet, pass --find-links FOLDER"
        if not machine.target.pinned:
            hint += "; for another Python, pass --python-version"
        yield Finding(
            code="unresolvable-dependency",
            severity="warning" if need.has_source else "error",
            message=need.reason,
            hint="users must build it, and what it would install is not checked" if need.has_source else hint,
            library=need.name,
        )
