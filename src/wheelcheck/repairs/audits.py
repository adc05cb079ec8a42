"""The audits that a repair makes: of the wheel as it came, and of each draft."""

from __future__ import annotations

import glob
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from wheelcheck.host.memory import release_freed_memory
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.machine.machine import Setup
from wheelcheck.model import Finding, TargetReport
from wheelcheck.repairs.plan import Draft
from wheelcheck.repairs.strategy import Strategy
from wheelcheck.repairs.tags import tagged
from wheelcheck.rules import Examination
from wheelcheck.target.target import Target


class Auditor(NamedTuple):
    """How the wheel and its drafts are judged."""

    setup: Callable[[Target], Setup]
    """What is installed with the wheel."""
    examine: Callable[[Setup], Examination]
    conclude: Callable[[Sequence[Examination], Iterable[Finding]], TargetReport]
    """The report on these findings, once the policy has had its say."""
    elsewhere: Callable[[WheelDistribution], Iterable[Finding]]
    """For a wheel that stays tagged `any`: what it meets on the systems that it has no binaries for."""


class Audits:
    """Each gives one examination for each of `setups`."""

    def __init__(self, auditor: Auditor, strategies: Sequence[Strategy]) -> None:
        self._auditor, self._strategies = auditor, strategies
        self.setups = [auditor.setup(target) for strategy in strategies for target in strategy.targets]
        self._before: list[Examination] = []

    def before(self) -> list[Examination]:
        """Made once, and only if it is asked for."""
        self._before = self._before or list(map(self._examine, self.setups))
        return self._before

    def of(self, draft: Draft, platforms: Sequence[str], layout: str) -> list[Examination]:
        assumed = tuple(glob.escape(name) for strategy in self._strategies for name in strategy.plan.assumed)
        drafted = (s._replace(subject=draft.wheel, assumed=s.assumed + assumed) for s in self.setups)
        moved = (s._replace(target=tagged(s.target, platforms)._replace(layout=layout)) for s in drafted)
        return list(map(self._examine, moved))

    def _examine(self, setup: Setup) -> Examination:
        examination = self._auditor.examine(setup)
        release_freed_memory()
        return examination

    def faults_in_layouts(self, layouts: Iterable[Sequence[Examination]]) -> Iterator[str]:
        for examinations in layouts:
            own = [finding for examination in examinations for finding in examination.findings if finding.owner is None]
            for finding in self._auditor.conclude(examinations, own).findings if own else ():
                if finding.severity == "error":
                    yield f"with --layout {examinations[0].machine.target.layout}: {finding.message}"
