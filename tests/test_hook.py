import ast

import pytest

from wheelcheck.machine.distribution import File
from wheelcheck.repairs.plan import Hook
from wheelcheck.repairs.python_patch import insert, patch_text
from wheelcheck.target.target import Target

PATCH = "patched = 1\n"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (b"", b"patched = 1\n"),
        (b"x = 1", b"patched = 1\nx = 1"),
        (b"# only a comment", b"# only a comment\npatched = 1\n"),
        (b"#!python\n# coding: latin-1\nx = '\xe9'\n", b"#!python\n# coding: latin-1\npatched = 1\nx = '\xe9'\n"),
        (b'"""Doc."""', b'"""Doc."""\npatched = 1\n'),
        (b'("a"\n "b")  # c\r\nx = 1', b'("a"\n "b")  # c\r\npatched = 1\nx = 1'),
        (b'"a".join([])\n', b'patched = 1\n"a".join([])\n'),
        (b'\xef\xbb\xbf"\xc3\xb6"; x = 1\r\n', b'\xef\xbb\xbf"\xc3\xb6";\r\npatched = 1\r\nx = 1\r\n'),
        (
            b"from __future__ import (\n  annotations,\n)\nfrom a import b\n",
            b"from __future__ import (\n  annotations,\n)\npatched = 1\nfrom a import b\n",
        ),
        (b"from __future__ import division;\nx = 1\n", b"from __future__ import division;\npatched = 1\nx = 1\n"),
        (b'"d"\r@deco\rdef f(): pass\r', b'"d"\rpatched = 1\r@deco\rdef f(): pass\r'),
        (b"type X[T] = $\n", b"patched = 1\ntype X[T] = $\n"),
    ],
)
def test_every_other_byte_stays(source, expected):
    assert insert(source, PATCH, at_markers=False) == expected


def test_a_name_from_a_wheel_stays_a_string():
    name = "lib'); import os; os.system('x') #\n\u202e/a.dll"
    hook = Hook()
    hook.folders[File(name, "site", name, None, b"")] = "a reason"
    tree = ast.parse(patch_text(Target("win", "x86_64", "win_amd64", None, (3, 12)), "app/__init__.py", hook))
    assert name in [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    assert "system" not in [node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
