"""This module defines `wheelcheck repair`."""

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
@click.command("repair", short_help="Make them load.")
@click.argument("targets", metavar="WHEEL...", nargs=-1, required=True, type=click.Path(readable=False))
def command(targets: tuple[str, ...], **given: Any) -> int:
    """Make wheels load: vendor what is missing, and point the loader at what is installed.

    The result is audited before it is written. List flags repeat, and split on the path separator.
    """
    with Invocation(given) as run:
        options = run.options(RepairOptions)
        return run.deliver(repair(targets, options, run.environment, run.policy, progress=run.progress))
