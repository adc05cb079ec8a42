"""This module writes the graph of what loads what for Graphviz."""

from __future__ import annotations

from wheelcheck.model import Graph, Report, TargetReport
from wheelcheck.report.common import printable, title
from wheelcheck.report.tree import source_of

_FILLS = {"wheel": "#dbeafe", "dependency": "#dcfce7", "missing": "#fecaca"}
_DEFAULT_FILL = "#f3f4f6"
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def render(report: Report) -> str:
    lines = ["digraph wheelcheck {", "  rankdir=LR;", "  node [shape=box, style=filled];"]
    for number, target in enumerate(report.targets):
        if target.graph:
            lines += _cluster(number, target, target.graph)
    lines.append("}")
    return "\n".join(lines) + "\n"


def _cluster(number: int, target: TargetReport, graph: Graph) -> list[str]:
    """Return the subgraph of one target. `number` keeps the names of its nodes apart from those of the others."""
    lines = [f"  subgraph cluster_{number} {{", f"    label={_quoted(title(target))};"]
    nodes = {library.id: f"n{number}_{position}" for position, library in enumerate(graph.libraries)}
    for library in graph.libraries:
        label = _quoted(library.name, source_of(library, target))
        fill = _FILLS.get(library.origin, _DEFAULT_FILL)
        lines.append(f'    {nodes[library.id]} [label={label}, fillcolor="{fill}"];')
    for need in graph.needs:
        arrow = f"{nodes[need.importer]} -> {nodes[need.library]}"
        if need.kind != "import":
            arrow += f" [style=dashed, label={need.kind}]"
        lines.append(f"    {arrow};")
    lines.append("  }")
    return lines


def _quoted(*lines: str) -> str:
    escaped = [printable(line).translate(_ESCAPES) for line in lines]
    return '"' + "\\n".join(escaped) + '"'
