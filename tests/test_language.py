"""The interpreter gives start-up code the meaning that the wheel's own Python gives it, and no code can stall it."""

import pytest

from tests.support.wheels import DLLS_ONLY, IMPORTS_EXT, app, core, ext

HEAD = "import ctypes, os, pathlib, re\nHERE = os.path.dirname(__file__)\n"
SHOW = "ctypes.CDLL('v' + repr(result).encode().hex() + '.dll')\n"
UNKNOWN = object()


def computed(project, code, tag=DLLS_ONLY):
    """Returns the value that the code gives to `result`, which is read from the name of a library that is missing."""
    (finding,) = project.audit(project.wheel({"app/__init__.py": f"{HEAD}{code}\n{SHOW}"}, tag=tag)).findings
    if finding.code == "unproven":
        return UNKNOWN
    return eval(bytes.fromhex(finding.library[1:-4]).decode())


AS_IN_PYTHON = {
    "private attributes": "class Base:\n    __name = 1\n    def get(self):\n        self.__name += 10\n"
    "        return [self.__name for _ in 'a']\nclass Sub(Base):\n    __name = 2\n"
    "result = Sub().get(), Sub._Sub__name, Sub._Base__name",
    "private functions": "class _A:\n    def __f(self, __x=1, *, __y=2):\n        return __x + __y\n"
    "    def g(self):\n        return self.__f(_A__y=5)\nresult = _A().g(), _A()._A__f()",
    "private globals": "class A:\n    def f(self):\n        global __x\n        __x = 1\nA().f()\nresult = _A__x",
    "nested classes": "class A:\n    class B:\n        __x = 1\n    __y = __z__ = 2\nclass __:\n    __x = 3\n"
    "result = A.B._B__x, A._A__y, A.__z__, __.__x",
    "order of bases": "class A: pass\nclass B: pass\nclass C: pass\nclass X(A, C): pass\nclass Y(B): pass\n"
    "class Z(A): pass\nclass K(X, Y, Z): pass\nresult = [cls.__name__ for cls in K.__mro__]",
    "super": "class A:\n    def f(self): return 'A'\n"
    + "".join(f"class {n}(A):\n    def f(self): return '{n}' + super().f()\n" for n in "BC")
    + "class D(B, C): pass\nresult = D().f()",
    "starred bases": "class A: pass\nclass B: pass\nbases = [A]\nclass C(*bases, bases.append(0) or B): pass\n"
    "result = [cls.__name__ for cls in C.__mro__]",
    "hash": "try:\n    hash((1, []))\n    result = 'hashable'\nexcept TypeError:\n    result = 'not'",
    "unpacking": "a, *b, c = range(5)\n*d, e = 'x'\nresult = a, b, c, d, e",
    "arguments": "def f(a, b=2, *c, d, e=5, **g):\n    return a, b, c, d, e, g\n"
    "result = f(1, d=4), f(*[1, 2, 3], **{'d': 4, 'h': 6})",
    "comprehensions": "result = [(a, b) for a in range(4) if a if a != 2 for b in 'xy' if b != 'y'], "
    "{k: v for k, v in ['ab']}",
    "short circuits": "result = 0 or '' or 'a', 1 and () and 2, 1 < 2 < 2, 3 > 2 >= 2",
    "repetition": "result = [1] * 2, 2 * (1,), [1] * -1, () * 2 ** 62",
    "str.format": "result = '{} {!r:>{}} {k[0]}{k[1]!a}'.format(1, 'a', 5, k=['b', '\\xe9'])",
    "percent": "result = '%s|%-4r|%03d%%' % ('a', 'b', 7), '%(k)s' % {'k': 1}, 'x' % []",
    "patterns": "def f(v):\n    match v:\n        case 1 | 2: return 'small'\n"
    "        case [a, b] if a == b: return a\n        case str(): return 'text'\n        case _: return None\n"
    "result = [f(v) for v in (2, 3, (4, 4), (4, 5), 'ab')]",
    "order of handlers": "result = []\nfor kind in KeyError, OSError, None:\n    try:\n        if kind: raise kind\n"
    "    except LookupError: result.append(1)\n    except Exception: continue\n    else: break\n"
    "    finally: result.append(2)\nelse:\n    result.append(3)",
    "largest integers": "result = 2 ** 64 - 1, 1 << 64",
    "environment": "os.environ['APP_A'] = 'a'\nos.environ |= {'APP_B': 'b'}\nos.putenv('APP_C', 'c')\n"
    "del os.environ['APP_A']\nos.environ.setdefault('APP_B', 'x')\n"
    "result = os.getenv('APP_A'), os.path.expandvars('$APP_B/${APP_B}/$APP_C'), 'APP_C' in os.environ\n"
    "os.environ.pop('APP_B')\nos.unsetenv('APP_C')",
}


