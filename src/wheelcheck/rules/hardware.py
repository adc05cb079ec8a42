"""This module finds the ELF binaries that load, but not on every processor or kernel that the tag promises."""

from __future__ import annotations

import re
from collections.abc import Iterator

from wheelcheck.binary.elf import Elf
from wheelcheck.loader.trace import Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding, SymptomDetail
from wheelcheck.rules.loads import files_loaded_by, loads_in_use
from wheelcheck.rules.phrases import and_others

_INSTRUCTIONS_BY_LEVEL = {2: "SSE4.2", 3: "AVX2", 4: "AVX-512"}
_NAMED_FOR_A_PROCESSOR = re.compile(
    r"(?i)avx|sse\d|[-_]fma|bmi2|64[-_]v[234]|(has|broad)well|(sky|ice|alder)lake|zen\d"
)
"""A build with such a name is one of several, and other code chooses the one that suits the processor."""


def check(machine: Machine, trace: Trace) -> Iterator[Finding]:
    users_see = "ELF load command alignment not page-aligned, or a crash"
    yield from check_page_size(machine, machine.target.processor.largest_page, users_see)
    yield from _check_cpu_level(machine, trace)


def check_page_size(machine: Machine, largest_page: int, users_see: str) -> Iterator[Finding]:
    """Report the binaries that cannot be mapped with pages of `largest_page` bytes."""
    page_sizes = {}
    for file, binary in _loadable_binaries(machine).items():
        # A file that fits no page at all is refused, and reported as that.
        if 0 < binary.page_size < largest_page:
            page_sizes[file.name] = binary.page_size
    if not page_sizes:
        return
    names = sorted(page_sizes, key=lambda name: page_sizes[name])
    kibibytes = page_sizes[names[0]] // 1024
    yield Finding(
        code="page-size",
        severity="warning",
        message=f"{and_others(names, 'loads', 'load')} only on kernels with pages of up to {kibibytes}K",
        hint=f"link with -Wl,-z,max-page-size={largest_page}, and pass --page-size {largest_page} to an old patchelf",
        binary=names[0],
        affects=tuple(sorted(names)),
        details=(SymptomDetail("users see", users_see),),
    )


def binaries_above_baseline(machine: Machine, trace: Trace) -> dict[File, Elf]:
    """Return the binaries that need more than x86-64-v1, and that are loaded whatever the processor is."""
    loaded = set(files_loaded_by(loads_in_use(trace)))
    binaries = {}
    for file, binary in _loadable_binaries(machine).items():
        if binary.cpu_level > 1 and file in loaded and not _NAMED_FOR_A_PROCESSOR.search(file.name):
            binaries[file] = binary
    return binaries


def _check_cpu_level(machine: Machine, trace: Trace) -> Iterator[Finding]:
    binaries = binaries_above_baseline(machine, trace)
    if not binaries:
        return
    level = max(binary.cpu_level for binary in binaries.values())
    at_that_level = [file for file, binary in binaries.items() if binary.cpu_level == level]
    first = at_that_level[0]
    # glibc refuses a binary that is marked with its level. Any other runs until it meets such an instruction.
    is_marked = binaries[first].level_needed == level
    users_see = "CPU ISA level is lower than required" if is_marked else "Illegal instruction"
    subject = and_others([file.name for file in at_that_level], "needs", "need")
    processor = f"x86-64-v{level} ({_INSTRUCTIONS_BY_LEVEL[level]})"
    yield Finding(
        code="needs-cpu-feature",
        severity="warning",
        message=f"{subject} {processor}, which {machine.target.tag} does not promise",
        hint="build without -march=native, or test the processor before such code runs",
        binary=first.name,
        affects=tuple(sorted(file.name for file in binaries)),
        details=(SymptomDetail("users see", users_see),),
    )


def _loadable_binaries(machine: Machine) -> dict[File, Elf]:
    binaries = {}
    for file in machine.own_binaries:
        binary = machine.binary(file)
        if isinstance(binary, Elf) and binary.loadable:
            binaries[file] = binary
    return binaries
