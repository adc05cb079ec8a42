"""The docs' examples run, and the docs name every flag, key and public name."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import wheelcheck
from tests.conftest import ROOT
from tools import findings_page
from wheelcheck.cli import config
from wheelcheck.cli.commands import wheelcheck as root_command

PAGES = [ROOT / "README.md", ROOT / "sample_wheels/README.md", *sorted(ROOT.glob("docs/*.md"))]
TEXT = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", TEXT, re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def checkout(tmp_path):
    shutil.copytree(ROOT / "sample_wheels", tmp_path / "sample_wheels")


@pytest.mark.parametrize("block", blocks("console"), ids=lambda block: block.split("wheelcheck ")[1].split()[0])
def test_console_examples(cli, block):
    command, expected = block.split("\n", 1)
    output = cli(*shlex.split(command.partition("wheelcheck ")[2])).out.replace("\\", "/")
    assert re.fullmatch(
        ".*".join(map(re.escape, expected.replace("\\", "/").strip().split("..."))), output.strip(), re.DOTALL
    ), output


def test_the_python_example(capsys):
    (example,) = blocks("python")
    exec(example, {})
    assert "passes" in capsys.readouterr().out


def test_the_configuration_example():
    loaded = []
    for example in (block for block in blocks("toml") if "[tool.wheelcheck]" in block):
        Path("pyproject.toml").write_text(example)
        loaded.append(config.load().values)
    assert ["build/bin"] in [values.get("add_path") for values in loaded]


def test_the_findings_page_is_current():
    assert findings_page.PAGE.read_text(encoding="utf-8") == findings_page.page()


def test_every_flag_and_public_name_is_documented():
    commands = (root_command.get_command(None, name) for name in root_command.list_commands(None))
    flags = {flag for command in commands for parameter in command.params for flag in parameter.opts if flag[0] == "-"}
    assert [name for name in (*flags, *wheelcheck.__all__) if not re.search(rf"`{name}[`( ]", TEXT)] == []


def anchors_in(page):
    """Returns the anchors that GitHub makes from the page's headings."""
    anchors = set()
    for heading in re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE):
        words = re.sub(r"[^\w\- ]", "", heading.lower())
        anchors.add(words.replace(" ", "-"))
    return anchors


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"](docs/{page.name}) |" not in readme] == []
