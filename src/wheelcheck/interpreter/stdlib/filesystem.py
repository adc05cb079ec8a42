"""`os`, `os.path`, `glob` and their kin, over the installed files."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial

from wheelcheck.interpreter.language import loads
from wheelcheck.interpreter.language.classes import PATH_LIKE, exception_class, method, model_class
from wheelcheck.interpreter.language.errors import exception, fail
from wheelcheck.interpreter.language.formatting import joined
from wheelcheck.interpreter.language.primitives.plain import by_host
from wheelcheck.interpreter.language.protocols import for_item, items, path, truth
from wheelcheck.interpreter.language.runtime import Runtime, Way
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Instance,
    Iter,
    List,
    Slot,
    Takes,
    Unknown,
    Value,
    concatenated,
    unknown,
    value_of,
)
from wheelcheck.interpreter.stdlib import environment, files
from wheelcheck.interpreter.stdlib.exports import Exports, record
from wheelcheck.loader.faults import Fault, Kind
from wheelcheck.loader.gaps import Effect
from wheelcheck.loader.process import RTLD_LAZY, RTLD_NOW
from wheelcheck.target.platforms import LINUX

ANYTHING, UNKNOWN = Takes.ANYTHING, Takes.UNKNOWN
_POSIX_ONLY = frozenset({"uname", "fork", "getuid", "geteuid", "register_at_fork", "sched_getaffinity", "confstr"})
_ADDED_FOLDER, _ENTRY, _SCAN = map(model_class, ("_AddedDllDirectory", "DirEntry", "ScandirIterator"))


def _os_lacks(rt: Runtime, name: str) -> bool:
    if name in ("add_dll_directory", "startfile"):
        return not rt.on_windows or (name != "startfile" and rt.target.python < (3, 8))
    return rt.on_windows and (name in _POSIX_ONLY or name.startswith("RTLD_"))


os, os_path, glob, fnmatch, io, shutil = Exports(_os_lacks), Exports(), Exports(), Exports(), Exports(), Exports()
MODULES = {"os": os, "os.path": os_path, "glob": glob, "fnmatch": fnmatch, "io": io, "codecs": io, "shutil": shutil}

# os.path


def _constant(name: str, rt: Runtime) -> Value:
    value: str | None = vars(rt.files.paths)[name]
    return value


def _lexical(name: str, rt: Runtime, *args: Value) -> Value:
    places = (arg if isinstance(arg, List | tuple) else path(rt, arg) for arg in args)
    return (
        by_host(rt, vars(rt.files.paths)[name], *places) if not any(isinstance(a, bytes) for a in args) else unknown()
    )


for _name in ("altsep", "curdir", "extsep", "pardir", "pathsep", "sep"):
    os.computed(**{_name: partial(_constant, _name)})
    os_path.computed(**{_name: partial(_constant, _name)})
for _name in ("basename", "commonpath", "dirname", "normcase", "split", "splitdrive", "splitext"):
    os_path.function(_name)(partial(_lexical, _name))


def _has_root(rt: Runtime, place: str) -> bool:
    """Stands in for the host's `isabs`, whose answer for a Windows path without a drive depends on its version."""
    paths = rt.files.paths
    return place.startswith((paths.sep, "/")) or paths.splitdrive(place)[1].startswith((paths.sep, "/"))


@os_path.function("join", takes=UNKNOWN)
def join(rt: Runtime, first: Value, *rest: Value) -> Value:
    """An unknown part is taken to be relative, unless what is known of it says otherwise."""
    paths, (result, *parts) = rt.files.paths, (path(rt, part) for part in (first, *rest))
    for part in parts:
        if isinstance(result, str) and isinstance(part, str):
            result = path(rt, paths.join(result, part))
        elif _has_root(rt, part if isinstance(part, str) else part.prefix):
            result = part
        else:
            result = concatenated(
                [paths.join(result, ""), part] if isinstance(result, str) else [result, paths.sep, part]
            )
    return result


def _on_known(change: Callable[[Runtime, str], str]) -> Callable[..., Value]:
    """What is known of the ends of an absolute path stays true."""

    def run(rt: Runtime, value: Value, *, strict: Value = False) -> Value:
        place = path(rt, value)
        if isinstance(place, str):
            return change(rt, place)
        result = unknown(place)
        result.prefix, result.suffix = place.prefix if _has_root(rt, place.prefix) else "", place.suffix
        return result

    return run


absolute = os_path.function("abspath", "realpath", takes=UNKNOWN)(
    _on_known(lambda rt, place: rt.process.absolute(place))
)
os_path.function("normpath", takes=UNKNOWN)(_on_known(lambda rt, place: rt.files.paths.normpath(place)))
os_path.function("expandvars")(environment.expand_variables)
os_path.function("exists", "lexists")(files.exists)
os_path.function("isfile")(partial(files.exists, folder=False))
os_path.function("isdir")(partial(files.exists, file=False))
os_path.function("islink")(lambda rt, value: False)


