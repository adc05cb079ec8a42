"""The list of what a modelled module offers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from wheelcheck.interpreter.language.classes import TUPLE, WRAPPER, method, model_class
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import Bound, Builtin, Class, Instance, Slot, Takes, Value

F = TypeVar("F", bound=Callable[..., Value])
Maker = Callable[[Runtime], Slot]
_RECORD = model_class("record", TUPLE)


class Exports:
    def __init__(self, lacks: Callable[[Runtime, str], bool] = lambda rt, name: False) -> None:
        """`lacks`: whether the real module certainly has no such name. Any other that is not listed is unknown."""
        self.makers: dict[str, Maker] = {}
        self.lacks = lacks

    def function(self, *names: str, takes: Takes = Takes.KNOWN, loads: bool = False) -> Callable[[F], F]:
        def add(run: F) -> F:
            self.constants(**dict.fromkeys(names, Builtin(names[0], run, takes, loads=loads)))
            return run

        return add

    def computed(self, **makers: Maker) -> None:
        """Values that depend on the machine, or that a program can change. Each is made once, on first use."""
        self.makers |= makers

    def constants(self, **values: Value) -> None:
        def constant(value: Value) -> Maker:
            return lambda rt: value

        self.makers |= {name: constant(value) for name, value in values.items()}

    def classes(self, *classes: Class) -> None:
        self.constants(**{cls.name: cls for cls in classes})


def record(**fields: Value) -> Instance:
    """A named tuple."""
    return Instance(_RECORD, None, tuple(fields.values()), **fields)


def wrapper(run: Callable[..., Value], function: Value) -> Instance:
    """What a decorator makes of a function. `run` gets that, and then the arguments."""
    return Instance(WRAPPER, Builtin("wrapper", run, Takes.ANYTHING), __wrapped__=function)


@method(WRAPPER, "__call__", takes=Takes.ANYTHING)
def _call_wrapper(rt: Runtime, self: Instance, /, *args: Value, **keywords: Value) -> Value:
    run = self.payload if isinstance(self.payload, Builtin) else None
    return rt.call(run, [rt.attribute(self, "__wrapped__"), *args], keywords)


@method(WRAPPER, "__get__", takes=Takes.ANYTHING)
def _bind_wrapper(rt: Runtime, self: Value, instance: Value, cls: Value = None) -> Value:
    return self if instance is None else Bound(self, instance)
