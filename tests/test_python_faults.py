"""Failures that Python code meets on its way to native code, and code that only looks as if it did."""

import pytest

from tests.support.wheels import ADDS_LIB, DLLS_ONLY, IMPORTS_EXT, app, codec, core, ext
from tests.test_startup import DOUBTFUL, MISSES, REACHES, package
from wheelcheck.replay.replayer import Replayer

HEAD = "import ctypes, glob, os, sys\nHERE = os.path.dirname(__file__)\nCORE = os.path.join(HERE, 'core.dll')\n"
GONE = "ctypes.CDLL(os.path.join(HERE, 'gone.dll'))"
FAULTS = {
    "left-out module": ("from ._gone import answer", {}, "missing-module"),
    "left-out module, with a fallback": (
        "try:\n    from . import _gone\nexcept ImportError:\n    import _gone",
        {},
        "missing-module",
    ),
    "left-out module, as SWIG imports it": (
        "if __package__:\n    from . import _gone\nelse:\n    import _gone",
        {},
        "missing-module",
    ),
    "left-out module, replaced by None": (
        "try:\n    from . import _gone\nexcept ImportError:\n    _gone = None\n"
        "if _gone is None:\n    raise ImportError",
        {},
        "missing-module",
    ),
    "left-out module, tested for": (
        "from importlib.util import find_spec\nif not find_spec('app._gone'):\n    raise ImportError",
        {},
        "missing-module",
    ),
    "left-out module, imported in a function": (
        "from .api import start\nstart()",
        {"api_py": "def start():\n    from ._gone import answer"},
        "missing-module",
    ),
    "left-out module, in a folder on sys.path": ("sys.path.insert(0, HERE)\nimport _gone", {}, "missing-module"),
    "left-out module, behind __getattr__": (
        "def __getattr__(name):\n    raise AttributeError(name)\nfrom . import _gone",
        {},
        "missing-module",
    ),
    "left-out module, whose name the package binds later": (
        "from . import api\n_gone = 1",
        {"api_py": "from . import _gone"},
        "missing-module",
    ),
    "left-out module at the top level": ("import _gone", {}, "missing-module"),
    "left-out module, after a native star import": (
        "from ._ext import *\nfrom . import api",
        {"api_py": "from . import _gone"},
        "missing-module",
    ),
    "loader imported after a comment that closes a bracket": (
        "from .sub import api",
        {
            "sub__api_py": "from .util import (\n    HERE,  # see load()\n    fetch,\n)\nlibrary = fetch('gone.dll')",
            "sub__util_py": f"{HEAD}def fetch(name):\n    return ctypes.CDLL(os.path.join(HERE, name))",
        },
        "missing-library",
    ),
    "absent variable": ("ctypes.c_int.in_dll(ctypes.CDLL(CORE), 'gone')", {}, "missing-symbol"),
    "absent function, by a prototype": (
        "ctypes.CFUNCTYPE(None)(('gone', ctypes.CDLL(CORE)))",
        {},
        "missing-symbol",
    ),
    "abrupt exit": (f"try:\n    {GONE}\nexcept OSError:\n    os._exit(1)", {}, "missing-library"),
    "a helper that raises on a flag": (
        "from .errors import require\nrequire(os.path.exists(os.path.join(HERE, 'gone.dll')))",
        {"errors_py": "def require(found):\n    if not found:\n        raise ImportError('no library')"},
        "missing-library",
    ),
    "absent function": ("ctypes.CDLL(CORE).gone", {}, "missing-symbol"),
    "absent function, looked up by a helper": (
        "from .bind import bind\nbind(ctypes.CDLL(CORE))",
        {"bind_py": "def bind(lib):\n    lib.gone.restype = None"},
        "missing-symbol",
    ),
    "fruitless search": (
        "if not os.path.exists(os.path.join(HERE, 'gone.dll')):\n    raise ImportError('no library')",
        {},
        "missing-library",
    ),
    "raised again by a helper": (
        f"from .errors import fail\ntry:\n    {GONE}\nexcept OSError as error:\n    fail(error)",
        {"errors_py": "def fail(error):\n    raise ImportError(str(error))"},
        "missing-library",
    ),
}
SOUND = {
    "caught module": ("try:\n    from ._gone import answer\nexcept ImportError:\n    answer = None", {}),
    "a folder that is named like a library": (
        "os.path.exists(os.path.join(HERE, '.dylibs'))\nraise RuntimeError('not configured')",
        {},
    ),
    "caught function": ("fast = hasattr(ctypes.CDLL(CORE), 'gone')", {}),
    "caught optional module": (
        "try:\n    from . import gpu\nexcept OSError:\n    gpu = None",
        {"gpu_py": "import ctypes\nctypes.CDLL('vendorblas.dll')"},
    ),
    "optional module that searches in vain": (
        "try:\n    from . import gpu\nexcept ImportError:\n    gpu = None",
        {"gpu_py": f"{HEAD}if not glob.glob(HERE + '/cuda*.dll'):\n    raise ImportError\n{GONE}"},
    ),
    "errors of Python's own, one after another": ("from . import api\napi.made\napi.too", {"api_py": "__path__ = []"}),
    "module that is tested for": ("from importlib.util import find_spec\nfast = find_spec('app._gone')", {}),
    "function for another platform": (
        "from .api import start",
        {"api_py": "def start():\n    from ._gone import answer"},
    ),
    "a module for another Python": (
        "ctypes.CDLL(CORE)",
        {"old_py": "import ctypes, zlib\nif zlib.crc32(b''):\n    ctypes.CDLL('core.dll')"},
    ),
    "module filled through its name": (
        "found = glob.glob(os.path.join(HERE, 'plugin*'))\nfrom .api import *\nctypes.CDLL(CORE)",
        {"api_py": "from ._ext import answer\nanswer(__name__)\n__all__ = ['made']"},
    ),
}


