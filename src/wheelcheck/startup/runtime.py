"""The interpreter's state: the call stack, fuel, doubts, exception handlers, and a journal to undo a scenario."""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from wheelcheck.loader.doubts import Doubt, Guard
from wheelcheck.loader.process import Process
from wheelcheck.machine.distribution import File
from wheelcheck.model import Source
from wheelcheck.startup.values import MISSING, Class, Frame, Instance, OutOfFuelError, RaisedError, Unknown

STATEMENT_FUEL = 60_000
"""Steps for one statement at the top of a module, not counting the modules that it imports."""
TOTAL_FUEL = 1_500_000
SCENARIO_FUEL = 5_000
"""Added to the total for each scenario, so that the limit grows with the wheel."""


class Runtime:
    def __init__(self, process: Process) -> None:
        self.process = process
        self.machine = process.machine
        self.files = process.files
        self.target = process.machine.target
        self.frames: list[Frame] = []
        self.handlers: list[Callable[[Instance], bool]] = []
        self.fuel = STATEMENT_FUEL
        self.reserve = TOTAL_FUEL
        self.wanted: set[File] = set()
        """Skimmed modules whose values reached the loader."""
        self.doubted_items: dict[int, tuple[Any, Guard]] = {}
        """What was put into a container under a doubt, by identity."""
        self.lines: dict[File, list[str]] = {}
        self._journals: list[dict[int, tuple[Any, Any]]] = []
        self._branches = itertools.count(1)
        self._exception_classes: dict[type, Class] = {}

    def spend(self, steps: int) -> None:
        self.fuel -= steps
        if self.fuel < 0:
            raise OutOfFuelError

    def refuel(self) -> None:
        """Before code that no module's statement runs."""
        self.fuel = max(0, min(STATEMENT_FUEL, self.reserve))

    def touch(self, container: Any) -> None:
        """Call before changing a list, dict or set that may outlive the scenario."""
        if self._journals and id(container) not in self._journals[-1]:
            self._journals[-1][id(container)] = container, container.copy()

    @contextmanager
    def scenario(self) -> Iterator[None]:
        """All that happens inside is undone at the end, so that one scenario cannot hide another's fault."""
        saved = self.process.fork()
        self.reserve += SCENARIO_FUEL
        self._journals.append({})
        try:
            yield
        finally:
            for container, content in self._journals.pop().values():
                container.clear()
                (container.extend if isinstance(container, list) else container.update)(content)
            self.process.restore(saved)

    def caller(self) -> Frame | None:
        """The innermost frame of the subject's code, or else of any, within the module that is being imported."""
        frames = []
        for frame in (frame for frame in reversed(self.frames) if frame.file):
            frames.append(frame)
            if frame.locals is frame.globals:
                break
        return next((frame for frame in frames if self.machine.is_own(frame.file)), frames[0] if frames else None)

    def source(self, frame: Frame | None) -> Source | None:
        if frame is None or frame.file is None:
            return None
        text = self.lines.get(frame.file, [])[frame.line - 1 : frame.line]
        return Source(frame.file.name, frame.line, text[0].strip()[:120] if text else "")

    def doubt(self, what: str, value: Unknown | None = None) -> Doubt:
        frame = self.frames[-1] if self.frames else None
        if value is None:
            return Doubt(what, self.source(frame))
        return Doubt(f"{what} depends on {value.reason}", self.source(frame), needs=value.needs)

    def arms(self, condition: Unknown) -> tuple[Doubt, Doubt]:
        """The doubts that it is true, and that it is false."""
        doubt = self.doubt("a condition", condition)
        return doubt._replace(branch=self.branch_of(condition)), doubt._replace(branch=-condition.branch)

    def branch_of(self, condition: Unknown) -> int:
        condition.branch = condition.branch or next(self._branches)
        return condition.branch

    @contextmanager
    def under(self, *doubts: Doubt) -> Iterator[None]:
        outer = self.process.context
        self.process.context = outer.union(doubts)
        try:
            yield
        finally:
            self.process.context = outer

    def blind_spot(self, what: str, value: Unknown | None = None) -> None:
        """Something happened to the loader, and what is not known."""
        self.process.blind_spots.append(self.doubt(what, value))
        self.wanted |= value.needs if value else frozenset()

    def exception_class(self, kind: type) -> Class:
        if kind not in self._exception_classes:
            bases = [self.exception_class(base) for base in kind.__bases__ if base is not object]
            self._exception_classes[kind] = Class(kind.__name__, bases, {})
        return self._exception_classes[kind]

    def exception(self, kind: type[BaseException], message: str = "", **attrs: Any) -> Instance:
        error = Instance(self.exception_class(kind))
        error.attrs |= {"args": (message,), **attrs}
        return error

    def is_exception(self, cls: Class) -> bool:
        return self.exception_class(builtins.BaseException) in cls.lineage

    def would_catch(self, error: Instance) -> bool:
        return any(handler(error) for handler in reversed(self.handlers))

    def throw(self, error: Instance) -> Unknown:
        """Raise it if something catches it. Otherwise go on, since a Python-level error is no loader fault."""
        if self.would_catch(error):
            raise RaisedError(error)
        return Unknown(f"what follows an uncaught {error.cls.name}")

    def unless(self, kind: type[BaseException], action: Callable[[], Any]) -> Any:
        """The result of `action`, or `MISSING` if it raises this kind of error in the program."""
        cls = self.exception_class(kind)
        self.handlers.append(lambda error: cls in error.cls.lineage)
        try:
            return action()
        except RaisedError as raised:
            if cls not in raised.value.cls.lineage:
                raise
            return MISSING
        finally:
            self.handlers.pop()

    def fail(self, kind: type[BaseException], message: str = "", *, empty_handed: bool = False) -> Unknown:
        """`empty_handed`: it is the kind of error that follows when a search for a library has found nothing."""
        result = self.throw(self.exception(kind, message))
        if empty_handed and self.frames:
            self.blame(self.frames[-1])
        return result

    def blame(self, frame: Frame) -> bool:
        raise NotImplementedError
