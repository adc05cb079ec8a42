"""This module judges the loads that cross installation schemes on a second Python that the tags promise.

The path from `bin` to site-packages holds the Python's version. So a program with the run path
`$ORIGIN/../lib/python3.12/site-packages/geo` starts under Python 3.12 and under no other, whatever its tag says.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from wheelcheck.loader.faults import FaultKind
from wheelcheck.loader.trace import Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Setup
from wheelcheck.rules import Examination
from wheelcheck.systems.names import leaf
from wheelcheck.target.platforms import WINDOWS


def on_other_python(examination: Examination, examine: Callable[[Setup], Examination]) -> Examination | None:
    """Return what becomes of the crossing loads under another Python, or None if there is nothing to judge.

    The dependencies stay those of the first Python. They need not work under the second, so all else is left out.
    """
    machine = examination.machine
    target = machine.target
    others = [build for build in target.promised if build != target.build]
    # A venv on Windows has no version in its paths.
    if not others or target.platform is WINDOWS:
        return None
    crossing = _crossing_libraries(examination.trace)
    if not crossing:
        return None
    nearest = min(others, key=lambda build: (abs(build.minor - target.build.minor), -build.minor))
    other = examine(machine.setup._replace(target=target.on(nearest)))

    loads = []
    for load in other.trace.loads:
        faults = [fault for fault in load.faults if fault.kind is FaultKind.ABSENT and leaf(fault.library) in crossing]
        if faults:
            loads.append(load._replace(faults=tuple(faults)))
    findings = []
    for finding in other.findings:
        if finding.code == "unreachable-library" and leaf(finding.library or "") in crossing:
            message = f"under {other.machine.target.python_title}, which the tag promises too, {finding.message}"
            findings.append(replace(finding, message=message))
    return Examination(other.machine, other.trace._replace(loads=tuple(loads)), tuple(findings))


def _crossing_libraries(trace: Trace) -> set[str]:
    """Return the names of the libraries that were found in another scheme than that of the file which asked."""
    names = set()
    for load in trace.loads:
        pairs = [(link.importer, link.provider) for link in load.links]
        if load.request.caller:
            pairs.append((load.request.caller, load.root))
        for asker, library in pairs:
            if isinstance(library, File) and library.scheme != asker.scheme:
                names.add(library.basename)
    return names
