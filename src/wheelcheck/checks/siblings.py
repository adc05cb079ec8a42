"""This module finds clashes between siblings, which are wheels of one call that do not require each other.

Say that a, b and c each ship a zlib.dll, and that the copies of b and c are the same file. Then a is replayed once with
b imported first, and the finding adds "likewise c". Siblings that differ in nothing that a wheel could notice are one
kind, so the number of replays grows with the wheels, and not with their pairs.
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
from wheelcheck.loader.trace import LoadKind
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
"""Up to this many siblings are replayed one by one, since grouping them would cost as much."""


_Libraries = Mapping[str, Mapping[File, bool]]
"""This maps a `_library_key` to a sibling's copies of that library, and each copy to whether the sibling loads it."""


class _Neighbourhood:
    """The wheels of a call that one target installs, indexed by what they could clash over."""

    def __init__(self, wheels: Sequence[WheelDistribution], target: Target) -> None:
        self._target = target
        self.position: dict[Distribution, int] = {}
        self.files_by_path: dict[tuple[str, str], list[File]] = {}
        self.wheels_by_library: dict[str, list[Distribution]] = {}
        self._setups: dict[Distribution, Setup | None] = {}
        self._libraries: dict[Distribution, _Libraries] = {}
        installable = installable_on(target)
        for position, wheel in enumerate(wheels):
            if not installable.rank(wheel.wheel.tags):
                continue
            self.position[wheel] = position
            for file in wheel.files:
                self.files_by_path.setdefault(_install_path(file), []).append(file)
            for key in {_library_key(file.basename) for file in _library_files(wheel, target)}:
                self.wheels_by_library.setdefault(key, []).append(wheel)

    def setup(self, resources: Resources, batch: Batch, sibling: Distribution) -> Setup | None:
        """Resolve a sibling's dependencies. Return None if it cannot be installed, which its own report says."""
        if sibling not in self._setups:
            try:
                self._setups[sibling] = resources.setup(sibling, self._target, batch.wheels)
            except WheelcheckError:
                self._setups[sibling] = None
        return self._setups[sibling]

    def libraries(self, resources: Resources, setup: Setup) -> _Libraries:
        """Return the libraries that a sibling ships or loads."""
        sibling = setup.subject
        if sibling in self._libraries:
            return self._libraries[sibling]
        is_loaded = dict.fromkeys(_library_files(sibling, self._target), False)
        examination = resources.examine(setup, first=_modules_to_import(self._target, sibling))
        for load in examination.trace.loads:
            if load.request.how is LoadKind.DORMANT or load.failure:
                continue
            for provider in [load.root] + [link.provider for link in load.links]:
                if isinstance(provider, File):
                    is_loaded[provider] = True
        libraries: dict[str, dict[File, bool]] = {}
        for file, loaded in is_loaded.items():
            libraries.setdefault(_library_key(file.basename), {})[file] = loaded
        self._libraries[sibling] = libraries
        return libraries


_NEIGHBOURHOODS: WeakKeyDictionary[Batch, dict[Target, _Neighbourhood]] = WeakKeyDictionary()


def _neighbourhood(batch: Batch, target: Target) -> _Neighbourhood:
    """Return the index of the batch for this target, which all of its wheels share."""
    by_target = _NEIGHBOURHOODS.setdefault(batch, {})
    if target not in by_target:
        by_target[target] = _Neighbourhood(batch.wheels, target)
    return by_target[target]


def sibling_clashes(resources: Resources, batch: Batch, examination: Examination) -> Iterator[Finding]:
    """Yield what goes wrong when another wheel of the call is imported first. Its own report has the other order."""
    machine = examination.machine
    installed = {distribution.name for distribution in machine.distributions}
    if all(sibling.name in installed for sibling in batch.wheels):
        return
    known = {identity(finding.code, finding.library, finding.binary) for finding in examination.findings}
    for sibling, *alike in _kinds_of_sibling(resources, batch, examination):
        further = [dependency for dependency in sibling.dependencies if dependency.name not in installed]
        setup = machine.setup._replace(dependencies=(*machine.setup.dependencies, *further, sibling.subject))
        together = resources.examine(setup, first=_modules_to_import(machine.target, sibling.subject))
        when = f"{sibling.subject} is installed too, and imported first"
        if alike:
            when += f"; likewise {some_of([str(other.subject) for other in alike])}"
        for finding in together.findings:
            is_new = identity(finding.code, finding.library, finding.binary) not in known
            if finding.code in _CLASHES and not finding.owner and is_new:
                yield replace(finding, details=(*finding.details, ("when", when)))


