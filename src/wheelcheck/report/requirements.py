"""What wheels need of a machine, in a line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from wheelcheck.binary.cuda import GpuCode
from wheelcheck.model import Floor, Requires

_MAX_NAMES = 3


def needs(all_requires: Sequence[Requires]) -> str:
    """What these wheels need between them, such as "glibc 2.17 to 2.28, x86-64-v3, libcuda.so.1"."""
    floors = sorted({floor for requires in all_requires for floor in requires.floors})
    gpu = sorted({GpuCode.parse(name) for requires in all_requires for name in requires.gpu})
    libraries = sorted({name for requires in all_requires for name in (*requires.drivers, *requires.assumed)})
    more = f"{len(libraries) - _MAX_NAMES} more" if libraries[_MAX_NAMES:] else ""
    systems = [_span(list(alike)) for _, alike in groupby(floors, key=lambda floor: floor.name)]
    if systems and any(requires.incomplete for requires in all_requires):
        systems[-1] += " without its missing libraries, which may need more"
    parts = (
        *systems,
        max((requires.cpu or "" for requires in all_requires), default=""),
        *_gpu_lists(gpu),
        *libraries[:_MAX_NAMES],
        more,
    )
    return ", ".join(filter(None, parts))


def _span(floors: Sequence[Floor]) -> str:
    known = [floor for floor in floors if floor.version] or floors
    return f"{known[0]} to {known[-1].number}" if known[1:] else str(known[0])


def _gpu_lists(code: Sequence[GpuCode]) -> Iterator[str]:
    """Such as "sm_80/86/90a"."""
    for _, alike in groupby(code, key=lambda part: part.ptx):
        first, *rest = alike
        yield "/".join((str(first), *(f"{part.capability}{part.suffix}" for part in rest)))
