"""The rules that judge a recording, tried on recordings that are put together by hand."""

import pytest

from tests.support.native import pe
from tests.support.wheels import DLLS_ONLY, app, codec, core
from wheelcheck.context.resources import Resources
from wheelcheck.context.targets import targets_of
from wheelcheck.loader.faults import Absence, Fault, FaultKind
from wheelcheck.loader.start import system_of
from wheelcheck.loader.trace import Link, Load, LoadKind, Request
from wheelcheck.machine.machine import Machine, Setup
from wheelcheck.replay.recording import EntryKind, EntryPoint, Recording, Run
from wheelcheck.rules.significance import weigh


@pytest.fixture
def machine(project):
    with Resources(project.environment(), None) as resources:
        wheel = resources.shelf.open(project.wheel(app(core_dll=core(), lib__codec_dll=codec())))
        (target,) = targets_of(resources, wheel)
        yield Machine(Setup(target, wheel), resources.facts)


def file(machine, name):
    (found,) = [each for each in machine.subject.files if each.basename == name]
    return found


def load(machine, name, fault=None, *, root=None, caught=False, links=()):
    request = Request(name, LoadKind.LIBRARY, caller=file(machine, "__init__.py"), caught=caught)
    return Load(request, root and file(machine, root), links, (fault,) if fault else ())


def failure(machine, what, caught):
    if what == "own library":
        fault = Fault(FaultKind.ABSENT, "gone.dll", (file(machine, "core.dll"),))
        return load(machine, "core.dll", fault, root="core.dll", caught=caught)
    name, kind, detail = {
        "shipped elsewhere": ("codec.dll", FaultKind.ABSENT, None),
        "absent library": ("gone.dll", FaultKind.ABSENT, None),
        "own module": ("app._gone", FaultKind.NO_MODULE, None),
        "other project": ("yaml", FaultKind.NO_MODULE, Absence.NOT_INSTALLED),
    }[what]
    return load(machine, name, Fault(kind, name, (), detail=detail), caught=caught)


def judged(machine, kind, loads):
    run = Run(EntryPoint(kind, "import app"), tuple(loads))
    recording = Recording((run,), frozenset({file(machine, "_ext.pyd")}), (), frozenset(), (), (), {}, is_whole=True)
    return weigh(system_of(machine), recording).loads


@pytest.mark.parametrize(
    ("what", "certain", "optional", "caught"),
    [
        ("own library", "error", "error", "error"),
        ("shipped elsewhere", "error", "error", "error"),
        ("absent library", "error", "unproven", None),
        ("own module", "error", "unproven", None),
        ("other project", "error", None, None),
    ],
)
def test_the_table_of_verdicts(machine, what, certain, optional, caught):
    def verdict(kind, *, is_caught):
        loads = judged(machine, kind, [failure(machine, what, is_caught)])
        if not loads:
            return None
        return "unproven" if loads[0].condition else "error"

    assert verdict(EntryKind.PACKAGE, is_caught=False) == certain
    assert verdict(EntryKind.OPTIONAL_MODULE, is_caught=False) == optional
    assert verdict(EntryKind.PACKAGE, is_caught=True) == caught


def test_a_caught_failure_is_cured_by_a_later_load(machine):
    retry = load(machine, "lib/codec.dll", root="codec.dll")
    assert judged(machine, EntryKind.PACKAGE, [failure(machine, "shipped elsewhere", True), retry]) == (retry,)


def test_a_failure_that_only_follows_from_a_caught_one_is_left_out(machine):
    core_dll, codec_dll = file(machine, "core.dll"), file(machine, "codec.dll")
    runtime = Fault(FaultKind.ABSENT, "msvcp140.dll", (core_dll,))
    first = load(
        machine, "core.dll", runtime, root="core.dll", caught=True, links=(Link(core_dll, "codec.dll", codec_dll),)
    )
    second = load(
        machine, "_ext.pyd", Fault(FaultKind.ABSENT, "codec.dll", (file(machine, "_ext.pyd"),)), root="_ext.pyd"
    )
    faults = [fault for each in judged(machine, EntryKind.PACKAGE, [first, second]) for fault in each.faults]
    assert faults == [runtime]


def test_a_retry_without_the_prepared_search_adds_no_error(project):
    """As in openmm, the first import fails for one library, and the second one lacks the folder of the others too."""
    code = (
        "import os\ntry:\n    with os.add_dll_directory(os.path.dirname(__file__) + '/lib'):\n"
        "        from . import _ext\nexcept ImportError:\n    pass\nfrom . import _ext\n"
    )
    extension = pe("_ext.pyd", (), {"core.dll": ["core"], "gone.dll": ["gone"]})
    wheel = project.wheel(app(code, lib__core_dll=core()) | {"app/_ext.pyd": extension})
    assert project.verdict(wheel) == ["error missing-library gone.dll"]
    extension = pe("_ext.pyd", (), {"core.dll": ["gone"]})
    wheel = project.wheel(app(code, lib__core_dll=core()) | {"app/_ext.pyd": extension})
    assert project.verdict(wheel) == ["error missing-symbol core.dll"]


LAZY = "import ctypes, os\nHERE = os.path.dirname(__file__)\n"
LOADER_OBJECT = (
    f"{LAZY}try:\n    from .settings import PATH\nexcept ImportError:\n    PATH = HERE + '/core.dll'\n"
    "class Loader:\n    def __call__(self):\n        library = ctypes.CDLL(PATH)\n"
    "        library.FUNCTION.argtypes = []\n        return library\nget = Loader()\n"
)


