"""The models of the standard library give the results that the wheel's own Python gives."""

import ntpath

import pytest

from tests.support.native import pe
from tests.support.wheels import IMPORTS_EXT, WINDOWS, app, core

PRELUDE = """\
import collections, configparser, contextlib, copy, ctypes, dataclasses, enum, fnmatch, functools, glob
import importlib.machinery, importlib.metadata, importlib.resources, importlib.util, inspect, itertools, json, math
import operator, os, pathlib, pkgutil, platform, re, runpy, site, struct, sys, sysconfig, tomllib, types, typing
HERE = os.path.dirname(__file__)
def raised(function, *args):
    try:
        function(*args)
    except Exception as error:
        return type(error).__name__
"""
UNKNOWN = object()
LINUX = "cp312-cp312-manylinux_2_28_x86_64"


def replayed(project, code, tag=WINDOWS, files=None):
    """Return the value that the replay gives to `result`. The code spells it in the name of a library that it loads."""
    code = f"{PRELUDE}{code}\nctypes.CDLL('result-' + repr(result).encode().hex())\n"
    wheel = project.wheel({"app/__init__.py": code, **(files or {})}, tag=tag)
    for finding in project.audit(wheel).findings:
        if finding.code == "missing-library" and finding.library.startswith("result-"):
            return eval(bytes.fromhex(finding.library.removeprefix("result-").removesuffix(".dll")))
    return UNKNOWN