@pytest.mark.parametrize("name", AS_IN_PYTHON)
def test_code_means_what_it_does_in_python(project, name):
    scope = {"__file__": ""}
    exec(HEAD + AS_IN_PYTHON[name], scope)
    assert computed(project, AS_IN_PYTHON[name]) == scope["result"]


@pytest.mark.parametrize(
    ("expression", "in_312", "in_314"),
    [
        ("pathlib.Path('a.').suffix", "", "."),
        ("pathlib.Path('..a').stem", ".", "..a"),
        ("pathlib.Path('a.b.').suffixes", [], [".b", "."]),
        ("pathlib.Path('a.').with_suffix('.so').name", "a..so", "a.so"),
        ("os.path.isabs('/a'), os.path.isabs('c:/a')", (True, True), (False, True)),
        (r"re.findall(r'a\z', 'a')", UNKNOWN, UNKNOWN),
    ],
)
def test_the_wheels_python_decides_and_not_the_host(project, expression, in_312, in_314):
    assert computed(project, f"result = {expression}", "cp312-cp312-win_amd64") == in_312
    assert computed(project, f"result = {expression}", "cp314-cp314-win_amd64") == in_314


def test_a_variable_that_one_module_sets_is_read_by_another(project):
    files = {
        "app/__init__.py": "from . import setter, reader",
        "app/setter.py": f"{HEAD}os.environ['App_Libs'] = os.environ['USERPROFILE'] = HERE",
        "app/reader.py": f"{HEAD}ctypes.CDLL(os.getenv('APP_LIBS', '') + '/core.dll')\n"
        "ctypes.CDLL(os.path.expanduser('~/core.dll'))\nctypes.CDLL(os.path.expandvars('%app_libs%/core.dll'))",
        "app/core.dll": core(),
    }
    assert project.verdict(project.wheel(files, tag=DLLS_ONLY)) == []


@pytest.mark.parametrize("variable", ["DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH", "OTHER"])
def test_find_library_on_macos_reads_the_environment(project, variable):
    code = f"{HEAD}import ctypes.util\nos.environ[{variable!r}] = HERE\n"
    code += "ctypes.CDLL('found' if ctypes.util.find_library('core') == HERE + '/libcore.dylib' else 'absent')"
    wheel = project.wheel({"app/__init__.py": code, "app/libcore.dylib": b""}, tag="py3-none-macosx_11_0_arm64")
    assert f"error missing-library {'absent' if variable == 'OTHER' else 'found'}" in project.verdict(wheel)


LOAD = "ctypes.CDLL(HERE + '/lib/core.dll')"


def shared_by_two_imports(project, code):
    files = {"app/__init__.py": HEAD + code, "app/lib/core.dll": core()}
    for name in "ab":
        files[f"app/{name}/__init__.py"] = f"import app\nlist(app.STEPS)\n{IMPORTS_EXT}"
        files[f"app/{name}/_ext.pyd"] = ext()
    return project.verdict(project.wheel(files))


