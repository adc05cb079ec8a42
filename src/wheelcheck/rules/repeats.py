"""This module merges the findings of one cause that shows in many files.

The rules make a finding for each file or library, so that `--ignore` and a baseline can name any one of them. Each
finding may say which group it belongs to, and the findings that the policy leaves are then merged by group.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from wheelcheck.model import Finding, ListDetail, Occurrence
from wheelcheck.quantities import some_of
from wheelcheck.systems.names import leaf

_LINES_SHOWN = 8
_LIBRARIES_SHOWN = 3


def merge_repeats(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Replace the findings of each group by their first, which lists the others."""
    groups: dict[object, list[Finding]] = {}
    for position, finding in enumerate(findings):
        key: object = position
        if finding.group is not None:
            key = finding.group, finding.code, finding.severity, finding.owner, finding.slices
        groups.setdefault(key, []).append(finding)
    return tuple(_merge(members) for members in groups.values())


def _merge(members: Sequence[Finding]) -> Finding:
    first, *rest = members
    if not rest or first.group is None:
        return first
    affects: set[str] = set()
    for member in members:
        affects.update(member.affects)
    hint = first.hint
    if any(member.hint != hint for member in rest):
        hint += "; likewise for the others"
    return replace(
        first,
        hint=hint,
        message=f"{first.message}; {first.group.summary} ({len(members):,} in all)",
        headline=None,
        affects=tuple(sorted(affects)),
        details=(*first.details, *_rows(rest)),
        also=tuple(Occurrence(member.binary, member.library, member.symbols) for member in rest),
    )


def _rows(rest: Sequence[Finding]) -> list[tuple[str, str]]:
    """Make a row for each further binary, with the libraries that it lacks."""
    libraries: dict[str, list[str]] = {}
    for finding in rest:
        binary = finding.binary or finding.library or ""
        lacking = libraries.setdefault(binary, [])
        if finding.chain and finding.library and leaf(finding.library) != leaf(binary):
            lacking.append(leaf(finding.library))
    lines = []
    for binary, names in libraries.items():
        if names:
            lines.append(f"{binary}: {some_of(names, _LIBRARIES_SHOWN)}")
        else:
            lines.append(binary)
    if len(lines) > _LINES_SHOWN:
        lines[_LINES_SHOWN:] = [f"and {len(lines) - _LINES_SHOWN:,} more, which --format json lists"]
    return [ListDetail("also", line) for line in lines]
