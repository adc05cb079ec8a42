"""This module limits how long start-up code is followed. The limits count steps, and never look at a clock."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from wheelcheck.interpreter.language.flow import OutOfFuelError
from wheelcheck.machine.distribution import File

STATEMENT_FUEL = 400_000
"""One statement at the top of a module gets this many steps, not counting the modules that it imports."""
RESERVE = 2_000_000
"""A whole replay gets this many steps, and `LINE_FUEL` more for each line of a module that runs."""
LINE_FUEL = 50
_FUEL_WITHOUT_RESERVE = 2_000
MODULE_ALLOWANCE = 3_000
STATEMENT_ALLOWANCE = 100
_OVERDRAFT = 2_000
"""A statement that would not run at all in an outlined module is stopped this far beyond the allowance."""
_CHEAP_CALL = 300


class NotNeededError(OutOfFuelError):
    """A statement has used up the little fuel that it gets if nothing suggests that it bears on an import or a load."""


@dataclass
class Allowance:
    """A module may spend these steps on code that cannot reach the loader, before such code is skipped."""

    file: File
    left: int = MODULE_ALLOWANCE


class Fuel:
    def __init__(self) -> None:
        self.left = STATEMENT_FUEL
        self.sparing: File | None = None
        """This is the module whose allowance the running statement draws on."""
        self.starved: set[File] = set()
        """These are the modules in which code was skipped because the allowance was used up."""
        self.costly: set[ast.AST] = set()
        """These are the functions that are worth skipping."""
        self._not_charged_to_callers = 0
        self._low_mark = 0
        self._held_back = 0
        self._is_needed: Callable[[], bool] | None = None
        self._reserve = RESERVE

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            self._refill()

    def _refill(self) -> None:
        """Gives the running statement the fuel that was held back from it, if it turns out to be needed."""
        if self._held_back and self._is_needed:
            if not self._is_needed():
                raise NotNeededError
            self.left += self._held_back
            self._low_mark += self._held_back
            self._not_charged_to_callers -= self._held_back
            self._held_back = 0
        if self.left < 0:
            raise OutOfFuelError

    @property
    def is_low(self) -> bool:
        """Tells whether the running statement has used up its module's allowance."""
        return self.left < self._low_mark

    def reading(self) -> int:
        """Returns a number that falls with each step, for `note_call`."""
        return self.left + self._not_charged_to_callers

    def note_call(self, function: ast.AST, earlier_reading: int) -> None:
        """Marks a function as costly if the call that has just ended was.

        It is best to skip the innermost function that does much work, and to run its callers. So a caller is charged
        nothing for a costly function, and half for any other.
        """
        steps = earlier_reading - self.reading()
        if steps > _CHEAP_CALL:
            self.costly.add(function)
        self._not_charged_to_callers += steps if function in self.costly else steps // 2

    def grant(self, lines: int) -> None:
        self._reserve += lines * LINE_FUEL

    @contextmanager
    def statement(
        self, allowance: Allowance | None = None, is_needed: Callable[[], bool] | None = None
    ) -> Iterator[None]:
        """Gives a statement its own fuel, so that a runaway one costs only itself.

        With `is_needed`, most of the fuel is held back. That function is slow, and is asked only if the rest runs out.
        """
        outer = self.left, self._low_mark, self.sparing, self._held_back, self._is_needed
        self.left = granted = self._next_grant()
        self._low_mark, self.sparing, self._held_back, self._is_needed = 0, None, 0, is_needed
        if allowance:
            allowance.left += STATEMENT_ALLOWANCE
            if is_needed:
                self._held_back = max(granted - allowance.left - _OVERDRAFT, 0)
                self.left -= self._held_back
            self._low_mark, self.sparing = self.left - allowance.left, allowance.file
        try:
            yield
        finally:
            spent = granted - self._held_back - max(self.left, 0)
            self._reserve -= spent
            if allowance:
                allowance.left = max(allowance.left - spent, 0)
            self.left, self._low_mark, self.sparing, self._held_back, self._is_needed = outer

    def _next_grant(self) -> int:
        """Once the reserve is gone, statements get just enough to import and to load, and in the end even less."""
        if self._reserve <= -RESERVE:
            return LINE_FUEL
        return max(_FUEL_WITHOUT_RESERVE, min(STATEMENT_FUEL, self._reserve))
