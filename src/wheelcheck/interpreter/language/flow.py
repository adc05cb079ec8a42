"""This module tracks control flow under doubts: which paths are running, and which have jumped ahead.

The interpreter makes one pass over the code for all paths together. It keeps a stack of scopes, and each scope
remembers on which paths the code has already left for its end:

    def library():                  # The call enters a scope F, whose `left` is False.
        if has_gpu():               # This is unknown, so the arm enters a scope that assumes a doubt D.
            return "gpu.dll"        # exit(F) sets F.left to Choice(D, True, False), and ends the arm.
        prepare()                   # rejoin() sees that F was left if D holds, and assumes "not D" from here on.
        return "cpu.dll"            # exit(F) again. F.result is now Choice(D, "gpu.dll", "cpu.dll").

Closing F retracts "not D", so the caller goes on with both paths. `break`, `continue` and `raise` work in the same
way, with the scope of the loop, of its iteration, or of the `try` block. `PathEndedError` only unwinds the host's
stack to the nearest place where another path can go on.

A scope here is a stretch of running code that a jump can lead to the end of. It holds no variables.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

from wheelcheck.interpreter.language.store import ALWAYS, Assumption, Store, bounded, choice
from wheelcheck.interpreter.language.values import ABSENT, Choice, Instance, Slot, Value, now
from wheelcheck.loader.doubts import Doubt

_MAX_DOUBTS = 48


class PathEndedError(Exception):
    """The path that was running has jumped or died, so the code that follows must not run on it."""


class OutOfFuelError(Exception):
    """The code has passed a limit on its steps, its call depth or its doubts, and is not followed further."""


class Scope:
    """A scope is an arm of a condition, a call, a loop, one iteration of a loop, or a `try` or `with` block."""

    __slots__ = ("born", "catches", "caught", "depth", "expects_errors", "left", "may_raise", "result", "since")

    def __init__(self, depth: int) -> None:
        self.born = now()
        self.depth = depth
        """The store had assumed this many doubts when the scope was entered."""
        self.left: Slot = False
        """This boolean, or choice of booleans, is true on the paths that have jumped to the end of the scope."""
        self.result: Slot = ABSENT
        """In the scope of a call, this is what those paths return."""
        self.since: dict[int, int] = {}
        """For each doubt under which paths have left, this keeps the time when its opposite was first assumed."""
        self.catches: Callable[[Instance], Sequence[bool | Doubt]] | None = None
        """This tells, for each handler in turn, whether it takes an error."""
        self.caught: dict[int, Slot] = {}
        """This holds the error that each handler has been given, by the handler's position."""
        self.expects_errors = False
        """This tells whether the block is there to handle errors, rather than only to tidy up after them."""
        self.may_raise: Doubt | None = None
        """If unknown code has run in the block, this is the unlikely doubt that it raised."""


Exits = list[tuple[Scope, Slot]]
"""These are the scopes that some paths have left for, each with its `left`."""
Suspended = list[tuple[Scope, list[Assumption]]]
"""These are the scopes of a suspended generator, innermost first, each with the doubts that were assumed in it."""


