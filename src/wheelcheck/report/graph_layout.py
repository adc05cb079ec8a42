"""This module arranges a directed graph in columns, so that every arrow points to the right.

Take the arrows a -> b, b -> c, a -> c, d -> c and d -> e:

- a -> c is dropped, since the way through b implies it.
- a stands in the first column, b in the second and c in the third.
- d stands in the first column because of e, so its arrow to c crosses the second. It gets a lane there, which is an
  empty slot that keeps the arrow clear of the boxes.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

Edges = Mapping[str, set[str]]


class Slot(NamedTuple):
    """A place in a column."""

    node: str
    column: int
    is_lane: bool
    """Whether it is only room for the arrows that pass through this column on their way to `node`."""


class Layout(NamedTuple):
    columns: list[list[Slot]]
    steps: dict[Slot, set[Slot]]
    """For each slot, the slots of the next column that its arrows lead to."""


def lay_out(edges: Edges) -> Layout:
    """Arrange a graph that has at least one node. `edges` has a key for every node."""
    order = _topological_order(edges)
    direct = _without_implied_edges(edges, order)
    column_of = _assign_columns(direct, order)

    # Cut each arrow into steps of one column.
    steps: dict[Slot, set[Slot]] = {Slot(node, column_of[node], is_lane=False): set() for node in order}
    for node in order:
        for other in direct[node]:
            previous = Slot(node, column_of[node], is_lane=False)
            for column in range(column_of[node] + 1, column_of[other] + 1):
                slot = Slot(other, column, is_lane=column < column_of[other])
                steps.setdefault(previous, set()).add(slot)
                previous = slot

    columns: list[list[Slot]] = [[] for _ in range(max(column_of.values()) + 1)]
    for slot in sorted(steps, key=lambda slot: (not steps[slot], slot)):
        columns[slot.column].append(slot)
    for before, after in pairwise(columns):
        _sort_to_avoid_crossings(after, before, steps)
    return Layout(columns, steps)


def _topological_order(edges: Edges) -> list[str]:
    """Return the nodes with each before those that it points to, as far as cycles allow."""
    finished = []
    seen = set()
    # The depth-first search keeps its own stack, since a chain of libraries may be longer than Python's.
    pending = [(node, False) for node in sorted(edges)]
    while pending:
        node, is_leaving = pending.pop()
        if is_leaving:
            finished.append(node)
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            pending += [(other, False) for other in sorted(edges[node])]
    return finished[::-1]


def _without_implied_edges(edges: Edges, order: list[str]) -> Edges:
    """Drop the edges that close a cycle, and those that a longer way implies."""
    rank = {node: position for position, node in enumerate(order)}
    reachable: dict[str, set[str]] = {}
    direct = {}
    for node in reversed(order):
        forward = {other for other in edges[node] if rank[other] > rank[node]}
        implied: set[str] = set()
        for other in forward:
            implied |= reachable[other]
        reachable[node] = forward | implied
        direct[node] = forward - implied
    return direct


def _assign_columns(edges: Edges, order: list[str]) -> dict[str, int]:
    column_of = dict.fromkeys(order, 0)
    for node in order:
        for other in edges[node]:
            column_of[other] = max(column_of[other], column_of[node] + 1)
    # A node moves to just before the nearest one that it points to, so that arrows stay short.
    for node in reversed(order):
        if edges[node]:
            column_of[node] = min(column_of[other] for other in edges[node]) - 1
    return column_of


def _sort_to_avoid_crossings(column: list[Slot], before: list[Slot], steps: Mapping[Slot, set[Slot]]) -> None:
    """Sort a column by the mean row that each slot's arrows come from. A slot that no arrow reaches goes last."""

    def mean_source_row(slot: Slot) -> float:
        rows = [row for row, source in enumerate(before) if slot in steps[source]]
        if not rows:
            return len(before)
        return fmean(rows)

    column.sort(key=mean_source_row)
