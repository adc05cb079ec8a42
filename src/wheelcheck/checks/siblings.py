"""Clashes between wheels that are audited together, and do not require each other.

Each wheel is replayed once beside each kind of neighbour: siblings that differ in nothing that it could notice are
one kind. So the number of replays grows with the wheels, and not with their pairs.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from wheelcheck.binary.pe import PortableExecutable
from wheelcheck.context.baseline import identity
from wheelcheck.context.batch import Batch
from wheelcheck.context.resources import Resources
from wheelcheck.errors import WheelcheckError
from wheelcheck.loader.trace import How
from wheelcheck.machine.distribution import Distribution, File, WheelDistribution
from wheelcheck.machine.machine import Setup, binaries_of
from wheelcheck.model import Finding
from wheelcheck.quantities import some_of
from wheelcheck.rules import Examination
from wheelcheck.systems.names import is_openmp, leaf
from wheelcheck.target.installable import installable_on
from wheelcheck.target.target import Target
from wheelcheck.wheelfile.zip_format import Member

_CLASHES = (
    "name-collision",
    "duplicate-runtime",
    "duplicate-library",
    "missing-symbol",
    "old-runtime",
    "file-conflict",
)
FEW = 3
"""So many siblings are replayed one by one, since grouping them would cost as much."""


_Holding = Mapping[str, Mapping[File, bool]]
"""A sibling's libraries by `_key`: each copy, and whether importing the sibling loads it."""


class _Neighbourhood:
    """The wheels of a call that one target installs, by what they could clash over."""

    def __init__(self, wheels: Sequence[WheelDistribution], target: Target) -> None:
        installable = installable_on(target)
        self._target = target
        self.order: dict[Distribution, int] = {w: n for n, w in enumerate(wheels) if installable.rank(w.wheel.tags)}
        self.at_path: dict[tuple[str, str], list[File]] = {}
        self.with_library: dict[str, list[Distribution]] = {}
        self._setups: dict[Distribution, Setup | None] = {}
        self._holdings: dict[Distribution, _Holding] = {}
        for wheel in self.order:
            for file in wheel.files:
                self.at_path.setdefault(_place(file), []).append(file)
            for key in {_key(file.basename) for file in _libraries(wheel, target)}:
                self.with_library.setdefault(key, []).append(wheel)

    def setup(self, resources: Resources, batch: Batch, sibling: Distribution) -> Setup | None:
        """None if it cannot be installed, which its own report says."""
        if sibling not in self._setups:
            try:
                self._setups[sibling] = resources.setup(sibling, self._target, batch.wheels)
            except WheelcheckError:
                self._setups[sibling] = None
        return self._setups[sibling]

    def holding(self, resources: Resources, setup: Setup) -> _Holding:
        sibling = setup.subject
        if sibling not in self._holdings:
            loads = resources.examine(setup, first=_imports(self._target, sibling)).trace.loads
            made = (load for load in loads if load.request.how is not How.DORMANT and not load.failure)
            loaded = (p for load in made for p in (load.root, *(link.provider for link in load.links)))
            files = dict.fromkeys(_libraries(sibling, self._target), False)
            libraries: dict[str, dict[File, bool]] = {}
            for file, is_loaded in (files | {p: True for p in loaded if isinstance(p, File)}).items():
                libraries.setdefault(_key(file.basename), {})[file] = is_loaded
            self._holdings[sibling] = libraries
        return self._holdings[sibling]


_NEIGHBOURHOODS: WeakKeyDictionary[Batch, dict[Target, _Neighbourhood]] = WeakKeyDictionary()


def sibling_clashes(resources: Resources, batch: Batch, examination: Examination) -> Iterator[Finding]:
    """What goes wrong when another wheel of this call is imported first. That wheel's report has the other order."""
    machine, setup = examination.machine, examination.machine.setup
    installed = {distribution.name for distribution in machine.distributions}
    if all(sibling.name in installed for sibling in batch.wheels):
        return
    known = {identity(f.code, f.library, f.binary) for f in examination.findings}
    for first, *alike in _kinds(resources, batch, examination):
        both = (*setup.dependencies, *(d for d in first.dependencies if d.name not in installed), first.subject)
        together = resources.examine(setup._replace(dependencies=both), first=_imports(machine.target, first.subject))
        when = f"{first.subject} is installed too, and imported first"
        if alike:
            when += f"; likewise {some_of([str(other.subject) for other in alike])}"
        for finding in together.findings:
            is_new = identity(finding.code, finding.library, finding.binary) not in known
            if finding.code in _CLASHES and not finding.owner and is_new:
                yield replace(finding, details=(*finding.details, ("when", when)))


