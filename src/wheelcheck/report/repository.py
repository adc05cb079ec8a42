"""This module finds where a finding belongs in the current checkout, for annotations and code scanning."""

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
    """The path from the checkout's root, with forward slashes."""
    line: int = 1


class Repository:
    """The checkout that wheelcheck runs in."""

    def __init__(self) -> None:
        self._here = Path.cwd()
        self._root = _root_of_checkout(self._here)

    def locate(self, finding: Finding) -> Location | None:
        """Return the wheel's own line that makes the load, or else the file that describes the project."""
        source = finding.source
        if source is None or source.foreign:
            return self._project_file
        for folder in self._package_roots:
            path = folder / source.file
            if os.path.isfile(path) and ".." not in path.parts:
                return Location(path.relative_to(self._root).as_posix(), _line_of(source, path))
        # A job that only downloads wheels has no checkout. Then the name in the wheel is the best guess.
        return self._project_file or Location(source.file, max(1, source.line))

    @cached_property
    def _project_file(self) -> Location | None:
        """Return the pyproject.toml or setup.py of the checkout that is nearest to the working folder."""
        for folder in (self._here, *self._here.parents, self._root):
            if not folder.is_relative_to(self._root):
                continue
            for name in _PROJECT_FILES:
                if os.path.isfile(folder / name):
                    return Location((folder / name).relative_to(self._root).as_posix())
        return None

    @cached_property
    def _package_roots(self) -> list[Path]:
        """List the folders that may hold a top-level package: those in the working folder first, shallowest first."""
        found = [self._root]
        level = [self._root]
        for _ in range(_MAX_DEPTH):
            children: list[Path] = []
            for folder in level:
                children += _source_folders(folder)
            found += children
            level = children
        return sorted(found, key=lambda folder: not folder.is_relative_to(self._here))


def _root_of_checkout(start: Path) -> Path:
    workspace = os.environ.get("GITHUB_WORKSPACE")
    if workspace:
        return Path(workspace).resolve()
    for folder in (start, *start.parents):
        if os.path.exists(folder / ".git"):
            return folder
    return start


def _source_folders(folder: Path) -> Iterator[Path]:
    """Yield the subfolders that may hold packages, with src first. A venv or a package is no such folder."""
    with suppress(OSError):
        for entry in sorted(os.scandir(folder), key=lambda entry: (entry.name != "src", entry.name)):
            if (
                not entry.is_dir(follow_symlinks=False)
                or entry.name.startswith((".", "_"))
                or entry.name in _NOT_SOURCE
            ):
                continue
            path = Path(entry)
            if not os.path.exists(path / "pyvenv.cfg") and not os.path.exists(path / "__init__.py"):
                yield path


def _line_of(source: Source, path: Path) -> int:
    """Return the number of the nearest line with the same code. A repair may have shifted the lines of the wheel."""
    try:
        lines = read_text(path).split("\n")
    except InputError:
        return 1
    code = source.code.strip()
    numbers = [number for number, line in enumerate(lines, 1) if line.strip().startswith(code)]
    return min(numbers, key=lambda number: abs(number - source.line), default=1)
