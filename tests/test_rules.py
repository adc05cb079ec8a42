"""The findings that the rules make of a trace, and how they are ordered."""

import pytest

from tests.support.traces import installed, load_of, machine_with, trace_of
from tests.support.wheels import app, codec, core
from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.faults import Fault, FaultKind
from wheelcheck.loader.start import system_of
from wheelcheck.loader.trace import Link, LoadKind
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding, SliceDetail, Source, SymptomDetail
from wheelcheck.rules import dependencies, files, judge, ordered
from wheelcheck.rules.requires import requires_of

EXT = "app/_ext.pyd"


@pytest.fixture
def machine(project):
    base = project.dependency({"base/codec.dll": codec(), "base/core.dll": core(value=2)})
    with machine_with(project, project.wheel(app(core_dll=core())), base, declared=frozenset({"base"})) as machine:
        yield machine


def findings(machine, *loads):
    return judge(system_of(machine), trace_of(*loads))


def test_a_certain_error_starts_with_what_users_see(machine):
    ext = installed(machine, EXT)
    (finding,) = findings(machine, load_of(ext, Fault(FaultKind.ABSENT, "codec.dll", (ext,))))
    assert (finding.code, finding.binary, finding.provider) == ("unreachable-library", EXT, "base 1.0")
    assert isinstance(finding.details[0], SymptomDetail)
    assert finding.hint.startswith("run `wheelcheck repair`")


def test_an_error_in_doubt_is_unproven_and_points_at_the_line_of_the_doubt(machine):
    ext = installed(machine, EXT)
    line = Source("app/__init__.py", 7)
    doubts = [Doubt("a reason without a line"), Doubt("the value of FOO", line)]
    (finding,) = findings(machine, load_of(ext, Fault(FaultKind.ABSENT, "gone.dll", (ext,)), doubts=doubts))
    assert (finding.code, finding.severity, finding.source) == ("unproven", "warning", line)
    assert finding.details == (("unknown", "app/__init__.py:7  the value of FOO"),)
    assert "wheelcheck verify" in finding.hint


def test_the_fix_for_a_binary_that_nothing_loads_names_the_flag_that_includes_it(machine):
    file = installed(machine, "app/core.dll")
    (finding,) = findings(machine, load_of(file, Fault(FaultKind.ABSENT, "gone.dll", (file,)), how=LoadKind.DORMANT))
    assert "`wheelcheck repair --analyze-existing --add-path FOLDER`" in finding.hint


def test_the_provider_in_a_clash_is_the_dependency_on_either_side(machine):
    ext, own, theirs = (installed(machine, name) for name in (EXT, "app/core.dll", "base/core.dll"))
    for found, rival in ((own, theirs), (theirs, own)):
        (finding,) = findings(machine, load_of(ext, Fault(FaultKind.COLLISION, "core.dll", (ext,), found, rival)))
        assert (finding.provider, finding.owner) == ("base 1.0", None)


def test_a_symbol_is_blamed_on_a_library_that_displaces_the_wheels_own(machine):
    ext, theirs = installed(machine, EXT), installed(machine, "base/core.dll")
    fault = Fault(FaultKind.SYMBOLS, "core.dll", (ext,), theirs, symbols=("#7", *"abcdef"))
    (finding,) = findings(machine, load_of(ext, fault))
    assert finding.message == "core.dll lacks 7 symbols that app/_ext.pyd imports: ordinal 7"
    assert finding.details[-2:] == (
        ("wants", "and 2 more"),
        ("note", "base/core.dll (base 1.0) is loaded in place of app/core.dll"),
    )
    assert finding.hint == "run `wheelcheck repair` to give your copy a unique name"


@pytest.mark.parametrize(
    ("library", "how", "expected"),
    [
        ("codec.dll", LoadKind.IMPORT, ["undeclared-dependency"]),
        ("codec.dll", LoadKind.DORMANT, []),
        # The wheel ships a core.dll too.
        ("core.dll", LoadKind.IMPORT, []),
    ],
)
def test_a_supplier_must_be_required_if_the_wheel_relies_on_it(machine, library, how, expected):
    ext = installed(machine, EXT)
    load = load_of(ext, how=how, links=[Link(ext, library, installed(machine, f"base/{library}"))])
    trace = trace_of(load, load)
    assert list(dependencies.check(machine, trace)) == []
    undeclared = Machine(machine.setup._replace(declared=frozenset()), machine.facts)
    assert [finding.code for finding in dependencies.check(undeclared, trace)] == expected


@pytest.mark.parametrize(("caught", "drivers"), [(False, ("nvcuda.dll",)), (True, ())])
def test_a_driver_that_a_dependency_needs_is_required_unless_the_load_may_fail(machine, caught, drivers):
    link = Link(installed(machine, "base/codec.dll"), "NVCUDA.dll", None)
    trace = trace_of(load_of(installed(machine, EXT), links=[link], caught=caught))
    assert requires_of([machine], [trace]).drivers == drivers


WHEEL_FILE = "app-1.0.dist-info/WHEEL"
RETAGGED = "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: cp312-cp312-win_amd64\n"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({WHEEL_FILE: RETAGGED}, [("warning", WHEEL_FILE)]),
        ({WHEEL_FILE: RETAGGED, "app/a.txt": "longer"}, [("error", "app/a.txt")]),
        ({"app/core.dll": None, "app/a.txt": None}, [("error", "app/core.dll"), ("error", "app/a.txt")]),
        ({"app/added.dll": core}, [("warning", "app/added.dll")]),
    ],
)
def test_each_binary_that_differs_from_record_is_a_finding_and_other_files_share_one(project, changes, expected):
    changes = {name: content() if callable(content) else content for name, content in changes.items()}
    wheel = project.wheel(app(core_dll=core()) | {"app/a.txt": "a"}, after=changes)
    with machine_with(project, wheel) as machine:
        assert [(finding.severity, finding.binary) for finding in files.check(machine, [])] == expected


def finding(**fields):
    return Finding(**{"code": "missing-library", "severity": "error", "message": "", "hint": ""} | fields)


@pytest.mark.parametrize(("severity", "count"), [("error", 0), ("warning", 1)])
def test_a_corrupt_library_is_not_reported_again_after_an_error_of_its_load(project, severity, count):
    wheel = project.wheel(app(core_dll=core()), after={"app/core.dll": None})
    earlier = finding(code="corrupt-file", severity=severity, library="CORE.dll")
    with machine_with(project, wheel) as machine:
        assert len(list(files.check(machine, [earlier]))) == count


def test_errors_come_first_and_hide_a_warning_about_the_same_thing():
    warning = finding(severity="warning", code="corrupt-file", library="a.dll", binary="x")
    error = finding(library="b.dll", binary="x")
    repeat = finding(severity="warning", library="b.dll", binary="x")
    assert ordered([repeat, warning, error]) == (error, warning)


def test_a_finding_of_both_slices_names_them_in_one_row():
    each = [
        finding(binary="x", slices=(name,), details=(("slice", "plain"), SliceDetail("slice", name)))
        for name in ("x86_64", "arm64")
    ]
    (merged,) = ordered(each)
    assert merged.slices == ("x86_64", "arm64")
    assert merged.details == (("slice", "plain"), ("slice", "x86_64 and arm64"))
