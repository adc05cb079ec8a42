"""Running statements. After a failure that would end the process, the run goes on as if it were mended."""

from __future__ import annotations

import ast
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from wheelcheck.loader.process import Process
from wheelcheck.loader.trace import Doubt
from wheelcheck.machine.distribution import File
from wheelcheck.startup.expressions import Expressions, join
from wheelcheck.startup.importer import Importer
from wheelcheck.startup.loads import Loads
from wheelcheck.startup.models.builtins import Builtins
from wheelcheck.startup.models.contexts import GeneratorContext
from wheelcheck.startup.parsing import Parsed
from wheelcheck.startup.sources import Sources
from wheelcheck.startup.values import (
    MISSING,
    Class,
    Descriptor,
    Frame,
    Function,
    Instance,
    Module,
    OutOfFuelError,
    RaisedError,
    Scope,
    Stream,
    Unknown,
    unknown,
)

MAX_CALL_DEPTH = 48
_MAX_RECURSION = 10
_MAX_WHILE_ROUNDS = 2_000


class Exit(Enum):
    """How a block ends, other than by running to its end."""

    BREAK = auto()
    CONTINUE = auto()
    RETURN = auto()
    RAISE = auto()
    """An exception that nothing catches."""


Outcome = Exit | None


class Interpreter(Expressions):
    def __init__(
        self, process: Process, sources: Sources, trees: dict[File, Parsed | None], promoted: frozenset[File]
    ) -> None:
        super().__init__(process)
        self.loads = Loads(self)
        self.importer = Importer(self, sources, trees, promoted)
        self.builtins = Builtins(self)
        self._depth = 0
        self._generators: dict[ast.AST, bool] = {}
        self._executors: dict[type, Callable[[Any, Frame], Outcome]] = {
            ast.Expr: self._expression,
            ast.Assign: self._assign,
            ast.AnnAssign: self._annotated,
            ast.AugAssign: self._augmented,
            ast.Delete: self._delete,
            ast.If: self._if,
            ast.For: self._for,
            ast.While: self._while,
            ast.Match: self._match,
            ast.Try: self._try,
            ast.TryStar: self._try,
            ast.With: lambda node, frame: self._with(node.items, node.body, frame),
            ast.Raise: self._raise,
            ast.Return: self._return,
            ast.Break: lambda node, frame: Exit.BREAK,
            ast.Continue: lambda node, frame: Exit.CONTINUE,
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

    def run(self, body: list[ast.stmt], frame: Frame) -> Outcome:
        for node in body:
            self.spend(1)
            frame.line = node.lineno
            executor = self._executors.get(type(node))
            if executor and (outcome := executor(node, frame)):
                return outcome
        return None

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
        frame.on_yield = on_yield or (lambda item: (self.note_doubted([item]), yielded.append(item))[0])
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

    # Conditions and loops.

    def _if(self, node: ast.If, frame: Frame) -> Outcome:
        truth = self.truth(self.evaluate(node.test, frame))
        return self._branch(truth, lambda: self.run(node.body, frame), lambda: self.run(node.orelse, frame), frame)

    def _branch(
        self, truth: bool | Unknown, then: Callable[[], Outcome], otherwise: Callable[[], Outcome], frame: Frame
    ) -> Outcome:
        """On an unknown condition, run both arms in turn and join what they leave."""
        if isinstance(truth, bool):
            return then() if truth else otherwise()
        doubts = self.arms(truth)
        for doubt, arm in zip(doubts, (otherwise, then), strict=True):
            if self.process.excludes(frozenset({doubt})):
                return arm()
        scope = frame.locals
        self.touch(scope)
        before, results = scope.copy(), []
        for doubt, arm in zip(doubts, (then, otherwise), strict=True):
            scope.clear()
            scope.update(before)
            results.append((*self._run_arm(doubt, arm), scope.copy()))
        (first, first_error, first_scope), (second, second_error, second_scope) = results
        if first is Exit.RAISE and second is Exit.RAISE and (error := first_error or second_error):
            raise error
        gone = (Exit.RAISE, Exit.RETURN)
        if second in gone and first not in gone:
            scope.clear()
            scope.update(first_scope)
        elif first not in gone:
            for name, value in first_scope.items():
                if value is not second_scope.get(name, MISSING):
                    scope[name] = join(value, second_scope.get(name, MISSING), truth)
        return self._after_arms(first, second, doubts, truth, frame)

    def _run_arm(self, doubt: Doubt, arm: Callable[[], Outcome]) -> tuple[Outcome, RaisedError | None]:
        try:
            with self.under(doubt):
                return arm(), None
        except RaisedError as error:
            return Exit.RAISE, error

    def _after_arms(
        self, first: Outcome, second: Outcome, doubts: tuple[Doubt, Doubt], truth: Unknown, frame: Frame
    ) -> Outcome:
        frame.undecided = truth if Exit.RETURN in (first, second) else frame.undecided
        if first is second or Exit.RAISE in (first, second):
            return second if first is Exit.RAISE else first
        # One arm left, so what follows happens only if the other was taken.
        order = (None, Exit.CONTINUE, Exit.BREAK, Exit.RETURN)
        stays = int(order.index(second) < order.index(first))
        self.process.context |= {doubts[stays]}
        if (first, second)[1 - stays] is not Exit.CONTINUE:
            frame.lasting |= {doubts[stays]}
        return (first, second)[stays]

    def _round(self, body: list[ast.stmt], frame: Frame, *doubts: Doubt) -> Outcome:
        """One round of a loop. The doubt of a possible `continue` ends with it; that of a `break` does not."""
        with self.under(*doubts):
            outcome = self.run(body, frame)
        self.process.context |= frame.lasting
        return None if outcome is Exit.CONTINUE else outcome

    def _loop(self, rounds: Callable[[], Outcome], orelse: list[ast.stmt], frame: Frame) -> Outcome:
        context, lasting, returns = self.process.context, frame.lasting, len(frame.returns)
        outcome = rounds()
        outcome = None if outcome is Exit.BREAK else outcome or self.run(orelse, frame)
        if len(frame.returns) == returns:
            self.process.context, frame.lasting = context, lasting
        return outcome

    def _for(self, node: ast.For, frame: Frame) -> Outcome:
        def once(item: Any) -> Outcome:
            self.assign(node.target, item, frame)
            return self._round(node.body, frame, *self.doubts_of(item))

        def rounds() -> Outcome:
            items = self.iterate(self.evaluate(node.iter, frame))
            if isinstance(items, Unknown):
                return self._branch(items, lambda: once(unknown(items)), lambda: None, frame)
            for item in items:
                self.spend(1)
                if outcome := once(item):
                    return outcome
            return None

        return self._loop(rounds, node.orelse, frame)

    def _while(self, node: ast.While, frame: Frame) -> Outcome:
        def rounds() -> Outcome:
            lasting = frame.lasting
            for _ in range(_MAX_WHILE_ROUNDS):
                truth = self.truth(self.evaluate(node.test, frame))
                if truth is not True:
                    return self._branch(truth, lambda: self._round(node.body, frame), lambda: None, frame)
                if outcome := self._round(node.body, frame):
                    return outcome
                if frame.lasting != lasting:
                    return Exit.BREAK
            raise OutOfFuelError

        return self._loop(rounds, node.orelse, frame)

    def _match(self, node: ast.Match, frame: Frame) -> Outcome:
        subject = self.evaluate(node.subject, frame)

        def attempt(cases: list[ast.match_case]) -> Outcome:
            if not cases:
                return None
            truth = self._matches(cases[0].pattern, subject, frame)
            if truth is True and cases[0].guard:
                truth = self.truth(self.evaluate(cases[0].guard, frame))
            return self._branch(truth, lambda: self.run(cases[0].body, frame), lambda: attempt(cases[1:]), frame)

        return attempt(node.cases)

    def _matches(self, pattern: ast.pattern, subject: Any, frame: Frame) -> bool | Unknown:
        match pattern:
            case ast.MatchValue(value):
                return self.truth(self.compare(ast.Eq, subject, self.evaluate(value, frame)))
            case ast.MatchSingleton(value):
                return self.truth(self.compare(ast.Is, subject, value))
            case ast.MatchAs(inner, name):
                if name:
                    self.scope_of(name, frame)[name] = subject
                return self._matches(inner, subject, frame) if inner else True
            case ast.MatchOr(patterns):
                results = [self._matches(option, subject, frame) for option in patterns]
                return True in results or next(filter(None, results), False)
            case ast.MatchSequence(patterns) if isinstance(subject, list | tuple) and len(subject) == len(patterns):
                results = [self._matches(part, item, frame) for part, item in zip(patterns, subject, strict=True)]
                return False not in results and next((result for result in results if result is not True), True)
        return unknown(subject)

    # Exceptions and contexts.

    def catches(self, kinds: Any, error: Instance) -> bool:
        if isinstance(kinds, tuple):
            return any(kind in error.cls.lineage for kind in kinds if isinstance(kind, Class))
        return isinstance(kinds, Class) and kinds in error.cls.lineage

    def _try(self, node: ast.Try, frame: Frame) -> Outcome:
        try:
            outcome = self._try_body(node, frame)
        except RaisedError:
            if replaced := self.run(node.finalbody, frame):
                return replaced
            raise
        return self.run(node.finalbody, frame) or outcome

    def _try_body(self, node: ast.Try, frame: Frame) -> Outcome:
        handlers = [(handler, self.evaluate(handler.type, frame)) for handler in node.handlers]

        def handler_for(error: Instance) -> ast.ExceptHandler | None:
            return next((h for h, kinds in handlers if h.type is None or self.catches(kinds, error)), None)

        self.handlers.append(lambda error: handler_for(error) is not None)
        try:
            outcome = self.run(node.body, frame)
        except RaisedError as raised:
            error = raised.value
            if (handler := handler_for(error)) is None:
                raise
        else:
            handler = None
        finally:
            self.handlers.pop()
        if handler is None:
            return outcome or self.run(node.orelse, frame)
        if handler.name:
            self.scope_of(handler.name, frame)[handler.name] = error
        frame.handling = error
        return self.run(handler.body, frame)

    def _raise(self, node: ast.Raise, frame: Frame) -> Outcome:
        error = self.evaluate(node.exc, frame) if node.exc else frame.handling
        if isinstance(error, Class):
            error = self.call(error, [])
        self.throw(error if isinstance(error, Instance) else self.exception(Exception))
        return None if self.loads.blame(frame) else Exit.RAISE

    def _with(self, items: list[ast.withitem], body: list[ast.stmt], frame: Frame) -> Outcome:
        if not items:
            return self.run(body, frame)
        manager, outcomes = self.evaluate(items[0].context_expr, frame), []

        def inside(value: Any) -> None:
            if items[0].optional_vars:
                self.assign(items[0].optional_vars, value, frame)
            self.frames.append(frame)
            try:
                outcomes.append(self._with(items[1:], body, frame))
            finally:
                self.frames.pop()

        if isinstance(manager, GeneratorContext):
            manager._around(inside)
        else:
            self._enter_and_exit(manager, inside)
        return outcomes[0] if outcomes else None

    def _enter_and_exit(self, manager: Any, inside: Callable[[Any], None]) -> None:
        enter, leave = self.special(manager, "__enter__"), self.special(manager, "__exit__")
        suppressed = self.special(manager, "__suppressed__")
        kinds = self.call(suppressed, []) if suppressed else ()
        value = self.call(enter, []) if enter else unknown(manager)
        self.handlers.append(lambda error: self.catches(kinds, error))
        raised = None
        try:
            inside(value)
        except RaisedError as error:
            raised = error
        finally:
            self.handlers.pop()
        details = [raised.value.cls, raised.value, None] if raised else [None, None, None]
        swallowed = self.call(leave, details) if leave else None
        if raised and swallowed is not True and not self.catches(kinds, raised.value):
            raise raised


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
