"""This module describes what cannot be known without running code, and what rests on it.

If the test of an `if` is unknown, both arms are replayed: one under a `Doubt`, and the other under its opposite.
Whatever an arm loads carries that doubt in its path condition. What both arms load is certain again.
"""

from __future__ import annotations

from wheelcheck.machine.distribution import File
from wheelcheck.model import Source


class Doubt:
    """A doubt is one thing that may or may not hold. Its branch identifies it, or without one its reason."""

    __slots__ = ("branch", "cause", "needs", "reason", "source", "unlikely")

    def __init__(
        self,
        reason: str,
        source: Source | None = None,
        branch: int = 0,
        needs: frozenset[File] = frozenset(),
        *,
        unlikely: bool = False,
        cause: str = "",
    ) -> None:
        self.reason = reason
        self.source = source
        self.cause = cause or reason
        """This says what is unknown at the bottom of it."""
        self.branch = branch
        """One arm of a condition has a number here, and the other its negative. Any other doubt has 0."""
        self.needs = needs
        """These modules were not parsed, and might settle it."""
        self.unlikely = unlikely
        """What runs only under an unlikely doubt may prevent a fault, and is not blamed for one."""

    def __hash__(self) -> int:
        return self.branch or hash(self.reason)

    def __eq__(self, other: object) -> bool:
        if type(other) is not Doubt or self.branch != other.branch:
            return False
        return self.branch != 0 or self.reason == other.reason

    @property
    def opposite(self) -> Doubt:
        return Doubt(self.reason, self.source, -self.branch, self.needs, cause=self.cause)

    def derived(self, branch: int, needs: frozenset[File]) -> Doubt:
        """Returns the doubt about another condition, which is unknown for the same reason."""
        return Doubt(self.reason, self.source, branch, self.needs | needs, cause=self.cause)


PathCondition = frozenset[Doubt]
"""A path condition holds the doubts that something rests on. An empty one means certain."""
CERTAIN: PathCondition = frozenset()


def either(old: PathCondition | None, new: PathCondition) -> PathCondition:
    """Returns the doubts of something that happened under each of two path conditions."""
    if old is None or new <= old:
        return new
    if old <= new:
        return old
    difference = old ^ new
    if len(difference) == 2:
        one, other = difference
        # What both arms of a condition do does not depend on it.
        if one.branch and one.branch == -other.branch:
            return old & new
    return new
