"""Which modules the standard library has, by Python version and system."""

from __future__ import annotations

from functools import cache

from wheelcheck.systems.tables import by_python
from wheelcheck.target.target import Target

_OWN_MODULES = {"pypy": ("__pypy__",), "graalpy": ("__graalpython__",)}


@cache
def standard_modules(target: Target) -> frozenset[str]:
    """The top-level ones. A Python beyond the table gets the nearest list, and other implementations CPython's."""
    modules = by_python("stdlib.txt").nearest(target.platform.name, target.build._replace(free_threaded=False))
    return modules.union(_OWN_MODULES.get(target.implementation, ()))
