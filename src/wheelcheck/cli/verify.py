from __future__ import annotations

from typing import Any

import click

from wheelcheck.api.verify import verify
from wheelcheck.cli import flags
from wheelcheck.cli.invocation import Invocation
from wheelcheck.options import Environment
from wheelcheck.report import FORMATS


@flags.taking(flags.of(Environment), flags.policy(), flags.output(FORMATS))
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
    default=60,
    help="For each load. Default: 60.",
)
def command(targets: tuple[str, ...], python: str | None, wine: str | None, timeout: float, **given: Any) -> int:
    """Install it in a real, scrubbed venv, load every binary, and compare with the audit.

    This is the only command that runs a wheel's code, and its dependencies'.
    """
    with Invocation(given) as run:
        report = verify(
            targets, run.environment, run.policy, python=python, wine=wine, timeout=timeout, progress=run.progress
        )
        return run.deliver(report)
