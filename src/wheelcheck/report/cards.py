"""A finding as people see it: a headline, and labelled rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from wheelcheck.model import Finding
from wheelcheck.quantities import counted, some_of

IN_DEPENDENCIES = "Inside dependencies, and no fault of these wheels' own files:"
_LISTS = ("searched", "also")


class Card(NamedTuple):
    finding: Finding
    rows: tuple[tuple[str, str], ...]
    breaks: bool = True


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
    previous = None
    for label, text in (*lines, ("fix", finding.hint)):
        for line in text.split("\n") if label in _LISTS else [text]:
            if label in _LISTS and label == previous:
                yield "", line
            else:
                yield label, line
            previous = label


def card_for(finding: Finding) -> Card:
    return Card(finding, tuple(rows(finding)))


def run_cards(findings: Sequence[Finding]) -> list[Card]:
    """The findings about the whole run, as one card: a job that failed leaves many wheels out at once."""
    if not findings:
        return []
    first, *rest = findings
    also = [("nor", ", ".join(finding.library or "" for finding in rest))] if rest else []
    return [Card(first, tuple(rows(replace(first, details=(*first.details, *also)))))]
