"""SARIF 2.1.0, for code scanning."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any
from urllib.parse import quote

from wheelcheck.codes import CODES
from wheelcheck.model import Report, TargetReport
from wheelcheck.report.cards import Card, card_for, headline
from wheelcheck.report.causes import causes_of, likeness, releases_of
from wheelcheck.report.common import name_of, printable
from wheelcheck.report.json import dumps
from wheelcheck.report.overview import card_of
from wheelcheck.report.repository import Location, Repository
from wheelcheck.version import __version__


def _message(*lines: str) -> dict[str, str]:
    """In SARIF's plain text, brackets make links and braces make placeholders."""
    escapes = str.maketrans({"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})
    return {"text": "\n".join(printable(line).translate(escapes) for line in lines)}


def _result(card: Card, wheels: Sequence[TargetReport], subject: str, repository: Repository) -> dict[str, Any]:
    finding, path = card.finding, wheels[0].path if wheels else "."
    location = repository.locate(finding) or Location(path.replace("\\", "/"))
    place = {
        "artifactLocation": {"uri": quote(location.file, errors="replace")},
        "region": {"startLine": location.line},
    }
    project = wheels[0].build.project if wheels and wheels[0].build else ""
    fingerprint = sha256(ascii((project, *likeness(finding))).encode()).hexdigest()[:32]
    return {
        "ruleId": finding.code,
        "level": finding.severity,
        "message": _message(
            f"{subject}: {headline(finding)}", *(f"{label}: {text}".lstrip(": ") for label, text in card.rows)
        ),
        "locations": [{"physicalLocation": place}],
        # GitHub reads only the second. Without it, it hashes the line, which many findings share.
        "partialFingerprints": {"wheelcheck/v1": fingerprint, "primaryLocationLineHash": fingerprint},
        "properties": {
            "wheel": path if wheels else None,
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
