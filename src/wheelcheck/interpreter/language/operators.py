"""This module applies unary, binary, in-place and comparison operators to any values."""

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
from wheelcheck.interpreter.language.protocols import as_value, each, items, negated, path, special_method, truth
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    NOT_IMPLEMENTED,
    SCALARS,
    Choice,
    Class,
    Dict,
    List,
    Set,
    Slot,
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
    ast.Lt: ("lt", "gt"),
    ast.LtE: ("le", "ge"),
    ast.Gt: ("gt", "lt"),
    ast.GtE: ("ge", "le"),
}
"""Each ordering has the name of its special method, and that of the reflected one."""
_UNARY: dict[type[ast.AST], Callable[[Any], object]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_OPPOSITES: dict[type[ast.AST], type[ast.cmpop]] = {ast.IsNot: ast.Is, ast.NotIn: ast.In, ast.NotEq: ast.Eq}
_SET_OPERATORS = (ast.Sub, ast.BitAnd, ast.BitOr, ast.BitXor)


def _host_operator(name: str) -> Callable[..., object]:
    function: Callable[..., object] = vars(operator)[f"__{name}__"]
    return function


def unary(rt: Runtime, kind: type[ast.AST], value: Value) -> Value:
    """Applies `not`, `-`, `+` or `~`."""
    if kind is ast.Not:
        return as_value(negated(truth(rt, value)))
    return each(rt, value, lambda leaf: by_host(rt, _UNARY[kind], leaf))


def _by_special_method(rt: Runtime, left: Value, right: Value, name: str, reflected: str) -> Value:
    """Tries the left operand's special method and then the right one's. Returns `NOT_IMPLEMENTED` if neither serves."""
    for subject, other, method_name in ((left, right, name), (right, left, reflected)):
        if method := special_method(rt, subject, f"__{method_name}__"):
            result = rt.call(method, [other])
            if result is not NOT_IMPLEMENTED:
                return result
    return NOT_IMPLEMENTED


def binary(rt: Runtime, kind: type[ast.AST], left: Value, right: Value) -> Value:
    """Applies an arithmetic or bitwise operator."""
    if type(left) is Choice or type(right) is Choice:
        return each(rt, left, lambda one: each(rt, right, lambda other: binary(rt, kind, one, other)))
    name = _BINARY[kind]
    result = _by_special_method(rt, left, right, name, f"r{name}")
    if result is not NOT_IMPLEMENTED:
        return result
    left = unwrapped(left)
    if kind is ast.Mod and isinstance(left, str):
        return percent(rt, left, right, containers.get_item)
    right = unwrapped(right)
    if kind is ast.Add and isinstance(left, str | Unknown) and isinstance(right, str | Unknown):
        return joined(rt, [left, right])
    if kind is ast.Div and type(left) is Unknown and isinstance(right, str):
        # Only a path can be divided by a string, so the result is known to end in that string.
        return joined(rt, [left, rt.files.paths.sep, path(rt, right)])
    if kind is ast.BitOr and (type(left) is Class or type(right) is Class):
        # As far as `isinstance` and handlers go, a union of types is a tuple.
        return tuple(NONE if side is None else side for side in (left, right))
    if isinstance(left, tuple | List | Dict | Set) or isinstance(right, tuple | List | Dict | Set):
        return _binary_on_containers(rt, kind, left, right)
    if _would_be_too_large(kind, left, right):
        return too_large()
    if kind is ast.Mod and isinstance(left, bytes):
        # The host must not do this, because the template can ask for any width.
        return unknown()
    return by_host(rt, _host_operator(name), left, right)


def _would_be_too_large(kind: type[ast.AST], left: Value, right: Value) -> bool:
    """Tells whether a power, a shift or a repetition of small operands would give a huge result."""
    if isinstance(left, int) and isinstance(right, int):
        return kind in (ast.Pow, ast.LShift) and right > MAX_BITS
    count, text = (left, right) if isinstance(left, int) else (right, left)
    if kind is ast.Mult and isinstance(count, int) and isinstance(text, str | bytes):
        return count * len(text) > MAX_LENGTH
    return False


def _binary_on_containers(rt: Runtime, kind: type[ast.AST], left: Value, right: Value) -> Value:
    """Applies an operator to a tuple, list, dictionary or set. An unknown operand is taken to be of the same type."""
    has_unknown = type(left) is Unknown or type(right) is Unknown
    types_fit = has_unknown or type(left) is type(right)
    if kind is ast.Add and types_fit:
        known = right if type(left) is Unknown else left
        if isinstance(known, tuple | List):
            slots = (*items(rt, left), *items(rt, right))
            return slots if isinstance(known, tuple) else List(slots)
    if kind is ast.Mult:
        if isinstance(left, tuple | List) and isinstance(right, int):
            return _repeated(rt, left, right)
        if isinstance(left, int) and isinstance(right, tuple | List):
            return _repeated(rt, right, left)
        if has_unknown:
            return unknown(left, right)
    if kind is ast.BitOr and types_fit and type(left) is Dict:
        merged = Dict()
        containers.update(rt, merged, left)
        containers.update(rt, merged, right)
        return merged
    if kind is ast.BitOr and types_fit and type(left) is Set:
        return containers.set_of(rt, (*items(rt, left), *items(rt, right)), frozen=left.frozen)
    if kind in _SET_OPERATORS and type(left) is List and type(right) is not Dict:
        # The keys of a dictionary are a list here, and act as a set.
        return unknown(left, right)
    return by_host(rt, _host_operator(_BINARY[kind]), left, right)


def _repeated(rt: Runtime, sequence: tuple[Slot, ...] | List, count: int) -> Value:
    """Returns `sequence * count`."""
    slots = tuple(items(rt, sequence))
    # An empty sequence may come with a count that is too large for the host to multiply by.
    count = max(count, 0) if slots else 0
    if len(slots) * count > MAX_ITEMS:
        return too_large()
    rt.spend(len(slots) * count)
    return slots * count if type(sequence) is tuple else List(slots * count)


def in_place(rt: Runtime, kind: type[ast.AST], left: Value, right: Value) -> Value:
    """Applies an operator such as `+=`, and returns the value to store in its target."""
    if type(left) is Choice:
        return each(rt, left, lambda leaf: in_place(rt, kind, leaf, right))
    if method := special_method(rt, left, f"__i{_BINARY[kind]}__"):
        return rt.call(method, [right])
    inner = unwrapped(left)
    if kind is ast.Add and type(inner) is List:
        rt.call(rt.attribute(inner, "extend"), [right])
        return left
    if kind is ast.BitOr and (type(inner) is Dict or (type(inner) is Set and not inner.frozen)):
        rt.call(rt.attribute(inner, "update"), [right])
        return left
    return binary(rt, kind, left, right)


def compare(rt: Runtime, kind: type[ast.AST], left: Value, right: Value) -> Value:
    """Applies a comparison, which may also be `is` or `in`."""
    if kind in _OPPOSITES:
        opposite = compare(rt, _OPPOSITES[kind], left, right)
        return as_value(negated(truth(rt, opposite)))
    if type(left) is Choice or type(right) is Choice:
        return each(rt, left, lambda one: each(rt, right, lambda other: compare(rt, kind, one, other)))
    if kind is ast.Is:
        return _identical(rt, left, right)
    if kind is ast.Eq:
        return containers.equal(rt, left, right)
    if kind is ast.In:
        return containers.contains(rt, right, left)
    name, reflected = _ORDERINGS[kind]
    result = _by_special_method(rt, left, right, name, reflected)
    if result is not NOT_IMPLEMENTED:
        return result
    return by_host(rt, _host_operator(name), left, right)


def _identical(rt: Runtime, left: Value, right: Value) -> Value:
    """Returns `left is right`. Equal scalars of one type count as identical."""
    if left is right:
        return True
    subject, other = (left, right) if type(left) is Unknown else (right, left)
    if type(subject) is not Unknown:
        return type(left) is type(right) and type(left) in SCALARS and left == right
    if subject is NOT_IMPLEMENTED or other is NOT_IMPLEMENTED:
        return False
    if other is None and (subject.prefix or subject.suffix):
        return False
    return as_value(containers.is_same_value(rt, subject, other))
