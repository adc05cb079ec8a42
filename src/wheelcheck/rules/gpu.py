"""This module lists the CUDA code that a wheel holds, and finds the GPUs that it leaves out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from wheelcheck.binary.cuda import GpuCode
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding, SymptomDetail
from wheelcheck.quantities import counted


def gpu_code(machines: Sequence[Machine]) -> tuple[str, ...]:
    """Return the names of all the CUDA code in the wheel, such as "sm_80" and "compute_90"."""
    return _merged(_code_by_binary(machines).values())


def missing_gpu_code(machines: Sequence[Machine], capabilities: Iterable[int]) -> Iterator[Finding]:
    """Yield a finding for each GPU that some of the wheel's CUDA code, or all of it, does not run on."""
    for capability in capabilities:
        code_by_binary = _code_by_binary(machines)
        lacking = {}
        for binary, code in code_by_binary.items():
            if not any(GpuCode.parse(name).runs_on(capability) for name in code):
                lacking[binary] = code
        if lacking or not code_by_binary:
            yield _finding(capability, lacking, binaries_with_code=len(code_by_binary))


def _code_by_binary(machines: Sequence[Machine]) -> dict[str, tuple[str, ...]]:
    code = {}
    for machine in machines:
        for file in machine.own_binaries:
            binary = machine.binary(file)
            if binary and binary.loadable and binary.gpu_code:
                code[file.name] = binary.gpu_code
    return code


def _merged(code_of_binaries: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    names: set[str] = set()
    for code in code_of_binaries:
        names.update(code)
    return tuple(sorted(names, key=GpuCode.parse))


def _finding(capability: int, lacking: Mapping[str, tuple[str, ...]], *, binaries_with_code: int) -> Finding:
    """Return the finding for one GPU. `lacking` maps each binary that does not run on it to the code that it has."""
    gpu = f"sm_{capability}"
    binaries = tuple(lacking)
    nothing_runs = len(binaries) == binaries_with_code
    if not binaries_with_code:
        message = f"the wheel holds no CUDA code, for {gpu} or any other GPU"
    elif nothing_runs:
        message = f"no CUDA code of the wheel runs on {gpu}"
    else:
        message = f"no code for {gpu} in {len(binaries)} of the {counted(binaries_with_code, 'binary')} with CUDA code"

    details: tuple[tuple[str, str], ...] = ()
    if binaries:
        where = binaries[0] if len(binaries) == 1 else counted(len(binaries), "binary")
        details = (
            SymptomDetail("users see", "CUDA error: no kernel image is available for execution on the device"),
            ("built for", f"{', '.join(_merged(lacking.values()))} ({where})"),
        )
    return Finding(
        code="missing-gpu-code",
        severity="error" if nothing_runs else "warning",
        message=message,
        hint=f"build with nvcc -gencode arch=compute_{capability},code={gpu}, or with PTX for an earlier GPU",
        binary=binaries[0] if binaries else None,
        library=gpu,
        affects=binaries,
        details=details,
    )
