"""This module defines `wheelcheck show`."""

from __future__ import annotations

from typing import Any

import click

from wheelcheck.api.repair import repair
from wheelcheck.cli import flags
from wheelcheck.cli.invocation import Invocation
from wheelcheck.options import Environment
from wheelcheck.options.repair import RepairOptions
from wheelcheck.report import FORMATS


@flags.taking(flags.of(RepairOptions), flags.of(Environment), flags.policy(), flags.output(FORMATS))
@click.command("show", short_help="The same as repair --dry-run, as in delvewheel.")
@click.argument("targets", metavar="WHEEL...", nargs=-1, required=True, type=click.Path(readable=False))
def command(targets: tuple[str, ...], **given: Any) -> int:
    """Show what a repair would do: the same as repair --dry-run."""
    with Invocation(given) as run:
        options = run.options(RepairOptions, dry_run=True)
        return run.deliver(repair(targets, options, run.environment, run.policy, progress=run.progress))
