"""The interpreter itself: modules, functions, classes and simple statements."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from wheelcheck.loader.process import Process
from wheelcheck.machine.distribution import File
from wheelcheck.startup.control import Exit
from wheelcheck.startup.expressions import join
from wheelcheck.startup.handlers import Handlers
from wheelcheck.startup.importer import Importer
from wheelcheck.startup.loads import Loads
from wheelcheck.startup.models.builtins import Builtins
from wheelcheck.startup.parsing import Parsed
from wheelcheck.startup.sources import Sources
from wheelcheck.startup.values import (
    MISSING,
    Class,
    Descriptor,
    Frame,
    Function,
    Module,
    OutOfFuelError,
    Scope,
    Stream,
    Unknown,
    unknown,
)

MAX_CALL_DEPTH = 48
_MAX_RECURSION = 10


class Interpreter(Handlers):
    def __init__(
        self, process: Process, sources: Sources, trees: dict[File, Parsed | None], promoted: frozenset[File]
    ) -> None:
        super().__init__(process)
        self.loads = Loads(self)
        self.importer = Importer(self, sources, trees, promoted)
        self.builtins = Builtins(self)
        self._depth = 0
        self._generators: dict[ast.AST, bool] = {}
        self.executors |= {
            ast.Expr: self._expression,
            ast.Assign: self._assign,
            ast.AnnAssign: self._annotated,
            ast.AugAssign: self._augmented,
            ast.Delete: self._delete,
            ast.Return: self._return,
            ast.FunctionDef: self._define,
            ast.AsyncFunctionDef: self._define,
            ast.ClassDef: self._define,
            ast.Global: self._redirect,
            ast.Nonlocal: self._redirect,
            ast.Import: self.importer.import_statement,
            ast.ImportFrom: self.importer.from_statement,
        }

    def module_attribute(self, module: Module, name: str) -> Any:
        return self.importer.attribute(module, name)

    def blame(self, frame: Frame) -> bool:
        return self.loads.blame(frame)

    def construct(self, kind: type, args: list[Any], keywords: Scope) -> Any:
        assert isinstance(self.builtins, Builtins)
        return self.builtins._construct(kind, args, keywords)

    def run_module(self, body: list[ast.stmt], frame: Frame) -> None:
        """Each statement has fuel of its own, so that a runaway one costs only itself."""
        outer = self.fuel, self._depth, self.process.context
        marks = [len(self.loads.events)] * 2
        self.frames.append(frame)
        try:
            for node in body:
                self.refuel()
                granted, self._depth, self.process.context = self.fuel, 0, outer[2]
                # A load is often tried in one statement, and its failure raised by one of the next.
                marks = [*marks[-2:], len(self.loads.events)]
                frame.mark = marks[0]
                try:
                    self.run([node], frame)
                except (OutOfFuelError, RecursionError):
                    self.importer.give_up(frame)
                finally:
                    self.reserve -= granted - max(self.fuel, 0)
        finally:
            self.frames.pop()
            self.fuel, self._depth, self.process.context = outer

    # Functions and classes.

    def run_function(
        self, function: Function, args: list[Any], keywords: Scope, on_yield: Callable[[Any], None] | None = None
    ) -> Any:
        node = function.node
        if self._depth >= MAX_CALL_DEPTH:
            raise OutOfFuelError
        # Recursion on unknown values has no end.
        if self._depth >= _MAX_RECURSION and sum(f.function is function for f in self.frames) >= _MAX_RECURSION:
            return Unknown("a recursive call")
        frame = function.frame.child()
        frame.function, frame.mark = function, len(self.loads.events)
        frame.locals.update(_parameters(function, args, keywords))
        yielded: list[Any] = []

        def collect(item: Any) -> None:
            self.note_doubted([item])
            yielded.append(item)

        frame.on_yield = on_yield or collect
        outer = self.process.context
        self.frames.append(frame)
        self._depth += 1
        try:
            if isinstance(node, ast.Lambda):
                return self.evaluate(node.body, frame)
            outcome = self.run(node.body, frame)
        finally:
            self._depth -= 1
            self.frames.pop()
            self.process.context = outer
        if yielded or (not frame.returns and self._is_generator(node)):
            return Stream(iter(yielded))
        values = [*frame.returns, *([None] if outcome is None else [])] or [Unknown("a call that raises")]
        result = values[0]
        for value in values[1:]:
            result = join(result, value, frame.undecided or unknown())
        return result

    def _is_generator(self, node: ast.FunctionDef) -> bool:
        if node not in self._generators:
            statements = [*node.body]
            for statement in statements:
                if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
                    statements += (s for part in ("body", "orelse", "handlers") for s in getattr(statement, part, ()))
            values = (getattr(statement, "value", None) for statement in statements)
            self._generators[node] = any(isinstance(value, ast.Yield | ast.YieldFrom) for value in values)
        return self._generators[node]

    def _define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, frame: Frame) -> None:
        value: Any
        if isinstance(node, ast.ClassDef):
            value = self._make_class(node, frame)
        else:
            value = self.make_function(node, frame) if isinstance(node, ast.FunctionDef) else unknown()
        for decorator in reversed(node.decorator_list):
            decorated = self.call(self.evaluate(decorator, frame), [value])
            # A decorator that cannot be followed most likely caches, registers or documents.
            value = value if type(decorated) is Unknown else decorated
        self.scope_of(node.name, frame)[node.name] = value

    def _make_class(self, node: ast.ClassDef, frame: Frame) -> Class:
        bases = [self.evaluate(base, frame) for base in node.bases]
        body = frame.child()
        body.in_class = True
        self.frames.append(body)
        try:
            self.run(node.body, body)
        finally:
            self.frames.pop()
        cls = Class(node.name, bases, body.locals)
        for value in body.locals.values():
            function = value.function if isinstance(value, Descriptor) else value
            if isinstance(function, Function):
                function.owner = function.owner or cls
        if isinstance(cls.foreign, Unknown) and cls.foreign.label == "NamedTuple":
            cls.fields = list(body.locals.get("__annotations__", ()))
        if (hook := cls.lookup("__init_subclass__", cls)) is not MISSING:
            options = {keyword.arg: self.evaluate(keyword.value, frame) for keyword in node.keywords if keyword.arg}
            options.pop("metaclass", None)
            self.call(hook.function if isinstance(hook, Descriptor) else hook, [cls], options)
        return cls

    def _redirect(self, node: ast.Global | ast.Nonlocal, frame: Frame) -> None:
        for name in node.names:
            outer = () if isinstance(node, ast.Global) else frame.closure
            frame.redirected[name] = next((scope for scope in outer if name in scope), frame.globals)

    def _return(self, node: ast.Return, frame: Frame) -> Exit:
        frame.returns.append(self.evaluate(node.value, frame))
        return Exit.RETURN

    # Simple statements.

    def _expression(self, node: ast.Expr, frame: Frame) -> None:
        self.evaluate(node.value, frame)

    def _assign(self, node: ast.Assign, frame: Frame) -> None:
        value = self.evaluate(node.value, frame)
        for target in node.targets:
            self.assign(target, value, frame)

    def _annotated(self, node: ast.AnnAssign, frame: Frame) -> None:
        if frame.in_class and isinstance(node.target, ast.Name):
            self.set_item(frame.locals.setdefault("__annotations__", {}), node.target.id, None)
        if node.value:
            self.assign(node.target, self.evaluate(node.value, frame), frame)

    def _augmented(self, node: ast.AugAssign, frame: Frame) -> None:
        old, value = self.evaluate(node.target, frame), self.evaluate(node.value, frame)
        if isinstance(old, list) and isinstance(node.op, ast.Add):
            self.call(self.attribute(old, "extend"), [value])
        else:
            self.assign(node.target, self.operate(type(node.op), old, value), frame)

    def _delete(self, node: ast.Delete, frame: Frame) -> None:
        for target in node.targets:
            if isinstance(target, ast.Name):
                self.scope_of(target.id, frame).pop(target.id, None)
            elif isinstance(target, ast.Attribute):
                if (attrs := self.attributes_of(self.evaluate(target.value, frame))) is not None:
                    self.touch(attrs)
                    attrs.pop(target.attr, None)
            elif isinstance(target, ast.Subscript):
                container = self.evaluate(target.value, frame)
                self.call(self.attribute(container, "pop"), [self.evaluate(target.slice, frame)])


def _parameters(function: Function, args: list[Any], keywords: Scope) -> Scope:
    spec = function.node.args
    positional = [argument.arg for argument in (*spec.posonlyargs, *spec.args)]
    named = [*positional, *(argument.arg for argument in spec.kwonlyargs)]
    given = function.defaults | dict(zip(positional, args, strict=False)) | keywords
    scope = {name: given[name] if name in given else unknown(*args) for name in named}
    if spec.vararg:
        scope[spec.vararg.arg] = tuple(args[len(positional) :])
    if spec.kwarg:
        scope[spec.kwarg.arg] = {name: value for name, value in keywords.items() if name not in named}
    return scope
