"""The built-in names."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Iterator
from functools import partial

from wheelcheck.interpreter.language import classes, operators
from wheelcheck.interpreter.language.attributes import attributes_of, optional_attribute
from wheelcheck.interpreter.language.calls import comes_from_a_load
from wheelcheck.interpreter.language.classes import GENERATOR, class_of, exception_named, method, model_class
from wheelcheck.interpreter.language.containers import any_of, or_else
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.evaluate import evaluate
from wheelcheck.interpreter.language.formatting import formatted
from wheelcheck.interpreter.language.primitives.plain import by_host
from wheelcheck.interpreter.language.protocols import (
    as_value,
    each,
    exact,
    for_item,
    items,
    lookup,
    negated,
    pull,
    representation,
    some,
    special,
    truth,
)
from wheelcheck.interpreter.language.runtime import Frame, Runtime
from wheelcheck.interpreter.language.store import may_be_absent
from wheelcheck.interpreter.language.values import (
    ABSENT,
    NOT_IMPLEMENTED,
    SCALARS,
    Bound,
    Builtin,
    Choice,
    Class,
    Code,
    Dict,
    Function,
    Instance,
    Iter,
    List,
    Module,
    Set,
    Slot,
    Super,
    Takes,
    Unknown,
    Value,
    unknown,
    unwrapped,
    value_of,
)
from wheelcheck.interpreter.stdlib import container_types, objects
from wheelcheck.interpreter.stdlib.exports import Exports
from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.gaps import Effect
from wheelcheck.pysource.finder import absolute_name
from wheelcheck.pysource.newer_syntax import TEMPLATE
from wheelcheck.pysource.parsing import parse_text

ANYTHING, UNKNOWN = objects.ANYTHING, Takes.UNKNOWN
# Not every host has these, so none of them is taken from the host.
_NEWER = frozenset({"PythonFinalizationError", "_IncompleteInputError", "ImportCycleError", "frozendict", "sentinel"})
_ERRORS = [name for name in vars(builtins) if exception_named(name) and name not in _NEWER]
_UNMODELLED = frozenset(
    {"aiter", "anext", "ascii", "breakpoint", "bytearray", "complex", "copyright", "credits", "hash", "help", "id"}
    | {"input", "license", "memoryview", "pow", "ExceptionGroup", "__build_class__"}
    | _NEWER
)
_NAMES = model_class("list")


def _lacks(rt: Runtime, name: str) -> bool:
    return not rt.on_windows if name == "WindowsError" else name not in NAMES


exports = Exports(_lacks)
MODULES = {"builtins": exports}
exports.constants(**{name: exception_named(name) for name in _ERRORS} | {"WindowsError": exception_named("OSError")})
exports.constants(NotImplemented=NOT_IMPLEMENTED, Ellipsis=...)
exports.makers["__debug__"] = lambda rt: True
exports.classes(classes.OBJECT, classes.TYPE, classes.PROPERTY, classes.STATICMETHOD, classes.CLASSMETHOD)
exports.classes(classes.BOOL, classes.INT, classes.FLOAT, classes.STR, classes.BYTES, classes.RANGE, classes.SLICE)
exports.classes(classes.TUPLE, classes.LIST, classes.DICT, classes.SET, classes.FROZENSET)
exports.function("print", takes=ANYTHING)(lambda rt, *args, **options: None)
exports.function(TEMPLATE, takes=ANYTHING)(lambda rt, *values: Unknown("a template string"))
exports.function("repr")(representation)
exports.function("format")(lambda rt, value, spec="": formatted(rt, value, None, spec))
exports.function("exit", "quit", takes=ANYTHING)(lambda rt, status=None: fail(rt, SystemExit))
exports.computed(open=lambda rt: rt.attribute(rt.import_module("io"), "open"))


def _pure(function: Callable[..., object], rt: Runtime, *args: Value) -> Value:
    return by_host(rt, function, *args)


for _function in (abs, bin, chr, divmod, hex, oct, ord):
    exports.function(_function.__name__)(partial(_pure, _function))
exports.function("round")(lambda rt, number: by_host(rt, round, number))

# Objects.


@exports.function("getattr", takes=UNKNOWN)
def _getattr(rt: Runtime, value: Value, name: Value, *default: Value) -> Value:
    name = unwrapped(name)
    if not isinstance(name, str):
        if comes_from_a_load(value):
            rt.want(unknown(name).needs & rt.fuel.starved)
        if rt.can_load(value) or (type(value) is Module and value.name in ("ctypes", "os")):
            rt.gap(Effect.ANYTHING, "an attribute whose name is not known", Unknown("", unknown(name).needs))
        return unknown(name)
    return (
        or_else(rt, optional_attribute(rt, value, name), lambda: default[0]) if default else rt.attribute(value, name)
    )


@exports.function("hasattr")
def _hasattr(rt: Runtime, value: Value, name: Value) -> Value:
    return as_value(rt.store.presence(optional_attribute(rt, value, name))) if isinstance(name, str) else unknown(name)


@exports.function("setattr", takes=ANYTHING)
def _setattr(rt: Runtime, value: Value, name: Value, item: Slot) -> Value:
    if isinstance(known := unwrapped(name), str):
        rt.set_attribute(value, known, item)
    elif table := attributes_of(value):
        rt.store.open(table, unknown(name))
    return None


exports.function("delattr")(lambda rt, value, name: _setattr(rt, value, name, ABSENT))


@exports.function("issubclass")
def is_subclass(rt: Runtime, cls: Value, kinds: Value) -> Value:
    rt.spend(1)
    if type(kinds) is tuple:
        return any_of(rt, (each(rt, value_of(kind), partial(is_subclass, rt, cls)) for kind in kinds))
    if type(cls) is not Class or type(kinds) is not Class:
        return unknown(cls, kinds)
    if kinds in cls.mro:
        return True
    if check := special(rt, kinds, "__subclasscheck__"):
        return rt.call(check, [cls])
    if kinds is classes.PATH_LIKE and not cls.foreign:
        return lookup(rt, cls, "__fspath__") is not ABSENT
    vague = kinds.foreign or (cls.foreign if kinds.builtin else None)
    return unknown(vague) if vague or special(rt, kinds, "__instancecheck__") else False


exports.function("isinstance")(lambda rt, value, kinds: is_subclass(rt, class_of(value), kinds))


@exports.function("callable")
def _callable(rt: Runtime, value: Value) -> Value:
    if isinstance(value, Function | Builtin | Bound | Class) or special(rt, value, "__call__"):
        return True
    return unknown(class_of(value).foreign) if class_of(value).foreign else False


@exports.function("super")
def _super(rt: Runtime, cls: Value = None, subject: Value = None) -> Value:
    frame = rt.frames[-1] if rt.frames else None
    if cls is None and frame and frame.function:
        first = [*frame.function.node.args.posonlyargs, *frame.function.node.args.args][:1]
        cls, subject = frame.function.owner, value_of(rt.store.get(frame.locals, first[0].arg)) if first else None
    return Super(cls, subject) if type(cls) is Class else unknown(cls)


exports.function("globals")(lambda rt: rt.frames[-1].code.globals if rt.frames else unknown())
exports.function("locals")(lambda rt: rt.frames[-1].locals if rt.frames else unknown())
exports.function("vars")(lambda rt, *value: rt.attribute(value[0], "__dict__") if value else _called(rt, "locals"))


def _called(rt: Runtime, name: str) -> Value:
    return rt.call(value_of(rt.builtin(name)))


@exports.function("dir")
def _dir(rt: Runtime, *value: Value) -> Value:
    table = None if value else _called(rt, "locals")
    if value and type(value[0]) is Module and not value[0].lazy:
        table = value[0].attrs
    if type(table) is Dict:
        return List(container_types.ordered(rt, table) or items(rt, table))
    return Instance(_NAMES, subject=value[0]) if value else unknown()


method(_NAMES, "__contains__")(lambda rt, self, name: _hasattr(rt, rt.attribute(self, "subject"), name))

# Iteration.


@exports.function("len")
def _len(rt: Runtime, value: Value) -> Value:
    if dunder := special(rt, value, "__len__"):
        return rt.call(dunder)
    value = unwrapped(value)
    if isinstance(value, tuple | List | Dict | Set):
        slots = (
            value.items if isinstance(value, List) else value if isinstance(value, tuple) else list(items(rt, value))
        )
        rt.spend(len(slots) // 64)
        counted = exact(rt, value) if Choice in map(type, slots) else slots
        return _counted_in_doubt(rt, list(slots)) if isinstance(counted, Unknown) else len(counted)
    return by_host(rt, len, value) if type(value) in SCALARS else unknown(value, class_of(value).foreign)


def _counted_in_doubt(rt: Runtime, slots: list[Slot]) -> Value:
    settled = [slot for slot in map(rt.store.settle, slots) if slot is not ABSENT]
    doubtful = [slot for slot in settled if may_be_absent(slot)]
    there = rt.store.presence(doubtful[0])
    if doubtful[1:] or type(value_of(doubtful[0])) is Unknown or not isinstance(there, Doubt):
        return unknown(*doubtful)
    return Choice(there, len(settled), len(settled) - 1)


@exports.function("iter", takes=ANYTHING)
def _iterator_of(rt: Runtime, values: Value) -> Iter:
    return values if type(values) is Iter else Iter.restartable(partial(items, rt, values))


@exports.function("next")
@method(GENERATOR, "__next__")
def next_item(rt: Runtime, iterator: Value, *default: Value) -> Value:
    if dunder := special(rt, iterator, "__next__"):
        iterator = Iter(items(rt, iterator)) if default else iterator
        if not default:
            return rt.call(dunder)
    if type(iterator) is not Iter:
        return unknown(iterator)
    while pulled := pull(rt, iterator):
        if (slot := rt.store.settle(pulled[0])) is not ABSENT:
            last = type(rt.store.get(iterator.cursor, 0)) is not int
            return value_of(slot) if last else or_else(rt, slot, partial(next_item, rt, iterator, *default))
    return default[0] if default else fail(rt, StopIteration)


@method(GENERATOR, "send", takes=ANYTHING)
def _send(rt: Runtime, iterator: Value, value: Value) -> Value:
    if type(iterator) is Iter:
        iterator.sent = value
    return next_item(rt, iterator)


@exports.function("enumerate", takes=ANYTHING)
def _enumerate(rt: Runtime, values: Value, start: Value = 0) -> Value:
    def numbered(number: Value) -> Iterator[Slot]:
        for slot in items(rt, values):
            yield for_item(rt, slot, lambda item: (number, item))  # noqa: B023
            number = number + 1 if isinstance(number, int) and not may_be_absent(slot) else unknown(number, slot)

    _require_iterable(rt, values)
    return Iter.restartable(partial(numbered, start))


def _require_iterable(rt: Runtime, *columns: Value) -> None:
    if any(column is None or isinstance(column, int | float) for column in columns):
        fail(rt, TypeError, "object is not iterable")


@exports.function("zip", takes=ANYTHING)
def _zip(rt: Runtime, *columns: Value, strict: Value = False) -> Iter:
    def rows() -> Iterator[Slot]:
        for row in zip(*(items(rt, column) for column in columns), strict=False):
            if len(row) > 1 and any(map(may_be_absent, row)):
                yield some(rt, unknown(*filter(may_be_absent, row)))
                return
            yield row if len(row) > 1 else for_item(rt, row[0], lambda item: (item,))

    _require_iterable(rt, *columns)
    return Iter.restartable(rows)


@exports.function("reversed", takes=UNKNOWN)
def _reversed(rt: Runtime, values: Value) -> Value:
    return fail(rt, TypeError) if isinstance(values, Iter | Set) else Iter(reversed(list(items(rt, values))))


@exports.function("sorted", takes=ANYTHING)
def _sorted(rt: Runtime, values: Value, *, key: Value = None, reverse: Value = False) -> Value:
    result = List(items(rt, values))
    container_types.sort(rt, result, key=key, reverse=reverse)
    return result


@exports.function("map", takes=ANYTHING)
def _map(rt: Runtime, function: Value, *columns: Value) -> Value:
    def applied(row: Value) -> Value:
        return rt.call(function, list(map(value_of, row)) if type(row) is tuple else [row] * len(columns))

    rows = _zip(rt, *columns)
    return Iter.restartable(lambda: (for_item(rt, row, applied) for row in items(rt, rows)))


@exports.function("filter", takes=ANYTHING)
def _filter(rt: Runtime, test: Value, values: Value) -> Value:
    def kept(item: Value) -> Slot:
        return rt.flow.when(truth(rt, item if test is None else rt.call(test, [item])), lambda: rt.store.settle(item))

    return Iter.restartable(lambda: (for_item(rt, slot, kept) for slot in items(rt, values)))


def _any_is(rt: Runtime, values: Value, *, wanted: bool) -> Value:
    def test(item: Value) -> Value:
        return as_value(truth(rt, item) if wanted else negated(truth(rt, item)))

    return any_of(rt, (or_else(rt, for_item(rt, slot, test), lambda: False) for slot in items(rt, values)))


exports.function("any", takes=ANYTHING)(partial(_any_is, wanted=True))
exports.function("all", takes=ANYTHING)(
    lambda rt, values: as_value(negated(truth(rt, _any_is(rt, values, wanted=False))))
)


@exports.function("sum")
def _sum(rt: Runtime, values: Value, start: Value = 0) -> Value:
    if isinstance(terms := exact(rt, values), Unknown):
        return terms
    for term in terms:
        start = operators.binary(rt, ast.Add, start, term)
    return start


def _extreme(rt: Runtime, *args: Value, largest: bool, key: Value = None, default: Slot = ABSENT) -> Value:
    if isinstance(values := exact(rt, args[0] if len(args) == 1 else args), Unknown):
        return values
    if not values:
        return fail(rt, ValueError) if default is ABSENT else default
    slots = container_types.ordered(rt, tuple(values), key, largest)
    return value_of(slots[0]) if slots else unknown(*values, key)


exports.function("max")(partial(_extreme, largest=True))
exports.function("min")(partial(_extreme, largest=False))

# Code.


@exports.function("__import__", takes=UNKNOWN)
def _import(
    rt: Runtime, name: Value, globals: Value = None, locals: Value = None, fromlist: Value = (), level: Value = 0
) -> Value:
    if not (isinstance(name, str) and isinstance(level, int)):
        return rt.import_unknown(name if type(name) is Unknown else unknown(level))
    package = rt.store.get(globals, "__package__") if type(globals) is Dict else None
    name = absolute_name(name, level, package)
    module = rt.import_module(name)
    for member in items(rt, fromlist or ()):
        folders = rt.store.get(module.attrs, "__path__") if type(module) is Module else ABSENT
        if isinstance(member, str) and folders is not ABSENT and rt.find_module(member, folders):
            rt.import_from(module, member)
    return module if truth(rt, fromlist) or level else rt.import_module(name.partition(".")[0])


exports.function("compile", takes=UNKNOWN)(lambda rt, source, *rest, **options: source)


def _run_text(rt: Runtime, source: Value, globals: Value = None, locals: Value = None, *, expression: bool) -> Value:
    text = source.decode("utf-8", "replace") if isinstance(source, bytes) else source
    parsed = None
    if isinstance(text, str):
        rt.spend(50 + len(text) // 8)
        parsed = parse_text(text.strip() if expression else text.removeprefix("\ufeff"))
    outer = rt.frames[-1] if rt.frames else Frame(Code(None, [], Dict()), Dict())
    own = globals if type(globals) is Dict else outer.code.globals
    scope = locals if type(locals) is Dict else own if own is globals else outer.locals
    if parsed is None or (globals is not None and own is not globals):
        why = Unknown("the code given to exec()", unknown(source).needs)
        if not expression:
            rt.gap(Effect.ANYTHING if rt.is_loading() else Effect.NONE, why.reason, why)
        if not expression or own is globals:
            rt.store.open(scope, why)
        return why
    frame = Frame(Code(None, [], own), scope)
    only = parsed.body[0] if len(parsed.body) == 1 else None
    if expression and isinstance(only, ast.Expr):
        return evaluate(rt, only.value, frame)
    # `eval` also runs statements, once they are compiled.
    rt.run_block(parsed.body, frame)
    return None


exports.function("exec", takes=UNKNOWN)(partial(_run_text, expression=False))
exports.function("eval", takes=UNKNOWN)(partial(_run_text, expression=True))

NAMES = _UNMODELLED.union(exports.makers)
