"""One run of a command: its options, its progress display, and the delivery of its report."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self, TypeVar

import click
from click.core import ParameterSource

from wheelcheck.cli import config
from wheelcheck.cli.progress import ConsoleProgress
from wheelcheck.errors import InputError, UsageError, describe
from wheelcheck.model import Report
from wheelcheck.options import Environment, Policy, RepairOptions
from wheelcheck.options.table import Shape, key_of, options_of
from wheelcheck.report import render, text
from wheelcheck.storage import replacing

T = TypeVar("T", bound=Environment | Policy | RepairOptions)


class Invocation:
    def __init__(self, flags: dict[str, Any]) -> None:
        context = click.get_current_context()
        self._given = {k: v for k, v in flags.items() if context.get_parameter_source(k) is not ParameterSource.DEFAULT}
        self._configured = config.load(flags["config"])
        self._output = Path(flags["output"]) if flags["output"] not in (None, "-") else None
        if self._output and self._output.suffix == ".whl":
            raise UsageError(f"-o names the report's file, and {self._output} is a wheel")
        self.format: str = flags["format"]
        self.verbosity: int = -1 if flags["quiet"] else flags["verbose"]
        automatic = not os.environ.get("NO_COLOR") and (sys.stdout.isatty() or os.environ.get("FORCE_COLOR"))
        automatic = automatic and not self._output and os.environ.get("TERM") != "dumb"
        self.colour = flags["color"] == "always" or (flags["color"] == "auto" and bool(automatic))
        self.progress = ConsoleProgress(quiet=flags["quiet"])
        self.environment = self.options(Environment)
        self.policy = self.options(Policy)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.progress.close()

    def options(self, cls: type[T]) -> T:
        """A flag replaces a configured value, and adds to a configured list."""
        values: dict[str, Any] = {}
        for name, option in options_of(cls).items():
            given, configured = self._given.get(name), self._configured.get(name)
            if option.shape is Shape.TABLE:
                values[name] = (configured or {}) | dict(_pair(name, item) for item in given or ())
            elif option.shape is Shape.LIST:
                values[name] = (*_split(given or (), option.separators), *(configured or ()))
            elif given is not None or configured is not None:
                values[name] = configured if given is None else given
        return cls(**values)

    def deliver(self, report: Report, rendered: str | None = None) -> int:
        """Print or write the report. Returns the exit code."""
        self.progress.close()
        if rendered is None and self.format == "text":
            rendered = text.render(report, colour=self.colour, verbosity=self.verbosity)
        rendered = render(report, self.format) if rendered is None else rendered
        if self._output:
            with replacing(self._output, durable=False) as sink:
                sink.write(rendered.encode("utf-8", "backslashreplace"))
        else:
            click.echo(rendered, nl=False, color=self.colour)
        if self._output or self.format != "text":
            for error in (target.error for target in report.targets if target.error):
                self.progress.say(f"error: {error}", always=True)
        if self.format == "github" and (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
            try:
                with open(summary, "a", encoding="utf-8") as file:
                    file.write(render(report, "markdown"))
            except OSError as failure:
                raise InputError(summary, describe(failure)) from None
        return report.exit_code


def _split(values: Iterable[str], separators: str) -> list[str]:
    if not separators:
        return list(values)
    return [part.strip() for value in values for part in re.split(f"[{separators}]", value) if part.strip()]


def _pair(name: str, item: str) -> tuple[str, str]:
    key, equals, value = item.partition("=")
    if not (key and equals and value):
        raise UsageError(f"--{key_of(name)} takes two values joined by '='; see --help")
    return key, value
