import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import wheelcheck
from tests.conftest import ROOT, tool
from tests.support import loaders
from tests.support.native import elf, pe
from tests.support.wheels import LINUX, app, codec, core, core_with_codec, install, make_wheel
from wheelcheck.cli.commands import wheelcheck as root_command
from wheelcheck.cli.symptoms import SYMPTOMS
from wheelcheck.codes import CODES

SAMPLES = ROOT / "sample_wheels"
FIELD_FAILURES = {
    "plugin": ("sample_framework-2.0", "missing-symbol", "framework.dll"),
    "accelerator": ("sample_tracer", "unreachable-library", "tracer.dll"),
    "intact": ("sample_cut_codec", "corrupt-file", "codec.dll"),
    "late": ("sample_codec", "unreachable-library", "codec.dll"),
}


@pytest.fixture
def broken(project):
    return project.wheel(app())


def test_one_bad_target_does_not_stop_the_others(project, broken, cli):
    project.wheel({"pure.py": ""}, name="pure", tag="py3-none-any")
    project.wheel({}, name="web", tag="cp312-cp312-wasi_0_0_0_wasm32")
    for name in ("app-1.0.tar.gz", "damaged-1.0-py3-none-any.whl"):
        (broken.parent / name).touch()
    done = cli("audit", "--format", "json", "dist/*")
    states = [(Path(t["path"]).name[:3], t["ok"], t["skipped"], "error" in t) for t in done.json()["targets"]]
    assert done.status == 2
    assert states == [
        ("app", False, False, False),
        ("app", True, True, False),
        ("dam", False, False, True),
        ("pur", True, False, False),
        ("web", True, True, False),
    ]


@pytest.mark.parametrize(
    "arguments",
    [["audit"], ["audit", "absent.whl"], ["audit", "--ignore", "mising-library", "."], ["explain", "x"], ["nothing"]],
)
def test_wrong_usage(cli, arguments):
    assert cli(*arguments).status == 2


def test_every_command_has_help(cli):
    for name in root_command.commands or root_command.list_commands(None):
        assert f"wheelcheck {name}" in cli(name, "--help").out
    assert tool("wheelcheck", "--version").stdout == f"wheelcheck {wheelcheck.__version__}\n"


def test_ignore_strict_and_severity(project, broken, cli):
    done = cli("audit", "--ignore", "missing-library:CORE*", "--ignore", "unproven", broken)
    assert done.status == 0 and "unused ignore: unproven" in done.out
    assert cli("audit", "--ignore", "missing-library:other.dll", broken).status == 1
    Path("pyproject.toml").write_text('[tool.wheelcheck]\nseverity = {missing-library = "warning"}')
    assert cli("audit", broken).status == 0
    assert cli("audit", "--strict", broken).status == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_configuration_is_found_upwards_and_its_paths_are_its_own(project, cli, monkeypatch, encoding):
    project.dependency({})
    project.built({"core.dll": core()})
    project.wheel(app(), requires=["base"])
    text = (
        '[tool.wheelcheck]\r\nfind-links = ["deps"]\r\n[tool.wheelcheck.repair]\r\n'
        'add-path = "build"\r\nwheel-dir = "out"'
    )
    Path("pyproject.toml").write_bytes(text.encode(encoding))
    monkeypatch.chdir("dist")
    assert cli("repair", ".").status == 0
    assert len(list((project.root / "out").iterdir())) == 1


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("asume = []", "did you mean assume"),
        ("add-path = []", "tool.wheelcheck.repair"),
        ("strict = 'yes'", "true or false"),
        ("= 1", "TOML"),
    ],
)
def test_bad_configuration(broken, cli, line, words):
    Path("pyproject.toml").write_text(f"[tool.wheelcheck]\n{line}")
    done = cli("audit", broken)
    assert done.status == 2 and "pyproject.toml" in done.err and words in done.err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[wheelcheck]\nstrict = true", "did you mean [tool.wheelcheck]"),
        ("[tools.wheelcheck]\nstrict = true", "did you mean [tool.wheelcheck]"),
        ("[tool.Wheel-Check.repair]\nstrip = true", "did you mean [tool.wheelcheck]"),
        ("[tool.wheelchek]\nstrict = true", "did you mean [tool.wheelcheck]"),
        ("[tool.wheelcheck.window]\nstrict = true", "did you mean windows"),
        ("[tool.wheelcheck.repair.linux]\nstrip = true", "[tool.wheelcheck.linux.repair]"),
        ("[tool.wheelcheck.linux]\nexpect = []", "whole run"),
        ("[tool.wheelcheck]\nlayout = 'flat'", "one of venv"),
    ],
)
def test_a_table_that_would_not_be_read(broken, cli, text, words):
    Path("pyproject.toml").write_text(text)
    done = cli("audit", broken)
    assert done.status == 2 and words in done.err


