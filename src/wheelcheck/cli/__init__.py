"""This package is the command line, which turns flags and configuration into a report and an exit code."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from wheelcheck.cli.streams import prepare_streams
from wheelcheck.errors import WheelcheckError, internal_error
from wheelcheck.tuning import tune_interpreter, with_room_for_frames

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code. Errors become a line on stderr."""
    # These imports wait until `run` has tuned the interpreter.
    import click

    from wheelcheck.cli.commands import wheelcheck

    try:
        # Globs are expanded by the commands, in the same way on every system.
        return wheelcheck.main(arguments, "wheelcheck", standalone_mode=False, windows_expand_args=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        print("wheelcheck: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except Exception as error:
        from wheelcheck.report.common import printable

        message = str(error)
        if not isinstance(error, WheelcheckError | OSError):
            if os.environ.get("WHEELCHECK_DEBUG"):
                raise
            message = internal_error(error)
        print(f"wheelcheck: error: {printable(message)}", file=sys.stderr)
        return 2


def run() -> NoReturn:
    """Make the settings that suit a process of its own, run `main`, and exit. This is the program's entry point."""
    prepare_streams()
    # A CI job that is cancelled, or a terminal that is closed, gets the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    # Worker processes would otherwise import from the working folder, which may hold anything.
    os.environ["PYTHONSAFEPATH"] = "1"
    tune_interpreter()
    try:
        status = with_room_for_frames(main)
        with suppress(OSError):
            sys.stdout.flush()
    except KeyboardInterrupt:
        # Click handles an interrupt only while a command runs, and not during the imports before it.
        status = _INTERRUPTED
    # Every file is closed by now, and freeing each object in turn would take a tenth of a large run.
    os._exit(status)
