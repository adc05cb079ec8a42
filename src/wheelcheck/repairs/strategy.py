"""A strategy holds what a repair does differently on each system. This is the base of them all."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple

from wheelcheck.binary.base import Binary
from wheelcheck.binary.edit import Edit
from wheelcheck.loader.faults import Fault
from wheelcheck.loader.trace import How, Load, Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine, binaries_of
from wheelcheck.model import Finding
from wheelcheck.repairs.plan import Hook, Item, Place, Plan, RefusalError
from wheelcheck.repairs.python_patch import Anchors
from wheelcheck.rules import Examination
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf, name_pattern
from wheelcheck.target.target import Target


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
    foresees: ClassVar[bool] = False
    """Whether planning starts from the binaries' tables. The tests hold that equal to starting from a replay."""

    def __init__(self, plan: Plan, targets: Sequence[Target]) -> None:
        self.plan = plan
        self.options = plan.options
        self.targets = list(dict.fromkeys(map(self.retarget, targets)))
        self.target = self.targets[0]
        self.libs = Place("site", plan.wheel.name.replace("-", "_") + plan.options.lib_sdir)
        self._opened: dict[File, list[str]] = {}
        self._opened_at = -1

    def start_over(self) -> None:
        self.plan.clear()
        self._opened_at = -1

    @cached_property
    def anchors(self) -> Anchors:
        return Anchors(self.plan.wheel, self.options)

    def binaries(self, target: Target) -> Iterator[tuple[File, Binary]]:
        """The code for this target, of the wheel and of what is vendored, as it is before any edit."""
        vendored = (item.source for item in self.plan.items.values() if item.origin)
        for file in dict.fromkeys((*binaries_of(self.plan.wheel, target.platform), *vendored)):
            binary = self.plan.facts.get(file).for_arch(target.arch)
            if binary and binary.loadable and binary.format == target.platform.binary_format:
                yield file, binary

    def openers_of(self, name: str) -> list[Item]:
        """Return the binaries, of the wheel or vendored, that hold this name and can open a library by it."""
        fold = str.lower if self.target.platform.ignores_case else str
        openers: dict[Item, None] = {}
        for file, patterns in self._opened_names().items():
            if fold(file.basename) != fold(name) and any(fnmatchcase(fold(name), fold(p)) for p in patterns):
                openers[self.plan.item_of(file)] = None
        return list(openers)

    def _opened_names(self) -> dict[File, list[str]]:
        """Return the patterns of the file names that each binary may open, collected anew as the plan grows."""
        if self._opened_at != len(self.plan.items):
            self._opened_at, self._opened = len(self.plan.items), {}
            for target in self.targets:
                for file, binary in self.binaries(target):
                    if binary.opened_names:
                        self._opened[file] = list(map(name_pattern, binary.opened_names))
        return self._opened

    # Tags and demands.

    def retarget(self, target: Target) -> Target:
        """The machine to repair for, where the options or the binaries choose another than the tags."""
        return target

    def serves_every_binary(self) -> bool:
        """Return whether every binary of the wheel is for all of this strategy's targets."""
        wanted = {(target.platform.binary_format, target.arch) for target in self.targets}
        if len(wanted) != len(self.targets):
            return False
        for file in self.plan.wheel.native_candidates:
            served = {(part.format, part.arch) for part in self.plan.facts.get(file).slices if part.loadable}
            if served and not wanted <= served:
                return False
        return True

    def platform_tags(self, *, changed: bool) -> list[str]:
        """Those of the repaired wheel; none to keep its own. `changed`: whether the repair does anything else."""
        return [self.target.tag] if self.target.portable else []

    def begin(self) -> None:
        """Plan what the options ask for, whatever the audit finds."""

    def unmet_demands(self, examination: Examination) -> Iterable[Finding]:
        """What a repair demands of its result, beyond the audit."""
        return ()

    def notes(self) -> list[str]:
        assumed = (f"{name} {why}, and assumed to be on users' machines" for name, why in self.plan.assumed.items())
        return [*assumed, *self.plan.notes]

    # Finding libraries on this machine.

    def is_excluded(self, name: str) -> bool:
        """`name` is an import, or the path where it was found."""
        return matches(name, self.options.exclude)

    def host_folders(self, name: str, importer: Item | None) -> Iterable[Path]:
        """Where to look on this machine, after --add-path."""
        raise NotImplementedError

    def objection(self, candidate: Binary) -> str | None:
        """Why a library of the right name, format and processor will not do."""
        return None

    def choose(self, system: System, name: str, candidates: Iterable[File], importer: Item | None) -> File | None:
        return next(iter(candidates), None)

    # Mending.

    def destination(self, lack: Lack) -> Place:
        """No path from outside site-packages into it fits every Python, so programs have a folder of their own."""
        place = lack.importer.place if lack.importer else self.libs
        if place.scheme in ("scripts", "data"):
            return Place("data", f"libexec/{self.libs.folder}")
        return self.libs if place.scheme == "site" else place

    def place_for_included(self, name: str) -> Place:
        """Return the folder for a library that nothing links to: beside the vendored one that opens it, if any does."""
        for opener in self.openers_of(name):
            if opener.added:
                return opener.place
        return self.libs

    def can_reach(self, importer: Item, library: Item | File) -> bool:
        """Return False if the path between them holds the Python's version, and the tags promise several."""
        into_site = importer.place.scheme != "site" and Place.of(library).scheme == "site"
        return not (into_site and self.target.promised)

    def must_keep_name(self, library: Item, importer: Item, link: str) -> bool:
        """Return whether this system leaves a vendored library unhashed. `link` is the kind of the import."""
        return False

    def may_edit(self, item: Item) -> bool:
        return not (self.options.keep_signed and item.signed)

    def reach(self, lack: Lack, library: Item | File) -> None:
        """Make the load find this library. Raises `RefusalError`."""
        raise NotImplementedError

    def unlink(self, lack: Lack, trace: Trace) -> bool:
        """Drop the need for the library, if it is needless. Returns whether it is."""
        return False

    def loaded_before(self, lack: Lack, source: File) -> Item | None:
        """A vendored copy that the process will hold by the time of this load, wherever it lies."""
        return None

    def analyses_dormant(self, program: bool) -> bool:
        """Whether to mend what a binary needs although nothing is seen to load it."""
        return True

    def accept(self, item: Item, fault: Fault) -> None:
        """Mend a file that the loader refuses, if that is safe."""

    def include(self, machine: Machine, library: Item) -> None:
        """Make a library that only --include asks for findable, as far as that can be done."""

    def let_open(self, machine: Machine, opener: Item, library: Item) -> None:
        """Make a vendored library findable for a binary that opens it by its bare name."""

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

    def relative_folder(self, machine: Machine, importer: Item, library: Item | File) -> str:
        """Return the path from the importer's folder to the library's, in the layout at hand."""
        start, end = importer.place, Place.of(library)
        self.plan.crosses_schemes |= start.scheme != end.scheme
        folders = machine.files.folders
        return posixpath.relpath(f"{folders[end.scheme]}/{end.folder}", f"{folders[start.scheme]}/{start.folder}")

    # Edits.

    def name_items(self) -> None:
        """Settle each item's final place and name."""
        self.plan.name_items()

    def import_name(self, importer: Item, library: Item) -> str:
        return library.final_name

    def identity(self, item: Item) -> str | None:
        """The name that a library gives itself."""
        return None

    def is_dead(self, item: Item, path: str) -> bool:
        """Whether a run path leads only to the build machine's folders."""
        return False

    def shorten_names(self) -> bool:
        """Called when an edit does not fit. Returns whether there were shorter names left to try."""
        return False

    def edit(self, item: Item) -> Edit | None:
        """None if its bytes stay as they are."""
        names = {old: self.import_name(item, library) for old, library in item.links.items()} | item.renames
        renames = {old: new for old, new in names.items() if self._differ(old, new)}
        edit = Edit(renames, self.identity(item), tuple(item.search_paths), dropped_imports=tuple(item.dropped_imports))
        dead_paths = self.dead_paths(item)
        # A vendored library must not search the build machine's folders, even if it needs no other edit.
        leaks = item.origin and self.may_edit(item) and any(path.startswith("/") for path in dead_paths)
        if any(edit) or item.rewrite or leaks:
            return edit._replace(dropped_paths=dead_paths)
        return None

    def dead_paths(self, item: Item) -> tuple[str, ...]:
        paths = (path for part in item.slices for path in part.run_paths if self.options.sanitize_rpaths is not False)
        return tuple(path for path in dict.fromkeys(paths) if self.is_dead(item, path))

    def _differ(self, old: str, new: str) -> bool:
        return old.lower() != new.lower() if self.target.platform.ignores_case else old != new
