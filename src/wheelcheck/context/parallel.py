"""Sharing many wheels out among processes, so that every core works and each dependency is still fetched once."""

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
"""Installed bytes. Less is done sooner than a process starts."""
_A_DEPENDENCY = 16 << 20
"""What a wheel's requirements are taken to add, since only its worker resolves them."""
_WORTH_COLLECTING = 24 << 20

Audit = Callable[[Resources, Gate, Batch, str, WheelDistribution], TargetReport]


class Settled(NamedTuple):
    subjects: Sequence[Subject]
    """With a verdict in place of each wheel that another process has done. The caller does the rest."""
    notes: tuple[str, ...] = ()


class _Result(NamedTuple):
    report: TargetReport | None
    """Before any policy."""
    notes: tuple[str, ...]
    """On the run."""
    cache_grew: bool


class _Call(NamedTuple):
    environment: Environment
    targets: tuple[str, ...]

    def __hash__(self) -> int:
        return hash(self.targets)


def settled_in_parallel(
    resources: Resources, gate: Gate, targets: Sequence[str], batch: Batch, audit: Audit, processes: int
) -> Settled:
    """`batch` is what `targets` stand for."""
    wheels = {subject.path: subject.wheel for subject in batch.subjects if subject.wheel}
    jobs = sorted((_job(resources.options, *entry) for entry in wheels.items()), key=lambda job: -job.size)
    # The largest job takes as long however many processes there are.
    workers = min(processes, len(jobs), sum(job.size for job in jobs[1:]) // max(1, WORTH_A_PROCESS))
    if workers < 2 or not _can_be_read_again(resources.options):
        return Settled(batch.subjects)
    # With --no-cache, the root is a temporary folder.
    environment = replace(resources.options, cache_dir=resources.cache.root, no_cache=False)
    work = partial(_work, _Call(environment, tuple(targets)), audit)
    verdicts: dict[str, TargetReport] = {}
    notes: list[str] = []
    with suppress(OSError, BrokenExecutor):
        for job, (report, remarks, cache_grew) in run_jobs(work, jobs, workers):
            notes += remarks
            resources.cache.grew |= cache_grew
            if report:
                verdicts[job.path] = report if report.error else gated(gate, wheels[job.path].name, report)
                resources.progress.finished(len(verdicts), len(jobs))
    subjects = [Subject(s.path, verdict=verdicts[s.path]) if s.path in verdicts else s for s in batch.subjects]
    return Settled(subjects, tuple(sorted(set(notes))))


def _job(options: Environment, path: str, wheel: WheelDistribution) -> Job:
    resolves = not options.no_deps and (options.platform or not wheel.wheel.pure)
    required = {*(wheel.metadata.required_names if resolves else ()), *map(str, options.with_)}
    size = sum(file.size for file in wheel.files) + _A_DEPENDENCY * bool(required)
    ports = build_of(wheel).ports
    return Job(path, size, (wheel.name, ports), frozenset(product(ports, required)))


def _can_be_read_again(options: Environment) -> bool:
    """A worker would find a pipe empty, and resolve without what came through it."""
    inherited = (name for tool in ("PIP", "UV") for name in os.environ.get(f"{tool}_CONSTRAINT", "").split())
    names = map(str, filter(None, (*options.constraint, options.lock, *inherited)))
    return not any(n.startswith(("/dev/", "/proc/")) or (os.path.exists(n) and not os.path.isfile(n)) for n in names)


@cache
def _opened(call: _Call) -> tuple[Resources, Batch]:
    """A worker keeps them for as long as it lives."""
    resources = Resources(call.environment, None)
    return resources, open_batch(resources, call.targets)


def _work(call: _Call, audit: Audit, path: str) -> _Result:
    """In a worker."""
    resources, batch = _opened(call)
    wheel = next((subject.wheel for subject in batch.subjects if subject.path == path), None)
    report = attempt(partial(audit, resources, Gate(Policy()), batch), path, wheel) if wheel else None
    if wheel and sum(file.size for file in wheel.files) > _WORTH_COLLECTING:
        _let_go(resources, wheel)
    return _Result(report, resources.notes(), resources.cache.grew)


def _let_go(resources: Resources, wheel: WheelDistribution) -> None:
    """Otherwise a worker would grow with each wheel. No other wheel has the binaries that are named for one Python."""
    resources.facts.forget(filter(Machine.is_named_for_one_python, wheel.native_candidates))
    # Only what is new since the last collection is scanned.
    gc.collect(1)
    release_freed_memory()
