"""This module holds the wording that every format for people shares."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from wheelcheck.model import Change, Package, Report, Run, TargetReport
from wheelcheck.quantities import some_of
from wheelcheck.report.requirements import describe_requirements

# Control characters, and those that reorder or hide text.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
_CHANGE_WORDS = {"added": "new", "removed": "removed", "changed": "changed"}
_FINDING_CHANGE_WORDS = {"added": "new", "removed": "fixed"}


def printable(text: str) -> str:
    """Escape everything in a wheel's text that a terminal or a log would act on."""
    # GitHub's and Azure's runners act on these anywhere in a line.
    text = text.replace("##[", "#\\x23[").replace("##vso[", "#\\x23vso[")
    if text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda match: ascii(match[0])[1:-1], text)


def title(target: TargetReport) -> str:
    """Return the last part of the target's path."""
    path = target.path.replace("\\", "/").rstrip("/")
    return path.rpartition("/")[2] or target.path


def name_of(wheels: Sequence[TargetReport]) -> str:
    """Return the file name of a single target, or the name and version that several wheels share."""
    build = wheels[0].build
    if build and len(wheels) > 1:
        return f"{build.project} {build.version}"
    return title(wheels[0])


def verdict_word(target: TargetReport) -> str:
    if target.error:
        return "not checked"
    if target.skipped:
        return "skipped"
    return "passes" if target.ok else "fails"


def is_diff(report: Report) -> bool:
    """Tell whether the report comes from `diff`."""
    return any(target.changes is not None for target in report.targets)


def describe_dependencies(target: TargetReport) -> str:
    """Name the dependencies, as in "with torch 2.7.0, numpy 2.5.5 and 9 more".

    Those that supply libraries come first, then those that a finding names, and then the others with native code.
    """
    named: set[str] = set()
    blamed_suppliers = set()
    for finding in target.findings:
        named.update(finding.involves)
        if finding.provider and finding.involves:
            blamed_suppliers.add(finding.involves[0])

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


def facts_about(target: TargetReport) -> list[str]:
    """Return a line for the dependencies, one for what the target requires of a machine, and its notes."""
    facts = [describe_dependencies(target)]
    if target.requires:
        required = describe_requirements([target.requires])
        if required:
            facts.append(f"requires {required}")
    facts += target.notes
    return [fact for fact in facts if fact]


def describe_change(change: Change) -> str:
    """Return one line for a change that `diff` found, without its symbols."""
    if change.kind == "finding":
        line = f"{_FINDING_CHANGE_WORDS[change.change]} {change.subject}"
    else:
        line = f"{_CHANGE_WORDS[change.change]} {change.kind} {change.subject}"
    if change.detail:
        line += f": {change.detail}"
    return line


def _change_lines(changes: Sequence[Change]) -> Iterator[str]:
    from wheelcheck.binary.symbols import demangle

    if not changes:
        yield "no change"
    for change in changes:
        yield describe_change(change)
        for symbol in change.symbols:
            yield f"    {demangle(symbol)}"


def _run_lines(run: Run) -> Iterator[str]:
    """Yield the verdict on a load or a command, and below it what a command that failed printed last."""
    if run.loaded is None:
        verdict = "no verdict"
    elif not run.loaded:
        verdict = "FAILS"
    elif run.is_command:
        verdict = "passes"
    else:
        verdict = "loads"
    parts = [verdict, run.subject]
    reason, *printed = run.output.split("\n")
    if reason:
        parts.append(f"({reason})")
    if run.disagrees:
        expected = "load" if run.expected else "fail"
        parts.append(f"DISAGREES: the audit expected it to {expected}")
    yield "  ".join(parts)
    for line in printed:
        yield f"  | {line}"


def outcome_lines(target: TargetReport, *, verbose: bool = True) -> Iterator[str]:
    """Yield the lines that `repair`, `diff` and `verify` add to a report."""
    if target.repair:
        from wheelcheck.report.repair import repair_lines

        yield from repair_lines(target.repair, verbose=verbose)
    if target.changes is not None:
        yield from _change_lines(target.changes)
    for run in target.runs or ():
        yield from _run_lines(run)