def test_only_a_chosen_configuration_must_have_the_table(broken, cli):
    Path("pyproject.toml").write_text("[tool.check-wheel-contents]\nignore = 'W002'\n# wheelcheck\n")
    assert cli("audit", broken).status == 1
    done = cli("audit", "--config", "pyproject.toml", broken)
    assert done.status == 2 and "has no [tool.wheelcheck]" in done.err


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("-v -q", "--quiet wins over --verbose"),
        ("--strict --no-strict", "--no-strict wins over --strict"),
        ("--no-strict --strict", "--strict wins over --no-strict"),
        ("--no-cache --cache-dir cache", "--no-cache wins over --cache-dir"),
        ("--index-url deps", "the configured no-index wins over --index-url"),
    ],
)
def test_flags_that_contradict_each_other(broken, cli, flags, said):
    Path("pyproject.toml").write_text("[tool.wheelcheck]\nno-index = true")
    assert cli("audit", *flags.split(), broken).err == f"wheelcheck: {said}\n"


@pytest.mark.parametrize("output", ["", ".", "new/", "file/report.json", "other.whl"])
def test_a_bad_output_is_refused_before_any_work(broken, cli, monkeypatch, output):
    Path("file").touch()
    monkeypatch.setattr("wheelcheck.cli.audit.audit", lambda *_, **__: pytest.fail("the work began"))
    assert cli("audit", "-o", output, broken).status == 2


@pytest.mark.skipif(os.name != "posix", reason="needs links and named pipes")
def test_output_goes_through_links_and_pipes(broken, cli):
    Path("link").symlink_to("report.txt")
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        assert [cli("audit", "-o", name, broken).status for name in ("link", "pipe")] == [1, 1]
        assert pipe.read().decode() == Path("report.txt").read_text() == cli("audit", broken).out
    assert Path("link").is_symlink() and Path("pipe").is_fifo()


@pytest.mark.parametrize(("arguments", "status"), [("audit --assume=core.dll dist", 0), ("explain", 0), ("audit x", 2)])
def test_a_closed_pipe_does_not_change_the_exit_code(broken, arguments, status):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "wheelcheck", *arguments.split()], stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == status


def test_a_long_run_shows_progress_in_a_log(project, cli, monkeypatch):
    monkeypatch.setattr("wheelcheck.cli.progress._SECONDS_OF_SILENCE", 0)
    monkeypatch.setattr("wheelcheck.cli.progress._SECONDS_BETWEEN_LINES", 0)
    for version in ("1", "2"):
        project.wheel(app(), version=version)
    assert (cli("audit", "dist").err, cli("audit", "-q", "dist").err) == ("wheelcheck: 1 of 2 wheels done\n", "")


