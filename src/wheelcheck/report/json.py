"""The report for programs. report.schema.json describes it."""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from typing import Any

from wheelcheck.model import Finding, Report, Requires, TargetReport
from wheelcheck.version import __version__

SCHEMA = 1
_FOR_PYTHON_ALONE = ("remedy", "involves", "systems", "build", "floors", "slices", "group")


def dumps(document: object) -> str:
    """JSON in which GitHub's and Azure's runners find no command. They act on these anywhere in a line."""
    return json.dumps(document, indent=2).replace("##[", "##\\u005b").replace("##vso[", "##vso\\u005b") + "\n"


def render(report: Report) -> str:
    document = {"schema": SCHEMA, "wheelcheck": __version__, "ok": report.ok, "notes": report.notes}
    lists = {"findings": list(map(_finding, report.findings)), "targets": list(map(_target, report.targets))}
    return dumps(document | lists)


def _public(value: TargetReport | Finding | Requires) -> dict[str, Any]:
    return {name: item for name, item in asdict(value).items() if name not in _FOR_PYTHON_ALONE}


def _target(target: TargetReport) -> dict[str, Any]:
    fields = _public(replace(target, findings=())) | {
        "findings": list(map(_finding, target.findings)),
        "requires": target.requires and {"system": target.requires.system} | _public(target.requires),
    }
    return {name: value for name, value in fields.items() if value is not None}


def _finding(finding: Finding) -> dict[str, Any]:
    return _public(finding) | {
        "source": finding.source and {"file": finding.source.file, "line": finding.source.line},
        "details": [{"label": label, "text": text} for label, text in finding.details],
    }
