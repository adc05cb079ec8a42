"""This module models `json`, `tomllib` and `configparser`, with which start-up code reads its data files.

The host's own decoders do the work. Each is imported only when a program uses it.
"""

from __future__ import annotations

from collections.abc import Callable

from wheelcheck.interpreter.language import containers
from wheelcheck.interpreter.language.classes import exception_class, method, model_class
from wheelcheck.interpreter.language.limits import too_large
from wheelcheck.interpreter.language.primitives.plain import by_host, pay_for_pairs
from wheelcheck.interpreter.language.protocols import items
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import Dict, Instance, List, Takes, Unknown, Value, unwrapped, value_of
from wheelcheck.interpreter.stdlib import files
from wheelcheck.interpreter.stdlib.exports import Exports

_CHARACTERS_PER_OBJECT = 4
_CONFIG_PARSER = model_class("ConfigParser")

json = Exports()
toml = Exports()
ini = Exports()
MODULES = {"json": json, "tomllib": toml, "configparser": ini}


def _decode(rt: Runtime, decoder: Callable[[str], object], text: Value, *, linear: bool = False) -> Value:
    """Run a decoder of the host. Unless it is known to be `linear`, it pays for the square of the text's length."""
    if isinstance(text, bytes):
        text = text.decode("utf-8", "replace")
    if isinstance(text, str):
        rt.spend(len(text) // _CHARACTERS_PER_OBJECT)
        if not linear and not pay_for_pairs(rt, len(text) ** 2 // _CHARACTERS_PER_OBJECT):
            return too_large()
    return by_host(rt, decoder, text)


# json and tomllib.


@json.function("loads")
def _decode_json(rt: Runtime, text: Value) -> Value:
    from json import loads

    return _decode(rt, loads, text, linear=True)


@toml.function("loads")
def _decode_toml(rt: Runtime, text: Value) -> Value:
    from tomllib import loads

    return _decode(rt, loads, text)


json.constants(JSONDecodeError=exception_class(ValueError))
json.function("load")(lambda rt, file: _decode_json(rt, rt.call(rt.attribute(file, "read"))))
toml.function("load")(lambda rt, file: _decode_toml(rt, rt.call(rt.attribute(file, "read"))))

# configparser. A parser wraps a dictionary of sections, each of which is a dictionary of options.

ini.constants(ConfigParser=_CONFIG_PARSER, RawConfigParser=_CONFIG_PARSER)
method(_CONFIG_PARSER, "__new__", takes=Takes.ANYTHING)(lambda rt, cls, *args, **options: Instance(cls, None, Dict()))


def _parse_ini(text: str) -> dict[str, dict[str, str]]:
    import configparser

    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(text)
    except configparser.Error as error:
        # `by_host` passes only built-in errors on to the program.
        raise ValueError from error
    return {name: dict(section) for name, section in parser.items()}


@method(_CONFIG_PARSER, "read_string", takes=Takes.UNKNOWN)
def _read_string(rt: Runtime, self: Value, text: Value) -> Value:
    sections = unwrapped(self)
    if type(sections) is Dict:
        containers.update(rt, sections, _decode(rt, _parse_ini, text))
    return None


@method(_CONFIG_PARSER, "read", takes=Takes.UNKNOWN)
def _read_files(rt: Runtime, self: Value, filenames: Value, encoding: Value = None) -> Value:
    names = [filenames]
    if isinstance(filenames, List | tuple):
        names = [value_of(slot) for slot in items(rt, filenames)]
    existing = [name for name in names if files.exists(rt, name) is not False]
    for name in existing:
        _read_string(rt, self, files.read(rt, name, binary=False))
    return List(existing)


@method(_CONFIG_PARSER, "get")
def _get_option(rt: Runtime, self: Value, section: Value, option: Value, **options: Value) -> Value:
    if isinstance(option, str):
        option = option.lower()
    settings = rt.call(rt.attribute(unwrapped(self), "get"), [section, Dict()])
    fallback = options.get("fallback", Unknown("a setting that is absent"))
    return rt.call(rt.attribute(settings, "get"), [option, fallback])
