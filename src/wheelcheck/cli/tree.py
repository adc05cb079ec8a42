"""This module defines `wheelcheck tree`."""

from __future__ import annotations

from typing import Any

import click

from wheelcheck.api.audit import tree
from wheelcheck.cli import flags
from wheelcheck.cli.invocation import Invocation
from wheelcheck.options import Environment
from wheelcheck.report import tree as view


@flags.taking(flags.of(Environment), flags.output(("text", "json", "dot", "html")))
@click.command("tree", short_help="What loads what, and where does each library come from?")
@click.argument("targets", metavar="TARGET...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option("--why", metavar="NAME", help="Show the chains that need this library, and each place that was searched.")
def command(targets: tuple[str, ...], why: str | None, **given: Any) -> int:
    """What loads what, and where does each library come from?

    Findings do not change the exit code. -v lists each library of the system.
    """
    with Invocation(given) as run:
        report = tree(targets, run.environment, progress=run.progress)
        if why:
            report = view.leading_to(report, why)
        text = None
        if run.format == "text":
            text = view.render(report, colour=run.colour, verbosity=run.verbosity, why=why)
        exit_code = run.deliver(report, text)
        # Only an unusable target fails this command.
        return exit_code if exit_code == 2 else 0
