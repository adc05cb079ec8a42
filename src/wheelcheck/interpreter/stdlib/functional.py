"""`functools`, `itertools`, `operator` and `copy`."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator
from functools import partial, reduce

from wheelcheck.interpreter.language import containers, operators
from wheelcheck.interpreter.language.classes import OBJECT, WRAPPER, class_of, method, model_class
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.evaluate import evaluate
from wheelcheck.interpreter.language.protocols import each, exact, for_item, items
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
    List,
    Set,
    Slot,
    Takes,
    Unknown,
    Value,
    unknown,
    value_of,
)
from wheelcheck.interpreter.stdlib.exports import Exports, wrapper

ANYTHING = Takes.ANYTHING
_CACHED_PROPERTY, _CHAIN = map(model_class, ("cached_property", "chain"))
_DISPATCHER = model_class("singledispatch", WRAPPER)
functools, itertools_, operator, copy = Exports(), Exports(), Exports(), Exports()
MODULES = {"functools": functools, "itertools": itertools_, "operator": operator, "copy": copy}

# functools.

functools.classes(_CACHED_PROPERTY)
functools.function("partial", takes=ANYTHING)(
    lambda rt, function, /, *args, **named: Bound(function, *args, keywords=named)
)
functools.function("total_ordering", takes=ANYTHING)(lambda rt, cls: cls)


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
def _cached(rt: Runtime, maxsize: Value = None, typed: Value = False) -> Value:
    results = Dict()

    def recall(rt: Runtime, function: Value, /, *args: Value, **keywords: Value) -> Value:
        simple = all(type(arg) in SCALARS or isinstance(arg, Class | Instance) for arg in (*args, *keywords.values()))
        if not simple:
            return rt.call(function, args, keywords)
        key = args, tuple(keywords.items())
        result = containers.or_else(rt, rt.store.get(results, key), partial(rt.call, function, args, keywords))
        rt.store.put(results, key, result)
        return result

    is_size = maxsize is None or isinstance(maxsize, int)
    return Builtin("lru_cache", _cached, ANYTHING) if is_size else wrapper(recall, maxsize)


method(_CACHED_PROPERTY, "__init__", takes=ANYTHING)(
    lambda rt, self, function: rt.set_attribute(self, "func", function)
)
method(_CACHED_PROPERTY, "__set_name__")(lambda rt, self, cls, name: rt.set_attribute(self, "attrname", name))


@method(_CACHED_PROPERTY, "__get__", takes=ANYTHING)
def _compute_once(rt: Runtime, self: Value, instance: Value, cls: Value = None) -> Value:
    if type(instance) is not Instance:
        return self
    value = rt.call(rt.attribute(self, "func"), [instance])
    containers.store_item(rt, instance.attrs, rt.attribute(self, "attrname"), value)
    return value


@functools.function("singledispatch", takes=ANYTHING)
def _singledispatch(rt: Runtime, function: Value) -> Value:
    registry = Dict({OBJECT: function})

    def choose(args: tuple[Value, ...], keywords: dict[str, Value], first: Value) -> Value:
        known = (rt.store.get(registry, cls) for cls in class_of(first).mro)
        chosen = next(value_of(slot) for slot in known if slot is not ABSENT)
        if type(first) is Unknown or (chosen is function and rt.store.others(registry)):
            return rt.call(Unknown("the function that is dispatched to"), [tuple(registry.entries.values())])
        return rt.call(chosen, [first, *args], keywords)

    def dispatch(rt: Runtime, _: Value, first: Value, /, *args: Value, **keywords: Value) -> Value:
        return each(rt, first, partial(choose, args, keywords))

    return Instance(_DISPATCHER, Builtin("dispatch", dispatch, ANYTHING), __wrapped__=function, registry=registry)


@method(_DISPATCHER, "register", takes=ANYTHING)
def _register(rt: Runtime, self: Value, cls: Value, func: Value = None) -> Value:
    if type(cls) is Function and func is None:
        first = next(iter(cls.node.args.args), None)
        cls, func = evaluate(rt, first.annotation if first else None, Frame(cls.code, Dict())), cls
    if func is None:
        return Bound(Builtin("register", _register, ANYTHING), self, cls)
    for kind in cls if type(cls) is tuple else (cls,):
        containers.set_item(rt, rt.attribute(self, "registry"), kind if type(kind) is Class else unknown(kind), func)
    return func


@functools.function("reduce", takes=ANYTHING)
def _reduce(rt: Runtime, function: Value, values: Value, *initial: Value) -> Value:
    if isinstance(given := exact(rt, values), Unknown):
        return rt.call(given, [function])
    return (
        reduce(lambda a, b: rt.call(function, [a, b]), [*initial, *given]) if given or initial else fail(rt, TypeError)
    )


# itertools.


def _flattened(rt: Runtime, parts: Value) -> Value:
    def every() -> Iterator[Slot]:
        for part in items(rt, parts):
            yield from items(rt, containers.or_else(rt, part, tuple))

    return Iter.restartable(every)


itertools_.classes(_CHAIN)
method(_CHAIN, "__new__", takes=ANYTHING)(lambda rt, cls, *parts: _flattened(rt, parts))
_CHAIN.attrs.entries["from_iterable"] = Bound(Builtin("from_iterable", _flattened, ANYTHING))


@itertools_.function("product", takes=ANYTHING)
def _product(rt: Runtime, *columns: Value) -> Value:
    def row(slots: tuple[Slot, ...]) -> Slot:
        if (doubtful := next((n for n, slot in enumerate(slots) if may_be_absent(slot)), None)) is None:
            return slots
        return for_item(rt, slots[doubtful], lambda item: row((*slots[:doubtful], item, *slots[doubtful + 1 :])))

    return Iter(map(row, itertools.product(*(list(items(rt, column)) for column in columns))))


@itertools_.function("count")
def _count(rt: Runtime, start: Value = 0) -> Value:
    return Iter(itertools.count(start)) if isinstance(start, int) else unknown()


@itertools_.function("starmap", takes=ANYTHING)
def _starmap(rt: Runtime, function: Value, rows: Value) -> Value:
    def applied(row: Value) -> Value:
        args = exact(rt, row)
        return rt.call(args, [function]) if isinstance(args, Unknown) else rt.call(function, args)

    return Iter.restartable(lambda: (for_item(rt, row, applied) for row in items(rt, rows)))


# operator and copy.


def _dotted(rt: Runtime, name: Value, value: Value) -> Value:
    return reduce(rt.attribute, name.split("."), value) if isinstance(name, str) else unknown(name)


def _method_caller(rt: Runtime, name: Value, /, *args: Value, **keywords: Value) -> Value:
    return Builtin("methodcaller", lambda rt, value: rt.call(_dotted(rt, name, value), args, keywords), ANYTHING)


operator.function("attrgetter")(lambda rt, name: Bound(Builtin("attrgetter", _dotted), name))
operator.function("itemgetter")(
    lambda rt, key: Builtin("itemgetter", lambda rt, value: containers.get_item(rt, value, key))
)
operator.function("methodcaller", takes=ANYTHING)(_method_caller)
for _name, _kind in {"add": ast.Add, "or_": ast.BitOr, "truediv": ast.Div}.items():
    operator.function(_name, takes=ANYTHING)(partial(lambda kind, rt, a, b: operators.binary(rt, kind, a, b), _kind))


def _copy(rt: Runtime, value: Value, *, deep: bool) -> Value:
    def inner(slot: Slot) -> Slot:
        return rt.flow.each(slot, partial(_copy, rt, deep=True)) if deep else slot

    rt.spend(4)
    if isinstance(value, List | tuple):
        slots = [inner(slot) for slot in items(rt, value)]
        return List(slots) if type(value) is List else tuple(slots)
    if type(value) is Dict:
        rt.spend(len(value.entries))
        return Dict({key: inner(slot) for key, slot in value.entries.items()})
    if type(value) is Set:
        return containers.set_of(rt, items(rt, value), frozen=value.frozen)
    return unknown(reason="a copy of an object") if type(value) is Instance and not value.cls.builtin else value


copy.function("copy")(partial(_copy, deep=False))
copy.function("deepcopy")(partial(_copy, deep=True))
