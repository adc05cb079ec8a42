"""This module holds the store, through which every write to a name, an attribute or an item goes. It has two jobs.

The first is to join the arms of a condition that cannot be decided. Such a condition is called a doubt, and both of
its arms run, each while the store assumes its side of the doubt:

    name = "cpu.dll"          # The slot holds "cpu.dll".
    if has_gpu():             # This is unknown, so it gives a doubt D. The store assumes D.
        name = "gpu.dll"      # The write joins with the old value: the slot holds Choice(D, "gpu.dll", "cpu.dll").
        CDLL(name)            # D is assumed, so the read settles the choice to "gpu.dll".
    CDLL(name)                # D is retracted. The read gives the choice, and each of its values is loaded.

The doubts that the code is running under are its path condition. An object that was made inside the arm exists only
where D holds, so a write to it needs no choice. The store tells this by comparing the object's `born` with the time
at which the doubt was assumed.

The second job is to undo a scenario, so that `import app.a` and `import app.b` can both go on from one run of `app`:

    store.put(names, "x", 1)       # There is no checkpoint yet, so the journal stays empty.
    mark = store.checkpoint()
    store.put(names, "x", 2)       # The journal gains "set x to 1".
    store.put(names, "y", 3)       # The journal gains "delete y".
    store.put(Dict(), "z", 4)      # This object is newer than the checkpoint, so nothing is journalled.
    store.rollback(mark)           # The journal is played backwards, and `names` holds only x = 1 again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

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
from wheelcheck.loader.doubts import CERTAIN, Doubt, PathCondition
from wheelcheck.loader.state import LoaderState
from wheelcheck.model import Source

K = TypeVar("K")
V = TypeVar("V")
_MAX_CHOICES = 10
ALWAYS = 0
"""A doubt that is assumed since this time is taken for granted: it decides reads, and no write depends on it."""

Assumption = tuple[Doubt, int]
"""An assumption is a doubt, with the time at which it was assumed."""


class Mark(NamedTuple):
    """A mark holds the state of the journal from just before a checkpoint."""

    journal_length: int
    previous_checkpoint: int
    saved_lists: set[List]


def choice(doubt: Doubt, yes: Slot, no: Slot) -> Slot:
    """Returns a choice between two slots, or just one of them if they are the same."""
    if yes is no:
        return yes
    if type(yes) is type(no) and type(yes) in (str, int, bytes) and yes == no:
        return yes
    return Choice(doubt, yes, no)


def may_be_absent(slot: Slot) -> bool:
    if type(slot) is Choice:
        return any(leaf is ABSENT for leaf in slot.leaves())
    return slot is ABSENT


class Store:
    """The store knows which doubts are assumed, and applies them to each read and write.

    Several tables are keyed by a doubt's `branch`. That is a number, and the opposite doubt has its negative.
    """

    def __init__(self, loader: LoaderState) -> None:
        self._loader = loader
        self._assumed: list[Assumption] = []
        self._earlier_conditions: list[tuple[PathCondition, PathCondition]] = []
        """For each assumption, this keeps the loader's `path_condition` and `granted` from before it was made."""
        self._support: dict[int, int] = {}
        """For each branch, this counts the assumptions that say or imply that it holds."""
        self._implied: dict[int, frozenset[Doubt]] = {}
        """For each branch, these other doubts hold whenever it does."""
        self._truths: dict[frozenset[tuple[PathCondition, Slot]], Doubt] = {}
        """This caches `_truth_of`. Settling makes a new choice each time, and equal choices must get one doubt."""
        self._concluded: dict[int, bool] = {}
        """These branches hold for the rest of the scenario."""
        self._journal: list[Callable[[], object]] = []
        """Each entry undoes one write."""
        self._saved_lists: set[List] = set()
        """The journal has a copy of these lists from since the last checkpoint."""
        self._checkpoint = 0
        """This is the time of the last checkpoint, or 0 if there is none."""
        self.oldest_joined = now()
        """This is the `born` of the oldest object that a write under a doubt has changed."""

    # Doubts.

    @property
    def depth(self) -> int:
        """Returns the number of doubts that are assumed."""
        return len(self._assumed)

    def assume(self, doubt: Doubt, since: int) -> None:
        """Takes the doubt as true until it is retracted. A write to an object older than `since` becomes a choice."""
        loader = self._loader
        implied = self._implied.get(doubt.branch, frozenset())
        self._assumed.append((doubt, since))
        self._earlier_conditions.append((loader.path_condition, loader.granted))
        for known in (doubt, *implied):
            self._support[known.branch] = self._support.get(known.branch, 0) + 1
        loader.granted = loader.granted.union(implied, (doubt,))
        if since != ALWAYS:
            loader.path_condition = loader.path_condition.union((doubt,))

    def retract(self, depth: int) -> list[Assumption]:
        """Keeps only the first `depth` assumptions, and returns those that it dropped."""
        dropped = self._assumed[depth:]
        if dropped:
            self._loader.path_condition, self._loader.granted = self._earlier_conditions[depth]
            del self._assumed[depth:]
            del self._earlier_conditions[depth:]
            for doubt, _ in dropped:
                for known in (doubt, *self._implied.get(doubt.branch, ())):
                    self._support[known.branch] -= 1
        return dropped

    def conclude(self, doubt: Doubt) -> None:
        """Takes the doubt for granted from now on, because the process has ended wherever it is false."""
        self._loader.confirm(doubt)
        if self._loader.path_condition:
            # The conclusion is valid only under the present path condition, so it is retracted with that.
            self.assume(doubt, ALWAYS)
            return
        for known in (doubt, *self._implied.get(doubt.branch, ())):
            self._loader.confirm(known)
            self.remember(self._concluded, known.branch, True)

    def decide(self, doubt: Doubt) -> bool | Doubt:
        """Returns True or False if what is assumed decides the doubt, and otherwise the doubt itself."""
        branch = doubt.branch
        if self._support.get(branch) or branch in self._concluded:
            return True
        if self._support.get(-branch) or -branch in self._concluded:
            return False
        return doubt

    def settle(self, slot: Slot) -> Slot:
        """Returns the slot without the arms that contradict what is assumed."""
        if type(slot) is not Choice:
            return slot
        decided = self.decide(slot.doubt)
        if decided is True:
            return self.settle(slot.yes)
        if decided is False:
            return self.settle(slot.no)
        if slot.size == 2:
            # Neither arm is a choice, so there is nothing more to settle.
            return slot
        yes = self.settle(slot.yes)
        no = self.settle(slot.no)
        if yes is slot.yes and no is slot.no:
            return slot
        settled = choice(slot.doubt, yes, no)
        if type(settled) is Choice and settled is not yes:
            settled.truth = slot.truth
        return settled

    def condition(self, slot: Slot, source: Callable[[], Source | None] = lambda: None) -> bool | Doubt:
        """Tells whether a boolean, an unknown, or a choice of those is true, or under which doubt it is.

        `source` gives the place in the code, and is called only if a new doubt is made.
        """
        slot = self.settle(slot)
        if type(slot) is Unknown:
            # The test for truth is kept under the key `bool`.
            if bool not in slot.tests:
                reason = f"a condition depends on {slot.reason}"
                slot.tests[bool] = Doubt(reason, source(), now(), slot.needs, cause=slot.reason)
            return self.decide(slot.tests[bool])
        if type(slot) is not Choice:
            return slot is True
        if type(slot.yes) is bool and type(slot.no) is bool:
            return slot.doubt if slot.yes else slot.doubt.opposite
        if slot.truth is None:
            truth = self._truth_of(slot)
            if isinstance(truth, bool):
                return truth
            slot.truth = truth
        return self.decide(slot.truth)

    def _truth_of(self, slot: Choice) -> bool | Doubt:
        """Returns one doubt that stands for "this choice is true", or a boolean if all of its leaves agree.

        `Choice(A, Choice(B, True, False), False)` is true only if A and B hold, so its doubt implies both.
        """
        paths = frozenset(_paths(slot, CERTAIN))
        may_be_true = [path for path, leaf in paths if leaf is not False]
        may_be_false = [path for path, leaf in paths if leaf is not True]
        if not may_be_true:
            return False
        if not may_be_false:
            return True
        if paths not in self._truths:
            truth = slot.doubt.derived(now(), unknown(slot).needs)
            self._truths[paths] = truth
            self._implied[truth.branch] = frozenset.intersection(*may_be_true)
            self._implied[-truth.branch] = frozenset.intersection(*may_be_false)
        return self._truths[paths]

    def presence(self, slot: Slot) -> bool | Doubt:
        """Tells whether the slot holds a value, or under which doubt it does."""
        return self.condition(_is_present(slot))

    # Reads and writes.

    def joined(self, new: Slot, old: Slot, born: int) -> Slot:
        """Returns what a slot holds after `new` is written over `old`, in an object that was made at `born`."""
        doubts = [doubt for doubt, since in self._assumed if since > born]
        if not doubts:
            return new
        self.oldest_joined = min(self.oldest_joined, born)
        return _new_where_all_hold(doubts, bounded(new), bounded(old))

    def get(self, table: Dict, key: Value) -> Slot:
        slot = table.entries.get(key, ABSENT)
        return self.settle(slot) if type(slot) is Choice else slot

    def put(self, table: Dict, key: Value, slot: Slot) -> None:
        """Writes a slot under the present path condition. Writing `ABSENT` deletes the key."""
        entries = table.entries
        if self._assumed:
            slot = self.joined(slot, entries.get(key, ABSENT), table.born)
        if table.born < self._checkpoint:
            self._journal_key(entries, key)
        if slot is ABSENT:
            entries.pop(key, None)
        else:
            entries[key] = slot

    def others(self, table: Dict) -> Unknown | None:
        """Returns the reason why the table may hold keys that are not known, or None if all are known."""
        reason = table.entries.get(OTHERS)
        return reason if type(reason) is Unknown else None

    def open(self, table: Dict, reason: Unknown) -> None:
        """Records that the table may hold keys that are not known. An earlier reason is kept, and gains the needs."""
        earlier = self.others(table)
        if earlier:
            origin = earlier.origin
            if origin is not Origin.NATIVE and (reason.origin is Origin.NATIVE or not reason.needs):
                origin = reason.origin
            reason = Unknown(earlier.reason, earlier.needs | reason.needs, origin)
        self.remember(table.entries, OTHERS, reason)

    def remember(self, mapping: dict[K, V], key: K, value: V) -> None:
        """Writes to a dictionary of the host, whatever the path condition is. A rollback still undoes the write."""
        self._journal_key(mapping, key)
        mapping[key] = value

    def splice(self, sequence: List, start: int, stop: int, new: list[Slot]) -> None:
        """Does `sequence[start:stop] = new`. Under a doubt the old items stay, for the case that it is false."""
        if sequence.born < self._checkpoint and sequence not in self._saved_lists:
            self._saved_lists.add(sequence)
            self._journal.append(partial(setattr, sequence, "items", sequence.items.copy()))
        if self._assumed:
            new = self._joined_items(new, sequence.items[start:stop], sequence.born)
        sequence.items[start:stop] = new

    def _joined_items(self, new: list[Slot], old: list[Slot], born: int) -> list[Slot]:
        if len(new) != len(old):
            # The items cannot be paired, so the old ones are deleted and the new ones are added after them.
            deletions: list[Slot] = [ABSENT] * len(old)
            vacancies: list[Slot] = [ABSENT] * len(new)
            new = deletions + new
            old = old + vacancies
        items: list[Slot] = []
        for new_item, old_item in zip(new, old, strict=True):
            item = self.joined(new_item, old_item, born)
            if item is not ABSENT:
                items.append(item)
        return items

    # The journal.

    @property
    def journal_length(self) -> int:
        return len(self._journal)

    def on_rollback(self, owner: Dict, undo: Callable[[], object]) -> None:
        """Journals a change to state that is kept outside the store, if its owner will outlive the scenario."""
        if owner.born < self._checkpoint:
            self._journal.append(undo)

    def _journal_key(self, mapping: dict[K, V], key: K) -> None:
        """Journals how to put a key back as it is now."""
        if not self._checkpoint:
            return
        if key in mapping:
            self._journal.append(partial(mapping.__setitem__, key, mapping[key]))
        else:
            self._journal.append(partial(mapping.pop, key, None))

    def checkpoint(self) -> Mark:
        """Starts to journal writes to all objects that exist now. Returns the mark for `keep` or `rollback`."""
        mark = Mark(len(self._journal), self._checkpoint, self._saved_lists)
        self._checkpoint = now()
        self._saved_lists = set()
        return mark

    def keep(self, mark: Mark) -> None:
        """Drops a checkpoint, and keeps the writes since. A rollback to an earlier checkpoint can still undo them."""
        self._checkpoint = mark.previous_checkpoint
        self._saved_lists = mark.saved_lists
        if not self._checkpoint:
            del self._journal[mark.journal_length :]

    def rollback(self, mark: Mark) -> None:
        """Drops a checkpoint, and undoes the writes since."""
        self._checkpoint = mark.previous_checkpoint
        self._saved_lists = mark.saved_lists
        while len(self._journal) > mark.journal_length:
            undo = self._journal.pop()
            undo()