@pytest.mark.parametrize(
    ("seen", "code", "package"),
    [
        ("126", "missing-library", "PACKAGE"),
        ("-1073741511", "missing-symbol", "PACKAGE"),
        ("exit code 0xC000007B", "wrong-architecture", "PACKAGE"),
        (r'[WinError 126] Error loading "C:\v\Lib\site-packages\torch\lib\shm.dll"', "missing-library", "torch"),
        (
            "DLL load failed while importing _C: Das angegebene Modul wurde nicht gefunden.",
            "missing-library",
            "PACKAGE",
        ),
        ("/v/site-packages/app/_x.so: undefined symbol: _ZN3c104cudaE", "missing-symbol", "app"),
        ("libc.so.6: version `GLIBC_2.34' not found", "platform-too-new", "PACKAGE"),
        ("libcuda.so.1: cannot open shared object file", "needs-driver", "PACKAGE"),
        ("CUDA error: no kernel image is available for execution on the device", "missing-gpu-code", "PACKAGE"),
        ("ModuleNotFoundError: No module named 'app._core'", "missing-module", "app"),
    ],
)
def test_explain_takes_what_a_user_saw(cli, seen, code, package):
    for words in ([seen], seen.split()):
        said = cli("explain", *words).out
        assert re.findall(r"^  (\S+)", said, re.MULTILINE)[0] == code and f"doctor --import {package}\n" in said


def test_explain_names_only_real_codes_and_reads_stdin(cli):
    assert {code for symptom in SYMPTOMS for code in symptom.codes} <= CODES.keys()
    assert (
        "page-size"
        in tool("wheelcheck", "explain", "-", input="ELF load command address/offset not page-aligned").stdout
    )
    assert cli("explain", "it does not work").status == cli("explain", "1260").status == 2


def test_a_baseline_outlives_versions_and_hashes(project, cli):
    def release(version, tag, *libraries):
        extension = pe("_ext.pyd", (), {name: [name[:3]] for name in libraries})
        return make_wheel(
            version, {f"app/_ext.{tag}-win_amd64.pyd": extension}, version=version, tag=f"{tag}-{tag}-win_amd64"
        )

    cli("audit", "--format", "json", "-o", "old.json", release("1.0", "cp311", "core-1.2-0123abcd.dll"))
    Path("old.json").write_bytes(Path("old.json").read_text().encode("utf-16"))
    assert cli("audit", "--baseline", "old.json", release("2.0", "cp312", "core-1.3-4567cdef.dll")).status == 0
    done = cli("audit", "--baseline", "old.json", release("3.0", "cp312", "core-1.3-4567cdef.dll", "new.dll"))
    assert done.status == 1 and "new.dll" in done.out and "core-1.3" not in done.out


def test_colour(broken, cli, monkeypatch):
    assert "\x1b" not in cli("audit", broken).out
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "\x1b[1;31merror" in cli("audit", broken).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in cli("audit", broken).out


def test_output_survives_a_cp1252_console(project):
    wheel = project.wheel({"数据/_ext.pyd": app()["app/_ext.pyd"]})
    done = tool("wheelcheck", "audit", wheel, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, done.stderr) == (1, "") and "\\u6570" in done.stdout


def test_explain_and_completion(cli):
    for code, entry in CODES.items():
        said = " ".join(cli("explain", code).out.split())
        assert said.startswith(f"{entry.severity}[{code}]: ") and "Fix: " in said
    assert "_WHEELCHECK_COMPLETE" in cli("completion", "zsh").out
    env = os.environ | {
        "_WHEELCHECK_COMPLETE": "bash_complete",
        "COMP_WORDS": "wheelcheck explain old",
        "COMP_CWORD": "2",
    }
    assert tool("wheelcheck", env=env).stdout.strip() == "plain,old-runtime"


def test_needed(cli):
    Path("core.dll").write_bytes(core_with_codec())
    assert cli("needed", "core.dll").out == "codec.dll\n"


