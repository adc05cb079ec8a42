"""This module models `functools`, `itertools`, `operator` and `copy`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial
from itertools import count, product

from wheelcheck.interpreter.language import containers, operators
from wheelcheck.interpreter.language.classes import OBJECT, WRAPPER, class_of, method, model_class
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.evaluate import evaluate
from wheelcheck.interpreter.language.protocols import all_items, each, for_item, items
from wheelcheck.interpreter.language.runtime import Frame, Runtime
from wheelcheck.interpreter.language.store import may_be_absent
from wheelcheck.interpreter.language.values import (
    ABSENT,
    SCALARS,
    Bound,
    Builtin,
    Class,
    Dict,
    Function,
    Instance,
    Iter,
    Keywords,
    List,
    Set,
    Slot,
    Takes,
    Unknown,
    Value,
    unknown,
    value_of,
)
from wheelcheck.interpreter.stdlib.builtins import lazy_map
from wheelcheck.interpreter.stdlib.exports import Exports, static_method, wrapper

ANYTHING = Takes.ANYTHING
_STEPS_PER_COPY = 4
_CACHED_PROPERTY = model_class("cached_property")
_CHAIN = model_class("chain")
_DISPATCHER = model_class("singledispatch", WRAPPER)

functools = Exports()
itertools = Exports()
operator = Exports()
copy = Exports()
MODULES = {"functools": functools, "itertools": itertools, "operator": operator, "copy": copy}

# functools.

functools.classes(_CACHED_PROPERTY)
functools.function("total_ordering", takes=ANYTHING)(lambda rt, cls: cls)


@functools.function("partial", takes=ANYTHING)
def _partial(rt: Runtime, function: Value, /, *args: Value, **keywords: Value) -> Value:
    return Bound(function, *args, keywords=keywords)


@functools.function("update_wrapper", takes=ANYTHING)
def _update_wrapper(rt: Runtime, outer: Value, wrapped: Value, *rest: Value, **options: Value) -> Value:
    if isinstance(outer, Function | Instance):
        rt.set_attribute(outer, "__wrapped__", wrapped)
        rt.set_attribute(outer, "__name__", value_of(rt.find_attribute(wrapped, "__name__")))
    return outer


@functools.function("wraps", takes=ANYTHING)
def _wraps(rt: Runtime, wrapped: Value, *rest: Value, **options: Value) -> Value:
    return Builtin("wraps", lambda rt, outer: _update_wrapper(rt, outer, wrapped), ANYTHING)


@functools.function("cache", "lru_cache", takes=ANYTHING)
def _lru_cache(rt: Runtime, maxsize: Value = None, typed: Value = False) -> Value:
    """Return a cache without a limit. When the decorator is used without parentheses, `maxsize` is the function."""
    if maxsize is None or isinstance(maxsize, int):
        return Builtin("lru_cache", _lru_cache, ANYTHING)
    results = Dict()

    def call_once(rt: Runtime, function: Value, /, *args: Value, **keywords: Value) -> Value:
        if not all(map(_can_be_cache_key, [*args, *keywords.values()])):
            return rt.call(function, args, keywords)
        key = (args, tuple(keywords.items()))
        result = containers.or_else(rt, rt.store.get(results, key), partial(rt.call, function, args, keywords))
        rt.store.put(results, key, result)
        return result

    return wrapper(call_once, maxsize)


def _can_be_cache_key(value: Value) -> bool:
    return type(value) in SCALARS or isinstance(value, Class | Instance)


@method(_CACHED_PROPERTY, "__init__", takes=ANYTHING)
def _init_cached_property(rt: Runtime, self: Value, function: Value) -> Value:
    rt.set_attribute(self, "func", function)
    return None


method(_CACHED_PROPERTY, "__set_name__")(lambda rt, self, cls, name: rt.set_attribute(self, "attrname", name))


@method(_CACHED_PROPERTY, "__get__", takes=ANYTHING)
def _get_cached_property(rt: Runtime, self: Value, instance: Value, cls: Value = None) -> Value:
    if type(instance) is not Instance:
        return self
    value = rt.call(rt.attribute(self, "func"), [instance])
    containers.store_item(rt, instance.attrs, rt.attribute(self, "attrname"), value)
    return value


@functools.function("singledispatch", takes=ANYTHING)
def _singledispatch(rt: Runtime, function: Value) -> Value:
    registry = Dict({OBJECT: function})

    def implementation_for(cls: Class) -> Value:
        for base in cls.mro:
            slot = rt.store.get(registry, base)
            if slot is not ABSENT:
                return value_of(slot)
        return function

    def call_for(args: tuple[Value, ...], keywords: Keywords, first: Value) -> Value:
        chosen = implementation_for(class_of(first))
        # A function that was registered for an unknown class may take the place of the default.
        if type(first) is Unknown or (chosen is function and rt.store.others(registry)):
            # Unknown code may call whatever it is handed, which here is every implementation.
            return rt.call(Unknown("the function that is dispatched to"), [tuple(registry.entries.values())])
        return rt.call(chosen, [first, *args], keywords)

    def dispatch(rt: Runtime, wrapped: Value, first: Value, /, *args: Value, **keywords: Value) -> Value:
        return each(rt, first, partial(call_for, args, keywords))

    return Instance(_DISPATCHER, Builtin("dispatch", dispatch, ANYTHING), __wrapped__=function, registry=registry)


@method(_DISPATCHER, "register", takes=ANYTHING)
def _register(rt: Runtime, self: Value, cls: Value, func: Value = None) -> Value:
    if type(cls) is Function and func is None:
        # A bare `@register` takes the class from the annotation of the function's first parameter.
        func = cls
        parameters = func.node.args.args
        annotation = parameters[0].annotation if parameters else None
        cls = evaluate(rt, annotation, Frame(func.code, Dict()))
    if func is None:
        return Bound(Builtin("register", _register, ANYTHING), self, cls)

    kinds = cls if type(cls) is tuple else (cls,)
    for kind in kinds:
        key = kind if type(kind) is Class else unknown(kind)
        containers.set_item(rt, rt.attribute(self, "registry"), key, func)
    return func


@functools.function("reduce", takes=ANYTHING)
def _reduce(rt: Runtime, function: Value, values: Value, *initial: Value) -> Value:
    operands = all_items(rt, values)
    if isinstance(operands, Unknown):
        # The function is handed to unknown code, which may call it.
        return rt.call(operands, [function])
    if not initial and not operands:
        fail(rt, TypeError)
    result, *rest = [*initial, *operands]
    for operand in rest:
        result = rt.call(function, [result, operand])
    return result


# itertools.


@static_method(_CHAIN, "from_iterable", takes=ANYTHING)
def _chain(rt: Runtime, parts: Value) -> Value:
    def all_items() -> Iterator[Slot]:
        for part in items(rt, parts):
            # Where a part is absent, it counts as empty.
            yield from items(rt, containers.or_else(rt, part, lambda: ()))

    return Iter.restartable(all_items)


itertools.classes(_CHAIN)
method(_CHAIN, "__new__", takes=ANYTHING)(lambda rt, cls, *parts: _chain(rt, parts))


@itertools.function("product", takes=ANYTHING)
def _product(rt: Runtime, *iterables: Value) -> Value:
    columns = [list(items(rt, iterable)) for iterable in iterables]
    return Iter(_row_if_complete(rt, row) for row in product(*columns))


def _row_if_complete(rt: Runtime, row: tuple[Slot, ...]) -> Slot:
    """Return the row under the doubt that each of its items is there."""
    for position, slot in enumerate(row):
        if may_be_absent(slot):
            return for_item(rt, slot, partial(_row_with_item, rt, row, position))
    return row


def _row_with_item(rt: Runtime, row: tuple[Slot, ...], position: int, item: Value) -> Slot:
    return _row_if_complete(rt, (*row[:position], item, *row[position + 1 :]))


@itertools.function("count")
def _count(rt: Runtime, start: Value = 0) -> Value:
    if not isinstance(start, int):
        return unknown()
    return Iter(count(start))


@itertools.function("starmap", takes=ANYTHING)
def _starmap(rt: Runtime, function: Value, rows: Value) -> Value:
    def call_with(row: Value) -> Value:
        args = all_items(rt, row)
        if isinstance(args, Unknown):
            # The function is handed to unknown code, which may call it.
            return rt.call(args, [function])
        return rt.call(function, args)

    return lazy_map(rt, rows, call_with)


# operator.


def _dotted_attribute(rt: Runtime, name: Value, value: Value) -> Value:
    if not isinstance(name, str):
        return unknown(name)
    for part in name.split("."):
        value = rt.attribute(value, part)
    return value


@operator.function("attrgetter")
def _attrgetter(rt: Runtime, name: Value) -> Value:
    return Bound(Builtin("attrgetter", _dotted_attribute), name)


@operator.function("itemgetter")
def _itemgetter(rt: Runtime, key: Value) -> Value:
    return Builtin("itemgetter", lambda rt, value: containers.get_item(rt, value, key))


@operator.function("methodcaller", takes=ANYTHING)
def _methodcaller(rt: Runtime, name: Value, /, *args: Value, **keywords: Value) -> Value:
    def call_method(rt: Runtime, value: Value) -> Value:
        return rt.call(_dotted_attribute(rt, name, value), args, keywords)

    return Builtin("methodcaller", call_method, ANYTHING)


operator.function("add", takes=ANYTHING)(lambda rt, a, b: operators.binary(rt, ast.Add, a, b))
operator.function("or_", takes=ANYTHING)(lambda rt, a, b: operators.binary(rt, ast.BitOr, a, b))
operator.function("truediv", takes=ANYTHING)(lambda rt, a, b: operators.binary(rt, ast.Div, a, b))

# copy.


def _copy(rt: Runtime, value: Value, *, deep: bool) -> Value:
    def copy_item(slot: Slot) -> Slot:
        if not deep:
            return slot
        return rt.flow.each(slot, partial(_copy, rt, deep=True))

    rt.spend(_STEPS_PER_COPY)
    if type(value) is List:
        return List(map(copy_item, items(rt, value)))
    if isinstance(value, tuple):
        return tuple(map(copy_item, items(rt, value)))
    if type(value) is Dict:
        rt.spend(len(value.entries))
        return Dict({key: copy_item(slot) for key, slot in value.entries.items()})
    if type(value) is Set:
        return containers.set_of(rt, items(rt, value), frozen=value.frozen)
    if type(value) is Instance and not value.cls.builtin:
        return unknown(reason="a copy of an object")
    return value


copy.function("copy")(partial(_copy, deep=False))
copy.function("deepcopy")(partial(_copy, deep=True))
