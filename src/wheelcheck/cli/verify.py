"""This module defines `wheelcheck verify`."""

from __future__ import annotations

from typing import Any

import click

from wheelcheck.api.verify import SECONDS_FOR_A_LOAD, verify
from wheelcheck.cli import flags
from wheelcheck.cli.invocation import Invocation
from wheelcheck.options import Environment
from wheelcheck.options.verify import VerifyOptions
from wheelcheck.report import FORMATS


@flags.taking(flags.of(VerifyOptions), flags.of(Environment), flags.policy(), flags.output(FORMATS))
@click.command("verify", short_help="Install it in a real, scrubbed venv and load every binary.")
@click.argument("targets", metavar="WHEEL...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option(
    "--python", metavar="EXE", help="The Python to use. Default: this one. Off Windows, a python.exe runs under Wine."
)
@click.option("--wine", metavar="COMMAND", help="Wine's program. Default: wine64 or wine. WINEPREFIX is honoured.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, min_open=True),
    help="For each load and command. Default: 60 for a load, and none for a command.",
)
def command(targets: tuple[str, ...], python: str | None, wine: str | None, timeout: float | None, **given: Any) -> int:
    """Install it in a real, scrubbed venv, load every binary, and compare with the audit.

    A load or command that works only with a library of this machine fails.
    This is the only command that runs a wheel's code, and its dependencies'.
    """
    with Invocation(given) as run:
        commands = run.options(VerifyOptions).run
        report = verify(
            targets,
            run.environment,
            run.policy,
            python=python,
            wine=wine,
            timeout=timeout or SECONDS_FOR_A_LOAD,
            run=commands,
            run_timeout=timeout,
            progress=run.progress,
        )
        return run.deliver(report)
