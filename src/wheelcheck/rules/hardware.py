"""Binaries that load, but not on every processor or kernel that the tag promises."""

from __future__ import annotations

import re
from collections.abc import Iterator

from wheelcheck.binary.elf import Elf
from wheelcheck.loader.trace import How, Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding, SymptomDetail
from wheelcheck.rules.phrases import and_others

_INSTRUCTIONS = {2: "SSE4.2", 3: "AVX2", 4: "AVX-512"}
_ONE_OF_SEVERAL = re.compile(r"(?i)avx|sse\d|[-_]fma|bmi2|64[-_]v[234]|(has|broad)well|(sky|ice|alder)lake|zen\d")
"""A build that is named for its processor is there to be chosen by other code."""


def check(machine: Machine, trace: Trace) -> Iterator[Finding]:
    yield from page_size(
        machine, machine.target.processor.largest_page, "ELF load command alignment not page-aligned, or a crash"
    )
    yield from _cpu_level(machine, demanding(machine, trace))


def _binaries(machine: Machine) -> dict[File, Elf]:
    return {file: b for file in machine.own_binaries if isinstance(b := machine.binary(file), Elf) and b.loadable}


def demanding(machine: Machine, trace: Trace) -> dict[File, Elf]:
    """The binaries that need more than the baseline, but for those that are loaded only where the processor suits."""
    counted_loads = (load for load in trace.loads if load.request.how is not How.DORMANT or load.root in trace.products)
    used = {file for load in counted_loads for file in (load.root, *(link.provider for link in load.links))}
    above = ((file, binary) for file, binary in _binaries(machine).items() if binary.cpu_level > 1)
    return {file: binary for file, binary in above if file in used and not _ONE_OF_SEVERAL.search(file.name)}


def page_size(machine: Machine, largest: int, users_see: str) -> Iterator[Finding]:
    """Reports the binaries that cannot be mapped with pages of `largest` bytes."""
    binaries = _binaries(machine)
    # A file that fits no page at all is refused, and reported as that.
    unfit = sorted((f for f, b in binaries.items() if 0 < b.page_size < largest), key=lambda f: binaries[f].page_size)
    if unfit:
        subject = and_others([file.name for file in unfit], "loads", "load")
        yield Finding(
            code="page-size",
            severity="warning",
            message=f"{subject} only on kernels with pages of up to {binaries[unfit[0]].page_size >> 10}K",
            hint=f"link with -Wl,-z,max-page-size={largest}, and pass --page-size {largest} to an old patchelf",
            binary=unfit[0].name,
            affects=tuple(sorted(file.name for file in unfit)),
            details=(SymptomDetail("users see", users_see),),
        )


def _cpu_level(machine: Machine, binaries: dict[File, Elf]) -> Iterator[Finding]:
    levels = {file: binary.cpu_level for file, binary in binaries.items()}
    if files := sorted(levels, key=lambda file: -levels[file]):
        level = levels[files[0]]
        subject = and_others([file.name for file in files if levels[file] == level], "needs", "need")
        marked = binaries[files[0]].level_needed == level
        yield Finding(
            code="needs-cpu-feature",
            severity="warning",
            message=f"{subject} x86-64-v{level} ({_INSTRUCTIONS[level]}), which {machine.target.tag} does not promise",
            hint="build without -march=native, or test the processor before such code runs",
            binary=files[0].name,
            affects=tuple(sorted(file.name for file in files)),
            details=(
                SymptomDetail("users see", "CPU ISA level is lower than required" if marked else "Illegal instruction"),
            ),
        )
