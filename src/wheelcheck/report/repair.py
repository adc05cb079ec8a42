"""What a repair did: a few lines, or each action."""

from __future__ import annotations

import os
from collections.abc import Iterator

from wheelcheck.model import Repair
from wheelcheck.quantities import counted, sized, some_of

_NAMES_SHOWN = 6


def repair_lines(repair: Repair, *, verbose: bool) -> Iterator[str]:
    """A dry run is asked for to see the plan, so it lists each action too."""
    if not repair.output:
        yield "not repaired: nothing was written"
        return
    if verbose or not repair.written:
        yield from (f"{action.kind:<8} {action.subject}  ({action.reason})" for action in repair.actions)
    else:
        yield from _summary(repair)
    size = f"{sized(repair.size_added)} added" if repair.size_added >= 0 else f"{sized(-repair.size_added)} smaller"
    growth = size if repair.actions or repair.size_added else "unchanged: it needs no repair"
    yield f"{'wrote' if repair.written else 'would write'} {repair.output}  ({growth})"


def _summary(repair: Repair) -> Iterator[str]:
    def subjects(kind: str) -> list[str]:
        return list(dict.fromkeys(action.subject for action in repair.actions if action.kind == kind))

    names_by_folder: dict[str, dict[str, None]] = {}
    for action in repair.actions:
        if action.origin:
            folder, name = os.path.split(action.origin)
            names_by_folder.setdefault(folder or ".", {})[name] = None
    for folder, names in names_by_folder.items():
        yield f"vendored {some_of(list(names), _NAMES_SHOWN)} from {folder}"
    deeds = (
        ("edit", "edited", "binary"),
        ("rename", "renamed", "library"),
        ("patch", "patched", "Python file"),
        ("create", "created", "folder"),
        ("unsign", "voided", "signature"),
        ("sign", "signed", "binary"),
    )
    if done := [f"{verb} {counted(len(subjects(kind)), noun)}" for kind, verb, noun in deeds if subjects(kind)]:
        yield ", ".join(done)
    if subjects("retag") and repair.output:
        yield f"tagged {repair.output.removesuffix('.whl').rpartition('-')[2].replace('.', ', ')}"
