"""This module models dyld inside an iOS app."""

from __future__ import annotations

from wheelcheck.loader.macos import MacProcess
from wheelcheck.loader.process import Process
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.ios import IosSystem


def start(machine: Machine) -> Process:
    return MacProcess(machine, IosSystem(machine))
