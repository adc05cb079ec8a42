"""This module works out what a wheel's binaries need of a machine, whatever the wheel's tags say."""

from __future__ import annotations

from collections.abc import Sequence

from wheelcheck.binary.base import Binary
from wheelcheck.binary.link_kind import LinkKind
from wheelcheck.loader.blame import installed_copy
from wheelcheck.loader.faults import FaultKind
from wheelcheck.loader.start import system_of
from wheelcheck.loader.trace import Trace
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Floor, Requires
from wheelcheck.rules.gpu import gpu_code
from wheelcheck.systems import python_abi
from wheelcheck.systems.base import Supplied, System
from wheelcheck.systems.names import leaf
from wheelcheck.target.platforms import FIRST_MACOS_ON_ARM, LINUX, MACOS, WINDOWS


def requires_of(machines: Sequence[Machine], traces: Sequence[Trace]) -> Requires:
    """Return the needs of one wheel over all its targets. There is a trace for each machine."""
    systems = [system_of(machine) for machine in machines]
    drivers = set()
    assumed = set()
    cpu_level = 1
    python_minor = 0
    incomplete = False
    for system, trace in zip(systems, traces, strict=True):
        machine = system.machine
        for name in _libraries_from_outside(machine, trace):
            if system.is_a("driver", name):
                drivers.add(name)
            elif system.assumed(name) and not system.system_library(name):
                assumed.add(name)
        cpu_level = max(cpu_level, _cpu_level(machine, trace))
        python_minor = max(python_minor, _oldest_python_minor(system) or 0)
        incomplete = incomplete or _lacks_a_library(machine, trace)
    return Requires(
        floors=_floors(systems),
        incomplete=incomplete,
        python=f"3.{python_minor}" if python_minor else None,
        cpu=f"x86-64-v{cpu_level}" if cpu_level > 1 else None,
        gpu=gpu_code(machines),
        drivers=tuple(sorted(drivers)),
        assumed=tuple(sorted(assumed)),
    )


def _lacks_a_library(machine: Machine, trace: Trace) -> bool:
    """Tell whether a library that a repair would vendor is missing. Its own floor may be higher than the wheel's."""
    # On Windows and musl the floor is not read from the binaries.
    if machine.target.platform is WINDOWS or machine.target.family == "musllinux":
        return False
    for load in trace.loads:
        for fault in load.faults:
            is_own_need = machine.is_own(fault.importer or load.request.caller)
            if fault.kind is FaultKind.ABSENT and is_own_need and not installed_copy(machine, fault):
                return True
    return False


def _loadable_binaries(machine: Machine) -> list[Binary]:
    return [binary for binary in map(machine.binary, machine.own_binaries) if binary and binary.loadable]


def _libraries_from_outside(machine: Machine, trace: Trace) -> set[str]:
    """Return the libraries that the wheel cannot load without, and that no distribution installs."""
    names: set[str] = set()
    for binary in _loadable_binaries(machine):
        names.update(entry.library for entry in binary.imports if entry.kind == LinkKind.IMPORT)
    # The loads add what its Python code opens, and what the libraries of its dependencies need in turn.
    for load in trace.loads:
        is_own_load = machine.is_own(load.request.caller) or machine.is_own(load.root)
        if is_own_load and not load.request.caught:
            names.update(link.name for link in load.links if link.kind == LinkKind.IMPORT)
            if isinstance(load.root, Supplied):
                names.add(load.root.name)
    return {machine.files.fold(name) for name in names if not machine.files.named(leaf(name))}


def _floors(systems: Sequence[System]) -> tuple[Floor, ...]:
    """Return the highest floor of each system that the wheel has binaries for."""
    implied = []
    binding = []
    for system in systems:
        binaries = _loadable_binaries(system.machine)
        if not binaries:
            continue
        floor = system.floor(binaries)
        target = system.target
        # No Mac with that processor is older, so this does not raise the floor of a universal2 wheel.
        if target.platform is MACOS and target.arch == "arm64" and floor.version <= FIRST_MACOS_ON_ARM:
            implied.append(floor)
        else:
            binding.append(floor)
    # Of the floors with one name, the last one stays.
    by_name = {floor.name: floor for floor in implied + sorted(binding)}
    return tuple(by_name.values())


def _cpu_level(machine: Machine, trace: Trace) -> int:
    if machine.target.platform is not LINUX:
        return 1
    from wheelcheck.rules.hardware import binaries_above_baseline

    return max((binary.cpu_level for binary in binaries_above_baseline(machine, trace).values()), default=1)


def _oldest_python_minor(system: System) -> int | None:
    """Return the minor version of the oldest Python that the extension modules load in, or None if there are none.

    It is never below the tag's, because the headers change more than the symbols show.
    """
    target = system.target
    extensions = _extension_modules(system.machine)
    if not extensions:
        return None
    builds = target.promised or (target.build,)
    if not target.stable_abi:
        return builds[0].minor

    imported: set[str] = set()
    for binary in extensions:
        imported.update(system.imported_names(binary))
    from_python = frozenset(name for name in imported if python_abi.belongs_to_python(target, name))
    exporter = python_abi.FORWARDER if target.platform is WINDOWS else target.platform.name
    for build in builds:
        if not python_abi.lacking(exporter, build, from_python):
            return build.minor
    return builds[0].minor


def _extension_modules(machine: Machine) -> list[Binary]:
    modules = []
    for file in machine.own_binaries:
        binary = machine.binary(file)
        if binary and binary.loadable and binary.is_module(file.basename.partition(".")[0]):
            modules.append(binary)
    return modules
