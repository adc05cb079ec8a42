"""The graph of what loads what, drawn in columns.

To stay readable for large wheels it leaves out the system's libraries and any arrow that a longer way implies,
and draws as one box the binaries that need the same things.
"""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from statistics import fmean
from typing import NamedTuple

from wheelcheck.loader.system import leaf, unhashed
from wheelcheck.model import Graph, Library, TargetReport
from wheelcheck.report.common import printable
from wheelcheck.report.tree import source_of

_HEIGHT, _ROW, _GAP, _CHARACTER, _LONGEST = 38, 50, 44, 7.3, 34
_GROUP_FROM = 4


class _Box(NamedTuple):
    members: list[Library]
    name: str
    source: str
    faulty: bool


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
            name = leaf(first.name) if len(leaf(first.name)) <= _LONGEST else unhashed(first.name)
            name = (
                f"{len(members)} binaries"
                if members[1:]
                else name
                if len(name) <= _LONGEST
                else name[: _LONGEST - 3] + "..."
            )
            boxes[first.id] = _Box(
                members, name, source_of(first, target)[:_LONGEST], leaf(first.name).lower() in blamed
            )
    return boxes, {node: edges[node] for node in boxes}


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


def _layout(edges: dict[str, set[str]]) -> tuple[list[list[str]], dict[str, set[str]]]:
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
    columns: list[list[str]] = [[] for _ in range(max(depth.values()) + 1)]
    row: dict[str, float] = {}
    for node in sorted(order, key=lambda node: (not direct[node], node)):
        columns[depth[node]].append(node)
    for column in columns:
        column.sort(key=lambda node: fmean([row[p] for p in row if node in direct[p]] or [len(order)]))
        row |= {node: position for position, node in enumerate(column)}
    return columns, direct


def _text(lines: Iterable[str]) -> str:
    return escape("\n".join(map(printable, lines)))


def draw(target: TargetReport) -> str:
    boxes, edges = _boxes(target, target.graph) if target.graph else ({}, {})
    if not boxes:
        return ""
    columns, direct = _layout(edges)
    places: dict[str, tuple[float, float, float]] = {}
    left = 2.0
    for column in columns:
        width = 20 + _CHARACTER * max((max(len(boxes[n].name), len(boxes[n].source)) for n in column), default=0)
        places |= {node: (left, 2 + position * _ROW, width) for position, node in enumerate(column)}
        left += width + _GAP
    shapes = []
    for node, (x, y, width) in places.items():
        for x2, y2, _ in (places[other] for other in sorted(direct[node])):
            start, end, bend = y + _HEIGHT / 2, y2 + _HEIGHT / 2, (x + width + x2) / 2
            shapes.append(
                f'<path d="M{x + width:.0f} {start} C{bend:.0f} {start} {bend:.0f} {end} {x2 - 5:.0f} {end}"/>'
            )
            shapes.append(f'<polygon points="{x2:.0f},{end} {x2 - 7:.0f},{end - 4} {x2 - 7:.0f},{end + 4}"/>')
    for node, (x, y, width) in places.items():
        box = boxes[node]
        shapes.append(
            f'<g class="{box.members[0].origin}{" faulty" * box.faulty}" transform="translate({x:.0f} {y})">'
            f"<title>{_text(member.name for member in box.members)}</title>"
            f'<rect width="{width:.0f}" height="{_HEIGHT}" rx="5"/><text x="10" y="16">{_text([box.name])}</text>'
            f'<text x="10" y="31" class="source">{_text([box.source])}</text></g>'
        )
    width, height = left - _GAP + 4, max(map(len, columns)) * _ROW
    size = f'viewBox="0 0 {width:.0f} {height}" style="max-width:{width:.0f}px;min-width:{width * 0.75:.0f}px"'
    return f'<svg role="img" aria-label="What loads what" {size}>{"".join(shapes)}</svg>'
