"""This module defines `wheelcheck audit`."""

from __future__ import annotations

from typing import Any

import click

from wheelcheck.api.audit import audit
from wheelcheck.cli import flags
from wheelcheck.cli.invocation import Invocation
from wheelcheck.options import Environment, Policy
from wheelcheck.report import FORMATS
from wheelcheck.tuning import cores


@flags.taking(flags.of(Environment), flags.of(Policy), flags.output(FORMATS))
@click.command("audit", short_help="Will these wheels load in a clean venv, on a clean machine?")
@click.argument("targets", metavar="TARGET...", nargs=-1, required=True, type=click.Path(readable=False))
def command(targets: tuple[str, ...], **given: Any) -> int:
    """Will these wheels load in a clean venv, on a clean machine?

    A TARGET is a wheel, a folder of wheels, a glob, or a published release (name==version). No code of a wheel runs.
    """
    with Invocation(given) as run:
        graph = run.format == "html"
        report = audit(targets, run.environment, run.policy, progress=run.progress, graph=graph, processes=cores())
        return run.deliver(report)
