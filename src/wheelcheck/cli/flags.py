"""The flags that commands share. Each is named after a field of `wheelcheck.options`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from wheelcheck.platforms import LAYOUTS

C = TypeVar("C", bound=click.Command)


def flag(*names: str, help: str, **settings: Any) -> click.Option:
    """A switch, unless it has a metavar or a type."""
    return click.Option(names, help=help, **{"is_flag": not {"metavar", "type", "count"} & settings.keys(), **settings})


def many(*names: str, metavar: str, help: str, **settings: Any) -> click.Option:
    return flag(*names, metavar=metavar, help=help, multiple=True, **settings)


def taking(*groups: Iterable[click.Option]) -> Callable[[C], C]:
    def add(command: C) -> C:
        command.params += (option for group in groups for option in group)
        return command

    return add


def machine() -> list[click.Option]:
    return [
        many("--assume", metavar="vcredist|gpu-driver|GLOB", help="What you require of users' machines."),
        flag(
            "--python-version",
            metavar="X.Y",
            help="For wheels that fit several Pythons. Default: the nearest to this one.",
        ),
        flag("--cache-dir", metavar="DIR", help="Where downloads and facts about binaries are kept."),
        flag("--no-cache", help="Keep nothing between runs."),
    ]


def environment() -> list[click.Option]:
    return [
        flag("-i", "--index-url", metavar="URL", help="The package index. pip's configuration is the default."),
        many("--extra-index-url", metavar="URL", help="A further index."),
        many("--index-for", metavar="NAME=URL", help="Take this one package from this index alone."),
        many("-f", "--find-links", metavar="DIR|URL", help="A folder or page of wheels."),
        flag("--no-index", help="Use no index."),
        many("-c", "--constraint", metavar="FILE", help="Limit the versions of dependencies."),
        flag("--no-deps", help="Install no dependencies."),
        flag("--pre", help="Allow pre-releases."),
        many(
            "--with",
            "with_",
            metavar="WHEEL|REQUIREMENT",
            help="Install this too. A version overrides the declared one.",
        ),
        flag("--env", metavar="PATH", help="Take dependencies from this installed environment first."),
        flag("--lock", metavar="FILE", help="Take dependencies from this pylock.toml."),
        flag("--exclude-newer", metavar="DATE", help="Use no file that was uploaded after this date."),
        flag("--offline", help="Use only local files and the cache."),
        many("--extra", metavar="NAME", help="Install as pkg[NAME]."),
        flag(
            "--resolution",
            type=click.Choice(["highest", "lowest", "all"]),
            help="Which allowed versions to try. Default: highest.",
        ),
        flag(
            "--max-versions",
            metavar="N",
            type=click.IntRange(2),
            help="Per dependency, for --resolution all. Default: 12.",
        ),
        many("--platform", metavar="TAG", help="Which wheels to fetch for a target such as name==1.0."),
        flag("--layout", type=click.Choice(LAYOUTS), help="How it is installed. Default: venv."),
        *machine(),
    ]


def policy() -> list[click.Option]:
    return [
        flag("--strict/--no-strict", help="Warnings fail too."),
        many("--ignore", metavar="CODE[:GLOB]", help="Drop these findings. The glob is on the library or the binary."),
        flag("--baseline", metavar="FILE", help="An earlier JSON report: only new findings count. '' turns it off."),
    ]


def output(formats: Iterable[str]) -> list[click.Option]:
    return [
        flag("--format", type=click.Choice(list(formats)), default="text", help="The report's format. Default: text."),
        flag("-o", "--output", metavar="FILE", help="Write the report here, not to stdout."),
        flag("--color", type=click.Choice(["auto", "always", "never"]), default="auto", help="Default: auto."),
        flag("-q", "--quiet", help="Show only what fails."),
        flag("-v", "--verbose", count=True, help="Show more, such as where each dependency came from."),
        flag("--config", metavar="FILE", help="Read [tool.wheelcheck] from here, not from the nearest pyproject.toml."),
    ]
