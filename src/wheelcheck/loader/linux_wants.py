"""An ELF file's undefined symbols, sorted by who is to supply them."""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

from wheelcheck.binary.elf import Elf, Reference
from wheelcheck.systems.linux import LinuxSystem
from wheelcheck.systems.python_abi import belongs_to_python
from wheelcheck.target.target import Target


class Wants(NamedTuple):
    """Those that the system surely has are left out."""

    of_python: frozenset[str]
    lazily_of_python: frozenset[str]
    of_others: list[Reference]
    unversioned: frozenset[str]
    """The names among `of_others` that have no version."""


# A repair replays the same files several times, and in every layout.
_known: WeakKeyDictionary[Elf, dict[Target, Wants]] = WeakKeyDictionary()


def wants_of(binary: Elf, system: LinuxSystem) -> Wants:
    by_target, target = _known.setdefault(binary, {}), system.target._replace(layout="", promised=())
    if target not in by_target:
        by_target[target] = _sorted(binary, system)
    return by_target[target]


def _sorted(binary: Elf, system: LinuxSystem) -> Wants:
    promised = {name for name in binary.version_needs if system.stock(name)}
    of_python, of_others = [], []
    for reference in [r for r in binary.undefined if r.library not in promised]:
        if reference.version:
            of_others.append(reference)
        elif belongs_to_python(system.target, reference.name):
            of_python.append(reference)
        elif not ((home := system.home_of(reference.name, ())) and system.is_promised(home)):
            of_others.append(reference)
    return Wants(
        frozenset(reference.name for reference in of_python),
        frozenset(reference.name for reference in of_python if reference.lazy),
        of_others,
        frozenset(reference.name for reference in of_others if not reference.version),
    )
