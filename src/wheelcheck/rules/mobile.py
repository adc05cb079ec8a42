"""This module finds what is wrong with a wheel for Android, iOS or Pyodide although no load fails."""

from __future__ import annotations

from collections.abc import Iterator

from wheelcheck.loader.faults import FaultKind, Rejection
from wheelcheck.loader.trace import Trace
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding
from wheelcheck.rules import hardware
from wheelcheck.rules.phrases import LINK_STATICALLY, and_others
from wheelcheck.systems.android import LARGEST_PAGE
from wheelcheck.target.mobile import pyodide_abi
from wheelcheck.target.platforms import ANDROID, IOS


def check(machine: Machine, trace: Trace) -> Iterator[Finding]:
    if machine.target.platform is IOS:
        yield from _outside_frameworks(machine, trace)
    elif machine.target.platform is ANDROID:
        # Only 64-bit devices have larger pages.
        if machine.target.bits == 64:
            users_see = "dlopen failed: program alignment (4096) cannot be smaller than system page size (16384)"
            yield from hardware.check_page_size(machine, LARGEST_PAGE, users_see)
    else:
        yield from _python_of_abi(machine)


def _outside_frameworks(machine: Machine, trace: Trace) -> Iterator[Finding]:
    """Report the binaries that stay outside an app's Frameworks folder, unless a load has been refused for that."""
    refused = set()
    for load in trace.loads:
        for fault in load.faults:
            if fault.detail is Rejection.NO_FRAMEWORK or fault.kind is FaultKind.WRONG_ARCH:
                refused.add(fault.file)
    names = []
    for file in machine.own_binaries:
        is_code = any(part.loadable for part in machine.facts.get(file).slices)
        if is_code and not file.name.endswith(".so") and file not in refused:
            names.append(file.name)
    if names:
        subject = and_others(names, "is not an extension module", "are not extension modules")
        yield Finding(
            code="loader-rejects",
            severity="error",
            message=f"{subject}, and a wheel for iOS may hold no other binary",
            hint=f"leave it out; if an extension needs it, {LINK_STATICALLY}",
            binary=names[0],
            library=names[0].rpartition("/")[2],
            affects=tuple(names),
            details=(("note", "only *.so files become frameworks, and the App Store refuses a binary outside one"),),
        )


def _python_of_abi(machine: Machine) -> Iterator[Finding]:
    """Report a wheel for Pyodide whose Python is not the one that its ABI comes with."""
    target = machine.target
    abi = pyodide_abi(target.tag)
    if target.python != abi.python:
        python = f"{abi.python[0]}.{abi.python[1]}"
        yield Finding(
            code="wrong-python",
            severity="error",
            message=f"the wheel is for {target.python_title}, and Pyodide's ABI {abi} has only Python {python}",
            hint=f"build it with the pyodide-build of Python {python}, or correct the tag",
        )
