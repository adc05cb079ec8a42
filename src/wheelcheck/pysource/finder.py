"""This module finds a module among the installed files, as Python's path finder does."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wheelcheck.machine.distribution import File
from wheelcheck.machine.files import Files
from wheelcheck.target.target import Target


class Found(NamedTuple):
    file: File | None
    """This is None for a namespace package."""
    folders: tuple[str, ...] = ()
    """These make up a package's `__path__`."""


def module_suffixes(target: Target) -> tuple[str, ...]:
    """Returns the suffixes of modules, in the order that `import` tries them."""
    if target.platform.ignores_case:
        return (*target.extension_suffixes, ".py", ".pyw", ".pyc")
    return (*target.extension_suffixes, ".py", ".pyc")


def find_module(files: Files, name: str, folders: Iterable[str], suffixes: Sequence[str]) -> Found | None:
    """Searches `folders` for the last part of a module's name."""
    folded = files.fold(name)
    namespace_folders = []
    for folder in folders:
        entries = files.entries(folder)
        is_folder = folded in entries and entries[folded] is None
        if is_folder:
            for suffix in suffixes:
                file = files.find(folder, f"{name}/__init__{suffix}")
                if file:
                    return Found(file, (files.folder_of(file),))
        for suffix in suffixes:
            file = entries.get(folded + suffix)
            # Even on Windows, the case of a module's name must match. That of its suffix need not.
            if file and file.basename.startswith(name):
                return Found(file)
        if is_folder:
            namespace_folders.append(files.absolute(files.paths.join(folder, name)))
    if namespace_folders:
        return Found(None, tuple(namespace_folders))
    return None


def package_of(file: File) -> str:
    """Returns the file's `__package__`, if it is imported from site-packages."""
    return file.relative.rpartition("/")[0].replace("/", ".")


def absolute_name(name: str, level: int, package: object) -> str:
    """Returns the module that an import in `package` means. `level` counts the dots before `name`."""
    if not level:
        return name
    base = package.rsplit(".", level - 1)[0] if isinstance(package, str) else ""
    return f"{base}.{name}" if name else base


def resolved_name(name: str, package: object) -> str:
    """Returns the module that a name with leading dots, such as `..util`, means in `package`."""
    bare = name.lstrip(".")
    return absolute_name(bare, len(name) - len(bare), package)
