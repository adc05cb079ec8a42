"""This module writes the report as SARIF 2.1.0, for code scanning."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any
from urllib.parse import quote

from wheelcheck.codes import CODES
from wheelcheck.model import Report, TargetReport
from wheelcheck.report.cards import Card, card_for
from wheelcheck.report.causes import cause_key, causes_of, releases_of
from wheelcheck.report.common import name_of, printable
from wheelcheck.report.json import dumps
from wheelcheck.report.overview import card_of
from wheelcheck.report.repository import Location, Repository
from wheelcheck.version import __version__

# In SARIF's plain text, brackets make links and braces make placeholders.
_ESCAPES = str.maketrans({"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})


def _message(*lines: str) -> dict[str, str]:
    escaped = [printable(line).translate(_ESCAPES) for line in lines]
    return {"text": "\n".join(escaped)}


def _result(card: Card, wheels: Sequence[TargetReport], subject: str, repository: Repository) -> dict[str, Any]:
    """Return the result for one cause. `wheels` is empty for a finding about the whole run."""
    finding = card.finding
    wheel_path = None
    project = ""
    if wheels:
        wheel_path = wheels[0].path
        if wheels[0].build:
            project = wheels[0].build.project

    # Code scanning rejects a result without a location.
    location = repository.locate(finding) or Location((wheel_path or ".").replace("\\", "/"))
    place = {
        "artifactLocation": {"uri": quote(location.file, errors="replace")},
        "region": {"startLine": location.line},
    }
    lines = [f"{subject}: {card.headline}"]
    for label, text in card.rows:
        lines.append(f"{label}: {text}".lstrip(": "))
    fingerprint = sha256(ascii((project, *cause_key(finding))).encode()).hexdigest()[:32]
    return {
        "ruleId": finding.code,
        "level": finding.severity,
        "message": _message(*lines),
        "locations": [{"physicalLocation": place}],
        # GitHub reads only the second. Without it, it hashes the line, which many findings share.
        "partialFingerprints": {"wheelcheck/v1": fingerprint, "primaryLocationLineHash": fingerprint},
        "properties": {
            "wheel": wheel_path,
            "wheels": [wheel.path for wheel in wheels],
            "binary": finding.binary,
            "library": finding.library,
        },
    }


def _results(report: Report) -> Iterator[dict[str, Any]]:
    repository = Repository()
    for release in releases_of(report):
        for cause in causes_of(release.wheels):
            yield _result(card_of(cause, release), cause.wheels, name_of(release.wheels), repository)
    for finding in report.findings:
        yield _result(card_for(finding), (), "the release", repository)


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
        "results": list(_results(report)),
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return dumps({"$schema": schema, "version": "2.1.0", "runs": [run]})
