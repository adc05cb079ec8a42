"""Making lists, tuples, dictionaries and sets, and their methods."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from wheelcheck.interpreter.language import containers
from wheelcheck.interpreter.language.classes import DICT, FROZENSET, LIST, SET, TUPLE, method
from wheelcheck.interpreter.language.containers import blur, find, or_else, same_item, set_of, store_item
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.primitives.plain import NotPlainError, by_host, to_plain
from wheelcheck.interpreter.language.protocols import exact, for_item, items, pairs, truth
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.store import may_be_absent
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Bound,
    Builtin,
    Choice,
    Dict,
    List,
    Set,
    Slot,
    Takes,
    Unknown,
    Value,
    unknown,
    unwrapped,
    value_of,
)
from wheelcheck.interpreter.stdlib.scalars import as_instance

T = TypeVar("T")
ANYTHING = Takes.ANYTHING


def _as(rt: Runtime, kind: type[T], value: Value) -> T:
    inner = unwrapped(value)
    return inner if isinstance(inner, kind) else fail(rt, TypeError)


def ordered(rt: Runtime, values: Value, key: Value = None, reverse: Value = False) -> list[Slot] | None:
    """None if the order is not known."""
    slots = list(items(rt, values))
    keys = [value_of(slot if key is None else for_item(rt, slot, lambda item: rt.call(key, [item]))) for slot in slots]
    descending = truth(rt, reverse)
    if len(slots) < 2:
        return slots
    try:
        to_plain(rt, tuple(keys))
    except NotPlainError:
        return None

    def order(plain: tuple[str, ...]) -> list[int]:
        return sorted(range(len(plain)), key=plain.__getitem__, reverse=descending is True)

    positions = by_host(rt, order, tuple(keys))
    if type(positions) is not List or not isinstance(descending, bool):
        return None
    return [slots[position] for position in positions.items if isinstance(position, int)]


# Lists and tuples.

method(LIST, "__new__", takes=ANYTHING)(lambda rt, cls, *args, **keywords: as_instance(cls, LIST, List()))
method(TUPLE, "__new__", takes=ANYTHING)(lambda rt, cls, values=(): as_instance(cls, TUPLE, tuple(items(rt, values))))
method(LIST, "copy")(lambda rt, self: List(items(rt, self)))


@method(LIST, "extend", "__init__", takes=ANYTHING)
def _extend(rt: Runtime, self: Value, values: Value = ()) -> Value:
    sequence, new = _as(rt, List, self), list(items(rt, values))
    rt.store.splice(sequence, len(sequence.items), len(sequence.items), new)
    return None


method(LIST, "append", takes=ANYTHING)(lambda rt, self, value: _extend(rt, self, (value,)))


@method(LIST, "insert", takes=Takes.UNKNOWN)
def _insert(rt: Runtime, self: Value, index: Value, value: Value) -> Value:
    sequence = _as(rt, List, self)
    rt.spend(len(sequence.items) // 16)
    if isinstance(index, int) and (index == 0 or not any(map(may_be_absent, sequence.items))):
        start = slice(index, None).indices(len(sequence.items))[0]
        rt.store.splice(sequence, start, start, [value])
    else:
        # Only the order is unknown, and that rarely decides anything.
        _extend(rt, self, (value,))
    return None


@method(LIST, "pop", takes=Takes.UNKNOWN)
def _pop(rt: Runtime, self: Value, index: Value = -1) -> Value:
    sequence = _as(rt, List, self)
    value = containers.own_item(rt, sequence, index)
    there = [n for n, slot in enumerate(sequence.items) if rt.store.settle(slot) is not ABSENT]
    rt.spend(len(there) // 16)
    if isinstance(index, int) and there and not any(may_be_absent(rt.store.settle(sequence.items[n])) for n in there):
        rt.store.splice(sequence, there[index], there[index] + 1, [])
    else:
        blur(rt, sequence, unknown(index, value))
    return value


@method(LIST, "remove", takes=ANYTHING)
def _remove(rt: Runtime, self: Value, value: Value) -> Value:
    sequence, doubtful = _as(rt, List, self), False
    for position, slot in (
        reversed(list(enumerate(sequence.items))) if type(value) is Unknown else enumerate(sequence.items)
    ):
        same = rt.store.condition(same_item(rt, rt.store.settle(slot), value))
        rt.flow.when(same, partial(rt.store.splice, sequence, position, position + 1, []))
        if same is True:
            return None
        doubtful = doubtful or same is not False
    return None if doubtful else fail(rt, ValueError)


@method(LIST, "clear")
def _clear_list(rt: Runtime, self: Value) -> Value:
    sequence = _as(rt, List, self)
    rt.store.splice(sequence, 0, len(sequence.items), [])
    return None


@method(LIST, "reverse")
def _reverse(rt: Runtime, self: Value) -> Value:
    sequence = _as(rt, List, self)
    rt.store.splice(sequence, 0, len(sequence.items), list(items(rt, sequence))[::-1])
    return None


@method(LIST, "sort", takes=ANYTHING)
def sort(rt: Runtime, self: Value, *, key: Value = None, reverse: Value = False) -> Value:
    sequence = _as(rt, List, self)
    if (slots := ordered(rt, sequence, key, reverse)) is None:
        blur(rt, sequence, unknown(*sequence.items, key, reason="the order of a list"))
    else:
        rt.store.splice(sequence, 0, len(sequence.items), slots)
    return None


def _searching(answer: Callable[[list[bool]], int | None]) -> Callable[..., Value]:
    def search(rt: Runtime, self: Value, value: Value) -> Value:
        values = exact(rt, self)
        if isinstance(values, Unknown):
            return values
        tests = [same_item(rt, item, value) for item in values]
        if not all(isinstance(test, bool) for test in tests):
            return unknown(*tests)
        return fail(rt, ValueError) if (result := answer([test is True for test in tests])) is None else result

    return search


for _cls in (LIST, TUPLE):
    method(_cls, "count")(_searching(sum))
    method(_cls, "index")(_searching(lambda tests: tests.index(True) if True in tests else None))

# Dictionaries.

method(DICT, "__new__", takes=ANYTHING)(lambda rt, cls, /, *args, **keywords: as_instance(cls, DICT, Dict()))
method(DICT, "keys")(lambda rt, self: List(key for key, _ in pairs(rt, _as(rt, Dict, self))))
method(DICT, "values")(lambda rt, self: List(value for _, value in pairs(rt, _as(rt, Dict, self))))
method(DICT, "copy")(lambda rt, self: rt.call(DICT, [_as(rt, Dict, self)]))
method(DICT, "__getitem__", takes=Takes.UNKNOWN)(containers.own_item)
method(DICT, "__contains__", takes=Takes.UNKNOWN)(lambda rt, self, key: containers.contains(rt, unwrapped(self), key))


@method(DICT, "__setitem__", takes=ANYTHING)
def _set_item(rt: Runtime, self: Value, key: Value, value: Value) -> Value:
    store_item(rt, _as(rt, Dict, self), key, value)
    return None


@method(DICT, "update", "__init__", takes=ANYTHING)
def _update(rt: Runtime, self: Value, source: Value = (), /, **keywords: Value) -> Value:
    table = _as(rt, Dict, self)
    containers.update(rt, table, source)
    containers.update(rt, table, Dict(dict(keywords.items())))
    return None


@method(DICT, "items")
def _items(rt: Runtime, self: Value) -> Value:
    def couple(key: Slot, value: Slot) -> Slot:
        return Choice(key.doubt, (key.yes, value_of(value)), ABSENT) if type(key) is Choice else (key, value)

    return List(couple(*pair) for pair in pairs(rt, _as(rt, Dict, self)))


@method(DICT, "get", takes=ANYTHING)
def _get(rt: Runtime, self: Value, key: Value, default: Value = None) -> Value:
    return or_else(rt, find(rt, _as(rt, Dict, self), key), lambda: default)


@method(DICT, "setdefault", takes=ANYTHING)
def _set_default(rt: Runtime, self: Value, key: Value, default: Value = None) -> Value:
    return or_else(rt, find(rt, _as(rt, Dict, self), key), lambda: _set_item(rt, self, key, default) or default)


@method(DICT, "pop", takes=ANYTHING)
def _pop_key(rt: Runtime, self: Value, key: Value, *default: Value) -> Value:
    table = _as(rt, Dict, self)
    value = or_else(rt, find(rt, table, key), lambda: default[0] if default else fail(rt, KeyError, key))
    store_item(rt, table, key, ABSENT)
    return value


def _clear(rt: Runtime, table: Dict) -> None:
    for key in list(table.entries):
        rt.store.put(table, key, ABSENT)


method(DICT, "clear")(lambda rt, self: _clear(rt, _as(rt, Dict, self)))


def _from_keys(rt: Runtime, keys: Value, value: Value = None) -> Value:
    table = Dict()
    for key in items(rt, keys):
        store_item(rt, table, key, value)
    return table


DICT.attrs.entries["fromkeys"] = Bound(Builtin("fromkeys", _from_keys, ANYTHING))

# Sets.

method(SET, "__new__", takes=ANYTHING)(lambda rt, cls, *args: as_instance(cls, SET, Set()))
method(SET, "clear")(lambda rt, self: _clear(rt, _as(rt, Set, self).members))
method(SET, "add", takes=ANYTHING)(lambda rt, self, value: store_item(rt, _as(rt, Set, self).members, value, True))
method(SET, "discard", takes=ANYTHING)(
    lambda rt, self, value: store_item(rt, _as(rt, Set, self).members, value, ABSENT)
)
method(SET, "remove", takes=ANYTHING)(lambda rt, self, value: _pop_key(rt, _as(rt, Set, self).members, value) and None)


@method(FROZENSET, "__new__", takes=ANYTHING)
def _new_frozen(rt: Runtime, cls: Value, values: Value = ()) -> Value:
    return as_instance(cls, FROZENSET, set_of(rt, items(rt, values), frozen=True))


@method(SET, "update", "__init__", takes=ANYTHING)
def _add_all(rt: Runtime, self: Value, *sources: Value) -> Value:
    for member in [member for source in sources for member in items(rt, source)]:
        store_item(rt, _as(rt, Set, self).members, member, True)
    return None


def _union(rt: Runtime, self: Value, *others: Value) -> Value:
    return set_of(
        rt, [member for source in (self, *others) for member in items(rt, source)], frozen=_as(rt, Set, self).frozen
    )


def _compared(name: str, rt: Runtime, self: Value, other: Value) -> Value:
    return by_host(rt, lambda ours, theirs: operator.methodcaller(name, theirs)(ours), self, tuple(items(rt, other)))


for _cls in (SET, FROZENSET):
    method(_cls, "union", "copy", takes=ANYTHING)(_union)
    for _name in ("difference", "intersection", "isdisjoint", "issubset", "issuperset"):
        method(_cls, _name)(partial(_compared, _name))
