"""This module models `contextlib`."""

from __future__ import annotations

import ast
from typing import cast

from wheelcheck.interpreter.language.classes import OBJECT, SUPPRESS, SUPPRESSED, is_a, method, model_class
from wheelcheck.interpreter.language.protocols import for_item, items, pull, special_method
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Bound,
    Code,
    Dict,
    Function,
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
_NULL_CONTEXT = model_class("nullcontext")
_CLOSING = model_class("closing")
_DECORATOR = model_class("ContextDecorator")
_EXIT_STACK = model_class("ExitStack")
_GENERATOR_CONTEXT = model_class("_GeneratorContextManager", _DECORATOR)
_GENERATOR_CONTEXT.sees_errors = True
# This is interpreted, so that a manager which is used as a decorator swallows errors just as it does in a `with`.
_CALL_WITHIN = cast(ast.FunctionDef, ast.parse("def within(manager, call):\n with manager:\n  return call()").body[0])

contextlib = Exports()
MODULES = {"contextlib": contextlib}
contextlib.classes(SUPPRESS, _NULL_CONTEXT, _CLOSING, _DECORATOR, _EXIT_STACK)
contextlib.constants(AbstractContextManager=OBJECT)

# suppress only lists its exceptions. The interpreter's `with` statement reads that list and catches them.

method(SUPPRESS, "__init__", takes=ANYTHING)(lambda rt, self, *kinds: rt.set_attribute(self, SUPPRESSED, kinds))
method(SUPPRESS, "__enter__")(lambda rt, self: None)
method(SUPPRESS, "__exit__", takes=ANYTHING)(lambda rt, self, *error: None)

# nullcontext and closing.


def null_context(value: Value) -> Instance:
    """Return `contextlib.nullcontext(value)`."""
    return Instance(_NULL_CONTEXT, value=value)


for _cls in (_NULL_CONTEXT, _CLOSING):
    method(_cls, "__init__", takes=ANYTHING)(lambda rt, self, value=None: rt.set_attribute(self, "value", value))
    method(_cls, "__enter__")(lambda rt, self: rt.attribute(self, "value"))
method(_NULL_CONTEXT, "__exit__", takes=ANYTHING)(lambda rt, self, *error: None)


@method(_CLOSING, "__exit__", takes=ANYTHING)
def _close_value(rt: Runtime, self: Value, *error: Value) -> Value:
    value = rt.attribute(self, "value")
    return rt.call(rt.attribute(value, "close"))


# contextmanager and ContextDecorator.


@contextlib.function("contextmanager", takes=ANYTHING)
def _contextmanager(rt: Runtime, function: Value) -> Value:
    return wrapper(_new_generator_context, function)


def _new_generator_context(rt: Runtime, function: Value, /, *args: Value, **keywords: Value) -> Value:
    """Return the context manager. Its payload is the call that makes its generator, so that it can be made again."""
    make_generator = Bound(function, *args, keywords=keywords)
    return Instance(_GENERATOR_CONTEXT, make_generator, gen=rt.call(make_generator))


method(_GENERATOR_CONTEXT, "__enter__")(lambda rt, self: next_item(rt, rt.attribute(self, "gen")))


@method(_GENERATOR_CONTEXT, "__exit__", takes=ANYTHING)
def _finish_generator(rt: Runtime, self: Value, kind: Value, error: Value, traceback: Value) -> Value:
    """Resume the generator, with the error if there is one. If it ends without raising, it has swallowed the error."""
    generator = rt.attribute(self, "gen")
    if type(generator) is not Iter:
        return False
    waits_at_yield = rt.store.get(generator.cursor, 0) == len(generator.produced) and not generator.finished
    generator.sent = Thrown(error) if type(error) is Instance else None
    pull(rt, generator)
    return waits_at_yield


@method(_DECORATOR, "__call__", takes=ANYTHING)
def _decorate(rt: Runtime, self: Value, function: Value) -> Value:
    def call_in_context(rt: Runtime, wrapped: Value, /, *args: Value, **keywords: Value) -> Value:
        manager = self
        if type(self) is Instance and type(self.payload) is Bound:
            # A generator runs only once, so each call needs a new one.
            manager = Instance(_GENERATOR_CONTEXT, gen=rt.call(self.payload))
        within = Function(_CALL_WITHIN, Code(None, [], Dict()), {})
        return rt.call(within, [manager, Bound(wrapped, *args, keywords=keywords)])

    return wrapper(call_in_context, function)


# ExitStack.

method(_EXIT_STACK, "__init__")(lambda rt, self: rt.set_attribute(self, "_exits", List()))
method(_EXIT_STACK, "__enter__")(lambda rt, self: self)


@method(_EXIT_STACK, "callback", takes=ANYTHING)
def _callback(rt: Runtime, self: Value, function: Value, /, *args: Value, **keywords: Value) -> Value:
    exits = rt.attribute(self, "_exits")
    rt.call(rt.attribute(exits, "append"), [Bound(function, *args, keywords=keywords)])
    return function


@method(_EXIT_STACK, "enter_context", takes=Takes.UNKNOWN)
def _enter_context(rt: Runtime, self: Value, manager: Value) -> Value:
    on_enter = special_method(rt, manager, "__enter__")
    on_exit = special_method(rt, manager, "__exit__")
    value = rt.call(on_enter) if on_enter else unknown(manager)
    if is_a(manager, SUPPRESS):
        # The stack takes the exceptions over. Tuples of exceptions may nest, as in an `except` clause.
        earlier = rt.store.get(self.attrs, SUPPRESSED) if type(self) is Instance else ABSENT
        rt.set_attribute(self, SUPPRESSED, (earlier, rt.attribute(manager, SUPPRESSED)))
    elif on_exit:
        _callback(rt, self, on_exit, None, None, None)
    return value


@method(_EXIT_STACK, "pop_all")
def _pop_all(rt: Runtime, self: Value) -> Value:
    new_stack = Instance(_EXIT_STACK, _exits=rt.attribute(self, "_exits"))
    rt.set_attribute(self, "_exits", List())
    return new_stack


@method(_EXIT_STACK, "close", "__exit__", takes=ANYTHING)
def _close_stack(rt: Runtime, self: Value, *error: Value) -> Value:
    exits = rt.attribute(_pop_all(rt, self), "_exits")
    for callback in reversed(list(items(rt, exits))):
        for_item(rt, callback, rt.call)
    # The `with` statement passes an error here only if the stack suppresses it.
    return any(error)
