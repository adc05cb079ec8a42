"""Each named assumption has a case here, which gets a worse verdict with the assumption switched off."""

import inspect

import pytest

from tests.support.wheels import ADDS_LIB, DLLS_ONLY, IMPORTS_EXT, WINDOWS, app, codec, core, core_with_codec
from wheelcheck.replay import assumptions

HEAD = "import ctypes, os, zlib\nHERE = os.path.dirname(__file__)\n"
LOADS_CORE = f"{HEAD}lib = ctypes.CDLL(HERE + '/core.dll')\n"
CASES = {
    "is_data_package": (app(core_dll=core()) | {"share/tool/__init__.py": "from . import _gone"}, WINDOWS, []),
    "is_reached_through_wrapper": (app("", lib__core_dll=core(), api_py=ADDS_LIB + IMPORTS_EXT), WINDOWS, []),
    "is_for_other_machines": (app(core_dll=core(), x11_py=f"{HEAD}ctypes.CDLL('libX11.so.6')"), WINDOWS, []),
    "is_second_try": (
        {
            "app/__init__.py": LOADS_CORE,
            "app/old.py": f"{HEAD}if zlib.crc32(b''):\n    ctypes.CDLL(HERE + '/bin/core.dll')",
            "app/core.dll": core(),
        },
        DLLS_ONLY,
        [],
    ),
    "caller_may_prepare_search": (
        {
            "app/__init__.py": f"{HEAD}def _open():\n    return ctypes.CDLL(HERE + '/core.dll')",
            "app/core.dll": core_with_codec(),
            "app/lib/codec.dll": codec(),
        },
        DLLS_ONLY,
        ["warning unproven codec.dll"],
    ),
}


def test_every_assumption_has_a_case():
    functions = inspect.getmembers(assumptions, inspect.isfunction)
    assert {name for name, function in functions if function.__module__ == assumptions.__name__} == CASES.keys()


@pytest.mark.parametrize("name", CASES)
def test_the_case_needs_its_assumption(project, monkeypatch, name):
    files, tag, expected = CASES[name]
    wheel = project.wheel(files, tag=tag)
    assert project.verdict(wheel) == expected
    monkeypatch.setattr(assumptions, name, lambda *arguments: False)
    assert project.verdict(wheel) not in ([], expected)
