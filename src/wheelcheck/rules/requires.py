"""What a wheel's binaries need of a machine, and the GPUs that they leave out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from wheelcheck.binary.base import Binary
from wheelcheck.binary.cuda import GpuCode
from wheelcheck.binary.elf import Elf
from wheelcheck.binary.macho import MachO
from wheelcheck.loader.start import system_of
from wheelcheck.loader.trace import Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding, Floor, Requires, counted
from wheelcheck.platforms import MACOS, WINDOWS
from wheelcheck.rules import hardware
from wheelcheck.systems import python_abi
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.names import leaf

_FIRST_MACOS_ON_ARM = (11, 0)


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
    minor = max(filter(None, map(_oldest_python, machines)), default=None)
    return Requires(
        floors=_floors(machines),
        python=f"3.{minor}" if minor else None,
        cpu=f"x86-64-v{level}" if level > 1 else None,
        gpu=_in_order(name for machine in machines for _, binary in _code(machine) for name in binary.gpu_code),
        drivers=tuple(sorted(drivers)),
        assumed=tuple(sorted(assumed)),
    )


def _code(machine: Machine) -> Iterator[tuple[File, Binary]]:
    binaries = ((file, machine.binary(file)) for file in machine.own_binaries)
    return ((file, binary) for file, binary in binaries if binary and binary.loadable)


def _outside(machine: Machine, trace: Trace) -> set[str]:
    """The libraries that it cannot load without, and that no distribution installs."""
    names = {entry.library for _, binary in _code(machine) for entry in binary.imports if entry.kind == "import"}
    for load in trace.loads:
        ours = machine.is_own(load.request.caller) or (isinstance(load.root, File) and machine.is_own(load.root))
        if ours and not load.request.guarded:
            names.update(link.name for link in load.links if link.kind == "import")
            names.update([load.root.name] if isinstance(load.root, Supplied) else ())
    return {machine.files.fold(name) for name in names if not machine.files.named(leaf(name))}


def _floors(machines: Sequence[Machine]) -> tuple[Floor, ...]:
    floors = [(machine.target, _floor(machine)) for machine in machines if any(_code(machine))]
    # No Mac with that processor is older, so it does not raise the floor of a universal2 wheel.
    implied = [f for t, f in floors if t.platform is MACOS and t.arch == "arm64" and f.version <= _FIRST_MACOS_ON_ARM]
    binding = [floor for _, floor in floors if floor not in implied]
    return tuple({floor.name: floor for floor in (*implied, *sorted(binding))}.values())


def _floor(machine: Machine) -> Floor:
    target, binaries = machine.target, [binary for _, binary in _code(machine)]
    if target.platform is WINDOWS:
        return Floor("Windows", (int(WINDOWS.release),))
    if target.platform is MACOS:
        from wheelcheck.systems.macos import oldest_macos

        return Floor("macOS", max((oldest_macos(b) or () for b in binaries if isinstance(b, MachO)), default=()))
    if target.family == "musllinux":
        # musl has no symbol versions, so its binaries do not say.
        return Floor("musl", target.floor or ())
    from wheelcheck.systems.linux import oldest_glibc

    minor = oldest_glibc(target.machine, [binary for binary in binaries if isinstance(binary, Elf)])
    return Floor("glibc", (2, minor) if minor else ())


def _cpu_level(machine: Machine, trace: Trace) -> int:
    """A binary that is loaded only where the processor suits it does not count."""
    demanding = {finding.binary for finding in hardware.check(machine, trace) if finding.code == "needs-cpu-feature"}
    return max((b.cpu_level for file, b in _code(machine) if file.name in demanding and isinstance(b, Elf)), default=1)


def _oldest_python(machine: Machine) -> int | None:
    """The minor version. It is never below the tag's: headers change more than the symbols show."""
    target = machine.target
    extensions = [binary for file, binary in _code(machine) if binary.is_module(file.basename.partition(".")[0])]
    if not extensions:
        return None
    builds = target.promised or (target.build,)
    if not target.stable_abi:
        return builds[0].minor
    names = frozenset(n for binary in extensions for n in _wanted(binary) if python_abi.belongs_to_python(target, n))
    source = python_abi.FORWARDER if target.platform is WINDOWS else target.platform.name
    return next((build for build in builds if not python_abi.lacking(source, build, names)), builds[0]).minor


def _wanted(binary: Binary) -> Iterable[str]:
    if isinstance(binary, Elf):
        return (reference.name for reference in binary.undefined)
    if isinstance(binary, MachO):
        return (name.removeprefix("_") for name in binary.flat_symbols)
    return (name for entry in binary.imports for name in entry.symbols)


def _in_order(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names), key=GpuCode.parse))


def missing_gpu_code(machines: Sequence[Machine], capabilities: Iterable[int]) -> Iterator[Finding]:
    """One finding for each GPU that some of the wheel's CUDA code, or all of it, does not run on."""
    for capability in capabilities:
        code = {file.name: b.gpu_code for machine in machines for file, b in _code(machine) if b.gpu_code}
        lacking = [name for name in code if not any(GpuCode.parse(part).runs_on(capability) for part in code[name])]
        if lacking or not code:
            yield _missing(capability, lacking, _in_order(part for name in lacking for part in code[name]), len(code))


def _missing(capability: int, lacking: list[str], held: tuple[str, ...], of: int) -> Finding:
    gpu, everywhere = f"sm_{capability}", len(lacking) == of
    if not of:
        message = f"the wheel holds no CUDA code, for {gpu} or any other GPU"
    elif everywhere:
        message = f"no CUDA code of the wheel runs on {gpu}"
    else:
        message = f"no code for {gpu} in {len(lacking)} of the {counted(of, 'binary')} with CUDA code"
    details = (
        ("users see", "CUDA error: no kernel image is available for execution on the device"),
        ("built for", f"{', '.join(held)} ({lacking[0] if len(lacking) == 1 else counted(len(lacking), 'binary')})"),
    )
    return Finding(
        code="missing-gpu-code",
        severity="error" if everywhere else "warning",
        message=message,
        hint=f"build with nvcc -gencode arch=compute_{capability},code={gpu}, or with PTX for an earlier GPU",
        binary=next(iter(lacking), None),
        library=gpu,
        affects=tuple(lacking),
        details=details if of else (),
    )
