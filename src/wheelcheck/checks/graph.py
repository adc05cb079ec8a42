"""This module gathers the graph of what loads what from the traces of a wheel."""

from __future__ import annotations

from collections.abc import Iterable

from wheelcheck.loader.faults import Provider
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Edge, Graph, Library
from wheelcheck.rules import Examination
from wheelcheck.systems.names import leaf

_ORIGINS = {"python": "python", "assumed": "assumed", "driver": "missing"}
"""These are the graph's words for the origins of libraries that no package installs. Any other is "system"."""


def graph_of(examinations: Iterable[Examination]) -> Graph:
    """Return the graph of the subject's binaries and all that they lead to."""
    libraries: dict[str, Library] = {}
    edges: dict[tuple[str, str], Edge] = {}
    for machine, trace, _ in examinations:
        # The roots are the subject's own loads, and any load that fails.
        for load in trace.loads:
            is_own_file = isinstance(load.root, File) and machine.is_own(load.root)
            is_own_request_in_vain = machine.is_own(load.request.caller) and load.root is None
            if is_own_file or is_own_request_in_vain or load.faults:
                root = _library(machine, load.root, load.request.name, root=True)
                libraries[root.id] = root

        for load in trace.loads:
            for link in load.links:
                importer = _library(machine, link.importer, "")
                library = _library(machine, link.provider, link.name)
                libraries.setdefault(importer.id, importer)
                libraries.setdefault(library.id, library)
                # A later load finds the library loaded already, so the edge that has the search is kept.
                known = edges.get((importer.id, library.id))
                if not (known and known.searched):
                    edges[importer.id, library.id] = Edge(importer.id, library.id, link.kind, link.searched)

    reached = _reachable([library.id for library in libraries.values() if library.root], edges.values())
    kept_libraries = [libraries[node] for node in sorted(reached)]
    kept_edges = [edge for edge in edges.values() if edge.importer in reached]
    return Graph(tuple(kept_libraries), tuple(kept_edges))


def _library(machine: Machine, provider: Provider | None, name: str, *, root: bool = False) -> Library:
    """Return the node for what the loader found under this name. `provider` is None if it found nothing."""
    if isinstance(provider, File):
        if machine.is_own(provider):
            return Library(provider.name, provider.name, "wheel", str(provider.owner), root)
        return Library(f"{provider.owner.name}:{provider.name}", provider.name, "dependency", str(provider.owner), root)
    name = machine.files.fold(leaf(name))
    if provider:
        origin = _ORIGINS.get(provider.origin, "system")
        return Library(f"{origin}:{name}", name, origin, None, root)
    # A package may have a copy where the loader does not look.
    copies = machine.files.named(name)
    owner = str(copies[0].owner) if copies else None
    return Library(f"missing:{name}", name, "missing", owner, root)


def _reachable(roots: list[str], edges: Iterable[Edge]) -> set[str]:
    needs: dict[str, list[str]] = {}
    for edge in edges:
        needs.setdefault(edge.importer, []).append(edge.library)
    reached = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node not in reached:
            reached.add(node)
            pending += needs.get(node, ())
    return reached
