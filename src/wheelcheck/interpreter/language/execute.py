"""Blocks: conditions, loops, handlers and contexts.

They are generators of the host, so that a `yield` in the program can suspend them. None holds a `finally` of the
host's, which would run at an arbitrary time for a generator that is dropped.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from typing import Any

from wheelcheck.interpreter.language import matching
from wheelcheck.interpreter.language.classes import SUPPRESS, SUPPRESSED, is_a
from wheelcheck.interpreter.language.errors import UNKNOWN_HANDLER, matches, throw, unknown_error, unless
from wheelcheck.interpreter.language.evaluate import assign, bind_name, evaluate, unmodelled
from wheelcheck.interpreter.language.flow import PathEndedError, Scope
from wheelcheck.interpreter.language.protocols import each, items, negated, some, special, truth
from wheelcheck.interpreter.language.runtime import Frame, Runtime
from wheelcheck.interpreter.language.skipping import skip_rounds
from wheelcheck.interpreter.language.statements import SIMPLE, raise_value
from wheelcheck.interpreter.language.values import (
    ABSENT,
    SCALARS,
    Choice,
    Function,
    Instance,
    Iter,
    Slot,
    Thrown,
    Unknown,
    Value,
    unknown,
    value_of,
)
from wheelcheck.loader.doubts import Doubt

Steps = Generator[Slot, Value | Thrown, None]
Arm = Callable[[], Steps]
_YIELDING = (ast.Expr, ast.Assign, ast.AnnAssign, ast.Return)
_MAX_UNDECIDED_EXITS = 12
_ROUNDS_BEFORE_SKIPPING = 16


def block(rt: Runtime, body: list[ast.stmt], frame: Frame) -> Steps:
    for node in body:
        # Each doubt makes every write dearer.
        rt.spend(1 + rt.store.depth)
        frame.line = node.lineno
        if frame.suspends and isinstance(node, _YIELDING) and isinstance(node.value, ast.Yield | ast.YieldFrom):
            yield from _yield(rt, node, node.value, frame)
        elif simple := SIMPLE.get(type(node)):
            simple(rt, node, frame)
        elif compound := _COMPOUND.get(type(node)):
            yield from compound(rt, node, frame)
        else:
            rt.store.open(frame.locals, unmodelled(rt, node, frame))


def _yield(rt: Runtime, node: ast.stmt, source: ast.Yield | ast.YieldFrom, frame: Frame) -> Steps:
    value = evaluate(rt, source.value, frame)
    received: Value | Thrown = unknown()
    for slot in items(rt, value) if isinstance(source, ast.YieldFrom) else [value]:
        received = yield slot
        if isinstance(received, Thrown):
            throw(rt, received.error)
    result = unknown() if isinstance(source, ast.YieldFrom) or isinstance(received, Thrown) else received
    single = [node.target] if isinstance(node, ast.AnnAssign) else []
    for target in node.targets if isinstance(node, ast.Assign) else single:
        assign(rt, target, result, frame)
    if isinstance(node, ast.Return) and frame.scope:
        rt.flow.exit(frame.scope)


def _within(rt: Runtime, scope: Scope, steps: Steps) -> Steps:
    """Run to the end of a scope that has been entered, however the paths get there."""
    with suppress(PathEndedError):
        yield from steps
    rt.flow.leave(scope)


def _branch(rt: Runtime, test: bool | Doubt, then: Arm, otherwise: Arm | None = None) -> Steps:
    test = rt.store.decide(test) if isinstance(test, Doubt) else test
    if isinstance(test, bool):
        if arm := then if test else otherwise:
            yield from arm()
        return
    yield from _within(rt, rt.flow.enter(test), then())
    if otherwise:
        yield from _within(rt, rt.flow.enter(test.opposite), otherwise())
    rt.flow.rejoin()


def _if(rt: Runtime, node: ast.If, frame: Frame) -> Steps:
    test = truth(rt, evaluate(rt, node.test, frame))
    otherwise = partial(block, rt, node.orelse, frame) if node.orelse else None
    return _branch(rt, test, partial(block, rt, node.body, frame), otherwise)


def _match(rt: Runtime, node: ast.Match, frame: Frame) -> Steps:
    subject = evaluate(rt, node.subject, frame)

    def attempt(position: int) -> Steps:
        case = node.cases[position]
        test = truth(rt, matching.matches(rt, case.pattern, frame, value_of(rt.store.settle(subject))))
        if case.guard:
            test = truth(rt, value_of(rt.flow.fork(test, partial(evaluate, rt, case.guard, frame), lambda: False)))
        following = partial(attempt, position + 1) if position + 1 < len(node.cases) else None
        yield from _branch(rt, test, partial(block, rt, case.body, frame), following)

    return attempt(0)


# Loops.


def _round(rt: Runtime, node: ast.For | ast.While, frame: Frame, loop: Scope, item: Slot, *, vague: bool) -> Steps:
    """A `vague` round stands for any number of them, so the numbers and strings that it changes become unknown."""
    before = frame.locals.entries.copy() if vague else {}
    if isinstance(node, ast.For):
        assign(rt, node.target, value_of(rt.store.settle(item)), frame)
    scope = rt.flow.enter()
    frame.loops.append((loop, scope))
    yield from _within(rt, scope, block(rt, node.body, frame))
    frame.loops.pop()
    for name, old in before.items():
        new = rt.store.get(frame.locals, name)
        if new is not old and type(new) in SCALARS and not isinstance(new, bool) and new != old:
            rt.store.put(frame.locals, name, unknown(item, reason="how often a loop runs"))
    rt.flow.rejoin()


def _is_time_to_skip(rt: Runtime, round_number: int) -> bool:
    """A short loop is cheaper to run than to judge, and a loop that must run is judged less and less often."""
    return round_number >= _ROUNDS_BEFORE_SKIPPING and round_number.bit_count() == 1 and rt.fuel.is_low


def _for(rt: Runtime, node: ast.For, frame: Frame) -> Steps:
    def rounds(loop: Scope) -> Steps:
        for number, slot in enumerate(items(rt, values), 1):
            rest = None
            if rt.store.depth > loop.depth + _MAX_UNDECIDED_EXITS:
                rest = Unknown("a loop that may have ended")
            elif _is_time_to_skip(rt, number):
                rest = skip_rounds(rt, node, frame, values)
            if rest:
                # One round with an unknown item stands for all that remain.
                slot = some(rt, rest)
            there = rt.store.presence(slot) if type(slot) is Choice else True
            vague = there is not True and type(value_of(slot)) is Unknown
            yield from _branch(rt, there, partial(_round, rt, node, frame, loop, slot, vague=vague))
            if rest:
                break

    values = evaluate(rt, node.iter, frame)
    return _loop(rt, node, frame, rounds)


def _while(rt: Runtime, node: ast.While, frame: Frame) -> Steps:
    def rounds(loop: Scope) -> Steps:
        for number in itertools.count(1):
            rest = skip_rounds(rt, node, frame) if _is_time_to_skip(rt, number) else None
            test = truth(rt, evaluate(rt, node.test, frame))
            if test is False:
                break
            if rest:
                test = rt.doubt("how often a loop runs", rest)
            vague = test is not True or rt.store.depth > loop.depth
            yield from _branch(rt, test, partial(_round, rt, node, frame, loop, None, vague=vague))
            if vague:
                break

    return _loop(rt, node, frame, rounds)


def _loop(rt: Runtime, node: ast.For | ast.While, frame: Frame, rounds: Callable[[Scope], Steps]) -> Steps:
    loop = rt.flow.enter()
    yield from _within(rt, loop, rounds(loop))
    rt.flow.rejoin()
    if node.orelse:
        yield from _branch(rt, negated(rt.store.condition(loop.left)), partial(block, rt, node.orelse, frame))


# Handlers and contexts.


def _try(rt: Runtime, node: ast.Try, frame: Frame) -> Steps:
    if not node.finalbody:
        yield from _handled(rt, node, frame)
        return
    yield from _within(rt, rt.flow.enter(), _handled(rt, node, frame))
    leaving = rt.flow.shelve()
    yield from _within(rt, rt.flow.enter(), block(rt, node.finalbody, frame))
    rt.flow.unshelve(leaving)
    rt.flow.rejoin()


def _handled(rt: Runtime, node: ast.Try, frame: Frame) -> Steps:
    def catches(error: Instance) -> list[bool | Doubt]:
        scope.catches = None
        kinds = [unless(rt, BaseException, partial(evaluate, rt, handler.type, frame)) for handler in node.handlers]
        scope.catches = catches
        return [kind is None or matches(rt, kind, error) for kind in kinds]

    def handle(position: int, errors: list[tuple[int, Slot]]) -> Steps:
        index, slot = errors[position]
        if position + 1 == len(errors):
            return run(node.handlers[index], slot)
        following = partial(handle, position + 1, errors)
        return _branch(rt, rt.store.presence(slot), partial(run, node.handlers[index], slot), following)

    def run(handler: ast.ExceptHandler, slot: Slot) -> Steps:
        outer, frame.handling = frame.handling, value_of(rt.store.settle(slot))
        if handler.name:
            bind_name(rt, handler.name, frame.handling, frame)
        yield from _within(rt, rt.flow.enter(), block(rt, handler.body, frame))
        frame.handling = outer
        rt.flow.rejoin()

    scope = rt.flow.enter()
    scope.catches, scope.expects_errors = catches if node.handlers else None, bool(node.handlers)
    yield from _within(rt, scope, block(rt, node.body, frame))
    errors = _errors_of(rt, scope, len(node.handlers))
    rt.flow.rejoin()
    failed = rt.store.condition(scope.left) if errors else False
    yield from _branch(rt, failed, partial(handle, 0, errors), partial(block, rt, node.orelse, frame))


def _errors_of(rt: Runtime, scope: Scope, handlers: int) -> list[tuple[int, Slot]]:
    """Which handler gets which error. An error of unknown code may go to any."""
    vague = scope.caught.pop(UNKNOWN_HANDLER, ABSENT)
    errors = sorted(scope.caught.items())
    if (doubt := scope.may_raise) and vague is ABSENT and not rt.flow.died:
        rt.flow.divert(scope, doubt)
        vague = unknown_error(Unknown(doubt.cause, doubt.needs))
    if vague is not ABSENT:
        errors += ((n, Choice(rt.doubt("which handler runs"), vague, ABSENT)) for n in range(handlers))
    return errors


def _with(rt: Runtime, node: ast.With, frame: Frame, position: int = 0) -> Steps:
    if position == len(node.items):
        yield from block(rt, node.body, frame)
        return
    item = node.items[position]
    manager = evaluate(rt, item.context_expr, frame)
    value = each(rt, manager, partial(_call_special, rt, "__enter__", []))
    if item.optional_vars:
        assign(rt, item.optional_vars, value, frame)
    scope = rt.flow.enter()
    scope.catches, scope.expects_errors = partial(_may_swallow, rt, manager), is_a(manager, SUPPRESS)
    yield from _within(rt, scope, _with(rt, node, frame, position + 1))
    leaving = rt.flow.shelve()
    exiting = rt.flow.enter()
    try:
        normally = partial(each, rt, manager, partial(_call_special, rt, "__exit__", [None] * 3))
        failing = partial(rt.flow.each, scope.caught.get(0, ABSENT), partial(_exit_with, rt, manager))
        rt.flow.fork(negated(rt.store.condition(scope.left)), normally, failing)
    except PathEndedError:
        pass
    rt.flow.leave(exiting)
    rt.flow.unshelve(leaving)
    rt.flow.rejoin()


def _call_special(rt: Runtime, name: str, args: list[Value], manager: Value) -> Value:
    dunder = special(rt, manager, name)
    return rt.call(dunder, args) if dunder else unknown(manager)


def _may_swallow(rt: Runtime, manager: Value, error: Instance) -> list[bool | Doubt]:
    """Whether `__exit__` needs to see the error."""
    lists_errors = type(manager) is Instance and manager.cls.builtin and SUPPRESSED in manager.attrs.entries
    if type(manager) is Instance and (lists_errors or is_a(manager, SUPPRESS)):
        return [matches(rt, rt.store.get(manager.attrs, SUPPRESSED), error)]
    if type(manager) is Instance and (dunder := special(rt, manager, "__exit__")):
        return [type(dunder.function) is Function or (manager.cls.sees_errors and not _ends_process(rt, manager))]
    vague = unknown(manager, manager.cls.foreign if type(manager) is Instance else None)
    return [bool(vague.needs) and rt.doubt("whether the error is swallowed", vague)]


def _ends_process(rt: Runtime, manager: Instance) -> bool:
    """Tells whether neither the generator behind a `contextmanager` nor any code around it can catch an error.

    Such a path is best ended at once. Carried along to the end of the block, each would add a doubt.
    """
    generator = rt.store.get(manager.attrs, "gen")
    if type(generator) is not Iter or generator.may_catch:
        return False
    return not any(scope.expects_errors for scope in rt.flow.scopes)


def _exit_with(rt: Runtime, manager: Value, error: Value) -> None:
    if type(manager) is Instance and type(error) is Instance and not is_a(manager, SUPPRESS):
        swallowed = truth(rt, _call_special(rt, "__exit__", [error.cls, error, None], manager))
        rt.flow.when(negated(swallowed), partial(raise_value, rt, error))


_COMPOUND: dict[type[ast.stmt], Callable[[Runtime, Any, Frame], Steps]] = {
    ast.If: _if,
    ast.For: _for,
    ast.While: _while,
    ast.Match: _match,
    ast.Try: _try,
    ast.TryStar: _try,
    ast.With: _with,
}