def verdict(project, code, files):
    return project.verdict(project.wheel(app(f"{HEAD}{IMPORTS_EXT}{code}\n", core_dll=core(), **files)))


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_an_error(project, name):
    code, files, expected = FAULTS[name]
    assert [line.split()[:2] for line in verdict(project, code, files)] == [["error", expected]]


@pytest.mark.parametrize("name", SOUND)
def test_what_the_code_survives_is_no_finding(project, name):
    assert verdict(project, *SOUND[name]) == []


def test_an_optional_package_that_fails_before_its_loader_is_reached(project):
    files = {
        "app/__init__.py": "",
        "app/native/__init__.py": "from ._ffi import lib",
        "app/native/_ffi.py": f"{HEAD}if not os.path.exists(CORE):\n    raise RuntimeError\nlib = ctypes.CDLL(CORE)",
    }
    assert project.verdict(project.wheel(files | {"app/native/core.dll": core()}, tag=DLLS_ONLY)) == []
    assert project.verdict(project.wheel(files, tag=DLLS_ONLY)) == ["error missing-library core.dll"]


def test_a_caught_failure_counts_where_it_is_the_only_way_in(project):
    code = f"{HEAD}def load():\n    try:\n        return {GONE}\n    except OSError:\n        return None\n"
    files = {"app/__init__.py": code, "app/core.dll": core()}
    assert project.verdict(project.wheel({"app/__init__.py": code}, tag=DLLS_ONLY)) == [
        "error missing-library gone.dll"
    ]
    assert project.verdict(project.wheel(files, tag=DLLS_ONLY)) == ["warning unproven gone.dll"]
    misnamed = project.wheel(files | {"app/gone.1.dll": core()}, tag=DLLS_ONLY)
    assert project.verdict(misnamed) == ["error missing-library gone.dll"]
    files["app/__init__.py"] += "ctypes.CDLL(CORE)"
    assert project.verdict(project.wheel(files, tag=DLLS_ONLY)) == []


