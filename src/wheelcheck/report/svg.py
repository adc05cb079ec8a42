"""The graph of what loads what, drawn in columns.

To stay readable for large wheels it leaves out the system's libraries and any arrow that a longer way implies,
and draws as one box the binaries that need the same things.
"""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from wheelcheck.model import Graph, Library, TargetReport
from wheelcheck.report.common import printable
from wheelcheck.report.tree import source_of
from wheelcheck.systems.names import leaf, unhashed

_HEIGHT, _SPACING, _GAP, _CHARACTER, _LONGEST = 38, 12, 48, 7.3, 34
_GROUP_FROM = 4


class _Box(NamedTuple):
    members: list[Library]
    name: str
    source: str
    faulty: bool


class _Slot(NamedTuple):
    node: str
    column: int
    lane: bool
    """Room for the arrows that pass through this column on their way to `node`."""


def _boxes(target: TargetReport, graph: Graph) -> tuple[dict[str, _Box], dict[str, set[str]]]:
    drawn = {k.id: k for k in graph.libraries if k.origin in ("wheel", "dependency", "missing")}
    edges: dict[str, set[str]] = {node: set() for node in drawn}
    for need in graph.needs:
        if need.importer in drawn and need.library in drawn and need.importer != need.library:
            edges[need.importer].add(need.library)
    blamed = {
        leaf(name).lower() for f in target.findings if f.severity == "error" for name in (f.binary, f.library) if name
    }
    needed = set().union(*edges.values())
    groups: dict[object, list[Library]] = {}
    for node, library in drawn.items():
        alone = node in needed or leaf(library.name).lower() in blamed
        groups.setdefault(node if alone else (library.provider, frozenset(edges[node])), []).append(library)
    boxes = {}
    for group in groups.values():
        for members in [group] if len(group) >= _GROUP_FROM else [[library] for library in group]:
            first = members[0]
            name = f"{len(members)} binaries" if members[1:] else _shortened(first.name)
            folder = first.name.rpartition("/")[0] if first.origin == "wheel" and not members[1:] else ""
            source = (folder or source_of(first, target))[-_LONGEST:]
            boxes[first.id] = _Box(members, name, source, leaf(first.name).lower() in blamed)
    return boxes, {node: edges[node] for node in boxes}


def _shortened(name: str) -> str:
    fitting = (form for form in (leaf(name), unhashed(name)) if len(form) <= _LONGEST)
    return next(fitting, unhashed(name)[: _LONGEST - 3] + "...")


def _acyclic_order(edges: dict[str, set[str]]) -> list[str]:
    """Importers before what they need, as far as cycles allow."""
    finished: dict[str, None] = {}
    seen: set[str] = set()
    pending = [(node, False) for node in sorted(edges)]
    while pending:
        node, leaving = pending.pop()
        if leaving:
            finished[node] = None
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *((other, False) for other in sorted(edges[node]))]
    return list(reversed(finished))


def _layout(edges: dict[str, set[str]]) -> tuple[list[list[_Slot]], dict[_Slot, set[_Slot]]]:
    """The columns, and the steps from each slot into the next column."""
    order = _acyclic_order(edges)
    rank = {node: position for position, node in enumerate(order)}
    below: dict[str, set[str]] = {}
    direct: dict[str, set[str]] = {}
    for node in reversed(order):
        forward = {other for other in edges[node] if rank[other] > rank[node]}
        implied = set().union(*(below[other] for other in forward))
        below[node], direct[node] = forward | implied, forward - implied
    depth = dict.fromkeys(order, 0)
    for node in order:
        for other in direct[node]:
            depth[other] = max(depth[other], depth[node] + 1)
    # An importer stands just before the nearest thing that it needs, so that arrows stay short.
    for node in reversed(order):
        depth[node] = min((depth[other] - 1 for other in direct[node]), default=depth[node])
    steps: dict[_Slot, set[_Slot]] = {_Slot(node, depth[node], False): set() for node in order}
    for node in order:
        for other in direct[node]:
            previous = _Slot(node, depth[node], False)
            for column in range(depth[node] + 1, depth[other] + 1):
                slot = _Slot(other, column, column < depth[other])
                steps.setdefault(previous, set()).add(slot)
                previous = slot
    columns: list[list[_Slot]] = [[] for _ in range(max(depth.values()) + 1)]
    for slot in sorted(steps, key=lambda slot: (not steps[slot], slot)):
        columns[slot.column].append(slot)
    for before, after in pairwise(columns):
        rows = {slot: [row for row, source in enumerate(before) if slot in steps[source]] for slot in after}
        after.sort(key={slot: fmean(found or [len(before)]) for slot, found in rows.items()}.__getitem__)
    return columns, steps


def _text(lines: Iterable[str]) -> str:
    return escape("\n".join(map(printable, lines)))


def draw(target: TargetReport) -> str:
    boxes, edges = _boxes(target, target.graph) if target.graph else ({}, {})
    if not boxes:
        return ""
    columns, steps = _layout(edges)
    places: dict[_Slot, tuple[float, float, float]] = {}
    left, height = 2.0, 0.0
    for column in columns:
        texts = (text for slot in column if not slot.lane for text in (boxes[slot.node].name, boxes[slot.node].source))
        width, top = 20 + _CHARACTER * max(map(len, texts), default=0), 2.0
        for slot in column:
            size = 0 if slot.lane else _HEIGHT
            places[slot], top = (left, top + size / 2, width), top + size + _SPACING
        left, height = left + width + _GAP, max(height, top)
    shapes = []
    for slot, (x, y, width) in places.items():
        for following in sorted(steps[slot]):
            x2, y2, _ = places[following]
            start, bend = x if slot.lane else x + width, x2 - _GAP / 2
            curve = f"C{bend:.0f} {y} {bend:.0f} {y2} {x2:.0f} {y2}"
            shapes.append(f'<path d="M{start:.0f} {y} H{x + width:.0f} {curve}"/>')
            if not following.lane:
                shapes.append(f'<polygon points="{x2:.0f},{y2} {x2 - 7:.0f},{y2 - 4} {x2 - 7:.0f},{y2 + 4}"/>')
    shapes += (_box(boxes[slot.node], *place) for slot, place in places.items() if not slot.lane)
    width = left - _GAP + 4
    frame = f'viewBox="0 0 {width:.0f} {height:.0f}" style="max-width:{width:.0f}px;min-width:{width * 0.75:.0f}px"'
    return f'<svg role="img" aria-label="What loads what" {frame}>{"".join(shapes)}</svg>'


def _box(box: _Box, left: float, middle: float, width: float) -> str:
    classes = box.members[0].origin + " faulty" * box.faulty
    return (
        f'<g class="{classes}" transform="translate({left:.0f} {middle - _HEIGHT / 2})">'
        f"<title>{_text(member.name for member in box.members)}</title>"
        f'<rect width="{width:.0f}" height="{_HEIGHT}" rx="5"/><text x="10" y="16">{_text([box.name])}</text>'
        f'<text x="10" y="31" class="source">{_text([box.source])}</text></g>'
    )
