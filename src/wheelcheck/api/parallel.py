"""Sharing many wheels out among processes, so that every core works and each dependency is still read once."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import NamedTuple

from wheelcheck.api.session import Session, Subject, Work, failed
from wheelcheck.api.workers import Worker
from wheelcheck.errors import WheelcheckError
from wheelcheck.machine.distribution import Distribution
from wheelcheck.machine.facts import cores
from wheelcheck.model import TargetReport

WORTH_PROCESSES = 128 << 20
"""Installed bytes, beyond those of the largest job. Less is done sooner than processes start."""
WORTH_WAITING = 1 << 20
"""A smaller dependency is read again, rather than waited for."""


class _Job(NamedTuple):
    path: str
    project: str
    dependencies: dict[str, int]
    """The installed size of each, by file name."""
    size: int

    @property
    def claims(self) -> set[str]:
        return {name for name, size in self.dependencies.items() if size >= WORTH_WAITING}


class _Queue:
    """The first job to need a dependency puts it in the disk cache, and others that need it start only then."""

    def __init__(self, jobs: Sequence[_Job]) -> None:
        self._waiting = sorted(jobs, key=lambda job: -job.size)
        self._cached: set[str] = set()
        self._being_read: set[str] = set()
        self._changed = threading.Condition()

    def take(self) -> _Job | None:
        with self._changed:
            while self._waiting:
                if job := next((job for job in self._waiting if job.claims.isdisjoint(self._being_read)), None):
                    self._waiting.remove(job)
                    self._being_read |= job.claims - self._cached
                    return job
                self._changed.wait()
            return None

    def finish(self, job: _Job) -> None:
        with self._changed:
            self._cached |= job.claims
            self._being_read -= job.claims
            self._changed.notify_all()


def settled_in_parallel(session: Session, subjects: Sequence[Subject], work: Work) -> list[Subject]:
    """The subjects, with a verdict in place of each wheel that other processes have done. The caller does the rest."""
    verdicts: dict[str, TargetReport] = {}
    wheels = {subject.path: subject.wheel for subject in subjects if subject.wheel}
    if cores() == 1 or getattr(sys, "frozen", False) or not all(map(os.path.isfile, wheels)):
        return list(subjects)
    jobs = []
    for path, wheel in wheels.items():
        try:
            setups = [session.setup(wheel, target) for target in session.targets_of(wheel)]
        except WheelcheckError as error:
            verdicts[path] = failed(path, error)
            continue
        sizes = {d.filename: _size(d) for setup in setups for d in setup.dependencies if d.version}
        jobs += [_Job(path, wheel.name, sizes, _size(wheel) + sum(sizes.values()))] if setups else []
    if sum(sorted(job.size for job in jobs)[:-1]) >= WORTH_PROCESSES:
        for job, report in _run(session, list(wheels), jobs, work):
            # A worker resolves again, and cannot see all that this process saw: constraints from a pipe, say.
            if report.error is None and {package.file for package in report.environment} == set(job.dependencies):
                kept, suppressed = session.gate.filter(job.project, report.findings)
                verdicts[job.path] = replace(report, ok=session.gate.passes(kept), findings=kept, suppressed=suppressed)
    return [Subject(s.path, verdict=verdicts[s.path]) if s.path in verdicts else s for s in subjects]


def _size(distribution: Distribution) -> int:
    return sum(file.size for file in distribution.files)


def _run(session: Session, paths: list[str], jobs: list[_Job], work: Work) -> list[tuple[_Job, TargetReport]]:
    # With --no-cache, the root is a temporary folder.
    environment = replace(session.options, cache_dir=session.cache.root, no_cache=False)
    queue, results = _Queue(jobs), []

    def drive(worker: Worker) -> None:
        while job := queue.take():
            try:
                report = worker.report_on(job.path, session.progress)
            finally:
                queue.finish(job)
            if report is None:
                return
            results.append((job, report))

    with ExitStack() as stack:
        workers: list[Worker] = []
        with suppress(OSError):
            while len(workers) < min(cores(), len(jobs)):
                workers.append(stack.enter_context(closing(Worker(environment, paths, work))))
        threads = stack.enter_context(ThreadPoolExecutor(cores()))
        try:
            list(threads.map(drive, workers))
        except BaseException:
            for worker in workers:
                worker.kill()
            raise
    return results
