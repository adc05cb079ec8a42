"""This module writes the graph of what loads what as indented text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from wheelcheck.model import Edge, Graph, Library, Report, TargetReport
from wheelcheck.quantities import some_of
from wheelcheck.report.common import describe_dependencies, printable, title
from wheelcheck.report.terminal import Painter, line_start
from wheelcheck.systems.names import leaf, unhashed
from wheelcheck.target.platforms import PLATFORMS

_MAX_CHAINS = 20
_SYSTEMS = {platform.name: platform.title for platform in PLATFORMS}


def source_of(library: Library, target: TargetReport) -> str:
    """Say where a library comes from, such as "this wheel", "numpy 2.5.5", "Windows" or "missing"."""
    if library.origin == "wheel":
        return "this wheel"
    if library.origin == "dependency":
        return library.provider or ""
    if library.origin == "python":
        return "Python"
    if library.origin == "system":
        return _SYSTEMS[target.systems[0]] if len(target.systems) == 1 else "system"
    if library.provider:
        return f"{library.origin}; {library.provider} has it out of reach"
    return library.origin


def _matching(graph: Graph, pattern: str) -> list[Library]:
    """Return the libraries that a name or a glob matches, with or without their hash and suffix."""
    found = []
    for library in graph.libraries:
        plain_name = unhashed(library.name)
        spellings = leaf(library.name).lower(), plain_name, plain_name.partition(".")[0]
        if any(fnmatchcase(spelling, pattern.lower()) for spelling in spellings):
            found.append(library)
    return found


def leading_to(report: Report, name: str) -> Report:
    """Return the report with each graph cut down to the chains that need this library."""
    targets = []
    for target in report.targets:
        if target.graph:
            target = replace(target, graph=_subgraph_leading_to(target.graph, name))
        targets.append(target)
    return replace(report, targets=tuple(targets))


def _subgraph_leading_to(graph: Graph, name: str) -> Graph:
    wanted = {library.id for library in _matching(graph, name)}
    while True:
        importers = {need.importer for need in graph.needs if need.library in wanted}
        if importers <= wanted:
            break
        wanted |= importers
    libraries = [library for library in graph.libraries if library.id in wanted]
    needs = [need for need in graph.needs if need.library in wanted]
    return Graph(tuple(libraries), tuple(needs))


def render(report: Report, *, colour: bool = False, verbosity: int = 0, why: str | None = None) -> str:
    """Render each target's tree, or with `why` the chains that need that library."""
    paint = Painter(colour)
    lines = []
    for target in report.targets:
        remark = target.error or describe_dependencies(target) or ", ".join(target.notes)
        lines.append(f"{paint('strong', title(target))}  {printable(remark)}".rstrip())
        if target.graph:
            view = _Tree(target, target.graph, paint)
            if why:
                lines += view.why(why)
            else:
                lines += view.tree(all_system=verbosity > 0)
        lines.append("")
    return "\n".join(map(line_start, lines))


class _Tree:
    """The views of one target's graph."""

    def __init__(self, target: TargetReport, graph: Graph, paint: Painter) -> None:
        self._target = target
        self._graph = graph
        self._paint = paint
        self._libraries = {library.id: library for library in graph.libraries}
        self._needs: dict[str, list[Edge]] = {}
        for need in graph.needs:
            self._needs.setdefault(need.importer, []).append(need)

    def _label(self, library: Library, kind: str = "import") -> str:
        style = "error" if library.origin == "missing" else "faint"
        source = source_of(library, self._target)
        if kind != "import":
            source += f", {kind}"
        return f"{printable(library.name)}  {self._paint(style, f'[{source}]')}"

    def tree(self, *, all_system: bool) -> Iterator[str]:
        """Yield the lines of the tree. Without `all_system`, an importer's system libraries share one line."""
        # A root that another one needs comes last, since that one's tree shows it already.
        needed = {need.library for need in self._graph.needs}
        roots = [library for library in self._graph.libraries if library.root]
        roots.sort(key=lambda library: library.id in needed)
        shown: set[str] = set()
        for root in roots:
            if root.id not in shown:
                yield from self._subtree(root, shown, all_system)

    def _subtree(self, root: Library, shown: set[str], all_system: bool) -> Iterator[str]:
        """Yield the lines of one root, and add each library to `shown`. A library is expanded only once."""
        # Each entry is a line to print, the indentation of its children, and the id of its library.
        pending = [(self._label(root), "", root.id)]
        while pending:
            line, indent, node = pending.pop()
            if node in shown:
                if node in self._needs:
                    line += "  (see above)"
                yield line
                continue
            shown.add(node)
            yield line
            # The last child goes onto the stack first, so that it is printed last.
            for position, (label, child) in enumerate(reversed(self._children(node, all_system))):
                if position == 0:
                    pending.append((f"{indent}`-- {label}", f"{indent}    ", child))
                else:
                    pending.append((f"{indent}|-- {label}", f"{indent}|   ", child))

    def _children(self, node: str, all_system: bool) -> list[tuple[str, str]]:
        """Return the label and the id of each library that this one needs."""
        children = []
        of_the_system = []
        for need in self._needs.get(node, ()):
            library = self._libraries[need.library]
            if library.origin == "system" and not all_system:
                of_the_system.append(library)
            else:
                children.append((self._label(library, need.kind), library.id))
        if of_the_system:
            names = some_of([library.name for library in of_the_system])
            children.append((self._label(replace(of_the_system[0], name=names)), ""))
        return children

    def why(self, name: str) -> Iterator[str]:
        """Yield the chains that need each library of this name, and the places that were searched for it."""
        importers = self._nearest_importers()
        found = _matching(self._graph, name)
        if not found:
            yield f"nothing here loads {printable(name)}"
        for library in found:
            yield self._label(library)
            if library.root:
                yield "  loaded directly"
            needs = [need for need in self._graph.needs if need.library == library.id]
            for need in needs[:_MAX_CHAINS]:
                chain = [*self._chain(need.importer, importers), library.name]
                yield "  " + printable(" -> ".join(chain))
                for place in need.searched:
                    yield self._paint("faint", f"      searched {place}")
                if not need.searched:
                    yield self._paint(
                        "faint", "      no search: it was loaded already, or the system's copy always wins"
                    )
            if len(needs) > _MAX_CHAINS:
                yield f"  and {len(needs) - _MAX_CHAINS} more importers"

    def _nearest_importers(self) -> dict[str, str | None]:
        """Return for each library the one before it on a shortest way from a root."""
        roots = [library.id for library in self._graph.libraries if library.root]
        needed = {need.library for need in self._graph.needs}
        queue = [node for node in roots if node not in needed] or roots
        importers: dict[str, str | None] = dict.fromkeys(queue)
        for node in queue:
            for need in self._needs.get(node, ()):
                if need.library not in importers:
                    importers[need.library] = node
                    queue.append(need.library)
        return importers

    def _chain(self, last: str, importers: Mapping[str, str | None]) -> list[str]:
        """Return the names on the way from a root to this library."""
        names = []
        node: str | None = last
        while node is not None:
            names.append(self._libraries[node].name)
            node = importers.get(node)
        return names[::-1]
