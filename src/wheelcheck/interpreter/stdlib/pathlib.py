"""This module models `pathlib`.

A known path is an instance whose payload is a pure path of the host, in the target's flavour. A path that is not known
is an unknown string.
"""

from __future__ import annotations

import ntpath
import posixpath
from functools import partial
from operator import attrgetter, methodcaller
from pathlib import PurePath, PurePosixPath, PureWindowsPath

from wheelcheck.interpreter.language.classes import PATH_LIKE, attribute, method, model_class
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.limits import pay_for_text
from wheelcheck.interpreter.language.primitives.plain import from_plain
from wheelcheck.interpreter.language.protocols import path
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import Class, Instance, Iter, List, Takes, Unknown, Value, unknown
from wheelcheck.interpreter.stdlib import files, os_path
from wheelcheck.interpreter.stdlib.exports import Exports, static_method

PATH = model_class("Path", PATH_LIKE)
_MAX_PARENTS = 256
_PARSING_COST = 8
"""Parsing a path costs as much fuel as copying its text this many times."""

exports = Exports()
MODULES = {"pathlib": exports}
exports.constants(Path=PATH, PurePath=PATH, WindowsPath=PATH, PosixPath=PATH)


def make_path(rt: Runtime, *parts: Value, cls: Class = PATH) -> Value:
    """Return `Path(*parts)`, or an unknown string if a part is not known."""
    text = os_path.join(rt, *parts) if parts else "."
    if not isinstance(text, str):
        return text
    pay_for_text(rt, _PARSING_COST * len(text))
    if rt.files.paths is ntpath:
        return Instance(cls, PureWindowsPath(text))
    return Instance(cls, PurePosixPath(text))


def _pure_path(rt: Runtime, value: Value) -> PurePath:
    if type(value) is not Instance or not isinstance(value.payload, PurePath):
        fail(rt, TypeError)
    return value.payload


def _from_host(rt: Runtime, result: object) -> Value:
    if isinstance(result, PurePath):
        return Instance(PATH, result)
    return from_plain(rt, result)


method(PATH, "__new__", takes=Takes.UNKNOWN)(lambda rt, cls, *parts: make_path(rt, *parts, cls=cls))
method(PATH, "__fspath__", "__str__")(lambda rt, self: str(_pure_path(rt, self)))
method(PATH, "__truediv__", "joinpath", takes=Takes.UNKNOWN)(make_path)
method(PATH, "__rtruediv__", takes=Takes.UNKNOWN)(lambda rt, self, other: make_path(rt, other, self))
method(PATH, "expanduser")(lambda rt, self: make_path(rt, os_path.expand_user(rt, self)))
static_method(PATH, "cwd")(lambda rt: make_path(rt, rt.process.working_folder))
static_method(PATH, "home")(lambda rt: make_path(rt, os_path.expand_user(rt, "~")))

# The host's pure path answers the following.


def _host_method(name: str, rt: Runtime, self: Value, *args: Value) -> Value:
    texts = [path(rt, arg) for arg in args]
    if any(isinstance(text, Unknown) for text in texts):
        return unknown(*texts)
    try:
        result = methodcaller(name, *texts)(_pure_path(rt, self))
    except (ValueError, TypeError) as error:
        kind = type(error)
    else:
        return _from_host(rt, result)
    return fail(rt, kind)


def _host_attribute(name: str, rt: Runtime, self: Value) -> Value:
    return _from_host(rt, attrgetter(name)(_pure_path(rt, self)))


for _name in ("anchor", "drive", "name", "parent", "parts", "root"):
    attribute(PATH, _name)(partial(_host_attribute, _name))
for _name in ("as_posix", "is_absolute"):
    method(PATH, _name)(partial(_host_method, _name))


@attribute(PATH, "parents")
def _parents(rt: Runtime, self: Value) -> Value:
    return tuple(Instance(PATH, parent) for parent in _pure_path(rt, self).parents[:_MAX_PARENTS])


# The following differ between versions of Python, so they are worked out here for the target's version.


def _split_name(rt: Runtime, name: str) -> tuple[str, str]:
    """Return the stem and the suffix. Since Python 3.14, a final dot is a suffix, and no leading dot begins one."""
    if rt.target.python >= (3, 14):
        return posixpath.splitext(name)
    stem, dot, extension = name.rpartition(".")
    if stem and extension:
        return stem, dot + extension
    return name, ""


@attribute(PATH, "stem")
def _stem(rt: Runtime, self: Value) -> str:
    stem, _ = _split_name(rt, _pure_path(rt, self).name)
    return stem


@attribute(PATH, "suffix")
def _suffix(rt: Runtime, self: Value) -> str:
    _, suffix = _split_name(rt, _pure_path(rt, self).name)
    return suffix


