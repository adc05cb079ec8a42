"""The store joins the writes that are made under doubts, and undoes the writes of a scenario."""

import pytest

from wheelcheck.interpreter.language.store import Store, bounded, may_be_absent
from wheelcheck.interpreter.language.values import ABSENT, Choice, Dict, List, Unknown, now
from wheelcheck.loader.doubts import CERTAIN, Doubt


class Loader:
    """This has as much of the loader's state as the store uses."""

    def __init__(self):
        self.path_condition = CERTAIN
        self.granted = CERTAIN
        self.confirmed = set()

    def confirm(self, doubt):
        self.confirmed.add(doubt)


def new_doubt():
    return Doubt("a test", branch=now())


def under(store, doubts, slot):
    """Returns what the slot holds if the doubts are true."""
    depth = store.depth
    for doubt in doubts:
        store.assume(doubt, now())
    settled = store.settle(slot)
    store.retract(depth)
    return settled


def put_under(store, doubts, table, value):
    for doubt in doubts:
        store.assume(doubt, now())
    store.put(table, "x", value)
    store.retract(0)


@pytest.fixture
def store():
    return Store(Loader())


def test_a_write_holds_only_where_all_its_doubts_do(store):
    names, a, b = Dict({"x": "old"}), new_doubt(), new_doubt()
    put_under(store, [a, b], names, "new")
    slot = store.get(names, "x")
    assert under(store, [a, b], slot) == "new"
    assert under(store, [a, b.opposite], slot) == "old"
    assert under(store, [a.opposite], slot) == "old"


@pytest.mark.parametrize(("in_else", "leaves"), [("cpu", ["cpu", "gpu"]), ("gpu", ["gpu"])])
def test_writes_in_both_arms_leave_nothing_of_the_old_value(store, in_else, leaves):
    names, doubt = Dict({"x": "old"}), new_doubt()
    put_under(store, [doubt], names, "gpu")
    put_under(store, [doubt.opposite], names, in_else)
    slot = store.get(names, "x")
    assert (sorted(slot.leaves()) if type(slot) is Choice else [slot]) == leaves


def test_an_object_that_was_made_under_a_doubt_needs_no_choice(store):
    store.assume(new_doubt(), now())
    names = Dict()
    store.put(names, "x", 1)
    assert names.entries == {"x": 1}


def test_a_key_that_one_arm_deletes_is_present_in_the_other(store):
    names, doubt = Dict({"x": 1}), new_doubt()
    put_under(store, [doubt], names, ABSENT)
    assert store.presence(store.get(names, "x")) == doubt.opposite


def test_a_splice_under_a_doubt_keeps_the_old_items_for_the_other_arm(store):
    sequence, doubt = List([1, 2, 3]), new_doubt()
    store.assume(doubt, now())
    store.splice(sequence, 0, 2, [9])
    store.retract(0)
    assert [under(store, [doubt], slot) for slot in sequence.items] == [ABSENT, ABSENT, 9, 3]
    assert [under(store, [doubt.opposite], slot) for slot in sequence.items] == [1, 2, ABSENT, 3]


def test_the_truth_of_a_conjunction_implies_its_parts(store):
    a, b = new_doubt(), new_doubt()
    both = store.condition(Choice(a, Choice(b, True, False), False))
    assert store.condition(Choice(a, Choice(b, True, False), False)) == both
    assert under(store, [both], Choice(a, Choice(b, "both", "a"), "neither")) == "both"
    store.assume(both.opposite, now())
    assert (store.decide(a), store.decide(b)) == (a, b)


def test_a_choice_among_too_many_values_becomes_an_unknown_that_may_still_be_absent():
    slot = ABSENT
    for number in range(20):
        slot = Choice(new_doubt(), number, slot)
    assert may_be_absent(bounded(slot))
    assert [type(leaf) for leaf in bounded(slot).leaves() if leaf is not ABSENT] == [Unknown]


def test_a_rollback_undoes_writes_splices_and_conclusions(store):
    names, sequence, doubt = Dict({"x": 1, "gone": 2}), List([1]), new_doubt()
    mark = store.checkpoint()
    store.put(names, "x", 2)
    store.put(names, "y", 3)
    store.put(names, "gone", ABSENT)
    store.open(names, Unknown("a test"))
    store.splice(sequence, 0, 1, [4, 5])
    store.conclude(doubt)
    assert store.decide(doubt) is True
    store.rollback(mark)
    assert (names.entries, sequence.items) == ({"x": 1, "gone": 2}, [1])
    assert store.decide(doubt) is doubt


def test_writes_that_were_kept_are_undone_by_an_earlier_checkpoint(store):
    names = Dict({"x": 1})
    outer = store.checkpoint()
    inner = store.checkpoint()
    store.put(names, "x", 2)
    store.keep(inner)
    assert names.entries == {"x": 2}
    store.rollback(outer)
    assert names.entries == {"x": 1}
