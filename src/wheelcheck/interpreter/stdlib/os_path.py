"""This module models `os.path`, by the target's rules and over the installed files.

A path that is not known may still have a known start and end. `os.path.join(HERE, unknown, "core.dll")` begins with
`HERE` and ends in `core.dll`, which is often enough to tell which libraries a load could mean.
"""

from __future__ import annotations

import re
from functools import partial

from wheelcheck.interpreter.language.formatting import joined
from wheelcheck.interpreter.language.primitives.plain import by_host
from wheelcheck.interpreter.language.protocols import path
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import List, Takes, Unknown, Value, concatenated, unknown
from wheelcheck.interpreter.stdlib import environment, files
from wheelcheck.interpreter.stdlib.exports import Exports, Maker
from wheelcheck.loader.paths import has_root

UNKNOWN = Takes.UNKNOWN
_ODD_WINDOWS_START = re.compile(
    r"""
    [^A-Za-z]:                              # a drive that is no letter
    | \.[\\/].:                             # a name like a drive, after `./`
    | [\\/]{2} \.[\\/]                      # a device
    | [\\/]{2} (?! [^\\/]+ [\\/] [^\\/] )   # a UNC path that lacks its host or its share
    """,
    re.VERBOSE,
)
exports = Exports()
MODULES = {"os.path": exports}


def _constant(name: str, rt: Runtime) -> Value:
    value: str | None = vars(rt.files.paths)[name]
    return value


CONSTANTS: dict[str, Maker] = {
    name: partial(_constant, name) for name in ("altsep", "curdir", "extsep", "pardir", "pathsep", "sep")
}
"""`os` exports these too."""
exports.computed(**CONSTANTS)

# Functions of the text of a path.


def _path_for_host(rt: Runtime, value: Value) -> str | Unknown:
    """Return the text of a path, or an unknown if the host's reading of it would depend on the host's version."""
    place = path(rt, value)
    if rt.on_windows and isinstance(place, str) and _ODD_WINDOWS_START.match(place):
        return version_dependent_path()
    return place


def version_dependent_path() -> Unknown:
    return Unknown("a path whose meaning depends on the version of Python")


def _host_function(name: str, rt: Runtime, *args: Value) -> Value:
    """Call the function of this name in the host's `ntpath` or `posixpath`, whichever the target has."""
    if any(isinstance(arg, bytes) for arg in args):
        return unknown()
    # `commonpath` takes a sequence of paths.
    places = [arg if isinstance(arg, List | tuple) else _path_for_host(rt, arg) for arg in args]
    return by_host(rt, vars(rt.files.paths)[name], *places)


for _name in ("basename", "commonpath", "dirname", "normcase", "split", "splitdrive", "splitext"):
    exports.function(_name)(partial(_host_function, _name))


@exports.function("isabs")
def _is_absolute(rt: Runtime, value: Value) -> Value:
    place = path(rt, value)
    if isinstance(place, Unknown):
        return unknown(place)
    if not rt.on_windows:
        return place.startswith("/")
    place = place.replace("/", "\\")
    if place.startswith("\\\\") or place.startswith(":\\", 1):
        return True
    # A path that has a root and no drive counted as absolute before Python 3.13.
    return place.startswith("\\") and rt.target.python < (3, 13)


@exports.function("join", takes=UNKNOWN)
def join(rt: Runtime, first: Value, *rest: Value) -> Value:
    """Join paths. An unknown part is taken to be relative, unless its known start says otherwise."""
    paths = rt.files.paths
    result = _path_for_host(rt, first)
    parts = [_path_for_host(rt, part) for part in rest]
    for part in parts:
        known_start = part if isinstance(part, str) else part.prefix
        if isinstance(result, str) and isinstance(part, str):
            result = _path_for_host(rt, paths.join(result, part))
        elif has_root(rt.target.platform, known_start):
            result = part
        elif isinstance(result, str):
            result = concatenated([paths.join(result, ""), part])
        else:
            result = concatenated([result, paths.sep, part])
    return result


def _keeping_known_ends(rt: Runtime, place: Unknown) -> Unknown:
    """Return another spelling of an unknown path. Its known end stays true, and so does a start that is absolute."""
    result = unknown(place)
    if has_root(rt.target.platform, place.prefix):
        result.prefix = place.prefix
    result.suffix = place.suffix
    return result


@exports.function("abspath", "realpath", takes=UNKNOWN)
def absolute(rt: Runtime, value: Value, *, strict: Value = False) -> Value:
    place = _path_for_host(rt, value)
    if isinstance(place, Unknown):
        return _keeping_known_ends(rt, place)
    return rt.process.absolute(place)


@exports.function("normpath", takes=UNKNOWN)
def _normalise(rt: Runtime, value: Value) -> Value:
    place = path(rt, value)
    if isinstance(place, Unknown):
        return _keeping_known_ends(rt, place)
    return str(rt.files.paths.normpath(place))


@exports.function("relpath")
def _relative(rt: Runtime, value: Value, start: Value = ".") -> Value:
    return by_host(rt, rt.files.paths.relpath, absolute(rt, value), absolute(rt, start))


# Functions that read the environment.

exports.function("expandvars")(environment.expand_variables)


@exports.function("expanduser", takes=UNKNOWN)
def expand_user(rt: Runtime, value: Value) -> Value:
    place = path(rt, value)
    if isinstance(place, Unknown):
        return _keeping_known_ends(rt, place)
    if place.startswith("~"):
        return joined(rt, [environment.home_folder(rt), place[1:]])
    return place


# Functions that look at the files. Installers make no symbolic links.

exports.function("exists", "lexists")(files.exists)
exports.function("isfile")(partial(files.exists, folder=False))
exports.function("isdir")(partial(files.exists, file=False))
exports.function("islink")(lambda rt, value: False)


@exports.function("samefile")
def _same_file(rt: Runtime, first: Value, second: Value) -> Value:
    def is_same(one: str, other: str) -> bool:
        return rt.files.key(one) == rt.files.key(other)

    return by_host(rt, is_same, absolute(rt, first), absolute(rt, second))
