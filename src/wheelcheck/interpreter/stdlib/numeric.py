"""This module models `math`. With its results unknown, every table of units or constants would be built in doubt."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from wheelcheck.interpreter.language.primitives.plain import by_host
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import Value, unknown
from wheelcheck.interpreter.stdlib.exports import Exports

_ARITHMETIC = (math.sqrt, math.exp, math.log, math.log2, math.log10, math.pow, math.fabs, math.floor, math.ceil)
_PREDICATES = (math.isnan, math.isinf, math.isfinite)
exports = Exports()
MODULES = {"math": exports}


def _call_on_numbers(function: Callable[..., object], rt: Runtime, *args: Value) -> Value:
    if not all(isinstance(arg, int | float) for arg in args):
        return unknown(*args)
    return by_host(rt, function, *args)


exports.constants(pi=math.pi, e=math.e, tau=math.tau, inf=math.inf, nan=math.nan)
for _function in (*_ARITHMETIC, *_PREDICATES):
    exports.function(_function.__name__)(partial(_call_on_numbers, _function))
