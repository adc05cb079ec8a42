"""This module models the constructors and methods of lists, tuples, dictionaries and sets.

An item may be present only under a doubt. After `if unknown: names.append("b")`, the list holds a choice between "b"
and `ABSENT`, so the positions of later items are not known. A method that depends on positions checks for that first.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import partial
from typing import TypeVar

from wheelcheck.interpreter.language import containers
from wheelcheck.interpreter.language.classes import DICT, FROZENSET, LIST, SET, TUPLE, method
from wheelcheck.interpreter.language.containers import find, forget_items, or_else, same_item, set_of, store_item
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.primitives.plain import NotPlainError, by_host, to_plain
from wheelcheck.interpreter.language.protocols import all_items, for_item, items, pairs, truth
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.store import may_be_absent
from wheelcheck.interpreter.language.values import (
    ABSENT,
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
from wheelcheck.interpreter.stdlib.exports import static_method
from wheelcheck.interpreter.stdlib.scalars import as_instance

T = TypeVar("T")
ANYTHING = Takes.ANYTHING
_ITEMS_PER_STEP = 16


def _expect(rt: Runtime, kind: type[T], value: Value) -> T:
    """Return the container that a value is or derives from. Any other value raises TypeError in the program."""
    inner = unwrapped(value)
    if not isinstance(inner, kind):
        fail(rt, TypeError)
    return inner


def sorted_items(rt: Runtime, values: Value, key: Value = None, reverse: Value = False) -> list[Slot] | None:
    """Return the items in the order that `sorted` gives, or None if that order is not known."""
    slots = list(items(rt, values))
    keys = []
    for slot in slots:
        if key is not None:
            slot = for_item(rt, slot, lambda item: rt.call(key, [item]))
        keys.append(value_of(slot))
    descending = truth(rt, reverse)
    if len(slots) < 2:
        return slots
    try:
        to_plain(rt, tuple(keys))
    except NotPlainError:
        return None

    def sorted_positions(plain_keys: tuple[str, ...]) -> list[int]:
        return sorted(range(len(plain_keys)), key=plain_keys.__getitem__, reverse=descending is True)

    positions = by_host(rt, sorted_positions, tuple(keys))
    if type(positions) is not List or not isinstance(descending, bool):
        return None
    return [slots[position] for position in positions.items if isinstance(position, int)]


# Lists and tuples.

method(LIST, "__new__", takes=ANYTHING)(lambda rt, cls, *args, **keywords: as_instance(cls, LIST, List()))
method(TUPLE, "__new__", takes=ANYTHING)(lambda rt, cls, values=(): as_instance(cls, TUPLE, tuple(items(rt, values))))
method(LIST, "copy")(lambda rt, self: List(items(rt, self)))


@method(LIST, "extend", "__init__", takes=ANYTHING)
def _extend(rt: Runtime, self: Value, values: Value = ()) -> Value:
    sequence = _expect(rt, List, self)
    added = list(items(rt, values))
    end = len(sequence.items)
    rt.store.splice(sequence, end, end, added)
    return None


method(LIST, "append", takes=ANYTHING)(lambda rt, self, value: _extend(rt, self, (value,)))


@method(LIST, "insert", takes=Takes.UNKNOWN)
def _insert(rt: Runtime, self: Value, index: Value, value: Value) -> Value:
    sequence = _expect(rt, List, self)
    rt.spend(len(sequence.items) // _ITEMS_PER_STEP)
    if isinstance(index, int) and (index == 0 or not any(map(may_be_absent, sequence.items))):
        # A slice treats a negative index, or one past the end, as `insert` does.
        position, _, _ = slice(index, None).indices(len(sequence.items))
        rt.store.splice(sequence, position, position, [value])
    else:
        # Only the order is unknown, and that rarely decides anything.
        _extend(rt, self, (value,))
    return None


@method(LIST, "pop", takes=Takes.UNKNOWN)
def _pop(rt: Runtime, self: Value, index: Value = -1) -> Value:
    sequence = _expect(rt, List, self)
    value = containers.own_item(rt, sequence, index)
    settled = [rt.store.settle(slot) for slot in sequence.items]
    positions = [position for position, slot in enumerate(settled) if slot is not ABSENT]
    rt.spend(len(positions) // _ITEMS_PER_STEP)
    length_is_known = not any(may_be_absent(settled[position]) for position in positions)
    if isinstance(index, int) and positions and length_is_known:
        rt.store.splice(sequence, positions[index], positions[index] + 1, [])
    else:
        forget_items(rt, sequence, unknown(index, value))
    return value


@method(LIST, "remove", takes=ANYTHING)
def _remove(rt: Runtime, self: Value, value: Value) -> Value:
    sequence = _expect(rt, List, self)
    candidates: Iterable[tuple[int, Slot]] = enumerate(sequence.items)
    if type(value) is Unknown:
        # Any item may be the one. Going backwards keeps the positions of those that are still to be tried.
        candidates = reversed(list(candidates))
    may_have_matched = False
    for position, slot in candidates:
        is_match = rt.store.condition(same_item(rt, rt.store.settle(slot), value))
        rt.flow.when(is_match, partial(rt.store.splice, sequence, position, position + 1, []))
        if is_match is True:
            return None
        if is_match is not False:
            may_have_matched = True
    if not may_have_matched:
        fail(rt, ValueError)
    return None


@method(LIST, "clear")
def _clear_list(rt: Runtime, self: Value) -> Value:
    sequence = _expect(rt, List, self)
    rt.store.splice(sequence, 0, len(sequence.items), [])
    return None


@method(LIST, "reverse")
def _reverse(rt: Runtime, self: Value) -> Value:
    sequence = _expect(rt, List, self)
    rt.store.splice(sequence, 0, len(sequence.items), list(items(rt, sequence))[::-1])
    return None


@method(LIST, "sort", takes=ANYTHING)
def sort(rt: Runtime, self: Value, *, key: Value = None, reverse: Value = False) -> Value:
    sequence = _expect(rt, List, self)
    slots = sorted_items(rt, sequence, key, reverse)
    if slots is None:
        forget_items(rt, sequence, unknown(*sequence.items, key, reason="the order of a list"))
    else:
        rt.store.splice(sequence, 0, len(sequence.items), slots)
    return None


def _equal_items(rt: Runtime, sequence: Value, value: Value) -> list[bool] | Unknown:
    """Return, for each item, whether it equals the value. The result is unknown if any answer is."""
    candidates = all_items(rt, sequence)
    if isinstance(candidates, Unknown):
        return candidates
    answers = [same_item(rt, item, value) for item in candidates]
    if not all(isinstance(answer, bool) for answer in answers):
        return unknown(*answers)
    return [answer is True for answer in answers]


@method(LIST, "count")
@method(TUPLE, "count")
def _count(rt: Runtime, self: Value, value: Value) -> Value:
    matches = _equal_items(rt, self, value)
    if isinstance(matches, Unknown):
        return matches
    return matches.count(True)


@method(LIST, "index")
@method(TUPLE, "index")
def _index(rt: Runtime, self: Value, value: Value) -> Value:
    matches = _equal_items(rt, self, value)
    if isinstance(matches, Unknown):
        return matches
    if True not in matches:
        fail(rt, ValueError)
    return matches.index(True)


# Dictionaries.

method(DICT, "__new__", takes=ANYTHING)(lambda rt, cls, /, *args, **keywords: as_instance(cls, DICT, Dict()))
method(DICT, "keys")(lambda rt, self: List(key for key, _ in pairs(rt, _expect(rt, Dict, self))))
method(DICT, "values")(lambda rt, self: List(value for _, value in pairs(rt, _expect(rt, Dict, self))))
method(DICT, "copy")(lambda rt, self: rt.call(DICT, [_expect(rt, Dict, self)]))
method(DICT, "__getitem__", takes=Takes.UNKNOWN)(containers.own_item)
method(DICT, "__contains__", takes=Takes.UNKNOWN)(lambda rt, self, key: containers.contains(rt, unwrapped(self), key))


@method(DICT, "__setitem__", takes=ANYTHING)
def _set_item(rt: Runtime, self: Value, key: Value, value: Value) -> Value:
    store_item(rt, _expect(rt, Dict, self), key, value)
    return None


@method(DICT, "update", "__init__", takes=ANYTHING)
def _update(rt: Runtime, self: Value, source: Value = (), /, **keywords: Value) -> Value:
    table = _expect(rt, Dict, self)
    containers.update(rt, table, source)
    containers.update(rt, table, Dict(dict(keywords.items())))
    return None


@method(DICT, "items")
def _items(rt: Runtime, self: Value) -> Value:
    rows: list[Slot] = []
    for key, value in pairs(rt, _expect(rt, Dict, self)):
        if type(key) is Choice:
            # The key is there only under a doubt, and so is the whole pair.
            rows.append(Choice(key.doubt, (key.yes, value_of(value)), ABSENT))
        else:
            rows.append((key, value))
    return List(rows)


@method(DICT, "get", takes=ANYTHING)
def _get(rt: Runtime, self: Value, key: Value, default: Value = None) -> Value:
    return or_else(rt, find(rt, _expect(rt, Dict, self), key), lambda: default)


@method(DICT, "setdefault", takes=ANYTHING)
def _set_default(rt: Runtime, self: Value, key: Value, default: Value = None) -> Value:
    def store_default() -> Value:
        _set_item(rt, self, key, default)
        return default

    return or_else(rt, find(rt, _expect(rt, Dict, self), key), store_default)


@method(DICT, "pop", takes=ANYTHING)
def _pop_key(rt: Runtime, self: Value, key: Value, *default: Value) -> Value:
    def if_missing() -> Value:
        if not default:
            fail(rt, KeyError, key)
        return default[0]

    table = _expect(rt, Dict, self)
    value = or_else(rt, find(rt, table, key), if_missing)
    store_item(rt, table, key, ABSENT)
    return value


def _clear(rt: Runtime, table: Dict) -> None:
    for key in list(table.entries):
        rt.store.put(table, key, ABSENT)


method(DICT, "clear")(lambda rt, self: _clear(rt, _expect(rt, Dict, self)))


@static_method(DICT, "fromkeys", takes=ANYTHING)
def _from_keys(rt: Runtime, keys: Value, value: Value = None) -> Value:
    table = Dict()
    for key in items(rt, keys):
        store_item(rt, table, key, value)
    return table


# Sets. The members of a set are the keys of a dictionary.


def _members(rt: Runtime, value: Value) -> Dict:
    return _expect(rt, Set, value).members


method(SET, "__new__", takes=ANYTHING)(lambda rt, cls, *args: as_instance(cls, SET, Set()))
method(SET, "clear")(lambda rt, self: _clear(rt, _members(rt, self)))
method(SET, "add", takes=ANYTHING)(lambda rt, self, value: store_item(rt, _members(rt, self), value, True))
method(SET, "discard", takes=ANYTHING)(lambda rt, self, value: store_item(rt, _members(rt, self), value, ABSENT))


@method(SET, "remove", takes=ANYTHING)
def _remove_member(rt: Runtime, self: Value, value: Value) -> Value:
    _pop_key(rt, _members(rt, self), value)
    return None


@method(FROZENSET, "__new__", takes=ANYTHING)
def _new_frozenset(rt: Runtime, cls: Value, values: Value = ()) -> Value:
    return as_instance(cls, FROZENSET, set_of(rt, items(rt, values), frozen=True))


def _items_of_all(rt: Runtime, *sources: Value) -> list[Slot]:
    slots: list[Slot] = []
    for source in sources:
        slots += items(rt, source)
    return slots


@method(SET, "update", "__init__", takes=ANYTHING)
def _add_all(rt: Runtime, self: Value, *sources: Value) -> Value:
    for member in _items_of_all(rt, *sources):
        store_item(rt, _members(rt, self), member, True)
    return None


@method(SET, "union", "copy", takes=ANYTHING)
@method(FROZENSET, "union", "copy", takes=ANYTHING)
def _union(rt: Runtime, self: Value, *others: Value) -> Value:
    return set_of(rt, _items_of_all(rt, self, *others), frozen=_expect(rt, Set, self).frozen)


def _host_set_method(name: str, rt: Runtime, self: Value, other: Value) -> Value:
    """Call the host's set method of this name on copies of both operands."""
    return by_host(rt, lambda ours, theirs: operator.methodcaller(name, theirs)(ours), self, tuple(items(rt, other)))


for _name in ("difference", "intersection", "isdisjoint", "issubset", "issuperset"):
    method(SET, _name)(partial(_host_set_method, _name))
    method(FROZENSET, _name)(partial(_host_set_method, _name))
