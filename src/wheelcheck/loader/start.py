"""This module chooses the loader for a machine, and imports only that one."""

from __future__ import annotations

from wheelcheck.loader.process import Process
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.base import System
from wheelcheck.target.platforms import ANDROID, IOS, LINUX, MACOS, PYODIDE, WINDOWS


def new_process(machine: Machine) -> Process:
    """Returns a Python that has just started on this machine."""
    if machine.target.platform is WINDOWS:
        from wheelcheck.loader import windows

        return windows.start(machine)
    if machine.target.family == "musllinux":
        from wheelcheck.loader import musl

        return musl.start(machine)
    if machine.target.platform is LINUX:
        from wheelcheck.loader import linux

        return linux.start(machine)
    if machine.target.platform is ANDROID:
        from wheelcheck.loader import android

        return android.start(machine)
    if machine.target.platform is IOS:
        from wheelcheck.loader import ios

        return ios.start(machine)
    if machine.target.platform is PYODIDE:
        from wheelcheck.loader import pyodide

        return pyodide.start(machine)
    assert machine.target.platform is MACOS
    from wheelcheck.loader import macos

    return macos.start(machine)


def system_of(machine: Machine) -> System:
    return new_process(machine).system
