"""This module draws the graph of what loads what as SVG.

To stay readable for large wheels it leaves out the system's libraries and any arrow that a longer way implies,
and draws as one box the binaries that need the same things.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from html import escape
from typing import NamedTuple

from wheelcheck.model import Graph, Library, TargetReport
from wheelcheck.report.common import printable
from wheelcheck.report.graph_layout import Edges, Slot, lay_out
from wheelcheck.report.tree import source_of
from wheelcheck.systems.names import leaf, unhashed

# These are in pixels.
_BOX_HEIGHT = 38
_BOX_PADDING = 20
_ROW_GAP = 12
_COLUMN_GAP = 48
_MARGIN = 2.0
_CHARACTER_WIDTH = 7.3

_LONGEST_LABEL = 34
_SMALLEST_GROUP = 4


class _Box(NamedTuple):
    """A box stands for one library, or for a group of binaries that need the same things."""

    members: list[Library]
    name: str
    source: str
    faulty: bool


class _Position(NamedTuple):
    left: float
    middle: float
    width: float


def draw(target: TargetReport) -> str:
    """Return an <svg> element, or nothing if the target has no binaries to draw."""
    if not target.graph:
        return ""
    edges = _drawn_edges(target.graph)
    boxes = _boxes(target, target.graph, edges)
    if not boxes:
        return ""
    layout = lay_out({node: edges[node] for node in boxes})

    # Stack the slots of each column, and put the columns side by side.
    positions: dict[Slot, _Position] = {}
    left = _MARGIN
    height = 0.0
    for column in layout.columns:
        column_width = _width_of(column, boxes)
        top = _MARGIN
        for slot in column:
            slot_height = 0 if slot.is_lane else _BOX_HEIGHT
            positions[slot] = _Position(left, top + slot_height / 2, column_width)
            top += slot_height + _ROW_GAP
        left = left + column_width + _COLUMN_GAP
        height = max(height, top)
    width = left - _COLUMN_GAP + 2 * _MARGIN

    # The boxes come last, so that they cover the ends of the arrows.
    shapes: list[str] = []
    for slot in positions:
        for following in sorted(layout.steps[slot]):
            shapes += _arrow(slot, following, positions)
    for slot, position in positions.items():
        if not slot.is_lane:
            shapes.append(_draw_box(boxes[slot.node], position))
    frame = f'viewBox="0 0 {width:.0f} {height:.0f}" style="max-width:{width:.0f}px;min-width:{width * 0.75:.0f}px"'
    return f'<svg role="img" aria-label="What loads what" {frame}>{"".join(shapes)}</svg>'


def _drawn_edges(graph: Graph) -> Edges:
    """Return the ids of the libraries that are drawn, each with the ids of those that it needs."""
    edges: dict[str, set[str]] = {}
    for library in graph.libraries:
        if library.origin in ("wheel", "dependency", "missing"):
            edges[library.id] = set()
    for need in graph.needs:
        if need.importer in edges and need.library in edges and need.importer != need.library:
            edges[need.importer].add(need.library)
    return edges


def _boxes(target: TargetReport, graph: Graph, edges: Edges) -> dict[str, _Box]:
    """Return the boxes by the id of their first member."""
    blamed = _names_in_errors(target)
    needed = set().union(*edges.values())
    groups: dict[Hashable, list[Library]] = {}
    for library in graph.libraries:
        if library.id not in edges:
            continue
        if library.id in needed or leaf(library.name).lower() in blamed:
            groups[library.id] = [library]
        else:
            groups.setdefault((library.provider, frozenset(edges[library.id])), []).append(library)

    boxes = {}
    for group in groups.values():
        if len(group) >= _SMALLEST_GROUP:
            source = source_of(group[0], target)[-_LONGEST_LABEL:]
            boxes[group[0].id] = _Box(group, f"{len(group)} binaries", source, faulty=False)
            continue
        for library in group:
            source = source_of(library, target)
            if library.origin == "wheel":
                # For the wheel's own file, its folder says more.
                source = library.name.rpartition("/")[0] or source
            faulty = leaf(library.name).lower() in blamed
            boxes[library.id] = _Box([library], _shortened(library.name), source[-_LONGEST_LABEL:], faulty)
    return boxes


def _names_in_errors(target: TargetReport) -> set[str]:
    """Return the lower-case file names of the binaries and libraries that the errors are about."""
    names = set()
    for finding in target.findings:
        for name in (finding.binary, finding.library):
            if name and finding.severity == "error":
                names.add(leaf(name).lower())
    return names


def _shortened(name: str) -> str:
    for form in (leaf(name), unhashed(name)):
        if len(form) <= _LONGEST_LABEL:
            return form
    return unhashed(name)[: _LONGEST_LABEL - 3] + "..."


def _width_of(column: list[Slot], boxes: Mapping[str, _Box]) -> float:
    longest = 0
    for slot in column:
        if not slot.is_lane:
            box = boxes[slot.node]
            longest = max(longest, len(box.name), len(box.source))
    return _BOX_PADDING + _CHARACTER_WIDTH * longest


def _arrow(slot: Slot, following: Slot, positions: Mapping[Slot, _Position]) -> Iterator[str]:
    """Yield the line from a slot into the next column, and its head if it ends at a box."""
    left, y1, width = positions[slot]
    x2, y2, _ = positions[following]
    right = left + width
    start = left if slot.is_lane else right
    bend = x2 - _COLUMN_GAP / 2
    curve = f"C{bend:.0f} {y1} {bend:.0f} {y2} {x2:.0f} {y2}"
    yield f'<path d="M{start:.0f} {y1} H{right:.0f} {curve}"/>'
    if not following.is_lane:
        yield f'<polygon points="{x2:.0f},{y2} {x2 - 7:.0f},{y2 - 4} {x2 - 7:.0f},{y2 + 4}"/>'


def _draw_box(box: _Box, position: _Position) -> str:
    classes = box.members[0].origin
    if box.faulty:
        classes += " faulty"
    names = [member.name for member in box.members]
    return (
        f'<g class="{classes}" transform="translate({position.left:.0f} {position.middle - _BOX_HEIGHT / 2})">'
        f"<title>{_text(names)}</title>"
        f'<rect width="{position.width:.0f}" height="{_BOX_HEIGHT}" rx="5"/>'
        f'<text x="10" y="16">{_text([box.name])}</text>'
        f'<text x="10" y="31" class="source">{_text([box.source])}</text></g>'
    )


def _text(lines: Iterable[str]) -> str:
    return escape("\n".join(map(printable, lines)))
