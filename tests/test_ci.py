"""The recipes of docs/ci.md, and the GitHub action."""

import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.support.wheels import app, core
from tests.test_docs import blocks
from wheelcheck.cli.commands import wheelcheck as root_command

BUILDS = {"linux": "cp313-manylinux_x86_64", "macos": "cp313-macosx_arm64", "windows": "cp313-win_amd64"}
MOBILE_BUILDS = {
    "android": "cp313-android_x86_64",
    "ios": "cp313-ios_arm64_iphoneos",
    "pyodide": "cp313-pyodide_wasm32",
}


def settings(platform, text):
    options = pytest.importorskip("cibuildwheel.options")
    Path("pyproject.toml").write_text(text)
    return options.Options(platform, options.CommandLineArguments.defaults(), {}).build_options(
        (BUILDS | MOBILE_BUILDS)[platform]
    )


def flags_of(template):
    """What wheelcheck makes of a command once cibuildwheel has filled it in."""
    words = shlex.split(
        template.format(
            wheel="app.whl", dest_dir="out", delocate_archs="x86_64,arm64", package="my pkg", ldpaths="ndk:omp"
        )
    )
    name, *arguments = words[words.index("wheelcheck") + 1 :]
    return name, root_command.get_command(None, name).make_context(name, arguments).params


@pytest.mark.parametrize("platform", BUILDS)
def test_the_cibuildwheel_recipes_lose_nothing(platform):
    recipes = [block for block in blocks("toml") if "tool.cibuildwheel" in block]
    default, configured = settings(platform, ""), [settings(platform, recipe) for recipe in recipes]
    (audit,) = (one for one in configured if one.audit_command != default.audit_command)
    assert audit.audit_requires == [*default.audit_requires, "WHEELCHECK"]
    assert audit.audit_command[:-1] == default.audit_command and flags_of(audit.audit_command[-1])[0] == "audit"
    assert flags_of(audit.audit_command[-1])[1]["project"] == "my pkg"
    repairs = [flags_of(one.repair_command) for one in configured if one.repair_command != default.repair_command]
    assert repairs
    for name, flags in repairs:
        assert (name, flags["targets"], flags["wheel_dir"]) == ("repair", ("app.whl",), "out")
        assert flags["project"] == "my pkg"
        assert bool(flags["require_archs"]) == ("--require-archs" in default.repair_command)


@pytest.mark.parametrize("platform", MOBILE_BUILDS)
def test_the_recipes_serve_the_mobile_platforms(platform):
    configured = [settings(platform, block) for block in blocks("toml") if "tool.cibuildwheel" in block]
    audits = [command for one in configured for command in one.audit_command if command.startswith("wheelcheck")]
    assert [flags_of(command)[0] for command in audits] == ["audit"]
    repairs = [flags_of(one.repair_command) for one in configured if one.repair_command.startswith("wheelcheck")]
    ldpaths = {"android": ["ndk:omp"], "ios": [], "pyodide": [None]}[platform]
    assert [flags["ldpaths"] for _, flags in repairs] == ldpaths


def test_the_test_command_runs_the_tests_through_verify():
    (recipe,) = [block for block in blocks("toml") if "test-command" in block]
    command = settings("linux", recipe).test_command.replace("{project}", "/my project")
    name, flags = flags_of(command)
    assert (name, flags["targets"], flags["with_"]) == ("verify", ("app.whl",), ("pytest",))
    assert [shlex.split(run) for run in flags["run"]] == [["python", "-m", "pytest", "/my project/tests"]]


@pytest.mark.skipif(sys.platform != "linux", reason="containers are Linux")
def test_the_action_in_a_container(project, tmp_path):
    """This Python stands for one that starts only if it is told where its library is. It installs nothing."""
    python = tmp_path / "tool cache/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(
        f'#!/bin/sh\n[ "$LD_LIBRARY_PATH" = "{python.parents[1]}/lib:/own" ] || exit 127\n'
        f'[ "$3" = pip ] || exec "{sys.executable}" "$@"\n'
        'echo "$PIP_CONSTRAINT,$PIP_NO_DEPS,$PIP_NO_INDEX $*" > pip.log\n'
    )
    python.chmod(0o755)
    # Enough for worker processes to start.
    for minor in range(8, 18):
        project.wheel(app(core_dll=core()), tag=f"cp3{minor}-cp3{minor}-win_amd64", requires=["base"])
    project.dependency({})
    project.dependency({}, version="2.0")
    Path("pins.txt").write_text("base<2")
    script = textwrap.dedent(re.split(r"run: \|\n", (ROOT / "action.yml").read_text())[1])
    variables = {
        **dict.fromkeys(("PYTHON", "SET_UP"), str(python)),
        **dict.fromkeys(("RUNNER_TEMP", "GITHUB_ACTION_PATH"), str(tmp_path)),
        "RUNNER_OS": "Linux",
        "LD_LIBRARY_PATH": "/own",
        "GITHUB_STEP_SUMMARY": "summary.md",
        "WHEELS": "dist\n",
        "PIP_CONSTRAINT": "pins.txt",
        "PIP_NO_DEPS": "1",
        "ARGS": "-f deps --expect 'cp312-win_amd64 cp312-win32'",
    }
    done = subprocess.run(["bash", "-ec", script], env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert "::error title=missing-wheel" in done.stdout and "| **MISSING** |" in Path("summary.md").read_text()
    # The job's constraint holds for the audit, and not for the installation.
    assert "audited with base 1.0" in done.stdout
    assert re.fullmatch(r"/dev/null,,1 .*\[native\]\n", Path("pip.log").read_text())


def test_every_step_is_pinned_to_a_commit():
    for file in ("action.yml", ".github/workflows/test.yml"):
        used = re.findall(r"uses: (\S+)", (ROOT / file).read_text())
        assert used and all(name == "./" or re.search(r"@[0-9a-f]{40}$", name) for name in used)
