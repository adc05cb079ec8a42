"""SARIF 2.1.0, for code scanning."""

from __future__ import annotations

import json
from typing import Any
from urllib.parse import quote

from wheelcheck.codes import CODES
from wheelcheck.model import Finding, Report, TargetReport
from wheelcheck.report.common import headline, printable, rows, title
from wheelcheck.version import __version__


def _message(*lines: str) -> dict[str, str]:
    """In SARIF's plain text, brackets make links and braces make placeholders."""
    escapes = str.maketrans({"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})
    return {"text": "\n".join(printable(line).translate(escapes) for line in lines)}


def _result(target: TargetReport, finding: Finding) -> dict[str, Any]:
    source = finding.source
    place: dict[str, Any] = {
        "artifactLocation": {
            "uri": quote((source.file if source else target.path).replace("\\", "/"), errors="replace")
        }
    }
    return {
        "ruleId": finding.code,
        "level": finding.severity,
        "message": _message(
            f"{title(target)}: {headline(finding)}", *(f"{label}: {text}".lstrip(": ") for label, text in rows(finding))
        ),
        "locations": [{"physicalLocation": place | {"region": {"startLine": max(1, source.line) if source else 1}}}],
        "properties": {"wheel": target.path, "binary": finding.binary, "library": finding.library},
    }


def render(report: Report) -> str:
    rules = [
        {
            "id": name,
            "shortDescription": {"text": code.summary},
            "fullDescription": {"text": code.cause},
            "help": {"text": code.fix},
            "defaultConfiguration": {"level": code.severity},
        }
        for name, code in CODES.items()
    ]
    failures = [{"level": "error", "message": _message(target.error)} for target in report.targets if target.error]
    run = {
        "tool": {"driver": {"name": "wheelcheck", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not failures, "toolExecutionNotifications": failures}],
        "results": [_result(target, finding) for target in report.targets for finding in target.findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"
