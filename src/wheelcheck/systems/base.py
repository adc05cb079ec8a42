"""What a clean machine supplies, and what kind of library a name stands for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import ClassVar, NamedTuple

from wheelcheck.binary.base import Binary
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Floor
from wheelcheck.systems.names import leaf, unhashed


class Supplied(NamedTuple):
    """A library that the machine has, of which only the name is known."""

    name: str
    origin: str
    """"system", "python", "assumed", "driver" or "optional"."""


class System:
    classes: ClassVar[Mapping[str, str]]
    """For "driver", "python", "runtime" (C and C++), "redistributable" and "debug": a regex for lower-case names."""

    optional: Mapping[str, str] = {}
    """Libraries that some machines lack, and which those are."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.target = machine.target
        self.title = machine.target.platform.title
        self.host = machine.setup.host
        self._assumed = [pattern.lower() for pattern in machine.setup.assumed]

    def is_a(self, kind: str, name: str) -> bool:
        pattern = self.classes.get(kind)
        return bool(pattern and re.fullmatch(pattern, unhashed(name)))

    def is_foreign_python(self, name: str) -> bool:
        """Whether this is the library of a Python that the wheel's tags do not promise."""
        return self.is_a("python", name)

    def is_spare_build(self, name: str) -> bool:
        """Whether a binary that needs this library is one of several builds, and meant for another Python."""
        return False

    def stock(self, name: str) -> Supplied | None:
        """The library of this name that every such machine has."""
        raise NotImplementedError

    def floor(self, binaries: Sequence[Binary]) -> Floor:
        """The oldest release that serves them."""
        raise NotImplementedError

    def imported_names(self, binary: Binary) -> Iterable[str]:
        """As C spells them. Those that it takes from Python are among them."""
        raise NotImplementedError

    def may_define(self, symbol: str) -> bool:
        """Whether a C symbol may be in every process, without any library of a wheel."""
        return True

    def assumed(self, name: str) -> Supplied | None:
        """What the publisher requires of users' machines."""
        plain = leaf(name).lower()
        for pattern in self._assumed:
            kind = {"vcredist": "redistributable", "gpu-driver": "driver"}.get(pattern)
            if kind:
                matches = self.is_a(kind, plain) and plain == unhashed(plain)
            else:
                matches = fnmatchcase(plain, pattern) or fnmatchcase(name.lower(), pattern)
            if matches:
                return Supplied(name, "assumed")
        return None
