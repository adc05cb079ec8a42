"""This module writes the JSON report, which report.schema.json describes."""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from typing import Any

from wheelcheck.model import Finding, Report, Requires, TargetReport
from wheelcheck.version import __version__

SCHEMA = 1
# These fields of the model are not part of the JSON report.
_FOR_PYTHON_ALONE = ("headline", "remedy", "involves", "systems", "build", "floors", "slices", "group")


def dumps(document: object) -> str:
    """Return JSON in which GitHub's and Azure's runners find no command. They act on one anywhere in a line."""
    return json.dumps(document, indent=2).replace("##[", "##\\u005b").replace("##vso[", "##vso\\u005b") + "\n"


def render(report: Report) -> str:
    document = {
        "schema": SCHEMA,
        "wheelcheck": __version__,
        "ok": report.ok,
        "notes": report.notes,
        "findings": [_finding(finding) for finding in report.findings],
        "targets": [_target(target) for target in report.targets],
    }
    return dumps(document)


def _public_fields(value: TargetReport | Finding | Requires) -> dict[str, Any]:
    return {name: item for name, item in asdict(value).items() if name not in _FOR_PYTHON_ALONE}


def _target(target: TargetReport) -> dict[str, Any]:
    # The findings are converted separately, so `asdict` need not copy them.
    fields = _public_fields(replace(target, findings=()))
    fields["findings"] = [_finding(finding) for finding in target.findings]
    if target.requires:
        fields["requires"] = {"system": target.requires.system, **_public_fields(target.requires)}
    return {name: value for name, value in fields.items() if value is not None}


def _finding(finding: Finding) -> dict[str, Any]:
    fields = _public_fields(finding)
    if finding.source:
        fields["source"] = {"file": finding.source.file, "line": finding.source.line}
    fields["details"] = [{"label": label, "text": text} for label, text in finding.details]
    return fields
