"""This module audits an entry as it is published and with each of its faults, and classes the verdicts."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from tools.agreement.downloads import download, gather, platform_tags
from tools.agreement.entries import Entry, Fault
from tools.agreement.planting import plant


class Verdict(Enum):
    ERROR = auto()
    UNPROVEN = auto()
    OK = auto()
    # The audit crashed, or refused the wheel.
    NO_REPORT = auto()


@dataclass(frozen=True)
class Complaint:
    """A complaint is an error or an `unproven` finding. Other warnings and notes play no part in agreement."""

    code: str
    library: str | None


@dataclass(frozen=True)
class Result:
    entry: Entry
    # None stands for the wheels as they are published.
    fault: Fault | None
    verdict: Verdict
    # What the audit printed: its JSON report, or the reason why there is none.
    output: str

    @property
    def agrees(self) -> bool:
        if self.fault is None:
            return self.verdict is Verdict.OK
        return self.verdict is Verdict.ERROR


@dataclass(frozen=True)
class Audit:
    # None means that there is no report.
    complaints: set[Complaint] | None
    output: str

    def verdict_without(self, expected: set[Complaint]) -> Verdict:
        if self.complaints is None:
            return Verdict.NO_REPORT
        codes = {complaint.code for complaint in self.complaints - expected}
        if not codes:
            return Verdict.OK
        if codes == {"unproven"}:
            return Verdict.UNPROVEN
        return Verdict.ERROR


def measure(entry: Entry) -> list[Result]:
    """Returns the result for the published wheels, and then one for each fault."""
    wheels = download(entry.system, entry.python, entry.pins)
    known = {Complaint(error.code, error.library) for error in entry.known_errors}
    published = _audit(entry, wheels, None)
    results = [Result(entry, None, published.verdict_without(known), published.output)]

    # A complaint that the sound wheel gets as well does not show that the fault was found.
    expected = known | (published.complaints or set())
    for fault in entry.faults:
        broken = _audit(entry, wheels, fault)
        results.append(Result(entry, fault, broken.verdict_without(expected), broken.output))
    return results


def _audit(entry: Entry, wheels: dict[str, Path], fault: Fault | None) -> Audit:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        gather(list(wheels.values()), folder)
        if fault is not None:
            plant(fault, wheels[fault.pin], folder)

        command = [sys.executable, "-m", "wheelcheck", "audit", wheels[entry.pins[0]].name, "--format=json"]
        command += ["--no-index", "--find-links=.", "--assume=vcredist"]
        command += [f"--python-version={entry.python}", f"--platform={platform_tags(entry.system)[0]}"]
        command += [f"--with={companion}" for companion in entry.companions]
        process = subprocess.run(
            command, cwd=folder, env=_without_index_settings(), capture_output=True, encoding="utf-8", errors="replace"
        )

    # An uncaught exception exits with 1, as a failed audit does, but it prints no report.
    if process.returncode not in (0, 1) or not process.stdout:
        return Audit(None, process.stdout + process.stderr)
    complaints = set()
    for target in json.loads(process.stdout)["targets"]:
        for finding in target["findings"]:
            if finding["severity"] == "error" or finding["code"] == "unproven":
                complaints.add(Complaint(finding["code"], finding.get("library")))
    return Audit(complaints, process.stdout)


def _without_index_settings() -> dict[str, str]:
    """Returns an environment in which the user's own wheel folders and constraints cannot displace a pinned wheel."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
    environment["PIP_CONFIG_FILE"] = os.devnull
    return environment
