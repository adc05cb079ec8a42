"""This module defines the options that turn findings into a verdict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wheelcheck.options.table import Options, StrPath, many, pairs, switch, text


@dataclass(frozen=True, kw_only=True)
class Policy(Options):
    """These options say which findings fail, and what `audit` demands of a release."""

    strict: bool = switch("Warnings fail too.", negatable=True)
    ignore: Sequence[str] = many("CODE[:GLOB]", "Drop these findings. The glob is on the library or the binary.")
    baseline: StrPath | None = text(
        None, "FILE", "An earlier JSON report: only new findings count. '' turns it off.", path=True
    )
    severity: Mapping[str, str] = pairs(
        "CODE=LEVEL", 'Make a code an "error", a "warning" or "ignore".', has_flag=False
    )
    gpu: Sequence[str] = many("sm_NN", "The wheel must have CUDA code that runs on this GPU.", separators=", ")
    expect: Sequence[str] = many(
        "BUILD", "Some wheel must serve this build, such as cp312-win_amd64. Split on white space.", whole_run=True
    )
    max_size: str | int | None = text(None, "SIZE", "No wheel may be larger, such as 100MB.", or_number=True)
