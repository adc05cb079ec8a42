"""This module sorts an ELF file's undefined symbols by who is to supply them."""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

from wheelcheck.binary.elf import Elf, Reference
from wheelcheck.systems.elf import ElfSystem
from wheelcheck.systems.python_abi import belongs_to_python
from wheelcheck.target.target import Target


class Wants(NamedTuple):
    """These are the symbols that a file needs, without those that the system surely has."""

    of_python: frozenset[str]
    lazily_of_python: frozenset[str]
    of_others: list[Reference]
    unversioned: frozenset[str]
    """These are the names among `of_others` that have no version."""


# A repair replays the same files several times, and in every layout.
_known: WeakKeyDictionary[Elf, dict[Target, Wants]] = WeakKeyDictionary()


def wants_of(binary: Elf, system: ElfSystem) -> Wants:
    by_target = _known.setdefault(binary, {})
    target = system.target._replace(layout="", promised=())
    if target not in by_target:
        by_target[target] = _sort_references(binary, system)
    return by_target[target]


def _sort_references(binary: Elf, system: ElfSystem) -> Wants:
    system_libraries = {name for name in binary.version_needs if system.system_library(name)}
    of_python = []
    of_others = []
    for reference in binary.undefined:
        if reference.version and not system.compares_versions:
            reference = reference._replace(version="", library="")
        if reference.version:
            # For a system library, the version alone says whether the symbol is there.
            if reference.library not in system_libraries:
                of_others.append(reference)
        elif belongs_to_python(system.target, reference.name):
            of_python.append(reference)
        else:
            home = system.home_of(reference.name, ())
            if home is None or not system.is_promised(home):
                of_others.append(reference)
    return Wants(
        frozenset(reference.name for reference in of_python),
        frozenset(reference.name for reference in of_python if reference.lazy),
        of_others,
        frozenset(reference.name for reference in of_others if not reference.version),
    )
