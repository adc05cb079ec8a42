"""The limits on how long start-up code is followed. They grow with the code that runs, and with nothing else."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from wheelcheck.interpreter.language.flow import OutOfFuelError
from wheelcheck.machine.distribution import File

STATEMENT_FUEL = 400_000
"""Steps for one statement at the top of a module, not counting the modules that it imports."""
RESERVE = 2_000_000
LINE_FUEL = 50
"""Added to the reserve for each line of a module that runs."""
_LEAST = 2_000


class Fuel:
    def __init__(self) -> None:
        self.left = STATEMENT_FUEL
        self._reserve = RESERVE
        self.starved: set[File] = set()
        """The modules in which a statement was stopped early, because it could not reach the loader."""

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise OutOfFuelError

    def grant(self, lines: int) -> None:
        self._reserve += lines * LINE_FUEL

    @contextmanager
    def statement(self) -> Iterator[None]:
        outer = self.left
        self.left = granted = max(_LEAST if self._reserve > -RESERVE else LINE_FUEL, min(STATEMENT_FUEL, self._reserve))
        try:
            yield
        finally:
            self._reserve -= granted - max(self.left, 0)
            self.left = outer
