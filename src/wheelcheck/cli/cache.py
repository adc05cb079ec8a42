"""This module defines `wheelcheck cache`."""

from __future__ import annotations

from pathlib import Path

import click

from wheelcheck.cache import Cache, size_limit
from wheelcheck.cli import config
from wheelcheck.quantities import counted, sized


@click.command("cache", short_help="Show, prune or empty the cache.")
@click.argument("action", type=click.Choice(["info", "dir", "prune", "clean"]), default="info")
@click.option("--cache-dir", metavar="DIR", help="The cache's folder.")
def command(action: str, cache_dir: str | None) -> None:
    """Show the cache's size (info) or folder (dir), cut it to its limit (prune), or empty it (clean).

    WHEELCHECK_CACHE_LIMIT sets the limit, and WHEELCHECK_CACHE_DIR or XDG_CACHE_HOME the place.
    """
    folder = cache_dir or config.load().values.get("cache_dir")
    cache = Cache(Path(folder) if folder else None)
    if action == "dir":
        click.echo(cache.root)
    elif action == "info":
        sizes = [size for _, size, _ in cache.entries()]
        used = f"{counted(len(sizes), 'entry')}, {sized(sum(sizes))}"
        click.echo(f"{cache.root}: {used} of at most {sized(size_limit())}")
    else:
        limit = size_limit() if action == "prune" else 0
        click.echo(f"freed {sized(cache.prune(limit))}")
