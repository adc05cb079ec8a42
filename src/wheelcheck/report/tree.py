"""The graph of what loads what, as indented text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from wheelcheck.model import Edge, Graph, Library, Report, TargetReport
from wheelcheck.quantities import some_of
from wheelcheck.report.common import company, printable, title
from wheelcheck.report.text import Painter, line_start
from wheelcheck.systems.names import leaf, unhashed
from wheelcheck.target.platforms import PLATFORMS

_MAX_CHAINS = 20
_SYSTEMS = {platform.name: platform.title for platform in PLATFORMS}


def source_of(library: Library, target: TargetReport) -> str:
    system = _SYSTEMS[target.systems[0]] if len(target.systems) == 1 else "system"
    names = {"wheel": "this wheel", "dependency": library.provider or "", "python": "Python", "system": system}
    unreachable = f"; {library.provider} has it out of reach" if library.provider else ""
    return names.get(library.origin, library.origin + unreachable)


def matching(graph: Graph, name: str) -> list[Library]:
    """By file name or glob, with or without its hash and suffix."""

    def spellings(library: Library) -> tuple[str, ...]:
        return leaf(library.name).lower(), unhashed(library.name), unhashed(library.name).partition(".")[0]

    return [k for k in graph.libraries if any(fnmatchcase(form, name.lower()) for form in spellings(k))]


def leading_to(report: Report, name: str) -> Report:
    """The report with each graph cut down to the chains that need this library."""

    def cut(graph: Graph) -> Graph:
        wanted = {library.id for library in matching(graph, name)}
        while more := {need.importer for need in graph.needs if need.library in wanted} - wanted:
            wanted |= more
        libraries = tuple(library for library in graph.libraries if library.id in wanted)
        return Graph(libraries, tuple(need for need in graph.needs if need.library in wanted))

    targets = (replace(target, graph=target.graph and cut(target.graph)) for target in report.targets)
    return replace(report, targets=tuple(targets))


def render(report: Report, *, colour: bool = False, verbosity: int = 0, why: str | None = None) -> str:
    paint, lines = Painter(colour), []
    for target in report.targets:
        remark = target.error or company(target) or ", ".join(target.notes)
        lines.append(f"{paint('strong', title(target))}  {printable(remark)}".rstrip())
        if target.graph:
            view = _Tree(target, target.graph, paint)
            lines += view.why(why) if why else view.tree(all_system=verbosity > 0)
        lines.append("")
    return "\n".join(map(line_start, lines))


class _Tree:
    def __init__(self, target: TargetReport, graph: Graph, paint: Painter) -> None:
        self._target, self._graph, self._paint = target, graph, paint
        self._libraries = {library.id: library for library in graph.libraries}
        self._needs: dict[str, list[Edge]] = {}
        for need in graph.needs:
            self._needs.setdefault(need.importer, []).append(need)

    def _label(self, library: Library, kind: str = "import") -> str:
        style = "error" if library.origin == "missing" else "faint"
        source = source_of(library, self._target) + ("" if kind == "import" else f", {kind}")
        return f"{printable(library.name)}  {self._paint(style, f'[{source}]')}"

    def tree(self, *, all_system: bool) -> Iterator[str]:
        needed = {need.library for need in self._graph.needs}
        roots = sorted((k for k in self._graph.libraries if k.root), key=lambda library: library.id in needed)
        shown: set[str] = set()
        for root in roots:
            pending = [] if root.id in shown else [("", "", self._label(root), root.id)]
            while pending:
                branch, indent, label, node = pending.pop()
                yield branch + label + ("  (see above)" if node in shown and node in self._needs else "")
                children = [] if node in shown else self._children(node, all_system)
                shown.add(node)
                for position, (text, child) in enumerate(reversed(children)):
                    fork, stem = ("|-- ", "|   ") if position else ("`-- ", "    ")
                    pending.append((indent + fork, indent + stem, text, child))

    def _children(self, node: str, all_system: bool) -> list[tuple[str, str]]:
        pairs = [(self._libraries[need.library], need.kind) for need in self._needs.get(node, ())]
        system = [] if all_system else [library for library, _ in pairs if library.origin == "system"]
        children = [(self._label(library, kind), library.id) for library, kind in pairs if library not in system]
        if system:
            names = some_of([library.name for library in system])
            children.append((self._label(replace(system[0], name=names)), ""))
        return children

    def why(self, name: str) -> Iterator[str]:
        importers, found = self._nearest_importers(), matching(self._graph, name)
        if not found:
            yield f"nothing here loads {printable(name)}"
        for library in found:
            yield self._label(library)
            if library.root:
                yield "  loaded directly"
            needs = [need for need in self._graph.needs if need.library == library.id]
            for need in needs[:_MAX_CHAINS]:
                yield "  " + printable(" -> ".join((*self._chain(need.importer, importers), library.name)))
                for place in need.searched or ["no search: it was loaded already, or the system's copy always wins"]:
                    yield self._paint("faint", f"      {'searched ' * bool(need.searched)}{place}")
            if needs[_MAX_CHAINS:]:
                yield f"  and {len(needs) - _MAX_CHAINS} more importers"

    def _nearest_importers(self) -> dict[str, str | None]:
        """For each library, the one before it on a shortest way from a root."""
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
        chain = [last]
        while (importer := importers.get(chain[-1])) is not None:
            chain.append(importer)
        return [self._libraries[node].name for node in reversed(chain)]
