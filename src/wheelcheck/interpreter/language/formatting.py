"""`str.format`, `%` and f-strings. Fields are resolved by the interpreter, and the host formats only scalars."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from string import Formatter

from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.limits import MAX_LENGTH, pay_for_text, too_large
from wheelcheck.interpreter.language.primitives.plain import by_host
from wheelcheck.interpreter.language.protocols import exact, representation, special, text
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import SCALARS, Dict, List, Unknown, Value, concatenated, unknown, unwrapped

_FIELD = re.compile(r"([^.\[]*)((?:\.\w+|\[[^\]]+\])*)")
_STEP = re.compile(r"\.(\w+)|\[([^\]]+)\]")
_PERCENT = re.compile(r"%(?:\(([^()]*)\))?([-#0 +]*\d{0,9}(?:\.\d{1,9})?)(.?)", re.DOTALL)
GetItem = Callable[[Runtime, Value, Value], Value]


def joined(rt: Runtime, parts: Sequence[Value]) -> str | Unknown:
    texts = [part if isinstance(part, str | Unknown) else unknown(part) for part in parts]
    length = sum(len(part) for part in texts if isinstance(part, str))
    if length > MAX_LENGTH:
        return too_large()
    pay_for_text(rt, length)
    return concatenated(texts)


def _is_too_wide(spec: str) -> bool:
    """Tells whether a format asks for a width or a precision that would make too large a string."""
    return any(int(number[:12]) > MAX_LENGTH for number in re.findall(r"[1-9]\d*", spec))


def formatted(rt: Runtime, value: Value, conversion: str | None, spec: Value) -> Value:
    if conversion:
        value = text(rt, value) if conversion == "s" else representation(rt, value)
        value = by_host(rt, lambda shown: ascii(shown)[1:-1], value) if conversion == "a" else value
    if dunder := special(rt, value, "__format__"):
        return rt.call(dunder, [spec])
    if spec == "":
        return text(rt, value)
    if not isinstance(spec, str) or type(unwrapped(value)) not in SCALARS:
        return unknown(value, spec)
    if _is_too_wide(spec):
        return too_large()
    return by_host(rt, format, value, spec)


def format_string(rt: Runtime, template: str, args: Sequence[Value], names: Value, get_item: GetItem) -> Value:
    automatic = iter(range(len(template)))

    def resolve(field: str) -> Value:
        if not (match := _FIELD.fullmatch(field)) or len(field) > 200:
            return unknown()
        index = next(automatic) if not match[1] else int(match[1]) if match[1].isdecimal() else None
        value = get_item(rt, names, match[1]) if index is None else get_item(rt, tuple(args), index)
        for name, key in _STEP.findall(match[2]):
            value = rt.attribute(value, name) if name else get_item(rt, value, int(key) if key.isdecimal() else key)
        return value

    def expand(text_: str, depth: int) -> Iterator[Value]:
        try:
            fields = list(Formatter().parse(text_))
        except ValueError:
            fields = []
        if (text_ and not fields) or depth > 2:
            fail(rt, ValueError)
        for literal, field, spec, conversion in fields:
            rt.spend(2)
            yield literal
            if field is not None:
                value = resolve(field)
                yield formatted(rt, value, conversion, joined(rt, list(expand(spec or "", depth + 1))))

    return joined(rt, list(expand(template, 0)))


def percent(rt: Runtime, template: str, operand: Value, get_item: GetItem) -> Value:
    inner = unwrapped(operand)
    args = exact(rt, inner) if type(inner) is tuple else [operand]
    pay_for_text(rt, 8 * len(template))
    fields = [match for match in _PERCENT.finditer(template) if match[0] != "%%"]
    if isinstance(args, Unknown) or any(not match[3].isalpha() for match in fields):
        return unknown(operand)
    positional = sum(match[1] is None for match in fields)
    if type(operand) is Unknown:
        args = [operand] * positional
    elif positional != len(args) and (positional or not isinstance(inner, Dict | List)):
        if type(inner) in (*SCALARS, tuple, List, Dict):
            fail(rt, TypeError)
        return unknown()
    parts: list[Value] = []
    position, remaining = 0, iter(args)
    for match in fields:
        rt.spend(2)
        value = next(remaining) if match[1] is None else get_item(rt, operand, match[1])
        flags, kind = match[2], match[3]
        if kind in "sr":
            value, kind = text(rt, value) if kind == "s" else representation(rt, value), "s"
        if _is_too_wide(flags):
            value = too_large()
        elif flags or kind != "s":
            value = by_host(rt, lambda spec, item: spec % (item,), f"%{flags}{kind}", value)
        parts += (template[position : match.start()].replace("%%", "%"), value)
        position = match.end()
    return joined(rt, [*parts, template[position:].replace("%%", "%")])
