"""`pathlib`, on the target's pure paths."""

from __future__ import annotations

import ntpath
import posixpath
from collections.abc import Callable
from functools import partial
from operator import attrgetter, methodcaller
from pathlib import PurePath, PurePosixPath, PureWindowsPath

from wheelcheck.interpreter.language.classes import PATH_LIKE, attribute, method, model_class
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.limits import pay_for_text
from wheelcheck.interpreter.language.primitives.plain import from_plain
from wheelcheck.interpreter.language.protocols import path
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    Bound,
    Builtin,
    Class,
    Instance,
    Iter,
    List,
    Takes,
    Unknown,
    Value,
    unknown,
)
from wheelcheck.interpreter.stdlib import files, filesystem
from wheelcheck.interpreter.stdlib.exports import Exports

PATH = model_class("Path", PATH_LIKE)
_MAX_PARENTS = 256
exports = Exports()
MODULES = {"pathlib": exports}
exports.constants(**dict.fromkeys(("Path", "PurePath", "WindowsPath", "PosixPath"), PATH))


def make_path(rt: Runtime, *parts: Value, cls: Class = PATH) -> Value:
    """A path that is not known is an unknown string."""
    text = filesystem.join(rt, *parts) if parts else "."
    if not isinstance(text, str):
        return text
    pay_for_text(rt, 8 * len(text))
    return Instance(cls, (PureWindowsPath if rt.files.paths is ntpath else PurePosixPath)(text))


def _pure(rt: Runtime, value: Value) -> PurePath:
    return value.payload if type(value) is Instance and isinstance(value.payload, PurePath) else fail(rt, TypeError)


def _wrapped(rt: Runtime, result: object) -> Value:
    return Instance(PATH, result) if isinstance(result, PurePath) else from_plain(rt, result)


def _lexical(name: str, rt: Runtime, self: Value, *args: Value) -> Value:
    texts = [path(rt, arg) for arg in args]
    if any(isinstance(text, Unknown) for text in texts):
        return unknown(*texts)
    try:
        result = methodcaller(name, *texts)(_pure(rt, self))
    except (ValueError, TypeError) as error:
        kind = type(error)
    else:
        return _wrapped(rt, result)
    return fail(rt, kind)


def _part(name: str) -> Callable[[Runtime, Value], Value]:
    return lambda rt, self: _wrapped(rt, attrgetter(name)(_pure(rt, self)))


for _name in ("anchor", "drive", "name", "parent", "parts", "root"):
    attribute(PATH, _name)(_part(_name))
for _name in ("as_posix", "is_absolute", "with_name"):
    method(PATH, _name)(partial(_lexical, _name))
attribute(PATH, "parents")(lambda rt, self: tuple(_wrapped(rt, up) for up in _pure(rt, self).parents[:_MAX_PARENTS]))
method(PATH, "__new__", takes=Takes.UNKNOWN)(lambda rt, cls, *parts: make_path(rt, *parts, cls=cls))
method(PATH, "__fspath__", "__str__")(lambda rt, self: str(_pure(rt, self)))
method(PATH, "__truediv__", "joinpath", takes=Takes.UNKNOWN)(make_path)
method(PATH, "__rtruediv__", takes=Takes.UNKNOWN)(lambda rt, self, other: make_path(rt, other, self))
method(PATH, "expanduser")(lambda rt, self: make_path(rt, filesystem.expand_user(rt, self)))
method(PATH, "exists")(lambda rt, self, **options: files.exists(rt, self))
method(PATH, "is_file")(partial(files.exists, folder=False))
method(PATH, "is_dir")(partial(files.exists, file=False))
method(PATH, "is_symlink")(lambda rt, self: False)
method(PATH, "read_text")(lambda rt, self, *args, **options: files.read(rt, self, binary=False))
method(PATH, "read_bytes")(partial(files.read, binary=True))
method(PATH, "open")(files.open_file)
PATH.attrs.entries["cwd"] = Bound(Builtin("cwd", lambda rt: make_path(rt, rt.process.working_folder)))
PATH.attrs.entries["home"] = Bound(Builtin("home", lambda rt: make_path(rt, filesystem.expand_user(rt, "~"))))


