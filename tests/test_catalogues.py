"""A new finding, processor or system is entered in every table that needs it."""

import pytest
from packaging.tags import Tag

from wheelcheck.codes import CODES
from wheelcheck.loader.faults import FaultKind
from wheelcheck.rules.kinds import ERRORS, WARNINGS
from wheelcheck.systems.manylinux import policy_floors
from wheelcheck.systems.python_abi import lacking
from wheelcheck.systems.stdlib import standard_modules
from wheelcheck.target.installable import installable_on
from wheelcheck.target.platforms import PLATFORMS
from wheelcheck.target.processors import PROCESSORS
from wheelcheck.target.target import targets_for


def test_every_kind_of_fault_has_a_code():
    codes = ERRORS | WARNINGS
    assert set(FaultKind) - codes.keys() == {FaultKind.ABSENT}
    assert set(codes.values()) <= CODES.keys()


@pytest.mark.parametrize("arch", [arch for arch in PROCESSORS if arch != "wasm32"])
def test_every_processor_has_a_manylinux_policy(arch):
    (target,) = targets_for([Tag("cp312", "cp312", f"linux_{PROCESSORS[arch].spellings[0]}")])
    assert target.arch == arch
    assert policy_floors(target.machine)


@pytest.mark.parametrize("platform", PLATFORMS, ids=lambda platform: platform.name)
def test_every_system_has_tags_and_tables(platform):
    tags = [Tag("cp313", "cp313", platform.commonest_tag)]
    (target,) = targets_for(tags)
    assert target.platform is platform
    assert installable_on(target).rank(tags)
    assert "os" in standard_modules(target)
    assert lacking(platform.name, target.build, frozenset({"PyList_New", "PyList_Old"})) == {"PyList_Old"}
