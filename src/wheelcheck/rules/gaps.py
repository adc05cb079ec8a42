"""This module lists the start-up code that the replay did not follow."""

from __future__ import annotations

from collections.abc import Iterable

from wheelcheck.loader.trace import Trace


def gaps_of(traces: Iterable[Trace]) -> tuple[str, ...]:
    """Return a line for each gap. A gap that could change the verdict is an `unproven` finding too."""
    lines = set()
    for trace in traces:
        for gap in trace.gaps:
            lines.add(f"{gap.doubt.source or 'start-up'}  {gap.doubt.reason}")
    return tuple(sorted(lines))
