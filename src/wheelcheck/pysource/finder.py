"""Where `import` finds a module among the installed files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wheelcheck.machine.distribution import File
from wheelcheck.machine.files import Files
from wheelcheck.target.target import Target


class Found(NamedTuple):
    file: File | None
    """None for a namespace package."""
    folders: tuple[str, ...] = ()
    """A package's `__path__`."""


def module_suffixes(target: Target) -> tuple[str, ...]:
    """In the order that `import` tries them."""
    return (*target.extension_suffixes, ".py", *([".pyw"] * target.platform.ignores_case), ".pyc")


def find_module(files: Files, name: str, folders: Iterable[str], suffixes: Sequence[str]) -> Found | None:
    """Search `folders` for the last part of a module's name."""
    portions, folded = [], files.fold(name)
    for folder in folders:
        entries = files.entries(folder)
        is_folder = folded in entries and entries[folded] is None
        # Even on Windows, the case of a module's name must match; that of its suffix need not.
        for suffix in suffixes if is_folder else ():
            if file := files.find(folder, f"{name}/__init__{suffix}"):
                return Found(file, (files.folder_of(file),))
        for suffix in suffixes:
            if (file := entries.get(folded + suffix)) and file.basename.startswith(name):
                return Found(file)
        if is_folder:
            portions.append(files.absolute(files.paths.join(folder, name)))
    return Found(None, tuple(portions)) if portions else None


def package_of(file: File) -> str:
    """If it is imported from site-packages."""
    return file.relative.rpartition("/")[0].replace("/", ".")


def absolute_name(name: str, level: int, package: object) -> str:
    if not level:
        return name
    base = package.rsplit(".", level - 1)[0] if isinstance(package, str) else ""
    return f"{base}.{name}" if name else base


def resolved_name(name: str, package: object) -> str:
    """Of a name that is written with its dots."""
    bare = name.lstrip(".")
    return absolute_name(bare, len(name) - len(bare), package)
