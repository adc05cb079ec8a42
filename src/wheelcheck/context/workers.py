"""This module runs jobs in worker processes, in an order that lets each worker reuse what it has read."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.connection import wait as wait_until_readable
from typing import NamedTuple, TypeVar

from wheelcheck.tuning import tune_interpreter, with_room_for_frames

T = TypeVar("T")


class Job(NamedTuple):
    """One wheel to audit."""

    path: str
    size: int
    kind: Hashable
    """Jobs of one kind read the same libraries."""
    downloads: frozenset[Hashable]
    """What it would fetch. The first job to need a thing puts it in the disk cache, and others start only then."""


def run_jobs(work: Callable[[str], T], jobs: Sequence[Job], workers: int) -> Iterator[tuple[Job, T]]:
    """Yield each job with the result of `work` on its path, in the order in which they finish."""
    waiting = list(jobs)
    running: dict[Future[T], Job] = {}
    cached: set[Hashable] = set()
    last = None
    with _pool(workers) as pool:
        while waiting or running:
            ready = next_job(waiting, running.values(), cached, last)
            if ready and len(running) < workers:
                waiting.remove(ready)
                with _interrupts_deferred():
                    running[pool.submit(with_room_for_frames, partial(work, ready.path))] = ready
                continue
            future = wait(running, return_when=FIRST_COMPLETED).done.pop()
            last = running.pop(future)
            cached |= last.downloads
            yield last, future.result()


@contextmanager
def _pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    """Start a pool whose workers drop their jobs as soon as the block is left with an error or an interrupt."""
    context = multiprocessing.get_context(start_method())
    stop_receiver, stop_sender = context.Pipe(duplex=False)
    with stop_receiver, stop_sender, ProcessPoolExecutor(workers, context, _prepare_worker, (stop_receiver,)) as pool:
        try:
            yield pool
        except BaseException:
            stop_sender.send_bytes(b"stop")
            raise


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Hold Ctrl-C back. A worker that starts in the block inherits this, and so is safe until it ignores the signal."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def next_job(waiting: Sequence[Job], running: Collection[Job], cached: set[Hashable], last: Job | None) -> Job | None:
    """Choose a job for the worker that has just done `last`, or return None if all must wait for a download.

    The best job is of the same kind as `last`, and the next best is of a kind that no other worker is busy with.
    """
    being_fetched: set[Hashable] = set()
    for job in running:
        being_fetched |= job.downloads - cached
    ready = [job for job in waiting if job.downloads.isdisjoint(being_fetched)]
    last_kind = last.kind if last else None
    running_kinds = {job.kind for job in running}
    return min(ready, key=lambda job: (job.kind != last_kind, job.kind in running_kinds), default=None)


def start_method() -> str:
    """Return "fork" where that is safe, since a forked worker has every module imported already."""
    # A fork is safe only without threads, and only Linux shows the native ones.
    with suppress(OSError):
        if len(os.listdir("/proc/self/task")) == 1:
            return "fork"
    return "spawn"


def _prepare_worker(stop: Connection) -> None:
    # Ctrl-C reaches every process of the group. Only the parent acts on it, and then stops its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A fork inherits the caller's handler, and the pool ends its workers with this signal.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, args=(stop,), daemon=True).start()
    tune_interpreter()


def _exit_with_parent(stop: Connection) -> None:
    """End this worker when its parent dies or says so. It would otherwise hold the caller's pipes open for ever."""
    parent = multiprocessing.parent_process()
    assert parent
    wait_until_readable([parent.sentinel, stop])
    os._exit(1)
