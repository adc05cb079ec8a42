"""This module shows progress on stderr.

A terminal gets bars. A log gets a line for each large download, and one every few seconds.
"""

from __future__ import annotations

import sys
import threading
import time
from typing import Any

from wheelcheck.progress import Progress
from wheelcheck.quantities import sized
from wheelcheck.report.common import printable

_SECONDS_OF_SILENCE = 0.7
"""A run that ends sooner shows no progress."""
_BYTES_WORTH_A_LINE = 20_000_000
_SECONDS_BETWEEN_LINES = 10


class ConsoleProgress(Progress):
    """The display of one command's progress. Any thread may report to it."""

    def __init__(self, *, quiet: bool) -> None:
        self._quiet = quiet
        self._started = self._last_line = time.monotonic()
        self._lock = threading.Lock()
        self._bars: Any = None
        self._bar_ids: dict[str, Any] = {}
        self._announced: set[str] = set()

    def say(self, message: str, *, always: bool = False) -> None:
        """Print a line. With `always`, it is printed under --quiet too."""
        if always or not self._quiet:
            self._last_line = time.monotonic()
            print(f"wheelcheck: {printable(message)}", file=sys.stderr)

    def _is_silent(self) -> bool:
        return self._quiet or time.monotonic() - self._started < _SECONDS_OF_SILENCE

    def advance(self, task: str, done: int, total: int) -> None:
        if self._is_silent():
            return
        amount = f"{sized(done)} of {sized(total)}"
        with self._lock:
            if sys.stderr.isatty():
                self._draw(task, done, total, amount)
            elif total > _BYTES_WORTH_A_LINE:
                self._log(task, total, amount)

    def _log(self, task: str, total: int, amount: str) -> None:
        """Announce a download at once, and report any other step only now and then."""
        if task.startswith("fetching") and task not in self._announced:
            self._announced.add(task)
            self.say(f"{task} ({sized(total)})")
        else:
            self._now_and_then(f"{task}: {amount}")

    def finished(self, done: int, total: int) -> None:
        if total < 2 or self._is_silent():
            return
        with self._lock:
            if sys.stderr.isatty():
                self._draw("wheels", done, total, f"{done} of {total}")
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
        if task not in self._bar_ids:
            self._bar_ids[task] = self._bars.add_task(printable(task), amount=amount)
        self._bars.update(self._bar_ids[task], completed=done, total=total, visible=done < total, amount=amount)

    def close(self) -> None:
        with self._lock:
            if self._bars:
                self._bars.stop()
            self._bars = None
            self._bar_ids.clear()
            self._announced.clear()
