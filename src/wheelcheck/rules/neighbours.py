"""Runtimes that do no harm alone, and harm the packages that share their process."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from wheelcheck.binary.pe import PortableExecutable
from wheelcheck.loader.trace import How, Trace
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding
from wheelcheck.rules.phrases import dotted
from wheelcheck.systems.names import is_openmp
from wheelcheck.target.platforms import MACOS

_CONSTEXPR_MUTEX = (14, 40)
"""Code from this toolset on crashes in std::mutex on any earlier msvcp140.dll."""
_CRASH = "a crash in std::mutex, in another package, depending on the order of imports"


def check(machine: Machine, trace: Trace, loading: Sequence[Finding]) -> Iterator[Finding]:
    """`loading` is what has been found already, and is not said again."""
    in_python = (load for load in trace.loads if load.request.how in (How.IMPORT, How.LIBRARY))
    providers = (provider for load in in_python for provider in (load.root, *(link.provider for link in load.links)))
    loaded = [provider for provider in dict.fromkeys(providers) if isinstance(provider, File)]
    told = {finding.code for finding in loading}
    if "old-runtime" not in told:
        yield from _old_runtime(machine, loaded)
    if "duplicate-runtime" not in told:
        yield from _second_openmp(machine, loaded)


def _release(runtime: PortableExecutable) -> tuple[int, ...]:
    """Empty if unknown. Linkers other than Microsoft's write 14.0 or less, which says nothing of the runtime."""
    return runtime.version[:2] or (runtime.linker if runtime.linker > (14, 0) else ())


def _old_runtime(machine: Machine, loaded: list[File]) -> Iterator[Finding]:
    for file in loaded:
        binary = machine.binary(file) if machine.is_own(file) and file.basename.lower() == "msvcp140.dll" else None
        if isinstance(binary, PortableExecutable) and () < (version := _release(binary)) < _CONSTEXPR_MUTEX:
            yield Finding(
                code="old-runtime",
                severity="warning",
                message=f"{file.name} is version {dotted(version)}, and is loaded under its plain name,"
                " so every package that is imported later gets it too",
                hint=f"ship it under a unique name, or ship version {dotted(_CONSTEXPR_MUTEX)} or later",
                binary=file.name,
                library=file.basename,
                provider=str(file.owner),
                involves=(file.owner.name,),
                details=(("users see", _CRASH),),
            )


def _companions(machine: Machine) -> list[Distribution]:
    """What is installed without being required, as by `--with`, and so is there to be imported too."""
    required = {name for other in machine.distributions for name in other.metadata.required_names}
    return [] if machine.setup.host else [d for d in machine.setup.dependencies if d.name not in required]


def _second_openmp(machine: Machine, loaded: list[File]) -> Iterator[Finding]:
    runtimes = [file for file in loaded if is_openmp(file.basename)]
    named = machine.target.platform.binary_names.search
    for companion in _companions(machine) if runtimes else ():
        runtimes += (f for f in companion.files if named(f.name) and is_openmp(f.basename) and machine.binary(f))
    for second in runtimes[1:]:
        first = runtimes[0]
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
