"""What a repair does differently on each platform."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import ClassVar, NamedTuple

from wheelcheck.binary.base import Binary
from wheelcheck.binary.edit import Edit
from wheelcheck.loader.faults import Fault
from wheelcheck.loader.trace import How, Load, Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.repairs.anchors import Anchors
from wheelcheck.repairs.plan import Hook, Item, Place, Plan, RefusalError
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf
from wheelcheck.target import Target


class Lack(NamedTuple):
    """A library that a load did not find."""

    system: System
    load: Load
    fault: Fault
    importer: Item | None
    """None if Python code asks for it, or a dependency's binary."""
    root: Item | None

    @property
    def machine(self) -> Machine:
        return self.system.machine

    @property
    def reason(self) -> str:
        importer = self.importer or self.fault.importer
        return f"needed by {importer.name if importer else self.load.request.source}"


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(leaf(name).lower(), pattern.lower()) for pattern in patterns)


class Strategy:
    executable_files: ClassVar[bool] = True
    """Whether added binaries get the executable bit."""
    strips: ClassVar[bool] = False
    serves_find_library: ClassVar[bool] = False

    def __init__(self, plan: Plan, target: Target) -> None:
        self.plan = plan
        self.options = plan.options
        self.target = target
        self.anchors = Anchors(plan.wheel, plan.options)
        self.libs = Place("site", plan.wheel.name.replace("-", "_") + plan.options.lib_sdir)

    def retarget(self, target: Target) -> Target:
        """The machine to repair for, where the options choose another than the tags."""
        return target

    def platform_tags(self, machine: Machine, trace: Trace) -> list[str] | None:
        """New platform tags for the repaired wheel, if it gets any."""
        return None

    def is_excluded(self, name: str) -> bool:
        return matches(name, self.options.exclude)

    def host_folders(self, name: str, importer: Item | None) -> list[Path]:
        """Where to look on this machine, after --add-path."""
        raise NotImplementedError

    def choose(self, system: System, name: str, candidates: Iterable[File], importer: Item | None) -> File | None:
        return next(iter(candidates), None)

    def destination(self, lack: Lack) -> Place:
        """Outside site-packages, libraries go beside their importer: no relative path from there fits every Python."""
        importer = lack.importer
        return importer.place if importer and importer.place.scheme != "site" else self.libs

    def must_keep_name(self, lack: Lack) -> bool:
        return False

    def may_edit(self, item: Item) -> bool:
        return not (self.options.keep_signed and any(part.signed for part in self.plan.facts.get(item.source).slices))

    def reach(self, lack: Lack, library: Item | File) -> None:
        """Make the load find this library. Raises `RefusalError`."""
        raise NotImplementedError

    def loaded_before(self, lack: Lack, source: File) -> Item | None:
        """A vendored copy that the process will hold by the time of this load, wherever it lies."""
        return None

    def analyses_dormant(self, program: bool) -> bool:
        """Whether to mend what a binary needs although nothing is seen to load it."""
        return True

    def accept(self, item: Item, fault: Fault) -> None:
        """Mend a file that the loader refuses, if that is safe."""

    def include(self, library: Item) -> None:
        """Make a library that only --include asks for findable, as far as that can be done."""

    def import_name(self, importer: Item, library: Item) -> str:
        return self.plan.final_name(library)

    def identity(self, item: Item) -> str | None:
        """The name that a library gives itself."""
        return None

    def edit(self, item: Item) -> Edit | None:
        """None if its bytes stay as they are."""
        names = {old: self.import_name(item, library) for old, library in item.links.items()} | item.renames
        renames = {old: new for old, new in names.items() if self._differ(old, new)}
        edit = Edit(renames, self.identity(item), tuple(item.search_paths))
        paths = (path for part in self.plan.facts.get(item.source).slices for path in part.run_paths)
        dead = tuple(path for path in paths if not path.startswith(("$ORIGIN", "${ORIGIN}", "@", "/usr/lib/swift")))
        return edit._replace(dropped_paths=dead) if any(edit) or item.rewrite else None

    def _differ(self, old: str, new: str) -> bool:
        return old.lower() != new.lower() if self.target.platform.ignores_case else old != new

    def binary(self, item: Item) -> Binary | None:
        return self.plan.facts.get(item.source).for_arch(self.target.arch)

    def relative_folder(self, lack: Lack, library: Item | File) -> str:
        """From the importer's folder to the library's, in the layout at hand."""
        assert lack.importer is not None
        places = lack.importer.place, library.place if isinstance(library, Item) else Place.of(library)
        start, end = (posixpath.join(lack.machine.files.folders[place.scheme], place.folder) for place in places)
        return posixpath.relpath(end, start)

    def hooks(self, lack: Lack) -> list[Hook]:
        """Those that run before this load."""
        request = lack.load.request
        caller = request.caller if lack.machine.is_own(request.caller) else None
        start = lack.root.source if lack.root and not lack.root.added else None
        files = self.anchors.before(*((start, None) if request.how is How.IMPORT else (caller, start)))
        anchors: list[File | None] = [*files] or [None]
        return [self.plan.hooks.setdefault(file, Hook()) for file in anchors]

    def preload(self, lack: Lack, library: Item | File) -> None:
        if lack.load.request.how is How.PROGRAM:
            raise RefusalError(f"a program gets no help from Python, so {library.name} cannot be loaded for it")
        for hook in self.hooks(lack):
            # What is found out later is needed by what was found out before.
            hook.preloads = {library: lack.reason} | hook.preloads
