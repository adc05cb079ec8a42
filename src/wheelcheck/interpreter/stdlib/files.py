"""Looking at the installed files, for the models of `os`, `glob` and `pathlib`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from wheelcheck.interpreter.language import loads
from wheelcheck.interpreter.language.classes import method, model_class
from wheelcheck.interpreter.language.errors import fail, may_raise
from wheelcheck.interpreter.language.limits import MAX_LENGTH, pay_for_text
from wheelcheck.interpreter.language.protocols import items, path
from wheelcheck.interpreter.language.runtime import Runtime, Way
from wheelcheck.interpreter.language.values import Instance, Iter, List, Origin, Takes, Unknown, Value, unknown
from wheelcheck.interpreter.stdlib.builtins import next_item

_MAX_PATTERN = 256
OPEN_FILE = model_class("file")


def exists(rt: Runtime, value: Value, *, file: bool = True, folder: bool = True) -> Value:
    place = path(rt, value)
    if isinstance(place, Unknown) or not place:
        return bool(place) and unknown(place)
    place, files = rt.process.absolute(place), rt.files
    is_file, is_folder = files.get(place) is not None, files.is_folder(place)
    found = (file and is_file) or (folder and is_folder) if is_file or is_folder else rt.process.system_has(place)
    if found is None:
        return Unknown(f"whether {place} exists")
    if file:
        loads.searched(rt, place, Way.PROBE, found=found)
    if not found and folder and files.in_site(place):
        loads.searched(rt, place, Way.LISTING, found=False)
    return found


def _not_installed(rt: Runtime, place: str) -> Unknown:
    if rt.process.system_has(place) is False:
        fail(rt, FileNotFoundError, place, errno=2)
    may_raise(rt, why := Unknown(f"what {place} holds", origin=Origin.STANDARD))
    return unknown(why)


def names_in(rt: Runtime, folder: str) -> list[str]:
    names = rt.files.list_folder(folder)
    rt.spend(1 + len(names) // 8)
    return names


def list_folder(rt: Runtime, value: Value) -> list[str] | Unknown:
    place = path(rt, value)
    if isinstance(place, Unknown):
        return unknown(place)
    place = rt.process.absolute(place)
    loads.searched(rt, place, Way.LISTING, found=False)
    if not rt.files.is_folder(place):
        return _not_installed(rt, place)
    return as_listed(rt, place, names_in(rt, place))


def as_listed(rt: Runtime, folder: str, names: list[str]) -> list[str]:
    """Returns paths, which may be relative to `folder`, in the order in which this replay's file system lists them."""
    if rt.on_windows:
        return names
    places = [rt.process.absolute(rt.files.paths.join(folder, name)) for name in names]
    is_binary = rt.target.platform.binary_names.search
    rt.listings.note(place for place in places if is_binary(place) or rt.files.is_folder(place))
    return names[::-1] if rt.listings.is_reversed else names


def matches(rt: Runtime, name: str, pattern: str) -> bool:
    rt.spend(1 + len(name) * len(pattern) // 512)
    return fnmatchcase(rt.files.fold(name), rt.files.fold(pattern[:_MAX_PATTERN]))


def glob(rt: Runtime, folder: str, parts: list[str], *, recursive: bool, hidden: bool) -> list[str] | Unknown:
    """The paths below `folder` that match these parts of a pattern."""
    found = list(_expand(rt, folder, parts, recursive=recursive, hidden=hidden))
    pattern = rt.process.absolute(rt.files.paths.join(folder, *parts))
    loads.searched(rt, pattern, Way.PROBE, found=bool(found))
    if not found and rt.process.system_may_match(pattern):
        return Unknown(f"which files match {pattern}")
    if not found:
        loads.searched(rt, pattern, Way.LISTING, found=False)
    return as_listed(rt, "", found)


def _expand(rt: Runtime, folder: str, parts: list[str], *, recursive: bool, hidden: bool) -> Iterator[str]:
    files, join, place = rt.files, rt.files.paths.join, rt.process.absolute(folder)
    if not parts:
        if files.get(place) or files.is_folder(place):
            yield folder
        return
    part, rest = parts[0], parts[1:]
    if not re.search(r"[*?[]", part):
        yield from _expand(rt, join(folder, part), rest, recursive=recursive, hidden=hidden)
        return
    names = [name for name in names_in(rt, place) if hidden or part[0] == "." or name[0] != "."]
    if part == "**" and recursive:
        yield from _expand(rt, folder, rest or ["*"], recursive=True, hidden=hidden)
        names, rest = [name for name in names if files.has_subfolder(place, name)], parts
    for name in names:
        if matches(rt, name, part):
            yield from _expand(rt, join(folder, name), rest, recursive=recursive, hidden=hidden)


def read(rt: Runtime, value: Value, *, binary: bool) -> str | bytes | Unknown:
    place = path(rt, value)
    if isinstance(place, Unknown):
        may_raise(rt, Unknown(place.reason, place.needs, Origin.STANDARD))
        return unknown(place)
    if (file := rt.files.get(rt.process.absolute(place))) is None:
        loads.searched(rt, rt.process.absolute(place), Way.PROBE, found=False)
        return _not_installed(rt, place)
    if file.size > MAX_LENGTH:
        return Unknown(f"what {file.name} holds")
    pay_for_text(rt, file.size)
    return file.read() if binary else file.read().decode("utf-8-sig", "replace").replace("\r\n", "\n")


def open_file(rt: Runtime, file: Value, mode: Value = "r", *rest: Value, **options: Value) -> Value:
    if not isinstance(mode, str) or set(mode) & set("wax+"):
        loads.may_make(rt, path(rt, file))
        may_raise(rt, why := Unknown("a file that is written at run time", origin=Origin.STANDARD))
        return unknown(why)
    content = read(rt, file, binary="b" in mode)
    if isinstance(content, Unknown):
        return content
    return Instance(OPEN_FILE, lines=Iter(iter(content.splitlines(keepends=True))), empty=content[:0], name=file)


def remaining_text(rt: Runtime, self: Value) -> Value:
    return rt.call(rt.attribute(rt.attribute(self, "empty"), "join"), [rt.attribute(self, "lines")])


method(OPEN_FILE, "read")(remaining_text)
method(OPEN_FILE, "readline")(lambda rt, self: next_item(rt, rt.attribute(self, "lines"), rt.attribute(self, "empty")))
method(OPEN_FILE, "readlines")(lambda rt, self: List(items(rt, rt.attribute(self, "lines"))))
method(OPEN_FILE, "__iter__")(lambda rt, self: rt.attribute(self, "lines"))
method(OPEN_FILE, "__enter__")(lambda rt, self: self)
method(OPEN_FILE, "__exit__", "close", takes=Takes.ANYTHING)(lambda rt, self, *error: None)
