"""`verify` is not fooled by the libraries of the machine that it runs on."""

from pathlib import Path

import pytest

import wheelcheck
from tests.support import loaders
from tests.support.native import elf
from tests.support.wheels import IMPORTS_EXT, LINUX, app, core

CORE = "libcore.so.1"
BORROWED = "it works here only because this machine has"
QUIET_AUDIT = wheelcheck.Policy(ignore=["missing-library"])


def package(runpath):
    extension = elf("_ext.abi3.so", (), {CORE: ["core"]}, runpath=runpath)
    return {"app/__init__.py": IMPORTS_EXT, "app/_ext.abi3.so": extension}


def sound():
    return package("$ORIGIN") | {f"app/{CORE}": elf(CORE, ("core",))}


def test_a_library_of_the_build_folder_is_no_proof(project, linux):
    project.built({CORE: elf(CORE, ("core",))})
    wheel = project.wheel(package(str(project.build)), tag=LINUX)
    (target,) = wheelcheck.verify(wheel, policy=QUIET_AUDIT).targets
    assert not target.ok and target.runs[0].output == f"{BORROWED} {project.build / CORE}"
    assert wheelcheck.verify(wheel, wheelcheck.Environment(assume=[CORE])).ok


@pytest.mark.parametrize("tag", [LINUX, "py3-none-any"])
def test_what_a_command_opens_in_a_child_process_counts(project, linux, tag):
    project.built({"plugin.so": elf("plugin.so")})
    Path("opens.py").write_text(
        f"import ctypes, _ctypes\n_ctypes.dlclose(ctypes.CDLL('{project.build}/plugin.so')._handle)"
    )
    starts = "python -c 'import subprocess, sys; subprocess.check_call([\"python\", sys.argv[1]])' opens.py"
    standard_library = "python -c 'import ssl, sqlite3, ctypes, lzma, getpass; getpass.getuser()'"
    wheel = project.wheel(sound() if tag == LINUX else {"app.py": ""}, tag=tag)
    (target,) = wheelcheck.verify(wheel, run=[standard_library, starts]).targets
    outcomes = [(run.loaded, run.output) for run in target.runs if run.is_command]
    assert outcomes == [(True, ""), (False, f"{BORROWED} {project.build}/plugin.so")]


def test_commands_run_in_the_venv_and_not_in_the_checkout(project, linux, cli):
    Path("app").mkdir()
    Path("app/__init__.py").write_text("raise SystemExit('the checkout')")
    tool = {"tool.py": "import importlib, sys\ndef main(): assert importlib.import_module(sys.argv[1]).answer() == 2"}
    tool["tool-1.0.dist-info/entry_points.txt"] = "[console_scripts]\ntool = tool:main\n"
    project.dependency(tool, "tool", tag="py3-none-any")
    Path("pyproject.toml").write_text('[tool.wheelcheck]\nrun = ["tool app"]\n')
    wheel = project.wheel(sound(), tag=LINUX)
    done = cli("verify", wheel, "--find-links", "deps", "--with", "tool")
    assert done.status == 0 and "passes  tool app" in done.out
    done = cli("verify", wheel, "--timeout", "5", "--run", "python -c 'raise SystemExit(\"wrong answer\")'")
    assert done.status == 1 and "| wrong answer" in done.out and "the venv has no tool" in done.out
    for command in ("", "python -c 'open", "python a.py && python b.py"):
        assert cli("verify", wheel, "--run", command).status == 2


def test_a_dll_of_the_build_folder_is_no_proof(project, windows, monkeypatch):
    for name, value in loaders.WINE_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    project.built({"core.dll": core()})
    wheel = project.wheel(app(f"import os\nos.add_dll_directory({windows.path(project.build)!r})\n{IMPORTS_EXT}"))
    commands = ["python -c 'import ssl, sqlite3, ctypes'", "python -c 'import app'"]
    (target,) = wheelcheck.verify(wheel, python=windows.python, wine=loaders.WINE, run=commands).targets
    borrowed = (False, f"{BORROWED} {project.build / 'core.dll'}")
    assert [(run.loaded, run.output) for run in target.runs[-3:]] == [borrowed, (True, ""), borrowed]