def _paths(slot: Slot, path: PathCondition) -> Iterator[tuple[PathCondition, Slot]]:
    """Yields each leaf of a choice, after the path condition that leads to it."""
    if type(slot) is Choice:
        yield from _paths(slot.yes, path | {slot.doubt})
        yield from _paths(slot.no, path | {slot.doubt.opposite})
    else:
        yield path, slot


def _is_present(slot: Slot) -> Slot:
    """Returns the slot with False in place of each absent leaf, and True in place of every other."""
    if type(slot) is Choice:
        return choice(slot.doubt, _is_present(slot.yes), _is_present(slot.no))
    return slot is not ABSENT


def bounded(slot: Slot) -> Slot:
    """Returns the slot, or an unknown in place of a choice that has too many leaves."""
    if type(slot) is not Choice or slot.size <= _MAX_CHOICES:
        return slot
    summary = unknown(slot)
    if may_be_absent(slot):
        return Choice(slot.doubt.derived(now(), summary.needs), summary, ABSENT)
    return summary


def _new_where_all_hold(doubts: list[Doubt], new: Slot, old: Slot) -> Slot:
    """Returns a slot that is `new` where all the doubts hold, and `old` elsewhere.

    If `old` already depends on a doubt, only its one arm is replaced. So the two writes of an `if` and its `else`
    make one choice with two leaves, and the value from before both is gone.
    """
    fallbacks = []
    for doubt in doubts:
        if type(old) is Choice and old.doubt.branch == doubt.branch:
            fallbacks.append((doubt, old.no))
            old = old.yes
        elif type(old) is Choice and old.doubt.branch == -doubt.branch:
            fallbacks.append((doubt, old.yes))
            old = old.no
        else:
            fallbacks.append((doubt, old))
    for doubt, fallback in reversed(fallbacks):
        new = choice(doubt, new, fallback)
    return new
