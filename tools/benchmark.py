"""wheelcheck beside its peers, as whole processes, on published wheels.

    python -m tools.benchmark [--runs N] [ROW_WORD...]

It runs on Linux. What the chosen rows need is downloaded once, into ~/.cache/wheelcheck-benchmark: 1.7 GB for all.
"""

import argparse
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tools.workloads import ROOT, ROWS, Commands

BIN = Path(sys.executable).parent


class Result(NamedTuple):
    seconds: float
    cpu: float
    megabytes: int


def run(command: list, scratch: Path, *, warm: bool) -> Result:
    for folder in ("out", *(() if warm else ("cache",))):
        shutil.rmtree(scratch / folder, ignore_errors=True)
    env = os.environ | {
        "WHEELCHECK_CACHE_DIR": str(scratch / "cache"),
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "PIP_CONFIG_FILE": os.devnull,
    }
    # GNU time starts the command, since a child's peak memory begins at its parent's.
    timed = ["/usr/bin/time", "-q", "-f", "%U %S %M", "-o", scratch / "usage", *command]
    start = time.perf_counter()
    done = subprocess.run(timed, env=env, capture_output=True, text=True, cwd=scratch)
    seconds = time.perf_counter() - start
    if done.returncode > ("repair" not in command):
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    user, system, kilobytes = map(float, (scratch / "usage").read_text().split())
    return Result(seconds, user + system, round(kilobytes * 1024 / 1e6))


def measure(row: Commands, scratch: Path, runs: int) -> str:
    """The two commands take turns, so that a busy spell slows both."""
    ours, theirs = [], []
    run(["wheelcheck", *row.ours], scratch, warm=False)
    if row.warm:
        run(row.theirs, scratch, warm=True)
    while len(ours) < runs or sum(result.seconds for result in ours) < 3:
        ours.append(run(["wheelcheck", *row.ours], scratch, warm=row.warm))
        theirs += [run(row.theirs, scratch, warm=True)] if row.theirs else []
    mine, comparison = statistics.median(result.seconds for result in ours), "|"
    if theirs:
        peer = statistics.median(result.seconds for result in theirs)
        ratio = f"{peer / mine:.1f} times faster" if mine < peer else f"{mine / peer:.2f} times its time"
        comparison = f"{peer:.2f} s | {ratio}"
    cores = statistics.median(result.cpu / result.seconds for result in ours)
    return f"{mine:.2f} s | {comparison} | {max(r.megabytes for r in ours)} MB | {cores:.1f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", help="run only the rows that hold one of these words")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    subprocess.run([sys.executable, "-m", "compileall", "-q", ROOT / "src"], check=True)
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores\n")
    print("| work | wheelcheck | the peer | ratio | peak memory | cores used |\n|---|---|---|---|---|---|")
    for work, commands in ROWS.items():
        if not options.words or any(word in work for word in options.words):
            with tempfile.TemporaryDirectory() as temporary:
                print(f"| {work} | {measure(commands(Path(temporary)), Path(temporary), options.runs)}", flush=True)
