"""Source gets the same verdict on every host, whatever its syntax and its length."""

import ast

import pytest

from tests.support.wheels import IMPORTS_EXT, app, core
from wheelcheck.pysource import parsing
from wheelcheck.pysource.lexing import statement_starts
from wheelcheck.pysource.newer_syntax import rewrite

NEWEST = "cp315-cp315-win_amd64"
HEAD = "import ctypes, os\nHERE = os.path.dirname(__file__)\n"
LOAD = "ctypes.CDLL(os.path.join(HERE, name + '.dll'))\n"

# Each sets `name` to "gone".
NEWER = {
    "generic function": "def pick[T: (str, bytes), *Ts, **P = ...](x: T) -> T:\n    T, Ts, P\n    return x\n"
    "name = pick('gone')",
    "generic class": "class Box[\n    T = str,  # any\n](list[T]):\n    kind = T\n    def get[U](self):\n"
    "        return (T, U, 'gone')[2]\nname = Box().get()",
    "alias": "type Tree[T] = list[Tree[T] | Later]; name = 'gone'\nif name: type Leaf = Tree[int] | None",
    "nested quotes": 'row = {"a": "go"}\nname = f"{row["a"]}{f"{"n"}"}" "e"',
    "comment in a field": "name = f'go{\n    'ne'  # it's }\n}'",
    "template": "name = 'go'\nt'{(name := name + 'ne')!r:>{4}}' t'text'",
    "handler list": "try:\n    {}[0]\nexcept OSError, KeyError:\n    name = 'gone'",
    "group handler list": "try:\n    {}[0]\nexcept* OSError, KeyError:\n    name = 'gone'",
    "unpacking": "name = ''.join([*part for part in ('go', 'ne')])",
    "unpacking in a call": "name = ''.join(*part for part in ('go', 'ne'))",
    "unpacking of dictionaries": "name = {**row for row in ({1: 'x'}, {1: 'gone'})}[1]",
    "lazy import": "lazy import os.path as p; lazy from os import sep\nname = p.basename(f'a{sep}gone')",
}


def verdict(project, code, **files):
    return project.verdict(project.wheel(app(code, core_dll=core(), **files), tag=NEWEST))


@pytest.mark.parametrize("name", NEWER)
def test_newer_syntax_is_run(project, name):
    code = HEAD + f"{NEWER[name]}\n" * 30 + LOAD
    (finding,) = project.audit(project.wheel(app(code, core_dll=core()), tag=NEWEST)).findings
    assert (finding.severity, finding.library) == ("error", "gone.dll")
    assert finding.source.line == code.count("\n")


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        ('f"{"a"!r:>{"5"}}|{{}}"', "  'a'|{}"),
        ('f"{ "a" = }{"b"=:>2}{"c"=!s}"', ' "a" = \'a\'"b"= b"c"=c'),
        (r'''"{" rf"\{"\n".join("ab")}" f"\N{BULLET}{1 != 2}"''', "{\\a\nb\N{BULLET}True"),
        ('f"""{"""a\nb"""}\n{(lambda x: x)("}")}"""', "a\nb\n}"),
    ],
)
def test_a_rewritten_f_string_keeps_its_value_and_its_lines(literal, expected):
    text = rewrite(literal).text
    assert eval(text) == expected
    assert text.count("\n") == literal.count("\n")


@pytest.mark.parametrize(
    "code",
    [
        "type = lazy = 1\ntype[0] = type(lazy)\nx: type = 2",
        "from lazy import a\nfrom .lazy import b\nraise lazy from a",
        "f(*a, (b for b in c), **d)\n[*a, *[b for b in c]]\nfor x in (*a, b): pass",
        "try: pass\nexcept (A, B) as c: d, e\nexcept: f, g",
        "'type A = int'  # def f[T]\nf'{a:{b}}'",
    ],
)
def test_older_syntax_is_left_alone(code):
    ast.parse(code)
    assert rewrite(code).text == code


def test_statements_are_found_among_strings_brackets_and_decorators():
    statements = ['a = """\nb\n"""\n', "@c\n@d\ndef e(\nf): pass\n# g\n", 'if f"{"("}":\n  h\nelse: \\\ni\n', "j"]
    text = "".join(statements)
    assert list(statement_starts(text)) == [text.index(statement) for statement in statements[1:]]


@pytest.mark.parametrize("statement", ["lazy from . import _gone", "lazy import app._gone as _gone"])
def test_a_lazy_import_happens_when_its_name_is_read(project, statement):
    assert verdict(project, f"{IMPORTS_EXT}{statement}\n") == []
    assert verdict(project, f"{IMPORTS_EXT}{statement}\n_gone.start()") == ["error missing-module app._gone"]


def test_a_module_that_is_listed_as_lazy_loads_after_the_search_is_prepared(project):
    code = f"__lazy_modules__ = ['app._ext']\n{IMPORTS_EXT}{HEAD}os.add_dll_directory(HERE + '/lib')\nanswer()"
    files = app(code, lib__core_dll=core())
    assert project.verdict(project.wheel(files, tag=NEWEST)) == []
    assert project.verdict(project.wheel(files)) == ["error unreachable-library core.dll"]


def test_invalid_statements_cost_only_themselves(project):
    code = HEAD + "x = $\n" * 50 + f"name = 'gone'\n{LOAD}"
    assert verdict(project, code) == ["error missing-library gone.dll"]


@pytest.mark.parametrize("statement", ["ctypes.CDLL($)", "if $:\n    from . import _gone", "x = ($\nimport app._gone"])
def test_an_invalid_statement_that_could_matter_is_unproven(project, statement):
    (line,) = verdict(project, f"{IMPORTS_EXT}{HEAD}{statement}\n")
    assert line.startswith("warning unproven")


def test_an_invalid_statement_may_have_changed_what_it_assigns(project):
    (line,) = verdict(project, f"{IMPORTS_EXT}{HEAD}name = 'core'\nname += $\n{LOAD}")
    assert line.startswith("warning unproven")


@pytest.mark.parametrize(
    ("fault", "expected"),
    [(f"name = 'gone'\n{LOAD}", "missing-library gone.dll"), ("from . import _gone\n", "missing-module app._gone")],
)
def test_a_fault_is_found_anywhere_in_a_long_module(project, fault, expected):
    padding = "".join(f"TEXT_{n} = '''\n{'x' * 5000}'''\ntype A{n} = int\n" for n in range(250))
    assert len(padding) > parsing.MAX_PARSED_SIZE
    assert verdict(project, HEAD + fault + padding) == [f"error {expected}"]
    (finding,) = project.audit(project.wheel(app(HEAD + padding + fault, core_dll=core()))).findings
    assert f"{finding.code} {finding.library}" == expected
    assert finding.source.line == (HEAD + padding + fault).count("\n")


def test_a_module_that_is_too_long_to_read_is_unproven(project):
    (line,) = verdict(project, "from . import _gone\n#" + "x" * parsing.MAX_SOURCE_SIZE)
    assert line.startswith("warning unproven")
