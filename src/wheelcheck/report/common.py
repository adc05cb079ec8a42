"""The words that every format for people shares."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from wheelcheck.model import Change, Package, Run, TargetReport
from wheelcheck.quantities import some_of

# Control characters, and those that reorder or hide text.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
_CHANGES = {"added": "new", "removed": "removed", "changed": "changed"}
_OF_A_FINDING = {"added": "new", "removed": "fixed"}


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
    """Names the dependencies, as in "with torch 2.7.0, numpy 2.5.5 and 9 more".

    Those that supply libraries come first, then those that a finding names, and then the others with native code.
    """
    named = {name for finding in target.findings for name in finding.involves}
    blamed_suppliers = {finding.involves[0] for finding in target.findings if finding.provider and finding.involves}

    def rank(package: Package) -> tuple[bool, bool, bool]:
        name = canonicalize_name(package.name)
        supplies = package.supplies_libraries or name in blamed_suppliers
        return not supplies, name not in named, package.pure

    names = [f"{package.name} {package.version}" for package in sorted(target.environment, key=rank)]
    if not names:
        return ""
    # "and 1 more" would be no shorter than the name.
    shown = 2 if len(names) > 3 else 3
    return f"with {some_of(names, shown)}"


def change_lines(change: Change) -> Iterator[str]:
    from wheelcheck.binary.symbols import demangle

    if change.kind == "finding":
        line = f"{_OF_A_FINDING[change.change]} {change.subject}"
    else:
        line = f"{_CHANGES[change.change]} {change.kind} {change.subject}"
    if change.detail:
        line += f": {change.detail}"
    yield line
    yield from (f"    {demangle(symbol)}" for symbol in change.symbols)


def _run_lines(run: Run) -> list[str]:
    """Return the verdict on a load or a command, and below it what a command that failed printed last."""
    verdicts = {True: "passes" if run.is_command else "loads", False: "FAILS", None: "no verdict"}
    parts = [verdicts[run.loaded], run.subject]
    reason, *printed = run.output.split("\n")
    if reason:
        parts.append(f"({reason})")
    if run.disagrees:
        parts.append(f"DISAGREES: the audit expected it to {'load' if run.expected else 'fail'}")
    return ["  ".join(parts), *(f"  | {line}" for line in printed)]


def outcome_lines(target: TargetReport, *, verbose: bool = True) -> Iterator[str]:
    """What `repair`, `diff` and `verify` add to a report."""
    if target.repair:
        from wheelcheck.report.repair import repair_lines

        yield from repair_lines(target.repair, verbose=verbose)
    if target.changes is not None:
        yield from [line for change in target.changes for line in change_lines(change)] or ["no change"]
    for run in target.runs or ():
        yield from _run_lines(run)
