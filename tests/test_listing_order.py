"""On Linux and macOS, a folder is listed in an order that differs from one machine to the next."""

import pytest

from tests.support.native import elf
from tests.support.wheels import DLLS_ONLY, codec, core_with_codec

TAG = "py3-none-manylinux_2_28_x86_64"
HEAD = "import ctypes, glob, os, pathlib\nLIB = os.path.dirname(__file__) + '/lib/'\n"
LISTINGS = {
    "glob": "glob.glob(LIB + '*')",
    "listdir": "[LIB + name for name in os.listdir(LIB)]",
    "scandir": "[entry.path for entry in os.scandir(LIB)]",
    "walk": "[LIB + name for _, _, names in os.walk(LIB) for name in names]",
    "iterdir": "pathlib.Path(LIB).iterdir()",
    "rglob": "pathlib.Path(LIB).rglob('*.so')",
}


def package(listing, needs):
    return {
        "app/__init__.py": f"{HEAD}for path in {listing}:\n    ctypes.CDLL(str(path))",
        "app/lib/liba.so": elf("liba.so", ("a",)),
        "app/lib/libb.so": elf("libb.so", ("b",), needs),
    }


@pytest.mark.parametrize("name", LISTINGS)
def test_loads_that_need_the_alphabetical_order_are_unproven(project, name):
    (finding,) = project.audit(project.wheel(package(LISTINGS[name], {"liba.so": ["a"]}), tag=TAG)).findings
    assert (finding.severity, finding.library) == ("warning", "liba.so")
    assert "does not sort" in str(finding.details)


@pytest.mark.parametrize("name", LISTINGS)
def test_sorted_or_independent_loads_pass(project, name):
    assert project.verdict(project.wheel(package(f"sorted({LISTINGS[name]})", {"liba.so": ["a"]}), tag=TAG)) == []
    assert project.verdict(project.wheel(package(LISTINGS[name], {}), tag=TAG)) == []


def test_windows_lists_a_folder_in_order(project):
    files = {
        "app/__init__.py": f"{HEAD}for path in glob.glob(LIB + '*/*.dll'):\n    ctypes.CDLL(path)",
        "app/lib/a/codec.dll": codec(),
        "app/lib/b/core.dll": core_with_codec(),
    }
    assert project.verdict(project.wheel(files, tag=DLLS_ONLY)) == []
