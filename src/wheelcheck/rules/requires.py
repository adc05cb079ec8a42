"""What a wheel's binaries need of a machine, and the GPUs that they leave out."""

from __future__ import annotations

import re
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
from wheelcheck.systems.base import Supplied, System
from wheelcheck.systems.names import leaf

_FIRST_MACOS_ON_ARM = (11, 0)
_GLIBC = re.compile(r"GLIBC_2\.(\d{1,4})(\.\d+)*")


def requires_of(machines: Sequence[Machine], traces: Iterable[Trace] = ()) -> Requires:
    """With each machine's trace, it also counts what Python code loads, and what is needed through dependencies."""
    systems = [system_of(machine) for machine in machines]
    reached = dict(zip(machines, traces, strict=False))
    drivers, assumed = set[str](), set[str]()
    for system in systems:
        for name in _outside(system, reached.get(system.machine)):
            if system.is_a("driver", name):
                drivers.add(name)
            elif system.assumed(name) and not system.stock(name):
                assumed.add(name)
    binaries = [binary for machine in machines for _, binary in _code(machine)]
    level = max((binary.cpu_level for binary in binaries if isinstance(binary, Elf)), default=1)
    return Requires(
        floors=_floors(systems),
        python=_python(machines),
        cpu=f"x86-64-v{level}" if level > 1 else None,
        gpu=_in_order(name for binary in binaries for name in binary.gpu_code),
        drivers=tuple(sorted(drivers)),
        assumed=tuple(sorted(assumed)),
    )


def _code(machine: Machine) -> Iterator[tuple[File, Binary]]:
    binaries = ((file, machine.binary(file)) for file in machine.own_binaries)
    return ((file, binary) for file, binary in binaries if binary and binary.loadable)


def _outside(system: System, trace: Trace | None) -> set[str]:
    """The libraries that it cannot load without, and that no distribution installs."""
    machine = system.machine
    names = {entry.library for _, binary in _code(machine) for entry in binary.imports if entry.kind == "import"}
    for load in trace.loads if trace else ():
        ours = machine.is_own(load.request.caller) or (isinstance(load.root, File) and machine.is_own(load.root))
        if ours and not load.request.guarded:
            names.update(link.name for link in load.links if link.kind == "import")
            names.update([load.root.name] if isinstance(load.root, Supplied) else ())
    return {machine.files.fold(name) for name in names if not machine.files.named(leaf(name))}


def _floors(systems: Sequence[System]) -> tuple[Floor, ...]:
    floors = [(system.target, _floor(system)) for system in systems if any(_code(system.machine))]
    # No Mac with that processor is older, so it does not raise the floor of a universal2 wheel.
    implied = [f for t, f in floors if t.platform is MACOS and t.arch == "arm64" and f.version <= _FIRST_MACOS_ON_ARM]
    binding = [floor for _, floor in floors if floor not in implied]
    return tuple({floor.name: floor for floor in (*implied, *sorted(binding))}.values())


def _floor(system: System) -> Floor:
    target, binaries = system.target, [binary for _, binary in _code(system.machine)]
    if target.platform is WINDOWS:
        return Floor("Windows", (int(WINDOWS.release),))
    if target.platform is MACOS:
        return Floor("macOS", max((b.minimum_os or () for b in binaries if isinstance(b, MachO)), default=()))
    if target.family == "musllinux":
        # musl has no symbol versions, so its binaries do not say.
        return Floor("musl", target.floor or ())
    needs = (need for binary in binaries if isinstance(binary, Elf) for need in binary.version_needs.items())
    versions = {v for library, names in needs if not system.machine.files.named(library) for v in names}
    return Floor("glibc", _glibc(target.machine, versions))


def _glibc(machine: str, versions: set[str]) -> tuple[int, ...]:
    """That of the newest symbol, or of the oldest manylinux policy whose other libraries are new enough."""
    from wheelcheck.systems.linux import Manylinux, policy_floors

    minors = [int(match[1]) for version in versions if (match := _GLIBC.fullmatch(version))]
    others, floors = [version for version in versions if not _GLIBC.fullmatch(version)], policy_floors(machine)
    if others:
        minors.append(next((floor for floor in floors if not Manylinux(machine, floor).beyond(others)), floors[-1]))
    return (2, max(minors)) if minors else ()


def _python(machines: Sequence[Machine]) -> str | None:
    tied = (machine.target for machine in machines if any(_is_extension(*pair) for pair in _code(machine)))
    minors = [min((build.minor for build in target.promised), default=target.python[1]) for target in tied]
    return f"3.{max(minors)}" if minors else None


def _is_extension(file: File, binary: Binary) -> bool:
    return binary.is_module(file.basename.partition(".")[0])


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
