"""This module defines the options of `verify` that belong to a project, and so may stand in its configuration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from wheelcheck.options.table import Options, many


@dataclass(frozen=True, kw_only=True)
class VerifyOptions(Options):
    """These options say what `verify` does after its loads."""

    run: Sequence[str] = many(
        "COMMAND", "After the loads, run this in the clean venv. --with supplies test tools.", whole_run=True
    )
