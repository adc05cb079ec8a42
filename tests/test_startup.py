"""In each snippet, core.dll lies in app/lib, and app/_ext.pyd is imported afterwards."""

import pytest

from tests.support.wheels import DLLS_ONLY, IMPORTS_EXT, app, codec, core, core_with_codec, ext

HEAD = "import ctypes, os, sys\nHERE = os.path.dirname(__file__)\nLIB = os.path.join(HERE, 'lib')\n"
NATIVE = "import zlib\nunknowable = zlib.crc32(b'') == 0\n"
PADDING = {"app/padding.py": "x = 1\n" * 20_000}

REACHES = {
    "pathlib": "from pathlib import Path\nos.add_dll_directory(Path(__file__).resolve().parent / 'lib')",
    "__path__": "os.add_dll_directory(__path__[0] + '\\\\lib')",
    "__spec__": "os.add_dll_directory(f'{os.path.dirname(__spec__.origin)}/lib')",
    "sysconfig": (
        "import sysconfig\nos.add_dll_directory('%s\\\\%s\\\\lib' % (sysconfig.get_path('platlib'), __name__))"
    ),
    "resources": (
        "from importlib import resources\nwith resources.as_file(resources.files('app') / 'lib') as p:\n"
        "    os.add_dll_directory(str(p))"
    ),
    "metadata": (
        "from importlib.metadata import files\n"
        "[os.add_dll_directory(f.locate().parent) for f in files('app') if f.suffix == '.dll']"
    ),
    "inspect": (
        "import inspect\n"
        "os.add_dll_directory(os.path.join(os.path.dirname(inspect.getfile(inspect.currentframe())), 'lib'))"
    ),
    "environment": "os.add_dll_directory(os.environ.get('APP_HOME') or LIB)",
    "data file": (
        "with open(os.path.join(HERE, 'where.txt')) as f:\n    for line in f:\n"
        "        os.add_dll_directory(os.path.join(HERE, line.strip()))"
    ),
    "exec": "scope = {}\nexec('folder = \"lib\"', scope)\nos.add_dll_directory(os.path.join(HERE, scope['folder']))",
    "getattr": "getattr(os, 'add_dll_directory', lambda p: None)(LIB)",
    "partial": "import functools\nfunctools.partial(os.add_dll_directory, LIB)()",
    "map": "list(map(os.add_dll_directory, filter(os.path.isdir, [LIB, LIB + '64'])))",
    "generator": (
        "def folders():\n    yield HERE + '/nowhere'\n    yield LIB\n"
        "os.add_dll_directory(next(f for f in folders() if os.path.exists(f)))"
    ),
    "decorator": "def now(f):\n    f()\n    return f\n@now\ndef setup():\n    os.add_dll_directory(LIB)",
    "cache": "import functools\n@functools.lru_cache(None)\ndef lib():\n    return LIB\nos.add_dll_directory(lib())",
    "closure": (
        "def make():\n    seen = None\n    def add(p):\n        nonlocal seen\n        seen = p\n"
        "    add(LIB)\n    return seen\nos.add_dll_directory(make())"
    ),
    "inheritance": "class A:\n    def __init__(self, p):\n        self.p = p\n    @property\n"
    "    def path(self):\n        return self.p\n"
    "class B(A):\n    def __init__(self):\n        super().__init__(LIB)\nos.add_dll_directory(B().path)",
    "dataclass": (
        "from dataclasses import dataclass\n@dataclass\nclass C:\n    root: str\n    sub: str = 'lib'\n"
        "c = C(HERE)\nos.add_dll_directory(c.root + os.sep + c.sub)"
    ),
    "own context": (
        "class S:\n    def __enter__(self):\n        self.h = os.add_dll_directory(LIB)\n"
        "    def __exit__(self, *e):\n        self.h.close()\nwith S():\n    from . import _ext"
    ),
    "subclass of CDLL": (
        "class L(ctypes.CDLL):\n    def __init__(self):\n        super().__init__(LIB + '/core.dll')\nL()"
    ),
    "regular expression": (
        "import re\nfor name in os.listdir(LIB):\n    if re.match(r'co.*\\.dll$', name):\n"
        "        ctypes.WinDLL(os.path.join(LIB, name))"
    ),
    "scandir": (
        "with os.scandir(HERE) as entries:\n    for e in entries:\n        if e.is_dir():\n"
        "            os.add_dll_directory(e.path)"
    ),
    "chdir": "os.chdir(LIB)\nctypes.CDLL('./core.dll')",
    "find_library": (
        "from ctypes.util import find_library\nos.environ['PATH'] += ';' + LIB\nctypes.CDLL(find_library('core'))"
    ),
    "retry": "try:\n    from . import _ext\nexcept ImportError:\n    os.add_dll_directory(LIB)\n    from . import _ext",
    "retry with PATH": (
        "k = ctypes.windll.kernel32\nif not k.LoadLibraryW('core.dll'):\n    os.environ['PATH'] = LIB\n"
        "    assert k.GetLastError() or 1\n    k.LoadLibraryW('core.dll')"
    ),
    "while": (
        "p = __file__\nwhile not os.path.isdir(os.path.join(p, 'lib')):\n    p = os.path.dirname(p)\n"
        "os.add_dll_directory(os.path.join(p, 'lib'))"
    ),
    "pointer size": "import struct\nos.add_dll_directory({4: HERE, 8: LIB}[struct.calcsize('P')])",
    "both arms": NATIVE + "if unknowable:\n    os.add_dll_directory(LIB)\nelse:\n    os.add_dll_directory(LIB)",
    "other arm raises": NATIVE
    + "if unknowable:\n    folder = LIB\nelse:\n    raise ImportError\nos.add_dll_directory(folder)",
    "unrelated doubt": NATIVE + "if unknowable:\n    os.add_dll_directory(HERE)\nos.add_dll_directory(LIB)",
    "enum": "import enum\nclass OS(enum.Enum):\n    WIN = 'win32'\n    MAC = enum.auto()\n"
    "if OS(sys.platform) is OS.WIN:\n    os.add_dll_directory(LIB)",
    "subclass hook": "class A:\n    def __init_subclass__(cls, folder):\n        os.add_dll_directory(folder)\n"
    "class B(A, folder=LIB):\n    pass",
    "dir": "if 'add_dll_directory' in dir(os):\n    os.add_dll_directory(LIB)",
    "frame": "os.add_dll_directory(os.path.dirname(sys._getframe().f_code.co_filename) + '/lib')",
    "pool": "from concurrent.futures import ThreadPoolExecutor\nwith ThreadPoolExecutor() as pool:\n"
    "    list(pool.map(os.add_dll_directory, [LIB]))",
    "task": "import concurrent.futures\n"
    "concurrent.futures.ThreadPoolExecutor().submit(os.add_dll_directory, LIB).result()",
    "event loop": "import asyncio\nasync def setup():\n    os.add_dll_directory(LIB)\nasyncio.run(setup())",
    "members of an enum": "import enum\nclass Folder(enum.Enum):\n    MAIN = 'lib'\n    def __init__(self, name):\n"
    "        os.add_dll_directory(os.path.join(HERE, name))",
    "class of a module": "import types\nclass M(types.ModuleType):\n    @property\n    def ready(self):\n"
    "        return os.add_dll_directory(LIB)\nsys.modules[__name__].__class__ = M\nsys.modules[__name__].ready",
    "mro": "class A:\n    folder = LIB\nclass B(A):\n    pass\nos.add_dll_directory(B.mro()[1].folder)",
    "suppress on a stack": "import contextlib\nwith contextlib.ExitStack() as s:\n"
    "    s.enter_context(contextlib.suppress(OSError))\n    ctypes.CDLL('turbo.dll')\nos.add_dll_directory(LIB)",
    "stack": "import inspect\ndef caller():\n    return inspect.stack()[1].filename\n"
    "os.add_dll_directory(os.path.dirname(caller()) + '/lib')",
    "imported already": "if sys.modules.get('site'):\n    os.add_dll_directory(LIB)",
    "math": "import math\nif math.floor(math.sqrt(math.pi)) == 1:\n    os.add_dll_directory(LIB)",
    "frame info": "import inspect\n"
    "os.add_dll_directory(os.path.dirname(inspect.getframeinfo(inspect.currentframe()).filename) + '/lib')",
    "not frozen": "import _imp\nif not _imp.is_frozen('__main__'):\n    os.add_dll_directory(LIB)",
    "newer syntax": "type Pair[T] = tuple[T, T]\nos.add_dll_directory(LIB)",
}
MISSES = {
    "nothing": "",
    "PATH": "os.environ['PATH'] = LIB + ';' + os.environ['PATH']",
    "closed": "os.add_dll_directory(LIB).close()",
    "after with": "with os.add_dll_directory(LIB):\n    pass",
    "after a stack": (
        "from contextlib import ExitStack\nwith ExitStack() as s:\n    s.enter_context(os.add_dll_directory(LIB))"
    ),
    "relative": "try:\n    os.add_dll_directory('lib')\nexcept OSError:\n    pass",
    "never called": "def setup(folder):\n    os.add_dll_directory(LIB)",
    "other platform": "if sys.platform.startswith('linux') or os.name == 'posix':\n    os.add_dll_directory(LIB)",
    "old Python": "if sys.version_info < (3, 8):\n    os.add_dll_directory(LIB)",
    "frozen": "if getattr(sys, 'frozen', False):\n    os.add_dll_directory(LIB)",
    "unset variable": "if 'CONDA_PREFIX' in os.environ:\n    os.add_dll_directory(LIB)",
    "absent module": "try:\n    import nowhere\n    os.add_dll_directory(LIB)\nexcept ImportError:\n    pass",
    "type checking": "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    os.add_dll_directory(LIB)",
}
DOUBTFUL = {
    "condition": NATIVE + "if unknowable:\n    os.add_dll_directory(LIB)",
    "early return": NATIVE
    + "def setup():\n    if not unknowable:\n        return\n    os.add_dll_directory(LIB)\nsetup()",
    "appended": NATIVE
    + "folders = []\nif unknowable:\n    folders.append(LIB)\nfor f in folders:\n    os.add_dll_directory(f)",
    "folder": NATIVE + "os.add_dll_directory(LIB if unknowable else HERE)",
    "library": NATIVE + "ctypes.CDLL(zlib.decompress(b''))",
    "endless": "while True:\n    os.add_dll_directory(HERE)",
}
RUNAWAY = [
    "while True:\n    pass",
    "def f(n):\n    return f(n + 1) + f(n + 2)\nf(0)",
    "a = 'x' * 10**9\nb = 9 ** 9 ** 9\nc = f'{1:999999999}'\nd = '%999999999d' % 1\ne = list(range(10**12))",
    "t = ()\nfor _ in range(99):\n    t = (t, t)\n{t: 1}\nt == (t, 0)\nstr(t)",
    "s = 'ab'\nfor _ in range(99):\n    s += s",
    "import re\nre.match('(a+)+$', 'a' * 99 + 'b')",
    "x = " + "(" * 500 + ")" * 500,
    "x = 1" + " + 1" * 50_000,
]


