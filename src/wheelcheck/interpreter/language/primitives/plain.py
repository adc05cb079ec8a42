"""This module converts values to plain data and back, so that functions of the host can be applied to them.

Plain data is made of the host's own scalars, tuples, lists, dictionaries, sets and pure paths.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import PurePath

from wheelcheck.interpreter.language.errors import fail, may_raise
from wheelcheck.interpreter.language.flow import OutOfFuelError
from wheelcheck.interpreter.language.limits import MAX_DEPTH, pay_for_text, too_large, within_limits
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    ABSENT,
    OTHERS,
    SCALARS,
    Choice,
    Dict,
    Instance,
    Keywords,
    List,
    Set,
    Slot,
    Unknown,
    Value,
    unknown,
)

_PAIRS_A_STEP = 256
_MAX_STEPS_A_CALL = 100_000
_REAL_ERRORS = (KeyError, IndexError, UnicodeDecodeError, ValueError, ZeroDivisionError, OverflowError, TypeError)
"""The program would meet these errors too. A subclass stands before its base."""


class NotPlainError(Exception):
    """A value has no plain form. `why` is an unknown that can stand for any result computed from it."""

    def __init__(self, why: Unknown) -> None:
        self.why = why


def pay_for_pairs(rt: Runtime, pairs: int) -> bool:
    """Pays for work on so many pairs of characters or items. Returns False if that is too much for one call."""
    steps = pairs // _PAIRS_A_STEP
    if steps > _MAX_STEPS_A_CALL:
        return False
    rt.spend(steps)
    return True


def _size(data: object) -> int:
    if isinstance(data, str | bytes | tuple | list | set | frozenset | dict):
        return len(data)
    return 1


def to_plain(rt: Runtime, slot: Slot, depth: int = 0, *, exactly: bool = False) -> object:
    """Returns a plain copy of a value, or raises `NotPlainError`.

    With `exactly`, the copy must also have the same `repr`. That rules out subclasses, paths and the order of a set.
    """
    slot = rt.store.settle(slot)
    rt.spend(1)
    if isinstance(slot, str | bytes):
        pay_for_text(rt, len(slot))
    if type(slot) in SCALARS:
        return slot
    if depth > MAX_DEPTH:
        raise NotPlainError(Unknown("data that is nested too deeply"))

    def copied(item: Slot) -> object:
        return to_plain(rt, item, depth + 1, exactly=exactly)

    if isinstance(slot, tuple | List):
        items = slot.items if isinstance(slot, List) else slot
        copies = [copied(item) for item in items if rt.store.settle(item) is not ABSENT]
        return copies if isinstance(slot, List) else tuple(copies)
    if isinstance(slot, Dict | Set):
        table = slot.members if isinstance(slot, Set) else slot
        if OTHERS in table.entries:
            raise NotPlainError(unknown(table.entries[OTHERS]))
        entries = {}
        for key, value in table.entries.items():
            if rt.store.settle(value) is not ABSENT:
                plain_key = copied(key)
                entries[plain_key] = copied(value)
        if isinstance(slot, Dict):
            return entries
        if exactly and len(entries) > 1:
            raise NotPlainError(Unknown("the order of a set"))
        return frozenset(entries) if slot.frozen else set(entries)
    if isinstance(slot, Instance) and not exactly:
        if slot.wrapped is not ABSENT:
            return copied(slot.wrapped)
        if isinstance(slot.payload, PurePath):
            return slot.payload
    if isinstance(slot, Unknown | Choice):
        raise NotPlainError(unknown(slot))
    raise NotPlainError(Unknown("an object that is not modelled"))


def from_plain(rt: Runtime, data: object) -> Value:
    """Returns the value for some plain data. Any other object of the host becomes an unknown."""
    rt.spend(1)
    if isinstance(data, str | bytes):
        pay_for_text(rt, len(data))
    if data is None or isinstance(data, str | bytes | int | float | range | slice):
        return within_limits(rt, data)
    if isinstance(data, tuple | list):
        items = [from_plain(rt, item) for item in data]
        return List(items) if isinstance(data, list) else tuple(items)
    if isinstance(data, dict):
        return Dict({from_plain(rt, key): from_plain(rt, item) for key, item in data.items()})
    if isinstance(data, set | frozenset):
        result = Set(frozen=isinstance(data, frozenset))
        # Sorting keeps the host's hash seed out of the verdict.
        for item in sorted(data, key=repr):
            result.members.entries[from_plain(rt, item)] = True
        return result
    return Unknown(f"a value of the type {type(data).__name__}")


def by_host(rt: Runtime, function: Callable[..., object], *args: Slot, keywords: Keywords | None = None) -> Value:
    """Calls a function of the host on plain copies of the arguments. Its errors are raised in the program."""
    try:
        plain = [to_plain(rt, arg) for arg in args]
        named = {name: to_plain(rt, arg) for name, arg in keywords.items()} if keywords else {}
    except NotPlainError as error:
        may_raise(rt, error.why)
        return error.why
    if len(plain) + len(named) > 1:
        # The worst of these functions compare each part of one operand with each part of another, as `strip` does.
        sizes = sorted(map(_size, [*plain, *named.values()]))
        if not pay_for_pairs(rt, sizes[-1] * sizes[-2]):
            return too_large()
    try:
        result = function(*plain, **named)
    except _REAL_ERRORS as error:
        kinds = [kind for kind in _REAL_ERRORS if isinstance(error, kind)]
    except RecursionError:
        raise OutOfFuelError from None
    else:
        return from_plain(rt, result)
    return fail(rt, kinds[0], Unknown("the text of an error"))
