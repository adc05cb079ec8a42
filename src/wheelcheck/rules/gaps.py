"""What a report says of the start-up code that was not followed."""

from __future__ import annotations

from collections.abc import Iterable

from wheelcheck.loader.trace import Trace
from wheelcheck.quantities import counted


def gaps_of(traces: Iterable[Trace]) -> tuple[tuple[str, ...], list[str]]:
    """A line for each gap, and the note that counts them."""
    lines = tuple(
        sorted({f"{gap.doubt.source or 'start-up'}  {gap.doubt.reason}" for trace in traces for gap in trace.gaps})
    )
    note = f"start-up code was not followed in {counted(len(lines), 'place')}; -v lists them"
    return lines, [note] if lines else []
