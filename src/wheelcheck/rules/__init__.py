"""From a trace to findings: the cause, the severity, and what to do."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from wheelcheck.loader.trace import Trace
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding, SliceDetail
from wheelcheck.rules import dependencies, files, layouts, neighbours, opened_by_name, unseen
from wheelcheck.rules.causes import causes_of
from wheelcheck.systems.base import System
from wheelcheck.target.platforms import DESKTOPS, LINUX


class Examination(NamedTuple):
    machine: Machine
    trace: Trace
    findings: tuple[Finding, ...]


def judge(system: System, trace: Trace) -> tuple[Finding, ...]:
    machine, loading = system.machine, _of_loading(system, trace)
    findings = [*loading, *files.check(machine, loading), *unseen.check(machine), *dependencies.check(machine, trace)]
    findings += neighbours.check(machine, trace, loading)
    findings += layouts.check(machine, trace)
    findings += opened_by_name.check(system, trace)
    if machine.target.platform is LINUX:
        from wheelcheck.rules import hardware

        findings += hardware.check(machine, trace)
    if machine.target.platform not in DESKTOPS:
        from wheelcheck.rules import mobile

        findings += mobile.check(machine, trace)
    if machine.target.tag.endswith("universal2"):
        findings = [_in_slices(finding, machine.target.arch) if finding.binary else finding for finding in findings]
    return ordered(findings)


def _of_loading(system: System, trace: Trace) -> list[Finding]:
    causes = list(causes_of(system, trace))
    if not causes:
        return []
    # The wording knows every system, and a sound wheel needs none of it.
    from wheelcheck.rules.findings import to_finding
    from wheelcheck.rules.grouping import group_of, is_harmless
    from wheelcheck.rules.upstream import with_fix_for_dependents

    overwritten = files.overwritten_files(system.machine)
    findings = []
    for cause in causes:
        is_a_conflict = cause.first.code == "corrupt-file" and cause.first.fault.file in overwritten
        if is_a_conflict or is_harmless(cause):
            continue
        finding = replace(to_finding(cause), group=group_of(cause))
        findings.append(with_fix_for_dependents(finding, cause))
    return findings


def ordered(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Errors first, in a stable order, and each cause once."""
    unique: dict[tuple[str, ...], Finding] = {}
    for finding in sorted(findings, key=lambda f: (f.severity, f.code, (f.library or "").lower(), f.binary or "")):
        key = finding.code, finding.library or "", finding.binary or finding.message
        first = unique.setdefault(key, finding)
        if first.slices and finding.slices != first.slices:
            unique[key] = _in_slices(first, *finding.slices)
    return tuple(unique.values())


def _in_slices(finding: Finding, *architectures: str) -> Finding:
    slices = tuple(dict.fromkeys((*finding.slices, *architectures)))
    details = [row for row in finding.details if not isinstance(row, SliceDetail)]
    details.append(SliceDetail("slice", " and ".join(slices)))
    return replace(finding, slices=slices, details=tuple(details))
