"""A module that is not installed is an error where the package needs it, and no finding where it is optional."""

import pytest

from tests.support.native import elf, pe
from tests.support.wheels import DLLS_ONLY, IMPORTS_EXT, LINUX, app, core, ext

CATCHING_DECORATOR = (
    "def optional(function):\n    def call():\n        try:\n            function()\n"
    "        except ImportError:\n            pass\n    return call"
)
NEEDED = {
    "plain": ("import yaml", {}),
    "a submodule": ("from yaml.nodes import Node", {}),
    "in another module": ("from . import api", {"api_py": "import yaml"}),
    "on this platform": ("from . import api", {"api_py": "import sys\nif sys.platform == 'win32':\n    import yaml"}),
    "raised again": (
        "try:\n    import yaml\nexcept ImportError as error:\n    raise ImportError('no yaml') from error",
        {},
    ),
    "raised again by its package": (
        "try:\n    from . import api\nexcept ImportError:\n    raise RuntimeError('not built')",
        {"api_py": "import yaml"},
    ),
    "as a fallback": ("try:\n    import _absent\nexcept ImportError:\n    import yaml", {}),
    "tested for before an exit": ("import importlib.util, sys\nimportlib.util.find_spec('yaml') or sys.exit(1)", {}),
    "by name": ("import importlib\nimportlib.import_module('yaml')", {}),
    "raised again by a function that start-up calls": (
        "from . import boot",
        {
            "boot_py": "from .api import start\nREADY = [start()]",
            "api_py": "def start():\n    try:\n        import yaml\n    except ImportError:\n        raise OSError",
        },
    ),
    "in a method that start-up calls": (
        "from . import boot",
        {
            "boot_py": "from .api import Backend\nbackend = Backend()\nbackend.start()",
            "api_py": "class Backend:\n    def start(self):\n        import yaml",
        },
    ),
    "in a function that start-up calls": (
        "from . import boot",
        {"boot_py": "from .api import start\nstart(1)", "api_py": "def start(level):\n    import yaml"},
    ),
}
OPTIONAL = {
    "caught": ("try:\n    import yaml\nexcept ImportError:\n    yaml = None", {}),
    "caught by its importer": ("try:\n    from . import api\nexcept ImportError:\n    pass", {"api_py": "import yaml"}),
    "suppressed": ("import contextlib\nwith contextlib.suppress(ImportError):\n    import yaml", {}),
    "tested for": ("import importlib.util\nif importlib.util.find_spec('yaml'):\n    import yaml", {}),
    "caught by a decorator from another module": (
        "from .api import optional\n@optional\ndef register():\n    import yaml\nregister()",
        {"api_py": CATCHING_DECORATOR},
    ),
    "caught by a context manager that decorates": (
        "import contextlib\nclass quiet(contextlib.suppress, contextlib.ContextDecorator):\n    pass\n"
        "@quiet(ImportError)\ndef register():\n    import yaml\nregister()",
        {},
    ),
    "before the use of a builtin that gettext adds": (
        "import gettext\ngettext.install('app')\ntry:\n    import yaml\nexcept ImportError:\n    pass\n_('text')",
        {},
    ),
    "for type checkers": ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import yaml", {}),
    "on another platform": ("from . import api", {"api_py": "import os\nif os.name == 'posix':\n    import fcntl"}),
    "in a function": ("def dump():\n    import yaml", {}),
    "in a module that start-up does not import": ("", {"plot_py": "import matplotlib"}),
    "vendored": (
        "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/vendor')\nimport yaml",
        {"vendor__yaml_py": ""},
    ),
    "registered": ("import sys, types\nsys.modules['yaml'] = types.ModuleType('yaml')\nimport yaml", {}),
    "on a path that another module adds": (
        "from . import paths\nimport yaml",
        {
            "paths_py": "import os\nfrom sys import path\npath.append(os.path.dirname(__file__) + '/vendor')",
            "vendor__yaml_py": "",
        },
    ),
    "in every venv": ("import pip", {}),
}


def wheel(project, code, files=None, **options):
    return project.wheel(app(f"{IMPORTS_EXT}{code}\n", core_dll=core(), **files or {}), **options)


def holding(*texts, name="_ext.pyd"):
    """Return an extension with these strings after its last section, where a search of its bytes finds them."""
    return pe(name, (), {}) + b"\0" + b"\0".join(text.encode() for text in texts) + b"\0"


@pytest.mark.parametrize("name", NEEDED)
def test_a_module_that_the_package_needs_is_an_error(project, name):
    assert project.verdict(wheel(project, *NEEDED[name])) == ["error missing-module yaml"]
    project.dependency({"yaml/__init__.py": "", "yaml/nodes.py": "class Node: ..."}, "pyyaml")
    assert project.verdict(wheel(project, *NEEDED[name], requires=["pyyaml"])) == []


@pytest.mark.parametrize("name", OPTIONAL)
def test_an_optional_module_is_no_finding(project, name):
    assert project.verdict(wheel(project, *OPTIONAL[name])) == []