def _kinds(resources: Resources, batch: Batch, examination: Examination) -> list[list[Setup]]:
    """The siblings that share a path or a library's name with the subject, grouped by what it could notice of them."""
    machine, known = examination.machine, _NEIGHBOURHOODS.setdefault(batch, {})
    if machine.target not in known:
        known[machine.target] = _Neighbourhood(batch.wheels, machine.target)
    near, view = known[machine.target], _View(examination)
    overlaps: dict[Distribution, set[Hashable]] = {
        w: set() for key in view.keys for w in near.with_library.get(key, ())
    }
    for ours in machine.subject.files:
        for theirs in near.at_path.get(_place(ours), ()):
            overlaps.setdefault(theirs.owner, set()).add((ours, _checksum(theirs) == _checksum(ours)))
    installed = {distribution.name for distribution in machine.distributions}
    strangers = sorted((wheel for wheel in overlaps if wheel.name not in installed), key=near.order.__getitem__)
    setups = [setup for wheel in strangers if (setup := near.setup(resources, batch, wheel))]
    if len(setups) <= FEW:
        return [[setup] for setup in setups]
    kinds: dict[Hashable, list[Setup]] = {}
    for setup in setups:
        kind = frozenset(overlaps[setup.subject]), view.of(near.holding(resources, setup))
        kinds.setdefault(kind, []).append(setup)
    return list(kinds.values())


class _View:
    """What one wheel could notice of another's libraries."""

    def __init__(self, examination: Examination) -> None:
        self._machine = machine = examination.machine
        links = [link for load in examination.trace.loads for link in load.links]
        own = _libraries(machine.subject, machine.target)
        self.keys = {_key(link.name) for link in links} | {_key(file.basename) for file in own}
        self._copies = {*own, *(link.provider for link in links if isinstance(link.provider, File))}
        self._checksums = set(map(_checksum, self._copies))
        self._wanted: dict[str, tuple[str, ...]] = {}
        for importer in dict.fromkeys(link.importer for link in links):
            for entry in binary.imports if (binary := machine.binary(importer)) else ():
                self._wanted[_key(entry.library)] = self._wanted.get(_key(entry.library), ()) + entry.symbols

    def of(self, holding: _Holding) -> Hashable:
        shared = ((key, *entry) for key in self.keys & holding.keys() for entry in holding[key].items())
        return frozenset((loaded, self._identity(file), self._traits(file, key)) for key, file, loaded in shared)

    def _identity(self, file: File) -> Hashable:
        return file.basename.lower(), file in self._copies, _checksum(file) in self._checksums

    def _traits(self, file: File, key: str) -> Hashable:
        binary = self._machine.binary(file)
        if isinstance(binary, PortableExecutable):
            return binary.lacks(self._wanted.get(key, ())), binary.version, binary.linker
        # Elsewhere a symbol need not be bound to one library.
        return binary and binary.export_names


def _key(name: str) -> str:
    return "OpenMP" if is_openmp(name) else leaf(name).lower()


def _place(file: File) -> tuple[str, str]:
    return file.scheme, file.relative.lower()


def _checksum(file: File) -> Hashable:
    return (file.size, file.content.crc) if isinstance(file.content, Member) else file


def _libraries(distribution: Distribution, target: Target) -> list[File]:
    """By name alone, so that no other wheel's binaries are read. A plain .so may be either, and counts."""
    modules = tuple(suffix for suffix in target.extension_suffixes if suffix != ".so")
    return [file for file in binaries_of(distribution, target.platform) if not file.name.endswith(modules)]


def _imports(target: Target, distribution: Distribution) -> list[str]:
    """What brings its libraries in: its top-level packages and modules, and its extension modules."""
    names = []
    for file in distribution.files:
        stem, dot, suffix = file.relative.partition(".")
        name = stem.removesuffix("/__init__")
        if file.scheme == "site" and (
            (suffix == "py" and name.isidentifier()) or dot + suffix in target.extension_suffixes
        ):
            names.append(name.replace("/", "."))
    return sorted(names)
