"""This module models the built-in names, such as `getattr`, `isinstance`, `len` and `exec`."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from wheelcheck.interpreter.language import classes, operators
from wheelcheck.interpreter.language.attributes import attributes_of, optional_attribute
from wheelcheck.interpreter.language.calls import comes_from_a_load
from wheelcheck.interpreter.language.classes import GENERATOR, class_of, exception_named, method, model_class
from wheelcheck.interpreter.language.containers import any_of, or_else, why_hash_is_unknown
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.evaluate import evaluate
from wheelcheck.interpreter.language.formatting import formatted
from wheelcheck.interpreter.language.primitives.plain import by_host
from wheelcheck.interpreter.language.protocols import (
    all_items,
    as_value,
    each,
    for_item,
    items,
    lookup,
    negated,
    pull,
    representation,
    special_method,
    summary_item,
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

# Importing `objects` gives `object`, `type` and the descriptors their methods.
from wheelcheck.interpreter.stdlib import container_types, objects  # noqa: F401
from wheelcheck.interpreter.stdlib.exports import Exports
from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.gaps import Effect
from wheelcheck.pysource.finder import absolute_name
from wheelcheck.pysource.newer_syntax import TEMPLATE
from wheelcheck.pysource.parsing import Parsed, parse_text

ANYTHING = Takes.ANYTHING
UNKNOWN = Takes.UNKNOWN
# Not every host has these, so none of them is taken from the host.
_NEWER = frozenset({"PythonFinalizationError", "_IncompleteInputError", "ImportCycleError", "frozendict", "sentinel"})
_ERRORS = [name for name in vars(builtins) if exception_named(name) and name not in _NEWER]
_UNMODELLED = frozenset(
    {"aiter", "anext", "ascii", "breakpoint", "bytearray", "complex", "copyright", "credits", "help", "id"}
    | {"input", "license", "memoryview", "pow", "ExceptionGroup", "__build_class__"}
    | _NEWER
)
_ITEMS_PER_STEP = 64
_STEPS_TO_PARSE = 50
_PARSED_CHARACTERS_PER_STEP = 8
_DIR_RESULT = model_class("list")
"""`dir(x)` gives this if the names cannot be listed. It can only answer `name in dir(x)`."""


def _lacks(rt: Runtime, name: str) -> bool:
    if name == "WindowsError":
        return not rt.on_windows
    return name not in NAMES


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
    """Call a built-in function of the host that has no side effects."""
    return by_host(rt, function, *args)


for _function in (abs, bin, chr, divmod, hex, oct, ord):
    exports.function(_function.__name__)(partial(_pure, _function))
exports.function("round")(lambda rt, number: by_host(rt, round, number))

# Objects.


@exports.function("getattr", takes=UNKNOWN)
def _getattr(rt: Runtime, value: Value, name: Value, *default: Value) -> Value:
    name = unwrapped(name)
    if isinstance(name, str):
        if default:
            return or_else(rt, optional_attribute(rt, value, name), lambda: default[0])
        return rt.attribute(value, name)

    # The name is unknown, which matters only if the attribute could load a library.
    if comes_from_a_load(value):
        rt.want(unknown(name).needs & rt.fuel.starved)
    if rt.can_load(value) or (type(value) is Module and value.name in ("ctypes", "os")):
        rt.gap(Effect.ANYTHING, "an attribute whose name is not known", Unknown("", unknown(name).needs))
    return unknown(name)


@exports.function("hasattr")
def _hasattr(rt: Runtime, value: Value, name: Value) -> Value:
    if not isinstance(name, str):
        return unknown(name)
    return as_value(rt.store.presence(optional_attribute(rt, value, name)))


@exports.function("setattr", takes=ANYTHING)
def _setattr(rt: Runtime, value: Value, name: Value, item: Slot) -> Value:
    known = unwrapped(name)
    if isinstance(known, str):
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
    if check := special_method(rt, kinds, "__subclasscheck__"):
        return rt.call(check, [cls])
    if kinds is classes.PATH_LIKE and not cls.unknown_base:
        return lookup(rt, cls, "__fspath__") is not ABSENT
    # A base class that is unknown may derive from any built-in class.
    unknown_base = kinds.unknown_base
    if not unknown_base and kinds.builtin:
        unknown_base = cls.unknown_base
    if unknown_base or special_method(rt, kinds, "__instancecheck__"):
        return unknown(unknown_base)
    return False


exports.function("isinstance")(lambda rt, value, kinds: is_subclass(rt, class_of(value), kinds))


@exports.function("hash")
def _hash(rt: Runtime, value: Value) -> Value:
    """Code calls this to learn whether a value can be a key. The number itself differs from run to run."""
    return why_hash_is_unknown(rt, value) or Unknown("a hash")


@exports.function("callable")
def _callable(rt: Runtime, value: Value) -> Value:
    if isinstance(value, Function | Builtin | Bound | Class) or special_method(rt, value, "__call__"):
        return True
    unknown_base = class_of(value).unknown_base
    if unknown_base:
        return unknown(unknown_base)
    return False


@exports.function("super")
def _super(rt: Runtime, cls: Value = None, subject: Value = None) -> Value:
    frame = rt.frames[-1] if rt.frames else None
    if cls is None and frame and frame.function:
        # Without arguments, it takes the running method's class and first parameter.
        cls = frame.function.owner
        signature = frame.function.node.args
        parameters = [*signature.posonlyargs, *signature.args]
        if parameters:
            subject = value_of(rt.store.get(frame.locals, parameters[0].arg))
    if type(cls) is not Class:
        return unknown(cls)
    return Super(cls, subject)


@exports.function("globals")
def _globals(rt: Runtime) -> Value:
    if not rt.frames:
        return unknown()
    return rt.frames[-1].code.globals


@exports.function("locals")
def _locals(rt: Runtime) -> Value:
    if not rt.frames:
        return unknown()
    return rt.frames[-1].locals


@exports.function("vars")
def _vars(rt: Runtime, *value: Value) -> Value:
    if not value:
        return _locals(rt)
    return rt.attribute(value[0], "__dict__")


@exports.function("dir")
def _dir(rt: Runtime, *value: Value) -> Value:
    if not value:
        table = _locals(rt)
    elif type(value[0]) is Module and not value[0].lazy:
        table = value[0].attrs
    else:
        return Instance(_DIR_RESULT, subject=value[0])
    if type(table) is not Dict:
        return unknown()
    return List(container_types.sorted_items(rt, table) or items(rt, table))


method(_DIR_RESULT, "__contains__")(lambda rt, self, name: _hasattr(rt, rt.attribute(self, "subject"), name))

# Iteration.


@exports.function("len")
def _len(rt: Runtime, value: Value) -> Value:
    if dunder := special_method(rt, value, "__len__"):
        return rt.call(dunder)
    value = unwrapped(value)
    slots: Sequence[Slot]
    if isinstance(value, List):
        slots = value.items
    elif isinstance(value, tuple):
        slots = value
    elif isinstance(value, Dict | Set):
        slots = list(items(rt, value))
    elif type(value) in SCALARS:
        return by_host(rt, len, value)
    else:
        return unknown(value, class_of(value).unknown_base)

    rt.spend(len(slots) // _ITEMS_PER_STEP)
    if Choice not in map(type, slots):
        return len(slots)
    values = all_items(rt, value)
    if isinstance(values, Unknown):
        return _length_in_doubt(rt, list(slots))
    return len(values)


def _length_in_doubt(rt: Runtime, slots: list[Slot]) -> Value:
    """Return a choice of two lengths if just one known item may be absent, and an unknown otherwise."""
    settled = [slot for slot in map(rt.store.settle, slots) if slot is not ABSENT]
    doubtful = [slot for slot in settled if may_be_absent(slot)]
    presence = rt.store.presence(doubtful[0])
    if len(doubtful) > 1 or type(value_of(doubtful[0])) is Unknown or not isinstance(presence, Doubt):
        return unknown(*doubtful)
    return Choice(presence, len(settled), len(settled) - 1)


@exports.function("iter", takes=ANYTHING)
def _iter(rt: Runtime, values: Value) -> Iter:
    if type(values) is Iter:
        return values
    return Iter.restartable(partial(items, rt, values))


@exports.function("next")
@method(GENERATOR, "__next__")
def next_item(rt: Runtime, iterator: Value, *default: Value) -> Value:
    """Return `next(iterator, *default)`."""
    if dunder := special_method(rt, iterator, "__next__"):
        if not default:
            return rt.call(dunder)
        iterator = Iter(items(rt, iterator))
    if type(iterator) is not Iter:
        return unknown(iterator)

    while pulled := pull(rt, iterator):
        slot = rt.store.settle(pulled[0])
        if slot is ABSENT:
            continue
        position_is_known = type(rt.store.get(iterator.cursor, 0)) is int
        if not position_is_known:
            return value_of(slot)
        # Where this item is absent, the one after it is the result.
        return or_else(rt, slot, partial(next_item, rt, iterator, *default))
    if not default:
        fail(rt, StopIteration)
    return default[0]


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
            if isinstance(number, int) and not may_be_absent(slot):
                number += 1
            else:
                number = unknown(number, slot)

    _require_iterable(rt, values)
    return Iter.restartable(partial(numbered, start))


def _require_iterable(rt: Runtime, *columns: Value) -> None:
    if any(column is None or isinstance(column, int | float) for column in columns):
        fail(rt, TypeError, "object is not iterable")


@exports.function("zip", takes=ANYTHING)
def _zip(rt: Runtime, *columns: Value, strict: Value = False) -> Iter:
    def rows() -> Iterator[Slot]:
        iterators = [items(rt, column) for column in columns]
        for row in zip(*iterators, strict=False):
            if len(row) == 1:
                yield for_item(rt, row[0], lambda item: (item,))
            elif any(map(may_be_absent, row)):
                # From here on, it is not known which items meet in a row.
                yield summary_item(rt, unknown(*filter(may_be_absent, row)))
                return
            else:
                yield row

    _require_iterable(rt, *columns)
    return Iter.restartable(rows)


@exports.function("reversed", takes=UNKNOWN)
def _reversed(rt: Runtime, values: Value) -> Value:
    if isinstance(values, Iter | Set):
        fail(rt, TypeError)
    return Iter(reversed(list(items(rt, values))))


@exports.function("sorted", takes=ANYTHING)
def _sorted(rt: Runtime, values: Value, *, key: Value = None, reverse: Value = False) -> Value:
    result = List(items(rt, values))
    container_types.sort(rt, result, key=key, reverse=reverse)
    return result


def lazy_map(rt: Runtime, values: Value, action: Callable[[Value], Slot]) -> Iter:
    """Return an iterator that acts on each item when it is asked for, under the doubt that the item is there."""

    def results() -> Iterator[Slot]:
        for slot in items(rt, values):
            yield for_item(rt, slot, action)

    return Iter.restartable(results)


@exports.function("map", takes=ANYTHING)
def _map(rt: Runtime, function: Value, *columns: Value) -> Value:
    def call_with(row: Value) -> Value:
        if type(row) is tuple:
            return rt.call(function, [value_of(slot) for slot in row])
        # The row is unknown, and so is each argument.
        return rt.call(function, [row] * len(columns))

    return lazy_map(rt, _zip(rt, *columns), call_with)


@exports.function("filter", takes=ANYTHING)
def _filter(rt: Runtime, test: Value, values: Value) -> Value:
    def keep_if_true(item: Value) -> Slot:
        answer = item if test is None else rt.call(test, [item])
        return rt.flow.when(truth(rt, answer), lambda: rt.store.settle(item))

    return lazy_map(rt, values, keep_if_true)


def _any_item(rt: Runtime, values: Value, test: Callable[[Value], Value]) -> Value:
    """Tell whether any item passes the test. No item is looked at after one that certainly does."""
    answers = (or_else(rt, for_item(rt, slot, test), lambda: False) for slot in items(rt, values))
    return any_of(rt, answers)


@exports.function("any", takes=ANYTHING)
def _any(rt: Runtime, values: Value) -> Value:
    return _any_item(rt, values, lambda item: as_value(truth(rt, item)))


@exports.function("all", takes=ANYTHING)
def _all(rt: Runtime, values: Value) -> Value:
    def is_false(value: Value) -> Value:
        return as_value(negated(truth(rt, value)))

    has_false_item = _any_item(rt, values, is_false)
    return is_false(has_false_item)


@exports.function("sum")
def _sum(rt: Runtime, values: Value, start: Value = 0) -> Value:
    terms = all_items(rt, values)
    if isinstance(terms, Unknown):
        return terms
    total = start
    for term in terms:
        total = operators.binary(rt, ast.Add, total, term)
    return total


def _min_or_max(rt: Runtime, *args: Value, largest: bool, key: Value = None, default: Slot = ABSENT) -> Value:
    values = all_items(rt, args[0] if len(args) == 1 else args)
    if isinstance(values, Unknown):
        return values
    if not values:
        if default is ABSENT:
            fail(rt, ValueError)
        return default
    in_order = container_types.sorted_items(rt, tuple(values), key, reverse=largest)
    if not in_order:
        return unknown(*values, key)
    return value_of(in_order[0])


exports.function("max")(partial(_min_or_max, largest=True))
exports.function("min")(partial(_min_or_max, largest=False))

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
        # Of the names in `fromlist`, only submodules are imported. Any other name may be absent.
        folders = rt.store.get(module.attrs, "__path__") if type(module) is Module else ABSENT
        if isinstance(member, str) and folders is not ABSENT and rt.find_module(member, folders):
            rt.import_from(module, member)
    if truth(rt, fromlist) or level:
        return module
    return rt.import_module(name.partition(".")[0])


# The source text stands in for its code object.
exports.function("compile", takes=UNKNOWN)(lambda rt, source, *rest, **options: source)


def _parse_source(rt: Runtime, source: Value, *, expression: bool) -> Parsed | None:
    """Parse what `exec` or `eval` is given. The result is None if that is not known, or is not Python."""
    if isinstance(source, bytes):
        source = source.decode("utf-8", "replace")
    if not isinstance(source, str):
        return None
    rt.spend(_STEPS_TO_PARSE + len(source) // _PARSED_CHARACTERS_PER_STEP)
    if expression:
        return parse_text(source.strip())
    return parse_text(source.removeprefix("\ufeff"))


def _run_source(rt: Runtime, source: Value, globals: Value = None, locals: Value = None, *, expression: bool) -> Value:
    """Run `eval` if `expression` is true, and `exec` otherwise."""
    parsed = _parse_source(rt, source, expression=expression)
    caller = rt.frames[-1] if rt.frames else Frame(Code(None, [], Dict()), Dict())
    global_names = caller.code.globals
    local_names = caller.locals
    if type(globals) is Dict:
        global_names = globals
        local_names = globals
    if type(locals) is Dict:
        local_names = locals

    has_unknown_globals = globals is not None and type(globals) is not Dict
    if parsed is None or has_unknown_globals:
        result = Unknown("the code given to exec()", unknown(source).needs)
        if not expression:
            rt.gap(Effect.ANYTHING if rt.is_loading() else Effect.NONE, result.reason, result)
        # The code may have bound any name. `eval` is taken to do so only if it is given a namespace.
        if not expression or type(globals) is Dict:
            rt.store.open(local_names, result)
        return result

    frame = Frame(Code(None, [], global_names), local_names)
    if expression and len(parsed.body) == 1 and isinstance(parsed.body[0], ast.Expr):
        return evaluate(rt, parsed.body[0].value, frame)
    # `eval` also runs statements, once they are compiled.
    rt.run_block(parsed.body, frame)
    return None


exports.function("exec", takes=UNKNOWN)(partial(_run_source, expression=False))
exports.function("eval", takes=UNKNOWN)(partial(_run_source, expression=True))

NAMES = _UNMODELLED.union(exports.makers)
"""These are all the built-in names, whether or not they have a model."""
