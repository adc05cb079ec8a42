"""This module holds the table of names that a modelled module offers, and helpers that many models share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from wheelcheck.interpreter.language.classes import TUPLE, WRAPPER, method, model_class
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import Bound, Builtin, Class, Instance, Slot, Takes, Unknown, Value

F = TypeVar("F", bound=Callable[..., Value])
Maker = Callable[[Runtime], Slot]
_RECORD = model_class("record", TUPLE)


class Exports:
    """An export table maps each modelled name of one module to a function that makes its value."""

    def __init__(self, lacks: Callable[[Runtime, str], bool] = lambda rt, name: False) -> None:
        """`lacks` tells whether the real module certainly lacks a name. Any other unlisted name is unknown."""
        self.makers: dict[str, Maker] = {}
        self.lacks = lacks

    def function(self, *names: str, takes: Takes = Takes.KNOWN, loads: bool = False) -> Callable[[F], F]:
        """Return a decorator that exports a model under these names.

        `loads` marks a function that loads a library or changes how libraries are found.
        """

        def add(run: F) -> F:
            self.constants(**dict.fromkeys(names, Builtin(names[0], run, takes, loads=loads)))
            return run

        return add

    def computed(self, **makers: Maker) -> None:
        """Export values that depend on the machine, or that a program can change. Each is made on first use."""
        self.makers |= makers

    def constants(self, **values: Value) -> None:
        """Export values that are the same on every machine."""

        def constant(value: Value) -> Maker:
            return lambda rt: value

        self.makers |= {name: constant(value) for name, value in values.items()}

    def classes(self, *classes: Class) -> None:
        """Export classes under their own names."""
        self.constants(**{cls.name: cls for cls in classes})


def static_method(cls: Class, name: str, takes: Takes = Takes.KNOWN) -> Callable[[F], F]:
    """Return a decorator that adds a model to a class. The model gets neither an instance nor the class."""

    def add(run: F) -> F:
        cls.attrs.entries[name] = Bound(Builtin(name, run, takes))
        return run

    return add


def name_or_placeholder(name: Value) -> str:
    """Return the name for a class or module that the program makes, which is "?" if it is not known."""
    return name if isinstance(name, str) else "?"


def machine_detail() -> Unknown:
    """Return a value that differs from one user's machine to the next, such as its host name."""
    return Unknown("a detail of the user's machine")


def record(**fields: Value) -> Instance:
    """Return a named tuple with these fields."""
    return Instance(_RECORD, None, tuple(fields.values()), **fields)


def wrapper(run: Callable[..., Value], function: Value) -> Instance:
    """Return what a decorator makes of `function`. A call of it passes `function` and the arguments to `run`."""
    return Instance(WRAPPER, Builtin("wrapper", run, Takes.ANYTHING), __wrapped__=function)


@method(WRAPPER, "__call__", takes=Takes.ANYTHING)
def _call_wrapper(rt: Runtime, self: Instance, /, *args: Value, **keywords: Value) -> Value:
    run = self.payload if isinstance(self.payload, Builtin) else None
    return rt.call(run, [rt.attribute(self, "__wrapped__"), *args], keywords)


@method(WRAPPER, "__get__", takes=Takes.ANYTHING)
def _bind_wrapper(rt: Runtime, self: Value, instance: Value, cls: Value = None) -> Value:
    return self if instance is None else Bound(self, instance)
