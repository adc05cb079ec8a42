"""`contextlib`."""

from __future__ import annotations

from wheelcheck.interpreter.language.classes import OBJECT, SUPPRESS, SUPPRESSED, is_a, method, model_class
from wheelcheck.interpreter.language.protocols import for_item, items, pull, special
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Bound,
    Instance,
    Iter,
    List,
    Takes,
    Thrown,
    Value,
    unknown,
)
from wheelcheck.interpreter.stdlib.builtins import next_item
from wheelcheck.interpreter.stdlib.exports import Exports, wrapper

ANYTHING = Takes.ANYTHING
_GIVING, _CLOSING, _DECORATOR, _STACK = map(model_class, ("nullcontext", "closing", "ContextDecorator", "ExitStack"))
_GENERATOR = model_class("_GeneratorContextManager", _DECORATOR)
_GENERATOR.sees_errors = True
contextlib = Exports()
MODULES = {"contextlib": contextlib}
contextlib.classes(SUPPRESS, _GIVING, _CLOSING, _DECORATOR, _STACK)
contextlib.constants(AbstractContextManager=OBJECT)


def giving(value: Value) -> Instance:
    """A context manager that does nothing else."""
    return Instance(_GIVING, value=value)


method(SUPPRESS, "__init__", takes=ANYTHING)(lambda rt, self, *kinds: rt.set_attribute(self, SUPPRESSED, kinds))
for _cls in (_GIVING, _CLOSING):
    method(_cls, "__init__", takes=ANYTHING)(lambda rt, self, value=None: rt.set_attribute(self, "value", value))
    method(_cls, "__enter__")(lambda rt, self: rt.attribute(self, "value"))
for _cls in (_GIVING, SUPPRESS):
    method(_cls, "__exit__", takes=ANYTHING)(lambda rt, self, *error: None)
method(SUPPRESS, "__enter__")(lambda rt, self: None)
method(_CLOSING, "__exit__", takes=ANYTHING)(
    lambda rt, self, *error: rt.call(rt.attribute(rt.attribute(self, "value"), "close"))
)


def _made(rt: Runtime, function: Value, /, *args: Value, **keywords: Value) -> Value:
    start = Bound(function, *args, keywords=keywords)
    return Instance(_GENERATOR, start, gen=rt.call(start))


@contextlib.function("contextmanager", takes=ANYTHING)
def _contextmanager(rt: Runtime, function: Value) -> Value:
    return wrapper(_made, function)


method(_GENERATOR, "__enter__")(lambda rt, self: next_item(rt, rt.attribute(self, "gen")))


@method(_GENERATOR, "__exit__", takes=ANYTHING)
def _finish(rt: Runtime, self: Value, kind: Value, error: Value, traceback: Value) -> Value:
    """If the generator ends without raising, it has swallowed the error."""
    generator = rt.attribute(self, "gen")
    if type(generator) is not Iter:
        return False
    waiting = rt.store.get(generator.cursor, 0) == len(generator.produced) and not generator.finished
    generator.sent = Thrown(error) if type(error) is Instance else None
    pull(rt, generator)
    return waiting


def _in_context(rt: Runtime, function: Value, manager: Value, /, *args: Value, **keywords: Value) -> Value:
    if type(manager) is Instance and type(manager.payload) is Bound:
        manager = Instance(_GENERATOR, gen=rt.call(manager.payload))
    rt.call(rt.attribute(manager, "__enter__"))
    result = rt.call(function, args, keywords)
    rt.call(rt.attribute(manager, "__exit__"), [None] * 3)
    return result


@method(_DECORATOR, "__call__", takes=ANYTHING)
def _decorate(rt: Runtime, self: Value, function: Value) -> Value:
    return wrapper(lambda rt, inner, /, *args, **keywords: _in_context(rt, inner, self, *args, **keywords), function)


method(_STACK, "__init__")(lambda rt, self: rt.set_attribute(self, "_exits", List()))
method(_STACK, "__enter__")(lambda rt, self: self)


@method(_STACK, "callback", takes=ANYTHING)
def _callback(rt: Runtime, self: Value, function: Value, /, *args: Value, **keywords: Value) -> Value:
    rt.call(rt.attribute(rt.attribute(self, "_exits"), "append"), [Bound(function, *args, keywords=keywords)])
    return function


@method(_STACK, "enter_context", takes=Takes.UNKNOWN)
def _enter_context(rt: Runtime, self: Value, manager: Value) -> Value:
    enter, leave = special(rt, manager, "__enter__"), special(rt, manager, "__exit__")
    value = rt.call(enter) if enter else unknown(manager)
    if is_a(manager, SUPPRESS):
        earlier = rt.store.get(self.attrs, SUPPRESSED) if type(self) is Instance else ABSENT
        rt.set_attribute(self, SUPPRESSED, (earlier, rt.attribute(manager, SUPPRESSED)))
    elif leave:
        _callback(rt, self, leave, None, None, None)
    return value


@method(_STACK, "pop_all")
def _pop_all(rt: Runtime, self: Value) -> Value:
    heir = Instance(_STACK, _exits=rt.attribute(self, "_exits"))
    rt.set_attribute(self, "_exits", List())
    return heir


@method(_STACK, "close", "__exit__", takes=ANYTHING)
def _close(rt: Runtime, self: Value, *error: Value) -> Value:
    for leave in reversed(list(items(rt, rt.attribute(_pop_all(rt, self), "_exits")))):
        for_item(rt, leave, rt.call)
    # Only an error that it suppresses is brought here.
    return any(error)
