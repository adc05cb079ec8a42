"""What cannot be known without running code, and what rests on it."""

from __future__ import annotations

from typing import NamedTuple

from wheelcheck.machine.distribution import File
from wheelcheck.model import Source


class Doubt(NamedTuple):
    reason: str
    source: Source | None = None
    branch: int = 0
    """For the arms of a condition: one arm has a number, and the other its negative."""
    needs: frozenset[File] = frozenset()


Guard = frozenset[Doubt]
"""The doubts that something rests on. Empty means certain."""
CERTAIN: Guard = frozenset()


def either(old: Guard | None, new: Guard) -> Guard:
    """The doubts of something that happened under each of two guards."""
    if old is None or new <= old:
        return new
    if old <= new:
        return old
    difference = old ^ new
    # What both arms of a condition do does not depend on it.
    both_arms = len(difference) == 2 and all(d.branch for d in difference) and not sum(d.branch for d in difference)
    return old & new if both_arms else new
