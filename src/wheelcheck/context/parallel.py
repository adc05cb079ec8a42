"""This module shares many wheels out among processes, so that every core works and each dependency is fetched once.

A worker opens the call's targets for itself, audits the wheels whose paths it is sent, and returns reports without any
policy. The parent applies the policy, since only it can know which ignores went unused.
"""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from wheelcheck.context.batch import Batch, Subject, open_batch
from wheelcheck.context.builds import build_of
from wheelcheck.context.policy import Gate
from wheelcheck.context.resources import Resources
from wheelcheck.context.verdicts import attempt, gated
from wheelcheck.context.workers import Job, run_jobs
from wheelcheck.host.memory import release_freed_memory
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.machine.machine import Machine
from wheelcheck.model import TargetReport
from wheelcheck.options import Environment, Policy

WORTH_A_PROCESS = 64 << 20
"""Fewer installed bytes than this are audited sooner than a process starts."""
_SIZE_OF_DEPENDENCIES = 16 << 20
"""A wheel's requirements are taken to add this many bytes, since only its worker resolves them."""
_WORTH_COLLECTING = 24 << 20
"""After a wheel of this many installed bytes, a worker frees memory."""

Audit = Callable[[Resources, Gate, Batch, str, WheelDistribution], TargetReport]


class PartlyAudited(NamedTuple):
    subjects: Sequence[Subject]
    """Each wheel that a worker has done is replaced by its report. The caller audits the rest."""
    notes: tuple[str, ...] = ()


class _Result(NamedTuple):
    """What a worker returns for one wheel."""

    report: TargetReport | None
    """The report before any policy, or None if the worker could not open the wheel."""
    notes: tuple[str, ...]
    """The notes on the whole run."""
    cache_grew: bool


class _Call(NamedTuple):
    """What a worker needs to open the same wheels as its parent."""

    environment: Environment
    targets: tuple[str, ...]

    def __hash__(self) -> int:
        # The environment holds dictionaries, which cannot be hashed.
        return hash(self.targets)


def audit_in_parallel(
    resources: Resources, gate: Gate, targets: Sequence[str], batch: Batch, audit: Audit, processes: int
) -> PartlyAudited:
    """Audit the wheels in worker processes, if that pays. `batch` is what `targets` stand for."""
    wheels = {subject.path: subject.wheel for subject in batch.subjects if subject.wheel}
    jobs = [_job(resources.options, path, wheel) for path, wheel in wheels.items()]
    jobs.sort(key=lambda job: -job.size)
    # The largest job takes as long however many processes there are.
    divisible_size = sum(job.size for job in jobs[1:])
    workers = min(processes, len(jobs), divisible_size // max(1, WORTH_A_PROCESS))
    if workers < 2 or _reads_a_pipe(resources.options):
        return PartlyAudited(batch.subjects)

    # The workers share the parent's cache. With --no-cache, its root is a temporary folder.
    environment = replace(resources.options, cache_dir=resources.cache.root, no_cache=False)
    work = partial(_work, _Call(environment, tuple(targets)), audit)
    reports: dict[str, TargetReport] = {}
    notes: set[str] = set()
    # If no process can start, or one dies, the caller audits what is left.
    with suppress(OSError, BrokenExecutor):
        for job, result in run_jobs(work, jobs, workers):
            notes.update(result.notes)
            resources.cache.grew |= result.cache_grew
            report = result.report
            if report is None:
                continue
            if not report.error:
                report = gated(gate, wheels[job.path].name, report)
            reports[job.path] = report
            resources.progress.finished(len(reports), len(jobs))

    subjects = []
    for subject in batch.subjects:
        if subject.path in reports:
            subject = Subject(subject.path, verdict=reports[subject.path])
        subjects.append(subject)
    return PartlyAudited(subjects, tuple(sorted(notes)))


def _job(options: Environment, path: str, wheel: WheelDistribution) -> Job:
    required = {str(name) for name in options.with_}
    if not options.no_deps and (options.platform or not wheel.wheel.pure):
        required.update(wheel.metadata.required_names)
    size = _installed_size(wheel)
    if required:
        size += _SIZE_OF_DEPENDENCIES
    ports = build_of(wheel).ports
    return Job(path, size, kind=(wheel.name, ports), downloads=frozenset(product(ports, required)))


def _installed_size(wheel: WheelDistribution) -> int:
    return sum(file.size for file in wheel.files)


def _reads_a_pipe(options: Environment) -> bool:
    """Tell whether constraints or a lock come through a pipe. A worker would find it empty, and ignore them."""
    names = [str(name) for name in (*options.constraint, options.lock) if name]
    for variable in ("PIP_CONSTRAINT", "UV_CONSTRAINT"):
        names += os.environ.get(variable, "").split()
    for name in names:
        if name.startswith(("/dev/", "/proc/")) or (os.path.exists(name) and not os.path.isfile(name)):
            return True
    return False


@cache
def _opened(call: _Call) -> tuple[Resources, Batch]:
    """Open the call's targets in a worker, which keeps them for as long as it lives."""
    resources = Resources(call.environment, None)
    return resources, open_batch(resources, call.targets)


def _work(call: _Call, audit: Audit, path: str) -> _Result:
    """Audit one wheel. This runs in a worker."""
    resources, batch = _opened(call)
    wheel = None
    for subject in batch.subjects:
        if subject.path == path:
            wheel = subject.wheel
            break
    report = None
    if wheel:
        report = attempt(partial(audit, resources, Gate(Policy()), batch), path, wheel)
        if _installed_size(wheel) > _WORTH_COLLECTING:
            _free_memory(resources, wheel)
    return _Result(report, resources.notes(), resources.cache.grew)


def _free_memory(resources: Resources, wheel: WheelDistribution) -> None:
    """Forget the binaries that are named for one Python, which no other wheel has. A worker would grow otherwise."""
    resources.facts.forget(filter(Machine.is_named_for_one_python, wheel.native_candidates))
    # Only what is new since the last collection is scanned.
    gc.collect(1)
    release_freed_memory()
