"""Values to plain data and back, and host functions on that data."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import PurePath

from wheelcheck.interpreter.language.errors import fail, may_raise
from wheelcheck.interpreter.language.flow import OutOfFuelError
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

MAX_LENGTH = 1 << 20
_BYTES_A_STEP = 64
_MAX_NESTING = 64
_REAL_ERRORS = (KeyError, IndexError, UnicodeDecodeError, ValueError, ZeroDivisionError, OverflowError, TypeError)


class NotPlainError(Exception):
    def __init__(self, why: Unknown) -> None:
        self.why = why


def afford(rt: Runtime, size: int) -> None:
    """Pay for a result of so many bytes, before it is made."""
    if size > MAX_LENGTH:
        raise OutOfFuelError
    rt.spend(size // _BYTES_A_STEP)


def to_plain(rt: Runtime, slot: Slot, depth: int = 0, *, exactly: bool = False) -> object:
    """A copy that holds nothing of the interpreter's. `exactly` refuses what only derives from a plain type."""
    slot = rt.store.settle(slot)
    rt.spend(1 + (len(slot) // _BYTES_A_STEP if isinstance(slot, str | bytes) else 0))
    if type(slot) in SCALARS:
        return slot
    if depth > _MAX_NESTING:
        raise NotPlainError(Unknown("data that is nested too deeply"))

    def inner(item: Slot) -> object:
        return to_plain(rt, item, depth + 1, exactly=exactly)

    if isinstance(slot, tuple | List):
        items = slot.items if isinstance(slot, List) else slot
        copies = [inner(item) for item in items if rt.store.settle(item) is not ABSENT]
        return copies if isinstance(slot, List) else tuple(copies)
    if isinstance(slot, Dict | Set):
        table = slot.members if isinstance(slot, Set) else slot
        if OTHERS in table.entries:
            raise NotPlainError(unknown(table.entries[OTHERS]))
        pairs = {inner(k): inner(v) for k, v in table.entries.items() if rt.store.settle(v) is not ABSENT}
        if isinstance(slot, Set) and exactly and len(pairs) > 1:
            raise NotPlainError(Unknown("the order of a set"))
        return pairs if isinstance(slot, Dict) else frozenset(pairs) if slot.frozen else set(pairs)
    if isinstance(slot, Instance) and not exactly and slot.wrapped is not ABSENT:
        return inner(slot.wrapped)
    if isinstance(slot, Instance) and not exactly and isinstance(slot.payload, PurePath):
        return slot.payload
    raise NotPlainError(
        unknown(slot) if isinstance(slot, Unknown | Choice) else Unknown("an object that is not modelled")
    )


def from_plain(rt: Runtime, data: object) -> Value:
    rt.spend(1)
    if isinstance(data, str | bytes):
        afford(rt, len(data))
        return data
    if data is None or isinstance(data, int | float | range | slice):
        return data
    if isinstance(data, tuple | list):
        items = [from_plain(rt, item) for item in data]
        return List(items) if isinstance(data, list) else tuple(items)
    if isinstance(data, dict):
        return Dict({from_plain(rt, key): from_plain(rt, item) for key, item in data.items()})
    if isinstance(data, set | frozenset):
        members = Set(frozen=isinstance(data, frozenset))
        members.members.entries.update((from_plain(rt, item), True) for item in sorted(data, key=repr))
        return members
    return Unknown(f"a value of the type {type(data).__name__}")


def by_host(rt: Runtime, function: Callable[..., object], *args: Slot, keywords: Keywords | None = None) -> Value:
    """An error that the function raises is one that the real program would meet."""
    try:
        plain = [to_plain(rt, arg) for arg in args]
        named = {name: to_plain(rt, arg) for name, arg in keywords.items()} if keywords else {}
    except NotPlainError as error:
        may_raise(rt, error.why)
        return error.why
    try:
        result = function(*plain, **named)
    except _REAL_ERRORS as error:
        kind = next(kind for kind in _REAL_ERRORS if isinstance(error, kind))
    except RecursionError:
        raise OutOfFuelError from None
    else:
        return from_plain(rt, result)
    return fail(rt, kind, Unknown("the text of an error"))
