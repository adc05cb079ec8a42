"""Running jobs in worker processes, in an order that lets each reuse what it has read."""

from __future__ import annotations

import multiprocessing
import os
import signal
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from wheelcheck.tuning import tune_interpreter, with_room_for_frames

T = TypeVar("T")


class Job(NamedTuple):
    path: str
    size: int
    kind: Hashable
    """Jobs of one kind read the same libraries."""
    claims: frozenset[Hashable]
    """What it would fetch. The first job to need a thing puts it in the disk cache, and others start only then."""


def run_jobs(work: Callable[[str], T], jobs: Sequence[Job], workers: int) -> Iterator[tuple[Job, T]]:
    """Each with the result of `work` on its path, as they finish."""
    waiting, cached, last = list(jobs), set[Hashable](), None
    running: dict[Future[T], Job] = {}
    with ProcessPoolExecutor(workers, multiprocessing.get_context(start_method()), _prepare_worker) as pool:
        while waiting or running:
            if len(running) < workers and (ready := next_job(waiting, running.values(), cached, last)):
                waiting.remove(ready)
                running[pool.submit(with_room_for_frames, partial(work, ready.path))] = ready
                continue
            future = wait(running, return_when=FIRST_COMPLETED).done.pop()
            last = running.pop(future)
            cached |= last.claims
            yield last, future.result()


def next_job(waiting: Sequence[Job], running: Collection[Job], cached: set[Hashable], last: Job | None) -> Job | None:
    """For the worker that has just done `last`: one of that kind, or else of a kind that no other is at."""
    being_fetched = {claim for job in running for claim in job.claims} - cached
    taken, own = {job.kind for job in running}, last and last.kind
    ready = (job for job in waiting if job.claims.isdisjoint(being_fetched))
    return min(ready, key=lambda job: (job.kind != own, job.kind in taken), default=None)


def start_method() -> str:
    """A fork has every module imported already. It is safe without threads, and only Linux shows native ones."""
    with suppress(OSError):
        if len(os.listdir("/proc/self/task")) == 1:
            return "fork"
    return "spawn"


def _prepare_worker() -> None:
    # A fork inherits the caller's handler, and the pool ends its workers with this signal.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    tune_interpreter()