def test_tree(project, cli):
    wheel = project.wheel(app(core_dll=core_with_codec()))
    assert cli("tree", wheel).out.splitlines()[1:5] == [
        "app/_ext.pyd  [this wheel]",
        "|-- app/core.dll  [this wheel]",
        "|   `-- codec.dll  [missing]",
        "`-- python3.dll  [Python]",
    ]
    why = cli("tree", "--why", "codec", wheel).out
    assert (
        "app/_ext.pyd -> app/core.dll -> codec.dll" in why
        and "searched C:\\Windows\\System32" in why
        and "python3" not in why
    )


def test_diff(project, cli):
    for name in ("base", "more"):
        project.dependency({}, name)
    old = app(core_dll=pe("core.dll", ("core", "?gone@@YAHXZ"), {"old.dll": ["f"]}))
    make_wheel("old", old, requires=["base>=0.1"])
    make_wheel("old", {}, tag="cp312-cp312-win32")
    make_wheel(
        "new",
        app(core_dll=core({"old.dll": ["f"], "msvcp140.dll": ["g"]})),
        version="2.0",
        requires=["base>=1", "more"],
    )
    done = cli("diff", "-f", "deps", "old", "new")
    assert done.status == 1
    for line in (
        "changed requirement base: >=0.1 -> >=1",
        "new requirement more",
        "new library msvcp140.dll",
        "int gone(void)",
        "removed platform win32",
    ):
        assert line in done.out
    assert "error[needs-redistributable]" in done.out and "error[missing-library]" not in done.out
    assert cli("diff", "-f", "deps", "new", "new").status == 0


def test_diff_tells_of_the_errors_that_both_sides_have(cli):
    done = cli("diff", SAMPLES / "release", SAMPLES / "release")
    # The note is wrapped at the terminal's width.
    (note,) = (note for note in " ".join(done.out.split()).split("note: ") if "the old release has too" in note)
    assert done.status == 0 and "[win_arm64]" in note


