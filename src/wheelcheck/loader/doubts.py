"""What cannot be known without running code, and what rests on it."""

from __future__ import annotations

from wheelcheck.machine.distribution import File
from wheelcheck.model import Source


class Doubt:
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
        self.reason, self.source = reason, source
        self.cause = cause or reason
        """What is unknown at the bottom of it."""
        self.branch = branch
        """For the arms of a condition: one arm has a number, and the other its negative."""
        self.needs = needs
        """Modules that were not parsed, and might settle it."""
        self.unlikely = unlikely
        """What runs only under it may mend a fault, and is not blamed for one."""

    def __hash__(self) -> int:
        return self.branch or hash(self.reason)

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is Doubt and self.branch == other.branch and (bool(self.branch) or self.reason == other.reason)
        )

    @property
    def opposite(self) -> Doubt:
        return Doubt(self.reason, self.source, -self.branch, self.needs, cause=self.cause)

    def derived(self, branch: int, needs: frozenset[File]) -> Doubt:
        """Another condition, which is unknown for the same reason."""
        return Doubt(self.reason, self.source, branch, self.needs | needs, cause=self.cause)


PathCondition = frozenset[Doubt]
"""The doubts that something rests on. Empty means certain."""
CERTAIN: PathCondition = frozenset()


def either(old: PathCondition | None, new: PathCondition) -> PathCondition:
    """The doubts of something that happened under each of two path conditions."""
    if old is None or new <= old:
        return new
    if old <= new:
        return old
    difference = old ^ new
    # What both arms of a condition do does not depend on it.
    both_arms = len(difference) == 2 and all(d.branch for d in difference) and not sum(d.branch for d in difference)
    return old & new if both_arms else new
