"""Which loads of a scenario say something about the wheel, and which were only tries."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.faults import Fault, Kind, Vain
from wheelcheck.loader.trace import Load
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf

_OF_PYTHON_CODE = (Kind.NO_MODULE, Kind.NO_FUNCTION, Kind.NO_FOLDER, Kind.NOT_FOUND)


class Occasion(NamedTuple):
    optional: bool = False
    """The module that was imported may be meant for another platform."""
    speculative: str = ""
    """The function that was called although nothing shows that users call it, if any."""
    demanded: bool = False
    has_extensions: bool = False
    only_way_in: bool = False
    """Supposing that no other code loads any of the wheel's libraries."""


class Tries:
    """The loads of an optional module that the package has shown to be only tries."""

    def __init__(self, machine: Machine, reached: Set[File]) -> None:
        """`reached` grows as the scenarios run."""
        self._files, self._reached = machine.files, reached
        self._tolerated: set[tuple[object, str]] = set()
        """Where a sure import asks the system for a library that is absent, and lives without it."""

    def without(self, loads: Sequence[Load], occasion: Occasion) -> Sequence[Load]:
        if occasion.optional:
            return [load for load in loads if not (self._place(load) in self._tolerated or self._is_second_try(load))]
        if not occasion.speculative:
            self._tolerated.update(filter(None, (self._place(load) for load in loads if load.request.guarded)))
        return loads

    def _place(self, load: Load) -> tuple[object, str] | None:
        external = not load.root and self._files.in_site(load.request.name) is None
        return (load.request.source, load.request.name) if external else None

    def _is_second_try(self, load: Load) -> bool:
        """A load that only may fail, of a library that the package is known to load elsewhere."""
        doubtful = not load.root and (load.guard or any(fault.doubts for fault in load.faults))
        return bool(doubtful) and not self._reached.isdisjoint(self._files.named(leaf(load.request.name)))


class LastResorts:
    """Failures that say something only if nothing else is seen to load one of the wheel's libraries."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._failures: list[tuple[Load, str]] = []
        self.some_use_loads = False

    def add_caught(self, loads: Sequence[Load], occasion: Occasion) -> None:
        counted = those_that_count(self._system, loads, occasion._replace(only_way_in=True))
        self._failures += ((load, "") for load in counted if load.request.guarded)

    def add_use(self, use: str, loads: Sequence[Load]) -> None:
        """Its caller may have prepared the search, so only a library that the package lacks counts."""
        machine = self._system.machine
        self.some_use_loads |= any(isinstance(load.root, File) and machine.is_own(load.root) for load in loads)
        counted = those_that_count(self._system, loads, Occasion(speculative=f"_{use}", only_way_in=True))
        self._failures += ((load, use) for load in counted if not load.root and _is_in_package(machine, load))

    def that_count(self, counted: Sequence[Load]) -> Iterator[Load]:
        machine = self._system.machine
        shipped = {_stem_of(file.name) for file in machine.own_binaries if machine.binary(file)}
        for load, use in self._failures:
            # A library that is there under another suffix was not left out by design.
            is_optional = shipped and _stem(load) not in shipped
            if load not in counted and (use or not self.some_use_loads):
                yield doubted(load, f"call {use}" if use else "need it") if is_optional else load


def doubted(load: Load, what: str) -> Load:
    return load._replace(guard=load.guard | {Doubt(f"whether users {what}")})


def may_be_optional(machine: Machine, load: Load) -> bool:
    """Whether it asks for something that is nowhere installed, which a feature for other machines would do too."""
    absent = load.root is None and any(fault.fatal for fault in load.faults)
    return absent and not load.guard and not machine.installed_as(leaf(load.request.name))


def _is_in_package(machine: Machine, load: Load) -> bool:
    return bool(machine.files.in_site(load.request.name)) and machine.is_own(load.request.caller)


def those_that_count(system: System, loads: Sequence[Load], occasion: Occasion) -> list[Load]:
    def survived(load: Load) -> bool:
        return bool(load.failure and load.request.guarded)

    def is_shipped(load: Load) -> bool:
        return isinstance(load.root, File) and system.machine.is_own(load.root)

    if occasion.speculative[:1].isalpha() and any(is_shipped(load) and load.links for load in loads):
        # Users must call the function that loads the wheel's own library.
        occasion = occasion._replace(speculative="")
    succeeded = [load for load in loads if not survived(load)]
    roots, stems = {load.root for load in succeeded}, set(map(_stem, succeeded))
    installed = {_stem(load) for load in succeeded if isinstance(load.root, File)}

    def is_cured(load: Load) -> bool:
        """The system's copy makes up for a library that is absent, and not for one that is there and fails."""
        replaced = (load.root in roots or _stem(load) in installed) if load.root else _stem(load) in stems
        return survived(load) and replaced

    def is_likely(load: Load) -> bool:
        return is_shipped(load) or not any(doubt.unlikely for doubt in load.guard)

    needed = (load for load in loads if not any(system.is_spare_build(fault.library) for fault in load.faults))
    return [load for load in needed if not is_cured(load) and is_likely(load) and _counts(system, load, occasion)]


