"""What loads what, gathered from a trace."""

from __future__ import annotations

from collections.abc import Iterable

from wheelcheck.loader.faults import Provider
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Edge, Graph, Library
from wheelcheck.rules import Examination
from wheelcheck.systems.names import leaf


def _library(machine: Machine, provider: Provider | None, name: str, *, root: bool = False) -> Library:
    if isinstance(provider, File):
        if machine.is_own(provider):
            return Library(provider.name, provider.name, "wheel", str(provider.owner), root)
        return Library(f"{provider.owner.name}:{provider.name}", provider.name, "dependency", str(provider.owner), root)
    origins = {"python": "python", "assumed": "assumed", "driver": "missing"}
    origin = origins.get(provider.origin, "system") if provider else "missing"
    name = machine.files.fold(leaf(name))
    copies = [] if provider else machine.files.named(name)
    return Library(f"{origin}:{name}", name, origin, str(copies[0].owner) if copies else None, root)


def graph_of(examinations: Iterable[Examination]) -> Graph:
    """The subject's binaries and all that they lead to."""
    libraries: dict[str, Library] = {}
    needs: dict[tuple[str, str], Edge] = {}
    for machine, trace, _ in examinations:
        for load in trace.loads:
            own_root = isinstance(load.root, File) and machine.is_own(load.root)
            asked_by_us = machine.is_own(load.request.caller) and load.root is None
            if own_root or asked_by_us or load.faults:
                root = _library(machine, load.root, load.request.name, root=True)
                libraries[root.id] = root
        for link in (link for load in trace.loads for link in load.links):
            importer, library = _library(machine, link.importer, ""), _library(machine, link.provider, link.name)
            libraries.setdefault(importer.id, importer)
            libraries.setdefault(library.id, library)
            known = needs.get((importer.id, library.id))
            if not (known and known.searched):
                needs[importer.id, library.id] = Edge(importer.id, library.id, link.kind, link.searched)
    following: dict[str, list[str]] = {}
    for importer_id, library_id in needs:
        following.setdefault(importer_id, []).append(library_id)
    reached = [library.id for library in libraries.values() if library.root]
    seen = set(reached)
    for node in reached:
        fresh = [other for other in following.get(node, ()) if other not in seen]
        seen.update(fresh)
        reached += fresh
    edges = tuple(need for need in needs.values() if need.importer in seen)
    return Graph(tuple(libraries[key] for key in sorted(seen)), edges)
