"""Making strings and numbers, and their methods."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from wheelcheck.interpreter.language.classes import BOOL, BYTES, FLOAT, INT, RANGE, SLICE, STR, method
from wheelcheck.interpreter.language.containers import get_item
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.formatting import format_string, joined
from wheelcheck.interpreter.language.limits import MAX_LENGTH, too_large
from wheelcheck.interpreter.language.primitives.plain import by_host
from wheelcheck.interpreter.language.protocols import as_value, each, exact, text, truth
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    SCALARS,
    Choice,
    Class,
    Dict,
    Instance,
    Takes,
    Unknown,
    Value,
    unknown,
    unwrapped,
)

_NEVER_LONGER = """capitalize casefold count endswith find index isalnum isalpha isascii isdecimal isdigit
    isidentifier islower isnumeric isspace isupper lower lstrip partition removeprefix
    removesuffix rfind rindex rpartition rsplit rstrip split splitlines startswith strip
    swapcase title upper hex"""
_SAFE_CODECS = re.compile(r"(?i)utf[-_]?(8|16|32)([-_]?(sig|le|be))?|(us-)?ascii|latin[-_]?1|cp\d{3,4}|iso-?8859-\d+")
_MAX_JOINED_CHOICES = 4
_HANDLERS = ("strict", "ignore", "replace", "surrogateescape", "surrogatepass", "backslashreplace")


def as_instance(cls: Value, base: Class, value: Value) -> Value:
    """What `base.__new__` gives for a class that may derive from it."""
    return value if cls is base or type(cls) is not Class else Instance(cls, None, value)


def _plain_method(kind: type, name: str) -> Callable[..., Value]:
    function = vars(kind)[name]
    return lambda rt, self, /, *args, **keywords: by_host(rt, function, self, *args, keywords=keywords)


for _cls, _kind in ((STR, str), (BYTES, bytes)):
    for _name in filter(vars(_kind).__contains__, _NEVER_LONGER.split()):
        method(_cls, _name)(_plain_method(_kind, _name))
method(INT, "bit_length")(_plain_method(int, "bit_length"))


@method(STR, "__new__", takes=Takes.UNKNOWN)
def _new_string(rt: Runtime, cls: Value, value: Value = "", *coding: Value, **options: Value) -> Value:
    return as_instance(cls, STR, _decode(rt, value, *coding, **options) if coding or options else text(rt, value))


@method(BYTES, "__new__")
def _new_bytes(rt: Runtime, cls: Value, value: Value = b"", *coding: Value, **options: Value) -> Value:
    if coding or options:
        return as_instance(cls, BYTES, _encode(rt, value, *coding, **options))
    return as_instance(cls, BYTES, value if isinstance(value, bytes) else unknown())


def _number(kind: type, base: Class, rt: Runtime, cls: Value, /, *args: Value, **keywords: Value) -> Value:
    return as_instance(cls, base, by_host(rt, kind, *args, keywords=keywords))


for _cls, _numeric in ((INT, int), (FLOAT, float), (RANGE, range)):
    method(_cls, "__new__")(partial(_number, _numeric, _cls))
method(BOOL, "__new__", takes=Takes.ANYTHING)(lambda rt, cls, value=False: as_value(truth(rt, value)))


@method(SLICE, "__new__")
def _new_slice(rt: Runtime, cls: Value, *bounds: Value) -> Value:
    return by_host(rt, slice, *bounds) if all(isinstance(bound, int | None) for bound in bounds) else unknown()


def _recode(rt: Runtime, function: Callable[..., object], value: Value, encoding: Value, errors: Value) -> Value:
    """Another codec would be imported on the host."""
    known = isinstance(encoding, str) and _SAFE_CODECS.fullmatch(encoding) and errors in _HANDLERS
    try:
        return by_host(rt, function, value, encoding, errors) if known else unknown(encoding)
    except LookupError:
        return unknown()


@method(STR, "encode")
def _encode(rt: Runtime, self: Value, encoding: Value = "utf-8", errors: Value = "strict") -> Value:
    return _recode(rt, str.encode, self, encoding, errors)


@method(BYTES, "decode")
def _decode(rt: Runtime, self: Value, encoding: Value = "utf-8", errors: Value = "strict") -> Value:
    return _recode(rt, bytes.decode, self, encoding, errors)


@method(STR, "replace")
@method(BYTES, "replace")
def _replace(rt: Runtime, self: Value, old: Value, new: Value, count: Value = -1) -> Value:
    return by_host(rt, lambda subject, *args: subject.replace(*args), self, old, new, count)


@method(STR, "zfill")
def _zero_filled(rt: Runtime, self: Value, width: Value) -> Value:
    if isinstance(width, int) and width > MAX_LENGTH:
        return too_large()
    return by_host(rt, str.zfill, self, width)


@method(STR, "join", takes=Takes.UNKNOWN)
@method(BYTES, "join", takes=Takes.UNKNOWN)
def _join(rt: Runtime, self: Value, values: Value) -> Value:
    def of(parts: list[Value]) -> Value:
        for position, part in enumerate(parts):
            if type(part) is Choice:
                return each(rt, part, lambda arm: of([*parts[:position], arm, *parts[position + 1 :]]))  # noqa: B023
        if isinstance(separator, bytes):
            return by_host(rt, bytes.join, separator, tuple(parts))
        if any(
            (type(part) in SCALARS and not isinstance(part, str)) or not isinstance(part, str | Unknown | Instance)
            for part in parts
        ):
            fail(rt, TypeError)
        return joined(rt, [piece for part in parts for piece in (separator, part)][1:])

    separator, given = unwrapped(self), exact(rt, values)
    if isinstance(given, Unknown):
        return given
    # Each choice doubles the strings that would be made.
    many = sum(type(part) is Choice for part in given) > _MAX_JOINED_CHOICES
    return of([unknown(part) if many and type(part) is Choice else unwrapped(part) for part in given])


@method(STR, "format", takes=Takes.UNKNOWN)
def _format(rt: Runtime, self: Value, /, *args: Value, **keywords: Value) -> Value:
    template = unwrapped(self)
    if not isinstance(template, str):
        return unknown(self)
    return format_string(rt, template, args, Dict(dict(keywords.items())), get_item)


@method(STR, "format_map")
def _format_map(rt: Runtime, self: Value, names: Value) -> Value:
    template = unwrapped(self)
    return format_string(rt, template, (), names, get_item) if isinstance(template, str) else unknown(self)
