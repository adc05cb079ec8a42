"""Exceptions and context managers. After an error that would end the process, the run goes on."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from wheelcheck.loader.process import Process
from wheelcheck.startup.control import Control, Exit, Outcome
from wheelcheck.startup.models.contexts import GeneratorContext
from wheelcheck.startup.values import (
    Class,
    Frame,
    Instance,
    RaisedError,
    unknown,
)


class Handlers(Control):
    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.executors |= {
            ast.Try: self._try,
            ast.TryStar: self._try,
            ast.With: lambda node, frame: self._with(node.items, node.body, frame),
            ast.Raise: self._raise,
        }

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
        return None if self.blame(frame) else Exit.RAISE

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
