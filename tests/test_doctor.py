"""`doctor` on programs, and on faults that break several distributions."""

import shutil
import subprocess

import pytest

import wheelcheck
from tests.support.native import pe
from tests.support.wheels import ADDS_LIB, DLLS_ONLY, IMPORTS_EXT, core, core_with_codec, ext, install, make_wheel
from wheelcheck.host.libraries import host_tag


def found(path):
    return [(t.path, t.ok, *(f"{f.code} {f.library}" for f in t.findings)) for t in wheelcheck.doctor(path).targets]


def test_a_program_gets_no_help_from_python(project):
    project.built(
        {"tool.exe": pe("tool.exe", (), {"core.dll": ["core"], "vcruntime140.dll": ["f"]}), "core.dll": core()}
    )
    if shutil.which("vcruntime140.dll"):
        pytest.skip("this machine has the runtime")
    for place in (project.build / "tool.exe", project.build):
        assert found(place) == [(place.name, False, "needs-redistributable vcruntime140.dll")]


@pytest.fixture
def tool(tmp_path, linux):
    """bin/tool, which needs lib/libcore.so."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    for folder, source, flags in (
        ("lib", "int core(void) { return 0; }", ("-shared", "-fPIC", "-o", "lib/libcore.so")),
        (
            "bin",
            "int core(void); int main(void) { return core(); }",
            ("-Llib", "-lcore", "-Wl,-rpath,$ORIGIN/../lib", "-o", "bin/tool"),
        ),
    ):
        (tmp_path / folder).mkdir()
        subprocess.run(["cc", "-xc", "-", *flags], input=source.encode(), check=True)
    return tmp_path / "bin/tool"


def test_a_program_finds_libraries_by_its_run_path(tool, tmp_path):
    assert (found(tool), subprocess.run(tool).returncode) == ([("tool", True)], 0)
    (tmp_path / "lib/libcore.so").unlink()
    assert found(tool) == [("tool", False, "missing-library libcore.so")]
    assert subprocess.run(tool, capture_output=True).returncode == 127


def test_a_distribution_that_holds_only_a_program(tool, tmp_path):
    env, files = tmp_path / "env", {"app-1.0.data/scripts/tool": tool.read_bytes()}
    wheel = make_wheel(tmp_path, files, tag=f"py3-none-{host_tag()}")
    install([wheel], env / "lib/python3.12/site-packages", env, env / "bin")
    assert found(env) == [("app 1.0", False, "missing-library libcore.so")]
    shutil.copy(tmp_path / "lib/libcore.so", env / "lib")
    assert found(env) == [("app 1.0", True), ("unowned files", True)]


@pytest.mark.parametrize(
    ("library", "cause"),
    [(core_with_codec, "missing-library codec.dll"), (lambda: core()[:700], "corrupt-file core.dll")],
)
def test_one_cause_is_told_once_with_whoever_is_to_blame(tmp_path, library, cause):
    env = tmp_path / "env"
    base = make_wheel(tmp_path, {"base/__init__.py": ADDS_LIB, "base/lib/core.dll": library()}, "base", tag=DLLS_ONLY)
    users = [
        make_wheel(
            tmp_path, {f"{n}/__init__.py": "import base\n" + IMPORTS_EXT, f"{n}/_ext.pyd": ext()}, n, requires=["base"]
        )
        for n in ("alpha", "omega")
    ]
    install([base, *users], env / "Lib/site-packages", env, env / "Scripts")
    assert found(env) == [("alpha 1.0", False), ("base 1.0", False, cause), ("omega 1.0", False)]
    alpha, blamed, _ = wheelcheck.doctor(env).targets
    assert "base 1.0" in alpha.notes[0] and {"alpha/_ext.pyd", "omega/_ext.pyd"} <= set(blamed.findings[0].affects)
