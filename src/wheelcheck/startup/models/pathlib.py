"""`pathlib`, on the target's pure paths."""

from __future__ import annotations

import ntpath
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING, Any

from wheelcheck.startup import plain
from wheelcheck.startup.models import filesystem
from wheelcheck.startup.values import Model, Stream, Unknown

if TYPE_CHECKING:
    from wheelcheck.startup.interpreter import Interpreter

_PROPERTIES = frozenset({"anchor", "drive", "name", "parent", "parents", "parts", "root", "stem", "suffix", "suffixes"})
_METHODS = frozenset(
    {"as_posix", "is_absolute", "is_relative_to", "joinpath", "relative_to", "with_name", "with_stem", "with_suffix"}
)


def make_path(rt: Interpreter, *parts: Any) -> Any:
    texts = [rt.path(part) for part in parts]
    flavour: Any = PureWindowsPath if rt.files.paths is ntpath else PurePosixPath
    return plain.obstacle(texts) or Path(rt, flavour(*texts))


class Path(Model):
    plain = True

    def __init__(self, rt: Interpreter, pure: PurePath) -> None:
        super().__init__(rt)
        self._pure = pure

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Path) and self._pure == other._pure

    def __lt__(self, other: Path) -> bool:
        return self._pure < other._pure

    def __hash__(self) -> int:
        return hash(self._pure)

    def __repr__(self) -> str:
        return str(self._pure)

    def _fspath_(self) -> str:
        return str(self._pure)

    _str_ = _fspath_

    def _wrap(self, value: Any) -> Any:
        return Path(self._rt, value) if isinstance(value, PurePath) else value

    def _unmodelled(self, name: str) -> Any:
        if name == "parents":
            return tuple(map(self._wrap, self._pure.parents[:256]))
        if name in _PROPERTIES:
            return self._wrap(getattr(self._pure, name))
        if name not in _METHODS:
            return super()._unmodelled(name)

        def method(*args: Any) -> Any:
            texts = [self._rt.path(arg) for arg in args]
            return plain.obstacle(texts) or self._wrap(getattr(self._pure, name)(*texts))

        return method

    def _truediv_(self, other: Any) -> Any:
        return make_path(self._rt, self, other)

    def _rtruediv_(self, other: Any) -> Any:
        return make_path(self._rt, other, self)

    def resolve(self, strict: bool = False) -> Any:
        if strict and self.exists() is False:
            return self._rt.fail(FileNotFoundError, str(self))
        return make_path(self._rt, self._rt.process.absolute(str(self)))

    absolute = resolve

    def expanduser(self) -> Any:
        return make_path(self._rt, filesystem.OsPath(self._rt).expanduser(self))

    def exists(self) -> Any:
        return filesystem.exists(self._rt, self)

    def is_file(self) -> Any:
        return filesystem.exists(self._rt, self, folder=False)

    def is_dir(self) -> Any:
        return filesystem.exists(self._rt, self, file=False)

    def is_symlink(self) -> bool:
        return False

    def match(self, pattern: str) -> bool:
        return self._pure.match(pattern[:256])

    def iterdir(self) -> Any:
        names = filesystem.list_folder(self._rt, self)
        return names if isinstance(names, Unknown) else Stream(self._wrap(self._pure / name) for name in names)

    def glob(self, pattern: str) -> Stream:
        parts = list(filter(None, pattern.replace(self._rt.files.paths.sep, "/").split("/")))
        found = filesystem.expand(self._rt, str(self), parts, recursive=True, hidden=True)
        return Stream(make_path(self._rt, path) for path in found)

    def rglob(self, pattern: str) -> Stream:
        return self.glob(f"**/{pattern}")

    def read_text(self, *args: Any, **options: Any) -> Any:
        return filesystem.read(self._rt, self, binary=False)

    def read_bytes(self) -> Any:
        return filesystem.read(self._rt, self, binary=True)

    def open(self, *args: Any, **options: Any) -> Any:
        return filesystem.Io(self._rt).open(self, *args, **options)


class Pathlib(Model):
    def Path(self, *parts: Any) -> Any:
        return make_path(self._rt, *parts)

    PurePath = WindowsPath = PosixPath = Path
