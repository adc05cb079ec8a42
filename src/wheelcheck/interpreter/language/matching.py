"""The patterns of a `match` statement."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import partial

from wheelcheck.interpreter.language import operators
from wheelcheck.interpreter.language.evaluate import bind_name, evaluate
from wheelcheck.interpreter.language.protocols import each, exact, fork, truth
from wheelcheck.interpreter.language.runtime import Frame, Runtime
from wheelcheck.interpreter.language.values import SCALARS, List, Unknown, Value, unknown, unwrapped, value_of


def matches(rt: Runtime, pattern: ast.pattern, frame: Frame, subject: Value) -> Value:
    match pattern:
        case ast.MatchValue(value):
            return operators.compare(rt, ast.Eq, subject, evaluate(rt, value, frame))
        case ast.MatchSingleton(constant):
            return operators.compare(rt, ast.Is, subject, constant)
        case ast.MatchAs(inner, name):
            if name:
                bind_name(rt, name, subject, frame)
            return matches(rt, inner, frame, subject) if inner else True
        case ast.MatchOr([first, *rest]):
            others = partial(matches, rt, ast.MatchOr(rest), frame, subject) if rest else lambda: False
            return fork(rt, truth(rt, matches(rt, first, frame, subject)), lambda: True, others)
        case ast.MatchSequence(patterns) if not any(isinstance(part, ast.MatchStar) for part in patterns):
            return each(rt, subject, partial(_sequence, rt, patterns, frame))
        case ast.MatchClass(cls, [], names, patterns):
            is_instance = rt.call(value_of(rt.builtin("isinstance")), [subject, evaluate(rt, cls, frame)])
            parts = ((part, rt.attribute(subject, name)) for part, name in zip(patterns, names, strict=True))
            return fork(rt, truth(rt, is_instance), partial(_all, rt, parts, frame), lambda: False)
    return _unknown_match(rt, pattern, frame, subject)


def _unknown_match(rt: Runtime, pattern: ast.pattern, frame: Frame, subject: Value) -> Value:
    for node in ast.walk(pattern):
        name = node.name if isinstance(node, ast.MatchAs | ast.MatchStar) else None
        if name := node.rest if isinstance(node, ast.MatchMapping) else name:
            bind_name(rt, name, unknown(subject), frame)
    return unknown(subject, reason="a pattern that is not modelled")


def _sequence(rt: Runtime, patterns: list[ast.pattern], frame: Frame, subject: Value) -> Value:
    subject = unwrapped(subject)
    if type(subject) in SCALARS and not isinstance(subject, range):
        return False
    values = exact(rt, subject) if isinstance(subject, tuple | List | range) else unknown(subject)
    if isinstance(values, Unknown):
        return _unknown_match(rt, ast.MatchSequence(patterns), frame, values)
    return len(values) == len(patterns) and _all(rt, zip(patterns, values, strict=True), frame)


def _all(rt: Runtime, parts: Iterable[tuple[ast.pattern, Value]], frame: Frame) -> Value:
    remaining = iter(parts)
    if (part := next(remaining, None)) is None:
        return True
    return fork(rt, truth(rt, matches(rt, part[0], frame, part[1])), partial(_all, rt, remaining, frame), lambda: False)
