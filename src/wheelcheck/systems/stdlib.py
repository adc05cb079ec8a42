"""This module tells which modules the standard library has, by Python version and system."""

from __future__ import annotations

from functools import cache

from wheelcheck.systems.tables import by_python
from wheelcheck.target.mobile import pyodide_abi
from wheelcheck.target.platforms import ANDROID, IOS, PYODIDE
from wheelcheck.target.target import Target

_OWN_MODULES = {"pypy": ("__pypy__",), "graalpy": ("__graalpython__",)}
# These follow CPython's configure.ac and the notes on availability in its library reference.
_NOT_ON_PHONES = {"curses", "_curses", "_curses_panel", "readline", "_tkinter", "_multiprocessing", "_posixshmem"}
_LEFT_OUT = {
    ANDROID: _NOT_ON_PHONES,
    IOS: _NOT_ON_PHONES | {"_gdbm", "_posixsubprocess", "_scproxy", "grp", "nis", "pwd", "spwd", "syslog"},
}


@cache
def standard_modules(target: Target) -> frozenset[str]:
    """Return the top-level modules. A Python beyond the table gets the nearest list, and PyPy and GraalPy CPython's."""
    platform = target.platform
    if platform is PYODIDE:
        from wheelcheck.systems import pyodide

        return pyodide.standard_modules(pyodide_abi(target.tag))
    source = platform.python_like or platform.name
    modules = by_python("stdlib.txt").nearest(source, target.build._replace(free_threaded=False))
    modules = modules.difference(_LEFT_OUT.get(platform, ()))
    return modules.union(_OWN_MODULES.get(target.implementation, ()))