@pytest.mark.parametrize("statement", ["import app._ext", "from . import _ext"])
def test_an_import_hook_that_picks_a_build(project, statement):
    hook = (
        "import importlib.util\nclass Finder:\n    def find_spec(self, name, path, target=None):\n"
        "        if name == 'app._ext':\n"
        "            return importlib.util.spec_from_file_location(name, f'{HERE}/_ext.{BUILD}.pyd')\n"
        f"sys.meta_path.append(Finder())\n{statement}"
    )

    def verdict_with(build):
        builds = {"app/_ext.cpu.pyd": ext({}), "app/_ext.gpu.pyd": ext()}
        return project.verdict(project.wheel({"app/__init__.py": f"{HEAD}BUILD = {build!r}\n{hook}", **builds}))

    assert verdict_with("cpu") == ["warning missing-library core.dll"]
    assert verdict_with("gpu") == ["error missing-library core.dll"]


LAZY = {
    "constructor": "class Library:\n    def __init__(self):\n        self.lib = ctypes.CDLL(PATH)",
    "class method": "class Library:\n    @classmethod\n    def _get(cls):\n        return ctypes.CDLL(PATH)",
    "call": "class Finder:\n    def __call__(self):\n        return ctypes.CDLL(PATH)\nget = Finder()",
    "singleton": "class Library:\n    def _start(self, debug):\n        ctypes.CDLL(PATH)\n"
    "    @staticmethod\n    def get():\n        Library()._start(False)",
    "proxy": "class Proxy:\n    def __getattr__(self, name):\n        return getattr(ctypes.CDLL(PATH), name)",
    "property": "class Library:\n    @property\n    def lib(self):\n        return ctypes.CDLL(PATH)",
    "function that a class uses": "def get():\n    return ctypes.CDLL(PATH)\n"
    "class Client:\n    def __init__(self, port):\n        self.lib = get()",
}


@pytest.mark.parametrize("name", LAZY)
def test_a_library_that_is_loaded_on_first_use(project, name):
    files = {"app/__init__.py": f"{HEAD}PATH = HERE + '/win/core.dll'\n{LAZY[name]}"}
    assert project.verdict(project.wheel(files | {"app/win/core.dll": core()}, tag=DLLS_ONLY)) == []
    assert project.verdict(project.wheel(files, tag=DLLS_ONLY)) == ["error missing-library core.dll"]
    beside_another = project.wheel(files | {"app/plugin.dll": codec()}, tag=DLLS_ONLY)
    assert project.verdict(beside_another) == ["warning unproven core.dll"]
    files["app/arm/core.dll"] = core(platform="win_arm64")
    wheel = project.wheel(files, tag="py3-none-any")
    errors = [line for line in project.verdict(wheel, platform=["win_amd64"]) if line.startswith("error")]
    assert len(errors) == 1


def test_a_backend_that_is_left_out_beside_one_that_loads_is_unproven(project):
    code = "".join(f"{LAZY['constructor']}\n".replace("Library", n).replace("PATH", f"HERE + '/{n}.dll'") for n in "ab")
    files = {"app/__init__.py": HEAD + code, "app/a.dll": core()}
    assert project.verdict(project.wheel(files, tag=DLLS_ONLY)) == ["warning unproven b.dll"]


def test_the_start_of_a_very_long_module_is_followed(project):
    code = f"{HEAD}lib = ctypes.CDLL(CORE)\n" + f"\ndef bound():\n    return {'x' * 5000!r}\n" * 250
    assert project.verdict(project.wheel({"app/__init__.py": code, "app/core.dll": core()}, tag=DLLS_ONLY)) == []
    assert project.verdict(project.wheel({"app/__init__.py": code}, tag=DLLS_ONLY)) == [
        "error missing-library core.dll"
    ]


def test_a_very_long_package_does_not_hide_a_left_out_module(project):
    code = "from . import _gone\n" + f"\ndef bound():\n    return {'x' * 5000!r}\n" * 250
    assert project.verdict(project.wheel(app(code, core_dll=core()))) == ["error missing-module app._gone"]


def test_a_factory_that_searches_in_vain(project):
    code = (
        "class Model:\n    def __init__(self, path):\n        ctypes.CDLL(path)\n"
        "    @staticmethod\n    def default():\n        for path in glob.glob(HERE + '/core*.dll'):\n"
        "            return Model(path)\n        raise RuntimeError"
    )
    (line,) = project.verdict(project.wheel({"app/__init__.py": HEAD + code}, tag=DLLS_ONLY))
    assert line.startswith("error missing-library")


