"""This module finds C++ and OpenMP runtimes that work alone, and harm other packages in the same process."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from wheelcheck.binary.pe import PortableExecutable
from wheelcheck.loader.trace import LoadKind, Trace
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding, SymptomDetail
from wheelcheck.rules.loads import files_loaded_by
from wheelcheck.rules.phrases import dotted
from wheelcheck.systems.names import is_openmp
from wheelcheck.systems.windows import CONSTEXPR_MUTEX, is_too_old_for, runtime_release
from wheelcheck.target.platforms import MACOS

_MSVCP = "msvcp140.dll"
_CRASH = "a crash in std::mutex, in another package, depending on the order of imports"


def check(machine: Machine, trace: Trace, load_findings: Sequence[Finding]) -> Iterator[Finding]:
    """Yield the findings about runtimes, except those whose code is among `load_findings` already."""
    loads_in_python = [load for load in trace.loads if load.request.how in (LoadKind.IMPORT, LoadKind.LIBRARY)]
    loaded = files_loaded_by(loads_in_python)
    reported = {finding.code for finding in load_findings}
    if "old-runtime" not in reported:
        yield from _own_old_runtime(machine, loaded)
        yield from _others_old_runtime(machine, loaded)
    if "duplicate-runtime" not in reported:
        yield from _second_openmp(machine, loaded)


def _own_old_runtime(machine: Machine, loaded: list[File]) -> Iterator[Finding]:
    """Find an old C++ runtime that the wheel loads, and that would serve every package imported after it."""
    for file in loaded:
        if not machine.is_own(file) or file.basename.lower() != _MSVCP:
            continue
        binary = machine.binary(file)
        if not isinstance(binary, PortableExecutable):
            continue
        version = runtime_release(binary)
        if version and version < CONSTEXPR_MUTEX:
            yield Finding(
                code="old-runtime",
                severity="warning",
                message=f"{file.name} is version {dotted(version)}, and is loaded under its plain name,"
                " so every package that is imported later gets it too",
                hint=f"ship it under a unique name, or ship version {dotted(CONSTEXPR_MUTEX)} or later",
                binary=file.name,
                library=file.basename,
                provider=str(file.owner),
                involves=(file.owner.name,),
                details=(SymptomDetail("users see", _CRASH),),
            )


def _others_old_runtime(machine: Machine, loaded: list[File]) -> Iterator[Finding]:
    """Find an old C++ runtime of another package, which serves this wheel if that package is imported first.

    An installed Redistributable does not help, because a loaded DLL wins over any search.
    """
    for copy in machine.files.named(_MSVCP):
        runtime = machine.binary(copy)
        if machine.is_own(copy) or not isinstance(runtime, PortableExecutable):
            continue
        victims = [file.name for file in loaded if machine.is_own(file) and _crashes_on(machine, file, runtime)]
        if victims:
            yield Finding(
                code="old-runtime",
                severity="warning",
                message=f"{copy.name} ({copy.owner}) is version {dotted(runtime_release(runtime))}, and if that package"
                f" is imported first, it serves {victims[0]}, which needs {dotted(CONSTEXPR_MUTEX)} or later",
                hint="ship the runtime under a unique name, as `wheelcheck repair` does without --assume vcredist",
                binary=victims[0],
                library=copy.basename,
                provider=str(copy.owner),
                involves=(copy.owner.name,),
                affects=tuple(sorted(victims)),
                details=(
                    SymptomDetail("users see", "a crash in std::mutex, or: DLL initialization routine failed (1114)"),
                ),
            )
            return


def _crashes_on(machine: Machine, file: File, runtime: PortableExecutable) -> bool:
    binary = machine.binary(file)
    if not isinstance(binary, PortableExecutable) or not is_too_old_for(runtime, binary):
        return False
    return any(entry.library.lower() == _MSVCP for entry in binary.imports)


def _unrequired_distributions(machine: Machine) -> list[Distribution]:
    """Return what is installed without being required, as by `--with`, and so is there to be imported too."""
    # A real environment holds much that is never imported together.
    if machine.setup.host:
        return []
    required: set[str] = set()
    for distribution in machine.distributions:
        required.update(distribution.metadata.required_names)
    return [dependency for dependency in machine.setup.dependencies if dependency.name not in required]


def _second_openmp(machine: Machine, loaded: list[File]) -> Iterator[Finding]:
    """Find an OpenMP runtime of another distribution than that of the first one to be loaded."""
    runtimes = [file for file in loaded if is_openmp(file.basename)]
    if not runtimes:
        return
    binary_names = machine.target.platform.binary_names
    for distribution in _unrequired_distributions(machine):
        for file in distribution.files:
            if binary_names.search(file.name) and is_openmp(file.basename) and machine.binary(file):
                runtimes.append(file)
    first = runtimes[0]
    for second in runtimes[1:]:
        # Only dyld loads two libraries of one name side by side.
        distinct = machine.target.platform is MACOS or first.basename.lower() != second.basename.lower()
        if distinct and first.owner is not second.owner:
            other = first if machine.is_own(second) else second
            yield Finding(
                code="duplicate-runtime",
                severity="warning",
                message=f"two OpenMP runtimes load into one process: {first.name} ({first.owner})"
                f" and {second.name} ({second.owner})",
                hint="use builds of the two that share one runtime, or import them in separate processes",
                binary=first.name,
                library=second.basename,
                provider=str(other.owner),
                involves=(first.owner.name, second.owner.name),
            )
            return
