"""What is still wrong with a draft, in the words of a repair."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from wheelcheck.model import Finding, Remedy
from wheelcheck.repairs.strategy import Strategy
from wheelcheck.rules import Examination
from wheelcheck.systems.names import leaf, unhashed

_BEYOND_REPAIR = "a repair cannot mend this; change how the library is built or loaded"


def leftovers(
    before: Callable[[], Sequence[Examination]], after: Sequence[Examination], strategies: Sequence[Strategy]
) -> Iterator[Finding]:
    refusals = {name: refusal for strategy in strategies for name, refusal in strategy.plan.refusals.items()}
    for finding in (finding for examination in after for finding in examination.findings):
        refusal = refusals.get(leaf(finding.library or "").lower())
        if refusal and finding.code != "wrong-python":
            finding = replace(finding, hint=refusal.reason, remedy=Remedy(refusal.reason))
        elif finding.remedy.mend and finding.severity == "error":
            finding = replace(finding, hint=_BEYOND_REPAIR, remedy=Remedy(_BEYOND_REPAIR))
        # An error that has only become harder to see is not mended.
        hidden = finding.code == "unproven" and _subject(finding) in _subjects_of_errors(before())
        if finding.owner:
            yield replace(finding, severity="warning")
        else:
            yield replace(finding, severity="error") if hidden or (refusal and refusal.insisted) else finding
    for strategy in strategies:
        for examination in after:
            if examination.machine.target.platform is strategy.target.platform:
                yield from strategy.unmet_demands(examination)


def _subjects_of_errors(examinations: Sequence[Examination]) -> set[str]:
    return {_subject(f) for examination in examinations for f in examination.findings if f.severity == "error"}


def _subject(finding: Finding) -> str:
    return unhashed(finding.library or finding.binary or "")
