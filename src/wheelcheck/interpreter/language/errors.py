"""This module raises exceptions in the interpreted program, and finds the handlers that take them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NoReturn

from wheelcheck.interpreter.language.classes import BASE_EXCEPTION, EXCEPTION, exception_class
from wheelcheck.interpreter.language.flow import PathEndedError, Scope
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import ABSENT, Class, Instance, Origin, Slot, Unknown, Value, unknown
from wheelcheck.loader.doubts import Doubt

UNKNOWN_HANDLER = -1
"""`Scope.caught` keeps an error of unknown type under this key, in place of a handler's position."""


def exception(kind: type[BaseException] | Class, message: Value = "", /, **attrs: Value) -> Instance:
    """Returns an exception of the program. Its class is a modelled one, or is given as the host's built-in class."""
    cls = kind if isinstance(kind, Class) else exception_class(kind)
    return Instance(cls, args=(message,), **attrs)


def unknown_error(reason: Unknown) -> Instance:
    """Returns an exception of some unknown subclass of `Exception`."""
    cls = Class("Exception", (EXCEPTION,))
    cls.unknown_base = reason
    return Instance(cls, args=unknown(reason))


def matches(rt: Runtime, kinds: Slot, error: Instance) -> bool | Doubt:
    """Tells whether `except kinds` takes the error. If a class on either side is unknown, the answer may be a doubt."""
    if type(kinds) is not tuple:
        kinds = (kinds,)
    verdict: bool | Doubt = False
    for kind in kinds:
        rt.spend(1)
        if type(kind) is Class and kind in error.cls.mro:
            return True
        if error.cls.unknown_base and (kind is EXCEPTION or kind is BASE_EXCEPTION):
            return True
        if type(kind) is tuple:
            verdict = matches(rt, kind, error) or verdict
            if verdict is True:
                return True
        elif verdict is False and kind is not ABSENT and (type(kind) is not Class or error.cls.unknown_base):
            verdict = rt.doubt("which handler runs", unknown(kind, error.cls.unknown_base))
    return verdict


def _handlers(rt: Runtime, error: Instance) -> Iterator[tuple[Scope, int, bool | Doubt]]:
    """Yields each handler that may take the error, innermost first, as its scope, its position and its condition."""
    for scope in reversed(rt.flow.scopes):
        if not scope.catches:
            continue
        for position, takes in enumerate(scope.catches(error)):
            if takes is not False:
                yield scope, position, takes


def may_catch(rt: Runtime, error: Instance) -> bool:
    """Tells whether any handler around the running code may take the error."""
    return any(_handlers(rt, error))


def _deliver(rt: Runtime, scope: Scope, position: int, error: Instance) -> NoReturn:
    """Leaves the error for a handler, and jumps to the end of the handler's `try` or `with` block."""
    scope.caught[position] = rt.store.joined(error, scope.caught.get(position, ABSENT), scope.born)
    rt.flow.exit(scope)


def throw(rt: Runtime, error: Instance) -> NoReturn:
    """Raises the error in the program. Each handler that may take it gets it, until one certainly does."""
    for scope, position, takes in _handlers(rt, error):
        rt.flow.when(takes, partial(_deliver, rt, scope, position, error))
    rt.give_up(error)


def fail(rt: Runtime, kind: type[BaseException] | Class, message: Value = "", /, **attrs: Value) -> NoReturn:
    """Makes an exception, and raises it in the program."""
    throw(rt, exception(kind, message, **attrs))


def may_raise(rt: Runtime, cause: Unknown) -> None:
    """Records that unknown code has run, so that the handlers around it in this module may run too.

    Most unknown code is unlikely to raise, so the rest of the block runs as usual. The standard library does fail
    for reasons of the machine, so after a call of that, the rest of the block is in doubt as well.
    """
    if cause.origin is Origin.HARMLESS:
        return
    module_scope = None
    for frame in reversed(rt.frames):
        if frame.module:
            module_scope = frame.scope
            break
    innermost = None
    for scope in reversed(rt.flow.scopes):
        if scope is module_scope:
            break
        if scope.expects_errors:
            innermost = innermost or scope
            _note_possible_error(rt, scope, cause)
    if innermost and cause.origin is Origin.STANDARD and UNKNOWN_HANDLER not in innermost.caught:
        doubt = rt.doubt("whether the code raises", cause)
        rt.flow.when(doubt, partial(_deliver, rt, innermost, UNKNOWN_HANDLER, unknown_error(cause)))


def _note_possible_error(rt: Runtime, scope: Scope, cause: Unknown) -> None:
    """Gives the scope one doubt for all the unknown code in it, which carries the `needs` of all of it."""
    earlier = None
    if scope.may_raise:
        if cause.needs <= scope.may_raise.needs:
            return
        earlier = Unknown(scope.may_raise.cause, scope.may_raise.needs)
    scope.may_raise = rt.doubt("whether the code raises", unknown(cause, earlier), unlikely=True)


def absent_if_raises(rt: Runtime, kind: type[BaseException], action: Callable[[], Slot]) -> Slot:
    """Returns the result of the action, or `ABSENT` where the action raises this kind of error in the program."""
    scope = rt.flow.enter()
    cls = exception_class(kind)
    scope.catches = lambda error: [cls in error.cls.mro]
    try:
        result = action()
    except PathEndedError:
        result = ABSENT
    rt.flow.close(scope)
    raised = rt.store.condition(scope.left)
    return rt.flow.fork(raised, lambda: ABSENT, lambda: rt.store.settle(result))