def _kinds_of_sibling(resources: Resources, batch: Batch, examination: Examination) -> list[list[Setup]]:
    """Return the siblings that could clash with the subject, grouped by what it could notice of them."""
    machine = examination.machine
    neighbourhood = _neighbourhood(batch, machine.target)
    view = _View(examination)

    # Find the wheels that share a library's name or a path with the subject. For each, keep the files of the subject
    # that it would overwrite, and whether it would do so with the same content.
    overwritten: dict[Distribution, set[tuple[File, bool]]] = {}
    for key in view.keys:
        for wheel in neighbourhood.wheels_by_library.get(key, ()):
            overwritten[wheel] = set()
    for ours in machine.subject.files:
        for theirs in neighbourhood.files_by_path.get(_install_path(ours), ()):
            is_same = _checksum(theirs) == _checksum(ours)
            overwritten.setdefault(theirs.owner, set()).add((ours, is_same))

    # The subject's own examination has covered the wheels that it requires.
    installed = {distribution.name for distribution in machine.distributions}
    setups = []
    for wheel in sorted(overwritten, key=lambda wheel: neighbourhood.position[wheel]):
        if wheel.name not in installed:
            setup = neighbourhood.setup(resources, batch, wheel)
            if setup:
                setups.append(setup)
    if len(setups) <= FEW:
        return [[setup] for setup in setups]

    kinds: dict[Hashable, list[Setup]] = {}
    for setup in setups:
        kind = frozenset(overwritten[setup.subject]), view.fingerprint(neighbourhood.libraries(resources, setup))
        kinds.setdefault(kind, []).append(setup)
    return list(kinds.values())


class _View:
    """What one wheel could notice of another's libraries."""

    def __init__(self, examination: Examination) -> None:
        machine = examination.machine
        self._machine = machine
        self._copies = set(_library_files(machine.subject, machine.target))
        self.keys = {_library_key(file.basename) for file in self._copies}
        """The keys of the libraries that the wheel ships or links to."""
        importers = []
        for load in examination.trace.loads:
            for link in load.links:
                self.keys.add(_library_key(link.name))
                importers.append(link.importer)
                if isinstance(link.provider, File):
                    self._copies.add(link.provider)
        self._checksums = set(map(_checksum, self._copies))

        self._wanted_symbols: dict[str, tuple[str, ...]] = {}
        for importer in dict.fromkeys(importers):
            binary = machine.binary(importer)
            if binary is None:
                continue
            for entry in binary.imports:
                key = _library_key(entry.library)
                self._wanted_symbols[key] = self._wanted_symbols.get(key, ()) + entry.symbols

    def fingerprint(self, libraries: _Libraries) -> Hashable:
        """Return a value that is equal for two siblings if the wheel cannot tell their libraries apart."""
        noticed = set()
        for key in self.keys & libraries.keys():
            for file, is_loaded in libraries[key].items():
                is_our_file = file in self._copies
                has_our_content = _checksum(file) in self._checksums
                noticed.add((file.basename.lower(), is_loaded, is_our_file, has_our_content, self._traits(file, key)))
        return frozenset(noticed)

    def _traits(self, file: File, key: str) -> Hashable:
        """Return what decides whether the wheel's binaries work with this copy of a library."""
        binary = self._machine.binary(file)
        if binary is None:
            return None
        if isinstance(binary, PortableExecutable):
            return binary.lacks(self._wanted_symbols.get(key, ())), binary.version, binary.linker
        # Elsewhere a symbol need not be bound to one library.
        return binary.export_names


def _library_key(name: str) -> str:
    """Return a key that is equal for libraries that could clash. All OpenMP runtimes do, whatever their names."""
    return "OpenMP" if is_openmp(name) else leaf(name).lower()


def _install_path(file: File) -> tuple[str, str]:
    return file.scheme, file.relative.lower()


def _checksum(file: File) -> Hashable:
    """Return a value that is equal for files with the same content, without reading them."""
    if isinstance(file.content, Member):
        return file.size, file.content.crc
    return file


def _library_files(distribution: Distribution, target: Target) -> list[File]:
    """Return the libraries, judged by name so that no binary is read. A plain .so may be a module, and counts."""
    modules = tuple(suffix for suffix in target.extension_suffixes if suffix != ".so")
    return [file for file in binaries_of(distribution, target.platform) if not file.name.endswith(modules)]


def _modules_to_import(target: Target, distribution: Distribution) -> list[str]:
    """Return the modules that bring its libraries in: its top-level packages and modules, and its extension modules."""
    names = []
    for file in distribution.files:
        if file.scheme != "site":
            continue
        stem, dot, suffix = file.relative.partition(".")
        name = stem.removesuffix("/__init__")
        is_top_level = suffix == "py" and name.isidentifier()
        is_extension = dot + suffix in target.extension_suffixes
        if is_top_level or is_extension:
            names.append(name.replace("/", "."))
    return sorted(names)
