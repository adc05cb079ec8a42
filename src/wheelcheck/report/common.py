"""The words that every format for people shares."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.utils import canonicalize_name

from wheelcheck.model import Change, Finding, Run, TargetReport
from wheelcheck.quantities import counted, some_of

IN_DEPENDENCIES = "Inside dependencies, and no fault of these wheels' own files:"
# Control characters, and those that reorder or hide text.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
_SIGNS = {"added": "+", "removed": "-", "changed": "~"}


class Card(NamedTuple):
    """A finding as it is shown."""

    finding: Finding
    rows: tuple[tuple[str, str], ...]
    breaks: bool = True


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


def headline(finding: Finding) -> str:
    """The message, less what its rows repeat."""
    wanted = next((text for label, text in finding.details if label == "wants"), None)
    return finding.message.removesuffix(f": {wanted}") if wanted else finding.message


def rows(finding: Finding, *, brief: bool = False) -> Iterator[tuple[str, str]]:
    """A finding's labelled lines. A label is not repeated for a further line.

    `brief` leaves out the folders that were searched, which hold for one wheel of a release alone.
    """
    details = [detail for detail in finding.details if not (brief and detail[0] == "searched")]
    lines = [details.pop(0)] if details and details[0][0] == "users see" else []
    if finding.source:
        lines.append(("loaded by", f"{finding.source}  {finding.source.code}".rstrip()))
    if finding.chain and finding.library:
        supplier = f" ({finding.provider})" if finding.provider else ""
        lines.append(("chain", " -> ".join((*finding.chain, finding.library)) + supplier))
    lines += details
    if len(finding.affects) > max(1, len(finding.chain)):
        lines.append(("affects", f"{counted(len(finding.affects), 'binary')}: {some_of(finding.affects)}"))
    if finding.owner:
        lines.append(("owner", f"the fault lies inside {finding.owner}"))
    for label, text in (*lines, ("fix", finding.hint)):
        for number, line in enumerate(text.split("\n") if label == "searched" else [text]):
            yield "" if number else label, line


def card_for(finding: Finding) -> Card:
    return Card(finding, tuple(rows(finding)))


def run_cards(findings: Sequence[Finding]) -> list[Card]:
    """The findings about the whole run, as one card: a job that failed leaves many wheels out at once."""
    if not findings:
        return []
    first, *rest = findings
    also = [("nor", ", ".join(finding.library or "" for finding in rest))] if rest else []
    return [Card(first, tuple(rows(replace(first, details=(*first.details, *also)))))]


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
