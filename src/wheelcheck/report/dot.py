"""The graph of what loads what, for Graphviz."""

from __future__ import annotations

from wheelcheck.model import Report
from wheelcheck.report.common import printable, title
from wheelcheck.report.tree import source_of

_FILLS = {"wheel": "#dbeafe", "dependency": "#dcfce7", "missing": "#fecaca"}


def _quoted(*lines: str) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'


def render(report: Report) -> str:
    lines = ["digraph wheelcheck {", "  rankdir=LR;", "  node [shape=box, style=filled];"]
    for number, target in enumerate(report.targets):
        if graph := target.graph:
            ids = {library.id: f"n{number}_{position}" for position, library in enumerate(graph.libraries)}
            lines += [f"  subgraph cluster_{number} {{", f"    label={_quoted(title(target))};"]
            for library in graph.libraries:
                label, fill = _quoted(library.name, source_of(library, target)), _FILLS.get(library.origin, "#f3f4f6")
                lines.append(f'    {ids[library.id]} [label={label}, fillcolor="{fill}"];')
            for need in graph.needs:
                style = "" if need.kind == "import" else f" [style=dashed, label={need.kind}]"
                lines.append(f"    {ids[need.importer]} -> {ids[need.library]}{style};")
            lines.append("  }")
    return "\n".join((*lines, "}")) + "\n"
