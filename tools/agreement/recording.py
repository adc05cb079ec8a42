"""This module makes a new entry, by asking a real loader which faults break a package. It never runs wheelcheck."""

import re
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

from tools.agreement.candidates import propose_faults
from tools.agreement.downloads import download, gather, project_of, resolve
from tools.agreement.entries import Entry, Fault, Kind, System
from tools.agreement.machines import Machine, Run
from tools.agreement.planting import plant

# These limits keep a package with fifty libraries from outweighing the others.
_MOST_KEPT = {
    Kind.LIBRARY_LEFT_OUT: 2,
    Kind.EXTENSION_LEFT_OUT: 1,
    Kind.LIBRARY_MOVED: 1,
    Kind.EXPORT_RENAMED: 1,
    Kind.REQUIREMENT_DROPPED: 2,
}
_MOST_TRIED = 4


def record(machine: Machine, system: System, requirement: str, code: str, companions: list[str]) -> Entry:
    pins = resolve(system, machine.python, [requirement, *companions])
    [audited] = [pin for pin in pins if project_of(pin) == project_of(requirement)]
    pins.remove(audited)
    entry = Entry(system, machine.python, [audited, *pins], code, companions)

    wheels = download(system, entry.python, entry.pins)
    usage = machine.observe(list(wheels.values()), code)
    candidates = propose_faults(entry, wheels, usage)

    for kind in Kind:
        of_this_kind = [fault for fault in candidates if fault.kind is kind]
        confirmed = []
        for fault in of_this_kind[:_MOST_TRIED]:
            run = _run_with(fault, entry, wheels, machine)
            if not run.succeeded:
                confirmed.append(replace(fault, failure=_summarize(run.output)))
            if len(confirmed) == _MOST_KEPT[kind]:
                break
        entry.faults += confirmed
    return entry


def _run_with(fault: Fault, entry: Entry, wheels: dict[str, Path], machine: Machine) -> Run:
    folder = Path(tempfile.mkdtemp(dir=machine.scratch))
    # The copy is unpacked at once, so compressing it would only cost time.
    wheels = wheels | {fault.pin: plant(fault, wheels[fault.pin], folder, zipfile.ZIP_STORED)}

    pins = entry.pins
    if fault.kind is Kind.REQUIREMENT_DROPPED:
        # The project's own dependencies may go with it, and another wheel may still require it.
        gather([wheels[pin] for pin in pins if pin != fault.pin], folder)
        pins = resolve(entry.system, entry.python, [entry.pins[0], *entry.companions], only_from=folder)
    return machine.run([wheels[pin] for pin in pins], entry.code)


def _summarize(output: str) -> str:
    """Returns the line that names the exception, or else the last line, without the recording machine's paths."""
    lines = re.findall(r"^[\w.]+(?:Error|Exception)\b.*", output, re.MULTILINE) or output.strip().splitlines()
    if not lines:
        return "The process failed without a message."
    return re.sub(r"""[^\s'"(]*[/\\]venv[/\\]+(\S*?site-packages[/\\]+)?""", "", lines[-1]).strip()[:200]
