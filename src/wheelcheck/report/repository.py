"""Where a finding belongs in the checkout that wheelcheck runs in, for annotations and code scanning."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from wheelcheck.errors import InputError
from wheelcheck.model import Finding, Source
from wheelcheck.storage import read_text

_PROJECT_FILES = ("pyproject.toml", "setup.py")
_NOT_SOURCE = ("build", "dist", "wheelhouse", "venv", "site-packages", "node_modules")
_MAX_DEPTH = 3


class Location(NamedTuple):
    file: str
    """From the checkout's root, with forward slashes."""
    line: int = 1


class Repository:
    def __init__(self) -> None:
        self._here = here = Path.cwd()
        self._upwards = [here, *here.parents]
        workspace = os.environ.get("GITHUB_WORKSPACE")
        checkouts = (folder for folder in self._upwards if os.path.exists(folder / ".git"))
        self._root = Path(workspace).resolve() if workspace else next(checkouts, here)

    def locate(self, finding: Finding) -> Location | None:
        """The wheel's own line that loads it; failing that, the file that describes the project."""
        source = finding.source
        if source is None or source.foreign:
            return self._project_file
        for folder in self._package_roots:
            if os.path.isfile(path := folder / source.file) and ".." not in path.parts:
                return Location(path.relative_to(self._root).as_posix(), _line_of(source, path))
        # A job that only downloads wheels has no checkout. Then the name in the wheel is the best guess.
        return self._project_file or Location(source.file, max(1, source.line))

    @cached_property
    def _project_file(self) -> Location | None:
        folders = (*(folder for folder in self._upwards if folder.is_relative_to(self._root)), self._root)
        paths = (folder / name for folder in folders for name in _PROJECT_FILES)
        return next((Location(p.relative_to(self._root).as_posix()) for p in paths if os.path.isfile(p)), None)

    @cached_property
    def _package_roots(self) -> list[Path]:
        """The folders that may hold a top-level package: those near the working folder first, then the shallowest."""
        found = level = [self._root]
        for _ in range(_MAX_DEPTH):
            level = [child for folder in level for child in _source_folders(folder)]
            found = [*found, *level]
        return sorted(found, key=lambda folder: not folder.is_relative_to(self._here))


def _source_folders(folder: Path) -> Iterator[Path]:
    with suppress(OSError):
        for entry in sorted(os.scandir(folder), key=lambda entry: (entry.name != "src", entry.name)):
            if entry.is_dir(follow_symlinks=False) and entry.name[0] not in "._" and entry.name not in _NOT_SOURCE:
                inside = (os.path.join(entry, name) for name in ("pyvenv.cfg", "__init__.py"))
                yield from [] if any(map(os.path.exists, inside)) else [Path(entry)]


def _line_of(source: Source, path: Path) -> int:
    """A repair puts lines of its own into `__init__.py`, so the wheel's numbers may not be the checkout's."""
    try:
        lines = read_text(path).split("\n")
    except InputError:
        return 1
    same = (number for number, line in enumerate(lines, 1) if line.strip().startswith(source.code.strip()))
    return min(same, key=lambda number: abs(number - source.line), default=1)
