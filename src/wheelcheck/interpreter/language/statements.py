"""This module runs the statements that do not branch into a block: assignments, jumps, imports and definitions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, NoReturn

from wheelcheck.interpreter.language import containers, lazy_imports, operators
from wheelcheck.interpreter.language.calls import call_unknown
from wheelcheck.interpreter.language.classes import BASE_EXCEPTION, TYPE, is_a
from wheelcheck.interpreter.language.errors import fail, throw, unknown_error
from wheelcheck.interpreter.language.evaluate import assign, bind_name, evaluate, evaluate_all, make_function
from wheelcheck.interpreter.language.protocols import each, negated, truth
from wheelcheck.interpreter.language.runtime import Frame, Runtime
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Class,
    Code,
    Dict,
    Instance,
    Origin,
    Slot,
    Unknown,
    Value,
    present,
    unknown,
    value_of,
)
from wheelcheck.pysource.finder import absolute_name
from wheelcheck.pysource.newer_syntax import type_parameters

# Assignments.


def _assign(rt: Runtime, node: ast.Assign, frame: Frame) -> None:
    value = evaluate(rt, node.value, frame)
    for target in node.targets:
        assign(rt, target, value, frame)


def _annotated(rt: Runtime, node: ast.AnnAssign, frame: Frame) -> None:
    # The annotations of a class give the fields of a dataclass or a named tuple. Only their names matter.
    if frame.in_class and isinstance(node.target, ast.Name) and "ClassVar" not in ast.dump(node.annotation):
        annotations = frame.locals.entries.setdefault("__annotations__", Dict())
        containers.set_item(rt, value_of(annotations), frame.code.mangled(node.target.id), Unknown("a type"))
    if node.value:
        assign(rt, node.target, evaluate(rt, node.value, frame), frame)


def _augmented(rt: Runtime, node: ast.AugAssign, frame: Frame) -> None:
    def changed(old: Value) -> Value:
        return operators.in_place(rt, type(node.op), old, evaluate(rt, node.value, frame))

    target = node.target
    if isinstance(target, ast.Name):
        bind_name(rt, target.id, changed(evaluate(rt, target, frame)), frame)
    elif isinstance(target, ast.Attribute):
        owner = evaluate(rt, target.value, frame)
        name = frame.code.mangled(target.attr)
        rt.set_attribute(owner, name, changed(rt.attribute(owner, name)))
    else:
        owner = evaluate(rt, target.value, frame)
        key = evaluate(rt, target.slice, frame)
        containers.set_item(rt, owner, key, changed(containers.get_item(rt, owner, key)))


def _delete(rt: Runtime, node: ast.Delete, frame: Frame) -> None:
    for target in node.targets:
        assign(rt, target, ABSENT, frame)


def _global(rt: Runtime, node: ast.Global, frame: Frame) -> None:
    for name in map(frame.code.mangled, node.names):
        frame.redirected[name] = frame.code.globals


def _nonlocal(rt: Runtime, node: ast.Nonlocal, frame: Frame) -> None:
    for name in map(frame.code.mangled, node.names):
        frame.redirected[name] = _enclosing_namespace(frame.code, name)


def _enclosing_namespace(code: Code, name: str) -> Dict:
    """Returns the nearest enclosing namespace that has the name. If none has it yet, returns the nearest of all."""
    for namespace in code.closure:
        if name in namespace.entries:
            return namespace
    return code.closure[0] if code.closure else code.globals


# Jumps.


def _return(rt: Runtime, node: ast.Return, frame: Frame) -> None:
    value = evaluate(rt, node.value, frame)
    if frame.function is None or frame.scope is None:
        fail(rt, SyntaxError)
    rt.flow.exit(frame.scope, value)


def _leave_loop(rt: Runtime, node: ast.Break | ast.Continue, frame: Frame) -> None:
    if not frame.loops:
        fail(rt, SyntaxError)
    loop, iteration = frame.loops[-1]
    rt.flow.exit(loop if isinstance(node, ast.Break) else iteration)


def raise_value(rt: Runtime, error: Value) -> NoReturn:
    """Runs `raise error`. A value that is not known to be an exception becomes an error of unknown type."""
    if type(error) is Class:
        error = rt.call(error)
    rt.raised = error
    if type(error) is Instance and (is_a(error, BASE_EXCEPTION) or error.cls.unknown_base):
        throw(rt, error)
    throw(rt, unknown_error(unknown(error)))


def _raise(rt: Runtime, node: ast.Raise, frame: Frame) -> None:
    if node.exc:
        error = evaluate(rt, node.exc, frame)
    else:
        error = value_of(rt.store.settle(_error_being_handled(rt)))
    frame.line = node.lineno
    each(rt, error, partial(raise_value, rt))


def _error_being_handled(rt: Runtime) -> Slot:
    for frame in reversed(rt.frames):
        if frame.handling is not None:
            return frame.handling
    return None


def _assert(rt: Runtime, node: ast.Assert, frame: Frame) -> None:
    holds = truth(rt, evaluate(rt, node.test, frame))
    rt.flow.when(negated(holds), partial(fail, rt, AssertionError))


# Imports.


def _import(rt: Runtime, node: ast.Import, frame: Frame) -> None:
    for alias in node.names:
        name = alias.asname or alias.name.partition(".")[0]
        if lazy_imports.is_deferred(rt, node, alias.name, frame):
            # After `lazy import a.b` and `lazy import a.c`, the one name `a` stands for both.
            earlier = None if alias.asname else rt.store.get(frame.locals, name)
            bind_name(rt, name, lazy_imports.deferred(partial(_imported, alias=alias), earlier), frame)
        else:
            bind_name(rt, name, _imported(rt, alias), frame)


def _imported(rt: Runtime, alias: ast.alias) -> Value:
    """Imports a module, and returns what to bind: `a` for `import a.b`, and `a.b` for `import a.b as c`."""
    module = rt.import_module(alias.name)
    if alias.asname or "." not in alias.name:
        return module
    return rt.import_module(alias.name.partition(".")[0])


def _import_from(rt: Runtime, node: ast.ImportFrom, frame: Frame) -> None:
    package = rt.store.get(frame.code.globals, "__package__")
    source = absolute_name(node.module or "", node.level, package)
    if lazy_imports.is_deferred(rt, node, source, frame):
        for alias in node.names:
            load = partial(_imported_from, source=source, name=alias.name)
            bind_name(rt, alias.asname or alias.name, lazy_imports.deferred(load), frame)
        return
    module = rt.import_module(source)
    for alias in node.names:
        if alias.name == "*":
            rt.flow.each(module, lambda arm: rt.import_star(arm, frame.locals))
        else:
            member = each(rt, module, partial(rt.import_from, name=frame.code.mangled(alias.name)))
            bind_name(rt, alias.asname or alias.name, lazy_imports.resolved(rt, member), frame)


def _imported_from(rt: Runtime, source: str, name: str) -> Value:
    """Carries out a lazy `from source import name`, whose name has now been read."""
    module = rt.import_module(source)
    member = each(rt, module, partial(rt.import_from, name=name))
    if lazy_imports.is_being_resolved(rt, member):
        # After `lazy from . import _ext` in a package, the package's own attribute is this very import.
        return rt.import_module(f"{source}.{name}")
    return lazy_imports.resolved(rt, member)


# Definitions.


def _define(rt: Runtime, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, frame: Frame) -> None:
    decorators = [evaluate(rt, decorator, frame) for decorator in node.decorator_list]
    defining_frame = _with_type_parameters(node, frame)
    if isinstance(node, ast.ClassDef):
        value = _make_class(rt, node, defining_frame)
    else:
        value = make_function(rt, node, defining_frame)
    for decorator in reversed(decorators):
        value = each(rt, decorator, partial(_decorated, rt, value))
    bind_name(rt, node.name, value, frame)


def _with_type_parameters(node: ast.stmt, frame: Frame) -> Frame:
    """Returns a frame in which the `T` of `class Box[T]` can be seen."""
    names = type_parameters(node)
    if not names:
        return frame
    parameters = Dict({name: Unknown("a type parameter", origin=Origin.HARMLESS) for name in names})
    generic = copy(frame)
    generic.code = frame.code.seeing(parameters)
    return generic


def _decorated(rt: Runtime, value: Value, decorator: Value) -> Value:
    """Applies a decorator. One that cannot be followed most likely caches, registers or documents the value."""
    if type(decorator) is Unknown:
        call_unknown(rt, decorator, [value], decorating=True)
        return value
    result = rt.call(decorator, [value])
    if type(result) is Unknown and rt.can_load(value):
        rt.want(result.needs)
        return value
    return result


def _make_class(rt: Runtime, node: ast.ClassDef, frame: Frame) -> Value:
    """Runs the body of a class, and calls its metaclass."""
    bases = tuple(evaluate_all(rt, node.bases, frame))
    options = {keyword.arg: evaluate(rt, keyword.value, frame) for keyword in node.keywords if keyword.arg}
    namespace = Dict({"__module__": present(rt.store.get(frame.code.globals, "__name__"))})
    body = Frame(frame.inner().in_class(node.name), namespace)
    body.in_class = True
    rt.run_block(node.body, body)

    inherited = _inherited_metaclass(bases)
    metaclass = options.pop("metaclass", inherited)
    if type(metaclass) is Class and metaclass.unknown_base is None:
        most_derived = metaclass if inherited in metaclass.mro else inherited
        return rt.call(most_derived, [node.name, bases, namespace], options)

    # What an unknown metaclass adds to the class is treated like what an unknown base adds.
    unknown_part = metaclass.unknown_base if type(metaclass) is Class else metaclass
    if rt.can_load(metaclass):
        call_unknown(rt, unknown(unknown_part), [metaclass], decorating=True)
    return rt.call(inherited, [node.name, (*bases, unknown(unknown_part)), namespace], options)


def _inherited_metaclass(bases: tuple[Slot, ...]) -> Class:
    for base in bases:
        if type(base) is Class and base.meta:
            return base.meta
    return TYPE


SIMPLE: dict[type[ast.stmt], Callable[[Runtime, Any, Frame], object]] = {
    ast.Expr: lambda rt, node, frame: evaluate(rt, node.value, frame),
    ast.Pass: lambda rt, node, frame: None,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
    ast.Global: _global,
    ast.Nonlocal: _nonlocal,
    ast.Return: _return,
    ast.Break: _leave_loop,
    ast.Continue: _leave_loop,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.Import: _import,
    ast.ImportFrom: _import_from,
    ast.FunctionDef: _define,
    ast.AsyncFunctionDef: _define,
    ast.ClassDef: _define,
}
