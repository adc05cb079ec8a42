"""This module applies Python's protocols to any value: special methods, truth, iteration, `str` and `os.fspath`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePath

from wheelcheck.interpreter.language.classes import BASE_EXCEPTION, OBJECT, class_of, is_a
from wheelcheck.interpreter.language.errors import absent_if_raises, fail, may_raise
from wheelcheck.interpreter.language.flow import OutOfFuelError, PathEndedError
from wheelcheck.interpreter.language.limits import pay_for_text, within_limits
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
    """Looks an attribute up in a class and its bases. With `after`, the search starts behind that class in the MRO."""
    bases = cls.mro
    if after in bases:
        bases = bases[bases.index(after) + 1 :]
    for base in bases:
        # This test spares most bases a call of the store.
        if name in base.attrs.entries:
            slot = rt.store.get(base.attrs, name)
            if slot is not ABSENT:
                return present(slot)
    return ABSENT


def special_method(rt: Runtime, value: Value, name: str) -> Bound | None:
    """Returns a special method such as `__len__`, bound to the value, or None if only `object` defines it."""
    if type(value) is not Instance and not (type(value) is Class and value.meta):
        return None
    found = lookup(rt, class_of(value), name)
    if found is ABSENT or found is None or found is OBJECT.attrs.entries.get(name):
        return None
    return Bound(found, value)


def each(rt: Runtime, value: Value, action: Callable[[Value], Value]) -> Value:
    """Runs the action on the value, or on each leaf of a choice. This is `Flow.each` for what cannot be absent."""
    if type(value) is Choice:
        return value_of(rt.flow.each(value, action))
    return action(value)


def fork(rt: Runtime, test: bool | Doubt, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
    """Computes `yes() if test else no()`. This is `Flow.fork` for results that cannot be absent."""
    return value_of(rt.flow.fork(test, yes, no))


def as_value(test: bool | Doubt) -> Value:
    """Returns the outcome of a test as a value that the program can hold."""
    return test if isinstance(test, bool) else Choice(test, True, False)


def negated(test: bool | Doubt) -> bool | Doubt:
    return not test if isinstance(test, bool) else test.opposite


def summary_item(rt: Runtime, source: Unknown) -> Choice:
    """Returns a summary item, which stands for any number of unknown items. It is an unknown that may be absent."""
    return Choice(rt.doubt("how many items there are", source), unknown(source), ABSENT)


# Truth.


def truth(rt: Runtime, value: Value) -> bool | Doubt:
    """Returns `bool(value)`, or the doubt under which that is true."""
    if type(value) in SCALARS:
        return bool(value)
    if type(value) is Choice and value.truth:
        return rt.store.decide(value.truth)
    test = rt.store.condition(rt.flow.each(value, partial(_leaf_truth, rt)), rt.source)
    if type(value) is Choice and isinstance(test, Doubt):
        value.truth = test
    return test


def _leaf_truth(rt: Runtime, value: Value) -> Value:
    """Returns `bool(value)` for a value that is not a choice."""
    if type(value) is Unknown:
        if value.prefix or value.suffix:
            return True
        return as_value(rt.store.condition(value, rt.source))
    if method := special_method(rt, value, "__bool__") or special_method(rt, value, "__len__"):
        return as_value(truth(rt, rt.call(method)))
    value = unwrapped(value)
    if type(value) in SCALARS:
        return bool(value)
    if not isinstance(value, tuple | List | Dict | Set):
        return True
    # A container is true if it has an item.
    doubtful = []
    for slot in items(rt, value):
        if not may_be_absent(slot):
            return True
        doubtful.append(slot)
    if not doubtful:
        return False
    if len(doubtful) == 1:
        return as_value(rt.store.presence(doubtful[0]))
    return unknown(*doubtful)


# Iteration.


def items(rt: Runtime, value: Value) -> Iterator[Slot]:
    """Yields the items of an iterable, lazily. One that is there only under a doubt is a choice with an absent arm."""
    settle = rt.store.settle
    for slot in _unsettled_items(rt, value):
        rt.spend(1)
        if type(slot) is Choice:
            slot = settle(slot)
        if slot is not ABSENT:
            yield slot


def _unsettled_items(rt: Runtime, value: Value) -> Iterator[Slot]:
    if isinstance(value, tuple | str | bytes | range):
        return iter(value)
    if type(value) is List:
        return _list_items(value)
    if isinstance(value, Dict | Set):
        table = value.members if isinstance(value, Set) else value
        return (key for key, _ in pairs(rt, table))
    if type(value) is Iter:
        return _iterator_items(rt, value)
    if type(value) is Choice:
        items_by_leaf = rt.flow.each(value, lambda leaf: tuple(items(rt, leaf)))
        return iter(_choices_of_items(items_by_leaf))
    if method := special_method(rt, value, "__iter__"):
        iterator = rt.call(method)
        if special_method(rt, iterator, "__next__"):
            return _items_from_next(rt, iterator)
        return _unsettled_items(rt, iterator)
    if value is None or isinstance(value, int | float):
        fail(rt, TypeError)
    inner = unwrapped(value)
    if inner is not value:
        return _unsettled_items(rt, inner)
    return iter([summary_item(rt, unknown(value, class_of(value).unknown_base))])


def _list_items(sequence: List) -> Iterator[Slot]:
    """Yields the items by position, so that a loop sees changes to the list as it does in Python."""
    position = 0
    while position < len(sequence.items):
        yield sequence.items[position]
        position += 1


def _choices_of_items(slot: Slot) -> list[Slot]:
    """Turns a choice of tuples into one list of choices.

    Tuples of the same length are paired item by item. Otherwise the items of one arm follow those of the other, and
    each is absent outside its own arm.
    """
    if type(slot) is tuple:
        return list(slot)
    if type(slot) is not Choice:
        return []
    yes = _choices_of_items(slot.yes)
    no = _choices_of_items(slot.no)
    if len(yes) == len(no):
        return [choice(slot.doubt, yes_item, no_item) for yes_item, no_item in zip(yes, no, strict=True)]
    only_yes: list[Slot] = [Choice(slot.doubt, item, ABSENT) for item in yes]
    only_no: list[Slot] = [Choice(slot.doubt, ABSENT, item) for item in no]
    return only_yes + only_no


def _items_from_next(rt: Runtime, iterator: Value) -> Iterator[Slot]:
    """Yields the results of `__next__`. Once it may have stopped, a summary item stands for the rest."""
    while True:
        slot = absent_if_raises(rt, StopIteration, lambda: rt.call(rt.attribute(iterator, "__next__")))
        if slot is ABSENT:
            return
        yield slot
        if may_be_absent(slot):
            yield summary_item(rt, unknown(slot))
            return


def _iterator_items(rt: Runtime, iterator: Iter) -> Iterator[Slot]:
    while pulled := pull(rt, iterator):
        yield pulled[0]
        if type(rt.store.get(iterator.cursor, 0)) is not int:
            # The position is no longer known, so `pull` would give summary items without end.
            return


def pull(rt: Runtime, iterator: Iter) -> tuple[Slot] | None:
    """Returns None at the end, and otherwise the next item in a tuple of one, since the item itself may be None.

    The item may be there only under a doubt.
    """
    position = rt.store.get(iterator.cursor, 0)
    if type(position) is not int or iterator.busy:
        rt.store.put(iterator.cursor, 0, unknown(position))
        return (summary_item(rt, unknown(position, reason="an iterator that is used under a doubt")),)
    if position in iterator.lost_steps:
        rt.gap(Effect.ANYTHING, "a generator that several imports continue from its middle")
    if position == len(iterator.produced) and not iterator.finished:
        _advance(rt, iterator, position)
    if position == len(iterator.produced):
        return None
    rt.store.put(iterator.cursor, 0, position + 1)
    return (iterator.produced[position],)


def _advance(rt: Runtime, iterator: Iter, position: int) -> None:
    """Runs the iterator's source up to its next item, and journals how to undo that step."""
    before = _side_effect_counts(rt)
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
        had_effects = _side_effect_counts(rt) != before
        rt.store.on_rollback(iterator.cursor, partial(iterator.undo_step, position, had_effects=had_effects))


