"""This module lays a finding out as a card, which is a headline with labelled rows below it.

Every format for people shows the same cards. As text, one looks like this:

    error[missing-library]: app/_ext.pyd needs core.dll, which nothing installed supplies
      users see    ImportError: DLL load failed while importing _ext
      chain        app/_ext.pyd -> core.dll
      fix          run `wheelcheck repair --add-path FOLDER` with the folder that holds core.dll
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from wheelcheck.model import Finding, ListDetail, SearchDetail, SymptomDetail
from wheelcheck.quantities import counted, some_of

IN_DEPENDENCIES = "Inside dependencies, and no fault of these wheels' own files:"
LABEL_WIDTH = 13

LabelledRow = tuple[str, str]


class Card(NamedTuple):
    """A finding with the rows that are shown for it."""

    finding: Finding
    rows: tuple[LabelledRow, ...]
    breaks: bool = True
    """Whether it makes a wheel fail. A quiet report omits the other cards of a release."""

    @property
    def headline(self) -> str:
        return self.finding.headline or self.finding.message

    def aligned_rows(self) -> list[str]:
        """Return each row as a line of plain text, with the labels in a column of their own."""
        return [label.ljust(LABEL_WIDTH) + text for label, text in self.rows]


def rows_of(finding: Finding, *, with_search: bool = True) -> tuple[LabelledRow, ...]:
    """Return the rows of a finding's card. `with_search` keeps the folders that the loader searched."""
    details = list(finding.details)
    if not with_search:
        details = [detail for detail in details if not isinstance(detail, SearchDetail)]

    rows = []
    if details and isinstance(details[0], SymptomDetail):
        rows.append(details.pop(0))
    if finding.source:
        rows.append(("loaded by", f"{finding.source}  {finding.source.code}".rstrip()))
    if finding.chain and finding.library:
        chain = " -> ".join((*finding.chain, finding.library))
        if finding.provider:
            chain += f" ({finding.provider})"
        rows.append(("chain", chain))
    rows += _with_lists_unfolded(details)
    # The list is worth a row only if it names more binaries than the chain does.
    if len(finding.affects) > max(1, len(finding.chain)):
        rows.append(("affects", f"{counted(len(finding.affects), 'binary')}: {some_of(finding.affects)}"))
    if finding.owner:
        rows.append(("owner", f"the fault lies inside {finding.owner}"))
    rows.append(("fix", finding.hint))
    return tuple(rows)


def _with_lists_unfolded(details: Iterable[LabelledRow]) -> list[LabelledRow]:
    """Give each line of a list a row of its own, and label only the first."""
    rows = []
    previous_label = None
    for detail in details:
        if not isinstance(detail, ListDetail):
            rows.append(detail)
            previous_label = None
            continue
        for line in detail.text.split("\n"):
            if detail.label == previous_label:
                rows.append(("", line))
            else:
                rows.append((detail.label, line))
            previous_label = detail.label
    return rows


def card_for(finding: Finding) -> Card:
    return Card(finding, rows_of(finding))


def missing_wheel_cards(findings: Sequence[Finding]) -> list[Card]:
    """Return at most one card for the findings about the whole run, since one failed job leaves many wheels out."""
    if not findings:
        return []
    first, *rest = findings
    if rest:
        other_builds = ", ".join(finding.library or "" for finding in rest)
        first = replace(first, details=(*first.details, ("nor", other_builds)))
    return [card_for(first)]
