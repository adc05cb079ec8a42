"""This module words the fix for a fault inside a dependency, which the wheel's author cannot rebuild or repair."""

from __future__ import annotations

from dataclasses import replace

from wheelcheck.model import Finding, Remedy
from wheelcheck.rules.causes import Cause
from wheelcheck.systems.names import leaf

# The usual fix for these is a flag, a requirement or a step in the importing package. It holds for a dependency too.
_AUTHOR_CAN_FIX = (
    "abi-mismatch",
    "corrupt-file",
    "missing-symbol",
    "needs-driver",
    "needs-redistributable",
    "unproven",
    "unreachable-library",
)


def with_fix_for_dependents(finding: Finding, cause: Cause) -> Finding:
    """Replace a fix that only the authors of a dependency could follow."""
    owner = cause.first.owner
    if owner is None or cause.system.host or finding.code in _AUTHOR_CAN_FIX:
        return finding
    hint = f"tell the authors of {owner.name}, and require a release of it that does not have the fault"
    library = leaf(finding.library or "")
    if finding.code in ("missing-library", "optional-windows-feature") and finding.chain:
        hint += f"; or require {library} of your users, and pass --assume {library}"
    elif finding.code == "missing-module" and "." not in library:
        hint = f"require the package that holds {library}, which {owner.name} should; and tell its authors"
    return replace(finding, hint=hint, remedy=Remedy(hint))
