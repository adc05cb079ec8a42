"""This package turns a trace into findings, each with its cause, its severity and what to do about it.

A failed load passes through three steps. `causes` gives each fault a code and a severity, and merges the faults that
have one cause. The wording modules put a cause into sentences, and `findings` makes the `Finding`. Most of the other
modules have a `check` function, which finds what is wrong although no load fails.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from wheelcheck.loader.trace import Trace
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding, SliceDetail
from wheelcheck.rules import dependencies, files, layouts, opened_by_name, runtimes, unimportable
from wheelcheck.rules.causes import causes_of
from wheelcheck.systems.base import System
from wheelcheck.target.platforms import DESKTOPS, LINUX


class Examination(NamedTuple):
    """One machine, with what happened when its imports were replayed and what the rules made of that."""

    machine: Machine
    trace: Trace
    findings: tuple[Finding, ...]


def judge(system: System, trace: Trace) -> tuple[Finding, ...]:
    """Return all the findings on one machine, before any policy."""
    machine = system.machine
    load_findings = _findings_of_faults(system, trace)
    unseen = list(unimportable.check(machine))
    findings = [finding for finding in load_findings if not unimportable.explains(unseen, finding)]
    findings += files.check(machine, load_findings)
    findings += unseen
    findings += dependencies.check(machine, trace)
    findings += runtimes.check(machine, trace, load_findings)
    findings += layouts.check(machine, trace)
    findings += opened_by_name.check(system, trace)
    if machine.target.platform is LINUX:
        from wheelcheck.rules import hardware

        findings += hardware.check(machine, trace)
    if machine.target.platform not in DESKTOPS:
        from wheelcheck.rules import mobile

        findings += mobile.check(machine, trace)

    # A universal2 wheel is judged once for each architecture, so a finding about a binary says which one it is for.
    if machine.target.tag.endswith("universal2"):
        for position, finding in enumerate(findings):
            if finding.binary:
                findings[position] = _with_slices(finding, [machine.target.arch])
    return ordered(findings)


def _findings_of_faults(system: System, trace: Trace) -> list[Finding]:
    causes = causes_of(system, trace)
    if not causes:
        return []
    # The wording imports every system, and a sound wheel needs none of it.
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
    """Return the findings in a stable order with the errors first, and keep only the first of those that repeat."""
    unique: dict[tuple[str, ...], Finding] = {}
    for finding in sorted(findings, key=_rank):
        key = finding.code, finding.library or "", finding.binary or finding.message
        first = unique.setdefault(key, finding)
        if first.slices and finding.slices != first.slices:
            unique[key] = _with_slices(first, finding.slices)
    return tuple(unique.values())


def _rank(finding: Finding) -> tuple[bool, str, str, str]:
    library = finding.library or ""
    return finding.severity != "error", finding.code, library.lower(), finding.binary or ""


def _with_slices(finding: Finding, architectures: Iterable[str]) -> Finding:
    """Add to the architectures of a universal2 wheel that have the finding."""
    slices = tuple(dict.fromkeys((*finding.slices, *architectures)))
    details = [row for row in finding.details if not isinstance(row, SliceDetail)]
    details.append(SliceDetail("slice", " and ".join(slices)))
    return replace(finding, slices=slices, details=tuple(details))
