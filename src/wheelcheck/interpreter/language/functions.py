"""Running a function of the program: its parameters, its frame, and a generator's suspensions."""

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
    frame = Frame(function.code, _parameters(rt, function, args, keywords), function)
    frame.line, frame.marks = function.node.lineno, (len(rt.searches),) * 2
    if _yields(function.node):
        return _generator(rt, function, frame.locals)
    if isinstance(function.node, ast.AsyncFunctionDef):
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
        scope.result = rt.store.joined(None, scope.result, scope.born)
    except PathEndedError:
        pass
    finally:
        rt.frames.pop()
    rt.flow.close(scope)
    return value_of(rt.store.settle(scope.result))


def _recurses_in_doubt(rt: Runtime, function: Function) -> bool:
    """Such a recursion has no end that can be seen."""
    depths = {frame.scope.depth for frame in rt.frames if frame.function is function and frame.scope}
    return len(depths - {rt.store.depth}) >= _MAX_DOUBTFUL_RECURSION


def _statements(function: ast.AST) -> list[ast.stmt]:
    """Returns a function's statements at any depth, without those of the functions and classes in it.

    The answer is kept on the node, which is shared by all replays.
    """
    known = vars(function)
    if "statements" not in known:
        found = [child for child in ast.iter_child_nodes(function) if isinstance(child, ast.stmt)]
        for statement in found:
            if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                continue
            for child in ast.iter_child_nodes(statement):
                if isinstance(child, ast.ExceptHandler | ast.match_case):
                    found += child.body
                elif isinstance(child, ast.stmt):
                    found.append(child)
        known["statements"] = found
    statements: list[ast.stmt] = known["statements"]
    return statements


def _yields(function: ast.AST) -> bool:
    known = vars(function)
    if "yields" not in known:
        values = [getattr(statement, "value", None) for statement in _statements(function)]
        known["yields"] = any(isinstance(value, ast.Yield | ast.YieldFrom) for value in values)
    return bool(known["yields"])


def _generator(rt: Runtime, function: Function, parameters: Dict) -> Iter:
    def produce() -> Iterator[Slot]:
        # Each run has its own variables, since a scenario that ends makes the generator start again.
        frame = Frame(function.code, Dict(parameters.entries.copy()), function)
        frame.line, frame.marks, frame.suspends = function.node.lineno, (len(rt.searches),) * 2, True
        assert not isinstance(function.node, ast.Lambda)
        steps, suspended = block(rt, function.node.body, frame), Suspended()
        while True:
            # A position in the code cannot be undone, so neither are its variables.
            frame.locals.born, frame.depth = now(), rt.frames[-1].depth + 1 if rt.frames else 1
            if frame.depth > MAX_CALL_DEPTH:
                raise OutOfFuelError
            rt.flow.resume(suspended)
            scope = frame.scope = frame.scope or rt.flow.enter()
            sent, iterator.sent = iterator.sent, None
            rt.frames.append(frame)
            try:
                item = steps.send(sent) if suspended else next(steps)
            except (StopIteration, PathEndedError):
                break
            finally:
                rt.frames.pop()
            suspended = rt.flow.suspend(scope)
            for doubt, since in (pair for _, doubts in suspended for pair in reversed(doubts)):
                item = Choice(doubt, item, ABSENT) if since else item
            rt.flow.rejoin()
            yield item
        rt.flow.close(scope)

    iterator = Iter.restartable(produce)
    iterator.may_catch = any(isinstance(node, ast.Try | ast.TryStar | ast.With) for node in _statements(function.node))
    return iterator


def _parameters(rt: Runtime, function: Function, args: Sequence[Value], keywords: Keywords) -> Dict:
    signature, mangled = function.node.args, function.code.mangled
    positional = [mangled(parameter.arg) for parameter in (*signature.posonlyargs, *signature.args)]
    named = [*positional, *(mangled(parameter.arg) for parameter in signature.kwonlyargs)]
    given: dict[Value, Slot] = dict(zip(positional, args, strict=False))
    surplus = Dict()
    for name, value in keywords.items():
        (given if name in named and name not in given else surplus.entries)[name] = value
    for name in named:
        if name not in given:
            given[name] = function.defaults.get(name, ABSENT)
    too_many = (len(args) > len(positional) and not signature.vararg) or (surplus.entries and not signature.kwarg)
    if too_many or any(value is ABSENT for value in given.values()):
        fail(rt, TypeError, "wrong arguments")
    if signature.vararg:
        given[mangled(signature.vararg.arg)] = tuple(args[len(positional) :])
    if signature.kwarg:
        given[mangled(signature.kwarg.arg)] = surplus
    return Dict(given)