@pytest.mark.parametrize(("dependency", "expected"), [("base", ["warning"]), ("app-native", [])])
def test_only_the_projects_own_dependency_explains_a_platform_tag(project, dependency, expected):
    project.dependency({"base/__init__.py": IMPORTS_EXT, "base/_ext.pyd": ext({})}, dependency.replace("-", "_"))
    wheel = project.wheel({"app/__init__.py": "import base"}, requires=[dependency])
    assert [line.split()[0] for line in project.verdict(wheel)] == expected


@pytest.mark.parametrize(("module", "path"), [("_ext", "_ext.pyd"), ("helper._ext", "helper/_ext.pyd")])
def test_a_helper_extension_is_imported_after_its_package(project, module, path):
    files = {"app/__init__.py": ADDS_LIB, "app/lib/core.dll": core(), path: ext()}
    assert project.verdict(project.wheel(files)) == ["error unreachable-library core.dll"]
    assert project.verdict(project.wheel(files | {"app/api.py": f"import {module}"})) == []


def test_a_private_extension_is_imported_through_its_wrapper(project):
    files = app("", lib__core_dll=core(), api_py=ADDS_LIB + IMPORTS_EXT)
    assert project.verdict(project.wheel(files)) == []
    assert project.verdict(project.wheel(files), import_=["app._ext"]) == ["error unreachable-library core.dll"]
    assert project.verdict(project.wheel(files | {"app/api.py": IMPORTS_EXT})) == ["error unreachable-library core.dll"]


def test_a_later_error_is_not_laid_at_an_optional_import(project):
    compat = "try:\n    import System\nexcept ImportError:\n    System = None"
    wheel = project.wheel(app(f"from . import compat\nNone.x\n{IMPORTS_EXT}", core_dll=core(), compat_py=compat))
    assert project.verdict(wheel, import_=["app"]) == []


def test_metadata_that_was_edited_after_the_build_is_only_a_warning(project):
    files = app(core_dll=core()) | {"app-1.0.dist-info/top_level.txt": "app"}
    wheel = project.wheel(files, after={"app-1.0.dist-info/top_level.txt": "app\n"})
    assert project.verdict(wheel) == ["warning corrupt-file top_level.txt"]


@pytest.mark.parametrize(
    ("code", "error"), [("from . import _gone", "ImportError: cannot import name"), ("import app._gone", "ModuleNot")]
)
def test_a_left_out_module_is_told_as_python_tells_it(project, code, error):
    (finding,) = project.audit(project.wheel(app(code, core_dll=core()))).findings
    assert dict(finding.details)["users see"].startswith(error)


@pytest.mark.parametrize(
    ("code", "files"),
    [
        ("", {"cuda_py": "import ctypes\nctypes.CDLL('gone.dll')"}),
        (f"def enable_gpu():\n    {GONE}", {}),
        (f"import urllib.request\nurllib.request.urlretrieve('', HERE + '/gone.dll')\n{GONE}", {}),
        (f"open(HERE + '/gone.dll', 'wb').write(b'')\n{GONE}", {}),
    ],
    ids=["optional module", "optional function", "downloaded", "written"],
)
def test_a_library_that_may_be_absent_by_design_is_unproven(project, code, files):
    assert verdict(project, code, files) == ["warning unproven gone.dll"]


def test_a_wheel_may_have_lost_its_only_extension(project):
    files = {"app/__init__.py": "", "app/api.py": IMPORTS_EXT, "app.libs/core.dll": core()}
    assert project.verdict(project.wheel(files)) == ["warning unproven app._ext"]


def test_the_function_that_loads_the_wheels_library_is_certain_to_be_called(project):
    files = {"app/__init__.py": f"{HEAD}def load():\n    {GONE}\n    ctypes.CDLL(CORE)", "app/core.dll": core()}
    assert project.verdict(project.wheel(files, tag=DLLS_ONLY)) == ["error missing-library gone.dll"]


