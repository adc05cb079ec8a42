"""Evaluating expressions, and binding names."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from wheelcheck.interpreter.language import containers, lazy_imports, operators
from wheelcheck.interpreter.language.errors import fail, may_raise
from wheelcheck.interpreter.language.formatting import formatted, joined
from wheelcheck.interpreter.language.limits import modest
from wheelcheck.interpreter.language.protocols import each, exact, for_item, fork, items, negated, pairs, truth
from wheelcheck.interpreter.language.runtime import Frame, Runtime
from wheelcheck.interpreter.language.store import may_be_absent
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Bound,
    Choice,
    Dict,
    Function,
    FunctionNode,
    Iter,
    Keywords,
    List,
    Slot,
    Unknown,
    Value,
    member_of,
    present,
    unknown,
    unwrapped,
    value_of,
)
from wheelcheck.loader.gaps import Effect

Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


def evaluate(rt: Runtime, node: ast.expr | None, frame: Frame) -> Value:
    if node is None:
        return None
    rt.spend(1)
    if type(node) is ast.Name:
        return _name(rt, node, frame)
    if type(node) is ast.Attribute:
        return _attribute(rt, node, frame)
    return modest(rt, _EVALUATORS.get(type(node), unmodelled)(rt, node, frame))


def unmodelled(rt: Runtime, node: ast.AST, frame: Frame) -> Unknown:
    reason = f"a construct that is not modelled ({type(node).__name__})"
    rt.gap(Effect.ANYTHING if rt.may_load(node, frame.code.file) else Effect.NONE, reason)
    return Unknown(reason)


# Names.


def find_name(rt: Runtime, name: str, frame: Frame) -> Slot:
    """A name that only one arm has bound is taken from that arm, since the other would have raised."""
    code, get = frame.code, rt.store.get
    slot = get(frame.redirected.get(name, frame.locals), name)
    if slot is not ABSENT and type(slot) is not Choice:
        return slot
    for table in (*code.closure, code.globals):
        slot = get(table, name) if slot is ABSENT else slot
    if slot is ABSENT and (slot := rt.builtin(name)) is ABSENT:
        if name == "__spec__" and (module := rt.find_attribute(rt.import_module("importlib.util"), "_spec_of")):
            return rt.call(value_of(module), [code.globals])
        if others := rt.store.others(frame.locals) or rt.store.others(code.globals):
            return member_of(others, name)
    return present(slot)


def _name(rt: Runtime, node: ast.Name, frame: Frame) -> Value:
    slot = find_name(rt, frame.code.mangled(node.id), frame)
    if slot is ABSENT:
        fail(rt, NameError, node.id)
    return lazy_imports.resolved(rt, slot)


def _attribute(rt: Runtime, node: ast.Attribute, frame: Frame) -> Value:
    return rt.attribute(evaluate(rt, node.value, frame), frame.code.mangled(node.attr))


def bind_name(rt: Runtime, name: str, value: Slot, frame: Frame) -> None:
    name = frame.code.mangled(name)
    rt.store.put(frame.redirected.get(name, frame.locals), name, value)


def assign(rt: Runtime, target: ast.expr, value: Slot, frame: Frame) -> None:
    """`ABSENT` deletes."""
    if isinstance(target, ast.Name):
        bind_name(rt, target.id, value, frame)
    elif isinstance(target, ast.Attribute):
        rt.set_attribute(evaluate(rt, target.value, frame), frame.code.mangled(target.attr), value)
    elif isinstance(target, ast.Subscript):
        containers.set_item(rt, evaluate(rt, target.value, frame), evaluate(rt, target.slice, frame), value)
    elif isinstance(target, ast.Tuple | ast.List) and value is ABSENT:
        for part in target.elts:
            assign(rt, part, ABSENT, frame)
    elif isinstance(target, ast.Tuple | ast.List):
        rt.flow.each(value, partial(_unpack, rt, target.elts, frame))


def _unpack(rt: Runtime, targets: list[ast.expr], frame: Frame, value: Value) -> None:
    values = exact(rt, value)
    star = next((n for n, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if isinstance(values, Unknown):
        may_raise(rt, values)
        values = [unknown(values) for _ in targets]
    elif star is not None and len(values) >= len(targets) - 1:
        rest = slice(star, len(values) - (len(targets) - star - 1))
        values[rest] = [List(values[rest])]
    elif len(values) != len(targets):
        fail(rt, ValueError, "wrong number of values to unpack")
    for target, item in zip(targets, values, strict=True):
        assign(rt, target.value if isinstance(target, ast.Starred) else target, item, frame)


def make_function(rt: Runtime, node: FunctionNode, frame: Frame) -> Function:
    signature = node.args
    positional = [*signature.posonlyargs, *signature.args]
    parameters = [*positional[len(positional) - len(signature.defaults) :], *signature.kwonlyargs]
    defaults = {}
    for parameter, default in zip(parameters, [*signature.defaults, *signature.kw_defaults], strict=True):
        if default:
            defaults[frame.code.mangled(parameter.arg)] = evaluate(rt, default, frame)
    return Function(node, frame.inner(), defaults)


# One function for each kind of node.


def _constant(rt: Runtime, node: ast.Constant, frame: Frame) -> Value:
    value = node.value
    return Unknown("a complex number") if isinstance(value, complex) else value


def _elements(rt: Runtime, nodes: list[ast.expr], frame: Frame) -> list[Slot]:
    slots: list[Slot] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            slots += items(rt, evaluate(rt, node.value, frame))
        else:
            slots.append(evaluate(rt, node, frame))
    return slots


def _call(rt: Runtime, node: ast.Call, frame: Frame) -> Value:
    callee, slots = evaluate(rt, node.func, frame), _elements(rt, node.args, frame)
    keywords: Keywords = {}
    vague: list[Slot] = []
    for keyword in node.keywords:
        value = evaluate(rt, keyword.value, frame)
        if keyword.arg:
            keywords[keyword.arg] = value
            continue
        table = Dict()
        containers.update(rt, table, value)
        for key, item in pairs(rt, table):
            if isinstance(key, str):
                keywords[key] = value_of(item)
            else:
                vague.append(key)
    frame.line = node.lineno
    if vague or (Choice in map(type, slots) and any(map(may_be_absent, slots))):
        return _call_vaguely(rt, callee, slots, keywords, unknown(*vague) if vague else None)
    return rt.call(callee, [slot for slot in slots if slot is not ABSENT], keywords)


def _call_vaguely(rt: Runtime, callee: Value, slots: list[Slot], keywords: Keywords, more: Unknown | None) -> Value:
    """It is not known which arguments there are, so the parameters that are left are unknown."""
    first = next((n for n, slot in enumerate(slots) if may_be_absent(slot)), len(slots))
    known, why = [value_of(slot) for slot in slots[:first]], unknown(*slots[first:], more)
    target, given = (callee.function, len(callee.args)) if type(callee) is Bound else (callee, 0)
    if type(target) is not Function:
        return rt.call(callee, [*known, *([why] if slots[first:] else [])], keywords)
    signature = target.node.args
    positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)][given + first :]
    left = [*positional, *(parameter.arg for parameter in signature.kwonlyargs if more)]
    extra = [why] if signature.vararg and slots[first:] and not positional else []
    return rt.call(callee, [*known, *extra], {target.code.mangled(name): unknown(why) for name in left} | keywords)


def _dict(rt: Runtime, node: ast.Dict, frame: Frame) -> Value:
    table = Dict()
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            containers.update(rt, table, evaluate(rt, value, frame))
        else:
            containers.store_item(rt, table, evaluate(rt, key, frame), evaluate(rt, value, frame))
    return table


def _joined(rt: Runtime, node: ast.JoinedStr, frame: Frame) -> Value:
    result: Value = ""
    for part in node.values:
        value = evaluate(rt, part, frame)
        simple = isinstance(result, str) and isinstance(value, str)
        result = joined(rt, [result, value]) if simple else operators.binary(rt, ast.Add, result, value)
    return result


def _formatted(rt: Runtime, node: ast.FormattedValue, frame: Frame) -> Value:
    value, spec = evaluate(rt, node.value, frame), evaluate(rt, node.format_spec, frame) or ""
    conversion = chr(node.conversion) if node.conversion > 0 else None
    return each(rt, value, lambda arm: formatted(rt, arm, conversion, spec))


def _binary(rt: Runtime, node: ast.BinOp, frame: Frame) -> Value:
    return operators.binary(rt, type(node.op), evaluate(rt, node.left, frame), evaluate(rt, node.right, frame))


def _subscript(rt: Runtime, node: ast.Subscript, frame: Frame) -> Value:
    return containers.get_item(rt, evaluate(rt, node.value, frame), evaluate(rt, node.slice, frame))


def _boolean(rt: Runtime, node: ast.BoolOp, frame: Frame, position: int = 0) -> Value:
    conjunction = isinstance(node.op, ast.And)
    while True:
        value = evaluate(rt, node.values[position], frame)
        if (position := position + 1) == len(node.values):
            return value
        goes_on = truth(rt, value) if conjunction else negated(truth(rt, value))
        if goes_on is False:
            return value
        if goes_on is not True:
            rest = partial(_boolean, rt, node, frame, position)
            return fork(rt, goes_on, rest, partial(_settled, rt, value))


def _settled(rt: Runtime, value: Value) -> Value:
    return value_of(rt.store.settle(value))


def _conditional(rt: Runtime, node: ast.IfExp, frame: Frame) -> Value:
    test = truth(rt, evaluate(rt, node.test, frame))
    return fork(rt, test, partial(evaluate, rt, node.body, frame), partial(evaluate, rt, node.orelse, frame))


def _compare(rt: Runtime, node: ast.Compare, frame: Frame) -> Value:
    def chain(left: Value, position: int) -> Value:
        right = evaluate(rt, node.comparators[position], frame)
        result = operators.compare(rt, type(node.ops[position]), left, right)
        if position + 1 == len(node.ops):
            return result
        return fork(rt, truth(rt, result), partial(chain, right, position + 1), lambda: False)

    return chain(evaluate(rt, node.left, frame), 0)


def _slice(rt: Runtime, node: ast.Slice, frame: Frame) -> Value:
    parts = [unwrapped(evaluate(rt, part, frame)) for part in (node.lower, node.upper, node.step)]
    return slice(*parts) if all(isinstance(part, int | None) for part in parts) else unknown(*parts)


def _named(rt: Runtime, node: ast.NamedExpr, frame: Frame) -> Value:
    value = evaluate(rt, node.value, frame)
    assign(rt, node.target, value, frame.outer or frame)
    return value


def _await(rt: Runtime, node: ast.Await, frame: Frame) -> Value:
    """A coroutine is a call that has not been made yet."""
    awaited = evaluate(rt, node.value, frame)
    return rt.call(awaited) if type(awaited) is Bound else unknown(awaited)


def _comprehend(rt: Runtime, node: Comprehension, outer: Frame) -> Iterator[Slot]:
    return _run_comprehension(rt, node, outer, _first_iterable(rt, node, outer))


def _generator_expression(rt: Runtime, node: ast.GeneratorExp, outer: Frame) -> Value:
    return Iter.restartable(partial(_run_comprehension, rt, node, outer, _first_iterable(rt, node, outer)))


def _first_iterable(rt: Runtime, node: Comprehension, outer: Frame) -> Value:
    """Python evaluates this part at once, and in the enclosing scope."""
    first = evaluate(rt, node.generators[0].iter, outer)
    if first is None or isinstance(first, int):
        fail(rt, TypeError, "object is not iterable")
    return first


def _run_comprehension(rt: Runtime, node: Comprehension, outer: Frame, first: Value) -> Iterator[Slot]:
    frame = Frame(outer.inner(), Dict(), outer.function)
    frame.outer, frame.line = outer.outer or outer, outer.line

    def results(depth: int, values: Value) -> Iterator[Slot]:
        for slot in items(rt, values):
            made = for_item(rt, slot, partial(tested, depth, 0))
            if depth + 1 == len(node.generators):
                yield made
            elif type(made) is not Choice:
                yield from () if made is ABSENT else items(rt, made)
            else:
                yield from items(rt, containers.or_else(rt, made, tuple))

    def tested(depth: int, position: int, item: Value) -> Slot:
        clause = node.generators[depth]
        if position == 0:
            assign(rt, clause.target, item, frame)
        if position < len(clause.ifs):
            passes = truth(rt, evaluate(rt, clause.ifs[position], frame))
            return rt.flow.when(passes, partial(tested, depth, position + 1, item))
        if depth + 1 < len(node.generators):
            return Iter(results(depth + 1, evaluate(rt, node.generators[depth + 1].iter, frame)))
        if isinstance(node, ast.DictComp):
            return evaluate(rt, node.key, frame), evaluate(rt, node.value, frame)
        return evaluate(rt, node.elt, frame)

    return (slot for slot in results(0, first) if slot is not ABSENT)


def _dict_comprehension(rt: Runtime, node: ast.DictComp, frame: Frame) -> Value:
    table = Dict()
    containers.update(rt, table, tuple(_comprehend(rt, node, frame)))
    return table


_EVALUATORS: dict[type[ast.expr], Callable[[Runtime, Any, Frame], Value]] = {
    ast.Constant: _constant,
    ast.Call: _call,
    ast.List: lambda rt, node, frame: List(_elements(rt, node.elts, frame)),
    ast.Tuple: lambda rt, node, frame: tuple(_elements(rt, node.elts, frame)),
    ast.Set: lambda rt, node, frame: containers.set_of(rt, _elements(rt, node.elts, frame)),
    ast.Dict: _dict,
    ast.JoinedStr: _joined,
    ast.FormattedValue: _formatted,
    ast.BinOp: _binary,
    ast.UnaryOp: lambda rt, node, frame: operators.unary(rt, type(node.op), evaluate(rt, node.operand, frame)),
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Lambda: make_function,
    ast.NamedExpr: _named,
    ast.Await: _await,
    ast.ListComp: lambda rt, node, frame: List(_comprehend(rt, node, frame)),
    ast.SetComp: lambda rt, node, frame: containers.set_of(rt, _comprehend(rt, node, frame)),
    ast.DictComp: _dict_comprehension,
    ast.GeneratorExp: _generator_expression,
}
