"""How a fault gets its code and its severity, and which faults have one cause."""

import pytest

from tests.support.native import pe
from tests.support.traces import installed, load_of, machine_with, trace_of
from tests.support.wheels import app, codec, core
from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.faults import Damage, Fault, FaultKind
from wheelcheck.loader.start import system_of
from wheelcheck.loader.trace import Link, LoadKind
from wheelcheck.machine.machine import Machine, Unresolved
from wheelcheck.rules.causes import causes_of

EXT = "app/_ext.pyd"
CORE = "app/core.dll"
BASE = "base/base.dll"
DOUBT = Doubt("the value of an environment variable")


@pytest.fixture
def machine(project):
    """The wheel has lost lost.dll, and its dependency's base.dll has grown since RECORD was written."""
    files = app(core_dll=core(), lib__codec_dll=codec(), lost_dll=codec(), x86_dll=codec(platform="win32"))
    wheel = project.wheel(files, after={"app/lost.dll": None})
    theirs = {BASE: core(), "base/other.dll": core(), "base/msvcp140.dll": pe("msvcp140.dll", ("f",))}
    base = project.dependency(theirs, after={BASE: core() + bytes(8)})
    with machine_with(project, wheel, base) as machine:
        yield machine


def absent(library, importer, **fields):
    return Fault(FaultKind.ABSENT, library, (importer,), **fields)


def causes(machine, *loads, products=()):
    return causes_of(system_of(machine), trace_of(*loads, products=products))


@pytest.mark.parametrize(
    ("library", "importer", "code"),
    [
        ("gone.dll", EXT, "missing-library"),
        ("CODEC.dll", EXT, "unreachable-library"),
        ("lost.dll", EXT, "corrupt-file"),
        ("python311.dll", EXT, "wrong-python"),
        ("ucrtbased.dll", EXT, "debug-runtime"),
        # The dependency's copy of the runtime serves only the dependency.
        ("msvcp140.dll", EXT, "needs-redistributable"),
        ("msvcp140.dll", BASE, "unreachable-library"),
    ],
)
def test_the_code_says_why_a_library_is_absent(machine, library, importer, code):
    file = installed(machine, importer)
    (cause,) = causes(machine, load_of(file, absent(library, file)))
    assert (cause.first.code, cause.first.severity) == (code, "error")


def test_an_absent_library_whose_only_copy_is_for_another_processor_has_that_cause(machine):
    ext, foreign = installed(machine, EXT), installed(machine, "app/x86.dll")
    unused = load_of(foreign, Fault(FaultKind.WRONG_ARCH, "x86.dll", (), foreign), how=LoadKind.DORMANT)
    (cause,) = causes(machine, unused, load_of(ext, absent("x86.dll", ext)))
    assert (cause.first.code, cause.first.severity, cause.affects) == ("wrong-architecture", "error", (EXT,))


@pytest.mark.parametrize(
    ("importer", "fault_fields", "load_fields", "severity"),
    [
        (EXT, {"link": "delay"}, {}, "warning"),
        (EXT, {}, {"caught": True}, "error"),
        (BASE, {}, {}, "error"),
        (BASE, {}, {"caught": True}, "warning"),
        (CORE, {}, {"how": LoadKind.DORMANT}, "warning"),
    ],
)
def test_the_severity_follows_what_a_user_meets(machine, importer, fault_fields, load_fields, severity):
    file = installed(machine, importer)
    (cause,) = causes(machine, load_of(file, absent("gone.dll", file, **fault_fields), **load_fields))
    assert (cause.first.severity, cause.first.doubt) == (severity, None)


def test_a_binary_that_nothing_loads_is_an_error_if_the_wheel_is_for_it(machine):
    file = installed(machine, CORE)
    (cause,) = causes(machine, load_of(file, absent("gone.dll", file), how=LoadKind.DORMANT), products=[file])
    assert cause.first.severity == "error"


@pytest.mark.parametrize(("name", "severity"), [(BASE, "warning"), ("base/other.dll", "error"), (CORE, "error")])
def test_only_a_dependencys_file_that_has_grown_may_differ_from_record(machine, name, severity):
    file = installed(machine, name)
    fault = Fault(FaultKind.TAMPERED, file.basename, (), file, detail=Damage("differs"))
    (cause,) = causes(machine, load_of(file, fault))
    assert (cause.first.code, cause.first.severity) == ("corrupt-file", severity)


