"""The statements that hold no block of their own to branch into."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from wheelcheck.interpreter.language import containers, operators
from wheelcheck.interpreter.language.calls import call_unknown
from wheelcheck.interpreter.language.classes import BASE_EXCEPTION, TYPE, is_a
from wheelcheck.interpreter.language.errors import fail, throw, unknown_error
from wheelcheck.interpreter.language.evaluate import assign, bind_name, evaluate, make_function
from wheelcheck.interpreter.language.protocols import each, items, negated, truth
from wheelcheck.interpreter.language.runtime import Frame, Runtime
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Class,
    Dict,
    Instance,
    Unknown,
    Value,
    present,
    unknown,
    value_of,
)
from wheelcheck.pysource.finder import absolute_name


def _assign(rt: Runtime, node: ast.Assign, frame: Frame) -> None:
    value = evaluate(rt, node.value, frame)
    for target in node.targets:
        assign(rt, target, value, frame)


def _annotated(rt: Runtime, node: ast.AnnAssign, frame: Frame) -> None:
    if frame.in_class and isinstance(node.target, ast.Name) and "ClassVar" not in ast.dump(node.annotation):
        annotations = frame.locals.entries.setdefault("__annotations__", Dict())
        containers.set_item(rt, value_of(annotations), node.target.id, Unknown("a type"))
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
        rt.set_attribute(owner, target.attr, changed(rt.attribute(owner, target.attr)))
    else:
        owner, key = evaluate(rt, target.value, frame), evaluate(rt, target.slice, frame)
        containers.set_item(rt, owner, key, changed(containers.get_item(rt, owner, key)))


def _delete(rt: Runtime, node: ast.Delete, frame: Frame) -> None:
    for target in node.targets:
        assign(rt, target, ABSENT, frame)


def _redirect(rt: Runtime, node: ast.Global | ast.Nonlocal, frame: Frame) -> None:
    outer = () if isinstance(node, ast.Global) else frame.code.closure
    for name in node.names:
        nearest = next(iter(outer), frame.code.globals)
        frame.redirected[name] = next((table for table in outer if name in table.entries), nearest)


def _return(rt: Runtime, node: ast.Return, frame: Frame) -> None:
    value = evaluate(rt, node.value, frame)
    if frame.function is None or frame.scope is None:
        fail(rt, SyntaxError)
    rt.flow.exit(frame.scope, value)


def _leave_loop(rt: Runtime, node: ast.Break | ast.Continue, frame: Frame) -> None:
    if not frame.loops:
        fail(rt, SyntaxError)
    rt.flow.exit(frame.loops[-1][isinstance(node, ast.Continue)])


def raise_value(rt: Runtime, error: Value) -> NoReturn:
    if type(error) is Class:
        error = rt.call(error)
    rt.raised = error
    if type(error) is Instance and (is_a(error, BASE_EXCEPTION) or error.cls.foreign):
        throw(rt, error)
    throw(rt, unknown_error(unknown(error)))


def _raise(rt: Runtime, node: ast.Raise, frame: Frame) -> None:
    handled = next((f.handling for f in reversed(rt.frames) if f.handling is not None), None)
    error = evaluate(rt, node.exc, frame) if node.exc else value_of(rt.store.settle(handled))
    frame.line = node.lineno
    each(rt, error, partial(raise_value, rt))


def _assert(rt: Runtime, node: ast.Assert, frame: Frame) -> None:
    rt.flow.when(negated(truth(rt, evaluate(rt, node.test, frame))), partial(fail, rt, AssertionError))


def _import(rt: Runtime, node: ast.Import, frame: Frame) -> None:
    for alias in node.names:
        module, top = rt.import_module(alias.name), alias.name.partition(".")[0]
        bind_name(
            rt, alias.asname or top, module if alias.asname or top == alias.name else rt.import_module(top), frame
        )


def _import_from(rt: Runtime, node: ast.ImportFrom, frame: Frame) -> None:
    package = rt.store.get(frame.code.globals, "__package__")
    module = rt.import_module(absolute_name(node.module or "", node.level, package))
    for alias in node.names:
        if alias.name == "*":
            rt.flow.each(module, lambda arm: rt.import_star(arm, frame.locals))
        else:
            bind_name(rt, alias.asname or alias.name, each(rt, module, partial(rt.import_from, name=alias.name)), frame)


def _define(rt: Runtime, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, frame: Frame) -> None:
    decorators = [evaluate(rt, decorator, frame) for decorator in node.decorator_list]
    value = _make_class(rt, node, frame) if isinstance(node, ast.ClassDef) else make_function(rt, node, frame)
    for decorator in reversed(decorators):
        value = each(rt, decorator, partial(_decorated, rt, value))
    bind_name(rt, node.name, value, frame)


def _decorated(rt: Runtime, value: Value, decorator: Value) -> Value:
    """A decorator that cannot be followed most likely caches, registers or documents."""
    if type(decorator) is Unknown:
        call_unknown(rt, decorator, [value], decorating=True)
        return value
    result = rt.call(decorator, [value])
    if type(result) is Unknown and rt.can_load(value):
        rt.want(result.needs)
        return value
    return result


def _make_class(rt: Runtime, node: ast.ClassDef, frame: Frame) -> Value:
    given = [evaluate(rt, base.value if isinstance(base, ast.Starred) else base, frame) for base in node.bases]
    starred = (isinstance(base, ast.Starred) for base in node.bases)
    bases = tuple(b for base, star in zip(given, starred, strict=True) for b in (items(rt, base) if star else [base]))
    options = {keyword.arg: evaluate(rt, keyword.value, frame) for keyword in node.keywords if keyword.arg}
    body = Frame(frame.inner(), Dict({"__module__": present(rt.store.get(frame.code.globals, "__name__"))}))
    body.in_class = True
    rt.run_block(node.body, body)
    inherited = next((base.meta for base in bases if type(base) is Class and base.meta), TYPE)
    meta = options.pop("metaclass", inherited)
    if type(meta) is Class and meta.foreign is None:
        return rt.call(meta if inherited in meta.mro else inherited, [node.name, bases, body.locals], options)
    if rt.can_load(meta):
        call_unknown(rt, unknown(meta.foreign if type(meta) is Class else meta), [meta], decorating=True)
    # What an unknown metaclass adds is as unknown as what an unknown base does.
    vague = unknown(meta.foreign if type(meta) is Class else meta)
    return rt.call(inherited, [node.name, (*bases, vague), body.locals], options)


SIMPLE: dict[type[ast.stmt], Callable[[Runtime, Any, Frame], object]] = {
    ast.Expr: lambda rt, node, frame: evaluate(rt, node.value, frame),
    ast.Pass: lambda rt, node, frame: None,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
    ast.Global: _redirect,
    ast.Nonlocal: _redirect,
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