def _stem(load: Load) -> str:
    return _stem_of(load.root.name if load.root else load.request.name)


def _stem_of(path: str) -> str:
    return leaf(path).lower().partition(".")[0].removeprefix("lib")


def _counts(system: System, load: Load, occasion: Occasion) -> bool:
    if load.faults and load.faults[0].kind in _OF_PYTHON_CODE:
        return not load.request.guarded and _python_fault_counts(system, load, load.faults[0], occasion)
    return (_found_counts if load.root else _absent_counts)(system, load, occasion)


def _python_fault_counts(system: System, load: Load, fault: Fault, occasion: Occasion) -> bool:
    machine, caller = system.machine, load.request.caller
    sure = not (occasion.optional or occasion.speculative)
    if caller and caller.name.endswith((".pth", ".start")):
        return False
    if fault.kind is Kind.NO_MODULE:
        # Where it is there under another Python's suffix, that is the cause.
        start = fault.library.replace(".", "/") + "."
        misnamed = any(f.relative.startswith(start) and machine.is_for_other_python(f) for f in machine.own_binaries)
        # A wheel that is built for a platform, and has no extension, may have lost its only one.
        only_one = fault.library.rpartition(".")[2].startswith("_") and not occasion.has_extensions
        expected = sure or (only_one and not machine.target.portable and machine.is_own(caller))
        return expected and (caller is not None or occasion.demanded) and (machine.target.portable or not misnamed)
    if fault.kind is not Kind.NOT_FOUND or fault.detail is Vain.UNKNOWN_PATH:
        return not occasion.speculative
    within = machine.files.in_site(fault.library) is not None
    is_public = occasion.only_way_in or not occasion.speculative.startswith("_")
    return sure or (within and not machine.own_binaries and is_public)


def _found_counts(system: System, load: Load, occasion: Occasion) -> bool:
    machine = system.machine
    shipped = isinstance(load.root, File) and machine.is_own(load.root)
    unreachable = any(f.kind is Kind.ABSENT and machine.files.named(leaf(f.library)) for f in load.faults)
    # The caller of a private function may have prepared the search.
    return not occasion.speculative or (shipped and not (occasion.speculative.startswith("_") and unreachable))


def _absent_counts(system: System, load: Load, occasion: Occasion) -> bool:
    machine, files, request = system.machine, system.machine.files, load.request
    name, suffix = leaf(request.name), machine.target.platform.library_suffix
    copies = files.named(name) or files.named(name + suffix)
    shipped = any(request.caller and copy.owner.name == request.caller.owner.name for copy in copies)
    for_this_platform = suffix in name.lower() and not any(fault.link == "lookup" for fault in load.faults)
    in_package = _is_in_package(machine, load)
    emptied = not (machine.own_binaries or machine.target.portable)
    alone = occasion.only_way_in and bool(machine.own_binaries or not machine.target.portable)
    if request.guarded:
        # A guarded load of a library that is not shipped is a feature test, unless it is the wheel's only way in.
        wanted = shipped and not occasion.speculative and not system.is_a("runtime", name)
        return wanted or (alone and in_package and for_this_platform)
    if not occasion.speculative:
        return not occasion.optional or shipped or (for_this_platform and (in_package or not machine.target.portable))
    if shipped:
        return not occasion.speculative.startswith("_") or (alone and in_package)
    beside_others = in_package and files.is_folder(files.paths.dirname(request.name))
    return for_this_platform and (emptied or beside_others or (alone and in_package))
