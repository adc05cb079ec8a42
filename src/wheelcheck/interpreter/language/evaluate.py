"""This module evaluates expressions, and reads and binds names."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from wheelcheck.interpreter.language import containers, lazy_imports, operators
from wheelcheck.interpreter.language.errors import fail, may_raise
from wheelcheck.interpreter.language.formatting import formatted, joined
from wheelcheck.interpreter.language.limits import within_limits
from wheelcheck.interpreter.language.protocols import all_items, each, for_item, fork, items, negated, pairs, truth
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
    """Returns the value of an expression. One that is left out, as after a bare `return`, gives None."""
    if node is None:
        return None
    rt.spend(1)
    # These two are the commonest nodes. They only read a value, so its size needs no check.
    if type(node) is ast.Name:
        return _name(rt, node, frame)
    if type(node) is ast.Attribute:
        return _attribute(rt, node, frame)
    evaluator = _EVALUATORS.get(type(node), unmodelled)
    return within_limits(rt, evaluator(rt, node, frame))


def evaluate_all(rt: Runtime, nodes: list[ast.expr], frame: Frame) -> list[Slot]:
    """Returns the values of a list of arguments or elements, with each `*iterable` expanded."""
    slots: list[Slot] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            slots += items(rt, evaluate(rt, node.value, frame))
        else:
            slots.append(evaluate(rt, node, frame))
    return slots


def unmodelled(rt: Runtime, node: ast.AST, frame: Frame) -> Unknown:
    """Records a gap for syntax that the interpreter does not follow, and returns an unknown for its value."""
    reason = f"a construct that is not modelled ({type(node).__name__})"
    rt.gap(Effect.ANYTHING if rt.may_load(node, frame.code.file) else Effect.NONE, reason)
    return Unknown(reason)


# Names.


def _find_name(rt: Runtime, name: str, frame: Frame) -> Slot:
    """Looks a name up in the local, enclosing, global and built-in namespaces.

    A name that only one arm of a condition has bound is taken from that arm, since the other would have raised.
    """
    code = frame.code
    store = rt.store
    slot = store.get(frame.redirected.get(name, frame.locals), name)
    if slot is not ABSENT:
        return present(slot) if type(slot) is Choice else slot
    for namespace in (*code.closure, code.globals):
        slot = store.get(namespace, name)
        if slot is not ABSENT:
            return present(slot)
    slot = rt.builtin(name)
    if slot is not ABSENT:
        return present(slot)
    if name == "__spec__":
        # A module's spec is made only when it is asked for.
        spec_of = rt.find_attribute(rt.import_module("importlib.util"), "_spec_of")
        if spec_of:
            return rt.call(value_of(spec_of), [code.globals])
    others = store.others(frame.locals) or store.others(code.globals)
    return member_of(others, name) if others else ABSENT


def _name(rt: Runtime, node: ast.Name, frame: Frame) -> Value:
    slot = _find_name(rt, frame.code.mangled(node.id), frame)
    if slot is ABSENT:
        fail(rt, NameError, node.id)
    return lazy_imports.resolved(rt, slot)


def _attribute(rt: Runtime, node: ast.Attribute, frame: Frame) -> Value:
    return rt.attribute(evaluate(rt, node.value, frame), frame.code.mangled(node.attr))


def bind_name(rt: Runtime, name: str, value: Slot, frame: Frame) -> None:
    name = frame.code.mangled(name)
    rt.store.put(frame.redirected.get(name, frame.locals), name, value)


def assign(rt: Runtime, target: ast.expr, value: Slot, frame: Frame) -> None:
    """Runs `target = value`, or `del target` if the value is `ABSENT`."""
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
    """Runs an assignment such as `first, *rest = value`."""
    values = all_items(rt, value)
    star = _position_of_star(targets)
    if isinstance(values, Unknown):
        may_raise(rt, values)
        values = [unknown(values) for _ in targets]
    elif star is not None and len(values) >= len(targets) - 1:
        targets_after_star = len(targets) - star - 1
        end = len(values) - targets_after_star
        values[star:end] = [List(values[star:end])]
    elif len(values) != len(targets):
        fail(rt, ValueError, "wrong number of values to unpack")
    for target, item in zip(targets, values, strict=True):
        if isinstance(target, ast.Starred):
            target = target.value
        assign(rt, target, item, frame)


def _position_of_star(targets: list[ast.expr]) -> int | None:
    for position, target in enumerate(targets):
        if isinstance(target, ast.Starred):
            return position
    return None


# Functions and calls.


def make_function(rt: Runtime, node: FunctionNode, frame: Frame) -> Function:
    """Evaluates the defaults of a `def` or a lambda, and returns the function."""
    signature = node.args
    positional = [*signature.posonlyargs, *signature.args]
    first_optional = len(positional) - len(signature.defaults)
    parameters = [*positional[first_optional:], *signature.kwonlyargs]
    defaults = {}
    for parameter, default in zip(parameters, [*signature.defaults, *signature.kw_defaults], strict=True):
        if default:
            defaults[frame.code.mangled(parameter.arg)] = evaluate(rt, default, frame)
    return Function(node, frame.inner(), defaults)


def _call(rt: Runtime, node: ast.Call, frame: Frame) -> Value:
    callee = evaluate(rt, node.func, frame)
    slots = evaluate_all(rt, node.args, frame)
    keywords: Keywords = {}
    unknown_keys: list[Slot] = []
    for keyword in node.keywords:
        value = evaluate(rt, keyword.value, frame)
        if keyword.arg:
            keywords[keyword.arg] = value
        else:
            unknown_keys += _add_keywords(rt, keywords, value)
    frame.line = node.lineno
    if unknown_keys:
        return _call_with_unknown_arguments(rt, callee, slots, keywords, unknown(*unknown_keys))
    # The first test is a quick one that spares most calls the second.
    if Choice in map(type, slots) and any(map(may_be_absent, slots)):
        return _call_with_unknown_arguments(rt, callee, slots, keywords, None)
    return rt.call(callee, [slot for slot in slots if slot is not ABSENT], keywords)


def _add_keywords(rt: Runtime, keywords: Keywords, mapping: Value) -> list[Slot]:
    """Adds the entries of `**mapping` to the keywords. Returns the keys that are unknown or may be absent."""
    table = Dict()
    containers.update(rt, table, mapping)
    unknown_keys: list[Slot] = []
    for key, item in pairs(rt, table):
        if isinstance(key, str):
            keywords[key] = value_of(item)
        else:
            unknown_keys.append(key)
    return unknown_keys


def _call_with_unknown_arguments(
    rt: Runtime, callee: Value, slots: list[Slot], keywords: Keywords, more_keywords: Unknown | None
) -> Value:
    """Makes a call whose `*args` or `**kwargs` are not fully known. Each parameter that they may fill is unknown."""
    # After an argument that may be absent, no argument has a known position.
    args: list[Value] = []
    for slot in slots:
        if may_be_absent(slot):
            break
        args.append(value_of(slot))
    doubtful = slots[len(args) :]
    why = unknown(*doubtful, more_keywords)

    function = callee
    filled = len(args)
    if type(callee) is Bound:
        function = callee.function
        filled += len(callee.args)
    if type(function) is not Function:
        if doubtful:
            args.append(why)
        return rt.call(callee, args, keywords)

    signature = function.node.args
    unfilled = [*signature.posonlyargs, *signature.args][filled:]
    if doubtful and signature.vararg and not unfilled:
        args.append(why)
    if more_keywords:
        unfilled += signature.kwonlyargs
    unknowns: Keywords = {function.code.mangled(parameter.arg): unknown(why) for parameter in unfilled}
    return rt.call(callee, args, unknowns | keywords)


# The other kinds of expression.


def _constant(rt: Runtime, node: ast.Constant, frame: Frame) -> Value:
    value = node.value
    return Unknown("a complex number") if isinstance(value, complex) else value


def _dict(rt: Runtime, node: ast.Dict, frame: Frame) -> Value:
    table = Dict()
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            containers.update(rt, table, evaluate(rt, value, frame))
        else:
            containers.store_item(rt, table, evaluate(rt, key, frame), evaluate(rt, value, frame))
    return table


def _f_string(rt: Runtime, node: ast.JoinedStr, frame: Frame) -> Value:
    result: Value = ""
    for part in node.values:
        value = evaluate(rt, part, frame)
        if isinstance(result, str) and isinstance(value, str):
            result = joined(rt, [result, value])
        else:
            result = operators.binary(rt, ast.Add, result, value)
    return result


def _f_string_field(rt: Runtime, node: ast.FormattedValue, frame: Frame) -> Value:
    value = evaluate(rt, node.value, frame)
    spec = evaluate(rt, node.format_spec, frame) or ""
    conversion = chr(node.conversion) if node.conversion > 0 else None
    return each(rt, value, lambda arm: formatted(rt, arm, conversion, spec))


def _binary(rt: Runtime, node: ast.BinOp, frame: Frame) -> Value:
    return operators.binary(rt, type(node.op), evaluate(rt, node.left, frame), evaluate(rt, node.right, frame))


def _subscript(rt: Runtime, node: ast.Subscript, frame: Frame) -> Value:
    return containers.get_item(rt, evaluate(rt, node.value, frame), evaluate(rt, node.slice, frame))


def _boolean(rt: Runtime, node: ast.BoolOp, frame: Frame, position: int = 0) -> Value:
    """Evaluates a chain of `and` or of `or`, from the operand at this position."""
    is_or = isinstance(node.op, ast.Or)
    last = len(node.values) - 1
    while position < last:
        value = evaluate(rt, node.values[position], frame)
        position += 1
        goes_on = truth(rt, value)
        if is_or:
            goes_on = negated(goes_on)
        if goes_on is False:
            return value
        if goes_on is not True:
            rest = partial(_boolean, rt, node, frame, position)
            return fork(rt, goes_on, rest, partial(_settled, rt, value))
    return evaluate(rt, node.values[last], frame)


def _settled(rt: Runtime, value: Value) -> Value:
    return value_of(rt.store.settle(value))


def _conditional(rt: Runtime, node: ast.IfExp, frame: Frame) -> Value:
    test = truth(rt, evaluate(rt, node.test, frame))
    return fork(rt, test, partial(evaluate, rt, node.body, frame), partial(evaluate, rt, node.orelse, frame))


def _compare(rt: Runtime, node: ast.Compare, frame: Frame) -> Value:
    return _compare_from(rt, node, frame, evaluate(rt, node.left, frame), 0)


def _compare_from(rt: Runtime, node: ast.Compare, frame: Frame, left: Value, position: int) -> Value:
    """Evaluates a chain such as `a < b < c`, from the operator at this position."""
    right = evaluate(rt, node.comparators[position], frame)
    result = operators.compare(rt, type(node.ops[position]), left, right)
    if position + 1 == len(node.ops):
        return result
    rest = partial(_compare_from, rt, node, frame, right, position + 1)
    return fork(rt, truth(rt, result), rest, lambda: False)


def _slice(rt: Runtime, node: ast.Slice, frame: Frame) -> Value:
    parts = [unwrapped(evaluate(rt, part, frame)) for part in (node.lower, node.upper, node.step)]
    if all(isinstance(part, int | None) for part in parts):
        return slice(*parts)
    return unknown(*parts)


def _walrus(rt: Runtime, node: ast.NamedExpr, frame: Frame) -> Value:
    value = evaluate(rt, node.value, frame)
    assign(rt, node.target, value, frame.outer or frame)
    return value


def _await(rt: Runtime, node: ast.Await, frame: Frame) -> Value:
    """Runs a coroutine, which is represented as a `Bound` call that has not been made yet."""
    awaited = evaluate(rt, node.value, frame)
    return rt.call(awaited) if type(awaited) is Bound else unknown(awaited)


# Comprehensions.


def _comprehend(rt: Runtime, node: Comprehension, outer: Frame) -> Iterator[Slot]:
    return _run_comprehension(rt, node, outer, _first_iterable(rt, node, outer))


def _generator_expression(rt: Runtime, node: ast.GeneratorExp, outer: Frame) -> Value:
    return Iter.restartable(partial(_run_comprehension, rt, node, outer, _first_iterable(rt, node, outer)))


def _first_iterable(rt: Runtime, node: Comprehension, outer: Frame) -> Value:
    """Evaluates the iterable of the first `for` clause, which Python does at once and in the enclosing frame."""
    first = evaluate(rt, node.generators[0].iter, outer)
    if first is None or isinstance(first, int):
        fail(rt, TypeError, "object is not iterable")
    return first


def _run_comprehension(rt: Runtime, node: Comprehension, outer: Frame, first: Value) -> Iterator[Slot]:
    """Returns a lazy iterator over the results of a comprehension. Those of a dictionary are pairs."""
    frame = Frame(outer.inner(), Dict(), outer.function)
    frame.outer = outer.outer or outer
    frame.line = outer.line
    return _clause_results(rt, node, frame, 0, first)


def _clause_results(rt: Runtime, node: Comprehension, frame: Frame, clause: int, iterable: Value) -> Iterator[Slot]:
    """Yields the results of the `for` clause with this number, and of those inside it."""
    is_innermost = clause + 1 == len(node.generators)
    for slot in items(rt, iterable):
        result = for_item(rt, slot, partial(_item_result, rt, node, frame, clause, 0))
        if result is ABSENT:
            continue
        if is_innermost:
            yield result
        elif type(result) is Choice:
            # Where the item is absent or filtered out, the inner clause runs over an empty tuple.
            yield from items(rt, containers.or_else(rt, result, tuple))
        else:
            yield from items(rt, result)


def _item_result(rt: Runtime, node: Comprehension, frame: Frame, clause: int, filters_passed: int, item: Value) -> Slot:
    """Returns what one item of a `for` clause gives, or `ABSENT` where an `if` filters it out.

    The innermost clause gives an element. Any other gives an iterator over the results of the next clause.
    """
    generator = node.generators[clause]
    if filters_passed == 0:
        assign(rt, generator.target, item, frame)
    if filters_passed < len(generator.ifs):
        passes = truth(rt, evaluate(rt, generator.ifs[filters_passed], frame))
        return rt.flow.when(passes, partial(_item_result, rt, node, frame, clause, filters_passed + 1, item))
    if clause + 1 < len(node.generators):
        iterable = evaluate(rt, node.generators[clause + 1].iter, frame)
        return Iter(_clause_results(rt, node, frame, clause + 1, iterable))
    if isinstance(node, ast.DictComp):
        return evaluate(rt, node.key, frame), evaluate(rt, node.value, frame)
    return evaluate(rt, node.elt, frame)


def _dict_comprehension(rt: Runtime, node: ast.DictComp, frame: Frame) -> Value:
    table = Dict()
    containers.update(rt, table, tuple(_comprehend(rt, node, frame)))
    return table


_EVALUATORS: dict[type[ast.expr], Callable[[Runtime, Any, Frame], Value]] = {
    ast.Constant: _constant,
    ast.Call: _call,
    ast.List: lambda rt, node, frame: List(evaluate_all(rt, node.elts, frame)),
    ast.Tuple: lambda rt, node, frame: tuple(evaluate_all(rt, node.elts, frame)),
    ast.Set: lambda rt, node, frame: containers.set_of(rt, evaluate_all(rt, node.elts, frame)),
    ast.Dict: _dict,
    ast.JoinedStr: _f_string,
    ast.FormattedValue: _f_string_field,
    ast.BinOp: _binary,
    ast.UnaryOp: lambda rt, node, frame: operators.unary(rt, type(node.op), evaluate(rt, node.operand, frame)),
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Lambda: make_function,
    ast.NamedExpr: _walrus,
    ast.Await: _await,
    ast.ListComp: lambda rt, node, frame: List(_comprehend(rt, node, frame)),
    ast.SetComp: lambda rt, node, frame: containers.set_of(rt, _comprehend(rt, node, frame)),
    ast.DictComp: _dict_comprehension,
    ast.GeneratorExp: _generator_expression,
}