def package(code):
    return app(f"{HEAD}{code}\n{IMPORTS_EXT}", lib__core_dll=core()) | {"app/where.txt": "lib\n"}


@pytest.mark.parametrize("name", REACHES)
def test_reaches(project, name):
    assert project.verdict(project.wheel(package(REACHES[name]))) == []


@pytest.mark.parametrize("name", MISSES)
def test_misses(project, name):
    assert project.verdict(project.wheel(package(MISSES[name]))) == ["error unreachable-library core.dll"]


@pytest.mark.parametrize("name", DOUBTFUL)
def test_what_cannot_be_proven_is_no_error(project, name):
    verdict = project.verdict(project.wheel(package(DOUBTFUL[name])))
    assert "warning unproven core.dll" in verdict
    assert all(line.startswith("warning unproven") for line in verdict)


@pytest.mark.parametrize("name", [name for name in REACHES | MISSES if name != "newer syntax"])
def test_the_real_loader_agrees_with_every_snippet(windows, project, name):
    code = (REACHES | MISSES)[name]
    loaded, output = windows.run([project.wheel(package(code))], "import app")
    if name in REACHES:
        assert loaded, output
    else:
        assert not loaded
        assert "DLL load failed while importing _ext" in output


def test_a_doubt_softens_only_what_it_could_change(project):
    assert project.verdict(project.wheel(app(f"{HEAD}{DOUBTFUL['folder']}\n{IMPORTS_EXT}"))) == [
        "error missing-library core.dll"
    ]


