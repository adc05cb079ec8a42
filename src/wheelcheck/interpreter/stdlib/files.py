"""This module probes, lists and reads the installed files, for the models of `os`, `glob` and `pathlib`.

Each look is also noted with `loads.searched`. If the program raises afterwards, a search that found nothing can then
be blamed, as in `if not os.path.exists(path_of_library): raise OSError`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from wheelcheck.interpreter.language import loads
from wheelcheck.interpreter.language.classes import method, model_class
from wheelcheck.interpreter.language.errors import fail, may_raise
from wheelcheck.interpreter.language.limits import MAX_LENGTH, pay_for_text
from wheelcheck.interpreter.language.protocols import items, path
from wheelcheck.interpreter.language.runtime import Runtime, SearchKind
from wheelcheck.interpreter.language.values import Instance, Iter, List, Origin, Takes, Unknown, Value, unknown
from wheelcheck.interpreter.stdlib.builtins import next_item

_MAX_PATTERN_LENGTH = 256
_NAMES_PER_STEP = 8
_CHARACTER_PAIRS_PER_STEP = 512
_ENOENT = 2
_WILDCARD = re.compile(r"[*?[]")
_WRITING_MODES = frozenset("wax+")
_OPEN_FILE = model_class("file")


def exists(rt: Runtime, value: Value, *, file: bool = True, folder: bool = True) -> Value:
    """Tell whether the path exists. `file` and `folder` say which kinds count."""
    place = path(rt, value)
    if isinstance(place, Unknown):
        return unknown(place)
    if not place:
        return False

    place = rt.process.absolute(place)
    is_file = rt.files.get(place) is not None
    is_folder = rt.files.is_folder(place)
    found: bool | None
    if is_file or is_folder:
        found = (file and is_file) or (folder and is_folder)
    else:
        found = rt.process.system_has(place)
    if found is None:
        return Unknown(f"whether {place} exists")

    if file:
        loads.searched(rt, place, SearchKind.PROBE, found=found)
    if not found and folder and rt.files.in_site(place):
        loads.searched(rt, place, SearchKind.LISTING, found=False)
    return found


def _contents_on_system(rt: Runtime, place: str) -> Unknown:
    """Return what a path holds that no wheel installs. If the system certainly lacks it, raise in the program."""
    if rt.process.system_has(place) is False:
        fail(rt, FileNotFoundError, place, errno=_ENOENT)
    cause = Unknown(f"what {place} holds", origin=Origin.STANDARD)
    may_raise(rt, cause)
    return unknown(cause)


# Folders.


def names_in(rt: Runtime, folder: str) -> list[str]:
    """Return the sorted names in an installed folder, and spend fuel for them."""
    names = rt.files.list_folder(folder)
    rt.spend(1 + len(names) // _NAMES_PER_STEP)
    return names


def list_folder(rt: Runtime, value: Value) -> list[str] | Unknown:
    """Return the names that `os.listdir` gives."""
    place = path(rt, value)
    if isinstance(place, Unknown):
        return unknown(place)
    place = rt.process.absolute(place)
    loads.searched(rt, place, SearchKind.LISTING, found=False)
    if not rt.files.is_folder(place):
        return _contents_on_system(rt, place)
    return in_listing_order(rt, place, names_in(rt, place))


def in_listing_order(rt: Runtime, folder: str, names: list[str]) -> list[str]:
    """Return paths, which may be relative to `folder`, in the order in which this replay's file system lists them."""
    if rt.on_windows:
        return names
    places = [rt.process.absolute(rt.files.paths.join(folder, name)) for name in names]
    is_binary = rt.target.platform.binary_names.search
    rt.listings.note(place for place in places if is_binary(place) or rt.files.is_folder(place))
    if rt.listings.is_reversed:
        return names[::-1]
    return names


# Patterns.


