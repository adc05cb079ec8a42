"""This module reads and writes the items of lists, tuples, dictionaries and sets, and tests equality and membership."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial

from wheelcheck.interpreter.language.classes import class_of
from wheelcheck.interpreter.language.errors import fail, may_raise
from wheelcheck.interpreter.language.limits import pay_for_text, within_limits
from wheelcheck.interpreter.language.primitives.plain import by_host
from wheelcheck.interpreter.language.protocols import (
    all_items,
    as_value,
    each,
    for_item,
    fork,
    items,
    pairs,
    special_method,
    summary_item,
    truth,
)
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.store import may_be_absent
from wheelcheck.interpreter.language.values import (
    ABSENT,
    NOT_IMPLEMENTED,
    SCALARS,
    Bound,
    Choice,
    Class,
    Dict,
    Instance,
    List,
    Set,
    Slot,
    Unknown,
    Value,
    unknown,
    unwrapped,
    value_of,
)
from wheelcheck.loader.doubts import Doubt

_MAX_ITEMS_KEPT_BY_BLUR = 32
_MAX_DOUBTFUL_ITEMS = 6
_BUILT_IN_DATA = SCALARS | {tuple, List, Dict}
_KEYED_BY_VALUE = frozenset({str, bytes, bool, int, float, type(None)})
_MAX_TUPLE_KEYED_BY_VALUE = 8


# Equality and membership.


class _Identity:
    """This is a key that stands for one object. It keeps the object alive, or else a later one could get its `id`."""

    def __init__(self, value: Value) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Identity and other.value is self.value


def _comparison_key(value: Value) -> object:
    """Returns the key under which an unknown remembers that it was compared with this value."""
    if type(value) in _KEYED_BY_VALUE:
        return type(value), value
    if type(value) is tuple and len(value) <= _MAX_TUPLE_KEYED_BY_VALUE and set(map(type, value)) <= _KEYED_BY_VALUE:
        return tuple, value
    return _Identity(value)


def is_same_value(rt: Runtime, subject: Unknown, other: Value) -> bool | Doubt:
    """Tells whether an unknown is the other value. The same question gets the same doubt each time."""
    key = _comparison_key(other)
    if key not in subject.tests:
        subject.tests[key] = rt.doubt("a condition", unknown(subject, other))
    return rt.store.decide(subject.tests[key])


def equal(rt: Runtime, left: Value, right: Value) -> Value:
    """Returns `left == right`."""
    rt.spend(1)
    if isinstance(left, str | bytes):
        pay_for_text(rt, len(left))
    if type(left) in SCALARS and type(right) in SCALARS:
        return left == right
    if type(left) is Choice or type(right) is Choice:
        return each(rt, left, lambda one: each(rt, right, partial(equal, rt, one)))
    if type(left) is Unknown:
        return _unknown_equals(rt, left, right)
    if type(right) is Unknown:
        return _unknown_equals(rt, right, left)
    for subject, other in ((left, right), (right, left)):
        if method := special_method(rt, subject, "__eq__"):
            result = rt.call(method, [other])
            if result is not NOT_IMPLEMENTED:
                return result
    if left is right:
        return True
    if unknown_base := class_of(left).unknown_base or class_of(right).unknown_base:
        return unknown(unknown_base)
    return _equal_content(rt, unwrapped(left), unwrapped(right))


def _unknown_equals(rt: Runtime, subject: Unknown, other: Value) -> Value:
    if subject is other:
        return True
    if isinstance(other, str) and not (other.startswith(subject.prefix) and other.endswith(subject.suffix)):
        return False
    return as_value(is_same_value(rt, subject, other))


def _equal_content(rt: Runtime, left: Value, right: Value) -> Value:
    if type(left) is not type(right):
        if {type(left), type(right)} == {List, Set}:
            # The keys of a dictionary are a list here, and may equal a set.
            return unknown()
        return type(left) in SCALARS and left == right
    if isinstance(left, tuple | List):
        left_items = all_items(rt, left)
        right_items = all_items(rt, right)
        if isinstance(left_items, Unknown) or isinstance(right_items, Unknown):
            unknown_sides = [side for side in (left_items, right_items) if isinstance(side, Unknown)]
            return unknown(*unknown_sides)
        if len(left_items) != len(right_items):
            return False
        return _all_equal(rt, zip(left_items, right_items, strict=True))
    if isinstance(left, Dict | Set):
        return by_host(rt, operator.eq, left, right)
    if type(left) is Bound and type(right) is Bound:
        if left.function is not right.function:
            return False
        return _all_equal(rt, zip(left.args, right.args, strict=False))
    return left == right


def _all_equal(rt: Runtime, couples: Iterable[tuple[Value, Value]]) -> Value:
    undecided = []
    for one, other in couples:
        same = truth(rt, one is other or equal(rt, one, other))
        if same is False:
            return False
        if same is not True:
            undecided.append(as_value(same))
    if not undecided:
        return True
    return undecided[0] if len(undecided) == 1 else unknown(*undecided)


def any_of(rt: Runtime, tests: Iterable[Slot]) -> Value:
    """Returns `any(tests)`, for booleans, unknowns and choices of them. An absent test is false."""
    undecided = []
    for slot in tests:
        holds = rt.store.condition(slot, rt.source)
        if holds is True:
            return True
        if holds is not False:
            undecided.append(as_value(holds))
    if not undecided:
        return False
    return undecided[0] if len(undecided) == 1 else unknown(*undecided)


def same_item(rt: Runtime, slot: Slot, wanted: Value) -> Slot:
    """Tells whether an item is present, and is the wanted value or equals it."""
    found = for_item(rt, slot, lambda item: item is wanted or as_value(truth(rt, equal(rt, item, wanted))))
    return or_else(rt, found, lambda: False)


def contains(rt: Runtime, container: Value, item: Value) -> Value:
    """Returns `item in container`."""
    if method := special_method(rt, container, "__contains__"):
        return as_value(truth(rt, rt.call(method, [item])))
    container = unwrapped(container)
    if isinstance(container, Dict | Set):
        table = container.members if isinstance(container, Set) else container
        return as_value(rt.store.presence(find(rt, table, item)))
    if type(container) is Unknown:
        if isinstance(item, str) and item and (item in container.prefix or item in container.suffix):
            return True
        return unknown(container, item)
    if isinstance(container, str | bytes) or (isinstance(container, range) and isinstance(item, int)):
        return by_host(rt, operator.contains, container, item)
    return any_of(rt, (same_item(rt, slot, item) for slot in items(rt, container)))


# Dictionaries and sets.


def why_hash_is_unknown(rt: Runtime, key: Slot) -> Unknown | None:
    """Returns the reason why the host cannot hash a key as the real Python would, or None if it can.

    A key that cannot be hashed at all raises `TypeError` in the program.
    """
    pending = [key]
    while pending:
        rt.spend(1)
        part = pending.pop()
        if type(part) is tuple:
            pending += part
        elif isinstance(part, List | Dict | slice) or (type(part) is Set and not part.frozen):
            fail(rt, TypeError, "unhashable type")
        elif isinstance(part, Unknown | Choice | Set | Bound):
            return unknown(part)
        elif type(part) is Instance and _has_own_equality(rt, part):
            return unknown(part.cls.unknown_base, reason="a key with an equality of its own")
    return None


def _has_own_equality(rt: Runtime, key: Instance) -> bool:
    return bool(type(key.wrapped) is tuple or key.cls.unknown_base or special_method(rt, key, "__eq__"))


def find(rt: Runtime, table: Dict, key: Value) -> Slot:
    """Returns `table[key]`, or `ABSENT` where the key is not there."""
    if type(key) is Choice:
        return rt.flow.each(key, partial(find, rt, table))
    key = within_limits(rt, key)
    unknown_hash = None if type(key) is str else why_hash_is_unknown(rt, key)
    slot = rt.store.get(table, key)
    if slot is not ABSENT:
        return slot
    if unknown_hash and table.entries:
        return summary_item(rt, unknown_hash)
    if others := rt.store.others(table):
        return summary_item(rt, others)
    return ABSENT


def or_else(rt: Runtime, slot: Slot, fallback: Callable[[], Value]) -> Value:
    """Returns the slot's value where it has one, and the result of the fallback elsewhere."""
    if not may_be_absent(slot):
        return value_of(slot)
    return fork(rt, rt.store.presence(slot), lambda: value_of(rt.store.settle(slot)), fallback)


