"""This module describes gaps, which are start-up code that was not followed, and the faults that they could prevent.

`ctypes.CDLL(f"{folder}/libcu{unknown}.so")` is a gap that loads a library. It casts doubt on an absent `libcublas.so`
if that file lies in the folder, and on no library that the known prefix and suffix rule out.
"""

from __future__ import annotations

from collections import deque
from enum import Enum, auto
from typing import NamedTuple

from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.faults import Fault, FaultKind
from wheelcheck.loader.paths import has_root
from wheelcheck.machine.distribution import File
from wheelcheck.machine.files import Files
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.names import leaf


class Effect(Enum):
    """An effect is what the code may have done to the loader."""

    NONE = auto()
    LIBRARY = auto()
    """It may have loaded a library."""
    FOLDER = auto()
    """It may have added a folder to the search."""
    PATH = auto()
    """It may have changed PATH, which only a legacy search sees."""
    ANYTHING = auto()


class Gap(NamedTuple):
    effect: Effect
    doubt: Doubt
    file: File | None = None
    """This is the Python file that holds the code."""
    prefix: str = ""
    suffix: str = ""
    """The prefix and the suffix are what is known of the library's path, or of the folder's."""

    def _fits(self, machine: Machine, path: str) -> bool:
        """Returns whether a full path agrees with the known prefix and suffix."""
        files = machine.files
        path = _comparable(files, path)
        prefix = _comparable(files, self.prefix)
        suffix = _comparable(files, self.suffix)

        if has_root(machine.target.platform, self.prefix):
            folder, _, start = prefix.rpartition("/")
            prefix = f"{files.key(folder)}/{start}"
        elif "/" in prefix:
            # A relative path could start anywhere.
            prefix = ""
        elif prefix:
            path = leaf(path)
        if not f"{path}/".startswith(prefix):
            return False

        # What comes before a `..` says nothing of where the path ends. Windows adds ".dll" to a name without a suffix.
        end = suffix.rpartition("../")[2].rstrip("/")
        return path.endswith((end, f"{suffix}.dll"))

    def candidates(self, machine: Machine) -> list[File]:
        """Returns the installed libraries that an unknown load could be."""
        binary_names = machine.target.platform.binary_names
        libraries = []
        for distribution in machine.distributions:
            for file in distribution.files:
                # Most files are Python, and testing for that is faster than the pattern.
                is_library = not file.name.endswith(".py") and binary_names.search(file.name)
                if is_library and self._fits(machine, machine.files.path_of(file)):
                    libraries.append(file)
        return libraries

    def could_reach(self, machine: Machine, fault: Fault, copies: list[File]) -> bool:
        """Returns whether the code could have brought one of these copies within reach of the load that failed."""
        if self.effect is Effect.FOLDER:
            return any(self._fits(machine, machine.files.folder_of(copy)) for copy in copies)
        if self.effect is Effect.LIBRARY:
            return _may_bring(machine, self.candidates(machine), copies)
        if self.effect is Effect.PATH:
            return fault.legacy
        return self.effect is Effect.ANYTHING

    def could_define_symbols(self, machine: Machine) -> bool:
        if self.effect is Effect.LIBRARY:
            return bool(self.candidates(machine))
        return self.effect is Effect.ANYTHING


def _comparable(files: Files, path: str) -> str:
    return files.fold(path.replace(files.paths.sep, "/"))


def _may_bring(machine: Machine, roots: list[File], wanted: list[File]) -> bool:
    """Returns whether a wanted file is among the roots, or has the name of something that they need, at any depth."""
    seen = set(roots)
    queue = deque(roots)
    while seen.isdisjoint(wanted):
        if not queue:
            return False
        binary = machine.binary(queue.popleft())
        if binary is None:
            continue
        for entry in binary.imports:
            for needed in machine.files.named(leaf(entry.library)):
                if needed not in seen:
                    seen.add(needed)
                    queue.append(needed)
    return True


def copies_in_question(machine: Machine, fault: Fault) -> list[File]:
    """Returns the installed files that a search by name has missed."""
    name = leaf(fault.library)
    is_loaded_by_path = not fault.chain and name != fault.library
    if fault.kind is not FaultKind.ABSENT or is_loaded_by_path:
        return []
    return machine.files.named(name)
