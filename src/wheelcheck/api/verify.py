"""Install a wheel in a real, scrubbed venv and load every binary. The only code that runs a wheel's own."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path

from wheelcheck.checks.acceptance import Acceptance
from wheelcheck.context.batch import Targets, open_batch
from wheelcheck.context.policy import Gate
from wheelcheck.context.resources import Resources
from wheelcheck.context.targets import targets_of
from wheelcheck.context.verdicts import conclude, each, unmodelled
from wheelcheck.errors import InputError, describe
from wheelcheck.host.real import RealPython
from wheelcheck.loader.start import system_of
from wheelcheck.loader.trace import Entry, How
from wheelcheck.machine.distribution import File, WheelDistribution
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Report, Run, TargetReport
from wheelcheck.options import Environment, Policy, StrPath
from wheelcheck.progress import Progress
from wheelcheck.rules import Examination
from wheelcheck.target.target import PythonBuild
from wheelcheck.wheelfile.zip_format import Member


def verify(
    targets: Targets,
    environment: Environment | None = None,
    policy: Policy | None = None,
    *,
    python: StrPath | None = None,
    wine: str | None = None,
    timeout: float = 60,
    progress: Progress | None = None,
) -> Report:
    """Load each wheel's binaries for real, each in a process of its own, and compare with the audit.

    `python` is the interpreter to use; a `python.exe` on another system runs under `wine`.
    """
    real = RealPython(Path(python) if python else None, wine, timeout)
    gate = Gate(policy or Policy())
    with Resources(environment, progress, whole_downloads=True) as resources:
        interpreter = real.describe()
        batch = open_batch(resources, targets, python=interpreter.python)

        def work(path: str, wheel: WheelDistribution) -> TargetReport:
            candidates = [t._replace(layout="venv") for t in targets_of(resources, wheel, interpreter.python)]
            if not candidates:
                return unmodelled(gate, path, wheel)
            if (target := next(filter(interpreter.runs, candidates), None)) is None:
                have = f"{interpreter.implementation} {PythonBuild(interpreter.python[1], interpreter.free_threaded)}"
                have += f" for {interpreter.sys_platform} {interpreter.machine}{' with musl' * interpreter.musl}"
                raise InputError(path, f"cannot be installed on {have}; name a Python that fits with --python")
            acceptance = Acceptance(wheel, [target], resources.facts, hashes=True)
            examination = resources.examine(resources.setup(wheel, target, batch.wheels))
            findings = [*examination.findings, *acceptance.findings()]
            report = conclude(gate, path, [examination.machine], findings, [examination.trace])
            runs = _load_all(resources, real, examination)
            return replace(report, runs=runs, ok=report.ok and all(run.loaded is not False for run in runs))

        return each(resources, gate, batch.subjects, work)


def _load_all(resources: Resources, real: RealPython, examination: Examination) -> tuple[Run, ...]:
    machine, trace, _ = examination
    # A library that nothing loads fails only if something does, so the audit's warning is all there is to say.
    entries = [entry for entry in trace.entries if entry.how is not How.DORMANT or entry.file in trace.products]
    system = system_of(machine)
    with tempfile.TemporaryDirectory(prefix="wheelcheck-", ignore_cleanup_errors=True) as folder:
        root = Path(folder, "venv")
        real.make_venv(root)
        _install(machine, root)
        python = root / machine.target.platform.executable.replace("\\", "/")

        def run(entry: Entry) -> Run:
            path = _place(machine, root, entry.file) if entry.file else None
            loaded, output = real.try_entry(python, entry, path, system)
            subject = f"import {entry.module}" if entry.module or not entry.file else entry.file.name
            return Run(subject, loaded, entry.loads, output.replace(str(root), "<venv>"))

        return tuple(resources.facts.pool.map(run, entries))


def _place(machine: Machine, root: Path, file: File) -> Path:
    files = machine.files
    return root.joinpath(*files.path_of(file).removeprefix(files.prefix).split(files.paths.sep))


def _install(machine: Machine, root: Path) -> None:
    for distribution in machine.distributions:
        distribution.prefetch(distribution.files)
        for file in distribution.files:
            path = _place(machine, root, file)
            if not path.resolve().is_relative_to(root.resolve()):
                raise InputError(distribution.filename, f"{file.name} would be installed outside the venv")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                # The venv's own python is a link to the real one, which must not be written through.
                path.unlink(missing_ok=True)
                with path.open("wb") as sink:
                    sink.writelines(file.chunks())
                if file.scheme == "scripts" or not isinstance(file.content, Member) or file.content.mode & 0o111:
                    path.chmod(0o755)
            except OSError as error:
                raise InputError(distribution.filename, f"{file.name} cannot be installed: {describe(error)}") from None