# The host's pathlib has changed its mind about the following, so they are worked out here for the target's Python.


def _split_name(rt: Runtime, name: str) -> tuple[str, str]:
    """Returns the stem and the suffix. Since Python 3.14, a final dot is a suffix, and no leading dot begins one."""
    if rt.target.python >= (3, 14):
        return posixpath.splitext(name)
    stem, dot, extension = name.rpartition(".")
    if stem and extension:
        return stem, dot + extension
    return name, ""


@attribute(PATH, "stem")
def _stem(rt: Runtime, self: Value) -> str:
    return _split_name(rt, _pure(rt, self).name)[0]


@attribute(PATH, "suffix")
def _suffix(rt: Runtime, self: Value) -> str:
    return _split_name(rt, _pure(rt, self).name)[1]


@attribute(PATH, "suffixes")
def _suffixes(rt: Runtime, self: Value) -> Value:
    name = _pure(rt, self).name
    if name.endswith(".") and rt.target.python < (3, 14):
        return List()
    return from_plain(rt, [f".{extension}" for extension in name.lstrip(".").split(".")[1:]])


@method(PATH, "with_suffix")
def _with_suffix(rt: Runtime, self: Value, suffix: Value) -> Value:
    if not isinstance(suffix, str):
        return unknown(suffix)
    if (suffix and not suffix.startswith(".")) or (suffix == "." and rt.target.python < (3, 14)):
        fail(rt, ValueError)
    return _lexical("with_name", rt, self, _stem(rt, self) + suffix)


@method(PATH, "with_stem")
def _with_stem(rt: Runtime, self: Value, stem: Value) -> Value:
    if not isinstance(stem, str):
        return unknown(stem)
    if not stem and rt.target.python >= (3, 13):
        fail(rt, ValueError)
    return _lexical("with_name", rt, self, stem + _suffix(rt, self))


def _relative(name: str, rt: Runtime, self: Value, other: Value, *more: Value) -> Value:
    if more and rt.target.python >= (3, 14):
        fail(rt, TypeError)
    return _lexical(name, rt, self, make_path(rt, other, *more))


for _name in ("is_relative_to", "relative_to"):
    method(PATH, _name)(partial(_relative, _name))


@method(PATH, "resolve", "absolute")
def _resolve(rt: Runtime, self: Value, strict: Value = False) -> Value:
    if strict and files.exists(rt, self) is False:
        fail(rt, FileNotFoundError, path(rt, self))
    return make_path(rt, filesystem.absolute(rt, self))


def _parts_of(rt: Runtime, pattern: str) -> list[str]:
    return list(filter(None, pattern.replace(rt.files.paths.sep, "/").split("/")))


@method(PATH, "match")
def _match(rt: Runtime, self: Value, pattern: Value) -> Value:
    if not isinstance(pattern, str) or type(_pure(rt, self))(pattern).root:
        return unknown()
    parts, wanted = _pure(rt, self).parts, _parts_of(rt, pattern)
    pairs = zip(reversed(parts), reversed(wanted), strict=False)
    return len(wanted) <= len(parts) and all(files.matches(rt, *pair) for pair in pairs)


@method(PATH, "iterdir")
def _iterdir(rt: Runtime, self: Value) -> Value:
    names = files.list_folder(rt, self)
    return names if isinstance(names, Unknown) else Iter(make_path(rt, self, name) for name in names)


@method(PATH, "glob")
def _glob(rt: Runtime, self: Value, pattern: Value) -> Value:
    if isinstance(text := path(rt, pattern), Unknown):
        return unknown(text)
    found = files.glob(rt, str(_pure(rt, self)), _parts_of(rt, text), recursive=True, hidden=True)
    return found if isinstance(found, Unknown) else Iter(make_path(rt, place) for place in found)


method(PATH, "rglob")(lambda rt, self, pattern: _glob(rt, self, filesystem.join(rt, "**", pattern)))
