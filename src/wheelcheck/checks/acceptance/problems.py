"""This module defines the reasons why an installer or PyPI refuses a wheel, and turns them into findings."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from wheelcheck.model import Finding, Severity
from wheelcheck.quantities import counted

REBUILD = "build the wheel again, and check the steps that copy or merge it"


class Kind(Enum):
    """The code and the severity under which a problem is reported."""

    UNINSTALLABLE = ("uninstallable", "error")
    MAYBE_UNINSTALLABLE = ("uninstallable", "warning")
    UPLOAD_REFUSED = ("upload-refused", "warning")
    EMPTY = ("empty-wheel", "warning")
    LONG_PATH = ("long-path", "warning")
    EDITED = ("corrupt-file", "error")
    EDITED_METADATA = ("corrupt-file", "warning")

    def __init__(self, code: str, severity: Severity) -> None:
        self.code = code
        self.severity = severity


class Problem(NamedTuple):
    kind: Kind
    rule: str
    """A short name for the rule that is broken. `--ignore CODE:RULE` and baselines go by it."""
    message: str
    hint: str
    member: str | None = None
    cured_by_rewriting: bool = False


def packing_problem(kind: Kind, rule: str, message: str, member: str | None = None) -> Problem:
    """Make a problem that lies only in how the files are packed and named, which a repair does anew."""
    hint = "write the archive anew: `wheelcheck repair --zip-compression-level 6 WHEEL`"
    return Problem(kind, rule, message, hint, member, cured_by_rewriting=True)


def findings_of(problems: Iterable[Problem]) -> list[Finding]:
    """Make one finding for each rule, however many members or fields break it."""
    groups: dict[tuple[Kind, str], list[Problem]] = {}
    for problem in problems:
        groups.setdefault((problem.kind, problem.rule), []).append(problem)
    findings = []
    for (kind, rule), (first, *others) in groups.items():
        message = first.message
        if others:
            message += f" (and {counted(len(others), 'more case')})"
        findings.append(
            Finding(
                code=kind.code,
                severity=kind.severity,
                message=message,
                hint=first.hint,
                library=rule,
                binary=first.member,
            )
        )
    return findings