@os_path.function("expanduser", takes=UNKNOWN)
def expand_user(rt: Runtime, value: Value) -> Value:
    place = path(rt, value)
    if isinstance(place, Unknown):
        return _on_known(lambda rt, known: known)(rt, place)
    if place.startswith("~"):
        return joined(rt, [environment.home_folder(rt), place[1:]])
    return place


@os_path.function("isabs")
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


@os_path.function("relpath")
def _relative(rt: Runtime, value: Value, start: Value = ".") -> Value:
    return by_host(rt, rt.files.paths.relpath, absolute(rt, value), absolute(rt, start))


@os_path.function("samefile")
def _same(rt: Runtime, first: Value, second: Value) -> Value:
    return by_host(
        rt, lambda one, other: rt.files.key(one) == rt.files.key(other), absolute(rt, first), absolute(rt, second)
    )


# os

os.constants(RTLD_LAZY=RTLD_LAZY, RTLD_NOW=RTLD_NOW, RTLD_DEEPBIND=8)
os.constants(F_OK=0, X_OK=1, W_OK=2, R_OK=4, error=exception_class(OSError), PathLike=PATH_LIKE)
os.computed(
    name=lambda rt: rt.target.platform.os_name,
    sys=lambda rt: rt.import_module("sys"),
    linesep=lambda rt: "\r\n" if rt.on_windows else "\n",
    environ=environment.environ,
    RTLD_GLOBAL=lambda rt: rt.process.rtld_global,
    RTLD_LOCAL=lambda rt: rt.process.rtld_local,
    RTLD_NOLOAD=lambda rt: rt.process.rtld_noload,
    RTLD_NODELETE=lambda rt: rt.process.rtld_nodelete,
)
os.function("getenv", takes=ANYTHING)(environment.get_variable)
os.function("putenv", takes=UNKNOWN, loads=True)(environment.put_variable)
os.function("unsetenv", takes=UNKNOWN)(lambda rt, name: environment.put_variable(rt, name, ABSENT))
os.function("fspath", "fsdecode", takes=UNKNOWN)(path)
os.function("fsencode")(lambda rt, value: by_host(rt, lambda text: text.encode("utf-8", "replace"), path(rt, value)))
os.function("getcwd")(lambda rt: rt.process.working_folder)
os.function("access")(lambda rt, value, mode: files.exists(rt, value))
os.function("_exit", "abort", takes=ANYTHING)(lambda rt, status=None: rt.give_up(exception(SystemExit)))


@os.function("confstr")
def _confstr(rt: Runtime, name: Value) -> Value:
    if name != "CS_GNU_LIBC_VERSION":
        return unknown()
    if rt.target.platform is not LINUX or rt.target.family == "musllinux":
        fail(rt, ValueError)
    return concatenated(["glibc 2.", Unknown("the version of glibc")])


os.function("getpid", "cpu_count")(lambda rt: Unknown("a detail of the user's machine"))


@os.function("uname")
def _uname(rt: Runtime) -> Value:
    vague, platform = Unknown("a detail of the user's machine"), rt.target.platform
    return record(
        sysname=platform.system, nodename=vague, release=vague, version=vague, machine=rt.target.reported_machine
    )


@os.function("stat", "lstat")
def _stat(rt: Runtime, value: Value) -> Value:
    rt.flow.when(truth(rt, files.exists(rt, value)) is False, partial(fail, rt, FileNotFoundError))
    return Unknown("the details of a file")


@os.function("add_dll_directory", takes=UNKNOWN, loads=True)
def _add_dll_directory(rt: Runtime, value: Value) -> Value:
    folder = path(rt, value)
    if isinstance(folder, Unknown):
        rt.gap(Effect.FOLDER, f"the folder given to os.add_dll_directory() depends on {folder.reason}", folder)
        return Instance(_ADDED_FOLDER, path=folder)
    if not _has_root(rt, folder):
        fail(rt, OSError, "[WinError 87] The parameter is incorrect", winerror=87)
    if not files.exists(rt, folder, file=False):
        fault = Fault(Kind.NO_FOLDER, rt.files.absolute(folder), ())
        loads.fault_or_raise(rt, fault, exception(FileNotFoundError, folder, winerror=2))
        return Instance(_ADDED_FOLDER, path=folder)
    rt.process.changes += 1
    return Instance(_ADDED_FOLDER, rt.process.add_folder(folder), path=folder)


