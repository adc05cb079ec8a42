"""What a wheel's binaries need of a machine."""

from __future__ import annotations

from collections.abc import Sequence

from wheelcheck.binary.base import Binary
from wheelcheck.loader.blame import installed_copy
from wheelcheck.loader.faults import Kind
from wheelcheck.loader.start import system_of
from wheelcheck.loader.trace import Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Floor, Requires
from wheelcheck.rules.gpu import gpu_code
from wheelcheck.systems import python_abi
from wheelcheck.systems.base import Supplied, System
from wheelcheck.systems.names import leaf
from wheelcheck.target.platforms import FIRST_MACOS_ON_ARM, LINUX, MACOS, WINDOWS


def requires_of(machines: Sequence[Machine], traces: Sequence[Trace]) -> Requires:
    systems = [system_of(machine) for machine in machines]
    drivers, assumed = set[str](), set[str]()
    for system, trace in zip(systems, traces, strict=True):
        for name in _outside(system.machine, trace):
            if system.is_a("driver", name):
                drivers.add(name)
            elif system.assumed(name) and not system.stock(name):
                assumed.add(name)
    level = max(map(_cpu_level, machines, traces), default=1)
    minor = max(filter(None, map(_oldest_python, systems)), default=None)
    return Requires(
        floors=_floors(systems),
        incomplete=any(map(_lacks_a_library, machines, traces)),
        python=f"3.{minor}" if minor else None,
        cpu=f"x86-64-v{level}" if level > 1 else None,
        gpu=gpu_code(machines),
        drivers=tuple(sorted(drivers)),
        assumed=tuple(sorted(assumed)),
    )


def _lacks_a_library(machine: Machine, trace: Trace) -> bool:
    """Tells whether a library that a repair would vendor is missing. Its own floor may be higher than the wheel's."""
    # On Windows and musl the floor is not read from the binaries.
    if machine.target.platform is WINDOWS or machine.target.family == "musllinux":
        return False
    for load in trace.loads:
        for fault in load.faults:
            is_own_need = machine.is_own(fault.importer or load.request.caller)
            if fault.kind is Kind.ABSENT and is_own_need and not installed_copy(machine, fault):
                return True
    return False


def _code(machine: Machine) -> list[Binary]:
    return [binary for binary in map(machine.binary, machine.own_binaries) if binary and binary.loadable]


def _outside(machine: Machine, trace: Trace) -> set[str]:
    """The libraries that it cannot load without, and that no distribution installs."""
    names = {entry.library for binary in _code(machine) for entry in binary.imports if entry.kind == "import"}
    for load in trace.loads:
        ours = machine.is_own(load.request.caller) or (isinstance(load.root, File) and machine.is_own(load.root))
        if ours and not load.request.caught:
            names.update(link.name for link in load.links if link.kind == "import")
            names.update([load.root.name] if isinstance(load.root, Supplied) else ())
    return {machine.files.fold(name) for name in names if not machine.files.named(leaf(name))}


def _floors(systems: Sequence[System]) -> tuple[Floor, ...]:
    floors = [(system.target, system.floor(code)) for system in systems if (code := _code(system.machine))]
    # No Mac with that processor is older, so it does not raise the floor of a universal2 wheel.
    implied = [f for t, f in floors if t.platform is MACOS and t.arch == "arm64" and f.version <= FIRST_MACOS_ON_ARM]
    binding = [floor for _, floor in floors if floor not in implied]
    return tuple({floor.name: floor for floor in (*implied, *sorted(binding))}.values())


def _cpu_level(machine: Machine, trace: Trace) -> int:
    if machine.target.platform is not LINUX:
        return 1
    from wheelcheck.rules.hardware import demanding

    return max((binary.cpu_level for binary in demanding(machine, trace).values()), default=1)


def _oldest_python(system: System) -> int | None:
    """The minor version. It is never below the tag's: headers change more than the symbols show."""
    machine, target = system.machine, system.target
    named = ((file.basename.partition(".")[0], machine.binary(file)) for file in machine.own_binaries)
    extensions = [binary for name, binary in named if binary and binary.loadable and binary.is_module(name)]
    if not extensions:
        return None
    builds = target.promised or (target.build,)
    if not target.stable_abi:
        return builds[0].minor
    imported = (name for binary in extensions for name in system.imported_names(binary))
    names = frozenset(name for name in imported if python_abi.belongs_to_python(target, name))
    source = python_abi.FORWARDER if target.platform is WINDOWS else target.platform.name
    return next((build for build in builds if not python_abi.lacking(source, build, names)), builds[0]).minor
