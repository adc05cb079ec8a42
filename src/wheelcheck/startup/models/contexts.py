"""`contextlib`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from wheelcheck.startup.values import Function, Model, Scope, tolerant, unknown

if TYPE_CHECKING:
    from wheelcheck.startup.interpreter import Interpreter


class _SuspendedError(Exception):
    pass


class Context(Model):
    """Gives a value, and perhaps swallows some errors."""

    def __init__(self, rt: Interpreter, value: Any = None, suppressed: tuple[Any, ...] = ()) -> None:
        super().__init__(rt)
        self._value, self._kinds = value, suppressed

    def _enter_(self) -> Any:
        return self._value

    def _suppressed_(self) -> tuple[Any, ...]:
        return self._kinds


class GeneratorContext(Model):
    """A `with` statement runs the generator, and its own body at the `yield`."""

    def __init__(self, rt: Interpreter, function: Function, args: list[Any], keywords: Scope) -> None:
        super().__init__(rt)
        self._call = function, args, keywords

    def _around(self, body: Callable[[Any], None]) -> None:
        entered = False

        def at_yield(value: Any) -> None:
            nonlocal entered
            if not entered:
                entered = True
                body(value)

        self._rt.run_function(*self._call, on_yield=at_yield)
        at_yield(unknown())

    def _enter_(self) -> Any:
        """Entered by hand, it stays entered."""
        values = []

        def stop(value: Any) -> None:
            values.append(value)
            raise _SuspendedError

        with suppress(_SuspendedError):
            self._around(stop)
        return values[0]


class ExitStack(Model):
    def __init__(self, rt: Interpreter) -> None:
        super().__init__(rt)
        self._exits: list[Callable[[], Any]] = []

    def enter_context(self, manager: Any) -> Any:
        rt = self._rt
        enter, leave = rt.special(manager, "__enter__"), rt.special(manager, "__exit__")
        if leave:
            self.callback(leave, None, None, None)
        return rt.call(enter, []) if enter else unknown(manager)

    @tolerant
    def callback(self, function: Any, *args: Any, **keywords: Any) -> None:
        self._rt.touch(self._exits)
        self._exits.append(lambda: self._rt.call(function, list(args), keywords))

    def pop_all(self) -> ExitStack:
        heir = ExitStack(self._rt)
        self._rt.touch(self._exits)
        heir._exits += self._exits
        self._exits.clear()
        return heir

    def close(self) -> None:
        for leave in reversed(self.pop_all()._exits):
            leave()

    def _enter_(self) -> ExitStack:
        return self

    def _exit_(self, *error: Any) -> None:
        self.close()


class Contextlib(Model):
    def contextmanager(self, function: Any) -> Any:
        if not isinstance(function, Function):
            return unknown()
        return tolerant(lambda *args, **keywords: GeneratorContext(self._rt, function, list(args), keywords))

    @tolerant
    def suppress(self, *kinds: Any) -> Context:
        return Context(self._rt, suppressed=kinds)

    @tolerant
    def nullcontext(self, value: Any = None) -> Context:
        return Context(self._rt, value)

    def closing(self, value: Any) -> Any:
        stack = ExitStack(self._rt)
        stack.callback(self._rt.attribute(value, "close"))
        vars(stack)["_enter_"] = lambda: value
        return stack

    def ExitStack(self) -> ExitStack:
        return ExitStack(self._rt)
