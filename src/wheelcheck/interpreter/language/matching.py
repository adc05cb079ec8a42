"""This module matches a value against the patterns of a `match` statement."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from wheelcheck.interpreter.language import operators
from wheelcheck.interpreter.language.evaluate import bind_name, evaluate
from wheelcheck.interpreter.language.protocols import all_items, each, fork, truth
from wheelcheck.interpreter.language.runtime import Frame, Runtime
from wheelcheck.interpreter.language.values import SCALARS, List, Unknown, Value, unknown, unwrapped, value_of


def matches(rt: Runtime, pattern: ast.pattern, frame: Frame, subject: Value) -> Value:
    """Binds the names that the pattern captures, and returns whether it matches."""
    match pattern:
        case ast.MatchValue(value):
            return operators.compare(rt, ast.Eq, subject, evaluate(rt, value, frame))
        case ast.MatchSingleton(constant):
            return operators.compare(rt, ast.Is, subject, constant)
        case ast.MatchAs(inner, name):
            if name:
                bind_name(rt, name, subject, frame)
            return matches(rt, inner, frame, subject) if inner else True
        case ast.MatchOr([]):
            return False
        case ast.MatchOr([first, *rest]):
            first_matches = truth(rt, matches(rt, first, frame, subject))
            return fork(rt, first_matches, lambda: True, partial(matches, rt, ast.MatchOr(rest), frame, subject))
        case ast.MatchSequence(patterns) if not any(isinstance(part, ast.MatchStar) for part in patterns):
            return each(rt, subject, partial(_matches_sequence, rt, patterns, frame))
        case ast.MatchClass(cls, [], names, patterns):
            is_instance = rt.call(value_of(rt.builtin("isinstance")), [subject, evaluate(rt, cls, frame)])
            # This is lazy, so that an attribute is read only where all before it has matched.
            parts = ((part, rt.attribute(subject, name)) for part, name in zip(patterns, names, strict=True))
            return fork(rt, truth(rt, is_instance), partial(_all_match, rt, parts, frame), lambda: False)
    return _unknown_match(rt, pattern, frame, subject)


def _unknown_match(rt: Runtime, pattern: ast.pattern, frame: Frame, subject: Value) -> Value:
    """Binds an unknown to each name that the pattern captures, and returns an unknown for whether it matches."""
    for node in ast.walk(pattern):
        if isinstance(node, ast.MatchAs | ast.MatchStar) and node.name:
            bind_name(rt, node.name, unknown(subject), frame)
        elif isinstance(node, ast.MatchMapping) and node.rest:
            bind_name(rt, node.rest, unknown(subject), frame)
    return unknown(subject, reason="a pattern that is not modelled")


def _matches_sequence(rt: Runtime, patterns: list[ast.pattern], frame: Frame, subject: Value) -> Value:
    subject = unwrapped(subject)
    if isinstance(subject, tuple | List | range):
        values = all_items(rt, subject)
    elif type(subject) in SCALARS:
        return False
    else:
        values = unknown(subject)
    if isinstance(values, Unknown):
        return _unknown_match(rt, ast.MatchSequence(patterns), frame, values)
    if len(values) != len(patterns):
        return False
    return _all_match(rt, zip(patterns, values, strict=True), frame)


def _all_match(rt: Runtime, remaining: Iterator[tuple[ast.pattern, Value]], frame: Frame) -> Value:
    """Returns whether each remaining pattern matches the value that it is paired with."""
    pair = next(remaining, None)
    if pair is None:
        return True
    pattern, value = pair
    first_matches = truth(rt, matches(rt, pattern, frame, value))
    return fork(rt, first_matches, partial(_all_match, rt, remaining, frame), lambda: False)
