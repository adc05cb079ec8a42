"""The flags that commands share, made from the fields of `wheelcheck.options`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from wheelcheck.options import Environment, Policy
from wheelcheck.options.table import Option, Options, Shape, key_of, options_of

C = TypeVar("C", bound=click.Command)
_OF_THE_MACHINE = ("project", "assume", "python_version", "cache_dir", "no_cache")
_PROMISES = ("gpu", "expect", "max_size")


def taking(*groups: Iterable[click.Option]) -> Callable[[C], C]:
    def add(command: C) -> C:
        command.params += (option for group in groups for option in group)
        return command

    return add


def _flag(name: str, option: Option) -> click.Option:
    key = key_of(name)
    names = filter(None, (option.short, f"--{key}" + f"/--no-{key}" * option.negatable, *option.aliases, name))
    settings: dict[str, Any] = {"is_flag": True} if option.shape is Shape.SWITCH else {"metavar": option.metavar}
    if option.choices:
        settings["type"] = click.Choice(option.choices)
    elif option.shape is Shape.NUMBER:
        settings["type"] = click.IntRange(option.minimum)
    # Each use of a negatable flag is kept, so that a contradiction can be named.
    repeats = option.shape in (Shape.LIST, Shape.TABLE) or option.negatable
    return click.Option(list(names), help=option.help, envvar=option.envvar, multiple=repeats, **settings)


def of(cls: type[Options]) -> list[click.Option]:
    return [_flag(name, option) for name, option in options_of(cls).items() if option.has_flag]


def machine() -> list[click.Option]:
    return [flag for flag in of(Environment) if flag.name in _OF_THE_MACHINE]


def policy() -> list[click.Option]:
    """Without the promises, which only `audit` holds a release to."""
    return [flag for flag in of(Policy) if flag.name not in _PROMISES]


def output(formats: Iterable[str]) -> list[click.Option]:
    def flag(*names: str, **settings: Any) -> click.Option:
        return click.Option(names, **settings)

    return [
        flag("--format", type=click.Choice(list(formats)), default="text", help="The report's format. Default: text."),
        flag("-o", "--output", metavar="FILE", help="Write the report here, not to stdout."),
        flag("--color", type=click.Choice(["auto", "always", "never"]), default="auto", help="Default: auto."),
        flag("-q", "--quiet", is_flag=True, help="Show only what fails."),
        flag("-v", "--verbose", count=True, help="Show more, such as where each dependency came from."),
        flag("--config", metavar="FILE", help="Read [tool.wheelcheck] from here, not from the nearest pyproject.toml."),
    ]
