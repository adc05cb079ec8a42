"""Operations on plain data, done by the host within limits of size and time."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable
from string import Formatter
from typing import Any

from wheelcheck.startup.values import Model, OutOfFuelError, Unknown, unknown

MAX_LENGTH = 1 << 20
MAX_ITEMS = 20_000
SCALARS = frozenset({str, bytes, int, float, bool, type(None), type(...), range, slice, type})
CONTAINERS = (list, tuple, dict, set, frozenset)
_WIDE_FIELD = re.compile(r"\d{5}|\*")

BINARY: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.BitXor: operator.xor,
}
UNARY: dict[type, Callable[[Any], Any]] = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}
ORDERINGS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
MUTATORS = frozenset(
    {"append", "extend", "insert", "remove", "pop", "clear", "reverse", "add", "discard", "update", "setdefault"}
)
_TEXT_METHODS = """capitalize casefold count decode encode endswith find format index isalnum isalpha isdecimal isdigit
    isidentifier islower isnumeric isspace isupper join lower lstrip partition removeprefix removesuffix replace rfind
    rindex rpartition rsplit rstrip split splitlines startswith strip title upper"""
_SET_METHODS = "copy difference intersection isdisjoint issubset issuperset union"
METHODS: dict[type, frozenset[str]] = {
    str: frozenset(_TEXT_METHODS.split()),
    bytes: frozenset(_TEXT_METHODS.split()),
    tuple: frozenset({"count", "index"}),
    list: MUTATORS | {"copy", "count", "index", "sort"},
    dict: MUTATORS | {"copy", "get", "items", "keys", "values"},
    set: MUTATORS | set(_SET_METHODS.split()),
    frozenset: frozenset(_SET_METHODS.split()),
    int: frozenset({"bit_length"}),
}


def obstacle(*values: Any, objects: bool = False) -> Unknown | None:
    """Why the host cannot compare, hash or print these values; None if it can.

    `objects` admits the interpreter's own objects, for operations that go by identity.
    """
    pending, count = list(values), 0
    while pending:
        value = pending.pop()
        kind = type(value)
        count += 1 + (len(value) >> 6 if kind in (str, bytes) else 0)
        if count > MAX_ITEMS:
            return Unknown("data that is too large to follow")
        if kind in SCALARS:
            continue
        if kind is Unknown:
            return unknown(value)
        if kind in CONTAINERS:
            pending += value
            if kind is dict:
                pending += value.values()
        elif not (objects or (isinstance(value, Model) and value.plain)):
            return Unknown("an object that is not modelled")
    return None


def check_size(size: int) -> None:
    if size > MAX_LENGTH:
        raise OutOfFuelError


def check_format(template: str | bytes, *arguments: Any) -> None:
    """A field width can ask for any amount of memory."""
    text = template if isinstance(template, str) else template.decode("latin-1")
    fields = re.findall(r"%[^a-zA-Z%]*|:[^{}]*[{}]", text)
    if any(_WIDE_FIELD.search(field) or field.endswith("{") for field in fields):
        raise OutOfFuelError
    check_size((text.count("{") + text.count("%")) * (len(repr(arguments)) + 1000))


def check_binary(kind: type, left: Any, right: Any) -> None:
    if kind is ast.Mod and isinstance(left, str | bytes):
        check_format(left, right)
    elif isinstance(left, int) and isinstance(right, int):
        growths: dict[type, int] = {ast.Pow: left.bit_length() * abs(right), ast.LShift: abs(right)}
        growth = growths.get(kind, right.bit_length())
        check_size((left.bit_length() + growth) * 256)
    elif kind is ast.Mult:
        count, sequence = (left, right) if isinstance(left, int) else (right, left)
        if isinstance(count, int) and isinstance(sequence, str | bytes | list | tuple):
            check_size(count * len(sequence))


def check_text_method(text: str | bytes, name: str, args: list[Any], keywords: dict[str, Any]) -> None:
    if name == "format":
        check_format(text, args, keywords)
        # A field may name an attribute or an item, and the host must not look that up.
        fields = (field for _, field, _, _ in Formatter().parse(str(text)) if field)
        if not all(re.fullmatch(r"\w+", field) for field in fields):
            raise TypeError
    elif name == "replace" and len(args) >= 2:
        check_size((text.count(args[0]) + 1) * len(args[1]))
    elif name == "join" and args:
        check_size(len(args[0]) * len(text))
    elif name in ("encode", "decode"):
        codec = str(args[0] if args else keywords.get("encoding", "utf"))
        if not codec.lower().startswith(("utf", "ascii", "latin", "cp", "iso")):
            raise TypeError