def test_a_doubt_lowers_an_error_and_never_removes_it(machine):
    ext = installed(machine, EXT)
    doubtful_fault = load_of(ext, absent("gone.dll", ext, doubts=frozenset({DOUBT})))
    doubtful_load = load_of(ext, absent("gone.dll", ext), doubts=[DOUBT])
    for load in (doubtful_fault, doubtful_load):
        (cause,) = causes(machine, load)
        assert (cause.first.severity, cause.first.doubt) == ("warning", DOUBT)


def test_a_warning_is_dropped_if_the_fault_is_in_doubt_and_kept_if_only_its_load_is(machine):
    ext = installed(machine, EXT)
    fault = Fault(FaultKind.DRIVER, "nvcuda.dll", (ext,))
    assert causes(machine, load_of(ext, fault._replace(doubts=frozenset({DOUBT})))) == []
    (cause,) = causes(machine, load_of(ext, fault, doubts=[DOUBT]))
    assert (cause.first.code, cause.first.doubt) == ("needs-driver", None)


def test_a_requirement_that_was_not_read_may_supply_only_what_is_missing_altogether(machine):
    machine = Machine(machine.setup._replace(unresolved=(Unresolved("solver", "no wheel"),)), machine.facts)
    ext = installed(machine, EXT)
    missing, unreachable = causes(machine, load_of(ext, absent("gone.dll", ext), absent("codec.dll", ext)))
    assert missing.first.severity == "warning" and "solver" in missing.first.doubt.reason
    assert unreachable.first.severity == "error"


def test_a_cause_shows_its_gravest_incident_and_the_wheels_own_before_a_dependencys(machine):
    ext, own, theirs = (installed(machine, name) for name in (EXT, CORE, BASE))
    warning = load_of(own, absent("gone.dll", own), how=LoadKind.DORMANT)
    unproven = load_of(own, absent("gone.dll", own), doubts=[DOUBT])
    their_error = load_of(theirs, absent("GONE.dll", theirs))
    own_error = load_of(ext, absent("gone.dll", ext))

    (cause,) = causes(machine, warning, unproven, their_error, own_error)
    assert cause.first.load is own_error
    assert [incident.load for incident in cause.incidents] == [own_error, their_error]
    assert [incident.owner for incident in cause.incidents] == [None, theirs.owner]
    (cause,) = causes(machine, warning, unproven)
    assert [incident.load for incident in cause.incidents] == [unproven]


def test_missing_symbols_have_one_cause_for_each_file_that_lacks_them(machine):
    ext, own, theirs = (installed(machine, name) for name in (EXT, CORE, BASE))
    lacking = [(own, "b"), (theirs, "c"), (own, "a")]
    faults = [Fault(FaultKind.SYMBOLS, "core.dll", (ext,), file, symbols=(symbol,)) for file, symbol in lacking]
    assert [cause.symbols for cause in causes(machine, load_of(ext, *faults))] == [("a", "b"), ("c",)]


def test_a_cause_affects_whatever_links_to_it_unless_by_a_delay_load(machine):
    ext, own, theirs, leaf = (installed(machine, name) for name in (EXT, CORE, BASE, "app/lib/codec.dll"))
    links = [
        Link(ext, "core.dll", own),
        Link(own, "codec.dll", leaf),
        Link(leaf, "core.dll", own),
        Link(theirs, "core.dll", own, "delay"),
    ]
    (cause,) = causes(machine, load_of(ext, absent("gone.dll", leaf), links=links))
    assert cause.affects == (EXT, CORE, "app/lib/codec.dll")


def test_an_absent_folder_is_a_cause_only_if_no_library_is_absent(machine):
    ext = installed(machine, EXT)
    folder = Fault(FaultKind.NO_FOLDER, "app/libs", ())
    assert [cause.first.fault for cause in causes(machine, load_of(ext, folder))] == [folder]
    library = absent("gone.dll", ext)
    assert [cause.first.fault for cause in causes(machine, load_of(ext, folder, library))] == [library]
