"""This module holds what is known of particular modules: who supplies them, and which extensions start with them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from wheelcheck.systems.tables import table
from wheelcheck.target.target import Target

_DISTRIBUTIONS = {
    "PIL": "pillow",
    "_cffi_backend": "cffi",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "distutils": "setuptools",
    "google": "protobuf",
    "pkg_resources": "setuptools",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "win32api": "pywin32",
    "yaml": "pyyaml",
    "zmq": "pyzmq",
}
_STARTS_WITH = {
    # The macro `import_array` raises this, in NumPy 1 and in NumPy 2.
    ("numpy.core.multiarray failed to import",): "numpy",
    ("numpy._core.multiarray failed to import",): "numpy",
    # Cython checks the size of each type of a module that it `cimport`s.
    ("may indicate binary incompatibility", "flatiter"): "numpy",
    ("_init_cffi_1_0_external_module",): "_cffi_backend",
}
_SIP_MODULE = re.compile(r"PyQt\d\.\w+")


def distribution_for(module: str) -> str:
    """Return the likely name of the distribution that supplies a module. Most are named alike."""
    top = module.partition(".")[0]
    return _DISTRIBUTIONS.get(top) or top.lower().replace("_", "-")


def is_of_known_distribution(module: str) -> bool:
    return module.partition(".")[0] in _DISTRIBUTIONS


def is_of_some_python(module: str) -> bool:
    """Tell whether the standard library has it in any version and on any system."""
    return any(module.partition(".")[0] in names for names in table("stdlib.txt").values())


def in_every_venv(target: Target) -> set[str]:
    """Return the top-level modules that a new venv has beside the standard library."""
    modules = {"pip"}
    if target.python < (3, 12):
        modules |= {"setuptools", "pkg_resources", "_distutils_hack"}
    if target.implementation == "pypy":
        modules |= {"cffi", "_cffi_backend", "greenlet"}
    return modules


def imported_at_start(clues: Sequence[str]) -> list[str]:
    """Return the modules that an extension imports as it starts, to judge by the strings that its tools leave in it."""
    modules = [module for texts, module in _STARTS_WITH.items() if set(texts) <= set(clues)]
    # A module that sip made imports sip's own module, and each PyQt module that it builds on.
    modules += [clue for clue in clues if _SIP_MODULE.fullmatch(clue)]
    return list(dict.fromkeys(modules))
