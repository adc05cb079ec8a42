"""Which loads of a scenario say something about the wheel, and which were only tries."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wheelcheck.loader.faults import Kind
from wheelcheck.loader.trace import Load
from wheelcheck.machine.distribution import File
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf


class Occasion(NamedTuple):
    optional: bool
    """The module that was imported may be meant for another platform."""
    speculative: str
    """The function that was called although nothing shows that users call it, if any."""
    small: bool
    """The wheel has so little code that each function is likely part of its purpose."""


def those_that_count(system: System, loads: Sequence[Load], occasion: Occasion) -> list[Load]:
    def survived(load: Load) -> bool:
        return bool(load.failure and load.request.guarded)

    succeeded = [load for load in loads if not survived(load)]
    cured = {*(load.root for load in succeeded if load.root), *map(_stem, succeeded)}
    return [
        load
        for load in loads
        if not (survived(load) and (load.root or _stem(load)) in cured)
        and not any(system.is_spare_build(fault.library) for fault in load.faults)
        and (_found_counts if load.root else _absent_counts)(system, load, occasion)
    ]


def _stem(load: Load) -> str:
    return leaf(load.root.name if load.root else load.request.name).lower().partition(".")[0].removeprefix("lib")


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
    if request.guarded:
        # A guarded load of a library that is not shipped is a feature test.
        return shipped and not occasion.speculative and not system.is_a("runtime", name)
    if not occasion.speculative:
        return not occasion.optional or shipped or for_this_platform
    if shipped:
        return not occasion.speculative.startswith("_")
    in_package = bool(files.in_site(request.name)) and files.is_folder(files.paths.dirname(request.name))
    return for_this_platform and (not machine.own_binaries or (in_package and occasion.small))
