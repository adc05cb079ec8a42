"""Which findings count under a policy, and which a baseline knows."""

from dataclasses import asdict

import pytest

from wheelcheck import Policy, UsageError
from wheelcheck.context.baseline import Baseline
from wheelcheck.context.policy import Gate
from wheelcheck.model import Finding


def finding(**fields):
    usual = {"code": "missing-library", "severity": "error", "library": "Core.dll", "binary": "app/_ext.pyd"}
    return Finding(**usual | fields, message="", hint="")


@pytest.mark.parametrize(
    ("rule", "matches"),
    [
        ("missing-library", True),
        ("missing-library:CORE*", True),
        ("missing-library:_ext.pyd", True),
        ("missing-library:app/*", True),
        ("missing-library:core", False),
        ("missing-symbol:core.dll", False),
    ],
)
def test_an_ignore_names_a_code_and_a_library_or_binary(rule, matches):
    gate = Gate(Policy(ignore=[rule]))
    kept, suppressed = gate.filter("app", [finding()], ["windows"])
    assert (len(kept), suppressed) == ((0, 1) if matches else (1, 0))
    assert len(gate.unused()) == (0 if matches else 1)


def test_every_ignore_that_matches_counts_as_used():
    gate = Gate(Policy(ignore=["missing-library", "missing-library:core.dll"]))
    gate.filter("app", [finding()], ["windows"])
    assert gate.unused() == ()


@pytest.mark.parametrize(
    ("level", "strict", "passes"),
    [("error", False, False), ("warning", False, True), ("warning", True, False), ("ignore", True, True)],
)
def test_the_configured_severity_and_strict_decide_the_verdict(level, strict, passes):
    gate = Gate(Policy(severity={"missing-library": level}, strict=strict))
    kept, _ = gate.filter("app", [finding()])
    assert gate.passes(kept) is passes


def test_a_systems_policy_holds_only_for_a_wheel_of_that_system_alone():
    gate = Gate(Policy(per_system={"linux": Policy(ignore=["missing-library"])}))
    for systems, suppressed in ((["linux"], 1), (["windows"], 0), (["linux", "windows"], 0), ([], 0)):
        assert gate.filter("app", [finding()], systems)[1] == suppressed


@pytest.mark.parametrize(
    "policy", [{"ignore": ["mising-library:x"]}, {"severity": {"nothing": "error"}}, {"severity": {"unproven": "off"}}]
)
def test_a_mistake_in_a_policy_is_refused(policy):
    with pytest.raises(UsageError):
        Gate(Policy(**policy))


@pytest.mark.parametrize(
    ("before", "now", "is_known"),
    [
        ({"library": "core-1.2-0123abcd.dll"}, {"library": "core-1.3-4567cdef.dll"}, True),
        ({}, {"library": "other.dll"}, False),
        ({}, {"code": "unreachable-library"}, False),
        ({}, {"severity": "warning"}, True),
        ({"severity": "warning"}, {}, False),
        ({"symbols": ("a", "b")}, {"symbols": ("b",)}, True),
        ({"symbols": ("a",)}, {"symbols": ("a", "b")}, False),
        ({"code": "missing-gpu-code", "library": "sm_80"}, {"code": "missing-gpu-code", "library": "sm_90"}, False),
    ],
)
def test_a_baseline_knows_a_finding_unless_it_has_become_worse(before, now, is_known):
    baseline = Baseline()
    baseline.add("app", asdict(finding(**before)))
    assert baseline.covers("app", finding(**now)) is is_known
    assert not baseline.covers("another", finding(**now))


def test_an_ignore_that_only_a_repair_needs_is_not_called_unused():
    gate = Gate(Policy(ignore=["left-behind:libsasl2.so.2"]))
    gate.filter("app", [], ["linux"])
    assert gate.unused() == ()
