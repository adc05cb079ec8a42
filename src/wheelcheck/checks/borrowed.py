"""This module tells which of the libraries that a real process mapped were borrowed from this machine.

A library is borrowed if the code of the venv asked for it, and it came from neither the venv, nor Python, nor what
every clean machine has, nor --assume. What Python and the system's libraries load for themselves is their affair.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from wheelcheck.binary.base import Binary
from wheelcheck.binary.elf import Elf
from wheelcheck.binary.macho import MachO
from wheelcheck.host.installed import loose_distribution
from wheelcheck.host.mapped import Mapped
from wheelcheck.host.real import Description
from wheelcheck.host.venv import Venv
from wheelcheck.machine.distribution import File
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf
from wheelcheck.systems.windows import WindowsSystem
from wheelcheck.target.platforms import MACOS


class Borrowing:
    """This class finds the borrowed libraries in the processes of one venv."""

    def __init__(self, system: System, venv: Venv, python: Description) -> None:
        self._system = system
        self._venv = venv
        self._python = python
        self._fold = system.machine.files.fold
        self._host_files: dict[Path, File] = {}

    def borrowed(self, processes: Sequence[Sequence[Mapped]]) -> list[Path]:
        """Return the paths of the borrowed libraries. Each process is the list of what it mapped."""
        paths = []
        for process in processes:
            linked = self._linked_from_venv(process)
            for mapped in process:
                if self._is_in_venv(mapped.path) or self._is_pythons(mapped.path) or self._is_promised(mapped):
                    continue
                # Python may have loaded it first for itself. Then the loader logs no request of the wheel's.
                if self._name(mapped.path) in linked or self._is_opened_by_venv(mapped, process):
                    paths.append(mapped.path)
        return list(dict.fromkeys(paths))

    def _is_in_venv(self, path: Path) -> bool:
        return path.parent.resolve().is_relative_to(self._venv.root) and path != self._venv.python

    def _is_pythons(self, path: Path) -> bool:
        """Tell whether the file is part of the Python installation, and not of a package in it."""
        real = path.resolve()
        if real in (self._python.executable, self._venv.python.resolve()) or self._system.is_a("python", path.name):
            return True
        if isinstance(self._system, WindowsSystem) and real.parent == self._python.executable.parent:
            # conda keeps more there than python.org does, such as the C++ runtime.
            return path.name.lower() in self._system.beside_python
        is_in_library = any(real.is_relative_to(folder) for folder in self._python.library_folders)
        return is_in_library and not {"site-packages", "dist-packages"}.intersection(real.parts)

    def _is_promised(self, mapped: Mapped) -> bool:
        """Tell whether every user has this library, or is told to install it."""
        system = self._system
        name = str(mapped.path) if system.target.platform is MACOS else self._name(mapped.path)
        if system.assumed(name):
            return True
        if not system.system_library(name):
            return False
        # A compiler's own libstdc++, found through a run path into this machine, is not the system's.
        if mapped.asked_by in self._venv.files and not mapped.path.is_relative_to("/usr"):
            importer = self._binary(mapped.asked_by)
            if importer is not None and str(mapped.path.parent) in importer.run_paths:
                return False
        return True

    def _linked_from_venv(self, process: Sequence[Mapped]) -> set[str]:
        """Return the names that the process's binaries from the venv import, and that no such binary answers to."""
        own = [mapped.path for mapped in process if self._is_in_venv(mapped.path)]
        return self._imports_of(own) - set(map(self._name, own))

    def _is_opened_by_venv(self, mapped: Mapped, process: Sequence[Mapped]) -> bool:
        """Tell whether the code of the venv opened this library at run time."""
        if mapped.asked_by:
            if self._is_in_venv(mapped.asked_by):
                return True
            # What Python opens, and does not link to, it opens for the code that it runs.
            return self._is_pythons(mapped.asked_by) and not self._is_linked_from_python(mapped.path, process)
        if mapped.opened_by_python:
            return True
        # Nothing says who asked. The system's folder holds what its libraries load, and the rest is the venv's doing.
        if self._python.is_in_system_folder(mapped.path):
            return self._is_named_in_venv(mapped.path, process)
        return mapped.path not in self._always_mapped and not self._is_linked_from_python(mapped.path, process)

    def _is_named_in_venv(self, path: Path, process: Sequence[Mapped]) -> bool:
        """Tell whether a binary of the venv holds this library's name among those that it may open."""
        for mapped in process:
            if not self._is_in_venv(mapped.path):
                continue
            binary = self._binary(mapped.path)
            if binary and self._name(path) in [self._fold(leaf(name)) for name in binary.opened_names]:
                return True
        return False

    def _is_linked_from_python(self, library: Path, process: Sequence[Mapped]) -> bool:
        """Tell whether Python's own files link to this library, directly or not."""
        paths = {mapped.path for mapped in process} | {mapped.asked_by for mapped in process if mapped.asked_by}
        reached = {path for path in paths if self._is_pythons(path)}
        while True:
            names = self._imports_of(list(reached))
            more = {path for path in paths - reached if self._name(path) in names}
            if not more:
                return self._name(library) in names
            reached |= more

    @cached_property
    def _always_mapped(self) -> set[Path]:
        """Return the libraries that this machine puts into every Python, as a virus scanner does."""
        paths = set()
        for process in self._venv.start_python().processes:
            for mapped in process:
                paths.add(mapped.path)
        return paths

    def _imports_of(self, paths: Sequence[Path]) -> set[str]:
        names: set[str] = set()
        for binary in filter(None, map(self._binary, paths)):
            names.update(self._fold(leaf(entry.library)) for entry in binary.imports)
        return names

    def _name(self, path: Path) -> str:
        """Return the name that a library is imported by. A list of mapped files has the targets of links."""
        if not self._python.has_loader_log:
            binary = self._binary(path)
            if isinstance(binary, Elf) and binary.soname:
                return binary.soname
            if isinstance(binary, MachO) and binary.install_name:
                return self._fold(leaf(binary.install_name))
        return self._fold(path.name)

    def _binary(self, path: Path) -> Binary | None:
        if path in self._venv.files:
            return self._system.machine.binary(self._venv.files[path])
        if not path.is_file():
            return None
        if path not in self._host_files:
            owner = loose_distribution("this machine", path.parent)
            self._host_files[path] = File(str(path), "site", path.name, owner, path)
        return self._system.machine.binary(self._host_files[path])