def test_two_signatures_differ_without_a_demangler(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycxxfilt", None)
    monkeypatch.setitem(sys.modules, "pydemumble", None)
    done = cli("audit", *SAMPLES.glob("dist/plugin-*"), "--no-index", "-f", SAMPLES / "deps")
    wants, has = re.findall(r"^  (?:wants|has) +(.*)", done.out, re.MULTILINE)
    assert wants != has and "hooks" in wants and "hooks" in has


@pytest.mark.parametrize("name", FIELD_FAILURES)
def test_doctor_explains_each_field_failure(cli, tmp_path, name):
    dependency, code, library = FIELD_FAILURES[name]
    env = tmp_path / "env"
    install(
        [*SAMPLES.glob(f"dist/{name}-*"), *SAMPLES.glob(f"deps/{dependency}-*")],
        env / "Lib/site-packages",
        env,
        env / "Scripts",
    )
    done = cli("doctor", "--format", "json", env, "--import", name)
    assert (done.status, [(f["code"], f["library"]) for f in done.json()["targets"][0]["findings"]]) == (
        1,
        [(code, library)],
    )
    assert f"error[{code}]" in cli("doctor", env).out


def test_doctor_checks_record_and_sees_what_conda_adds(project, cli, tmp_path):
    env = tmp_path / "env"
    install([project.wheel(app(core_dll=core_with_codec()))], env / "Lib/site-packages", env, env / "Scripts")
    (env / "Library/bin").mkdir(parents=True)
    (env / "Library/bin/codec.dll").write_bytes(codec())
    assert "unreachable-library" in cli("doctor", env).out
    (env / "conda-meta").mkdir()
    assert cli("doctor", env).status == 0
    (env / "Lib/site-packages/app/core.dll").write_bytes(core())
    assert "pip install --force-reinstall" in cli("doctor", env).out


def test_doctor_on_a_folder_and_on_one_dll(project, cli):
    project.built({"core.dll": core_with_codec(), "other.dll": pe("other.dll", ("f",))})
    assert [cli("doctor", path).status for path in ("build", "build/core.dll", "build/other.dll", "deps")] == [
        1,
        1,
        0,
        2,
    ]
    project.built({"codec.dll": codec()})
    assert cli("doctor", "build/core.dll").status == 0


def test_doctor_on_the_running_environment(cli):
    done = cli("doctor", "--import", "zlib_ng.zlib_ng")
    assert done.status == 0 and "zlib-ng" in done.out


def test_verify_agrees_with_the_audit_on_every_sample(windows, monkeypatch):
    for name, value in loaders.WINE_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    environment = wheelcheck.Environment(find_links=[SAMPLES / "deps"])
    report = wheelcheck.verify(SAMPLES / "dist", environment, python=windows.python, wine=loaders.WINE)
    runs = {run.subject: (run.loaded, run.expected) for target in report.targets for run in target.runs}
    failing = {f"import {name}._native": (False, False) for name in (*FIELD_FAILURES, "forgotten")}
    assert runs == failing | {"import sound._native": (True, True)}


def test_verify_shows_a_disagreement_and_has_a_time_limit(project, linux, cli):
    extension = {"app/_ext.abi3.so": elf("_ext.abi3.so")}
    assert cli("verify", project.wheel(extension, tag=LINUX)).status == 0
    done = cli(
        "verify",
        "--timeout",
        "1",
        project.wheel(extension | {"app/__init__.py": "import time; time.sleep(99)"}, tag=LINUX),
    )
    assert done.status == 1 and "no answer in 1 s" in done.out and "DISAGREES" in done.out
    assert "--python" in cli("verify", project.wheel(app())).out


def test_an_input_is_never_overwritten(project, broken, cli):
    project.built({"core.dll": core()})
    before = broken.read_bytes()
    assert cli("repair", "--add-path", "build", "-w", "dist", broken).status == 2
    assert [path.read_bytes() for path in broken.parent.iterdir()] == [before]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
@pytest.mark.parametrize("blow", ["SIGINT", "SIGTERM", "SIGKILL", "full disk"])
def test_an_interrupted_repair_leaves_no_partial_wheel(project, blow):
    # The retagged wheel has a new name, so it can be written into the input's own folder.
    wheel = project.wheel(
        {"app/_ext.abi3.so": elf("_ext.abi3.so"), "app/data": os.urandom(1 << 20)}, tag="cp39-abi3-linux_x86_64"
    )
    before = wheel.read_bytes()
    stall = "import os, time; os.fsync = lambda _: time.sleep(60)"
    fill = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (99999, 99999))"
    code = (
        f"{fill if blow == 'full disk' else stall}; import signal; signal.signal(2,"
        " signal.default_int_handler); from wheelcheck.cli import run; run()"
    )
    with subprocess.Popen(
        [sys.executable, "-B", "-c", code, "repair", "-w", "dist", wheel],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        while (
            blow != "full disk"
            and process.poll() is None
            and not any(p.stat().st_size > 1 << 19 for p in wheel.parent.glob(".*"))
        ):
            time.sleep(0.01)
        if blow != "full disk":
            process.send_signal(getattr(signal, blow))
        output = process.communicate()[0].decode()
    assert process.returncode == {"SIGKILL": -9, "full disk": 2}.get(blow, 130) and "Traceback" not in output
    assert list(wheel.parent.glob("*.whl" if blow == "SIGKILL" else "*")) == [wheel]
    assert wheel.read_bytes() == before


def test_the_public_names():
    assert all(getattr(wheelcheck, name) for name in wheelcheck.__all__)
    assert json.loads(wheelcheck.render(wheelcheck.Report(()), "json"))["schema"] == 1


def test_a_lone_string_or_path_is_a_list_of_one(project):
    environment = wheelcheck.Environment(platform="win_amd64", find_links=project.deps, no_index=True)
    assert (environment.platform, environment.find_links) == (("win_amd64",), (project.deps,))
    assert wheelcheck.audit(project.wheel(app()), environment, wheelcheck.Policy(ignore="missing-library")).ok
