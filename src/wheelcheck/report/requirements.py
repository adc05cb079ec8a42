"""This module says in one line what wheels need of a machine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from wheelcheck.binary.cuda import GpuCode
from wheelcheck.model import Floor, Requires

_MAX_NAMES = 3


def describe_requirements(all_requires: Sequence[Requires]) -> str:
    """Return what these wheels need between them, such as "glibc 2.17 to 2.28, x86-64-v3, libcuda.so.1"."""
    floors: set[Floor] = set()
    cpu_levels = []
    gpu_code: set[GpuCode] = set()
    libraries: set[str] = set()
    for requires in all_requires:
        floors.update(requires.floors)
        if requires.cpu:
            cpu_levels.append(requires.cpu)
        gpu_code.update(map(GpuCode.parse, requires.gpu))
        libraries.update(requires.drivers, requires.assumed)

    parts = []
    for _, floors_of_one_system in groupby(sorted(floors), key=lambda floor: floor.name):
        parts.append(_version_range(list(floors_of_one_system)))
    if parts and any(requires.incomplete for requires in all_requires):
        parts[-1] += " without its missing libraries, which may need more"
    if cpu_levels:
        parts.append(max(cpu_levels))
    parts += _gpu_lists(sorted(gpu_code))
    parts += sorted(libraries)[:_MAX_NAMES]
    if len(libraries) > _MAX_NAMES:
        parts.append(f"{len(libraries) - _MAX_NAMES} more")
    return ", ".join(filter(None, parts))


def _version_range(floors: Sequence[Floor]) -> str:
    """Return the range of one system's sorted floors, such as "glibc 2.17 to 2.28"."""
    known = [floor for floor in floors if floor.version] or floors
    if len(known) == 1:
        return str(known[0])
    return f"{known[0]} to {known[-1].number}"


def _gpu_lists(code: Sequence[GpuCode]) -> Iterator[str]:
    """Yield a short list for machine code and one for PTX, such as "sm_80/86/90a"."""
    for _, of_one_kind in groupby(code, key=lambda part: part.ptx):
        first, *rest = of_one_kind
        numbers = [f"{part.capability}{part.suffix}" for part in rest]
        yield "/".join([str(first), *numbers])
