"""This module keeps start-up code from crashing or stalling an audit: a value beyond a modest size is unknown.

The rule is applied to the result of every expression, so no operation meets a huge operand. Together with fuel, which
pays for each operation by the size of its operands, that bounds the work without looking at a clock. No library's
name or path needs values this large, and a load that does depend on one is `unproven`.
"""

from __future__ import annotations

from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import Choice, Slot, Unknown, Value

MAX_LENGTH = 1 << 18
"""This limits a string, in characters."""
MAX_BITS = 65
"""This limits an integer, and allows `2 ** 64`. Many larger ones share a hash, which makes a dictionary slow."""
MAX_ITEMS = 1 << 16
"""This limits a tuple together with the tuples in it. One that appears twice counts twice, as it does for `hash`."""
MAX_DEPTH = 32
_BYTES_A_STEP = 64
_ITEMS_A_STEP = 16


def too_large() -> Unknown:
    return Unknown("a value that is too large to follow")


def pay_for_text(rt: Runtime, length: int) -> None:
    rt.spend(length // _BYTES_A_STEP)


def within_limits(rt: Runtime, value: Value) -> Value:
    """Returns the value, or an unknown if it is too large."""
    if type(value) is str or type(value) is bytes:
        fits = len(value) <= MAX_LENGTH
    elif type(value) is int:
        fits = value.bit_length() <= MAX_BITS
    elif type(value) is tuple:
        fits = _tuple_fits(rt, value)
    else:
        return value
    return value if fits else too_large()


def _tuple_fits(rt: Runtime, outermost: tuple[Slot, ...]) -> bool:
    """Tells whether a tuple is within the limits. It is walked one level of nesting at a time."""
    level = [outermost]
    count = 0
    for _ in range(MAX_DEPTH):
        size = sum(map(len, level))
        count += size
        if count > MAX_ITEMS:
            return False
        rt.spend(size // _ITEMS_A_STEP)
        inner: list[tuple[Slot, ...]] = []
        for row in level:
            for item in row:
                if type(item) is tuple:
                    inner.append(item)
                elif type(item) is Choice:
                    inner.append((item.yes, item.no))
        if not inner:
            return True
        level = inner
    return False
