"""The words that every format for people shares."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from wheelcheck.model import Change, Run, TargetReport
from wheelcheck.quantities import some_of

# Control characters, and those that reorder or hide text.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
_SIGNS = {"added": "+", "removed": "-", "changed": "~"}


def printable(text: str) -> str:
    """Text from a wheel, with nothing left in it that a terminal or a log would act on."""
    # GitHub's and Azure's runners act on these anywhere in a line.
    text = text.replace("##[", "#\\x23[").replace("##vso[", "#\\x23vso[")
    return text if text.isprintable() else re.sub(_UNSAFE, lambda match: ascii(match[0])[1:-1], text)


def title(target: TargetReport) -> str:
    return target.path.replace("\\", "/").rstrip("/").rpartition("/")[2] or target.path


def name_of(wheels: Sequence[TargetReport]) -> str:
    """Of one target its file's name, and of several their release's."""
    build = wheels[0].build
    return f"{build.project} {build.version}" if build and wheels[1:] else title(wheels[0])


def standing(target: TargetReport) -> str:
    return "not checked" if target.error else "skipped" if target.skipped else "passes" if target.ok else "fails"


def company(target: TargetReport) -> str:
    """Such as "with torch 2.7.0, numpy 2.5.5 and 9 more": those that a finding names come first."""
    named = {name for finding in target.findings for name in finding.involves}
    packages = sorted(target.environment, key=lambda p: (canonicalize_name(p.name) not in named, p.pure))
    names = [f"{package.name} {package.version}" for package in packages]
    return f"with {some_of(names, 2 if names[3:] else 3)}" if names else ""


def change_lines(change: Change) -> Iterator[str]:
    from wheelcheck.binary.symbols import demangle

    yield f"{_SIGNS[change.change]} {change.kind} {change.subject}" + (f": {change.detail}" if change.detail else "")
    yield from (f"    {demangle(symbol)}" for symbol in change.symbols)


def _run_line(run: Run) -> str:
    verdict = {True: "loads", False: "FAILS", None: "no verdict"}[run.loaded]
    disagreement = f"DISAGREES: the audit expected it to {'load' if run.expected else 'fail'}" * run.disagrees
    return "  ".join(filter(None, (verdict, run.subject, run.output and f"({run.output})", disagreement)))


def outcome_lines(target: TargetReport, *, verbose: bool = True) -> Iterator[str]:
    """What `repair`, `diff` and `verify` add to a report."""
    if target.repair:
        from wheelcheck.report.repair import repair_lines

        yield from repair_lines(target.repair, verbose=verbose)
    if target.changes is not None:
        yield from [line for change in target.changes for line in change_lines(change)] or ["no change"]
    yield from map(_run_line, target.runs or ())