@pytest.mark.parametrize("code", RUNAWAY, ids=range(len(RUNAWAY)))
def test_runaway_code_changes_no_verdict(project, code):
    assert project.verdict(project.wheel(app(f"{code}\n{IMPORTS_EXT}"))) == ["error missing-library core.dll"]


@pytest.mark.parametrize("call", ["'{0[:].FIELD}'.format({':': p})", "'{0[}].FIELD}'.format({'}': p})"])
def test_a_format_field_reaches_nothing_of_the_host(project, monkeypatch, call):
    monkeypatch.setenv("TOKEN", "canary")
    name = call.replace("FIELD", "_pure.match.__globals__[os].environ[TOKEN]")
    code = f"import pathlib\np = pathlib.Path('x')\nctypes.CDLL({name} + '.dll')"
    assert "canary" not in repr(project.audit(project.wheel(package(code))))


def test_no_code_of_the_wheel_runs(project, tmp_path):
    marker = str(tmp_path / "marker")
    code = (
        f"m = {marker!r}\nopen(m, 'w')\nos.mkdir(m)\nos.system('echo > ' + m)\neval('open(m, \"w\")')\n"
        "__import__('pathlib').Path(m).touch()"
    )
    project.audit(project.wheel(package(code) | {"app.pth": f"import os; os.mkdir({marker!r})"}))
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    ("code", "files", "expected"),
    [
        ("try:\n    ctypes.CDLL('turbo.dll')\nexcept OSError:\n    pass", {"app/core.dll": core()}, None),
        ("try:\n    ctypes.CDLL('turbo.dll')\nexcept ImportError:\n    pass", {}, "missing-library turbo.dll"),
        (
            "try:\n    ctypes.CDLL('turbo.dll')\nexcept OSError as e:\n    raise ImportError from e",
            {},
            "missing-library turbo.dll",
        ),
        (
            "for n in ('a.dll', 'a.so'):\n    try:\n        ctypes.CDLL(n)\n        break\n"
            "    except OSError:\n        pass\nelse:\n    raise OSError",
            {},
            "missing-library a.dll",
        ),
        ("if not os.path.exists(HERE + '/core.dll'):\n    raise RuntimeError", {}, "missing-library core.dll"),
        ("try:\n    ctypes.CDLL('a.dll')\nexcept OSError:\n    sys.exit(1)", {}, "missing-library a.dll"),
        ("import ctypes.util\nctypes.CDLL(ctypes.util.find_library('a'))", {}, "missing-library a.dll"),
        ("def lib():\n    return ctypes.CDLL('core.dll')", {"app/core.dll": core()}, "unreachable-library core.dll"),
        ("os.add_dll_directory(LIB)", {"app/core.dll": core()}, "unreachable-library lib"),
        ("from . import other", {"app/other.pyd": ext({})}, "missing-symbol other.pyd"),
        ("raise ImportError('import the other package first')", {"app/core.dll": core()}, None),
        (
            "try:\n    ctypes.CDLL(HERE + '/core.dll')\nexcept OSError:\n    pass",
            {"app/core.dll": core_with_codec()},
            "missing-library codec.dll",
        ),
        (
            "ctypes.CDLL(HERE + '/core.dll', winmode=0)",
            {"app/core.dll": core_with_codec(), "app/codec.dll": codec()},
            "unreachable-library codec.dll",
        ),
        (
            "def lib():\n    return ctypes.CDLL(HERE + '/core.dll')",
            {"app/core.dll": core_with_codec(), "app/lib/codec.dll": codec()},
            "unreachable-library codec.dll",
        ),
        ("import cffi\ncffi.FFI().dlopen('core.dll')", {"app/core.dll": core()}, "unreachable-library core.dll"),
        ("import cffi\ncffi.FFI().dlopen(HERE + '/core.dll')", {"app/core.dll": core()}, None),
    ],
)
def test_loads_from_python(project, code, files, expected):
    project.dependency({"cffi/__init__.py": ""}, "cffi")
    wheel = project.wheel({"app/__init__.py": HEAD + code, **files}, tag=DLLS_ONLY, requires=["cffi"])
    assert project.verdict(wheel) == ([f"error {expected}"] if expected else [])


