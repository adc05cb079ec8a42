"""This module follows the lazy imports of Python 3.15 (PEP 810), which run only when their name is first read."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial

from wheelcheck.interpreter.language.classes import model_class
from wheelcheck.interpreter.language.containers import contains, or_else
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.flow import PathEndedError
from wheelcheck.interpreter.language.runtime import Frame, Runtime
from wheelcheck.interpreter.language.values import ABSENT, Builtin, Choice, Instance, Slot, Value, value_of
from wheelcheck.pysource.newer_syntax import is_lazy

_PLACEHOLDER = model_class("lazy_import")
_FIRST_VERSION = (3, 15)


def is_deferred(rt: Runtime, node: ast.Import | ast.ImportFrom, module: str, frame: Frame) -> bool:
    """Tells whether the statement says `lazy`, or imports a module that is listed in `__lazy_modules__`."""
    if is_lazy(node):
        return True
    if rt.target.python < _FIRST_VERSION or frame.scope is None or frame.module is None or node.names[0].name == "*":
        return False
    listed = rt.store.get(frame.locals, "__lazy_modules__")
    if listed is ABSENT:
        return False
    scopes = rt.flow.scopes[rt.flow.scopes.index(frame.scope) :]
    in_try = frame.handling is not None or any(scope.expects_errors for scope in scopes)
    return not in_try and contains(rt, listed, module) is True


def deferred(load: Callable[[Runtime], Value], earlier: Slot = None) -> Instance:
    """Returns a placeholder for what `load` imports. If `earlier` is a placeholder, that is imported too."""
    placeholder = Instance(_PLACEHOLDER, load=Builtin("import", load))
    if _is_placeholder(earlier):
        placeholder.attrs.entries["earlier"] = earlier
    return placeholder


def _is_placeholder(slot: Slot) -> bool:
    return type(slot) is Instance and slot.cls is _PLACEHOLDER


def is_being_resolved(rt: Runtime, value: Value) -> bool:
    return type(value) is Instance and value.cls is _PLACEHOLDER and rt.store.get(value.attrs, "busy") is True


def resolved(rt: Runtime, value: Value) -> Value:
    """Returns what a placeholder stands for, and any other value as it is."""
    if type(value) is Instance and value.cls is _PLACEHOLDER:
        return or_else(rt, rt.store.get(value.attrs, "value"), partial(_import, rt, value))
    if type(value) is Choice and any(map(_is_placeholder, value.leaves())):
        return value_of(rt.flow.each(value, partial(resolved, rt)))
    return value


def _import(rt: Runtime, placeholder: Instance) -> Value:
    if is_being_resolved(rt, placeholder):
        fail(rt, ImportError, "a lazy import needs itself")
    resolved(rt, value_of(rt.store.get(placeholder.attrs, "earlier")))
    rt.store.put(placeholder.attrs, "busy", True)
    try:
        value = rt.call(rt.attribute(placeholder, "load"))
    except PathEndedError:
        rt.store.put(placeholder.attrs, "busy", False)
        raise
    rt.store.put(placeholder.attrs, "busy", False)
    rt.store.put(placeholder.attrs, "value", value)
    return value
