"""The tool that plants faults in published wheels, tried on wheels that are built here."""

import csv
import io
import json
import struct
from collections import Counter

import pytest
from elftools.elf.elffile import ELFFile

from tests.support.native import elf
from tests.support.wheels import IMPORTS_EXT, LINUX, app, core, make_wheel, members, record_hash
from tools.agreement import recording
from tools.agreement.__main__ import HELD_OUT, main
from tools.agreement.auditing import Audit, Complaint, Result, Verdict
from tools.agreement.downloads import project_of
from tools.agreement.entries import AgreementError, Entry, Fault, Kind, System, read_list, to_json
from tools.agreement.machines import LinuxMachine, WindowsMachine
from tools.agreement.planting import plant, required_projects
from tools.agreement.summary import table
from tools.agreement.symbols import Symbols, new_name_for, read_symbols

PIN = "app==1.0"
DEVELOPMENT = HELD_OUT.with_name("development.json")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WHEELCHECK_AGREEMENT_CACHE", str(tmp_path / "downloads"))
    return tmp_path / "downloads"


@pytest.fixture
def index(tmp_path, monkeypatch, cache):
    """A folder of wheels that pip and uv use in place of an index."""
    folder = tmp_path / "index"
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    (tmp_path / "uv.toml").write_text(f"no-index = true\nfind-links = ['{folder}']\n")
    return folder


def linux_app(folder, init=IMPORTS_EXT, requires=()):
    files = {
        "app/__init__.py": init,
        "app/_ext.abi3.so": elf("_ext.abi3.so", (), {"libcore.so": ["core"]}, runpath="$ORIGIN"),
        "app/libcore.so": elf("libcore.so", ("core",)),
        "app/libunused.so": elf("libunused.so", ("unused",)),
    }
    return make_wheel(folder, files, tag=LINUX, requires=requires)


def without_failures(faults):
    return [(fault.kind, fault.member, fault.name) for fault in faults]


def test_a_moved_library_is_the_only_change_and_record_is_true(tmp_path):
    wheel = make_wheel(tmp_path / "sound", app(core_dll=core()))
    fault = Fault(Kind.LIBRARY_MOVED, PIN, "app/core.dll", becomes="app/elsewhere/core.dll")

    expected = members(wheel)
    expected["app/elsewhere/core.dll"] = expected.pop("app/core.dll")
    del expected["app-1.0.dist-info/RECORD"]
    files = members(plant(fault, wheel, tmp_path))
    rows = csv.reader(files.pop("app-1.0.dist-info/RECORD").decode().splitlines())

    assert files == expected
    recorded = {path: digest for path, digest, _ in rows if digest}
    assert recorded == {path: record_hash(content) for path, content in files.items()}


def test_a_requirement_is_dropped_in_every_spelling_and_only_from_the_headers(tmp_path):
    requires = ["My_Dep>=1; os_name == 'nt'", "my-dep-extras", "my.dep\n  >=2"]
    wheel = make_wheel(tmp_path / "sound", {}, requires=requires, headers="\nRequires-Dist: my-dep is prose\n")

    broken = plant(Fault(Kind.REQUIREMENT_DROPPED, PIN, name="my-dep"), wheel, tmp_path)

    assert required_projects(wheel) == {"my-dep", "my-dep-extras"}
    assert members(broken)["app-1.0.dist-info/METADATA"].endswith(
        b"Version: 1.0\nRequires-Dist: my-dep-extras\n\nRequires-Dist: my-dep is prose\n"
    )


@pytest.mark.parametrize(
    "fault",
    [
        Fault(Kind.LIBRARY_LEFT_OUT, PIN, "app/absent.dll"),
        Fault(Kind.EXPORT_RENAMED, PIN, "app/core.dll", "absent", "absenu"),
        Fault(Kind.EXPORT_RENAMED, PIN, "app/core.dll", "core", "longer"),
        Fault(Kind.REQUIREMENT_DROPPED, PIN, name="absent"),
    ],
)
def test_a_fault_that_does_not_fit_the_wheel_is_refused(tmp_path, fault):
    wheel = make_wheel(tmp_path / "sound", app(core_dll=core()))
    with pytest.raises(AgreementError):
        plant(fault, wheel, tmp_path)


def test_a_new_name_keeps_its_place_among_the_exports():
    symbols = Symbols(exports=dict.fromkeys(["open1", "open2", "read", "read_all", "quiz"], 0))
    new_names = {export: new_name_for(export, symbols) for export in symbols.exports}
    assert new_names == {"open1": None, "open2": "open3", "read": None, "read_all": "read_alm", "quiz": None}


def test_exports_that_share_their_bytes_are_not_renamed():
    library = elf("libdb.so", ("db_open", "open", "db_close"))
    separate = read_symbols(library).exports
    # lld stores each name apart, so "open" is pointed at the tail of "db_open" here, as GNU ld would do it.
    table = ELFFile(io.BytesIO(library)).get_section_by_name(".dynsym")
    number = [symbol.name for symbol in table.iter_symbols()].index("open")
    tail = table.get_symbol_by_name("db_open")[0]["st_name"] + len("db_")
    merged = bytearray(library)
    struct.pack_into("<I", merged, table["sh_offset"] + number * table["sh_entsize"], tail)

    assert set(separate) == {"db_open", "open", "db_close"}
    assert set(read_symbols(bytes(merged)).exports) == {"db_close"}


