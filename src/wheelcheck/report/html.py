"""This module writes the report as one HTML file, which needs no network and runs no script."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from html import escape

from wheelcheck.codes import CODES
from wheelcheck.model import Report, TargetReport
from wheelcheck.report import svg, tree
from wheelcheck.report.cards import IN_DEPENDENCIES, Card, card_for, missing_wheel_cards
from wheelcheck.report.causes import Release, releases_of
from wheelcheck.report.common import facts_about, outcome_lines, printable, title, verdict_word
from wheelcheck.report.grid import Grid
from wheelcheck.report.overview import overview_of
from wheelcheck.report.summary import summary

_STYLE = """
:root { color-scheme: light dark; --line: #8885; --error: light-dark(#b91c1c, #f87171);
  --warning: light-dark(#92600a, #fbbf24); --ok: light-dark(#15803d, #4ade80); --faint: light-dark(#555, #aaa) }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 78rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin-bottom: 0 } h3 { font-size: 1rem; margin: 0 0 .4rem }
h2, h3, dd { overflow-wrap: anywhere } section { border-top: 1px solid var(--line); margin-top: 1.5rem }
article { border-left: 4px solid; border-radius: 4px; background: #8881; padding: .7rem 1rem; margin: 1rem 0 }
article.error { border-color: var(--error) } article.warning { border-color: var(--warning) }
:is(span, td).error { color: var(--error) } :is(span, td).warning { color: var(--warning) }
:is(span, td).ok { color: var(--ok) }
dl { display: grid; grid-template-columns: 6.5rem 1fr; gap: .1rem .5rem; margin: 0 0 .4rem } dd { margin: 0 }
dd, pre, svg { font: 12px/1.8 ui-monospace, monospace } pre, figure { overflow-x: auto } figure { margin: 1rem 0 }
dt, figcaption, summary, .faint { color: var(--faint) } summary { cursor: pointer } p { margin: .3rem 0 }
svg { display: block; margin-top: .5rem } svg path { fill: none; stroke: #888 } svg polygon { fill: #888 }
svg text { fill: currentColor } svg .source { fill: var(--faint) } svg rect { stroke: #888 }
.wheel rect { fill: light-dark(#dbeafe, #1e3a5f) } .dependency rect { fill: light-dark(#dcfce7, #14432a) }
.missing rect { fill: light-dark(#fee2e2, #5f1e1e); stroke-dasharray: 4 3 }
.faulty rect { stroke: var(--error); stroke-width: 2.5 }
table { border-collapse: collapse } th, td { padding: .3rem .9rem; border-bottom: 1px solid var(--line) }
th { text-align: left; white-space: nowrap } tbody th { font-weight: normal }
td.error { background: #f002; font-weight: bold } details section { margin-left: 1rem }
"""
_CAPTION = (
    "What loads what: blue is in this wheel, green in a dependency, and a red outline marks an error."
    " System libraries, and arrows that a longer way implies, are left out."
)


def render(report: Report) -> str:
    head = (
        "<!DOCTYPE html>\n"
        '<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>wheelcheck: {summary(report)}</title><style>{_STYLE}</style></head><body>"
        f"<h1>wheelcheck: {summary(report)}</h1>{_pre(report.notes)}"
    )
    parts = [head]
    parts += map(_card, missing_wheel_cards(report.findings))
    for release in releases_of(report):
        if release.has_several_wheels:
            parts += _release(release, report)
        else:
            parts += _target(release.wheels[0])
    parts.append("</body></html>\n")
    # A page in ASCII survives whatever encoding stdout has.
    return "\n".join(parts).encode("ascii", "xmlcharrefreplace").decode()


def _release(release: Release, report: Report) -> Iterator[str]:
    overview = overview_of(release, report)
    yield f"<section><h2>{_text(overview.grid.title)}</h2>{_pre(overview.errors)}"
    yield from map(_card, overview.own)
    if overview.foreign:
        yield f"<h3>{escape(IN_DEPENDENCIES)}</h3>"
        yield from map(_card, overview.foreign)
    notes = [f'<p class="faint">{_text(note)}</p>' for note in overview.notes]
    yield _pre(overview.changes) + "".join(notes)
    yield "<details><summary>Each wheel, and what it loads</summary>"
    for wheel in release.wheels:
        yield from _target(wheel, with_findings=False)
    yield f"</details><figure>{_table(overview.grid)}</figure></section>"


def _target(target: TargetReport, *, with_findings: bool = True) -> Iterator[str]:
    style = "ok" if target.ok else "error"
    yield f'<section><h2>{_text(title(target))} <span class="{style}">{verdict_word(target)}</span></h2>'
    facts = "; ".join(filter(None, (target.error, target.machine, *facts_about(target))))
    yield f'<p class="faint">{_text(facts)}</p>{_pre(outcome_lines(target))}'
    if with_findings:
        for finding in target.findings:
            yield _card(card_for(finding))
    picture = svg.draw(target)
    if picture:
        yield f"<figure><figcaption>{_CAPTION}</figcaption>{picture}</figure>"
        # The tree's first line is the title, which the heading has already.
        tree_lines = tree.render(Report((target,)), verbosity=1).splitlines()[1:]
        yield f"<details><summary>Every library</summary>{_pre(tree_lines)}</details>"
    if target.environment:
        files = [f"{package.file}  from {package.origin}" for package in target.environment]
        yield f"<details><summary>Installed beside it</summary>{_pre(files)}</details>"
    yield "</section>"


def _card(card: Card) -> str:
    finding = card.finding
    code = CODES[finding.code]
    rows = [f"<dt>{label}</dt><dd>{_text(text)}</dd>" for label, text in card.rows]
    return (
        f'<article class="{finding.severity}"><h3><span'
        f' class="{finding.severity}">{finding.severity}[{finding.code}]</span>'
        f" {_text(card.headline)}</h3><dl>{''.join(rows)}</dl>"
        f"<details><summary>What this means</summary><p>{escape(code.summary)}"
        f" {escape(code.cause)}</p></details></article>"
    )


def _table(grid: Grid) -> str:
    head = ""
    for heading in (grid.title, *grid.pythons, "requires"):
        head += f'<th scope="col">{_text(str(heading))}</th>'
    body = ""
    for row in grid.rows:
        body += f'<tr><th scope="row">{_text(str(row.port))}</th>'
        for state in row.cells:
            body += f'<td class="{state.style}">{state.word}</td>'
        body += f"<td>{_text(row.requires)}</td></tr>"
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _text(text: str) -> str:
    return escape(printable(text))


def _pre(lines: Iterable[str]) -> str:
    """Return the lines as a preformatted block, or nothing if there are none."""
    text = "\n".join(map(_text, lines))
    if not text:
        return ""
    return f"<pre>{text}</pre>"
