from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wheelcheck.options.table import Options, StrPath, many, pairs, switch, text


@dataclass(frozen=True, kw_only=True)
class Policy(Options):
    """Which findings fail."""

    strict: bool = switch("Warnings fail too.", negatable=True)
    ignore: Sequence[str] = many("CODE[:GLOB]", "Drop these findings. The glob is on the library or the binary.")
    baseline: StrPath | None = text(
        None, "FILE", "An earlier JSON report: only new findings count. '' turns it off.", path=True
    )
    severity: Mapping[str, str] = pairs(
        "CODE=LEVEL", 'Make a code an "error", a "warning" or "ignore".', has_flag=False
    )
