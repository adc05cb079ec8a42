from __future__ import annotations

import click

from wheelcheck.codes import CODES, lookup


def _complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    return [code for code in CODES if code.startswith(typed)]


@click.command("explain", short_help="What does this finding mean, and how is it fixed?")
@click.argument("code", required=False, shell_complete=_complete)
def command(code: str | None) -> None:
    """What does this finding mean, and how is it fixed? Without CODE, list them all."""
    if code is None:
        click.echo("\n".join(f"{name:<26}{entry.severity:<9}{entry.summary}" for name, entry in CODES.items()))
        return
    entry = lookup(code)
    paragraphs = (f"{entry.severity}[{code}]: {entry.summary}", entry.cause, f"Fix: {entry.fix}")
    click.echo("\n\n".join(click.wrap_text(paragraph, 100) for paragraph in paragraphs))
