"""This module holds `verify`, which installs a wheel in a real, scrubbed venv and loads every binary.

No other command runs a wheel's code.
"""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wheelcheck.checks.acceptance import Acceptance
from wheelcheck.checks.borrowed import Borrowing
from wheelcheck.context.batch import Batch, Targets, open_batch
from wheelcheck.context.policy import Gate
from wheelcheck.context.resources import Resources
from wheelcheck.context.targets import portable_targets, targets_of
from wheelcheck.context.verdicts import conclude, each, gated, unmodelled
from wheelcheck.errors import InputError
from wheelcheck.host.real import Description, RealPython
from wheelcheck.host.venv import Attempt, Venv, split_command
from wheelcheck.loader.start import system_of
from wheelcheck.loader.trace import LoadKind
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

SECONDS_FOR_A_LOAD = 60


class _Timeouts(NamedTuple):
    load: float
    command: float | None


def verify(
    targets: Targets,
    environment: Environment | None = None,
    policy: Policy | None = None,
    *,
    python: StrPath | None = None,
    wine: str | None = None,
    timeout: float = SECONDS_FOR_A_LOAD,
    run: Sequence[str] = (),
    run_timeout: float | None = None,
    progress: Progress | None = None,
) -> Report:
    """Load each wheel's binaries for real, each in a process of its own, and compare with the audit.

    `python` is the interpreter to use; a `python.exe` on another system runs under `wine`. The commands of `run`
    come after the loads. `timeout` limits each load, and `run_timeout` each command.
    """
    commands = VerifyOptions(run=run).run
    # A command that cannot be split raises now, before any work.
    for command in commands:
        split_command(command)
    real = RealPython(Path(python) if python else None, wine)
    gate = Gate(policy or Policy())
    with Resources(environment, progress, whole_downloads=True) as resources:
        batch = open_batch(resources, targets, python=real.description.python)
        timeouts = _Timeouts(timeout, run_timeout)
        work = partial(_verify_wheel, resources, gate, batch, real=real, commands=commands, timeouts=timeouts)
        return each(resources, gate, batch.subjects, work)


def _verify_wheel(
    resources: Resources,
    gate: Gate,
    batch: Batch,
    path: str,
    wheel: WheelDistribution,
    *,
    real: RealPython,
    commands: Sequence[str],
    timeouts: _Timeouts,
) -> TargetReport:
    # Choose the target that the real Python fits.
    interpreter = real.description
    targets = [target._replace(layout="venv") for target in targets_of(resources, wheel, interpreter.python)]
    if not targets and commands and wheel.wheel.pure:
        # A pure wheel has no binaries to load, and its tests may well load those of this machine.
        targets = list(portable_targets(resources, wheel, [interpreter.platform_tag], interpreter.python))
    if not targets:
        return unmodelled(gate, path, wheel, Acceptance(wheel, (), resources.facts, hashes=True).findings())
    if not wheel.wheel.pure and all(target.platform not in DESKTOPS for target in targets):
        findings = [*Acceptance(wheel, (), resources.facts, hashes=True).findings(), _embedded(targets[0])]
        skipped = TargetReport(path=path, ok=True, skipped=True, findings=tuple(findings))
        return gated(gate, wheel.name, skipped)
    fitting = [target for target in targets if interpreter.runs(target)]
    if not fitting:
        raise InputError(path, f"cannot be installed on {_title(interpreter)}; name a Python that fits with --python")
    target = fitting[0]

    # Audit the wheel on that target.
    acceptance = Acceptance(wheel, [target], resources.facts, hashes=True)
    examination = resources.examine(resources.setup(wheel, target, batch.wheels))
    findings = [*examination.findings, *acceptance.findings()]
    other_python = on_other_python(examination, resources.examine)
    if other_python:
        findings += other_python.findings
    report = conclude(gate, path, [examination.machine], findings, [examination.trace])

    # Load it for real. A run that Wine cannot decide has None for `loaded`, and does not fail the wheel.
    runs = _run_all(resources, real, examination, commands, timeouts)
    any_failed = any(run.loaded is False for run in runs)
    return replace(report, runs=runs, ok=report.ok and not any_failed)


def _title(interpreter: Description) -> str:
    """Name a real Python by its implementation, its version and its machine."""
    build = PythonBuild(interpreter.python[1], interpreter.free_threaded)
    title = f"{interpreter.implementation} {build} for {interpreter.sys_platform} {interpreter.machine}"
    if interpreter.musl:
        title += " with musl"
    return title


def _embedded(target: Target) -> Finding:
    """Return the warning for a system on which Python is part of an app or a page, and not a program."""
    return Finding(
        code="not-checked",
        severity="warning",
        message=f"verify cannot start a Python for {target.platform.title}, so nothing was loaded",
        hint="run `wheelcheck audit` on this wheel, and test it with cibuildwheel's test-command",
    )


def _run_all(
    resources: Resources, real: RealPython, examination: Examination, commands: Sequence[str], timeouts: _Timeouts
) -> tuple[Run, ...]:
    """Install what was examined, try each way into it, and then run the commands."""
    trace = examination.trace
    system = system_of(examination.machine)
    # A library that nothing loads fails only if something does, so the audit's warning is all there is to say.
    entries = [entry for entry in trace.entries if entry.how is not LoadKind.DORMANT or entry.file in trace.products]
    with tempfile.TemporaryDirectory(prefix="wheelcheck-", ignore_cleanup_errors=True) as folder:
        venv = Venv(real, system, Path(folder, "venv").resolve())
        borrowing = Borrowing(system, venv, real.description)

        def judge(attempt: Attempt) -> tuple[bool | None, str]:
            """Return whether the attempt passed, and its output. It fails if it borrowed a library."""
            said = attempt.said.replace(str(venv.root), "<venv>")
            borrowed = borrowing.borrowed(attempt.processes) if attempt.succeeded else []
            if borrowed:
                return False, f"it works here only because this machine has {some_of(list(map(str, borrowed)))}"
            return attempt.succeeded, said

        runs = []
        attempts = resources.facts.pool.map(partial(venv.load, timeout=timeouts.load), entries)
        for entry, attempt in zip(entries, list(attempts), strict=True):
            if entry.file and not entry.module:
                subject = entry.file.name
            else:
                subject = f"import {entry.module}"
            loaded, said = judge(attempt)
            runs.append(Run(subject, loaded, entry.loads, said))
        for command in commands:
            passed, said = judge(venv.run(split_command(command), timeouts.command))
            runs.append(Run(command, passed, None, said, is_command=True))
        return tuple(runs)
