"""Sharing many wheels out among processes, so that every core works and each dependency is still fetched once."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from wheelcheck.api.batch import Batch, Subject, open_batch
from wheelcheck.api.builds import build_of
from wheelcheck.api.policy import Gate
from wheelcheck.api.resources import Resources
from wheelcheck.api.verdicts import attempt, gated
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.model import Port, TargetReport
from wheelcheck.options import Environment, Policy
from wheelcheck.tuning import tune_interpreter, with_room_for_frames

WORTH_A_PROCESS = 64 << 20
"""Installed bytes. Less is done sooner than a process starts."""
_A_DEPENDENCY = 16 << 20
"""What a wheel's requirements are taken to add, since only its worker resolves them."""

Audit = Callable[[Resources, Gate, Batch, str, WheelDistribution], TargetReport]
_Result = tuple[TargetReport | None, tuple[str, ...]]


class Settled(NamedTuple):
    subjects: Sequence[Subject]
    """With a verdict in place of each wheel that another process has done. The caller does the rest."""
    notes: tuple[str, ...] = ()


class _Job(NamedTuple):
    path: str
    project: str
    size: int
    claims: frozenset[tuple[Port, str]]
    """The requirements that it fetches, and for which platforms."""


class _Call(NamedTuple):
    environment: Environment
    targets: tuple[str, ...]

    def __hash__(self) -> int:
        return hash(self.targets)


def settled_in_parallel(
    resources: Resources, gate: Gate, targets: Sequence[str], batch: Batch, audit: Audit, processes: int
) -> Settled:
    """`batch` is what `targets` stand for."""
    jobs = [_job(resources, subject.path, subject.wheel) for subject in batch.subjects if subject.wheel]
    jobs.sort(key=lambda job: -job.size)
    # The largest job takes as long however many processes there are.
    workers = min(processes, len(jobs), sum(job.size for job in jobs[1:]) // max(1, WORTH_A_PROCESS))
    if workers < 2 or not _can_be_read_again(resources.options):
        return Settled(batch.subjects)
    from concurrent.futures import BrokenExecutor

    # With --no-cache, the root is a temporary folder.
    environment = replace(resources.options, cache_dir=resources.cache.root, no_cache=False)
    work = partial(_work, _Call(environment, tuple(targets)), audit)
    verdicts: dict[str, TargetReport] = {}
    notes: list[str] = []
    with suppress(OSError, BrokenExecutor):
        for job, (report, remarks) in _run(work, jobs, workers):
            notes += remarks
            if report:
                verdicts[job.path] = report if report.error else gated(gate, job.project, report)
                resources.progress.finished(len(verdicts), len(jobs))
    subjects = [Subject(s.path, verdict=verdicts[s.path]) if s.path in verdicts else s for s in batch.subjects]
    return Settled(subjects, tuple(sorted(set(notes))))


def _job(resources: Resources, path: str, wheel: WheelDistribution) -> _Job:
    options = resources.options
    resolves = not options.no_deps and (options.platform or not wheel.wheel.pure)
    required = {*(wheel.metadata.required_names if resolves else ()), *map(str, options.with_)}
    size = sum(file.size for file in wheel.files) + _A_DEPENDENCY * bool(required)
    return _Job(path, wheel.name, size, frozenset((port, name) for port in build_of(wheel).ports for name in required))


def _can_be_read_again(options: Environment) -> bool:
    """A worker would find a pipe empty, and resolve without what came through it."""
    inherited = (name for tool in ("PIP", "UV") for name in os.environ.get(f"{tool}_CONSTRAINT", "").split())
    names = map(str, filter(None, (*options.constraint, options.lock, *inherited)))
    return not any(n.startswith(("/dev/", "/proc/")) or (os.path.exists(n) and not os.path.isfile(n)) for n in names)


def _run(work: Callable[[str], _Result], jobs: Sequence[_Job], workers: int) -> Iterator[tuple[_Job, _Result]]:
    """The first job to need a dependency puts it in the disk cache, and others that need it start only then."""
    import multiprocessing
    from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait

    waiting, cached = list(jobs), set[tuple[Port, str]]()
    running: dict[Future[_Result], _Job] = {}
    with ProcessPoolExecutor(workers, multiprocessing.get_context(_start_method()), _prepare_worker) as pool:
        while waiting or running:
            being_read = {claim for job in running.values() for claim in job.claims} - cached
            ready = next((job for job in waiting if job.claims.isdisjoint(being_read)), None)
            if ready and len(running) < workers:
                waiting.remove(ready)
                running[pool.submit(with_room_for_frames, partial(work, ready.path))] = ready
                continue
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                cached |= job.claims
                yield job, future.result()


def _start_method() -> str:
    """A fork has every module imported already. It is safe without threads, and only Linux shows native ones."""
    with suppress(OSError):
        if len(os.listdir("/proc/self/task")) == 1:
            return "fork"
    return "spawn"


def _prepare_worker() -> None:
    # A fork inherits the caller's handler, and the pool ends its workers with this signal.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    tune_interpreter()


@cache
def _opened(call: _Call) -> tuple[Resources, Batch]:
    """A worker keeps them for as long as it lives."""
    resources = Resources(call.environment, None)
    return resources, open_batch(resources, call.targets)


def _work(call: _Call, audit: Audit, path: str) -> _Result:
    """In a worker: the report before any policy, and the notes on the run."""
    resources, batch = _opened(call)
    wheel = next((subject.wheel for subject in batch.subjects if subject.path == path), None)
    report = attempt(partial(audit, resources, Gate(Policy()), batch), path, wheel) if wheel else None
    return report, resources.notes()
