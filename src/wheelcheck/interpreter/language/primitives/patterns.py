"""The most work that a regular expression can do on a text, judged from its parsed form before it runs.

A backtracking matcher tries every way to reach each position. Those ways are counted here, which takes polynomial time
however many there are. Where a test is not understood, it is taken to pass, so the count is never too low.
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
_CATEGORIES = {"CATEGORY_DIGIT": str.isnumeric, "CATEGORY_SPACE": str.isspace}
Ways = dict[int, int]
"""In how many ways each position is reached."""


class TooCostlyError(Exception):
    pass


@lru_cache(256)
def parsed(pattern: str, flags: int) -> Any:
    """Raises `re.error`."""
    with warnings.catch_warnings(action="ignore"):
        return _parser.parse(pattern, flags)


def steps_to_compile(pattern: str) -> int:
    """A range beyond ASCII may be expanded to a table of 65,536 characters."""
    has_wide_characters = not pattern.isascii() or "\\u" in pattern.lower() or "\\N" in pattern
    return 10 + len(pattern) // 2 + (pattern.count("-") * _STEPS_A_WIDE_RANGE if has_wide_characters else 0)


def depends_on_version(pattern: str, text: str) -> bool:
    r"""Python 3.14 added `\z`, and made `\B` match an empty text."""
    return "\\z" in pattern.replace("\\\\", "") or ("\\B" in pattern and not text)


def _accepts(name: str, argument: Any, character: str) -> bool:
    forms = {character, character.lower(), character.upper()}
    if not character.isascii():
        return True
    if name == "LITERAL":
        return chr(argument) in forms or argument > 127
    if name == "NOT_LITERAL":
        return chr(argument) != character
    if name == "RANGE":
        return any(argument[0] <= ord(form) <= argument[1] for form in forms) or argument[1] > 127
    if name == "CATEGORY" and str(argument) == "CATEGORY_WORD":
        return character.isalnum() or character == "_"
    if name == "CATEGORY":
        return _CATEGORIES.get(str(argument), bool)(character)
    if name == "IN" and str(argument[0][0]) == "NEGATE":
        return not any(str(kind) == "LITERAL" and chr(value) == character for kind, value in argument)
    return name != "IN" or any(_accepts(str(kind), value, character) for kind, value in argument)


class _Count:
    def __init__(self, text: str, spend: Callable[[int], None]) -> None:
        self._text, self._spend = text, spend
        self.steps = 0

    def sequence(self, nodes: Any, ways: Ways) -> Ways:
        for kind, argument in nodes:
            self._tally(ways)
            ways = self._node(str(kind), argument, ways) if ways else ways
        self._tally(ways)
        return ways

    def _tally(self, ways: Ways) -> None:
        self._spend(1 + len(ways) // 8)
        self.steps += sum(ways.values())
        if self.steps > MAX_STEPS:
            raise TooCostlyError

    def _node(self, name: str, argument: Any, ways: Ways) -> Ways:
        text = self._text
        if name in ("LITERAL", "NOT_LITERAL", "ANY", "IN"):
            self._spend(len(ways) * len(argument) // 4 if name == "IN" else 0)
            return {at + 1: n for at, n in ways.items() if at < len(text) and _accepts(name, argument, text[at])}
        if name in ("SUBPATTERN", "ATOMIC_GROUP"):
            return self.sequence(argument[-1] if name == "SUBPATTERN" else argument, ways)
        if name == "BRANCH":
            return _merged(*(self.sequence(option, ways) for option in argument[1]))
        if name.endswith("_REPEAT"):
            return self._repeat(argument[0], argument[1], argument[2], ways)
        if name in ("ASSERT", "ASSERT_NOT") and argument[0] > 0:
            self.sequence(argument[1], ways)
            return ways
        if name == "AT" or (name in ("ASSERT", "ASSERT_NOT") and len(argument[1]) == 1):
            return ways
        raise TooCostlyError

    def _repeat(self, least: int, most: int, body: Any, ways: Ways) -> Ways:
        reached = [ways] if least == 0 else []
        # A round that takes no character ends the repeat, so there are no more rounds than characters.
        for rounds in range(1, min(most, len(self._text) + least + 1) + 1):
            if not (ways := self.sequence(body, ways)):
                break
            reached += [ways] if rounds >= least else []
        return _merged(*reached)


def _merged(*parts: Ways) -> Ways:
    total: Ways = {}
    for part in parts:
        for at, count in part.items():
            total[at] = total.get(at, 0) + count
    return total


def steps_at_most(pattern: str, flags: int, text: str, spend: Callable[[int], None], *, anchored: bool) -> int | None:
    """None if there could be too many. Raises `re.error`."""
    count = _Count(text, spend)
    try:
        count.sequence(parsed(pattern, flags), dict.fromkeys(range(1 if anchored else len(text) + 1), 1))
    except TooCostlyError:
        return None
    return count.steps


@lru_cache(256)
def compiled(pattern: str, flags: int) -> re.Pattern[str]:
    with warnings.catch_warnings(action="ignore"):
        return re.compile(pattern, flags)
