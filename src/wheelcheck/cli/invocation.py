"""One run of a command: its options, its progress display, and the delivery of its report."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

import click

from wheelcheck.cli.choices import Choices
from wheelcheck.cli.progress import ConsoleProgress
from wheelcheck.errors import InputError, UsageError, describe
from wheelcheck.model import Report
from wheelcheck.options import Environment, Policy
from wheelcheck.options.table import Options
from wheelcheck.report import render
from wheelcheck.storage import check_output, short_path, write_output

T = TypeVar("T", bound=Options)
_NARROWEST = 40


class Invocation:
    def __init__(self, flags: dict[str, Any]) -> None:
        self._choices = Choices(flags)
        self.format: str = flags["format"]
        self._output = _checked_output(flags["output"])
        self._summary = os.environ.get("GITHUB_STEP_SUMMARY") if self.format == "github" else None
        if self._summary:
            self._add_to_summary("")
        self.verbosity: int = -1 if flags["quiet"] else flags["verbose"]
        self.colour = flags["color"] == "always" or (flags["color"] == "auto" and not self._output and _shows_colour())
        self.progress = ConsoleProgress(quiet=flags["quiet"])
        if flags["quiet"] and flags["verbose"]:
            self.progress.say("--quiet wins over --verbose", always=True)
        self.environment = self.options(Environment)
        self.policy = self.options(Policy)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.progress.close()

    def options(self, cls: type[T], **fixed: Any) -> T:
        """`fixed` holds for every system, whatever is given."""
        for winner, loser in self._choices.contradictions(cls):
            self.progress.say(f"{winner} wins over {loser}", always=True)
        return self._choices.options(cls, fixed)

    def deliver(self, report: Report, rendered: str | None = None) -> int:
        """Print or write the report. Returns the exit code."""
        self.progress.close()
        if self._choices.config_file:
            note = f"the configuration was read from {short_path(self._choices.config_file)}"
            report = replace(report, notes=(*report.notes, note))
            if rendered is not None:
                self.progress.say(note)
        if rendered is None and self.format == "text":
            from wheelcheck.report import text

            rendered = text.render(report, colour=self.colour, verbosity=self.verbosity, width=self._width(report))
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

    def _width(self, report: Report) -> int | None:
        """Returns the width to wrap a `diff` at. Files and pipes get whole lines, so that they can be searched."""
        is_diff = any(target.changes is not None for target in report.targets)
        has_a_width = sys.stdout.isatty() or "COLUMNS" in os.environ
        if not is_diff or self._output or not has_a_width:
            return None
        import shutil

        return max(shutil.get_terminal_size().columns, _NARROWEST)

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


def _shows_colour() -> bool:
    refused = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return not refused and bool(sys.stdout.isatty() or os.environ.get("FORCE_COLOR"))
