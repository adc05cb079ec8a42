"""What a clean machine supplies, and what kind of library a name stands for."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import ClassVar

from wheelcheck.loader.trace import Fault, How, Kind, Supplied
from wheelcheck.machine.machine import Machine

DATA = Path(__file__).with_name("data")
_HASHES = re.compile(r"(-[0-9a-f]{8,64})+(?=\.|$)")
_OPENMP = re.compile(r"(lib)?(iomp5(md)?|omp(140)?|gomp(_64)?(-1)?|vcomp\d+)\.")


@cache
def table(name: str) -> dict[str, frozenset[str]]:
    """The words under each `[heading]` of a data file."""
    blocks = (block.partition("]") for block in (DATA / name).read_text(encoding="utf-8").split("[")[1:])
    return {heading: frozenset(words.split()) for heading, _, words in blocks}


def leaf(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2]


def unhashed(name: str) -> str:
    """A library's name without what a repair tool added to it, in lower case."""
    return _HASHES.sub("", leaf(name).lower())


def is_openmp(name: str) -> bool:
    return bool(_OPENMP.match(unhashed(name)))


class System:
    title: ClassVar[str]
    classes: ClassVar[Mapping[str, re.Pattern[str]]]
    """For "driver", "python", "runtime" (C and C++), "redistributable" and "debug": the names, in lower case."""

    optional: Mapping[str, str] = {}
    """Libraries that some machines lack, and which those are."""
    rejection_advice = ""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.target = machine.target
        self.host = machine.setup.host
        self._assumed = [pattern.lower() for pattern in machine.setup.assumed]

    def is_a(self, kind: str, name: str) -> bool:
        pattern = self.classes.get(kind)
        return bool(pattern and pattern.fullmatch(unhashed(name)))

    def is_foreign_python(self, name: str) -> bool:
        """Whether this is the library of a Python that the wheel's tags do not promise."""
        return self.is_a("python", name)

    def is_spare_build(self, name: str) -> bool:
        """Whether a binary that needs this library is one of several builds, and meant for another Python."""
        return False

    def stock(self, name: str) -> Supplied | None:
        """The library of this name that every such machine has."""
        raise NotImplementedError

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

    def symptom(self, fault: Fault, how: How, root: str) -> str | None:
        """The message that users get."""
        raise NotImplementedError

    def error_number(self, kind: Kind) -> int:
        return 0

    def python_advice(self) -> str:
        return "do not link an extension module to Python's library: the interpreter supplies its symbols"

    def reach_advice(self, fault: Fault) -> str:
        """How to make a library that is installed reachable by hand."""
        raise NotImplementedError
