"""Times wheelcheck beside its peers, as whole processes, on published wheels.

    python -m tools.benchmark [--runs N] [WORD...]     every row, or those whose name holds a word
    python -m tools.benchmark --quick                  the main rows, once each, in a few minutes
    python -m tools.benchmark --download               only fetch what the rows need

It runs on Linux, and needs GNU time. What a row needs is downloaded once, into ~/.cache/wheelcheck-benchmark.
All rows together take about 1.8 GB there.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tools.workloads import MAIN_ROWS, OTHER_ROWS, ROOT, Commands

BIN = Path(sys.executable).parent
COLUMNS = ["work", "wall time", "user CPU", "peak memory", "cores used", "the peer's wall time", "ratio"]
# One run of a short command is mostly noise, so it is repeated until it has taken this long.
SHORTEST_SAMPLE_SECONDS = 2


class Usage(NamedTuple):
    """What one run of a command took. Times are in seconds, and the memory is that of its largest process."""

    wall: float
    user: float
    system: float
    megabytes: int

    @property
    def cpu(self) -> float:
        return self.user + self.system


def run(command: list, scratch: Path, *, keep_cache: bool) -> Usage:
    """Runs a command in the scratch folder, and ends the benchmark if it fails."""
    shutil.rmtree(scratch / "out", ignore_errors=True)
    if not keep_cache:
        shutil.rmtree(scratch / "cache", ignore_errors=True)
    environment = os.environ | {
        "WHEELCHECK_CACHE_DIR": str(scratch / "cache"),
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "PIP_CONFIG_FILE": os.devnull,
    }

    # GNU time starts the command, because a child's peak memory begins at its parent's.
    report = scratch / "usage"
    timed = ["/usr/bin/time", "-q", "-f", "%U %S %M", "-o", report, *command]
    start = time.perf_counter()
    done = subprocess.run(timed, env=environment, capture_output=True, text=True, cwd=scratch)
    wall = time.perf_counter() - start

    # An audit that finds a fault has done its work, but a repair that fails has not.
    found_fault = done.returncode == 1 and "repair" not in command
    if done.returncode != 0 and not found_fault:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    user, system, kilobytes = report.read_text().split()
    return Usage(wall, float(user), float(system), round(int(kilobytes) * 1024 / 1e6))


def measure(commands: Commands, scratch: Path, runs: int) -> tuple[list[Usage], list[Usage]]:
    """Returns the runs of wheelcheck and those of its peer. The two take turns, so that a busy spell slows both."""
    wheelcheck = ["wheelcheck", *commands.arguments]

    # A first run, which is not counted, reads the inputs from the disk and fills the cache.
    run(wheelcheck, scratch, keep_cache=False)
    if commands.warm_cache and commands.peer:
        run(commands.peer, scratch, keep_cache=True)

    ours = []
    theirs = []
    elapsed = 0.0
    while len(ours) < runs or elapsed < SHORTEST_SAMPLE_SECONDS:
        usage = run(wheelcheck, scratch, keep_cache=commands.warm_cache)
        ours.append(usage)
        elapsed += usage.wall
        if commands.peer:
            theirs.append(run(commands.peer, scratch, keep_cache=True))
    return ours, theirs


def summarise(ours: list[Usage], theirs: list[Usage]) -> list[str]:
    """Returns a row's cells: the median of each time, and the highest peak of memory."""
    wall = median([usage.wall for usage in ours])
    user = median([usage.user for usage in ours])
    megabytes = max([usage.megabytes for usage in ours])
    cores = median([usage.cpu / usage.wall for usage in ours])
    cells = [f"{wall:.2f} s", f"{user:.2f} s", f"{megabytes} MB", f"{cores:.1f}"]
    if not theirs:
        return [*cells, "", ""]

    peer = median([usage.wall for usage in theirs])
    if wall < peer:
        ratio = f"{peer / wall:.1f} times faster"
    else:
        ratio = f"{wall / peer:.2f} times its time"
    return [*cells, f"{peer:.2f} s", ratio]


def is_chosen(name: str, words: list[str]) -> bool:
    """Tells whether the words on the command line choose a row. Without words, every row is chosen."""
    return not words or any(word in name for word in words)


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(columns: list[str]) -> None:
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores\n")
    print_row(columns)
    print("|---" * len(columns) + "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", help="run only the rows that hold one of these words")
    parser.add_argument("--runs", type=int, help="how often to run each row (default: 3, or 1 with --quick)")
    parser.add_argument("--quick", action="store_true", help="run only the main rows")
    parser.add_argument("--download", action="store_true", help="fetch what the rows need, and time nothing")
    options = parser.parse_args()

    if options.quick:
        rows = MAIN_ROWS
        runs = options.runs or 1
    else:
        rows = MAIN_ROWS | OTHER_ROWS
        runs = options.runs or 3

    if not options.download:
        # An installed package has its bytecode, so the checkout gets it too.
        subprocess.run([sys.executable, "-m", "compileall", "-q", ROOT / "src"], check=True)
        print_heading(COLUMNS)
    for name, prepare in rows.items():
        if not is_chosen(name, options.words):
            continue
        with tempfile.TemporaryDirectory() as temporary:
            scratch = Path(temporary)
            commands = prepare(scratch)
            if not options.download:
                ours, theirs = measure(commands, scratch, runs)
                print_row([name, *summarise(ours, theirs)])


if __name__ == "__main__":
    main()
