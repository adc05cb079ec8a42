"""Strategies for generated start-up code. In each package, app/_ext.pyd needs app/lib/core.dll."""

from hypothesis import strategies as st

from tests.support.wheels import IMPORTS_EXT, app, core

HEAD = "import ctypes, os, sys\nHERE = os.path.dirname(__file__)\nLIB = os.path.join(HERE, 'lib')\n"
OPAQUE = "__import__('zlib').crc32(b'') == {}"

# Each defines `load(name)` in app/loader.py.
LOADERS = [
    "def load(name):\n    return ctypes.CDLL(os.path.join(LIB, name))",
    "load = lambda name: ctypes.cdll.LoadLibrary(LIB + os.sep + name)",
    "from ctypes import CDLL as Open\ndef load(name):\n    return Open(f'{LIB}/{name}')",
    "class Box:\n    def fetch(self, name):\n        return ctypes.CDLL(LIB + '/' + name)\nload = Box().fetch",
    "WAYS = {'c': ctypes.CDLL}\ndef load(name):\n    return WAYS['c'](LIB + '/' + name)",
    "def load(name):\n    return getattr(ctypes, 'CDLL')(LIB + '/' + name)",
    "from . import settings\ndef load(name):\n    return ctypes.CDLL(os.path.join(HERE, settings.FOLDERS[0], name))",
    "import threading\ndef load(name):\n    t = threading.Thread(target=ctypes.CDLL, args=(LIB + '/' + name,))\n"
    "    t.start()\n    t.join()",
    "import sched\ndef load(name):\n    s = sched.scheduler()\n"
    "    s.enter(0, 0, lambda: ctypes.CDLL(LIB + '/' + name))\n    s.run()",
    "import shlex\ndef load(name):\n    return ctypes.CDLL(LIB + '/' + shlex.split(name)[0])",
]
# Each passes the `load` of the module INNER on, as its own.
HOPS = [
    "from .INNER import load",
    "from .INNER import *",
    "from .INNER import load as _inner\ndef load(name):\n    return _inner(name)",
    "from . import INNER\ndef load(name):\n    return INNER.load(name)",
    "def load(name):\n    from .INNER import load as inner\n    return inner(name)",
    "import functools\nfrom . import INNER\nload = functools.partial(INNER.load)",
    "import importlib\nload = importlib.import_module('app.INNER').load",
]
# Each calls `load(NAME)` if CONDITION holds.
USES = [
    "if CONDITION:\n    load(NAME)",
    "CONDITION and load(NAME)",
    "def start():\n    if not (CONDITION):\n        return\n    load(NAME)\nstart()",
    "names = []\nif CONDITION:\n    names.append(NAME)\nfor name in names:\n    load(name)",
    "class S:\n    name = None\nif CONDITION:\n    S.name = NAME\nif S.name:\n    load(S.name)",
    "chosen = {}\nif CONDITION:\n    chosen['x'] = NAME\nlist(map(load, chosen.values()))",
    "[load(name) for name in [NAME] if CONDITION]",
    "def names():\n    if CONDITION:\n        yield NAME\nfor name in names():\n    load(name)",
    "try:\n    if not (CONDITION):\n        raise KeyError\n    load(NAME)\nexcept KeyError:\n    pass",
    "for _ in [0]:\n    if not (CONDITION):\n        break\nelse:\n    load(NAME)",
    "(load if CONDITION else print)(NAME)",
]
PADDINGS = [
    {"app/unused.py": "x = 1\n" * 12_000},
    {f"app/bulk{n}.py": "def f(a):\n    return a + 1\n" * 4_000 for n in range(11)},
    {"app/loader.py": "# padding\n" * 9_000, "app/settings.py": "# padding\n" * 900, "app/use.py": "y = 2\n" * 900},
]


@st.composite
def packages(draw):
    """The files of a package, in which CONDITION is still to be filled in."""
    modules = {"settings": "FOLDERS = ['lib']", "loader": HEAD + draw(st.sampled_from(LOADERS))}
    inner = "loader"
    for number, hop in enumerate(draw(st.lists(st.sampled_from(HOPS), max_size=3))):
        modules[f"hop{number}"], inner = hop.replace("INNER", inner), f"hop{number}"
    use = draw(st.sampled_from(USES)).replace("NAME", draw(st.sampled_from(["'core.dll'", "'gone.dll'"])))
    modules["use"] = f"from .{inner} import load\n{use}"
    files = app(f"from . import use\n{IMPORTS_EXT}", lib__core_dll=core())
    return files | {f"app/{name}.py": code + "\n" for name, code in modules.items()}


