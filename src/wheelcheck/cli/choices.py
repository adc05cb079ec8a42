"""From a command's flags and the configuration to its options."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from wheelcheck.cli import config
from wheelcheck.errors import UsageError
from wheelcheck.options import Environment
from wheelcheck.options.table import Options, Shape, key_of, options_of

T = TypeVar("T", bound=Options)


class Choices:
    def __init__(self, flags: dict[str, Any]) -> None:
        context = click.get_current_context()
        self._given = {k: v for k, v in flags.items() if context.get_parameter_source(k) is not ParameterSource.DEFAULT}
        self._repairs = "exclude" in flags
        self.config_file, self._configured = config.load(flags["config"], flags.get("project"))
        # The pyproject.toml of --config names the project's indexes too.
        if flags["config"] and self.config_file and self.config_file.name == "pyproject.toml":
            self._configured.setdefault("project", str(self.config_file.parent))

    def contradictions(self, cls: type[Options]) -> Iterator[tuple[str, str]]:
        """Each setting that wins, with the flag that it leaves without effect."""
        given = self._given
        for name, option in options_of(cls).items():
            key, value = key_of(name), given.get(name, self._configured.get(name))
            if option.negatable and name in given:
                value = given[name][-1]
                if len(set(given[name])) > 1:
                    yield (f"--{key}", f"--no-{key}") if value else (f"--no-{key}", f"--{key}")
            winner = f"--{key}" if name in given else f"the configured {key}"
            yield from ((winner, f"--{key_of(other)}") for other in option.overrides if value and other in given)

    def options(self, cls: type[T], fixed: dict[str, Any]) -> T:
        """A flag replaces a configured value, and a system's table the general one. Lists add up."""
        tables, general = self._configured.get("per_system", {}), self._values(cls, self._configured) | fixed
        special = {system: self._values(cls, self._configured, table) | fixed for system, table in tables.items()}
        return cls(**general, per_system={system: cls(**own) for system, own in special.items() if own != general})

    def _values(self, cls: type[Options], *tables: dict[str, Any]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, option in options_of(cls).items():
            given, configured = self._given.get(name), [table[name] for table in tables if name in table]
            if option.shape is Shape.TABLE:
                values[name] = {key: value for table in configured for key, value in table.items()}
                values[name] |= dict(_pair(name, item) for item in given or ())
            elif option.shape is Shape.LIST:
                inherited = (item for items in reversed(configured) for item in items)
                values[name] = (*_split(given or (), option.separators), *inherited)
            elif given is not None:
                values[name] = given[-1] if option.negatable else given
            elif configured:
                values[name] = configured[-1]
        if cls is Environment and not self._repairs:
            # What a repair is told to leave out must not fail the audit of its result.
            values["assume"] += tuple(name for table in tables for name in table.get("exclude", ()))
        return values


def _split(values: Iterable[str], separators: str) -> list[str]:
    if not separators:
        return list(values)
    return [part.strip() for value in values for part in re.split(f"[{separators}]", value) if part.strip()]


def _pair(name: str, item: str) -> tuple[str, str]:
    key, equals, value = item.partition("=")
    if not (key and equals and value):
        raise UsageError(f"--{key_of(name)} takes two values joined by '='; see --help")
    return key, value
