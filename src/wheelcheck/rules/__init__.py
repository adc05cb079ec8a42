"""From a trace to findings: the cause, the severity, and what to do."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from wheelcheck.loader.trace import Trace
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding
from wheelcheck.rules import packaging
from wheelcheck.rules.causes import causes_of
from wheelcheck.rules.findings import to_finding
from wheelcheck.systems.base import System


class Examination(NamedTuple):
    machine: Machine
    trace: Trace
    findings: tuple[Finding, ...]


def judge(system: System, trace: Trace) -> tuple[Finding, ...]:
    loading = [to_finding(cause) for cause in causes_of(system, trace)]
    return ordered([*loading, *packaging.check(system.machine, trace, loading)])


def ordered(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Errors first, in a stable order, and each cause once."""
    unique: dict[tuple[str, ...], Finding] = {}
    for finding in sorted(findings, key=lambda f: (f.severity, f.code, (f.library or "").lower(), f.binary or "")):
        unique.setdefault((finding.code, finding.library or "", finding.binary or finding.message), finding)
    return tuple(unique.values())
