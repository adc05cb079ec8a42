"""Start-up code that was not followed, and which faults it could have prevented."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.faults import Fault, Kind
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.names import leaf


class Effect(Enum):
    """What the code may have done to the loader."""

    NONE = auto()
    LIBRARY = auto()
    """Loaded a library."""
    FOLDER = auto()
    """Added a folder to the search."""
    PATH = auto()
    """Changed PATH, which only a legacy search sees."""
    ANYTHING = auto()


class Gap(NamedTuple):
    effect: Effect
    doubt: Doubt
    file: File | None = None
    """Whose code it is."""
    prefix: str = ""
    suffix: str = ""
    """What is known of the library's path, or of the folder's."""

    def _fits(self, machine: Machine, path: str) -> bool:
        files = machine.files
        path, prefix, suffix = (
            files.fold(text.replace(files.paths.sep, "/")) for text in (path, self.prefix, self.suffix)
        )
        if files.paths.isabs(self.prefix):
            folder, _, start = prefix.rpartition("/")
            prefix = f"{files.key(folder)}/{start}"
        elif "/" in prefix:
            prefix = ""
        elif prefix:
            path = leaf(path)
        # Windows adds the suffix to a name that has none.
        ends = (suffix.rpartition("../")[2].rstrip("/"), f"{suffix}.dll")
        return f"{path}/".startswith(prefix) and path.endswith(ends)

    def candidates(self, machine: Machine) -> list[File]:
        """The installed libraries that an unknown load could be."""
        named = machine.target.platform.binary_names.search
        libraries = (f for d in machine.distributions for f in d.files if not f.name.endswith(".py") and named(f.name))
        return [file for file in libraries if self._fits(machine, machine.files.path_of(file))]

    def could_reach(self, machine: Machine, fault: Fault, copies: list[File]) -> bool:
        """Whether it could have brought one of these copies of a library within reach of the load that failed."""
        if self.effect is Effect.FOLDER:
            return any(self._fits(machine, machine.files.folder_of(copy)) for copy in copies)
        if self.effect is Effect.LIBRARY:
            return not set(copies).isdisjoint(_with_their_needs(machine, self.candidates(machine), copies))
        return self.effect is Effect.ANYTHING or (self.effect is Effect.PATH and fault.legacy)

    def could_define_symbols(self, machine: Machine) -> bool:
        return self.effect is Effect.ANYTHING or (self.effect is Effect.LIBRARY and bool(self.candidates(machine)))


def _with_their_needs(machine: Machine, files: list[File], wanted: list[File]) -> list[File]:
    seen = set(files)
    for file in files:
        if not seen.isdisjoint(wanted):
            break
        binary = machine.binary(file)
        needs = {other for i in (binary.imports if binary else ()) for other in machine.files.named(leaf(i.library))}
        files += needs - seen
        seen |= needs
    return files


def copies_in_question(machine: Machine, fault: Fault) -> list[File]:
    """The installed files that a search by name has missed."""
    name = leaf(fault.library)
    return machine.files.named(name) if fault.kind is Kind.ABSENT and (fault.chain or name == fault.library) else []
