"""This module makes the flags that commands share from the fields of `wheelcheck.options`."""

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
    """Return a decorator that adds these groups of flags to a command."""

    def add(command: C) -> C:
        for group in groups:
            command.params.extend(group)
        return command

    return add


def _flag(name: str, option: Option) -> click.Option:
    """Make the flag for the field of this name."""
    key = key_of(name)
    long_form = f"--{key}/--no-{key}" if option.negatable else f"--{key}"
    # Click takes the name without dashes for that of the parameter.
    names = [long_form, *option.aliases, name]
    if option.short:
        names.insert(0, option.short)

    settings: dict[str, Any] = {}
    if option.shape is Shape.SWITCH:
        settings["is_flag"] = True
    else:
        settings["metavar"] = option.metavar
    if option.choices:
        settings["type"] = click.Choice(option.choices)
    elif option.shape is Shape.NUMBER:
        settings["type"] = click.IntRange(option.minimum)
    # Each use of a negatable flag is kept, so that a contradiction can be named.
    repeats = option.shape in (Shape.LIST, Shape.TABLE) or option.negatable
    return click.Option(names, help=option.help, envvar=option.envvar, multiple=repeats, **settings)


def of(cls: type[Options]) -> list[click.Option]:
    """Return all the flags of a class of options."""
    return [_flag(name, option) for name, option in options_of(cls).items() if option.has_flag]


def machine() -> list[click.Option]:
    """Return the flags of `Environment` that apply where nothing is resolved or installed."""
    return [flag for flag in of(Environment) if flag.name in _OF_THE_MACHINE]


def policy() -> list[click.Option]:
    """Return the flags of `Policy` without the promises, which only `audit` holds a release to."""
    return [flag for flag in of(Policy) if flag.name not in _PROMISES]


def output(formats: Iterable[str]) -> list[click.Option]:
    """Return the flags that every command with a report has."""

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
