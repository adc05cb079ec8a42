"""This module holds what a loader remembers between loads, which is all that a walk reads of a process."""

from __future__ import annotations

import copy
from typing import Any, Self

from wheelcheck.loader.doubts import CERTAIN, Doubt, PathCondition
from wheelcheck.loader.faults import Provider
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.base import System


class LoaderState:
    def __init__(self, machine: Machine, system: System) -> None:
        self.machine = machine
        self.files = machine.files
        self.system = system
        self.path_condition: PathCondition = CERTAIN
        """These are the conditions under which the current code runs."""
        self.granted: PathCondition = CERTAIN
        """These are the conditions of `path_condition`, and all that follows from them."""
        self.confirmed: PathCondition = CERTAIN
        """These doubts hold in every process which is still alive."""
        self.modules: dict[str, tuple[Provider, PathCondition]] = {}
        """This gives for each folded name the loaded library, and the doubts that its presence rests on."""
        self.mapped: dict[File, PathCondition] = {}
        self.environ = {name: machine.target.expand(text) for name, text in machine.target.platform.environment.items()}
        self.path_variable_doubts: PathCondition = CERTAIN
        """The value of PATH rests on these doubts."""
        self.working_folder = self.files.working_folder
        self.memo: Any = {}
        """This caches results that do not depend on the state. All forks share it."""

    def fork(self) -> Self:
        """Returns a copy that can load libraries without changing this one."""
        forked = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, dict | list) and name != "memo":
                setattr(forked, name, value.copy())
        return forked

    def restore(self, saved: Self) -> None:
        vars(self).update(vars(saved.fork()))

    def confirm(self, doubt: Doubt) -> None:
        self.confirmed |= {doubt}

    def still_open(self, condition: PathCondition) -> PathCondition:
        """Returns those of these doubts that are not known to hold where the current code runs."""
        return condition - self.granted - self.confirmed

    def excludes(self, condition: PathCondition) -> bool:
        """Returns whether the current code is in the other arm of one of these conditions."""
        for doubt in condition:
            if doubt.branch and any(granted.branch == -doubt.branch for granted in self.granted):
                return True
        return False