@method(_ADDED_FOLDER, "close", "__exit__", takes=ANYTHING)
def _remove_folder(rt: Runtime, self: Value, *error: Value) -> Value:
    if type(self) is Instance and isinstance(self.payload, str):
        rt.process.remove_folder(self.payload)
    return None


@os.function("chdir", takes=UNKNOWN)
def _chdir(rt: Runtime, value: Value) -> Value:
    folder = path(rt, value)
    if isinstance(folder, Unknown) or rt.process.context:
        rt.gap(Effect.ANYTHING, "the working folder is not known", unknown(folder))
    if isinstance(folder, str):
        rt.process.working_folder = rt.process.absolute(folder)
    return None


@os.function("listdir")
def _listdir(rt: Runtime, path: Value = ".") -> Value:
    return names if isinstance(names := files.list_folder(rt, path), Unknown) else List(names)


@os.function("scandir")
def _scandir(rt: Runtime, path: Value = ".") -> Value:
    if isinstance(names := files.list_folder(rt, path), Unknown):
        return names
    return Instance(_SCAN, None, Iter(Instance(_ENTRY, name=name, path=join(rt, path, name)) for name in names))


for _cls in (_ADDED_FOLDER, _SCAN):
    method(_cls, "__enter__")(lambda rt, self: self)
method(_SCAN, "__exit__", "close", takes=ANYTHING)(lambda rt, self, *error: None)
method(_ENTRY, "__fspath__")(lambda rt, self: rt.attribute(self, "path"))
method(_ENTRY, "is_file")(lambda rt, self, **options: files.exists(rt, self, folder=False))
method(_ENTRY, "is_dir")(lambda rt, self, **options: files.exists(rt, self, file=False))
method(_ENTRY, "is_symlink")(lambda rt, self: False)


@os.function("walk")
def _walk(rt: Runtime, top: Value, topdown: Value = True, *rest: Value, **options: Value) -> Value:
    def descend(folder: str) -> Iterator[Slot]:
        place = rt.process.absolute(folder)
        names = files.as_listed(rt, place, files.names_in(rt, place))
        folders = List(name for name in names if rt.files.has_subfolder(place, name))
        row = folder, folders, List(name for name in names if rt.files.find(place, name))
        yield from [row] if topdown else ()
        for name in map(value_of, items(rt, folders)):
            if isinstance(name, str) and name in names:
                yield from descend(rt.files.paths.join(folder, name))
        yield from () if topdown else [row]

    start = path(rt, top)
    if isinstance(start, Unknown) or rt.process.system_has(start) is None:
        return unknown(start, reason="what a folder of the machine holds")
    loads.searched(rt, rt.process.absolute(start), Way.LISTING, found=False)
    return Iter(descend(start) if rt.files.is_folder(rt.process.absolute(start)) else iter(()))


# glob, fnmatch, io and shutil


@glob.function("glob")
def _glob(
    rt: Runtime, pathname: Value, *, root_dir: Value = None, recursive: Value = False, include_hidden: Value = False
) -> Value:
    pattern, root, paths = path(rt, pathname), path(rt, root_dir or ""), rt.files.paths
    if isinstance(pattern, Unknown) or isinstance(root, Unknown):
        return unknown(pattern, root)
    drive, rest = paths.splitdrive(pattern)
    first, *parts = rest.replace(paths.sep, "/").split("/")
    start, parts = (root, [first, *parts]) if first else (drive + paths.sep, parts)
    found = files.glob(rt, start, list(filter(None, parts)), recursive=bool(recursive), hidden=bool(include_hidden))
    if isinstance(found, Unknown):
        return found
    return List(place[len(root) :].lstrip("/\\") if root and first else place for place in found)


glob.function("iglob")(lambda rt, *args, **options: Iter(items(rt, _glob(rt, *args, **options))))
glob.function("escape")(lambda rt, value: by_host(rt, partial(re.sub, r"([*?[])", r"[\1]"), path(rt, value)))


@fnmatch.function("fnmatch")
def _matches(rt: Runtime, name: Value, pattern: Value) -> Value:
    place = path(rt, name)
    return files.matches(rt, place, pattern) if isinstance(place, str) and isinstance(pattern, str) else unknown(place)


@fnmatch.function("filter")
def _matching(rt: Runtime, names: Value, pattern: Value) -> Value:
    def kept(name: Value) -> Slot:
        return rt.flow.when(truth(rt, _matches(rt, name, pattern)), lambda: name)

    return List(slot for name in items(rt, names) if (slot := for_item(rt, name, kept)) is not ABSENT)


io.function("open", takes=UNKNOWN)(files.open_file)
shutil.function("which")(lambda rt, *args, **options: Unknown("which programs the user's machine has"))
