"""This module models `os`, `glob`, `fnmatch`, `io` and `shutil`, over the installed files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from wheelcheck.interpreter.language import loads
from wheelcheck.interpreter.language.classes import PATH_LIKE, exception_class, method, model_class
from wheelcheck.interpreter.language.errors import exception, fail
from wheelcheck.interpreter.language.primitives.plain import by_host
from wheelcheck.interpreter.language.protocols import for_item, items, path, truth
from wheelcheck.interpreter.language.runtime import Runtime, SearchKind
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
from wheelcheck.interpreter.stdlib import environment, files, os_path
from wheelcheck.interpreter.stdlib.exports import Exports, machine_detail, record
from wheelcheck.loader.faults import Fault, FaultKind
from wheelcheck.loader.gaps import Effect
from wheelcheck.loader.paths import has_root
from wheelcheck.loader.process import RTLD_LAZY, RTLD_NOW
from wheelcheck.target.platforms import LINUX

ANYTHING = Takes.ANYTHING
UNKNOWN = Takes.UNKNOWN
_POSIX_ONLY = frozenset({"uname", "fork", "getuid", "geteuid", "register_at_fork", "sched_getaffinity", "confstr"})
_ERROR_FILE_NOT_FOUND = 2
_ERROR_INVALID_PARAMETER = 87
_ADDED_FOLDER = model_class("_AddedDllDirectory")
_DIR_ENTRY = model_class("DirEntry")
_SCANDIR_ITERATOR = model_class("ScandirIterator")


def _os_lacks(rt: Runtime, name: str) -> bool:
    if name == "add_dll_directory":
        return not rt.on_windows or rt.target.python < (3, 8)
    if name == "startfile":
        return not rt.on_windows
    return rt.on_windows and (name in _POSIX_ONLY or name.startswith("RTLD_"))


os = Exports(_os_lacks)
glob = Exports()
fnmatch = Exports()
io = Exports()
shutil = Exports()
MODULES = {"os": os, "glob": glob, "fnmatch": fnmatch, "io": io, "codecs": io, "shutil": shutil}

# os: the process and the system.

os.computed(**os_path.CONSTANTS)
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
os.function("getcwd")(lambda rt: rt.process.working_folder)
os.function("getpid", "cpu_count")(lambda rt: machine_detail())
os.function("_exit", "abort", takes=ANYTHING)(lambda rt, status=None: rt.give_up(exception(SystemExit)))


@os.function("confstr")
def _confstr(rt: Runtime, name: Value) -> Value:
    """Answer the one question that start-up code asks this way, which is whether the C library is glibc."""
    if name != "CS_GNU_LIBC_VERSION":
        return unknown()
    if rt.target.platform is not LINUX or rt.target.family == "musllinux":
        fail(rt, ValueError)
    return concatenated(["glibc 2.", Unknown("the version of glibc")])


@os.function("uname")
def _uname(rt: Runtime) -> Value:
    detail = machine_detail()
    return record(
        sysname=rt.target.platform.system,
        nodename=detail,
        release=detail,
        version=detail,
        machine=rt.target.reported_machine,
    )


@os.function("chdir", takes=UNKNOWN)
def _chdir(rt: Runtime, value: Value) -> Value:
    folder = path(rt, value)
    # The process has only one working folder, so a change that happens under a doubt leaves it unknown too.
    if isinstance(folder, Unknown) or rt.process.path_condition:
        rt.gap(Effect.ANYTHING, "the working folder is not known", unknown(folder))
    if isinstance(folder, str):
        rt.process.working_folder = rt.process.absolute(folder)
    return None


# os: the search for DLLs.


@os.function("add_dll_directory", takes=UNKNOWN, loads=True)
def _add_dll_directory(rt: Runtime, value: Value) -> Value:
    """Add the folder to the search. The payload of the result is the cookie that removes it again."""
    folder = path(rt, value)
    if isinstance(folder, Unknown):
        rt.gap(Effect.FOLDER, f"the folder given to os.add_dll_directory() depends on {folder.reason}", folder)
        return Instance(_ADDED_FOLDER, path=folder)
    if not has_root(rt.target.platform, folder):
        fail(rt, OSError, "[WinError 87] The parameter is incorrect", winerror=_ERROR_INVALID_PARAMETER)
    if not files.exists(rt, folder, file=False):
        fault = Fault(FaultKind.NO_FOLDER, rt.files.absolute(folder), ())
        loads.fault_or_raise(rt, fault, exception(FileNotFoundError, folder, winerror=_ERROR_FILE_NOT_FOUND))
        return Instance(_ADDED_FOLDER, path=folder)
    rt.process.changes += 1
    return Instance(_ADDED_FOLDER, rt.process.add_folder(folder), path=folder)


method(_ADDED_FOLDER, "__enter__")(lambda rt, self: self)


@method(_ADDED_FOLDER, "close", "__exit__", takes=ANYTHING)
def _remove_dll_directory(rt: Runtime, self: Value, *error: Value) -> Value:
    if type(self) is Instance and isinstance(self.payload, str):
        rt.process.remove_folder(self.payload)
    return None


# os: files and folders.

os.function("fspath", "fsdecode", takes=UNKNOWN)(path)
os.function("fsencode")(lambda rt, value: by_host(rt, lambda text: text.encode("utf-8", "replace"), path(rt, value)))
os.function("access")(lambda rt, value, mode: files.exists(rt, value))


@os.function("stat", "lstat")
def _stat(rt: Runtime, value: Value) -> Value:
    is_missing = truth(rt, files.exists(rt, value)) is False
    rt.flow.when(is_missing, partial(fail, rt, FileNotFoundError))
    return Unknown("the details of a file")


@os.function("listdir")
def _listdir(rt: Runtime, path: Value = ".") -> Value:
    names = files.list_folder(rt, path)
    if isinstance(names, Unknown):
        return names
    return List(names)


@os.function("scandir")
def _scandir(rt: Runtime, path: Value = ".") -> Value:
    names = files.list_folder(rt, path)
    if isinstance(names, Unknown):
        return names
    entries = (Instance(_DIR_ENTRY, name=name, path=os_path.join(rt, path, name)) for name in names)
    return Instance(_SCANDIR_ITERATOR, None, Iter(entries))


method(_SCANDIR_ITERATOR, "__enter__")(lambda rt, self: self)
method(_SCANDIR_ITERATOR, "__exit__", "close", takes=ANYTHING)(lambda rt, self, *error: None)
method(_DIR_ENTRY, "__fspath__")(lambda rt, self: rt.attribute(self, "path"))
method(_DIR_ENTRY, "is_file")(lambda rt, self, **options: files.exists(rt, self, folder=False))
method(_DIR_ENTRY, "is_dir")(lambda rt, self, **options: files.exists(rt, self, file=False))
method(_DIR_ENTRY, "is_symlink")(lambda rt, self: False)


@os.function("walk")
def _walk(rt: Runtime, top: Value, topdown: Value = True, *rest: Value, **options: Value) -> Value:
    start = path(rt, top)
    if isinstance(start, Unknown) or rt.process.system_has(start) is None:
        return unknown(start, reason="what a folder of the machine holds")
    place = rt.process.absolute(start)
    loads.searched(rt, place, SearchKind.LISTING, found=False)
    if not rt.files.is_folder(place):
        return Iter(iter(()))
    return Iter(_walk_rows(rt, start, topdown=bool(topdown)))


def _walk_rows(rt: Runtime, folder: str, *, topdown: bool) -> Iterator[Slot]:
    place = rt.process.absolute(folder)
    names = files.in_listing_order(rt, place, files.names_in(rt, place))
    subfolders = List(name for name in names if rt.files.has_subfolder(place, name))
    filenames = List(name for name in names if rt.files.find(place, name))
    if topdown:
        yield folder, subfolders, filenames
    # The program may have removed names from the list by now, to prune the walk.
    for slot in items(rt, subfolders):
        name = value_of(slot)
        if isinstance(name, str) and name in names:
            yield from _walk_rows(rt, rt.files.paths.join(folder, name), topdown=topdown)
    if not topdown:
        yield folder, subfolders, filenames


# glob and fnmatch.


@glob.function("glob")
def _glob(
    rt: Runtime, pathname: Value, *, root_dir: Value = None, recursive: Value = False, include_hidden: Value = False
) -> Value:
    pattern = path(rt, pathname)
    root = path(rt, root_dir or "")
    if isinstance(pattern, Unknown) or isinstance(root, Unknown):
        return unknown(pattern, root)

    separator = rt.files.paths.sep
    drive, after_drive = rt.files.paths.splitdrive(pattern)
    parts = after_drive.replace(separator, "/").split("/")
    is_relative = parts[0] != ""
    start = root if is_relative else drive + separator
    parts = [part for part in parts if part]
    found = files.glob(rt, start, parts, recursive=bool(recursive), hidden=bool(include_hidden))
    if isinstance(found, Unknown):
        return found
    if root and is_relative:
        # The results are relative to `root_dir`.
        found = [place[len(root) :].lstrip("/\\") for place in found]
    return List(found)


glob.function("iglob")(lambda rt, *args, **options: Iter(items(rt, _glob(rt, *args, **options))))
glob.function("escape")(lambda rt, value: by_host(rt, partial(re.sub, r"([*?[])", r"[\1]"), path(rt, value)))


@fnmatch.function("fnmatch")
def _fnmatch(rt: Runtime, name: Value, pattern: Value) -> Value:
    place = path(rt, name)
    if not isinstance(place, str) or not isinstance(pattern, str):
        return unknown(place)
    return files.matches(rt, place, pattern)


@fnmatch.function("filter")
def _filter(rt: Runtime, names: Value, pattern: Value) -> Value:
    def keep_if_matching(name: Value) -> Slot:
        return rt.flow.when(truth(rt, _fnmatch(rt, name, pattern)), lambda: name)

    kept = (for_item(rt, slot, keep_if_matching) for slot in items(rt, names))
    return List(slot for slot in kept if slot is not ABSENT)


# io and shutil.

io.function("open", takes=UNKNOWN)(files.open_file)
shutil.function("which")(lambda rt, *args, **options: Unknown("which programs the user's machine has"))
