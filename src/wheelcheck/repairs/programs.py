"""The other programs that a flag has a repair run."""

from __future__ import annotations

import os
import shlex
import subprocess

from wheelcheck.errors import describe
from wheelcheck.repairs.plan import RefusalError


def strip(path: str) -> None:
    _run(["strip", "--strip-unneeded", path], "--strip")


def sign(command: str, path: str) -> None:
    """No shell is involved, so that a file's name cannot become a command."""
    try:
        # Backslashes are path separators on Windows, not escapes.
        words = shlex.split(command.replace("\\", "\\\\") if os.sep == "\\" else command)
    except ValueError as error:
        raise RefusalError(f"--sign-command cannot be split into words: {error}") from None
    placed = [word.replace("{file}", path).replace("{}", path) for word in words]
    _run(placed if placed != words else [*words, path], "--sign-command")


def _run(words: list[str], flag: str) -> None:
    try:
        done = subprocess.run(words, input="", capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise RefusalError(f"{flag} cannot run {words[0]}: {describe(error)}") from None
    if done.returncode:
        said = (done.stderr or done.stdout).strip()[-300:]
        raise RefusalError(f"{flag} failed with status {done.returncode}: {said}")