@pytest.mark.parametrize(
    "code",
    [
        f"def steps():\n    yield {LOAD}\nSTEPS = steps()",
        f"def steps(done=False):\n    yield\n    if not done:\n        done = {LOAD}\nSTEPS = steps()",
        f"STEPS = ({LOAD} for _ in 'a')",
        "STEPS = enumerate(filter(None, map(ctypes.CDLL, [HERE + '/lib/core.dll'])))",
    ],
)
def test_each_import_meets_a_generator_afresh(project, code):
    assert shared_by_two_imports(project, code) == []


def test_a_generator_that_cannot_be_wound_back_is_unproven(project):
    lines = shared_by_two_imports(project, f"def steps():\n    yield\n    yield {LOAD}\nSTEPS = steps()\nnext(STEPS)")
    assert "warning unproven core.dll" in lines
    assert all(line.startswith("warning unproven") for line in lines)


TOO_LARGE = {
    "string": "x = 'a' * 200_000\nx = x + x",
    "replacement": "x = ('a' * 200_000).replace('a', 'b' * 200_000)",
    "format": "x = '%999999999d' % 1 + f'{1:999999999}' + 'a'.zfill(10 ** 9)",
    "integer": "x = int('f' * 100_000, 16) + 9 ** 9 ** 9 + (1 << 10 ** 12)",
    "deep tuple": "x = ()\nfor _ in range(100):\n    x = (x,)",
    "doubled tuple": "x = (1,)\nfor _ in range(25):\n    x = (x, x)",
    "search": "x = ('a' * 200_000).rfind('ab' + 'a' * 100_000)",
    "toml": "import tomllib\nx = tomllib.loads('a.' * 100_000 + 'a=1')",
    "variables": "os.environ['A'] = 'a' * 30_000\nx = os.path.expandvars('$A' * 9)",
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_value_beyond_a_modest_size_is_unknown_and_the_code_goes_on(project, name):
    body = TOO_LARGE[name].replace("\n", "\n    ")
    code = f"def make():\n    {body}\n    return x, 'after'\n"
    assert computed(project, f"{code}result = make()[0]", "cp312-cp312-win_amd64") is UNKNOWN
    assert computed(project, f"{code}result = make()[1]", "cp312-cp312-win_amd64") == "after"


def test_a_key_that_grows_deep_without_any_expression_is_not_hashed(project):
    code = "rows = [()]\nrest = map(rows.append, zip(rows))\nany(zip(range(1), rest))\n"
    code += "list(zip(range(20_000), rest))\nset(reversed(rows))\n"
    assert project.verdict(project.wheel(app(code + IMPORTS_EXT))) == ["error missing-library core.dll"]


@pytest.mark.parametrize("template", ["({0}, {0})", "[{0}]", "{0} / 7", "'v{0}'.encode()"])
def test_comparisons_of_one_unknown_with_different_values_are_independent(project, template):
    """The host may give a new object the address of one that it has freed, so an address cannot name a question."""
    code = "import zlib\nversion = zlib.crc32(b'')\n"
    for number in range(6):
        keyword = "elif" if number else "if"
        code += f"{keyword} version == {template.format(number)}:\n    ctypes.CDLL('v{number}.dll')\n"
    findings = project.audit(project.wheel({"app/__init__.py": HEAD + code}, tag=DLLS_ONLY)).findings
    assert {finding.library for finding in findings} == {f"v{number}.dll" for number in range(6)}


@pytest.mark.parametrize("value", ["'a'", "b'a'", "1.5", "(1, 'a')", "os"])
def test_the_same_comparison_of_an_unknown_gets_the_same_answer(project, value):
    code = f"import zlib\nversion = zlib.crc32(b'')\nif version == {value}:\n    ctypes.CDLL('equal.dll')\n"
    code += f"    if version != {value}:\n        ctypes.CDLL('impossible.dll')\n"
    findings = project.audit(project.wheel({"app/__init__.py": HEAD + code}, tag=DLLS_ONLY)).findings
    assert {finding.library for finding in findings} == {"equal.dll"}
