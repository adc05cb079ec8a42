"""Items of lists, tuples, dictionaries and sets: reading, writing, membership and equality."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial

from wheelcheck.interpreter.language.classes import class_of
from wheelcheck.interpreter.language.errors import fail, may_raise
from wheelcheck.interpreter.language.limits import modest, pay_for_text
from wheelcheck.interpreter.language.primitives.plain import by_host
from wheelcheck.interpreter.language.protocols import (
    as_value,
    each,
    exact,
    for_item,
    fork,
    items,
    pairs,
    some,
    special,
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

_MAX_BLURRED = 32
_MAX_DOUBTFUL_ITEMS = 6


def test_of(rt: Runtime, vague: Unknown, other: Value) -> bool | Doubt:
    """Whether an unknown is this value. Asked twice, the answer is the same."""
    key = (type(other), other) if isinstance(other, str | int | None) else id(other)
    if key not in vague.tests:
        vague.tests[key] = rt.doubt("a condition", unknown(vague, other))
    return rt.store.decide(vague.tests[key])


# Equality.


def equal(rt: Runtime, left: Value, right: Value) -> Value:
    rt.spend(1)
    if isinstance(left, str | bytes):
        pay_for_text(rt, len(left))
    if type(left) in SCALARS and type(right) in SCALARS:
        return left == right
    if type(left) is Choice or type(right) is Choice:
        return each(rt, left, lambda one: each(rt, right, partial(equal, rt, one)))
    for vague, other in ((left, right), (right, left)):
        if type(vague) is Unknown:
            unlike = isinstance(other, str) and not (other.startswith(vague.prefix) and other.endswith(vague.suffix))
            return vague is other or (not unlike and as_value(test_of(rt, vague, other)))
    for subject, other in ((left, right), (right, left)):
        if (dunder := special(rt, subject, "__eq__")) and (result := rt.call(dunder, [other])) is not NOT_IMPLEMENTED:
            return result
    if left is right:
        return True
    if foreign := class_of(left).foreign or class_of(right).foreign:
        return unknown(foreign)
    return _equal_content(rt, unwrapped(left), unwrapped(right))


def _equal_content(rt: Runtime, left: Value, right: Value) -> Value:
    if type(left) is not type(right):
        # The keys of a dictionary are a list here, and may equal a set.
        return unknown() if {type(left), type(right)} == {List, Set} else type(left) in SCALARS and left == right
    if isinstance(left, tuple | List):
        ours, theirs = exact(rt, left), exact(rt, right)
        if isinstance(ours, Unknown) or isinstance(theirs, Unknown):
            return unknown(*(side for side in (ours, theirs) if isinstance(side, Unknown)))
        return len(ours) == len(theirs) and _all_equal(rt, zip(ours, theirs, strict=True))
    if isinstance(left, Dict | Set):
        return by_host(rt, operator.eq, left, right)
    if type(left) is Bound and type(right) is Bound:
        return left.function is right.function and _all_equal(rt, zip(left.args, right.args, strict=False))
    return left == right


def _all_equal(rt: Runtime, couples: Iterable[tuple[Value, Value]]) -> Value:
    doubtful = []
    for one, other in couples:
        if (same := truth(rt, one is other or equal(rt, one, other))) is False:
            return False
        doubtful += [as_value(same)] if isinstance(same, Doubt) else []
    return unknown(*doubtful) if doubtful[1:] else next(iter(doubtful), True)


def any_of(rt: Runtime, tests: Iterable[Slot]) -> Value:
    """An absent test is false."""
    doubtful = []
    for slot in tests:
        holds = rt.store.condition(slot, rt.source)
        if holds is True:
            return True
        doubtful += [as_value(holds)] if isinstance(holds, Doubt) else []
    return unknown(*doubtful) if doubtful[1:] else next(iter(doubtful), False)


def same_item(rt: Runtime, slot: Slot, wanted: Value) -> Slot:
    found = for_item(rt, slot, lambda item: item is wanted or as_value(truth(rt, equal(rt, item, wanted))))
    return or_else(rt, found, lambda: False)


def contains(rt: Runtime, container: Value, item: Value) -> Value:
    if dunder := special(rt, container, "__contains__"):
        return as_value(truth(rt, rt.call(dunder, [item])))
    container = unwrapped(container)
    if isinstance(container, Dict | Set):
        table = container.members if isinstance(container, Set) else container
        return as_value(rt.store.presence(find(rt, table, item)))
    if type(container) is Unknown:
        known = isinstance(item, str) and item and (item in container.prefix or item in container.suffix)
        return bool(known) or unknown(container, item)
    if isinstance(container, str | bytes) or (isinstance(container, range) and isinstance(item, int)):
        return by_host(rt, operator.contains, container, item)
    return any_of(rt, (same_item(rt, slot, item) for slot in items(rt, container)))


# Dictionaries and sets.


def vagueness(rt: Runtime, key: Slot) -> Unknown | None:
    """Why a key cannot be hashed as the real one would be. One that cannot be hashed at all raises."""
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
            return unknown(part.cls.foreign, reason="a key with an equality of its own")
    return None


def _has_own_equality(rt: Runtime, key: Instance) -> bool:
    return bool(type(key.wrapped) is tuple or key.cls.foreign or special(rt, key, "__eq__"))


def find(rt: Runtime, table: Dict, key: Value) -> Slot:
    """`ABSENT` where the key is not there."""
    if type(key) is Choice:
        return rt.flow.each(key, partial(find, rt, table))
    key = modest(rt, key)
    vague = None if type(key) is str else vagueness(rt, key)
    slot = rt.store.get(table, key)
    if slot is ABSENT and (why := (vague if table.entries else None) or rt.store.others(table)):
        return some(rt, why)
    return slot


def or_else(rt: Runtime, slot: Slot, fallback: Callable[[], Value]) -> Value:
    if not may_be_absent(slot):
        return value_of(slot)
    return fork(rt, rt.store.presence(slot), lambda: value_of(rt.store.settle(slot)), fallback)


def store_item(rt: Runtime, table: Dict, key: Slot, value: Slot) -> None:
    """`ABSENT` deletes."""

    def put(known: Value) -> None:
        known = modest(rt, known)
        if type(known) is not str and (why := vagueness(rt, known)) and value is not ABSENT:
            rt.store.open(table, why)
            if type(known) is Unknown:
                return
        rt.store.put(table, known, value)

    rt.flow.each(key, put)


def update(rt: Runtime, table: Dict, source: Value) -> None:
    inner = unwrapped(source)
    if type(inner) is Choice:
        rt.flow.each(inner, partial(update, rt, table))
    elif type(inner) is Dict:
        for key, slot in pairs(rt, inner):
            store_item(rt, table, key, value_of(slot))
    elif type(inner) is Unknown:
        rt.store.open(table, inner)
    elif special(rt, inner, "keys"):
        for key in items(rt, rt.call(rt.attribute(inner, "keys"))):
            rt.flow.each(key, lambda known: store_item(rt, table, known, get_item(rt, inner, known)))
    else:
        for slot in items(rt, inner):
            rt.flow.each(slot, partial(_store_pair, rt, table))


def _store_pair(rt: Runtime, table: Dict, pair: Value) -> None:
    parts = exact(rt, pair)
    if isinstance(parts, Unknown):
        rt.store.open(table, parts)
    elif len(parts) != 2:
        fail(rt, ValueError)
    else:
        store_item(rt, table, *parts)


def set_of(rt: Runtime, members: Iterable[Slot], *, frozen: bool = False) -> Set:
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
    if type(container) is Choice or type(key) is Choice:
        return each(rt, container, lambda one: each(rt, key, partial(get_item, rt, one)))
    if dunder := special(rt, container, "__getitem__"):
        return rt.call(dunder, [key])
    return own_item(rt, container, key)


def own_item(rt: Runtime, container: Value, key: Value) -> Value:
    """As the built-in type gives it."""
    inner = unwrapped(container)
    if type(inner) is Dict:
        missing = special(rt, container, "__missing__")
        return or_else(
            rt, find(rt, inner, key), lambda: rt.call(missing, [key]) if missing else fail(rt, KeyError, key)
        )
    key = unwrapped(key)
    if type(inner) is Class:
        return inner
    if type(inner) in SCALARS:
        return by_host(rt, operator.getitem, inner, key)
    if isinstance(inner, tuple | List) and isinstance(key, int):
        return _nth(rt, inner, key)
    if isinstance(inner, tuple | List) and isinstance(key, slice):
        if key == slice(None):
            return inner if type(inner) is tuple else List(items(rt, inner))
        if isinstance(values := exact(rt, inner), Unknown) or key.step == 0:
            return values if isinstance(values, Unknown) else fail(rt, ValueError)
        return tuple(values[key]) if type(inner) is tuple else List(values[key])
    if isinstance(inner, tuple | List) and type(key) in (*SCALARS, List, tuple, Dict):
        fail(rt, TypeError)
    result = unknown(inner, key, class_of(inner).foreign)
    may_raise(rt, inner if type(inner) is Unknown and not inner.label else result)
    return result


def _nth(rt: Runtime, sequence: tuple[Slot, ...] | List, index: int) -> Value:
    slots = sequence.items if isinstance(sequence, List) else sequence
    rt.spend(len(slots) // 64)
    if Choice not in map(type, slots):
        return value_of(slots[index]) if -len(slots) <= index < len(slots) else fail(rt, IndexError)

    rt.spend(len(slots))
    passed = slots[: index + 1] if index >= 0 else slots[index:]
    if -len(slots) <= index < len(slots) and not any(map(may_be_absent, passed)):
        return value_of(rt.store.settle(slots[index]))

    def counted(rest: list[Slot], skip: int) -> Value:
        for position, slot in enumerate(map(rt.store.settle, rest)):
            if type(slot) is Choice and may_be_absent(slot):
                following = rest[position + 1 :]
                taken = partial(counted, [value_of(slot), *following], skip)
                return fork(rt, rt.store.presence(slot), taken, partial(counted, following, skip))
            if slot is not ABSENT and (skip := skip - 1) < 0:
                return slot
        return fail(rt, IndexError)

    # An unknown item that may be absent stands for any number of them.
    vague = any(may_be_absent(slot) and type(value_of(slot)) is Unknown for slot in slots)
    if vague or sum(map(may_be_absent, slots)) > _MAX_DOUBTFUL_ITEMS:
        may_raise(rt, result := unknown(*filter(may_be_absent, slots)))
        return result
    return counted(list(slots), index) if index >= 0 else counted(list(reversed(slots)), -index - 1)


def blur(rt: Runtime, sequence: List, why: Unknown) -> None:
    """Something unknown has happened to a list: each item may be gone, and there may be more."""
    slots = list(items(rt, sequence))
    last = value_of(slots[-1]) if slots else None
    if type(last) is Unknown and why.needs <= last.needs and all(map(may_be_absent, slots)):
        return
    doubt = rt.doubt("what a list holds", why)
    known = [value for value in map(value_of, slots) if type(value) is not Unknown][:_MAX_BLURRED]
    kept: list[Slot] = [Choice(doubt, value, ABSENT) for value in known]
    rt.store.splice(sequence, 0, len(sequence.items), [*kept, some(rt, unknown(why, last))])


def set_item(rt: Runtime, container: Value, key: Value, value: Slot) -> None:
    """`ABSENT` deletes."""
    if type(container) is Choice:
        rt.flow.each(container, lambda one: set_item(rt, one, key, value))
    elif dunder := special(rt, container, "__delitem__" if value is ABSENT else "__setitem__"):
        rt.call(dunder, [key] if value is ABSENT else [key, value])
    else:
        set_own_item(rt, unwrapped(container), key, value)


def set_own_item(rt: Runtime, container: Value, key: Value, value: Slot) -> None:
    if type(container) is Dict:
        if value is ABSENT:
            own_item(rt, container, key)
        store_item(rt, container, key, value)
    elif type(container) is List:
        _set_in_list(rt, container, key, value)
    elif type(container) in (*SCALARS, tuple):
        fail(rt, TypeError)
    elif type(container) is Unknown:
        may_raise(rt, unknown(container))
        if rt.can_load(value):
            rt.want(container.needs)


def _set_in_list(rt: Runtime, sequence: List, key: Value, value: Slot) -> None:
    size, certain = len(sequence.items), not any(map(may_be_absent, sequence.items))
    rt.spend(size // 8)
    if isinstance(key, int) and certain:
        if not -size <= key < size:
            fail(rt, IndexError)
        rt.store.splice(sequence, key % size, key % size + 1, [] if value is ABSENT else [value])
    elif isinstance(key, slice) and key.step is None and (certain or not (key.start or key.stop)):
        start, stop, _ = key.indices(size)
        rt.store.splice(sequence, start, max(start, stop), [] if value is ABSENT else list(items(rt, value)))
    else:
        blur(rt, sequence, unknown(key, value))
