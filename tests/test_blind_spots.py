"""Each entry of "What it cannot see" in docs/how-it-works.md has a wheel here, which gets the verdict that it states.

When one of these fails because the audit now sees more, take the entry out of the manual.
"""

import pytest

from tests.support.native import pe
from tests.support.wheels import DLLS_ONLY, IMPORTS_EXT, app, codec, core, core_with_codec

HEAD = f"import ctypes, os, sys\nHERE = os.path.dirname(__file__)\n{IMPORTS_EXT}"
LOADS_GONE = "ctypes.CDLL(HERE + '/gone.dll')"
THIRD_CALL = "def start():\n    second()\ndef second():\n    third()\ndef third():\n    import yaml"
DECORATOR = "def register(function):\n    import yaml\n    return function"
HOOK = "class Finder:\n    def find_spec(self, *args):\n        return object()\nsys.meta_path.append(Finder())\n"

PASS_UNSEEN = {
    "a later call with arguments": (f"def load(name):\n    {LOADS_GONE}", {}),
    "a later call that imports": ("def dump():\n    import yaml", {}),
    "going on without a library": (f"if os.path.exists(HERE + '/gone.dll'):\n    {LOADS_GONE}", {}),
    "an extension that start-up does not import": ("", {"fast_py": "from . import _gone"}),
    "a requirement of a module that start-up does not import": ("", {"plot_py": "import yaml"}),
    "an import that is three calls away": (
        "from . import boot",
        {"boot_py": "from .api import start\nstart()", "api_py": THIRD_CALL},
    ),
    "an import in a decorator": (
        "from . import boot",
        {"boot_py": "from .api import register\n@register\ndef f():\n    pass", "api_py": DECORATOR},
    ),
    "a name that the standard library lacks": ("from typing import no_such_name", {}),
    "a name that a plain module lacks": ("from .api import no_such_name", {"api_py": ""}),
    "an import that is caught in one module and demanded in another": (
        "from .api import yaml\nif yaml is None:\n    raise ImportError",
        {"api_py": "try:\n    import yaml\nexcept ImportError:\n    yaml = None"},
    ),
    "a call of a fallback": ("try:\n    from yaml import load\nexcept ImportError:\n    load = None\nload()", {}),
    "a distribution's metadata": ("import importlib.metadata\nimportlib.metadata.version('absent')", {}),
    "a module that an import hook supplies": (f"{HOOK}import yaml", {}),
    "a path that is only handed out": ("def extension_path():\n    return HERE + '/gone.dll'", {}),
}


@pytest.mark.parametrize("name", PASS_UNSEEN)
def test_the_fault_passes(project, name):
    code, files = PASS_UNSEEN[name]
    assert project.verdict(project.wheel(app(HEAD + code, core_dll=core(), **files))) == []


def test_a_name_in_a_binarys_text_is_not_taken_for_a_load_or_an_import(project):
    extension = app()["app/_ext.pyd"] + b"\0gone.dll\0app._gone\0"
    assert project.verdict(project.wheel(app(core_dll=core()) | {"app/_ext.pyd": extension})) == []


def test_the_fault_of_a_library_that_only_native_code_loads_is_a_warning(project):
    wheel = project.wheel(app(core_dll=core(), plugins__plugin_dll=core_with_codec()))
    assert project.verdict(wheel) == ["warning missing-library codec.dll"]


def test_a_function_that_windows_lacks_passes(project):
    extension = pe("_ext.pyd", (), {"kernel32.dll": ["NoSuchFunction"]})
    assert project.verdict(project.wheel(app() | {"app/_ext.pyd": extension})) == []


def test_a_library_that_is_downloaded_is_unproven(project):
    code = f"{HEAD}from urllib.request import urlretrieve\nurlretrieve(URL, HERE + '/gone.dll')\n{LOADS_GONE}"
    wheel = project.wheel(app(f"URL = 'https://example.org/gone.dll'\n{code}", core_dll=core()))
    assert project.verdict(wheel) == ["warning unproven gone.dll"]


def test_a_library_that_is_made_in_another_way_is_an_error(project):
    wheel = project.wheel(app(f"{HEAD}os.system('make')\n{LOADS_GONE}", core_dll=core()))
    assert project.verdict(wheel) == ["error missing-library gone.dll"]


def test_a_platform_wheel_that_only_hands_out_the_path_of_its_lost_library_is_unproven(project):
    wheel = project.wheel({"app/__init__.py": "def path():\n    return __file__ + '/../gone.dll'"}, tag=DLLS_ONLY)
    assert [finding.code for finding in project.audit(wheel).findings] == ["unproven"]


def test_a_companion_must_be_named(project):
    companion = project.dependency({"base/__init__.py": "", "base/codec.dll": codec()})
    wheel = project.wheel(app(f"{HEAD}ctypes.CDLL(HERE + '/../base/codec.dll')", core_dll=core()))
    assert project.verdict(wheel) == ["error missing-library codec.dll"]
    assert project.verdict(wheel, with_=[companion]) == []