@pytest.mark.parametrize(
    ("code", "options", "advice"),
    [
        ("import yaml", {}, "most likely pyyaml; if users install that apart, pass --with pyyaml"),
        ("import yaml", {"requires": ["PyYAML; extra == 'io'"], "headers": "Provides-Extra: io\n"}, "the extra [io]"),
        ("import fcntl", {}, "has no fcntl"),
    ],
)
def test_the_fix_names_what_supplies_the_module(project, code, options, advice):
    (finding,) = project.audit(wheel(project, code, **options)).findings
    assert advice in finding.hint


def test_a_companion_can_be_named(project):
    project.dependency({"yaml/__init__.py": ""}, "pyyaml")
    assert project.verdict(wheel(project, "import yaml"), with_=["pyyaml"]) == []


def test_without_dependencies_only_what_no_requirement_could_supply_is_missing(project):
    assert project.verdict(wheel(project, "import yaml", requires=["other"]), no_deps=True) == []
    assert project.verdict(wheel(project, "import yaml"), no_deps=True) == ["error missing-module yaml"]


def test_a_requirement_for_other_pythons_supplies_nothing(project):
    built = wheel(project, "import yaml", requires=["pyyaml; python_version < '3.9'"])
    assert project.verdict(built) == ["error missing-module yaml"]


def test_another_module_may_set_a_name_on_a_package(project):
    files = app(f"{IMPORTS_EXT}from . import fill\nfrom .sub import made", core_dll=core())
    files |= {"app/fill.py": "from . import sub\nsub.made = 1", "app/sub/__init__.py": ""}
    assert project.verdict(project.wheel(files)) == []


def test_a_dependency_may_lack_the_submodule_that_is_taken_from_it(project):
    project.dependency({"base/__init__.py": "version = 1", "base/there.py": ""})
    assert project.verdict(wheel(project, "from base import there, version", requires=["base"])) == []
    built = wheel(project, "from base import gone", requires=["base"])
    assert project.verdict(built) == ["error missing-module base.gone"]


def test_a_venv_has_setuptools_only_before_python_3_12(project):
    files = {"app/__init__.py": "import pkg_resources", "app/core.dll": core()}
    built = project.wheel(files, tag=DLLS_ONLY)
    assert project.verdict(built, python_version="3.11") == []
    assert project.verdict(built, python_version="3.12") == ["error missing-module pkg_resources"]


def test_a_plug_in_beside_the_package_may_need_its_host(project):
    files = app(core_dll=core()) | {"pytest_app.py": "import pytest"}
    assert project.verdict(project.wheel(files)) == []
    assert project.verdict(project.wheel(files), import_=["pytest_app"]) == ["error missing-module pytest"]


def test_a_missing_module_does_not_block_a_repair(project):
    project.built({"core.dll": core()})
    target = project.repair(project.wheel(app(f"{IMPORTS_EXT}import yaml\n")))
    assert target.repair.output
    assert [(finding.severity, finding.code) for finding in target.findings] == [("warning", "missing-module")]


def test_the_only_extension_is_gone_behind_a_try(project):
    code = "try:\n    from . import _ext\nexcept ImportError:\n    _ext = None"
    assert project.verdict(project.wheel({"app/__init__.py": code})) == ["error missing-module app._ext"]
    vendored = {"app/__init__.py": code, "app.libs/core-0123abcd.dll": core()}
    assert project.verdict(project.wheel(vendored)) == ["error missing-module app._ext"]
    beside_a_library = {"app/__init__.py": code, "app/core.dll": core()}
    assert project.verdict(project.wheel(beside_a_library)) == ["warning unproven app._ext"]
    assert project.verdict(project.wheel({"app/__init__.py": code}, tag="py3-none-any")) == []
    beside_another = {"app/__init__.py": code, "app/_other.pyd": pe("_other.pyd", (), {})}
    assert project.verdict(project.wheel(beside_another)) == []


def test_a_wheel_with_nothing_but_type_stubs_has_lost_its_extension(project):
    assert project.verdict(project.wheel({"app/__init__.pyi": ""})) == ["error missing-module app"]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["app.made", "PyImport_AddModule"], []),
        (["pyo3", "xxapp.madexx"], []),
        (["app.made", "PyImport_AddModule", "PyImport_ImportModule"], ["warning unproven app.made"]),
        (["made", "PyImport_GetModuleDict"], ["warning unproven app.made"]),
        (["app.made", "PyImport_AddModule", "cython_runtime"], ["error missing-module app.made"]),
        (["app.made"], ["error missing-module app.made"]),
        (["what the build made", "PyImport_AddModule"], ["error missing-module app.made"]),
    ],
)
def test_native_code_may_register_a_module_under_its_name(project, texts, expected):
    files = {"app/__init__.py": f"{IMPORTS_EXT}import app.made", "app/_ext.pyd": holding(*texts)}
    assert project.verdict(project.wheel(files)) == expected


