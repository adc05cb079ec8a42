"""This module defines the group of commands. A command's module is imported only when it runs."""

from __future__ import annotations

import click

from wheelcheck.version import __version__

_COMMANDS = ("audit", "repair", "tree", "diff", "doctor", "verify", "explain", "cache", "completion")
_ALIASES = ("show", "needed", "replace-needed")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_COMMANDS, *_ALIASES]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        match cmd_name:
            case "audit":
                from wheelcheck.cli.audit import command
            case "repair":
                from wheelcheck.cli.repair import command
            case "tree":
                from wheelcheck.cli.tree import command
            case "diff":
                from wheelcheck.cli.diff import command
            case "doctor":
                from wheelcheck.cli.doctor import command
            case "verify":
                from wheelcheck.cli.verify import command
            case "explain":
                from wheelcheck.cli.explain import command
            case "cache":
                from wheelcheck.cli.cache import command
            case "completion":
                from wheelcheck.cli.completion import command
            case "show":
                from wheelcheck.cli.show import command
            case "needed":
                from wheelcheck.cli.needed import command
            case "replace-needed":
                from wheelcheck.cli.replace_needed import command
            case _:
                return None
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, "-V", "--version", prog_name="wheelcheck", message="%(prog)s %(version)s")
def wheelcheck() -> None:
    """Find out whether a wheel's native libraries load on a clean machine, and repair it.

    Exit codes: 0 no error, 1 an error was found or the repair failed, 2 wrong usage or unusable input.
    """
