"""Install a wheel in a real, scrubbed venv and load every binary. The only code that runs a wheel's own."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from wheelcheck.checks.acceptance import Acceptance
from wheelcheck.checks.borrowed import Borrowing
from wheelcheck.context.batch import Targets, open_batch
from wheelcheck.context.policy import Gate
from wheelcheck.context.resources import Resources
from wheelcheck.context.targets import portable_targets, targets_of
from wheelcheck.context.verdicts import conclude, each, gated, unmodelled
from wheelcheck.errors import InputError
from wheelcheck.host.real import RealPython
from wheelcheck.host.venv import Attempt, Venv, split_command
from wheelcheck.loader.start import system_of
from wheelcheck.loader.trace import How
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.model import Finding, Report, Run, TargetReport
from wheelcheck.options import Environment, Policy, StrPath
from wheelcheck.options.verify import VerifyOptions
from wheelcheck.progress import Progress
from wheelcheck.quantities import some_of
from wheelcheck.rules import Examination
from wheelcheck.rules.other_python import on_other_python
from wheelcheck.target.platforms import DESKTOPS
from wheelcheck.target.target import PythonBuild, Target

_SECONDS_FOR_A_LOAD = 60


def verify(
    targets: Targets,
    environment: Environment | None = None,
    policy: Policy | None = None,
    *,
    python: StrPath | None = None,
    wine: str | None = None,
    timeout: float | None = None,
    run: Sequence[str] = (),
    progress: Progress | None = None,
) -> Report:
    """Load each wheel's binaries for real, each in a process of its own, and compare with the audit.

    `python` is the interpreter to use; a `python.exe` on another system runs under `wine`. The commands of `run`
    come after the loads. `timeout` is for each load and command; by default a load has 60 s, and a command no limit.
    """
    commands = VerifyOptions(run=run).run
    for command in commands:
        split_command(command)
    real = RealPython(Path(python) if python else None, wine)
    gate = Gate(policy or Policy())
    with Resources(environment, progress, whole_downloads=True) as resources:
        interpreter = real.description
        batch = open_batch(resources, targets, python=interpreter.python)

        def work(path: str, wheel: WheelDistribution) -> TargetReport:
            candidates = [t._replace(layout="venv") for t in targets_of(resources, wheel, interpreter.python)]
            if not candidates and commands and wheel.wheel.pure:
                # A pure wheel has no binaries to load, and its tests may well load those of this machine.
                candidates = list(portable_targets(resources, wheel, [interpreter.platform_tag], interpreter.python))
            if not candidates:
                return unmodelled(gate, path, wheel, Acceptance(wheel, (), resources.facts, hashes=True).findings())
            if not wheel.wheel.pure and all(target.platform not in DESKTOPS for target in candidates):
                findings = [*Acceptance(wheel, (), resources.facts, hashes=True).findings(), _embedded(candidates[0])]
                skipped = TargetReport(path=path, ok=True, skipped=True, findings=tuple(findings))
                return gated(gate, wheel.name, skipped)
            if (target := next(filter(interpreter.runs, candidates), None)) is None:
                have = f"{interpreter.implementation} {PythonBuild(interpreter.python[1], interpreter.free_threaded)}"
                have += f" for {interpreter.sys_platform} {interpreter.machine}{' with musl' * interpreter.musl}"
                raise InputError(path, f"cannot be installed on {have}; name a Python that fits with --python")
            acceptance = Acceptance(wheel, [target], resources.facts, hashes=True)
            examination = resources.examine(resources.setup(wheel, target, batch.wheels))
            findings = [*examination.findings, *acceptance.findings()]
            if elsewhere := on_other_python(examination, resources.examine):
                findings += elsewhere.findings
            report = conclude(gate, path, [examination.machine], findings, [examination.trace])
            runs = _run_all(resources, real, examination, commands, timeout)
            return replace(report, runs=runs, ok=report.ok and all(run.loaded is not False for run in runs))

        return each(resources, gate, batch.subjects, work)


def _embedded(target: Target) -> Finding:
    """Returns the warning for a system on which Python is part of an app or a page, and not a program."""
    return Finding(
        code="not-checked",
        severity="warning",
        message=f"verify cannot start a Python for {target.platform.title}, so nothing was loaded",
        hint="run `wheelcheck audit` on this wheel, and test it with cibuildwheel's test-command",
    )


def _run_all(
    resources: Resources, real: RealPython, examination: Examination, commands: Sequence[str], timeout: float | None
) -> tuple[Run, ...]:
    """Install what was examined, try each way into it, and then run the commands."""
    trace, system = examination.trace, system_of(examination.machine)
    # A library that nothing loads fails only if something does, so the audit's warning is all there is to say.
    entries = [entry for entry in trace.entries if entry.how is not How.DORMANT or entry.file in trace.products]
    with tempfile.TemporaryDirectory(prefix="wheelcheck-", ignore_cleanup_errors=True) as folder:
        venv = Venv(real, system, Path(folder, "venv").resolve())
        borrowing = Borrowing(system, venv, real.description)

        def judge(attempt: Attempt) -> tuple[bool | None, str]:
            said = attempt.said.replace(str(venv.root), "<venv>")
            borrowed = borrowing.borrowed(attempt.processes) if attempt.succeeded else []
            if borrowed:
                return False, f"it works here only because this machine has {some_of(list(map(str, borrowed)))}"
            return attempt.succeeded, said

        runs = []
        attempts = resources.facts.pool.map(partial(venv.load, timeout=timeout or _SECONDS_FOR_A_LOAD), entries)
        for entry, attempt in zip(entries, list(attempts), strict=True):
            subject = f"import {entry.module}" if entry.module or not entry.file else entry.file.name
            loaded, said = judge(attempt)
            runs.append(Run(subject, loaded, entry.loads, said))
        for command in commands:
            passed, said = judge(venv.run(split_command(command), timeout))
            runs.append(Run(command, passed, None, said, is_command=True))
        return tuple(runs)