def test_a_variable_that_a_dependency_sets_reaches_the_loader(project):
    setter = "import os\ndef init():\n    os.environ['CORE_PATH'] = os.path.dirname(__file__)"
    project.dependency(
        {"base/__init__.py": "from .paths import init\ninit()", "base/paths.py": setter, "base/core.dll": core()}
    )
    code = "import ctypes, os\nimport base\nctypes.CDLL(os.environ.get('CORE_PATH', '') + '/core.dll')"
    files = {"app/__init__.py": code, "app/_ext.pyd": ext({})}
    assert project.verdict(project.wheel(files, requires=["base"])) == []


def starting_with(name, *texts):
    """Return a Linux extension that can import modules, and has these strings among its constants."""
    constants = "".join(
        f'__attribute__((used, retain)) const char text{n}[] = "{text}";' for n, text in enumerate(texts)
    )
    return elf(name, (), {None: ["PyImport_ImportModule"]}, extra=constants)


@pytest.mark.parametrize(
    ("texts", "module"),
    [
        (["numpy._core.multiarray failed to import"], "numpy"),
        (["size changed, may indicate binary incompatibility", "flatiter"], "numpy"),
        (["_cffi_backend", "_init_cffi_1_0_external_module"], "_cffi_backend"),
        (["PyQt6.sip._C_API"], "PyQt6"),
    ],
)
def test_an_extension_shows_what_it_imports_as_it_starts(project, texts, module):
    files = {"app/__init__.py": IMPORTS_EXT, "app/_ext.abi3.so": starting_with("_ext.abi3.so", *texts)}
    (finding,) = project.audit(project.wheel(files, tag=LINUX)).findings
    assert (finding.severity, finding.code, finding.library) == ("error", "missing-module", module)
    assert finding.message.startswith("app/_ext.abi3.so, as it starts, imports")


def test_an_extension_that_only_may_use_numpy_does_not_need_it(project):
    files = {
        "app/__init__.py": IMPORTS_EXT,
        "app/_ext.abi3.so": starting_with("_ext.abi3.so", "numpy._core", "NumpyVersion"),
    }
    assert project.verdict(project.wheel(files, tag=LINUX)) == []


def test_an_extension_that_start_up_does_not_import_may_be_an_add_on(project):
    alone = {
        "app/__init__.py": "",
        "app/fast.abi3.so": starting_with("fast.abi3.so", "numpy._core.multiarray failed to import"),
    }
    assert project.verdict(project.wheel(alone, tag=LINUX)) == ["error missing-module numpy"]
    beside_another = alone | {"app/_ext.abi3.so": elf("_ext.abi3.so")}
    assert project.verdict(project.wheel(beside_another, tag=LINUX)) == ["warning unproven numpy"]
    extra = {"requires": ["numpy; extra == 'fast'"], "headers": "Provides-Extra: fast\n"}
    assert project.verdict(project.wheel(alone, tag=LINUX, **extra)) == []


def pure(project, requires):
    return project.wheel({"app/__init__.py": "import yaml"}, tag="py3-none-any", requires=requires)


@pytest.mark.parametrize(
    ("requires", "options"),
    [(["PyYAML"], {}), ([], {"with_": ["PyYAML"]}), (["PyYAML; extra == 'config'"], {"extra": ["config"]})],
)
def test_a_pure_wheel_may_import_what_will_be_installed_with_it(project, requires, options):
    assert project.verdict(pure(project, requires), **options) == []


@pytest.mark.parametrize("requires", [[], ["PyYAML; extra == 'config'"]])
def test_a_pure_wheel_that_requires_nothing_lacks_what_it_imports(project, requires):
    assert project.verdict(pure(project, requires)) == ["error missing-module yaml"]


def test_a_test_for_another_project_is_not_in_doubt_because_modules_are_registered_by_computed_names(project):
    code = (
        f"{IMPORTS_EXT}import sys, zlib\nsys.modules[str(zlib.crc32(b''))] = sys\n"
        "try:\n    import yaml\n    HAVE_YAML = True\nexcept ImportError:\n    HAVE_YAML = False\n"
        "if HAVE_YAML:\n    from yaml.nodes import Node\n    import yaml_plugin\n"
    )
    assert project.verdict(project.wheel(app(code, core_dll=core()))) == []


def test_an_error_is_not_blamed_on_a_hook_that_a_dependency_went_without(project):
    hook = "try:\n    from . import _local_hook\nexcept ImportError:\n    pass"
    project.dependency({"base/__init__.py": "from . import hooks\nraise RuntimeError", "base/hooks.py": hook})
    wheel = project.wheel(app(f"{IMPORTS_EXT}import base", core_dll=core()), requires=["base"])
    assert project.verdict(wheel) == []


@pytest.mark.parametrize(
    ("then", "expected"), [("yaml.load", ["error missing-module yaml"]), ("[1][2]", [])], ids=["its use", "another"]
)
def test_an_optional_module_is_blamed_only_for_an_error_that_its_absence_leads_to(project, then, expected):
    code = f"{IMPORTS_EXT}try:\n    import yaml\nexcept ImportError:\n    pass\n{then}"
    assert project.verdict(project.wheel(app(code, core_dll=core()))) == expected
