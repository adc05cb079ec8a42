"""Progress on stderr: bars on a terminal, and in a log a line for each large download and every few seconds."""

from __future__ import annotations

import sys
import threading
import time
from typing import Any

from wheelcheck.progress import Progress
from wheelcheck.quantities import sized
from wheelcheck.report.common import printable

_PATIENCE = 0.7
_WORTH_A_LINE = 20_000_000
_SECONDS_BETWEEN_LINES = 10
_WHEELS = "wheels"


class ConsoleProgress(Progress):
    def __init__(self, *, quiet: bool) -> None:
        self._quiet = quiet
        self._started = self._last_line = time.monotonic()
        self._lock = threading.Lock()
        self._bars: Any = None
        self._tasks: dict[str, Any] = {}

    def say(self, message: str, *, always: bool = False) -> None:
        if always or not self._quiet:
            self._last_line = time.monotonic()
            print(f"wheelcheck: {printable(message)}", file=sys.stderr)

    def advance(self, task: str, done: int, total: int) -> None:
        if self._quiet or time.monotonic() - self._started < _PATIENCE:
            return
        with self._lock:
            if sys.stderr.isatty():
                self._draw(task, done, total, f"{sized(done)} of {sized(total)}")
            elif task not in self._tasks and total > _WORTH_A_LINE and task.startswith("fetching"):
                self._tasks[task] = None
                self.say(f"{task} ({sized(total)})")
            elif total > _WORTH_A_LINE:
                self._now_and_then(f"{task}: {sized(done)} of {sized(total)}")

    def finished(self, done: int, total: int) -> None:
        if self._quiet or total < 2 or time.monotonic() - self._started < _PATIENCE:
            return
        with self._lock:
            if sys.stderr.isatty():
                self._draw(_WHEELS, done, total, f"{done} of {total}")
            elif done < total:
                self._now_and_then(f"{done} of {total} wheels done")

    def _now_and_then(self, message: str) -> None:
        if time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self.say(message)

    def _draw(self, task: str, done: int, total: int, amount: str) -> None:
        if self._bars is None:
            from rich import console, progress

            columns = (
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TextColumn("{task.fields[amount]}", markup=False),
            )
            self._bars = progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
            self._bars.start()
        if task not in self._tasks:
            self._tasks[task] = self._bars.add_task(printable(task), amount=amount)
        self._bars.update(self._tasks[task], completed=done, total=total, visible=done < total, amount=amount)

    def close(self) -> None:
        with self._lock:
            if self._bars:
                self._bars.stop()
            self._bars, self._tasks = None, {}
