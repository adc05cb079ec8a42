"""This module runs blocks, and the compound statements in them: `if`, `match`, `for`, `while`, `try` and `with`.

Each statement runs once for all paths together. Where a condition is a doubt, the arms run one after the other:

    for name in ("gpu.dll", "cpu.dll"):  # The items are known, so the loop is unrolled.
        try:                             # The block enters a scope S, which says what it catches.
            check(name)                  # Suppose that this raises OSError under a doubt D. That path jumps to the
            CDLL(name)                   # end of S, so this load runs under "not D".
        except OSError:                  # The handler runs where S was left early, which is under D.
            continue
        break                            # This runs under "not D", so the second iteration runs under D.

A loop whose number of iterations is unknown runs one summary iteration, which stands for all that remain.

The functions here are generators of the host, so that a `yield` in the program can suspend them. None may hold a
`finally` of the host's, because that would run at an arbitrary time if the generator is dropped.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from wheelcheck.interpreter.language import matching
from wheelcheck.interpreter.language.classes import SUPPRESS, SUPPRESSED, is_a
from wheelcheck.interpreter.language.errors import UNKNOWN_HANDLER, absent_if_raises, matches, throw, unknown_error
from wheelcheck.interpreter.language.evaluate import assign, bind_name, evaluate, unmodelled
from wheelcheck.interpreter.language.flow import PathEndedError, Scope
from wheelcheck.interpreter.language.protocols import each, items, negated, special_method, summary_item, truth
from wheelcheck.interpreter.language.runtime import Frame, Runtime
from wheelcheck.interpreter.language.skipping import skip_iterations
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
"""Iterating over this runs some code. It yields whatever the program yields, and is sent what the program is sent."""
Arm = Callable[[], Steps]
HandlerErrors = list[tuple[int, Slot]]
"""These are the positions of the handlers that may run, each with the error that it gets."""

_MAY_HOLD_YIELD = (ast.Expr, ast.Assign, ast.AnnAssign, ast.Return)
_MAX_UNDECIDED_EXITS = 12
_ITERATIONS_BEFORE_SKIPPING = 16


def block(rt: Runtime, body: list[ast.stmt], frame: Frame) -> Steps:
    """Runs the statements in order."""
    for node in body:
        # Each assumed doubt makes every write slower, so it costs fuel too.
        rt.spend(1 + rt.store.depth)
        frame.line = node.lineno
        if frame.suspends and isinstance(node, _MAY_HOLD_YIELD) and isinstance(node.value, ast.Yield | ast.YieldFrom):
            yield from _yield(rt, node, node.value, frame)
        elif simple := SIMPLE.get(type(node)):
            simple(rt, node, frame)
        elif compound := _COMPOUND.get(type(node)):
            yield from compound(rt, node, frame)
        else:
            # A statement that is not modelled may bind any name.
            rt.store.open(frame.locals, unmodelled(rt, node, frame))


def _yield(rt: Runtime, node: ast.stmt, expression: ast.Yield | ast.YieldFrom, frame: Frame) -> Steps:
    """Runs a statement whose whole value is a `yield`. A `yield` deeper inside an expression is not modelled."""
    value = evaluate(rt, expression.value, frame)
    delegates = isinstance(expression, ast.YieldFrom)
    slots: Iterable[Slot] = items(rt, value) if delegates else [value]
    result: Value = unknown()
    for slot in slots:
        received = yield slot
        if isinstance(received, Thrown):
            throw(rt, received.error)
        if not delegates:
            result = received
    if isinstance(node, ast.Assign):
        for target in node.targets:
            assign(rt, target, result, frame)
    elif isinstance(node, ast.AnnAssign):
        assign(rt, node.target, result, frame)
    elif isinstance(node, ast.Return) and frame.scope:
        rt.flow.exit(frame.scope)


# Conditions.


def _within(rt: Runtime, scope: Scope, steps: Steps) -> Steps:
    """Runs the steps in a scope that has just been entered, and then leaves it, even if no path reaches their end."""
    with suppress(PathEndedError):
        yield from steps
    rt.flow.leave(scope)


def _branch(rt: Runtime, test: bool | Doubt, then: Arm, otherwise: Arm | None = None) -> Steps:
    """Runs the arm that the test selects. If the test is a doubt, runs each arm under its side of the doubt."""
    if isinstance(test, Doubt):
        test = rt.store.decide(test)
    if test is True:
        yield from then()
    elif test is False:
        if otherwise:
            yield from otherwise()
    else:
        yield from _within(rt, rt.flow.enter(test), then())
        if otherwise:
            yield from _within(rt, rt.flow.enter(test.opposite), otherwise())
        rt.flow.rejoin()


def _if(rt: Runtime, node: ast.If, frame: Frame) -> Steps:
    test = truth(rt, evaluate(rt, node.test, frame))
    then = partial(block, rt, node.body, frame)
    otherwise = partial(block, rt, node.orelse, frame) if node.orelse else None
    return _branch(rt, test, then, otherwise)


def _match(rt: Runtime, node: ast.Match, frame: Frame) -> Steps:
    return _cases(rt, node.cases, frame, evaluate(rt, node.subject, frame))


def _cases(rt: Runtime, cases: list[ast.match_case], frame: Frame, subject: Value, position: int = 0) -> Steps:
    """Tries the case at this position, and the later ones where it does not match."""
    case = cases[position]
    settled = value_of(rt.store.settle(subject))
    test = truth(rt, matching.matches(rt, case.pattern, frame, settled))
    if case.guard:
        passes = rt.flow.fork(test, partial(evaluate, rt, case.guard, frame), lambda: False)
        test = truth(rt, value_of(passes))
    later_cases = None
    if position + 1 < len(cases):
        later_cases = partial(_cases, rt, cases, frame, subject, position + 1)
    yield from _branch(rt, test, partial(block, rt, case.body, frame), later_cases)


# Loops.


def _for(rt: Runtime, node: ast.For, frame: Frame) -> Steps:
    iterable = evaluate(rt, node.iter, frame)
    return _loop(rt, node, frame, partial(_for_iterations, rt, node, frame, iterable))


def _while(rt: Runtime, node: ast.While, frame: Frame) -> Steps:
    return _loop(rt, node, frame, partial(_while_iterations, rt, node, frame))


def _loop(rt: Runtime, node: ast.For | ast.While, frame: Frame, iterations: Callable[[Scope], Steps]) -> Steps:
    """Runs the iterations in the scope that `break` jumps to the end of, and then the `else` block."""
    loop = rt.flow.enter()
    yield from _within(rt, loop, iterations(loop))
    rt.flow.rejoin()
    if node.orelse:
        broke = rt.store.condition(loop.left)
        yield from _branch(rt, negated(broke), partial(block, rt, node.orelse, frame))


def _for_iterations(rt: Runtime, node: ast.For, frame: Frame, iterable: Value, loop: Scope) -> Steps:
    for number, slot in enumerate(items(rt, iterable), 1):
        remaining_items = None
        if rt.store.depth > loop.depth + _MAX_UNDECIDED_EXITS:
            remaining_items = Unknown("a loop that may have ended")
        elif _is_time_to_skip(rt, number):
            remaining_items = skip_iterations(rt, node, frame, iterable)
        if remaining_items:
            slot = summary_item(rt, remaining_items)
        is_present = rt.store.presence(slot) if type(slot) is Choice else True
        # An unknown item that may be absent stands for any number of items.
        is_summary = is_present is not True and type(value_of(slot)) is Unknown
        yield from _branch(rt, is_present, partial(_iteration, rt, node, frame, loop, slot, is_summary=is_summary))
        if remaining_items:
            break


def _while_iterations(rt: Runtime, node: ast.While, frame: Frame, loop: Scope) -> Steps:
    for number in itertools.count(1):
        skipped = None
        if _is_time_to_skip(rt, number):
            skipped = skip_iterations(rt, node, frame)
        test = truth(rt, evaluate(rt, node.test, frame))
        if test is False:
            break
        if skipped:
            test = rt.doubt("how often a loop runs", skipped)
        may_have_ended = rt.store.depth > loop.depth
        is_summary = test is not True or may_have_ended
        yield from _branch(rt, test, partial(_iteration, rt, node, frame, loop, None, is_summary=is_summary))
        if is_summary:
            break


def _is_time_to_skip(rt: Runtime, iteration_number: int) -> bool:
    """Tells whether to try skipping the rest of a loop.

    A short loop is cheaper to run than to judge. A loop that must run is judged again only at each power of two.
    """
    return iteration_number >= _ITERATIONS_BEFORE_SKIPPING and iteration_number.bit_count() == 1 and rt.fuel.is_low


def _iteration(
    rt: Runtime, node: ast.For | ast.While, frame: Frame, loop: Scope, item: Slot, *, is_summary: bool
) -> Steps:
    """Runs the body of a loop once."""
    before = frame.locals.entries.copy() if is_summary else None
    if isinstance(node, ast.For):
        assign(rt, node.target, value_of(rt.store.settle(item)), frame)
    scope = rt.flow.enter()
    frame.loops.append((loop, scope))
    yield from _within(rt, scope, block(rt, node.body, frame))
    frame.loops.pop()
    if before:
        _widen(rt, frame, before, item)
    rt.flow.rejoin()


def _widen(rt: Runtime, frame: Frame, before: dict[Value, Slot], item: Slot) -> None:
    """Makes unknown the numbers and strings that a summary iteration changed, as more would change them again."""
    for name, old in before.items():
        new = rt.store.get(frame.locals, name)
        if new is not old and type(new) in SCALARS and not isinstance(new, bool) and new != old:
            rt.store.put(frame.locals, name, unknown(item, reason="how often a loop runs"))


# The `try` statement.


def _try(rt: Runtime, node: ast.Try, frame: Frame) -> Steps:
    if not node.finalbody:
        yield from _try_except(rt, node, frame)
        return
    yield from _within(rt, rt.flow.enter(), _try_except(rt, node, frame))
    jumps = rt.flow.shelve()
    yield from _within(rt, rt.flow.enter(), block(rt, node.finalbody, frame))
    rt.flow.unshelve(jumps)
    rt.flow.rejoin()


def _try_except(rt: Runtime, node: ast.Try, frame: Frame) -> Steps:
    """Runs all of a `try` statement but its `finally` block."""

    def catches(error: Instance) -> list[bool | Doubt]:
        # An error in the expression after `except` is not for these same handlers.
        scope.catches = None
        kinds = [
            absent_if_raises(rt, BaseException, partial(evaluate, rt, handler.type, frame)) for handler in node.handlers
        ]
        scope.catches = catches
        # A bare `except` has no expression, which gives None.
        return [kind is None or matches(rt, kind, error) for kind in kinds]

    scope = rt.flow.enter()
    if node.handlers:
        scope.catches = catches
        scope.expects_errors = True
    yield from _within(rt, scope, block(rt, node.body, frame))
    errors = _errors_for_handlers(rt, scope, len(node.handlers))
    rt.flow.rejoin()
    failed = rt.store.condition(scope.left) if errors else False
    handlers = partial(_handlers, rt, node, frame, errors)
    yield from _branch(rt, failed, handlers, partial(block, rt, node.orelse, frame))


def _errors_for_handlers(rt: Runtime, scope: Scope, handler_count: int) -> HandlerErrors:
    """Returns which handler gets which error. An error from unknown code may go to any of them."""
    from_unknown_code = scope.caught.pop(UNKNOWN_HANDLER, ABSENT)
    errors = sorted(scope.caught.items())
    doubt = scope.may_raise
    if doubt and from_unknown_code is ABSENT and not rt.flow.died:
        rt.flow.divert(scope, doubt)
        from_unknown_code = unknown_error(Unknown(doubt.cause, doubt.needs))
    if from_unknown_code is not ABSENT:
        for position in range(handler_count):
            errors.append((position, Choice(rt.doubt("which handler runs"), from_unknown_code, ABSENT)))
    return errors


def _handlers(rt: Runtime, node: ast.Try, frame: Frame, errors: HandlerErrors) -> Steps:
    """Runs each handler where its error is present. The block is known to have failed, so the last needs no test."""
    position, error = errors[0]
    run_first = partial(_handler, rt, node.handlers[position], frame, error)
    if len(errors) == 1:
        return run_first()
    return _branch(rt, rt.store.presence(error), run_first, partial(_handlers, rt, node, frame, errors[1:]))


def _handler(rt: Runtime, handler: ast.ExceptHandler, frame: Frame, error: Slot) -> Steps:
    outer_error = frame.handling
    frame.handling = value_of(rt.store.settle(error))
    if handler.name:
        bind_name(rt, handler.name, frame.handling, frame)
    yield from _within(rt, rt.flow.enter(), block(rt, handler.body, frame))
    frame.handling = outer_error
    rt.flow.rejoin()


# The `with` statement.


def _with(rt: Runtime, node: ast.With, frame: Frame, position: int = 0) -> Steps:
    """Enters the context manager at this position, runs the later ones and the body inside it, and exits it."""
    if position == len(node.items):
        yield from block(rt, node.body, frame)
        return
    item = node.items[position]
    manager = evaluate(rt, item.context_expr, frame)
    value = each(rt, manager, partial(_call_special, rt, "__enter__", []))
    if item.optional_vars:
        assign(rt, item.optional_vars, value, frame)

    # The manager acts as the block's one handler.
    scope = rt.flow.enter()
    scope.catches = partial(_may_swallow, rt, manager)
    scope.expects_errors = is_a(manager, SUPPRESS)
    yield from _within(rt, scope, _with(rt, node, frame, position + 1))

    # Like a `finally` block, `__exit__` also runs on the paths that are jumping out.
    jumps = rt.flow.shelve()
    exit_scope = rt.flow.enter()
    exit_normally = partial(each, rt, manager, partial(_call_special, rt, "__exit__", [None, None, None]))
    exit_with_error = partial(rt.flow.each, scope.caught.get(0, ABSENT), partial(_exit_with_error, rt, manager))
    with suppress(PathEndedError):
        failed = rt.store.condition(scope.left)
        rt.flow.fork(negated(failed), exit_normally, exit_with_error)
    rt.flow.leave(exit_scope)
    rt.flow.unshelve(jumps)
    rt.flow.rejoin()


def _call_special(rt: Runtime, name: str, args: list[Value], manager: Value) -> Value:
    method = special_method(rt, manager, name)
    return rt.call(method, args) if method else unknown(manager)


def _may_swallow(rt: Runtime, manager: Value, error: Instance) -> list[bool | Doubt]:
    """Tells whether `__exit__` needs to see the error. The answer is a list of one, as `Scope.catches` wants."""
    unknown_base = None
    if type(manager) is Instance:
        lists_errors = manager.cls.builtin and SUPPRESSED in manager.attrs.entries
        if lists_errors or is_a(manager, SUPPRESS):
            return [matches(rt, rt.store.get(manager.attrs, SUPPRESSED), error)]
        if method := special_method(rt, manager, "__exit__"):
            if type(method.function) is Function:
                return [True]
            return [manager.cls.sees_errors and not _ends_process(rt, manager)]
        unknown_base = manager.cls.unknown_base
    # An unknown manager is taken to pass the error on, unless running more modules could tell.
    why = unknown(manager, unknown_base)
    if why.needs:
        return [rt.doubt("whether the error is swallowed", why)]
    return [False]


def _ends_process(rt: Runtime, manager: Instance) -> bool:
    """Tells whether neither the generator behind a `contextmanager` nor any code around it can catch an error.

    Such a path is best ended at once. Carried along to the end of the block, each would add a doubt.
    """
    generator = rt.store.get(manager.attrs, "gen")
    if type(generator) is not Iter or generator.may_catch:
        return False
    return not any(scope.expects_errors for scope in rt.flow.scopes)


def _exit_with_error(rt: Runtime, manager: Value, error: Value) -> None:
    """Passes the error to `__exit__`, and raises it again where that does not swallow it."""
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
