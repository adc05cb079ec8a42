"""The planner is given the audit of a wheel, and its plan is read. Nothing is built."""

import pytest

from tests.support.native import elf, pe
from tests.support.wheels import (
    ADDS_LIB,
    IMPORTS_EXT,
    LINUX,
    PRELOADS_CORE,
    app,
    codec,
    core,
    core_with_codec,
    ext,
)
from wheelcheck.context.resources import Resources
from wheelcheck.context.targets import targets_of
from wheelcheck.machine.machine import Machine
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.linux import LinuxStrategy
from wheelcheck.repairs.plan import Plan, location_of
from wheelcheck.repairs.planner import Planner
from wheelcheck.repairs.windows import WindowsStrategy


@pytest.fixture
def resources(project):
    with Resources(project.environment(), None) as resources:
        yield resources


@pytest.fixture
def prepare(project, resources):
    """Returns a function that gives a wheel's planner, and the setup to examine."""

    def prepare(path, strategy_class=WindowsStrategy, linked_by_others=(), **options):
        wheel = resources.shelf.open(path)
        target = targets_of(resources, wheel)[0]
        plan = Plan(wheel, RepairOptions(add_path=[project.build], **options), resources.facts)
        planner = Planner(strategy_class(plan, [target]), frozenset(linked_by_others))
        return planner, resources.setup(wheel, target, [])

    return prepare


@pytest.fixture
def plan_for(prepare, resources):
    def plan_for(path, **options):
        planner, setup = prepare(path, **options)
        planner.extend(resources.examine(setup), {})
        return planner.plan

    return plan_for


@pytest.fixture
def forgotten(project):
    project.built({"core.dll": core_with_codec(), "codec.dll": codec()})
    return project.wheel(app())


def added(plan):
    """Returns the path of each added binary, with a star if it gets a hash."""
    return sorted(item.place.join(item.name) + ("*" if item.wants_hash else "") for item in plan.added())


def links(plan):
    found = set()
    for item in plan.items.values():
        for library in item.links.values():
            found.add(f"{item.name} -> {library.name}")
    return found


def added_folders(plan):
    """Returns, for each file to patch, the libraries whose folders it adds to the search."""
    folders = {}
    for anchor, hook in plan.hooks.items():
        folders[anchor.name] = [location_of(library).relative for library in hook.folders]
    return folders


def test_a_sound_wheel_needs_no_plan(project, prepare, resources):
    planner, setup = prepare(project.wheel(app(core_dll=core())))
    assert planner.extend(resources.examine(setup), {}) is False
    assert (added(planner.plan), links(planner.plan), planner.plan.hooks) == ([], set(), {})


def test_one_audit_is_enough_for_a_whole_chain(forgotten, plan_for):
    plan = plan_for(forgotten)
    assert added(plan) == ["app.libs/codec.dll*", "app.libs/core.dll*"]
    assert links(plan) == {"_ext.pyd -> core.dll", "core.dll -> codec.dll"}
    assert added_folders(plan) == {"app/__init__.py": ["app.libs/core.dll"]}


def test_a_fault_grows_the_plan_only_once(forgotten, prepare, resources):
    planner, setup = prepare(forgotten)
    examination = resources.examine(setup)
    assert planner.extend(examination, {}) is True
    assert planner.extend(examination, {}) is False


def test_starting_over_forgets_the_plan_and_can_make_it_again(forgotten, prepare, resources):
    planner, setup = prepare(forgotten)
    examination = resources.examine(setup)
    planner.extend(examination, {})
    planner.start_over()
    assert (added(planner.plan), planner.plan.hooks) == ([], {})
    assert planner.extend(examination, {}) is True
    assert added(planner.plan) == ["app.libs/codec.dll*", "app.libs/core.dll*"]


@pytest.mark.parametrize("reason", [{"no_mangle": ["CORE.*"]}, {"linked_by_others": ["core.dll"]}])
def test_a_library_keeps_its_name_for_a_reason(forgotten, plan_for, reason):
    assert added(plan_for(forgotten, **reason)) == ["app.libs/codec.dll*", "app.libs/core.dll"]


def test_a_dependencys_copy_is_preferred_to_this_machines(project, forgotten, plan_for):
    project.dependency({"base/lib/core.dll": core()})
    plan = plan_for(project.wheel(app(), requires=["base"]))
    assert added(plan) == []
    assert added_folders(plan) == {"app/__init__.py": ["base/lib/core.dll"]}


def test_a_library_goes_to_the_path_that_python_loads(project, forgotten, plan_for):
    plan = plan_for(project.wheel(app(PRELOADS_CORE) | {"app/_ext.pyd": ext({})}))
    assert added(plan) == ["app/lib/core.dll"]


def test_a_folder_that_the_code_adds_is_created(project, plan_for):
    plan = plan_for(project.wheel(app(ADDS_LIB + IMPORTS_EXT, core_dll=core())))
    assert list(plan.folders) == ["app/lib"]


def test_a_clash_renames_the_wheels_own_library(project, plan_for):
    project.dependency({"base/__init__.py": PRELOADS_CORE, "base/lib/core.dll": pe("core.dll", ("old",))})
    plan = plan_for(project.wheel(app("import base\n" + IMPORTS_EXT, core_dll=core()), requires=["base"]))
    assert [(item.source.name, item.label) for item in plan.items.values() if item.label] == [("app/core.dll", "app")]
    assert (added(plan), links(plan)) == ([], {"_ext.pyd -> core.dll"})


def test_a_library_that_is_nowhere_is_refused(project, plan_for):
    plan = plan_for(project.wheel(app()))
    assert added(plan) == []
    assert plan.refusals["core.dll"].reason.startswith("no usable core.dll was found")


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"exclude": ["core.dll"]}, "is excluded"), ({"ignore_missing_dependencies": True}, "was not found")],
)
def test_a_flag_leaves_a_library_to_users_machines(project, plan_for, options, reason):
    plan = plan_for(project.wheel(app()), **options)
    assert (plan.assumed, plan.refusals) == ({"core.dll": reason}, {})


def test_a_binary_that_nothing_loads_is_planned_for_only_on_demand(project, plan_for):
    wheel = project.wheel({"app/_ext.pyd": ext({}), "app/x/core.dll": core_with_codec()})
    assert plan_for(wheel).refusals == {}
    assert plan_for(wheel, analyze_existing=True).refusals["codec.dll"].demanded


def test_import_tables_are_enough_on_linux(project, prepare, resources):
    project.built({"libcore.so.1": elf("libcore.so.1", ("core",))})
    extension = elf("_ext.abi3.so", (), {"libcore.so.1": ["core"]})
    wheel = project.wheel({"app/__init__.py": IMPORTS_EXT, "app/_ext.abi3.so": extension}, tag=LINUX)
    planner, setup = prepare(wheel, LinuxStrategy)
    planner.plan_from_tables(Machine(setup, resources.facts))
    assert added(planner.plan) == ["app.libs/libcore.so.1*"]
    assert [list(item.search_paths) for item in planner.plan.items.values()] == [["$ORIGIN/../app.libs"], []]
    assert planner.extend(resources.examine(setup), {}) is False
