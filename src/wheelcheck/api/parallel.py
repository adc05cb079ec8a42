"""Sharing many wheels out among processes, so that every core works and each dependency is still read once."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from wheelcheck.api.batch import Batch, Subject, failed, open_batch
from wheelcheck.api.places import targets_of
from wheelcheck.api.policy import Gate
from wheelcheck.api.resources import Resources
from wheelcheck.api.verdicts import attempt, gated
from wheelcheck.errors import WheelcheckError
from wheelcheck.machine.distribution import Distribution, WheelDistribution
from wheelcheck.model import TargetReport
from wheelcheck.options import Environment, Policy
from wheelcheck.tuning import tune_interpreter

WORTH_PROCESSES = 128 << 20
"""Installed bytes, beyond those of the largest job. Less is done sooner than processes start."""
WORTH_WAITING = 1 << 20
"""A smaller dependency is read again, rather than waited for."""

Audit = Callable[[Resources, Gate, Batch, str, WheelDistribution], TargetReport]


class _Job(NamedTuple):
    path: str
    project: str
    dependencies: dict[str, int]
    """The installed size of each, by file name."""
    size: int

    @property
    def claims(self) -> set[str]:
        return {name for name, size in self.dependencies.items() if size >= WORTH_WAITING}


def settled_in_parallel(resources: Resources, gate: Gate, batch: Batch, audit: Audit, processes: int) -> list[Subject]:
    """The subjects, with a verdict in place of each wheel that other processes have done. The caller does the rest."""
    verdicts: dict[str, TargetReport] = {}
    wheels = {subject.path: subject.wheel for subject in batch.subjects if subject.wheel}
    jobs = []
    for path, wheel in wheels.items() if all(map(os.path.isfile, wheels)) else ():
        try:
            setups = [resources.setup(wheel, target, batch.wheels) for target in targets_of(resources, wheel)]
        except WheelcheckError as error:
            verdicts[path] = failed(path, error)
            continue
        sizes = {d.filename: _size(d) for setup in setups for d in setup.dependencies if d.version}
        jobs += [_Job(path, wheel.name, sizes, _size(wheel) + sum(sizes.values()))] if setups else []
    if jobs and sum(sorted(job.size for job in jobs)[:-1]) >= WORTH_PROCESSES:
        # With --no-cache, the root is a temporary folder.
        environment = replace(resources.options, cache_dir=resources.cache.root, no_cache=False)
        work = partial(_work, _Call(environment, tuple(wheels)), audit)
        with suppress(OSError, BrokenExecutor):
            for job, report in _run(work, jobs, min(processes, len(jobs))):
                # A worker resolves again, and cannot see all that this process saw: constraints from a pipe, say.
                if report and not report.error and {p.file for p in report.environment} == set(job.dependencies):
                    verdicts[job.path] = gated(gate, job.project, report)
    return [Subject(s.path, verdict=verdicts[s.path]) if s.path in verdicts else s for s in batch.subjects]


def _size(distribution: Distribution) -> int:
    return sum(file.size for file in distribution.files)


def _run(
    work: Callable[[str], TargetReport | None], jobs: Sequence[_Job], processes: int
) -> Iterator[tuple[_Job, TargetReport | None]]:
    """The first job to need a dependency puts it in the disk cache, and others that need it start only then."""
    waiting, cached = sorted(jobs, key=lambda job: -job.size), set[str]()
    running: dict[Future[TargetReport | None], _Job] = {}
    # This process has threads, so it cannot be forked.
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), tune_interpreter) as pool:
        while waiting or running:
            being_read = {name for job in running.values() for name in job.claims} - cached
            ready = next((job for job in waiting if job.claims.isdisjoint(being_read)), None)
            if ready and len(running) < processes:
                waiting.remove(ready)
                running[pool.submit(work, ready.path)] = ready
                continue
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                cached |= job.claims
                yield job, future.result()


class _Call(NamedTuple):
    environment: Environment
    paths: tuple[str, ...]

    def __hash__(self) -> int:
        return hash(self.paths)


@cache
def _opened(call: _Call) -> tuple[Resources, Batch]:
    """A worker keeps them for as long as it lives."""
    resources = Resources(call.environment, None)
    return resources, open_batch(resources, call.paths)


def _work(call: _Call, audit: Audit, path: str) -> TargetReport | None:
    """In a worker: the report before any policy."""
    resources, batch = _opened(call)
    wheel = next((subject.wheel for subject in batch.subjects if subject.path == path), None)
    return attempt(partial(audit, resources, Gate(Policy()), batch), path, wheel) if wheel else None
