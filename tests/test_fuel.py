"""Code that cannot reach the loader is skipped once it grows costly, and that changes no verdict."""

import pytest

from tests.support.wheels import IMPORTS_EXT, app, core
from wheelcheck.interpreter.language.fuel import Fuel
from wheelcheck.replay.replayer import Replayer

HEAD = "import ctypes, os\nHERE = os.path.dirname(__file__)\n"
WORK = "total = 0; " + "total += 1; " * 200
WORKER = f"def work():\n    {WORK}\n    return total\n"
LOAD = "ctypes.CDLL(os.path.join(HERE, name + '.dll'))\n"


@pytest.fixture
def no_allowance(monkeypatch):
    """Makes every statement count as having used up its allowance, so that short code is skipped too."""
    monkeypatch.setattr(Fuel, "is_low", property(lambda fuel: fuel.sparing is not None))


def costly(statement):
    """Returns code that calls a costly function twice. Only the second call, which may be skipped, does `statement`."""
    return f"def change(now):\n    {WORK}\n    if now:\n        {statement}\nchange(False)\nresult = change(True)\n"


# Each changes `name` from "core" to "gone", in code that is skipped at first.
CHANGES = {
    "result": costly("return 'gone'") + "name = result",
    "global": costly("global name; name = 'gone'"),
    "list": "names = ['core']\n" + costly("names.insert(0, 'gone')") + "name = names[0]",
    "dictionary": "names = {1: {2: 'core'}}\n" + costly("alias = names[1]; alias[2] = 'gone'") + "name = names[1][2]",
    "attribute": "class Config:\n    name = 'core'\n" + costly("Config.name = 'gone'") + "name = Config.name",
    "method of an item": "class Config:\n    def set(self):\n        global name\n        name = 'gone'\n"
    "configs = [Config()]\n" + costly("configs[0].set()"),
    "computed name": costly("globals()['na' + 'me'] = 'gone'"),
    "initialiser": f"class Config:\n    name = 'core'\n    def __init__(self):\n        {WORK}\n"
    "        self.name = 'gone'\nConfig()\nname = Config().name",
    "for": "for n in range(100):\n    if n == 99:\n        name = 'gone'",
    "while": "names = ['core']\nwhile len(names) < 100:\n    names.append('gone' * (len(names) == 99))\n"
    "name = names[-1]",
    "environment": costly("os.environ['NAME'] = 'gone'") + "name = os.getenv('NAME', 'core')",
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_value_that_a_load_needs_is_computed_after_all(project, no_allowance, name):
    code = f"{HEAD}name = 'core'\n{CHANGES[name]}\n{LOAD}"
    assert project.verdict(project.wheel(app(code, core_dll=core()))) == ["error missing-library gone.dll"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (costly("ctypes.CDLL(HERE + '/gone.dll')"), "missing-library gone.dll"),
        (costly("from . import _gone"), "missing-module app._gone"),
        (costly("return True") + "if result:\n    from . import _gone", "missing-module app._gone"),
        (costly("return 'app._gone'") + "__import__(result)", "missing-module app._gone"),
        ("found = os.path.exists(HERE + '/gone.dll')\n" + costly("assert found"), "missing-library gone.dll"),
        (
            costly("return HERE + '/gone.dll'") + "if not os.path.exists(result):\n    raise ImportError",
            "missing-library gone.dll",
        ),
        (
            "lib = ctypes.CDLL(HERE + '/core.dll')\n" + costly("return 'gone'") + "getattr(lib, result)",
            "missing-symbol core.dll",
        ),
    ],
    ids=["load", "import", "condition", "module name", "giving up", "file name", "function name"],
)
def test_costly_code_hides_no_fault(project, no_allowance, code, expected):
    wheel = project.wheel(app(f"{HEAD}{IMPORTS_EXT}{code}\n", core_dll=core()))
    assert project.verdict(wheel) == [f"error {expected}"]


@pytest.fixture
def steps(monkeypatch):
    """Counts the interpreter's steps."""
    spent, spend = [], Fuel.spend
    monkeypatch.setattr(Fuel, "spend", lambda fuel, count: spend(fuel, count) or spent.append(count))
    return spent


@pytest.mark.parametrize("code", ["x = [work() for _ in range(60)]", "x = []\nfor n in range(9000):\n    x.append(n)"])
def test_work_that_no_load_needs_takes_few_steps(project, monkeypatch, steps, code):
    wheel = project.wheel(app(f"{HEAD}{WORKER}{code}\nname = 'core'\n{LOAD}", core_dll=core()))
    assert project.verdict(wheel) == []
    usual = sum(steps)
    steps.clear()
    monkeypatch.setattr(Replayer, "exhaustive", True)
    assert project.verdict(wheel) == []
    assert sum(steps) > 5 * usual


def test_errors_that_may_leave_a_plain_context_manager_do_not_pile_up(project):
    code = "import contextlib, zlib\n@contextlib.contextmanager\ndef context():\n    yield\n"
    code += "def check():\n    if zlib.crc32(b''):\n        raise ValueError\n"
    code += "with context():\n" + "    check()\n" * 60 + "    name = 'gone'\n"
    assert project.verdict(project.wheel(app(HEAD + code + LOAD, core_dll=core()))) == [
        "error missing-library gone.dll"
    ]


@pytest.mark.parametrize("rest", ["global name; name = 'gone'", "from . import _gone"])
def test_what_comes_after_the_last_of_the_fuel_is_unproven(project, rest):
    code = f"name = 'core'\ndef start():\n    sum(range(10 ** 9))\n    {rest}\nstart()\n{LOAD}"
    (line,) = project.verdict(project.wheel(app(HEAD + IMPORTS_EXT + code, core_dll=core())))
    assert line.startswith("warning unproven")


# A function that assigns through `globals()` has no footprint, so it cannot be skipped and has to be stopped.
UNSKIPPABLE = "def fill(last):\n    for n in range(9000):\n        globals()['name'] = 'core' if n < 8999 else last\n"


def test_a_statement_that_nothing_needs_is_stopped(project, steps):
    files = app(f"from . import units\n{IMPORTS_EXT}", core_dll=core())
    files["app/units.py"] = f"{UNSKIPPABLE}fill('gone')\nif not name:\n    raise ValueError"
    assert project.verdict(project.wheel(files)) == []
    assert sum(steps) < 9000


def test_a_statement_that_was_stopped_runs_after_all_if_a_load_needs_its_value(project):
    files = app(f"{HEAD}from .units import name\n{LOAD}", core_dll=core(), units_py=f"{UNSKIPPABLE}fill('gone')")
    assert project.verdict(project.wheel(files)) == ["error missing-library gone.dll"]


def test_a_statement_that_calls_an_import_is_not_stopped(project):
    code = f"{UNSKIPPABLE}def start():\n    fill('core')\n    from . import _gone\nstart()"
    files = app(f"from . import units\n{IMPORTS_EXT}", core_dll=core(), units_py=code)
    assert project.verdict(project.wheel(files)) == ["error missing-module app._gone"]