@attribute(PATH, "suffixes")
def _suffixes(rt: Runtime, self: Value) -> Value:
    name = _pure_path(rt, self).name
    if name.endswith(".") and rt.target.python < (3, 14):
        return List()
    _, *extensions = name.lstrip(".").split(".")
    return from_plain(rt, [f".{extension}" for extension in extensions])


@method(PATH, "with_name")
def _with_name(rt: Runtime, self: Value, name: Value) -> Value:
    text = path(rt, name)
    if isinstance(text, str):
        # Python 3.12 began to refuse `./name`, and to accept a name that looks like a drive.
        has_drive = rt.on_windows and text.startswith(":", 1)
        if has_drive or text.startswith(("./", f".{rt.files.paths.sep}")):
            return os_path.version_dependent_path()
    return _host_method("with_name", rt, self, text)


@method(PATH, "with_suffix")
def _with_suffix(rt: Runtime, self: Value, suffix: Value) -> Value:
    if not isinstance(suffix, str):
        return unknown(suffix)
    if suffix and not suffix.startswith("."):
        fail(rt, ValueError)
    if suffix == "." and rt.target.python < (3, 14):
        fail(rt, ValueError)
    return _with_name(rt, self, _stem(rt, self) + suffix)


@method(PATH, "with_stem")
def _with_stem(rt: Runtime, self: Value, stem: Value) -> Value:
    if not isinstance(stem, str):
        return unknown(stem)
    if not stem and rt.target.python >= (3, 13):
        fail(rt, ValueError)
    return _with_name(rt, self, stem + _suffix(rt, self))


def _relative(name: str, rt: Runtime, self: Value, other: Value, *more: Value) -> Value:
    if more and rt.target.python >= (3, 14):
        fail(rt, TypeError)
    base = make_path(rt, other, *more)
    if type(base) is Instance and _pure_path(rt, base).drive and not _pure_path(rt, base).root:
        # Only before Python 3.12 was `c:/a` relative to `c:`.
        return os_path.version_dependent_path()
    return _host_method(name, rt, self, base)


for _name in ("is_relative_to", "relative_to"):
    method(PATH, _name)(partial(_relative, _name))


def _split_pattern(rt: Runtime, pattern: str) -> list[str]:
    parts = pattern.replace(rt.files.paths.sep, "/").split("/")
    return [part for part in parts if part]


@method(PATH, "match")
def _match(rt: Runtime, self: Value, pattern: Value) -> Value:
    """Match a relative pattern against the last parts of the path. An absolute pattern is not modelled."""
    if not isinstance(pattern, str):
        return unknown()
    pure_path = _pure_path(rt, self)
    flavour = type(pure_path)
    if flavour(pattern).root:
        return unknown()
    pattern_parts = _split_pattern(rt, pattern)
    if len(pattern_parts) > len(pure_path.parts):
        return False
    for part, pattern_part in zip(reversed(pure_path.parts), reversed(pattern_parts), strict=False):
        if not files.matches(rt, part, pattern_part):
            return False
    return True


# The following look at the installed files.

method(PATH, "exists")(lambda rt, self, **options: files.exists(rt, self))
method(PATH, "is_file")(partial(files.exists, folder=False))
method(PATH, "is_dir")(partial(files.exists, file=False))
method(PATH, "is_symlink")(lambda rt, self: False)
method(PATH, "read_text")(lambda rt, self, *args, **options: files.read(rt, self, binary=False))
method(PATH, "read_bytes")(partial(files.read, binary=True))
method(PATH, "open")(files.open_file)


@method(PATH, "resolve", "absolute")
def _resolve(rt: Runtime, self: Value, strict: Value = False) -> Value:
    if strict and files.exists(rt, self) is False:
        fail(rt, FileNotFoundError, path(rt, self))
    return make_path(rt, os_path.absolute(rt, self))


@method(PATH, "iterdir")
def _iterdir(rt: Runtime, self: Value) -> Value:
    names = files.list_folder(rt, self)
    if isinstance(names, Unknown):
        return names
    return Iter(make_path(rt, self, name) for name in names)


@method(PATH, "glob")
def _glob(rt: Runtime, self: Value, pattern: Value) -> Value:
    text = path(rt, pattern)
    if isinstance(text, Unknown):
        return unknown(text)
    found = files.glob(rt, str(_pure_path(rt, self)), _split_pattern(rt, text), recursive=True, hidden=True)
    if isinstance(found, Unknown):
        return found
    return Iter(make_path(rt, place) for place in found)


method(PATH, "rglob")(lambda rt, self, pattern: _glob(rt, self, os_path.join(rt, "**", pattern)))