def test_recording_on_linux_keeps_the_faults_that_break_the_code(linux, index, tmp_path):
    linux_app(index, "import needed\n" + IMPORTS_EXT, requires=["needed", "unused"])
    for name in ("needed", "unused"):
        make_wheel(index, {f"{name}.py": ""}, name=name, tag="py3-none-any")

    entry = recording.record(LinuxMachine(tmp_path), System.LINUX, "app", "import app", [])

    assert entry.pins == [PIN, "needed==1.0", "unused==1.0"]
    assert without_failures(entry.faults) == [
        (Kind.LIBRARY_LEFT_OUT, "app/libcore.so", ""),
        (Kind.EXTENSION_LEFT_OUT, "app/_ext.abi3.so", ""),
        (Kind.LIBRARY_MOVED, "app/libcore.so", ""),
        (Kind.EXPORT_RENAMED, "app/libcore.so", "core"),
        (Kind.REQUIREMENT_DROPPED, "", "needed"),
    ]
    assert entry.faults[3].failure == "ImportError: app/_ext.abi3.so: undefined symbol: core"

    (tmp_path / "list.json").write_text(f"[{to_json(entry)}]")
    assert read_list(tmp_path / "list.json") == [entry]


def test_recording_on_windows_follows_ctypes(windows, index, tmp_path):
    init = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'core.dll')).core()\n"
    make_wheel(index, {"app/__init__.py": init, "app/core.dll": core()})

    entry = recording.record(WindowsMachine(tmp_path), System.WINDOWS, "app", "import app", [])

    assert without_failures(entry.faults) == [
        (Kind.LIBRARY_LEFT_OUT, "app/core.dll", ""),
        (Kind.LIBRARY_MOVED, "app/core.dll", ""),
        (Kind.EXPORT_RENAMED, "app/core.dll", "core"),
    ]
    assert entry.faults[2].failure == "AttributeError: function 'core' not found"


def test_a_package_that_fails_as_published_is_not_recorded(linux, tmp_path):
    wheel = linux_app(tmp_path / "sound", "raise RuntimeError('never worked')")
    with pytest.raises(AgreementError, match="never worked"):
        LinuxMachine(tmp_path).observe([wheel], "import app")


def test_a_wheel_may_list_the_folders_of_its_data(linux, tmp_path):
    files = {"app-1.0.data/": "", "app-1.0.data/data/": "", "app-1.0.data/data/note.txt": "installed"}
    wheel = make_wheel(tmp_path / "sound", files, tag=LINUX)
    run = LinuxMachine(tmp_path).run([wheel], "import sys; print(open(sys.prefix + '/note.txt').read())")
    assert run.output == "installed\n"


def test_data_reaches_site_packages_on_windows_in_any_case(windows, tmp_path):
    files = {"app/__init__.py": "", "app-1.0.data/data/lib/site-packages/app/part.py": ""}
    run = WindowsMachine(tmp_path).run([make_wheel(tmp_path / "sound", files)], "import app.part")
    assert run.succeeded, run.output


def test_the_command_counts_a_caught_fault_and_names_a_miss(cache, tmp_path, capsys):
    linux_app(cache / "linux-3.11")
    faults = [Fault(Kind.LIBRARY_LEFT_OUT, PIN, member) for member in ("app/libcore.so", "app/libunused.so")]
    entry = Entry(System.LINUX, "3.11", [PIN], "import app", faults=faults)
    (tmp_path / "list.json").write_text(f"[{to_json(entry)}]")

    main(["list.json", "--reports", "reports"])

    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "linux-app: library left out: app/libunused.so: missed"
    assert "| as published | 1 | 1 | 0 | 0 |" in lines
    assert "| library left out | 2 | 1 | 0 | 1 |" in lines
    [report] = (tmp_path / "reports").iterdir()
    assert report.name == "linux-app-2.json"
    assert json.loads(report.read_bytes())["targets"]


def test_only_a_new_complaint_counts():
    old = Complaint("missing-library", "libGL.so.1")
    assert Audit({old}, "").verdict_without({old}) is Verdict.OK
    assert Audit({old, Complaint("unproven", None)}, "").verdict_without({old}) is Verdict.UNPROVEN
    assert Audit({old, Complaint("missing-library", "libz.so.1")}, "").verdict_without({old}) is Verdict.ERROR


def test_an_audit_without_a_report_is_wrong_whether_or_not_there_is_a_fault():
    entry = Entry(System.LINUX, "3.11", [PIN], "import app")
    verdict = Audit(None, "Traceback").verdict_without(set())
    fault = Fault(Kind.EXTENSION_LEFT_OUT, PIN, "app/_ext.abi3.so")

    lines = table([Result(entry, None, verdict, ""), Result(entry, fault, verdict, "")]).splitlines()

    assert "| as published | 1 | 0 | 0 | 1 |" in lines
    assert "| all faults | 1 | 0 | 0 | 1 |" in lines


@pytest.mark.parametrize("content", ["", "[1]", '[{"system": "linux"}]', '[{"system": "plan9"}]'])
def test_a_bad_list_gets_a_message(tmp_path, content):
    (tmp_path / "list.json").write_text(content)
    with pytest.raises(SystemExit, match=r"cannot read the list list\.json"):
        main(["list.json"])


def test_no_held_out_project_is_in_the_development_list():
    held_out = {project_of(entry.pins[0]) for entry in read_list(HELD_OUT)}
    # A dependency counts too, since the audit reads its code.
    development = set()
    for entry in read_list(DEVELOPMENT):
        development.update(project_of(pin) for pin in entry.pins)

    assert held_out
    assert development
    assert held_out & development == set()


def test_the_held_out_list_has_several_faults_of_each_kind():
    counts = Counter()
    for entry in read_list(HELD_OUT):
        counts.update(fault.kind for fault in entry.faults)
    assert [kind for kind in Kind if counts[kind] < 5] == []
