"""One run of a command: its options, its progress display, and the delivery of its report."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

import click
from click.core import ParameterSource

from wheelcheck.cli import config
from wheelcheck.cli.progress import ConsoleProgress
from wheelcheck.errors import InputError, UsageError, describe
from wheelcheck.model import Report
from wheelcheck.options import Environment, Policy
from wheelcheck.options.table import Options, Shape, key_of, options_of
from wheelcheck.report import render
from wheelcheck.storage import check_output, write_output

T = TypeVar("T", bound=Options)


class Invocation:
    def __init__(self, flags: dict[str, Any]) -> None:
        context = click.get_current_context()
        self._given = {k: v for k, v in flags.items() if context.get_parameter_source(k) is not ParameterSource.DEFAULT}
        self._repairs = "exclude" in flags
        self._configured = config.load(flags["config"])
        self.format: str = flags["format"]
        self._output = _checked_output(flags["output"])
        self._summary = os.environ.get("GITHUB_STEP_SUMMARY") if self.format == "github" else None
        if self._summary:
            self._add_to_summary("")
        self.verbosity: int = -1 if flags["quiet"] else flags["verbose"]
        automatic = not os.environ.get("NO_COLOR") and (sys.stdout.isatty() or os.environ.get("FORCE_COLOR"))
        automatic = automatic and not self._output and os.environ.get("TERM") != "dumb"
        self.colour = flags["color"] == "always" or (flags["color"] == "auto" and bool(automatic))
        self.progress = ConsoleProgress(quiet=flags["quiet"])
        if flags["quiet"] and flags["verbose"]:
            self.progress.say("--quiet wins over --verbose", always=True)
        self.environment = self.options(Environment)
        self.policy = self.options(Policy)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.progress.close()

    def _contradictions(self, cls: type[Options]) -> Iterator[tuple[str, str]]:
        given = self._given
        for name, option in options_of(cls).items():
            key, value = key_of(name), given.get(name, self._configured.get(name))
            if option.negatable and name in given:
                value = given[name][-1]
                if len(set(given[name])) > 1:
                    yield (f"--{key}", f"--no-{key}") if value else (f"--no-{key}", f"--{key}")
            winner = f"--{key}" if name in given else f"the configured {key}"
            yield from ((winner, f"--{key_of(other)}") for other in option.overrides if value and other in given)

    def options(self, cls: type[T], **fixed: Any) -> T:
        """A flag replaces a configured value, and a system's table the general one. Lists add up.

        `fixed` holds for every system, whatever is given.
        """
        for winner, loser in self._contradictions(cls):
            self.progress.say(f"{winner} wins over {loser}", always=True)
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

    def deliver(self, report: Report, rendered: str | None = None) -> int:
        """Print or write the report. Returns the exit code."""
        self.progress.close()
        if rendered is None and self.format == "text":
            from wheelcheck.report import text

            rendered = text.render(report, colour=self.colour, verbosity=self.verbosity)
        rendered = render(report, self.format) if rendered is None else rendered
        if self._output:
            write_output(self._output, rendered.encode("utf-8", "backslashreplace"))
        else:
            try:
                click.echo(rendered, nl=False, color=self.colour)
            except OSError as failure:
                raise InputError("stdout", f"cannot be written: {describe(failure)}") from None
        if self._output or self.format != "text":
            for error in (target.error for target in report.targets if target.error):
                self.progress.say(f"error: {error}", always=True)
        if self._summary:
            self._add_to_summary(render(report, "markdown"))
        return report.exit_code

    def _add_to_summary(self, text: str) -> None:
        try:
            with open(str(self._summary), "a", encoding="utf-8") as file:
                file.write(text)
        except OSError as failure:
            raise InputError(self._summary, f"cannot be written: {describe(failure)} (GITHUB_STEP_SUMMARY)") from None


def _checked_output(name: str | None) -> Path | None:
    if name is None or name == "-":
        return None
    if not name:
        raise UsageError("-o takes a file's name, or - for stdout, and was given an empty one")
    if name.endswith(("/", os.sep)):
        raise UsageError(f"-o names the report's file, and {name} is a folder")
    if os.path.realpath(name).lower().endswith(".whl"):
        raise UsageError(f"-o names the report's file, and {name} is a wheel")
    check_output(Path(name))
    return Path(name)


def _split(values: Iterable[str], separators: str) -> list[str]:
    if not separators:
        return list(values)
    return [part.strip() for value in values for part in re.split(f"[{separators}]", value) if part.strip()]


def _pair(name: str, item: str) -> tuple[str, str]:
    key, equals, value = item.partition("=")
    if not (key and equals and value):
        raise UsageError(f"--{key_of(name)} takes two values joined by '='; see --help")
    return key, value
