"""This module defines what every system must tell: which libraries it has, and what kind each one is."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import ClassVar, NamedTuple

from wheelcheck.binary.base import Binary
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Floor
from wheelcheck.systems.names import leaf, unhashed

_CLASSES_THAT_CAN_BE_ASSUMED = {"vcredist": "redistributable", "gpu-driver": "driver"}
"""These words of --assume each stand for a whole class of libraries."""


class Supplied(NamedTuple):
    """This record stands for a library that the machine has, of which only the name is known."""

    name: str
    origin: str
    """This is "system", "python", "assumed", "driver" or "optional"."""


class System:
    """A system is the operating system of one modelled machine. Each platform has a subclass."""

    classes: ClassVar[Mapping[str, str]]
    """A regular expression for the lower-case names of each class of library.

    The classes are "driver", "python", "runtime" (for C and C++), "redistributable" and "debug".
    """

    optional: Mapping[str, str] = {}
    """The libraries that some machines lack, each with a description of those machines."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.target = machine.target
        self.title = machine.target.platform.title
        self.host = machine.setup.host
        self._assumed = [pattern.lower() for pattern in machine.setup.assumed]

    def is_a(self, kind: str, name: str) -> bool:
        """Tell whether a library is of one of the `classes`, even if a repair tool has renamed it."""
        pattern = self.classes.get(kind)
        return bool(pattern and re.fullmatch(pattern, unhashed(name)))

    def is_foreign_python(self, name: str) -> bool:
        """Tell whether this is the library of a Python that the wheel's tags do not promise."""
        return self.is_a("python", name)

    def is_spare_build(self, name: str) -> bool:
        """Tell whether a binary that needs this library is one of several builds, and meant for another Python."""
        return False

    def system_library(self, name: str) -> Supplied | None:
        """Return the library of this name that every such machine has, if there is one."""
        raise NotImplementedError

    def floor(self, binaries: Sequence[Binary]) -> Floor:
        """Return the oldest release of the system that loads all these files."""
        raise NotImplementedError

    def imported_names(self, binary: Binary) -> Iterable[str]:
        """Return imported symbols as C spells them. All those that the file takes from Python are among them."""
        raise NotImplementedError

    def may_define(self, symbol: str) -> bool:
        """Tell whether a C symbol may be in every process, without any library of a wheel."""
        return True

    def assumed(self, name: str) -> Supplied | None:
        """Return the library if --assume says that users' machines have it."""
        file_name = leaf(name).lower()
        for pattern in self._assumed:
            kind = _CLASSES_THAT_CAN_BE_ASSUMED.get(pattern)
            if kind:
                # No machine has a copy under the name that a repair tool gave it.
                matches = self.is_a(kind, file_name) and file_name == unhashed(file_name)
            else:
                matches = fnmatchcase(file_name, pattern) or fnmatchcase(name.lower(), pattern)
            if matches:
                return Supplied(name, "assumed")
        return None
