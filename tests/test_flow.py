"""The flow follows the paths that jump ahead under a doubt, and the paths that go on."""

from functools import partial

import pytest

from tests.test_store import Loader, new_doubt, under
from wheelcheck.interpreter.language.flow import Flow, OutOfFuelError, PathEndedError
from wheelcheck.interpreter.language.store import Store
from wheelcheck.interpreter.language.values import Choice


@pytest.fixture
def loader():
    return Loader()


@pytest.fixture
def flow(loader):
    return Flow(Store(loader))


def test_code_after_a_doubtful_return_runs_under_the_opposite_doubt(flow, loader):
    doubt = new_doubt()
    call = flow.enter()
    flow.when(doubt, partial(flow.exit, call, "gpu.dll"))
    assert loader.path_condition == {doubt.opposite}
    with pytest.raises(PathEndedError):
        flow.exit(call, "cpu.dll")
    flow.close(call)
    assert not loader.path_condition
    assert under(flow.store, [doubt], call.result) == "gpu.dll"
    assert under(flow.store, [doubt.opposite], call.result) == "cpu.dll"


def test_no_path_goes_on_when_both_arms_have_jumped(flow):
    leave = partial(flow.exit, flow.enter())
    with pytest.raises(PathEndedError):
        flow.fork(new_doubt(), leave, leave)


def test_an_arm_that_ends_the_process_leaves_no_doubt_behind(flow, loader):
    doubt = new_doubt()
    assert flow.fork(doubt, partial(flow.exit, flow.process), lambda: "alive") == "alive"
    assert not flow.died
    assert not loader.path_condition
    assert loader.confirmed == {doubt.opposite}


def test_a_finally_block_runs_on_the_paths_that_are_jumping_too(flow, loader):
    doubt = new_doubt()
    call = flow.enter()
    block = flow.enter()
    flow.when(doubt, partial(flow.exit, call))
    flow.leave(block)
    jumps = flow.shelve()
    flow.rejoin()
    assert not loader.path_condition
    flow.unshelve(jumps)
    flow.rejoin()
    assert loader.path_condition == {doubt.opposite}


def test_a_suspended_generator_takes_its_doubts_with_it(flow, loader):
    doubt = new_doubt()
    generator = flow.enter()
    arm = flow.enter(doubt)
    suspended = flow.suspend(generator)
    assert (flow.scopes, loader.path_condition) == ([flow.process], set())
    flow.resume(suspended)
    assert (flow.scopes, loader.path_condition) == ([flow.process, generator, arm], {doubt})


def test_doubts_cannot_nest_without_end(flow):
    with pytest.raises(OutOfFuelError):
        for _ in range(100):
            flow.enter(new_doubt())


def test_the_record_of_paths_that_left_stays_small(flow):
    """Each `finally` multiplies two such records, so without a bound they would grow exponentially."""
    scope = flow.enter()
    for _ in range(12):
        flow.divert(scope, new_doubt())
        flow.unshelve([(scope, Choice(new_doubt(), scope.left, False))])
        assert scope.left.size <= 100
