"""The built-in classes, and the means to describe modelled classes and modules."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from types import EllipsisType
from typing import TypeVar

from wheelcheck.interpreter.language.values import (
    ABSENT,
    Bound,
    Builtin,
    Class,
    Dict,
    Function,
    Instance,
    Iter,
    List,
    Module,
    Set,
    Slot,
    Takes,
    Value,
)

F = TypeVar("F", bound=Callable[..., Value])

OBJECT = Class("object", builtin=True)


def model_class(name: str, *bases: Class) -> Class:
    return Class(name, bases or (OBJECT,), builtin=True)


TYPE, INT, FLOAT, STR, BYTES, TUPLE, LIST, DICT, SET, FROZENSET, RANGE, SLICE = map(
    model_class, ("type", "int", "float", "str", "bytes", "tuple", "list", "dict", "set", "frozenset", "range", "slice")
)
BOOL = model_class("bool", INT)
NONE, FUNCTION, METHOD, MODULE, GENERATOR = map(model_class, ("NoneType", "function", "method", "module", "generator"))
PROPERTY, STATICMETHOD, CLASSMETHOD = map(model_class, ("property", "staticmethod", "classmethod"))
SUPPRESS, PATH_LIKE, WRAPPER = map(model_class, ("suppress", "PathLike", "function"))
SUPPRESSED = "_exceptions"
"""The attribute of a modelled context manager that lists the errors which it swallows."""
_CLASS_OF: dict[type, Class] = {
    bool: BOOL,
    int: INT,
    float: FLOAT,
    str: STR,
    bytes: BYTES,
    range: RANGE,
    slice: SLICE,
    type(None): NONE,
    tuple: TUPLE,
    List: LIST,
    Dict: DICT,
    Iter: GENERATOR,
    Module: MODULE,
    EllipsisType: OBJECT,
    Function: FUNCTION,
    Builtin: FUNCTION,
    Bound: METHOD,
}


def class_of(value: Value) -> Class:
    if type(value) is Instance:
        return value.cls
    if type(value) is Class:
        return value.meta or TYPE
    if type(value) is Set:
        return FROZENSET if value.frozen else SET
    return _CLASS_OF.get(type(value), OBJECT)


def is_a(value: Slot, cls: Class) -> bool:
    return value is not ABSENT and cls in class_of(value).mro


_EXCEPTIONS: dict[type[BaseException], Class] = {}


def exception_class(kind: type[BaseException]) -> Class:
    if kind not in _EXCEPTIONS:
        bases = (exception_class(base) for base in kind.__bases__ if issubclass(base, BaseException))
        _EXCEPTIONS[kind] = model_class(kind.__name__, *bases)
    return _EXCEPTIONS[kind]


def exception_named(name: str) -> Class | None:
    kind = vars(builtins).get(name)
    return exception_class(kind) if isinstance(kind, type) and issubclass(kind, BaseException) else None


BASE_EXCEPTION, EXCEPTION = exception_class(BaseException), exception_class(Exception)


def method(cls: Class, *names: str, takes: Takes = Takes.KNOWN, loads: bool = False) -> Callable[[F], F]:
    """Makes the function a method of a modelled class. It gets the runtime, the object, and the arguments."""

    def add(function: F) -> F:
        for name in names:
            builtin = cls.attrs.entries[name] = Builtin(name, function, takes, loads=loads)
            builtin.binds = name != "__new__"
        return function

    return add


def attribute(cls: Class, *names: str) -> Callable[[F], F]:
    """Makes the function a property of a modelled class."""

    def add(function: F) -> F:
        for name in names:
            builtin = cls.attrs.entries[name] = Builtin(name, function)
            builtin.is_property = True
        return function

    return add
