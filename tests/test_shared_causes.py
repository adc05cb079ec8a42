"""Which installed distribution's report keeps a fault that several have."""

from wheelcheck.checks.shared_causes import each_cause_once
from wheelcheck.model import Finding, TargetReport


def report(path, severity="error", library="codec.dll", **fields):
    finding = Finding(
        code="missing-library", severity=severity, message="", hint="", library=library, affects=(path,), **fields
    )
    return TargetReport(path=path, ok=severity != "error", findings=(finding,))


def test_the_distribution_that_is_to_blame_keeps_the_finding_and_the_others_their_verdict():
    user, base = each_cause_once([report("app 1", owner="base 1"), report("base 1")])
    assert (user.ok, user.findings) == (False, ())
    assert user.notes == ("broken by the missing-library that is reported for base 1",)
    assert [finding.affects for finding in base.findings] == [("app 1", "base 1")]


def test_an_error_is_never_moved_into_a_report_where_it_is_a_warning():
    user, base = each_cause_once([report("app 1", owner="base 1"), report("base 1", "warning")])
    assert [finding.severity for finding in user.findings] == ["error"]
    assert (base.findings, base.notes) == ((), ("touched by the missing-library that is reported for app 1",))


def test_distributions_that_each_lack_a_library_of_their_own_accord_keep_their_findings():
    reports = [report("one 1"), report("two 1"), report("three 1", library="other.dll", owner="one 1")]
    assert each_cause_once(reports) == reports
