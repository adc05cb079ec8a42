"""This module bounds the work that a regular expression can do on a text, from its parsed form and before it runs.

A backtracking matcher tries every way to reach each position. Those ways are counted here, which takes polynomial time
however many there are. Where a test is not understood, it is taken to pass, so the count is never too low.

On the text "aa", the pattern `a*a*` starts with {0: 1}: there is one way to be at position 0. The first `a*` turns that
into {0: 1, 1: 1, 2: 1}, and the second into {0: 1, 1: 2, 2: 3}. The sum of all such counts bounds the matcher's steps.

The parsed form is that of `re._parser`: a list of nodes, each of which is an opcode and its argument.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from functools import lru_cache
from re import _parser  # type: ignore[attr-defined]
from typing import Any

MAX_STEPS = 5_000_000
_STEPS_A_WIDE_RANGE = 4_000
_LAST_ASCII = 127
_CATEGORIES: dict[str, Callable[[str], bool]] = {
    "CATEGORY_DIGIT": str.isnumeric,
    "CATEGORY_SPACE": str.isspace,
    "CATEGORY_WORD": lambda character: character.isalnum() or character == "_",
}
Ways = dict[int, int]
"""This maps each position in the text to the number of ways in which it is reached."""


class TooCostlyError(Exception):
    """The pattern may take too many steps, or has a part whose steps cannot be counted."""


@lru_cache(256)
def parsed(pattern: str, flags: int) -> Any:
    """Returns the parsed form of a pattern, or raises `re.error`."""
    with warnings.catch_warnings(action="ignore"):
        return _parser.parse(pattern, flags)


def steps_to_compile(pattern: str) -> int:
    """Returns the fuel that compiling the pattern costs."""
    steps = 10 + len(pattern) // 2
    if not pattern.isascii() or "\\u" in pattern.lower() or "\\N" in pattern:
        # A range beyond ASCII may be expanded to a table of 65,536 characters.
        steps += pattern.count("-") * _STEPS_A_WIDE_RANGE
    return steps


def depends_on_version(pattern: str, text: str) -> bool:
    r"""Tells whether Pythons differ on this match. Python 3.14 added `\z`, and made `\B` match an empty text."""
    return "\\z" in pattern.replace("\\\\", "") or ("\\B" in pattern and not text)


def _may_accept(opcode: str, argument: Any, character: str) -> bool:
    """Tells whether a node that takes one character may take this one, with or without `re.IGNORECASE`."""
    if not character.isascii():
        return True
    cases = {character.lower(), character.upper()}
    if opcode == "LITERAL":
        return chr(argument) in cases or argument > _LAST_ASCII
    if opcode == "NOT_LITERAL":
        return chr(argument) != character
    if opcode == "RANGE":
        low, high = argument
        return any(low <= ord(case) <= high for case in cases) or high > _LAST_ASCII
    if opcode == "CATEGORY" and str(argument) in _CATEGORIES:
        return _CATEGORIES[str(argument)](character)
    if opcode == "IN":
        first_opcode, _ = argument[0]
        if str(first_opcode) == "NEGATE":
            return not any(str(kind) == "LITERAL" and chr(value) == character for kind, value in argument)
        return any(_may_accept(str(kind), value, character) for kind, value in argument)
    return True


class _StepCounter:
    """This counts the steps of a matcher. Each method takes the ways into a part, and returns the ways out of it."""

    def __init__(self, text: str, spend: Callable[[int], None]) -> None:
        self._text = text
        self._spend = spend
        self.steps = 0

    def sequence(self, nodes: Any, ways: Ways) -> Ways:
        for opcode, argument in nodes:
            self._tally(ways)
            if ways:
                ways = self._node(str(opcode), argument, ways)
        self._tally(ways)
        return ways

    def _tally(self, ways: Ways) -> None:
        self._spend(1 + len(ways) // 8)
        self.steps += sum(ways.values())
        if self.steps > MAX_STEPS:
            raise TooCostlyError

    def _node(self, opcode: str, argument: Any, ways: Ways) -> Ways:
        if opcode in ("LITERAL", "NOT_LITERAL", "ANY", "IN"):
            return self._character(opcode, argument, ways)
        if opcode == "SUBPATTERN":
            return self.sequence(argument[-1], ways)
        if opcode == "ATOMIC_GROUP":
            return self.sequence(argument, ways)
        if opcode == "BRANCH":
            _, alternatives = argument
            return _merged([self.sequence(alternative, ways) for alternative in alternatives])
        if opcode in ("MAX_REPEAT", "MIN_REPEAT", "POSSESSIVE_REPEAT"):
            least, most, body = argument
            return self._repeat(least, most, body, ways)
        if opcode == "AT":
            return ways
        if opcode in ("ASSERT", "ASSERT_NOT"):
            direction, body = argument
            # A look-ahead costs steps and moves nowhere. Of look-behinds, only those of one node are allowed.
            if direction > 0:
                self.sequence(body, ways)
                return ways
            if len(body) == 1:
                return ways
        raise TooCostlyError

    def _character(self, opcode: str, argument: Any, ways: Ways) -> Ways:
        if opcode == "IN":
            self._spend(len(ways) * len(argument) // 4)
        following: Ways = {}
        for position, count in ways.items():
            if position < len(self._text) and _may_accept(opcode, argument, self._text[position]):
                following[position + 1] = count
        return following

    def _repeat(self, least: int, most: int, body: Any, ways: Ways) -> Ways:
        reached = [ways] if least == 0 else []
        # A repetition that takes no character ends the repeat, so there are no more of them than characters.
        most = min(most, len(self._text) + least + 1)
        for repetitions in range(1, most + 1):
            ways = self.sequence(body, ways)
            if not ways:
                break
            if repetitions >= least:
                reached.append(ways)
        return _merged(reached)


def _merged(parts: list[Ways]) -> Ways:
    total: Ways = {}
    for part in parts:
        for position, count in part.items():
            total[position] = total.get(position, 0) + count
    return total


def steps_at_most(pattern: str, flags: int, text: str, spend: Callable[[int], None], *, anchored: bool) -> int | None:
    """Returns a bound on the matcher's steps, or None if there could be too many. A bad pattern raises `re.error`."""
    starts = [0] if anchored else range(len(text) + 1)
    counter = _StepCounter(text, spend)
    try:
        counter.sequence(parsed(pattern, flags), dict.fromkeys(starts, 1))
    except TooCostlyError:
        return None
    return counter.steps


@lru_cache(256)
def compiled(pattern: str, flags: int) -> re.Pattern[str]:
    with warnings.catch_warnings(action="ignore"):
        return re.compile(pattern, flags)
