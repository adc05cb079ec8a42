"""The dynamic loaders: search order, loaded modules and symbol binding."""

from __future__ import annotations

from importlib import import_module

from wheelcheck.loader.process import Process
from wheelcheck.loader.system import System
from wheelcheck.machine.machine import Machine


def new_process(machine: Machine) -> Process:
    """A Python that has just started on this machine."""
    process: Process = import_module(f"wheelcheck.loader.{machine.target.platform.name}").start(machine)
    return process


def system_of(machine: Machine) -> System:
    return new_process(machine).system