def store_item(rt: Runtime, table: Dict, key: Slot, value: Slot) -> None:
    """Runs `table[key] = value`, or deletes the key if the value is `ABSENT`."""

    def put(leaf: Value) -> None:
        leaf = within_limits(rt, leaf)
        unknown_hash = None if type(leaf) is str else why_hash_is_unknown(rt, leaf)
        if unknown_hash and value is not ABSENT:
            rt.store.open(table, unknown_hash)
            if type(leaf) is Unknown:
                return
        rt.store.put(table, leaf, value)

    rt.flow.each(key, put)


def update(rt: Runtime, table: Dict, source: Value) -> None:
    """Runs `table.update(source)`."""
    inner = unwrapped(source)
    if type(inner) is Choice:
        rt.flow.each(inner, partial(update, rt, table))
    elif type(inner) is Dict:
        for key, slot in pairs(rt, inner):
            store_item(rt, table, key, value_of(slot))
    elif type(inner) is Unknown:
        rt.store.open(table, inner)
    elif special_method(rt, inner, "keys"):
        for key in items(rt, rt.call(rt.attribute(inner, "keys"))):
            rt.flow.each(key, lambda known: store_item(rt, table, known, get_item(rt, inner, known)))
    else:
        for slot in items(rt, inner):
            rt.flow.each(slot, partial(_store_pair, rt, table))


