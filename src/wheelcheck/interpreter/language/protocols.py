"""Python's protocols on any value: truth, iteration, text and paths."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePath

from wheelcheck.interpreter.language.classes import BASE_EXCEPTION, OBJECT, class_of, is_a
from wheelcheck.interpreter.language.errors import fail, may_raise, unless
from wheelcheck.interpreter.language.flow import OutOfFuelError, PathEndedError
from wheelcheck.interpreter.language.limits import modest, pay_for_text
from wheelcheck.interpreter.language.primitives.plain import NotPlainError, to_plain
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.store import choice, may_be_absent
from wheelcheck.interpreter.language.values import (
    ABSENT,
    OTHERS,
    SCALARS,
    Bound,
    Choice,
    Class,
    Dict,
    Instance,
    Iter,
    List,
    Set,
    Slot,
    Unknown,
    Value,
    present,
    unknown,
    unwrapped,
    value_of,
)
from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.gaps import Effect

_MAX_PATH = 32_768


def lookup(rt: Runtime, cls: Class, name: str, after: Class | None = None) -> Slot:
    """In a class and its bases."""
    for base in cls.mro[cls.mro.index(after) + 1 :] if after in cls.mro else cls.mro:
        if name in base.attrs.entries and (slot := rt.store.get(base.attrs, name)) is not ABSENT:
            return present(slot)
    return ABSENT


def special(rt: Runtime, value: Value, name: str) -> Bound | None:
    """A special method that is not `object`'s own."""
    if type(value) is not Instance and not (type(value) is Class and value.meta):
        return None
    found = lookup(rt, class_of(value), name)
    return None if found is ABSENT or found is None or found is OBJECT.attrs.entries.get(name) else Bound(found, value)


def each(rt: Runtime, value: Value, action: Callable[[Value], Value]) -> Value:
    return value_of(rt.flow.each(value, action)) if type(value) is Choice else action(value)


