"""This module models `os.environ`, which all modules share. A clean machine has only the variables of its system."""

from __future__ import annotations

import re
from functools import partial

from wheelcheck.interpreter.language import containers
from wheelcheck.interpreter.language.classes import DICT, method, model_class
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.formatting import joined
from wheelcheck.interpreter.language.protocols import each, for_item, items, path
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Instance,
    Slot,
    Takes,
    Unknown,
    Value,
    unknown,
    unwrapped,
)

# Importing `container_types` gives `dict` the methods that `os.environ` borrows.
from wheelcheck.interpreter.stdlib import container_types  # noqa: F401
from wheelcheck.loader.gaps import Effect

ANYTHING = Takes.ANYTHING
UNKNOWN = Takes.UNKNOWN
_ENVIRON = model_class("_Environ")
_POSIX_REFERENCE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_WINDOWS_REFERENCE = re.compile(r"\$\{(\w+)\}|\$(\w+)|%([^%]+)%")

for _name in ("keys", "values", "items", "copy"):
    _ENVIRON.attrs.entries[_name] = DICT.attrs.entries[_name]


def environ(rt: Runtime) -> Value:
    """Return `os.environ`."""
    return Instance(_ENVIRON, None, rt.python.environ)


def _key(rt: Runtime, name: Value) -> Value:
    """Return the key under which a variable is stored. Windows ignores the case of its name."""
    name = unwrapped(name)
    if isinstance(name, str) and rt.on_windows:
        return name.upper()
    return name


def get_variable(rt: Runtime, key: Value, default: Value = None) -> Value:
    """Return `os.getenv(key, default)`."""
    found = containers.find(rt, rt.python.environ, each(rt, key, partial(_key, rt)))
    return containers.or_else(rt, found, lambda: default)


def _set_variable(rt: Runtime, name: Value, value: Slot) -> None:
    """Set a variable, or delete it if the value is `ABSENT`."""
    containers.store_item(rt, rt.python.environ, _key(rt, name), value)
    put_variable(rt, name, value)


def put_variable(rt: Runtime, name: Value, value: Slot) -> None:
    """Tell the loader of a variable, as `os.putenv` does, without changing `os.environ`."""
    if _key(rt, name) != "PATH":
        return
    process = rt.process
    if value is ABSENT:
        value = ""
    if isinstance(value, str):
        process.environ["PATH"] = value
        # If the change happens only under a doubt, so does any load that relies on it.
        process.path_variable_doubts |= process.path_condition
        process.doubtful |= bool(process.path_condition)
        process.changes += 1
    elif rt.on_windows:
        rt.gap(Effect.PATH, f"PATH depends on {unknown(value).reason}", unknown(value))


def expand_variables(rt: Runtime, value: Value) -> Value:
    """Return `os.path.expandvars(value)`."""
    text = path(rt, value)
    if isinstance(text, Unknown):
        return unknown(text)
    references = _WINDOWS_REFERENCE if rt.on_windows else _POSIX_REFERENCE
    parts: list[Value] = []
    position = 0
    for match in references.finditer(text):
        rt.spend(1)
        # Each way to write a reference has its own group. A variable that is not set stays as it is written.
        name = match[match.lastindex or 0]
        parts.append(text[position : match.start()])
        parts.append(get_variable(rt, name, default=match[0]))
        position = match.end()
    return joined(rt, [*parts, text[position:]])


def home_folder(rt: Runtime) -> Value:
    """Return what `~` expands to."""
    return get_variable(rt, "USERPROFILE" if rt.on_windows else "HOME", "~")


@method(_ENVIRON, "get", takes=ANYTHING)
def _get(rt: Runtime, self: Value, key: Value, default: Value = None) -> Value:
    return get_variable(rt, key, default)


@method(_ENVIRON, "__getitem__", takes=UNKNOWN)
def _get_item(rt: Runtime, self: Value, key: Value) -> Value:
    return containers.own_item(rt, self, _key(rt, key))


@method(_ENVIRON, "__setitem__", takes=UNKNOWN)
def _set_item(rt: Runtime, self: Value, key: Value, value: Value) -> Value:
    if value is None or type(value) is int:
        fail(rt, TypeError, "str expected")
    _set_variable(rt, key, value)
    return None


@method(_ENVIRON, "__delitem__", takes=UNKNOWN)
def _delete_item(rt: Runtime, self: Value, key: Value) -> Value:
    _pop(rt, self, key)
    return None


@method(_ENVIRON, "__contains__", takes=UNKNOWN)
def _contains(rt: Runtime, self: Value, key: Value) -> Value:
    return containers.contains(rt, rt.python.environ, _key(rt, key))


@method(_ENVIRON, "setdefault", takes=UNKNOWN)
def _set_default(rt: Runtime, self: Value, key: Value, value: Value) -> Value:
    def store_default() -> Value:
        _set_variable(rt, key, value)
        return value

    return containers.or_else(rt, containers.find(rt, rt.python.environ, _key(rt, key)), store_default)


@method(_ENVIRON, "pop", takes=UNKNOWN)
def _pop(rt: Runtime, self: Value, key: Value, *default: Value) -> Value:
    value = get_variable(rt, key, default[0]) if default else _get_item(rt, self, key)
    _set_variable(rt, key, ABSENT)
    return value


@method(_ENVIRON, "clear")
def _clear(rt: Runtime, self: Value) -> Value:
    for key in list(rt.python.environ.entries):
        _set_variable(rt, key, ABSENT)
    return None


@method(_ENVIRON, "update", takes=ANYTHING)
def _update(rt: Runtime, self: Value, other: Value = (), /, **more: Value) -> Value:
    table = rt.call(DICT, [other], more)
    for key in items(rt, table):
        for_item(rt, key, lambda name: containers.set_item(rt, self, name, containers.get_item(rt, table, name)))
    return None


@method(_ENVIRON, "__ior__", takes=ANYTHING)
def _merge(rt: Runtime, self: Value, other: Value) -> Value:
    _update(rt, self, other)
    return self
