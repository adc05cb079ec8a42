"""Reports as text, JSON, SARIF, GitHub's workflow commands, Markdown, HTML and dot."""

from __future__ import annotations

from importlib import import_module

from wheelcheck.errors import UsageError
from wheelcheck.model import Report

FORMATS = ("text", "json", "sarif", "github", "markdown", "html")


def render(report: Report, format: str = "text") -> str:
    """The report in one of "text", "json", "sarif", "github", "markdown", "html" and "dot"."""
    if format not in (*FORMATS, "dot"):
        raise UsageError(f"{format} is not a report format")
    text: str = import_module(f"wheelcheck.report.{format}").render(report)
    return text
