"""Control flow under doubts: the arms of conditions, and the paths that leave by `return`, `break` or `raise`.

The interpreter makes one pass over the code for all paths together. It keeps a stack of scopes, and each scope
remembers on which paths the code has already left for its end:

    def library():                  # The call enters a scope F, whose `left` is False.
        if has_gpu():               # This is unknown, so the arm enters a scope that assumes a doubt D.
            return "gpu.dll"        # exit(F) sets F.left to Choice(D, True, False), and ends the arm.
        prepare()                   # rejoin() sees that F was left if D holds, and assumes "not D" from here on.
        return "cpu.dll"            # exit(F) again. F.result is now Choice(D, "gpu.dll", "cpu.dll").

Closing F retracts "not D", so the caller goes on with both paths. `break`, `continue` and `raise` work in the same
way, with the scope of the loop, of its round, or of the handler. `PathEndedError` only unwinds the host's stack to
the nearest place where another path can go on.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

from wheelcheck.interpreter.language.store import Store, bounded, choice
from wheelcheck.interpreter.language.values import ABSENT, Choice, Instance, Slot, Value, now
from wheelcheck.loader.doubts import Doubt

_MAX_DOUBTS = 48


class PathEndedError(Exception):
    """No path goes on from here."""


class OutOfFuelError(Exception):
    pass


class Scope:
    """An arm, a function, a loop, a round of a loop, or a block with handlers."""

    __slots__ = ("born", "catches", "caught", "depth", "expects_errors", "left", "may_raise", "result", "since")

    def __init__(self, depth: int) -> None:
        self.born, self.depth = now(), depth
        self.left: Slot = False
        """On which paths the code has left for the end of this scope."""
        self.result: Slot = ABSENT
        self.since: dict[int, int] = {}
        self.catches: Callable[[Instance], Sequence[bool | Doubt]] | None = None
        """For each handler, whether it takes this error."""
        self.caught: dict[int, Slot] = {}
        self.expects_errors = False
        """Whether it has handlers of its own, rather than only tidying up."""
        self.may_raise: Doubt | None = None
        """That unknown code in it has raised, which is unlikely."""


Suspended = list[tuple[Scope, list[tuple[Doubt, int]]]]


class Flow:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.process = Scope(0)
        """An error that nothing catches leaves for this."""
        self.scopes = [self.process]
        self._pending: list[Scope] = []

    def enter(self, doubt: Doubt | None = None) -> Scope:
        scope = Scope(self.store.depth)
        self.scopes.append(scope)
        if doubt:
            if scope.depth > _MAX_DOUBTS:
                raise OutOfFuelError
            self.store.assume(doubt, now())
        return scope

    def leave(self, scope: Scope) -> None:
        """Also whatever an exception of the host has left open inside it."""
        while (inner := self.scopes.pop()) is not scope:
            self._forget(inner)
        self._forget(scope)
        if self.store.depth > scope.depth:
            self.store.retract(scope.depth)

    def _forget(self, scope: Scope) -> None:
        if scope.left is not False and scope in self._pending:
            self._pending.remove(scope)

    def close(self, scope: Scope) -> None:
        self.leave(scope)
        self.rejoin()

    def exit(self, scope: Scope, result: Slot = None) -> NoReturn:
        scope.result = self.store.joined(result, scope.result, scope.born)
        self._mark(scope, self.store.joined(True, scope.left, scope.born))
        raise PathEndedError

    def _mark(self, scope: Scope, left: Slot) -> None:
        scope.left = left
        if left is not False and scope not in self._pending:
            self._pending.append(scope)

    def rejoin(self) -> None:
        """Go on with the paths that have not left."""
        for scope in self._pending:
            gone = self.store.condition(scope.left)
            if gone is True:
                raise PathEndedError
            if isinstance(gone, Doubt) and scope is self.process:
                # The other paths are dead, so nothing that follows depends on this.
                self.store.conclude(gone.opposite)
                scope.left = False
            elif isinstance(gone, Doubt):
                self.store.assume(gone.opposite, scope.since.setdefault(gone.branch, now()))

    @property
    def died(self) -> bool:
        return self.store.condition(self.process.left) is True

    def revive(self) -> None:
        self.process.left = False

    def pending(self) -> list[tuple[Scope, Slot]]:
        return [(scope, scope.left) for scope in self._pending]

    def abandon(self, scope: Scope, pending: list[tuple[Scope, Slot]]) -> None:
        """Leave in the middle of anything, with the exits as they were on entry."""
        if scope in self.scopes:
            self.leave(scope)
        self.shelve()
        self.unshelve(pending)

    def divert(self, scope: Scope, doubt: Doubt) -> None:
        """In hindsight: if the doubt holds, all of the scope's paths left for its end, and none went elsewhere."""
        for other in self._pending:
            other.left = choice(doubt, False, bounded(other.left))
        scope.left = choice(doubt, True, bounded(scope.left))

    def shelve(self) -> list[tuple[Scope, Slot]]:
        """For code that also runs on the paths which are leaving: `finally`, and `__exit__`."""
        shelved = self.pending()
        for scope in self._pending:
            scope.left = False
        self._pending = []
        return shelved

    def unshelve(self, shelved: list[tuple[Scope, Slot]]) -> None:
        def unless_left(new: Slot, old: Slot) -> Slot:
            if type(new) is Choice:
                return choice(new.doubt, unless_left(new.yes, old), unless_left(new.no, old))
            return old if new is False else new

        for scope, left in shelved:
            self._mark(scope, unless_left(bounded(scope.left), bounded(left)))

    # Expressions.

    def fork(self, test: bool | Doubt, yes: Callable[[], Slot], no: Callable[[], Slot]) -> Slot:
        test = self.store.decide(test) if isinstance(test, Doubt) else test
        if isinstance(test, bool):
            return yes() if test else no()
        results: list[Slot] = []
        for doubt, arm in ((test, yes), (test.opposite, no)):
            scope = self.enter(doubt)
            with suppress(PathEndedError):
                results.append(arm())
            self.leave(scope)
        self.rejoin()
        if not results:
            raise PathEndedError
        return choice(test, *map(bounded, results)) if len(results) == 2 else results[0]

    def when(self, test: bool | Doubt, action: Callable[[], Slot]) -> Slot:
        return self.fork(test, action, lambda: ABSENT)

    def each(self, slot: Slot, action: Callable[[Value], Slot]) -> Slot:
        """Act on each value that a choice may have. What is absent stays so."""
        if type(slot) is not Choice:
            return ABSENT if slot is ABSENT else action(slot)
        return self.fork(slot.doubt, lambda: self.each(slot.yes, action), lambda: self.each(slot.no, action))

    # Generators.

    def suspend(self, first: Scope) -> Suspended:
        """Take this scope and those inside it off the stack, with their doubts."""
        suspended: Suspended = []
        while not suspended or suspended[-1][0] is not first:
            scope = self.scopes.pop()
            self._forget(scope)
            suspended.append((scope, self.store.retract(scope.depth)))
        return suspended

    def resume(self, suspended: Suspended) -> None:
        for scope, doubts in reversed(suspended):
            scope.depth, scope.born = self.store.depth, now()
            self.scopes.append(scope)
            self._mark(scope, scope.left)
            for doubt, since in doubts:
                self.store.assume(doubt, since and now())
