"""The extra that would supply a missing library."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from wheelcheck.context.batch import Batch
from wheelcheck.context.resources import Resources
from wheelcheck.errors import WheelcheckError
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding, Remedy
from wheelcheck.rules import Examination
from wheelcheck.systems.names import leaf

_DEVELOPMENT_EXTRAS = re.compile(r"dev|test|doc|lint|typ(e|ing)|bench|ci$")
_MAX_EXTRAS = 12


def with_extra_hints(resources: Resources, batch: Batch, examination: Examination) -> Iterator[Finding]:
    machine = examination.machine
    extras = [extra for extra in machine.subject.metadata.extras if not _DEVELOPMENT_EXTRAS.match(extra)]
    extras.sort(key=lambda extra: extra in ("all", "full"))
    with_extra: dict[str, Machine | None] = {}
    installed = {distribution.name for distribution in machine.distributions}
    for finding in examination.findings:
        wanted = (finding.code, finding.severity) == ("missing-library", "error") and not resources.options.no_deps
        for extra in extras[:_MAX_EXTRAS] if wanted else ():
            if extra not in with_extra:
                with_extra[extra] = _machine_with(resources, batch, machine, extra)
            copies = other.files.named(leaf(finding.library or "")) if (other := with_extra[extra]) else ()
            if owner := next((copy.owner for copy in copies if copy.owner.name not in installed), None):
                hint = (
                    f"{owner.name} ships it, and comes only with the extra [{extra}]: require it always,"
                    f" or pass --extra {extra}"
                )
                finding = replace(finding, hint=hint, remedy=Remedy(hint))
                break
        yield finding


def _machine_with(resources: Resources, batch: Batch, machine: Machine, extra: str) -> Machine | None:
    try:
        return Machine(resources.setup(machine.subject, machine.target, batch.wheels, [extra]), resources.facts)
    except WheelcheckError:
        # The verdict stands without the hint.
        return None
