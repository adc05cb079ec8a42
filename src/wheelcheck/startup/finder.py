"""Where `import` finds a module among the installed files."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from wheelcheck.machine.distribution import File
from wheelcheck.machine.files import Files


class Found(NamedTuple):
    file: File | None
    """None for a namespace package."""
    folders: list[str] | None = None
    """A package's `__path__`."""


def find_module(files: Files, name: str, folders: Iterable[object], suffixes: Iterable[str]) -> Found | None:
    """Search `folders` for the last part of a module's name."""
    portions, folded = [], files.fold(name)
    for folder in folders:
        if not isinstance(folder, str):
            continue
        entries = files.entries(folder)
        is_folder = folded in entries and entries[folded] is None
        for suffix in suffixes if is_folder else ():
            if file := files.find(folder, f"{name}/__init__{suffix}"):
                return Found(file, [files.folder_of(file)])
        for suffix in suffixes:
            # Even on Windows, the case of a module's name must match; that of its suffix need not.
            if (file := entries.get(folded + suffix)) and file.basename.startswith(name):
                return Found(file)
        if is_folder:
            portions.append(files.absolute(files.paths.join(folder, name)))
    return Found(None, portions) if portions else None
