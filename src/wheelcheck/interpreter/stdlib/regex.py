"""This module models `re` with the host's own engine.

A pattern is compiled only when it is first used, since most of those at the top of a module are never used at start-up.
The host cannot be interrupted, so a match runs only if `patterns` can bound its steps beforehand.
"""

from __future__ import annotations

import re
from functools import partial
from operator import methodcaller

from wheelcheck.interpreter.language.classes import is_a, method, model_class
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.limits import too_large
from wheelcheck.interpreter.language.primitives import patterns
from wheelcheck.interpreter.language.primitives.plain import by_host, from_plain, pay_for_pairs
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import Instance, Keywords, Unknown, Value, unknown, unwrapped
from wheelcheck.interpreter.stdlib.exports import Exports

_FLAG_NAMES = ("I", "IGNORECASE", "M", "MULTILINE", "S", "DOTALL", "X", "VERBOSE", "A", "ASCII", "U", "UNICODE")
_FLAGS_PASSED_TO_HOST = re.I | re.M | re.S | re.X | re.A
_MAX_PATTERN_LENGTH = 2_000
_HOST_STEPS_PER_STEP = 100
_PATTERN = model_class("Pattern")
_MATCH = model_class("Match")

exports = Exports()
MODULES = {"re": exports}
exports.constants(**{name: int(re.RegexFlag[name]) for name in _FLAG_NAMES})
exports.function("escape")(lambda rt, text: by_host(rt, re.escape, text))


@exports.function("compile")
def _compile(rt: Runtime, pattern: Value, flags: Value = 0) -> Value:
    if is_a(pattern, _PATTERN):
        return pattern
    return Instance(_PATTERN, pattern=pattern, flags=flags)


def _pattern_method(name: str, rt: Runtime, self: Value, *args: Value, **limits: Value) -> Value:
    """Call a method of a pattern, if the call has the usual form. `limits` may hold `count` or `maxsplit`."""
    pattern = rt.attribute(self, "pattern")
    flags = rt.attribute(self, "flags")
    args = tuple(map(unwrapped, args))
    texts = [arg for arg in args if isinstance(arg, str)]

    # `sub` takes a replacement before the text.
    expected_count = 2 if name == "sub" else 1
    has_usual_args = len(texts) == len(args) == expected_count
    has_known_limits = all(isinstance(limit, int) for limit in limits.values())
    has_usual_pattern = isinstance(pattern, str) and len(pattern) <= _MAX_PATTERN_LENGTH
    if has_usual_args and has_known_limits and has_usual_pattern and isinstance(flags, int):
        return _run_on_host(rt, name, str(pattern), flags & _FLAGS_PASSED_TO_HOST, texts, limits)
    return unknown(pattern, *args, reason="a regular expression")


def _run_on_host(rt: Runtime, name: str, pattern: str, flags: int, texts: list[str], limits: Keywords) -> Value:
    text = texts[-1]
    if patterns.depends_on_version(pattern, text):
        return Unknown("a regular expression whose meaning depends on the version of Python")
    rt.spend(patterns.steps_to_compile(pattern))
    if name == "sub":
        # Each match is replaced, and each backslash in the replacement may repeat the whole text.
        replacement = texts[0]
        longest_result = (len(text) + 1) * len(replacement) * (1 + replacement.count("\\"))
        if not pay_for_pairs(rt, longest_result):
            return too_large()
    try:
        steps = patterns.steps_at_most(pattern, flags, text, rt.spend, anchored=name in ("match", "fullmatch"))
        if steps is None:
            return Unknown("a regular expression that could take too long")
        rt.spend(steps // _HOST_STEPS_PER_STEP)
        result = methodcaller(name, *texts, **limits)(patterns.compiled(pattern, flags))
    except (re.error, OverflowError, IndexError, TypeError):
        return Unknown("a regular expression")
    if isinstance(result, re.Match):
        return Instance(_MATCH, result)
    return from_plain(rt, result)


def _module_function(name: str, rt: Runtime, pattern: Value, *args: Value, flags: Value = 0, **limits: Value) -> Value:
    """Call a function such as `re.match(pattern, text, flags)` as a method of the compiled pattern."""
    if len(args) == 2 and name not in ("sub", "split"):
        text, flags = args
        args = (text,)
    return _pattern_method(name, rt, _compile(rt, pattern, flags), *args, **limits)


def _match_method(name: str, rt: Runtime, self: Value, *args: Value) -> Value:
    if type(self) is not Instance or not isinstance(self.payload, re.Match):
        fail(rt, TypeError)
    match = self.payload
    return by_host(rt, lambda *plain: methodcaller(name, *plain)(match), *args)


for _name in ("match", "search", "fullmatch", "findall", "split", "sub"):
    method(_PATTERN, _name)(partial(_pattern_method, _name))
    exports.function(_name)(partial(_module_function, _name))
for _name in ("group", "groups", "groupdict", "start", "end", "span", "__getitem__"):
    method(_MATCH, _name)(partial(_match_method, _name))
