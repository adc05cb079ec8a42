"""However a dependency spells an import, following it without parsing gives the verdict that parsing gives."""

import ast

import pytest

from tests.support.wheels import IMPORTS_EXT, app, ext
from wheelcheck.pysource.definitions import LOADS, references

SPELLINGS = {
    "plain": "from .sub import start",
    "continued before import": "from base.sub \\\n    import start",
    "continued after import": "from base.sub import\\\n start",
    "continued after from": "from \\\n base.sub import start",
    "continued in a list": "import os, \\\n    base.sub.start",
    "continued after as": "from .sub import start as\\\n s",
    "tabs": "from\tbase.sub\timport\tstart",
    "no space after from": "from.sub import start",
    "no space after import": "from .sub import(start)",
    "star without a space": "from .sub.start import*",
    "spaced dots": "import base . sub . start",
    "after a semicolon": "import os; import base.sub.start",
    "after a list of two lines": "x = [\n1]; from .sub import start",
    "after a colon": "if True: from .sub import start",
    "after a form feed": "\ffrom .sub import start",
    "after a bracket in a comment": "from .sub import (  # a (b)\n start,\n)",
    "before a backslash in a comment": "from .sub import start  # \\",
    "not ASCII": "from .süb import start",
    "between quoted quotes": 'x = \'"""\'\nfrom .sub import start\ny = \'"""\'',
    "after quotes in a comment": '# say """ here\nfrom .sub import start',
    "after an escaped quote": 'x = """a\\""" b"""\nfrom .sub import start',
    "in a class": "class A:\n    from .sub import start",
    "in a match": "match 1:\n    case 1:\n        from .sub import start",
    "in a called function": "def begin():\n    from .sub import start\nbegin()",
    "in a function whose result is kept": "def begin():\n    from .sub import start\n    return 1\nREADY = begin()",
    "in a function that a block calls": "def begin():\n    import base.sub.start\nif True:\n    begin()",
}


def verdict(project, code):
    files = {"base/__init__.py": "from . import middle", "base/middle.py": code + "\n", "base/_ext.pyd": ext()}
    for folder in ("sub", "süb"):
        files |= {f"base/{folder}/__init__.py": "", f"base/{folder}/start.py": "from .. import _ext"}
    project.dependency(files)
    subject = app("import base\n" + IMPORTS_EXT) | {"app/_ext.pyd": ext({})}
    return project.verdict(project.wheel(subject, requires=["base"]))


@pytest.mark.parametrize("code", SPELLINGS.values(), ids=SPELLINGS)
def test_an_import_is_followed(project, code):
    assert verdict(project, code) == ["error missing-library core.dll"]


@pytest.mark.parametrize(
    "code",
    ['"""Use it so:\n\nfrom .sub import start\n"""', "def later():\n    from .sub import start"],
    ids=["in a docstring", "in a function that nothing calls"],
)
def test_an_import_that_does_not_run_is_not(project, code):
    assert verdict(project, code) == []


@pytest.mark.parametrize(("name", "may_load"), [("kind", True), ("'c_%s' % kind", False), ("f'c_{kind}'", False)])
def test_a_computed_name_in_ctypes_may_be_a_loader_unless_it_is_a_type(name, may_load):
    assert (LOADS in references([ast.parse(f"getattr(ctypes, {name})")])) == may_load
