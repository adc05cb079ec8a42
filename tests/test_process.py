"""A process is driven as the interpreter drives it, to see how doubts and gaps bear on a load."""

import pytest

from tests.support.wheels import app, codec, core_with_codec
from wheelcheck.context.resources import Resources
from wheelcheck.context.targets import targets_of
from wheelcheck.loader.doubts import CERTAIN, Doubt
from wheelcheck.loader.faults import FaultKind
from wheelcheck.loader.gaps import Effect, Gap
from wheelcheck.loader.start import new_process
from wheelcheck.loader.trace import outcome
from wheelcheck.machine.machine import Machine, Setup

CONDITION = Doubt("a condition", branch=1)


@pytest.fixture
def process(project):
    """This is a process on Windows. The extension needs lib/core.dll, which needs more/codec.dll."""
    with Resources(project.environment(), None) as resources:
        wheel = resources.shelf.open(project.wheel(app(lib__core_dll=core_with_codec(), more__codec_dll=codec())))
        (target,) = targets_of(resources, wheel)
        yield new_process(Machine(Setup(target, wheel), resources.facts))


def path(process, name):
    return f"{process.files.site}\\app\\{name}"


def add_folder(process, name, under=CERTAIN):
    process.path_condition = frozenset(under)
    process.add_folder(path(process, name))
    process.path_condition = CERTAIN


def import_extension(process, caught=False):
    return process.load(process.extension_request(path(process, "_ext.pyd"))._replace(caught=caught))


def test_a_fault_names_the_chain_that_led_to_it(process):
    add_folder(process, "lib")
    load = import_extension(process)
    assert (load.failure.kind, load.failure.library) == (FaultKind.ABSENT, "codec.dll")
    assert [file.basename for file in load.failure.chain] == ["_ext.pyd", "core.dll"]
    assert outcome([load]) is False


@pytest.mark.parametrize("caught", [False, True])
def test_only_a_caught_failure_leaves_nothing_loaded(process, caught):
    add_folder(process, "lib")
    import_extension(process, caught)
    assert process.has_loaded("core.dll") is not caught


def test_a_fork_loads_without_changing_its_parent(process):
    forked = process.fork()
    add_folder(forked, "lib")
    import_extension(forked)
    assert (forked.has_loaded("core.dll"), process.has_loaded("core.dll"), process.loads) == (True, False, [])


def test_a_folder_that_only_may_be_there_leaves_a_load_unproven(process):
    add_folder(process, "lib", under={CONDITION})
    add_folder(process, "more")
    load = import_extension(process)
    assert [(fault.library, fault.doubts) for fault in load.faults] == [("core.dll", {CONDITION})]
    assert outcome([load]) is None


def test_a_doubt_does_not_hide_a_fault_behind_it(process):
    add_folder(process, "lib", under={CONDITION})
    assert import_extension(process).failure.library == "codec.dll"


def test_what_both_arms_do_is_certain(process):
    add_folder(process, "lib", under={CONDITION})
    add_folder(process, "lib", under={CONDITION.opposite})
    add_folder(process, "more")
    assert import_extension(process).faults == ()


def test_one_arm_cannot_use_what_the_other_did(process):
    add_folder(process, "lib", under={CONDITION})
    process.path_condition = process.granted = frozenset({CONDITION.opposite})
    assert import_extension(process).failure.library == "core.dll"


@pytest.mark.parametrize(
    ("effect", "known", "could_help"),
    [
        (Effect.NONE, {}, False),
        (Effect.ANYTHING, {}, True),
        (Effect.PATH, {}, False),
        (Effect.FOLDER, {"suffix": "\\more"}, True),
        (Effect.FOLDER, {"suffix": "\\bin"}, False),
        (Effect.LIBRARY, {"prefix": "cod"}, True),
        (Effect.LIBRARY, {"prefix": "cuda"}, False),
        # This can only be core.dll, which needs codec.dll and so may have brought it.
        (Effect.LIBRARY, {"suffix": "ore"}, True),
        (Effect.LIBRARY, {"prefix": "D:\\elsewhere\\"}, False),
        (Effect.LIBRARY, {"prefix": "\\elsewhere\\"}, False),
    ],
)
def test_a_gap_casts_doubt_only_on_what_it_could_change(process, effect, known, could_help):
    add_folder(process, "lib")
    process.add_gap(Gap(effect, Doubt("unknown code"), **known))
    (fault,) = import_extension(process).faults
    assert (fault.library, bool(fault.doubts)) == ("codec.dll", could_help)
