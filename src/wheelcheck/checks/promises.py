"""This module checks what a publisher promises of a release with `--gpu`, `--max-size` and `--expect`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from wheelcheck.context.builds import parse_identifier, serves
from wheelcheck.errors import UsageError
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Build, Finding, Port, PythonTag
from wheelcheck.options import Policy
from wheelcheck.quantities import parse_size, sized
from wheelcheck.rules.gpu import missing_gpu_code
from wheelcheck.target.platforms import LINUX, WINDOWS


class Promises:
    """The promises of one policy. Making this object raises for one that cannot be parsed."""

    def __init__(self, policy: Policy) -> None:
        self._gpus = sorted({_capability(name) for name in policy.gpu})
        self._max_size = None
        if policy.max_size is not None:
            self._max_size = parse_size(str(policy.max_size), "--max-size ")
        self._expected: dict[str, tuple[PythonTag, Port]] = {}
        for text in policy.expect:
            if not text.split():
                raise UsageError("--expect names no build; did the command that lists them fail?")
            self._expected |= {name: parse_identifier(name) for name in text.split()}

    def broken_by_code(self, machines: Sequence[Machine]) -> Iterator[Finding]:
        """Yield a finding for each promised GPU that the wheel has no code for."""
        # CUDA exists on no other system.
        capable = [machine for machine in machines if machine.target.platform in (LINUX, WINDOWS)]
        if capable or not machines:
            yield from missing_gpu_code(capable, self._gpus)

    def broken_by_size(self, wheel: WheelDistribution) -> Iterator[Finding]:
        """Yield a finding if the wheel is larger than promised."""
        size = wheel.archive.source.size
        if self._max_size is None or size <= self._max_size:
            return
        members = sorted(wheel.wheel.members.values(), key=lambda member: -member.packed_size)
        largest = [f"{member.name} ({sized(member.packed_size)})" for member in members[:3]]
        yield Finding(
            code="too-large",
            severity="error",
            message=f"the wheel is larger than {sized(self._max_size)} (--max-size)",
            hint="strip its binaries, leave out what users do not need, or raise the limit",
            details=(
                ("size", f"{wheel.filename} has {size:,} bytes, {size - self._max_size:,} too many"),
                ("largest", ", ".join(largest)),
            ),
        )

    def missing_from(self, wheels: Sequence[WheelDistribution]) -> Iterator[Finding]:
        """Yield a finding for each expected build that none of these wheels serves."""
        # A pure wheel installs anywhere, so beside others it would hide every build that failed.
        built = [wheel for wheel in wheels if not wheel.wheel.pure] or wheels
        for name, (python, port) in self._expected.items():
            if not any(serves(wheel, python, port) for wheel in built):
                yield Finding(
                    code="missing-wheel",
                    severity="error",
                    message=f"no wheel serves {name}",
                    hint="see why its build left no wheel here, or take it out of --expect",
                    library=name,
                    build=Build("", "", (python,), (port,)),
                )


def _capability(name: str) -> int:
    """Return the compute capability of a GPU as a number, such as 90 for "sm_90a" or "9.0"."""
    match = re.fullmatch(r"(?:sm_?)?([2-9]|[1-9]\d)\.?(\d)[af]?", name.strip().lower())
    if not match:
        raise UsageError(f"--gpu {name} is not a GPU such as sm_90 (compute capability 9.0)")
    return int(match[1] + match[2])
