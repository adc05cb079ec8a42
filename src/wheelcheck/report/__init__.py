"""This package renders a report as text, JSON, SARIF, GitHub's workflow commands, Markdown, HTML or dot.

Each format's module is imported only when it is used, so that a small audit starts quickly.
"""

from __future__ import annotations

from wheelcheck.errors import UsageError
from wheelcheck.model import Report

FORMATS = ("text", "json", "sarif", "github", "markdown", "html")


def render(report: Report, format: str = "text") -> str:
    """Return the report in one of the formats "text", "json", "sarif", "github", "markdown", "html" and "dot"."""
    match format:
        case "text":
            from wheelcheck.report import text

            return text.render(report)
        case "json":
            from wheelcheck.report import json

            return json.render(report)
        case "sarif":
            from wheelcheck.report import sarif

            return sarif.render(report)
        case "github":
            from wheelcheck.report import github

            return github.render(report)
        case "markdown":
            from wheelcheck.report import markdown

            return markdown.render(report)
        case "html":
            from wheelcheck.report import html

            return html.render(report)
        case "dot":
            from wheelcheck.report import dot

            return dot.render(report)
    raise UsageError(f"{format} is not a report format")
