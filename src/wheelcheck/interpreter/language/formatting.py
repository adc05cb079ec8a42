"""This module formats strings for `str.format`, the `%` operator and f-strings.

The interpreter resolves each field, and the host formats only scalars. Otherwise a field such as `{0.__globals__}`
could read the host's own objects.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from string import Formatter

from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.limits import MAX_LENGTH, pay_for_text, too_large
from wheelcheck.interpreter.language.primitives.plain import by_host
from wheelcheck.interpreter.language.protocols import all_items, representation, special_method, text
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import SCALARS, Dict, List, Unknown, Value, concatenated, unknown, unwrapped

_FIELD = re.compile(r"(?P<argument>[^.\[]*)(?P<accessors>(?:\.\w+|\[[^\]]+\])*)")
_ACCESSOR = re.compile(r"\.(\w+)|\[([^\]]+)\]")
_PERCENT = re.compile(r"%(?:\((?P<key>[^()]*)\))?(?P<flags>[-#0 +]*\d{0,9}(?:\.\d{1,9})?)(?P<kind>.?)", re.DOTALL)
_MAX_FIELD_LENGTH = 200
_MAX_NESTING = 2
_DIGITS_READ = 12
"""A number with this many digits is too large already, and a very long one would be slow to convert."""

GetItem = Callable[[Runtime, Value, Value], Value]
"""Callers pass in `containers.get_item` as this."""


def joined(rt: Runtime, parts: Sequence[Value]) -> str | Unknown:
    """Joins strings and pays for the work. A part that is not a string counts as unknown text."""
    texts = [part if isinstance(part, str | Unknown) else unknown(part) for part in parts]
    length = sum(len(part) for part in texts if isinstance(part, str))
    if length > MAX_LENGTH:
        return too_large()
    pay_for_text(rt, length)
    return concatenated(texts)


def _is_too_wide(spec: str) -> bool:
    """Tells whether a format asks for a width or a precision that would make too large a string."""
    return any(int(number[:_DIGITS_READ]) > MAX_LENGTH for number in re.findall(r"[1-9]\d*", spec))


def formatted(rt: Runtime, value: Value, conversion: str | None, spec: Value) -> Value:
    """Returns the text of one field, `{value!conversion:spec}`."""
    if conversion == "s":
        value = text(rt, value)
    elif conversion == "a":
        value = by_host(rt, lambda shown: ascii(shown)[1:-1], representation(rt, value))
    elif conversion:
        value = representation(rt, value)
    if method := special_method(rt, value, "__format__"):
        return rt.call(method, [spec])
    if spec == "":
        return text(rt, value)
    if not isinstance(spec, str) or type(unwrapped(value)) not in SCALARS:
        return unknown(value, spec)
    if _is_too_wide(spec):
        return too_large()
    return by_host(rt, format, value, spec)


def format_string(rt: Runtime, template: str, args: Sequence[Value], names: Value, get_item: GetItem) -> Value:
    """Returns `template.format(*args, **names)`."""
    automatic_numbers = itertools.count()

    def resolve(field: str) -> Value:
        """Returns the value of a field such as `0.name[key]`."""
        match = _FIELD.fullmatch(field)
        if match is None or len(field) > _MAX_FIELD_LENGTH:
            return unknown()
        argument = match["argument"]
        if not argument:
            value = get_item(rt, tuple(args), next(automatic_numbers))
        elif argument.isdecimal():
            value = get_item(rt, tuple(args), int(argument))
        else:
            value = get_item(rt, names, argument)
        for name, key in _ACCESSOR.findall(match["accessors"]):
            if name:
                value = rt.attribute(value, name)
            else:
                value = get_item(rt, value, int(key) if key.isdecimal() else key)
        return value

    def expand(source: str, nesting: int) -> Value:
        """Fills in the fields of the template, or those nested in the spec of a field."""
        try:
            pieces = list(Formatter().parse(source))
        except ValueError:
            pieces = None
        if pieces is None or nesting > _MAX_NESTING:
            fail(rt, ValueError)
        parts: list[Value] = []
        for literal, field, spec, conversion in pieces:
            rt.spend(2)
            parts.append(literal)
            if field is not None:
                value = resolve(field)
                parts.append(formatted(rt, value, conversion, expand(spec or "", nesting + 1)))
        return joined(rt, parts)

    return expand(template, 0)


def percent(rt: Runtime, template: str, operand: Value, get_item: GetItem) -> Value:
    """Returns `template % operand`."""
    inner = unwrapped(operand)
    args = all_items(rt, inner) if type(inner) is tuple else [operand]
    pay_for_text(rt, 8 * len(template))
    fields = [match for match in _PERCENT.finditer(template) if match[0] != "%%"]
    if isinstance(args, Unknown) or not all(field["kind"].isalpha() for field in fields):
        return unknown(operand)

    positional_count = sum(field["key"] is None for field in fields)
    # Python lets an operand that can be subscripted go unused, since fields with keys may read from it.
    may_go_unused = positional_count == 0 and isinstance(inner, Dict | List)
    if type(operand) is Unknown:
        args = [operand] * positional_count
    elif positional_count != len(args) and not may_go_unused:
        if type(inner) in SCALARS or isinstance(inner, tuple | List | Dict):
            fail(rt, TypeError)
        return unknown()

    parts: list[Value] = []
    position = 0
    remaining_args = iter(args)
    for field in fields:
        rt.spend(2)
        if field["key"] is None:
            value = next(remaining_args)
        else:
            value = get_item(rt, operand, field["key"])
        parts.append(template[position : field.start()].replace("%%", "%"))
        parts.append(_percent_field(rt, value, field["flags"], field["kind"]))
        position = field.end()
    parts.append(template[position:].replace("%%", "%"))
    return joined(rt, parts)


def _percent_field(rt: Runtime, value: Value, flags: str, kind: str) -> Value:
    """Returns the text of one field, such as `%-8s`, whose flags are `-8` and whose kind is `s`."""
    if kind == "s":
        value = text(rt, value)
    elif kind == "r":
        value = representation(rt, value)
        kind = "s"
    if kind == "s" and not flags:
        return value
    if _is_too_wide(flags):
        return too_large()
    return by_host(rt, lambda spec, item: spec % (item,), f"%{flags}{kind}", value)