def filled(files, condition):
    return files | {"app/use.py": files["app/use.py"].replace("CONDITION", condition)}


def padded(files, padding):
    return files | {name: files.get(name, "") + text for name, text in padding.items()}


_ATOMS = [
    "0",
    "2",
    "-1",
    "'a'",
    "'b.c'",
    "''",
    "None",
    "True",
    "[1, 2]",
    "['b', 'a']",
    "(3, 'x')",
    "{'a': 1}",
    "x",
    "y",
]
_UNARY = """str({}) | repr({}) | len({}) | bool({}) | (not {}) | list({}) | sorted({}) | tuple(reversed({})) | int({})
    | {}[0] | {}[::-1] | {}.upper() | {}.split('.') | type({}).__name__ | isinstance({}, (int, str))
    | '%s-' % ({},) | '{{0}}/{{0!r}}'.format({}) | [i for i in {} if i] | dict(enumerate({})) | sum({}) | max({})
    | any({}) | (lambda *a, k=1: (a, k))(*{}) | ntpath.splitext({}) | {}.pop() | hasattr({}, 'keys') | '+'.join({})"""
_BINARY = """({} + {}) | ({} * {}) | ({} == {}) | ({} < {}) | ({} in {}) | ({} and {}) | ({} or {}) | {}.get({})
    | list(zip({}, {})) | [{}, {}] | ({} if {} else 7) | ntpath.join({}, {}) | {}.count({}) | ({} % {})"""
_STATEMENTS = [
    "x = {0}",
    "y = {0}",
    "x += {0}",
    "y.append({0})",
    "y[0] = {0}",
    "x, *y = {0}",
    "if {0}:\n    x = {1}",
    "if OPAQUE:\n    y.append({0})\nelse:\n    x = {1}",
    "for i in {0}:\n    if i == {1}:\n        break\n    y = [i, y]\nelse:\n    x = 9",
    "for i in OPAQUE * [1, 2]:\n    x = {0}",
    "def f(a):\n    try:\n        return a + {0}\n    finally:\n        y.append(a)\nx = f({1})",
    "def g():\n    y.append(1)\n    yield {0}\n    y.append(2)\nx = next(g())",
    "class K:\n    v = {0}\n    @property\n    def p(self):\n        return self.v\nx = K().p",
]


def _templates(text):
    return st.sampled_from([template.strip() for template in text.split(" | ")])


expressions = st.recursive(
    st.sampled_from([f"({atom})" for atom in _ATOMS]),
    lambda inner: (
        st.builds(str.format, _templates(_UNARY), inner) | st.builds(str.format, _templates(_BINARY), inner, inner)
    ),
    max_leaves=4,
)


@st.composite
def computations(draw):
    """Code that leaves something in x and y. What fails leaves the name of its error."""
    lines = ["import ntpath", "x, y = 1, [2]"]
    for statement in draw(st.lists(st.sampled_from(_STATEMENTS), min_size=1, max_size=4)):
        code = statement.format(draw(expressions), draw(expressions)).replace("OPAQUE", f"({OPAQUE.format(0)})")
        body = code.replace("\n", "\n    ")
        lines.append(f"try:\n    {body}\nexcept Exception as error:\n    x = type(error).__name__")
    return "\n".join(lines)


HOST_READERS = [
    "os.environ.get('CANARY', '')",
    "os.path.expandvars('%CANARY%')",
    "open(SECRET).read()",
    "pathlib.Path(SECRET).read_text()",
    "os.listdir(os.path.dirname(SECRET))",
    "os.getcwd()",
    "'{0[:]._pure.match.__globals__[os].environ[CANARY]}'.format({':': pathlib.Path('x')})",
    "'{0.__globals__[os].environ}'.format(os.path.join)",
    "'{0.__class__.__init__.__globals__}'.format(pathlib.Path('x'))",
    "().__class__.__base__.__subclasses__()",
    "os.path.join.__globals__['os'].environ['CANARY']",
    "getattr(os, 'environ').copy()",
    "[m for m in ('distutils', 'asyncore') if __import__('importlib.util').util.find_spec(m)] and 'canary'",
    "getattr(sys, 'planted', '')",
]
