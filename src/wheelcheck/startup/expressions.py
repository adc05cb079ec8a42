"""Evaluating expressions, and binding names."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import Any

from wheelcheck.loader.process import Process
from wheelcheck.startup import plain
from wheelcheck.startup.objects import Objects
from wheelcheck.startup.values import (
    MISSING,
    Deferred,
    Frame,
    Function,
    Instance,
    Model,
    OutOfFuelError,
    Scope,
    Stream,
    Unknown,
    unknown,
)

Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


def join(first: Any, second: Any, condition: Unknown) -> Any:
    """The value after a condition whose two arms gave these."""
    if first is second or second is MISSING:
        return first
    if first is MISSING:
        return second
    if type(first) is type(second) and not plain.obstacle(first, second) and first == second:
        return first
    return unknown(condition, first, second)


class Expressions(Objects):
    builtins: Model

    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self._evaluators: dict[type, Callable[[Any, Frame], Any]] = {
            ast.Constant: lambda node, frame: node.value,
            ast.Name: lambda node, frame: self.lookup(node.id, frame),
            ast.Attribute: lambda node, frame: self.attribute(self.evaluate(node.value, frame), node.attr),
            ast.Call: self._call,
            ast.List: lambda node, frame: self._elements(node.elts, frame),
            ast.Tuple: lambda node, frame: tuple(self._elements(node.elts, frame)),
            ast.Set: lambda node, frame: self.construct(set, [self._elements(node.elts, frame)], {}),
            ast.Dict: self._dict,
            ast.JoinedStr: self._joined,
            ast.FormattedValue: self._formatted,
            ast.BinOp: self._binary,
            ast.UnaryOp: self._unary,
            ast.BoolOp: lambda node, frame: self._boolean(isinstance(node.op, ast.And), node.values, frame),
            ast.Compare: self._compare,
            ast.IfExp: self._conditional,
            ast.Subscript: self._subscript,
            ast.Slice: self._slice,
            ast.Lambda: self.make_function,
            ast.NamedExpr: self._named,
            ast.ListComp: lambda node, frame: list(self._comprehend(node, frame)),
            ast.SetComp: lambda node, frame: self.construct(set, [list(self._comprehend(node, frame))], {}),
            ast.DictComp: lambda node, frame: self.construct(dict, [list(self._comprehend(node, frame))], {}),
            ast.GeneratorExp: lambda node, frame: Stream(self._comprehend(node, frame)),
            ast.Yield: self._yield,
            ast.YieldFrom: self._yield,
        }

    def evaluate(self, node: ast.expr | None, frame: Frame) -> Any:
        self.fuel -= 1
        if self.fuel < 0:
            raise OutOfFuelError
        evaluator = self._evaluators.get(type(node))
        return evaluator(node, frame) if evaluator else None if node is None else unknown()

    # Names.

    def lookup(self, name: str, frame: Frame) -> Any:
        value = frame.redirected.get(name, frame.locals).get(name, MISSING)
        if value is MISSING:
            for scope in (*frame.closure, frame.globals):
                if name in scope:
                    value = scope[name]
                    break
            else:
                return self._lookup_elsewhere(name, frame)
        return self.attribute(*value) if type(value) is Deferred else value

    def _lookup_elsewhere(self, name: str, frame: Frame) -> Any:
        if name != "__spec__" and (value := self.builtins._get(name)) is not MISSING:
            return value
        if name == "__spec__" or frame.module.stars or frame.module.state != "run":
            return self.attribute(frame.module, name)
        return self.fail(NameError, name)

    def scope_of(self, name: str, frame: Frame) -> Scope:
        """The scope that a name is stored in, ready to be changed."""
        scope = frame.redirected.get(name, frame.locals)
        if scope is not frame.locals or scope is frame.globals:
            self.touch(scope)
        return scope

    def assign(self, target: ast.expr, value: Any, frame: Frame) -> None:
        if isinstance(target, ast.Name):
            self.scope_of(target.id, frame)[target.id] = value
        elif isinstance(target, ast.Attribute):
            self.set_attribute(self.evaluate(target.value, frame), target.attr, value)
        elif isinstance(target, ast.Subscript):
            self.set_item(self.evaluate(target.value, frame), self.evaluate(target.slice, frame), value)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target.elts, value, frame)

    def _unpack(self, targets: list[ast.expr], value: Any, frame: Frame) -> None:
        items = list(self.items(value))
        star = next((n for n, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        if star is not None and len(items) >= len(targets) - 1 and type(value) is not Unknown:
            rest = slice(star, len(items) - (len(targets) - star - 1))
            items[rest] = [items[rest]]
        if len(items) != len(targets):
            items = [unknown(value, *items[:8]) for _ in targets]
        for target, item in zip(targets, items, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, item, frame)

    def set_item(self, container: Any, key: Any, value: Any) -> None:
        if method := self.special(container, "__setitem__"):
            self.call(method, [key, value])
        elif isinstance(container, list | dict):
            self.touch(container)
            value = list(self.items(value)) if isinstance(key, slice) else value
            self.by_host(container.__setitem__, plain.obstacle(key, objects=True) or key, value)
            plain.check_size(len(container) * 16)

    def make_function(self, node: ast.FunctionDef | ast.Lambda, frame: Frame) -> Function:
        arguments = node.args
        positional = [*arguments.posonlyargs, *arguments.args]
        pairs = [*zip(reversed(positional), reversed(arguments.defaults), strict=False)]
        pairs += (
            (a, default) for a, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if default
        )
        return Function(node, frame, {argument.arg: self.evaluate(default, frame) for argument, default in pairs})

    # One method for each kind of node.

    def _elements(self, nodes: list[ast.expr], frame: Frame) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += self.items(self.evaluate(node.value, frame))
            else:
                values.append(self.evaluate(node, frame))
        return values

    def _call(self, node: ast.Call, frame: Frame) -> Any:
        callee, args, keywords = self.evaluate(node.func, frame), self._elements(node.args, frame), {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value, frame)
            if keyword.arg:
                keywords[keyword.arg] = value
            elif isinstance(value, dict):
                keywords |= {key: item for key, item in value.items() if isinstance(key, str)}
        frame.line = node.lineno
        return self.call(callee, args, keywords)

    def _dict(self, node: ast.Dict, frame: Frame) -> Any:
        pairs: list[Any] = []
        for key, value in zip(node.keys, node.values, strict=True):
            if key is not None:
                pairs.append((self.evaluate(key, frame), self.evaluate(value, frame)))
            else:
                merged = self.evaluate(value, frame)
                pairs += merged.items() if isinstance(merged, dict) else [unknown(merged)]
        return self.construct(dict, [pairs], {})

    def _joined(self, node: ast.JoinedStr, frame: Frame) -> Any:
        parts = [self.evaluate(part, frame) for part in node.values]
        return plain.obstacle(parts) or "".join(parts)

    def _formatted(self, node: ast.FormattedValue, frame: Frame) -> Any:
        value, spec = self.printable(self.evaluate(node.value, frame)), self.evaluate(node.format_spec, frame) or ""
        if blocked := plain.obstacle(value, spec):
            return blocked
        plain.check_format(f":{spec}}}")
        convert: Callable[[Any], Any] = {ord("r"): repr, ord("a"): ascii, ord("s"): str}.get(
            node.conversion, lambda v: v
        )
        return self.by_host(lambda: format(convert(value), spec))

    def _binary(self, node: ast.BinOp, frame: Frame) -> Any:
        return self.operate(type(node.op), self.evaluate(node.left, frame), self.evaluate(node.right, frame))

    def _unary(self, node: ast.UnaryOp, frame: Frame) -> Any:
        value = self.evaluate(node.operand, frame)
        if isinstance(node.op, ast.Not):
            return self.negate(self.truth(value))
        return plain.obstacle(value) or self.by_host(plain.UNARY[type(node.op)], value)

    def negate(self, truth: bool | Unknown) -> bool | Unknown:
        if isinstance(truth, bool):
            return not truth
        opposite = unknown(truth)
        opposite.branch = -self.branch_of(truth)
        return opposite

    def _boolean(self, conjunction: bool, nodes: list[ast.expr], frame: Frame) -> Any:
        for position, node in enumerate(nodes[:-1], 1):
            value = self.evaluate(node, frame)
            truth = self.truth(value)
            if isinstance(truth, Unknown):
                with self.under(self.arms(truth)[not conjunction]):
                    rest = self._boolean(conjunction, nodes[position:], frame)
                decisive = rest is (not conjunction)
                return rest if decisive else unknown(truth, rest)
            if truth != conjunction:
                return value
        return self.evaluate(nodes[-1], frame)

    def _conditional(self, node: ast.IfExp, frame: Frame) -> Any:
        truth = self.truth(self.evaluate(node.test, frame))
        if isinstance(truth, bool):
            return self.evaluate(node.body if truth else node.orelse, frame)
        values = []
        for doubt, arm in zip(self.arms(truth), (node.body, node.orelse), strict=True):
            with self.under(doubt):
                values.append(self.evaluate(arm, frame))
        return join(values[0], values[1], truth)

    def _compare(self, node: ast.Compare, frame: Frame) -> Any:
        left, outcome = self.evaluate(node.left, frame), True
        for operator, comparator in zip(node.ops, node.comparators, strict=True):
            right = self.evaluate(comparator, frame)
            result = self.compare(type(operator), left, right)
            if result is False:
                return False
            outcome, left = outcome if result is True else result, right
        return outcome

    def compare(self, kind: type[ast.cmpop], left: Any, right: Any) -> Any:
        if kind in (ast.IsNot, ast.NotIn):
            return self.negate(self.compare(ast.Is if kind is ast.IsNot else ast.In, left, right))
        if type(left) is Unknown or type(right) is Unknown:
            return unknown(left, right)
        if kind is ast.Is:
            return left is right
        if kind is ast.In:
            return self._contains(right, left)
        left, right = (self.call(method, []) if (method := self.special(v, "__plain__")) else v for v in (left, right))
        if kind in (ast.Eq, ast.NotEq) and (method := self.special(left, "__eq__")):
            equal = self.truth(self.call(method, [right]))
            return equal if kind is ast.Eq else self.negate(equal)
        custom = any(isinstance(v, Instance) and (v.cls.foreign or v.cls.fields) for v in (left, right))
        if blocked := unknown() if custom else plain.obstacle(left, right, objects=kind in (ast.Eq, ast.NotEq)):
            return blocked
        return self.by_host(plain.ORDERINGS[kind], left, right)

    def _contains(self, container: Any, item: Any) -> Any:
        if method := self.special(container, "__contains__"):
            return self.truth(self.call(method, [item]))
        if blocked := plain.obstacle(item, objects=True):
            return blocked
        if isinstance(container, str | bytes | dict) or (isinstance(container, range) and isinstance(item, int)):
            found = self.by_host(container.__contains__, item)
            return found or (isinstance(container, dict) and self.vague_key(container, item)) or False
        outcomes = [self.compare(ast.Eq, item, other) for other in self.items(container)]
        return any(outcome is True for outcome in outcomes) or next(filter(None, outcomes), False)

    def _subscript(self, node: ast.Subscript, frame: Frame) -> Any:
        container, key = self.evaluate(node.value, frame), self.evaluate(node.slice, frame)
        if method := self.special(container, "__getitem__"):
            return self.call(method, [key])
        if not isinstance(container, list | tuple | dict | str | bytes | range):
            return unknown(container, key)
        blocked = plain.obstacle(key, objects=True)
        blocked = blocked or (self.by_host(self.vague_key, container, key) if isinstance(container, dict) else None)
        return blocked or self.resolved(self.by_host(container.__getitem__, key))

    def _slice(self, node: ast.Slice, frame: Frame) -> Any:
        parts = [self.evaluate(part, frame) for part in (node.lower, node.upper, node.step)]
        return slice(*parts) if all(isinstance(part, int | None) for part in parts) else unknown(*parts)

    def _named(self, node: ast.NamedExpr, frame: Frame) -> Any:
        value = self.evaluate(node.value, frame)
        self.assign(node.target, value, frame)
        return value

    def _yield(self, node: ast.Yield | ast.YieldFrom, frame: Frame) -> Any:
        value = self.evaluate(node.value, frame)
        for item in self.items(value) if isinstance(node, ast.YieldFrom) else [value]:
            if frame.on_yield:
                frame.on_yield(item)
        return unknown()

    def _comprehend(self, node: Comprehension, outer: Frame) -> Iterator[Any]:
        frame = outer.child()
        first = self.evaluate(node.generators[0].iter, outer)

        def loop(depth: int, values: Any) -> Iterator[Any]:
            generator = node.generators[depth]
            for item in self.items(values):
                self.assign(generator.target, item, frame)
                truth = self.truth(self._boolean(True, generator.ifs, frame)) if generator.ifs else True
                if truth is False:
                    continue
                if depth + 1 < len(node.generators):
                    yield from loop(depth + 1, self.evaluate(node.generators[depth + 1].iter, frame))
                    continue
                with self.under(*self.doubts_of(item), *(() if truth is True else self.arms(truth)[:1])):
                    if isinstance(node, ast.DictComp):
                        value = self.evaluate(node.key, frame), self.evaluate(node.value, frame)
                    else:
                        value = self.evaluate(node.elt, frame)
                    self.note_doubted([value])
                yield value

        return loop(0, first)
