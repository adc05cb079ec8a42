"""Arithmetic and comparisons."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

from wheelcheck.interpreter.language import containers
from wheelcheck.interpreter.language.classes import NONE
from wheelcheck.interpreter.language.formatting import joined, percent
from wheelcheck.interpreter.language.limits import MAX_BITS, MAX_ITEMS, MAX_LENGTH, too_large
from wheelcheck.interpreter.language.primitives.plain import by_host
from wheelcheck.interpreter.language.protocols import as_value, each, items, negated, path, special, truth
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    NOT_IMPLEMENTED,
    SCALARS,
    Choice,
    Class,
    Dict,
    List,
    Set,
    Unknown,
    Value,
    unknown,
    unwrapped,
)

_BINARY: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.MatMult: "matmul",
    ast.BitOr: "or",
    ast.BitAnd: "and",
    ast.BitXor: "xor",
}
_ORDERINGS: dict[type[ast.AST], tuple[str, str]] = {
    ast.Lt: ("lt", "gt"), ast.LtE: ("le", "ge"), ast.Gt: ("gt", "lt"), ast.GtE: ("ge", "le"),
}  # fmt: skip
_UNARY: dict[type[ast.AST], Callable[[Any], object]] = {
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert,
}  # fmt: skip
_OPPOSITES: dict[type[ast.AST], type[ast.cmpop]] = {ast.IsNot: ast.Is, ast.NotIn: ast.In, ast.NotEq: ast.Eq}


def _host(name: str) -> Callable[..., object]:
    function: Callable[..., object] = vars(operator)[f"__{name}__"]
    return function


def unary(rt: Runtime, kind: type[ast.AST], value: Value) -> Value:
    if kind is ast.Not:
        return as_value(negated(truth(rt, value)))
    return each(rt, value, lambda arm: by_host(rt, _UNARY[kind], arm))


def _by_method(rt: Runtime, left: Value, right: Value, name: str, reflected: str) -> Value:
    for subject, other, dunder in ((left, right, name), (right, left, reflected)):
        found = special(rt, subject, f"__{dunder}__")
        if found and (result := rt.call(found, [other])) is not NOT_IMPLEMENTED:
            return result
    return NOT_IMPLEMENTED


def binary(rt: Runtime, kind: type[ast.AST], left: Value, right: Value) -> Value:
    if type(left) is Choice or type(right) is Choice:
        return each(rt, left, lambda one: each(rt, right, lambda other: binary(rt, kind, one, other)))
    name = _BINARY[kind]
    if (result := _by_method(rt, left, right, name, f"r{name}")) is not NOT_IMPLEMENTED:
        return result
    if kind is ast.Mod and isinstance(template := unwrapped(left), str):
        return percent(rt, template, right, containers.get_item)
    left, right = unwrapped(left), unwrapped(right)
    if kind is ast.Add and isinstance(left, str | Unknown) and isinstance(right, str | Unknown):
        return joined(rt, [left, right])
    if kind is ast.Div and type(left) is Unknown and isinstance(right, str):
        return joined(rt, [left, rt.files.paths.sep, path(rt, right)])
    if kind is ast.BitOr and (type(left) is Class or type(right) is Class):
        # As far as `isinstance` and handlers go, a union of types is a tuple.
        return tuple(NONE if side is None else side for side in (left, right))
    if isinstance(left, tuple | List | Dict | Set) or isinstance(right, tuple | List | Dict | Set):
        return _of_containers(rt, kind, left, right)
    if _would_be_too_large(kind, left, right):
        return too_large()
    return unknown() if kind is ast.Mod and isinstance(left, bytes) else by_host(rt, _host(name), left, right)


def _would_be_too_large(kind: type[ast.AST], left: Value, right: Value) -> bool:
    """These operators take a count, so that modest operands can make a result that fits in no memory."""
    if isinstance(left, int) and isinstance(right, int):
        return kind in (ast.Pow, ast.LShift) and right > MAX_BITS
    count, text = (left, right) if isinstance(left, int) else (right, left)
    if kind is ast.Mult and isinstance(count, int) and isinstance(text, str | bytes):
        return count * len(text) > MAX_LENGTH
    return False


def _of_containers(rt: Runtime, kind: type[ast.AST], left: Value, right: Value) -> Value:
    vague = type(left) is Unknown or type(right) is Unknown
    sequence = right if type(left) is Unknown else left
    if kind is ast.Add and isinstance(sequence, tuple | List):
        if vague or type(left) is type(right):
            slots = (*items(rt, left), *items(rt, right))
            return slots if isinstance(sequence, tuple) else List(slots)
    elif kind is ast.Mult:
        count, repeated = (left, right) if isinstance(left, int) else (right, left)
        if isinstance(count, int) and isinstance(repeated, tuple | List):
            once = tuple(items(rt, repeated))
            if len(once) * count > MAX_ITEMS:
                return too_large()
            rt.spend(len(once) * max(count, 0))
            slots = once * max(count, 0) if once else ()
            return slots if type(repeated) is tuple else List(slots)
    elif kind is ast.BitOr and type(left) is Dict and (vague or type(right) is Dict):
        merged = Dict()
        containers.update(rt, merged, left)
        containers.update(rt, merged, right)
        return merged
    elif kind is ast.BitOr and type(left) is Set and (vague or type(right) is Set):
        return containers.set_of(rt, (*items(rt, left), *items(rt, right)), frozen=left.frozen)
    # The keys of a dictionary are a list here, and act as a set.
    if type(left) is List and type(right) is not Dict and kind in (ast.Sub, ast.BitAnd, ast.BitOr, ast.BitXor):
        return unknown(left, right)
    return unknown(left, right) if kind is ast.Mult and vague else by_host(rt, _host(_BINARY[kind]), left, right)


def in_place(rt: Runtime, kind: type[ast.AST], left: Value, right: Value) -> Value:
    if type(left) is Choice:
        return each(rt, left, lambda arm: in_place(rt, kind, arm, right))
    if dunder := special(rt, left, f"__i{_BINARY[kind]}__"):
        return rt.call(dunder, [right])
    inner = unwrapped(left)
    mutable = type(inner) is Dict or (type(inner) is Set and not inner.frozen)
    if (kind is ast.Add and type(inner) is List) or (kind is ast.BitOr and mutable):
        rt.call(rt.attribute(inner, "extend" if kind is ast.Add else "update"), [right])
        return left
    return binary(rt, kind, left, right)


def compare(rt: Runtime, kind: type[ast.AST], left: Value, right: Value) -> Value:
    if kind in _OPPOSITES:
        return as_value(negated(truth(rt, compare(rt, _OPPOSITES[kind], left, right))))
    if type(left) is Choice or type(right) is Choice:
        return each(rt, left, lambda one: each(rt, right, lambda other: compare(rt, kind, one, other)))
    if kind is ast.Is:
        return _identical(rt, left, right)
    if kind is ast.Eq:
        return containers.equal(rt, left, right)
    if kind is ast.In:
        return containers.contains(rt, right, left)
    if (result := _by_method(rt, left, right, *_ORDERINGS[kind])) is not NOT_IMPLEMENTED:
        return result
    return by_host(rt, _host(_ORDERINGS[kind][0]), left, right)


def _identical(rt: Runtime, left: Value, right: Value) -> Value:
    vague, other = (left, right) if type(left) is Unknown else (right, left)
    if left is right or type(vague) is not Unknown:
        equal_scalars = type(left) is type(right) and type(left) in SCALARS and left == right
        return left is right or equal_scalars
    if vague is NOT_IMPLEMENTED or other is NOT_IMPLEMENTED or (other is None and (vague.prefix or vague.suffix)):
        return False
    return as_value(containers.test_of(rt, vague, other))
