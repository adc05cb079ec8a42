"""This module defines the built-in classes, and the decorators with which the models give them methods."""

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
    """Returns a new modelled class, which has no methods yet."""
    return Class(name, bases or (OBJECT,), builtin=True)


TYPE = model_class("type")
INT = model_class("int")
BOOL = model_class("bool", INT)
FLOAT = model_class("float")
STR = model_class("str")
BYTES = model_class("bytes")
TUPLE = model_class("tuple")
LIST = model_class("list")
DICT = model_class("dict")
SET = model_class("set")
FROZENSET = model_class("frozenset")
RANGE = model_class("range")
SLICE = model_class("slice")
NONE = model_class("NoneType")
FUNCTION = model_class("function")
METHOD = model_class("method")
MODULE = model_class("module")
GENERATOR = model_class("generator")
PROPERTY = model_class("property")
STATICMETHOD = model_class("staticmethod")
CLASSMETHOD = model_class("classmethod")
SUPPRESS = model_class("suppress")
PATH_LIKE = model_class("PathLike")
WRAPPER = model_class("function")
"""This is the class of the modelled objects that wrap a function, and call it when they are called."""

SUPPRESSED = "_exceptions"
"""In this attribute, a modelled context manager lists the errors that it swallows."""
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
    """Returns `type(value)`. For an unknown or a choice, that is `object`."""
    if type(value) is Instance:
        return value.cls
    if type(value) is Class:
        return value.meta or TYPE
    if type(value) is Set:
        return FROZENSET if value.frozen else SET
    return _CLASS_OF.get(type(value), OBJECT)


def is_a(value: Slot, cls: Class) -> bool:
    """Tells whether the value is known to be an instance of the class."""
    return value is not ABSENT and cls in class_of(value).mro


_EXCEPTIONS: dict[type[BaseException], Class] = {}


def exception_class(kind: type[BaseException]) -> Class:
    """Returns the model of one of the host's exception classes."""
    if kind not in _EXCEPTIONS:
        bases = (exception_class(base) for base in kind.__bases__ if issubclass(base, BaseException))
        _EXCEPTIONS[kind] = model_class(kind.__name__, *bases)
    return _EXCEPTIONS[kind]


def exception_named(name: str) -> Class | None:
    """Returns the model of the built-in exception with this name, or None if there is no such exception."""
    kind = vars(builtins).get(name)
    if isinstance(kind, type) and issubclass(kind, BaseException):
        return exception_class(kind)
    return None


BASE_EXCEPTION = exception_class(BaseException)
EXCEPTION = exception_class(Exception)


def method(cls: Class, *names: str, takes: Takes = Takes.KNOWN, loads: bool = False) -> Callable[[F], F]:
    """Makes the function a method of a modelled class. It gets the runtime, the object, and the arguments."""

    def add(function: F) -> F:
        for name in names:
            builtin = Builtin(name, function, takes, loads=loads)
            builtin.binds = name != "__new__"
            cls.attrs.entries[name] = builtin
        return function

    return add


def attribute(cls: Class, *names: str) -> Callable[[F], F]:
    """Makes the function a property of a modelled class."""

    def add(function: F) -> F:
        for name in names:
            builtin = Builtin(name, function)
            builtin.is_property = True
            cls.attrs.entries[name] = builtin
        return function

    return add
