"""This module answers the questions that several rules ask about the loads of a trace."""

from __future__ import annotations

from collections.abc import Iterable

from wheelcheck.loader.trace import Load, LoadKind, Trace
from wheelcheck.machine.distribution import File


def loads_in_use(trace: Trace) -> list[Load]:
    """Return the loads that users meet: those that code makes, and those of binaries that are the wheel's purpose."""
    return [load for load in trace.loads if load.request.how is not LoadKind.DORMANT or load.root in trace.products]


def files_loaded_by(loads: Iterable[Load]) -> list[File]:
    """Return each installed file that these loads open or link to, once and in the order of loading."""
    files: dict[File, None] = {}
    for load in loads:
        if isinstance(load.root, File):
            files[load.root] = None
        for link in load.links:
            if isinstance(link.provider, File):
                files[link.provider] = None
    return list(files)
