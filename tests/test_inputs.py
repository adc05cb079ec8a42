"""What a call names, where it writes, and how wheels that are audited together get on."""

import os
import threading
from pathlib import Path

import pytest

import wheelcheck
from tests.support.native import pe
from tests.support.wheels import app, core, make_wheel
from wheelcheck.checks import siblings
from wheelcheck.context.resources import Resources
from wheelcheck.storage import check_output, write_output
from wheelcheck.wheelfile.source import MAX_OPEN_FILES, LocalFile

SOUND = app(core_dll=core())
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs links and named pipes")


def named(name, files):
    return make_wheel("dist", {path.replace("app", name): data for path, data in files.items()}, name)


@pytest.mark.parametrize("pattern", ["job [1]/*", "job [1]/**", "job [1]/*/"])
def test_a_glob_takes_the_wheels_of_the_folders_that_it_matches(pattern):
    make_wheel("job [1]/sound", SOUND, "good")
    make_wheel("job [1]/broken/wheelhouse", app())
    Path("job [1]/logs").mkdir()
    report = wheelcheck.audit(pattern)
    assert [(Path(t.path).name[:3], t.ok) for t in report.targets if not t.skipped] == [("app", False), ("goo", True)]
    assert report.exit_code == 1


def test_a_run_needs_a_wheel():
    Path("source").mkdir()
    Path("source/app-1.0.tar.gz").touch()
    for targets in ("source", "source/*", "sou*", "source/app-1.0.tar.gz", []):
        assert wheelcheck.audit(targets).exit_code == 2
    assert wheelcheck.audit(["source", make_wheel("dist", SOUND)]).exit_code == 0


@pytest.mark.parametrize("ending", [" (1).whl", "(1).whl", " copy.whl", " - Copy.whl", "-1.whl", ".whl.zip"])
def test_a_name_that_no_installer_takes(ending):
    wheel = make_wheel("dist", SOUND)
    renamed = wheel.rename(wheel.with_name(wheel.stem + ending))
    make_wheel("dist", SOUND, "good")
    report = wheelcheck.audit("dist")
    assert report.exit_code == 2
    assert renamed.name in report.targets[0].error


def test_open_files_stay_bounded(tmp_path):
    paths = [tmp_path / str(n) for n in range(3 * MAX_OPEN_FILES)]
    for path in paths:
        path.write_text(path.name)
    sources = [LocalFile(path) for path in paths]
    assert [source.read(0, 9) for source in sources * 2] == [path.name.encode() for path in paths * 2]
    assert sum(source._file is not None for source in sources) == MAX_OPEN_FILES
    paths[0].write_text("another")
    with pytest.raises(wheelcheck.InputError, match="changed while"):
        sources[0].read(0, 9)
    for source in sources:
        source.close()


@pytest.mark.parametrize(
    ("options", "variables", "words"),
    [
        ({"find_links": ["typo"]}, {}, "typo"),
        ({"index_url": "example.invalid/simple"}, {}, "https://"),
        ({"index_url": "https://me:se/cret@example.invalid/simple"}, {}, "%2F"),
        ({"platform": ["windows"]}, {}, "platform tag"),
        ({"exclude_newer": "soon"}, {}, "not a date"),
        ({"constraint": ["absent.txt"]}, {}, "absent.txt"),
        ({"find_links": ["."]}, {"PIP_RETRIES": "-1"}, "PIP_RETRIES"),
        ({}, {"WHEELCHECK_CACHE_LIMIT": "lots"}, "not a size"),
    ],
)
def test_settings_are_checked_before_the_work(monkeypatch, options, variables, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(wheelcheck.WheelcheckError, match=words) as caught:
        wheelcheck.audit(make_wheel("dist", SOUND), wheelcheck.Environment(**options))
    assert "cret" not in str(caught.value)


@posix_only
def test_output_goes_through_links_pipes_and_descriptors(tmp_path):
    (tmp_path / "link").symlink_to("reports/today")
    write_output(tmp_path / "link", b"one")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "reports/today").read_bytes() == b"one"
    os.mkfifo(pipe := tmp_path / "pipe")
    (writer := threading.Thread(target=write_output, args=(pipe, b"two"))).start()
    assert pipe.read_bytes() == b"two" and pipe.is_fifo()
    writer.join()
    with (tmp_path / "reports/today").open("ab") as log:
        write_output(Path(f"/dev/fd/{log.fileno()}"), b"three")
    assert (tmp_path / "link").read_bytes() == b"onethree"
    for path in (tmp_path, tmp_path / "link/below"):
        with pytest.raises(wheelcheck.InputError, match="folder"):
            check_output(path)


def test_a_sibling_with_bad_metadata_fails_alone():
    named("good", SOUND)
    make_wheel("dist", SOUND, requires=["base => 1"])
    assert [target.ok for target in wheelcheck.audit("dist").targets] == [False, True]


def crowd(count):
    """Own builds of core.dll. The last lacks what the others need; one before it is never loaded."""
    for n in range(count):
        named(f"a{n}", app(core_dll=pe("core.dll", ("core", f"own{n}"))))
    other = pe("core.dll", ("other",))
    named("idle", {"app/__init__.py": "", "app/core.dll": other})
    named("odd", app(core_dll=other) | {"app/_ext.pyd": pe("_ext.pyd", (), {"core.dll": ["other"]})})


def test_grouping_siblings_changes_no_verdict(monkeypatch):
    def verdicts():
        return [
            {(f.severity, f.code, f.library, f.symbols) for f in t.findings} for t in wheelcheck.audit("dist").targets
        ]

    crowd(5)
    grouped = verdicts()
    monkeypatch.setattr(siblings, "FEW", 99)
    assert grouped == verdicts()
    assert {code for _, code, _, _ in grouped[0]} == {"name-collision", "missing-symbol"}


def test_replays_grow_with_the_wheels_and_not_with_their_pairs(monkeypatch):
    crowd(20)
    replays, examine = [], Resources.examine
    monkeypatch.setattr(Resources, "examine", lambda *args, **options: replays.append(1) or examine(*args, **options))
    findings = wheelcheck.audit("dist").targets[0].findings
    assert len(replays) <= 5 * 22
    assert any("and 15 more" in text for finding in findings for _, text in finding.details)