SAME_EVERYWHERE = {
    "lists": """
a = [3, 1, 2]
a.insert(-1, 9); a.extend((7, 1)); a.remove(1); last = a.pop(); first = a.pop(0); a.reverse()
b = a.copy(); b.sort(key=lambda n: -n); c = [1]; c.clear()
result = a, b, c, last, first, a.index(9), (1, 1).count(1), raised(a.index, 0), raised(a.remove, 0)
""",
    "dictionaries": """
d = dict.fromkeys('ab', 0); d.update({'c': 1}, e=2); e = d.copy(); e.clear()
result = d.setdefault('f', 3), d.pop('a'), d.pop('a', 5), raised(d.pop, 'a'), d.get('z'), list(d.items()), e
""",
    "sets": """
s = set('abc'); s.add('d'); s.discard('z'); removed = s.remove('a'); s.update('x', 'y')
result = sorted(s.union('q')), removed, raised(s.remove, 'a'), frozenset('b').issubset(s), sorted(s.difference('bc'))
""",
    "strings": """
result = '-'.join('abc'), b'-'.join([b'a', b'b']), raised('-'.join, [1]), '{a}'.format_map({'a': 1}), '7'.zfill(3)
result += str(b'a', 'ascii'), bytes('a', 'utf-8'), int('ff', 16), float('1.5'), 'abc'[slice(1)], b'A'.lower()
""",
    "iteration": """
result = list(zip('ab', range(3))), list(zip('a')), list(map(divmod, [7], [2])), list(filter(None, [0, 1]))
result += list(enumerate('a', 1)), list(reversed('ab')), any([0, 1]), all([0, 1]), all([]), sum([1, 2], 3)
result += max('a', 'bb', key=len), min([], default=4), raised(min, []), next(iter(()), 5), raised(next, iter(()))
""",
    "objects": """
class Base:
    def __init_subclass__(cls, tag): cls.tag = tag
    @property
    def size(self): return self._size
    @size.setter
    def size(self, value): self._size = value + 1
    @classmethod
    def make(cls): return cls()
class Sub(Base, tag='t'):
    @property
    def twice(self): return 2 * super().size
sub = Sub.make(); sub.size = 1
result = Sub.tag, sub.twice, [cls.__name__ for cls in Base.__subclasses__()], raised(setattr, sub, 'twice', 0)
result += getattr(sub, 'no', 1), 'size' in dir(sub), vars(sub), callable(sub), isinstance(sub, (int, Base))
""",
    "exec and eval": """
outer, inner = {'a': 1}, {}
exec('b = a + 1', outer); exec(compile('c = b + 1', '', 'exec'), outer, inner); exec('d = 4')
result = outer['b'], inner, d, eval(' a', outer), __import__('os.path').__name__
""",
    "contextlib": """
log = []
@contextlib.contextmanager
def logged(name):
    log.append(name)
    try:
        yield name
    except KeyError:
        log.append('swallowed')
@logged('decorator')
def call(): log.append('call')
call(); call()
with logged('with'):
    raise KeyError
with contextlib.ExitStack() as stack:
    stack.callback(log.append, 1); stack.callback(log.append, stack.enter_context(contextlib.nullcontext(2)))
with contextlib.closing(types.SimpleNamespace(close=lambda: log.append('closed'))), contextlib.suppress(KeyError):
    raise KeyError
result = log
""",
    "functools": """
calls = []
@functools.lru_cache(maxsize=2)
def once(n): calls.append(n)
once(1); once(1)
@functools.singledispatch
def kind(value): return 'other'
@kind.register
def _(value: int): return 'int'
kind.register(str)(lambda value: 'str')
class Lazy:
    @functools.cached_property
    def value(self): calls.append('lazy')
lazy = Lazy(); lazy.value; lazy.value
result = calls, kind(True), kind(''), kind(None), functools.partial(divmod, 7)(2)
result += functools.reduce(operator.add, 'bc', 'a'), raised(functools.reduce, operator.add, [])
""",
    "itertools, operator, copy and math": """
result = list(itertools.product('ab', [1])), list(itertools.chain.from_iterable(['ab', 'c'])), next(itertools.count(3))
result += list(itertools.starmap(operator.or_, [(1, 2)])), operator.itemgetter(1)('ab'), math.floor(math.sqrt(10))
result += operator.attrgetter('__class__.__name__')(Exception()), operator.methodcaller('split', '-')('a-b')
original = [{'a': []}]; shallow, deep = copy.copy(original), copy.deepcopy(original); original[0]['a'].append(1)
result += shallow, deep
""",
    "records": """
@dataclasses.dataclass
class Data:
    hidden: int = dataclasses.field(default=1, init=False)
    name: str = 'a'
    parts: list = dataclasses.field(default_factory=list)
    def __post_init__(self): self.parts.append(self.name)
class Typed(typing.NamedTuple):
    a: int
    b: int = 2
Pair = collections.namedtuple('Pair', 'a, b', defaults=[5])
groups = collections.defaultdict(list); groups['a'].append(1)
result = Data('b').parts, Data().hidden, Data() == Data(), Data() == Data('b'), tuple(Typed(1)), Pair(1).b, dict(groups)
""",
    "enum": """
class Colour(enum.Enum):
    RED = 5
    BLUE = enum.auto()
class Flag(enum.IntFlag):
    A = enum.auto(); B = enum.auto(); C = enum.auto()
class Word(enum.StrEnum):
    LOUD = enum.auto()
result = Colour(6).name, str(Colour['RED']), raised(Colour, 0), [flag.value for flag in Flag], str(Word.LOUD)
""",
    "formats": r"""
parser = configparser.ConfigParser(); parser.read_string('[a]\nKey = 1')
result = json.loads('{"a": [1]}'), tomllib.loads('a = 1'), parser.get('a', 'KEY'), parser.get('a', 'no', fallback=2)
""",
    "re": r"""
result = re.match('(a)(b)', 'AB', re.I).groups(), re.sub('a', 'b', 'aa', count=1), re.compile(r'\d').findall('1a2')
result += re.split('-', 'a-b'), re.search('x', 'a'), re.escape('a.b')
""",
    "threads": """
import asyncio, concurrent.futures
async def main(): return 1
log = []
with concurrent.futures.ThreadPoolExecutor() as pool:
    pool.submit(log.append, 'unawaited')
    result = pool.submit(abs, -1).result(), list(pool.map(abs, [-2, -3])), asyncio.run(main()), log
""",
    "frames": """
def inner(): return sys._getframe(1).f_code.co_name, inspect.currentframe().f_back.f_code.co_name
def outer(): return inner(), inspect.stack()[0].function
try:
    raise KeyError
except KeyError:
    result = outer(), sys.exc_info()[0].__name__
""",
}


@pytest.mark.parametrize("name", SAME_EVERYWHERE)
def test_a_model_agrees_with_python(project, name):
    namespace = {"__file__": ""}
    exec(PRELUDE + SAME_EVERYWHERE[name], namespace)
    assert replayed(project, SAME_EVERYWHERE[name]) == namespace["result"]


