"""This module defines `wheelcheck needed`."""

from __future__ import annotations

from pathlib import Path

import click

from wheelcheck.api.needed import needed
from wheelcheck.report.common import printable
from wheelcheck.report.terminal import line_start


@click.command("needed", short_help="List the libraries that one binary imports, as in delvewheel.")
@click.argument("file", type=click.Path(readable=False, path_type=Path))
@click.option("-v", count=True, expose_value=False, hidden=True)
def command(file: Path) -> None:
    """List the libraries that one binary imports directly."""
    for name in needed(file):
        click.echo(line_start(printable(name)))
