"""The report for programs. report.schema.json describes it."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

from wheelcheck.model import Finding, Report, TargetReport
from wheelcheck.version import __version__

SCHEMA = 1
_FOR_PYTHON_ALONE = ("remedy", "involves", "systems")


def render(report: Report) -> str:
    document = {"schema": SCHEMA, "wheelcheck": __version__, "ok": report.ok, "notes": report.notes}
    return json.dumps(document | {"targets": list(map(_target, report.targets))}, indent=2) + "\n"


def _target(target: TargetReport) -> dict[str, Any]:
    fields = {
        name: value for name, value in asdict(target).items() if value is not None and name not in _FOR_PYTHON_ALONE
    }
    return fields | {"findings": list(map(_finding, target.findings))}


def _finding(finding: Finding) -> dict[str, Any]:
    fields = {name: value for name, value in asdict(finding).items() if name not in _FOR_PYTHON_ALONE}
    return fields | {
        "source": finding.source and {"file": finding.source.file, "line": finding.source.line},
        "details": [{"label": label, "text": text} for label, text in finding.details],
    }
