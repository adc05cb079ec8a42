import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
from markdown_it import MarkdownIt

from tests.conftest import ROOT
from tests.support.native import pe
from tests.support.wheels import app, core
from wheelcheck.report import FORMATS

HOSTILE = '\x1b[2J\n::error::x ##[y] <img src=x onerror=alert(1)> [a](b) ```"\u202e'


@pytest.fixture
def hostile(project):
    placeholder = "x" * len(HOSTILE.encode())
    extension = pe("_ext.pyd", (), {f"{placeholder}.dll": ["f"]}).replace(placeholder.encode(), HOSTILE.encode())
    return project.wheel(app() | {"app/_ext.pyd": extension})


def test_json_follows_its_schema(project, cli):
    schema = json.loads((ROOT / "src/wheelcheck/report/report.schema.json").read_text())
    project.built({"core.dll": core()})
    wheel = project.wheel(app())
    for arguments in (
        ["audit", "absent.whl", "--expect", "cp313-win32"],
        ["tree"],
        ["repair", "--add-path", "build"],
        ["diff", ROOT / "sample_wheels/dist/sound-1.0-cp39-abi3-win_amd64.whl"],
    ):
        report = cli(*arguments, "--format", "json", wheel).json()
        jsonschema.validate(report, schema)
        assert report["targets"]
        assert all(target.keys() <= schema["$defs"]["target"]["properties"].keys() for target in report["targets"])


def test_sarif(hostile, cli):
    (run,) = cli("audit", "--format", "sarif", hostile).json()["runs"]
    (result,) = run["results"]
    assert result["ruleId"] in [rule["id"] for rule in run["tool"]["driver"]["rules"]]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "app/__init__.py"},
        "region": {"startLine": 1},
    }
    assert "\\[a\\](b)" in result["message"]["text"]


@pytest.mark.parametrize(
    "arguments", [["audit"], ["tree"], ["tree", "--why", "*.dll"], ["repair"], ["tree", "--format", "dot"]]
)
def test_names_stay_text_in_a_terminal(hostile, cli, arguments):
    output = cli(*arguments, hostile).out
    assert "onerror" in output
    assert not re.search(r"[\x1b\u202e]|^\s*::|##\[", output, re.MULTILINE)


@pytest.mark.parametrize("format", ["json", "sarif"])
def test_names_are_no_commands_in_json(hostile, cli, format):
    done = cli("audit", "--format", format, hostile)
    assert "##[" not in done.out and "##[y]" in str(done.json())


def test_names_stay_text_in_a_release(project, hostile, cli):
    extension = pe("_ext.pyd", (), {"x" * 30: ["f"]}).replace(
        b"x" * 30, b"a|b <i> *c* ##[d] www.e.io @f".ljust(30, b".")
    )
    project.wheel({"app/_ext.pyd": extension}, tag="cp313-cp313-win_amd64")
    outputs = {name: cli("audit", "--assume", "a|*", "--format", name, "dist").out for name in FORMATS}
    assert not re.search(r"[\x1b\u202e]|##\[", "".join(outputs.values()))
    for page in (outputs["html"], MarkdownIt().enable("table").render(outputs["markdown"])):
        assert "a|b &lt;i&gt;" in page and not re.search("<(img|i|em|a)[ >]", page)


def test_names_stay_inside_their_quotes_in_dot(hostile, cli):
    graph = cli("tree", "--format", "dot", hostile).out
    assert "onerror" in graph
    assert "onerror" not in re.sub(r'"(\\.|[^"\\])*"', "", graph)


def test_github_gets_one_annotation_and_a_summary(hostile, cli, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    annotation, summary = cli("audit", "--format", "github", hostile).out.splitlines()
    assert re.match(r"::error title=missing-library in app-[^,]*,file=app/__init__.py,line=1::", annotation)
    assert summary == "wheelcheck: 1 error in 1 wheel"
    page = MarkdownIt().render(Path("summary.md").read_text(encoding="utf-8"))
    assert "onerror" in page
    assert set(re.findall(r"<(\w+)", page)) <= {"h2", "h3", "p", "strong", "code", "pre"}


def test_html_in_a_real_browser(hostile, cli, tmp_path):
    assert cli("audit", "--format", "html", "-o", "report.html", hostile).status == 1
    assert not re.search(r"https?:|<script|<link", Path("report.html").read_text())
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("no Chromium on PATH")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-first-run",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        *flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        (tmp_path / "report.html").as_uri(),
    ]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert "<img" not in page and "&lt;img" in page
    assert page.count('<article class="error">') == 1 and page.count("<rect") == 2