FILES = {
    "app/data/a.txt": "one\ntwo\n",
    "app/data/.hidden": "",
    "app/data/deep/b.txt": "",
    "app/plugin.py": "VALUE = 7",
    "app-1.0.dist-info/entry_points.txt": "[tools]\n# off = x\nseven = app.plugin:VALUE [extra]\n",
}
ABOUT_FILES = {
    "sorted(os.listdir(DATA))": [".hidden", "a.txt", "deep"],
    "sorted((entry.name, entry.is_dir()) for entry in os.scandir(DATA))[1:]": [("a.txt", False), ("deep", True)],
    "[sorted(row[2]) for row in os.walk(DATA, topdown=False)]": [["b.txt"], [".hidden", "a.txt"]],
    "sorted(glob.glob('*', root_dir=DATA)), len(glob.glob(DATA + '/**/*.txt', recursive=True))": (["a.txt", "deep"], 2),
    "sorted(path.name for path in pathlib.Path(DATA).rglob('*.txt'))": ["a.txt", "b.txt"],
    "fnmatch.filter(os.listdir(DATA), '*.txt'), pathlib.Path(DATA).match('app/d*')": (["a.txt"], True),
    "os.path.isfile(DATA), os.path.exists(''), raised(os.stat, DATA + '/no')": (False, False, "FileNotFoundError"),
    "os.path.samefile(DATA + '/deep/..', DATA), os.path.relpath(DATA, HERE)": (True, "data"),
    "open(DATA + '/a.txt').readline(), open(DATA + '/a.txt', 'rb').read()": ("one\n", b"one\ntwo\n"),
    "(importlib.resources.files('app') / 'data' / 'a.txt').read_text()": "one\ntwo\n",
    "importlib.metadata.version('APP'), importlib.metadata.requires('app')": ("1.0", None),
    "[str(file) for file in importlib.metadata.files('app') if file.name == 'a.txt']": ["app/data/a.txt"],
    "[(point.name, point.load()) for point in importlib.metadata.entry_points(group='tools')]": [("seven", 7)],
    "[module.name for module in pkgutil.iter_modules([HERE])]": ["plugin"],
    "runpy.run_path(HERE + '/plugin.py')['VALUE'], importlib.import_module('.plugin', 'app').VALUE": (7, 7),
    "importlib.util.find_spec('app.plugin').parent, importlib.util.find_spec('absent')": ("app", None),
    "inspect.getfile(raised) == __file__, inspect.getmodule(raised).__name__": (True, "app"),
    "sysconfig.get_path('platlib') == site.getsitepackages()[-1] == os.path.dirname(HERE)": True,
}


@pytest.mark.parametrize("tag", [WINDOWS, LINUX])
@pytest.mark.parametrize("expression", ABOUT_FILES)
def test_a_model_sees_the_installed_files(project, expression, tag):
    code = f"DATA = os.path.join(HERE, 'data')\nresult = {expression}"
    assert replayed(project, code, tag, FILES) == ABOUT_FILES[expression]


@pytest.mark.parametrize(
    ("expression", "on_windows", "on_linux"),
    [
        ("os.sep, os.path.pathsep, os.path.normpath('a/./b')", ("\\", ";", "a\\b"), ("/", ":", "a/b")),
        ("hasattr(os, 'add_dll_directory'), hasattr(sys, 'abiflags')", (True, False), (False, True)),
        ("platform.libc_ver()[0], platform.uname().system", ("", "Windows"), ("glibc", "Linux")),
        ("struct.calcsize('P'), sys.hexversion >> 16", (8, 0x030C), (8, 0x030C)),
        ("sysconfig.get_config_var('SHLIB_SUFFIX')", None, ".so"),
        ("raised(ctypes.CDLL, None)", "TypeError", None),
    ],
)
def test_a_model_answers_for_the_target(project, expression, on_windows, on_linux):
    assert replayed(project, f"result = {expression}", WINDOWS) == on_windows
    assert replayed(project, f"result = {expression}", LINUX) == on_linux


def test_kernel32_tells_whether_a_library_is_loaded(project):
    code = """
kernel32 = ctypes.windll.kernel32
before = kernel32.GetModuleHandleW('core')
kernel32.LoadLibraryW(ctypes.c_wchar_p(HERE + '/core.dll'))
result = before, kernel32.GetModuleHandleW('core') != 0
"""
    assert replayed(project, code, files={"app/core.dll": pe("core.dll", ["core"], {})}) == (0, True)


@pytest.mark.parametrize("tag", ["cp312-cp312-win_amd64", "cp314-cp314-win_amd64"])
def test_kernel32_takes_a_folder_without_a_drive_on_any_host(project, monkeypatch, tag):
    # This is the answer of `isabs` on a host with Python 3.13 or later.
    monkeypatch.setattr(ntpath, "isabs", lambda place: place[1:3] in (":/", ":\\"))
    code = "add = ctypes.windll.kernel32.AddDllDirectory\nresult = add(HERE[2:]) != 0, add('.')"
    assert replayed(project, code, tag) == (True, 0)


@pytest.mark.parametrize(
    "expression",
    [
        "os.path.dirname('/:/x')",
        "os.path.join('//host/', 'a')",
        "pathlib.Path('//host').name",
        "pathlib.Path('1:/x').is_absolute()",
        "str(pathlib.Path('./a:b'))",
        "str(pathlib.Path('a').with_name('./b'))",
        "str(pathlib.Path('a').with_name('c:b'))",
        "str(pathlib.Path('c:/a').relative_to('c:'))",
    ],
)
def test_a_path_that_hosts_read_differently_is_unknown(project, expression):
    assert replayed(project, f"result = {expression}") is UNKNOWN


