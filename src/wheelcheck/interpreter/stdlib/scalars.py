"""This module models the constructors and methods of strings, bytes and numbers. The host does most of the work."""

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
from wheelcheck.interpreter.language.protocols import all_items, as_value, each, text, truth
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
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

_HOST_METHODS = """capitalize casefold count endswith find index isalnum isalpha isascii isdecimal isdigit
    isidentifier islower isnumeric isspace isupper lower lstrip partition removeprefix
    removesuffix rfind rindex rpartition rsplit rstrip split splitlines startswith strip
    swapcase title upper hex"""
# The host can run the methods above without a check, since their results are not much larger than the string.

_SAFE_CODECS = re.compile(r"(?i)utf[-_]?(8|16|32)([-_]?(sig|le|be))?|(us-)?ascii|latin[-_]?1|cp\d{3,4}|iso-?8859-\d+")
_ERROR_HANDLERS = ("strict", "ignore", "replace", "surrogateescape", "surrogatepass", "backslashreplace")
_MAX_JOINED_CHOICES = 4


def as_instance(cls: Value, base: Class, value: Value) -> Value:
    """Return what `base.__new__(cls)` gives: the value itself, or an instance of a subclass that wraps it."""
    if cls is base or type(cls) is not Class:
        return value
    return Instance(cls, None, value)


def known_int(value: Value) -> int | None:
    """Return the integer that a value is or derives from, such as a member of an `IntFlag`, or else None."""
    number = unwrapped(value)
    return number if isinstance(number, int) else None


def _host_method(kind: type, name: str) -> Callable[..., Value]:
    function = vars(kind)[name]
    return lambda rt, self, /, *args, **keywords: by_host(rt, function, self, *args, keywords=keywords)


for _name in _HOST_METHODS.split():
    if hasattr(str, _name):
        method(STR, _name)(_host_method(str, _name))
    if hasattr(bytes, _name):
        method(BYTES, _name)(_host_method(bytes, _name))
method(INT, "bit_length")(_host_method(int, "bit_length"))

# Constructors.


@method(STR, "__new__", takes=Takes.UNKNOWN)
def _new_string(rt: Runtime, cls: Value, value: Value = "", *coding: Value, **options: Value) -> Value:
    if coding or options:
        return as_instance(cls, STR, _decode(rt, value, *coding, **options))
    return as_instance(cls, STR, text(rt, value))


@method(BYTES, "__new__")
def _new_bytes(rt: Runtime, cls: Value, value: Value = b"", *coding: Value, **options: Value) -> Value:
    if coding or options:
        return as_instance(cls, BYTES, _encode(rt, value, *coding, **options))
    return as_instance(cls, BYTES, value if isinstance(value, bytes) else unknown())


def _new_by_host(kind: type, base: Class, rt: Runtime, cls: Value, /, *args: Value, **keywords: Value) -> Value:
    return as_instance(cls, base, by_host(rt, kind, *args, keywords=keywords))


method(INT, "__new__")(partial(_new_by_host, int, INT))
method(FLOAT, "__new__")(partial(_new_by_host, float, FLOAT))
method(RANGE, "__new__")(partial(_new_by_host, range, RANGE))
method(BOOL, "__new__", takes=Takes.ANYTHING)(lambda rt, cls, value=False: as_value(truth(rt, value)))


@method(SLICE, "__new__")
def _new_slice(rt: Runtime, cls: Value, *bounds: Value) -> Value:
    if not all(isinstance(bound, int | None) for bound in bounds):
        return unknown()
    return by_host(rt, slice, *bounds)


# Methods of strings and bytes.


def _recode(rt: Runtime, function: Callable[..., object], value: Value, encoding: Value, errors: Value) -> Value:
    """Encode or decode with one of the common codecs. Any other name would let the program make the host import it."""
    is_safe_codec = isinstance(encoding, str) and _SAFE_CODECS.fullmatch(encoding)
    if not is_safe_codec or errors not in _ERROR_HANDLERS:
        return unknown(encoding)
    try:
        return by_host(rt, function, value, encoding, errors)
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
    parts = all_items(rt, values)
    if isinstance(parts, Unknown):
        return parts
    # Each choice doubles the number of strings that are made.
    choices = [part for part in parts if type(part) is Choice]
    if len(choices) > _MAX_JOINED_CHOICES:
        parts = [unknown(part) if type(part) is Choice else part for part in parts]
    return _join_parts(rt, unwrapped(self), [unwrapped(part) for part in parts])


def _join_parts(rt: Runtime, separator: Value, parts: list[Value]) -> Value:
    """Join the parts, once for each value of each choice among them."""

    def join_with(position: int, arm: Value) -> Value:
        return _join_parts(rt, separator, [*parts[:position], arm, *parts[position + 1 :]])

    for position, part in enumerate(parts):
        if type(part) is Choice:
            return each(rt, part, partial(join_with, position))
    if isinstance(separator, bytes):
        return by_host(rt, bytes.join, separator, tuple(parts))

    pieces: list[Value] = []
    for part in parts:
        if not isinstance(part, str | Unknown | Instance):
            fail(rt, TypeError)
        if pieces:
            pieces.append(separator)
        pieces.append(part)
    return joined(rt, pieces)


@method(STR, "format", takes=Takes.UNKNOWN)
def _format(rt: Runtime, self: Value, /, *args: Value, **keywords: Value) -> Value:
    template = unwrapped(self)
    if not isinstance(template, str):
        return unknown(self)
    return format_string(rt, template, args, Dict(dict(keywords.items())), get_item)


@method(STR, "format_map")
def _format_map(rt: Runtime, self: Value, names: Value) -> Value:
    template = unwrapped(self)
    if not isinstance(template, str):
        return unknown(self)
    return format_string(rt, template, (), names, get_item)
