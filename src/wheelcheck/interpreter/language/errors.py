"""Raising an exception in the interpreted program."""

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
"""In place of a handler's position, for an error of unknown type."""


def exception(kind: type[BaseException] | Class, message: Value = "", /, **attrs: Value) -> Instance:
    return Instance(kind if isinstance(kind, Class) else exception_class(kind), args=(message,), **attrs)


def unknown_error(reason: Unknown) -> Instance:
    cls = Class("Exception", (EXCEPTION,))
    cls.foreign = reason
    return Instance(cls, args=unknown(reason))


def matches(rt: Runtime, kinds: Slot, error: Instance) -> bool | Doubt:
    """Whether `except kinds` takes the error. An unknown type may."""
    verdict: bool | Doubt = False
    for kind in kinds if type(kinds) is tuple else (kinds,):
        rt.spend(1)
        takes_any = error.cls.foreign and (kind is EXCEPTION or kind is BASE_EXCEPTION)
        if takes_any or (type(kind) is Class and kind in error.cls.mro):
            return True
        if type(kind) is tuple:
            verdict = matches(rt, kind, error) or verdict
        elif kind is not ABSENT and (type(kind) is not Class or error.cls.foreign):
            verdict = verdict or rt.doubt("which handler runs", unknown(kind, error.cls.foreign))
        if verdict is True:
            return True
    return verdict


def _handlers(rt: Runtime, error: Instance) -> Iterator[tuple[Scope, int, bool | Doubt]]:
    for scope in reversed(rt.flow.scopes):
        if scope.catches:
            yield from ((scope, index, verdict) for index, verdict in enumerate(scope.catches(error)) if verdict)


def may_catch(rt: Runtime, error: Instance) -> bool:
    return next(_handlers(rt, error), None) is not None


def _deliver(rt: Runtime, scope: Scope, index: int, error: Instance) -> NoReturn:
    scope.caught[index] = rt.store.joined(error, scope.caught.get(index, ABSENT), scope.born)
    rt.flow.exit(scope)


def throw(rt: Runtime, error: Instance) -> NoReturn:
    for scope, index, verdict in _handlers(rt, error):
        rt.flow.when(verdict, partial(_deliver, rt, scope, index, error))
    rt.give_up(error)


def fail(rt: Runtime, kind: type[BaseException] | Class, message: Value = "", /, **attrs: Value) -> NoReturn:
    throw(rt, exception(kind, message, **attrs))


def may_raise(rt: Runtime, cause: Unknown) -> None:
    """Unknown code has run, so the handlers around it in this module may run too.

    The standard library fails for reasons of the machine, so there the rest of the block is in doubt as well.
    """
    if cause.origin is Origin.HARMLESS:
        return
    start = next((frame.scope for frame in reversed(rt.frames) if frame.module), None)
    innermost = None
    for scope in reversed(rt.flow.scopes):
        if scope is start:
            break
        if scope.expects_errors:
            innermost = innermost or scope
            known = scope.may_raise
            if known is None or not cause.needs <= known.needs:
                earlier = Unknown(known.cause, known.needs) if known else None
                scope.may_raise = rt.doubt("whether the code raises", unknown(cause, earlier), unlikely=True)
    if innermost and cause.origin is Origin.STANDARD and UNKNOWN_HANDLER not in innermost.caught:
        doubt = rt.doubt("whether the code raises", cause)
        rt.flow.when(doubt, partial(_deliver, rt, innermost, UNKNOWN_HANDLER, unknown_error(cause)))


def unless(rt: Runtime, kind: type[BaseException], action: Callable[[], Slot]) -> Slot:
    """The result of `action`, or `ABSENT` where it raises this kind of error in the program."""
    scope, cls = rt.flow.enter(), exception_class(kind)
    scope.catches = lambda error: [cls in error.cls.mro]
    try:
        result = action()
    except PathEndedError:
        result = ABSENT
    rt.flow.close(scope)
    return rt.flow.fork(rt.store.condition(scope.left), lambda: ABSENT, lambda: rt.store.settle(result))
