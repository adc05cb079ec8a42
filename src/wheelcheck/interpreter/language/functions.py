"""This module runs a function that the program defines: it binds the parameters, and runs or suspends the body."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import partial

from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.evaluate import evaluate
from wheelcheck.interpreter.language.execute import block
from wheelcheck.interpreter.language.flow import OutOfFuelError, PathEndedError, Suspended
from wheelcheck.interpreter.language.runtime import Frame, Runtime
from wheelcheck.interpreter.language.skipping import skip_call
from wheelcheck.interpreter.language.store import ALWAYS
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Bound,
    Builtin,
    Choice,
    Dict,
    Function,
    Iter,
    Keywords,
    Slot,
    Unknown,
    Value,
    now,
    value_of,
)
from wheelcheck.loader.gaps import Effect

MAX_CALL_DEPTH = 64
_MAX_DOUBTFUL_RECURSION = 2


def run_function(rt: Runtime, function: Function, args: Sequence[Value], keywords: Keywords) -> Value:
    """Calls the function. For a generator or a coroutine, returns the object that will run its body later."""
    frame = Frame(function.code, _parameters(rt, function, args, keywords), function)
    frame.line = function.node.lineno
    search_count = len(rt.searches)
    frame.marks = (search_count, search_count)
    if _is_generator(function.node):
        return _generator(rt, function, frame.locals)
    if isinstance(function.node, ast.AsyncFunctionDef):
        # A coroutine is represented as a call that has not been made yet. `await` makes it.
        run = partial(_run, function=function, frame=frame)
        return Bound(Builtin(function.node.name, run, loads=rt.can_load(function)))
    reading = rt.fuel.reading()
    result: Value = None
    if function.node in rt.fuel.costly and rt.fuel.is_low:
        result = skip_call(rt, function, [*args, *keywords.values()])
    if result is None:
        result = _run(rt, function, frame)
    rt.fuel.note_call(function.node, reading)
    return result


def _run(rt: Runtime, function: Function, frame: Frame) -> Value:
    """Runs the body, and returns the results of all its paths joined together."""
    frame.depth = rt.frames[-1].depth + 1 if rt.frames else 1
    if frame.depth > MAX_CALL_DEPTH:
        raise OutOfFuelError
    if rt.store.depth and _recurses_in_doubt(rt, function):
        rt.gap(Effect.NONE, "a recursion that depends on unknown values")
        return Unknown("a recursive call")
    scope = frame.scope = rt.flow.enter()
    rt.frames.append(frame)
    try:
        if isinstance(function.node, ast.Lambda):
            rt.flow.exit(scope, evaluate(rt, function.node.body, frame))
        for _ in block(rt, function.node.body, frame):
            pass
        # The paths that reach the end of the body return None.
        scope.result = rt.store.joined(None, scope.result, scope.born)
    except PathEndedError:
        pass
    finally:
        rt.frames.pop()
    rt.flow.close(scope)
    return value_of(rt.store.settle(scope.result))


def _recurses_in_doubt(rt: Runtime, function: Function) -> bool:
    """Tells whether the function keeps calling itself under new doubts. Such a recursion has no visible end."""
    depths = {frame.scope.depth for frame in rt.frames if frame.function is function and frame.scope}
    return len(depths - {rt.store.depth}) >= _MAX_DOUBTFUL_RECURSION


def _statements(function: ast.AST) -> list[ast.stmt]:
    """Returns a function's statements at any depth, without those of the functions and classes in it.

    The answer is kept on the node, which is shared by all replays.
    """
    cached = vars(function)
    if "statements" not in cached:
        found = [child for child in ast.iter_child_nodes(function) if isinstance(child, ast.stmt)]
        # The list grows while this loop runs over it.
        for statement in found:
            if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                continue
            for child in ast.iter_child_nodes(statement):
                if isinstance(child, ast.ExceptHandler | ast.match_case):
                    found += child.body
                elif isinstance(child, ast.stmt):
                    found.append(child)
        cached["statements"] = found
    statements: list[ast.stmt] = cached["statements"]
    return statements


def _is_generator(function: ast.AST) -> bool:
    """Tells whether the whole value of one of the function's statements is a `yield`."""
    cached = vars(function)
    if "yields" not in cached:
        values = [getattr(statement, "value", None) for statement in _statements(function)]
        cached["yields"] = any(isinstance(value, ast.Yield | ast.YieldFrom) for value in values)
    return bool(cached["yields"])


def _generator(rt: Runtime, function: Function, parameters: Dict) -> Iter:
    """Returns an iterator that runs the body from one `yield` to the next."""

    def produce() -> Iterator[Slot]:
        assert not isinstance(function.node, ast.Lambda)
        # Each run has its own variables, since a scenario that ends makes the generator start again.
        frame = Frame(function.code, Dict(parameters.entries.copy()), function)
        frame.line = function.node.lineno
        frame.marks = (len(rt.searches), len(rt.searches))
        frame.suspends = True
        steps = block(rt, function.node.body, frame)
        suspended: Suspended = []
        while True:
            # The position in the code cannot be rolled back, so the variables are made to look too new for that too.
            frame.locals.born = now()
            frame.depth = rt.frames[-1].depth + 1 if rt.frames else 1
            if frame.depth > MAX_CALL_DEPTH:
                raise OutOfFuelError
            rt.flow.resume(suspended)
            if frame.scope is None:
                frame.scope = rt.flow.enter()
            sent = iterator.sent
            iterator.sent = None
            rt.frames.append(frame)
            try:
                item = steps.send(sent) if suspended else next(steps)
            except (StopIteration, PathEndedError):
                break
            finally:
                rt.frames.pop()
            suspended = rt.flow.suspend(frame.scope)
            # The item exists only under the doubts that the generator had assumed when it reached the `yield`.
            for _, assumptions in suspended:
                for doubt, since in reversed(assumptions):
                    if since != ALWAYS:
                        item = Choice(doubt, item, ABSENT)
            rt.flow.rejoin()
            yield item
        rt.flow.close(frame.scope)

    iterator = Iter.restartable(produce)
    iterator.may_catch = any(isinstance(node, ast.Try | ast.TryStar | ast.With) for node in _statements(function.node))
    return iterator


def _parameters(rt: Runtime, function: Function, args: Sequence[Value], keywords: Keywords) -> Dict:
    """Binds the arguments to the parameters, and returns the namespace that the body starts with."""
    signature = function.node.args
    mangled = function.code.mangled
    positional = [mangled(parameter.arg) for parameter in (*signature.posonlyargs, *signature.args)]
    keyword_only = [mangled(parameter.arg) for parameter in signature.kwonlyargs]
    names = positional + keyword_only

    bound: dict[Value, Slot] = dict(zip(positional, args, strict=False))
    extra_keywords = Dict()
    for name, value in keywords.items():
        if name in names and name not in bound:
            bound[name] = value
        else:
            extra_keywords.entries[name] = value
    is_one_missing = False
    for name in names:
        if name in bound:
            continue
        if name in function.defaults:
            bound[name] = function.defaults[name]
        else:
            is_one_missing = True

    too_many_args = len(args) > len(positional) and not signature.vararg
    too_many_keywords = extra_keywords.entries and not signature.kwarg
    if is_one_missing or too_many_args or too_many_keywords:
        fail(rt, TypeError, "wrong arguments")
    if signature.vararg:
        bound[mangled(signature.vararg.arg)] = tuple(args[len(positional) :])
    if signature.kwarg:
        bound[mangled(signature.kwarg.arg)] = extra_keywords
    return Dict(bound)
