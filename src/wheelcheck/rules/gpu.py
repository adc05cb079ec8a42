"""The CUDA code that a wheel holds, and the GPUs that it leaves out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from wheelcheck.binary.cuda import GpuCode
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding, SymptomDetail
from wheelcheck.quantities import counted


def _code_by_file(machines: Sequence[Machine]) -> dict[str, tuple[str, ...]]:
    binaries = ((file, machine.binary(file)) for machine in machines for file in machine.own_binaries)
    return {file.name: binary.gpu_code for file, binary in binaries if binary and binary.loadable and binary.gpu_code}


def gpu_code(machines: Sequence[Machine]) -> tuple[str, ...]:
    return _in_order(part for code in _code_by_file(machines).values() for part in code)


def _in_order(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names), key=GpuCode.parse))


def missing_gpu_code(machines: Sequence[Machine], capabilities: Iterable[int]) -> Iterator[Finding]:
    """One finding for each GPU that some of the wheel's CUDA code, or all of it, does not run on."""
    for capability in capabilities:
        code = _code_by_file(machines)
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
        SymptomDetail("users see", "CUDA error: no kernel image is available for execution on the device"),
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
