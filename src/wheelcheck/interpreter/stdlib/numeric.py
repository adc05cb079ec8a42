"""`math`. With its results unknown, every table of units or constants would be built under doubts."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from wheelcheck.interpreter.language.primitives.plain import by_host
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import Value, unknown
from wheelcheck.interpreter.stdlib.exports import Exports

_OF_FLOATS = (math.sqrt, math.exp, math.log, math.log2, math.log10, math.pow, math.fabs, math.floor, math.ceil)
_TESTS = (math.isnan, math.isinf, math.isfinite)
exports = Exports()
MODULES = {"math": exports}


def _computed(function: Callable[..., object], rt: Runtime, *args: Value) -> Value:
    is_numeric = all(isinstance(arg, int | float) for arg in args)
    return by_host(rt, function, *args) if is_numeric else unknown(*args)


exports.constants(pi=math.pi, e=math.e, tau=math.tau, inf=math.inf, nan=math.nan)
for _function in (*_OF_FLOATS, *_TESTS):
    exports.function(_function.__name__)(partial(_computed, _function))
