"""This module defines `wheelcheck doctor`."""

from __future__ import annotations

from typing import Any

import click

from wheelcheck.api.doctor import doctor
from wheelcheck.cli import flags
from wheelcheck.cli.invocation import Invocation
from wheelcheck.report import FORMATS


@flags.taking(flags.machine(), flags.policy(), flags.output(FORMATS))
@click.command("doctor", short_help="Why does it fail in this installed environment, folder or DLL?")
@click.argument("path", required=False, type=click.Path(readable=False))
@click.option("--import", "imports", metavar="MODULE", multiple=True, help="Follow only this import.")
def command(path: str | None, imports: tuple[str, ...], **given: Any) -> int:
    """Why does it fail in this installed environment, folder or DLL?

    PATH is a venv, a user site, a conda environment, a folder or one library. The default is the active
    environment, or else the one that wheelcheck runs in. Nothing is imported for real.
    """
    with Invocation(given) as run:
        report = doctor(path, imports, run.environment, run.policy, progress=run.progress, graph=run.format == "html")
        return run.deliver(report)
