"""uv.toml and [tool.uv]. Where uv is installed, it must choose the same version."""

import base64
import importlib.util
import os
from pathlib import Path

import pytest

import wheelcheck
from tests.conftest import tool
from tests.support.index import Index
from tests.support.wheels import app, core, make_wheel

PURE = "py3-none-any"
PROJECT = '[project]\nname = "app"\nversion = "1.0"\ndependencies = ["base"]\n'
PRIVATE = '[[tool.uv.index]]\nname = "corp"\nurl = "{private}"\n'
PUBLIC = '[[tool.uv.index]]\nurl = "{public}"\ndefault = true\n'
EXPLICIT = PRIVATE + "explicit = true\n" + PUBLIC + "[tool.uv.sources]\n"


@pytest.fixture
def indexes(monkeypatch):
    """The private index has base 1.0, and the public one has 2.0."""
    monkeypatch.delenv("PIP_NO_INDEX")
    make_wheel("private", {}, "base", "1.0", PURE)
    make_wheel("public", {}, "base", "2.0", PURE)
    with Index(Path("private")) as private, Index(Path("public")) as public:
        Path("pip.conf").write_text(f"[global]\nindex-url = {public.url}\n")
        monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
        yield private, public


def write(files, indexes):
    private, public = indexes
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text.replace("{private}", private.url).replace("{public}", public.url))


def audit(**options):
    wheel = make_wheel("dist", app(core_dll=core()), requires=["base"], headers="Provides-Extra: gpu\n")
    return wheelcheck.audit(wheel, wheelcheck.Environment(**options))


def taken(report):
    (target,) = report.targets
    return target.error or " ".join(package.version for package in target.environment)


def bare(text):
    return text.replace("tool.uv.", "")


SETTINGS = {
    "an index comes first": ({"pyproject.toml": PROJECT + PUBLIC + PRIVATE}, "1.0"),
    "a default index": ({"pyproject.toml": PROJECT + PRIVATE + "default = true"}, "1.0"),
    "an explicit index alone": ({"pyproject.toml": PROJECT + EXPLICIT}, "2.0"),
    "a source": ({"pyproject.toml": PROJECT + EXPLICIT + 'Base = { index = "corp" }'}, "1.0"),
    "a source for this system": (
        {"pyproject.toml": PROJECT + EXPLICIT + "base = [{ index = 'corp', marker = \"sys_platform == 'win32'\" }]"},
        "1.0",
    ),
    "a source for another system": (
        {"pyproject.toml": PROJECT + EXPLICIT + "base = [{ index = 'corp', marker = \"sys_platform == 'linux'\" }]"},
        "2.0",
    ),
    "a wheel as a source": (
        {"pyproject.toml": PROJECT + EXPLICIT + f"base = {{ path = 'private/base-1.0-{PURE}.whl' }}"},
        "1.0",
    ),
    "indexes that compete": (
        {"pyproject.toml": PROJECT + '[tool.uv]\nindex-strategy = "unsafe-best-match"\n' + PRIVATE + PUBLIC},
        "2.0",
    ),
    "a flat index": (
        {"pyproject.toml": PROJECT + PUBLIC + '[[tool.uv.index]]\nurl = "./private"\nformat = "flat"'},
        "1.0",
    ),
    "the pip table": (
        {"pyproject.toml": PROJECT + '[tool.uv]\nindex-url = "{public}"\n[tool.uv.pip]\nindex-url = "{private}"'},
        "1.0",
    ),
    "find-links": ({"pyproject.toml": PROJECT, "uv.toml": 'no-index = true\nfind-links = ["private"]'}, "1.0"),
    "uv.toml wins": ({"pyproject.toml": PROJECT + PUBLIC, "uv.toml": bare(PRIVATE) + "default = true"}, "1.0"),
    "the user's file adds": ({"pyproject.toml": PROJECT + PUBLIC, "user/uv/uv.toml": bare(PRIVATE)}, "1.0"),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_the_version_is_the_one_that_uv_takes(indexes, name):
    files, expected = SETTINGS[name]
    write(files, indexes)
    assert taken(audit()) == expected
    if importlib.util.find_spec("uv"):
        done = tool("uv", "pip", "compile", "pyproject.toml", "--no-cache", "--python-platform", "windows")
        assert f"base=={expected}" in done.stdout or f"base-{expected}-" in done.stdout, done.stderr


def test_a_private_name_never_reaches_the_default_index(indexes, monkeypatch):
    private, public = indexes
    write({"pyproject.toml": EXPLICIT + 'base = { index = "corp" }'}, indexes)
    private.authorization = "Basic " + base64.b64encode(b"me:s3cret").decode()
    monkeypatch.setenv("UV_INDEX_CORP_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_CORP_PASSWORD", "s3cret")
    report = audit()
    assert taken(report) == "1.0"
    assert "pyproject.toml" in report.notes[0] and "s3cret" not in wheelcheck.render(report, "json")
    Path(f"private/base-1.0-{PURE}.whl").unlink()
    assert audit().targets[0].findings[0].code == "unresolvable-dependency"
    assert public.requests == []


def test_a_member_has_its_workspaces_sources(indexes):
    root = EXPLICIT + 'base = { index = "corp" }\n[tool.uv.workspace]\nmembers = ["packages/*"]'
    write({"pyproject.toml": root, "packages/app/pyproject.toml": PROJECT, "other/pyproject.toml": PROJECT}, indexes)
    assert taken(audit(project="packages/app")) == "1.0"
    assert taken(audit(project="other")) == "2.0"


@pytest.mark.skipif(os.name == "nt" or os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_file_further_up_is_refused(indexes):
    write({"uv.toml": bare(PRIVATE), "app/pyproject.toml": PROJECT}, indexes)
    os.chown("uv.toml", 12345, 12345)
    assert "belongs to another user" in taken(audit(project="app"))
    assert indexes[0].requests == []


def test_a_source_for_an_extra(indexes):
    write({"pyproject.toml": EXPLICIT + 'base = [{ index = "corp", extra = "gpu" }]'}, indexes)
    assert (taken(audit()), taken(audit(extra=["gpu"]))) == ("2.0", "1.0")


def test_source_code_is_not_built_and_a_note_says_so(indexes):
    write({"pyproject.toml": "[tool.uv.sources]\nbase = { workspace = true }"}, indexes)
    report = audit()
    assert taken(report) == "2.0" and "only its source" in report.notes[0]


def test_uvs_variables_choose_the_files(indexes, monkeypatch):
    write({"pyproject.toml": PRIVATE, "other.toml": bare(PRIVATE)}, indexes)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    assert taken(audit()) == "2.0"
    monkeypatch.setenv("UV_CONFIG_FILE", "other.toml")
    assert taken(audit()) == "1.0"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[tool.uv", "not valid TOML"),
        ("[tool.uv]\nindex = 3", "index must be a table"),
        ("[[tool.uv.index]]\nname = 'corp'", "has no url"),
        ("[tool.uv.sources]\nbase = { index = 'corp' }", "names the index corp"),
        (EXPLICIT + "base = { index = 'corp', marker = 'on linux' }", "invalid marker"),
    ],
)
def test_a_faulty_setting_is_named(indexes, text, cause):
    write({"pyproject.toml": text}, indexes)
    assert cause in taken(audit())
