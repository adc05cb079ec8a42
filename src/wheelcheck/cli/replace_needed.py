"""This module defines `wheelcheck replace-needed`."""

from __future__ import annotations

from pathlib import Path

import click

from wheelcheck.api.needed import replace_needed


@click.command("replace-needed", short_help="Rename the libraries that one binary imports, as in delvewheel.")
@click.argument("file", type=click.Path(readable=False, path_type=Path))
@click.option("-change", "--change", nargs=2, multiple=True, required=True, metavar="OLD NEW", help="Repeats.")
@click.option("--strip", is_flag=True, expose_value=False, help="Accepted for delvewheel's sake: it is never needed.")
@click.option("-v", count=True, expose_value=False, hidden=True)
def command(file: Path, change: tuple[tuple[str, str], ...]) -> None:
    """Rename libraries that one binary imports. The file is changed in place, and nothing is audited."""
    replace_needed(file, change)