def fork(rt: Runtime, test: bool | Doubt, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
    return value_of(rt.flow.fork(test, yes, no))


def as_value(test: bool | Doubt) -> Value:
    return test if isinstance(test, bool) else Choice(test, True, False)


def negated(test: bool | Doubt) -> bool | Doubt:
    return not test if isinstance(test, bool) else test.opposite


def some(rt: Runtime, source: Unknown) -> Choice:
    """An item that stands for any number of unknown ones."""
    return Choice(rt.doubt("how many items there are", source), unknown(source), ABSENT)


# Truth.


def truth(rt: Runtime, value: Value) -> bool | Doubt:
    if type(value) in SCALARS:
        return bool(value)
    if type(value) is Choice and value.truth:
        return rt.store.decide(value.truth)
    test = rt.store.condition(rt.flow.each(value, partial(_leaf_truth, rt)), rt.source)
    if type(value) is Choice and isinstance(test, Doubt):
        value.truth = test
    return test


def _leaf_truth(rt: Runtime, value: Value) -> Value:
    if type(value) is Unknown:
        return bool(value.prefix or value.suffix) or as_value(rt.store.condition(value, rt.source))
    if dunder := special(rt, value, "__bool__") or special(rt, value, "__len__"):
        return as_value(truth(rt, rt.call(dunder)))
    value = unwrapped(value)
    if isinstance(value, tuple | List | Dict | Set):
        doubtful = []
        for slot in items(rt, value):
            if not may_be_absent(slot):
                return True
            doubtful.append(slot)
        return as_value(rt.store.presence(doubtful[0])) if len(doubtful) == 1 else bool(doubtful) and unknown(*doubtful)
    return bool(value) if type(value) in SCALARS else True


# Iteration.


def items(rt: Runtime, value: Value) -> Iterator[Slot]:
    """Lazily. An item that is there only under a doubt is a choice with an absent arm."""
    settle = rt.store.settle
    for slot in _raw_items(rt, value):
        rt.spend(1)
        if (slot := settle(slot) if type(slot) is Choice else slot) is not ABSENT:
            yield slot


def _raw_items(rt: Runtime, value: Value) -> Iterator[Slot]:
    if isinstance(value, tuple | str | bytes | range):
        return iter(value)
    if type(value) is List:
        return _live(value)
    if isinstance(value, Dict | Set):
        return (key for key, _ in pairs(rt, value.members if isinstance(value, Set) else value))
    if type(value) is Iter:
        return _drained(rt, value)
    if type(value) is Choice:
        return _of_arms(rt, value)
    if dunder := special(rt, value, "__iter__"):
        result = rt.call(dunder)
        return _by_next(rt, result) if special(rt, result, "__next__") else _raw_items(rt, result)
    if value is None or isinstance(value, int | float):
        fail(rt, TypeError)
    if (inner := unwrapped(value)) is not value:
        return _raw_items(rt, inner)
    return iter([some(rt, unknown(value, class_of(value).foreign))])


def _live(sequence: List) -> Iterator[Slot]:
    position = 0
    while position < len(sequence.items):
        yield sequence.items[position]
        position += 1


def _of_arms(rt: Runtime, value: Choice) -> Iterator[Slot]:
    def spread(slot: Slot) -> list[Slot]:
        if type(slot) is not Choice:
            return list(slot) if type(slot) is tuple else []
        yes, no = spread(slot.yes), spread(slot.no)
        if len(yes) == len(no):
            return [choice(slot.doubt, *pair) for pair in zip(yes, no, strict=True)]
        return [*(Choice(slot.doubt, s, ABSENT) for s in yes), *(Choice(slot.doubt, ABSENT, s) for s in no)]

    return iter(spread(rt.flow.each(value, lambda arm: tuple(items(rt, arm)))))


def _by_next(rt: Runtime, iterator: Value) -> Iterator[Slot]:
    while (slot := unless(rt, StopIteration, lambda: rt.call(rt.attribute(iterator, "__next__")))) is not ABSENT:
        yield slot
        if may_be_absent(slot):
            yield some(rt, unknown(slot))
            return


def _drained(rt: Runtime, iterator: Iter) -> Iterator[Slot]:
    while (slot := pull(rt, iterator)) is not None:
        yield slot[0]
        if type(rt.store.get(iterator.cursor, 0)) is not int:
            return


def pull(rt: Runtime, iterator: Iter) -> tuple[Slot] | None:
    """Returns the next item, which may be there only under a doubt, or None at the end."""
    position = rt.store.get(iterator.cursor, 0)
    if type(position) is not int or iterator.busy:
        rt.store.put(iterator.cursor, 0, unknown(position))
        return (some(rt, unknown(position, reason="an iterator that is used under a doubt")),)
    if position in iterator.lost_steps:
        rt.gap(Effect.ANYTHING, "a generator that several imports continue from its middle")
    if position == len(iterator.produced) and not iterator.finished:
        _advance(rt, iterator, position)
    if position == len(iterator.produced):
        return None
    rt.store.put(iterator.cursor, 0, position + 1)
    return (iterator.produced[position],)


def _advance(rt: Runtime, iterator: Iter, position: int) -> None:
    before = _progress(rt)
    iterator.busy = True
    try:
        iterator.produced.append(next(iterator.source))
    except StopIteration:
        iterator.finished = True
    except (PathEndedError, OutOfFuelError):
        iterator.finished = True
        raise
    finally:
        iterator.busy = False
        rt.store.on_rollback(iterator.cursor, partial(iterator.undo_step, position, acted=_progress(rt) != before))


def _progress(rt: Runtime) -> tuple[int, int, int]:
    """Returns numbers that change whenever code does something that the end of a scenario undoes."""
    return len(rt.process.loads), rt.process.changes, rt.store.journal_length


def pairs(rt: Runtime, table: Dict) -> list[tuple[Slot, Slot]]:
    """Keys and values. Each is absent where the other is."""
    rt.spend(len(table.entries) // 8)
    found: list[tuple[Slot, Slot]] = []
    for key, slot in table.entries.items():
        if key is OTHERS:
            more = some(rt, unknown(slot))
            found.append((more, Choice(more.doubt, unknown(slot), ABSENT)))
        elif type(slot) is not Choice:
            found.append((key, slot))
        elif (there := rt.store.presence(slot)) is True:
            found.append((key, rt.store.settle(slot)))
        elif isinstance(there, Doubt):
            found.append((Choice(there, key, ABSENT), rt.store.settle(slot)))
    return found


def for_item(rt: Runtime, slot: Slot, action: Callable[[Value], Slot]) -> Slot:
    """Act on an item, under the doubt that it is there."""
    if type(slot) is not Choice:
        return ABSENT if slot is ABSENT else action(slot)
    return rt.flow.when(rt.store.presence(slot), lambda: action(value_of(rt.store.settle(slot))))


def exact(rt: Runtime, value: Value) -> list[Value] | Unknown:
    """All the items, if it is known how many there are."""
    slots = list(items(rt, value))
    doubtful = [slot for slot in slots if may_be_absent(slot)]
    return unknown(*doubtful) if doubtful else [slot for slot in slots if slot is not ABSENT]


# Text.


def representation(rt: Runtime, value: Value) -> str | Unknown:
    if dunder := special(rt, value, "__repr__"):
        return _string(rt.call(dunder))
    try:
        plain = to_plain(rt, value, exactly=True)
    except NotPlainError as error:
        return error.why
    return _string(modest(rt, repr(plain)))


def _string(value: Value) -> str | Unknown:
    value = unwrapped(value)
    return value if isinstance(value, str | Unknown) else unknown(value)


def text(rt: Runtime, value: Value) -> str | Unknown:
    """`str(value)`."""
    if isinstance(value, str | Unknown):
        return value
    if dunder := special(rt, value, "__str__"):
        return _string(rt.call(dunder))
    if type(value) is Instance and is_a(value, BASE_EXCEPTION):
        args = rt.store.get(value.attrs, "args")
        return text(rt, value_of(args[0])) if type(args) is tuple and len(args) == 1 else unknown(args)
    return inner if isinstance(inner := unwrapped(value), str) else representation(rt, value)


def path(rt: Runtime, value: Value) -> str | Unknown:
    """`os.fspath(value)`, as text."""
    if type(value) is Instance and isinstance(value.payload, PurePath):
        value = str(value.payload)
    elif dunder := special(rt, value, "__fspath__"):
        value = rt.call(dunder)
    value = unwrapped(value)
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    if value is None or isinstance(value, tuple | List):
        fail(rt, TypeError, "expected str, bytes or os.PathLike object")
    if isinstance(value, Unknown):
        may_raise(rt, unknown(value))
        return value
    if not isinstance(value, str) or len(value) >= _MAX_PATH:
        return unknown(value)
    pay_for_text(rt, len(value))
    return value
