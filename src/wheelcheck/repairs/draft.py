"""The wheel as it will be: real new files, laid over the old ones."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wheelcheck.binary.edit import Edit
from wheelcheck.machine.distribution import File, WheelDistribution
from wheelcheck.model import Action
from wheelcheck.repairs.plan import Item
from wheelcheck.wheelfile.writer import NewMember


class Output(NamedTuple):
    """A member that is new, or takes another's place."""

    file: File
    replaces: File | None = None
    item: Item | None = None
    edit: Edit | None = None
    executable: bool = False

    @property
    def needs_signing(self) -> bool:
        return self.item is not None and (self.edit is not None or not self.item.signed)


class Draft:
    def __init__(self, wheel: WheelDistribution, outputs: Sequence[Output] = (), actions: Sequence[Action] = ()):
        self.outputs = outputs
        self.actions = actions
        self.items = {output.file: output.item for output in outputs if output.item}
        replaced = (output.replaces.name for output in outputs if output.replaces)
        self.wheel = wheel.overlaid((output.file for output in outputs), replaced) if outputs else wheel

    def members(self) -> dict[str, NewMember]:
        members = {}
        for file, replaces, _, _, executable in self.outputs:
            assert isinstance(file.content, Path | bytes)
            old = replaces.name if replaces else file.name if file.name in self.wheel.wheel.members else None
            members[file.name] = NewMember(file.content, old, executable)
        return members