def _store_pair(rt: Runtime, table: Dict, pair: Value) -> None:
    parts = all_items(rt, pair)
    if isinstance(parts, Unknown):
        rt.store.open(table, parts)
    elif len(parts) != 2:
        fail(rt, ValueError)
    else:
        store_item(rt, table, *parts)


def set_of(rt: Runtime, members: Iterable[Slot], *, frozen: bool = False) -> Set:
    """Returns a new set of these members."""
    result = Set(frozen=frozen)
    for member in members:
        if type(member) is str:
            # Nothing else knows the set yet, so there is nothing to join with, or to undo.
            result.members.entries[member] = True
        else:
            store_item(rt, result.members, member, True)
    return result


# Subscripts.


def get_item(rt: Runtime, container: Value, key: Value) -> Value:
    """Returns `container[key]`."""
    if type(container) is Choice or type(key) is Choice:
        return each(rt, container, lambda one: each(rt, key, partial(get_item, rt, one)))
    if method := special_method(rt, container, "__getitem__"):
        return rt.call(method, [key])
    return own_item(rt, container, key)


def own_item(rt: Runtime, container: Value, key: Value) -> Value:
    """Returns `container[key]` as the built-in type does it, without the `__getitem__` of any subclass."""
    inner = unwrapped(container)
    if type(inner) is Dict:
        return or_else(rt, find(rt, inner, key), partial(_missing_key, rt, container, key))
    key = unwrapped(key)
    if type(inner) is Class:
        # A generic alias such as `list[int]` acts as its class.
        return inner
    if type(inner) in SCALARS:
        return by_host(rt, operator.getitem, inner, key)
    if isinstance(inner, tuple | List):
        if isinstance(key, int):
            return _item_at(rt, inner, key)
        if isinstance(key, slice):
            return _sliced(rt, inner, key)
        if type(key) in _BUILT_IN_DATA:
            fail(rt, TypeError)
    result = unknown(inner, key, class_of(inner).unknown_base)
    if type(inner) is Unknown and not inner.label:
        may_raise(rt, inner)
    else:
        may_raise(rt, result)
    return result


def _missing_key(rt: Runtime, mapping: Value, key: Value) -> Value:
    if method := special_method(rt, mapping, "__missing__"):
        return rt.call(method, [key])
    return fail(rt, KeyError, key)


def _sliced(rt: Runtime, sequence: tuple[Slot, ...] | List, key: slice) -> Value:
    if key == slice(None):
        # A whole copy does not need to know the positions of the items.
        return sequence if type(sequence) is tuple else List(items(rt, sequence))
    values = all_items(rt, sequence)
    if isinstance(values, Unknown):
        return values
    if key.step == 0:
        fail(rt, ValueError)
    return tuple(values[key]) if type(sequence) is tuple else List(values[key])


