"""This module finds the libraries that an installer leaves out of the layout in which the wheel is judged."""

from __future__ import annotations

from collections.abc import Iterator

from wheelcheck.loader.trace import LoadKind, Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding
from wheelcheck.rules.loads import files_loaded_by
from wheelcheck.rules.phrases import and_others


def check(machine: Machine, trace: Trace) -> Iterator[Finding]:
    """Report the loaded libraries that `pip install --target` drops, and uv keeps.

    pip installs into a temporary prefix and then moves its contents. It passes over the `lib` folder of the data
    scheme, because site-packages lay inside that.
    """
    # On a real machine the files are there, whoever installed them.
    if machine.target.layout != "target" or machine.setup.host:
        return
    loads = [load for load in trace.loads if load.request.how is not LoadKind.DORMANT]
    dropped = [file for file in files_loaded_by(loads) if _is_in_data_lib(machine, file)]
    if not dropped:
        return
    first = dropped[0]
    subject = and_others([file.name for file in dropped], "is", "are")
    yield Finding(
        code="unreachable-library",
        severity="warning",
        message=f"{subject} needed, and `pip install --target` leaves out a wheel's data/lib folder",
        hint="install with `uv pip install --target`, or ship the library inside a package",
        binary=first.name,
        library=first.basename,
        provider=str(first.owner),
        involves=(first.owner.name,),
    )


def _is_in_data_lib(machine: Machine, file: File) -> bool:
    return file.scheme == "data" and machine.files.fold(file.relative).startswith("lib/")