@pytest.mark.parametrize(
    ("function", "place", "expected"),
    [
        ("core", "app/core.dll", []),
        ("gone", "app/core.dll", ["error missing-symbol core.dll"]),
        ("core", "app/elsewhere/core.dll", ["error unreachable-library core.dll"]),
        ("core", "app/core.txt", ["error missing-library core.dll"]),
    ],
)
def test_a_library_that_one_object_loads_and_declares_on_first_use(project, function, place, expected):
    content = core() if place.endswith(".dll") else ""
    files = {"app/__init__.py": LOADER_OBJECT.replace("FUNCTION", function), place: content}
    assert project.verdict(project.wheel(files, tag=DLLS_ONLY)) == expected


def test_the_name_that_a_proxy_is_asked_for_need_not_exist(project):
    look_up = "getattr(ctypes.CDLL(HERE + '/core.dll'), name)"
    code = f"{LAZY}class Proxy:\n    def __getattr__(self, name):\n        return {look_up}"
    assert project.verdict(project.wheel({"app/__init__.py": code, "app/core.dll": core()}, tag=DLLS_ONLY)) == []


def test_optional_modules_that_share_a_process_each_show_their_fault(project):
    """A wheel without binaries imports its optional modules in one process."""
    files = {
        "app/__init__.py": "",
        "app/first.py": f"{LAZY}try:\n    ctypes.CDLL('driver.dll')\nexcept OSError:\n    pass",
        "app/second.py": f"{LAZY}from . import first\nctypes.CDLL(HERE + '/gone.dll')",
        "app/third.py": f"{LAZY}ctypes.CDLL(HERE + '/lost.dll')",
    }
    verdict = project.verdict(project.wheel(files, tag=DLLS_ONLY))
    assert verdict == ["error missing-library gone.dll", "error missing-library lost.dll"]


@pytest.mark.parametrize(("name", "expected"), [("load", ["warning unproven cudart.dll"]), ("main", []), ("test", [])])
def test_a_diagnostic_function_is_no_entry_point(project, name, expected):
    files = app(core_dll=core(), gpu_py=f"{LAZY}def {name}():\n    ctypes.CDLL('cudart.dll')")
    assert project.verdict(project.wheel(files)) == expected


def test_a_function_that_gives_up_before_it_loads_the_wheels_library_is_certain(project):
    code = (
        f"{LAZY}def load():\n    if not os.path.exists(HERE + '/../base/codec.dll'):\n        raise OSError\n"
        "    ctypes.CDLL(HERE + '/core.dll')"
    )
    wheel = project.wheel({"app/__init__.py": code, "app/core.dll": core()}, tag=DLLS_ONLY)
    assert project.verdict(wheel) == ["error missing-library codec.dll"]


def test_what_an_optional_package_lacks_is_certain_for_the_extension_in_it(project):
    files = app(core_dll=core()) | {
        "app/tools/__init__.py": f"{LAZY}ctypes.CDLL(HERE + '/../core.dll')\nfrom .. import _gone",
        "app/tools/_other.pyd": pe("_other.pyd", (), {}),
    }
    assert project.verdict(project.wheel(files)) == ["error missing-module app._gone"]


def test_a_script_that_puts_its_folder_on_the_path_may_ask_for_other_projects(project):
    script = f"{LAZY}import sys\nsys.path.append(HERE)\nimport onnx\nctypes.CDLL(HERE + '/core.dll')"
    assert project.verdict(project.wheel(app(core_dll=core(), convert_py=script))) == []


def test_a_function_that_only_one_call_needs_is_unproven(project):
    code = f"{LAZY}def _open():\n    return ctypes.CDLL(HERE + '/core.dll')\n"
    code += "def answer():\n    return _open().core()\ndef cocoa_window():\n    return _open().cocoa_window()"
    wheel = project.wheel({"app/__init__.py": code, "app/core.dll": core()}, tag=DLLS_ONLY)
    assert project.verdict(wheel) == ["warning unproven core.dll"]


def test_an_unused_module_for_python_2_is_no_entry_point(project):
    assert project.verdict(project.wheel(app(core_dll=core(), old_py="import ctypes\nprint 'CDLL'\n"))) == []


def test_every_optional_module_that_reaches_a_loader_is_tried(project):
    files = app(core_dll=core(), native_py=f"{LAZY}def get():\n    return ctypes.CDLL(HERE + '/core.dll')")
    for name in "abcd":
        files[f"app/{name}.py"] = "from .native import get\nget().core"
    files["app/e.py"] = "from .native import get\nget().gone"
    assert project.verdict(project.wheel(files)) == ["error missing-symbol core.dll"]


def test_a_loader_that_optional_code_hands_to_a_helper_is_followed_in_a_wheel_without_binaries(project):
    loader = "def _open():\n    return ctypes.CDLL(HERE + '/gone.dll')"
    files = {
        "app/__init__.py": "",
        "app/util.py": "def call(function):\n    return function()",
        "app/native.py": f"{LAZY}from .util import call\n{loader}\nlibrary = call(_open)",
    }
    wheel = project.wheel(files, tag="py3-none-any")
    assert project.verdict(wheel, platform=["win_amd64"]) == ["warning unproven gone.dll"]