def _item_at(rt: Runtime, sequence: tuple[Slot, ...] | List, index: int) -> Value:
    """Returns `sequence[index]`. An item that may be absent shifts the positions of those behind it."""
    slots = sequence.items if isinstance(sequence, List) else sequence
    rt.spend(len(slots) // 64)
    is_in_range = -len(slots) <= index < len(slots)
    if Choice not in map(type, slots):
        if not is_in_range:
            fail(rt, IndexError)
        return value_of(slots[index])

    rt.spend(len(slots))
    up_to_index = slots[: index + 1] if index >= 0 else slots[index:]
    if is_in_range and not any(map(may_be_absent, up_to_index)):
        return value_of(rt.store.settle(slots[index]))

    doubtful = [slot for slot in slots if may_be_absent(slot)]
    # An unknown item that may be absent stands for any number of items.
    has_summary_item = any(type(value_of(slot)) is Unknown for slot in doubtful)
    if has_summary_item or len(doubtful) > _MAX_DOUBTFUL_ITEMS:
        result = unknown(*doubtful)
        may_raise(rt, result)
        return result
    if index >= 0:
        return _nth_present(rt, list(slots), index)
    return _nth_present(rt, list(reversed(slots)), -index - 1)


def _nth_present(rt: Runtime, slots: list[Slot], skip: int) -> Value:
    """Returns the first item after skipping this many, and forks at each item that may be absent."""
    for position, slot in enumerate(map(rt.store.settle, slots)):
        if slot is ABSENT:
            continue
        if type(slot) is Choice and may_be_absent(slot):
            following = slots[position + 1 :]
            with_it = partial(_nth_present, rt, [value_of(slot), *following], skip)
            without_it = partial(_nth_present, rt, following, skip)
            return fork(rt, rt.store.presence(slot), with_it, without_it)
        if skip == 0:
            return slot
        skip -= 1
    return fail(rt, IndexError)


def forget_items(rt: Runtime, sequence: List, why: Unknown) -> None:
    """Records that something unknown has happened to a list: each item may be gone, and there may be more."""
    slots = list(items(rt, sequence))
    last = value_of(slots[-1]) if slots else None
    if type(last) is Unknown and why.needs <= last.needs and all(map(may_be_absent, slots)):
        # The list says all of that already.
        return
    doubt = rt.doubt("what a list holds", why)
    known = [value for value in map(value_of, slots) if type(value) is not Unknown]
    blurred: list[Slot] = [Choice(doubt, value, ABSENT) for value in known[:_MAX_ITEMS_KEPT_BY_BLUR]]
    blurred.append(summary_item(rt, unknown(why, last)))
    rt.store.splice(sequence, 0, len(sequence.items), blurred)


def set_item(rt: Runtime, container: Value, key: Value, value: Slot) -> None:
    """Runs `container[key] = value`, or `del container[key]` if the value is `ABSENT`."""
    if type(container) is Choice:
        rt.flow.each(container, lambda one: set_item(rt, one, key, value))
    elif value is ABSENT and (method := special_method(rt, container, "__delitem__")):
        rt.call(method, [key])
    elif value is not ABSENT and (method := special_method(rt, container, "__setitem__")):
        rt.call(method, [key, value])
    else:
        _set_own_item(rt, unwrapped(container), key, value)


def _set_own_item(rt: Runtime, container: Value, key: Value, value: Slot) -> None:
    if type(container) is Dict:
        if value is ABSENT:
            # This raises `KeyError` where there is nothing to delete.
            own_item(rt, container, key)
        store_item(rt, container, key, value)
    elif type(container) is List:
        _set_in_list(rt, container, key, value)
    elif type(container) in SCALARS or type(container) is tuple:
        fail(rt, TypeError)
    elif type(container) is Unknown:
        may_raise(rt, unknown(container))
        if rt.can_load(value):
            rt.want(container.needs)


def _set_in_list(rt: Runtime, sequence: List, key: Value, value: Slot) -> None:
    size = len(sequence.items)
    positions_are_known = not any(map(may_be_absent, sequence.items))
    rt.spend(size // 8)
    if isinstance(key, int) and positions_are_known:
        if not -size <= key < size:
            fail(rt, IndexError)
        position = key % size
        rt.store.splice(sequence, position, position + 1, [] if value is ABSENT else [value])
    elif isinstance(key, slice) and key.step is None and (positions_are_known or not (key.start or key.stop)):
        # The slices `[:]` and `[:0]` mean the same wherever the items lie.
        start, stop, _ = key.indices(size)
        new_items = [] if value is ABSENT else list(items(rt, value))
        rt.store.splice(sequence, start, max(start, stop), new_items)
    else:
        forget_items(rt, sequence, unknown(key, value))