def matches(rt: Runtime, name: str, pattern: str) -> bool:
    """Tell whether a name matches a shell pattern, by the target's rules of case."""
    rt.spend(1 + len(name) * len(pattern) // _CHARACTER_PAIRS_PER_STEP)
    return fnmatchcase(rt.files.fold(name), rt.files.fold(pattern[:_MAX_PATTERN_LENGTH]))


def glob(rt: Runtime, folder: str, parts: list[str], *, recursive: bool, hidden: bool) -> list[str] | Unknown:
    """Return the paths below `folder` that match these parts of a pattern.

    `recursive` lets `**` match any number of folders, and `hidden` lets a wildcard match a leading dot.
    """
    found = list(_expand(rt, folder, parts, recursive=recursive, hidden=hidden))
    pattern = rt.process.absolute(rt.files.paths.join(folder, *parts))
    loads.searched(rt, pattern, SearchKind.PROBE, found=bool(found))
    if not found:
        if rt.process.system_may_match(pattern):
            return Unknown(f"which files match {pattern}")
        loads.searched(rt, pattern, SearchKind.LISTING, found=False)
    return in_listing_order(rt, "", found)


def _expand(rt: Runtime, folder: str, parts: list[str], *, recursive: bool, hidden: bool) -> Iterator[str]:
    join = rt.files.paths.join
    place = rt.process.absolute(folder)
    if not parts:
        if rt.files.get(place) or rt.files.is_folder(place):
            yield folder
        return

    part, *rest = parts
    if not _WILDCARD.search(part):
        yield from _expand(rt, join(folder, part), rest, recursive=recursive, hidden=hidden)
        return

    names = names_in(rt, place)
    if not hidden and not part.startswith("."):
        names = [name for name in names if not name.startswith(".")]
    if part == "**" and recursive:
        # `**` matches either no folder at all, or a subfolder in which the same pattern is tried again.
        yield from _expand(rt, folder, rest or ["*"], recursive=True, hidden=hidden)
        names = [name for name in names if rt.files.has_subfolder(place, name)]
        rest = parts
    for name in names:
        if matches(rt, name, part):
            yield from _expand(rt, join(folder, name), rest, recursive=recursive, hidden=hidden)


# Reading.


def read(rt: Runtime, value: Value, *, binary: bool) -> str | bytes | Unknown:
    """Return the contents of the file at this path."""
    place = path(rt, value)
    if isinstance(place, Unknown):
        may_raise(rt, Unknown(place.reason, place.needs, Origin.STANDARD))
        return unknown(place)
    file = rt.files.get(rt.process.absolute(place))
    if file is None:
        loads.searched(rt, rt.process.absolute(place), SearchKind.PROBE, found=False)
        return _contents_on_system(rt, place)
    if file.size > MAX_LENGTH:
        return Unknown(f"what {file.name} holds")
    pay_for_text(rt, file.size)
    if binary:
        return file.read()
    return file.read().decode("utf-8-sig", "replace").replace("\r\n", "\n")


def open_file(rt: Runtime, file: Value, mode: Value = "r", *rest: Value, **options: Value) -> Value:
    """Return what `open` gives. Only reading is modelled."""
    if not isinstance(mode, str) or not _WRITING_MODES.isdisjoint(mode):
        loads.may_make(rt, path(rt, file))
        cause = Unknown("a file that is written at run time", origin=Origin.STANDARD)
        may_raise(rt, cause)
        return unknown(cause)
    content = read(rt, file, binary="b" in mode)
    if isinstance(content, Unknown):
        return content
    # An open file is an iterator over its lines. `empty` is "" or b"", according to the mode.
    lines = Iter(iter(content.splitlines(keepends=True)))
    return Instance(_OPEN_FILE, lines=lines, empty=content[:0], name=file)


@method(_OPEN_FILE, "read")
def _read_rest(rt: Runtime, self: Value) -> Value:
    join = rt.attribute(rt.attribute(self, "empty"), "join")
    return rt.call(join, [rt.attribute(self, "lines")])


@method(_OPEN_FILE, "readline")
def _read_line(rt: Runtime, self: Value) -> Value:
    return next_item(rt, rt.attribute(self, "lines"), rt.attribute(self, "empty"))


method(_OPEN_FILE, "readlines")(lambda rt, self: List(items(rt, rt.attribute(self, "lines"))))
method(_OPEN_FILE, "__iter__")(lambda rt, self: rt.attribute(self, "lines"))
method(_OPEN_FILE, "__enter__")(lambda rt, self: self)
method(_OPEN_FILE, "__exit__", "close", takes=Takes.ANYTHING)(lambda rt, self, *error: None)
