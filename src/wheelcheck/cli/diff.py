"""This module defines `wheelcheck diff`."""

from __future__ import annotations

from typing import Any

import click

from wheelcheck.api.diff import diff
from wheelcheck.cli import flags
from wheelcheck.cli.invocation import Invocation
from wheelcheck.options import Environment
from wheelcheck.report import FORMATS


@flags.taking(flags.of(Environment), flags.policy(), flags.output(FORMATS))
@click.command("diff", short_help="What does this release need that the last one did not?")
@click.argument("old", type=click.Path(readable=False))
@click.argument("new", type=click.Path(readable=False))
def command(old: str, new: str, **given: Any) -> int:
    """What does this release need that the last one did not?

    OLD and NEW are wheels, folders or published releases; 'name>=0' is the latest. It exits with 1 on a new error.
    """
    with Invocation(given) as run:
        return run.deliver(diff(old, new, run.environment, run.policy, progress=run.progress))