def _side_effect_counts(rt: Runtime) -> tuple[int, int, int]:
    """Returns numbers that change whenever code does something that the end of a scenario undoes."""
    return len(rt.process.loads), rt.process.changes, rt.store.journal_length


def pairs(rt: Runtime, table: Dict) -> list[tuple[Slot, Slot]]:
    """Returns the keys and values of a table. A key is absent where its value is."""
    rt.spend(len(table.entries) // 8)
    found: list[tuple[Slot, Slot]] = []
    for key, slot in table.entries.items():
        if key is OTHERS:
            more = summary_item(rt, unknown(slot))
            found.append((more, Choice(more.doubt, unknown(slot), ABSENT)))
        elif type(slot) is not Choice:
            found.append((key, slot))
        else:
            is_present = rt.store.presence(slot)
            if is_present is True:
                found.append((key, rt.store.settle(slot)))
            elif is_present is not False:
                found.append((Choice(is_present, key, ABSENT), rt.store.settle(slot)))
    return found


def for_item(rt: Runtime, slot: Slot, action: Callable[[Value], Slot]) -> Slot:
    """Runs the action once on an item, under the doubt that the item is there."""
    if slot is ABSENT:
        return ABSENT
    if type(slot) is not Choice:
        return action(slot)
    return rt.flow.when(rt.store.presence(slot), lambda: action(value_of(rt.store.settle(slot))))


def all_items(rt: Runtime, value: Value) -> list[Value] | Unknown:
    """Returns all the items of an iterable, or an unknown if it is not known how many there are."""
    slots = list(items(rt, value))
    doubtful = [slot for slot in slots if may_be_absent(slot)]
    if doubtful:
        return unknown(*doubtful)
    return [slot for slot in slots if slot is not ABSENT]


# Text.


def representation(rt: Runtime, value: Value) -> str | Unknown:
    """Returns `repr(value)`."""
    if method := special_method(rt, value, "__repr__"):
        return _string(rt.call(method))
    try:
        plain = to_plain(rt, value, exactly=True)
    except NotPlainError as error:
        return error.why
    return _string(within_limits(rt, repr(plain)))


def _string(value: Value) -> str | Unknown:
    value = unwrapped(value)
    return value if isinstance(value, str | Unknown) else unknown(value)


def text(rt: Runtime, value: Value) -> str | Unknown:
    """Returns `str(value)`."""
    if isinstance(value, str | Unknown):
        return value
    if method := special_method(rt, value, "__str__"):
        return _string(rt.call(method))
    if type(value) is Instance and is_a(value, BASE_EXCEPTION):
        args = rt.store.get(value.attrs, "args")
        if type(args) is tuple and len(args) == 1:
            return text(rt, value_of(args[0]))
        return unknown(args)
    inner = unwrapped(value)
    if isinstance(inner, str):
        return inner
    return representation(rt, value)


def path(rt: Runtime, value: Value) -> str | Unknown:
    """Returns `os.fspath(value)`, decoded if it is bytes."""
    if type(value) is Instance and isinstance(value.payload, PurePath):
        value = str(value.payload)
    elif method := special_method(rt, value, "__fspath__"):
        value = rt.call(method)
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