class Flow:
    """The flow holds the stack of scopes, and keeps the store's assumptions in step with it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.process = Scope(0)
        """This is the outermost scope. An error that nothing catches jumps to its end."""
        self.scopes = [self.process]
        self._pending: list[Scope] = []
        """Some paths are waiting at the end of each of these scopes."""

    def enter(self, doubt: Doubt | None = None) -> Scope:
        """Opens a scope. If a doubt is given, it is assumed until the scope is left."""
        scope = Scope(self.store.depth)
        self.scopes.append(scope)
        if doubt:
            if scope.depth > _MAX_DOUBTS:
                raise OutOfFuelError
            self.store.assume(doubt, now())
        return scope

    def leave(self, scope: Scope) -> None:
        """Pops the scope, with any that an exception of the host has left open inside it, and retracts its doubts."""
        while True:
            innermost = self.scopes.pop()
            self._forget(innermost)
            if innermost is scope:
                break
        if self.store.depth > scope.depth:
            self.store.retract(scope.depth)

    def _forget(self, scope: Scope) -> None:
        if scope.left is not False and scope in self._pending:
            self._pending.remove(scope)

    def close(self, scope: Scope) -> None:
        """Leaves the scope, and goes on with the paths that have not jumped beyond it."""
        self.leave(scope)
        self.rejoin()

    def exit(self, scope: Scope, result: Slot = None) -> NoReturn:
        """Makes the running path jump to the end of the scope."""
        scope.result = self.store.joined(result, scope.result, scope.born)
        self._set_left(scope, self.store.joined(True, scope.left, scope.born))
        raise PathEndedError

    def _set_left(self, scope: Scope, left: Slot) -> None:
        scope.left = left
        if left is not False and scope not in self._pending:
            self._pending.append(scope)

    def rejoin(self) -> None:
        """Assumes that none of the pending jumps was taken. Raises `PathEndedError` if one certainly was."""
        for scope in self._pending:
            has_left = self.store.condition(scope.left)
            if has_left is True:
                raise PathEndedError
            if has_left is False:
                continue
            if scope is self.process:
                # The other paths are dead, so nothing that follows depends on this doubt.
                self.store.conclude(has_left.opposite)
                scope.left = False
            else:
                since = scope.since.setdefault(has_left.branch, now())
                self.store.assume(has_left.opposite, since)

    @property
    def died(self) -> bool:
        """Tells whether an uncaught error has certainly ended the process."""
        return self.store.condition(self.process.left) is True

    def revive(self) -> None:
        """Lets the replay continue after an uncaught error."""
        self.process.left = False

    def pending(self) -> Exits:
        """Returns the jumps that are under way."""
        return [(scope, scope.left) for scope in self._pending]

    def abandon(self, scope: Scope, pending: Exits) -> None:
        """Leaves a scope whose code was cut short. `pending` holds the jumps from before it, and only those stay."""
        if scope in self.scopes:
            self.leave(scope)
        self.shelve()
        self.unshelve(pending)

    def divert(self, scope: Scope, doubt: Doubt) -> None:
        """Records in hindsight that, if the doubt holds, every path in the scope jumped to its end and no further."""
        for other in self._pending:
            other.left = choice(doubt, False, bounded(other.left))
        scope.left = choice(doubt, True, bounded(scope.left))

    def shelve(self) -> Exits:
        """Sets the pending jumps aside and returns them, so that `finally` or `__exit__` runs on those paths too."""
        shelved = self.pending()
        for scope in self._pending:
            scope.left = False
        self._pending = []
        return shelved

    def unshelve(self, shelved: Exits) -> None:
        """Takes up the shelved jumps again, beside any that were made in the meantime."""
        for scope, left in shelved:
            self._set_left(scope, _either(bounded(scope.left), bounded(left)))

    # Expressions.

    def fork(self, test: bool | Doubt, yes: Callable[[], Slot], no: Callable[[], Slot]) -> Slot:
        """Computes `yes() if test else no()`. Under a doubt both run, and the result is a choice."""
        if isinstance(test, Doubt):
            test = self.store.decide(test)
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
        if len(results) == 1:
            return results[0]
        return choice(test, bounded(results[0]), bounded(results[1]))

    def when(self, test: bool | Doubt, action: Callable[[], Slot]) -> Slot:
        """Runs the action where the test holds. Elsewhere the result is `ABSENT`."""
        return self.fork(test, action, lambda: ABSENT)

    def each(self, slot: Slot, action: Callable[[Value], Slot]) -> Slot:
        """Runs the action on each leaf of a choice, under the doubts that lead to it. An absent leaf stays absent."""
        if slot is ABSENT:
            return ABSENT
        if type(slot) is not Choice:
            return action(slot)
        return self.fork(slot.doubt, lambda: self.each(slot.yes, action), lambda: self.each(slot.no, action))

    # Generators.

    def suspend(self, outermost: Scope) -> Suspended:
        """Takes a scope and those inside it off the stack, and returns them with their doubts."""
        suspended: Suspended = []
        while True:
            scope = self.scopes.pop()
            self._forget(scope)
            suspended.append((scope, self.store.retract(scope.depth)))
            if scope is outermost:
                return suspended

    def resume(self, suspended: Suspended) -> None:
        """Puts suspended scopes back on the stack, as if they had been entered just now."""
        for scope, assumptions in reversed(suspended):
            scope.depth = self.store.depth
            scope.born = now()
            self.scopes.append(scope)
            self._set_left(scope, scope.left)
            for doubt, since in assumptions:
                self.store.assume(doubt, ALWAYS if since == ALWAYS else now())


def _either(first: Slot, second: Slot) -> Slot:
    """Returns `first or second`, for booleans and choices of them."""
    if type(first) is Choice:
        return choice(first.doubt, _either(first.yes, second), _either(first.no, second))
    return second if first is False else first
