"""`os`, `os.path`, `glob` and `open`, over the installed files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from wheelcheck.loader.faults import Fault, Kind
from wheelcheck.loader.process import RTLD_LAZY, RTLD_NOW
from wheelcheck.startup import plain
from wheelcheck.startup.models import Package
from wheelcheck.startup.models.contexts import Context
from wheelcheck.startup.values import Model, Stream, Unknown, tolerant, unknown

if TYPE_CHECKING:
    from wheelcheck.startup.interpreter import Interpreter

_LEXICAL = frozenset(
    {"basename", "commonpath", "dirname", "isabs", "join", "normcase", "normpath", "split", "splitdrive", "splitext"}
)
_CONSTANTS = frozenset({"altsep", "curdir", "extsep", "pardir", "pathsep", "sep"})


def exists(rt: Interpreter, value: Any, *, file: bool = True, folder: bool = True) -> bool | Unknown:
    path = rt.path(value)
    if not isinstance(path, str) or not path:
        return path or False
    path = rt.process.absolute(path)
    found: bool | None = (file and rt.files.get(path) is not None) or (folder and rt.files.is_folder(path))
    if not found and not rt.files.get(path) and not rt.files.is_folder(path):
        found = rt.process.system_has(path)
    if found is None:
        return Unknown(f"whether {path} exists")
    if file:
        rt.loads.probed(path, found)
    return found


def list_folder(rt: Interpreter, value: Any) -> list[str] | Unknown:
    path = rt.path(value)
    if isinstance(path, Unknown):
        return path
    path = rt.process.absolute(path)
    if not rt.files.is_folder(path):
        return (
            rt.fail(FileNotFoundError, path) if rt.process.system_has(path) is False else Unknown(f"what {path} holds")
        )
    names = rt.files.list_folder(path)
    rt.spend(len(names) >> 3)
    return names


def matches(rt: Interpreter, name: str, pattern: str) -> bool:
    return fnmatchcase(rt.files.fold(name), rt.files.fold(pattern[:256]))


def expand(rt: Interpreter, folder: str, parts: list[str], *, recursive: bool, hidden: bool) -> Iterator[str]:
    """The paths below `folder` that match these parts of a pattern."""
    files, join = rt.files, rt.files.paths.join
    if not parts:
        if files.get(folder) or files.is_folder(folder):
            yield folder
        return
    part, rest = parts[0], parts[1:]
    if not re.search(r"[*?[]", part):
        yield from expand(rt, join(folder, part), rest, recursive=recursive, hidden=hidden)
        return
    names = [name for name in files.list_folder(folder) if hidden or part[0] == "." or name[0] != "."]
    rt.spend(1 + (len(names) >> 4))
    if part == "**" and recursive:
        yield from expand(rt, folder, rest or ["*"], recursive=True, hidden=hidden)
        names, rest = [name for name in names if files.has_subfolder(folder, name)], parts
    for name in names:
        if matches(rt, name, part):
            yield from expand(rt, join(folder, name), rest, recursive=recursive, hidden=hidden)


def read(rt: Interpreter, value: Any, *, binary: bool) -> str | bytes | Unknown:
    path = rt.path(value)
    if isinstance(path, Unknown):
        return path
    file = rt.files.get(rt.process.absolute(path))
    if file is None:
        return (
            rt.fail(FileNotFoundError, path) if rt.process.system_has(path) is False else Unknown(f"what {path} holds")
        )
    if file.size > plain.MAX_LENGTH:
        return Unknown(f"what {file.name} holds")
    rt.spend(20 + (file.size >> 8))
    return file.read() if binary else file.read().decode("utf-8-sig", "replace").replace("\r\n", "\n")


class OpenFile(Model):
    def __init__(self, rt: Interpreter, content: str | bytes) -> None:
        super().__init__(rt)
        self._lines = content.splitlines(keepends=True)
        self._empty = content[:0]

    def read(self) -> Any:
        return self._empty.join(self.readlines())

    def readline(self) -> Any:
        return self._lines.pop(0) if self._lines else self._empty

    def readlines(self) -> list[Any]:
        lines, self._lines = self._lines, []
        return list(lines)

    _iter_ = readlines

    def _enter_(self) -> OpenFile:
        return self


class Io(Model):
    def open(self, file: Any, mode: str = "r", *rest: Any, **options: Any) -> Any:
        if set(mode) & set("wax+"):
            return Unknown("a file that is written at run time")
        content = read(self._rt, file, binary="b" in mode)
        return content if isinstance(content, Unknown) else OpenFile(self._rt, content)


class Glob(Model):
    def glob(
        self, pathname: Any, *, root_dir: Any = None, recursive: bool = False, include_hidden: bool = False
    ) -> Any:
        rt, paths = self._rt, self._rt.files.paths
        pattern, root = rt.path(pathname), rt.path(root_dir or "")
        if isinstance(pattern, Unknown) or isinstance(root, Unknown):
            return unknown(pattern, root)
        drive, rest = paths.splitdrive(pattern)
        first, *parts = rest.replace(paths.sep, "/").split("/")
        start, parts = (root, [first, *parts]) if first else (drive + paths.sep, parts)
        found = expand(rt, start, list(filter(None, parts)), recursive=recursive, hidden=include_hidden)
        results = [paths.relpath(path, root) if root and first else path for path in found]
        rt.loads.probed(pattern, bool(results))
        return results

    def iglob(self, *args: Any, **options: Any) -> Stream:
        return Stream(self._rt.items(self.glob(*args, **options)))

    def escape(self, pathname: Any) -> Any:
        path = self._rt.path(pathname)
        return path if isinstance(path, Unknown) else re.sub(r"([*?[])", r"[\1]", path)


class OsPath(Model):
    def _unmodelled(self, name: str) -> Any:
        real = getattr(self._rt.files.paths, name) if name in _LEXICAL | _CONSTANTS else super()._unmodelled(name)
        return (lambda *args: self._on_paths(real, *args)) if name in _LEXICAL else real

    def _on_paths(self, function: Any, *args: Any) -> Any:
        paths = [arg if isinstance(arg, list) else self._rt.path(arg) for arg in args]
        return plain.obstacle(paths) or function(*paths)

    def abspath(self, path: Any, **options: Any) -> Any:
        return self._on_paths(self._rt.process.absolute, path)

    realpath = abspath

    def relpath(self, path: Any, start: Any = ".") -> Any:
        return self._on_paths(self._rt.files.paths.relpath, self.abspath(path), self.abspath(start))

    def exists(self, path: Any) -> Any:
        return exists(self._rt, path)

    lexists = exists

    def isfile(self, path: Any) -> Any:
        return exists(self._rt, path, folder=False)

    def isdir(self, path: Any) -> Any:
        return exists(self._rt, path, file=False)

    def islink(self, path: Any) -> bool:
        return False

    def samefile(self, first: Any, second: Any) -> Any:
        return self._on_paths(lambda *pair: len(set(map(self._rt.files.key, pair))) == 1, first, second)

    def expanduser(self, path: Any) -> Any:
        environ = self._rt.process.environ
        home = environ.get("USERPROFILE") or environ.get("HOME", "~")
        return self._on_paths(lambda text: home + text[1:] if text.startswith("~") else text, path)

    def expandvars(self, path: Any) -> Any:
        def value(match: re.Match[str]) -> Any:
            return Environ(self._rt).get(match[1] or match[2] or match[3], match[0])

        return self._on_paths(lambda text: re.sub(r"%(\w+)%|\$\{(\w+)\}|\$(\w+)", value, text, count=8), path)


class Environ(Model):
    """A clean machine has only the variables that its operating system sets."""

    def _key(self, name: str) -> str:
        return name.upper() if self._rt.target.platform.ignores_case else name

    def _plain_(self) -> dict[str, Any]:
        return dict(self._rt.process.environ)

    copy = _iter_ = keys = _plain_

    def items(self) -> list[tuple[str, Any]]:
        return list(self._plain_().items())

    @tolerant
    def get(self, key: Any, default: Any = None) -> Any:
        return self._rt.process.environ.get(self._key(key), default) if isinstance(key, str) else unknown(key)

    def _getitem_(self, name: str) -> Any:
        return self._rt.process.environ[self._key(name)]

    def _contains_(self, name: str) -> bool:
        return self._key(name) in self._rt.process.environ

    @tolerant
    def _setitem_(self, name: Any, value: Any) -> None:
        process = self._rt.process
        if not isinstance(name, str):
            return
        if self._key(name) != "PATH":
            process.environ[self._key(name)] = value
        elif isinstance(value, str):
            process.environ["PATH"], process.path_guard = value, process.path_guard | process.context
            process.doubtful |= bool(process.context)
        else:
            process.unknown_path.append(self._rt.doubt("PATH", unknown(value)))

    @tolerant
    def setdefault(self, name: Any, value: Any) -> Any:
        if self.get(name) is None:
            self._setitem_(name, value)
        return self.get(name)

    def pop(self, name: str, *default: Any) -> Any:
        return self._rt.process.environ.pop(self._key(name), *default)

    def update(self, other: Any = (), **more: Any) -> None:
        for name, value in self._rt.construct(dict, [other], more).items():
            self._setitem_(name, value)


class AddedFolder(Model):
    def __init__(self, rt: Interpreter, cookie: str) -> None:
        super().__init__(rt)
        self.path = cookie

    def close(self, *error: Any) -> None:
        self._rt.process.remove_folder(self.path)

    _exit_ = close

    def _enter_(self) -> AddedFolder:
        return self


class Os(Package):
    _name = "os"
    RTLD_LAZY, RTLD_NOW, RTLD_DEEPBIND, RTLD_NODELETE = RTLD_LAZY, RTLD_NOW, 8, 0x1000
    F_OK, X_OK, R_OK = 0, 1, 4

    def __init__(self, rt: Interpreter) -> None:
        super().__init__(rt)
        self.name = rt.target.platform.os_name
        self.environ = Environ(rt)
        self.getenv, self.putenv = self.environ.get, self.environ._setitem_
        self.fspath = self.fsdecode = rt.path
        self.RTLD_GLOBAL, self.RTLD_LOCAL = rt.process.rtld_global, rt.process.rtld_local
        posix_only = {"RTLD_GLOBAL", "RTLD_LOCAL", "RTLD_LAZY", "RTLD_NOW", "uname", "fork", "getuid"}
        has_folders = rt.process.adds_folders
        too_old = not has_folders or rt.target.python < (3, 8)
        self.absent = frozenset((posix_only if has_folders else set()) | ({"add_dll_directory"} if too_old else set()))

    def _unmodelled(self, name: str) -> Any:
        return getattr(self._rt.files.paths, name) if name in _CONSTANTS else super()._unmodelled(name)

    @tolerant
    def add_dll_directory(self, path: Any) -> Any:
        rt, folder = self._rt, self._rt.path(path)
        if isinstance(folder, Unknown):
            rt.blind_spot("the folder given to os.add_dll_directory()", folder)
            return folder
        if not rt.files.paths.isabs(folder):
            return rt.fail(OSError, "[WinError 87] The parameter is incorrect")
        if not exists(rt, folder, file=False):
            result = rt.fail(FileNotFoundError, folder)
            # An error in a .pth file is only printed.
            if rt.frames[0].module.name != "site":
                rt.loads.report(Fault(Kind.NO_FOLDER, rt.files.absolute(folder), ()))
            return result
        return AddedFolder(rt, rt.process.add_folder(folder))

    def PathLike(self) -> None:
        """For `isinstance`."""

    def fsencode(self, path: Any) -> Any:
        text = self._rt.path(path)
        return text if isinstance(text, Unknown) else text.encode()

    def getcwd(self) -> str:
        return self._rt.process.working_folder

    @tolerant
    def chdir(self, path: Any) -> None:
        folder = self._rt.path(path)
        if isinstance(folder, Unknown):
            self._rt.blind_spot("the working folder", folder)
        else:
            self._rt.process.working_folder = self._rt.process.absolute(folder)

    def access(self, path: Any, mode: int) -> Any:
        return exists(self._rt, path)

    def listdir(self, path: Any = ".") -> Any:
        return list_folder(self._rt, path)

    def scandir(self, path: Any = ".") -> Any:
        entries = self._rt.importer.import_module("pathlib").Path(path).iterdir()
        if isinstance(entries, Unknown):
            return entries
        listed = list(entries.items)
        for entry in listed:
            entry._attrs["path"] = str(entry)
        scan = Context(self._rt, listed)
        vars(scan)["_iter_"] = lambda: listed
        return scan

    def walk(self, top: Any, topdown: bool = True, **options: Any) -> Any:
        rt, files = self._rt, self._rt.files

        def descend(folder: str) -> Iterator[Any]:
            names = files.list_folder(folder)
            rt.spend(len(names) >> 4)
            folders = [name for name in names if files.has_subfolder(folder, name)]
            yield folder, folders, [name for name in names if files.find(folder, name)]
            for name in folders:
                if isinstance(name, str) and name not in ("", ".", "..") and files.has_subfolder(folder, name):
                    yield from descend(files.paths.join(folder, name))

        start = rt.path(top)
        return start if isinstance(start, Unknown) else Stream(descend(start) if files.is_folder(start) else iter(()))
