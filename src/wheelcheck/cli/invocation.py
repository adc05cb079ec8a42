"""This module holds what every command with a report does before and after its work."""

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
from wheelcheck.report.common import is_diff
from wheelcheck.storage import check_output, short_path, write_output

T = TypeVar("T", bound=Options)
_NARROWEST = 40


class Invocation:
    """One run of a command, with its options, its display of progress, and the delivery of its report."""

    def __init__(self, flags: dict[str, Any]) -> None:
        self._choices = Choices(flags)
        self.format: str = flags["format"]
        self._output = _checked_output(flags["output"])
        self._summary = None
        if self.format == "github":
            self._summary = os.environ.get("GITHUB_STEP_SUMMARY")
        if self._summary:
            # A summary that cannot be written should fail before the work, and not after it.
            _append_to_summary(self._summary, "")
        self.verbosity: int = -1 if flags["quiet"] else flags["verbose"]
        if flags["color"] == "auto":
            self.colour = not self._output and _stdout_shows_colour()
        else:
            self.colour = flags["color"] == "always"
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
        """Return the options of this class. The `fixed` values hold for every system, whatever the user chose."""
        for winner, loser in self._choices.contradictions(cls):
            self.progress.say(f"{winner} wins over {loser}", always=True)
        return self._choices.options(cls, fixed)

    def deliver(self, report: Report, rendered: str | None = None) -> int:
        """Print or write the report, and return the exit code. A command may have `rendered` it already."""
        self.progress.close()
        if self._choices.config_file:
            note = f"the configuration was read from {short_path(self._choices.config_file)}"
            report = replace(report, notes=(*report.notes, note))
            if rendered is not None:
                self.progress.say(note)
        if rendered is None:
            rendered = self._render(report)
        self._write(rendered)

        # Nobody may read a file or a format for programs, so unusable targets are named on stderr too.
        if self._output or self.format != "text":
            for target in report.targets:
                if target.error:
                    self.progress.say(f"error: {target.error}", always=True)
        if self._summary:
            _append_to_summary(self._summary, render(report, "markdown"))
        return report.exit_code

    def _render(self, report: Report) -> str:
        if self.format != "text":
            return render(report, self.format)
        from wheelcheck.report import text

        return text.render(report, colour=self.colour, verbosity=self.verbosity, width=self._width(report))

    def _write(self, rendered: str) -> None:
        if self._output:
            write_output(self._output, rendered.encode("utf-8", "backslashreplace"))
            return
        try:
            click.echo(rendered, nl=False, color=self.colour)
        except OSError as failure:
            raise InputError("stdout", f"cannot be written: {describe(failure)}") from None

    def _width(self, report: Report) -> int | None:
        """Return the width to wrap a `diff` at. Files and pipes get whole lines, so that they can be searched."""
        has_a_width = sys.stdout.isatty() or "COLUMNS" in os.environ
        if not is_diff(report) or self._output or not has_a_width:
            return None
        import shutil

        return max(shutil.get_terminal_size().columns, _NARROWEST)


def _append_to_summary(path: str, text: str) -> None:
    try:
        with open(path, "a", encoding="utf-8") as file:
            file.write(text)
    except OSError as failure:
        raise InputError(path, f"cannot be written: {describe(failure)} (GITHUB_STEP_SUMMARY)") from None


def _checked_output(name: str | None) -> Path | None:
    """Return the file that -o names, or None for stdout. Raise if the report cannot or must not go there."""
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


def _stdout_shows_colour() -> bool:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    return sys.stdout.isatty() or bool(os.environ.get("FORCE_COLOR"))
