"""Blocks, conditions and loops. On an unknown condition both arms run, each under its doubt."""

from __future__ import annotations

import ast
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.process import Process
from wheelcheck.startup.expressions import Expressions, join
from wheelcheck.startup.values import (
    MISSING,
    Frame,
    OutOfFuelError,
    RaisedError,
    Unknown,
    unknown,
)

_MAX_WHILE_ROUNDS = 2_000


class Exit(Enum):
    """How a block ends, other than by running to its end."""

    BREAK = auto()
    CONTINUE = auto()
    RETURN = auto()
    RAISE = auto()
    """An exception that nothing catches."""


Outcome = Exit | None


class Control(Expressions):
    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.executors: dict[type, Callable[[Any, Frame], Outcome]] = {
            ast.If: self._if,
            ast.For: self._for,
            ast.While: self._while,
            ast.Match: self._match,
            ast.Break: lambda node, frame: Exit.BREAK,
            ast.Continue: lambda node, frame: Exit.CONTINUE,
        }

    def run(self, body: list[ast.stmt], frame: Frame) -> Outcome:
        for node in body:
            self.spend(1)
            frame.line = node.lineno
            executor = self.executors.get(type(node))
            if executor and (outcome := executor(node, frame)):
                return outcome
        return None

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
