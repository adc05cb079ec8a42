"""The store, through which every write to a name, an attribute or an item goes. It has two jobs.

The first is to join the arms of a condition that cannot be decided. Such a condition is called a doubt, and both of
its arms run, each while the store assumes its side of the doubt:

    name = "cpu.dll"          # The slot holds "cpu.dll".
    if has_gpu():             # This is unknown, so it gives a doubt D. The store assumes D.
        name = "gpu.dll"      # The write joins with the old value: the slot holds Choice(D, "gpu.dll", "cpu.dll").
        CDLL(name)            # D is assumed, so the read settles the choice to "gpu.dll".
    CDLL(name)                # D is retracted. The read gives the choice, and each of its values is loaded.

An object that was made inside the arm exists only where D holds, so a write to it needs no choice. The store tells
this by comparing the object's `born` with the time at which the doubt was assumed.

The second job is to undo a scenario. After `checkpoint()`, each write to an older object is noted in a journal, and
`rollback()` plays the journal backwards. So `import app.a` and `import app.b` can both go on from one run of `app`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from wheelcheck.interpreter.language.values import (
    ABSENT,
    OTHERS,
    Choice,
    Dict,
    List,
    Origin,
    Slot,
    Unknown,
    Value,
    now,
    unknown,
)
from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.state import LoaderState
from wheelcheck.model import Source

K = TypeVar("K")
V = TypeVar("V")
_MAX_CHOICES = 10
ALWAYS = 0
"""The time of a doubt that is taken for granted: it decides reads, and no write depends on it."""


def choice(doubt: Doubt, yes: Slot, no: Slot) -> Slot:
    if yes is no or (type(yes) is type(no) and type(yes) in (str, int, bytes) and yes == no):
        return yes
    return Choice(doubt, yes, no)


def may_be_absent(slot: Slot) -> bool:
    return slot is ABSENT or (type(slot) is Choice and any(leaf is ABSENT for leaf in slot.leaves()))


class Store:
    def __init__(self, loader: LoaderState) -> None:
        self._loader = loader
        self._assumed: list[tuple[Doubt, int]] = []
        """Each with the time from which writes depend on it."""
        self._holds: dict[int, int] = {}
        self._contexts: list[tuple[frozenset[Doubt], frozenset[Doubt]]] = []
        self._implied: dict[int, frozenset[Doubt]] = {}
        self._truths: dict[frozenset[tuple[frozenset[Doubt], Slot]], Doubt] = {}
        """Settling makes a new choice each time, and the same question must get the same doubt."""
        self._concluded: dict[int, bool] = {}
        self._trail: list[Callable[[], object]] = []
        self._saved_lists: set[List] = set()
        self._checkpoint = 0
        self.oldest_joined = now()
        """The birth of the oldest object that a write under a doubt has changed."""

    # Doubts.

    @property
    def depth(self) -> int:
        return len(self._assumed)

    def assume(self, doubt: Doubt, since: int) -> None:
        loader = self._loader
        implied = self._implied.get(doubt.branch, frozenset())
        self._assumed.append((doubt, since))
        self._contexts.append((loader.context, loader.granted))
        for known in (doubt, *implied):
            self._holds[known.branch] = self._holds.get(known.branch, 0) + 1
        loader.granted = loader.granted.union(implied, (doubt,))
        if since != ALWAYS:
            loader.context = loader.context.union((doubt,))

    def retract(self, depth: int) -> list[tuple[Doubt, int]]:
        """Back to this depth. Returns what was assumed beyond it."""
        dropped = self._assumed[depth:]
        if dropped:
            self._loader.context, self._loader.granted = self._contexts[depth]
            del self._assumed[depth:], self._contexts[depth:]
            for doubt, _ in dropped:
                for known in (doubt, *self._implied.get(doubt.branch, ())):
                    self._holds[known.branch] -= 1
        return dropped

    def conclude(self, doubt: Doubt) -> None:
        """Every process that lives on has this doubt true."""
        self._loader.confirm(doubt)
        if self._loader.context:
            self.assume(doubt, ALWAYS)
            return
        for known in (doubt, *self._implied.get(doubt.branch, ())):
            self._loader.confirm(known)
            self.remember(self._concluded, known.branch, True)

    def decide(self, doubt: Doubt) -> bool | Doubt:
        branch = doubt.branch
        if self._holds.get(branch) or branch in self._concluded:
            return True
        return False if self._holds.get(-branch) or -branch in self._concluded else doubt

    def settle(self, slot: Slot) -> Slot:
        """Without the arms that cannot be taken now."""
        if type(slot) is not Choice:
            return slot
        decided = self.decide(slot.doubt)
        if isinstance(decided, bool):
            return self.settle(slot.yes if decided else slot.no)
        if slot.size == 2:
            return slot
        yes, no = self.settle(slot.yes), self.settle(slot.no)
        if yes is slot.yes and no is slot.no:
            return slot
        settled = choice(slot.doubt, yes, no)
        if type(settled) is Choice and settled is not yes:
            settled.truth = slot.truth
        return settled

    def condition(self, slot: Slot, source: Callable[[], Source | None] = lambda: None) -> bool | Doubt:
        """Whether a boolean, or a choice of booleans and unknowns, is true."""
        slot = self.settle(slot)
        if type(slot) is Unknown:
            if bool not in slot.tests:
                reason = f"a condition depends on {slot.reason}"
                slot.tests[bool] = Doubt(reason, source(), now(), slot.needs, cause=slot.reason)
            return self.decide(slot.tests[bool])
        if type(slot) is not Choice:
            return slot is True
        if {type(slot.yes), type(slot.no)} == {bool}:
            return slot.doubt if slot.yes else slot.doubt.opposite
        if slot.truth is None:
            paths = frozenset(_paths(slot, frozenset()))
            true, false = ([path for path, leaf in paths if leaf is not other] for other in (False, True))
            if not (true and false):
                return bool(true)
            if paths not in self._truths:
                truth = self._truths[paths] = slot.doubt.derived(now(), unknown(slot).needs)
                self._implied[truth.branch] = frozenset.intersection(*true)
                self._implied[-truth.branch] = frozenset.intersection(*false)
            slot.truth = self._truths[paths]
        return self.decide(slot.truth)

    def presence(self, slot: Slot) -> bool | Doubt:
        return self.condition(_mapped(slot, lambda leaf: leaf is not ABSENT))

    # Reads and writes.

    def joined(self, new: Slot, old: Slot, born: int) -> Slot:
        """What a slot of an object of this age holds, once `new` is written to it under the present doubts."""
        doubts = [doubt for doubt, since in self._assumed if since > born]
        if not doubts:
            return new
        self.oldest_joined = min(self.oldest_joined, born)
        return _grafted(doubts, bounded(new), bounded(old))

    def get(self, table: Dict, key: Value) -> Slot:
        slot = table.entries.get(key, ABSENT)
        return self.settle(slot) if type(slot) is Choice else slot

    def put(self, table: Dict, key: Value, slot: Slot) -> None:
        """`ABSENT` deletes."""
        entries = table.entries
        if self._assumed:
            slot = self.joined(slot, entries.get(key, ABSENT), table.born)
        if table.born < self._checkpoint:
            self._note(entries, key)
        if slot is ABSENT:
            entries.pop(key, None)
        else:
            entries[key] = slot

    def others(self, table: Dict) -> Unknown | None:
        """Why the table may hold keys that are not known."""
        reason = table.entries.get(OTHERS)
        return reason if type(reason) is Unknown else None

    def open(self, table: Dict, reason: Unknown) -> None:
        known = self.others(table)
        merged = Unknown(known.reason, known.needs | reason.needs, known.origin) if known else reason
        if known and known.origin is not Origin.NATIVE and (reason.origin is Origin.NATIVE or not reason.needs):
            merged.origin = reason.origin
        self.remember(table.entries, OTHERS, merged)

    def remember(self, mapping: dict[K, V], key: K, value: V) -> None:
        """A write that no doubt conditions, and that the end of the scenario still undoes."""
        self._note(mapping, key)
        mapping[key] = value

    def on_rollback(self, owner: Dict, undo: Callable[[], object]) -> None:
        """Journals a change to state that is kept outside the store, if its owner will outlive the scenario."""
        if owner.born < self._checkpoint:
            self._trail.append(undo)

    @property
    def journal_length(self) -> int:
        return len(self._trail)

    def _note(self, mapping: dict[K, V], key: K) -> None:
        if self._checkpoint:
            undo = (
                partial(mapping.__setitem__, key, mapping[key]) if key in mapping else partial(mapping.pop, key, None)
            )
            self._trail.append(undo)

    def splice(self, sequence: List, start: int, stop: int, new: list[Slot]) -> None:
        """Put `new` in place of these items. Under a doubt the old ones stay, for the case that it is false."""
        if sequence.born < self._checkpoint and sequence not in self._saved_lists:
            self._saved_lists.add(sequence)
            self._trail.append(partial(setattr, sequence, "items", sequence.items.copy()))
        if self._assumed:
            old, born = sequence.items[start:stop], sequence.born
            pairs = zip(new, old, strict=True) if len(new) == len(old) else _side_by_side(new, old)
            new = [slot for pair in pairs if (slot := self.joined(*pair, born)) is not ABSENT]
        sequence.items[start:stop] = new

    # Scenarios.

    def checkpoint(self) -> tuple[int, int, set[List]]:
        mark = len(self._trail), self._checkpoint, self._saved_lists
        self._checkpoint, self._saved_lists = now(), set()
        return mark

    def keep(self, mark: tuple[int, int, set[List]]) -> None:
        """Forget the checkpoint. An earlier one can still undo what happened since."""
        length, self._checkpoint, self._saved_lists = mark
        if not self._checkpoint:
            del self._trail[length:]

    def rollback(self, mark: tuple[int, int, set[List]]) -> None:
        length, self._checkpoint, self._saved_lists = mark
        while len(self._trail) > length:
            self._trail.pop()()


def _side_by_side(new: list[Slot], old: list[Slot]) -> list[tuple[Slot, Slot]]:
    return [*((ABSENT, slot) for slot in old), *((slot, ABSENT) for slot in new)]


def _paths(slot: Slot, path: frozenset[Doubt]) -> Iterator[tuple[frozenset[Doubt], Slot]]:
    if type(slot) is Choice:
        yield from _paths(slot.yes, path | {slot.doubt})
        yield from _paths(slot.no, path | {slot.doubt.opposite})
    else:
        yield path, slot


def _mapped(slot: Slot, change: Callable[[Slot], Slot]) -> Slot:
    if type(slot) is Choice:
        return choice(slot.doubt, _mapped(slot.yes, change), _mapped(slot.no, change))
    return change(slot)


def bounded(slot: Slot) -> Slot:
    """A choice among too many values becomes an unknown."""
    if type(slot) is not Choice or slot.size <= _MAX_CHOICES:
        return slot
    vague = unknown(slot)
    return Choice(slot.doubt.derived(now(), vague.needs), vague, ABSENT) if may_be_absent(slot) else vague


def _grafted(doubts: list[Doubt], new: Slot, old: Slot) -> Slot:
    """`new` where all the doubts hold, and `old` elsewhere."""
    steps = []
    for doubt in doubts:
        other = old
        if type(old) is Choice and abs(old.doubt.branch) == abs(doubt.branch):
            old, other = (old.yes, old.no) if old.doubt.branch == doubt.branch else (old.no, old.yes)
        steps.append((doubt, other))
    for doubt, other in reversed(steps):
        new = choice(doubt, new, other)
    return new
