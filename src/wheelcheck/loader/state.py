"""What a loader remembers between loads, and a walk reads."""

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
        self.context: PathCondition = CERTAIN
        """The conditions under which the code now running runs."""
        self.granted: PathCondition = CERTAIN
        """Those, and what follows from them."""
        self.confirmed: PathCondition = CERTAIN
        """The doubts that hold in every process which is still alive."""
        self.modules: dict[str, tuple[Provider, PathCondition]] = {}
        self.mapped: dict[File, PathCondition] = {}
        self.environ = {name: machine.target.expand(text) for name, text in machine.target.platform.environment.items()}
        self.path_condition: PathCondition = CERTAIN
        self.working_folder = self.files.working_folder
        self.memo: Any = {}
        """Results that do not depend on the state. All forks share it."""

    def fork(self) -> Self:
        twin = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, dict | list) and name != "memo":
                setattr(twin, name, value.copy())
        return twin

    def restore(self, saved: Self) -> None:
        vars(self).update(vars(saved.fork()))

    def confirm(self, doubt: Doubt) -> None:
        self.confirmed |= {doubt}

    def still_open(self, condition: PathCondition) -> PathCondition:
        return condition - self.granted - self.confirmed

    def excludes(self, condition: PathCondition) -> bool:
        """Whether the running code is in the other arm of one of these conditions."""
        return any(a.branch and a.branch == -b.branch for a in condition for b in self.granted)