def test_a_failed_try_is_cured_by_another_copy(project):
    project.dependency({"base/core.0.dll": b"not a library", "base/core.dll": core()})
    code = "for name in ('core.0.dll', 'core.dll'):\n    try:\n        ctypes.CDLL(f'{HERE}/../base/{name}')\n"
    files = app(f"{HEAD}{code}        break\n    except OSError:\n        pass\n{IMPORTS_EXT}")
    assert project.verdict(project.wheel(files, requires=["base"])) == []


def test_one_of_several_builds_of_a_module_is_enough(project):
    files = {"app/__init__.py": "", "app/_ext.gpu.pyd": ext()}
    assert project.verdict(project.wheel(files)) == ["error missing-library core.dll"]
    assert project.verdict(project.wheel(files | {"app/_ext.cpu.pyd": ext({})})) == ["warning missing-library core.dll"]


def test_an_import_in_an_outlined_module_is_quoted(project):
    files = app("from . import api", api_py='"""Text."""\n\nfrom ._ext import answer\n')
    (finding,) = project.audit(project.wheel(files)).findings
    assert str(finding.source) == "app/api.py:3"
    assert finding.source.code == "from ._ext import answer"


def test_a_folder_of_stubs_does_not_stand_in_for_its_extension(project):
    files = {"app/__init__.py": IMPORTS_EXT, "app/_ext/__init__.pyi": "def answer(): ...", "app/core.dll": core()}
    assert project.verdict(project.wheel(files)) == ["error missing-module app._ext"]


def test_a_circle_of_imports_is_no_missing_module(project):
    files = app(f"{IMPORTS_EXT}from legacy import LIMIT", core_dll=core()) | {
        "legacy/__init__.py": "from .api import *",
        "legacy/api.py": "import app._ext\nLIMIT = 1",
    }
    assert project.verdict(project.wheel(files)) == []


def test_a_preload_is_found_in_a_package_full_of_common_names(project):
    filler = "".join(f"def use{n}(x):\n    return x.load({'1, ' * 100})\n" for n in range(4000))
    files = app(
        f"from . import boot, models\n{IMPORTS_EXT}",
        lib__core_dll=core(),
        native_py=f"{HEAD}class Cache:\n    def load(self, name):\n        ctypes.CDLL(f'{{HERE}}/lib/{{name}}')",
        boot_py="from .native import Cache\nCache().load('core.dll')",
        models_py=filler,
    )
    target = project.audit(project.wheel(files))
    assert (target.findings, target.gaps) == ((), ())


def test_distutils_names_the_site_folder(project):
    code = "import distutils.sysconfig, os\nos.add_dll_directory(distutils.sysconfig.get_python_lib() + '/app/lib')\n"
    wheel = project.wheel(app(code + IMPORTS_EXT, lib__core_dll=core()), tag="cp311-cp311-win_amd64")
    assert project.verdict(wheel) == []


def test_windows_takes_a_source_suffix_in_any_case(project):
    code = "import os\nos.add_dll_directory(os.path.join(os.path.dirname(__file__), 'lib'))\n" + IMPORTS_EXT
    files = {"app/__init__.pY": code, "app/_ext.pyd": ext(), "app/lib/core.dll": core()}
    assert project.verdict(project.wheel(files)) == []


def test_an_extension_in_a_wheel_for_any_platform(project):
    found = project.verdict(project.wheel(app(core_dll=core()), tag="py3-none-any"))
    assert "wrong-tag" in {line.split()[1] for line in found}


def test_a_platform_wheel_without_native_code_does_not_pass_in_silence(project):
    assert [line.split()[1] for line in project.verdict(project.wheel({"app/__init__.py": ""}))] == ["unproven"]


def test_parsing_everything_changes_no_verdict(project, monkeypatch):
    def verdicts():
        snippets = [project.verdict(project.wheel(package(code))) for code in (REACHES | MISSES | DOUBTFUL).values()]
        return snippets + [verdict(project, *case[:2]) for case in (FAULTS | SOUND).values()]

    usual = verdicts()
    monkeypatch.setattr(Replayer, "exhaustive", True)
    assert verdicts() == usual
