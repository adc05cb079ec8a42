"""This module finds the extra of a wheel that would supply a missing library."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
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
_VENDORED = re.compile(r"\.(libs|dylibs)/")


def with_extra_hints(resources: Resources, batch: Batch, examination: Examination) -> Iterator[Finding]:
    """Yield the examination's findings, and name in a fix the extra that would supply what is missing."""
    extras = _Extras(resources, batch, examination.machine)
    for finding in examination.findings:
        hint = None
        if (finding.code, finding.severity) == ("missing-library", "error") and not resources.options.no_deps:
            hint = extras.hint_for_library(finding)
        if hint:
            finding = replace(finding, hint=hint, remedy=Remedy(hint))
        yield finding


class _Extras:
    """The machines that the wheel's extras would make. Each is resolved only when it is first needed."""

    def __init__(self, resources: Resources, batch: Batch, machine: Machine) -> None:
        self._resources = resources
        self._batch = batch
        self._base = machine
        self._machines: dict[str, Machine | None] = {}
        self._findings: dict[str, Sequence[Finding]] = {}

    def _candidates(self) -> Iterator[tuple[str, Machine]]:
        """Yield each extra that users may install, with its machine. The catch-all extras come last."""
        extras = [extra for extra in self._base.subject.metadata.extras if not _DEVELOPMENT_EXTRAS.match(extra)]
        extras.sort(key=lambda extra: extra in ("all", "full"))
        for extra in extras[:_MAX_EXTRAS]:
            if extra not in self._machines:
                self._machines[extra] = self._machine_with(extra)
            machine = self._machines[extra]
            if machine:
                yield extra, machine

    def _machine_with(self, extra: str) -> Machine | None:
        try:
            setup = self._resources.setup(self._base.subject, self._base.target, self._batch.wheels, [extra])
            return Machine(setup, self._resources.facts)
        except WheelcheckError:
            # The verdict stands without the hint.
            return None

    def hint_for_library(self, finding: Finding) -> str | None:
        """Return a fix that names the extra which ships the finding's library, if there is one."""
        installed = {distribution.name for distribution in self._base.distributions}
        for extra, machine in self._candidates():
            for copy in machine.files.named(leaf(finding.library or "")):
                # What a repair tool has vendored is private to its package, and may go in any release.
                if copy.owner.name in installed or _VENDORED.search(copy.name):
                    continue
                supply = f"{copy.owner.name} ships it, and comes only with the extra [{extra}]"
                if self._still_fails(finding, extra, machine):
                    return f"{supply}: require it always, and then run `wheelcheck repair`"
                return f"{supply}: require it always, or pass --extra {extra}"
        return None

    def _still_fails(self, finding: Finding, extra: str, machine: Machine) -> bool:
        """Tell whether the loader misses the library even once it is installed."""
        if extra not in self._findings:
            try:
                self._findings[extra] = self._resources.examine(machine.setup).findings
            except WheelcheckError:
                return False
        for other in self._findings[extra]:
            if other.code == "unreachable-library" and other.library == finding.library:
                return True
        return False