@pytest.mark.parametrize(
    "modules",
    [
        {"a": "from . import b", "b": "from .c import x", "c": HEAD + "x = os.add_dll_directory(LIB)"},
        {"a": "import sys\nif sys.platform == 'win32':\n    from . import b", "b": HEAD + "os.add_dll_directory(LIB)"},
        {"a": "from .b import setup\nsetup()", "b": HEAD + "def setup():\n    os.add_dll_directory(LIB)"},
        {"a": "import os\nfrom .b import LIB\nos.add_dll_directory(LIB)", "b": HEAD + "y = 1\n" * 2000},
        {
            "a": "from .b import go as setup\nsetup()\nfrom . import _ext",
            "b": HEAD + "def go():\n    os.add_dll_directory(LIB)",
        },
        {"a": "import importlib\nimportlib.import_module('app.b')", "b": HEAD + "os.add_dll_directory(LIB)"},
    ],
    ids=["chain", "conditional", "helper", "value", "alias", "dynamic"],
)
def test_a_large_package_is_outlined_without_loss(project, modules):
    files = {f"app/{name}.py": code for name, code in modules.items()} | PADDING
    assert project.verdict(project.wheel(package("from . import a") | files)) == []
    assert project.verdict(project.wheel(package("") | files)) == ["error unreachable-library core.dll"]


def test_an_outlined_import_for_another_platform_is_not_followed(project):
    files = {
        "app/a.py": "import sys\nif sys.platform == 'linux':\n    from . import b",
        "app/b.py": HEAD + "os.add_dll_directory(LIB)",
    }
    assert project.verdict(project.wheel(package("from . import a") | files | PADDING)) == [
        "error unreachable-library core.dll"
    ]


def test_a_dll_of_the_wrong_architecture_is_not_also_missing(project):
    code = (
        "import ctypes, os\ntry:\n    ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'core.dll'))\n"
        "except OSError:\n    ctypes.CDLL('core.dll')\n"
    )
    files = {"app/__init__.py": code, "app/core.dll": core(platform="win32")}
    assert project.verdict(project.wheel(files, tag=DLLS_ONLY)) == ["error wrong-architecture core.dll"]
