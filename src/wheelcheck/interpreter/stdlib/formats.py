"""The data files and patterns that start-up code reads: JSON, TOML, INI and regular expressions."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from operator import methodcaller

from wheelcheck.interpreter.language import containers
from wheelcheck.interpreter.language.classes import exception_class, is_a, method, model_class
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.limits import too_large
from wheelcheck.interpreter.language.primitives import patterns
from wheelcheck.interpreter.language.primitives.plain import by_host, from_plain, pay_for_pairs
from wheelcheck.interpreter.language.protocols import items
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    Dict,
    Instance,
    List,
    Takes,
    Unknown,
    Value,
    unknown,
    unwrapped,
    value_of,
)
from wheelcheck.interpreter.stdlib import files
from wheelcheck.interpreter.stdlib.exports import Exports

_PARSER, _PATTERN, _MATCH = map(model_class, ("ConfigParser", "Pattern", "Match"))
_FLAGS = {"I": re.I, "IGNORECASE": re.I, "M": re.M, "MULTILINE": re.M, "S": re.S, "DOTALL": re.S, "X": re.X}
_FLAGS |= {"VERBOSE": re.X, "A": re.A, "ASCII": re.A, "U": re.U, "UNICODE": re.U}
_MAX_PATTERN = 2_000
_HOST_STEPS_A_STEP = 100
json, toml, ini, regex = Exports(), Exports(), Exports(), Exports()
MODULES = {"json": json, "tomllib": toml, "configparser": ini, "re": regex}


def _decoded(rt: Runtime, decode: Callable[[str], object], text: Value, *, linear: bool = False) -> Value:
    """Unless a decoder is known to be `linear`, its work can grow with the square of the text's length."""
    if isinstance(text, bytes):
        text = text.decode("utf-8", "replace")
    if isinstance(text, str):
        # Every few characters can become an object.
        rt.spend(len(text) // 4)
        if not linear and not pay_for_pairs(rt, len(text) ** 2 // 4):
            return too_large()
    return by_host(rt, decode, text)


@json.function("loads")
def _json(rt: Runtime, text: Value) -> Value:
    from json import loads

    return _decoded(rt, loads, text, linear=True)


@toml.function("loads")
def _toml(rt: Runtime, text: Value) -> Value:
    from tomllib import loads

    return _decoded(rt, loads, text)


json.constants(JSONDecodeError=exception_class(ValueError))
json.function("load")(lambda rt, file: _json(rt, rt.call(rt.attribute(file, "read"))))
toml.function("load")(lambda rt, file: _toml(rt, rt.call(rt.attribute(file, "read"))))

# configparser.

ini.constants(ConfigParser=_PARSER, RawConfigParser=_PARSER)
method(_PARSER, "__new__", takes=Takes.ANYTHING)(lambda rt, cls, *args, **options: Instance(cls, None, Dict()))


def _sections(text: str) -> dict[str, dict[str, str]]:
    import configparser

    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise ValueError from error
    return {name: dict(section) for name, section in parser.items()}


@method(_PARSER, "read_string", takes=Takes.UNKNOWN)
def _read_string(rt: Runtime, self: Value, text: Value) -> Value:
    if type(table := unwrapped(self)) is Dict:
        containers.update(rt, table, _decoded(rt, _sections, text))
    return None


@method(_PARSER, "read", takes=Takes.UNKNOWN)
def _read(rt: Runtime, self: Value, filenames: Value, encoding: Value = None) -> Value:
    given = map(value_of, items(rt, filenames)) if isinstance(filenames, List | tuple) else [filenames]
    found = [name for name in given if files.exists(rt, name) is not False]
    for name in found:
        _read_string(rt, self, files.read(rt, name, binary=False))
    return List(found)


@method(_PARSER, "get")
def _option(rt: Runtime, self: Value, section: Value, option: Value, **options: Value) -> Value:
    table = rt.call(rt.attribute(unwrapped(self), "get"), [section, Dict()])
    fallback = options.get("fallback", Unknown("a setting that is absent"))
    return rt.call(rt.attribute(table, "get"), [option.lower() if isinstance(option, str) else option, fallback])


# re. A pattern is compiled on first use: most at the top of a module are never used at start-up.

regex.constants(**{name: int(flag) for name, flag in _FLAGS.items()})
regex.function("escape")(lambda rt, text: by_host(rt, re.escape, text))


@regex.function("compile")
def _compile(rt: Runtime, pattern: Value, flags: Value = 0) -> Value:
    return pattern if is_a(pattern, _PATTERN) else Instance(_PATTERN, pattern=pattern, flags=flags)


def _apply(name: str, rt: Runtime, self: Value, *args: Value, **limit: Value) -> Value:
    pattern, flags, args = rt.attribute(self, "pattern"), rt.attribute(self, "flags"), tuple(map(unwrapped, args))
    texts = [arg for arg in args if isinstance(arg, str)]
    usual = len(texts) == len(args) == 1 + (name == "sub") and all(isinstance(n, int) for n in limit.values())
    if not (usual and isinstance(pattern, str) and isinstance(flags, int) and len(pattern) <= _MAX_PATTERN):
        return unknown(pattern, *args, reason="a regular expression")
    flags &= re.I | re.M | re.S | re.X | re.A
    if patterns.depends_on_version(pattern, texts[-1]):
        return Unknown("a regular expression whose meaning depends on the version of Python")
    rt.spend(patterns.steps_to_compile(pattern))
    if name == "sub":
        # Each match is replaced, and each backslash in the replacement may repeat the whole text.
        replacement, text = texts
        if not pay_for_pairs(rt, (len(text) + 1) * len(replacement) * (1 + replacement.count("\\"))):
            return too_large()
    try:
        steps = patterns.steps_at_most(pattern, flags, texts[-1], rt.spend, anchored=name in ("match", "fullmatch"))
        if steps is None:
            return Unknown("a regular expression that could take too long")
        rt.spend(steps // _HOST_STEPS_A_STEP)
        result = methodcaller(name, *texts, **limit)(patterns.compiled(pattern, flags))
    except (re.error, OverflowError, IndexError, TypeError):
        return Unknown("a regular expression")
    return Instance(_MATCH, result) if isinstance(result, re.Match) else from_plain(rt, result)


def _with_pattern(name: str, rt: Runtime, pattern: Value, *args: Value, flags: Value = 0, **limit: Value) -> Value:
    if len(args) == 2 and name not in ("sub", "split"):
        flags, args = args[1], args[:1]
    return _apply(name, rt, _compile(rt, pattern, flags), *args, **limit)


def _of_match(name: str, rt: Runtime, self: Value, *args: Value) -> Value:
    if not (type(self) is Instance and isinstance(match := self.payload, re.Match)):
        fail(rt, TypeError)
    return by_host(rt, lambda *plain: methodcaller(name, *plain)(match), *args)


for _name in ("match", "search", "fullmatch", "findall", "split", "sub"):
    method(_PATTERN, _name)(partial(_apply, _name))
    regex.function(_name)(partial(_with_pattern, _name))
for _name in ("group", "groups", "groupdict", "start", "end", "span", "__getitem__"):
    method(_MATCH, _name)(partial(_of_match, _name))