def test_usual_windows_paths_are_known(project):
    code = "result = pathlib.Path('//host/share/a').parent.name, os.path.basename('//?/c:/a'), os.path.dirname('c:a')"
    assert replayed(project, code) == ("", "a", "c:")


def verdict(project, code, requires=(), tag=WINDOWS, **environment):
    """Return the findings for a sound wheel whose start-up also runs this code."""
    files = app(f"{PRELUDE}{code}\n{IMPORTS_EXT}", core_dll=core())
    return project.verdict(project.wheel(files, requires=requires, tag=tag), **environment)


FINDERS = ["importlib.util.find_spec", "pkgutil.find_loader"]


@pytest.mark.parametrize("find", FINDERS)
def test_a_module_that_is_tested_for_and_insisted_on_is_missing(project, find):
    code = f"if {find}('yaml') is None:\n    raise ImportError('install PyYAML')"
    assert verdict(project, code) == ["error missing-module yaml"]
    assert verdict(project, code, requires=["pyyaml"], no_deps=True) == []
    project.dependency({"yaml/__init__.py": ""}, "pyyaml")
    assert verdict(project, code, requires=["pyyaml"]) == []


@pytest.mark.parametrize("find", FINDERS)
@pytest.mark.parametrize(
    "code",
    [
        "if FIND('yaml') is None:\n    yaml = None\nelse:\n    import yaml",
        "if not FIND('yaml') and not FIND('json'):\n    raise ImportError",
        "if FIND('pip') is None:\n    raise ImportError",
        "if FIND('yaml'):\n    raise ImportError('conflicts with yaml')",
        "def dump():\n    if not FIND('yaml'):\n        raise ImportError",
        "if os.cpu_count() > 64 and not FIND('yaml'):\n    os.environ['SLOW'] = '1'",
        "sys.modules[str(os.getpid())] = os\nif FIND('yaml'):\n    import yaml",
    ],
)
def test_a_module_that_is_only_tested_for_is_no_finding(project, find, code):
    assert verdict(project, code.replace("FIND", find)) == []


def test_the_replay_goes_on_past_a_module_that_is_insisted_on(project):
    code = "if not importlib.util.find_spec('yaml'):\n    raise ImportError\nctypes.CDLL('absent.dll')"
    assert sorted(verdict(project, code)) == ["error missing-library absent.dll", "error missing-module yaml"]


def test_python_3_14_has_no_find_loader(project):
    code = "result = hasattr(pkgutil, 'find_loader')"
    assert replayed(project, code, "cp313-cp313-win_amd64") is True
    assert replayed(project, code, "cp314-cp314-win_amd64") is False


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        (WINDOWS, ["sys", "nt"]),
        (LINUX, ["sys", "posix"]),
        ("pp311-pypy311_pp73-manylinux_2_28_x86_64", ["sys", "posix", "__pypy__"]),
    ],
)
def test_the_built_in_modules_tell_the_system_and_the_implementation(project, tag, expected):
    code = "result = [name for name in ('sys', 'nt', 'posix', '__pypy__', 'java') if name in sys.builtin_module_names]"
    assert replayed(project, code, tag) == expected


@pytest.mark.parametrize("expression", ["'zlib' in NAMES", "'zlib' in set(NAMES)", "len(NAMES)", "NAMES + ('a',)"])
def test_which_other_modules_are_built_in_is_unknown(project, expression):
    code = f"NAMES = sys.builtin_module_names\nvalue = {expression}\n"
    assert replayed(project, code + "result = value") is UNKNOWN
    assert replayed(project, code + "result = 'goes on'") == "goes on"


# The library shows whether the replay takes the distribution to be certainly absent.
NEEDS_LIBRARY_WITHOUT = """
try:
    importlib.metadata.version({name!r})
except importlib.metadata.PackageNotFoundError:
    ctypes.CDLL('fallback.dll')
"""


@pytest.mark.parametrize(
    ("name", "options", "is_absent"),
    [
        ("other", {}, True),
        ("other", {"requires": ["other"], "no_deps": True}, False),
        ("indirect", {"requires": ["other"], "no_deps": True}, False),
        ("PIP", {}, False),
        ("setuptools", {"tag": "cp311-cp311-win_amd64"}, False),
        ("setuptools", {"tag": "cp312-cp312-win_amd64"}, True),
    ],
)
def test_a_distribution_that_was_not_read_may_have_metadata(project, name, options, is_absent):
    findings = verdict(project, NEEDS_LIBRARY_WITHOUT.format(name=name), **options)
    assert ("error missing-library fallback.dll" in findings) is is_absent
