"""This module merges a command's flags with the configuration, and makes the options of the API from them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from wheelcheck.cli import config
from wheelcheck.errors import UsageError
from wheelcheck.options import Environment
from wheelcheck.options.table import Option, Options, Shape, key_of, options_of

T = TypeVar("T", bound=Options)


class Choices:
    """What the user chose, by flags and in the configuration. Both are kept by the name of the option's field."""

    def __init__(self, flags: dict[str, Any]) -> None:
        context = click.get_current_context()
        self._given = {}
        for name, value in flags.items():
            if context.get_parameter_source(name) is not ParameterSource.DEFAULT:
                self._given[name] = value
        self._command_takes_exclude = "exclude" in flags
        self.config_file, self._configured = config.load(flags["config"], flags.get("project"))
        # The pyproject.toml of --config names the project's indexes too.
        if flags["config"] and self.config_file and self.config_file.name == "pyproject.toml":
            self._configured.setdefault("project", str(self.config_file.parent))

    def contradictions(self, cls: type[Options]) -> Iterator[tuple[str, str]]:
        """Yield each setting that wins, with the flag that it leaves without effect."""
        for name, option in options_of(cls).items():
            key = key_of(name)
            if name in self._given:
                winner = f"--{key}"
                value = self._given[name]
            else:
                winner = f"the configured {key}"
                value = self._configured.get(name)

            # Of --flag and --no-flag, the last one wins.
            if option.negatable and name in self._given:
                uses = self._given[name]
                value = uses[-1]
                if value and False in uses:
                    yield f"--{key}", f"--no-{key}"
                elif not value and True in uses:
                    yield f"--no-{key}", f"--{key}"

            for other in option.overrides:
                if value and other in self._given:
                    yield winner, f"--{key_of(other)}"

    def options(self, cls: type[T], fixed: dict[str, Any]) -> T:
        """Make the options. A flag replaces a configured value, and a system's table the general one. Lists add up."""
        general = self._values(cls, self._configured) | fixed
        per_system = {}
        for system, table in self._configured.get("per_system", {}).items():
            values = self._values(cls, self._configured, table) | fixed
            if values != general:
                per_system[system] = cls(**values)
        return cls(**general, per_system=per_system)

    def _values(self, cls: type[Options], *tables: dict[str, Any]) -> dict[str, Any]:
        """Return the value of each field that is set. A later table is more specific than an earlier one."""
        values: dict[str, Any] = {}
        for name, option in options_of(cls).items():
            given = self._given.get(name)
            configured = [table[name] for table in tables if name in table]
            if option.shape is Shape.TABLE:
                values[name] = _merged_table(name, given or (), configured)
            elif option.shape is Shape.LIST:
                values[name] = _merged_list(option, given or (), configured)
            elif given is not None:
                values[name] = given[-1] if option.negatable else given
            elif configured:
                values[name] = configured[-1]
        if cls is Environment and not self._command_takes_exclude:
            # What a repair is told to leave out must not fail the audit of its result.
            for table in tables:
                values["assume"] += tuple(table.get("exclude", ()))
        return values


def _merged_table(name: str, given: Iterable[str], configured: list[dict[str, str]]) -> dict[str, str]:
    """Merge the configured tables, and then the KEY=VALUE items of the flag."""
    merged: dict[str, str] = {}
    for table in configured:
        merged.update(table)
    for item in given:
        key, _, value = item.partition("=")
        if not (key and value):
            raise UsageError(f"--{key_of(name)} takes two values joined by '='; see --help")
        merged[key] = value
    return merged


def _merged_list(option: Option, given: Iterable[str], configured: list[list[str]]) -> tuple[str, ...]:
    """Join the lists, with the most specific first, since the order is that of a search."""
    merged = []
    for value in given:
        if not option.separators:
            merged.append(value)
            continue
        for part in re.split(f"[{option.separators}]", value):
            if part.strip():
                merged.append(part.strip())
    for items in reversed(configured):
        merged += items
    return tuple(merged)
