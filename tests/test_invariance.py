"""A change that Python does not notice must not change the verdict. Each one is tried on every snippet."""

import re

import pytest

from tests.support.wheels import IMPORTS_EXT, WINDOWS, app, core
from tests.test_python_faults import FAULTS, HEAD, SOUND

SNIPPETS = {name: case[:2] for name, case in (FAULTS | SOUND).items()}
# Each function mentions names that the snippets define, and the words that tracing starts from.
PADDING = "".join(
    f"def unused{n}(x, start, fetch):\n    import sys\n"
    f"    return x.load(sys.path), x.require(), x.bind, start(), fetch(), x.CDLL, '{'x' * 8000}'\n"
    for n in range(40)
)
NEWER_SYNTAX = "".join(f"type Pair{n}[T] = tuple[T, T]\ndef first{n}[T](x: T) -> T: return x\n" for n in range(25))


def package(code, files):
    return app(f"{HEAD}{IMPORTS_EXT}{code}\n", core_dll=core(), **files)


def with_sources(files, change):
    return {name: change(data) if name.endswith(".py") else data for name, data in files.items()}


def moved(files):
    init = f"{IMPORTS_EXT}from . import moved\n"
    return files | {"app/__init__.py": init, "app/moved.py": files["app/__init__.py"]}


def renamed(files):
    files = with_sources(files, lambda code: re.sub(r"\bapp\b", "demo", code))
    return {name.replace("app/", "demo/"): data for name, data in files.items()}


def with_unused_file(files):
    return files | {"app/unused.py": PADDING}


def with_long_files(files):
    return with_sources(files, lambda code: f"FILLER = '{'x' * 100_000}'\n\n" * 11 + code)


def with_comments(files):
    comment = "# from . import _ext, _gone; ctypes.CDLL('gone.dll'); start(); raise ImportError\n"
    return with_sources(files, lambda code: comment + code) | {f"app/{name}.py": comment for name in "abcd"}


def with_newer_syntax(files):
    return with_sources(files, lambda code: NEWER_SYNTAX + code)


CHANGES = [moved, renamed, with_unused_file, with_long_files, with_comments, with_newer_syntax]


def verdict(project, files, tag=WINDOWS, **options):
    findings = project.audit(project.wheel(files, tag=tag), **options).findings
    # A wheel for any platform that holds a Windows extension is rightly told so.
    return sorted((f.severity, f.code) for f in findings if f.code != "wrong-tag")


@pytest.mark.parametrize("name", SNIPPETS)
def test_a_change_that_python_does_not_notice_changes_no_verdict(project, name):
    files = package(*SNIPPETS[name])
    expected = verdict(project, files)
    verdicts = {change.__name__: verdict(project, change(files)) for change in CHANGES}
    verdicts["tagged any"] = verdict(project, files, "py3-none-any", platform=["win_amd64"], python_version="3.12")
    assert {change: found for change, found in verdicts.items() if found != expected} == {}
